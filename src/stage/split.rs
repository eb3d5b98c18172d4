//! Stage 4: divides what a sink lacks among the ranks, and finds each share in every run.

use std::ops::Range;

use super::exchange::Held;
use super::runs::fence;
use super::select::Splitter;
use crate::checkpoint::{Checkpoint, Order, total};
use crate::cluster::{Rank, piece};
use crate::error::Result;
use crate::job::{Splitters, Stage};
use crate::plan::Plan;
use crate::run::Run;
use crate::sink::{Cuts, Share, Sink};

/// What a merge has to write.
pub struct Shares {
    /// This rank's.
    pub own: Vec<Share>,
    /// The part of the merged order that all ranks' take, from 0 to 1.
    pub part_of_all: f64,
}

/// The shares, and the slices of `runs` that this rank holds, with the shares' claims on them.
pub fn split(
    runs: &[Run],
    sink: &dyn Sink,
    plan: &Plan,
    checkpoint: &Checkpoint,
    rank: &mut Rank,
) -> Result<(Shares, Vec<Held>)> {
    plan.stage(Stage::Split, 0, || {
        let mut splitter = Splitter::new(plan, checkpoint, runs, rank);
        let (missing, row_count) = (sink.missing(checkpoint), Order::of(runs).row_count);
        let is_empty =
            matches!(&missing[..], [all] if all.start == 0 && sink.rows_in(all) == (0..row_count));
        let limits: Vec<u64> = match plan.launch.job.splitters {
            _ if sink.cuts() == Cuts::Nowhere => Vec::new(),
            Splitters::FirstRank if is_empty => {
                let rows = splitter.first_rank(runs, fence(plan, rank.count()), rank)?;
                rows.into_iter().map(|row| sink.offset_of(row)).collect()
            }
            _ => (1..rank.count())
                .map(|it| piece(total(&missing), it, rank.count()).start)
                .collect(),
        };
        let spans = divide(&missing, &limits, sink.cuts());

        let rows = spans.iter().map(|(_, span)| sink.rows_in(span));
        let mut targets: Vec<u64> = rows.clone().flat_map(|it| [it.start, it.end]).collect();
        targets.sort_unstable();
        targets.dedup();
        let mut cuts = match sink.cuts() {
            Cuts::Every(_) | Cuts::Nowhere => splitter.cuts_at(&targets, rank)?,
            Cuts::BetweenKeys => splitter.cuts_between_keys(&targets, rank)?,
        };
        // In sorted inputs that prove not to be they may cross, and every row must be merged to tell.
        for later in 1..cuts.len() {
            let [before, cut] = cuts
                .get_disjoint_mut([later - 1, later])
                .expect("they differ");
            cut.iter_mut()
                .zip(before)
                .for_each(|(at, least)| *at = (*at).max(*least));
        }
        let positions = splitter.positions(&cuts, rank)?;
        let index = |row| targets.partition_point(|&target| target < row);
        let (mut own, mut claims, mut taken_rows) = (Vec::new(), Vec::new(), 0);
        for (number, ((owner, span), rows)) in spans.iter().cloned().zip(rows).enumerate() {
            let (start, end) = (index(rows.start), index(rows.end));
            let rows = positions[start]..positions[end];
            taken_rows += rows.end - rows.start;
            claims.push((owner, &cuts[start], &cuts[end]));
            own.extend((owner == rank.id()).then_some(Share { number, span, rows }));
        }
        let part_of_all = taken_rows as f64 / row_count.max(1) as f64;
        let held = Held::claimed(splitter.slices, claims.into_iter());
        Ok((Shares { own, part_of_all }, held))
    })
}

/// Lays `missing` end to end, and ends each rank's part but the last at its limit, moved to the
/// nearest of `cuts`. Gives each span with its rank.
fn divide(missing: &[Range<u64>], limits: &[u64], cuts: Cuts) -> Vec<(usize, Range<u64>)> {
    let unit = match cuts {
        Cuts::Every(unit) => unit,
        Cuts::BetweenKeys | Cuts::Nowhere => 1,
    };
    let ends = limits.iter().map(|limit| (limit + unit / 2) / unit * unit);
    let ends: Vec<u64> = ends.chain([u64::MAX]).collect();
    let (mut spans, mut owner, mut dealt) = (Vec::new(), 0, 0);
    for mut range in missing.iter().cloned() {
        while !range.is_empty() {
            while ends[owner] <= dealt {
                owner += 1;
            }
            let len = (range.end - range.start).min(ends[owner] - dealt);
            spans.push((owner, range.start..range.start + len));
            range.start += len;
            dealt += len;
        }
    }
    spans
}
