//! A chunk that the threads have partitioned, a stripe each, into ascending ranges of keys.

use std::ops::Range;

use fearless_simd::Level;
use rayon::prelude::*;

use super::classify::Classifier;
use super::key::Key;
use super::partition::{Item, MAX_STRIPE_LEN, Stripe, index_len};
use super::{local, take};

/// The buckets of a chunk. Each keeps its items in the order that they came in.
pub struct Buckets<'a, T> {
    stripes: Vec<Stripe<'a, T>>,
    /// The number of items in each.
    pub lens: Vec<usize>,
}

impl<'a, T: Item> Buckets<'a, T> {
    /// Partitions the items of `source`, or without one those of `items`, into `items`.
    pub fn new<K: Key>(
        level: Level,
        key: impl Fn(T) -> K + Copy + Sync,
        mut source: Option<&mut [T]>,
        items: &'a mut [T],
        mut index: &'a mut [u32],
    ) -> Self {
        let unsorted = source.as_deref().unwrap_or(items);
        let classifier = Classifier::for_keys(level, items.len(), &|at| key(unsorted[at]));
        let share = items.len().div_ceil(rayon::current_num_threads());
        let mut tasks = Vec::new();
        for items in items.chunks_mut(share.clamp(local::capacity::<T>(), MAX_STRIPE_LEN)) {
            let source = source.as_mut().map(|source| take(source, items.len()));
            let index = take(&mut index, index_len::<T>(items.len()));
            tasks.push((source, items, index));
        }
        let stripes: Vec<_> = tasks
            .into_par_iter()
            .map(|(source, items, index)| {
                Stripe::partition(level, &classifier, key, source, items, index)
            })
            .collect();
        let len = |bucket| stripes.iter().map(|stripe| stripe.len(bucket)).sum();
        let lens = (0..classifier.bucket_count()).map(len).collect();
        Self { stripes, lens }
    }

    /// Every bucket.
    pub fn all(&self) -> Range<usize> {
        0..self.lens.len()
    }

    /// The number of items in some buckets.
    pub fn len(&self, buckets: Range<usize>) -> usize {
        self.lens[buckets].iter().sum()
    }

    /// Groups the buckets into slabs of about `slab_len` items. `None` if one would have over half
    /// of the items, as then it and its spare would not fit where the chunk does.
    pub fn slabs(&self, slab_len: usize) -> Option<Vec<Range<usize>>> {
        let (mut slabs, mut start, mut len) = (Vec::new(), 0, 0);
        for (bucket, &bucket_len) in self.lens.iter().enumerate() {
            if len > 0 && len + bucket_len > slab_len {
                slabs.push(start..bucket);
                (start, len) = (bucket, 0);
            }
            len += bucket_len;
        }
        slabs.extend((len > 0).then_some(start..self.lens.len()));
        let half = self.len(self.all()) / 2;
        let fit = slabs.iter().all(|slab| self.len(slab.clone()) <= half);
        fit.then_some(slabs)
    }

    /// Divides `room` among some buckets.
    pub fn places<'b>(
        &self,
        buckets: Range<usize>,
        mut room: &'b mut [T],
    ) -> Vec<(usize, &'b mut [T])> {
        buckets
            .map(|bucket| (bucket, take(&mut room, self.lens[bucket])))
            .collect()
    }

    /// Fills `place` with the items of `bucket`: on this thread alone if they fit its cache.
    pub fn collect(&self, bucket: usize, mut place: &mut [T]) {
        let is_small = place.len() <= local::capacity::<T>();
        let shares = self
            .stripes
            .iter()
            .map(|stripe| (stripe, take(&mut place, stripe.len(bucket))));
        let collect = |(stripe, share): (&Stripe<T>, _)| stripe.collect(bucket, share);
        if is_small {
            shares.for_each(collect);
        } else {
            shares.collect::<Vec<_>>().into_par_iter().for_each(collect);
        }
    }
}
