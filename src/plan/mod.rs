//! The plan: what all ranks have agreed on for one attempt. It never changes, but is replaced once
//! the lengths of streams are known.

mod demand;
mod forecast;
mod guard;
mod resources;
mod shard_names;

use std::sync::Arc;
use std::sync::atomic::Ordering;

use crate::budget::Budget;
use crate::checkpoint::{Checkpoint, Commit, Folder, Saved, Tenure};
use crate::cluster::{Dimension, Rank, dimensions};
use crate::error::Result;
use crate::job::{Event, Stage};
use crate::launch::Launch;
use crate::record::{Header, Layout, Reading, Shape};
use crate::run::{Extent, Files, Inputs, Reader, RunWriter};
use crate::sorter::{Reducer, Sorter};
use crate::source::{Kind, Pipes, Source, Survey, Windows};
use crate::storage::Frames;
use crate::stream::Feed;

use demand::{beside_table, budget, demand, windows};
pub use forecast::round_bytes;
use resources::Resources;

/// Reserving more of a file at a time gains nothing.
const MOST_AHEAD_BYTES: u64 = 64 << 20;

/// The way from the source to the output.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Route {
    /// A lone rank sorts the input in memory. It has no work to save, and a rerun does no harm.
    OneChunk,
    /// Runs are merged into the output, where each row's place is known beforehand.
    Merge,
    /// Runs are reduced to one, which is copied out: ranks learn their offsets only by merging.
    Reduce,
    /// A lone rank reduces them into the output, from start to end. That cannot be resumed.
    ReduceAlone,
}

/// What is to be sorted, by which route, and with which means.
pub struct Plan<'a> {
    pub launch: &'a Launch<'a>,
    pub source: Source<'a>,
    pub route: Route,
    /// The rounds of the exchange.
    pub cube: Vec<Dimension>,
    pub budget: Budget,
    /// The frames that files are written from.
    pub frames: Frames,
    /// How streams are read, if any are yet to be.
    pub windows: Option<Windows>,
    resources: Resources,
    /// The inputs, if they are runs as they lie.
    sorted_inputs: Option<Arc<Inputs>>,
}

impl<'a> Plan<'a> {
    /// Checks all that can be checked, and opens the checkpoint.
    pub fn make(
        launch: &'a Launch,
        pipes: &'a Pipes,
        tenure: &mut Tenure,
        rank: &mut Rank,
    ) -> Result<(Self, Checkpoint<'a>)> {
        let resources = Resources::agree(launch, rank)?;
        let (survey, mut place, is_begun) = rank.lead(|| {
            let (survey, inputs) = Survey::take(launch, pipes, resources.memory_bytes)?;
            survey.remember(pipes);
            let place = guard::examine_outputs(launch, &survey, &inputs)?;
            let is_begun = Folder::new(&launch.storage, &place).is_begun(launch);
            Ok((survey, place, is_begun))
        })?;
        survey.remember(pipes);
        launch
            .is_last
            .store(survey.has(Kind::Pipe), Ordering::Relaxed);
        let format = &launch.job.format;
        survey.agree(launch, is_begun && !format.merge, rank)?;

        let source = Source::new(launch, pipes, survey);
        let (reading, has_streams) = (&source.survey.reading, source.survey.has_streams());
        let (whole, resources) = (resources, beside_table(reading, resources));
        let windows = windows(&source, &Saved::default(), resources, rank);
        let fresh = budget(
            launch,
            demand(launch, reading, windows, rank),
            resources,
            windows,
        )?;
        let is_one_chunk = rank.count() == 1
            && !(is_begun || has_streams || format.merge || format.parts.is_some())
            && (can_grow(launch, reading) || !format.mode.reduces())
            && reading.record_count <= fresh.chunk_rows as u64;
        place.is_durable = !is_one_chunk;
        if has_streams {
            launch.meter.tell(Event::Uncounted);
        }
        launch.meter.tell(Event::Planned {
            records: reading.record_count,
            reading: reading.description.clone(),
            assumed: reading.assumed,
            ranks: rank.count(),
            threads: resources.threads,
            memory_bytes: whole.memory_bytes as u64,
        });
        guard::warn(launch, reading);

        let source = source.loading(fresh.writing.frame_bytes, whole.memory_bytes, !is_one_chunk);
        let mut checkpoint =
            Checkpoint::open(launch, &source, place, fresh.block_rows, tenure, rank)?;
        let plan = Self::decide(launch, source, resources, &mut checkpoint, rank)?;
        Ok((plan, checkpoint))
    }

    /// The plan for what the checkpoint has learnt of the streams since this one was made.
    pub fn revise(self, checkpoint: &mut Checkpoint, rank: &mut Rank) -> Result<Self> {
        Self::decide(self.launch, self.source, self.resources, checkpoint, rank)
    }

