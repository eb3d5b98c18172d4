//! Plain files, which are mapped. At most one is open for each call under way.

use std::ops::Range;

use super::{Chunk, Source};
use crate::error::{Context, Result};
use crate::storage::{Access, File, Lane, digest, fingerprint, in_background, steps};
use crate::tasks;

/// A fingerprint's unit is the whole records in this many bytes. Checkpoints depend on it.
const UNIT_BYTES: usize = 64 << 10;

/// The steps that each thread reads before their pages leave the cache.
const BATCH_STEPS: usize = 6;

/// The parts of a chunk that are read ahead at once, since each waits for one request at a time.
const MOST_PREFETCHES: usize = 8;

/// The least part. Each holds a step of 2 MiB in memory, which a small budget could not spare.
const PREFETCH_BYTES: usize = 8 << 20;

/// A file's number, and the bytes and positions of a range that lie in it.
type Span = (usize, Range<u64>, Range<u64>);

/// The file that a reader used last, with its number and stamp. Opening it again would ask a server.
#[derive(Default)]
pub struct LastFile(Option<(usize, File, u64)>);

impl Source<'_> {
    /// Calls `convert(records, the records before them, their rows)` on all threads until `rows` is full.
    pub fn load(
        &self,
        (input, LastFile(last)): (Range<u64>, &mut LastFile),
        mut rows: &mut [u8],
        row_bytes: usize,
        convert: impl Fn(&[u8], u64, &mut [u8]) + Sync,
    ) -> Result<Chunk> {
        let (mut fingerprint, mut stamps) = (0u64, Vec::new());
        let record_bytes = self.record_bytes();
        let step_len = self.unit_len() * (self.step_bytes / UNIT_BYTES).max(1);
        let batch_len = BATCH_STEPS * rayon::current_num_threads() * step_len;
        for (number, bytes, positions) in self.spans(input.clone()) {
            let (_, file, stamp) = match last.take().filter(|it| it.0 == number) {
                Some(open) => last.insert(open),
                None => {
                    let file = self.launch.open_input(number)?;
                    let stamp = self.stamp(number, file.stat()?)?;
                    last.insert((number, file, stamp))
                }
            };
            stamps.push(*stamp);
            // One long mapping, since on Lustre each asks every server for the file's length.
            let mapping = file.map(bytes.clone())?;
            let place = |position| (position - positions.start) as usize * record_bytes;
            for batch in steps(positions.clone(), batch_len) {
                let with_rows = steps(batch.clone(), step_len).map(|step| {
                    let rows = rows.split_off_mut(..(step.end - step.start) as usize * row_bytes);
                    (step, rows.expect("a row for each record"))
                });
                let sums = tasks::try_map(with_rows, |(step, rows)| {
                    let loaded = place(step.start)..place(step.end);
                    let records = mapping.load(loaded.clone()).cannot("read", file.path())?;
                    let convert = |records: &_, at, rows: &mut _| {
                        convert(records, self.axis.records_before(at), rows)
                    };
                    let sum = self.visit(records, step.start, rows, row_bytes, convert);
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
            streamed: None,
        })
    }

    /// Starts loading `input` into the page cache, in several parts at once.
    pub fn prefetch(&self, input: Range<u64>) {
        let count = (input.end - input.start) as usize;
        let part_len = count
            .div_ceil(MOST_PREFETCHES)
            .max(PREFETCH_BYTES.div_ceil(self.record_bytes()));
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

    /// Fingerprints and converts unit by unit, so that the second pass finds the records in cache.
    fn visit(
        &self,
        records: &[u8],
        first: u64,
        mut rows: &mut [u8],
        row_bytes: usize,
        convert: impl Fn(&[u8], u64, &mut [u8]),
    ) -> u64 {
        let unit_bytes = self.unit_len() * self.record_bytes();
        let units = records
            .chunks(unit_bytes)
            .zip((first..).step_by(self.unit_len()));
        units.fold(0, |sum, (records, position)| {
            // In this order, a change to the file in between fails the last check of the input.
            let part = fingerprint(records, position * self.record_bytes() as u64, unit_bytes);
            let rows = rows.split_off_mut(..records.len() / self.record_bytes() * row_bytes);
            convert(records, position, rows.expect("a row for each record"));
            sum.wrapping_add(part)
        })
    }

    /// The records in a unit of the fingerprint.
    fn unit_len(&self) -> usize {
        (UNIT_BYTES / self.record_bytes()).max(1)
    }

    fn spans(&self, input: Range<u64>) -> impl Iterator<Item = Span> {
        self.axis.pieces(input).map(|(file, positions)| {
            let (data, start) = (
                &self.survey.reading.data[file],
                self.axis.positions(file).start,
            );
            let offset = |position| data.start + (position - start) * self.record_bytes() as u64;
            (
                file,
                offset(positions.start)..offset(positions.end),
                positions,
            )
        })
    }
}
