//! The source: all records of the job, by position, and what identifies them.
//!
//! It is the input files, mapped. At most one is open for each call under way.

mod survey;

use std::ops::Range;

use serde::{Deserialize, Serialize};

pub use survey::{Sample, Survey};

use crate::error::{Context, Error, Result};
use crate::launch::Launch;
use crate::storage::{Access, File, Lane, Stat, digest, fingerprint, in_background, steps};
use crate::tasks;

/// A fingerprint's unit is the whole records in this many bytes. Checkpoints depend on it.
const UNIT_BYTES: usize = 64 << 10;

/// The steps that each thread reads before their pages leave the cache.
const BATCH_STEPS: usize = 6;

/// The parts of a chunk that are read ahead at once, since each waits for one request at a time.
const MOST_PREFETCHES: usize = 8;

/// The least part. Each holds a step of 2 MiB in memory, which a small budget could not spare.
const PREFETCH_BYTES: usize = 8 << 20;

/// What a range of the input held when it was read.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Chunk {
    /// Its positions.
    pub input: Range<u64>,
    /// The fingerprint of its records.
    pub fingerprint: u64,
    /// The digest of the stamps that its reader saw on its files.
    #[serde(default)]
    pub stamp: u64,
}

/// The records of all inputs.
pub struct Source<'a> {
    launch: &'a Launch<'a>,
    pub survey: Survey,
    /// The position after each file's last record.
    ends: Vec<u64>,
    record_bytes: usize,
    /// The records in a unit of the fingerprint.
    unit: usize,
    /// The records that one thread loads at a time.
    step: usize,
    /// Whether pages are released once they are read, so that the next chunk reuses them.
    leaves_cache: bool,
}

/// A file's number, and the bytes and positions of a range that lie in it.
type Span = (usize, Range<u64>, Range<u64>);

impl<'a> Source<'a> {
    /// The records that `survey` found, of which each thread loads about `step_bytes` at a time.
    pub fn new(launch: &'a Launch, survey: Survey, step_bytes: usize, leaves_cache: bool) -> Self {
        let record_bytes = survey.reading.layout.record_bytes();
        let ends = survey.reading.data.iter().scan(0, |end, data| {
            *end += (data.end - data.start) / record_bytes as u64;
            Some(*end)
        });
        let unit = (UNIT_BYTES / record_bytes).max(1);
        let step = unit * (step_bytes / UNIT_BYTES).max(1);
        Self {
            launch,
            ends: ends.collect(),
            survey,
            record_bytes,
            unit,
            step,
            leaves_cache,
        }
    }

    /// Calls `convert(records, first position, their rows)` on all threads until `rows` is full.
    pub fn load(
        &self,
        input: Range<u64>,
        mut rows: &mut [u8],
        row_bytes: usize,
        convert: impl Fn(&[u8], u64, &mut [u8]) + Sync,
    ) -> Result<Chunk> {
        let (mut fingerprint, mut stamps) = (0u64, Vec::new());
        let batch_len = BATCH_STEPS * rayon::current_num_threads() * self.step;
        for (number, bytes, positions) in self.spans(input.clone()) {
            let file = self.launch.open_input(number)?;
            stamps.push(self.stamp(number, file.stat()?)?);
            // One long mapping, since on Lustre each asks every server for the file's length.
            let mapping = file.map(bytes.clone())?;
            let place = |position| (position - positions.start) as usize * self.record_bytes;
            for batch in steps(positions.clone(), batch_len) {
                let with_rows = steps(batch.clone(), self.step).map(|step| {
                    let rows = rows.split_off_mut(..(step.end - step.start) as usize * row_bytes);
                    (step, rows.expect("a row for each record"))
                });
                let sums = tasks::try_map(with_rows, |(step, rows)| {
                    let loaded = place(step.start)..place(step.end);
                    let records = mapping.load(loaded.clone()).cannot("read", file.path())?;
                    let sum = self.visit(records, step.start, rows, row_bytes, &convert);
                    mapping.unload(loaded);
                    Ok(sum)
                })?;
                fingerprint = sums.into_iter().fold(fingerprint, u64::wrapping_add);
                // Loading a step may have brought back the pages before it.
                mapping.unload(0..place(batch.end));
                if self.leaves_cache {
                    file.release(bytes.start..bytes.start + place(batch.end) as u64);
                }
            }
        }
        let stamp = digest(stamps);
        Ok(Chunk {
            input,
            fingerprint,
            stamp,
        })
    }

