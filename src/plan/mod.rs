//! The plan: what all ranks have agreed on for one attempt. It never changes.

mod forecast;
mod guard;
mod resources;
mod shard_names;

use crate::budget::{Budget, Demand};
use crate::checkpoint::{Checkpoint, Commit, Folder, Tenure};
use crate::cluster::{Dimension, Rank, dimensions};
use crate::error::Result;
use crate::job::{Event, Stage};
use crate::launch::Launch;
use crate::record::{Layout, Mode, Reading, Shape};
use crate::run::{Extent, Reader, RunWriter};
use crate::sorter::{Sorter, Workspace};
use crate::source::{Source, Survey};
use crate::storage::Frames;
use crate::stream::Feed;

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
}

impl<'a> Plan<'a> {
    /// Checks all that can be checked, and opens the checkpoint.
    pub fn make(
        launch: &'a Launch,
        tenure: &mut Tenure,
        rank: &mut Rank,
    ) -> Result<(Self, Checkpoint<'a>)> {
        let resources = Resources::agree(launch, rank)?;
        let (survey, mut place, is_begun) = rank.lead(|| {
            let (survey, inputs) = Survey::take(launch)?;
            let place = guard::examine_outputs(launch, &survey, &inputs)?;
            let is_begun = Folder::new(&launch.storage, &place).is_begun(launch);
            Ok((survey, place, is_begun))
        })?;
        survey.agree(launch, is_begun, rank)?;

        let (reading, is_alone) = (&survey.reading, rank.count() == 1);
        let (mut demand, mode) = (demand(launch, reading, rank), reading.layout.mode());
        let fresh = resources.budget(launch, demand)?;
        let is_one_chunk = is_alone && !is_begun && reading.record_count <= fresh.chunk_rows as u64;
        place.is_durable = !is_one_chunk;
        launch.meter.tell(Event::Planned {
            records: reading.record_count,
            reading: reading.description.clone(),
            assumed: reading.assumed,
            ranks: rank.count(),
            threads: resources.threads,
            memory_bytes: resources.memory_bytes as u64,
        });
        guard::warn(launch, reading);

        let source = Source::new(launch, survey, fresh.writing.frame_bytes, !is_one_chunk);
        let mut checkpoint =
            Checkpoint::open(launch, &source, place, fresh.block_rows, tenure, rank)?;
        demand.block_rows = Some(checkpoint.block_rows(demand.row_bytes));
        let (runs, is_merging) = (&checkpoint.saved.runs[..], checkpoint.saved.is_merging());
        let route = match runs {
            _ if is_one_chunk => Route::OneChunk,
            [only] if only.input == (0..demand.record_count) => Route::Merge,
            _ if !mode.reduces() || demand.record_count == 0 => Route::Merge,
            _ if is_alone && !is_merging => Route::ReduceAlone,
            _ => Route::Reduce,
        };
        demand.saved_runs = runs.len();
        let budget = resources.budget(launch, demand)?;
        if route != Route::Merge {
            checkpoint.discard_output(rank)?;
        }
        let cube = dimensions(rank.count(), if is_merging { 1 } else { launch.job.rounds });
        let plan = Self {
            launch,
            source,
            route,
            cube,
            budget,
            frames: Frames::of(budget.writing)?,
        };
        Ok((plan, checkpoint))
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
        let writer = checkpoint.writer(file, self.ahead_bytes(rank), &self.frames);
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
        let (files, grain) = (checkpoint.files(), self.launch.grain);
        Feed::new(streams, files, self.shape(), &self.budget, grain, rank)
    }

    /// A searcher of the checkpoint's runs.
    pub fn reader(&self, checkpoint: &Checkpoint) -> Reader {
        let (block_rows, cache_bytes) = (self.budget.block_rows, self.budget.cache_bytes);
        Reader::new(checkpoint.files(), self.shape(), block_rows, cache_bytes)
    }
}

/// What a job that starts afresh needs memory for.
fn demand(launch: &Launch, reading: &Reading, rank: &Rank) -> Demand {
    let (layout, shape) = (&reading.layout, reading.layout.shape());
    Demand {
        record_count: reading.record_count,
        row_bytes: shape.row_bytes,
        sort_bytes_per_row: Sorter::bytes_per_row(layout),
        merge_bytes_per_row: Workspace::bytes_per_row(shape),
        rank_count: rank.count(),
        saved_runs: 0,
        // The runs of an argsort are larger than its files, and leave no scratch for shorter blocks.
        block_rows: (layout.mode() == Mode::Argsort)
            .then(|| launch.grain.block_rows(shape.row_bytes)),
    }
}
