//! The memory for unpacking. A zstd archive needs its *window*: so much of what it has last unpacked.
//! An HDF5 dataset needs a whole chunk.

use std::path::Path;

use crate::error::{Error, Result};
use crate::record::Table;

/// The windows may take one part in this many of the budget.
const SHARE: u64 = 4;

/// So much more fits in what a rank may take beyond its budget. zstd's default is 2 MiB.
const FREE_BYTES: u64 = 4 << 20;

/// More streams at once would only make the runs short.
const MOST_LANES: usize = 16;

/// The streams that a rank reads at once, and the room for their windows.
#[derive(Clone, Copy)]
pub struct Windows {
    pub lane_count: usize,
    /// What they take from the budget.
    pub size_bytes: usize,
}

impl Windows {
    /// Up to `most_lanes` for windows of `window_bytes`, out of a budget of `memory_bytes`.
    pub fn new(memory_bytes: usize, window_bytes: u64, most_lanes: usize) -> Self {
        let size_bytes = memory_bytes as u64 / SHARE;
        let fitting = (size_bytes + FREE_BYTES) / window_bytes.max(1);
        Self {
            lane_count: (fitting as usize).min(most_lanes).clamp(1, MOST_LANES),
            size_bytes: size_bytes as usize,
        }
    }

    /// Refuses the archive at `path`, unless its window fits a lane.
    pub fn admit(self, window_bytes: u64, path: &Path) -> Result<()> {
        (window_bytes.saturating_mul(self.lane_count as u64) <= self.size_bytes as u64 + FREE_BYTES)
            .ok_or_else(|| {
                let (path, window) = (path.display(), window_bytes.div_ceil(1 << 20));
                let mebibytes =
                    (window_bytes.saturating_sub(FREE_BYTES).div_ceil(1 << 20) * SHARE).max(SHARE);
                Error::usage(format!(
                "the archive {path} needs a window of {window} MiB, which does not fit this budget"
            ))
            .advise(format!(
                "pass -S {mebibytes}M or more, or compress it without --long"
            ))
            })
    }

    /// The same for a later frame, whose window the lanes were not made for.
    pub(super) fn admit_late(self, window_bytes: u64, path: &Path) -> Result<()> {
        let advice =
            "with several archives, add --threads 1: its start does not tell of this window";
        self.admit(window_bytes, path)
            .map_err(|error| error.advise(advice))
    }
}

/// The room for the cells that the HDF5 library has unpacked. Its own work takes as much again.
pub fn unpacking_bytes(memory_bytes: usize) -> usize {
    memory_bytes / SHARE as usize / 2
}

/// Refuses a `table` whose chunks do not fit a budget of `memory_bytes`.
pub(super) fn admit_chunks(table: &Table, memory_bytes: usize) -> Result<()> {
    // Packed, inflated, and in order again after a shuffle.
    const COPIES: u64 = 3;
    let chunk_bytes = table.most_chunk_bytes().unwrap_or(0);
    let needed_bytes = (COPIES * chunk_bytes).saturating_sub(FREE_BYTES);
    (needed_bytes <= unpacking_bytes(memory_bytes) as u64).ok_or_else(|| {
        let (chunk, least) = (
            chunk_bytes.div_ceil(1 << 20),
            needed_bytes.div_ceil(1 << 20) * 2 * SHARE,
        );
        let cause = format!(
            "a dataset is compressed in chunks of {chunk} MiB, which do not fit this budget"
        );
        Error::usage(cause).advise(format!("pass -S {least}M or more"))
    })
}
