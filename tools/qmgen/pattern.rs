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

    /// Fills `tile` with the quantiles from position `start` on. Slow functions get a pass of their
    /// own, so that the calls for several keys overlap.
    pub fn fill(&self, start: u64, tile: &mut [u64]) {
        let Self {
            first,
            second,
            spacing,
            ..
        } = *self;
        let mut tile = Tile { start, words: tile };
        let sorted = |at: u64| {
            at * spacing + ((u128::from(first.at(at)) * u128::from(spacing)) >> 64) as u64
        };
        // A float leaves the low bits zero, which would flatter a codec.
        let scale =
            |at, fraction: f64| (fraction * u64::MAX as f64) as u64 ^ (first.at(at) & 0xfff);
        match self.pattern {
            Pattern::Uniform => tile.set(|at| first.at(at)),
            Pattern::Sorted => tile.set(sorted),
            Pattern::NearlySorted => tile.set(|at| match second.at(at) % DISORDER_ONE_IN {
                0 => first.at(at),
                _ => sorted(at),
            }),
            Pattern::Reversed => tile.set(|at| !sorted(at)),
            Pattern::Equal => tile.set(|_| second.at(0)),
            Pattern::FewUnique => tile.set(|at| second.at(first.at(at) % FEW_KEYS)),
            Pattern::Zipf => {
                tile.draw(first, |fraction| libm::exp2(ZIPF_KEY_BITS * fraction));
                tile.finish(|_, rank| second.at(rank as u64));
            }
            Pattern::Normal => {
                let mut cosines = vec![0; tile.words.len()];
                Tile {
                    start,
                    words: &mut cosines,
                }
                .draw(second, |fraction| libm::cos(TAU * fraction));
                tile.draw(first, libm::log);
                tile.finish(|at, log| {
                    let cosine = f64::from_bits(cosines[(at - start) as usize]);
                    scale(at, 0.5 + (-2.0 * log).sqrt() * cosine / 16.0)
                });
            }
            Pattern::Exponential => {
                tile.draw(first, libm::log);
                tile.finish(|at, log| scale(at, -log / 64.0));
            }
            Pattern::Staggered => tile.set(|at| {
                let stripe = (u128::from(at) << 8) / u128::from(self.record_count);
                (stripe as u64 ^ STAGGER) << 56 | first.at(at) >> 8
            }),
        }
    }
}

/// A word for each position from `start` on.
struct Tile<'a> {
    start: u64,
    words: &'a mut [u64],
}

impl Tile<'_> {
    fn set(&mut self, word_at: impl Fn(u64) -> u64) {
        self.finish(|at, _| word_at(at));
    }

    /// Holds what `function` makes of a random fraction for each position.
    fn draw(&mut self, random: Random, function: impl Fn(f64) -> f64) {
        self.set(|at| random.fraction_at(at).to_bits());
        self.finish(|_, fraction| function(fraction).to_bits());
    }

    /// Replaces the number held for each position with a word.
    fn finish(&mut self, word_at: impl Fn(u64, f64) -> u64) {
        for (word, at) in self.words.iter_mut().zip(self.start..) {
            *word = word_at(at, f64::from_bits(*word));
        }
    }
}
