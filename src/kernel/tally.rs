//! Counts equal words, by sorting those that are not frequent.

use bytemuck::{cast_slice, cast_slice_mut};

use super::frequent::Frequent;
use super::{Slabs, sort};
use crate::error::Result;
use crate::record::Shape;
use crate::simd::{CHOSEN, Word, dispatch};
use crate::tasks;

/// The words in a task: enough to hide its cost.
const PIECE_LEN: usize = 1 << 15;

/// Words that are compared with their successors at once.
const GROUP: usize = 64;

/// Room for the rows of distinct words. A row is the key in `memcmp` order, [`Shape::BLANK`]s, and
/// then, if `counts`, the key's count as a little-endian `u64`.
pub struct Tallies<'a> {
    /// Room for one row or more.
    pub rows: &'a mut [u8],
    /// The size of a row. It has as many blanks as key bytes, or none if it has a count.
    pub row_bytes: usize,
    /// Whether a row ends in a count.
    pub counts: bool,
}

/// Hands `slabs` a row for each distinct one of `words`, in order, and as many at a time as fit
/// `tallies`. The other arguments are those of [`sort`].
pub fn tally(
    word: Shape,
    words: &mut [u8],
    room: &mut [u8],
    scratch: &mut [u64],
    tallies: Tallies,
    slabs: Slabs,
) -> Result<()> {
    let tally = match word.row_bytes {
        1 => tally_words::<u8>,
        2 => tally_words::<u16>,
        4 => tally_words::<u32>,
        _ => tally_words::<u64>,
    };
    tally(word, words, room, scratch, tallies, slabs)
}

fn tally_words<W: Word>(
    word: Shape,
    words: &mut [u8],
    room: &mut [u8],
    scratch: &mut [u64],
    mut tallies: Tallies,
    slabs: Slabs,
) -> Result<()> {
    let sifted = Frequent::<W>::sift(cast_slice(words), cast_slice_mut(room));
    let (words, room) = match sifted {
        Some((_, len)) => (
            &mut room[..len * word.row_bytes],
            &mut words[..len * word.row_bytes],
        ),
        None => (words, room),
    };
    let frequent = sifted.as_ref().map(|(frequent, _)| frequent);
    let sink = &mut |sorted: &mut [u8]| {
        let most_rows = tallies.rows.len() / tallies.row_bytes;
        between_keys(cast_slice(sorted), most_rows)
            .try_for_each(|sorted| (slabs.sink)(write_all_rows(sorted, frequent, &mut tallies)))
    };
    sort(word, words, room, scratch, Slabs { sink, ..slabs })
}

fn write_all_rows<'a, W: Word>(
    sorted: &[W],
    frequent: Option<&Frequent<W>>,
    tallies: &'a mut Tallies,
) -> &'a mut [u8] {
    let (rows, row_bytes, counts) = (&mut *tallies.rows, tallies.row_bytes, tallies.counts);
    let pieces: Vec<_> = between_keys(sorted, PIECE_LEN).collect();
    let size_bytes = |piece: &&[W]| dispatch!(CHOSEN.1, _ => distinct(piece)) * row_bytes;
    let sizes = tasks::map(&pieces, size_bytes);
    let mut rest = &mut *rows;
    let place = |&size| rest.split_off_mut(..size).expect("room for a row a word");
    let places: Vec<_> = sizes.iter().map(place).collect();

    let has_blanks = row_bytes > size_of::<W>() + size_of::<u64>();
    tasks::each(pieces.into_iter().zip(places), |(piece, rows)| {
        dispatch!(CHOSEN.1, _ => match (counts, has_blanks) {
            (false, _) => write_rows::<W, true, false>(piece, frequent, rows),
            (true, false) => write_rows::<W, false, true>(piece, frequent, rows),
            (true, true) => write_rows::<W, true, true>(piece, frequent, rows),
        })
    });
    &mut rows[..sizes.iter().sum()]
}

/// Cuts sorted words into pieces of `len`, and then all copies of the last of those.
fn between_keys<W: Word>(mut words: &[W], len: usize) -> impl Iterator<Item = &[W]> {
    std::iter::from_fn(move || {
        let last = *words[..len.min(words.len())].last()?;
        words.split_off(..words.partition_point(|&word| word <= last))
    })
}

