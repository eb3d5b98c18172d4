//! A filesystem in memory that knows what is durable.
//!
//! It promises no more than POSIX does on a cluster. A sync covers the writes of the caller and of
//! processes that have ended. A power cut keeps any subset of the rest, sector by sector and name by
//! name; only a rename is atomic.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::{Path, PathBuf};

use fastrand::Rng;
use qmsort::internals::storage::{Filesystem, Stat};

use crate::audit::is_unfinished;
use crate::case::OUTPUT;
use crate::oracle::join_parts;
use crate::world::Pid;

/// An inode's place in [`Disk::inodes`].
pub type Ino = usize;

pub const ROOT: Ino = 0;
const FILE_MODE: u32 = 0o100_600;
const FOLDER_MODE: u32 = 0o040_700;

/// A name in a folder.
pub type Name = (Ino, OsString);

#[derive(Clone)]
pub struct Disk {
    inodes: Vec<Inode>,
    names: BTreeMap<Name, Ino>,
    durable_names: BTreeMap<Name, Ino>,
    /// The changes of names that are not durable, oldest first. Each is kept or lost whole.
    changes: Vec<Vec<(Name, Option<Ino>)>>,
    clock: i64,
    /// Whether another program's edit moves a file's times.
    pub moves_stamps: bool,
    /// Whether two names can trade places.
    pub swaps: bool,
}

#[derive(Clone, Default)]
pub struct Inode {
    pub bytes: Vec<u8>,
    durable: Vec<u8>,
    /// Where `bytes` may differ from `durable`, and who wrote there, unless it has ended.
    dirty: Vec<(Option<Pid>, Range<usize>)>,
    pub mode: u32,
    durable_mode: u32,
    modified_ns: i64,
    pub locked_by: Option<Pid>,
}

impl Disk {
    pub fn new(folders: &[&str]) -> Self {
        let mut disk = Self {
            inodes: vec![Inode::default()],
            names: BTreeMap::new(),
            durable_names: BTreeMap::new(),
            changes: Vec::new(),
            clock: 0,
            moves_stamps: true,
            swaps: true,
        };
        for folder in folders {
            disk.put_folder(folder.as_ref());
        }
        disk
    }

    pub fn inode(&mut self, ino: Ino) -> &mut Inode {
        &mut self.inodes[ino]
    }

    fn filesystem(&self) -> Filesystem {
        Filesystem {
            widens_writes: true,
            is_local: true,
            moves_stamps: self.moves_stamps,
            reserves: true,
            hides_cache: false,
        }
    }

    pub fn look_up(&self, name: &Name) -> Option<Ino> {
        self.names.get(name).copied()
    }

    pub fn find(&self, path: &Path) -> io::Result<Ino> {
        let step = |ino, part: &OsStr| self.look_up(&(ino, part.to_owned()));
        let found = path.iter().skip(1).try_fold(ROOT, step);
        found.ok_or(ErrorKind::NotFound.into())
    }

    pub fn get(&self, path: &Path) -> Option<&[u8]> {
        Some(&self.inodes[self.find(path).ok()?].bytes)
    }

    /// The output's bytes, or those of its parts if their listing is whole.
    pub fn output(&self) -> Option<Vec<u8>> {
        let ino = self.find(OUTPUT.as_ref()).ok()?;
        if !self.stat(ino).is_folder() {
            return Some(self.inodes[ino].bytes.clone());
        }
        let listing = self
            .get(&Path::new(OUTPUT).join("parts.json"))
            .unwrap_or_default();
        let entries: Vec<serde_json::Value> = serde_json::from_slice(listing).unwrap_or_default();
        let files = self
            .list(ino)
            .map(|(_, file)| self.inodes[file].bytes.clone());
        let are_columns = self.get(&Path::new(OUTPUT).join("0.npy")).is_some();
        Some(join_parts(files.take(if are_columns {
            usize::MAX
        } else {
            entries.len()
        })))
    }

