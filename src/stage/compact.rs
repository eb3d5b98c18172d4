//! Stage 3: merges consecutive runs into fewer, until one merge can take them all.

use super::exchange::serving;
use super::merge::merge_streams;
use super::runs::fence;
use crate::checkpoint::{Checkpoint, Commit};
use crate::cluster::{Bag, Rank, Schedule, concatenate};
use crate::error::Result;
use crate::job::Stage;
use crate::plan::Plan;
use crate::run::{Run, RunWriter, Slice};

/// Compacts `runs`, pass by pass, for as long as they are too many or too scattered.
pub fn compact(
    mut runs: Vec<Run>,
    plan: &Plan,
    checkpoint: &mut Checkpoint,
    rank: &mut Rank,
) -> Result<Vec<Run>> {
    while runs.len() > plan.budget.fan_in || is_wasteful(plan, &runs) {
        checkpoint.discard_merged(&runs, rank)?;
        plan.launch.meter.expect(plan.pass_bytes());
        runs = plan.stage(Stage::Compact, plan.pass_bytes(), || {
            pass(&runs, plan, checkpoint, rank)
        })?;
    }
    Ok(runs)
}

/// Whether the files hold so much besides `runs` that the output would not fit the scratch bound.
/// A kill during a pass leaves them so, since a file goes only when all of its runs have.
fn is_wasteful(plan: &Plan, runs: &[Run]) -> bool {
    let slices = runs
        .iter()
        .flat_map(|run| &run.slices)
        .filter(|it| it.file.input().is_none());
    let sector_bytes = plan.launch.grain.sector_bytes;
    let padded = |slice: &Slice| {
        slice.bytes().end.next_multiple_of(sector_bytes as u64) - slice.bytes().start
    };
    let live_bytes: u64 = slices.clone().map(padded).sum();
    let sizes = Slice::file_sizes(slices, sector_bytes);
    sizes.values().sum::<u64>() > live_bytes + live_bytes / 4
}

/// Rewrites the runs of the lowest level. So a restart finishes the pass that was cut short.
fn pass(runs: &[Run], plan: &Plan, checkpoint: &Checkpoint, rank: &mut Rank) -> Result<Vec<Run>> {
    let level = runs.iter().map(|run| run.level).min().unwrap_or(0);
    let mut done = runs.to_vec();
    done.retain(|run| run.level > level);
    // Two places are kept free, for the short groups at the fence and at the end.
    let room = plan.budget.fan_in.saturating_sub(done.len() + 2).max(1);
    let size = group_size(runs.len() - done.len(), room, plan.budget.fan_in);
    let fence = fence(plan, rank.count());
    let levels = runs.chunk_by(|a, b| a.level == b.level && b.input.start != fence);
    let lowest = levels.filter(|runs| runs[0].level == level);
    let groups: Vec<&[Run]> = lowest.flat_map(|runs| runs.chunks(size)).collect();

    let worker = |rank: &mut Rank, bag: &mut Bag| {
        plan.write_runs(checkpoint, rank, |rank, writer| {
            let mut merged = Vec::new();
            while let Some((task, done)) = bag.take(rank)? {
                plan.launch.meter.advance(done, groups.len() as u64);
                merged.push(merge_group(
                    groups[task as usize],
                    writer,
                    plan,
                    checkpoint,
                    rank,
                )?);
            }
            Ok(merged)
        })
    };
    let task_count = groups.len() as u64;
    let merged = serving(plan, checkpoint, rank, |rank| {
        Bag::run(rank, task_count, Schedule::Dynamic, worker, concatenate)
    })?;
    let mut runs = concatenate(done, merged);
    runs.sort_by_key(|run| run.input.start);
    checkpoint.keep_only(&runs, rank).map(|()| runs)
}

/// The least fan-in that gets `run_count` runs down to `room` in as few passes as `fan_in` would.
fn group_size(run_count: usize, room: usize, fan_in: usize) -> usize {
    let suffices =
        |size: usize, passes| room.saturating_mul(size.saturating_pow(passes)) >= run_count;
    let passes = (1..).find(|&passes| suffices(fan_in, passes)).unwrap_or(1);
    (2..fan_in)
        .find(|&size| suffices(size, passes))
        .unwrap_or(fan_in)
}

fn merge_group(
    group: &[Run],
    writer: &mut RunWriter<Commit>,
    plan: &Plan,
    checkpoint: &Checkpoint,
    rank: &mut Rank,
) -> Result<Run> {
    let extent = |slice: &Slice| slice.extent(checkpoint.keeper(slice.file).unwrap_or(rank.id()));
    let stream = |run: &Run| run.slices.iter().map(extent).collect();
    let streams = group.iter().map(stream).collect();
    let input = group[0].input.start..group[group.len() - 1].input.end;
    writer.begin(input.start, 0);
    let push = &mut |rows: &[&[u8]], _| writer.push_rows(rows);
    merge_streams(
        streams,
        plan.reducer(false),
        plan,
        checkpoint,
        rank,
        push,
        |_| (),
    )?;
    let run = Run {
        level: group[0].level + 1,
        is_final: group[0].is_final,
        ..Run::new(input, rank.work(|| writer.end())?)
    };
    writer.commit([Commit::Run(run.clone())]);
    plan.launch.advance();
    Ok(run)
}
