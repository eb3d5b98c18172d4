//! HDF5 files. All but their magic number is left to the HDF5 library, which opens them itself.

cfg_select! {
    feature = "hdf5" => {
        mod copy;
        mod dtype;
        mod references;
        mod snapshot;
        pub use snapshot::{Snapshot, describe};
    }
    _ => {
        mod absent;
        pub use absent::{Snapshot, describe};
    }
}

use std::path::Path;

use super::npy::{self, Literal};
use super::probe::{Probe, Read};
use super::{Format, Key};
use crate::error::Result;

const MAGIC: &[u8] = b"\x89HDF\r\n\x1a\n";

/// A dataset of a group.
pub struct Dataset {
    /// Within the group.
    pub name: String,
    /// Its other names there.
    pub aliases: Vec<String>,
    /// Empty for a single value.
    pub shape: Vec<u64>,
    /// Or why it cannot be reordered.
    pub cells: Result<Cells, String>,
}

/// The elements of a dataset.
pub struct Cells {
    /// Their type, as numpy spells it.
    pub descr: Literal,
    /// Of each, if it is an array.
    pub shape: Vec<u64>,
    /// What the numbers of its enumerations stand for.
    pub labels: String,
    pub element_bytes: usize,
    /// Where they start, if they follow each other in the file.
    pub offset: Option<u64>,
    /// What the library must unpack to reach one.
    pub chunk_bytes: u64,
}

/// Whether the first of `files` that has bytes is an HDF5 file.
pub fn is_first_of(format: &Format, files: &[(&Path, u64)], read: Read) -> Result<bool> {
    match files.iter().enumerate().find(|(_, file)| file.1 > 0) {
        Some((index, &(path, size))) if format.raw_offset().is_none() => {
            has_magic(&mut Probe::open(path, size, index, read)?, format)
        }
        _ => Ok(false),
    }
}

/// The magic number may follow a user block of 512 bytes, or twice that, and so on. Each long one
/// costs a read, and so is looked for only if the key or the file has a name that speaks for it.
pub fn has_magic(probe: &mut Probe, format: &Format) -> Result<bool> {
    let extension = probe.path.extension().unwrap_or_default();
    let is_likely = format.keys.iter().any(|it| matches!(it, Key::Named { .. }))
        || ["h5", "hdf5", "hdf", "he5"]
            .iter()
            .any(|it| extension.eq_ignore_ascii_case(it));
    let end = match npy::has_magic(&probe.head) {
        true => 0,
        false if is_likely => probe.size,
        false => probe.head.len() as u64,
    };
    let places = [0].into_iter().chain((9..63).map(|it| 1 << it));
    for place in places
        .map(|at| at..at + MAGIC.len() as u64)
        .take_while(|it| it.end <= end)
    {
        if probe.read(place)? == MAGIC {
            return Ok(true);
        }
    }
    Ok(false)
}
