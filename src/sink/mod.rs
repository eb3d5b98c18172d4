//! Sinks: where merged rows go. A sink says what it lacks and where that may be cut into shares,
//! and then writes the shares that a rank is given.

mod folder;
mod output;
mod pages;
mod parts;
mod placement;
mod restore;
mod scatter;
mod share;
mod stdout;
mod stretches;

use std::ops::Range;

pub use parts::Part;
pub use stretches::Stretches;

use output::Output;
use stdout::Stdout;

use crate::checkpoint::Checkpoint;
use crate::cluster::Rank;
use crate::error::Result;
use crate::plan::Plan;

/// A part of a sink that one rank writes.
pub struct Share {
    /// Its place among all shares.
    pub number: usize,
    /// Where it lies in the sink.
    pub span: Range<u64>,
    /// The rows of the merged order that it takes.
    pub rows: Range<u64>,
}

/// Where shares may meet.
#[derive(Clone, Copy, PartialEq)]
pub enum Cuts {
    /// At multiples of this offset. A row that lies across a cut goes to both shares.
    Every(u64),
    /// Between two keys.
    BetweenKeys,
    /// Rank 0 takes it all.
    Nowhere,
}

/// Takes the next rows of a share, in pieces, and how many rows of the merged order they stand for.
pub type Push<'a> = dyn FnMut(&[&[u8]], u64) -> Result<()> + Send + 'a;

/// Pushes all the rows of a share, on the rank's workers.
pub type Supply<'a> = dyn FnMut(&Share, &mut Push, &mut Rank) -> Result<()> + 'a;

/// A destination of the merged order. Offsets in it are in a unit of its own.
pub trait Sink {
    /// What earlier attempts have not written, in order.
    fn missing(&self, checkpoint: &Checkpoint) -> Vec<Range<u64>>;
    /// Where that may be divided.
    fn cuts(&self) -> Cuts;
    /// Whether it takes one row for each key, and has yet to learn how many those are.
    fn reduces(&self) -> bool;
    /// Where a row of the merged order starts.
    fn offset_of(&self, row: u64) -> u64;
    /// The rows that have a part in `span`.
    fn rows_in(&self, span: &Range<u64>) -> Range<u64>;
    /// Writes this rank's `shares` from `supply`, and commits them. All ranks call it.
    fn write(
        &mut self,
        shares: &[Share],
        supply: &mut Supply,
        checkpoint: &Checkpoint,
        rank: &mut Rank,
    ) -> Result<()>;
}

/// The sink that the user gets.
pub trait Product: Sink {
    /// Its records. If it [`reduces`](Sink::reduces), that is only the most until it is written.
    fn record_count(&self) -> u64;
    /// Has a filesystem that cannot hold it say so at the start.
    fn try_length(&self, _: &Checkpoint, _: &mut Rank) -> Result<()> {
        Ok(())
    }
    /// Settles where its records go, before any are written. All ranks call it.
    fn lay_out(&mut self, _: &mut Checkpoint, _: &mut Rank) -> Result<()> {
        Ok(())
    }
    /// Hands it over, once all of it is written. All ranks call it.
    fn publish(&self, checkpoint: Checkpoint, rank: &mut Rank) -> Result<()>;
}

/// The job's output of `record_count` records: stdout, or else files, as many as `parts` if there are any.
pub fn product<'a>(plan: &'a Plan, record_count: u64, parts: Vec<Part>) -> Box<dyn Product + 'a> {
    match plan.launch.job.prints() {
        true => Box::new(Stdout::new(plan, record_count)),
        false => Box::new(Output::new(plan, record_count, parts)),
    }
}
