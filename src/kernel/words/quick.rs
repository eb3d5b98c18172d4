//! The steps of a vector quicksort, for keys too few or too clustered for a grid.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::key::{Bounds, Key};
use super::network::{self, DEPTH};

/// `N` random keys, in order.
#[inline(always)]
pub fn sample<K: Key, const N: usize>(keys: &[K], random: &mut fastrand::Rng) -> [K; N] {
    let mut sample = [keys[0]; N];
    for count in 0..N {
        // An insertion sort with no branch to mispredict.
        let mut key = keys[random.usize(..keys.len())];
        for other in &mut sample[..count] {
            (*other, key) = (key.min(*other), key.max(*other));
        }
        sample[count] = key;
    }
    sample
}

/// Keys parted around a pivot.
pub struct Split<'a, K> {
    /// The number of lesser keys, which are at the front of those given.
    pub lesser_count: usize,
    pivot: K,
    greater: &'a [K],
}

impl<'a, K: Key> Split<'a, K> {
    /// Splits `keys`, moving the greater ones to `spare`, which is at least as long.
    #[inline(always)]
    pub fn new<S: Simd, V: SimdInt<S, Element = K>>(
        simd: S,
        keys: &mut [K],
        pivot: K,
        spare: &'a mut [K],
    ) -> Self {
        let pivots = V::splat(simd, pivot);
        let (mut lesser, mut greater) = (0, 0);
        let whole = keys.len() - keys.len() % V::LEN;
        for start in (0..whole).step_by(V::LEN) {
            let vector = V::from_slice(simd, &keys[start..][..V::LEN]);
            let (below, above) = (vector.simd_lt(pivots), vector.simd_gt(pivots));
            vector
                .compress(below)
                .store_slice(&mut keys[lesser..][..V::LEN]);
            vector
                .compress(above)
                .store_slice(&mut spare[greater..][..V::LEN]);
            lesser += below.to_bitmask().count_ones() as usize;
            greater += above.to_bitmask().count_ones() as usize;
        }
        for index in whole..keys.len() {
            let key = keys[index];
            (keys[lesser], spare[greater]) = (key, key);
            lesser += usize::from(key < pivot);
            greater += usize::from(key > pivot);
        }
        Self {
            lesser_count: lesser,
            pivot,
            greater: &spare[..greater],
        }
    }

    /// Fills `place` with the copies of the pivot, then the greater keys, whose range it returns.
    #[inline(always)]
    pub fn write_rest(&self, place: &mut [K]) -> Range<usize> {
        let start = place.len() - self.greater.len();
        place[..start].fill(self.pivot);
        place[start..].copy_from_slice(self.greater);
        start..place.len()
    }
}

/// Sorts a `part` of `keys` that one network holds. The other keys are on the right side of it,
/// so those beside it serve as padding. All are within `bounds`.
#[inline(always)]
pub fn sort_few<S: Simd, V, L>(simd: S, keys: &mut [V::Element], part: Range<usize>, bounds: Bounds)
where
    V: SimdInt<S, Element: Key>,
    L: SimdBase<S, ByteVector = V::ByteVector>,
{
    if !bounds.fit_lanes::<V::Element>() {
        return keys[part].sort_unstable();
    }
    let row_count = part
        .len()
        .div_ceil(V::LEN)
        .next_power_of_two()
        .clamp(4, DEPTH);
    let len = row_count * V::LEN;
    let mut padded = Vec::new();
    let window = if let Some(last_start) = keys.len().checked_sub(len) {
        &mut keys[part.start.min(last_start)..][..len]
    } else {
        padded.extend_from_slice(keys);
        padded.resize(len, bounds.greatest());
        &mut padded
    };
    let offset = V::splat(simd, bounds.lane_offset());
    let rows = &mut [offset.bitcast::<L>(); DEPTH][..row_count];
    for (row, keys) in rows.iter_mut().zip(window.chunks_exact(V::LEN)) {
        *row = (V::from_slice(simd, keys) + offset).bitcast();
    }
    network::sort_all(rows);
    for (row, keys) in rows.iter().zip(window.chunks_exact_mut(V::LEN)) {
        (row.bitcast::<V>() - offset).store_slice(keys);
    }
    if let Some(sorted) = padded.get(..keys.len()) {
        keys.copy_from_slice(sorted);
    }
}
