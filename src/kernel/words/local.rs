//! Sorts as many keys as stay in one core's cache.
//!
//! Each step finds the exact bounds of a range on the stage, and writes it back by the pass that
//! suits its size and span. A pass leaves only ranges of a far smaller span or size unsorted, so no
//! input is quadratic.

use std::cell::RefCell;
use std::ops::Range;

use fearless_simd::Level;
use fearless_simd::prelude::*;

use super::grid::{self, Grid};
use super::key::{Bounds, Key};
use super::network::{self, DEPTH};
use super::passes;
use crate::kernel::simd::{LINE_BYTES, Word, dispatch};

/// The stage and the grid together are about the size of L2.
const STAGE_BYTES: usize = 256 << 10;

/// The size of a thread's arena, which holds the stage and the grid, or the partition's buffers.
pub const ARENA_BYTES: usize = STAGE_BYTES + grid::CELLS_BYTES;

/// As many counters as fit L1.
const COUNTERS: usize = 8192;

/// The most keys that [`sort`] takes.
pub const fn capacity<K>() -> usize {
    STAGE_BYTES / size_of::<K>()
}

/// A thread's working memory. It is never borrowed across a call into rayon.
struct Workspace {
    arena: Vec<u8>,
    counters: Vec<u32>,
    /// What the current pass has left unsorted, within its own range.
    found: Vec<Range<usize>>,
    /// The ranges that need another pass.
    unsorted: Vec<Range<usize>>,
}

thread_local! {
    static WORKSPACE: RefCell<Workspace> = RefCell::new(Workspace {
        arena: vec![0; ARENA_BYTES + LINE_BYTES],
        counters: vec![0; COUNTERS],
        found: Vec::new(),
        unsorted: Vec::new(),
    });
}

fn aligned<K: Word>(arena: &mut [u8]) -> &mut [K] {
    let start = arena.as_ptr().addr().wrapping_neg() % LINE_BYTES;
    bytemuck::cast_slice_mut(&mut arena[start..start + ARENA_BYTES])
}

/// Lends this thread's arena.
pub fn with_arena<K: Word, T>(work: impl FnOnce(&mut [K]) -> T) -> T {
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
        let mut next = (!sorted.is_empty()).then_some(0..sorted.len());
        while let Some(range) = next {
            let (keys, place) = (&mut stage[..range.len()], &mut sorted[range.clone()]);
            let bounds = Bounds::of(keys);
            let fit_lanes = bounds.fit_lanes::<V::Element>();
            let found = &mut self.found;
            if bounds.span == 0 {
                place.copy_from_slice(keys);
            } else if keys.len() <= DEPTH * V::LEN {
                place.copy_from_slice(keys);
                found.push(0..keys.len());
            } else if bounds.span < keys.len().min(COUNTERS) as u64 {
                passes::count_values(keys, bounds, &mut self.counters, place);
            } else if let Some(key) = passes::frequent_key(keys) {
                passes::split_around(keys, key, place, found);
            } else if fit_lanes && keys.len() <= grid::capacity::<V::Element>() {
                let mut grid = Grid {
                    cells,
                    fills: &mut self.counters,
                };
                grid.sort::<S, V, L>(simd, keys, bounds, place, found);
            } else {
                passes::split_by_radix(keys, bounds, place, found);
            }

            for part in self.found.drain(..) {
                if part.len() > DEPTH * V::LEN {
                    self.unsorted
                        .push(range.start + part.start..range.start + part.end);
                } else if !passes::are_equal(&place[part.clone()]) {
                    sort_few::<S, V, L>(simd, place, part, bounds);
                }
            }
            next = self.unsorted.pop();
            if let Some(range) = next.clone() {
                stage[..range.len()].copy_from_slice(&sorted[range]);
            }
        }
    }
}

/// Sorts a `part` of `keys` that one network holds. The other keys are on the right side of it,
/// so those beside it serve as padding. All are within `bounds`.
#[inline(always)]
fn sort_few<S: Simd, V, L>(simd: S, keys: &mut [V::Element], part: Range<usize>, bounds: Bounds)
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
