//! Loads any range of plain files: it is mapped, or gathered from the columns of a table.

use std::ops::Range;

use super::{Chunk, Gatherer, Source};
use crate::error::{Context, Result};
use crate::record::Table;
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

/// What is gathered at a time: little enough to stay in cache, unless a strip would have less than this.
const GATHERED_BYTES: (usize, usize) = (256 << 10, 16 << 10);

/// The file that a reader used last, with its number and stamp. Opening it again would ask a server.
#[derive(Default)]
pub struct LastFile(Option<(usize, File, u64)>);

/// The rows that are yet to be filled, and the sum of the fingerprints so far.
struct Filling<'a, C> {
    rows: &'a mut [u8],
    row_bytes: usize,
    convert: C,
    fingerprint: u64,
}

/// Takes records, the records before them, and their rows.
trait Convert: Fn(&[u8], u64, &mut [u8]) + Sync {}
impl<F: Fn(&[u8], u64, &mut [u8]) + Sync> Convert for F {}

impl Source<'_> {
    /// Calls `convert(records, the records before them, their rows)` on all threads until `rows` is full.
    pub fn load(
        &self,
        (input, last): (Range<u64>, &mut LastFile),
        rows: &mut [u8],
        row_bytes: usize,
        convert: impl Fn(&[u8], u64, &mut [u8]) + Sync,
    ) -> Result<Chunk> {
        let (mut filling, mut stamps) = (
            Filling {
                rows,
                row_bytes,
                convert,
                fingerprint: 0,
            },
            Vec::new(),
        );
        for (number, positions) in self.axis.pieces(input.clone()) {
            match self.table_of(number) {
                Some(table) => {
                    stamps.extend(self.gather(table, number, positions, &mut filling)?)
                }
                None => stamps.push(self.map(last, number, positions, &mut filling)?),
            }
        }
        Ok(Chunk {
            input,
            fingerprint: filling.fingerprint,
            stamp: digest(stamps),
            streamed: None,
        })
    }

    /// Loads `positions` of the file of this `number`, and returns its stamp.
    fn map(
        &self,
        LastFile(last): &mut LastFile,
        number: usize,
        positions: Range<u64>,
        filling: &mut Filling<impl Convert>,
    ) -> Result<u64> {
        let (_, file, stamp) = match last.take().filter(|it| it.0 == number) {
            Some(open) => last.insert(open),
            None => {
                let file = self.launch.open_input(number)?;
                let stamp = self.stamp(number, file.stat()?)?;
                last.insert((number, file, stamp))
            }
        };
        // One long mapping, since on Lustre each asks every server for the file's length.
        let bytes = self.bytes(number, &positions);
        let mapping = file.map(bytes.clone())?;
        let place = |position| (position - positions.start) as usize * self.record_bytes();
        let step_len = self.whole_units(self.step_bytes);
        for batch in steps(positions.clone(), self.batch_len()) {
            self.fill(filling, steps(batch.clone(), step_len), |step, visit| {
                let loaded = place(step.start)..place(step.end);
                visit(mapping.load(loaded.clone()).cannot("read", file.path())?);
                mapping.unload(loaded);
                Ok(())
            })?;
            // Loading a step may have brought back the pages before it.
            mapping.unload(0..place(batch.end));
            if self.leaves_cache {
                file.release(bytes.start..bytes.start + place(batch.end) as u64);
            }
        }
        Ok(*stamp)
    }

    /// The same for an input of a `table`, and the stamps of its files.
    fn gather(
        &self,
        table: &Table,
        number: usize,
        positions: Range<u64>,
        filling: &mut Filling<impl Convert>,
    ) -> Result<Vec<u64>> {
        let mut files = Gatherer::open(&self.launch.storage, self.launch.inputs(), table, number)?;
        let stamp = |file| self.stamp(file, files.with(file, File::stat)?);
        let stamps = table.files(number).map(stamp).collect::<Result<_>>()?;
        let (least_bytes, strip_bytes) = GATHERED_BYTES;
        let step_bytes = least_bytes.max(table.strips.len() * strip_bytes);
        let step_len = self.whole_units(step_bytes.min(self.step_bytes));
        // A chunk that lies across two batches is unpacked twice.
        let batch_len = match files.is_packed() {
            true => self.whole_units(self.unpacking_bytes),
            false => self.batch_len(),
        };
        for batch in steps(positions.clone(), batch_len) {
            files.unpack(self.within(number, &batch))?;
            self.fill(filling, steps(batch.clone(), step_len), |step, visit| {
                files
                    .gather(self.within(number, &step))
                    .map(|it| visit(&it))
            })?;
            if self.leaves_cache {
                files.release(self.within(number, &(positions.start..batch.end)))?;
            }
        }
        Ok(stamps)
    }

    /// Fills the rows of `steps` on all threads. `load` shows the records of one to its visitor.
    fn fill(
        &self,
        filling: &mut Filling<impl Convert>,
        steps: impl Iterator<Item = Range<u64>>,
        load: impl Fn(Range<u64>, &mut dyn FnMut(&[u8])) -> Result<()> + Sync,
    ) -> Result<()> {
        let row_bytes = filling.row_bytes;
        let with_rows = steps.map(|step| {
            let rows = filling
                .rows
                .split_off_mut(..(step.end - step.start) as usize * row_bytes);
            (step, rows.expect("a row for each record"))
        });
        let convert = |records: &_, at, rows: &mut _| {
            (filling.convert)(records, self.axis.records_before(at), rows)
        };
        let sums = tasks::try_map(with_rows, |(step, rows)| {
            let (first, mut sum) = (step.start, 0);
            load(step, &mut |records| {
                sum = self.visit(records, first, rows, row_bytes, convert)
            })?;
            Ok(sum)
        })?;
        filling.fingerprint = sums
            .into_iter()
            .fold(filling.fingerprint, u64::wrapping_add);
        Ok(())
    }

    /// Starts loading `input` into the page cache, in several parts at once.
    pub fn prefetch(&self, input: Range<u64>) {
        let count = (input.end - input.start) as usize;
        let part_len = count
            .div_ceil(MOST_PREFETCHES)
            .max(PREFETCH_BYTES.div_ceil(self.record_bytes()));
        for part in steps(input, part_len) {
            let (storage, paths) = (self.launch.storage.clone(), self.launch.inputs());
            let with_path = |(file, bytes): (usize, _)| (paths[file].clone(), bytes);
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

    /// The records in as many units as about `size_bytes` hold.
    fn whole_units(&self, size_bytes: usize) -> usize {
        self.unit_len() * (size_bytes / UNIT_BYTES).max(1)
    }

    fn batch_len(&self) -> usize {
        BATCH_STEPS * rayon::current_num_threads() * self.whole_units(self.step_bytes)
    }

    /// Where `positions` lie among the records of the input of this `number`.
    fn within(&self, number: usize, positions: &Range<u64>) -> Range<u64> {
        let start = self.axis.positions(number).start;
        positions.start - start..positions.end - start
    }

    /// Their bytes, if it is mapped.
    fn bytes(&self, number: usize, positions: &Range<u64>) -> Range<u64> {
        let (data, records) = (
            &self.survey.reading.data[number],
            self.within(number, positions),
        );
        let offset = |record| data.start + record * self.record_bytes() as u64;
        offset(records.start)..offset(records.end)
    }

    /// The bytes that `input` has in each file, with its number.
    fn spans(&self, input: Range<u64>) -> impl Iterator<Item = (usize, Range<u64>)> {
        self.axis
            .pieces(input)
            .flat_map(|(number, positions)| match self.table_of(number) {
                Some(table) => table
                    .spans(number, self.within(number, &positions))
                    .collect(),
                None => vec![(number, self.bytes(number, &positions))],
            })
    }
}
