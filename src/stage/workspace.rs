//! The memory in which chunks are sorted and windows are merged.

use std::ops::Range;

use super::Plan;
use crate::error::Result;
use crate::kernel::{self, reduce};
use crate::record::{Mode, Shape};
use crate::storage::Buffer;
use crate::stream::Window;

/// Rows, room for them in order, and the kernels' scratch.
pub struct Workspace {
    pub rows: Buffer,
    pub sorted: Buffer,
    pub scratch: Buffer,
}

impl Workspace {
    pub fn new(shape: Shape, row_count: usize) -> Result<Self> {
        Ok(Self {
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
    pub fn decode(&mut self, plan: &Plan, window: &mut Window) -> Result<Vec<Range<usize>>> {
        window.decode(&mut self.rows, plan.reduces())
    }

    /// The merged rows of the `parts` that were decoded last.
    pub fn merge(&mut self, plan: &Plan, parts: &[Range<usize>]) -> &[u8] {
        let merged = &mut self.sorted[..kernel::row_count(parts) * plan.shape.row_bytes];
        let scratch = bytemuck::cast_slice_mut(&mut self.scratch);
        kernel::merge(plan.shape, &self.rows, parts, merged, scratch);
        if parts.len() > 1 {
            reduced(plan, merged)
        } else {
            merged
        }
    }
}

/// Sorted `rows`, with one for each key if the job wants that.
pub fn reduced<'a>(plan: &Plan, rows: &'a mut [u8]) -> &'a [u8] {
    let counts = plan.layout.mode() == Mode::Count;
    let size_bytes = if plan.reduces() {
        reduce(plan.shape, counts, rows)
    } else {
        rows.len()
    };
    &rows[..size_bytes]
}
