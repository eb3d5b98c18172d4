//! Chooses the buckets of a partition from a sample. Buckets are ascending ranges of keys.

use fearless_simd::Level;

use super::key::{Bounds, Key};
use super::{grid, local};
use crate::simd::bit_width;

/// Each bucket has a cache line being written, so more of them make a slower partition. The most
/// is still faster than a further pass.
pub const MAX_BUCKETS: usize = 2048;

/// Sampled keys for each bucket.
const OVERSAMPLING: usize = 8;

/// Straight segments in a [`Curve`]: one for each binade of a double.
const SEGMENT_BITS: u32 = 12;

/// A rule that sends keys to buckets.
pub trait Classify<K: Key> {
    /// The bucket of `key`, which is below [`MAX_BUCKETS`].
    fn bucket(&self, key: K) -> usize;

    /// The buckets of several keys, so that the work on them overlaps.
    #[inline(always)]
    fn buckets<const N: usize>(&self, keys: [K; N]) -> [usize; N] {
        let mut buckets = [0; N];
        for (bucket, key) in buckets.iter_mut().zip(keys) {
            *bucket = self.bucket(key);
        }
        buckets
    }
}

/// Buckets of equal width. Keys beyond either end go to the bucket there.
pub struct Radix {
    least: u64,
    shift: u32,
    last: usize,
}

impl Radix {
    fn covering<K: Key>(sample: &[K], bits: u32) -> Self {
        let Bounds { least, span } = Bounds::of(sample);
        let shift = bit_width(span).saturating_sub(bits);
        Self {
            least,
            shift,
            last: (span >> shift) as usize,
        }
    }
}

impl<K: Key> Classify<K> for Radix {
    #[inline(always)]
    fn bucket(&self, key: K) -> usize {
        let (above, is_below) = key.widen().overflowing_sub(self.least);
        let bucket = (above >> self.shift) as usize;
        if is_below || bucket > self.last {
            std::hint::cold_path();
            return if is_below { 0 } else { self.last };
        }
        bucket
    }
}

/// Buckets of equal population where the density is smooth: a key's rank in the sample is
/// interpolated between the ranks at the ends of its segment.
pub struct Curve {
    bounds: Bounds,
    /// Moves a key's distance from the least to the top of 64 bits.
    shift: u32,
    ranks: Box<[u16; (1 << SEGMENT_BITS) + 1]>,
}

impl Curve {
    fn through<K: Key>(sample: &[K]) -> Self {
        let bounds = Bounds::of(sample);
        let shift = (bounds.span | 1).leading_zeros();
        let mut curve = Self {
            bounds,
            shift,
            ranks: Box::new([0; _]),
        };
        // Without one key of the sample, no rank reaches the bucket after the last.
        for &key in &sample[1..] {
            curve.ranks[curve.locate(key).0 + 1] += 1;
        }
        for segment in 1..curve.ranks.len() {
            curve.ranks[segment] += curve.ranks[segment - 1];
        }
        curve
    }

    /// A key's segment, and its place there as a fraction of 2^32.
    #[inline(always)]
    fn locate<K: Key>(&self, key: K) -> (usize, u32) {
        let mut above = key.widen().wrapping_sub(self.bounds.least);
        if above > self.bounds.span {
            std::hint::cold_path();
            above = if key.widen() < self.bounds.least {
                0
            } else {
                self.bounds.span
            };
        }
        let place = above << self.shift;
        (
            (place >> (64 - SEGMENT_BITS)) as usize,
            (place >> (32 - SEGMENT_BITS)) as u32,
        )
    }
}

impl<K: Key> Classify<K> for Curve {
    #[inline(always)]
    fn bucket(&self, key: K) -> usize {
        let (segment, fraction) = self.locate(key);
        let (start, end) = (
            u64::from(self.ranks[segment]),
            u64::from(self.ranks[segment + 1]),
        );
        (start + (((end - start) * u64::from(fraction)) >> 32)) as usize / OVERSAMPLING
    }
}

/// Buckets of equal population: a complete search tree of splitters, root at 1.
/// A key goes to the right of the splitters below it.
pub struct Tree<K> {
    nodes: Box<[K; MAX_BUCKETS]>,
    depth: u32,
}

