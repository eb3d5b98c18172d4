//! Sorts as many keys as stay in one core's cache.
//!
//! Each step takes a part whose exact bounds are known through the pass that suits it: a count, a
//! network, a split around a pivot, or a grid. A grid leaves only parts of a far smaller span
//! unsorted, and pivots are random, so no input is quadratic.

use std::cell::RefCell;
use std::ops::Range;

use bytemuck::Pod;
use fearless_simd::Level;
use fearless_simd::prelude::*;

use super::grid::{self, Grid};
use super::key::{Bounds, Key};
use super::network::DEPTH;
use super::quick::{self, Side};
use crate::simd::{LINE_BYTES, dispatch};

/// Four grids' worth of keys, so that uneven buckets need only splits. Even ones use a quarter.
const STAGE_BYTES: usize = 4 * grid::capacity::<u8>();

/// The size of a thread's arena, which holds the stage and the grid, or the partition's buffers.
pub const ARENA_BYTES: usize = STAGE_BYTES + grid::CELLS_BYTES.next_multiple_of(LINE_BYTES);

/// As many counters as fit L1.
const COUNTERS: usize = 8192;

/// The keys whose median is the pivot of a crowded part. A key that is frequent is likely to be it.
const SAMPLE_LEN: usize = 15;

/// The most keys that [`sort`] takes.
pub const fn capacity<K>() -> usize {
    STAGE_BYTES / size_of::<K>()
}

/// A thread's working memory. It is never borrowed across a call into rayon.
struct Workspace {
    arena: Vec<u8>,
    counters: Vec<u32>,
    random: fastrand::Rng,
    /// The columns that the current grid has left unsorted.
    overflowed: Vec<Range<usize>>,
    parts: Vec<Part>,
}

/// Keys that are in the right range of places, but not yet in order.
struct Part {
    range: Range<usize>,
    bounds: Bounds,
    /// Whether they are on the stage. A split moves them from there to the output, or back.
    is_staged: bool,
}

impl Part {
    #[inline(always)]
    fn of<K: Key>(keys: &[K], range: Range<usize>, is_staged: bool) -> Self {
        Self {
            bounds: Bounds::of(&keys[range.clone()]),
            range,
            is_staged,
        }
    }

    /// Puts the copies of `pivot` in their place, and returns the greater keys and the lesser.
    #[inline(always)]
    fn split<S: Simd, V: SimdInt<S, Element: Key>>(
        &self,
        simd: S,
        pivot: V::Element,
        staged: &mut [V::Element],
        place: &mut [V::Element],
    ) -> [Self; 2] {
        let (keys, parted) = if self.is_staged {
            (staged, &mut *place)
        } else {
            (&mut *place, staged)
        };
        let [lesser, greater] = quick::split::<S, V>(simd, keys, self.bounds, pivot, parted);
        place[lesser.len..self.range.len() - greater.len].fill(pivot);
        let side = |start, Side { len, bounds }| Self {
            range: start..start + len,
            bounds,
            is_staged: !self.is_staged,
        };
        [
            side(self.range.end - greater.len, greater),
            side(self.range.start, lesser),
        ]
    }

    /// Fills `grid`. Leaves the keys that overflow at the front of `staged`, and returns their number.
    #[inline(always)]
    fn drop_into<S: Simd, K: Key>(
        &self,
        simd: S,
        grid: &mut Grid<K>,
        staged: &mut [K],
        place: &mut [K],
    ) -> usize {
        if !self.is_staged {
            return grid.drop_in(simd, place, staged);
        }
        let spilled = grid.drop_in(simd, staged, place);
        staged[..spilled].copy_from_slice(&place[..spilled]);
        spilled
    }
}

thread_local! {
    static WORKSPACE: RefCell<Workspace> = RefCell::new(Workspace {
        arena: vec![0; ARENA_BYTES + LINE_BYTES],
        counters: vec![0; COUNTERS],
        random: fastrand::Rng::new(),
        overflowed: Vec::new(),
        parts: Vec::new(),
    });
}

fn aligned<K: Pod>(arena: &mut [u8]) -> &mut [K] {
    let start = arena.as_ptr().addr().wrapping_neg() % LINE_BYTES;
    bytemuck::cast_slice_mut(&mut arena[start..][..ARENA_BYTES / size_of::<K>() * size_of::<K>()])
}

/// Lends this thread's arena.
pub fn with_arena<K: Pod, T>(work: impl FnOnce(&mut [K]) -> T) -> T {
    WORKSPACE.with_borrow_mut(|workspace| work(aligned(&mut workspace.arena)))
}

/// Sorts into `sorted` the keys that `load` writes to its first argument; its second is `sorted`.
pub fn sort<K: Key>(level: Level, sorted: &mut [K], load: impl FnOnce(&mut [K], &[K])) {
    with_arena(|arena| load(&mut arena[..sorted.len()], sorted));
    sort_staged(level, sorted);
}

#[inline(never)]
fn sort_staged<K: Key>(level: Level, sorted: &mut [K]) {
    #[inline(always)]
    fn native<S: Simd, K: Key>(simd: S, workspace: &mut Workspace, sorted: &mut [K]) {
        workspace.sort::<S, K::Keys<S>, K::Lanes<S>>(simd, sorted);
    }
    WORKSPACE
        .with_borrow_mut(|workspace| dispatch!(level, simd => native(simd, workspace, sorted)));
}