    /// What [`load`](Self::load) would return for `input`.
    pub fn look(&self, input: Range<u64>) -> Result<Chunk> {
        self.load(input, &mut [], 0, |_, _, _| ())
    }

    /// Starts loading `input` into the page cache, in several parts at once.
    pub fn prefetch(&self, input: Range<u64>) {
        let count = (input.end - input.start) as usize;
        let part_len = count
            .div_ceil(MOST_PREFETCHES)
            .max(PREFETCH_BYTES.div_ceil(self.record_bytes));
        for part in steps(input, part_len) {
            let (storage, paths) = (self.launch.storage.clone(), self.launch.inputs());
            let with_path = |(file, bytes, _): Span| (paths[file].clone(), bytes);
            let spans: Vec<_> = self.spans(part).map(with_path).collect();
            in_background(&self.launch.storage, Lane::Read, move || {
                spans.into_iter().try_for_each(|(path, bytes)| {
                    File::open(&storage, &path, Access::Read)?.prefetch(bytes)
                })
            });
        }
    }

    /// Whether `chunk` was read from files that had these `stamps`.
    pub fn has_stamps(&self, chunk: &Chunk, stamps: &[u64]) -> bool {
        let spans = self.spans(chunk.input.clone());
        chunk.stamp == digest(spans.map(|(file, ..)| stamps[file]))
    }

    /// The files' stamps as they are now. It fails if a length has changed.
    pub fn fresh_stamps(&self) -> Result<Vec<u64>> {
        let stat = |path| self.launch.storage.stat(path).cannot("read", path);
        let paths = self.launch.inputs().iter().enumerate();
        paths
            .map(|(it, path)| self.stamp(it, stat(path)?))
            .collect()
    }

    fn stamp(&self, file: usize, stat: Stat) -> Result<u64> {
        let is_as_long = stat.size_bytes == self.survey.sample.sizes[file];
        is_as_long.ok_or_else(|| self.changed(file, file))?;
        Ok(stat.stamp().digest())
    }

    /// The error for a `chunk` that its files no longer hold.
    pub fn blame(&self, chunk: &Chunk) -> Error {
        let file_of = |position| self.ends.partition_point(|&end| end <= position);
        let last = file_of(chunk.input.end.saturating_sub(1)).min(self.ends.len() - 1);
        self.changed(file_of(chunk.input.start).min(last), last)
    }

    fn changed(&self, first: usize, last: usize) -> Error {
        let name = |file: usize| self.launch.inputs()[file].display();
        let inputs = match first == last {
            true => name(first).to_string(),
            false => format!("one of {} to {}", name(first), name(last)),
        };
        Error::failed(format!("{inputs} changed while it was being sorted"))
            .advise("run the same command again once it is complete")
    }

    /// Fingerprints and converts unit by unit, so that the second pass finds the records in cache.
    fn visit(
        &self,
        records: &[u8],
        first: u64,
        mut rows: &mut [u8],
        row_bytes: usize,
        convert: impl Fn(&[u8], u64, &mut [u8]),
    ) -> u64 {
        let unit_bytes = self.unit * self.record_bytes;
        let units = records.chunks(unit_bytes).zip((first..).step_by(self.unit));
        units.fold(0, |sum, (records, position)| {
            // In this order, a change to the file in between fails the last check of the input.
            let part = fingerprint(records, position * self.record_bytes as u64, unit_bytes);
            let rows = rows.split_off_mut(..records.len() / self.record_bytes * row_bytes);
            convert(records, position, rows.expect("a row for each record"));
            sum.wrapping_add(part)
        })
    }

    fn spans(&self, input: Range<u64>) -> impl Iterator<Item = Span> {
        let first = self.ends.partition_point(|&end| end <= input.start);
        let spans = (first..self.ends.len()).map_while(move |file| {
            let (data, end) = (&self.survey.reading.data[file], self.ends[file]);
            let record_bytes = self.record_bytes as u64;
            let start = end - (data.end - data.start) / record_bytes;
            let offset = |position| data.start + (position - start) * record_bytes;
            (start < input.end).then(|| {
                let positions = start.max(input.start)..end.min(input.end);
                let bytes = offset(positions.start)..offset(positions.end);
                (file, bytes, positions)
            })
        });
        spans.filter(|(.., positions)| !positions.is_empty())
    }
}
