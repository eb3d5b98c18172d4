//! What a caller asks for, and what it is told.

mod meter;
mod report;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

pub(crate) use meter::Meter;
pub use report::{RankReport, Report, Span, Stage, StageReport};

use crate::error::{Cause, Error};
use crate::record::Format;
use crate::storage::is_stdio;

/// A sort. The output's bytes depend only on `inputs` and `format`.
#[derive(Clone)]
#[non_exhaustive]
pub struct Job {
    /// The files to sort, as their concatenation. Any may be a pipe, `-` for stdin, or an archive of
    /// zstd or gzip.
    pub inputs: Vec<PathBuf>,
    /// A file that lists further inputs, one path a line. Rank 0 alone reads it.
    pub inputs_from: Option<PathBuf>,
    /// Where the result goes. It is whole or untouched, and may be the only input. `-` is stdout.
    pub output: PathBuf,
    /// Whether to replace an existing output that is named like a shard of the input.
    pub force: bool,
    /// What the files hold, and the order wanted.
    pub format: Format,
    /// Each rank's budget, from 4 MiB up. By default, a safe share of the node's memory.
    pub memory_bytes: Option<u64>,
    /// Each rank's threads. By default, its share of the node's cores.
    pub threads: Option<usize>,
    /// Where the job's checkpoint folder is made. By default, beside the output.
    pub checkpoint_dir: Option<PathBuf>,
    /// A folder on each node's own disk, where its ranks keep their runs. By default they lie in
    /// the checkpoint folder.
    pub local_scratch: Option<PathBuf>,
    /// The most exchange rounds between ranks. Each after the first writes and reads the data again.
    /// The default, 0, takes the fewest in which a rank has at most 64 partners a round.
    pub rounds: usize,
    /// How the output is divided among the ranks.
    pub splitters: Splitters,
    /// Whether the other ranks go on when one dies, where MPI lets them.
    pub survive: bool,
    /// Where to write the [`Report`] as JSON, once the output is published.
    pub report: Option<PathBuf>,
    /// Where to write each rank's timeline then, as a Chrome trace.
    pub trace: Option<PathBuf>,
    /// Once this is set, on any rank, the job saves its work and ends as
    /// [`Stopped`](crate::ErrorKind::Stopped). It first gets some work done, so that it ends
    /// however early each launch is stopped; a small job may so finish. One that reads a pipe
    /// goes on, since it could not resume.
    pub stop: Arc<AtomicBool>,
    /// Called on rank 0 as the job goes on.
    pub observer: Option<Observer>,
}

/// A function that is told of a job's [`Event`]s.
pub type Observer = Arc<dyn Fn(Event) + Send + Sync>;

impl Job {
    /// Sorts `inputs` into `output`, with every default.
    pub fn new(inputs: impl IntoIterator<Item: Into<PathBuf>>, output: impl Into<PathBuf>) -> Self {
        Self {
            inputs: inputs.into_iter().map(Into::into).collect(),
            inputs_from: None,
            output: output.into(),
            force: false,
            format: Format::default(),
            memory_bytes: None,
            threads: None,
            checkpoint_dir: None,
            local_scratch: None,
            rounds: 0,
            splitters: Splitters::Exact,
            survive: true,
            report: None,
            trace: None,
            stop: Arc::default(),
            observer: None,
        }
    }

    /// Whether the output is stdout.
    pub(crate) fn prints(&self) -> bool {
        is_stdio(&self.output)
    }
}

/// How a job ends that was asked to stop.
pub(crate) fn stopped() -> Error {
    Error::new(Cause::Stopped, "stopped on request, with its work saved")
        .advise("run the same command again to resume")
}

/// How the output is divided among the ranks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Splitters {
    /// Equal shares, whatever the keys.
    #[default]
    Exact,
    /// Quickmerge's published rule: cut at the quantiles of the first rank's piece of the input.
    FirstRank,
}

/// News of a running job.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Event {
    /// Some inputs are pipes or archives, so the records in the next plan are only a guess.
    Uncounted,
    /// The plan is made. It is made again after a rank's death or damage to the checkpoint.
    Planned {
        /// The records in the input.
        records: u64,
        /// How the bytes are read, as in `i64, little-endian`.
        reading: String,
        /// Whether that is only the default.
        assumed: bool,
        /// The ranks at work.
        ranks: usize,
        /// The threads of each.
        threads: usize,
        /// The budget of each.
        memory_bytes: u64,
    },
    /// The checkpoint holds work that need not be done again.
    Kept {
        /// The input that is sorted into runs.
        input_bytes: u64,
        /// The output that is written.
        output_bytes: u64,
    },
    /// Something that the user should know, although the job goes on.
    Notice(String),
    /// A doubt about how the input is read, which even a quiet job should show.
    Doubt(String),
    /// The job has advanced.
    Progress {
        /// What it is doing.
        stage: Stage,
        /// The share that is done of what the last plan left to do, from 0 to 1.
        done: f64,
        /// The size of that work: the bytes of data that it passes over, counted once a pass.
        work_bytes: u64,
    },
}