    pub fn stat(&self, ino: Ino) -> Stat {
        let inode = &self.inodes[ino];
        Stat {
            size_bytes: inode.bytes.len() as u64,
            mode: inode.mode,
            filesystem: self.filesystem(),
            identity: (0, ino as u64),
            modified_ns: inode.modified_ns,
            changed_ns: inode.modified_ns,
        }
    }

    pub fn list(&self, folder: Ino) -> impl Iterator<Item = (&OsString, Ino)> {
        let names = (folder, OsString::new())..(folder + 1, OsString::new());
        self.names.range(names).map(|((_, name), &ino)| (name, ino))
    }

    /// Every file and folder, with its size.
    pub fn walk(&self) -> BTreeMap<PathBuf, usize> {
        let (mut found, mut folders) = (BTreeMap::new(), vec![(PathBuf::from("/"), ROOT)]);
        while let Some((path, folder)) = folders.pop() {
            for (name, ino) in self.list(folder) {
                found.insert(path.join(name), self.inodes[ino].bytes.len());
                folders.push((path.join(name), ino));
            }
        }
        found
    }

    pub fn has_runs(&self) -> bool {
        self.names.keys().any(is_runs)
    }

    /// The size of the files that qmsort has named, and of the runs that a power cut may bring back.
    pub fn scratch_bytes(&self) -> usize {
        let durable = self.durable_names.iter();
        let removed = durable.filter(|(name, _)| is_runs(name) && !self.names.contains_key(name));
        let names = self.names.iter().chain(removed);
        let ours = names.filter(|((_, name), _)| name.as_encoded_bytes().starts_with(b"qm-"));
        ours.map(|(_, &ino)| self.inodes[ino].bytes.len()).sum()
    }

    pub fn create_file(&mut self, name: Name) -> io::Result<Ino> {
        self.look_up(&name)
            .map_or_else(|| self.create(name, FILE_MODE), Ok)
    }

    pub fn create_folder(&mut self, name: Name) -> io::Result<()> {
        match self.look_up(&name) {
            Some(_) => Err(ErrorKind::AlreadyExists.into()),
            None => self.create(name, FOLDER_MODE).map(drop),
        }
    }

    pub fn remove(&mut self, name: Name) -> io::Result<()> {
        let ino = self.look_up(&name).ok_or(ErrorKind::NotFound)?;
        if self.list(ino).next().is_some() {
            return Err(ErrorKind::DirectoryNotEmpty.into());
        }
        self.change(vec![(name, None)]);
        Ok(())
    }

    pub fn rename(&mut self, from: Name, to: Name) -> io::Result<()> {
        let ino = self.look_up(&from).ok_or(ErrorKind::NotFound)?;
        self.check_exists(to.0)?;
        if self
            .look_up(&to)
            .is_some_and(|old| self.list(old).next().is_some())
        {
            return Err(ErrorKind::DirectoryNotEmpty.into());
        }
        self.change(vec![(from, None), (to, Some(ino))]);
        Ok(())
    }

    pub fn remove_file(&mut self, name: Name) -> io::Result<()> {
        match self.look_up(&name) {
            Some(ino) if self.stat(ino).is_folder() => Err(ErrorKind::IsADirectory.into()),
            _ => self.remove(name),
        }
    }

    pub fn trade(&mut self, a: Name, b: Name) -> io::Result<()> {
        self.swaps.ok_or(ErrorKind::InvalidInput)?;
        let (first, second) = self
            .look_up(&a)
            .zip(self.look_up(&b))
            .ok_or(ErrorKind::NotFound)?;
        self.change(vec![(a, Some(second)), (b, Some(first))]);
        Ok(())
    }

    pub fn write(&mut self, pid: Pid, ino: Ino, bytes: &[u8], offset: usize) {
        let (inode, range) = (self.touch(ino), offset..offset + bytes.len());
        inode.bytes.resize(inode.bytes.len().max(range.end), 0);
        inode.bytes[range.clone()].copy_from_slice(bytes);
        inode.dirty.push((Some(pid), range));
    }