    fn decide(
        launch: &'a Launch,
        mut source: Source<'a>,
        resources: Resources,
        checkpoint: &mut Checkpoint,
        rank: &mut Rank,
    ) -> Result<Self> {
        source.learn(&checkpoint.saved.chunks);
        let (reading, saved, format) = (
            &source.survey.reading,
            &checkpoint.saved,
            &launch.job.format,
        );
        let windows = windows(&source, saved, resources, rank);
        let mut demand = demand(launch, reading, windows, rank);
        demand.block_rows = Some(checkpoint.block_rows(demand.row_bytes));
        demand.saved_runs = saved
            .runs
            .len()
            .max(usize::from(format.merge) * reading.data.len());
        let route = match &saved.runs[..] {
            _ if !checkpoint.place().is_durable => Route::OneChunk,
            [only]
                if only.input == source.axis.all()
                    && (only.is_final || !reading.layout.sifts()) =>
            {
                Route::Merge
            }
            _ if !format.mode.reduces() || reading.record_count == 0 => Route::Merge,
            _ if rank.count() == 1 && !saved.is_merging() && can_grow(launch, reading) => {
                Route::ReduceAlone
            }
            _ => Route::Reduce,
        };
        // Every rank can read a sorted input, so passing its records on would gain nothing.
        let rounds = if saved.is_merging() || format.merge {
            1
        } else {
            launch.job.rounds
        };
        let budget = budget(launch, demand, resources, windows)?;
        if route != Route::Merge {
            checkpoint.discard_output(rank)?;
        }
        Ok(Self {
            launch,
            sorted_inputs: format.merge.then(|| Arc::new(source.as_runs())),
            source,
            route,
            cube: dimensions(rank.count(), rounds),
            budget,
            frames: Frames::of(budget.writing)?,
            windows,
            resources,
        })
    }

    /// The rows of a stream's next chunk, once this rank has read `record_count`. Chunks grow with
    /// the streams, as they would have for a file so long.
    pub fn chunk_rows_after(&self, record_count: u64, rank: &Rank) -> Result<usize> {
        let mut demand = demand(self.launch, self.reading(), self.windows, rank);
        let readers = if self.source.survey.has(Kind::Archive) {
            rank.count()
        } else {
            1
        };
        let expected = (record_count * readers as u64).next_power_of_two();
        demand.record_count = demand.record_count.max(expected);
        Ok(budget(self.launch, demand, self.resources, self.windows)?.chunk_rows)
    }

    /// What reduces rows, if the job does. It `is_final` if it meets all rows of each key.
    pub fn reducer(&self, is_final: bool) -> Option<Reducer<'_>> {
        let inputs = self.source.names(0, self.launch.inputs().len() - 1);
        Reducer::new(self.layout(), is_final, inputs)
    }

    /// A sorter of chunks of up to `row_count` rows.
    pub fn sorter(&self, row_count: usize) -> Result<Sorter<'_>> {
        let reducer = self.reducer(self.route == Route::OneChunk);
        Sorter::new(self.layout(), reducer, row_count, self.budget.slab_bytes())
    }

    /// Whether the output's length is known only once it is written.
    pub fn output_grows(&self) -> bool {
        self.layout().mode().reduces() && matches!(self.route, Route::OneChunk | Route::ReduceAlone)
    }

    /// How the input is read.
    pub fn reading(&self) -> &Reading {
        &self.source.survey.reading
    }

    /// Its records and keys.
    pub fn layout(&self) -> &Layout {
        &self.reading().layout
    }

    /// Runs `body` as `stage`, which is `work_bytes` of what was forecast.
    pub fn stage<T>(&self, stage: Stage, work_bytes: u64, body: impl FnOnce() -> T) -> T {
        self.launch.meter.stage(stage, work_bytes, body)
    }

    /// The size of a row and of its key.
    pub fn shape(&self) -> Shape {
        self.layout().shape()
    }

    /// The size of the input's records, which is the work of one pass.
    pub fn pass_bytes(&self) -> u64 {
        self.reading().record_count * self.layout().record_bytes() as u64
    }

    /// How far a file that grows is reserved. The bound on scratch has room for a 32nd of the input.
    pub fn ahead_bytes(&self, rank: &Rank) -> u64 {
        (self.pass_bytes() / rank.count() as u64 / 32).min(MOST_AHEAD_BYTES)
    }

    /// Runs `body` with a new file of runs, and waits until what it commits is in the log.
    pub fn write_runs<T>(
        &self,
        checkpoint: &Checkpoint,
        rank: &mut Rank,
        body: impl FnOnce(&mut Rank, &mut RunWriter<Commit>) -> Result<T>,
    ) -> Result<T> {
        let (id, file) = checkpoint.create_runs(rank)?;
        let writer = checkpoint.writer(Box::new(file), self.ahead_bytes(rank), &self.frames);
        let mut writer = RunWriter::new(writer, id, self.shape(), &self.budget, self.launch.grain);
        let outcome = body(rank, &mut writer);
        let (meter, size_bytes) = (&self.launch.meter, writer.written_bytes());
        meter.count(|it| it.checkpoint_bytes += size_bytes);
        outcome.and_then(|value| rank.work(|| writer.finish()).map(|()| value))
    }

    /// A feed of `streams` from the checkpoint's runs.
    pub fn feed(
        &self,
        streams: Vec<Vec<Extent>>,
        checkpoint: &Checkpoint,
        rank: &mut Rank,
    ) -> Result<Feed> {
        let (files, grain) = (self.files(checkpoint), self.launch.grain);
        Feed::new(streams, files, self.shape(), &self.budget, grain, rank)
    }

    /// A searcher of the checkpoint's runs.
    pub fn reader(&self, checkpoint: &Checkpoint) -> Reader {
        let (block_rows, cache_bytes) = (self.budget.block_rows, self.budget.cache_bytes);
        Reader::new(
            self.files(checkpoint),
            self.shape(),
            block_rows,
            cache_bytes,
        )
    }

    fn files(&self, checkpoint: &Checkpoint) -> Files {
        let mut files = checkpoint.files();
        files.inputs = self.sorted_inputs.clone();
        files
    }
}

/// Whether the output can be written before its length is known.
fn can_grow(launch: &Launch, reading: &Reading) -> bool {
    let prints_header = launch.job.prints() && matches!(reading.header, Header::Npy(_));
    !prints_header && launch.job.format.parts.is_none() && reading.scattered().is_none()
}
