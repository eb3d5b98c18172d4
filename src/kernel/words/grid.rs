//! The last radix pass, fused with the networks.
//!
//! Keys drop into the columns of a grid by value, with no counting pass. One network then sorts a
//! vector's width of columns at once, with no shuffle but the transposition on the way out. Keys
//! that find their column full are put beside it, and that range is left for another pass.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::key::{Bounds, Key};
use super::network::{self, DEPTH};
use crate::simd::{LINE_BYTES, prefetch, prefetch_ahead, unroll};

/// Fuller columns waste fewer comparators on padding; at 9 of 16, one in a hundred overflows.
const MEAN_FILL: usize = 9;

/// Keeps the grid in L2. Columns fill at much the same pace, so the rows in use are mostly in L1.
const ROW_BYTES: usize = 16 << 10;

/// The slack keeps a column's cells out of each other's cache sets.
const STRIDE_BYTES: usize = ROW_BYTES + 5 * LINE_BYTES;

/// The size of the cells, with one more that is written but never read.
pub const CELLS_BYTES: usize = DEPTH * STRIDE_BYTES + size_of::<u64>();

/// Keys that are read as eight interleaved streams.
const TILE_LEN: usize = 8 * 40;

/// The most keys that a pass takes.
pub const fn capacity<K>() -> usize {
    ROW_BYTES / size_of::<K>() * MEAN_FILL
}

/// Whether, going by a sorted `sample`, many of the keys would fall into a few columns.
#[inline(always)]
pub fn would_crowd<K: Key>(key_count: usize, bounds: Bounds, sample: &[K]) -> bool {
    let column_span = bounds.span / key_count as u64 * MEAN_FILL as u64;
    let close = sample
        .windows(2)
        .filter(|pair| (pair[1] - pair[0]).widen() <= column_span);
    close.count() > sample.len() / 3
}

/// Sends keys to columns, in order.
#[derive(Clone, Copy)]
struct Scale {
    least: u64,
    factor: u64,
}

impl Scale {
    #[inline(always)]
    fn new(bounds: Bounds, columns: usize) -> Self {
        let factor = (((columns as u128) << 64) - 1) / (u128::from(bounds.span) + 1);
        Self {
            least: bounds.least,
            factor: factor as u64,
        }
    }

    #[inline(always)]
    fn column<K: Key>(self, key: K) -> usize {
        ((u128::from(key.widen() - self.least) * u128::from(self.factor)) >> 64) as usize
    }
}

/// The working memory of a pass.
pub struct Grid<'a, K> {
    pub cells: &'a mut [K],
    /// For each column, its number of keys times the stride: the start of its first free row.
    pub fills: &'a mut [u32],
}

