//! The radix pass over memory, with no counting pass and no scattered writes.
//!
//! Items collect in a buffer for each bucket. A full buffer is written as a *batch* over items that
//! have just been read, so are still in cache, and its bucket is noted. What is left in the
//! buffers at the end fills the end of the stripe exactly.

use std::cell::Cell;
use std::ops::Range;

use bytemuck::Pod;
use fearless_simd::Level;

use super::classify::{Classifier, MAX_BUCKETS};
use super::key::Key;
use super::local;
use crate::simd::{LINE_BYTES, prefetch, prefetch_ahead, unroll};

/// What a partition moves: a word, or a short row.
pub trait Item: Pod + Send + Sync {}
impl<T: Pod + Send + Sync> Item for T {}

/// Longer batches are copied and fetched faster. They are halved where the buffers of all buckets
/// would not fit the arena.
const BATCH_BYTES: usize = 512;
const MIN_BATCH_BYTES: usize = BATCH_BYTES / 2;
const _: () = assert!(MAX_BUCKETS * MIN_BATCH_BYTES <= local::ARENA_BYTES);

/// Items whose buckets are found together.
const TILE_LEN: usize = 256;

/// With more buckets than this, the lines being written do not stay in L1, and are fetched ahead.
const NEAR_BUCKETS: usize = 512;

/// How many items ahead.
const AHEAD: usize = 16;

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
        level: Level,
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
            let mut buckets = [0; TILE_LEN + AHEAD];
            for tile in input.chunks(TILE_LEN) {
                classifier.classify(level, tile, |item| key(item.get()), &mut buckets);
                buffers.push(tile, &buckets, &mut writer);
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

    /// The items of `bucket`, batch by batch.
    pub fn pieces(&self, bucket: usize) -> impl Iterator<Item = &[T]> + Clone {
        let Bucket { batches, rest } = self.buckets[bucket].clone();
        let batch =
            |&number: &u32| &self.items[number as usize * self.batch_len..][..self.batch_len];
        let batches = self.batches[batches].iter().map(batch);
        batches.chain([&self.items[rest]])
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
    ends: [u32; MAX_BUCKETS],
}

impl<'a, T: Item> Buffers<'a, T> {
    fn new(arena: &'a mut [T], bucket_count: usize, batch_len: usize) -> Self {
        let ends = std::array::from_fn(|bucket| (bucket * batch_len) as u32);
        Self {
            items: &mut arena[..bucket_count * batch_len],
            ends,
        }
    }

    /// Passes a `tile` of items through the buffers of their `buckets`.
    #[inline(never)]
    fn push(
        &mut self,
        tile: &[Cell<T>],
        buckets: &[u32; TILE_LEN + AHEAD],
        writer: &mut Writer<T>,
    ) {
        let (buffers, ends) = (&mut *self.items, &mut self.ends);
        let batch_len = writer.batch_len;
        let is_far = buffers.len() > NEAR_BUCKETS * batch_len;
        let mut push = |item: T, bucket: u32, later: u32| {
            if is_far {
                let end = ends[later as usize % MAX_BUCKETS];
                prefetch(buffers.as_ptr().wrapping_add(end as usize));
            }
            let bucket = bucket as usize % MAX_BUCKETS;
            let place = ends[bucket] as usize;
            ends[bucket] += 1;
            buffers[place] = item;
            if (place + 1) & (batch_len - 1) == 0 {
                ends[bucket] -= batch_len as u32;
                writer.write_batch(bucket, buffers);
            }
        };
        let (groups, rest) = tile.as_chunks::<8>();
        for (group, start) in groups.iter().zip((0..TILE_LEN).step_by(8)) {
            for line in 0..size_of_val(group).div_ceil(LINE_BYTES) {
                prefetch_ahead(group, line + TILE_LEN * size_of::<T>() / LINE_BYTES);
            }
            unroll!(at in [0, 1, 2, 3, 4, 5, 6, 7] {
                push(group[at].get(), buckets[start + at], buckets[start + at + AHEAD]);
            });
        }
        for (item, &bucket) in rest.iter().zip(&buckets[8 * groups.len()..]) {
            push(item.get(), bucket, 0);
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
        buffers.ends[..buffers.items.len() / self.batch_len]
            .iter()
            .enumerate()
            .map(write)
            .collect()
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
        let stripe = Stripe::partition(
            CHOSEN.1,
            &classifier,
            |key| key,
            None,
            &mut keys,
            &mut index,
        );
        let sorted_bucket = |bucket| {
            let mut keys: Vec<_> = stripe.pieces(bucket).flatten().copied().collect();
            assert_eq!(keys.len(), stripe.len(bucket));
            keys.sort_unstable();
            keys
        };
        assert!((0..MAX_BUCKETS).flat_map(sorted_bucket).eq(expected));
    }
}
