//! How a rank's memory is spent, and the units in which data moves.
//!
//! Every rank derives the same [`Budget`], from the least memory and threads of any.

use std::time::Duration;

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

/// The blocks of each run that a window should have, as one of them is decoded again in the next.
const WINDOW_BLOCKS: usize = 8;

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

    /// The rows in the largest block.
    pub fn block_rows(self, row_bytes: usize) -> usize {
        (self.block_bytes / row_bytes).max(1)
    }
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
    /// The rows in a full block, where that is settled.
    pub block_rows: Option<usize>,
}

/// The size and number of the frames in a pool.
pub type Pool = (usize, usize);

/// The size of every large buffer.
///
/// An eighth of the memory is frames on their way to the disk. Forming runs sorts in the rest.
/// Merging spends three quarters on the window and the blocks that wait, and an eighth on messages.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    /// The threads that it feeds.
    pub threads: usize,
    row_bytes: usize,
    /// The rows in a full block. It is the same for all launches of a job.
    pub block_rows: usize,
    /// The most rows in a chunk.
    pub chunk_rows: usize,
    /// The most chunks that it can keep track of.
    pub most_chunks: u64,
    /// The most runs that one merge takes.
    pub fan_in: usize,
    /// The memory that a merge divides between its window and its queues.
    merge_bytes: usize,
    /// What a window takes for each row.
    window_bytes_per_row: usize,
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

    /// Divides up to `memory_bytes`. That is a ceiling: beyond 256 MiB, or 64 MiB a thread,
    /// larger chunks gain nothing and lose more to a kill, so it takes more only to keep the runs few.
    pub fn new(memory_bytes: usize, threads: usize, demand: Demand, grain: Grain) -> Self {
        let per_thread = (MIB + memory_bytes / 64).min(Self::THREAD_SHARE);
        let ceiling = memory_bytes - (threads - 1) * per_thread;
        let spending = |bytes: usize| Self::spending(bytes.min(ceiling), threads, demand, grain);
        let usual = threads.max(4) * 64 * MIB;
        let sort_bytes = (demand.record_count as usize).saturating_mul(demand.sort_bytes_per_row);
        // Little overlaps a rank's first chunk, so it should have many, unless one takes the input.
        // A 27th makes just under 32, which a tree of five levels merges.
        let mut spent = match demand.rank_count {
            1 if demand.record_count <= spending(usual).chunk_rows as u64 => usual,
            ranks => (sort_bytes / ranks / 27).clamp(usual / 2, usual),
        };
        while spent < ceiling && !spending(spent).is_ample(demand) {
            spent += spent / 4;
        }
        let mut budget = spending(spent);
        // Shorter blocks let a window over many runs be mostly new rows.
        let fitting = budget.most_window_rows() / (WINDOW_BLOCKS * budget.run_count(demand));
        let (least, most) = (budget.block_rows.div_ceil(4), budget.block_rows);
        let wanted = demand.block_rows.unwrap_or(fitting.next_power_of_two());
        budget.block_rows = wanted.clamp(least, most);
        budget
    }

    fn spending(bytes: usize, threads: usize, demand: Demand, grain: Grain) -> Self {
        let block_rows = grain.block_rows(demand.row_bytes);
        let block_bytes = block_rows * demand.row_bytes;
        let least_frame = (block_bytes + BLOCK_OVERHEAD_BYTES).next_multiple_of(grain.page_bytes);
        // Beyond 2 MiB, a larger read or write is no faster.
        let frame =
            |share: usize| (bytes / share).min(2 * MIB) / grain.page_bytes * grain.page_bytes;
        let pool =
            |frame_bytes: usize, share: usize| (frame_bytes, (bytes / share / frame_bytes).max(2));
        // A window's rows are also held packed.
        let window_bytes_per_row = demand.merge_bytes_per_row + demand.row_bytes;
        // At the worst a run has three blocks in a quarter of the memory, and two in a window of half.
        let fan_in = (bytes / 4 / 3 / block_bytes)
            .min(bytes / 2 / window_bytes_per_row / 2 / block_rows)
            .max(2);
        Self {
            threads,
            row_bytes: demand.row_bytes,
            block_rows,
            chunk_rows: (bytes / 8 * 7 / demand.sort_bytes_per_row).max(1),
            most_chunks: (bytes as u64 / 256).max(1 << 14),
            fan_in,
            merge_bytes: bytes / 4 * 3,
            window_bytes_per_row,
            writing: pool(frame(56).max(least_frame), 8),
            transit: pool(frame(200).max(grain.page_bytes), 16),
            slice_blocks: (bytes / KIB).max(4),
            cache_bytes: bytes / 2,
        }
    }

    /// The rows that a window over `run_count` runs decodes: a slab, or more for many runs.
    pub fn window_rows(&self, run_count: usize) -> usize {
        let wanted =
            (self.slab_bytes() / self.row_bytes).max(WINDOW_BLOCKS * run_count * self.block_rows);
        wanted
            .min(self.most_window_rows())
            .max(2 * run_count.max(2) * self.block_rows)
    }

    fn most_window_rows(&self) -> usize {
        self.merge_bytes / 3 / self.window_bytes_per_row
    }

    /// The memory for the blocks of `run_count` runs that have been asked for, and are not yet used
    /// up. Many runs get all that the window leaves, since short reads are slow.
    pub fn queue_bytes(&self, run_count: usize) -> usize {
        let window_bytes = self.window_rows(run_count) * self.window_bytes_per_row;
        let wanted =
            (3 * run_count * self.transit.0).min(self.merge_bytes.saturating_sub(window_bytes));
        wanted.max(self.merge_bytes / 3)
    }

    /// How much of a chunk or of a merge is worked on at a time, and so stays in cache.
    pub fn slab_bytes(&self) -> usize {
        2 * MIB * self.threads
    }

    fn run_count(&self, demand: Demand) -> usize {
        (demand.record_count as usize / self.chunk_rows + demand.rank_count).max(demand.saved_runs)
    }

    /// Whether the merge has room for long reads, and few blocks lie across a cut.
    fn is_ample(&self, demand: Demand) -> bool {
        4 * self.run_count(demand) <= self.fan_in
            && self.chunk_rows >= 64 * demand.rank_count * self.block_rows
    }
}
