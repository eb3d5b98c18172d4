//! What the filesystem knows of a file, and how that shows a change.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;

use rustix::fs::FileType;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::Filesystem;

/// What the filesystem knows of a file.
#[derive(Clone, Copy, Debug)]
pub struct Stat {
    /// Its length.
    pub size_bytes: u64,
    /// Its type and permissions, as in `st_mode`.
    pub mode: u32,
    /// Its device and inode.
    pub identity: (u64, u64),
    /// Its mtime.
    pub modified_ns: i64,
    /// Its ctime.
    pub changed_ns: i64,
    /// What holds it.
    pub filesystem: Filesystem,
}

impl Stat {
    pub(super) fn new(found: &Metadata, filesystem: Filesystem) -> Self {
        let in_ns = |seconds: i64, ns| seconds.wrapping_mul(1_000_000_000).wrapping_add(ns);
        Self {
            size_bytes: found.len(),
            mode: found.mode(),
            identity: (found.dev(), found.ino()),
            modified_ns: in_ns(found.mtime(), found.mtime_nsec()),
            changed_ns: in_ns(found.ctime(), found.ctime_nsec()),
            filesystem,
        }
    }

    /// What this is, unless it is a regular file.
    pub fn irregular(&self) -> Option<&'static str> {
        match FileType::from_raw_mode(self.mode) {
            FileType::RegularFile => None,
            FileType::Directory => Some("a folder"),
            FileType::Fifo => Some("a pipe"),
            FileType::Socket => Some("a socket"),
            _ => Some("a device"),
        }
    }

    /// Whether it is a folder.
    pub fn is_folder(&self) -> bool {
        FileType::from_raw_mode(self.mode).is_dir()
    }

    /// Whether it is a pipe.
    pub fn is_pipe(&self) -> bool {
        FileType::from_raw_mode(self.mode).is_fifo()
    }

    /// The same on every node, and another once the file has changed.
    pub fn stamp(&self) -> Stamp {
        Stamp {
            size_bytes: self.size_bytes,
            inode: self.identity.1,
            modified_ns: self.modified_ns,
            changed_ns: self.changed_ns,
        }
    }

    /// The part of its stamp that a rename leaves alone.
    pub fn mark(&self) -> Stamp {
        Stamp {
            changed_ns: 0,
            ..self.stamp()
        }
    }
}

/// Tells one state of a file from another, where its filesystem moves stamps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    size_bytes: u64,
    inode: u64,
    modified_ns: i64,
    changed_ns: i64,
}

impl Stamp {
    /// It as one number.
    pub fn digest(&self) -> u64 {
        let (modified, changed) = (self.modified_ns as u64, self.changed_ns as u64);
        digest([self.size_bytes, self.inode, modified, changed])
    }
}

/// A hash of `numbers`, in their order.
pub fn digest(numbers: impl IntoIterator<Item = u64>) -> u64 {
    numbers.into_iter().fold(0, |hash, number| {
        xxh3_64([hash, number].map(u64::to_le_bytes).as_flattened())
    })
}
