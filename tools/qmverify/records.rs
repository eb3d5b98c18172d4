//! Files as one sequence of records, read a bounded step at a time.

use std::ops::Range;
use std::path::{Path, PathBuf};

use qmsort::Result;
use qmsort::internals::error::Context;
use qmsort::internals::record::Table;
use qmsort::internals::source::Gatherer;
use xxhash_rust::xxh3::xxh3_64;

use crate::code::chain;
use crate::shelf::{Opened, Shelf};
use crate::specialise::specialise;

/// What a thread maps at a time: enough to keep a disk reading ahead.
const STEP_BYTES: u64 = 4 << 20;

/// More than this is dropped from the page cache once it is read: it would only evict other data,
/// and pages that are reused fill faster than fresh ones.
const MOST_CACHED_BYTES: u64 = 512 << 20;

/// The records of the output, or of all inputs.
pub struct Records<'a> {
    pub record_bytes: usize,
    pub count: u64,
    shelf: &'a Shelf<'a>,
    parts: Vec<Part<'a>>,
    paths: &'a [PathBuf],
    table: Option<&'a Table>,
}

/// The records of one file.
struct Part<'a> {
    number: usize,
    path: &'a Path,
    data_offset: u64,
    positions: Range<u64>,
}

impl Part<'_> {
    fn gather(&self, files: &mut Gatherer, positions: Range<u64>) -> Result<Vec<u8>> {
        let records = positions.start - self.positions.start..positions.end - self.positions.start;
        files.unpack(records.clone())?;
        files.gather(records)
    }
}

enum Reader<'a> {
    Plain(Opened),
    Table(Gatherer<'a>),
}

impl<'a> Records<'a> {
    /// `data` has the bytes that are records in each of `paths`, or would be outside a `table`.
    pub fn new(
        shelf: &'a Shelf<'a>,
        paths: &'a [PathBuf],
        (data, table): (&[Range<u64>], Option<&'a Table>),
        record_bytes: usize,
    ) -> Self {
        let mut count = 0;
        let mut parts = Vec::new();
        for (number, (path, data)) in paths.iter().zip(data).enumerate() {
            let positions = count..count + (data.end - data.start) / record_bytes as u64;
            count = positions.end;
            parts.extend((!positions.is_empty()).then_some(Part {
                number,
                path,
                data_offset: data.start,
                positions,
            }));
        }
        Self {
            record_bytes,
            count,
            shelf,
            parts,
            paths,
            table,
        }
    }

    /// The records in a step.
    pub fn step(&self) -> u64 {
        STEP_BYTES / self.record_bytes as u64
    }

    /// Calls `visit` with the first position and the bytes of each step of `positions`, in order.
    pub fn visit(
        &self,
        positions: Range<u64>,
        mut visit: impl FnMut(u64, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let mut start = positions.start;
        while start < positions.end {
            let part = self.part_of(start);
            let mut file = self.open(part)?;
            let end = positions.end.min(part.positions.end);
            for step in steps(start..end, self.step()) {
                self.map_in(&mut file, part, step.clone(), |bytes| {
                    visit(step.start, bytes)
                })?;
            }
            start = end;
        }
        Ok(())
    }

    /// Calls `visit` with all the bytes of `positions` at once.
    pub fn map(
        &self,
        positions: Range<u64>,
        visit: impl FnOnce(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let part = self.part_of(positions.start);
        if positions.end <= part.positions.end {
            return self.map_in(&mut self.open(part)?, part, positions, visit);
        }
        let mut joined = Vec::new();
        self.visit(positions, |_, bytes| {
            joined.extend_from_slice(bytes);
            Ok(())
        })?;
        visit(&joined)
    }

    pub fn record(&self, position: u64) -> Result<Vec<u8>> {
        let part = self.part_of(position);
        match self.open(part)? {
            Reader::Plain(file) => file.read(self.bytes(part, position..position + 1)),
            Reader::Table(mut files) => part.gather(&mut files, position..position + 1),
        }
    }

    fn open(&self, part: &Part) -> Result<Reader<'a>> {
        match self.table.filter(|it| it.gathers(part.number)) {
            Some(table) => Gatherer::open(self.shelf.storage, self.paths, table, part.number)
                .map(Reader::Table),
            None => self.shelf.open(part.path).map(Reader::Plain),
        }
    }

    fn map_in(
        &self,
        reader: &mut Reader,
        part: &Part,
        positions: Range<u64>,
        visit: impl FnOnce(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let opened = match reader {
            Reader::Plain(opened) => opened,
            Reader::Table(files) => return visit(&part.gather(files, positions)?),
        };
        let (file, bytes) = (&opened.file, opened.place(self.bytes(part, positions)));
        let all = 0..(bytes.end - bytes.start) as usize;
        visit((file.map(bytes.clone())?.load(all)).cannot("read", part.path)?)?;
        if self.count * self.record_bytes as u64 > MOST_CACHED_BYTES {
            file.release(bytes);
        }
        Ok(())
    }

    fn part_of(&self, position: u64) -> &Part<'a> {
        &self.parts[self
            .parts
            .partition_point(|part| part.positions.end <= position)]
    }

    fn bytes(&self, part: &Part, positions: Range<u64>) -> Range<u64> {
        let offset = |position| {
            part.data_offset + (position - part.positions.start) * self.record_bytes as u64
        };
        offset(positions.start)..offset(positions.end)
    }
}

/// `positions` in steps of `step`.
pub fn steps(positions: Range<u64>, step: u64) -> impl Iterator<Item = Range<u64>> + Send {
    let end = positions.end;
    (positions.step_by(step as usize)).map(move |start| start..end.min(start + step))
}

/// The greatest distance up to `limit` that `holds`, as do all less. A short one takes few tries.
pub fn reach(limit: u64, holds: impl Fn(u64) -> Result<bool>) -> Result<u64> {
    let (mut near, mut far) = (0, limit + 1);
    while far - near > 1 {
        let distance = (2 * near + 1).min(near.midpoint(far));
        match holds(distance)? {
            true => near = distance,
            false => far = distance,
        }
    }
    Ok(near)
}

/// The places before `count` that are like `place`. They must be side by side.
pub fn around(place: u64, count: u64, is_like: impl Fn(u64) -> Result<bool>) -> Result<Range<u64>> {
    let before = reach(place, |distance| is_like(place - distance))?;
    let after = reach(count - 1 - place, |distance| is_like(place + distance))?;
    Ok(place - before..place + after + 1)
}

/// The count or position that ends a record.
pub fn last_number(record: &[u8]) -> u64 {
    u64::from_le_bytes(*record.last_chunk().expect("the record ends with a number"))
}

/// Calls `take` with each of `items` and the hash of the next record's first `hashed_bytes`.
#[inline(always)]
pub fn hash_each<T>(
    records: &[u8],
    (record_bytes, hashed_bytes): (usize, usize),
    items: impl Iterator<Item = T>,
    mut take: impl FnMut(T, u64),
) {
    let pairs = items.zip(records.chunks_exact(record_bytes));
    specialise!(hashed_bytes in [1, 2, 4, 6, 8, 12, 16] => for (item, record) in pairs {
        take(item, hash_record(&record[..hashed_bytes]));
    });
}

#[inline(always)]
pub fn hash_record(record: &[u8]) -> u64 {
    // Up to here, a word at a time is the quicker.
    if record.len() > 16 {
        return xxh3_64(record);
    }
    record.chunks(8).fold(0, |hash, bytes| {
        let mut word = [0; 8];
        word[..bytes.len()].copy_from_slice(bytes);
        chain(hash, u64::from_le_bytes(word))
    })
}
