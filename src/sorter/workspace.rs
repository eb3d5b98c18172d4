//! The memory in which chunks are sorted and windows are merged.

use std::ops::Range;

use crate::error::Result;
use crate::kernel::{self, reduce};
use crate::record::{Layout, Mode, Shape};
use crate::storage::Buffer;
use crate::stream::Window;

/// Rows, room for them in order, and the kernels' scratch.
pub struct Workspace {
    shape: Shape,
    mode: Mode,
    pub(super) rows: Buffer,
    pub(super) sorted: Buffer,
    pub(super) scratch: Buffer,
}

impl Workspace {
    pub fn new(layout: &Layout, row_count: usize) -> Result<Self> {
        let (shape, mode) = (layout.shape(), layout.mode());
        Ok(Self {
            shape,
            mode,
            rows: Buffer::new(row_count * shape.row_bytes)?,
            sorted: Buffer::new(row_count * shape.row_bytes)?,
            scratch: Buffer::new(kernel::scratch_len(shape, row_count) * size_of::<u64>())?,
        })
    }

    /// The memory that each row takes in a workspace.
    pub fn bytes_per_row(shape: Shape) -> usize {
        const MANY: usize = 1 << 20;
        2 * shape.row_bytes + (kernel::scratch_len(shape, MANY) * size_of::<u64>()).div_ceil(MANY)
    }

    /// Decodes a window, and returns each run's part of it.
    pub fn decode(&mut self, window: &mut Window) -> Result<Vec<Range<usize>>> {
        window.decode(&mut self.rows, self.mode.reduces())
    }

    /// The merged rows of the `parts` that were decoded last, in pieces.
    pub fn merge(&mut self, parts: &[Range<usize>]) -> Vec<&[u8]> {
        let merged = &mut self.sorted[..kernel::row_count(parts) * self.shape.row_bytes];
        let scratch = bytemuck::cast_slice_mut(&mut self.scratch);
        kernel::merge(self.shape, &self.rows, parts, merged, scratch);
        if parts.len() > 1 {
            reduced(self.shape, self.mode, merged)
        } else {
            vec![merged]
        }
    }
}

/// Sorted `rows` in pieces, with one for each key if the job wants that.
pub fn reduced(shape: Shape, mode: Mode, rows: &mut [u8]) -> Vec<&[u8]> {
    match mode.reduces() {
        true => reduce(shape, mode == Mode::Count, rows),
        false => vec![rows],
    }
}
