//! The radix pass over memory, with no counting pass and no scattered writes.
//!
//! Items collect in a buffer for each bucket. A full buffer is written as a *batch* over items that
//! have just been read, so are still in cache, and its bucket is noted. What is left in the
//! buffers at the end fills the end of the stripe exactly.

use std::cell::Cell;
use std::ops::Range;

use bytemuck::Pod;

use super::classify::{Classifier, Classify, MAX_BUCKETS};
use super::key::Key;
use super::local;
use crate::simd::{LINE_BYTES, prefetch_ahead, prefetch_all, unroll};

/// What a partition moves: a word, or a short row.
pub trait Item: Pod + Send + Sync {}
impl<T: Pod + Send + Sync> Item for T {}

/// Longer batches are copied and fetched faster. They are halved where the buffers of all buckets
/// would not fit the arena.
const BATCH_BYTES: usize = 512;
const MIN_BATCH_BYTES: usize = BATCH_BYTES / 2;
const _: () = assert!(MAX_BUCKETS * MIN_BATCH_BYTES <= local::ARENA_BYTES);

/// The most items in a stripe, so that a batch's number fits 32 bits.
pub const MAX_STRIPE_LEN: usize = 1 << 31;

/// The entries that a partition of this many items needs to find its batches: two for each.
pub fn index_len<T>(item_count: usize) -> usize {
    item_count / (MIN_BATCH_BYTES / size_of::<T>().next_power_of_two()) * 2
}

fn batch_len<T>(bucket_count: usize) -> usize {
    let fits = bucket_count * BATCH_BYTES <= local::ARENA_BYTES;
    (if fits { BATCH_BYTES } else { MIN_BATCH_BYTES }) / size_of::<T>().next_power_of_two()
}

/// Where a bucket's items are in a stripe.
#[derive(Clone)]
struct Bucket {
    /// A range of the stripe's list of batches.
    batches: Range<usize>,
    /// A range of the stripe's items.
    rest: Range<usize>,
}

/// One thread's share of the items, partitioned.
pub struct Stripe<'a, T> {
    items: &'a [T],
    batch_len: usize,
    /// The numbers of the batches, bucket after bucket.
    batches: &'a [u32],
    buckets: Vec<Bucket>,
}

impl<'a, T: Item> Stripe<'a, T> {
    /// Partitions the items of `source`, or without one those of `items`, into `items`.
    pub fn partition<K: Key>(
        classifier: &Classifier<K>,
        key: impl Fn(T) -> K + Copy,
        source: Option<&mut [T]>,
        items: &'a mut [T],
        index: &'a mut [u32],
    ) -> Self {
        let batch_len = batch_len::<T>(classifier.bucket_count());
        let (owners, batches) = index.split_at_mut(index.len() / 2);
        let output = Cell::from_mut(&mut *items).as_slice_of_cells();
        let input = source.map_or(output, |source| Cell::from_mut(source).as_slice_of_cells());
        let mut writer = Writer {
            output,
            owners,
            batch_len,
            batch_count: 0,
        };
        let rests = local::with_arena(|arena| {
            let mut buffers = Buffers::new(arena, classifier.bucket_count(), batch_len);
            match classifier {
                Classifier::Radix(radix) => buffers.pass(radix, key, input, &mut writer),
                Classifier::Curve(curve) => buffers.pass(curve, key, input, &mut writer),
                Classifier::Tree(tree) => buffers.pass(tree, key, input, &mut writer),
            }
            writer.write_rests(&buffers)
        });
        let lists = list_batches(&writer.owners[..writer.batch_count], rests.len(), batches);
        let buckets = lists
            .into_iter()
            .zip(rests)
            .map(|(batches, rest)| Bucket { batches, rest })
            .collect();
        Self {
            items,
            batch_len,
            batches,
            buckets,
        }
    }

    /// The number of items in `bucket`.
    pub fn len(&self, bucket: usize) -> usize {
        let Bucket { batches, rest } = &self.buckets[bucket];
        batches.len() * self.batch_len + rest.len()
    }

    /// Fills `place` with the items of `bucket`.
    pub fn collect(&self, bucket: usize, place: &mut [T]) {
        /// Batches in flight from memory.
        const AHEAD: usize = 6;
        let Bucket { batches, rest } = self.buckets[bucket].clone();
        let batch =
            |&number: &u32| &self.items[number as usize * self.batch_len..][..self.batch_len];
        let batches = self.batches[batches].iter().map(batch);
        let mut ahead = batches.clone();
        ahead.by_ref().take(AHEAD).for_each(prefetch_all);
        let (whole, back) = place.split_at_mut(place.len() - rest.len());
        back.copy_from_slice(&self.items[rest]);
        for (place, batch) in whole.chunks_exact_mut(self.batch_len).zip(batches) {
            prefetch_all(ahead.next().unwrap_or_default());
            place.copy_from_slice(batch);
        }
    }
}

