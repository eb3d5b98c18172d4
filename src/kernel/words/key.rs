//! The words that radix passes sort, and how they become lanes that are quick to compare.

use fearless_simd::prelude::*;

use crate::simd::Word;

/// `u32` or `u64`.
pub trait Key: Word {
    /// The machine's vector of these.
    type Keys<S: Simd>: SimdInt<S, Element = Self, ByteVector = S::u8s>;
    /// The vector whose `min` and `max` the networks use.
    type Lanes<S: Simd>: SimdBase<S, ByteVector = S::u8s>;
    /// The bits of the least lane.
    const LEAST_LANE: u64;
    /// The bits of the greatest lane.
    const GREATEST_LANE: u64;
}

impl Key for u32 {
    type Keys<S: Simd> = S::u32s;
    type Lanes<S: Simd> = S::u32s;
    const LEAST_LANE: u64 = 0;
    const GREATEST_LANE: u64 = u32::MAX as u64;
}

/// AVX2 and NEON have no 64-bit integer `min`. Positive normal doubles order as their bits do, and
/// no floating-point mode alters them.
impl Key for u64 {
    type Keys<S: Simd> = S::u64s;
    type Lanes<S: Simd> = S::f64s;
    const LEAST_LANE: u64 = f64::MIN_POSITIVE.to_bits();
    const GREATEST_LANE: u64 = f64::MAX.to_bits();
}

/// The least of some keys, and how far above it the greatest is.
#[derive(Clone, Copy)]
pub struct Bounds {
    pub least: u64,
    pub span: u64,
}

impl Bounds {
    /// The bounds of one key or more.
    #[inline(always)]
    pub fn of<K: Word>(keys: &[K]) -> Self {
        let (mut least, mut greatest) = (keys[0], keys[0]);
        for &key in keys {
            (least, greatest) = (least.min(key), greatest.max(key));
        }
        Self {
            least: least.widen(),
            span: (greatest - least).widen(),
        }
    }

    #[inline(always)]
    pub fn least<K: Key>(self) -> K {
        K::truncate(self.least)
    }

    #[inline(always)]
    pub fn greatest<K: Key>(self) -> K {
        K::truncate(self.least + self.span)
    }

    /// Whether there is a lane for every key within the bounds.
    #[inline(always)]
    pub fn fit_lanes<K: Key>(self) -> bool {
        self.span <= K::GREATEST_LANE - K::LEAST_LANE
    }

    /// What to add to a key, wrapping, to make it a lane.
    #[inline(always)]
    pub fn lane_offset<K: Key>(self) -> K {
        K::truncate(K::LEAST_LANE.wrapping_sub(self.least))
    }
}