    pub fn resize(&mut self, pid: Pid, ino: Ino, size_bytes: usize) {
        let inode = self.touch(ino);
        if size_bytes < inode.bytes.len() {
            inode.dirty.push((Some(pid), size_bytes..inode.bytes.len()));
        }
        inode.bytes.resize(size_bytes, 0);
    }

    pub fn sync(&mut self, pid: Pid, ino: Ino) {
        let inode = &mut self.inodes[ino];
        inode.sync_attributes();
        for (_, range) in inode
            .dirty
            .extract_if(.., |(writer, _)| writer.is_none_or(|it| it == pid))
        {
            copy(&inode.bytes, &mut inode.durable, range);
        }
    }

    /// Drops the caller's writes, as Linux may when a sync fails. The next sync will succeed.
    pub fn fail_sync(&mut self, pid: Pid, ino: Ino) {
        let inode = &mut self.inodes[ino];
        let mut before = inode.durable.clone();
        before.resize(inode.bytes.len(), 0);
        for (_, range) in inode
            .dirty
            .extract_if(.., |(writer, _)| *writer == Some(pid))
        {
            copy(&before, &mut inode.bytes, range);
        }
    }

    pub fn sync_folder(&mut self, folder: Ino) {
        self.inodes[folder].sync_attributes();
        let mut earlier: Vec<Vec<(Name, Option<Ino>)>> = Vec::new();
        for change in std::mem::take(&mut self.changes) {
            if change.iter().all(|((within, _), _)| *within != folder) {
                earlier.push(change);
                continue;
            }
            for older in &mut earlier {
                older.retain(|(name, _)| change.iter().all(|(newer, _)| newer != name));
            }
            apply(&mut self.durable_names, &change);
        }
        self.changes = earlier;
    }

    /// Lets go of what a process holds.
    pub fn end_process(&mut self, pid: Pid) {
        for inode in &mut self.inodes {
            let writers = inode.dirty.iter_mut().map(|(writer, _)| writer);
            for holder in writers.chain([&mut inode.locked_by]) {
                holder.take_if(|holder| *holder == pid);
            }
        }
    }

    pub fn cut_power(&mut self, random: &mut Rng) {
        const SECTOR_BYTES: usize = 16;
        let odds = random.u8(..4);
        let mut is_kept = || random.u8(..4) < odds;
        for change in self.changes.drain(..).filter(|_| is_kept()) {
            apply(&mut self.durable_names, &change);
        }
        self.names = self.durable_names.clone();
        for inode in &mut self.inodes {
            if is_kept() {
                inode.sync_attributes();
            }
            for (_, range) in inode.dirty.drain(..) {
                for start in range.clone().step_by(SECTOR_BYTES).filter(|_| is_kept()) {
                    let sector = start..range.end.min(start + SECTOR_BYTES);
                    copy(&inode.bytes, &mut inode.durable, sector);
                }
            }
            (inode.bytes, inode.mode) = (inode.durable.clone(), inode.durable_mode);
        }
    }

    /// Gives a file this content, durably, as another program would.
    pub fn put(&mut self, path: &Path, bytes: &[u8]) {
        let (name, is_new) = (self.name(path), self.find(path).is_err());
        let ino = self.create_file(name.clone()).unwrap();
        if self.moves_stamps {
            self.touch(ino);
        }
        let inode = &mut self.inodes[ino];
        (inode.bytes, inode.durable) = (bytes.to_vec(), bytes.to_vec());
        if is_new {
            self.sync_folder(name.0);
        }
    }

    pub fn put_folder(&mut self, path: &Path) {
        let name = self.name(path);
        self.create_folder(name.clone()).unwrap();
        self.sync_folder(name.0);
    }

    /// Moves a file out of sight, and another with this content to its name.
    pub fn swap(&mut self, path: &Path, bytes: &[u8]) {
        self.remove(self.name(path)).unwrap();
        self.put(path, bytes);
    }

