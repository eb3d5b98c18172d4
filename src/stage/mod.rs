//! The stages of the sort, in order. Each takes one durable state to the next.

mod compact;
mod exchange;
mod forecast;
mod history;
mod launch;
mod merge;
mod output;
mod plan;
mod publish;
mod reduce;
mod report;
mod resume;
mod runs;
mod shares;
mod sorter;
mod split;
mod survey;
mod workspace;
mod write;

pub use launch::{Platform, run};

use compact::compact;
use launch::Launch;
use output::Output;
use plan::Plan;
use publish::{publish, read_back};
use reduce::reduce;
use runs::form_runs;
use sorter::Sorter;
use workspace::Workspace;
use write::{merge_into_output, sort_into_output};

use crate::cluster::Rank;
use crate::error::Result;
use crate::job::Stage;
use crate::run::Run;

/// Takes a job from its `saved` runs to a published output.
fn sort(plan: &mut Plan, saved: Vec<Run>, rank: &mut Rank) -> Result<Output> {
    let meter = plan.meter;
    let output = if plan.survey.is_one_chunk {
        sort_into_output(plan, rank)?
    } else {
        let runs = form_runs(plan, saved, rank)?;
        let runs = compact(plan, runs, rank)?;
        let runs = reduce(plan, runs, rank)?;
        let output = Output::new(plan, runs.iter().map(Run::row_count).sum());
        merge_into_output(plan, &runs, output, &output.missing(plan), rank)?;
        let spoiled = meter.stage(Stage::Publish, 0, || read_back(plan, &output, rank))?;
        if !spoiled.is_empty() {
            // A merge that had a journal took one round, so the runs have not moved.
            merge_into_output(plan, &runs, output, &spoiled, rank)?;
        }
        output
    };
    meter.stage(Stage::Publish, 0, || publish(plan, &output, rank))?;
    Ok(output)
}
