//! The input files as one sequence of records, read through short-lived mappings.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use rayon::prelude::*;

use super::{Access, File, Lane, Shared, fingerprint, in_background};
use crate::error::Result;

/// A fingerprint's unit is the whole records in this many bytes. Checkpoints depend on it.
const UNIT_BYTES: usize = 64 << 10;

/// The steps that each thread maps before their pages are released.
const BATCH_STEPS: usize = 6;

/// One input file.
#[derive(Clone, Debug)]
pub struct Source {
    /// Where it is.
    pub path: PathBuf,
    /// Where its records lie.
    pub data: Range<u64>,
}

/// All records of a job, by position. At most one file is open for each call under way.
#[derive(Clone)]
pub struct Input {
    storage: Shared,
    sources: Arc<[Source]>,
    /// The position after each source's last record.
    ends: Arc<[u64]>,
    record_bytes: usize,
    /// The records in a unit of the fingerprint.
    unit: usize,
    /// The records that one thread maps at a time.
    step: usize,
    /// Whether pages are released once they are read, so that the next chunk reuses them.
    leaves_cache: bool,
}

/// The part of a range of positions that lies in one file.
struct Span<'a> {
    source: &'a Source,
    bytes: Range<u64>,
    positions: Range<u64>,
}

impl Input {
    /// The records of `sources`, mapped about `map_bytes` at a time by each thread.
    pub fn new(
        storage: &Shared,
        sources: Vec<Source>,
        record_bytes: usize,
        map_bytes: usize,
        leaves_cache: bool,
    ) -> Self {
        let ends = sources.iter().scan(0, |end, source| {
            *end += (source.data.end - source.data.start) / record_bytes as u64;
            Some(*end)
        });
        let unit = (UNIT_BYTES / record_bytes).max(1);
        Self {
            storage: storage.clone(),
            ends: ends.collect(),
            sources: sources.into(),
            record_bytes,
            unit,
            step: unit * (map_bytes / UNIT_BYTES).max(1),
            leaves_cache,
        }
    }

    /// The records of all sources.
    pub fn record_count(&self) -> u64 {
        self.ends.last().copied().unwrap_or(0)
    }

    /// Calls `convert(records, first position, their rows)` on all threads until `rows` is full,
    /// and returns the fingerprint of what it read.
    pub fn load(
        &self,
        positions: Range<u64>,
        mut rows: &mut [u8],
        row_bytes: usize,
        convert: impl Fn(&[u8], u64, &mut [u8]) + Sync,
    ) -> Result<u64> {
        let mut sum = 0u64;
        for span in self.spans(positions) {
            let size_bytes = (span.positions.end - span.positions.start) as usize * row_bytes;
            let rows = rows
                .split_off_mut(..size_bytes)
                .expect("a row for each record");
            let steps = rows.chunks_mut(self.step * row_bytes);
            sum = sum.wrapping_add(self.read(&span, steps, |records, position, rows| {
                let units = records.chunks(self.unit * self.record_bytes);
                let rows = rows.chunks_mut(self.unit * row_bytes);
                let positions = (position..).step_by(self.unit);
                // Unit by unit, so that the second pass finds the records still in cache.
                let each = units
                    .zip(rows)
                    .zip(positions)
                    .map(|((records, rows), position)| {
                        // In this order, a change to the file in between fails the last check of the input.
                        let fingerprint = self.fingerprint_at(records, position);
                        convert(records, position, rows);
                        fingerprint
                    });
                each.fold(0, u64::wrapping_add)
            })?);
        }
        Ok(sum)
    }

    /// What [`load`](Self::load) would return for `positions`.
    pub fn fingerprint(&self, positions: Range<u64>) -> Result<u64> {
        self.spans(positions).try_fold(0u64, |sum, span| {
            let count = (span.positions.end - span.positions.start).div_ceil(self.step as u64);
            let part = self.read(&span, 0..count, |records, at, _| {
                self.fingerprint_at(records, at)
            })?;
            Ok(sum.wrapping_add(part))
        })
    }

    /// Starts loading `positions` into the page cache.
    pub fn prefetch(&self, positions: Range<u64>) {
        let input = self.clone();
        in_background(&self.storage, Lane::Read, move || -> Result<()> {
            for span in input.spans(positions) {
                let file = File::open(&input.storage, &span.source.path, Access::Read)?;
                let mut steps = (0..).map(|step| input.step_bytes(&span, step));
                let mut steps = steps.by_ref().take_while(|bytes| !bytes.is_empty());
                steps.try_for_each(|bytes| file.map(bytes).map(drop))?;
            }
            Ok(())
        });
    }

    /// Maps each step of `span` on some thread, and sums what `visit` makes of them.
    fn read<T: Send>(
        &self,
        span: &Span,
        steps: impl Iterator<Item = T>,
        visit: impl Fn(&[u8], u64, T) -> u64 + Sync,
    ) -> Result<u64> {
        let file = File::open(&self.storage, &span.source.path, Access::Read)?;
        let batch_len = BATCH_STEPS * rayon::current_num_threads();
        let (mut steps, mut sum) = (steps.enumerate(), 0u64);
        loop {
            let batch: Vec<_> = steps.by_ref().take(batch_len).collect();
            let Some(&(last, _)) = batch.last() else {
                return Ok(sum);
            };
            let sums = batch.into_par_iter().map(|(step, item)| {
                let records = file.map(self.step_bytes(span, step))?;
                let position = span.positions.start + (step * self.step) as u64;
                Ok(visit(&records, position, item))
            });
            sum = sum.wrapping_add(sums.try_reduce(|| 0, |a, b| Ok(a.wrapping_add(b)))?);
            if self.leaves_cache {
                file.release(span.bytes.start..self.step_bytes(span, last).end);
            }
        }
    }

    fn fingerprint_at(&self, records: &[u8], position: u64) -> u64 {
        let offset = position * self.record_bytes as u64;
        fingerprint(records, offset, self.unit * self.record_bytes)
    }

    fn step_bytes(&self, span: &Span, step: usize) -> Range<u64> {
        let size_bytes = (self.step * self.record_bytes) as u64;
        let start = span.bytes.start + step as u64 * size_bytes;
        start..span.bytes.end.min(start + size_bytes)
    }

    fn spans(&self, positions: Range<u64>) -> impl Iterator<Item = Span<'_>> {
        let first = self.ends.partition_point(|&end| end <= positions.start);
        let files = self.sources.iter().zip(self.ends.iter()).skip(first);
        let spans = files.map_while(move |(source, &end)| {
            let record_bytes = self.record_bytes as u64;
            let start = end - (source.data.end - source.data.start) / record_bytes;
            let offset = |position| source.data.start + (position - start) * record_bytes;
            (start < positions.end).then(|| {
                let positions = start.max(positions.start)..end.min(positions.end);
                let bytes = offset(positions.start)..offset(positions.end);
                Span {
                    source,
                    bytes,
                    positions,
                }
            })
        });
        spans.filter(|span| !span.positions.is_empty())
    }
}
