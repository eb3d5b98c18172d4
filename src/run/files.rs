//! Reads files of runs, and keeps few enough of them open.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use rustix::process::{Resource, getrlimit};

use super::{FileId, Inputs};
use crate::error::Result;
use crate::storage::{Access, AnyStorage, File, Lane, Pending, Store, in_background};

/// The descriptors that MPI, the log, the writers and the reads under way may need.
const RESERVED_DESCRIPTORS: u64 = 56;

/// The files of runs in some folders.
pub struct Files {
    storage: AnyStorage,
    folders: Vec<PathBuf>,
    /// The inputs, if they are runs too.
    pub inputs: Option<Arc<Inputs>>,
    most_open: usize,
    open: Mutex<VecDeque<(FileId, Arc<File>)>>,
}

impl Files {
    /// Opens nothing yet. Drop it before removing files, or their space stays taken.
    pub fn new(storage: &AnyStorage, folders: Vec<PathBuf>) -> Self {
        let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        Self {
            storage: storage.clone(),
            folders,
            inputs: None,
            most_open: (limit.saturating_sub(RESERVED_DESCRIPTORS) / 8).clamp(1, 64) as usize,
            open: Mutex::default(),
        }
    }

    /// Fills at least `least_bytes` of `bytes`. A file of runs that is missing or too short is damaged.
    pub fn read_at(
        &self,
        id: FileId,
        bytes: &mut [u8],
        offset: u64,
        least_bytes: usize,
    ) -> Result<()> {
        let file = self.file(id)?;
        let read = file.read_at(bytes, offset);
        if id.input().is_some() {
            return (read? >= least_bytes).ok_or_else(|| file.cut_short());
        }
        let read = read.map_err(|error| {
            error.advise("if this lasts, delete that file: its work is then redone")
        })?;
        (read >= least_bytes).ok_or_else(|| id.damaged())
    }

    /// Runs `read` while the caller goes on.
    pub fn in_background<T: Send + 'static>(
        self: &Arc<Self>,
        read: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> Pending<T> {
        let files = self.clone();
        in_background(&self.storage, Lane::Read, move || read(&files))
    }

    /// No lock is held while a file is opened, which may take a server milliseconds.
    fn file(&self, id: FileId) -> Result<Arc<File>> {
        let lock = || self.open.lock().unwrap();
        if let Some((_, file)) = lock().iter().find(|(open, _)| *open == id) {
            return Ok(file.clone());
        }
        let file = Arc::new(self.open(id)?);
        let mut open = lock();
        open.retain(|(open, _)| *open != id);
        open.truncate(self.most_open - 1);
        open.push_front((id, file.clone()));
        Ok(file)
    }

    fn open(&self, id: FileId) -> Result<File> {
        if let Some((number, inputs)) = id.input().zip(self.inputs.as_ref()) {
            return File::open(&self.storage, &inputs.files[number].path, Access::Stream);
        }
        let mut tries = self.folders.iter().map(|folder| {
            File::open_if_present(&self.storage, &folder.join(id.to_string()), Access::Stream)
        });
        (tries.find_map(Result::transpose)).ok_or_else(|| id.damaged())?
    }
}
