//! Sorting, merging, reducing and packing of rows in memory: no I/O, no ranks.
//!
//! Buffers of words are aligned to the word; packed bytes may have any alignment. Beyond the
//! buffers that it is given, a thread keeps under 1 MiB of working memory.

mod frequent;
mod order;
mod pack;
#[cfg(test)]
mod patterns;
mod pieces;
mod reduce;
mod rows;
mod tally;
#[cfg(test)]
mod tests;
mod words;

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};
use fearless_simd::Level;

pub use self::order::first_fall;
pub use self::pieces::row_count;
pub use self::reduce::{Overflow, reduce, sift};
use self::rows::Rows;
pub use self::tally::{Tallies, tally};
use self::words::counting;
use crate::error::Result;
use crate::record::Shape;
use crate::simd::CHOSEN;

/// The bytes given to [`unpack`] are not a packed block of that many rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a packed block is malformed")]
pub struct Malformed;

/// The instruction set in use: `AVX-512`, `AVX2`, `NEON` or `portable`. It is the best that the
/// machine has, unless `QMSORT_SIMD` names a lesser one.
pub fn back_end() -> &'static str {
    CHOSEN.0
}

/// The `u64`s of scratch that [`sort`] and [`merge`] need for this many rows: at most a 16th of
/// the size of words, and a little over two for each other row.
pub fn scratch_len(shape: Shape, row_count: usize) -> usize {
    match shape.row_bytes {
        _ if !shape.is_word() => rows::scratch_len(row_count),
        1 | 2 => 0,
        4 => words::index_len::<u32>(row_count),
        _ => words::index_len::<u64>(row_count),
    }
}

/// Takes sorted rows in order, a slab at a time, while they are still in cache.
pub struct Slabs<'a> {
    /// The rows that a slab should have. It has more where the keys do not part sooner.
    pub row_count: usize,
    /// Takes a slab, and may change it. No key is in two.
    pub sink: &'a mut (dyn FnMut(&mut [u8]) -> Result<()> + Send),
}

/// Sorts `rows` stably, on the current rayon pool, and fails only if the sink does. It clobbers
/// `rows`, and as much as it needs of `room`, which has the same length.
pub fn sort(
    shape: Shape,
    rows: &mut [u8],
    room: &mut [u8],
    scratch: &mut [u64],
    slabs: Slabs,
) -> Result<()> {
    sort_on(CHOSEN.1, shape, rows, room, scratch, slabs)
}

fn sort_on(
    level: Level,
    shape: Shape,
    rows: &mut [u8],
    room: &mut [u8],
    scratch: &mut [u64],
    slabs: Slabs,
) -> Result<()> {
    assert_eq!(rows.len(), room.len());

    match shape.row_bytes {
        _ if rows.is_empty() => return Ok(()),
        _ if !shape.is_word() => return rows::sort(level, shape, rows, room, scratch, slabs),
        1 => counting::sort(rows),
        2 => counting::sort::<u16>(cast_slice_mut(rows)),
        4 => return words::sort_in_slabs::<u32>(level, rows, room, scratch, slabs),
        _ => return words::sort_in_slabs::<u64>(level, rows, room, scratch, slabs),
    }
    (slabs.sink)(rows)
}

/// Merges `parts`, which are ascending, disjoint ranges of `rows` and each sorted, into `merged`,
/// on the current rayon pool. The earlier part wins a tie.
pub fn merge(
    shape: Shape,
    rows: &[u8],
    parts: &[Range<usize>],
    merged: &mut [u8],
    scratch: &mut [u64],
) {
    merge_on(CHOSEN.1, shape, rows, parts, merged, scratch);
}

fn merge_on(
    level: Level,
    shape: Shape,
    rows: &[u8],
    parts: &[Range<usize>],
    merged: &mut [u8],
    scratch: &mut [u64],
) {
    assert_eq!(row_count(parts) * shape.row_bytes, merged.len());
    match shape.row_bytes {
        _ if merged.is_empty() => {}
        _ if !shape.is_word() => Rows::new(level, shape, rows).merge(parts, merged, scratch),
        1 => counting::merge(rows, parts, merged),
        2 => counting::merge::<u16>(cast_slice(rows), parts, cast_slice_mut(merged)),
        4 => words::merge::<u32>(level, cast_slice(rows), parts, cast_slice_mut(merged)),
        _ => words::merge::<u64>(level, cast_slice(rows), parts, cast_slice_mut(merged)),
    }
}

/// The most that [`pack()`] writes for this many bytes of rows.
pub fn packed_bound(row_bytes_total: usize) -> usize {
    row_bytes_total + pack::OVERHEAD_BYTES
}

/// Packs a block of one sorted row or more, and returns the packed length. `packed` has room for
/// [`packed_bound`] bytes, and then starts with the first row's key, verbatim.
pub fn pack(shape: Shape, rows: &[u8], packed: &mut [u8]) -> usize {
    pack::pack(CHOSEN.1, shape, rows, packed)
}

/// Undoes [`pack()`]; the length of `rows` gives the row count. No bytes in `packed` make it panic.
pub fn unpack(shape: Shape, packed: &[u8], rows: &mut [u8]) -> Result<(), Malformed> {
    pack::unpack(CHOSEN.1, shape, packed, rows)
}
