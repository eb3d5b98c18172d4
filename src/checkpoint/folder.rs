//! The checkpoint's files, by name. Only names of the forms made here are ever removed.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsString;
use std::fmt::Display;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::lines::is_damaged;
use super::local::Finds;
use super::manifest::Unfinished;
use super::{Commit, Manifest, Place, Saved, decode, encode, holding};
use crate::error::{Context, Error, Result};
use crate::run::{Attempt, FileId, Slice};
use crate::storage::{Access, AnyStorage, File, Store, fingerprint, if_present, look};

const MANIFEST: &str = "qm-manifest";
pub(super) const LOCK: &str = "qm-lock";

/// The endings of the other names, and how many numbers each has.
const FORMS: [(&str, usize); 5] = [
    (".runs", 4),
    (".log", 4),
    (".part", 2),
    (".part.model", 2),
    (".draft", 1),
];

/// A job's checkpoint folder.
#[derive(Clone)]
pub struct Folder {
    pub(super) storage: AnyStorage,
    pub(super) place: Place,
}

impl Folder {
    /// The folder at `place`.
    pub fn new(storage: &AnyStorage, place: &Place) -> Self {
        let (storage, place) = (storage.clone(), place.clone());
        Self { storage, place }
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        self.place.folder.as_ref()
    }

    /// Where its file of this name is.
    pub(super) fn file(&self, name: impl Display) -> PathBuf {
        self.path().join(name.to_string())
    }

    fn open(&self, name: impl Display, access: Access) -> Result<Option<File>> {
        File::open_if_present(&self.storage, &self.file(name), access)
    }

    pub(super) fn staging(&self) -> &Path {
        self.place.staging.as_ref()
    }

    /// Whether the output is the file that `manifest` has marked as finished.
    pub fn has_published(&self, manifest: &Manifest) -> Result<bool> {
        let stat = look(&self.storage, &self.place.marked(self.place.output()))?;
        Ok(stat.is_some_and(|stat| Some(stat.mark()) == manifest.mark))
    }

