//! The memory in which rows are put in order: a chunk's by sorting, and a window's by merging.

mod firsts;
mod workspace;

use std::ops::Range;

pub use workspace::Workspace;

use crate::error::Result;
use crate::kernel::{self, Slabs, Tallies};
use crate::record::{Layout, Mode};
use crate::source::{Chunk, Source};
use crate::storage::Buffer;
use firsts::Firsts;
use workspace::reduced;

/// The share of a chunk's words whose rows are held at a time.
const TALLY_SHARE: usize = 8;

/// Sorts chunks. `--count` on plain values, and `--unique` on plain floats, sort bare words and
/// widen only the distinct ones.
pub struct Sorter {
    /// The layout of what is sorted.
    layout: Layout,
    slab_bytes: usize,
    workspace: Workspace,
    widening: Option<Widening>,
    /// The rows that are loaded.
    row_count: usize,
}

/// What turns bare words into the rows of `layout`.
struct Widening {
    layout: Layout,
    rows: Buffer,
    firsts: Firsts,
}

impl Sorter {
    /// A sorter of chunks of up to `row_count` rows.
    pub fn new(layout: &Layout, row_count: usize, slab_bytes: usize) -> Result<Self> {
        let (layout, widening) = match layout.bare_words() {
            Some(words) => {
                let widening = Widening {
                    layout: layout.clone(),
                    rows: Buffer::new(row_count.div_ceil(TALLY_SHARE) * layout.shape().row_bytes)?,
                    firsts: Firsts::new(layout, &words),
                };
                (words, Some(widening))
            }
            None => (layout.clone(), None),
        };
        let workspace = Workspace::new(&layout, row_count)?;
        Ok(Self {
            layout,
            slab_bytes,
            workspace,
            widening,
            row_count: 0,
        })
    }

    /// The memory that each row of a chunk takes.
    pub fn bytes_per_row(layout: &Layout) -> usize {
        match layout.bare_words() {
            Some(words) => {
                Workspace::bytes_per_row(words.shape())
                    + layout.shape().row_bytes.div_ceil(TALLY_SHARE)
            }
            None => Workspace::bytes_per_row(layout.shape()),
        }
    }

    /// Loads a range of the input, and returns what it held.
    pub fn load(&mut self, source: &Source, input: Range<u64>) -> Result<Chunk> {
        self.row_count = (input.end - input.start) as usize;
        let row_bytes = self.layout.shape().row_bytes;
        let rows = &mut self.workspace.rows[..self.row_count * row_bytes];
        if let Some(widening) = &mut self.widening {
            widening.firsts = Firsts::new(&widening.layout, &self.layout);
        }
        source.load(input, rows, row_bytes, |records, position, rows| {
            self.layout.normalise(records, position, rows);
            if let Some(widening) = &self.widening {
                widening.firsts.see(records, position, rows);
            }
        })
    }

    /// Hands `sink` the run of what is loaded, a slab at a time, in pieces.
    pub fn sort(&mut self, mut sink: impl FnMut(&[&[u8]]) -> Result<()> + Send) -> Result<()> {
        let shape = self.layout.shape();
        // Slabs of a quarter leave most of a small job's memory untouched.
        let row_count = self
            .slab_bytes
            .div_ceil(shape.row_bytes)
            .min(self.row_count.div_ceil(4));
        let Workspace {
            rows,
            sorted,
            scratch,
            ..
        } = &mut self.workspace;
        let size_bytes = self.row_count * shape.row_bytes;
        let (rows, room) = (&mut rows[..size_bytes], &mut sorted[..size_bytes]);
        let scratch = bytemuck::cast_slice_mut(scratch);
        if let Some(widening) = &mut self.widening {
            let tallies = Tallies {
                rows: &mut widening.rows,
                row_bytes: widening.layout.shape().row_bytes,
                counts: widening.layout.mode() == Mode::Count,
            };
            let sink = &mut |rows: &mut [u8]| {
                widening.firsts.restore(rows);
                sink(&[rows])
            };
            return kernel::tally(
                shape,
                rows,
                room,
                scratch,
                tallies,
                Slabs { row_count, sink },
            );
        }
        let sink = &mut |rows: &mut [u8]| sink(&reduced(shape, self.layout.mode(), rows));
        kernel::sort(shape, rows, room, scratch, Slabs { row_count, sink })
    }
}
