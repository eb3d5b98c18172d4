//! Sorting, merging and packing of rows in memory: no I/O, no ranks.

use std::ops::Range;

use rayon::prelude::*;

use crate::record::Shape;

/// The bytes given to [`unpack`] are not a packed block of that many rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a packed block is malformed")]
pub struct Malformed;

/// The name of the instruction set that the kernels use.
pub fn back_end() -> &'static str {
    "portable"
}

/// The `u64`s of scratch that [`sort`] and [`merge`] need for this many rows.
pub fn scratch_len(shape: Shape, row_count: usize) -> usize {
    if shape.is_word() { 0 } else { 2 * row_count }
}

/// Sorts `rows` stably into `sorted`, on the current rayon pool. Clobbers `rows`.
pub fn sort(shape: Shape, rows: &mut [u8], sorted: &mut [u8], scratch: &mut [u64]) {
    let all = 0..rows.len() / shape.row_bytes;
    merge(shape, rows, &[all], sorted, scratch);
}

/// Merges the sorted `parts` of `rows` into `merged`; the earlier part wins a tie.
pub fn merge(
    shape: Shape,
    rows: &[u8],
    parts: &[Range<usize>],
    merged: &mut [u8],
    scratch: &mut [u64],
) {
    let size = shape.row_bytes;
    let row = |index: u64| &rows[index as usize * size..][..size];
    let indices = parts.iter().cloned().flatten().map(|index| index as u64);
    if shape.is_word() && !merged.is_empty() {
        for (place, index) in merged.chunks_exact_mut(size).zip(indices) {
            place.copy_from_slice(row(index));
        }
        match size {
            1 => merged.par_sort_unstable(),
            2 => bytemuck::cast_slice_mut::<u8, u16>(merged).par_sort_unstable(),
            4 => bytemuck::cast_slice_mut::<u8, u32>(merged).par_sort_unstable(),
            _ => bytemuck::cast_slice_mut::<u8, u64>(merged).par_sort_unstable(),
        }
        return;
    }
    let order = &mut scratch[..merged.len() / size];
    order
        .iter_mut()
        .zip(indices)
        .for_each(|(slot, index)| *slot = index);
    order.par_sort_unstable_by(|&a, &b| shape.compare(row(a), row(b)).then(a.cmp(&b)));
    for (place, &index) in merged.chunks_exact_mut(size).zip(&*order) {
        place.copy_from_slice(row(index));
    }
}

/// The most that [`pack`] writes for this many bytes of rows.
pub fn packed_bound(row_bytes_total: usize) -> usize {
    row_bytes_total
}

/// Packs one block of sorted rows, first row verbatim, and returns the packed length.
pub fn pack(_shape: Shape, rows: &[u8], packed: &mut [u8]) -> usize {
    packed[..rows.len()].copy_from_slice(rows);
    rows.len()
}

/// Undoes [`pack`]; the length of `rows` gives the row count.
pub fn unpack(_shape: Shape, packed: &[u8], rows: &mut [u8]) -> Result<(), Malformed> {
    if packed.len() != rows.len() {
        return Err(Malformed);
    }
    rows.copy_from_slice(packed);
    Ok(())
}
