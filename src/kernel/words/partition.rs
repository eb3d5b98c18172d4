//! The radix pass over memory, with no counting pass and no scattered writes.
//!
//! Keys collect in a buffer for each bucket. A full buffer is written as a *batch* over keys that
//! have just been read, so are still in cache, and is linked to its bucket's previous batch. What
//! is left in the buffers at the end fills the end of the stripe exactly.

use std::cell::Cell;
use std::ops::Range;

use super::classify::{Classifier, Classify, MAX_BUCKETS};
use super::key::Key;
use super::local;
use crate::kernel::simd::{prefetch_ahead, prefetch_all, unroll};

/// The buffers of all buckets fill the arena.
const BATCH_BYTES: usize = 512;
const _: () = assert!(MAX_BUCKETS * BATCH_BYTES <= local::ARENA_BYTES);

/// The keys in a batch. A partition needs one link for each whole batch.
pub const fn batch_len<K>() -> usize {
    BATCH_BYTES / size_of::<K>()
}

/// Where a bucket's keys are in a stripe.
#[derive(Clone, Default)]
struct Chain {
    batch_count: usize,
    last_batch: usize,
    rest: Range<usize>,
}

/// One thread's share of the keys, partitioned.
pub struct Stripe<'a, K> {
    keys: &'a [K],
    links: &'a [u64],
    chains: Vec<Chain>,
}

impl<'a, K: Key> Stripe<'a, K> {
    /// Partitions the keys of `source`, or without one those of `keys`, into `keys`.
    pub fn partition(
        classifier: &Classifier<K>,
        source: Option<&mut [K]>,
        keys: &'a mut [K],
        links: &'a mut [u64],
    ) -> Self {
        let mut chains = vec![Chain::default(); classifier.bucket_count()];
        local::with_arena(|buffers| {
            let mut buffers = Buffers::new(buffers);
            let output = Cell::from_mut(&mut *keys).as_slice_of_cells();
            let input = source.map_or(output, |source| Cell::from_mut(source).as_slice_of_cells());
            let mut writer = Writer {
                output,
                links: &mut *links,
                chains: &mut chains,
                batch_count: 0,
            };
            match classifier {
                Classifier::Radix(radix) => buffers.pass(radix, input, &mut writer),
                Classifier::Curve(curve) => buffers.pass(curve, input, &mut writer),
                Classifier::Tree(tree) => buffers.pass(tree, input, &mut writer),
            }
            writer.finish(&buffers);
        });
        Self {
            keys,
            links,
            chains,
        }
    }

    /// The number of keys in `bucket`.
    pub fn len(&self, bucket: usize) -> usize {
        let chain = &self.chains[bucket];
        chain.batch_count * batch_len::<K>() + chain.rest.len()
    }

    /// Fills `place` with the keys of `bucket`.
    pub fn collect(&self, bucket: usize, place: &mut [K]) {
        /// Batches in flight from memory.
        const AHEAD: usize = 4;
        let chain = &self.chains[bucket];
        let batches = || {
            std::iter::successors(Some(chain.last_batch), |&batch| {
                self.links.get(batch).map(|&link| link as usize)
            })
            .take(chain.batch_count)
            .map(|batch| &self.keys[batch * batch_len::<K>()..][..batch_len::<K>()])
        };
        let mut ahead = batches();
        ahead.by_ref().take(AHEAD).for_each(prefetch_all);
        let (rest, whole) = place.split_at_mut(chain.rest.len());
        rest.copy_from_slice(&self.keys[chain.rest.clone()]);
        for (place, batch) in whole.chunks_exact_mut(batch_len::<K>()).zip(batches()) {
            prefetch_all(ahead.next().unwrap_or_default());
            place.copy_from_slice(batch);
        }
    }
}

/// A batch's worth of room for each bucket.
struct Buffers<'a, K> {
    keys: &'a mut [K],
    /// The next free place in each bucket's room.
    ends: [u32; MAX_BUCKETS],
}

impl<'a, K: Key> Buffers<'a, K> {
    fn new(arena: &'a mut [K]) -> Self {
        let ends = std::array::from_fn(|bucket| (bucket * batch_len::<K>()) as u32);
        Self {
            keys: &mut arena[..MAX_BUCKETS * batch_len::<K>()],
            ends,
        }
    }

    /// Passes all of `input` through the buffers.
    #[inline(never)]
    fn pass(&mut self, rule: &impl Classify<K>, input: &[Cell<K>], writer: &mut Writer<K>) {
        let (buffers, ends) = (&mut *self.keys, &mut self.ends);
        let mut push = |key: K, bucket: usize| {
            let place = ends[bucket] as usize;
            ends[bucket] += 1;
            // SAFETY: an end stays inside its bucket's room, as it is set back on leaving it.
            unsafe { *buffers.get_unchecked_mut(place) = key };
            if (place + 1).is_multiple_of(batch_len::<K>()) {
                ends[bucket] -= batch_len::<K>() as u32;
                writer.write_batch(bucket, buffers);
            }
        };
        let (groups, rest) = input.as_chunks::<8>();
        for group in groups {
            prefetch_ahead(group, 0);
            let buckets = rule.buckets(group.each_ref().map(Cell::get));
            unroll!(index in [0, 1, 2, 3, 4, 5, 6, 7] { push(group[index].get(), buckets[index]) });
        }
        for key in rest {
            push(key.get(), rule.bucket(key.get()));
        }
    }
}

/// Writes batches to a stripe, never beyond the keys that have been read.
struct Writer<'a, K> {
    output: &'a [Cell<K>],
    links: &'a mut [u64],
    chains: &'a mut [Chain],
    batch_count: usize,
}

impl<K: Key> Writer<'_, K> {
    #[cold]
    #[inline(never)]
    fn write_batch(&mut self, bucket: usize, buffers: &[K]) {
        self.write_at(
            self.batch_count * batch_len::<K>(),
            &buffers[bucket * batch_len::<K>()..][..batch_len::<K>()],
        );
        let chain = &mut self.chains[bucket];
        self.links[self.batch_count] = chain.last_batch as u64;
        chain.last_batch = self.batch_count;
        chain.batch_count += 1;
        self.batch_count += 1;
    }

    #[inline(always)]
    fn write_at(&self, start: usize, keys: &[K]) {
        for (place, &key) in self.output[start..][..keys.len()].iter().zip(keys) {
            place.set(key);
        }
    }

    fn finish(self, buffers: &Buffers<K>) {
        let mut start = self.batch_count * batch_len::<K>();
        for bucket in 0..self.chains.len() {
            let rest = &buffers.keys[bucket * batch_len::<K>()..buffers.ends[bucket] as usize];
            self.write_at(start, rest);
            self.chains[bucket].rest = start..start + rest.len();
            start += rest.len();
        }
    }
}
