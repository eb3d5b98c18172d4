//! Stage 2 for pipes and archives: sorts them into runs as they are read, and so counts them.
//!
//! A rank reads several at once, each in a *lane* that fills a chunk of its own, and meanwhile sorts
//! the chunks that the lanes filled last. Ranks share the archives, and rank 0 reads the pipes.

use std::collections::VecDeque;
use std::mem;
use std::ops::Range;

use crate::checkpoint::{Checkpoint, Commit, unsorted};
use crate::cluster::{Bag, Rank, Schedule, concatenate};
use crate::error::Result;
use crate::job::Stage;
use crate::kernel::first_fall;
use crate::plan::Plan;
use crate::run::{Run, RunWriter, out_of_order};
use crate::sorter::{Load, Sorter};
use crate::source::{Chunk, Kind, Tap, Windows, spent};
use crate::storage::name_of_input;
use crate::tasks;

/// Positions of one input, with its number.
type Piece = (usize, Range<u64>);

/// A run, and the chunks that it is made of.
type Formed = (Run, Vec<Chunk>);

/// Saves the runs of all streams, and returns the plan for their lengths.
pub fn read_streams<'a>(
    mut plan: Plan<'a>,
    checkpoint: &mut Checkpoint,
    rank: &mut Rank,
) -> Result<Plan<'a>> {
    let Some(windows) = plan.windows else {
        return Ok(plan);
    };
    let gaps = unsorted(&checkpoint.saved.runs, plan.source.axis.all().end);
    let pipes = plan.source.pieces(&gaps, |kind| kind == Kind::Pipe);
    (pipes.is_empty() || !plan.source.has_spent_pipes()).ok_or_else(spent)?;
    if plan.layout().needs_positions() {
        plan.stage(Stage::Runs, 0, || count(&plan, windows, checkpoint, rank))?;
        plan = plan.revise(checkpoint, rank)?;
    }
    let groups = groups(
        &plan,
        plan.source.pieces(&gaps, |kind| kind == Kind::Archive),
        windows,
        rank,
    );
    let pipes = if rank.id() == 0 { pipes } else { Vec::new() };
    let work = |rank: &mut Rank, bag: &mut Bag| {
        plan.write_runs(checkpoint, rank, |rank, writer| {
            sort_groups((pipes, &groups), bag, writer, (&plan, windows), rank)
        })
    };
    let formed = plan.stage(Stage::Runs, plan.source.survey.unpacked_bytes, || {
        Bag::run(
            rank,
            groups.len() as u64,
            Schedule::Dynamic,
            work,
            concatenate,
        )
    })?;
    let saved = &mut checkpoint.saved;
    for (run, chunks) in formed {
        saved.runs.push(run);
        saved.chunks.extend(chunks);
    }
    saved.runs.sort_by_key(|run| run.input.start);
    let plan = plan.revise(checkpoint, rank)?;
    plan.forecast(&checkpoint.saved);
    Ok(plan)
}

/// Counts the records of every archive that another input follows.
fn count(
    plan: &Plan,
    windows: Windows,
    checkpoint: &mut Checkpoint,
    rank: &mut Rank,
) -> Result<()> {
    let source = &plan.source;
    let inputs = 0..source.survey.kinds.len() - 1;
    let inputs: Vec<_> = inputs
        .filter(|&it| source.axis.count(it).is_none())
        .collect();
    let count = |&input: &usize| {
        let mut tap = Tap::open(source, input, source.axis.positions(input), windows)?;
        tap.skip().map(|()| tap.chunk())
    };
    let batches: Vec<_> = inputs.chunks(windows.lane_count).collect();
    checkpoint.read_each(&batches, |&batch| tasks::try_map(batch, count), rank)
}

/// Joins small archives into groups that fill a few chunks, but leave some for every lane.
fn groups(plan: &Plan, pieces: Vec<Piece>, windows: Windows, rank: &Rank) -> Vec<Vec<Piece>> {
    let size = |(input, _): &Piece| plan.source.survey.sample.sizes[*input];
    let lane_bytes =
        pieces.iter().map(size).sum::<u64>() / (rank.count() * windows.lane_count) as u64;
    let enough_bytes =
        (lane_bytes / 2).min((plan.budget.chunk_rows * plan.layout().record_bytes()) as u64);
    let (mut groups, mut last_bytes) = (Vec::<Vec<Piece>>::new(), u64::MAX);
    for piece in pieces {
        if last_bytes >= enough_bytes {
            groups.push(Vec::new());
            last_bytes = 0;
        }
        last_bytes += size(&piece);
        groups.last_mut().expect("one was begun").push(piece);
    }
    groups
}

