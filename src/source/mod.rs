//! The source: all records of the job, by position, and what identifies them.
//!
//! Plain files are mapped or gathered, in any order. Pipes and archives are streams, and are read from their start.

mod axis;
mod gather;
mod kind;
mod load;
mod pipes;
mod stream;
mod survey;
mod tap;
mod unpack;
mod windows;

use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub use axis::Axis;
pub use gather::Gatherer;
pub use kind::Kind;
pub use load::LastFile;
pub use pipes::{Pipes, spent};
pub use stream::Stream;
pub use survey::{Sample, Survey};
pub use tap::{Streamed, Tap};
pub use unpack::Means;
pub use windows::{Windows, unpacking_bytes};

use crate::error::{Context, Error, Result};
use crate::launch::Launch;
use crate::record::{Header, Reading, Table};
use crate::run::{Input, Inputs};
use crate::storage::{Frames, Stat, Store, digest, name_of_input};

/// What a range of the input held when it was read.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Chunk {
    /// Its positions.
    pub input: Range<u64>,
    /// The fingerprint of its records, or of a stream's stored bytes.
    pub fingerprint: u64,
    /// The digest of the stamps that its reader saw on its files.
    #[serde(default)]
    pub stamp: u64,
    /// What was read, if it is of a stream.
    #[serde(default)]
    pub streamed: Option<Streamed>,
}

impl Chunk {
    /// Whether only its stamp vouches for it.
    pub fn is_unread(&self) -> bool {
        self.fingerprint == 0 && self.streamed.is_none() && !self.input.is_empty()
    }
}

/// The records of all inputs.
pub struct Source<'a> {
    launch: &'a Launch<'a>,
    pipes: &'a Pipes,
    pub survey: Survey,
    pub axis: Axis,
    /// What one thread loads at a time.
    step_bytes: usize,
    /// What the HDF5 library is asked for at a time.
    unpacking_bytes: usize,
    /// Whether pages are released once they are read, so that the next chunk reuses them.
    leaves_cache: bool,
    /// The header and the trailer of the first input, if it is a stream that has been read.
    frame: Vec<u8>,
}

impl<'a> Source<'a> {
    /// The records that `survey` found.
    pub fn new(launch: &'a Launch, pipes: &'a Pipes, survey: Survey) -> Self {
        let record_bytes = survey.reading.layout.record_bytes();
        let count = |(data, &kind): (&Range<u64>, _)| {
            (kind == Kind::Mapped).then(|| (data.end - data.start) / record_bytes as u64)
        };
        let counts = survey.reading.data.iter().zip(&survey.kinds).map(count);
        let mut source = Self {
            launch,
            pipes,
            axis: Axis::new(counts, record_bytes),
            survey,
            step_bytes: 0,
            unpacking_bytes: 0,
            leaves_cache: true,
            frame: Vec::new(),
        };
        source.learn(&[]);
        source
    }

    /// The same, with each thread loading about `step_bytes` of a plain file at a time, in a rank that
    /// has `memory_bytes`.
    pub fn loading(self, step_bytes: usize, memory_bytes: usize, leaves_cache: bool) -> Self {
        Self {
            step_bytes,
            unpacking_bytes: unpacking_bytes(memory_bytes),
            leaves_cache,
            ..self
        }
    }

    /// Notes what `chunks` have found of the streams, and counts or guesses the records anew.
    pub fn learn(&mut self, chunks: &[Chunk]) {
        self.axis.learn(chunks);
        let frames = chunks
            .iter()
            .flat_map(|it| &it.streamed)
            .map(|it| &it.frame);
        self.frame = frames
            .max_by_key(|it| it.len())
            .cloned()
            .unwrap_or_default();
        let guess = self.survey.unpacked_bytes / self.record_bytes() as u64;
        let guess = if self.is_counted() {
            0
        } else {
            guess.min(self.axis.all().end / 2)
        };
        let mapped = (self.survey.kinds.iter().enumerate()).filter(|it| *it.1 == Kind::Mapped);
        let mapped: u64 = mapped.flat_map(|(input, _)| self.axis.count(input)).sum();
        self.survey.reading.record_count = self.count_in(&self.axis.all()).max(mapped + guess);
    }

    /// Whether the number of records is known.
    pub fn is_counted(&self) -> bool {
        (0..self.survey.kinds.len()).all(|input| self.axis.count(input).is_some())
    }

    /// Whether an earlier attempt may have read from the pipes.
    pub fn has_spent_pipes(&self) -> bool {
        self.pipes.are_spent
    }

    /// The records that `range` is known to have.
    pub fn count_in(&self, range: &Range<u64>) -> u64 {
        self.axis.records_before(range.end) - self.axis.records_before(range.start)
    }

    /// The parts of `ranges` that lie in each input whose kind `is_wanted`, with its number.
    pub fn pieces(
        &self,
        ranges: &[Range<u64>],
        is_wanted: fn(Kind) -> bool,
    ) -> Vec<(usize, Range<u64>)> {
        let all = ranges
            .iter()
            .flat_map(|range| self.axis.pieces(range.clone()));
        all.filter(|&(input, _)| is_wanted(self.survey.kinds[input]))
            .collect()
    }

    /// The inputs as runs.
    pub fn as_runs(&self) -> Inputs {
        let input = |(number, path): (_, &PathBuf)| Input {
            path: path.clone(),
            first: self.axis.records_before(self.axis.positions(number).start),
        };
        Inputs {
            layout: self.survey.reading.layout.clone(),
            files: self.launch.inputs().iter().enumerate().map(input).collect(),
        }
    }

