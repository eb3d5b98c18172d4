//! Stage 6: merges the blocks of the last round as they arrive, window by window.

use std::sync::atomic::{AtomicU64, Ordering};

use super::exchange::{Streams, serving};
use super::split::Shares;
use crate::checkpoint::{Checkpoint, total};
use crate::cluster::{Post, Rank};
use crate::error::Result;
use crate::job::Stage;
use crate::plan::Plan;
use crate::run::Extent;
use crate::sink::{Push, Share, Sink};
use crate::sorter::{Reducer, Workspace};
use crate::stream::Relay;

/// Merges this rank's `streams` into its `shares` of `sink`.
pub fn merge(
    mut streams: Streams,
    shares: &Shares,
    sink: &mut dyn Sink,
    plan: &Plan,
    checkpoint: &Checkpoint,
    rank: &mut Rank,
) -> Result<()> {
    let own_rows = total(shares.own.iter().map(|it| &it.rows));
    let (meter, mut done) = (&plan.launch.meter, 0);
    let reducer = plan.reducer(true).filter(|_| sink.reduces());
    let mut supply = |share: &Share, push: &mut Push, rank: &mut Rank| {
        let streams = streams.remove(&share.number).unwrap_or_default();
        merge_streams(
            streams,
            reducer.clone(),
            plan,
            checkpoint,
            rank,
            push,
            |used| {
                done += used;
                meter.advance(done, own_rows);
            },
        )
    };
    let work_bytes = plan.pass_bytes() as f64 * shares.part_of_all;
    meter.stage(Stage::Merge, work_bytes as u64, || {
        serving(plan, checkpoint, rank, |rank| {
            sink.write(&shares.own, &mut supply, checkpoint, rank)
        })
    })
}

/// Hands the merged rows of `streams` to `push`, on the workers, while the next blocks are pulled.
/// `advance` too is told how many of the streams' rows each window used.
pub fn merge_streams(
    streams: Vec<Vec<Extent>>,
    reducer: Option<Reducer>,
    plan: &Plan,
    checkpoint: &Checkpoint,
    rank: &mut Rank,
    push: &mut Push,
    mut advance: impl FnMut(u64),
) -> Result<()> {
    let window_rows = plan.budget.window_rows(streams.len());
    let mut workspace = Workspace::new(plan.shape(), window_rows, reducer)?;
    let mut feed = plan.feed(streams, checkpoint, rank)?;
    let (relay, used_rows) = (Relay::new(window_rows), AtomicU64::new(0));
    let mut supply = |post: &mut Post| {
        plan.launch.proceed()?;
        feed.advance(post)?;
        let has_window = relay.supply(&mut feed)?;
        match used_rows.swap(0, Ordering::Relaxed) {
            0 => {}
            used => advance(used),
        }
        feed.advance(post).map(|()| has_window)
    };
    let mut merge = || {
        while let Some(parts) = relay.decode(|window| workspace.decode(window))? {
            let (rows, used) = workspace.merge(&parts)?;
            push(&rows, used)?;
            used_rows.fetch_add(used, Ordering::Relaxed);
        }
        Ok(())
    };
    while rank.until(&mut supply)? {
        rank.work_while(&mut merge, |post| supply(post).map(drop))?;
    }
    rank.work(|| {
        workspace
            .finish()
            .and_then(|(rows, used)| push(&rows, used))
    })
}
