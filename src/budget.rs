//! How a rank's memory is spent, and the units in which data moves.
//!
//! Every rank derives the same [`Budget`], from the least memory and threads of any.

use std::time::Duration;

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

/// The blocks of each run that a window should have, as one of them is decoded again in the next.
const WINDOW_BLOCKS: usize = 8;

/// Little overlaps a rank's first chunk, so it should have many: as many as a tree of five levels merges.
const CHUNKS_PER_RANK: usize = 31;

/// Three frames are filled while three are written, and one is partly full.
const WRITING_FRAMES: usize = 7;

/// A holder reads this many pulls at once, which keeps a disk or a network busy.
const TRANSIT_FRAMES: usize = 16;

/// A run's frames in a merge: one is in use while two are read.
const RUN_FRAMES: usize = 3;

/// The frames for whichever run is used up fastest.
pub const SPARE_FRAMES: usize = 16;

/// Memory is slow when it is first touched, so a merge's frames take this much if they can, and more
/// only to be this long.
const QUEUES: (usize, usize) = (64 * MIB, 512 * KIB);

/// A larger read or write is no faster.
const MOST_FRAME_BYTES: usize = 2 * MIB;

/// What every rank holds of each run: its place, its chunk's checksum, and a copy in a message.
const BYTES_PER_RUN: usize = 256;

/// So much of that fits in what a rank may take beyond its budget.
const FREE_LIST_BYTES: usize = 8 * MIB;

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

/// Equal buffers.
#[derive(Clone, Copy, Debug)]
pub struct Pool {
    /// The size of each.
    pub frame_bytes: usize,
    /// Their number.
    pub frame_count: usize,
}

/// A part of the memory, in sixteenths.
#[derive(Clone, Copy)]
struct Part(usize);

impl Part {
    /// In every phase: the frames on their way to the disk.
    const WRITING: Self = Self(2);
    /// Forming runs: the chunk.
    const CHUNK: Self = Self(14);
    /// The split: the blocks and pages of indexes that it has read.
    const CACHE: Self = Self(8);
    /// Merging: the window, and the blocks that wait for it. One of them may take twice the other's.
    const MERGE: Self = Self(12);
    /// Merging: the frames that are being sent.
    const TRANSIT: Self = Self(2);

    fn of(self, bytes: usize) -> usize {
        bytes / 16 * self.0
    }
}