    /// Fills `bytes` from `offset` on in the header of an output of `record_count` records.
    pub fn read_header(&self, record_count: u64, offset: u64, bytes: &mut [u8]) -> Result<()> {
        let Header::Npy(npy) = &self.survey.reading.header else {
            return self.read_frame((offset, offset), bytes);
        };
        bytes.copy_from_slice(&npy.render(record_count)[offset as usize..][..bytes.len()]);
        Ok(())
    }

    /// The same in its trailer.
    pub fn read_trailer(&self, offset: u64, bytes: &mut [u8]) -> Result<()> {
        let Reading { data, header, .. } = &self.survey.reading;
        self.read_frame((data[0].end + offset, header.len_bytes() + offset), bytes)
    }

    fn read_frame(&self, (in_file, in_frame): (u64, u64), bytes: &mut [u8]) -> Result<()> {
        if self.survey.kinds[0] == Kind::Mapped {
            return self.launch.open_input(0)?.read_exact_at(bytes, in_file);
        }
        bytes.copy_from_slice(&self.frame[in_frame as usize..][..bytes.len()]);
        Ok(())
    }

    /// A chunk that only the survey's stamps vouch for.
    pub fn unread(&self, input: Range<u64>) -> Chunk {
        Chunk {
            stamp: self.stamp_of(&input, &self.survey.stamps),
            input,
            fingerprint: 0,
            streamed: None,
        }
    }

    /// What reading `chunk` would give now. A pipe's stays as it is, and an unread one never does.
    pub fn look(&self, chunk: &Chunk) -> Result<Chunk> {
        let input = self.axis.input_at(chunk.input.start);
        let mut seen = chunk.clone();
        match (&chunk.streamed, self.survey.kinds[input]) {
            _ if chunk.is_unread() => seen.fingerprint = 1,
            (None, _) => {
                return self.load(
                    (seen.input, &mut LastFile::default()),
                    &mut [],
                    0,
                    |_, _, _| (),
                );
            }
            (Some(_), Kind::Pipe) => {}
            (Some(Streamed { stored, .. }), _) => {
                let (file, page_bytes) =
                    (self.launch.open_input(input)?, self.launch.grain.page_bytes);
                let frames = Frames::new(16 * page_bytes, 2)?;
                seen.stamp = digest([self.stamp(input, file.stat()?)?]);
                seen.fingerprint = file.fingerprint(stored.clone(), page_bytes, &frames)?;
            }
        }
        Ok(seen)
    }

    /// Whether `chunk` was read from files that had these `stamps`.
    pub fn has_stamps(&self, chunk: &Chunk, stamps: &[u64]) -> bool {
        chunk.stamp == self.stamp_of(&chunk.input, stamps)
    }

    /// The files' stamps as they are now. It fails if a length has changed.
    pub fn fresh_stamps(&self) -> Result<Vec<u64>> {
        let stamp = |(input, path): (usize, &PathBuf)| match self.survey.kinds[input] {
            Kind::Pipe => Ok(self.survey.stamps[input]),
            _ => self.stamp(input, self.launch.storage.stat(path).cannot("read", path)?),
        };
        self.launch.inputs().iter().enumerate().map(stamp).collect()
    }

    /// The error for a `chunk` that its files no longer hold.
    pub fn blame(&self, chunk: &Chunk) -> Error {
        let first = self.axis.input_at(chunk.input.start);
        self.changed(first, self.files(&chunk.input).last().unwrap_or(first))
    }

    /// What a message calls the inputs from `first` to `last`.
    pub fn names(&self, first: usize, last: usize) -> String {
        let name = |file: usize| name_of_input(&self.launch.inputs()[file]).display();
        match first == last {
            true => name(first).to_string(),
            false => format!("{} to {}", name(first), name(last)),
        }
    }

    fn record_bytes(&self) -> usize {
        self.survey.reading.layout.record_bytes()
    }

    /// The table that the records of `input` must be gathered from.
    fn table_of(&self, input: usize) -> Option<&Table> {
        self.survey
            .reading
            .table
            .as_ref()
            .filter(|it| it.gathers(input))
    }

    /// The numbers of the files that hold `positions`.
    fn files(&self, positions: &Range<u64>) -> impl Iterator<Item = usize> {
        let files = |(input, _)| {
            self.table_of(input)
                .map_or(input..input + 1, |it| it.files(input))
        };
        self.axis.pieces(positions.clone()).flat_map(files)
    }

    fn stamp_of(&self, input: &Range<u64>, stamps: &[u64]) -> u64 {
        digest(self.files(input).map(|file| stamps[file]))
    }

    fn stamp(&self, file: usize, stat: Stat) -> Result<u64> {
        let is_as_long = stat.size_bytes == self.survey.sample.sizes[file];
        is_as_long.ok_or_else(|| self.changed(file, file))?;
        Ok(stat.stamp().digest())
    }

    fn changed(&self, first: usize, last: usize) -> Error {
        let (some, names) = (
            if first == last { "" } else { "one of " },
            self.names(first, last),
        );
        Error::failed(format!("{some}{names} changed while it was being sorted"))
            .advise("run the same command again once it is complete")
    }
}

fn means<'a>(
    launch: &'a Launch,
    admit_window: &'a (dyn Fn(u64, &Path) -> Result<()> + Sync),
) -> Means<'a> {
    Means {
        storage: &launch.storage,
        format: &launch.job.format,
        page_bytes: launch.grain.page_bytes,
        admit_window,
    }
}
