//! The two ways to the output: from runs through the exchange, or straight from one chunk.

use std::ops::Range;

use super::exchange::exchange;
use super::merge::{merge_streams, progress, serving};
use super::output::{Output, ShareWriter};
use super::runs::total;
use super::shares::split;
use super::{Plan, Sorter};
use crate::checkpoint::Commit;
use crate::cluster::Rank;
use crate::error::Result;
use crate::job::Stage;
use crate::record::Header;
use crate::run::Run;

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

/// Sorts the whole input in memory, and writes it out. How many keys it has is known only then.
pub fn sort_into_output(plan: &Plan, rank: &mut Rank) -> Result<Output> {
    let record_count = plan.input.record_count();
    let mut sorter = Sorter::new(plan, record_count as usize)?;
    plan.meter.stage(Stage::Runs, 2 * plan.pass_bytes(), || {
        rank.work(|| {
            plan.log
                .append(&[Commit::Chunk(sorter.load(0..record_count)?)])
        })?;
        plan.job.proceed()?;
        let (least, most) = (Output::new(plan, 0), Output::new(plan, record_count));
        let mut writer = if plan.reduces() { least } else { most }.open(plan, rank)?;
        rank.work(|| {
            let mut all = ShareWriter::new(plan, most, &mut writer, 0..most.size_bytes);
            all.push_header()?;
            sorter.sort(|rows| all.append_rows(rows))?;
            let output = all.end_early()?;
            writer.finish()?;
            if let Header::Npy(npy) = &plan.survey.reading.header
                && plan.reduces()
            {
                Output::file(plan)?.write_at(&npy.render(output.record_count), 0)?;
            }
            Ok(output)
        })
    })
}