/// Sorts the batches' numbers by their `owners` into `batches`, and returns each bucket's range.
fn list_batches(owners: &[u32], bucket_count: usize, batches: &mut [u32]) -> Vec<Range<usize>> {
    let mut lists = vec![0..0; bucket_count];
    for &owner in owners {
        lists[owner as usize].end += 1;
    }
    let mut start = 0;
    for list in &mut lists {
        start += std::mem::replace(list, start..start).end;
    }
    for (number, &owner) in (0..).zip(owners) {
        let list = &mut lists[owner as usize];
        batches[list.end] = number;
        list.end += 1;
    }
    lists
}

/// A batch's worth of room for each bucket.
struct Buffers<'a, T> {
    items: &'a mut [T],
    /// The next free place in each bucket's room.
    ends: Vec<u32>,
}

impl<'a, T: Item> Buffers<'a, T> {
    fn new(arena: &'a mut [T], bucket_count: usize, batch_len: usize) -> Self {
        let ends = (0..bucket_count)
            .map(|bucket| (bucket * batch_len) as u32)
            .collect();
        Self {
            items: &mut arena[..bucket_count * batch_len],
            ends,
        }
    }

    /// Passes all of `input` through the buffers.
    #[inline(never)]
    fn pass<K: Key>(
        &mut self,
        rule: &impl Classify<K>,
        key: impl Fn(T) -> K,
        input: &[Cell<T>],
        writer: &mut Writer<T>,
    ) {
        let (buffers, ends) = (&mut *self.items, &mut *self.ends);
        let batch_len = writer.batch_len;
        assert!(batch_len.is_power_of_two() && buffers.len() == ends.len() * batch_len);
        let mut push = |item: T, bucket: usize| {
            let place = ends[bucket] as usize;
            ends[bucket] += 1;
            // SAFETY: an end stays inside its bucket's room, as it is set back on leaving it.
            unsafe { *buffers.get_unchecked_mut(place) = item };
            if (place + 1) & (batch_len - 1) == 0 {
                ends[bucket] -= batch_len as u32;
                writer.write_batch(bucket, buffers);
            }
        };
        let (groups, rest) = input.as_chunks::<8>();
        for group in groups {
            for line in 0..size_of_val(group).div_ceil(LINE_BYTES) {
                prefetch_ahead(group, line);
            }
            let buckets = rule.buckets(group.each_ref().map(|item| key(item.get())));
            unroll!(index in [0, 1, 2, 3, 4, 5, 6, 7] { push(group[index].get(), buckets[index]) });
        }
        for item in rest {
            push(item.get(), rule.bucket(key(item.get())));
        }
    }
}

/// Writes batches to a stripe, never beyond the items that have been read.
struct Writer<'a, T> {
    output: &'a [Cell<T>],
    /// The bucket of each batch.
    owners: &'a mut [u32],
    batch_len: usize,
    batch_count: usize,
}

impl<T: Item> Writer<'_, T> {
    #[cold]
    #[inline(never)]
    fn write_batch(&mut self, bucket: usize, buffers: &[T]) {
        let batch = &buffers[bucket * self.batch_len..][..self.batch_len];
        self.write_at(self.batch_count * self.batch_len, batch);
        self.owners[self.batch_count] = bucket as u32;
        self.batch_count += 1;
    }

    /// Empties the buffers, and returns where each went.
    fn write_rests(&self, buffers: &Buffers<T>) -> Vec<Range<usize>> {
        let mut end = self.batch_count * self.batch_len;
        let write = |(bucket, &buffer_end): (usize, &u32)| {
            let rest = &buffers.items[bucket * self.batch_len..buffer_end as usize];
            self.write_at(end, rest);
            end += rest.len();
            end - rest.len()..end
        };
        buffers.ends.iter().enumerate().map(write).collect()
    }

    fn write_at(&self, start: usize, items: &[T]) {
        for (place, &item) in self.output[start..][..items.len()].iter().zip(items) {
            place.set(item);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::simd::CHOSEN;

    /// Only chunks of hundreds of MiB have the most buckets, and so the short batches.
    #[test]
    fn the_most_buckets_keep_every_key_in_order() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut keys: Vec<u64> = (0..300_001).map(|_| random.u64(..)).collect();
        let mut expected = keys.clone();
        expected.sort_unstable();
        let classifier =
            Classifier::with_buckets(CHOSEN.1, keys.len(), &|at| keys[at], MAX_BUCKETS);
        assert_eq!(classifier.bucket_count(), MAX_BUCKETS);

        let mut index = vec![0; index_len::<u64>(keys.len())];
        let stripe = Stripe::partition(&classifier, |key| key, None, &mut keys, &mut index);
        let sorted_bucket = |bucket| {
            let mut keys = vec![0; stripe.len(bucket)];
            stripe.collect(bucket, &mut keys);
            keys.sort_unstable();
            keys
        };
        assert!((0..MAX_BUCKETS).flat_map(sorted_bucket).eq(expected));
    }
}
