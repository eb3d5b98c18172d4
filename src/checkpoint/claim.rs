//! Makes a checkpoint folder this job's own.
//!
//! Locks cannot be trusted across nodes, so they only refuse a second job early. No safety rests
//! on them.

use std::io::ErrorKind;
use std::path::Path;

use super::Folder;
use super::folder::LOCK;
use crate::error::{Cause, Context, Error, Result};
use crate::storage::{Access, File, if_present};

/// Each try but the last needs another job to end at just that moment.
const MOST_TRIES: usize = 8;

impl Folder {
    /// Whether `lock` is this folder's.
    pub fn is_locked_by(&self, lock: &File) -> bool {
        lock.path() == self.path().join(LOCK)
    }

    /// Makes the folder if need be, and locks it for as long as the result is open. A job that has
    /// just lost its leader is the `heir` to that lock, which a file server may keep for minutes.
    pub fn claim(&self, heir: bool) -> Result<File> {
        // A job that ends meanwhile removes the folder, and the lock with it.
        let mut tries = (0..MOST_TRIES).map(|_| self.try_claim(heir));
        tries.find_map(Result::transpose).unwrap_or_else(|| {
            let cause = format!("{} leads to no folder", self.path().display());
            Err(Error::failed(cause).advise("remove it, or keep the checkpoint elsewhere with -T"))
        })
    }

    /// Makes the folder, unless it is there and ours.
    pub(super) fn make(&self) -> Result<()> {
        match self.storage.create_folder(self.path()) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => self.check_is_ours()?,
            made => made.cannot("create the checkpoint folder", self.path())?,
        }
        // Whoever made it may have died before it was durable.
        self.sync(self.parent())
    }

    fn try_claim(&self, heir: bool) -> Result<Option<File>> {
        let path = self.path().join(LOCK);
        self.make()?;
        self.storage.refresh();
        let Some(lock) = File::open_if_present(&self.storage, &path, Access::Create)? else {
            return Ok(None);
        };
        let (locked, is_held) = (lock.stat()?.identity, lock.lock());
        self.storage.refresh();
        if !is_held && !heir {
            let folder = self.path().display();
            let cause =
                format!("another job is sorting into an output of this name: it holds {folder}");
            return Err(Error::new(Cause::Taken, cause).advise(
                "wait for it to end, or give this output another name; \
                 if its node has just died, the lock is free in about two minutes",
            ));
        }
        let named = if_present(self.storage.stat(&path)).cannot("examine", &path)?;
        Ok(named.filter(|stat| stat.identity == locked).map(|_| lock))
    }

    /// The other checkpoints, beside this one, of jobs that write the same output. Under `-T` a
    /// changed input has a folder of another name, `OUTPUT.TAG.qmsort`.
    pub fn rivals(&self) -> Vec<Self> {
        let output_of = |folder: &Path| folder.with_extension("").with_extension("");
        let is_rival = |other: &Self| {
            let stages_here = |unfinished: &Path| unfinished.parent() == Some(self.staging());
            other.path() != self.path()
                && other.path().extension() == self.path().extension()
                && output_of(other.path()) == output_of(self.path())
                && matches!(other.manifest(), Ok(Some(manifest)) if stages_here(manifest.unfinished.path()))
        };
        if self.staging() == self.path() {
            return Vec::new();
        }
        let names = self.storage.list(self.parent()).unwrap_or_default();
        let others = names.iter().map(|name| {
            let mut other = self.clone();
            other.place.folder = self.parent().join(name).into();
            other
        });
        others.filter(is_rival).collect()
    }

    /// Refuses a folder that someone else made: it is not private, and success would remove it.
    fn check_is_ours(&self) -> Result<()> {
        let is_private = self
            .storage
            .stat(self.path())
            .map_or(true, |stat| stat.mode & 0o077 == 0);
        // A filesystem without modes shows every folder as open.
        if is_private || self.storage.stat(&self.path().join(LOCK)).is_ok() {
            return Ok(());
        }
        Err(Error::failed(format!(
            "{} exists, and qmsort did not make it",
            self.path().display()
        ))
        .advise("remove it, or keep the checkpoint elsewhere with -T"))
    }

    pub(super) fn parent(&self) -> &Path {
        self.path().parent().unwrap_or(self.path())
    }
}
