//! Keeps the first row of each key.

use std::hint::select_unpredictable;

use crate::copy::with_constant;
use crate::record::Shape;
use crate::tasks;

/// A thread reduces this much at a time, in cache.
const PIECE_BYTES: usize = 256 << 10;

/// Rows that are passed over at once if they all repeat a key.
const GROUP_ROWS: usize = 32;

/// The first of each group of equal keys in the sorted `rows`, in pieces. If `counts`, each row ends
/// in a 64-bit little-endian count, and a group's are summed.
pub fn reduce(shape: Shape, counts: bool, rows: &mut [u8]) -> Vec<&[u8]> {
    let Shape {
        key_bytes,
        row_bytes,
    } = shape;
    let pieces = rows.chunks_mut(PIECE_BYTES.next_multiple_of(row_bytes));
    // Constant lengths turn the comparison and the copy into an instruction each.
    let pieces = tasks::map(pieces, |piece| {
        let len = with_constant!(key_bytes in [2, 4, 8] => with_constant!(row_bytes in [2, 4, 8, 12, 16] => {
            reduce_piece(Shape { key_bytes, row_bytes }, counts, piece)
        }));
        &mut piece[..len]
    });
    let mut kept: Vec<&mut [u8]> = Vec::new();
    for mut piece in pieces {
        if let Some(last) = kept
            .last_mut()
            .and_then(|it| it.rchunks_mut(row_bytes).next())
            && shape.compare(last, piece).is_eq()
        {
            let mut pair = [last, &piece[..row_bytes]].concat();
            reduce_piece(shape, counts, &mut pair);
            last.copy_from_slice(&pair[..row_bytes]);
            piece = &mut piece[row_bytes..];
        }
        kept.extend((!piece.is_empty()).then_some(piece));
    }
    kept.into_iter().map(|piece| &*piece).collect()
}

/// Reads nothing that it has just written, and for short rows has no branch to mispredict.
#[inline(always)]
fn reduce_piece(shape: Shape, counts: bool, rows: &mut [u8]) -> usize {
    let Shape {
        key_bytes,
        row_bytes: size,
    } = shape;
    let count = |rows: &[u8], row: usize| {
        rows[row..row + size]
            .last_chunk()
            .map_or(0, |&count| u64::from_le_bytes(count))
    };
    let (mut last, mut sum) = (0, count(rows, 0));
    for start in (size..rows.len()).step_by(GROUP_ROWS * size) {
        let end = rows.len().min(start + GROUP_ROWS * size);
        if !counts && rows[start - size..][..key_bytes] == rows[end - size..][..key_bytes] {
            continue;
        }
        for row in (start..end).step_by(size) {
            let is_new = rows[row - size..][..key_bytes] != rows[row..][..key_bytes];
            sum = select_unpredictable(is_new, 0, sum).wrapping_add(count(rows, row));
            if is_new || size <= 16 {
                rows.copy_within(row..row + size, last + size);
            }
            last += size * usize::from(is_new);
            if counts && let Some(place) = rows[last..last + size].last_chunk_mut() {
                *place = sum.to_le_bytes();
            }
        }
    }
    last + size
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
                        let kept = reduce(shape, counts, &mut rows).concat();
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
