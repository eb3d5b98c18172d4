//! Sorting networks on arrays of vectors of any lane count.

use fearless_simd::prelude::*;

use crate::simd::unroll;

/// The most vectors that a network sorts.
pub const DEPTH: usize = 16;

/// The bytes in the widest vector.
pub const MAX_VECTOR_BYTES: usize = 64;

/// For each number, the byte indices that differ from their own position by that number's bits.
const XORS: &[[u8; MAX_VECTOR_BYTES]; MAX_VECTOR_BYTES] = &{
    let mut table = [[0; MAX_VECTOR_BYTES]; MAX_VECTOR_BYTES];
    let mut cell = 0;
    while cell < MAX_VECTOR_BYTES * MAX_VECTOR_BYTES {
        let (bits, index) = (cell / MAX_VECTOR_BYTES, cell % MAX_VECTOR_BYTES);
        table[bits][index] = (index ^ bits) as u8;
        cell += 1;
    }
    table
};

/// Leaves it to the compiler whether to inline `$step`. It does where that is an instruction or
/// two; where vectors are emulated lane by lane, inlining a whole network takes it minutes.
macro_rules! step {
    ($vector:expr, $step:expr) => {
        $vector.token().vectorize(
            #[inline(always)]
            move || $step,
        )
    };
}

#[inline(always)]
fn order<S: Simd, V: SimdBase<S>>(rows: &mut [V], low: usize, high: usize) {
    let (a, b) = (rows[low], rows[high]);
    (rows[low], rows[high]) = step!(a, (a.min(b), a.max(b)));
}

#[inline(always)]
fn interleave<S: Simd, V: SimdBase<S>>(a: V, b: V) -> (V, V) {
    step!(a, a.interleave(b))
}

/// Sorts each lane down 4, 8 or 16 rows, with the fewest comparators known.
#[inline(always)]
pub fn sort_columns<S: Simd, V: SimdBase<S>>(rows: &mut [V]) {
    macro_rules! network {
        ($($low:literal $high:literal),*) => {{ $(order(rows, $low, $high);)* }};
    }
    match rows.len() {
        4 => network!(0 1, 2 3, 0 2, 1 3, 1 2),
        8 => network!(
            0 1, 2 3, 0 2, 1 3, 1 2, 4 5, 6 7, 4 6, 5 7, 5 6,
            0 4, 1 5, 2 6, 3 7, 2 4, 3 5, 1 2, 3 4, 5 6
        ),
        // Green's network: a hypercube, half by half to spare registers, then 28 comparators.
        16 => network!(
            0 1, 2 3, 4 5, 6 7, 0 2, 1 3, 4 6, 5 7, 0 4, 1 5, 2 6, 3 7,
            8 9, 10 11, 12 13, 14 15, 8 10, 9 11, 12 14, 13 15, 8 12, 9 13, 10 14, 11 15,
            0 8, 7 15, 1 9, 2 10, 3 11, 4 12, 5 13, 6 14,
            5 10, 6 9, 3 12, 13 14, 7 11, 1 2, 4 8,
            1 4, 7 13, 2 8, 11 14, 5 6, 9 10,
            2 4, 11 13, 3 8, 7 12, 6 8, 10 12, 3 5, 7 9,
            3 4, 5 6, 7 8, 9 10, 11 12, 6 7, 8 9
        ),
        count => unreachable!("no network has {count} inputs"),
    }
}

/// Transposes each square of `V::LEN` rows.
#[inline(always)]
pub fn transpose_squares<S: Simd, V: SimdBase<S>>(rows: &mut [V; DEPTH]) {
    unroll!(bit in [8, 4, 2, 1] {
        if bit < V::LEN {
            for pair in 0..DEPTH / 2 {
                let (low, high) = pair_across(bit, pair);
                (rows[low], rows[high]) = interleave(rows[low], rows[high]);
            }
        }
    });
}

/// Sorts all the lanes of 4, 8 or 16 rows as one sequence, row after row.
#[inline(always)]
pub fn sort_all<S: Simd, V: SimdBase<S>>(rows: &mut [V]) {
    sort_columns(rows);
    unroll!(columns in [2, 4, 8, 16] {
        if columns <= V::LEN {
            merge_columns(rows, columns);
        }
    });
    // The sequence now runs down the columns; perfect shuffles make it run along the rows.
    let half = rows.len() / 2;
    let mut upper = [rows[0]; DEPTH / 2];
    for _ in 0..rows.len().ilog2() {
        upper[..half].copy_from_slice(&rows[..half]);
        for row in 0..half {
            (rows[2 * row], rows[2 * row + 1]) = interleave(upper[row], rows[half + row]);
        }
    }
}

/// A bitonic merge of the two sorted halves of every group of `columns` neighbouring columns.
#[inline(always)]
fn merge_columns<S: Simd, V: SimdBase<S>>(rows: &mut [V], columns: usize) {
    let count = rows.len();
    for top in 0..count / 2 {
        let bottom = count - 1 - top;
        let (a, b) = (rows[top], rows[bottom]);
        rows[top] = order_lanes(a, b, columns);
        rows[bottom] = order_lanes(b, a, columns);
    }
    sort_bitonic_columns(rows);
}

