//! The sink that is stdout. Rank 0 writes it, in order, and a rerun begins it again.

use std::io::ErrorKind;
use std::ops::Range;

use super::restore::Restored;
use super::share::TASK_PAGES;
use super::{Cuts, Product, Share, Sink, Supply};
use crate::checkpoint::Checkpoint;
use crate::cluster::Rank;
use crate::error::{Cause, Error, Result};
use crate::plan::Plan;
use crate::storage::{Lane, Pending, in_background, steps};
use crate::tasks;

/// It has one offset for each row, and one more, so that it is written even if it has none.
pub struct Stdout<'a> {
    plan: &'a Plan<'a>,
    record_count: u64,
}

impl<'a> Stdout<'a> {
    pub fn new(plan: &'a Plan, record_count: u64) -> Self {
        Self { plan, record_count }
    }
}

impl Sink for Stdout<'_> {
    fn missing(&self, _: &Checkpoint) -> Vec<Range<u64>> {
        Vec::from_iter(Some(0..self.record_count + 1))
    }

    fn cuts(&self) -> Cuts {
        Cuts::Nowhere
    }

    fn reduces(&self) -> bool {
        self.plan.output_grows()
    }

    fn offset_of(&self, row: u64) -> u64 {
        row
    }

    fn rows_in(&self, _: &Range<u64>) -> Range<u64> {
        0..self.record_count
    }

    fn write(
        &mut self,
        shares: &[Share],
        supply: &mut Supply,
        checkpoint: &Checkpoint,
        rank: &mut Rank,
    ) -> Result<()> {
        let (plan, count) = (self.plan, self.record_count);
        match rank.id() {
            0 => plan.launch.printed.begin(checkpoint.id())?,
            _ => plan.launch.printed.lose(),
        }
        rank.barrier()?;
        let [share] = shares else { return Ok(()) };
        let mut printer = Printer {
            plan,
            offset: 0,
            last: None,
        };
        let (reading, record_bytes) = (plan.reading(), plan.layout().output_record_bytes() as u64);
        rank.work(|| {
            printer.print(reading.header.len_bytes(), |offset, bytes| {
                plan.source.read_header(count, offset, bytes)
            })
        })?;
        let mut push = |pieces: &[&[u8]], _| {
            let records = Restored::new(plan.layout(), pieces);
            printer.print(records.size_bytes(), |offset, bytes| {
                records.read(offset, bytes);
                Ok(())
            })
        };
        supply(share, &mut push, rank)?;
        self.record_count = (printer.offset - reading.header.len_bytes()) / record_bytes;
        plan.launch
            .meter
            .count(|it| it.output_records = self.record_count);
        rank.work(|| {
            printer.print(reading.trailer_bytes, |at, bytes| {
                plan.source.read_trailer(at, bytes)
            })?;
            printer.wait()
        })
    }
}

impl Product for Stdout<'_> {
    fn record_count(&self) -> u64 {
        self.record_count
    }

    fn publish(&self, _: Checkpoint, _: &mut Rank) -> Result<()> {
        Ok(())
    }
}

/// Fills one frame while the one before is written.
struct Printer<'a> {
    plan: &'a Plan<'a>,
    /// Of the next byte.
    offset: u64,
    last: Option<Pending<std::io::Result<()>>>,
}

impl Printer<'_> {
    /// Prints `size_bytes` that it gets from `fill(offset, bytes)`, on all threads. What an earlier
    /// attempt has printed is passed over.
    fn print(
        &mut self,
        size_bytes: u64,
        fill: impl Fn(u64, &mut [u8]) -> Result<()> + Sync,
    ) -> Result<()> {
        let Plan { launch, frames, .. } = self.plan;
        let printed_bytes = launch.printed.size_bytes();
        let task_bytes = TASK_PAGES * launch.grain.page_bytes;
        for step in steps(
            printed_bytes.saturating_sub(self.offset)..size_bytes,
            frames.frame_bytes(),
        ) {
            let mut frame = frames.take();
            let pieces = frame
                .grow((step.end - step.start) as usize)
                .chunks_mut(task_bytes);
            tasks::try_map(
                (step.start..).step_by(task_bytes).zip(pieces),
                |(at, bytes)| fill(at, bytes),
            )?;
            self.wait()?;
            launch.printed.reach(self.offset + step.end);
            let storage = launch.storage.clone();
            self.last = Some(in_background(&launch.storage, Lane::Write, move || {
                storage.print(&frame)
            }));
        }
        self.offset += size_bytes;
        Ok(())
    }

    fn wait(&mut self) -> Result<()> {
        let outcome = self.last.take().map_or(Ok(()), Pending::wait);
        match outcome.inspect_err(|_| self.plan.launch.printed.lose()) {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => {
                Err(Error::new(Cause::Unwanted, "stdout is closed"))
            }
            outcome => outcome.map_err(|cause| {
                Error::failed(format!("cannot write stdout: {cause}"))
                    .advise("see to where it leads, and run the whole pipeline again")
            }),
        }
    }
}

impl Drop for Printer<'_> {
    /// A later attempt must know whether the last write has failed.
    fn drop(&mut self) {
        self.wait().ok();
    }
}
