//! The sink of a merge that reduces: stretches in the checkpoint, which add up to one run.

use std::ops::Range;

use super::{Cuts, Share, Sink, Supply};
use crate::checkpoint::{Checkpoint, Commit, Order, Stretch, join};
use crate::cluster::Rank;
use crate::error::Result;
use crate::plan::Plan;
use crate::run::Run;

/// Its offsets are the rows of the merged order.
pub struct Stretches<'a> {
    plan: &'a Plan<'a>,
    order: Order,
    /// What this rank has written.
    own: Vec<Stretch>,
}

impl<'a> Stretches<'a> {
    /// The sink that `runs` are reduced into.
    pub fn new(plan: &'a Plan, runs: &[Run]) -> Self {
        let (order, own) = (Order::of(runs), Vec::new());
        Self { plan, order, own }
    }

    /// The run that all ranks have written. It replaces the runs that it was made of.
    pub fn into_runs(self, checkpoint: &Checkpoint, rank: &mut Rank) -> Result<Vec<Run>> {
        let mut all = rank.all_gather(self.own)?;
        all.extend_from_slice(&checkpoint.saved.stretches);
        let whole = join(all, self.plan.source.axis.all().end);
        let runs = vec![whole.expect("every stretch is merged")];
        checkpoint.keep_only(&runs, rank).map(|()| runs)
    }
}

impl Sink for Stretches<'_> {
    fn missing(&self, checkpoint: &Checkpoint) -> Vec<Range<u64>> {
        self.order.missing(&checkpoint.saved.stretches)
    }

    fn cuts(&self) -> Cuts {
        Cuts::BetweenKeys
    }

    fn reduces(&self) -> bool {
        true
    }

    fn offset_of(&self, row: u64) -> u64 {
        row
    }

    fn rows_in(&self, span: &Range<u64>) -> Range<u64> {
        span.clone()
    }

    fn write(
        &mut self,
        shares: &[Share],
        supply: &mut Supply,
        checkpoint: &Checkpoint,
        rank: &mut Rank,
    ) -> Result<()> {
        let Self { plan, order, own } = self;
        // As long as a chunk, so that a kill loses as little, and their list is as short.
        let most_rows = plan.budget.chunk_rows as u64;
        plan.write_runs(checkpoint, rank, |rank, writer| {
            shares.iter().try_for_each(|share| {
                let (mut start, mut end) = (share.rows.start, share.rows.start);
                let mut push = |rows: &[&[u8]], used_rows| {
                    writer.push_rows(rows)?;
                    end += used_rows;
                    if start < end && (end == share.rows.end || end - start >= most_rows) {
                        let stretch = Stretch {
                            order: *order,
                            rows: start..end,
                            slices: writer.end()?,
                        };
                        writer.commit([Commit::Reduced(stretch.clone())]);
                        writer.begin(0, 0);
                        own.push(stretch);
                        plan.launch.advance();
                        start = end;
                    }
                    Ok(())
                };
                supply(share, &mut push, rank)
            })
        })
    }
}
