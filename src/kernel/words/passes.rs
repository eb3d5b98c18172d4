//! The passes in cache for keys that do not suit a grid.

use std::ops::Range;

use super::key::{Bounds, Key};
use crate::kernel::simd::bit_width;

/// A counting sort, for keys with fewer possible values than `counters`.
#[inline(always)]
pub fn count_values<K: Key>(keys: &[K], bounds: Bounds, counters: &mut [u32], sorted: &mut [K]) {
    /// Writing this many copies whatever the count saves a mispredicted branch for most values.
    const BURST: usize = 16;
    let counters = &mut counters[..=bounds.span as usize];
    counters.fill(0);
    for key in keys {
        counters[(key.widen() - bounds.least) as usize] += 1;
    }
    let mut rest = sorted;
    for (above, &count) in counters.iter().enumerate() {
        let (key, count) = (K::truncate(bounds.least + above as u64), count as usize);
        match rest.first_chunk_mut() {
            Some(burst) if count <= BURST => *burst = [key; BURST],
            _ => rest[..count].fill(key),
        }
        rest = &mut rest[count..];
    }
}

/// Whether all of one key or more are the same.
#[inline(always)]
pub fn are_equal<K: Key>(keys: &[K]) -> bool {
    keys[1..] == keys[..keys.len() - 1]
}

/// A key that is likely to be a quarter of `keys` or more. It would spill from grid after grid.
pub fn frequent_key<K: Key>(keys: &[K]) -> Option<K> {
    let mut random = fastrand::Rng::new();
    let sample: [K; 8] = std::array::from_fn(|_| keys[random.usize(..keys.len())]);
    sample
        .into_iter()
        .find(|key| sample.iter().filter(|&other| other == key).count() >= 3)
}

/// Puts the copies of `pivot`, which is among `keys`, in their place between the other keys.
#[inline(never)]
pub fn split_around<K: Key>(
    keys: &[K],
    pivot: K,
    sorted: &mut [K],
    unsorted: &mut Vec<Range<usize>>,
) {
    let (mut start, mut last) = (0, keys.len() - 1);
    for &key in keys {
        (sorted[start], sorted[last]) = (key, key);
        start += usize::from(key < pivot);
        last -= usize::from(key > pivot);
    }
    sorted[start..=last].fill(pivot);
    unsorted.extend(
        [0..start, last + 1..keys.len()]
            .into_iter()
            .filter(|side| side.len() > 1),
    );
}

/// A plain radix pass, for keys too many or too far apart for a grid.
#[inline(never)]
pub fn split_by_radix<K: Key>(
    keys: &[K],
    bounds: Bounds,
    sorted: &mut [K],
    unsorted: &mut Vec<Range<usize>>,
) {
    /// Enough buckets that neighbours seldom wait for one counter.
    const BITS: u32 = 5;
    let shift = bit_width(bounds.span).saturating_sub(BITS);
    let bucket = |key: K| ((key.widen() - bounds.least) >> shift) as usize % (1 << BITS);
    let mut places = [0; 1 << BITS];
    for &key in keys {
        places[bucket(key)] += 1;
    }
    let mut start = 0;
    for place in &mut places {
        let count = std::mem::replace(place, start);
        if count > 1 {
            unsorted.push(start..start + count);
        }
        start += count;
    }
    for &key in keys {
        let place = &mut places[bucket(key)];
        sorted[*place] = key;
        *place += 1;
    }
}
