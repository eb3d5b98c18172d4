//! Stage 2: sorts the input, chunk by chunk, into runs. They are checkpoint 0.

use std::ops::Range;

use super::sorted::take_as_runs;
use crate::checkpoint::{Checkpoint, Commit, total, unsorted};
use crate::cluster::{Bag, Rank, Schedule, concatenate, piece};
use crate::error::Result;
use crate::job::{Splitters, Stage};
use crate::plan::Plan;
use crate::run::Run;
use crate::sink::{Push, Share, Sink};
use crate::sorter::Load;
use crate::source::Chunk;

/// The runs of the whole input: those that are saved, and new ones for the rest.
pub fn form_runs(plan: &Plan, checkpoint: &mut Checkpoint, rank: &mut Rank) -> Result<Vec<Run>> {
    let mut runs = std::mem::take(&mut checkpoint.saved.runs);
    let unsorted = unsorted(&runs, plan.source.axis.all().end);
    if unsorted.is_empty() {
        return Ok(runs);
    } else if plan.launch.job.format.merge {
        runs.extend(take_as_runs(&unsorted, plan, checkpoint, rank)?);
        runs.sort_by_key(|run| run.input.start);
        return Ok(runs);
    }
    let chunks = chunks(plan, &unsorted, rank.count());
    let work_bytes = total(&unsorted) * plan.layout().record_bytes() as u64;
    let sort = |rank: &mut Rank, bag: &mut Bag| sort_chunks(&chunks, bag, plan, checkpoint, rank);
    let count = chunks.len() as u64;
    let formed = plan.stage(Stage::Runs, work_bytes, || {
        Bag::run(rank, count, Schedule::Dynamic, sort, concatenate)
    })?;
    for (chunk, run) in formed {
        checkpoint.saved.chunks.push(chunk);
        runs.push(run);
    }
    runs.sort_by_key(|run| run.input.start);
    Ok(runs)
}

/// Sorts the whole input in memory, and writes its one run to `sink`, which must be empty.
pub fn sort_one_chunk(
    sink: &mut dyn Sink,
    plan: &Plan,
    checkpoint: &mut Checkpoint,
    rank: &mut Rank,
) -> Result<()> {
    let all = 0..plan.reading().record_count;
    plan.source.prefetch(all.clone());
    let (mut sorter, mut rows) = (
        plan.sorter(all.end as usize)?,
        Load::new(plan.layout(), all.end as usize)?,
    );
    plan.stage(Stage::Runs, 2 * plan.pass_bytes(), || {
        rank.work(|| checkpoint.add_chunk(load(&mut rows, all, plan)?))?;
        let mut supply = |_: &Share, push: &mut Push, rank: &mut Rank| {
            rank.work(|| sorter.sort(&mut rows, |rows| push(rows, 0)))
        };
        let whole = |span| Share {
            number: 0,
            rows: sink.rows_in(&span),
            span,
        };
        let shares: Vec<_> = sink.missing(checkpoint).into_iter().map(whole).collect();
        sink.write(&shares, &mut supply, checkpoint, rank)
    })
}

fn load(rows: &mut Load, input: Range<u64>, plan: &Plan) -> Result<Chunk> {
    let size_bytes = (input.end - input.start) * plan.layout().record_bytes() as u64;
    let meter = &plan.launch.meter;
    meter.count(|it| it.input_bytes_sorted += size_bytes);
    rows.fill(&plan.source, input)
}

/// The position that no run may cross, because the runs before it are to give the splitters.
pub fn fence(plan: &Plan, rank_count: usize) -> u64 {
    match plan.launch.job.splitters {
        Splitters::Exact => 0,
        Splitters::FirstRank => piece(plan.source.axis.all().end, 0, rank_count).end,
    }
}

/// Cuts `unsorted` into chunks of one size, about as many for each rank.
fn chunks(plan: &Plan, unsorted: &[Range<u64>], rank_count: usize) -> Vec<Range<u64>> {
    let count = total(unsorted).div_ceil(plan.budget.chunk_rows as u64);
    let size = total(unsorted).div_ceil(count.next_multiple_of(rank_count as u64));
    let fence = fence(plan, rank_count);
    let sides = unsorted.iter().flat_map(|gap| {
        let cut = fence.clamp(gap.start, gap.end);
        [gap.start..cut, cut..gap.end]
    });
    let chunks = sides.flat_map(|side| {
        let len = side.end - side.start;
        let count = len.div_ceil(size) as usize;
        let parts = (0..count).map(move |part| piece(len, part, count));
        parts.map(move |part| side.start + part.start..side.start + part.end)
    });
    chunks.collect()
}

fn sort_chunks(
    chunks: &[Range<u64>],
    bag: &mut Bag,
    plan: &Plan,
    checkpoint: &Checkpoint,
    rank: &mut Rank,
) -> Result<Vec<(Chunk, Run)>> {
    let longest = chunks
        .iter()
        .map(|chunk| chunk.end - chunk.start)
        .max()
        .unwrap_or(0) as usize;
    let (mut sorter, mut rows) = (plan.sorter(longest)?, Load::new(plan.layout(), longest)?);
    plan.write_runs(checkpoint, rank, |rank, writer| {
        let (mut runs, mut prefetched) = (Vec::new(), None);
        while let Some((task, done)) = bag.take(rank)? {
            plan.launch.proceed()?;
            let done = done.saturating_sub(rank.count() as u64 - 1);
            plan.launch.meter.advance(done, chunks.len() as u64);
            let input = chunks[task as usize].clone();
            if prefetched != Some(task) {
                plan.source.prefetch(input.clone());
            }
            let sort = || {
                let chunk = load(&mut rows, input.clone(), plan)?;
                writer.begin(input.start, 0);
                sorter.sort(&mut rows, |rows| writer.push_rows(rows))?;
                let run = Run::new(input, writer.end()?);
                writer.commit([Commit::Chunk(chunk.clone()), Commit::Run(run.clone())]);
                plan.launch.advance();
                Ok((chunk, run))
            };
            runs.push(rank.work_while(sort, |post| {
                if let Some(next) = bag.peek(post) {
                    plan.source.prefetch(chunks[next as usize].clone());
                    prefetched = Some(next);
                }
                Ok(())
            })?);
        }
        Ok(runs)
    })
}
