//! Consecutive blocks in one frame, which the threads fill together.

use super::{Block, Entry, block};
use crate::budget::BLOCK_OVERHEAD_BYTES;
use crate::kernel::Malformed;
use crate::record::Shape;
use crate::storage::Frame;
use crate::tasks;

/// The fewest blocks that repay a task.
pub const TASK_BLOCKS: usize = 16;

/// The blocks, and their entries counted from the frame's start.
pub struct Batch {
    pub frame: Frame,
    pub entries: Vec<Entry>,
    pub row_count: u64,
}

impl Batch {
    pub fn new(frame: Frame) -> Self {
        Self {
            frame,
            entries: Vec::new(),
            row_count: 0,
        }
    }

    /// Fills an empty batch with a block for each of `blocks` of rows, in up to `task_count` tasks.
    /// None knows where the one before it ends, so their blocks are moved together afterwards.
    pub fn encode(&mut self, shape: Shape, blocks: &[&[u8]], task_count: usize) {
        let parts = blocks.chunks(blocks.len().div_ceil(task_count).max(TASK_BLOCKS));
        let bound = |part: &[&[u8]]| -> usize {
            part.iter().map(|it| it.len() + BLOCK_OVERHEAD_BYTES).sum()
        };
        let mut room = self.frame.room();
        let places = parts
            .clone()
            .map(|part| (part, room.split_off_mut(..bound(part))));
        let encoded = tasks::map(places, |(part, place)| {
            let (place, mut end) = (place.expect("a frame has room for its blocks"), 0);
            let encode = |rows: &&[u8]| {
                let len = block::encode(shape, rows, &mut place[end..]);
                end += len;
                (
                    Entry::prefix(shape, rows),
                    rows.len() / shape.row_bytes,
                    len,
                )
            };
            (part.iter().map(encode).collect::<Vec<_>>(), end)
        });
        let mut start = 0;
        for (part, (blocks, len)) in parts.zip(encoded) {
            let gap = start - self.frame.len();
            if gap > 0 {
                self.frame.room().copy_within(gap..gap + len, 0);
            }
            for (prefix, row_count, len) in blocks {
                self.add(prefix, row_count, len);
            }
            start += bound(part);
        }
    }

    /// Checks and appends as many of `blocks` as fit, and returns their number.
    pub fn copy(&mut self, shape: Shape, blocks: &[Block]) -> Result<usize, Malformed> {
        let (start, mut count) = (self.frame.len(), 0);
        while let Some(block) = blocks
            .get(count)
            .filter(|it| it.size_bytes() <= self.frame.room_bytes())
        {
            self.add(
                Entry::prefix(shape, block.first_row()),
                block.row_count(),
                block.size_bytes(),
            );
            count += 1;
        }
        let mut room = &mut self.frame[start..];
        let places = blocks[..count].iter().map(|block| {
            let place = room.split_off_mut(..block.size_bytes());
            (block, place.expect("the frame has grown by it"))
        });
        let mut places: Vec<_> = places.collect();
        tasks::try_map(places.chunks_mut(TASK_BLOCKS), |places| {
            places
                .iter_mut()
                .try_for_each(|(block, place)| block.copy_to(place))
        })?;
        Ok(count)
    }

    /// Counts the next `len` bytes as a block.
    fn add(&mut self, prefix: [u8; Entry::PREFIX_BYTES], row_count: usize, len: usize) {
        self.entries.push(Entry {
            rows_before: self.row_count,
            offset: self.frame.len() as u64,
            prefix,
        });
        self.row_count += row_count as u64;
        self.frame.grow(len);
    }
}
