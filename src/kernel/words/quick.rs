//! The steps of a vector quicksort, for keys too few, too many or too clustered for a grid.

use std::hint::select_unpredictable;

use fearless_simd::prelude::*;

use super::key::{Bounds, Key};
use super::network::{self, DEPTH};
use crate::simd::Word;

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

/// The keys on one side of a pivot.
pub struct Side {
    pub len: usize,
    /// Their bounds, if there are any keys.
    pub bounds: Bounds,
}

/// Moves the `keys` below `pivot` to the front of `parted`, and those above it to the back. What
/// lies between is left for the copies of the pivot.
#[inline(always)]
pub fn split<S: Simd, V: SimdInt<S, Element: Key>>(
    simd: S,
    keys: &[V::Element],
    bounds: Bounds,
    pivot: V::Element,
    parted: &mut [V::Element],
) -> [Side; 2] {
    let (least, greatest) = (bounds.least(), bounds.greatest());
    let [pivots, mut tops, mut bottoms] = [pivot, least, greatest].map(|key| V::splat(simd, key));
    let (mut front, mut back) = (0, keys.len());
    // Whole vectors are stored at both ends, so those must stay two vectors apart.
    let (vectors, rest) = keys.split_at(keys.len().saturating_sub(V::LEN) / V::LEN * V::LEN);
    for vector in vectors.chunks_exact(V::LEN) {
        let vector = V::from_slice(simd, vector);
        let (below, above) = (vector.simd_lt(pivots), vector.simd_gt(pivots));
        let (lesser, greater) = (vector.compress(below), vector.compress(above).reverse());
        lesser.store_slice(&mut parted[front..][..V::LEN]);
        greater.store_slice(&mut parted[back - V::LEN..][..V::LEN]);
        front += below.to_bitmask().count_ones() as usize;
        back -= above.to_bitmask().count_ones() as usize;
        tops = below.select(tops.max(vector), tops);
        bottoms = above.select(bottoms.min(vector), bottoms);
    }
    let (mut top, mut bottom) = (tops.reduce_max(), bottoms.reduce_min());
    for &key in rest {
        (parted[front], parted[back - 1]) = (key, key);
        front += usize::from(key < pivot);
        back -= usize::from(key > pivot);
        top = top.max(select_unpredictable(key < pivot, key, least));
        bottom = bottom.min(select_unpredictable(key > pivot, key, greatest));
    }
    [
        (front, [least, top]),
        (keys.len() - back, [bottom, greatest]),
    ]
    .map(|(len, ends)| Side {
        len,
        bounds: Bounds::of(&ends),
    })
}

/// Sorts the first `len` of `keys`, which one network holds, and clobbers the rest of its rows.
/// Their `bounds` fit lanes.
#[inline(always)]
pub fn sort_few<S: Simd, V, L>(simd: S, keys: &mut [V::Element], len: usize, bounds: Bounds)
where
    V: SimdInt<S, Element: Key>,
    L: SimdBase<S, ByteVector = V::ByteVector>,
{
    let offset = V::splat(simd, bounds.lane_offset());
    let padding = V::splat(simd, bounds.greatest()) + offset;
    let lanes = V::from_fn(simd, |lane| Word::truncate(lane as u64));
    macro_rules! in_rows {
        ($count:expr) => {{
            let mut rows = [padding.bitcast::<L>(); $count];
            let keys = &mut keys[..$count * V::LEN];
            for (index, row) in rows.iter_mut().enumerate() {
                let start = index * V::LEN;
                let is_key = lanes.simd_lt(V::splat(
                    simd,
                    Word::truncate(len.saturating_sub(start) as u64),
                ));
                let vector = V::from_slice(simd, &keys[start..][..V::LEN]) + offset;
                *row = is_key.select(vector, padding).bitcast();
            }
            network::sort_all(&mut rows);
            for (row, keys) in rows.iter().zip(keys.chunks_exact_mut(V::LEN)) {
                (row.bitcast::<V>() - offset).store_slice(keys);
            }
        }};
    }
    match len.div_ceil(V::LEN) {
        ..=4 => in_rows!(4),
        5..=8 => in_rows!(8),
        _ => in_rows!(DEPTH),
    }
}
