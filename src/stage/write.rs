//! The two ways to the output: from runs through the exchange, or straight from one chunk.

use std::ops::Range;

use super::exchange::exchange;
use super::merge::{merge_streams, progress, serving};
use super::output::{Output, ShareWriter};
use super::runs::total;
use super::shares::split;
use super::{Plan, Sorter};
use crate::budget::Budget;
use crate::checkpoint::Commit;
use crate::cluster::Rank;
use crate::error::Result;
use crate::job::Stage;
use crate::record::Reading;
use crate::run::Run;
use crate::storage::Buffer;

/// Splits `runs`, exchanges them, and merges them into the `missing` ranges of the output.
pub fn merge_into_output(
    plan: &mut Plan,
    runs: &[Run],
    output: Output,
    missing: &[Range<u64>],
    rank: &mut Rank,
) -> Result<()> {
    let (shares, held) = plan.meter.stage(Stage::Split, 0, || {
        split(plan, runs, &output, missing, rank)
    })?;
    let mut streams = exchange(plan, runs, held, rank)?;

    let (plan, me) = (&*plan, rank.id());
    let work_bytes = plan.pass_bytes() as f64 * total(missing) as f64 / output.size_bytes as f64;
    let merge = |rank: &mut Rank| {
        let mut writer = output.open(plan, rank)?;
        let mut advance = progress(plan, &streams);
        for (number, share) in shares
            .into_iter()
            .enumerate()
            .filter(|(_, share)| share.owner == me)
        {
            let mut share = ShareWriter::new(plan, output, &mut writer, share.bytes);
            rank.work(|| share.push_header())?;
            let streams = streams.remove(&number).unwrap_or_default();
            merge_streams(
                plan,
                streams,
                rank,
                |rows| share.push_rows(rows),
                &mut advance,
            )?;
        }
        rank.work(|| writer.finish())
    };
    plan.meter.stage(Stage::Merge, work_bytes as u64, || {
        serving(plan, rank, merge)
    })
}

/// Whether one rank can sort the whole input at once, so that runs would save nothing.
pub fn fits_one_chunk(
    Reading {
        layout,
        record_count,
        ..
    }: &Reading,
    budget: &Budget,
) -> bool {
    let sort_bytes = Sorter::bytes_per_row(layout);
    let held_bytes = layout.shape().row_bytes * usize::from(layout.mode().reduces());
    *record_count <= (budget.chunk_rows * sort_bytes / (sort_bytes + held_bytes)) as u64
}

/// Sorts the whole input in memory, and writes it out.
pub fn sort_into_output(plan: &Plan, rank: &mut Rank) -> Result<Output> {
    let (record_count, row_bytes) = (plan.input.record_count(), plan.shape.row_bytes);
    let mut sorter = Sorter::new(plan, record_count as usize)?;
    let reduced = plan.meter.stage(Stage::Runs, plan.pass_bytes(), || {
        rank.work(|| {
            plan.log
                .append(&[Commit::Chunk(sorter.load(0..record_count)?)])?;
            // The output's header and length need the number of keys first.
            plan.reduces().then(|| hold(plan, &mut sorter)).transpose()
        })
    })?;
    plan.job.proceed()?;
    let key_count = reduced.as_ref().map(|rows| (rows.len() / row_bytes) as u64);
    let output = Output::new(plan, key_count.unwrap_or(record_count));
    plan.meter.stage(Stage::Merge, plan.pass_bytes(), || {
        let mut writer = output.open(plan, rank)?;
        rank.work(|| {
            let mut all = ShareWriter::new(plan, output, &mut writer, 0..output.size_bytes);
            all.push_header()?;
            match reduced {
                Some(rows) => all.push_rows(&rows)?,
                None => sorter.sort(|rows| all.push_rows(rows))?,
            }
            drop(all);
            writer.finish().map(|()| output)
        })
    })
}

/// All that `sorter` makes of the input.
fn hold(plan: &Plan, sorter: &mut Sorter) -> Result<Buffer> {
    let mut held = Buffer::new(plan.input.record_count() as usize * plan.shape.row_bytes)?;
    let mut len = 0;
    sorter.sort(|rows| {
        held[len..][..rows.len()].copy_from_slice(rows);
        len += rows.len();
        Ok(())
    })?;
    held.truncate(len);
    Ok(held)
}
