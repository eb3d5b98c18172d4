//! How a rank's memory is spent, and the units in which data moves.
//!
//! Every rank derives the same [`Budget`], from the least memory and threads of any.

use std::time::Duration;

use crate::record::Shape;

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

/// The most that a block takes on disk beyond the size of its rows, padding aside.
pub const BLOCK_OVERHEAD_BYTES: usize = 96;

/// The sizes that do not follow from the budget. Tests shrink them to tens of bytes.
#[derive(Clone, Copy, Debug)]
pub struct Grain {
    /// The most that a block decodes to, unless it is one row.
    pub block_bytes: usize,
    /// The alignment of direct I/O.
    pub sector_bytes: usize,
    /// No two ranks write the same page of the output: on NFS they could lose each other's bytes.
    pub page_bytes: usize,
    /// The least budget.
    pub least_bytes: usize,
    /// How often the merge commits what it has written.
    pub commit_interval: Duration,
}

impl Grain {
    /// The product's sizes.
    pub const REAL: Self = Self {
        block_bytes: 16 * KIB,
        sector_bytes: 4 * KIB,
        page_bytes: 64 * KIB,
        least_bytes: 4 * MIB,
        commit_interval: Duration::from_millis(250),
    };
}

/// What a job needs memory for.
#[derive(Clone, Copy, Debug)]
pub struct Demand {
    /// The records in the input.
    pub record_count: u64,
    /// The size of one in memory.
    pub row_bytes: usize,
    /// What sorting takes for each row, the row included.
    pub sort_bytes_per_row: usize,
    /// The same for merging.
    pub merge_bytes_per_row: usize,
    /// The ranks that share the work.
    pub rank_count: usize,
    /// The runs that an earlier launch left.
    pub saved_runs: usize,
}

/// The size and number of the frames in a pool.
pub type Pool = (usize, usize);

/// The size of every large buffer.
///
/// An eighth of the memory is frames on their way to the disk. Forming runs sorts in the rest.
/// Merging spends a quarter on blocks that wait, half on the window, and an eighth on messages.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    /// The threads that it feeds.
    pub threads: usize,
    /// The rows in a full block.
    pub block_rows: usize,
    /// The most rows in a chunk.
    pub chunk_rows: usize,
    /// The most chunks that it can keep track of.
    pub most_chunks: u64,
    /// The most runs that one merge takes.
    pub fan_in: usize,
    /// The most rows that a window decodes.
    most_window_rows: usize,
    /// The memory for blocks that have been asked for, and are not yet used up.
    pub queue_bytes: usize,
    /// The frames that are being written.
    pub writing: Pool,
    /// The frames that are being sent. As many are being received.
    pub transit: Pool,
    /// The most blocks in a slice, whose index stays in memory while it is written.
    pub slice_blocks: usize,
    /// The memory that the split may keep blocks in.
    pub cache_bytes: usize,
}

impl Budget {
    /// Each thread after the first maps a frame of input, and has working memory in the kernels.
    const THREAD_SHARE: usize = 4 * MIB;

    /// How many of `threads` this much memory can feed.
    pub fn threads(memory_bytes: usize, threads: usize) -> usize {
        threads.min(memory_bytes / (2 * Self::THREAD_SHARE)).max(1)
    }

    /// Divides up to `memory_bytes`. That is a ceiling: chunks beyond 128 MiB, or 32 a thread,
    /// gain nothing and lose more to a kill, so it takes more only to keep the runs few and long.
    pub fn new(memory_bytes: usize, threads: usize, demand: Demand, grain: Grain) -> Self {
        let per_thread = (MIB + memory_bytes / 64).min(Self::THREAD_SHARE);
        let ceiling = memory_bytes - (threads - 1) * per_thread;
        let spending = |bytes: usize| Self::spending(bytes.min(ceiling), threads, demand, grain);
        let mut spent = threads.max(4) * 64 * MIB;
        while spent < ceiling && !spending(spent).is_ample(demand) {
            spent += spent / 4;
        }
        spending(spent)
    }

    fn spending(bytes: usize, threads: usize, demand: Demand, grain: Grain) -> Self {
        let block_rows = (grain.block_bytes / demand.row_bytes).max(1);
        let block_bytes = block_rows * demand.row_bytes;
        let least_frame = (block_bytes + BLOCK_OVERHEAD_BYTES).next_multiple_of(grain.page_bytes);
        // Beyond 2 MiB, a larger read or write is no faster.
        let frame =
            |share: usize| (bytes / share).min(2 * MIB) / grain.page_bytes * grain.page_bytes;
        let pool =
            |frame_bytes: usize, share: usize| (frame_bytes, (bytes / share / frame_bytes).max(2));
        let queue_bytes = bytes / 4;
        // A window's rows are also held packed.
        let window_rows = bytes / 2 / (demand.merge_bytes_per_row + demand.row_bytes);
        // A run needs three blocks in the queue, and two in the window.
        let fan_in = (queue_bytes / 3 / block_bytes)
            .min(window_rows / 2 / block_rows)
            .max(2);
        Self {
            threads,
            block_rows,
            chunk_rows: (bytes / 8 * 7 / demand.sort_bytes_per_row).max(1),
            most_chunks: (bytes as u64 / 256).max(1 << 14),
            fan_in,
            most_window_rows: window_rows.max(2 * fan_in * block_rows),
            queue_bytes,
            writing: pool(frame(56).max(least_frame), 8),
            transit: pool(frame(200).max(grain.page_bytes), 16),
            slice_blocks: (bytes / KIB).max(4),
            cache_bytes: bytes / 2,
        }
    }

    /// The rows that a window over `run_count` runs decodes: 2 MiB for each thread, which stay
    /// in cache, and enough that the one block of each run that is decoded twice hardly counts.
    pub fn window_rows(&self, run_count: usize) -> usize {
        let blocks = (128 * self.threads).max(8 * run_count);
        self.most_window_rows.min(blocks * self.block_rows)
    }

    /// The rows of a chunk that are sorted and packed at a time, and so stay in cache.
    pub fn slab_rows(&self, shape: Shape) -> usize {
        (2 * MIB * self.threads).div_ceil(shape.row_bytes)
    }

    /// Whether the merge has room for long reads, and few blocks lie across a cut.
    fn is_ample(&self, demand: Demand) -> bool {
        let runs = demand.record_count as usize / self.chunk_rows + demand.rank_count;
        4 * runs.max(demand.saved_runs) <= self.fan_in
            && self.chunk_rows >= 64 * demand.rank_count * self.block_rows
    }
}
