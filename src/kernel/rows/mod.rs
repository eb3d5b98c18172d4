//! Sorts and merges rows that are not words.
//!
//! A row is stood for by a 64-bit *tag*: the first key bits that differ between the rows, above
//! the row's index. Tags sort as words, and equal key bits leave them in index order, so the sort
//! is stable. Ties are tagged again with later key bits. The rows move once, at the end.

mod access;
mod scratch;
mod short;

use std::cmp::Ordering;
use std::ops::Range;

use fearless_simd::Level;
use rayon::slice::ParallelSliceMut;

pub use self::access::Rows;
use self::access::{AHEAD, Bits};
pub use self::scratch::scratch_len;
use self::scratch::{Piece, Tags};
use super::Slabs;
use super::pieces::{self, Output};
use super::words::{self, Start};
use crate::error::Result;
use crate::record::Shape;
use crate::simd::prefetch;
use crate::tasks;

/// Rows in a task, and in a piece of a merge: its tags fit one grid.
const TASK_ROWS: usize = 1 << 14;

/// Bytes of rows in a task or a piece, so that long rows are shared among threads too.
const TASK_BYTES: usize = 512 << 10;

/// Up to this many tags are quicker to sort without vectors.
const FEW_ROWS: usize = 20;

/// Keys that part a few at a time could be tagged thousands of times over; after this many rounds
/// they are compared.
const MAX_ROUNDS: u32 = 12;

/// Sorts `rows` slab by slab in `room`, which has the same length.
pub fn sort(
    level: Level,
    shape: Shape,
    rows: &mut [u8],
    room: &mut [u8],
    scratch: &mut [u64],
    slabs: Slabs,
) -> Result<()> {
    let is_large = rows.len() / shape.row_bytes > 2 * TASK_ROWS;
    match shape.row_bytes {
        8 if is_large => short::sort::<8>(level, shape, rows, room, scratch, slabs),
        12 if is_large => short::sort::<12>(level, shape, rows, room, scratch, slabs),
        16 if is_large => short::sort::<16>(level, shape, rows, room, scratch, slabs),
        24 if is_large => short::sort::<24>(level, shape, rows, room, scratch, slabs),
        _ => Rows::new(level, shape, rows).sort(room, scratch, slabs),
    }
}

