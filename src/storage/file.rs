//! An open file whose errors name it.

use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::{Access, AnyStorage, Frames, Handle, Mapping, Stat, fingerprint, if_present, steps};
use crate::error::{Context, Error, Result};

/// Bytes at fixed offsets: those of a file, or of several end to end.
pub trait Store: Send + Sync {
    /// Fills `bytes` unless it ends first, and returns the length read.
    fn read_at(&self, bytes: &mut [u8], offset: u64) -> Result<usize>;
    /// Writes all of `bytes`.
    fn write_at(&self, bytes: &[u8], offset: u64) -> Result<()>;
    /// Cuts or extends it.
    fn resize(&self, size_bytes: u64) -> Result<()>;
    /// Allocates a range, and extends it to that end, if the filesystem can and has the room.
    fn reserve(&self, range: Range<u64>);
    /// Makes what was written durable.
    fn sync(&self) -> Result<()>;

    /// The fingerprint of as much of a range as it has, read into `frames` on all threads.
    fn fingerprint(&self, range: Range<u64>, unit_bytes: usize, frames: &Frames) -> Result<u64> {
        let sums = steps(range, frames.frame_bytes()).par_bridge().map(|step| {
            let mut frame = frames.take();
            let read = self.read_at(frame.grow((step.end - step.start) as usize), step.start)?;
            Ok(fingerprint(&frame[..read], step.start, unit_bytes))
        });
        sums.try_reduce(|| 0, |a, b| Ok(a.wrapping_add(b)))
    }
}

/// An open file and its path.
pub struct File {
    handle: Box<dyn Handle>,
    path: PathBuf,
}

impl File {
    /// Opens `path`.
    pub fn open(storage: &AnyStorage, path: &Path, access: Access) -> Result<Self> {
        let verb = match access {
            Access::Read | Access::Stream => "read",
            Access::Write | Access::Create => "write",
        };
        let handle = storage.open(path, access).cannot(verb, path)?;
        let path = path.to_owned();
        Ok(Self { handle, path })
    }

    /// Opens `path`, unless there is no such file.
    pub fn open_if_present(
        storage: &AnyStorage,
        path: &Path,
        access: Access,
    ) -> Result<Option<Self>> {
        let handle = if_present(storage.open(path, access)).cannot("open", path)?;
        let path = path.to_owned();
        Ok(handle.map(|handle| Self { handle, path }))
    }

    /// Has errors say which node the file is on, as in `node7:/tmp/file`.
    pub fn on_this_node(mut self) -> Self {
        self.path = on_this_node(&self.path);
        self
    }

    /// Where the file was opened.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Fills `bytes`.
    pub fn read_exact_at(&self, bytes: &mut [u8], offset: u64) -> Result<()> {
        (self.read_at(bytes, offset)? == bytes.len()).ok_or_else(|| self.cut_short())
    }

    /// The error for a read that it is too short for.
    pub fn cut_short(&self) -> Error {
        let cause = Err::<(), _>(io::Error::other("it was cut short"));
        cause.cannot("read", &self.path).unwrap_err()
    }

    /// The bytes of a range.
    pub fn read(&self, range: Range<u64>) -> Result<Vec<u8>> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        self.read_exact_at(&mut bytes, range.start)?;
        Ok(bytes)
    }

    /// Maps a range, and loads none of it.
    pub fn map(&self, range: Range<u64>) -> Result<Box<dyn Mapping>> {
        self.handle.map(range).cannot("read", &self.path)
    }

    /// Brings a range into the page cache.
    pub fn prefetch(&self, range: Range<u64>) -> Result<()> {
        self.handle.prefetch(range).cannot("read", &self.path)
    }

    /// Says that a range will not be read again.
    pub fn release(&self, range: Range<u64>) {
        self.handle.release(range);
    }

    /// Describes the file as it was when it was opened, or later.
    pub fn stat(&self) -> Result<Stat> {
        self.handle.stat().cannot("examine", &self.path)
    }

    /// Closes it, and reports any write that failed late.
    pub fn close(self) -> Result<()> {
        self.handle.flush().cannot("write", &self.path)
    }

    /// Locks the file until it is closed. False if another process is known to hold the lock.
    pub fn lock(&self) -> bool {
        self.handle.lock()
    }
}

impl Store for File {
    fn read_at(&self, bytes: &mut [u8], offset: u64) -> Result<usize> {
        self.handle
            .read_at(bytes, offset)
            .cannot("read", &self.path)
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> Result<()> {
        self.handle
            .write_at(bytes, offset)
            .cannot("write", &self.path)
    }

    fn resize(&self, size_bytes: u64) -> Result<()> {
        self.handle.resize(size_bytes).cannot("write", &self.path)
    }

    fn reserve(&self, range: Range<u64>) {
        self.handle.reserve(range);
    }

    fn sync(&self) -> Result<()> {
        self.handle.sync().cannot("write", &self.path)
    }
}

/// Names a `path` that only this node has.
pub fn on_this_node(path: &Path) -> PathBuf {
    let node = rustix::system::uname();
    format!("{}:{}", node.nodename().to_string_lossy(), path.display()).into()
}

/// The error for a file that rank 0 has, and another lacks.
pub fn unseen(rank: usize, path: &Path) -> Error {
    Error::failed(format!(
        "rank {rank} does not see the {} that rank 0 does",
        path.display()
    ))
    .advise("keep the input, the output and -T on a filesystem that all nodes share")
}
