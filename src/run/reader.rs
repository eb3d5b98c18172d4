//! Finds keys and positions in slices, from pages of the index and single blocks.

use std::cmp::Ordering;
use std::iter::zip;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::cache::{BATCH_LEN, Cache};
use super::{Entry, Extent, Files, Inputs, Parser, Slice};
use crate::budget::BLOCK_OVERHEAD_BYTES;
use crate::error::Result;
use crate::record::Shape;

const PAGE_ENTRIES: u64 = 128;

/// A search reads this much of a sorted input at a time.
const PAGE_BYTES: usize = 4096;

/// A place in the order of all rows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pivot {
    /// Rows with a smaller key come before it. Of a long key this may be only the start, which
    /// is then longer than the index's prefixes.
    pub key: Vec<u8>,
    /// Which rows with an equal key do.
    pub tie: Tie,
}

/// Where a [`Pivot`] lies among the rows that have its key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Tie {
    /// Before them all.
    First,
    /// Just before one of them.
    At {
        /// That row's run.
        run: u64,
        /// Its position there.
        position: u64,
    },
    /// After them all.
    Last,
}

/// A key that starts with all that is known of a [`Pivot`]'s, so that their order is not known.
#[derive(Debug)]
pub struct Doubt(pub Vec<u8>);

/// Searches slices.
pub struct Reader {
    shape: Shape,
    block_rows: usize,
    inputs: Option<Arc<Inputs>>,
    cache: Cache,
}

impl Reader {
    /// A reader that keeps about `cache_bytes`.
    pub fn new(files: Files, shape: Shape, block_rows: usize, cache_bytes: usize) -> Self {
        Self {
            shape,
            block_rows,
            inputs: files.inputs.clone(),
            cache: Cache::new(files, cache_bytes),
        }
    }

