//! Mapped input and durable writes: the only place that touches files.
//!
//! [`Storage`] is a seam. The product runs on [`Disk`]; tests put a disk that fails on cue there.

mod background;
mod bus_error;
mod crew;
mod device;
mod disk;
mod disk_file;
mod file;
mod filesystem;
mod memory;
mod permissions;
mod stat;
mod stdio;
mod writer;

use std::ffi::OsString;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use background::{Lane, Pending, in_background};
pub use bus_error::exit_on_bus_error;
pub use disk::Disk;
pub use file::{File, Store, on_this_node, unseen};
pub use filesystem::Filesystem;
pub use memory::{Buffer, Frame, Frames};
pub use stat::{Stamp, Stat, digest};
pub use stdio::{STDOUT, is_stdio, name_of_input, place_of_input};
pub use writer::Writer;

use crate::error::{Context, Result};

/// A rank's storage, which any of its threads may hold.
pub type AnyStorage = Arc<dyn Storage>;

/// The calls that qmsort makes on a filesystem.
pub trait Storage: Send + Sync {
    /// From now on, names lead where they did at this call or later, whichever node changed them.
    /// Without it a node may answer from its cache, also that a name is missing.
    fn refresh(&self);
    /// The absolute path, with every link followed. The last part need not exist.
    fn resolve(&self, path: &Path) -> io::Result<PathBuf>;
    /// Describes what `path` leads to, as it is now.
    fn stat(&self, path: &Path) -> io::Result<Stat>;
    /// The names in a folder.
    fn list(&self, folder: &Path) -> io::Result<Vec<OsString>>;
    /// Makes a folder that only its owner may enter.
    fn create_folder(&self, folder: &Path) -> io::Result<()>;
    /// Removes a folder if it is empty.
    fn remove_folder(&self, folder: &Path) -> io::Result<()>;
    /// Makes the names in a folder durable.
    fn sync_folder(&self, folder: &Path) -> io::Result<()>;
    /// Opens a file.
    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn Handle>>;
    /// Opens a pipe, or stdin for `-`.
    fn open_pipe(&self, path: &Path) -> io::Result<Box<dyn io::Read + Send>>;
    /// Writes all of `bytes` to stdout.
    fn print(&self, bytes: &[u8]) -> io::Result<()>;
    /// Fails unless a rename could put a file at `path`. It changes nothing.
    fn check_replaceable(&self, path: &Path) -> io::Result<()>;
    /// Fails unless `path` could be written or created. It changes nothing.
    fn check_writable(&self, path: &Path) -> io::Result<()>;
    /// Writes a small file for the user, which may be a pipe.
    fn write_text(&self, path: &Path, text: &str) -> io::Result<()>;
    /// Replaces `to` in one step.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    /// Has two names trade places in one step. Most shared filesystems find that invalid.
    fn swap(&self, a: &Path, b: &Path) -> io::Result<()>;
    /// Removes a file.
    fn remove(&self, path: &Path) -> io::Result<()>;
    /// Gives the private file or folder `path` the owner, mode and ACL of `replaced`, or a new one's.
    /// A kill may leave an empty `PATH.model`.
    fn inherit_access(&self, path: &Path, replaced: &Path) -> io::Result<()>;
    /// Lets only the owner use `path`.
    fn make_private(&self, path: &Path) -> io::Result<()>;
    /// Runs I/O while the caller goes on. The jobs of a lane start in order.
    fn spawn(&self, lane: Lane, job: Box<dyn FnOnce() + Send>);
    /// Whether any of the syncs so far were of a kind that should be spaced out.
    fn has_dear_syncs(&self) -> bool;
    /// Lets the jobs get on in the thread of a caller that waits for one. False if they have
    /// threads of their own, so that the caller may block.
    fn assist(&self) -> bool {
        false
    }
}

/// An open file.
pub trait Handle: Send + Sync {
    /// Fills `bytes` unless the file ends first, and returns the length read.
    fn read_at(&self, bytes: &mut [u8], offset: u64) -> io::Result<usize>;
    /// Writes all of `bytes`.
    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()>;
    /// Maps a range, and loads none of it.
    fn map(&self, range: Range<u64>) -> io::Result<Box<dyn Mapping>>;
    /// Brings a range into the page cache.
    fn prefetch(&self, range: Range<u64>) -> io::Result<()>;
    /// Says that a range will not be read again.
    fn release(&self, range: Range<u64>);
    /// Describes the file as it was when it was opened, or later.
    fn stat(&self) -> io::Result<Stat>;
    /// Cuts or extends the file.
    fn resize(&self, size_bytes: u64) -> io::Result<()>;
    /// Allocates a range, and extends the file to its end, if the filesystem can and has the room.
    /// Writes to allocated blocks run side by side, where others would wait for each other.
    fn reserve(&self, range: Range<u64>);
    /// Reports a write that failed late, which closing the file would lose.
    fn flush(&self) -> io::Result<()>;
    /// Makes what was written durable, and reports any write that failed late.
    fn sync(&self) -> io::Result<()>;
    /// Locks the file until it is closed. False if another process is known to hold the lock.
    fn lock(&self) -> bool;
}

/// Part of a file, of which only what is loaded counts as the process's memory.
pub trait Mapping: Sync {
    /// The bytes of a range of it.
    fn load(&self, range: Range<usize>) -> io::Result<&[u8]>;
    /// Says that a range is not needed for now.
    fn unload(&self, range: Range<usize>);
}

/// What a file is opened for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Reading through the page cache.
    Read,
    /// Reading; aligned requests bypass the page cache.
    Stream,
    /// Writing a file that exists; aligned requests bypass the page cache.
    Write,
    /// As `Write`, but a missing file is made, for its owner alone.
    Create,
}

/// Describes what `path` leads to, if anything.
pub fn look(storage: &AnyStorage, path: &Path) -> Result<Option<Stat>> {
    if_present(storage.stat(path)).cannot("examine", path)
}

/// Turns "no such file" into `None`.
pub fn if_present<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// `range` in steps of `len`.
pub fn steps(range: Range<u64>, len: usize) -> impl Iterator<Item = Range<u64>> + Send {
    let end = range.end;
    range
        .step_by(len)
        .map(move |start| start..end.min(start + len as u64))
}

/// The CRC-32C of `bytes`.
pub fn checksum(bytes: &[u8]) -> u32 {
    crc_fast::crc32_iscsi(bytes)
}

/// A checksum of the bytes at `offset`, taken unit by unit.
///
/// The fingerprint of a range is the wrapping sum of those of its parts, if they are cut between
/// units. So threads, ranks and launches may divide a range as they like.
pub fn fingerprint(bytes: &[u8], offset: u64, unit_bytes: usize) -> u64 {
    let offsets = (offset..).step_by(unit_bytes);
    let units = bytes.chunks(unit_bytes).zip(offsets);
    units.fold(0, |sum, (unit, offset)| {
        // An odd weight for each place, so that units cannot trade places unseen.
        let weight = (2 * offset + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        sum.wrapping_add(weight.wrapping_mul(u64::from(checksum(unit)) + 1))
    })
}