/// Sorts this rank's `pipes`, and the `groups` that it takes from `bag`.
fn sort_groups(
    (pipes, groups): (Vec<Piece>, &[Vec<Piece>]),
    bag: &mut Bag,
    writer: &mut RunWriter<Commit>,
    (plan, windows): (&Plan, Windows),
    rank: &mut Rank,
) -> Result<Vec<Formed>> {
    let mut lanes: Vec<_> = (0..windows.lane_count).map(|_| Lane::default()).collect();
    lanes[0].pieces = pipes.into();
    let (mut formed, mut ready, mut spare) = (Vec::new(), Vec::<Filled>::new(), Vec::<Load>::new());
    let (mut sorter, mut chunk_rows, mut record_count) = (plan.sorter(0)?, 0, 0);
    loop {
        plan.launch.proceed()?;
        for lane in lanes.iter_mut().filter(|lane| lane.is_idle()) {
            if let Some((task, done)) = bag.take(rank)? {
                let busy = (rank.count() * windows.lane_count) as u64;
                plan.launch
                    .meter
                    .advance((done + 1).saturating_sub(busy), groups.len() as u64);
                lane.pieces = groups[task as usize].clone().into();
            }
        }
        if ready.is_empty() && lanes.iter().all(Lane::is_idle) {
            return Ok(formed);
        }
        let wanted_rows = plan.chunk_rows_after(record_count, rank)?;
        if wanted_rows > chunk_rows {
            (sorter, chunk_rows) = (plan.sorter(wanted_rows)?, wanted_rows);
        }
        spare.retain(|load| load.capacity() == chunk_rows);
        let busy = lanes.iter_mut().filter(|lane| !lane.is_idle());
        let with_load = |lane| {
            Ok((
                lane,
                spare
                    .pop()
                    .map_or_else(|| Load::new(plan.layout(), chunk_rows), Ok)?,
            ))
        };
        let busy = busy.map(with_load).collect::<Result<Vec<_>>>()?;
        let filled = rank.work(|| {
            let (sorted, filled) = tasks::join(
                || {
                    Result::<Vec<_>>::from_iter(
                        ready
                            .iter_mut()
                            .map(|it| it.sort(&mut sorter, writer, plan)),
                    )
                },
                || tasks::try_map(busy, |(lane, load)| lane.fill(load, plan, windows)),
            );
            formed.extend(sorted?);
            filled
        })?;
        record_count += filled.iter().map(Filled::record_count).sum::<u64>();
        spare.extend(
            mem::replace(&mut ready, filled)
                .into_iter()
                .map(|it| it.load),
        );
    }
}

/// Reads some pieces, one after the other.
#[derive(Default)]
struct Lane<'a> {
    tap: Option<Tap<'a>>,
    pieces: VecDeque<Piece>,
    /// Under `--merge`, the last row of the open stream.
    last_row: Vec<u8>,
}

/// Consecutive positions in memory.
struct Filled<'a> {
    load: Load<'a>,
    chunks: Vec<Chunk>,
}

impl<'a> Lane<'a> {
    fn is_idle(&self) -> bool {
        self.tap.is_none() && self.pieces.is_empty()
    }

    /// Reads until `load` is full, or the next position is not this lane's.
    fn fill(&mut self, mut load: Load<'a>, plan: &'a Plan, windows: Windows) -> Result<Filled<'a>> {
        let (source, mut chunks) = (&plan.source, Vec::<Chunk>::new());
        load.clear();
        loop {
            let follows =
                |(_, next): &mut Piece| chunks.last().is_none_or(|it| it.input.end == next.start);
            let mut tap = match self.tap.take() {
                Some(tap) => tap,
                None if load.room() > 0
                    && let Some((input, wanted)) = self.pieces.pop_front_if(follows) =>
                {
                    self.last_row.clear();
                    Tap::open(source, input, wanted, windows)?
                }
                None => return Ok(Filled { load, chunks }),
            };
            let (input, shape) = (tap.input, load.shape());
            let first = source
                .axis
                .records_before(source.axis.positions(input).start);
            let least = if plan.layout().needs_positions() {
                first
            } else {
                source.axis.positions(input).start
            };
            while load.room() > 0 && !tap.is_done() {
                let (records, before) = tap.next(load.room())?;
                let rows = load.push(records, least + before);
                if plan.launch.job.format.merge
                    && let Some(last) = rows.rchunks(shape.row_bytes).next()
                {
                    let earlier = mem::replace(&mut self.last_row, last.to_vec());
                    let falls_at_once =
                        !earlier.is_empty() && shape.compare(&earlier, rows).is_gt();
                    if let Some(row) = falls_at_once
                        .then_some(0)
                        .or_else(|| first_fall(shape, rows))
                    {
                        let path = name_of_input(&plan.launch.inputs()[input]);
                        return Err(out_of_order(path, before + row as u64));
                    }
                }
            }
            chunks.push(tap.chunk());
            if !tap.is_done() {
                self.tap = Some(tap);
                return Ok(Filled { load, chunks });
            }
        }
    }
}

impl Filled<'_> {
    fn record_count(&self) -> u64 {
        self.chunks
            .iter()
            .flat_map(|it| &it.streamed)
            .map(|it| it.record_count)
            .sum()
    }

    fn sort(
        &mut self,
        sorter: &mut Sorter,
        writer: &mut RunWriter<Commit>,
        plan: &Plan,
    ) -> Result<Formed> {
        let size_bytes = self.record_count() * plan.layout().record_bytes() as u64;
        plan.launch
            .meter
            .count(|it| it.input_bytes_sorted += size_bytes);
        let chunks = mem::take(&mut self.chunks);
        let input = chunks[0].input.start..chunks[chunks.len() - 1].input.end;
        writer.begin(input.start, 0);
        sorter.sort(&mut self.load, |rows| writer.push_rows(rows))?;
        let run = Run::new(input, writer.end()?);
        writer.commit(
            chunks
                .iter()
                .cloned()
                .map(Commit::Chunk)
                .chain([Commit::Run(run.clone())]),
        );
        plan.launch.advance();
        Ok((run, chunks))
    }
}
