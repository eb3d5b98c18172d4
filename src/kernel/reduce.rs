//! Keeps the first row of each key, with the totals of all its rows.

use std::hint::select_unpredictable;

use crate::copy::with_constant;
use crate::record::{Shape, Total};
use crate::tasks;

/// A thread reduces this much at a time, in cache.
const PIECE_BYTES: usize = 256 << 10;

/// Rows that are passed over at once if they all repeat a key.
const GROUP_ROWS: usize = 32;

/// The sum of some key does not fit this total.
#[derive(Debug)]
pub struct Overflow(pub Total);

/// The first of each group of equal keys in the sorted `rows`, in pieces that are not empty.
pub fn reduce<'a>(
    shape: Shape,
    totals: &[Total],
    rows: &'a mut [u8],
) -> Result<Vec<&'a mut [u8]>, Overflow> {
    let row_bytes = shape.row_bytes;
    let pieces = rows.chunks_mut(PIECE_BYTES.next_multiple_of(row_bytes));
    let pieces = tasks::try_map(pieces, |piece| {
        reduce_piece(shape, totals, piece).map(|len| &mut piece[..len])
    })?;
    let mut kept: Vec<&mut [u8]> = Vec::new();
    for mut piece in pieces {
        if let Some(last) = kept
            .last_mut()
            .and_then(|it| it.rchunks_mut(row_bytes).next())
            && shape.compare(last, piece).is_eq()
        {
            add(totals, last, piece)?;
            piece = &mut piece[row_bytes..];
        }
        kept.extend((!piece.is_empty()).then_some(piece));
    }
    Ok(kept)
}

/// Checks the complete totals of reduced `rows`, and keeps those whose first reaches `min_count`.
pub fn sift<'a>(
    shape: Shape,
    (totals, min_count): (&[Total], Option<u64>),
    rows: &'a mut [u8],
) -> Result<&'a mut [u8], Overflow> {
    let (size, mut end) = (shape.row_bytes, 0);
    with_constant!(size in [12, 16, 24] => for start in (0..rows.len()).step_by(size) {
        let row = &rows[start..][..size];
        if let Some(&total) = totals.iter().find(|total| !total.fits(row)) {
            return Err(Overflow(total));
        }
        let is_kept = min_count.is_none_or(|least| totals[0].reaches(row, least));
        rows.copy_within(start..start + size, end);
        end += size * usize::from(is_kept);
    });
    Ok(&mut rows[..end])
}

#[inline(always)]
fn add(totals: &[Total], sum: &mut [u8], row: &[u8]) -> Result<(), Overflow> {
    (totals.iter()).try_for_each(|&total| total.add(sum, row).ok_or(Overflow(total)))
}

/// Returns the length of what is kept.
fn reduce_piece(shape: Shape, totals: &[Total], rows: &mut [u8]) -> Result<usize, Overflow> {
    let Shape {
        key_bytes,
        row_bytes,
    } = shape;
    // Constant lengths turn the comparison and the copy into an instruction each.
    with_constant!(key_bytes in [2, 4, 8] => with_constant!(row_bytes in [2, 4, 8, 12, 16, 24] => {
        let shape = Shape { key_bytes, row_bytes };
        match *totals {
            [] => Ok(reduce_counts(shape, false, rows).0),
            [total] if row_bytes > 8 && total == Total::count(row_bytes) => {
                let (len, overflows) = reduce_counts(shape, true, rows);
                (!overflows).ok_or(Overflow(total)).map(|()| len)
            }
            _ => reduce_sums(shape, totals, rows),
        }
    }))
}

#[inline(always)]
fn reduce_sums(shape: Shape, totals: &[Total], rows: &mut [u8]) -> Result<usize, Overflow> {
    let (size, mut last) = (shape.row_bytes, 0);
    for start in (size..rows.len()).step_by(size) {
        let (kept, rest) = rows.split_at_mut(start);
        if kept[last..][..shape.key_bytes] == rest[..shape.key_bytes] {
            add(totals, &mut kept[last..], rest)?;
        } else {
            last += size;
            rows.copy_within(start..start + size, last);
        }
    }
    Ok(last + size)
}

