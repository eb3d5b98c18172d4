//! Sorts as many keys as stay in one core's cache.
//!
//! Each step finds the exact bounds of a range on the stage, and writes it back by the pass that
//! suits it: a count, a grid, or a split around a pivot. The first two leave only ranges of a far
//! smaller span unsorted, and pivots are random, so no input is quadratic.

use std::cell::RefCell;
use std::ops::Range;

use bytemuck::Pod;
use fearless_simd::Level;
use fearless_simd::prelude::*;

use super::grid::{self, Grid};
use super::key::{Bounds, Key};
use super::network::DEPTH;
use super::quick;
use crate::simd::{LINE_BYTES, Word, dispatch};

/// Two grids' worth of keys. The stage and the grid together are about the size of L2.
const STAGE_BYTES: usize = 2 * grid::capacity::<u8>();

/// The size of a thread's arena, which holds the stage and the grid, or the partition's buffers.
pub const ARENA_BYTES: usize = 2 * STAGE_BYTES;
const _: () = assert!(grid::CELLS_BYTES <= STAGE_BYTES);

/// As many counters as fit L1.
const COUNTERS: usize = 8192;

/// Fewer keys reach a network sooner by splits than by a grid.
const MIN_GRID_LEN: usize = 512;

/// Enough keys to show a cluster that holds a third of a range.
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
    /// What the current pass has left unsorted, among the keys that it wrote.
    found: Vec<Range<usize>>,
    /// The ranges that need another pass.
    unsorted: Vec<Range<usize>>,
}

thread_local! {
    static WORKSPACE: RefCell<Workspace> = RefCell::new(Workspace {
        arena: vec![0; ARENA_BYTES + LINE_BYTES],
        counters: vec![0; COUNTERS],
        random: fastrand::Rng::new(),
        found: Vec::new(),
        unsorted: Vec::new(),
    });
}

fn aligned<K: Pod>(arena: &mut [u8]) -> &mut [K] {
    let start = arena.as_ptr().addr().wrapping_neg() % LINE_BYTES;
    bytemuck::cast_slice_mut(&mut arena[start..start + ARENA_BYTES])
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
        let mut staged = 0..sorted.len();
        while !staged.is_empty() {
            let place = &mut sorted[staged.clone()];
            let bounds = Bounds::of(&aligned::<V::Element>(&mut self.arena)[..place.len()]);
            let still_staged = self.pass::<S, V, L>(simd, place, bounds);
            self.finish_short_ranges::<S, V, L>(
                simd,
                &mut place[still_staged..],
                staged.start + still_staged,
                bounds,
            );
            staged.end = staged.start + still_staged;
            if staged.is_empty() {
                staged = self.unsorted.pop().unwrap_or_default();
                aligned(&mut self.arena)[..staged.len()].copy_from_slice(&sorted[staged.clone()]);
            }
        }
    }

    /// Moves the staged keys to `place`, but for some of the least, whose number it returns.
    #[inline(always)]
    fn pass<S: Simd, V, L>(&mut self, simd: S, place: &mut [V::Element], bounds: Bounds) -> usize
    where
        V: SimdInt<S, Element: Key>,
        L: SimdBase<S, ByteVector = V::ByteVector>,
    {
        let (stage, cells) = aligned(&mut self.arena).split_at_mut(capacity::<V::Element>());
        let keys = &mut stage[..place.len()];
        if bounds.span == 0 {
            place.copy_from_slice(keys);
        } else if bounds.span < keys.len().min(COUNTERS) as u64 {
            count_values(keys, bounds, &mut self.counters, place);
        } else if keys.len() < MIN_GRID_LEN {
            place.copy_from_slice(keys);
            self.found.push(0..keys.len());
        } else {
            let sample = quick::sample::<_, SAMPLE_LEN>(keys, &mut self.random);
            let pivot = if grid::would_crowd(keys.len(), bounds, &sample) {
                sample[SAMPLE_LEN / 2]
            } else if keys.len() > grid::capacity::<V::Element>()
                || !bounds.fit_lanes::<V::Element>()
            {
                V::Element::truncate(bounds.least + bounds.span / 2)
            } else {
                let mut grid = Grid {
                    cells,
                    fills: &mut self.counters,
                };
                grid.sort::<S, V, L>(simd, keys, bounds, place, &mut self.found);
                return 0;
            };
            let split = quick::Split::new::<S, V>(simd, keys, pivot, cells);
            self.found
                .push(split.write_rest(&mut place[split.lesser_count..]));
            return split.lesser_count;
        }
        0
    }

    /// Sorts the short ranges that a pass has left in `place`, and queues the long ones.
    #[inline(always)]
    fn finish_short_ranges<S: Simd, V, L>(
        &mut self,
        simd: S,
        place: &mut [V::Element],
        start: usize,
        bounds: Bounds,
    ) where
        V: SimdInt<S, Element: Key>,
        L: SimdBase<S, ByteVector = V::ByteVector>,
    {
        let spare = &mut aligned(&mut self.arena)[capacity::<V::Element>()..];
        while let Some(range) = self.found.pop() {
            let keys = &mut place[range.clone()];
            if keys.len() >= MIN_GRID_LEN {
                self.unsorted.push(start + range.start..start + range.end);
            } else if keys.len() > DEPTH * V::LEN {
                let [_, pivot, _] = quick::sample(keys, &mut self.random);
                let split = quick::Split::new::<S, V>(simd, keys, pivot, spare);
                let greater = split.write_rest(&mut keys[split.lesser_count..]);
                self.found
                    .push(range.start..range.start + split.lesser_count);
                self.found.push(range.end - greater.len()..range.end);
            } else if keys.len() > 1 && keys[1..] != keys[..keys.len() - 1] {
                quick::sort_few::<S, V, L>(simd, place, range, bounds);
            }
        }
    }
}

/// A counting sort, for keys with fewer possible values than `counters`.
#[inline(always)]
fn count_values<K: Key>(keys: &[K], bounds: Bounds, counters: &mut [u32], sorted: &mut [K]) {
    /// Writing this many copies whatever the count saves a mispredicted branch for most values.
    const BURST: usize = 16;
    let counters = &mut counters[..=bounds.span as usize];
    counters.fill(0);
    for key in keys {
        counters[(key.widen() - bounds.least) as usize] += 1;
    }
    let mut rest = sorted;
    for (above, &count) in counters.iter().enumerate() {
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
