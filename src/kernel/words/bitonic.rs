//! Merges two sorted sequences of lanes, with no branch that depends on a key.
//!
//! Each sequence is followed by [`padding`] copies of the greatest lane. A key may equal those:
//! the two are then the same bits, so either will do.

use fearless_simd::Level;
use fearless_simd::prelude::*;

use super::key::Key;
use super::network::{self, MAX_VECTOR_BYTES};
use crate::simd::dispatch;

/// Vectors in a step. Those of two steps take half of AVX2's registers, and leave room to sort.
const STEP_ROWS: usize = 4;

/// The keys in a step of the widest vectors.
pub const fn padding<K>() -> usize {
    STEP_ROWS * MAX_VECTOR_BYTES / size_of::<K>()
}

/// Pads the `len` lanes at the front of `lanes`, and returns their padded length.
pub fn pad<K: Key>(lanes: &mut [K], len: usize) -> usize {
    lanes[len..][..padding::<K>()].fill(K::truncate(K::GREATEST_LANE));
    len + padding::<K>()
}

/// Merges two padded sequences into `merged`, and takes `offset` from each lane.
#[inline(never)]
pub fn merge<K: Key>(level: Level, inputs: [&[K]; 2], offset: K, merged: &mut [K]) {
    #[inline(always)]
    fn native<S: Simd, K: Key>(simd: S, inputs: Inputs<K>, offset: K, merged: &mut [K]) {
        inputs.merge::<S, K::Keys<S>, K::Lanes<S>>(SimdBase::splat(simd, offset), merged);
    }
    let [first, second] = inputs;
    dispatch!(level, simd => native(simd, Inputs { first, second }, offset, merged));
}

/// What is left of the two sequences, with their padding.
#[derive(Clone, Copy)]
struct Inputs<'a, K> {
    first: &'a [K],
    second: &'a [K],
}

impl<K: Key> Inputs<'_, K> {
    /// A step cannot start until the one before has counted its keys, so the two halves of the
    /// output take turns.
    #[inline(always)]
    fn merge<S: Simd, V, L>(mut self, offset: V, merged: &mut [K])
    where
        V: SimdInt<S, Element = K>,
        L: SimdBase<S, ByteVector = V::ByteVector>,
    {
        let (simd, step_len) = (offset.token(), STEP_ROWS * V::LEN);
        let half = merged.len() / (2 * step_len) * step_len;
        let (halves, rest) = merged.split_at_mut(2 * half);
        let (lower, upper) = halves.split_at_mut(half);
        let mut later = self.after(half);
        for (lower, upper) in lower
            .chunks_exact_mut(step_len)
            .zip(upper.chunks_exact_mut(step_len))
        {
            let rows = (self.step::<S, V, L>(simd), later.step::<S, V, L>(simd));
            store_sorted(rows.0, offset, lower);
            store_sorted(rows.1, offset, upper);
        }
        for place in rest.chunks_mut(step_len) {
            let mut keys = [K::default(); padding::<u32>()];
            store_sorted(later.step::<S, V, L>(simd), offset, &mut keys);
            place.copy_from_slice(&keys[..place.len()]);
        }
    }

    /// Takes the next keys, in an order that rises and then falls: they are the lesser of each pair
    /// when the front of `first` is set against the mirror image of the front of `second`.
    #[inline(always)]
    fn step<S: Simd, V, L>(&mut self, simd: S) -> [L; STEP_ROWS]
    where
        V: SimdInt<S, Element = K>,
        L: SimdBase<S, ByteVector = V::ByteVector>,
    {
        let len = STEP_ROWS * V::LEN;
        let (first, second) = (&self.first[..len], &self.second[..len]);
        let mut rows = [V::splat(simd, K::default()).bitcast::<L>(); STEP_ROWS];
        let mut from_first = 0;
        for (index, row) in rows.iter_mut().enumerate() {
            let (start, end) = (index * V::LEN, (index + 1) * V::LEN);
            let a: L = V::from_slice(simd, &first[start..end]).bitcast();
            let b: L = V::from_slice(simd, &second[len - end..len - start]).bitcast();
            let b = network::mirror(b);
            from_first += a.simd_le(b).to_bitmask().count_ones() as usize;
            *row = a.min(b);
        }
        // The padding of `first` wins its ties, but must not be used up.
        self.first = &self.first[from_first.min(self.first.len() - len)..];
        self.second = &self.second[len - from_first..];
        rows
    }

    /// What is left after the least `count` keys.
    #[inline(always)]
    fn after(self, count: usize) -> Self {
        let mut low = count.saturating_sub(self.second.len() - padding::<K>());
        let mut high = count.min(self.first.len() - padding::<K>());
        while low < high {
            let middle = low.midpoint(high);
            let is_taken = self.first[middle] <= self.second[count - middle - 1];
            (low, high) =
                std::hint::select_unpredictable(is_taken, (middle + 1, high), (low, middle));
        }
        Self {
            first: &self.first[low..],
            second: &self.second[count - low..],
        }
    }
}

