//! What the logs add up to: the work that is kept, and so what is left to do.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use rangemap::RangeSet;
use serde::{Deserialize, Serialize};

use super::manifest::Meaning;
use super::stretch::arrange;
use super::{Commit, Manifest, Order, Stretch, Written, join};
use crate::record::Mode;
use crate::run::{Attempt, FileId, Run, Slice};
use crate::source::Chunk;

/// The work of earlier attempts.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Saved {
    /// Every chunk that was ever sorted, as it was last seen.
    pub chunks: Vec<Chunk>,
    /// Runs that do not overlap, in order.
    pub runs: Vec<Run>,
    /// The rank that serves each of their files, if it lies on a node's own disk.
    pub(super) keepers: BTreeMap<FileId, usize>,
    /// What is reduced of their merged order.
    pub stretches: Vec<Stretch>,
    /// Whether a step was begun that saves nothing until it ends.
    exchanging: bool,
    /// The written ranges of the output.
    pub journal: Vec<Journaled>,
    /// Whether work was saved that is now missing or damaged.
    pub has_losses: bool,
}

/// A written range of the output.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Journaled {
    /// What it held.
    pub written: Written,
    /// Who wrote it.
    pub writer: Attempt,
    /// Who last found it sound.
    pub reader: Option<Attempt>,
}

impl Saved {
    /// Adds up `commits`, which come in the order of their attempts. Only slices that pass `is_whole`
    /// count, and only what was written to the unfinished output that `manifest` names.
    pub fn replay(
        commits: impl IntoIterator<Item = (Attempt, Commit)>,
        manifest: &Manifest,
        is_whole: impl Fn(&Slice) -> bool,
    ) -> Self {
        let (meaning, record_count) = (&manifest.meaning, manifest.position_count().unwrap_or(0));
        let most_output_bytes = record_count
            .saturating_mul(meaning.layout.output_record_bytes() as u64)
            .saturating_add(meaning.header_bytes)
            .saturating_add(meaning.trailer_bytes)
            .saturating_add(meaning.parts.map_or(0, |_| u64::MAX / 2));
        let is_ours = |range: &Written| {
            range.output == manifest.unfinished.id && lies_before(&range.bytes, most_output_bytes)
        };
        let (mut saved, mut last_round, mut verdicts) = (Self::default(), None, HashMap::new());
        let mut held: BTreeMap<Attempt, Vec<Slice>> = BTreeMap::new();
        let mut chunks = BTreeMap::new();
        for (attempt, commit) in commits {
            match commit {
                Commit::Chunk(chunk) | Commit::Checked(chunk)
                    if lies_before(&chunk.input, record_count) =>
                {
                    let Range { start, end } = chunk.input;
                    chunks.insert((start, end, chunk.fingerprint), chunk);
                }
                Commit::Run(run) if last_round.as_ref().is_none_or(|(last, _)| *last < attempt) => {
                    saved.runs.push(run)
                }
                Commit::Exchanging => saved.exchanging = true,
                Commit::Held(slices) => held.entry(attempt).or_default().extend(slices),
                Commit::Round(round) => {
                    (saved.runs, last_round) = (Vec::new(), Some((attempt, round)))
                }
                Commit::Written(range) if is_ours(&range) => saved.note(attempt, range),
                Commit::ReadBack(range, is_sound) if is_ours(&range) => {
                    verdicts.insert(range.bytes, (attempt, is_sound));
                }
                Commit::Reduced(stretch) if lies_before(&stretch.rows, stretch.order.row_count) => {
                    saved.stretches.push(stretch)
                }
                Commit::Compacting => saved.stretches.clear(),
                _ => {}
            }
        }
        saved.chunks = chunks.into_values().collect();
        if let Some((attempt, round)) = last_round {
            let held = held.remove(&attempt).unwrap_or_default();
            saved.runs.extend(round.assemble(held));
        }
        saved.journal.retain_mut(|entry| {
            let verdict = verdicts.get(&entry.written.bytes);
            let verdict = verdict.filter(|(reader, _)| *reader > entry.writer);
            entry.reader = verdict.map(|&(reader, _)| reader);
            verdict.is_none_or(|&(_, is_sound)| is_sound)
        });
        saved.drop_unsound(record_count, meaning, is_whole);
        saved
    }

