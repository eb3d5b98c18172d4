//! Appends runs to a file, as slices: blocks, then their index. Every write is whole sectors.

use std::mem;

use super::batch::Batch;
use super::{Block, Entry, FileId, Slice, block};
use crate::budget::{BLOCK_OVERHEAD_BYTES, Budget, Grain};
use crate::error::Result;
use crate::record::Shape;
use crate::storage::{Frame, Writer};
use crate::tasks;

/// The writer of one file of runs, whose commit records are `R`s.
pub struct RunWriter<R: Send + 'static> {
    writer: Writer<R>,
    shape: Shape,
    block_rows: usize,
    slice_blocks: usize,
    sector_bytes: usize,
    /// The slice being written. Its blocks end where the next write goes.
    slice: Slice,
    index: Vec<Entry>,
    /// Forwarded blocks that wait for their frame to fill.
    batch: Option<Batch>,
    finished: Vec<Slice>,
}

impl<R: Send + 'static> RunWriter<R> {
    /// Writes the empty file `file` through `writer`.
    pub fn new(
        writer: Writer<R>,
        file: FileId,
        shape: Shape,
        budget: &Budget,
        grain: Grain,
    ) -> Self {
        Self {
            writer,
            shape,
            block_rows: budget.block_rows,
            slice_blocks: budget.slice_blocks,
            sector_bytes: grain.sector_bytes,
            slice: Slice {
                run: 0,
                positions: 0..0,
                file,
                blocks: 0..0,
                block_count: 0,
            },
            index: Vec::new(),
            batch: None,
            finished: Vec::new(),
        }
    }

    /// Says that the next row has `position` in `run`.
    pub fn begin(&mut self, run: u64, position: u64) {
        (self.slice.run, self.slice.positions) = (run, position..position);
    }

    /// Encodes sorted rows, which come in pieces, straight into frames.
    pub fn push_rows(&mut self, pieces: &[&[u8]]) -> Result<()> {
        let (shape, frames) = (self.shape, self.writer.frames().clone());
        let block_bytes = self.block_rows * shape.row_bytes;
        let blocks: Vec<_> = pieces
            .iter()
            .flat_map(|rows| rows.chunks(block_bytes))
            .collect();
        let most_blocks = frames.frame_bytes() / (block_bytes + BLOCK_OVERHEAD_BYTES);
        let threads = rayon::current_num_threads();
        // Half of the frames are filled while the other half is being written.
        for blocks in blocks.chunks(most_blocks * (frames.frame_count() / 2)) {
            // Batches of one size, and as many for each thread.
            let count = blocks.len().div_ceil(most_blocks);
            let count = count
                .next_multiple_of(threads.min(count))
                .min(frames.frame_count() / 2);
            let batches = blocks.chunks(blocks.len().div_ceil(count));
            let batches = batches.map(|blocks| (Batch::new(self.writer.frame()), blocks));
            let batches = tasks::map(batches, |(mut batch, blocks)| {
                batch.encode(shape, blocks, threads.div_ceil(count));
                batch
            });
            batches
                .into_iter()
                .try_for_each(|batch| self.write_batch(batch))?;
        }
        Ok(())
    }

    /// Appends blocks as they are, and checks each. They come from `file`.
    pub fn push_blocks(&mut self, mut blocks: &[Block], file: FileId) -> Result<()> {
        while !blocks.is_empty() {
            let mut batch = (self.batch.take()).unwrap_or_else(|| Batch::new(self.writer.frame()));
            let count = batch.copy(self.shape, blocks).map_err(|_| file.damaged())?;
            blocks = &blocks[count..];
            match blocks {
                [] => self.batch = Some(batch),
                _ => self.write_batch(batch)?,
            }
        }
        Ok(())
    }

    /// The slices that hold the rows pushed since [`begin`](Self::begin).
    pub fn end(&mut self) -> Result<Vec<Slice>> {
        if let Some(batch) = self.batch.take() {
            self.write_batch(batch)?;
        }
        self.close_slice()?;
        Ok(mem::take(&mut self.finished))
    }

    /// Makes everything ended so far durable, and then logs `records`.
    pub fn commit(&mut self, records: impl IntoIterator<Item = R>) {
        self.writer.commit(records);
    }

    /// The file's length so far.
    pub fn written_bytes(&self) -> u64 {
        self.slice.blocks.end
    }

    /// Waits until every commit is in the log.
    pub fn finish(mut self) -> Result<()> {
        self.writer.finish()
    }

    fn write_batch(&mut self, mut batch: Batch) -> Result<()> {
        let last = batch.entries.last().expect("a batch has a block").offset as usize;
        let padding_bytes = self.pad(&mut batch.frame);
        block::set_padding(&mut batch.frame[last..], padding_bytes);
        let Slice {
            positions, blocks, ..
        } = &mut self.slice;
        self.index.extend(batch.entries.iter().map(|entry| Entry {
            rows_before: positions.end - positions.start + entry.rows_before,
            offset: blocks.end + entry.offset,
            ..*entry
        }));
        let offset = blocks.end;
        positions.end += batch.row_count;
        blocks.end += batch.frame.len() as u64;
        self.writer.write(batch.frame, offset)?;
        if self.index.len() >= self.slice_blocks {
            self.close_slice()?;
        }
        Ok(())
    }

    /// Writes the index, and goes on with a new slice of the same run.
    fn close_slice(&mut self) -> Result<()> {
        if self.index.is_empty() {
            return Ok(());
        }
        let Slice {
            positions, blocks, ..
        } = self.slice.clone();
        self.slice.block_count = self.index.len() as u64;
        self.finished.push(self.slice.clone());
        let end = Entry {
            rows_before: positions.end - positions.start,
            offset: blocks.end,
            prefix: Default::default(),
        };
        let index: Vec<u8> = self
            .index
            .drain(..)
            .chain([end])
            .flat_map(Entry::encode)
            .collect();
        let mut offset = blocks.end;
        for part in index.chunks(self.writer.frames().frame_bytes()) {
            let mut frame = self.writer.frame();
            frame.grow(part.len()).copy_from_slice(part);
            let len = part.len() + self.pad(&mut frame);
            self.writer.write(frame, offset)?;
            offset += len as u64;
        }
        (self.slice.positions, self.slice.blocks) = (positions.end..positions.end, offset..offset);
        Ok(())
    }

    fn pad(&self, frame: &mut Frame) -> usize {
        let padding = frame.grow(frame.len().next_multiple_of(self.sector_bytes) - frame.len());
        padding.fill(0);
        padding.len()
    }
}
