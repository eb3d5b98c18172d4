//! The buffers of a sort or merge of rows, and how tasks share them out.

use std::ops::Range;

use crate::kernel::pieces::Output;
use crate::kernel::words;

/// The `u64`s of scratch for this many rows.
pub fn scratch_len(row_count: usize) -> usize {
    2 * row_count + words::index_len::<u64>(row_count) / 2
}

/// The tags of some rows, and the room to sort them.
pub struct Tags<'a> {
    pub tags: &'a mut [u64],
    pub spare: &'a mut [u64],
    pub batches: &'a mut [u32],
}

impl<'a> Tags<'a> {
    pub fn new(scratch: &'a mut [u64], row_count: usize) -> Self {
        let (tags, rest) = scratch.split_at_mut(row_count);
        let (spare, batches) = rest.split_at_mut(row_count);
        Self {
            tags,
            spare,
            batches: bytemuck::cast_slice_mut(batches),
        }
    }

    pub fn range(&mut self, range: Range<usize>) -> Tags<'_> {
        Tags {
            tags: &mut self.tags[range.clone()],
            spare: &mut self.spare[range],
            batches: self.batches,
        }
    }
}

impl Output for Tags<'_> {
    fn split(self, row_count: usize) -> (Self, Self) {
        let tags = self.tags.split_at_mut(row_count);
        let spare = self.spare.split_at_mut(row_count);
        let batches = self
            .batches
            .split_at_mut(words::index_len::<u64>(row_count));
        (
            Self {
                tags: tags.0,
                spare: spare.0,
                batches: batches.0,
            },
            Self {
                tags: tags.1,
                spare: spare.1,
                batches: batches.1,
            },
        )
    }
}

/// What the sort or merge of a piece writes to.
pub struct Piece<'a> {
    pub tags: Tags<'a>,
    pub sorted: &'a mut [u8],
    pub row_bytes: usize,
}

impl Output for Piece<'_> {
    fn split(self, row_count: usize) -> (Self, Self) {
        let row_bytes = self.row_bytes;
        let tags = self.tags.split(row_count);
        let sorted = self.sorted.split_at_mut(row_count * row_bytes);
        (
            Self {
                tags: tags.0,
                sorted: sorted.0,
                row_bytes,
            },
            Self {
                tags: tags.1,
                sorted: sorted.1,
                row_bytes,
            },
        )
    }
}
