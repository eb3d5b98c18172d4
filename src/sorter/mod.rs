//! The memory in which rows are put in order: a chunk's by sorting, and a window's by merging.

mod firsts;
mod load;
mod reducer;
mod workspace;

pub use load::Load;
pub use reducer::Reducer;
pub use workspace::Workspace;

use crate::error::Result;
use crate::kernel::{self, Slabs, Tallies};
use crate::record::{Layout, Mode, Shape};
use crate::storage::Buffer;

/// The share of a chunk's bare words whose rows are held at a time.
const TALLY_SHARE: usize = 8;

/// Sorts chunks.
pub struct Sorter<'a> {
    layout: &'a Layout,
    reducer: Option<Reducer<'a>>,
    slab_bytes: usize,
    room: Buffer,
    scratch: Buffer,
    /// The rows of distinct bare words.
    tallies: Buffer,
}

impl<'a> Sorter<'a> {
    /// A sorter of chunks of up to `row_count` rows.
    pub fn new(
        layout: &'a Layout,
        reducer: Option<Reducer<'a>>,
        row_count: usize,
        slab_bytes: usize,
    ) -> Result<Self> {
        let shape = Load::shape_of(layout);
        let tally_count = layout
            .bare_words()
            .map_or(0, |_| row_count.div_ceil(TALLY_SHARE));
        Ok(Self {
            layout,
            reducer,
            slab_bytes,
            room: Buffer::new(row_count * shape.row_bytes)?,
            scratch: scratch(shape, row_count)?,
            tallies: Buffer::new(tally_count * layout.shape().row_bytes)?,
        })
    }

    /// The memory that each row of a chunk takes, where `load_count` chunks are held at a time.
    pub fn bytes_per_row(layout: &Layout, load_count: usize) -> usize {
        let shape = Load::shape_of(layout);
        let tally_bytes = layout
            .bare_words()
            .map_or(0, |_| layout.shape().row_bytes.div_ceil(TALLY_SHARE));
        Workspace::bytes_per_row(shape) + (load_count - 1) * shape.row_bytes + tally_bytes
    }

    /// Hands `sink` the run of `load`, a slab at a time, in pieces.
    pub fn sort(
        &mut self,
        load: &mut Load,
        mut sink: impl FnMut(&[&[u8]]) -> Result<()> + Send,
    ) -> Result<()> {
        let (shape, size_bytes) = (load.shape(), load.rows().len());
        // Slabs of a quarter leave most of a small job's memory untouched.
        let row_count = (self.slab_bytes.div_ceil(shape.row_bytes)).min(load.row_count.div_ceil(4));
        let (rows, room) = (&mut load.rows[..size_bytes], &mut self.room[..size_bytes]);
        let scratch = bytemuck::cast_slice_mut(&mut self.scratch);
        if let (Some((_, firsts)), Some(reducer)) = (&mut load.words, &self.reducer) {
            let tallies = Tallies {
                rows: &mut self.tallies,
                row_bytes: self.layout.shape().row_bytes,
                counts: self.layout.mode() == Mode::Count,
            };
            let sink = &mut |rows: &mut [u8]| {
                firsts.restore(rows);
                sink(&reducer.sift(vec![rows])?)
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
        let sink = &mut |rows: &mut [u8]| match &self.reducer {
            Some(reducer) => sink(&reducer.sift(reducer.reduce(rows)?)?),
            None => sink(&[rows]),
        };
        kernel::sort(shape, rows, room, scratch, Slabs { row_count, sink })
    }
}

fn scratch(shape: Shape, row_count: usize) -> Result<Buffer> {
    Buffer::new(kernel::scratch_len(shape, row_count) * size_of::<u64>())
}
