//! A chunk that the threads have partitioned, a stripe each, into ascending ranges of keys.

use std::ops::Range;

use fearless_simd::Level;

use super::classify::Classifier;
use super::key::Key;
use super::partition::{Item, MAX_STRIPE_LEN, Stripe, index_len};
use super::{local, take};
use crate::simd::prefetch_all;
use crate::tasks;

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
        let mut shares = Vec::new();
        for items in items.chunks_mut(share.clamp(local::capacity::<T>(), MAX_STRIPE_LEN)) {
            let source = source.as_mut().map(|source| take(source, items.len()));
            let index = take(&mut index, index_len::<T>(items.len()));
            shares.push((source, items, index));
        }
        let stripes = tasks::map(shares, |(source, items, index)| {
            Stripe::partition(level, &classifier, key, source, items, index)
        });
        let mut lens = vec![0; classifier.bucket_count()];
        for stripe in &stripes {
            (0..)
                .zip(&mut lens)
                .for_each(|(bucket, len)| *len += stripe.len(bucket));
        }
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
        if place.len() <= local::capacity::<T>() {
            return gather(self.stripes.iter().flat_map(|it| it.pieces(bucket)), place);
        }
        let shares =
            (self.stripes.iter()).map(|stripe| (stripe, take(&mut place, stripe.len(bucket))));
        tasks::each(shares, |(stripe, share)| {
            gather(stripe.pieces(bucket), share)
        });
    }
}

/// Copies short, scattered `pieces` to `place`, end to end.
fn gather<'a, T: Item>(pieces: impl Iterator<Item = &'a [T]> + Clone, mut place: &mut [T]) {
    /// Pieces on their way from memory.
    const IN_FLIGHT: usize = 6;
    let mut ahead = pieces.clone();
    ahead.by_ref().take(IN_FLIGHT).for_each(prefetch_all);
    pieces.for_each(|piece| {
        prefetch_all(ahead.next().unwrap_or_default());
        take(&mut place, piece.len()).copy_from_slice(piece);
    });
}
