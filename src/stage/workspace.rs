//! The memory in which chunks are sorted and windows are merged.

use std::ops::Range;

use super::Plan;
use crate::checkpoint::Chunk;
use crate::error::Result;
use crate::kernel::{self, reduce};
use crate::record::{Mode, Shape};
use crate::storage::Buffer;
use crate::stream::Window;

/// Rows, room for them in order, and the kernels' scratch.
pub struct Workspace {
    rows: Buffer,
    sorted: Buffer,
    scratch: Buffer,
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

    /// The run of a range of the input, and what that range held.
    pub fn sort(&mut self, plan: &Plan, input: Range<u64>) -> Result<(&[u8], Chunk)> {
        let words = plan.layout.counted_words();
        let layout = words.as_ref().unwrap_or(&plan.layout);
        let (shape, record_count) = (layout.shape(), input.end - input.start);
        let size_bytes = record_count as usize * shape.row_bytes;
        let (rows, sorted) = (&mut self.rows[..size_bytes], &mut self.sorted[..size_bytes]);
        let normalise =
            |records: &[u8], position, rows: &mut [u8]| layout.normalise(records, position, rows);
        let fingerprint = plan
            .input
            .load(input.clone(), rows, shape.row_bytes, normalise)?;
        kernel::sort(
            shape,
            rows,
            sorted,
            bytemuck::cast_slice_mut(&mut self.scratch),
        );
        let run = if words.is_some() {
            let size_bytes = kernel::tally(shape, sorted, &mut self.rows);
            &self.rows[..size_bytes]
        } else {
            reduced(plan, sorted)
        };
        plan.meter.count(|report| {
            report.input_bytes_sorted += record_count * layout.record_bytes() as u64
        });
        Ok((run, Chunk { input, fingerprint }))
    }

    /// The merged rows of a window, and how many of its runs' rows they stand for.
    pub fn merge(&mut self, plan: &Plan, window: &mut Window) -> Result<(&[u8], u64)> {
        let parts = window.decode(&mut self.rows, plan.reduces())?;
        let row_count: usize = parts.iter().map(Range::len).sum();
        let merged = &mut self.sorted[..row_count * plan.shape.row_bytes];
        kernel::merge(
            plan.shape,
            &self.rows,
            &parts,
            merged,
            bytemuck::cast_slice_mut(&mut self.scratch),
        );
        let merged = if parts.len() > 1 {
            reduced(plan, merged)
        } else {
            merged
        };
        Ok((merged, row_count as u64))
    }
}

fn reduced<'a>(plan: &Plan, rows: &'a mut [u8]) -> &'a [u8] {
    let counts = plan.layout.mode() == Mode::Count;
    let size_bytes = if plan.reduces() {
        reduce(plan.shape, counts, rows)
    } else {
        rows.len()
    };
    &rows[..size_bytes]
}
