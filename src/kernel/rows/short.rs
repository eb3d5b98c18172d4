//! Sorts short rows, such as a key and its position or value, or an edge.
//!
//! Gathering them from all over a chunk would miss the cache once for each. So they are first
//! partitioned as words are, and only a bucket, in cache, is sorted by its tags.

use std::cmp::Ordering;

use bytemuck::{cast_slice, cast_slice_mut};
use fearless_simd::Level;

use super::access::splice;
use super::scratch::{Piece, Tags};
use super::{Rows, TASK_ROWS};
use crate::error::Result;
use crate::kernel::Slabs;
use crate::kernel::pieces::Output;
use crate::kernel::words::{self, Buckets};
use crate::record::Shape;
use crate::tasks;

/// The most buckets that take turns in one stage, which therefore stays in cache.
const TASK_BUCKETS: usize = 8;

/// Heads that differ in no more bits than this may be too few to fill the buckets evenly.
const NARROW_BITS: u32 = 16;

/// Sorts more than a task's rows of `N` bytes.
pub fn sort<const N: usize>(
    level: Level,
    shape: Shape,
    rows: &mut [u8],
    room: &mut [u8],
    scratch: &mut [u64],
    slabs: Slabs,
) -> Result<()> {
    let items = rows.as_chunks_mut::<N>().0;
    if are_in_order(shape, items) {
        return (slabs.sink)(rows);
    }
    let (index, slab_scratch) = scratch.split_at_mut(words::index_len::<[u8; N]>(items.len()) / 2);
    let buckets = partition(level, shape, items, cast_slice_mut(index));
    let Some(groups) = buckets.slabs(slabs.row_count) else {
        let places = buckets.places(buckets.all(), room.as_chunks_mut().0);
        let collect = |(bucket, place)| buckets.collect(bucket, place);
        tasks::each(places, collect);
        drop(buckets);
        return Rows::new(level, shape, room).sort(rows, scratch, slabs);
    };
    for slab in groups {
        let row_count = buckets.len(slab.clone());
        let (sorted, spare) = room.split_at_mut(row_count * N);
        let mut rest = Piece {
            tags: Tags::new(slab_scratch, row_count),
            sorted: spare,
            row_bytes: N,
        };
        let mut places = buckets.places(slab, sorted.as_chunks_mut().0);
        let per_task = (places.len() / rayon::current_num_threads() / 2).clamp(1, TASK_BUCKETS);
        let mut groups = Vec::new();
        for places in places.chunks_mut(per_task) {
            let longest = places.iter().map(|(_, place)| place.len()).max();
            let stage;
            (stage, rest) = rest.split(longest.unwrap_or(0));
            groups.push((places, stage));
        }
        tasks::each(groups, |(places, mut stage)| {
            for (bucket, place) in places {
                let staged = &mut stage.sorted.as_chunks_mut().0[..place.len()];
                buckets.collect(*bucket, staged);
                let piece = Piece {
                    tags: stage.tags.range(0..place.len()),
                    sorted: place.as_flattened_mut(),
                    row_bytes: N,
                };
                Rows::new(level, shape, cast_slice(staged)).sort_piece(piece);
            }
        });
        (slabs.sink)(sorted)?;
    }
    Ok(())
}

fn are_in_order<const N: usize>(shape: Shape, rows: &[[u8; N]]) -> bool {
    let prefix = prefix_of::<N>(shape);
    let in_order = |&[a, b]: &[[u8; N]; 2]| match prefix(a).cmp(&prefix(b)) {
        Ordering::Equal if shape.key_bytes > 16 => shape.compare(&a, &b).is_le(),
        order => order.is_le(),
    };
    let starts = (0..rows.len()).step_by(TASK_ROWS);
    tasks::all(starts, |start| {
        rows[start..].array_windows().take(TASK_ROWS).all(in_order)
    })
}

/// Partitions by the *head*, the first 8 bytes of the key. Narrow heads are filled up from the
/// next 8, which takes a pass to find the bits that all rows share.
fn partition<'a, const N: usize>(
    level: Level,
    shape: Shape,
    rows: &'a mut [[u8; N]],
    index: &'a mut [u32],
) -> Buckets<'a, [u8; N]> {
    let prefix = prefix_of::<N>(shape);
    let first = prefix(rows[0]);
    let differences =
        |rows: &[[u8; N]]| rows.iter().fold(0, |bits, &row| bits | prefix(row) ^ first);
    if shape.key_bytes <= 8 || halves(differences(&rows[..TASK_ROWS]))[0] >> NARROW_BITS != 0 {
        let beyond_key = 64 - 8 * shape.key_bytes.min(8);
        let head =
            move |row: [u8; N]| u64::from_be_bytes(std::array::from_fn(|at| row[at])) >> beyond_key;
        return Buckets::new(level, head, None, rows, index);
    }
    let each = tasks::map(rows.chunks(TASK_ROWS), differences).into_iter();
    let shared = halves(each.fold(0, |a, b| a | b)).map(|bits| bits.leading_zeros() as usize);
    let key = move |row| splice(halves(prefix(row)), shared[0], shared[1].min(63));
    Buckets::new(level, key, None, rows, index)
}

/// [`Shape::prefix`], with a load of constant size.
fn prefix_of<const N: usize>(shape: Shape) -> impl Fn([u8; N]) -> u128 + Copy {
    let mask = !u128::MAX.unbounded_shr(8 * shape.key_bytes as u32);
    move |row| {
        let mut bytes = [0; 16];
        bytes[..N.min(16)].copy_from_slice(&row[..N.min(16)]);
        u128::from_be_bytes(bytes) & mask
    }
}

#[inline(always)]
fn halves(bits: u128) -> [u64; 2] {
    [(bits >> 64) as u64, bits as u64]
}
