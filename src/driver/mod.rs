//! The driver: the stages of the sort in order, inside the loop that recovers from deaths.

mod history;
mod recovery;
mod report;

pub use recovery::run;

use crate::checkpoint::Checkpoint;
use crate::cluster::{Dimension, Rank, dimensions};
use crate::error::Result;
use crate::plan::{Plan, Route};
use crate::run::Run;
use crate::sink::{Sink, Stretches, product};
use crate::stage::{
    compact, exchange, find_parts, form_runs, merge, publish, read_streams, sort_one_chunk, split,
};
use report::Published;

/// Takes a job from its checkpoint to a published output.
fn sort(plan: Plan, mut checkpoint: Checkpoint, rank: &mut Rank) -> Result<Published> {
    let plan = &read_streams(plan, &mut checkpoint, rank)?;
    let mut output = product(plan, plan.reading().record_count, Vec::new());
    if plan.route == Route::OneChunk {
        output.lay_out(&mut checkpoint, rank)?;
        sort_one_chunk(&mut *output, plan, &mut checkpoint, rank)?;
    } else {
        output.try_length(&checkpoint, rank)?;
        let runs = form_runs(plan, &mut checkpoint, rank)?;
        let runs = compact(runs, plan, &mut checkpoint, rank)?;
        let (runs, cube) = match plan.route {
            Route::Reduce => {
                let mut stretches = Stretches::new(plan, &runs);
                deliver(runs, &plan.cube, &mut stretches, plan, &checkpoint, rank)?;
                let runs = stretches.into_runs(&checkpoint, rank)?;
                (runs, &dimensions(rank.count(), 1))
            }
            _ => (runs, &plan.cube),
        };
        if plan.route == Route::ReduceAlone {
            checkpoint.begin_exchange(rank)?;
        }
        let parts = find_parts(&runs, plan, &checkpoint, rank)?;
        output = product(plan, runs.iter().map(Run::row_count).sum(), parts);
        output.lay_out(&mut checkpoint, rank)?;
        deliver(runs, cube, &mut *output, plan, &checkpoint, rank)?;
    }
    let counts = (plan.reading().record_count, output.record_count());
    let published = Published::new(plan, checkpoint.place().clone(), counts);
    publish(&*output, plan, checkpoint, rank).map(|()| published)
}

/// Merges `runs` into what `sink` lacks, over the rounds of `cube`.
fn deliver(
    runs: Vec<Run>,
    cube: &[Dimension],
    sink: &mut dyn Sink,
    plan: &Plan,
    checkpoint: &Checkpoint,
    rank: &mut Rank,
) -> Result<()> {
    let (shares, held) = split(&runs, sink, plan, checkpoint, rank)?;
    let streams = exchange(runs, held, cube, plan, checkpoint, rank)?;
    merge(streams, &shares, sink, plan, checkpoint, rank)
}
