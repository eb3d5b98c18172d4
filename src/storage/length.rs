//! Notices that another program has cut a file whose length is set.
//!
//! A cut shows in the length until a call at the file's very end restores that. So such a call
//! runs alone, after a look at the length and before a look at a byte that a cut would have erased.
//! Other writes ask nothing: on Lustre, the length takes a call to every server.

use std::io;
use std::sync::{Mutex, RwLock};

use super::{Buffer, File};
use crate::budget::Grain;
use crate::error::{Context, Result};

const SECTOR_BYTES: usize = Grain::REAL.sector_bytes;

/// The length that a file must keep.
pub struct Length {
    size_bytes: RwLock<u64>,
    /// The offset of the last byte written that is not zero.
    witness: Mutex<Option<u64>>,
}

impl Length {
    pub fn new(size_bytes: u64) -> Self {
        Self {
            size_bytes: RwLock::new(size_bytes),
            witness: Mutex::default(),
        }
    }

    /// Fails unless `file` has this length.
    pub fn check(&self, file: &File) -> Result<()> {
        let size_bytes = self.size_bytes.read().unwrap();
        require(file, file.size_bytes()? == *size_bytes)
    }

    /// Writes all of `bytes`.
    pub fn write_at(&self, file: &File, bytes: &[u8], offset: u64) -> Result<()> {
        let write = || {
            file.write_at(bytes, offset)?;
            let last = last_nonzero(bytes).map(|at| offset + at as u64);
            let mut witness = self.witness.lock().unwrap();
            *witness = last.max(*witness);
            Ok(())
        };
        let (end, size_bytes) = (offset + bytes.len() as u64, self.size_bytes.read().unwrap());
        if end < *size_bytes {
            return write();
        }
        drop(size_bytes);
        self.reach(file, end, |_| write())
    }

    /// Makes `file` at least `wanted_bytes` long.
    pub fn lengthen(&self, file: &File, wanted_bytes: u64) -> Result<()> {
        if *self.size_bytes.read().unwrap() >= wanted_bytes {
            return Ok(());
        }
        self.reach(file, wanted_bytes, |old_bytes| {
            file.resize(wanted_bytes)?;
            file.reserve(old_bytes..wanted_bytes);
            Ok(())
        })
    }

    /// Makes a `call` that leaves the file at least `end` long. It is given the length before.
    fn reach(&self, file: &File, end: u64, call: impl FnOnce(u64) -> Result<()>) -> Result<()> {
        let mut size_bytes = self.size_bytes.write().unwrap();
        let witness = *self.witness.lock().unwrap();
        require(file, file.size_bytes()? == *size_bytes)?;
        call(*size_bytes)?;
        *size_bytes = end.max(*size_bytes);
        if let Some(offset) = witness {
            // A whole sector, so that the read passes the cache by, as the writes do.
            let (mut sector, at) = (Buffer::new(SECTOR_BYTES)?, offset % SECTOR_BYTES as u64);
            file.read_at(&mut sector, offset - at)?;
            require(file, sector[at as usize] != 0)?;
        }
        Ok(())
    }
}

fn require(file: &File, is_whole: bool) -> Result<()> {
    let cut = || io::Error::other("another program changed its length");
    is_whole
        .then_some(())
        .ok_or_else(cut)
        .cannot("write", file.path())
}

fn last_nonzero(bytes: &[u8]) -> Option<usize> {
    let is_zeros = |part: &[u8]| part == &[0; SECTOR_BYTES][..part.len()];
    let sectors = bytes
        .chunks(SECTOR_BYTES)
        .rposition(|part| !is_zeros(part))?
        + 1;
    let front = &bytes[..bytes.len().min(sectors * SECTOR_BYTES)];
    front.iter().rposition(|&byte| byte != 0)
}
