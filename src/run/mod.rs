//! Runs on disk: blocks, their index, and the reading and writing of both.
//!
//! A run is the stable sort of one range of the input, so its range decides its content. Ties go to
//! the run that starts earlier: the order is (key, run, position) everywhere.

mod batch;
mod block;
mod cache;
mod file_id;
mod files;
mod index;
mod input;
mod reader;
mod writer;

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

pub use batch::TASK_BLOCKS;
pub use block::{Block, Parser};
pub use file_id::{Attempt, FileId};
pub use files::Files;
pub use index::Entry;
pub use input::{Cutter, Input, Inputs, Records, out_of_order};
pub use reader::{Doubt, Pivot, Reader, Tie, partition_point};
pub use writer::RunWriter;

/// A run, and where it is stored.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Run {
    /// The input positions that it sorts. The first is its name.
    pub input: Range<u64>,
    /// How many times its rows have been compacted.
    pub level: u32,
    /// All of its positions, in order.
    pub slices: Vec<Slice>,
    /// Whether it is the output's rows: every key's totals are complete, and have been judged.
    #[serde(default)]
    pub is_final: bool,
}

impl Run {
    /// The run of `input` that has never been compacted.
    pub fn new(input: Range<u64>, slices: Vec<Slice>) -> Self {
        Self {
            input,
            level: 0,
            slices,
            is_final: false,
        }
    }

    /// Its length, which is less than its range's if equal keys are reduced.
    pub fn row_count(&self) -> u64 {
        self.slices.last().map_or(0, |slice| slice.positions.end)
    }
}

/// A range of positions in one run: consecutive blocks in a file, and then their index. Or all of
/// a sorted input, whose every record counts as a block.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Slice {
    /// The run's name.
    pub run: u64,
    /// The first is that of the first block's first row. The last block may hold rows beyond.
    pub positions: Range<u64>,
    /// The file.
    pub file: FileId,
    /// Where the blocks lie. The index starts at their end.
    pub blocks: Range<u64>,
    /// The number of blocks.
    pub block_count: u64,
}

impl Slice {
    /// The length that each file needs to hold those of `slices` that lie in it.
    pub fn file_sizes<'a>(
        slices: impl Iterator<Item = &'a Self>,
        sector_bytes: usize,
    ) -> BTreeMap<FileId, u64> {
        let mut sizes = BTreeMap::new();
        for slice in slices {
            let size = sizes.entry(slice.file).or_insert(0);
            *size = slice
                .bytes()
                .end
                .next_multiple_of(sector_bytes as u64)
                .max(*size);
        }
        sizes
    }

    /// All of it, which `holder` is to serve.
    pub fn extent(&self, holder: usize) -> Extent {
        Extent {
            holder,
            file: self.file,
            bytes: self.blocks.clone(),
            skip: 0,
            run: self.run,
            positions: self.positions.clone(),
        }
    }

    /// Where its blocks and index lie.
    pub fn bytes(&self) -> Range<u64> {
        let index_bytes = self
            .block_count
            .saturating_add(1)
            .saturating_mul(Entry::BYTES as u64);
        self.blocks.start..self.blocks.end.saturating_add(index_bytes)
    }
}

/// The blocks that hold some positions of a slice.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Extent {
    /// The rank to ask for them.
    pub holder: usize,
    /// Their file.
    pub file: FileId,
    /// Where they lie.
    pub bytes: Range<u64>,
    /// The rows of the first block that come before `positions`.
    pub skip: usize,
    /// The run's name.
    pub run: u64,
    /// The positions wanted. There is at least one.
    pub positions: Range<u64>,
}
