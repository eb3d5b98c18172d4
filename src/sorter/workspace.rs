//! The memory in which windows are merged.

use std::ops::Range;

use super::Reducer;
use crate::error::Result;
use crate::kernel;
use crate::record::Shape;
use crate::run::partition_point;
use crate::storage::Buffer;
use crate::stream::Window;

/// Merged rows in pieces, and how many rows of the runs they stand for.
pub type Merged<'a> = (Vec<&'a [u8]>, u64);

/// Rows, room for them in order, and the kernels' scratch.
pub struct Workspace<'a> {
    shape: Shape,
    reducer: Option<Reducer<'a>>,
    rows: Buffer,
    merged: Buffer,
    scratch: Buffer,
    /// The last key's reduced row, since the next window may have more of it; and the rows in that.
    held: Vec<u8>,
    held_count: u64,
}

impl<'a> Workspace<'a> {
    pub fn new(shape: Shape, row_count: usize, reducer: Option<Reducer<'a>>) -> Result<Self> {
        Ok(Self {
            shape,
            reducer,
            rows: Buffer::new(row_count * shape.row_bytes)?,
            merged: Buffer::new((row_count + 1) * shape.row_bytes)?,
            scratch: super::scratch(shape, row_count)?,
            held: Vec::new(),
            held_count: 0,
        })
    }

    /// The memory that each row takes in a workspace.
    pub fn bytes_per_row(shape: Shape) -> usize {
        const MANY: usize = 1 << 20;
        2 * shape.row_bytes + (kernel::scratch_len(shape, MANY) * size_of::<u64>()).div_ceil(MANY)
    }

    /// Decodes a window, and returns each run's part of it.
    pub fn decode(&mut self, window: &mut Window) -> Result<Vec<Range<usize>>> {
        window.decode(&mut self.rows)
    }

    /// Merges the `parts` that were decoded last.
    pub fn merge(&mut self, parts: &[Range<usize>]) -> Result<Merged<'_>> {
        let (shape, count) = (self.shape, kernel::row_count(parts));
        let rows = &mut self.merged[..self.held.len() + count * shape.row_bytes];
        let (before, merged) = rows.split_at_mut(self.held.len());
        before.copy_from_slice(&self.held);
        let scratch = bytemuck::cast_slice_mut(&mut self.scratch);
        kernel::merge(shape, &self.rows, parts, merged, scratch);
        let Some(reducer) = self.reducer.as_ref().filter(|_| !rows.is_empty()) else {
            return Ok((vec![rows], count as u64));
        };
        let (row, last) = (
            |at| &rows[at as usize * shape.row_bytes..],
            rows.len() / shape.row_bytes - 1,
        );
        let is_earlier = |at| Ok(shape.compare(row(at), row(last as u64)).is_lt());
        let used = match partition_point(0..last as u64, is_earlier)? {
            0 => 0,
            earlier => earlier + self.held_count.saturating_sub(1),
        };
        self.held_count = self.held_count + count as u64 - used;
        let mut pieces = reducer.reduce(rows)?;
        let piece = pieces.last_mut().expect("there is a row");
        let held = piece.split_off_mut(piece.len() - shape.row_bytes..);
        self.held = held.expect("no piece is empty").to_vec();
        Ok((reducer.sift(pieces)?, used))
    }

    /// What is left once the last window is merged.
    pub fn finish(&mut self) -> Result<Merged<'_>> {
        let rows = &mut self.merged[..self.held.len()];
        rows.copy_from_slice(&self.held);
        match &self.reducer {
            Some(reducer) => Ok((reducer.sift(vec![rows])?, self.held_count)),
            None => Ok((Vec::new(), 0)),
        }
    }
}