#[inline(always)]
fn store_sorted<S: Simd, V, L>(mut rows: [L; STEP_ROWS], offset: V, place: &mut [V::Element])
where
    V: SimdInt<S>,
    L: SimdBase<S, ByteVector = V::ByteVector>,
{
    network::sort_bitonic(&mut rows);
    for (index, row) in rows.iter().enumerate() {
        (row.bitcast::<V>() - offset).store_slice(&mut place[index * V::LEN..][..V::LEN]);
    }
}

#[cfg(test)]
mod tests {
    use fearless_simd::{Fallback, f64x8, u32x16, u64x8};

    use super::*;
    use crate::simd::back_ends;

    /// Every pair of lengths to beyond three of the longest steps. The greatest lane ties with the
    /// padding, so the keys are a few, some or very many values up to it.
    fn check<K: Key>(name: &str, merge: impl Fn([&[K]; 2], &mut [K])) {
        let mut random = fastrand::Rng::with_seed(1);
        let lens = 0..=3 * padding::<K>() + 1;
        for lens in lens.clone().flat_map(|a| lens.clone().map(move |b| [a, b])) {
            let spans = [0, 2, 100, K::GREATEST_LANE - K::LEAST_LANE];
            let inputs = lens.map(|len| {
                let span = spans[random.usize(..spans.len())];
                let lane = |_| K::truncate(K::GREATEST_LANE - random.u64(..=span));
                let mut lanes: Vec<_> = (0..len + padding::<K>()).map(lane).collect();
                lanes[..len].sort_unstable();
                pad(&mut lanes, len);
                lanes
            });
            let mut expected = [&inputs[0][..lens[0]], &inputs[1][..lens[1]]].concat();
            expected.sort();
            let mut merged = vec![K::default(); expected.len()];
            merge([&inputs[0], &inputs[1]], &mut merged);
            assert!(merged == expected, "{name} merges {lens:?} keys");
        }
    }

    #[test]
    fn merges_every_pair_of_lengths() {
        for (name, level) in back_ends() {
            check::<u32>(name, |inputs, merged| merge(level, inputs, 0, merged));
            check::<u64>(name, |inputs, merged| merge(level, inputs, 0, merged));
        }
    }

    /// Runs the code for AVX-512's lane counts on machines that lack it.
    #[test]
    fn merges_in_512_bit_vectors() {
        let simd = Fallback::new();
        check("u32x16", |[first, second], merged| {
            Inputs { first, second }.merge::<_, _, u32x16<_>>(u32x16::splat(simd, 0), merged);
        });
        check("u64x8", |[first, second], merged| {
            Inputs { first, second }.merge::<_, _, f64x8<_>>(u64x8::splat(simd, 0), merged);
        });
    }
}
