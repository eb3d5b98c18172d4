//! Sorts and merges rows that are not words.
//!
//! A row is stood for by a 64-bit *tag*: the first key bits that differ between the rows, above
//! the row's index. Tags sort as words, and equal key bits leave them in index order, so the sort
//! is stable. Ties are tagged again with later key bits. The rows move once, at the end.

use std::cmp::Ordering;
use std::ops::Range;

use fearless_simd::Level;
use rayon::prelude::*;

use super::copy::with_copier;
use super::pieces::{self, Output};
use super::simd::{LINE_BYTES, bit_width, prefetch};
use super::words::{self, Start};
use crate::record::Shape;

/// Rows in a task, and in a piece of a merge: its tags fit one grid.
const TASK_ROWS: usize = 1 << 14;

/// Bytes of rows in a task or a piece, so that long rows are shared among threads too.
const TASK_BYTES: usize = 512 << 10;

/// Up to this many tags are quicker to sort without vectors.
const FEW_ROWS: usize = 20;

/// Keys that part a few at a time could be tagged thousands of times over; after this many rounds
/// they are compared.
const MAX_ROUNDS: u32 = 12;

/// Rows in flight from memory while rows are visited in the order of their tags.
const AHEAD: usize = 48;

/// The `u64`s of scratch for this many rows.
pub fn scratch_len(row_count: usize) -> usize {
    2 * row_count + words::index_len::<u64>(row_count) / 2
}

/// The tags of some rows, and the room to sort them.
struct Tags<'a> {
    tags: &'a mut [u64],
    spare: &'a mut [u64],
    batches: &'a mut [u32],
}

impl<'a> Tags<'a> {
    fn new(scratch: &'a mut [u64], row_count: usize) -> Self {
        let (tags, rest) = scratch.split_at_mut(row_count);
        let (spare, batches) = rest.split_at_mut(row_count);
        Self {
            tags,
            spare,
            batches: bytemuck::cast_slice_mut(batches),
        }
    }

    fn range(&mut self, range: Range<usize>) -> Tags<'_> {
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

/// What a piece of a merge writes to.
struct Piece<'a> {
    tags: Tags<'a>,
    merged: &'a mut [u8],
    row_bytes: usize,
}

impl Output for Piece<'_> {
    fn split(self, row_count: usize) -> (Self, Self) {
        let row_bytes = self.row_bytes;
        let tags = self.tags.split(row_count);
        let merged = self.merged.split_at_mut(row_count * row_bytes);
        (
            Self {
                tags: tags.0,
                merged: merged.0,
                row_bytes,
            },
            Self {
                tags: tags.1,
                merged: merged.1,
                row_bytes,
            },
        )
    }
}

/// The rows that tags refer to.
#[derive(Clone, Copy)]
pub struct Rows<'a> {
    level: Level,
    shape: Shape,
    bytes: &'a [u8],
    /// The bits of a tag that hold the index.
    index_mask: u64,
}

impl<'a> Rows<'a> {
    pub fn new(level: Level, shape: Shape, bytes: &'a [u8]) -> Self {
        let index_mask = (1 << bit_width((bytes.len() / shape.row_bytes) as u64)) - 1;
        Self {
            level,
            shape,
            bytes,
            index_mask,
        }
    }

    /// Writes all the rows to `sorted`, in order.
    pub fn sort(self, sorted: &mut [u8], scratch: &mut [u64]) {
        let mut tags = Tags::new(scratch, sorted.len() / self.shape.row_bytes);
        let tasks = tags.tags.par_chunks_mut(TASK_ROWS).enumerate();
        tasks.for_each(|(task, tags)| number(tags, task * TASK_ROWS));
        self.order(&mut tags, 0, 0);
        let places = sorted.par_chunks_mut(self.task_rows() * self.shape.row_bytes);
        let tasks = tags.tags.par_chunks(self.task_rows()).zip(places);
        tasks.for_each(|(tags, place)| self.gather(tags, place));
    }

