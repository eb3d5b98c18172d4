//! The files of a folder of parts, as one row of bytes. None is open for longer than a call.

use std::collections::BTreeSet;
use std::mem;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use super::pages::Pages;
use crate::checkpoint::{LISTING, part_name};
use crate::error::{Context, Result};
use crate::plan::Plan;
use crate::record::Header;
use crate::storage::{Access, AnyStorage, File, Store};
use crate::tasks;

/// What one file is to hold.
pub struct Part {
    pub record_count: u64,
    /// The first value of the key in its first record and in its last, as JSON.
    pub keys: Option<[String; 2]>,
}

pub struct PartFiles {
    storage: AnyStorage,
    folder: PathBuf,
    pages: Arc<Pages>,
    is_npy: bool,
    /// The files that have been written since the last sync.
    unsynced: Mutex<BTreeSet<usize>>,
}

impl PartFiles {
    pub fn new(plan: &Plan, folder: &Path, pages: Arc<Pages>) -> Self {
        Self {
            storage: plan.launch.storage.clone(),
            folder: folder.to_owned(),
            pages,
            is_npy: matches!(plan.reading().header, Header::Npy(_)),
            unsynced: Mutex::default(),
        }
    }

    /// Adds the listing of `parts`, and gives all that it holds the access that `output` has.
    pub fn seal(&self, parts: &[Part], output: &Path) -> Result<()> {
        let entry = |(Part { record_count, keys }, (path, size_bytes)): (&Part, (PathBuf, u64))| {
            let file = path.file_name().unwrap_or_default().display();
            let [first, last] = keys.clone().unwrap_or(["null", "null"].map(String::from));
            let keys = format!(r#""first": {first}, "last": {last}"#);
            format!(
                r#"  {{"file": "{file}", "records": {record_count}, {keys}, "bytes": {size_bytes}}}"#
            )
        };
        let entries = parts.iter().zip(self.sizes()).map(entry);
        let text = format!("[\n{}\n]\n", Vec::from_iter(entries).join(",\n"));
        let listing = self.create(&self.folder.join(LISTING), text.len() as u64)?;
        listing.write_at(text.as_bytes(), 0)?;
        let seal = |file: File| {
            // A new part may not have more readers than the old ones had.
            let names = [
                file.path().file_name().unwrap_or_default(),
                LISTING.as_ref(),
            ];
            let old = names.map(|name| output.join(name));
            let model = old
                .iter()
                .find(|it| self.storage.stat(it).is_ok())
                .unwrap_or(&old[0]);
            self.storage.inherit_access(file.path(), model).ok();
            file.sync()
        };
        seal(listing)?;
        tasks::try_map(0..parts.len(), |part| seal(self.open(part, Access::Write)?))?;
        self.storage.inherit_access(&self.folder, output).ok();
        self.storage
            .sync_folder(&self.folder)
            .cannot("write", &self.folder)
    }

    /// The path and the size that each file should have.
    pub fn sizes(&self) -> impl Iterator<Item = (PathBuf, u64)> {
        (0..self.pages.file_count()).map(|part| {
            let Range { start, end } = self.pages.bytes(part);
            (self.path(part), end - start)
        })
    }

    fn path(&self, part: usize) -> PathBuf {
        self.folder.join(part_name(part, self.is_npy))
    }

    fn open(&self, part: usize, access: Access) -> Result<File> {
        File::open(&self.storage, &self.path(part), access)
    }

    fn create(&self, path: &Path, size_bytes: u64) -> Result<File> {
        // A launch that was killed while publishing may have made it read-only.
        self.storage.make_private(path).ok();
        let file = File::open(&self.storage, path, Access::Create)?;
        file.resize(size_bytes).map(|()| file)
    }

    /// Each file that has some of `len` bytes at `offset`: which of them, and where in it.
    fn pieces(&self, offset: u64, len: usize) -> impl Iterator<Item = (usize, Range<usize>, u64)> {
        let end = offset + len as u64;
        (self.pages.file_at(offset)..=self.pages.file_at(end)).filter_map(move |part| {
            let all = self.pages.bytes(part);
            let (start, end) = (all.start.max(offset), all.end.min(end));
            (start < end).then(|| {
                (
                    part,
                    (start - offset) as usize..(end - offset) as usize,
                    start - all.start,
                )
            })
        })
    }
}

impl Store for PartFiles {
    /// What lies between the files, or beyond one that is cut, reads as zeros.
    fn read_at(&self, bytes: &mut [u8], offset: u64) -> Result<usize> {
        bytes.fill(0);
        for (part, range, offset) in self.pieces(offset, bytes.len()) {
            self.open(part, Access::Stream)?
                .read_at(&mut bytes[range], offset)?;
        }
        Ok(bytes.len())
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> Result<()> {
        self.pieces(offset, bytes.len())
            .try_for_each(|(part, range, offset)| {
                let file = self.open(part, Access::Write)?;
                file.write_at(&bytes[range], offset)?;
                file.close()?;
                self.unsynced.lock().unwrap().insert(part);
                Ok(())
            })
    }

    /// Makes every file, with the one size that it can have.
    fn resize(&self, _: u64) -> Result<()> {
        tasks::try_map(self.sizes(), |(path, size_bytes)| {
            self.create(&path, size_bytes)
                .map(|file| file.reserve(0..size_bytes))
        })?;
        self.storage
            .sync_folder(&self.folder)
            .cannot("write", &self.folder)
    }

    fn reserve(&self, _: Range<u64>) {}

    fn sync(&self) -> Result<()> {
        let parts = mem::take(&mut *self.unsynced.lock().unwrap());
        parts
            .into_iter()
            .try_for_each(|part| self.open(part, Access::Write)?.sync())
    }
}