impl Rows<'_> {
    /// Sorts the tags of all the rows, and gathers a slab at a time.
    fn sort(self, room: &mut [u8], scratch: &mut [u64], slabs: Slabs) -> Result<()> {
        let mut tags = Tags::new(scratch, room.len() / self.shape.row_bytes);
        self.order_all(&mut tags);
        let mut rest = &*tags.tags;
        while !rest.is_empty() {
            let len = slabs.row_count.min(rest.len());
            let is_equal = |&tag: &u64| self.compare(tag, rest[len - 1], 0).is_eq();
            let slab;
            (slab, rest) = rest.split_at(len + rest[len..].partition_point(is_equal));
            let sorted = &mut room[..slab.len() * self.shape.row_bytes];
            self.gather_all(slab, sorted);
            (slabs.sink)(sorted)?;
        }
        Ok(())
    }

    /// Sorts all the rows into `piece`.
    fn sort_piece(self, mut piece: Piece) {
        let len = piece.tags.tags.len();
        if !(FEW_ROWS..=2 * TASK_ROWS).contains(&len) {
            self.order_all(&mut piece.tags);
            return self.gather_all(piece.tags.tags, piece.sorted);
        }
        let all = 0..len;
        let parts = std::slice::from_ref(&all);
        let Some(first_bit) = self.first_difference() else {
            return self.concatenate(parts, piece.sorted);
        };
        let bits = self.telling_bits(parts, first_bit);
        let Tags {
            tags,
            spare,
            batches,
        } = &mut piece.tags;
        self.tag(spare, 0, bits);
        words::sort(self.level, Start::InSpare, spare, tags, batches);
        self.finish(piece, bits);
    }

    fn order_all(self, tags: &mut Tags) {
        let parts = tags.tags.chunks_mut(TASK_ROWS).enumerate();
        tasks::each(parts, |(task, tags)| number(tags, task * TASK_ROWS));
        self.order(tags, 0, 0);
    }

    fn gather_all(self, tags: &[u64], sorted: &mut [u8]) {
        let places = sorted.chunks_mut(self.task_rows() * self.shape.row_bytes);
        let parts = tags.chunks(self.task_rows()).zip(places);
        tasks::each(parts, |(tags, place)| self.fetch_and_gather(tags, place));
    }

    /// Gathers a piece that is in cache, whose sorted tags hold these `bits`.
    fn finish(self, mut piece: Piece, bits: Bits) {
        // Tied tags of short keys nearly always stand for equal keys, which are then in order.
        if self.shape.key_bytes <= 8 && self.gather(piece.tags.tags, piece.sorted) {
            return;
        }
        self.settle(&mut piece.tags, bits, 0);
        self.fetch_and_gather(piece.tags.tags, piece.sorted);
    }

    /// Writes the rows of the sorted `parts` to `merged`, in order.
    pub fn merge(self, parts: &[Range<usize>], merged: &mut [u8], scratch: &mut [u64]) {
        let row_bytes = self.shape.row_bytes;
        let whole = Piece {
            tags: Tags::new(scratch, pieces::row_count(parts)),
            sorted: merged,
            row_bytes,
        };
        let compare = |a, b| self.compare_rows(a, b);
        let merge = |parts: &[_], piece| self.merge_piece(parts, piece);
        pieces::for_each(parts, self.task_rows(), &compare, whole, &merge);
    }

    fn merge_piece(self, parts: &[Range<usize>], piece: Piece) {
        if pieces::are_in_order(parts, |a, b| self.compare_rows(a, b)) {
            return self.concatenate(parts, piece.sorted);
        }
        // What the ends of the parts share, all their rows share. Parts out of order differ.
        let ends = |part: &Range<usize>| [part.start as u64, part.end as u64 - 1];
        let ends: Vec<_> = parts.iter().flat_map(ends).collect();
        let bits = self.telling_bits(parts, self.shared_bits(ends[0], &ends, 0));

        // The tags of a sorted part are sorted too.
        let mut end = 0;
        let tag = |part: &Range<usize>| {
            let place = end..end + part.len();
            self.tag(&mut piece.tags.spare[place.clone()], part.start, bits);
            end = place.end;
            place
        };
        let tagged: Vec<_> = parts.iter().map(tag).collect();
        words::merge(self.level, piece.tags.spare, &tagged, piece.tags.tags);
        self.finish(piece, bits);
    }

    fn compare_rows(self, a: usize, b: usize) -> Ordering {
        self.compare(a as u64, b as u64, 0)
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
        let Some(first_bit) = self.tag_differences(tags.tags, known) else {
            return;
        };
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
        self.settle(tags, Bits::starting_at(first_bit), round);
    }

    /// Finishes the order of sorted tags that hold these `bits`.
    fn settle(self, tags: &mut Tags, bits: Bits, round: u32) {
        let known = bits.first + bits.skipped + self.tagged_bits();
        if known < 8 * self.shape.key_bytes {
            self.break_ties(tags.range(0..tags.tags.len()), known, round + 1);
        }
    }

    /// Tags the keys from the first bit where they differ, and returns that bit, if there is one.
    fn tag_differences(self, tags: &mut [u64], known: usize) -> Option<usize> {
        let first = tags[0];
        let shared_bits = |tags| self.shared_bits(first, tags, known);
        let is_one_task = tags.len() <= TASK_ROWS;
        let bit = if is_one_task {
            shared_bits(tags)
        } else {
            tasks::map(tags.chunks(TASK_ROWS), shared_bits)
                .into_iter()
                .min()?
        };
        if bit == 8 * self.shape.key_bytes {
            return None;
        } else if is_one_task {
            self.retag(tags, bit);
        } else {
            tasks::each(tags.chunks_mut(TASK_ROWS), |tags| self.retag(tags, bit));
        }
        Some(bit)
    }

    /// Orders each stretch of sorted tags that have the same key bits.
    fn break_ties(self, mut tags: Tags, known: usize, round: u32) {
        let len = tags.tags.len();
        if let Some(cut) = self.cut_between_ties(tags.tags) {
            let (lower, upper) = tags.split(cut);
            tasks::join(
                || self.break_ties(lower, known, round),
                || self.break_ties(upper, known, round),
            );
            return;
        }
        let (mut done, mut fetched) = (0, 0);
        while let Some(tied) = self.next_tie(tags.tags, done) {
            let horizon = len.min(tied.start + AHEAD);
            for &tag in &tags.tags[fetched.max(tied.start)..horizon] {
                prefetch(self.address(tag, known));
            }
            (done, fetched) = (tied.end, horizon);
            self.order(&mut tags.range(tied), known, round);
        }
    }

    /// Where to share out more sorted tags than one task's, unless they are all tied.
    fn cut_between_ties(self, tags: &[u64]) -> Option<usize> {
        if tags.len() <= TASK_ROWS {
            return None;
        }
        let middle = tags[tags.len() / 2];
        let start = tags.partition_point(|&tag| tag < middle & !self.index_mask);
        let end = tags.partition_point(|&tag| tag <= middle | self.index_mask);
        [start, end]
            .into_iter()
            .find(|cut| (1..tags.len()).contains(cut))
    }

    /// The first stretch of two or more tied tags at or after `from`.
    fn next_tie(self, tags: &[u64], from: usize) -> Option<Range<usize>> {
        let are_tied = |pair: &[u64]| pair[0] ^ pair[1] <= self.index_mask;
        let start = from + tags[from..].windows(2).position(are_tied)?;
        let pairs = tags[start..].windows(2).take_while(|pair| are_tied(pair));
        Some(start..start + 1 + pairs.count())
    }
}

/// Makes tags of consecutive indices, with no key bits.
fn number(tags: &mut [u64], first: usize) {
    tags.iter_mut()
        .zip(first as u64..)
        .for_each(|(tag, index)| *tag = index);
}