    /// Writes the rows of the sorted `parts` to `merged`, in order.
    pub fn merge(self, parts: &[Range<usize>], merged: &mut [u8], scratch: &mut [u64]) {
        let row_bytes = self.shape.row_bytes;
        let whole = Piece {
            tags: Tags::new(scratch, pieces::row_count(parts)),
            merged,
            row_bytes,
        };
        let compare = |a: usize, b: usize| self.compare(a as u64, b as u64, 0);
        pieces::for_each(
            parts,
            self.task_rows(),
            &compare,
            whole,
            &|parts, mut piece: Piece| {
                let mut start = 0;
                for part in parts {
                    number(&mut piece.tags.tags[start..start + part.len()], part.start);
                    start += part.len();
                }
                if !pieces::are_in_order(parts, compare) {
                    let ends = parts
                        .iter()
                        .flat_map(|part| [part.start as u64, part.end as u64 - 1]);
                    let known =
                        self.shared_bits(parts[0].start as u64, &ends.collect::<Vec<_>>(), 0);
                    self.order(&mut piece.tags, known, 0);
                }
                self.gather(piece.tags.tags, piece.merged);
            },
        );
    }

    fn task_rows(self) -> usize {
        (TASK_BYTES / self.shape.row_bytes).clamp(1, TASK_ROWS)
    }

    /// Sorts tags that are in index order, and whose keys agree before bit `known`.
    fn order(self, tags: &mut Tags, known: usize, round: u32) {
        let key_bits = 8 * self.shape.key_bytes;
        let len = tags.tags.len();
        if len < 2 || known == key_bits {
            return;
        } else if round == MAX_ROUNDS {
            let by_key = |&a: &u64, &b: &u64| self.compare(a, b, known).then(a.cmp(&b));
            return tags.tags.par_sort_unstable_by(by_key);
        }
        let first = tags.tags[0];
        let shared = if len <= TASK_ROWS {
            self.shared_bits(first, tags.tags, known)
        } else {
            let tasks = tags.tags.par_chunks(TASK_ROWS);
            tasks
                .map(|tags| self.shared_bits(first, tags, known))
                .min()
                .unwrap_or(known)
        };
        if shared == key_bits {
            return;
        }
        if len <= TASK_ROWS {
            self.retag(tags.tags, shared);
        } else {
            tags.tags
                .par_chunks_mut(TASK_ROWS)
                .for_each(|tags| self.retag(tags, shared));
        }
        if len <= FEW_ROWS {
            tags.tags.sort_unstable();
        } else {
            words::sort(
                self.level,
                Start::InPlace,
                tags.spare,
                tags.tags,
                tags.batches,
            );
        }
        let known = shared + self.tagged_bits();
        if known < key_bits {
            self.break_ties(tags.range(0..len), known, round + 1);
        }
    }

    /// Orders each stretch of sorted tags that have the same key bits.
    fn break_ties(self, mut tags: Tags, known: usize, round: u32) {
        let len = tags.tags.len();
        if len > TASK_ROWS {
            let middle = tags.tags[len / 2];
            let start = tags
                .tags
                .partition_point(|&tag| tag < middle & !self.index_mask);
            let end = tags
                .tags
                .partition_point(|&tag| tag <= middle | self.index_mask);
            if let Some(cut) = [start, end].into_iter().find(|cut| (1..len).contains(cut)) {
                let (lower, upper) = tags.split(cut);
                rayon::join(
                    || self.break_ties(lower, known, round),
                    || self.break_ties(upper, known, round),
                );
                return;
            }
        }
        let are_tied = |a: u64, b: u64| a ^ b <= self.index_mask;
        let (mut end, mut fetched) = (0, 0);
        while let Some(gap) = tags.tags[end..]
            .windows(2)
            .position(|pair| are_tied(pair[0], pair[1]))
        {
            let start = end + gap;
            let first = tags.tags[start];
            end = start
                + tags.tags[start..]
                    .iter()
                    .take_while(|&&tag| are_tied(tag, first))
                    .count();
            for &tag in &tags.tags[fetched.max(start)..len.min(start + AHEAD)] {
                prefetch(self.address(tag, known));
            }
            fetched = len.min(start + AHEAD);
            self.order(&mut tags.range(start..end), known, round);
        }
    }

    /// The key bits in a tag: at most the 57 that eight bytes hold from any bit on.
    fn tagged_bits(self) -> usize {
        self.index_mask.leading_zeros().min(57) as usize
    }