impl Workspace {
    /// Sorts the keys on the stage, in vectors `V` that are compared as `L`.
    #[inline(always)]
    fn sort<S: Simd, V, L>(&mut self, simd: S, sorted: &mut [V::Element])
    where
        V: SimdInt<S, Element: Key>,
        L: SimdBase<S, ByteVector = V::ByteVector>,
    {
        let (stage, cells) = aligned(&mut self.arena).split_at_mut(capacity::<V::Element>());
        if !sorted.is_empty() {
            self.parts.push(Part::of(stage, 0..sorted.len(), true));
        }
        while let Some(part) = self.parts.pop() {
            let (bounds, len) = (part.bounds, part.range.len());
            let (staged, place) = (
                &mut stage[part.range.clone()],
                &mut sorted[part.range.clone()],
            );
            let keys: &[_] = if part.is_staged { staged } else { place };
            if bounds.span == 0 {
                place.fill(bounds.least());
            } else if bounds.span < len.min(COUNTERS) as u64 {
                write_values(
                    count_values(keys, bounds, &mut self.counters),
                    bounds,
                    place,
                );
            } else if len <= DEPTH * V::LEN && bounds.fit_lanes::<V::Element>() {
                cells[..len].copy_from_slice(keys);
                quick::sort_few::<S, V, L>(simd, cells, len, bounds);
                place.copy_from_slice(&cells[..len]);
            } else if let Some(pivot) = pivot(keys, bounds, V::LEN, &mut self.random) {
                let sides = part.split::<S, V>(simd, pivot, staged, place);
                self.parts
                    .extend(sides.into_iter().filter(|side| !side.range.is_empty()));
            } else {
                let mut grid = Grid::new(cells, &mut self.counters, len, bounds);
                let spilled = part.drop_into(simd, &mut grid, staged, place);
                grid.sort::<S, V, L>(simd, &staged[..spilled], place, &mut self.overflowed);
                while let Some(column) = self.overflowed.pop() {
                    let start = part.range.start;
                    self.parts.push(Part::of(
                        sorted,
                        start + column.start..start + column.end,
                        false,
                    ));
                }
            }
        }
    }
}

/// Where to split `keys` in vectors of `lanes`, unless they suit a grid.
#[inline(always)]
fn pivot<K: Key>(
    keys: &[K],
    bounds: Bounds,
    lanes: usize,
    random: &mut fastrand::Rng,
) -> Option<K> {
    // In wide vectors, splits are faster than a grid of few keys, or one that is a little crowded.
    let (least_len, most_meetings) = if lanes >= 8 { (2048, 18) } else { (512, 72) };
    if keys.len() < least_len {
        return Some(quick::sample::<_, 3>(keys, random)[1]);
    }
    if grid::meetings(keys, bounds, random) > most_meetings.min(keys.len().isqrt()) {
        return Some(quick::sample::<_, SAMPLE_LEN>(keys, random)[SAMPLE_LEN / 2]);
    }
    let suits = keys.len() <= grid::capacity::<K>() && bounds.fit_lanes::<K>();
    (!suits).then(|| K::truncate(bounds.least + bounds.span / 2))
}

/// Counts keys that have fewer possible values than there are `counters`.
#[inline(always)]
fn count_values<'a, K: Key>(keys: &[K], bounds: Bounds, counters: &'a mut [u32]) -> &'a [u32] {
    let counters = &mut counters[..=bounds.span as usize];
    counters.fill(0);
    for key in keys {
        counters[(key.widen() - bounds.least) as usize] += 1;
    }
    counters
}

#[inline(always)]
fn write_values<K: Key>(counts: &[u32], bounds: Bounds, sorted: &mut [K]) {
    /// Writing this many copies whatever the count saves a mispredicted branch for most values.
    const BURST: usize = 16;
    let mut rest = sorted;
    for (above, &count) in counts.iter().enumerate() {
        let (key, count) = (K::truncate(bounds.least + above as u64), count as usize);
        match rest.first_chunk_mut() {
            Some(burst) if count <= BURST => *burst = [key; BURST],
            _ => rest[..count].fill(key),
        }
        rest = &mut rest[count..];
    }
}

#[cfg(test)]
mod tests {
    use fearless_simd::{Fallback, f64x8, u32x16, u64x8};

    use super::*;
    use crate::kernel::patterns::{self, PATTERNS};
    use crate::record::Shape;

    fn check<V, L>()
    where
        V: SimdInt<Fallback, Element: Key>,
        L: SimdBase<Fallback, ByteVector = V::ByteVector>,
    {
        let size = size_of::<V::Element>();
        let shape = Shape {
            key_bytes: size,
            row_bytes: size,
        };
        for count in (1..=1024).chain(20_000..20_000 + PATTERNS.len()) {
            let (name, pattern) = PATTERNS[count % PATTERNS.len()];
            let mut rows = patterns::rows(shape, pattern, count, 1);
            let keys: &mut [V::Element] = bytemuck::cast_slice_mut(&mut rows);
            let mut sorted = vec![V::Element::default(); count];
            with_arena(|stage| stage[..count].copy_from_slice(keys));
            WORKSPACE.with_borrow_mut(|workspace| {
                workspace.sort::<_, V, L>(Fallback::new(), &mut sorted)
            });
            keys.sort_unstable();
            assert!(sorted == keys, "{count} {name} keys");
        }
    }

    /// Runs the code for AVX-512's lane counts on machines that lack it.
    #[test]
    fn sorts_in_512_bit_vectors() {
        check::<u32x16<_>, u32x16<_>>();
        check::<u64x8<_>, f64x8<_>>();
    }
}
