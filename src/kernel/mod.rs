//! Sorting, merging, reducing and packing of rows in memory: no I/O, no ranks.
//!
//! Buffers of words are aligned to the word; packed bytes may have any alignment. Beyond the
//! buffers that it is given, a thread keeps under 1 MiB of working memory.

mod copy;
mod pack;
#[cfg(test)]
mod patterns;
mod pieces;
mod reduce;
mod rows;
mod simd;
mod tally;
#[cfg(test)]
mod tests;
mod words;

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};
use fearless_simd::Level;

pub use self::reduce::reduce;
use self::rows::Rows;
use self::simd::CHOSEN;
pub use self::tally::tally;
use self::words::{Start, counting};
use crate::record::Shape;

/// The bytes given to [`unpack`] are not a packed block of that many rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a packed block is malformed")]
pub struct Malformed;

/// The instruction set in use: `AVX-512`, `AVX2`, `NEON` or `portable`. It is the best that the
/// machine has, unless `QMSORT_SIMD` names a lesser one.
pub fn back_end() -> &'static str {
    CHOSEN.0
}

/// The `u64`s of scratch that [`sort`] and [`merge`] need for this many rows: at most a 32nd of
/// the size of words, and a little over two for each other row.
pub fn scratch_len(shape: Shape, row_count: usize) -> usize {
    match shape.row_bytes {
        _ if !shape.is_word() => rows::scratch_len(row_count),
        1 | 2 => 0,
        4 => words::index_len::<u32>(row_count) / 2,
        _ => words::index_len::<u64>(row_count) / 2,
    }
}

/// Sorts `rows` stably into `sorted`, on the current rayon pool. Clobbers `rows`.
pub fn sort(shape: Shape, rows: &mut [u8], sorted: &mut [u8], scratch: &mut [u64]) {
    sort_on(CHOSEN.1, shape, rows, sorted, scratch);
}

fn sort_on(level: Level, shape: Shape, rows: &mut [u8], sorted: &mut [u8], scratch: &mut [u64]) {
    assert_eq!(rows.len(), sorted.len());
    let all = 0..rows.len() / shape.row_bytes;
    match shape.row_bytes {
        _ if all.is_empty() => {}
        _ if !shape.is_word() => Rows::new(level, shape, rows).sort(sorted, scratch),
        1 => counting::sort(rows, &[all], sorted),
        2 => counting::sort::<u16>(cast_slice_mut(rows), &[all], cast_slice_mut(sorted)),
        4 => words::sort::<u32>(
            level,
            Start::InSpare,
            cast_slice_mut(rows),
            cast_slice_mut(sorted),
            cast_slice_mut(scratch),
        ),
        _ => words::sort::<u64>(
            level,
            Start::InSpare,
            cast_slice_mut(rows),
            cast_slice_mut(sorted),
            cast_slice_mut(scratch),
        ),
    }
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
    assert_eq!(pieces::row_count(parts) * shape.row_bytes, merged.len());
    match shape.row_bytes {
        _ if merged.is_empty() => {}
        _ if !shape.is_word() => Rows::new(level, shape, rows).merge(parts, merged, scratch),
        1 => counting::sort(rows, parts, merged),
        2 => counting::sort::<u16>(cast_slice(rows), parts, cast_slice_mut(merged)),
        4 => words::merge::<u32>(level, cast_slice(rows), parts, cast_slice_mut(merged)),
        _ => words::merge::<u64>(level, cast_slice(rows), parts, cast_slice_mut(merged)),
    }
}

/// The most that [`pack()`] writes for this many bytes of rows.
pub fn packed_bound(row_bytes_total: usize) -> usize {
    row_bytes_total + pack::OVERHEAD_BYTES
}

/// Packs a block of one sorted row or more, and returns the packed length. `packed` has room for
/// [`packed_bound`] bytes, and then starts with the first row, verbatim.
pub fn pack(shape: Shape, rows: &[u8], packed: &mut [u8]) -> usize {
    pack::pack(CHOSEN.1, shape, rows, packed)
}

/// Undoes [`pack()`]; the length of `rows` gives the row count. No bytes in `packed` make it panic.
pub fn unpack(shape: Shape, packed: &[u8], rows: &mut [u8]) -> Result<(), Malformed> {
    pack::unpack(CHOSEN.1, shape, packed, rows)
}
