//! The library of qmsort without its programs, and so without their crates.
//!
//! [`sort`] runs a [`Job`] in this process. It never prints, exits the process or installs a signal
//! handler. The input is mapped, so cutting it short during a sort can raise `SIGBUS`.

mod budget;
mod checkpoint;
mod cluster;
mod copy;
mod driver;
mod error;
#[doc(hidden)]
pub mod internals;
mod job;
mod kernel;
mod launch;
mod list;
mod plan;
mod record;
mod run;
mod simd;
mod sink;
mod sorter;
mod source;
mod stage;
mod storage;
mod stream;
mod tasks;

pub use error::{Error, ErrorKind, Result};
pub use job::{Event, Job, Observer, RankReport, Report, Span, Splitters, Stage, StageReport};
pub use record::{Format, Key, Mode, Type};

use cluster::{Alone, Rank};
use launch::Platform;

/// Sorts in this process, resuming from the job's checkpoint if there is one. MPI is not used.
pub fn sort(job: &Job) -> Result<Report> {
    driver::run(job, Platform::real(), &mut Rank::new(Box::new(Alone)))
}

/// Sorts on the ranks of `communicator`. All call this with the same job, and get the same result.
///
/// MPI must have been started with at least `MPI_THREAD_FUNNELED`; only the calling thread uses it.
/// The sort's messages go over a private copy of the communicator. If the observer panics, the
/// panic reaches the caller on rank 0, and the other ranks get an error.
#[cfg(feature = "mpi")]
pub fn sort_on(job: &Job, communicator: &impl cluster::mpi::Communicator) -> Result<Report> {
    let link = cluster::mpi::Link::over(communicator)?;
    Rank::new(Box::new(link)).sharing_panics(|rank| driver::run(job, Platform::real(), rank))
}
