//! What a finished job did.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::json;

/// What one launch did to finish a job.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Report {
    /// The records in the input.
    pub records: u64,
    /// The size of the input files. Of pipes and archives, that of their records.
    pub input_bytes: u64,
    /// The records in the output.
    pub output_records: u64,
    /// How the bytes were read, as in `i64, little-endian`.
    pub reading: String,
    /// Whether that was only the default.
    pub assumed: bool,
    /// The names of the columns or datasets that were reordered, if the input is a table.
    #[serde(default)]
    pub columns: Vec<String>,
    /// The ranks that finished the job.
    pub ranks: usize,
    /// The rounds of their exchange.
    pub rounds: usize,
    /// The time from start to finish.
    pub seconds: f64,
    /// Whether the reader of stdout left before the end, so that the counts are not whole.
    pub cut_short: bool,
    /// Whether work of an earlier launch was used.
    pub resumed: bool,
    /// The input that this launch had to sort into runs.
    pub input_bytes_sorted: u64,
    /// The deaths of ranks that this launch survived.
    pub failures: usize,
    /// What this launch wrote to the checkpoint.
    pub checkpoint_bytes: u64,
    /// Where rank 0's time went.
    pub stages: Vec<StageReport>,
    /// The ranks that finished the job.
    pub per_rank: Vec<RankReport>,
}

impl Report {
    /// The ranks' timelines in Chrome's trace format, which Perfetto opens.
    pub fn to_trace(&self) -> String {
        let spans = self.per_rank.iter().flat_map(|rank| &rank.timeline);
        let origin = spans.map(|span| span.start).fold(f64::INFINITY, f64::min);
        let events = self.per_rank.iter().flat_map(|RankReport { rank, timeline, .. }| {
            let name = json!({"ph": "M", "name": "process_name", "pid": rank + 1, "args": {"name": format!("rank {rank}")}});
            let spans = timeline.iter().map(move |span| {
                json!({
                    "ph": "X", "name": span.stage, "pid": rank + 1, "tid": rank + 1,
                    "ts": ((span.start - origin) * 1e6).ceil(), "dur": (span.seconds * 1e6 - 1.0).max(0.0).floor(),
                    "args": {"cpu_seconds": span.cpu_seconds},
                })
            });
            std::iter::once(name).chain(spans)
        });
        json!({"traceEvents": events.collect::<Vec<_>>()}).to_string()
    }

    /// The report as a JSON object.
    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("a report is plain data")
    }
}

/// The time that a stage took.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct StageReport {
    /// The stage.
    pub name: Stage,
    /// All the time spent in it.
    pub seconds: f64,
    /// The processor time of all rank 0's threads. Well below `seconds` times the threads, it shows
    /// that the stage waited for the disk or for other ranks.
    pub cpu_seconds: f64,
}

/// What one rank did.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RankReport {
    /// Its number.
    pub rank: usize,
    /// Its worker threads.
    pub threads: usize,
    /// The records that start in its share of the output.
    pub output_records: u64,
    /// What it sent to other ranks.
    pub bytes_sent: u64,
    /// The input that it sorted into runs.
    pub input_bytes_sorted: u64,
    /// What it wrote to the checkpoint.
    pub checkpoint_bytes: u64,
    /// The most memory that its process has held, mapped pages included.
    pub peak_rss_bytes: u64,
    /// With a trace: the processor time of its tasks and its own thread, over that of the longest
    /// chain in which each waits for the one before. More cores than this could not speed it up.
    pub parallelism: Option<f64>,
    /// The stages that it went through.
    pub timeline: Vec<Span>,
}

/// One stay in a stage.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Span {
    /// The stage.
    pub stage: Stage,
    /// When it began, in seconds since the Unix epoch by the rank's clock.
    pub start: f64,
    /// How long it lasted.
    pub seconds: f64,
    /// The processor time of all the rank's threads.
    pub cpu_seconds: f64,
}

/// A stage of the sort.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Stage {
    /// Checks the job, and finds what earlier launches left.
    Plan,
    /// Sorts chunks of the input into runs.
    Runs,
    /// Merges runs into fewer, if they are too many for the budget.
    Compact,
    /// Finds where each rank's share lies in each run.
    Split,
    /// Moves the blocks along one dimension of the hypercube, and saves them.
    Exchange,
    /// The last round, which merges the blocks as they arrive.
    Merge,
    /// Checks the output, renames it, and removes the checkpoint.
    Publish,
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}
