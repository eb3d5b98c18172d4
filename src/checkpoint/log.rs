//! A rank's log: what it has made durable, line by line.

use std::ops::Range;
use std::sync::Mutex;

use serde::{Deserialize, Serialize};

use super::{Manifest, encode};
use crate::error::Result;
use crate::record::Mode;
use crate::run::Run;
use crate::storage::File;

/// One line of a log.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Commit {
    /// A chunk of the input was read.
    Chunk(Chunk),
    /// A run was formed or compacted.
    Run(Run),
    /// The exchange has begun. A restart takes one round, so it gets on however often it is killed.
    Exchanging,
    /// A round has ended. These runs replace all those of this attempt and of earlier ones.
    Round(Vec<Run>),
    /// A range of the output was written. These lines are the journal.
    Written(Written),
}

impl Commit {
    /// Whether the job of `manifest` could have logged it. The stages rely on all of this.
    pub(super) fn is_possible(&self, manifest: &Manifest) -> bool {
        // Each pass of compaction raises the lowest level by one, until it meets the others.
        const MOST_LEVELS: u32 = 1 << 10;
        let (meaning, record_count) = (&manifest.meaning, manifest.record_count().unwrap_or(0));
        let lies_before = |range: &Range<u64>, end| range.start <= range.end && range.end <= end;
        let is_possible = |run: &Run| {
            let row_count = run.slices.iter().try_fold(0, |position, slice| {
                let is_next = (slice.run, slice.positions.start) == (run.input.start, position);
                let has_rows = !slice.positions.is_empty() && !slice.blocks.is_empty();
                (is_next && has_rows && slice.block_count > 0).then_some(slice.positions.end)
            });
            let most = run.input.end.saturating_sub(run.input.start);
            let least = match meaning.layout.mode() {
                Mode::Unique | Mode::Count => 1,
                Mode::Sort | Mode::Argsort => most.max(1),
            };
            run.input.end <= record_count
                && run.level < MOST_LEVELS
                && row_count.is_some_and(|count| (least..=most).contains(&count))
        };
        match self {
            Self::Chunk(chunk) => lies_before(&chunk.input, record_count),
            Self::Run(run) => is_possible(run),
            Self::Exchanging => true,
            Self::Round(runs) => runs.iter().all(is_possible),
            Self::Written(written) => {
                let record_bytes = meaning.layout.output_record_bytes() as u64;
                let data_bytes = record_count.saturating_mul(record_bytes);
                lies_before(
                    &written.bytes,
                    data_bytes.saturating_add(meaning.header_bytes),
                )
            }
        }
    }
}

/// What a range of the input held when it was sorted.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Chunk {
    /// Its positions.
    pub input: Range<u64>,
    /// The fingerprint of its records.
    pub fingerprint: u64,
}

/// What a range of the output held when it was synced.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Written {
    /// The id of the unfinished output.
    pub output: u64,
    /// Whole pages, or up to the output's end.
    pub bytes: Range<u64>,
    /// The fingerprint of those bytes, page by page.
    pub fingerprint: u64,
}

/// An open log.
pub struct Log {
    file: File,
    end: Mutex<u64>,
}

impl Log {
    pub(super) fn new(file: File) -> Self {
        Self {
            file,
            end: Mutex::new(0),
        }
    }

    /// Makes `commits` durable.
    pub fn append(&self, commits: &[Commit]) -> Result<()> {
        if commits.is_empty() {
            return Ok(());
        }
        let text: Vec<u8> = commits.iter().flat_map(encode).collect();
        let mut end = self.end.lock().unwrap();
        self.file.write_at(&text, *end)?;
        *end += text.len() as u64;
        self.file.sync()
    }
}
