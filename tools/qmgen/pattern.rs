//! Where each record's key lies in the range of keys.
//!
//! Everything is a function of the seed and a position, so any thread of any rank can compute any
//! part. `libm` gives the same bits on every node, which the system's library need not.

use std::f64::consts::TAU;

use crate::args::Pattern;

const FEW_KEYS: u64 = 16;
const ZIPF_KEY_BITS: f64 = 24.0;
const DISORDER_ONE_IN: u64 = 100;

/// Flips every other bit of a stripe's number. That moves each half, quarter and eighth of the
/// file as a whole, so the piece of a rank gets one range of keys, and not its own.
const STAGGER: u64 = 0xaa;

/// SplitMix64, whose nth number needs none before it.
#[derive(Clone, Copy)]
pub struct Random(pub u64);

impl Random {
    #[inline]
    pub fn at(self, index: u64) -> u64 {
        let step = index.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let z = self.0.wrapping_add(step);
        let z = (z ^ z >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let z = (z ^ z >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        z ^ z >> 31
    }

    /// An independent generator.
    pub fn fork(self, index: u64) -> Self {
        Self(self.at(index))
    }

    /// Above 0, and at most 1.
    fn fraction_at(self, index: u64) -> f64 {
        ((self.at(index) >> 11) + 1) as f64 / (1u64 << 53) as f64
    }
}

/// The keys of a file, each as a quantile: 0 is the least key and `u64::MAX` the largest.
pub struct Quantiles {
    pattern: Pattern,
    record_count: u64,
    /// Between sorted keys.
    spacing: u64,
    first: Random,
    second: Random,
}

impl Quantiles {
    pub fn new(pattern: Pattern, record_count: u64, random: Random) -> Self {
        Self {
            pattern,
            record_count,
            spacing: u64::MAX / record_count.max(1),
            first: random.fork(0),
            second: random.fork(1),
        }
    }

    #[inline]
    pub fn at(&self, position: u64) -> u64 {
        let Self { first, second, .. } = *self;
        let uniform = first.at(position);
        let jitter = ((u128::from(uniform) * u128::from(self.spacing)) >> 64) as u64;
        let sorted = position * self.spacing + jitter;
        // A float leaves the low bits zero, which would flatter a codec.
        let scale = |fraction: f64| (fraction * u64::MAX as f64) as u64 ^ (uniform & 0xfff);
        match self.pattern {
            Pattern::Uniform => uniform,
            Pattern::NearlySorted if second.at(position).is_multiple_of(DISORDER_ONE_IN) => uniform,
            Pattern::Sorted | Pattern::NearlySorted => sorted,
            Pattern::Reversed => !sorted,
            Pattern::Equal => second.at(0),
            Pattern::FewUnique => second.at(uniform % FEW_KEYS),
            Pattern::Zipf => {
                second.at(libm::exp2(ZIPF_KEY_BITS * first.fraction_at(position)) as u64)
            }
            Pattern::Normal => {
                let radius = libm::sqrt(-2.0 * libm::log(first.fraction_at(position)));
                scale(0.5 + radius * libm::cos(TAU * second.fraction_at(position)) / 16.0)
            }
            Pattern::Exponential => scale(-libm::log(first.fraction_at(position)) / 64.0),
            Pattern::Staggered => {
                let stripe = (u128::from(position) << 8) / u128::from(self.record_count);
                (stripe as u64 ^ STAGGER) << 56 | uniform >> 8
            }
        }
    }
}