/// The size of every large buffer.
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
    /// The frames that are being sent.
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

    fn thread_bytes(memory_bytes: usize) -> usize {
        (MIB + memory_bytes / 64).min(Self::THREAD_SHARE)
    }

    /// Divides up to `memory_bytes`. That is a ceiling: beyond 256 MiB, or 64 MiB for each of ten
    /// threads, larger chunks gain nothing and lose more to a kill, so it takes more only to keep
    /// the runs few.
    pub fn new(memory_bytes: usize, threads: usize, demand: Demand, grain: Grain) -> Self {
        let room = memory_bytes - (threads - 1) * Self::thread_bytes(memory_bytes);
        let list_bytes = |bytes| {
            Self::spending(bytes, threads, demand, grain)
                .run_count(demand)
                .saturating_mul(BYTES_PER_RUN)
        };
        // Smaller buffers leave room for the list of runs, but also make it longer.
        let mut ceiling = room;
        while ceiling > room / 2 && list_bytes(ceiling) > room - ceiling + FREE_LIST_BYTES {
            ceiling -= room.div_ceil(16);
        }
        let spending = |bytes: usize| Self::spending(bytes.min(ceiling), threads, demand, grain);
        let usual = threads.clamp(4, 10) * 64 * MIB;
        let sort_bytes = (demand.record_count as usize).saturating_mul(demand.sort_bytes_per_row);
        let mut spent = match demand.rank_count {
            1 if demand.record_count <= spending(usual).chunk_rows as u64 => usual,
            ranks => {
                (sort_bytes / ranks / CHUNKS_PER_RANK / Part::CHUNK.0 * 16).clamp(usual / 2, usual)
            }
        };
        while spent < ceiling && !spending(spent).is_ample(demand) {
            spent += spent / 4;
        }
        // Frames are touched only when all others are in use, so more of them cost a quick disk nothing.
        let wide = spent.max(usual).max(threads * 16 * MIB).min(ceiling);
        let mut budget = spending(wide);
        budget.chunk_rows = spending(spent).chunk_rows;
        budget.most_chunks = ((room - wide + FREE_LIST_BYTES) / BYTES_PER_RUN) as u64;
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
        let pool = |part: Part, frame_count: usize, least_bytes: usize| {
            let pages = (part.of(bytes) / frame_count).min(MOST_FRAME_BYTES) / grain.page_bytes;
            let frame_bytes = (pages * grain.page_bytes).max(least_bytes);
            let frame_count = (part.of(bytes) / frame_bytes).max(2);
            Pool {
                frame_bytes,
                frame_count,
            }
        };
        // A window's rows are also held packed.
        let window_bytes_per_row = demand.merge_bytes_per_row + demand.row_bytes;
        // At the worst a run has three blocks in a third of this, and two in a window of the rest.
        let merge_bytes = Part::MERGE.of(bytes);
        let fan_in = (merge_bytes / 3 / 3 / block_bytes)
            .min(merge_bytes / 3 * 2 / window_bytes_per_row / 2 / block_rows)
            .max(2);
        Self {
            threads,
            row_bytes: demand.row_bytes,
            block_rows,
            chunk_rows: (Part::CHUNK.of(bytes) / demand.sort_bytes_per_row).max(1),
            most_chunks: 0,
            fan_in,
            merge_bytes,
            window_bytes_per_row,
            writing: pool(Part::WRITING, WRITING_FRAMES, least_frame),
            transit: pool(Part::TRANSIT, TRANSIT_FRAMES, grain.page_bytes),
            slice_blocks: (bytes / KIB).max(4),
            cache_bytes: Part::CACHE.of(bytes),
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

    /// The frames for the blocks of `run_count` runs that have been asked for, and are not yet used
    /// up. Each run gets two or more, of all that the window leaves, since short reads are slow.
    pub fn queues(&self, run_count: usize, grain: Grain) -> Pool {
        let window_bytes = self.window_rows(run_count) * self.window_bytes_per_row;
        // A block that lies across two frames is copied.
        let room = (self
            .merge_bytes
            .saturating_sub(window_bytes)
            .max(self.merge_bytes / 3))
        .saturating_sub(run_count * self.block_rows * self.row_bytes);
        let wanted_count = RUN_FRAMES * run_count + SPARE_FRAMES;
        let least_count = 2 * run_count + run_count / 8 + 1;
        let (usual_bytes, long_bytes) = QUEUES;
        let frame_bytes = (usual_bytes.max(8 * self.slab_bytes()) / wanted_count).max(long_bytes);
        let frame_bytes = frame_bytes
            .min(room / least_count)
            .min(self.transit.frame_bytes);
        let frame_bytes = (frame_bytes / grain.sector_bytes).max(1) * grain.sector_bytes;
        Pool {
            frame_bytes,
            frame_count: (room / frame_bytes).clamp(least_count, wanted_count),
        }
    }

    /// How much of a chunk or of a merge is worked on at a time, and so stays in cache.
    pub fn slab_bytes(&self) -> usize {
        (self.threads * 512 * KIB).max(self.threads.min(2) * 2 * MIB)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_phase_fits() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let mut size =
                |least: f64, most: f64| (least + random.f64() * (most - least)).exp2() as usize;
            let (memory_bytes, record_count) = (size(22.0, 37.0), size(0.0, 46.0));
            let (row_bytes, rank_count) = (size(0.0, 16.0), size(0.0, 12.0));
            let (threads, scratch_bytes) = (random.usize(1..=256), random.usize(..=16));
            let per_row = 2 * row_bytes + scratch_bytes;
            let demand = Demand {
                record_count: record_count as u64,
                row_bytes,
                sort_bytes_per_row: per_row,
                merge_bytes_per_row: per_row,
                rank_count,
                saved_runs: 0,
                block_rows: None,
            };
            let threads = Budget::threads(memory_bytes, threads);
            let budget = Budget::new(memory_bytes, threads, demand, Grain::REAL);
            let run_count = budget.run_count(demand);
            if run_count as u64 > budget.most_chunks {
                continue;
            }
            let size = |pool: Pool| pool.frame_bytes * pool.frame_count;
            let merged = run_count.min(budget.fan_in);
            // Two cuts for each rank, with three ranges in each slice that this rank holds.
            let tables = 2 * rank_count * merged.div_ceil(rank_count) * 3 * size_of::<[u64; 2]>();
            let phases = [
                budget.chunk_rows * per_row,
                budget.cache_bytes + budget.cache_bytes / 2 + tables,
                budget.window_rows(merged) * budget.window_bytes_per_row
                    + size(budget.queues(merged, Grain::REAL))
                    + merged * budget.block_rows * row_bytes
                    + size(budget.transit),
            ];
            let always = size(budget.writing)
                + (threads - 1) * Budget::thread_bytes(memory_bytes)
                + run_count * BYTES_PER_RUN;
            let most_bytes = always + phases.into_iter().max().unwrap();
            assert!(
                most_bytes <= memory_bytes + FREE_LIST_BYTES,
                "{phases:?} + {always} in {memory_bytes}: {demand:?}"
            );
        }
    }
}
