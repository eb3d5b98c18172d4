//! Sorts and merges words.
//!
//! 32- and 64-bit words take two passes: a partition of the chunk into buckets that fit the
//! cache, then a grid for each bucket. Narrower words are counted.

mod bitonic;
mod buckets;
mod classify;
pub mod counting;
mod grid;
mod key;
mod local;
mod merge;
mod network;
mod partition;
mod quick;

use std::convert::identity;
use std::ops::Range;

use bytemuck::cast_slice_mut;
use fearless_simd::Level;

pub use self::buckets::Buckets;
pub use self::key::Key;
pub use self::merge::merge;
pub use self::partition::index_len;
use super::Slabs;
use crate::error::Result;
use crate::simd::dispatch;
use crate::tasks;

/// Keys in a task that only scans or copies: enough to hide the cost of a task.
const SCAN_LEN: usize = 1 << 15;

/// Which buffer holds the keys when a sort starts.
#[derive(Clone, Copy, PartialEq)]
pub enum Start {
    InSpare,
    InPlace,
}

/// Leaves the keys in `sorted`, in order, and clobbers `spare`, which has the same length, and
/// `index`, whose length is [`index_len`].
pub fn sort<K: Key>(
    level: Level,
    start: Start,
    spare: &mut [K],
    sorted: &mut [K],
    index: &mut [u32],
) {
    let in_place = start == Start::InPlace;
    if sorted.len() <= local::capacity::<K>() {
        return local::sort(level, sorted, |stage, sorted| {
            stage.copy_from_slice(if in_place { sorted } else { spare });
        });
    }
    if make_ascending(level, if in_place { sorted } else { spare }) {
        if !in_place {
            let pairs = sorted.chunks_mut(SCAN_LEN).zip(spare.chunks(SCAN_LEN));
            tasks::each(pairs, |(place, keys)| place.copy_from_slice(keys));
        }
    } else {
        let source = in_place.then_some(&mut *sorted);
        let buckets = Buckets::new(level, identity, source, spare, index);
        let lens = place_all(level, buckets, sorted);
        sort_large_buckets(level, &lens, spare, sorted, index);
    }
}

/// Sorts `rows` slab by slab in `room`, which has the same length. Clobbers `rows`, and `scratch`,
/// whose length is [`index_len`]: as `u32`s, one index for the chunk and one for its large buckets.
pub fn sort_in_slabs<K: Key>(
    level: Level,
    rows: &mut [u8],
    room: &mut [u8],
    scratch: &mut [u64],
    slabs: Slabs,
) -> Result<()> {
    let (keys, room): (&mut [K], &mut [K]) = (cast_slice_mut(rows), cast_slice_mut(room));
    let index: &mut [u32] = cast_slice_mut(scratch);
    if keys.len() <= local::capacity::<K>() {
        sort(level, Start::InPlace, room, keys, index);
        return (slabs.sink)(cast_slice_mut(keys));
    } else if make_ascending(level, keys) {
        return (slabs.sink)(cast_slice_mut(keys));
    }
    let (index, spare_index) = index.split_at_mut(index.len() / 2);
    let buckets = Buckets::new(level, identity, None, keys, index);
    let Some(groups) = buckets.slabs(slabs.row_count) else {
        let lens = place_all(level, buckets, room);
        sort_large_buckets(level, &lens, keys, room, spare_index);
        return (slabs.sink)(cast_slice_mut(room));
    };
    groups.into_iter().try_for_each(|slab| {
        let (sorted, spare) = room.split_at_mut(buckets.len(slab.clone()));
        sort_small_buckets(level, &buckets, slab.clone(), sorted);
        sort_large_buckets(level, &buckets.lens[slab], spare, sorted, spare_index);
        (slabs.sink)(cast_slice_mut(sorted))
    })
}

/// Reverses keys that descend, and says whether they are then in order.
fn make_ascending<K: Key>(level: Level, keys: &mut [K]) -> bool {
    if keys[0] <= keys[keys.len() - 1] {
        return is_monotonic(level, keys, |a, b| a <= b);
    } else if !is_monotonic(level, keys, |a, b| a >= b) {
        return false;
    }
    let (front, back) = keys.split_at_mut(keys.len() / 2);
    let pairs = front.chunks_mut(SCAN_LEN).zip(back.rchunks_mut(SCAN_LEN));
    tasks::each(pairs, |(front, back)| {
        let pairs = front.iter_mut().zip(back.iter_mut().rev());
        pairs.for_each(|(a, b)| std::mem::swap(a, b));
    });
    true
}

fn is_monotonic<K: Key>(level: Level, keys: &[K], in_order: impl Fn(K, K) -> bool + Sync) -> bool {
    #[inline(always)]
    fn all<K: Key>(firsts: &[K], seconds: &[K], in_order: impl Fn(K, K) -> bool) -> bool {
        // A count, with no early exit, is what the compiler vectorises.
        let mut count = 0_u64;
        for (&a, &b) in firsts.iter().zip(seconds) {
            count += u64::from(!in_order(a, b));
        }
        count == 0
    }
    let pairs = keys.chunks(SCAN_LEN).zip(keys[1..].chunks(SCAN_LEN));
    tasks::all(
        pairs,
        |(firsts, seconds)| dispatch!(level, _ => all(firsts, seconds, &in_order)),
    )
}

/// Moves every bucket to its place, which frees the chunk's memory, and returns their lengths.
fn place_all<K: Key>(level: Level, buckets: Buckets<K>, sorted: &mut [K]) -> Vec<usize> {
    sort_small_buckets(level, &buckets, buckets.all(), sorted);
    buckets.lens
}

/// Moves the buckets of a `slab` to their places, sorted if they fit the cache.
fn sort_small_buckets<K: Key>(
    level: Level,
    buckets: &Buckets<K>,
    slab: Range<usize>,
    sorted: &mut [K],
) {
    tasks::each(buckets.places(slab, sorted), |(bucket, place)| {
        if place.len() <= local::capacity::<K>() {
            local::sort(level, place, |stage, _| buckets.collect(bucket, stage));
        } else {
            buckets.collect(bucket, place);
        }
    });
}

fn sort_large_buckets<K: Key>(
    level: Level,
    lens: &[usize],
    mut spare: &mut [K],
    mut sorted: &mut [K],
    mut index: &mut [u32],
) {
    let mut large = Vec::new();
    for &len in lens {
        let bucket = take(&mut sorted, len);
        if len > local::capacity::<K>() {
            large.push((
                take(&mut spare, len),
                bucket,
                take(&mut index, index_len::<K>(len)),
            ));
        }
    }
    tasks::each(large, |(spare, bucket, index)| {
        sort(level, Start::InPlace, spare, bucket, index);
    });
}

/// Splits `count` items off the front of `items`.
fn take<'a, T>(items: &mut &'a mut [T], count: usize) -> &'a mut [T] {
    items
        .split_off_mut(..count)
        .expect("the shares add up to no more than the whole")
}