impl<K: Key> Grid<'_, K> {
    const STRIDE: usize = STRIDE_BYTES / size_of::<K>();
    const END: usize = DEPTH * Self::STRIDE;

    /// Moves `keys` to `sorted`, in order but for the ranges that it adds to `unsorted`.
    ///
    /// `bounds` are those of the keys, fit lanes, and span more values than there are columns.
    #[inline(always)]
    pub fn sort<S: Simd, V, L>(
        &mut self,
        simd: S,
        keys: &mut [K],
        bounds: Bounds,
        sorted: &mut [K],
        unsorted: &mut Vec<Range<usize>>,
    ) where
        V: SimdInt<S, Element = K>,
        L: SimdBase<S, ByteVector = V::ByteVector>,
    {
        let columns = keys.len().div_ceil(MEAN_FILL).next_multiple_of(V::LEN);
        let scale = Scale::new(bounds, columns);
        // Copies of the greatest key pad the columns: they sort last, and are then overwritten.
        for row in self.cells.chunks_exact_mut(Self::STRIDE).take(DEPTH).rev() {
            row[..columns].fill(bounds.greatest());
        }
        let spilled = self.drop_in(simd, keys, scale, columns, sorted);
        let spilled = &mut keys[..spilled];
        spilled.copy_from_slice(&sorted[..spilled.len()]);

        let offset = V::splat(simd, bounds.lane_offset());
        let mut start = 0;
        for first in (0..columns).step_by(V::LEN) {
            let rows = self.sort_columns::<S, V, L>(simd, first, offset);
            for line in 0..=V::LEN * MEAN_FILL * size_of::<K>() / LINE_BYTES {
                prefetch_ahead(sorted.as_ptr().wrapping_add(start), line);
            }
            for (lane, fill) in self.fills[first..][..V::LEN].iter_mut().enumerate() {
                let end = start + (*fill / Self::STRIDE as u32) as usize;
                store_column(&rows, lane, &mut sorted[start..]);
                if end > start + DEPTH {
                    std::hint::cold_path();
                    unsorted.push(start..end);
                    // From here on the counter is the place for the column's next spilled key.
                    *fill = (start + DEPTH) as u32;
                }
                start = end;
            }
        }
        self.place_spilled(spilled, scale, sorted);
    }

    /// Fills the columns. Writes the keys that overflow to `spilled`, and returns their number.
    #[inline(never)]
    fn drop_in<S: Simd>(
        &mut self,
        simd: S,
        keys: &[K],
        scale: Scale,
        columns: usize,
        spilled: &mut [K],
    ) -> usize {
        // It has no vectors, but gains from the scalar instructions that come with them.
        simd.vectorize(
            #[inline(always)]
            || self.fill_columns(keys, scale, columns, spilled),
        )
    }

    #[inline(always)]
    fn fill_columns(
        &mut self,
        keys: &[K],
        scale: Scale,
        columns: usize,
        spilled: &mut [K],
    ) -> usize {
        assert!(columns <= Self::STRIDE);
        let cells = &mut self.cells[..=Self::END];
        let fills = &mut self.fills[..columns];
        fills.fill(0);
        let mut spilled_count = 0;
        let mut is_clustered = false;
        for tile in keys.chunks(TILE_LEN) {
            let before = spilled_count;
            let first_cell = cells.as_ptr();
            let claim = |key: K| {
                let column = scale.column(key);
                let cell = fills[column] as usize + column;
                fills[column] += Self::STRIDE as u32;
                prefetch(first_cell.wrapping_add(cell));
                cell
            };
            if is_clustered {
                visit_spaced(
                    tile,
                    claim,
                    #[inline(always)]
                    |key, cell| {
                        cells[cell.min(Self::END)] = key;
                        spilled[spilled_count] = key;
                        spilled_count += usize::from(cell >= Self::END);
                    },
                );
            } else {
                visit_spaced(
                    tile,
                    claim,
                    #[inline(always)]
                    |key, cell| {
                        if cell < Self::END {
                            cells[cell] = key;
                        } else {
                            std::hint::cold_path();
                            spilled[spilled_count] = key;
                            spilled_count += 1;
                        }
                    },
                );
            }
            // Beyond this share, mispredicted spills cost more than storing every key twice.
            is_clustered = spilled_count - before > TILE_LEN / 20;
        }
        spilled_count
    }

    #[inline(never)]
    fn place_spilled(&mut self, spilled: &[K], scale: Scale, sorted: &mut [K]) {
        let places = &mut *self.fills;
        for tile in spilled.chunks(TILE_LEN) {
            let claim = |key| {
                let place = &mut places[scale.column(key)];
                *place += 1;
                *place as usize - 1
            };
            visit_spaced(tile, claim, |key, index| sorted[index] = key);
        }
    }

    /// Sorts a vector's width of columns from `first` on, and transposes them square by square.
    #[inline(always)]
    fn sort_columns<S: Simd, V, L>(&self, simd: S, first: usize, offset: V) -> [V; DEPTH]
    where
        V: SimdInt<S, Element = K>,
        L: SimdBase<S, ByteVector = V::ByteVector>,
    {
        let cells = &self.cells[first..][..(DEPTH - 1) * Self::STRIDE + V::LEN];
        let mut lanes = [offset.bitcast::<L>(); DEPTH];
        for (row, lanes) in lanes.iter_mut().enumerate() {
            *lanes =
                (V::from_slice(simd, &cells[row * Self::STRIDE..][..V::LEN]) + offset).bitcast();
        }
        network::sort_columns(&mut lanes);
        network::transpose_squares(&mut lanes);
        let mut rows = [offset; DEPTH];
        for (row, lanes) in rows.iter_mut().zip(lanes) {
            *row = lanes.bitcast::<V>() - offset;
        }
        rows
    }
}

/// Claims a place for each key of a tile, and stores it there.
///
/// Eight claims come before their stores, so that no claim waits to learn a store's address. The
/// eight keys lie far apart: in a merge, neighbours often share a column and its counter.
#[inline(always)]
fn visit_spaced<K: Key>(
    tile: &[K],
    mut claim: impl FnMut(K) -> usize,
    mut store: impl FnMut(K, usize),
) {
    const SPACING: usize = TILE_LEN / 8;
    if tile.len() < TILE_LEN {
        return tile.iter().for_each(|&key| store(key, claim(key)));
    }
    for index in 0..SPACING {
        let (key, mut places) = (|stream| tile[stream * SPACING + index], [0; 8]);
        unroll!(stream in [0, 1, 2, 3, 4, 5, 6, 7] { places[stream] = claim(key(stream)) });
        unroll!(stream in [0, 1, 2, 3, 4, 5, 6, 7] { store(key(stream), places[stream]) });
    }
}

/// Writes a transposed column, padding and all, or as much of it as `place` holds.
#[inline(always)]
fn store_column<S: Simd, V: SimdBase<S>>(rows: &[V; DEPTH], lane: usize, place: &mut [V::Element]) {
    let store = |place: &mut [V::Element; DEPTH]| {
        for square in (0..DEPTH).step_by(V::LEN) {
            rows[square + lane].store_slice(&mut place[square..square + V::LEN]);
        }
    };
    if let Some(place) = place.first_chunk_mut() {
        store(place);
    } else {
        std::hint::cold_path();
        let mut column = [V::Element::default(); DEPTH];
        store(&mut column);
        place.copy_from_slice(&column[..place.len()]);
    }
}
