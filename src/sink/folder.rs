//! The files of a folder, as one row of bytes. None is open for longer than a call.

use std::collections::BTreeSet;
use std::mem;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use crate::checkpoint::LISTING;
use crate::error::{Context, Result};
use crate::storage::{Access, AnyStorage, File, Store};
use crate::tasks;

/// The name of each file, and its bytes in the row.
pub type Members = Arc<[(String, Range<u64>)]>;

pub struct FolderFiles {
    storage: AnyStorage,
    folder: PathBuf,
    members: Members,
    /// The files that have been written since the last sync.
    unsynced: Mutex<BTreeSet<usize>>,
}

impl FolderFiles {
    pub fn new(storage: &AnyStorage, folder: &Path, members: Members) -> Self {
        Self {
            storage: storage.clone(),
            folder: folder.to_owned(),
            members,
            unsynced: Mutex::default(),
        }
    }

    /// Adds a `listing`, and gives all that it holds the access that `output` has.
    pub fn seal(&self, listing: Option<String>, output: &Path) -> Result<()> {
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
        if let Some(text) = listing {
            let file = self.create(&self.folder.join(LISTING), text.len() as u64)?;
            file.write_at(text.as_bytes(), 0)?;
            seal(file)?;
        }
        tasks::try_map(0..self.members.len(), |it| {
            seal(self.open(it, Access::Write)?)
        })?;
        self.storage.inherit_access(&self.folder, output).ok();
        self.storage
            .sync_folder(&self.folder)
            .cannot("write", &self.folder)
    }

    /// The path and the size that each file should have.
    pub fn sizes(&self) -> impl Iterator<Item = (PathBuf, u64)> {
        (self.members.iter()).map(|(name, bytes)| (self.folder.join(name), bytes.end - bytes.start))
    }

    fn open(&self, member: usize, access: Access) -> Result<File> {
        File::open(
            &self.storage,
            &self.folder.join(&self.members[member].0),
            access,
        )
    }

    fn create(&self, path: &Path, size_bytes: u64) -> Result<File> {
        // A launch that was killed while publishing may have made it read-only.
        self.storage.make_private(path).ok();
        let file = File::open(&self.storage, path, Access::Create)?;
        file.resize(size_bytes).map(|()| file)
    }

    /// Each file that has some of `len` bytes at `offset`: which of them, and where in it.
    fn pieces(&self, offset: u64, len: usize) -> impl Iterator<Item = (usize, Range<usize>, u64)> {
        let (end, first) = (
            offset + len as u64,
            self.members.partition_point(|it| it.1.end <= offset),
        );
        let members = (first..).zip(&self.members[first..]);
        members
            .take_while(move |(_, it)| it.1.start < end)
            .filter_map(move |(member, (_, all))| {
                let (start, end) = (all.start.max(offset), all.end.min(end));
                let range = (start - offset) as usize..(end - offset) as usize;
                (start < end).then(|| (member, range, start - all.start))
            })
    }
}

impl Store for FolderFiles {
    /// What lies between the files, or beyond one that is cut, reads as zeros.
    fn read_at(&self, bytes: &mut [u8], offset: u64) -> Result<usize> {
        bytes.fill(0);
        for (member, range, offset) in self.pieces(offset, bytes.len()) {
            self.open(member, Access::Stream)?
                .read_at(&mut bytes[range], offset)?;
        }
        Ok(bytes.len())
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> Result<()> {
        self.pieces(offset, bytes.len())
            .try_for_each(|(member, range, offset)| {
                let file = self.open(member, Access::Write)?;
                file.write_at(&bytes[range], offset)?;
                file.close()?;
                self.unsynced.lock().unwrap().insert(member);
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
        let members = mem::take(&mut *self.unsynced.lock().unwrap());
        members
            .into_iter()
            .try_for_each(|member| self.open(member, Access::Write)?.sync())
    }
}
