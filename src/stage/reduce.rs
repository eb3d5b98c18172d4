//! For `--unique` and `--count`: merges all runs into one.
//!
//! Ranks learn how many keys they have, and so their offsets in the output, only by merging. So
//! they merge into a checkpoint, which is then copied out like any other.

use super::Plan;
use super::exchange::{Held, exchange, replace_checkpoint};
use super::merge::{merge_streams, progress, serving};
use super::shares::boundaries;
use super::split::Splitter;
use crate::checkpoint::Commit;
use crate::cluster::Rank;
use crate::error::{Cause, Error, Result};
use crate::job::Stage;
use crate::run::Run;

/// The one run that `runs` reduce to. Without such a mode, `runs` as they are.
pub fn reduce(plan: &mut Plan, runs: Vec<Run>, rank: &mut Rank) -> Result<Vec<Run>> {
    if !plan.reduces() || runs.len() < 2 {
        return Ok(runs);
    }
    plan.discard_output(rank)?;
    let held = plan.meter.stage(Stage::Split, 0, || {
        let mut splitter = Splitter::new(plan, &runs, rank);
        let targets = boundaries(plan, &runs, &mut splitter, rank)?;
        let cuts = splitter.cuts_between_keys(&targets, rank)?;
        let shares = cuts
            .windows(2)
            .enumerate()
            .map(|(owner, cuts)| (owner, &cuts[0], &cuts[1]));
        Ok(Held::claimed(splitter.slices, shares))
    })?;
    let streams = exchange(plan, &runs, held, rank)?;

    let plan = &*plan;
    plan.meter.stage(Stage::Merge, plan.pass_bytes(), || {
        let merge = |rank: &mut Rank| {
            plan.write_runs(rank, |rank, writer| {
                let advance = progress(plan, &mut streams.values().flatten());
                let streams = streams.into_values().next().unwrap_or_default();
                merge_streams(plan, streams, rank, |rows| writer.push_rows(rows), advance)?;
                let slices = rank.work(|| writer.end())?;
                writer.commit([]);
                Ok(slices)
            })
        };
        let mut slices = serving(plan, rank, merge).map_err(starts_again)?;
        let row_counts =
            rank.all_gather(vec![slices.last().map_or(0, |last| last.positions.end)])?;
        let first: u64 = row_counts[..rank.id()].iter().sum();
        for slice in &mut slices {
            slice.positions = first + slice.positions.start..first + slice.positions.end;
        }
        rank.work(|| plan.log.append(&[Commit::Held(slices.clone())]))?;
        let whole = vec![Run {
            input: 0..plan.input.record_count(),
            level: 0,
            slices: rank.all_gather(slices)?,
        }];
        replace_checkpoint(plan, &whole, rank).map(|()| whole)
    })
}

/// Adds to a stop that a merge which reduces has no journal.
pub fn starts_again(error: Error) -> Error {
    match error.cause {
        Cause::Stopped => error
            .advise("its runs are kept, but a merge of --unique or --count must fit in one launch"),
        _ => error,
    }
}
