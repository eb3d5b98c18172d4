//! Finds where the parts of the output meet.
//!
//! Equal parts would meet at evenly spaced rows. Each meeting moves from there to the nearer end of
//! the rows that have that row's first key, or to their start if both are as near.

use std::cmp::min_by_key;
use std::iter::zip;

use super::select::{Cut, Splitter};
use crate::checkpoint::{Checkpoint, Order};
use crate::cluster::{Rank, piece};
use crate::error::Result;
use crate::job::Stage;
use crate::plan::Plan;
use crate::run::{Run, Tie};
use crate::sink::Part;

/// The meetings that are sought at once. The blocks around them should stay in the split's cache.
const BATCH_LEN: usize = 64;

/// The rows before a meeting, and the first key of the last of them and of the next row, as JSON.
struct Meeting {
    row_count: u64,
    keys: [Option<String>; 2],
}

/// The parts that the merged order of `runs` is divided into, if the job has any.
pub fn find_parts(
    runs: &[Run],
    plan: &Plan,
    checkpoint: &Checkpoint,
    rank: &mut Rank,
) -> Result<Vec<Part>> {
    let Some(count) = plan.launch.job.format.parts else {
        return Ok(Vec::new());
    };
    let row_count = Order::of(runs).row_count;
    let aims = (0..count)
        .map(|part| piece(row_count, part, count).start)
        .chain([row_count]);
    let (aims, mut meetings) = (Vec::from_iter(aims), Vec::new());
    plan.stage(Stage::Split, 0, || {
        let mut splitter = Splitter::new(plan, checkpoint, runs, rank);
        aims.chunks(BATCH_LEN).try_for_each(|aims| {
            meet(aims, &mut splitter, plan, rank).map(|found| meetings.extend(found))
        })
    })?;
    // In sorted inputs that prove not to be, they may lie in any order.
    meetings.sort_by_key(|it| it.row_count);
    let part = |[start, end]: &[Meeting; 2]| {
        let record_count = end.row_count - start.row_count;
        let keys = start.keys[1]
            .clone()
            .zip(end.keys[0].clone())
            .filter(|_| record_count > 0);
        Part {
            record_count,
            keys: keys.map(Into::into),
        }
    };
    Ok(meetings.array_windows().map(part).collect())
}

fn meet(
    aims: &[u64],
    splitter: &mut Splitter,
    plan: &Plan,
    rank: &mut Rank,
) -> Result<Vec<Meeting>> {
    let (layout, first_key) = (plan.layout(), plan.reading().first_key);
    let rows = splitter.rows_at(aims, |_| true, rank)?;
    let mut beside = |tie| -> Result<Vec<(u64, Cut)>> {
        let cuts = splitter.cuts_beside(&rows, layout.deciding_bytes(first_key), tie, rank)?;
        Ok(splitter
            .positions(&cuts, rank)?
            .into_iter()
            .zip(cuts)
            .collect())
    };
    let (starts, ends) = (beside(Tie::First)?, beside(Tie::Last)?);
    let nearer =
        |(&aim, (start, end))| min_by_key(start, end, |it: &(u64, Cut)| it.0.abs_diff(aim));
    let (counts, cuts): (Vec<_>, Vec<_>) = zip(aims, zip(starts, ends)).map(nearer).unzip();
    let json = |key: Option<Vec<u8>>| Some(first_key?.to_json(&layout.record_of(&key?)));
    let meeting = |(row_count, keys): (u64, [_; 2])| Meeting {
        row_count,
        keys: keys.map(json),
    };
    Ok(counts
        .into_iter()
        .zip(splitter.keys_around(&cuts, rank)?)
        .map(meeting)
        .collect())
}
