//! Cuts a merge into pieces that fit the cache and can be merged apart.
//!
//! Rows are named by their index and ordered by key, then index. No two are equal in that order,
//! so the pieces are even and the merge is stable however many keys repeat.

use crate::tasks;
use std::cmp::Ordering;
use std::ops::Range;

/// A pivot is the median of this many rows, which is seldom outside the middle half.
const SAMPLE_LEN: usize = 15;

/// Buffers with some room for each row of a merge.
pub trait Output: Send + Sized {
    /// The room of the first `row_count` rows, and that of the rest.
    fn split(self, row_count: usize) -> (Self, Self);
}

impl<T: Send> Output for &mut [T] {
    fn split(self, row_count: usize) -> (Self, Self) {
        self.split_at_mut(row_count)
    }
}

/// Calls `merge`, in parallel, with the non-empty parts of each piece and its share of `output`.
/// A piece has at most `max_rows`, or [`SAMPLE_LEN`] if that is more.
pub fn for_each<O: Output>(
    parts: &[Range<usize>],
    max_rows: usize,
    compare: &(impl Fn(usize, usize) -> Ordering + Sync),
    output: O,
    merge: &(impl Fn(&[Range<usize>], O) + Sync),
) {
    let mut lower: Vec<_> = parts
        .iter()
        .filter(|part| !part.is_empty())
        .cloned()
        .collect();
    if row_count(&lower) <= max_rows.max(SAMPLE_LEN) {
        return merge(&lower, output);
    }
    let order = |a: usize, b: usize| compare(a, b).then(a.cmp(&b));
    let pivot = pivot(&lower, order);
    let cuts = cuts(&lower, |row| order(row, pivot).is_lt());
    let upper: Vec<_> = lower
        .iter_mut()
        .zip(cuts)
        .map(|(part, cut)| cut..std::mem::replace(&mut part.end, cut))
        .collect();
    let (first, second) = output.split(row_count(&lower));
    tasks::join(
        || for_each(&lower, max_rows, compare, first, merge),
        || for_each(&upper, max_rows, compare, second, merge),
    );
}

/// Whether non-empty parts are merged by putting them end to end.
pub fn are_in_order(parts: &[Range<usize>], compare: impl Fn(usize, usize) -> Ordering) -> bool {
    parts
        .windows(2)
        .all(|pair| compare(pair[0].end - 1, pair[1].start).is_le())
}

/// The number of rows in `parts`.
pub fn row_count(parts: &[Range<usize>]) -> usize {
    parts.iter().map(Range::len).sum()
}

/// The median of one random row from each of [`SAMPLE_LEN`] equal stretches of the parts.
fn pivot(parts: &[Range<usize>], order: impl Fn(usize, usize) -> Ordering) -> usize {
    let stretch = row_count(parts) / SAMPLE_LEN;
    let (mut part, mut skipped) = (0, 0);
    let mut sample: [usize; SAMPLE_LEN] = std::array::from_fn(|index| {
        let position = index * stretch + fastrand::usize(..stretch);
        while position >= skipped + parts[part].len() {
            skipped += parts[part].len();
            part += 1;
        }
        parts[part].start + position - skipped
    });
    *sample
        .select_nth_unstable_by(SAMPLE_LEN / 2, |&a, &b| order(a, b))
        .1
}

/// The first row of each non-empty part that is not below the pivot. The binary searches advance
/// in step and without branches, so that their cache misses overlap.
fn cuts(parts: &[Range<usize>], is_below: impl Fn(usize) -> bool) -> Vec<usize> {
    let mut searches: Vec<_> = parts.iter().map(|part| (part.start, part.len())).collect();
    let longest = parts.iter().map(Range::len).max().unwrap_or(1);
    for _ in 0..longest.next_power_of_two().ilog2() {
        for (start, len) in &mut searches {
            let half = *len / 2;
            *start += std::hint::select_unpredictable(is_below(*start + half), half, 0);
            *len -= half;
        }
    }
    searches
        .into_iter()
        .map(|(start, _)| start + usize::from(is_below(start)))
        .collect()
}