/// Sorts rows whose lanes, read row after row, rise and then fall.
#[inline(always)]
pub fn sort_bitonic<S: Simd, V: SimdBase<S>>(rows: &mut [V]) {
    sort_bitonic_columns(rows);
    if size_of::<V>() < MAX_VECTOR_BYTES {
        for row in rows {
            *row = sort_bitonic_lanes(*row, V::LEN);
        }
        return;
    }
    // Where an interleave is one instruction, it lines up the lanes of two rows at once.
    for [low, high] in rows.as_chunks_mut().0 {
        let mut pair = [*low, *high];
        for _ in 0..V::LEN.ilog2() {
            pair = interleave(pair[0], pair[1]).into();
            order(&mut pair, 0, 1);
        }
        (*low, *high) = interleave(pair[0], pair[1]);
    }
}

/// The stages of a bitonic merge that compare whole rows.
#[inline(always)]
fn sort_bitonic_columns<S: Simd, V: SimdBase<S>>(rows: &mut [V]) {
    let count = rows.len();
    unroll!(bit in [8, 4, 2, 1] {
        if bit < count {
            for pair in 0..count / 2 {
                let (low, high) = pair_across(bit, pair);
                order(rows, low, high);
            }
        }
    });
}

/// The stages of a bitonic merge that cross lanes, for one `row`. The first compares it with the
/// mirror image of the `opposite` row.
#[inline(always)]
fn order_lanes<S: Simd, V: SimdBase<S>>(row: V, opposite: V, columns: usize) -> V {
    let row = pick(row, swap_lanes(opposite, columns - 1), columns / 2);
    sort_bitonic_lanes(row, columns / 2)
}

/// The stages of a bitonic merge inside each group of `lanes` neighbouring lanes.
#[inline(always)]
fn sort_bitonic_lanes<S: Simd, V: SimdBase<S>>(mut row: V, lanes: usize) -> V {
    unroll!(bit in [8, 4, 2, 1] {
        if bit < lanes {
            row = pick(row, swap_lanes(row, bit), bit);
        }
    });
    row
}

/// The lanes in reverse order.
#[inline(always)]
pub fn mirror<S: Simd, V: SimdBase<S>>(row: V) -> V {
    swap_lanes(row, V::LEN - 1)
}

/// Swaps the lanes whose indices differ in `bits`.
#[inline(always)]
fn swap_lanes<S: Simd, V: SimdBase<S>>(row: V, bits: usize) -> V {
    let indices = &XORS[bits * size_of::<V::Element>()][..V::ByteVector::LEN];
    let indices = V::ByteVector::from_slice(row.token(), indices);
    step!(row, row.swizzle_dyn(indices))
}

/// The greater of `a` and `b` in the lanes whose index has `bit`, and the lesser in the others.
#[inline(always)]
fn pick<S: Simd, V: SimdBase<S>>(a: V, b: V, bit: usize) -> V {
    let lanes = V::Mask::from_bitmask(
        a.token(),
        [0xaaaa, 0xcccc, 0xf0f0, 0xff00][bit.ilog2() as usize],
    );
    step!(a, lanes.select(a.max(b), a.min(b)))
}

/// Enumerates the pairs of indices that differ in `bit` alone.
#[inline(always)]
fn pair_across(bit: usize, pair: usize) -> (usize, usize) {
    let low = pair + (pair & !(bit - 1));
    (low, low + bit)
}

#[cfg(test)]
mod tests {
    use fearless_simd::{Fallback, f64x2, f64x4, f64x8, u32x4, u32x8, u32x16};

    use super::*;

    /// A network that sorts every sequence of zeros and ones sorts everything.
    fn check_columns<const N: usize>() {
        for bits in 0..1_u32 << N {
            let mut rows: [_; N] =
                std::array::from_fn(|row| u32x4::splat(Fallback::new(), bits >> row & 1));
            sort_columns(&mut rows);
            assert!(rows.is_sorted_by_key(|row| row[0]), "{bits:b}");
        }
    }

    #[test]
    fn column_networks_sort_every_input() {
        check_columns::<4>();
        check_columns::<8>();
        check_columns::<16>();
    }

    fn check_all<V: SimdBase<Fallback, Element: From<u16>>, const N: usize>() {
        let mut random = fastrand::Rng::with_seed(1);
        let flatten = |rows: &[V]| {
            rows.iter()
                .flat_map(|row| row.to_array())
                .collect::<Vec<_>>()
        };
        for greatest in 1..300 {
            let row = |_| V::from_fn(Fallback::new(), |_| random.u16(..=greatest).into());
            let mut rows: [V; N] = std::array::from_fn(row);
            let mut expected = flatten(&rows);
            expected.sort_by(|a, b| a.partial_cmp(b).unwrap());
            sort_all(&mut rows);
            assert_eq!(flatten(&rows), expected);
        }
    }

    #[test]
    fn whole_networks_sort_at_every_lane_count() {
        check_all::<f64x2<_>, 16>();
        check_all::<f64x4<_>, 8>();
        check_all::<f64x8<_>, 4>();
        check_all::<u32x8<_>, 16>();
        check_all::<u32x16<_>, 4>();
    }
}