impl<K: Key> Tree<K> {
    /// Splits at quantiles of the sorted `sample`. A key at two of them gets its own bucket.
    fn at_quantiles(sample: &[K]) -> Self {
        let mut splitters: Vec<K> = sample
            .iter()
            .copied()
            .step_by(OVERSAMPLING)
            .skip(1)
            .collect();
        for index in 1..splitters.len() {
            if splitters[index - 1] == splitters[index] {
                splitters[index - 1] = K::truncate(splitters[index].widen().saturating_sub(1));
            }
        }
        splitters.dedup();
        let depth = bit_width(splitters.len() as u64);
        let mut nodes = Box::new([K::truncate(u64::MAX); MAX_BUCKETS]);
        for (rank, splitter) in (1_usize..).zip(splitters) {
            nodes[((1 << depth) + rank) >> (rank.trailing_zeros() + 1)] = splitter;
        }
        Self { nodes, depth }
    }
}

impl<K: Key> Classify<K> for Tree<K> {
    fn bucket(&self, key: K) -> usize {
        self.buckets([key])[0]
    }

    #[inline(always)]
    fn buckets<const N: usize>(&self, keys: [K; N]) -> [usize; N] {
        let mut paths = [1; N];
        for _ in 0..self.depth {
            for (path, key) in paths.iter_mut().zip(keys) {
                *path = 2 * *path + usize::from(self.nodes[*path % MAX_BUCKETS] < key);
            }
        }
        for path in &mut paths {
            *path -= 1 << self.depth;
        }
        paths
    }
}

/// Sends keys to buckets, in one of three ways from the cheapest to the most general.
pub enum Classifier<K> {
    Radix(Radix),
    Curve(Curve),
    Tree(Tree<K>),
}

impl<K: Key> Classifier<K> {
    /// A classifier that parts `len` keys unless all are equal. The sample is random, so that no input
    /// is slow but by chance; the sorted result does not depend on it.
    pub fn for_keys(level: Level, len: usize, key_at: &dyn Fn(usize) -> K) -> Self {
        // Fewer buckets make a faster partition, and the few that overflow a grid are split cheaply.
        let full_grids = len / grid::capacity::<K>();
        Self::with_buckets(
            level,
            len,
            key_at,
            (full_grids * 5 / 4)
                .next_power_of_two()
                .clamp(64, MAX_BUCKETS),
        )
    }

    /// The same with at most this many buckets, a power of two.
    pub fn with_buckets(
        level: Level,
        len: usize,
        key_at: &dyn Fn(usize) -> K,
        buckets: usize,
    ) -> Self {
        let mut sample = vec![K::default(); buckets * OVERSAMPLING];
        local::sort(level, &mut sample, |stage, _| {
            let mut random = fastrand::Rng::new();
            stage.fill_with(|| key_at(random.usize(..len)));
        });
        if sample.first() == sample.last() {
            return Self::Tree(Tree::at_quantiles(&sample));
        }
        // The share of the keys that would need a further pass, were these their buckets.
        let crowd = (grid::capacity::<K>() * sample.len() / len).max(3 * OVERSAMPLING);
        let crowded = |bucket: &dyn Fn(K) -> usize| {
            let buckets = sample.chunk_by(|&a, &b| bucket(a) == bucket(b));
            let crowded = buckets.filter(|keys| keys.len() > crowd && keys.first() != keys.last());
            crowded.map(<[K]>::len).sum::<usize>() as f64 / sample.len() as f64
        };
        // A curve costs about a sixth of a further pass, and a tree two thirds.
        let radix = Radix::covering(&sample, buckets.ilog2());
        if crowded(&|key| radix.bucket(key)) < 0.15 {
            return Self::Radix(radix);
        }
        let curve = Curve::through(&sample);
        if crowded(&|key| curve.bucket(key)) < 0.5 {
            return Self::Curve(curve);
        }
        Self::Tree(Tree::at_quantiles(&sample))
    }

    /// The number of buckets, at most [`MAX_BUCKETS`].
    pub fn bucket_count(&self) -> usize {
        match self {
            Self::Radix(radix) => radix.last + 1,
            Self::Curve(curve) => usize::from(curve.ranks[1 << SEGMENT_BITS]) / OVERSAMPLING + 1,
            Self::Tree(tree) => 1 << tree.depth,
        }
    }
}
