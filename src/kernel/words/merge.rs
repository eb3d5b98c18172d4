//! Merges sorted parts a piece at a time, in cache.
//!
//! A piece with few parts goes through a tree of [`bitonic`] merges. One with many is sorted, at a
//! cost that hardly grows with their number.

use std::ops::Range;

use fearless_simd::Level;
use fearless_simd::prelude::*;

use super::key::{Bounds, Key};
use super::{bitonic, grid, local, take};
use crate::kernel::pieces;
use crate::simd::{dispatch, prefetch_all};

/// The most parts that a tree merges faster than a sort does. The two cross at about 8 parts for
/// each lane of a vector, and at half that in 128-bit vectors, where a level of a tree costs more.
fn max_tree_parts<K: Key>(level: Level) -> usize {
    fn vector_bytes<S: Simd>(_: S) -> usize {
        S::u8s::LEN
    }
    let vector_bytes = dispatch!(level, simd => vector_bytes(simd));
    vector_bytes / size_of::<K>() * if vector_bytes > 16 { 8 } else { 4 }
}

/// Merges the sorted `parts` of `keys`.
pub fn merge<K: Key>(level: Level, keys: &[K], parts: &[Range<usize>], merged: &mut [K]) {
    let compare = |a: usize, b: usize| keys[a].cmp(&keys[b]);
    let merge_piece = |parts: &[Range<usize>], merged: &mut [K]| {
        if pieces::are_in_order(parts, compare) {
            concatenate(keys, parts, merged);
        } else if let Some(tree) = Tree::new(level, keys, parts) {
            tree.merge(merged);
        } else {
            local::sort(level, merged, |stage, _| concatenate(keys, parts, stage));
        }
    };
    pieces::for_each(parts, grid::capacity::<K>(), &compare, merged, &merge_piece);
}

fn concatenate<K: Key>(keys: &[K], parts: &[Range<usize>], mut place: &mut [K]) {
    for (index, part) in parts.iter().enumerate() {
        prefetch_part(keys, parts.get(index + 1));
        take(&mut place, part.len()).copy_from_slice(&keys[part.clone()]);
    }
}

/// Starts loading the front of a part. The hardware fetches the rest.
fn prefetch_part<K>(keys: &[K], part: Option<&Range<usize>>) {
    if let Some(part) = part {
        prefetch_all(&keys[part.start..part.end.min(part.start + 256)]);
    }
}

/// The merge of one piece, of two non-empty parts or more.
struct Tree<'a, K> {
    level: Level,
    keys: &'a [K],
    parts: &'a [Range<usize>],
    /// Makes a key a lane.
    offset: K,
}

impl<'a, K: Key> Tree<'a, K> {
    /// `None` if the piece is better sorted, or its keys are too far apart for lanes.
    fn new(level: Level, keys: &'a [K], parts: &'a [Range<usize>]) -> Option<Self> {
        if parts.len() > max_tree_parts::<K>(level) {
            return None;
        }
        let least = parts.iter().map(|part| keys[part.start]).min()?;
        let greatest = parts.iter().map(|part| keys[part.end - 1]).max()?;
        let bounds = Bounds::of(&[least, greatest]);
        bounds.fit_lanes::<K>().then(|| Self {
            level,
            keys,
            parts,
            offset: bounds.lane_offset(),
        })
    }

    fn merge(&self, merged: &mut [K]) {
        local::with_arena(|arena| {
            let (inputs, spare) = arena.split_at_mut(arena.len() / 2);
            let halves = self.halves(0..self.parts.len(), inputs, spare);
            bitonic::merge(self.level, halves, self.offset, merged);
        });
    }

    /// Merges each half of some parts into `place`, and returns the two, padded.
    fn halves<'b>(&self, parts: Range<usize>, place: &'b mut [K], spare: &mut [K]) -> [&'b [K]; 2] {
        let middle = parts.start.midpoint(parts.end);
        let first_len = self.subtree(parts.start..middle, place, spare);
        let (first, rest) = place.split_at_mut(first_len);
        let second_len = self.subtree(middle..parts.end, rest, spare);
        [first, &rest[..second_len]]
    }

    /// Merges some parts into `place` as lanes, and returns their padded length.
    fn subtree(&self, parts: Range<usize>, place: &mut [K], spare: &mut [K]) -> usize {
        let len = pieces::row_count(&self.parts[parts.clone()]);
        if let [part] = &self.parts[parts.clone()] {
            prefetch_part(self.keys, self.parts.get(parts.end));
            dispatch!(self.level, _ => add(&self.keys[part.clone()], self.offset, place));
        } else {
            let halves = self.halves(parts, spare, place);
            bitonic::merge(self.level, halves, K::default(), &mut place[..len]);
        }
        bitonic::pad(place, len)
    }
}

#[inline(always)]
fn add<K: Key>(keys: &[K], offset: K, lanes: &mut [K]) {
    for (lane, key) in lanes.iter_mut().zip(keys) {
        *lane = K::truncate(key.widen().wrapping_add(offset.widen()));
    }
}