    /// Empties a folder, durably.
    pub fn wipe(&mut self, folder: &Path) {
        let paths = self.walk().into_keys().rev();
        for path in paths.filter(|path| path.starts_with(folder) && path != folder) {
            let name = self.name(&path);
            self.remove(name.clone()).unwrap();
            self.sync_folder(name.0);
        }
    }

    /// Edits a file or swaps it.
    pub fn replace(&mut self, path: &Path, bytes: &[u8], random: &mut Rng) {
        match random.u8(..3) {
            0 => self.swap(path, bytes),
            _ => self.put(path, bytes),
        }
    }

    /// Flips a bit of one of qmsort's files whose name has this `ending`, or cuts it, or removes it.
    pub fn damage(&mut self, ending: &str, random: &mut Rng) {
        let mut files = self.walk();
        files.retain(|path, size_bytes| {
            let name = path.file_name().unwrap().to_string_lossy();
            let is_ours = name.starts_with("qm-") && name.ends_with(ending);
            *size_bytes > 0 && (is_ours || ending == ".part" && is_unfinished(path))
        });
        let Some((path, size_bytes)) = random.choice(files) else {
            return;
        };
        let (ino, at) = (self.find(&path).unwrap(), random.usize(..size_bytes));
        let bytes = &mut self.inodes[ino].bytes;
        let digit = bytes[at..].iter().position(u8::is_ascii_digit);
        match random.u8(..6) {
            0 => self.remove(self.name(&path)).unwrap(),
            1 => bytes.truncate(at),
            // Text with another digit still parses, so that only its checksum tells.
            2..5 if let Some(digit) = digit.filter(|_| bytes.is_ascii()) => bytes[at + digit] ^= 1,
            _ => bytes[at] ^= 1 << random.u8(..8),
        }
        self.inodes[ino].durable = self.inodes[ino].bytes.clone();
    }

    fn create(&mut self, name: Name, mode: u32) -> io::Result<Ino> {
        self.check_exists(name.0)?;
        let ino = self.inodes.len();
        self.change(vec![(name, Some(ino))]);
        self.inodes.push(Inode::default());
        self.touch(ino).set_durable_mode(mode);
        Ok(ino)
    }

    /// A cached name may lead to a folder that has been removed.
    fn check_exists(&self, folder: Ino) -> io::Result<()> {
        let exists = folder == ROOT || self.names.values().any(|&ino| ino == folder);
        exists.ok_or(ErrorKind::NotFound.into())
    }

    fn name(&self, path: &Path) -> Name {
        let folder = self.find(path.parent().unwrap()).unwrap();
        (folder, path.file_name().unwrap().to_owned())
    }

    fn change(&mut self, change: Vec<(Name, Option<Ino>)>) {
        apply(&mut self.names, &change);
        self.changes.push(change);
    }

    fn touch(&mut self, ino: Ino) -> &mut Inode {
        self.clock += 1;
        self.inodes[ino].modified_ns = self.clock;
        &mut self.inodes[ino]
    }
}

impl Inode {
    pub fn set_durable_mode(&mut self, mode: u32) {
        (self.mode, self.durable_mode) = (mode, mode);
    }

    pub fn set_rights(&mut self, mode: u32) {
        self.mode = self.mode & libc::S_IFMT | mode & 0o777;
    }

    fn sync_attributes(&mut self) {
        self.durable.resize(self.bytes.len(), 0);
        self.durable_mode = self.mode;
    }
}

fn is_runs((_, name): &Name) -> bool {
    let name = name.as_encoded_bytes();
    name.starts_with(b"qm-") && name.ends_with(b".runs")
}

fn apply(names: &mut BTreeMap<Name, Ino>, change: &[(Name, Option<Ino>)]) {
    for (name, ino) in change {
        match ino {
            Some(ino) => names.insert(name.clone(), *ino),
            None => names.remove(name),
        };
    }
}

/// Copies as much of `range` as both have.
fn copy(from: &[u8], to: &mut [u8], range: Range<usize>) {
    let end = range.end.min(from.len()).min(to.len());
    let range = range.start.min(end)..end;
    to[range.clone()].copy_from_slice(&from[range]);
}
