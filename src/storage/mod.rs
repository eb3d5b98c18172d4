//! Mapped input and durable writes: the only place that touches files.
//!
//! [`Storage`] is a seam. The product runs on [`Disk`]; tests put a disk that fails on cue there.

mod background;
mod bus_error;
mod disk;
mod file;
mod input;
mod length;
mod memory;
mod writer;

use std::ffi::OsString;
use std::io;
use std::ops::{Deref, Range};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use background::{Lane, Pending, in_background};
pub use bus_error::exit_on_bus_error;
pub use disk::{Disk, process_status};
pub use file::File;
pub use input::{Input, Source};
pub use length::changed_length;
pub use memory::{Buffer, Frame, Frames};
pub use writer::{Size, Writer};

/// A filesystem that the threads of a rank share.
pub type Shared = Arc<dyn Storage>;

/// The calls that qmsort makes on a filesystem.
pub trait Storage: Send + Sync {
    /// The absolute path, with every link followed. The last part need not exist.
    fn resolve(&self, path: &Path) -> io::Result<PathBuf>;
    /// Describes what `path` leads to.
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
    /// Fails unless `path` could be written or created. It changes nothing.
    fn check_writable(&self, path: &Path) -> io::Result<()>;
    /// Writes a small file for the user, which may be a pipe.
    fn write_text(&self, path: &Path, text: &str) -> io::Result<()>;
    /// Replaces `to` in one step.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    /// Removes a file.
    fn remove(&self, path: &Path) -> io::Result<()>;
    /// Gives `path` the mode and owner of `like`, or else the mode of any new file.
    fn set_permissions(&self, path: &Path, like: Option<&Stat>) -> io::Result<()>;
    /// Runs I/O while the caller goes on. The jobs of a lane start in order.
    fn spawn(&self, lane: Lane, job: Box<dyn FnOnce() + Send>);
}

/// An open file.
pub trait Handle: Send + Sync {
    /// Fills `bytes` unless the file ends first, and returns the length read.
    fn read_at(&self, bytes: &mut [u8], offset: u64) -> io::Result<usize>;
    /// Writes all of `bytes`.
    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()>;
    /// Maps a range, with its pages loaded.
    fn map(&self, range: Range<u64>) -> io::Result<Mapped>;
    /// Says that a range will not be read again.
    fn release(&self, range: Range<u64>);
    /// The file's length.
    fn size_bytes(&self) -> io::Result<u64>;
    /// Cuts or extends the file.
    fn resize(&self, size_bytes: u64) -> io::Result<()>;
    /// Allocates a range, and extends the file to its end, if the filesystem can and has the room.
    /// Writes to allocated blocks run side by side, where others would wait for each other.
    fn reserve(&self, range: Range<u64>);
    /// Makes what was written durable, and reports any write that failed late.
    fn sync(&self) -> io::Result<()>;
    /// Locks the file until it is closed. False if another process is known to hold the lock.
    fn lock(&self) -> bool;
}

/// Part of a file, in memory.
pub type Mapped = Box<dyn Deref<Target = [u8]>>;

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

/// What the filesystem knows of a file.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stat {
    /// Its length.
    pub size_bytes: u64,
    /// Its type and permissions, as in `st_mode`.
    pub mode: u32,
    /// Its user and group.
    pub owner: (u32, u32),
    /// Its device and inode.
    pub identity: (u64, u64),
    /// Its mtime.
    pub modified_ns: i64,
    /// Its ctime.
    pub changed_ns: i64,
}

impl Stat {
    /// What this is, unless it is a regular file.
    pub fn irregular(&self) -> Option<&'static str> {
        use rustix::fs::FileType;
        match FileType::from_raw_mode(self.mode) {
            FileType::RegularFile => None,
            FileType::Directory => Some("a folder"),
            FileType::Fifo => Some("a pipe"),
            FileType::Socket => Some("a socket"),
            _ => Some("a device"),
        }
    }
}

/// Turns "no such file" into `None`.
pub fn if_present<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some),
    }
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