    /// Reads the indexes of `slices` whole, if there is room. A search would wait for page after page.
    pub fn load_indexes<'a>(&mut self, slices: impl Iterator<Item = &'a Slice>) -> Result<()> {
        let index = |slice: &Slice| (slice.file, slice.blocks.end..slice.bytes().end);
        let slices = slices.filter(|slice| slice.file.input().is_none());
        let indexes: Vec<_> = slices.map(index).collect();
        let size_bytes: u64 = indexes.iter().map(|(_, it)| it.end - it.start).sum();
        if size_bytes > self.cache.most_bytes as u64 / 2 {
            return Ok(());
        }
        self.cache.fetch(indexes, |cache, file, start, index| {
            let page_bytes = PAGE_ENTRIES as usize * Entry::BYTES;
            for (start, page) in (start..).step_by(page_bytes).zip(index.chunks(page_bytes)) {
                cache.insert(file, start, page.to_vec());
            }
            Ok(())
        })
    }

    /// The blocks that hold `positions`, which `holder` is to serve.
    pub fn extent(
        &mut self,
        slice: &Slice,
        positions: Range<u64>,
        holder: usize,
    ) -> Result<Extent> {
        if positions == slice.positions {
            return Ok(slice.extent(holder));
        } else if slice.file.input().is_some() {
            return Ok(slice.extent_of_input(positions, holder));
        }
        let (first, _) = self.block_at(slice, positions.start)?;
        let (_, end) = self.block_at(slice, positions.end - 1)?;
        if first.offset >= end.offset {
            return Err(slice.file.damaged());
        }
        Ok(Extent {
            holder,
            file: slice.file,
            bytes: first.offset..end.offset,
            skip: (positions.start - slice.positions.start - first.rows_before) as usize,
            run: slice.run,
            positions,
        })
    }

    /// The key of the row at `position`.
    pub fn key_at(&mut self, slice: &Slice, position: u64) -> Result<&[u8]> {
        if let Some(Inputs { layout, .. }) = slice.file.input().and(self.inputs.as_deref()) {
            let count = PAGE_BYTES.div_ceil(layout.record_bytes()) as u64;
            let start = position / count * count;
            let page = (
                slice.file,
                slice.records(start..slice.positions.end.min(start + count)),
            );
            let rows = self
                .cache
                .get(page, |records| Some(layout.rows_of(&records)))?;
            let start = (position - start) as usize * self.shape.row_bytes;
            return Ok(&rows[start..][..self.shape.key_bytes]);
        }
        let (block, end) = self.block_at(slice, position)?;
        let (shape, block_rows, damaged) = (self.shape, self.block_rows, || slice.file.damaged());
        let part = (slice.file, block.offset..end.offset);
        let rows = self
            .cache
            .get(part, |stored| decode(shape, block_rows, stored))?;
        let start =
            (position - slice.positions.start - block.rows_before) as usize * shape.row_bytes;
        rows.get(start..start + shape.key_bytes).ok_or_else(damaged)
    }

    /// Bounds the first position that is not before `pivot`, from the index alone: it lies in the
    /// result or at its end. Both ends are clamped to `within`.
    pub fn narrow(
        &mut self,
        slice: &Slice,
        pivot: &Pivot,
        within: &Range<u64>,
    ) -> Result<Range<u64>> {
        let clamp = |position: u64| position.clamp(within.start, within.end);
        match pivot.tie {
            _ if within.is_empty() => return Ok(within.clone()),
            Tie::At { run, position } if run == slice.run => {
                return Ok(clamp(position)..clamp(position));
            }
            _ => {}
        }
        let prefix = Entry::prefix(self.shape, &pivot.key);
        let is_whole_key = self.shape.key_bytes <= Entry::PREFIX_BYTES;
        // Each look at an input is a read, so none is spent outside.
        let blocks = (slice.file.input()).map_or(0..slice.block_count, |_| within.clone());
        let mut blocks_before = |if_unknown: bool| {
            partition_point(blocks.clone(), |block| {
                let first = match slice.file.input() {
                    Some(_) => Entry::prefix(self.shape, self.key_at(slice, block)?),
                    None => self.entry(slice, block)?.prefix,
                };
                Ok(match first.cmp(&prefix) {
                    Ordering::Equal if !is_whole_key => if_unknown,
                    order => pivot.follows(order, slice.run),
                })
            })
        };
        let (surely, perhaps) = (blocks_before(false)?, blocks_before(true)?);
        let mut start = |block| {
            Ok(clamp(match slice.file.input() {
                Some(_) => block,
                None => slice.positions.start + self.entry(slice, block)?.rows_before,
            }))
        };
        let (low, high) = (start(surely.saturating_sub(1))?, start(perhaps)?);
        (low <= high)
            .then_some(low..high)
            .ok_or_else(|| slice.file.damaged())
    }

    /// The first position that is not before `pivot`, clamped to `within`, or the first key met
    /// that leaves it in doubt.
    pub fn settle(
        &mut self,
        slice: &Slice,
        pivot: &Pivot,
        within: &Range<u64>,
    ) -> Result<Result<u64, Doubt>> {
        let (shape, mut doubt) = (self.shape, None);
        let place = partition_point(self.narrow(slice, pivot, within)?, |position| {
            if doubt.is_some() {
                return Ok(false);
            }
            let key = self.key_at(slice, position)?;
            let order = pivot.order_of(key, shape);
            doubt = order.is_none().then(|| Doubt(key.to_vec()));
            Ok(order.is_some_and(|order| pivot.follows(order, slice.run)))
        })?;
        Ok(doubt.map_or(Ok(place), Err))
    }

    /// As [`settle`](Self::settle) for many slices, whose likeliest blocks are read side by side.
    pub fn settle_all(
        &mut self,
        slices: &[Slice],
        pivot: &Pivot,
        within: &[Range<u64>],
    ) -> Result<Result<Vec<u64>, Doubt>> {
        let (shape, block_rows, mut places) = (self.shape, self.block_rows, Vec::new());
        for (slices, within) in zip(slices.chunks(BATCH_LEN), within.chunks(BATCH_LEN)) {
            let mut blocks = Vec::new();
            for (slice, within) in zip(slices, within) {
                let open = self.narrow(slice, pivot, within)?;
                if !open.is_empty() && slice.file.input().is_none() {
                    let (block, end) = self.block_at(slice, open.start.midpoint(open.end))?;
                    blocks.push((slice.file, block.offset..end.offset));
                }
            }
            self.cache.fetch(blocks, |cache, file, start, stored| {
                let rows = decode(shape, block_rows, stored).ok_or_else(|| file.damaged());
                rows.map(|rows| cache.insert(file, start, rows))
            })?;
            for (slice, within) in zip(slices, within) {
                match self.settle(slice, pivot, within)? {
                    Ok(place) => places.push(place),
                    Err(doubt) => return Ok(Err(doubt)),
                }
            }
        }
        Ok(Ok(places))
    }

    /// The entries of the block that holds `position`, and of the next.
    fn block_at(&mut self, slice: &Slice, position: u64) -> Result<(Entry, Entry)> {
        let row = position - slice.positions.start;
        let next = partition_point(1..slice.block_count, |block| {
            Ok(self.entry(slice, block)?.rows_before <= row)
        })?;
        let (block, next) = (self.entry(slice, next - 1)?, self.entry(slice, next)?);
        // A header has room for at most `u16::MAX` bytes of padding.
        let most_bytes =
            self.block_rows * self.shape.row_bytes + BLOCK_OVERHEAD_BYTES + usize::from(u16::MAX);
        let is_sound = (block.rows_before..next.rows_before).contains(&row)
            && next.rows_before - block.rows_before <= self.block_rows as u64
            && (1..=most_bytes as u64).contains(&next.offset.saturating_sub(block.offset));
        is_sound
            .then_some((block, next))
            .ok_or_else(|| slice.file.damaged())
    }

    fn entry(&mut self, slice: &Slice, block: u64) -> Result<Entry> {
        let offset = |block: u64| slice.blocks.end + block * Entry::BYTES as u64;
        let first = block / PAGE_ENTRIES * PAGE_ENTRIES;
        let bytes = offset(first)..offset((first + PAGE_ENTRIES).min(slice.block_count + 1));
        let page = self.cache.get((slice.file, bytes), Some)?;
        let entry = page
            .get((block - first) as usize * Entry::BYTES..)
            .and_then(Entry::decode);
        let most_rows = block.saturating_mul(self.block_rows as u64);
        let is_sound = |entry: &Entry| {
            (block..=most_rows).contains(&{ entry.rows_before })
                && (slice.blocks.start..=slice.blocks.end).contains(&{ entry.offset })
        };
        entry.filter(is_sound).ok_or_else(|| slice.file.damaged())
    }
}