    /// Keeps the runs and stretches that can be built on, and notes if that is less than was saved.
    fn drop_unsound(&mut self, count: u64, meaning: &Meaning, is_whole: impl Fn(&Slice) -> bool) {
        let are_whole = |slices: &[Slice]| slices.iter().all(&is_whole);
        let mut runs = std::mem::take(&mut self.runs);
        let logged = self.stretches.clone();
        self.stretches.retain(|it| are_whole(&it.slices));
        arrange(&mut self.stretches);
        let orders = self.stretches.chunk_by(|a, b| a.order == b.order);
        runs.extend(orders.filter_map(|all| join(all.to_vec(), count)));

        runs.retain(|run| lies_before(&run.input, count));
        let never_sorted = unsorted(&runs, count);
        runs.retain(|run| is_possible(run, meaning) && are_whole(&run.slices));
        // Work whose chunk's line is lost could never be checked against the input.
        let unread =
            RangeSet::from_iter(gaps(self.chunks.iter().map(|it| it.input.clone()), count));
        runs.retain(|run| !unread.overlaps(&run.input));
        let is_cut = !unread.is_empty() && self.is_merging();
        self.journal.retain(|_| unread.is_empty());
        self.runs = longest_disjoint(runs);

        let order = Order::of(&self.runs);
        let logged: Vec<_> = logged.into_iter().filter(|it| it.order == order).collect();
        self.stretches.retain(|it| it.order == order);
        self.has_losses = is_cut
            || unsorted(&self.runs, count) != never_sorted
            || order.missing(&self.stretches) != order.missing(&logged);
    }

    /// Whether a round or the merge was begun.
    pub fn is_merging(&self) -> bool {
        self.exchanging || self.has_merged()
    }

    /// Whether any of the merged order is kept.
    pub fn has_merged(&self) -> bool {
        !self.journal.is_empty() || !self.stretches.is_empty()
    }

    /// The positions that are sorted into runs.
    pub fn sorted_positions(&self) -> u64 {
        total(self.runs.iter().map(|run| &run.input))
    }

    /// How much of the output is written.
    pub fn written_bytes(&self) -> u64 {
        total(self.journal.iter().map(|it| &it.written.bytes))
    }

    /// Where the runs and the stretches lie.
    pub fn slices(&self) -> impl Iterator<Item = &Slice> + Clone {
        let reduced = self.stretches.iter().flat_map(|it| &it.slices);
        self.runs.iter().flat_map(|run| &run.slices).chain(reduced)
    }

    /// Adds to the journal, joining a range to the one that it continues.
    fn note(&mut self, writer: Attempt, written: Written) {
        // Far below a share, so that reading back can be divided and damage costs little.
        const LONGEST_BYTES: u64 = 64 << 20;
        if let Some(last) = self.journal.last_mut().filter(|it| it.writer == writer)
            && let (bytes, sum) = (&mut last.written.bytes, &mut last.written.fingerprint)
            && bytes.end == written.bytes.start
            && written.bytes.end.saturating_sub(bytes.start) <= LONGEST_BYTES
        {
            bytes.end = written.bytes.end;
            *sum = sum.wrapping_add(written.fingerprint);
            return;
        }
        self.journal.push(Journaled {
            written,
            writer,
            reader: None,
        });
    }
}

fn lies_before(range: &Range<u64>, end: u64) -> bool {
    range.start <= range.end && range.end <= end
}

/// Whether `run` has all that the stages rely on. A right checksum does not prove it.
fn is_possible(run: &Run, meaning: &Meaning) -> bool {
    // Each pass of compaction raises the lowest level by one, until it meets the others.
    const MOST_LEVELS: u32 = 1 << 10;
    let row_count = run.slices.iter().try_fold(0, |position, slice| {
        let is_next = (slice.run, slice.positions.start) == (run.input.start, position);
        let has_rows = !slice.positions.is_empty() && !slice.blocks.is_empty();
        (is_next && has_rows && slice.block_count > 0).then_some(slice.positions.end)
    });
    let most = run.input.end - run.input.start;
    let least = match meaning.layout.mode() {
        _ if run.is_final || !meaning.streams.is_empty() => 0,
        Mode::Unique | Mode::Count => 1,
        Mode::Sort | Mode::Argsort => most.max(1),
    };
    run.level < MOST_LEVELS && row_count.is_some_and(|count| (least..=most).contains(&count))
}

/// Drops each run that overlaps a longer one, as the parts of a compacted run do.
fn longest_disjoint(mut runs: Vec<Run>) -> Vec<Run> {
    runs.sort_by_key(|run| Reverse((run.input.end.saturating_sub(run.input.start), run.level)));
    let mut taken = RangeSet::new();
    runs.retain(|run| {
        let is_new = !run.input.is_empty() && !taken.overlaps(&run.input);
        taken.extend(is_new.then(|| run.input.clone()));
        is_new
    });
    runs.sort_by_key(|run| run.input.start);
    runs
}

/// The parts of `0..end` that none of `ranges` covers, in order.
pub fn gaps(ranges: impl IntoIterator<Item = Range<u64>>, end: u64) -> Vec<Range<u64>> {
    let covered: RangeSet<u64> = ranges.into_iter().filter(|it| !it.is_empty()).collect();
    covered.gaps(&(0..end)).collect()
}

/// The length of some ranges together.
pub fn total<'a>(ranges: impl IntoIterator<Item = &'a Range<u64>>) -> u64 {
    ranges.into_iter().map(|it| it.end - it.start).sum()
}

/// The positions before `end` that none of `runs` sorts.
pub fn unsorted(runs: &[Run], end: u64) -> Vec<Range<u64>> {
    gaps(runs.iter().map(|run| run.input.clone()), end)
}
