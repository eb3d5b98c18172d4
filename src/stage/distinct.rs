//! Keeps the first row of each key, for `--unique` and `--count`.

use rayon::prelude::*;

use crate::record::Shape;

/// A thread reduces this much at a time, in cache.
const PIECE_BYTES: usize = 256 << 10;

/// Moves the first of each group of equal keys in the sorted `rows` to the front, and returns their
/// length in bytes. If `counts`, each row ends in a little-endian count, and a group's are summed.
pub fn reduce(shape: Shape, counts: bool, rows: &mut [u8]) -> usize {
    let size = shape.row_bytes;
    let piece_bytes = PIECE_BYTES.next_multiple_of(size);
    let pieces = rows
        .par_chunks_mut(piece_bytes)
        .map(|piece| match shape.key_bytes {
            // A constant length turns the comparison into one instruction.
            4 => reduce_piece(
                Shape {
                    key_bytes: 4,
                    ..shape
                },
                counts,
                piece,
            ),
            8 => reduce_piece(
                Shape {
                    key_bytes: 8,
                    ..shape
                },
                counts,
                piece,
            ),
            _ => reduce_piece(shape, counts, piece),
        });
    let mut end = 0;
    for (piece, kept_bytes) in pieces.collect::<Vec<_>>().into_iter().enumerate() {
        let mut kept = piece * piece_bytes..piece * piece_bytes + kept_bytes;
        if end > 0 && absorb(shape, counts, rows, end - size, kept.start) {
            kept.start += size;
        }
        if kept.start != end {
            rows.copy_within(kept.clone(), end);
        }
        end += kept.len();
    }
    end
}

#[inline(always)]
fn reduce_piece(shape: Shape, counts: bool, rows: &mut [u8]) -> usize {
    let size = shape.row_bytes;
    let mut last = 0;
    for row in (size..rows.len()).step_by(size) {
        if !absorb(shape, counts, rows, last, row) {
            last += size;
            if last != row {
                rows.copy_within(row..row + size, last);
            }
        }
    }
    last + size
}

/// If the rows at these two offsets have one key, adds the second's count to the first's.
#[inline(always)]
fn absorb(shape: Shape, counts: bool, rows: &mut [u8], first: usize, second: usize) -> bool {
    let (before, second) = rows.split_at_mut(second);
    let (first, second) = (
        &mut before[first..][..shape.row_bytes],
        &second[..shape.row_bytes],
    );
    let same = first[..shape.key_bytes] == second[..shape.key_bytes];
    if same
        && counts
        && let Some((sum, count)) = first.last_chunk_mut().zip(second.last_chunk())
    {
        *sum = (u64::from_le_bytes(*sum) + u64::from_le_bytes(*count)).to_le_bytes();
    }
    same
}
