//! Sorts short rows with short keys, such as a key and its position or value.
//!
//! Gathering them from all over a chunk would miss the cache once for each. So they are first
//! partitioned as words are, and only a bucket, in cache, is sorted by its tags.

use bytemuck::{cast_slice, cast_slice_mut};
use fearless_simd::Level;
use rayon::prelude::*;

use super::Rows;
use super::scratch::{Piece, Tags};
use crate::error::Result;
use crate::kernel::Slabs;
use crate::kernel::pieces::Output;
use crate::kernel::words::{self, Buckets};
use crate::record::Shape;

/// The buckets that take turns in one stage, which therefore stays in cache.
const TASK_BUCKETS: usize = 8;

/// Sorts rows of `N` bytes whose keys have at most 8.
pub fn sort<const N: usize>(
    level: Level,
    shape: Shape,
    rows: &mut [u8],
    room: &mut [u8],
    scratch: &mut [u64],
    slabs: Slabs,
) -> Result<()> {
    let beyond_key = 64 - 8 * shape.key_bytes;
    let key =
        move |row: [u8; N]| u64::from_be_bytes(std::array::from_fn(|at| row[at])) >> beyond_key;
    let items = rows.as_chunks_mut::<N>().0;
    if items
        .par_windows(2)
        .all(|pair| key(pair[0]) <= key(pair[1]))
    {
        return (slabs.sink)(rows);
    }
    let (index, slab_scratch) = scratch.split_at_mut(words::index_len::<[u8; N]>(items.len()) / 2);
    let buckets = Buckets::new(level, key, None, items, cast_slice_mut(index));
    let Some(groups) = buckets.slabs(slabs.row_count) else {
        let places = buckets.places(buckets.all(), room.as_chunks_mut().0);
        let collect = |(bucket, place)| buckets.collect(bucket, place);
        places.into_par_iter().for_each(collect);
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
        let mut tasks = Vec::new();
        for places in places.chunks_mut(TASK_BUCKETS) {
            let longest = places.iter().map(|(_, place)| place.len()).max();
            let stage;
            (stage, rest) = rest.split(longest.unwrap_or(0));
            tasks.push((places, stage));
        }
        tasks
            .into_par_iter()
            .with_max_len(1)
            .for_each(|(places, mut stage)| {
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