/// For rows that have no total or, if they have `counts`, end in a `u64`; says too if one overflows.
/// It reads nothing that it has just written, and for short rows has no branch to mispredict.
#[inline(always)]
fn reduce_counts(shape: Shape, counts: bool, rows: &mut [u8]) -> (usize, bool) {
    let Shape {
        key_bytes,
        row_bytes: size,
    } = shape;
    let count = |rows: &[u8], row: usize| {
        rows[row..row + size]
            .last_chunk()
            .map_or(0, |&count| u64::from_le_bytes(count))
    };
    let (mut last, mut sum, mut overflows) = (0, count(rows, 0), false);
    for start in (size..rows.len()).step_by(GROUP_ROWS * size) {
        let end = rows.len().min(start + GROUP_ROWS * size);
        if !counts && rows[start - size..][..key_bytes] == rows[end - size..][..key_bytes] {
            continue;
        }
        for row in (start..end).step_by(size) {
            let is_new = rows[row - size..][..key_bytes] != rows[row..][..key_bytes];
            let added = select_unpredictable(is_new, 0, sum).overflowing_add(count(rows, row));
            (sum, overflows) = (added.0, overflows | added.1);
            if is_new || size <= 16 {
                rows.copy_within(row..row + size, last + size);
            }
            last += size * usize::from(is_new);
            if counts && let Some(place) = rows[last..last + size].last_chunk_mut() {
                *place = sum.to_le_bytes();
            }
        }
    }
    (last + size, overflows)
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    /// Groups of equal keys with random lengths, whose rows have random payloads or counts.
    fn grouped_rows(shape: Shape, counts: bool, count: usize, longest: usize) -> Vec<u8> {
        let mut random = Rng::with_seed(count as u64);
        let mut rows = vec![0; count * shape.row_bytes];
        let (mut key, mut left) = (0_u128, 0);
        for row in rows.chunks_mut(shape.row_bytes) {
            if left == 0 {
                (key, left) = (key + 1, random.usize(1..=longest));
            }
            left -= 1;
            random.fill(row);
            row[..shape.key_bytes].copy_from_slice(&key.to_be_bytes()[16 - shape.key_bytes..]);
            if counts {
                *row.last_chunk_mut().unwrap() = random.u64(..1 << 40).to_le_bytes();
            }
        }
        rows
    }

    fn expected(shape: Shape, counts: bool, rows: &[u8]) -> Vec<u8> {
        let rows: Vec<_> = rows.chunks(shape.row_bytes).collect();
        let mut kept = Vec::new();
        for group in rows.chunk_by(|a, b| shape.compare(a, b).is_eq()) {
            kept.extend_from_slice(group[0]);
            if counts {
                let count = |row: &&[u8]| u64::from_le_bytes(*row.last_chunk().unwrap());
                let sum: u64 = group.iter().map(count).sum();
                *kept.last_chunk_mut().unwrap() = sum.to_le_bytes();
            }
        }
        kept
    }

    #[test]
    fn groups_reduce_within_and_across_pieces() {
        for (key_bytes, payload_bytes) in [(3, 0), (4, 0), (8, 0), (4, 8), (8, 8), (10, 190)] {
            let row_bytes = key_bytes + payload_bytes;
            let shape = Shape {
                key_bytes,
                row_bytes,
            };
            let piece = PIECE_BYTES.div_ceil(row_bytes);
            for count in [0, 1, 2, piece - 1, piece, piece + 1, 4 * piece + 7] {
                for longest in [1, 2, 50, piece, 100 * piece] {
                    for counts in [false, payload_bytes >= 8] {
                        let mut rows = grouped_rows(shape, counts, count, longest);
                        let expected = expected(shape, counts, &rows);
                        let totals = Vec::from_iter(counts.then(|| Total::count(row_bytes)));
                        let kept = reduce(shape, &totals, &mut rows).unwrap().concat();
                        assert!(
                            kept == expected,
                            "{count} rows of {shape:?} in groups of up to {longest}"
                        );
                    }
                }
            }
        }
    }
}