/// The rows of the block that is `stored`.
fn decode(shape: Shape, block_rows: usize, stored: Vec<u8>) -> Option<Vec<u8>> {
    let block = Parser::new(shape, block_rows).next(&mut stored.into());
    block.ok()??.decode(shape).ok()
}

impl Pivot {
    /// The order of `key` to its own, if enough of that is known to tell.
    fn order_of(&self, key: &[u8], shape: Shape) -> Option<Ordering> {
        match self.key.len() {
            known if known == shape.key_bytes => Some(shape.compare(key, &self.key)),
            known => Some(key[..known].cmp(&self.key)).filter(|order| order.is_ne()),
        }
    }

    /// Whether this comes after a row of another `run`, whose key has this `order` to its own.
    fn follows(&self, order: Ordering, run: u64) -> bool {
        match (order, self.tie) {
            (Ordering::Equal, Tie::At { run: own, .. }) => run < own,
            (Ordering::Equal, tie) => matches!(tie, Tie::Last),
            _ => order.is_lt(),
        }
    }
}

/// The first number in `range` that fails `is_before`, or its end.
pub fn partition_point(
    mut range: Range<u64>,
    mut is_before: impl FnMut(u64) -> Result<bool>,
) -> Result<u64> {
    while !range.is_empty() {
        let middle = range.start.midpoint(range.end);
        match is_before(middle)? {
            true => range.start = middle + 1,
            false => range.end = middle,
        }
    }
    Ok(range.start)
}
