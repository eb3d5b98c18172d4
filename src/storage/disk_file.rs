//! An open file of the real filesystem.
//!
//! Bulk data bypasses the page cache: it is far larger than memory and is read once, so a copy
//! there would only cost time and evict the next chunk.

use std::fs::{self, TryLockError};
use std::io::{self, ErrorKind};
use std::num::NonZero;
use std::ops::Range;
use std::os::fd::IntoRawFd;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use memmap2::{Advice, Mmap, MmapOptions, UncheckedAdvice};

use super::device::Device;
use super::{Handle, Mapping, Stat, steps};
use crate::budget::Grain;

/// The ranks of a killed job may hold its lock a moment longer than its launcher lives.
const LOCK_PATIENCE: (usize, Duration) = (100, Duration::from_millis(20));

/// Reading ahead goes by steps that are long for a file server, and hold little memory.
const PREFETCH_STEP_BYTES: usize = 2 << 20;

const SECTOR_BYTES: usize = Grain::REAL.sector_bytes;

/// The whole sectors within a write bypass the cache apart from its ends, if they are this long.
const LEAST_BODY_BYTES: usize = 64 << 10;

pub(super) struct DiskFile {
    pub cached: fs::File,
    pub direct: Option<fs::File>,
    pub device: Arc<Device>,
}

impl DiskFile {
    fn mmap(&self, range: Range<u64>) -> io::Result<Mmap> {
        let mut options = MmapOptions::new();
        options
            .offset(range.start)
            .len((range.end - range.start) as usize);
        // SAFETY: the bytes are only copied and checksummed, so a writer elsewhere can change the
        // values read but nothing else; the plan notices such a change before they count.
        let map = unsafe { options.map(&self.cached)? };
        if self.device.filesystem.is_local {
            map.advise(Advice::HugePage).ok();
        }
        Ok(map)
    }

    /// Transfers directly if it `may`, and the filesystem takes that.
    fn transfer<T>(
        &self,
        may: bool,
        mut transfer: impl FnMut(&fs::File) -> io::Result<T>,
    ) -> io::Result<T> {
        match self.direct.as_ref().filter(|_| may).map(&mut transfer) {
            Some(Err(error)) if error.kind() == ErrorKind::InvalidInput => transfer(&self.cached),
            Some(outcome) => outcome,
            None => transfer(&self.cached),
        }
    }
}

fn is_aligned(bytes: &[u8], offset: u64) -> bool {
    (bytes.as_ptr().addr() | bytes.len() | offset as usize).is_multiple_of(SECTOR_BYTES)
}

impl Handle for DiskFile {
    fn read_at(&self, bytes: &mut [u8], offset: u64) -> io::Result<usize> {
        let mut done = 0;
        while done < bytes.len() {
            let (rest, offset) = (&mut bytes[done..], offset + done as u64);
            match self.transfer(is_aligned(rest, offset), |file| file.read_at(rest, offset)) {
                Ok(0) => break,
                Ok(read) => done += read,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(done)
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        let write =
            |may, bytes, offset| self.transfer(may, |file| file.write_all_at(bytes, offset));
        let start = (offset.next_multiple_of(SECTOR_BYTES as u64) - offset) as usize;
        let (head, rest) = bytes.split_at(start.min(bytes.len()));
        let (body, tail) = rest.split_at(rest.len() / SECTOR_BYTES * SECTOR_BYTES);
        let (middle, widens) = (
            offset + head.len() as u64,
            self.device.filesystem.widens_writes,
        );
        if widens || body.len() < LEAST_BODY_BYTES || !is_aligned(body, middle) {
            return write(widens || is_aligned(bytes, offset), bytes, offset);
        }
        write(false, head, offset)?;
        write(true, body, middle)?;
        write(false, tail, middle + body.len() as u64)
    }

    fn map(&self, range: Range<u64>) -> io::Result<Box<dyn Mapping>> {
        Ok(Box::new(self.mmap(range)?))
    }

    fn prefetch(&self, range: Range<u64>) -> io::Result<()> {
        let mut room = Vec::new();
        for step in steps(range, PREFETCH_STEP_BYTES) {
            // A mapping copies nothing. Plain reads serve file servers better, and older kernels.
            if !self.device.filesystem.is_local
                || self
                    .mmap(step.clone())?
                    .advise(Advice::PopulateRead)
                    .is_err()
            {
                room.resize((step.end - step.start) as usize, 0);
                self.cached.read_exact_at(&mut room, step.start)?;
            }
        }
        Ok(())
    }

    fn release(&self, range: Range<u64>) {
        if let Some(len) = NonZero::new(range.end - range.start) {
            let advice = rustix::fs::Advice::DontNeed;
            rustix::fs::fadvise(&self.cached, range.start, Some(len), advice).ok();
        }
    }

    fn stat(&self) -> io::Result<Stat> {
        Ok(Stat::new(&self.cached.metadata()?, self.device.filesystem))
    }

    fn resize(&self, size_bytes: u64) -> io::Result<()> {
        self.cached.set_len(size_bytes)
    }

    fn reserve(&self, range: Range<u64>) {
        if self.device.filesystem.reserves && !range.is_empty() {
            let mode = rustix::fs::FallocateFlags::empty();
            rustix::fs::fallocate(&self.cached, mode, range.start, range.end - range.start).ok();
        }
    }

    fn sync(&self) -> io::Result<()> {
        self.device.time(|| self.cached.sync_data())?;
        self.flush()
    }

    fn flush(&self) -> io::Result<()> {
        // NFS and Lustre may report a full disk only at a close, which `drop` would ignore.
        let copy = self.cached.try_clone()?.into_raw_fd();
        // SAFETY: the descriptor is open, and nothing else owns it.
        match unsafe { libc::close(copy) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }

    fn lock(&self) -> bool {
        let (tries, pause) = LOCK_PATIENCE;
        (0..tries).any(|_| {
            let held = matches!(self.cached.try_lock(), Err(TryLockError::WouldBlock));
            if held {
                thread::sleep(pause);
            }
            !held
        })
    }
}

impl Mapping for Mmap {
    fn load(&self, range: Range<usize>) -> io::Result<&[u8]> {
        // Loading the pages here turns what would be SIGBUS into an error, from Linux 5.14 on.
        match self.advise_range(Advice::PopulateRead, range.start, range.len()) {
            Err(error) if error.raw_os_error() == Some(libc::EFAULT) => {
                Err(io::Error::other("it was cut short, or its storage failed"))
            }
            _ => Ok(&self[range]),
        }
    }

    fn unload(&self, range: Range<usize>) {
        // SAFETY: the mapping is shared and read-only, so a later touch loads the same pages again.
        unsafe { self.unchecked_advise_range(UncheckedAdvice::DontNeed, range.start, range.len()) }
            .ok();
    }
}
