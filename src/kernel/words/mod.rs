//! Sorts and merges words.
//!
//! 32- and 64-bit words take two passes: a partition of the chunk into buckets that fit the
//! cache, then a grid for each bucket. Narrower words are counted.

mod bitonic;
mod classify;
pub mod counting;
mod grid;
mod key;
mod local;
mod merge;
mod network;
mod partition;
mod quick;

use fearless_simd::Level;
use rayon::prelude::*;

use self::classify::Classifier;
pub use self::key::Key;
pub use self::merge::merge;
pub use self::partition::index_len;
use self::partition::{MAX_STRIPE_LEN, Stripe};
use super::simd::dispatch;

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
    let keys: &[K] = if in_place { sorted } else { spare };
    if is_monotonic(level, keys, |a, b| a <= b) {
        if !in_place {
            let tasks = sorted
                .par_chunks_mut(SCAN_LEN)
                .zip(spare.par_chunks(SCAN_LEN));
            tasks.for_each(|(place, keys)| place.copy_from_slice(keys));
        }
    } else if !in_place && is_monotonic(level, keys, |a, b| a >= b) {
        let tasks = sorted
            .par_chunks_mut(SCAN_LEN)
            .zip(spare.par_rchunks(SCAN_LEN));
        tasks.for_each(|(place, keys)| {
            place.copy_from_slice(keys);
            place.reverse();
        });
    } else {
        let classifier = Classifier::for_keys(level, keys);
        let stripes = partition(&classifier, in_place.then_some(&mut *sorted), spare, index);
        let lens = sort_small_buckets(level, &stripes, classifier.bucket_count(), sorted);
        drop(stripes);
        sort_large_buckets(level, &lens, spare, sorted, index);
    }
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
    let tasks = keys
        .par_chunks(SCAN_LEN)
        .zip(keys[1..].par_chunks(SCAN_LEN));
    in_order(keys[0], keys[keys.len() - 1])
        && tasks.all(|(firsts, seconds)| dispatch!(level, _ => all(firsts, seconds, &in_order)))
}

fn partition<'a, K: Key>(
    classifier: &Classifier<K>,
    mut source: Option<&mut [K]>,
    keys: &'a mut [K],
    mut index: &'a mut [u32],
) -> Vec<Stripe<'a, K>> {
    let share = keys.len().div_ceil(rayon::current_num_threads());
    let stripe_len = share.clamp(local::capacity::<K>(), MAX_STRIPE_LEN);
    let mut tasks = Vec::new();
    for keys in keys.chunks_mut(stripe_len) {
        let source = source.as_mut().map(|source| take(source, keys.len()));
        let index = take(&mut index, index_len::<K>(keys.len()));
        tasks.push((source, keys, index));
    }
    tasks
        .into_par_iter()
        .map(|(source, keys, index)| Stripe::partition(classifier, source, keys, index))
        .collect()
}

/// Moves every bucket to its place, sorted if it fits the cache, and returns their lengths.
fn sort_small_buckets<K: Key>(
    level: Level,
    stripes: &[Stripe<K>],
    bucket_count: usize,
    mut sorted: &mut [K],
) -> Vec<usize> {
    let len = |bucket| stripes.iter().map(|stripe| stripe.len(bucket)).sum();
    let lens: Vec<usize> = (0..bucket_count).map(len).collect();
    let places: Vec<_> = lens.iter().map(|&len| take(&mut sorted, len)).collect();
    places
        .into_par_iter()
        .enumerate()
        .with_max_len(4)
        .for_each(|(bucket, mut place)| {
            if place.len() <= local::capacity::<K>() {
                local::sort(level, place, |mut stage, _| {
                    for stripe in stripes {
                        stripe.collect(bucket, take(&mut stage, stripe.len(bucket)));
                    }
                });
            } else {
                let shares = stripes
                    .iter()
                    .map(|stripe| take(&mut place, stripe.len(bucket)));
                let tasks = stripes.par_iter().zip(shares.collect::<Vec<_>>());
                tasks.for_each(|(stripe, share)| stripe.collect(bucket, share));
            }
        });
    lens
}

fn sort_large_buckets<K: Key>(
    level: Level,
    lens: &[usize],
    mut spare: &mut [K],
    mut sorted: &mut [K],
    mut index: &mut [u32],
) {
    let mut tasks = Vec::new();
    for &len in lens {
        let bucket = take(&mut sorted, len);
        if len > local::capacity::<K>() {
            tasks.push((
                take(&mut spare, len),
                bucket,
                take(&mut index, index_len::<K>(len)),
            ));
        }
    }
    tasks
        .into_par_iter()
        .with_max_len(1)
        .for_each(|(spare, bucket, index)| {
            sort(level, Start::InPlace, spare, bucket, index);
        });
}

/// Splits `count` items off the front of `items`.
fn take<'a, T>(items: &mut &'a mut [T], count: usize) -> &'a mut [T] {
    items
        .split_off_mut(..count)
        .expect("the shares add up to no more than the whole")
}
