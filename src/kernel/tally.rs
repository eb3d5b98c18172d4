//! Counts equal words. So `--count` on plain values sorts bare words, and widens only distinct ones.

use rayon::prelude::*;

use crate::record::Shape;

/// The words in a task: enough to hide its cost.
const PIECE_LEN: usize = 1 << 15;

/// Writes a row for each distinct word of the sorted `words`: its key in `memcmp` order, then its
/// count as a little-endian `u64`. Returns the length of those rows in bytes.
pub fn tally(word: Shape, words: &[u8], rows: &mut [u8]) -> usize {
    match word.row_bytes {
        1 => tally_words::<1>(words.as_chunks().0, rows),
        2 => tally_words::<2>(words.as_chunks().0, rows),
        4 => tally_words::<4>(words.as_chunks().0, rows),
        _ => tally_words::<8>(words.as_chunks().0, rows),
    }
}

fn tally_words<const N: usize>(words: &[[u8; N]], mut rows: &mut [u8]) -> usize {
    // Each piece starts where a key does, so some are longer and some empty.
    let starts = (PIECE_LEN..words.len()).step_by(PIECE_LEN);
    let starts = starts.map(|at| at + words[at..].partition_point(|word| *word == words[at - 1]));
    let cuts: Vec<usize> = [0].into_iter().chain(starts).chain([words.len()]).collect();
    let pieces: Vec<_> = cuts.windows(2).map(|cut| &words[cut[0]..cut[1]]).collect();

    let distinct = |piece: &&[[u8; N]]| {
        piece.windows(2).filter(|pair| pair[0] != pair[1]).count() + piece.len().min(1)
    };
    let sizes: Vec<usize> = pieces
        .par_iter()
        .map(|piece| distinct(piece) * (N + 8))
        .collect();
    let places = sizes
        .iter()
        .map(|&size| rows.split_off_mut(..size).expect("room for a row a word"));
    places
        .collect::<Vec<_>>()
        .into_par_iter()
        .zip(pieces)
        .for_each(|(rows, piece)| {
            for (row, equals) in rows
                .chunks_exact_mut(N + 8)
                .zip(piece.chunk_by(|a, b| a == b))
            {
                let mut key = equals[0];
                key.reverse();
                row[..N].copy_from_slice(&key);
                row[N..].copy_from_slice(&(equals.len() as u64).to_le_bytes());
            }
        });
    sizes.iter().sum()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn counts_are_a_maps_across_pieces() {
        let mut random = fastrand::Rng::with_seed(1);
        for (len, keys) in [
            (0, 1),
            (1, 1),
            (100_000, 1),
            (100_000, 3),
            (100_000, 40_000),
            (PIECE_LEN, u32::MAX),
        ] {
            let mut words: Vec<u32> = (0..len).map(|_| random.u32(..keys)).collect();
            words.sort_unstable();
            let mut counts = BTreeMap::new();
            words
                .iter()
                .for_each(|word| *counts.entry(word).or_insert(0u64) += 1);
            let row = |(word, count): (&u32, u64)| {
                [&word.to_be_bytes()[..], &count.to_le_bytes()].concat()
            };
            let mut rows = vec![0; 12 * len];
            let size = tally(
                Shape {
                    key_bytes: 4,
                    row_bytes: 4,
                },
                bytemuck::cast_slice(&words),
                &mut rows,
            );
            assert_eq!(
                rows[..size],
                counts.into_iter().flat_map(row).collect::<Vec<_>>()
            );
        }
    }
}
