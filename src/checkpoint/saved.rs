//! What the logs add up to: the work that is kept, and so what is left to do.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{Chunk, Commit, Manifest, Written};
use crate::run::{Attempt, Run};

/// The work of earlier attempts.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Saved {
    /// Every chunk that was ever sorted.
    pub chunks: Vec<Chunk>,
    /// Runs that do not overlap, in order.
    pub runs: Vec<Run>,
    /// Whether a round or the merge was begun.
    pub exchanging: bool,
    /// The written ranges of the output, each with the launch that wrote it.
    pub journal: Vec<(u64, Written)>,
}

impl Saved {
    /// Adds up `commits`, which come in the order of their attempts. Only runs that pass `is_whole`
    /// count, and only what was written to the unfinished output that `manifest` names.
    pub fn replay(
        commits: Vec<(Attempt, Commit)>,
        manifest: &Manifest,
        is_whole: impl Fn(&Run) -> bool,
    ) -> Self {
        let mut saved = Self::default();
        let mut last_round = None;
        for (attempt, commit) in commits {
            match commit {
                Commit::Chunk(chunk) => saved.chunks.push(chunk),
                Commit::Run(run) if last_round < Some(attempt) => saved.runs.push(run),
                Commit::Exchanging => saved.exchanging = true,
                Commit::Round(runs) => (saved.runs, last_round) = (runs, Some(attempt)),
                Commit::Written(range) if range.output == manifest.unfinished.id => {
                    saved.note(attempt.launch, range)
                }
                Commit::Run(_) | Commit::Written(_) => {}
            }
        }
        // Work whose chunk's line is lost could never be checked against the input again.
        let unread = saved.unread(manifest.record_count().unwrap_or(0));
        let is_vouched_for = |run: &Run| {
            let next = unread.partition_point(|gap| gap.end <= run.input.start);
            unread
                .get(next)
                .is_none_or(|gap| run.input.end <= gap.start)
        };
        saved
            .runs
            .retain(|run| is_vouched_for(run) && is_whole(run));
        saved.runs = longest_disjoint(saved.runs);
        if !unread.is_empty() {
            saved.journal.clear();
        }
        saved
    }

    /// The parts of the input that no chunk vouches for.
    pub fn unread(&self, record_count: u64) -> Vec<Range<u64>> {
        let read = self.chunks.iter().map(|chunk| chunk.input.clone());
        gaps(read, record_count)
    }

    /// Adds to the journal, joining a range to the one that it continues.
    fn note(&mut self, launch: u64, range: Written) {
        // Far below a share, so that reading back can be divided and damage costs little.
        const LONGEST_BYTES: u64 = 64 << 20;
        match self.journal.last_mut() {
            Some((writer, last))
                if *writer == launch
                    && last.bytes.end == range.bytes.start
                    && range.bytes.end.saturating_sub(last.bytes.start) <= LONGEST_BYTES =>
            {
                last.bytes.end = range.bytes.end;
                last.fingerprint = last.fingerprint.wrapping_add(range.fingerprint);
            }
            _ => self.journal.push((launch, range)),
        }
    }
}

/// Drops each run that overlaps a longer one, as the parts of a compacted run do.
fn longest_disjoint(mut runs: Vec<Run>) -> Vec<Run> {
    runs.sort_by_key(|run| Reverse((run.input.end.saturating_sub(run.input.start), run.level)));
    let mut kept: BTreeMap<u64, Run> = BTreeMap::new();
    for run in runs {
        let before = kept.range(..run.input.end).next_back();
        if before.is_none_or(|(_, before)| before.input.end <= run.input.start) {
            kept.insert(run.input.start, run);
        }
    }
    kept.into_values().collect()
}

/// The parts of `0..end` that none of `ranges` covers, in order.
pub fn gaps(ranges: impl IntoIterator<Item = Range<u64>>, end: u64) -> Vec<Range<u64>> {
    let mut ranges: Vec<_> = ranges
        .into_iter()
        .chain(std::iter::once(end..u64::MAX))
        .collect();
    ranges.sort_by_key(|range| range.start);
    let mut covered = 0;
    let gaps = ranges.into_iter().map(|range| {
        let gap = covered..range.start;
        covered = covered.max(range.end);
        gap
    });
    gaps.filter(|gap| !gap.is_empty()).collect()
}