#[inline(always)]
fn distinct<W: Word>(words: &[W]) -> usize {
    let mut count = 1;
    for (a, b) in words.iter().zip(&words[1..]) {
        count += usize::from(a != b);
    }
    count
}

/// Finds the ends of keys as the bits of a mask, since a branch for each word would be mispredicted.
#[inline(always)]
fn write_rows<W: Word, const BLANKS: bool, const COUNTS: bool>(
    words: &[W],
    frequent: Option<&Frequent<W>>,
    rows: &mut [u8],
) {
    let (mut rows, mut start) = (rows, 0);
    let mut write = |last: usize| {
        let size = size_of::<W>();
        let mut put = |bytes: &[u8]| {
            let place = rows.split_off_mut(..bytes.len());
            place.expect("a row for each key").copy_from_slice(bytes);
        };
        put(&words[last].widen().to_be_bytes()[8 - size..]);
        if BLANKS {
            put(&[Shape::BLANK; 8][..size]);
        }
        if COUNTS {
            let sifted = frequent.map_or(0, |frequent| frequent.copies(words[last]));
            put(&((last + 1 - start) as u64 + sifted).to_le_bytes());
        }
        start = last + 1;
    };
    let (groups, rest) = words[1..].as_chunks::<GROUP>();
    for (first, successors) in (0..).step_by(GROUP).zip(groups) {
        let mut lasts = 0_u64;
        for (at, word) in words[first..][..GROUP].iter().enumerate() {
            lasts |= u64::from(*word != successors[at]) << at;
        }
        while lasts != 0 {
            write(first + lasts.trailing_zeros() as usize);
            lasts &= lasts - 1;
        }
    }
    let is_last = |&at: &usize| words.get(at + 1) != Some(&words[at]);
    (words.len() - 1 - rest.len()..words.len())
        .filter(is_last)
        .for_each(write);
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::kernel::scratch_len;

    fn check(words: &[u32], most_rows: usize) {
        let mut counts = BTreeMap::new();
        for word in words {
            *counts.entry(word).or_insert(0_u64) += 1;
        }
        let row =
            |(word, count): (&u32, u64)| [&word.to_be_bytes()[..], &count.to_le_bytes()].concat();
        let expected: Vec<u8> = counts.into_iter().flat_map(row).collect();

        let word = Shape {
            key_bytes: 4,
            row_bytes: 4,
        };
        let (mut words, mut room, mut found) = (words.to_vec(), words.to_vec(), Vec::new());
        let sink = &mut |rows: &mut [u8]| {
            found.extend_from_slice(rows);
            Ok(())
        };
        let (len, slabs) = (
            words.len(),
            Slabs {
                row_count: 50_000,
                sink,
            },
        );
        let (mut scratch, mut rows) = (vec![0; scratch_len(word, len)], vec![0; 12 * most_rows]);
        let (words, room) = (cast_slice_mut(&mut words), cast_slice_mut(&mut room));
        let tallies = Tallies {
            rows: &mut rows,
            row_bytes: 12,
            counts: true,
        };
        tally(word, words, room, &mut scratch, tallies, slabs).unwrap();
        assert!(found == expected, "{len} words, {most_rows} rows at a time");
    }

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
            let words: Vec<u32> = (0..len).map(|_| random.u32(..keys)).collect();
            for most_rows in [1, 777, len + 1] {
                check(&words, most_rows);
            }
        }
    }

    /// Zero is also what an empty slot holds, so it comes in as frequent, as rare and not at all.
    #[test]
    fn frequent_words_keep_their_counts() {
        let mut random = fastrand::Rng::with_seed(1);
        for (least, bits, zeros) in [(0, 22, 0), (1, 22, 2), (1, 4, 1), (1, 4, 0), (0, 1, 0)] {
            let skewed = |_| least + (random.u32(..1 << bits) >> random.u32(..=bits));
            let mut words: Vec<u32> = (0..1_100_000).map(skewed).collect();
            words[..zeros].fill(0);
            assert!(Frequent::sift(&words, &mut words.clone()).is_some());
            check(&words, 100_000);
        }
    }
}
