//! Scratch files, and the blocks of entries in them.
//!
//! A file loses its name as soon as it is open. So it is gone however the process ends, and no
//! other rank ever reads it.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use qmsort::internals::error::Context;
use qmsort::internals::storage::{Access, AnyStorage, File, Store};
use qmsort::{Error, Result};

/// A block stays in the L2 cache once it is read, and has room for the longest entry.
pub const MOST_BLOCK_BYTES: usize = 256 << 10;

/// Where scratch files are made.
#[derive(Clone)]
pub struct Scratch<'a> {
    storage: &'a AnyStorage,
    /// In order of preference.
    folders: Vec<PathBuf>,
}

/// A scratch file that is being written.
pub struct Spool {
    writing: File,
    reading: Arc<File>,
    size_bytes: u64,
}

/// Whole entries in a scratch file, which lives as long as any of its blocks.
pub struct Block {
    pub file: Arc<File>,
    pub bytes: Range<u64>,
}

/// Entries in the order of the input.
pub type Pile = Vec<Block>;

impl<'a> Scratch<'a> {
    /// In the `chosen` folder; else beside `output` or, failing that, in the system's.
    pub fn new(storage: &'a AnyStorage, chosen: Option<&Path>, output: &Path) -> Self {
        let folders = match chosen {
            Some(folder) => vec![folder.to_owned()],
            None => vec![output.with_file_name(""), std::env::temp_dir()],
        };
        Self { storage, folders }
    }

    pub fn spool(&self) -> Result<Spool> {
        let mut tries = self.folders.iter().map(|folder| self.spool_in(folder));
        let first = tries.next().expect("there is a folder");
        (first.or_else(|error| tries.find(Result::is_ok).unwrap_or(Err(error)))).map_err(advise)
    }

    fn spool_in(&self, folder: &Path) -> Result<Spool> {
        let path = folder.join(format!("qmverify-{:016x}.tmp", fastrand::u64(..)));
        let writing = File::open(self.storage, &path, Access::Create)?;
        let reading = File::open(self.storage, &path, Access::Read);
        self.storage.remove(&path).cannot("remove", &path)?;
        Ok(Spool {
            writing,
            reading: Arc::new(reading?),
            size_bytes: 0,
        })
    }
}

impl Spool {
    pub fn write(&mut self, bytes: &[u8]) -> Result<Block> {
        let start = self.size_bytes;
        self.writing.write_at(bytes, start).map_err(advise)?;
        self.size_bytes += bytes.len() as u64;
        Ok(Block {
            file: self.reading.clone(),
            bytes: start..self.size_bytes,
        })
    }
}

impl Block {
    pub fn size_bytes(&self) -> usize {
        (self.bytes.end - self.bytes.start) as usize
    }

    /// `bytes` has the block's size.
    pub fn read(&self, bytes: &mut [u8]) -> Result<()> {
        (self.file.read_exact_at(bytes, self.bytes.start)).map_err(advise)
    }
}

pub fn size_bytes(blocks: &[Block]) -> usize {
    blocks.iter().map(Block::size_bytes).sum()
}

/// Calls `take` with the entries of each block in turn.
pub fn visit(blocks: &[Block], mut take: impl FnMut(&[u64]) -> Result<()>) -> Result<()> {
    let mut words = Vec::new();
    blocks.iter().try_for_each(|block| {
        words.resize(block.size_bytes() / 8, 0);
        block.read(bytemuck::cast_slice_mut(&mut words))?;
        take(&words)
    })
}

/// Replaces the way out, which is not the one for the user's own files.
fn advise(error: Error) -> Error {
    Error::failed(error.to_string().lines().next().unwrap_or_default())
        .advise("this check needs temporary files: pass -T and a folder that has room for them")
}