    /// Puts the key bits from `bit` on in each tag.
    fn retag(self, tags: &mut [u64], bit: usize) {
        let width = self.tagged_bits().min(8 * self.shape.key_bytes - bit);
        let mask = u64::MAX << (64 - width);
        for index in 0..tags.len() {
            self.fetch_ahead(tags, index, bit);
            let tag = &mut tags[index];
            *tag = (self.eight_bytes(*tag, bit / 8) << (bit % 8)) & mask | *tag & self.index_mask;
        }
    }

    /// How many leading key bits all of `tags` share with `first`, given that they share `known`.
    fn shared_bits(self, first: u64, tags: &[u64], known: usize) -> usize {
        let key_bits = 8 * self.shape.key_bytes;
        let byte = known / 8;
        let head = self.eight_bytes(first, byte);
        let mut differences = 0;
        for (index, &tag) in tags.iter().enumerate() {
            self.fetch_ahead(tags, index, known);
            differences |= head ^ self.eight_bytes(tag, byte);
            if differences >= 1 << (63 - known % 8) {
                return known;
            }
        }
        let mut shared = key_bits;
        if differences != 0 {
            return shared.min(8 * byte + differences.leading_zeros() as usize);
        } else if 8 * (byte + 8) < key_bits {
            // A long common prefix is read row by row, so that each cache line is fetched once.
            for (index, &tag) in tags.iter().enumerate() {
                self.fetch_ahead(tags, index, known + 64);
                let mut byte = byte + 8;
                while 8 * byte < shared {
                    let difference = self.eight_bytes(first, byte) ^ self.eight_bytes(tag, byte);
                    if difference != 0 {
                        shared = shared.min(8 * byte + difference.leading_zeros() as usize);
                    }
                    byte += 8;
                }
            }
        }
        shared
    }

    /// Orders two keys that agree before bit `known`.
    #[inline]
    fn compare(self, a: u64, b: u64, known: usize) -> Ordering {
        let (byte, key_bytes) = (known / 8, self.shape.key_bytes);
        let beyond_key = 8 * (byte + 8).saturating_sub(key_bytes);
        let head = |tag| self.eight_bytes(tag, byte) >> beyond_key;
        let rest = |tag| &self.bytes[self.offset(tag)..][byte + 8..key_bytes];
        head(a).cmp(&head(b)).then_with(|| {
            if byte + 8 < key_bytes {
                rest(a).cmp(rest(b))
            } else {
                Ordering::Equal
            }
        })
    }

    /// Eight bytes of a row from `byte` on, big-endian. Those beyond the row are arbitrary.
    #[inline]
    fn eight_bytes(self, tag: u64, byte: usize) -> u64 {
        let rest = &self.bytes[self.offset(tag) + byte..];
        u64::from_be_bytes(rest.first_chunk().copied().unwrap_or_else(|| {
            std::hint::cold_path();
            std::array::from_fn(|index| rest.get(index).copied().unwrap_or(0))
        }))
    }

    #[inline]
    fn offset(self, tag: u64) -> usize {
        (tag & self.index_mask) as usize * self.shape.row_bytes
    }

    #[inline]
    fn address(self, tag: u64, bit: usize) -> *const u8 {
        self.bytes.as_ptr().wrapping_add(self.offset(tag) + bit / 8)
    }

    #[inline]
    fn fetch_ahead(self, tags: &[u64], index: usize, bit: usize) {
        if let Some(&tag) = tags.get(index + AHEAD) {
            prefetch(self.address(tag, bit));
        }
    }

    /// Copies the rows of `tags` to `place`.
    fn gather(self, tags: &[u64], place: &mut [u8]) {
        let size = self.shape.row_bytes;
        // The hardware fetches the rest of a long row.
        let lines = size.div_ceil(LINE_BYTES).min(4);
        with_copier!(size, copy => {
            for (index, (&tag, place)) in tags.iter().zip(place.chunks_exact_mut(size)).enumerate() {
                if let Some(&later) = tags.get(index + AHEAD) {
                    let start = self.address(later, 0);
                    for line in 0..lines {
                        prefetch(start.wrapping_add(line * LINE_BYTES));
                    }
                    prefetch(start.wrapping_add(size - 1));
                }
                copy(&self.bytes[self.offset(tag)..][..size], place);
            }
        });
    }
}

/// Makes tags of consecutive indices, with no key bits.
fn number(tags: &mut [u64], first: usize) {
    tags.iter_mut()
        .zip(first as u64..)
        .for_each(|(tag, index)| *tag = index);
}
