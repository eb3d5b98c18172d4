//! A window of the merge: the blocks with the least first keys, among all streams of a feed.
//!
//! It ends at the first row of the least block left out, so no row before that can still arrive.
//! A block that lies across the end goes back to its queue, and is decoded again next time. That
//! end rests on the first keys of the blocks left out, so they are checked with the window's own.

use std::cmp::{Ordering, Reverse};
use std::collections::binary_heap::{BinaryHeap, PeekMut};
use std::mem;
use std::ops::Range;

use super::Feed;
use super::queued::Queued;
use crate::error::Result;
use crate::record::Shape;
use crate::run::{TASK_BLOCKS, partition_point};
use crate::tasks;

/// Blocks taken from a feed whose streams are sorted, and in the order of their runs.
pub struct Window {
    shape: Shape,
    blocks: Vec<Vec<Queued>>,
    /// The next block of each stream, unless an earlier window has checked it.
    witnesses: Vec<Queued>,
    end: Option<Head>,
}

/// The first key of a stream's next block. It orders as rows do.
struct Head {
    shape: Shape,
    /// Its start, which nearly always decides.
    prefix: u128,
    key: Vec<u8>,
    stream: usize,
}

impl Window {
    /// Whether every stream has the blocks that a window needs to make progress.
    pub fn is_ready(feed: &Feed) -> bool {
        (0..feed.stream_count()).all(|stream| feed.sees_ahead(stream))
    }

    /// Takes up to `most_rows`, enough for two blocks of each stream, from a feed that is ready.
    /// `None` once the feed is used up.
    pub fn take(feed: &mut Feed, most_rows: usize) -> Result<Option<Self>> {
        let (shape, streams) = (feed.shape, 0..feed.stream_count());
        let head = |stream| Some(Reverse(Head::new(shape, stream, feed.front(stream)?)));
        let mut heads: BinaryHeap<_> = streams.clone().filter_map(head).collect();
        if heads.is_empty() {
            return Ok(None);
        }
        let mut blocks: Vec<Vec<Queued>> = streams.clone().map(|_| Vec::new()).collect();
        let mut row_count = 0;
        while let Some(mut least) = heads.peek_mut() {
            let stream = least.0.stream;
            row_count += feed.front(stream).map_or(0, |next| next.row_count());
            if row_count > most_rows {
                break;
            }
            if !feed.sees_ahead(stream) {
                feed.ran_dry(stream);
                break;
            }
            blocks[stream].extend(feed.pop(stream)?);
            match feed.front(stream) {
                Some(next) => least.0.move_to(next),
                None => drop(PeekMut::pop(least)),
            }
        }
        let witness = |stream| {
            let next = feed.front(stream)?;
            (!mem::replace(&mut next.is_checked, true)).then(|| next.clone())
        };
        Ok(Some(Self {
            shape,
            blocks,
            witnesses: streams.filter_map(witness).collect(),
            end: heads.pop().map(|Reverse(head)| head),
        }))
    }

    /// Decodes the window into `rows` on all threads, and returns each stream's part of it.
    pub fn decode(&mut self, rows: &mut [u8]) -> Result<Vec<Range<usize>>> {
        let shape = self.shape;
        let mut rest = &mut *rows;
        let places = self.blocks.iter().flatten().map(|queued| {
            let place = rest.split_off_mut(..queued.row_count() * shape.row_bytes);
            (queued, Some(place.expect("the buffer holds a window")))
        });
        let witnesses = self.witnesses.iter().map(|queued| (queued, None));
        let mut places: Vec<_> = places.chain(witnesses).collect();
        tasks::try_map(places.chunks_mut(TASK_BLOCKS), |places| {
            places
                .iter_mut()
                .try_for_each(|(queued, place)| match place {
                    Some(place) => queued.decode_into(shape, place),
                    None => queued.check(),
                })
        })?;

        let mut decoded = 0..0;
        let parts = (0..self.blocks.len()).map(|stream| {
            let row_count: usize = self.blocks[stream]
                .iter()
                .map(|queued| queued.row_count())
                .sum();
            decoded = decoded.end..decoded.end + row_count;
            self.cut(stream, rows, decoded.clone())
        });
        parts.collect()
    }

    /// Finds the part of a stream's `decoded` rows that is new and inside the window, and notes how
    /// much of its last block that uses. No other can have rows beyond.
    fn cut(&mut self, stream: usize, rows: &[u8], decoded: Range<usize>) -> Result<Range<usize>> {
        let blocks = &mut self.blocks[stream];
        let start = decoded.start + blocks.first().map_or(0, |queued| queued.used_rows);
        let is_inside = |row: u64| {
            let row = &rows[row as usize * self.shape.row_bytes..];
            Ok(self
                .end
                .as_ref()
                .is_none_or(|bound| match self.shape.compare(row, &bound.key) {
                    Ordering::Equal => stream <= bound.stream,
                    order => order.is_lt(),
                }))
        };
        let last_start = decoded.end - blocks.last().map_or(0, |last| last.row_count());
        let unsure = start.max(last_start) as u64..decoded.end as u64;
        let end = partition_point(unsure, is_inside)? as usize;
        if let Some(last) = blocks.last_mut() {
            last.used_rows = last.row_count() - (decoded.end - end);
        }
        Ok(start..end)
    }

    /// Returns the blocks that [`decode`](Self::decode) did not use up.
    pub fn give_back(self, feed: &mut Feed) {
        for (stream, mut blocks) in self.blocks.into_iter().enumerate() {
            if let Some(queued) = blocks.pop_if(|last| last.used_rows < last.row_count()) {
                feed.push_front(stream, queued);
            }
            feed.wake(stream);
        }
    }
}

impl Head {
    fn new(shape: Shape, stream: usize, next: &Queued) -> Self {
        let key = next.first_row()[..shape.key_bytes].to_vec();
        let prefix = shape.prefix(&key);
        Self {
            shape,
            prefix,
            key,
            stream,
        }
    }

    fn move_to(&mut self, next: &Queued) {
        (self.key).copy_from_slice(&next.first_row()[..self.shape.key_bytes]);
        self.prefix = self.shape.prefix(&self.key);
    }
}

impl Ord for Head {
    fn cmp(&self, other: &Self) -> Ordering {
        (self.prefix.cmp(&other.prefix))
            .then_with(|| self.shape.compare(&self.key, &other.key))
            .then(self.stream.cmp(&other.stream))
    }
}

impl PartialOrd for Head {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Head {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Head {}
