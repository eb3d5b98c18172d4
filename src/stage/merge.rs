//! Stage 6: merges the blocks of the last round as they arrive, window by window.

use super::exchange::Streams;
use super::{Plan, Workspace};
use crate::cluster::Rank;
use crate::error::Result;
use crate::run::Extent;
use crate::storage::Frames;
use crate::stream::{Feed, Holder, Window};

/// Runs `body` while this rank serves blocks, and goes on serving until every rank is done.
pub fn serving<T>(
    plan: &Plan,
    rank: &mut Rank,
    body: impl FnOnce(&mut Rank) -> Result<T>,
) -> Result<T> {
    let (frame_bytes, frame_count) = plan.budget.transit;
    let holder = Holder::new(
        plan.storage,
        plan.folder.files(),
        Frames::new(frame_bytes, frame_count)?,
    );
    rank.serving(holder, |rank| {
        body(rank).and_then(|value| rank.barrier().map(|()| value))
    })
}

/// Hands the merged rows of `streams` to `sink`, on the workers, while the next blocks are pulled.
/// `advance` is told how many of the streams' rows each window used.
pub fn merge_streams(
    plan: &Plan,
    streams: Vec<Vec<Extent>>,
    rank: &mut Rank,
    mut sink: impl FnMut(&[u8]) -> Result<()> + Send,
    mut advance: impl FnMut(u64),
) -> Result<()> {
    let window_rows = plan.budget.window_rows(streams.len());
    let mut workspace = Workspace::new(plan.shape, window_rows)?;
    let mut feed = Feed::new(streams, plan.shape, &plan.budget, plan.grain);
    loop {
        plan.job.proceed()?;
        rank.until(|post| {
            feed.advance(post)
                .map(|()| Window::is_ready(&feed).then_some(()))
        })?;
        let Some(mut window) = Window::take(&mut feed, window_rows) else {
            return Ok(());
        };
        let merge = || {
            let (rows, used) = workspace.merge(plan, &mut window)?;
            sink(rows).map(|()| used)
        };
        advance(rank.work_while(merge, |post| feed.advance(post))?);
        window.give_back(&mut feed);
    }
}

/// Tells the meter how far a merge of all these streams has come.
pub fn progress<'a>(plan: &'a Plan, streams: &Streams) -> impl FnMut(u64) + use<'a> {
    let total = streams
        .values()
        .flatten()
        .flatten()
        .map(|extent| extent.positions.end - extent.positions.start)
        .sum();
    let mut done = 0;
    move |used| {
        done += used;
        plan.meter.advance(done, total);
    }
}