    /// The manifest, unless it is missing or damaged.
    pub fn manifest(&self) -> Result<Option<Manifest>> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let text = self.read(MANIFEST)?;
        if let Some(Versioned { version }) = decode(&text).next()
            && version > Manifest::VERSION
        {
            let (folder, most) = (self.path().display(), Manifest::VERSION);
            let cause = format!(
                "{folder} is a checkpoint of format {version}, and this qmsort reads up to format {most}"
            );
            return Err(Error::failed(cause)
                .advise("resume it with the newer qmsort, or delete that folder to start again"));
        }
        Ok(decode::<Manifest>(&text).find(|manifest| manifest.position_count().is_some()))
    }

    /// Replaces the manifest, durably.
    pub fn save_manifest(&self, manifest: &Manifest, attempt: Attempt) -> Result<()> {
        let (draft, path) = (
            format!("qm-{:016x}.draft", attempt.launch),
            self.file(MANIFEST),
        );
        let file = File::open(&self.storage, &self.file(draft), Access::Create)?;
        file.resize(0)?;
        file.write_at(&encode(manifest), 0)?;
        self.sync_file(&file)?;
        self.storage
            .rename(file.path(), &path)
            .cannot("write", &path)?;
        self.sync(self.path())
    }

    /// Where a rank's log is.
    pub fn log_path(&self, id: u64, Attempt { number, launch }: Attempt, rank: usize) -> PathBuf {
        self.file(format!(
            "qm-{id:016x}-{number:x}-{launch:016x}-{rank:x}.log"
        ))
    }

    /// Whether the folder holds any runs, whoever wrote them.
    pub fn has_runs(&self) -> Result<bool> {
        let names = self.names(self.path())?;
        Ok(names.iter().any(|name| name.ends_with(".runs")))
    }

    /// The length of each file of runs.
    pub(super) fn run_sizes(&self) -> Result<BTreeMap<FileId, u64>> {
        let names = self.names(self.path())?;
        let files = names.iter().filter_map(|name| FileId::parse(name));
        let size = |file| {
            let stat = look(&self.storage, &self.file(file))?;
            Ok((file, stat.map_or(0, |stat| stat.size_bytes)))
        };
        files.map(size).collect()
    }

    /// What the logs say is saved, less the runs whose files are gone or short, here and in the
    /// `local` folders; and the number of the next attempt.
    pub fn replay(&self, manifest: &Manifest, local: &Finds) -> Result<(Saved, u32)> {
        let (mut logs, sizes) = (BTreeMap::new(), self.run_sizes()?);
        for name in self.names(self.path())? {
            if let Some(&[id, number, launch, rank]) = numbers(&name, ".log").as_deref()
                && id == manifest.id
            {
                let number = number as u32;
                logs.insert((Attempt { number, launch }, rank as usize), name);
            }
        }

        let last = logs.keys().last().map(|(attempt, _)| attempt.number);
        // A log is made before its rank's files of runs.
        let mut has_losses = sizes
            .keys()
            .any(|it| !logs.contains_key(&(it.attempt, it.rank)));
        let mut read = |(&(attempt, _), name): (&(Attempt, usize), &String)| -> Result<Vec<_>> {
            // A rank may have died between writing a line and syncing it, and this attempt is about
            // to build on that line. Each attempt has done the same for the one before.
            if Some(attempt.number) == last {
                let log = self.open(name, Access::Read)?;
                log.map_or(Ok(()), |log| log.sync())?;
            }
            let text = self.read(name)?;
            has_losses |= is_damaged(&text);
            Ok(decode::<Commit>(&text).map(|it| (attempt, it)).collect())
        };
        // One log at a time, since a long merge on many ranks leaves millions of lines.
        let mut failure = Ok(());
        let commits = logs
            .iter()
            .map_while(|log| read(log).map_err(|error| failure = Err(error)).ok());
        let size = |file| (local.get(&file).map(|it| it.size_bytes)).or(sizes.get(&file).copied());
        let is_whole = |slice: &Slice| size(slice.file) >= Some(slice.bytes().end);
        let next = last.map_or(0, |last| last.saturating_add(1));
        let mut saved = Saved::replay(commits.flatten(), manifest, is_whole);
        saved.has_losses |= has_losses;
        let keeper = |slice: &Slice| Some((slice.file, local.get(&slice.file)?.keeper));
        saved.keepers = saved.slices().filter_map(keeper).collect();
        failure.map(|()| (saved, next))
    }

    /// Removes every file of runs but `files`.
    pub fn keep_only(&self, files: impl Iterator<Item = FileId>) -> Result<()> {
        let kept: HashSet<String> = files.map(|file| file.to_string()).collect();
        self.remove_where(self.path(), |name| {
            name.ends_with(".runs") && !kept.contains(name)
        })?;
        // A power cut could bring them back beside their replacement, as a third copy.
        if self.has_runs()? {
            self.sync(self.path())?;
        }
        Ok(())
    }

    /// Leaves only what `manifest` and the `saved` work need, and makes the unfinished output.
    pub fn tidy(&self, manifest: &Manifest, saved: &Saved, sector_bytes: usize) -> Result<()> {
        let own = format!("qm-{:016x}-", manifest.id);
        self.remove_where(self.path(), |name| {
            name.ends_with(".draft") || name.ends_with(".log") && !name.starts_with(&own)
        })?;
        self.trim(saved, sector_bytes)?;
        self.stage(&manifest.unfinished)
    }

    /// Leaves only the `saved` runs.
    pub(super) fn trim(&self, saved: &Saved, sector_bytes: usize) -> Result<()> {
        self.keep_only(saved.slices().map(|slice| slice.file))?;
        // A killed writer leaves more than it has committed.
        for (id, end) in Slice::file_sizes(saved.slices(), sector_bytes) {
            if let Some(file) = self.open(id, Access::Write)?
                && file.stat()?.size_bytes > end
            {
                file.resize(end)?;
            }
        }
        Ok(())
    }

    /// Removes one file of runs.
    pub fn remove_runs(&self, file: FileId) -> Result<()> {
        self.remove_file(&self.file(file))
    }

    /// A fresh name for the unfinished output. Its file is not made yet.
    pub fn name_unfinished(&self, id: u64) -> Unfinished {
        let name = format!("{}{id:016x}.part", self.unfinished_prefix());
        let path = self.staging().join(name).into();
        Unfinished { id, path }
    }

    /// Makes the unfinished output if it is missing, and removes any other of this checkpoint's.
    pub fn stage(&self, unfinished: &Unfinished) -> Result<()> {
        self.remove_unfinished(Some(unfinished))?;
        if self.place.holding.is_none() {
            return self.create(unfinished.path()).map(drop);
        }
        match self.storage.create_folder(unfinished.path()) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            made => made.cannot("write", unfinished.path())?,
        }
        self.sync(self.staging())
    }

    /// Brings the unfinished output along to a retry in another working folder, if a rename can.
    /// Returns where it is if so.
    pub fn fetch(&self, unfinished: &Unfinished) -> Unfinished {
        let here = self.name_unfinished(unfinished.id);
        if let Some(old) = self.elsewhere(unfinished)
            && self.storage.rename(old, here.path()).is_err()
        {
            self.discard(unfinished);
        }
        here
    }

    /// Removes an unfinished output that a try in another working folder left.
    pub fn discard(&self, unfinished: &Unfinished) {
        if let Some(old) = self.elsewhere(unfinished) {
            self.remove_file(old).ok();
        }
    }

    /// Whether `manifest` may be that of a job which sorts into another folder, and this job can
    /// move. Under one `-T`, only the input's content tells that from a retry in a new working folder.
    pub(super) fn is_anothers(&self, manifest: &Manifest) -> bool {
        self.place.spare.is_some() && self.elsewhere(&manifest.unfinished).is_some()
    }

    /// Where `unfinished` lies, if that is not here. A copy of a checkpoint folder has its own, and
    /// must leave the original's alone.
    fn elsewhere<'a>(&self, unfinished: &'a Unfinished) -> Option<&'a Path> {
        let (old, here) = (unfinished.path(), self.name_unfinished(unfinished.id));
        let is_moved = old != here.path() && old.file_name() == here.path().file_name();
        (self.staging() != self.path() && is_moved).then_some(old)
    }

    /// Removes all but the lock: the manifest last, since its mark may be all that shows success.
    pub fn clear(&self) -> Result<()> {
        self.remove_unfinished(None)?;
        self.remove_where(self.path(), |_| true)?;
        // The folder is gone if a rank has died just after removing it.
        if_present(self.sync_names(self.path())).cannot("write", self.path())?;
        self.remove_file(&self.file(MANIFEST))
    }

    /// Or an output that is a folder.
    fn remove_file(&self, path: &Path) -> Result<()> {
        match if_present(self.storage.remove(path)) {
            Err(error) if error.kind() == ErrorKind::IsADirectory => {
                holding::remove(&self.storage, path)
            }
            removed => removed.map(drop).cannot("remove", path),
        }
    }

    /// Removes the checkpoint, its lock and the folder.
    pub fn delete(&self, lock: Option<File>) -> Result<()> {
        self.clear()?;
        self.remove_file(&self.file(LOCK))?;
        drop(lock);
        match if_present(self.storage.remove_folder(self.path())) {
            Err(error) if error.kind() == ErrorKind::DirectoryNotEmpty => Ok(()),
            removed => removed.map(drop).cannot("remove", self.path()),
        }
    }

    /// Makes the names in `folder` durable, if the checkpoint is to be.
    pub(super) fn sync(&self, folder: &Path) -> Result<()> {
        self.sync_names(folder).cannot("write", folder)
    }

    /// The same for a file's content.
    pub(super) fn sync_file(&self, file: &File) -> Result<()> {
        if self.place.is_durable {
            file.sync()
        } else {
            Ok(())
        }
    }

    fn sync_names(&self, folder: &Path) -> io::Result<()> {
        if self.place.is_durable {
            self.storage.sync_folder(folder)
        } else {
            Ok(())
        }
    }

    /// Jobs that share a staging folder have different checkpoint folders, and so prefixes.
    fn unfinished_prefix(&self) -> String {
        let is_shared = self.staging() != self.path();
        let path = if is_shared {
            self.place.folder.as_bytes()
        } else {
            &[]
        };
        format!("qm-{:016x}-", fingerprint(path, 0, 8))
    }

    fn remove_unfinished(&self, spared: Option<&Unfinished>) -> Result<()> {
        let (prefix, spared) = (self.unfinished_prefix(), spared.map(Unfinished::path));
        self.remove_where(self.staging(), |name| {
            name.starts_with(&prefix)
                && name.contains(".part")
                && spared != Some(&self.staging().join(name))
        })
    }

    pub(super) fn create(&self, path: &Path) -> Result<File> {
        let file = File::open(&self.storage, path, Access::Create)?;
        self.sync(path.parent().unwrap_or(self.path()))
            .map(|()| file)
    }

    fn read(&self, name: &str) -> Result<Vec<u8>> {
        let file = self.open(name, Access::Read)?;
        file.map_or(Ok(Vec::new()), |file| file.read(0..file.stat()?.size_bytes))
    }

    /// The names in `folder` that are of a form made here, but for the manifest and the lock.
    fn names(&self, folder: &Path) -> Result<Vec<String>> {
        let names = if_present(self.storage.list(folder)).cannot("list", folder)?;
        let names = names.into_iter().flatten().flat_map(OsString::into_string);
        let has_form =
            |name: &str, &(end, count)| numbers(name, end).is_some_and(|it| it.len() == count);
        let is_ours = |name: &String| FORMS.iter().any(|form| has_form(name, form));
        Ok(names.filter(is_ours).collect())
    }

    fn remove_where(&self, folder: &Path, is_doomed: impl Fn(&str) -> bool) -> Result<()> {
        for name in self.names(folder)?.iter().filter(|name| is_doomed(name)) {
            self.remove_file(&folder.join(name))?;
        }
        Ok(())
    }
}

/// The numbers in a name such as `qm-0123456789abcdef-2a.log`, whose first has 16 digits.
fn numbers(name: &str, extension: &str) -> Option<Vec<u64>> {
    let stem = name.strip_prefix("qm-")?.strip_suffix(extension)?;
    (stem.split('-').next()?.len() == 16).then_some(())?;
    stem.split('-')
        .map(|number| u64::from_str_radix(number, 16).ok())
        .collect()
}
