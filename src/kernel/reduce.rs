//! Keeps the first row of each key.

use rayon::prelude::*;

use super::copy::with_copier;
use crate::record::Shape;

/// A thread reduces this much at a time, in cache.
const PIECE_BYTES: usize = 256 << 10;

/// Moves the first of each group of equal keys in the sorted `rows` to the front, on the current
/// rayon pool, and returns their length in bytes. If `counts`, each row ends in a 64-bit
/// little-endian count, and a group's are summed.
pub fn reduce(shape: Shape, counts: bool, rows: &mut [u8]) -> usize {
    let size = shape.row_bytes;
    let piece_bytes = PIECE_BYTES.next_multiple_of(size);
    let with_key = |key_bytes| Shape { key_bytes, ..shape };
    let pieces = rows.par_chunks_mut(piece_bytes);
    let kept_lens = pieces.map(|piece| match shape.key_bytes {
        // A constant length turns the comparison into one instruction.
        4 => reduce_piece(with_key(4), counts, piece),
        8 => reduce_piece(with_key(8), counts, piece),
        _ => reduce_piece(shape, counts, piece),
    });
    let mut end = 0;
    for (piece, kept_bytes) in kept_lens.collect::<Vec<_>>().into_iter().enumerate() {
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
    with_copier!(size, copy => {
        for row in (size..rows.len()).step_by(size) {
            if !absorb(shape, counts, rows, last, row) {
                last += size;
                if last != row {
                    let (kept, rest) = rows.split_at_mut(row);
                    copy(&rest[..size], &mut kept[last..][..size]);
                }
            }
        }
    });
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
                        let len = reduce(shape, counts, &mut rows);
                        assert!(
                            rows[..len] == expected,
                            "{count} rows of {shape:?} in groups of up to {longest}"
                        );
                    }
                }
            }
        }
    }
}
