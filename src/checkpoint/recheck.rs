//! Reads again what a checksum vouches for: chunks of the input, and ranges of the output.
//!
//! The ranks share that, and log how far they got: on a large job it outlasts a short launch.

use std::sync::atomic::Ordering;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::open::{OTHER_INPUT, give_up};
use super::saved::Journaled;
use super::{Checkpoint, Commit};
use crate::cluster::Rank;
use crate::error::{Error, Result};
use crate::job::stopped;
use crate::source::{Chunk, Source};
use crate::storage::{Frames, Store};

impl Checkpoint<'_> {
    /// Fails if the input no longer holds what was sorted. A new link or mode moves a stamp too, so
    /// a moved stamp only has the checksums compared. So does one that a change need not have moved.
    pub fn check_input(&mut self, source: &Source, rank: &mut Rank) -> Result<()> {
        self.launch.storage.refresh();
        let (survey, stamps) = (&source.survey, rank.lead(|| source.fresh_stamps())?);
        let Some(chunk) = self.find_change(source, survey.moves_stamps.then_some(&stamps), rank)?
        else {
            // The next attempt then lays the output out again.
            return (!survey.copies_unchecked() || stamps == survey.stamps)
                .ok_or_else(Error::outdated);
        };
        let why = if chunk.is_unread() {
            self.launch.trusts_stamps.store(false, Ordering::Relaxed);
            "cannot be checked, as an input's times have moved"
        } else if survey.moves_stamps || stamps != survey.stamps || self.attempt.number == 0 {
            return Err(source.blame(&chunk));
        } else {
            // A change that left no trace may well have come between two launches.
            OTHER_INPUT
        };
        rank.lead(|| give_up(self.launch, &self.folder, None, why))?;
        Err(Error::outdated())
    }

    /// A chunk that the input no longer holds, of those that were not read under `stamps`. Without
    /// stamps all are read, and a stop has to wait: a later launch could build on none of that.
    pub(super) fn find_change(
        &mut self,
        source: &Source,
        stamps: Option<&[u64]>,
        rank: &mut Rank,
    ) -> Result<Option<Chunk>> {
        let known = |it: &Chunk| stamps.is_some_and(|stamps| source.has_stamps(it, stamps));
        let chunks = &mut self.saved.chunks;
        let doubtful: Vec<_> = chunks.extract_if(.., |it| !known(it)).collect();
        if doubtful.is_empty() {
            return Ok(None);
        }
        let is_stopping = || stamps.is_some() && self.launch.is_stopping();
        let look = |chunk: &Chunk| source.look(chunk);
        let seen = share_out(&doubtful, is_stopping, look, rank)?;
        let first_stamps = stamps.unwrap_or(&source.survey.stamps);
        let checked = rank.lead(|| {
            let mut checked = Vec::new();
            for (chunk, seen) in doubtful.iter().zip(seen) {
                let seen = match seen {
                    Some(seen) if source.has_stamps(&seen, first_stamps) => seen,
                    // What a rank has read from other files than rank 0's proves nothing.
                    Some(_) => look(chunk)?,
                    None => continue,
                };
                if seen.fingerprint != chunk.fingerprint {
                    return Ok(Err(chunk.clone()));
                }
                checked.push(seen);
            }
            let commits: Vec<_> = checked.iter().cloned().map(Commit::Checked).collect();
            self.log.append(&commits).map(|()| Ok(checked))
        })?;
        match checked {
            Ok(checked) if checked.len() < doubtful.len() => Err(stopped()),
            Ok(checked) => {
                self.saved.chunks.extend(checked);
                Ok(None)
            }
            Err(changed) => Ok(Some(changed)),
        }
    }

    /// Logs the chunks that `read` gives for each of `items`, which give no run.
    pub fn read_each<T: Sync>(
        &mut self,
        items: &[T],
        read: impl Fn(&T) -> Result<Vec<Chunk>> + Sync,
        rank: &mut Rank,
    ) -> Result<()> {
        let seen = share_out(items, || self.launch.is_stopping(), read, rank)?;
        let chunks = Vec::from_iter(seen.iter().flatten().flatten().cloned());
        let commits: Vec<_> = chunks.iter().cloned().map(Commit::Checked).collect();
        rank.lead(|| self.log.append(&commits))?;
        self.saved.chunks.extend(chunks);
        seen.iter().all(Option::is_some).ok_or_else(stopped)
    }

    /// Reads back what earlier launches wrote to the output, which it may `open`. A range that one of them has read back comes last,
    /// and is passed over if the job is to stop: else a job of short launches would never end.
    pub fn read_back(
        &self,
        open: impl FnOnce() -> Result<Box<dyn Store>>,
        frames: &Frames,
        rank: &mut Rank,
    ) -> Result<()> {
        let is_earlier =
            |entry: &&Journaled| entry.reader.unwrap_or(entry.writer).launch != self.attempt.launch;
        let mut earlier: Vec<_> = self.saved.journal.iter().filter(is_earlier).collect();
        if earlier.is_empty() {
            return Ok(());
        }
        earlier.sort_by_key(|entry| entry.reader);
        let file = open()?;
        let page_bytes = self.launch.grain.page_bytes;
        let is_sound = |Journaled { written, .. }: &&Journaled| {
            Ok(file.fingerprint(written.bytes.clone(), page_bytes, frames)? == written.fingerprint)
        };
        let verdicts = share_out(&earlier, || self.launch.is_stopping(), is_sound, rank)?;
        let mut each = earlier.iter().zip(&verdicts);
        let commits = each.clone().filter_map(|(entry, &verdict)| {
            Some(Commit::ReadBack(entry.written.clone(), verdict?))
        });
        rank.lead(|| self.log.append(&commits.collect::<Vec<_>>()))?;
        if verdicts.contains(&Some(false)) {
            self.launch
                .notice("part of the unfinished output has changed, so it is written again");
            return Err(Error::outdated());
        }
        each.all(|(entry, verdict)| verdict.is_some() || entry.reader.is_some())
            .ok_or_else(stopped)
    }
}

/// What `check` says of each of `items`, or `None` where a rank came to stop first. Each rank
/// checks at least one.
fn share_out<T: Sync, V: Serialize + DeserializeOwned + Send>(
    items: &[T],
    is_stopping: impl Fn() -> bool,
    check: impl Fn(&T) -> Result<V> + Sync,
    rank: &mut Rank,
) -> Result<Vec<Option<V>>> {
    let mut own = Vec::new();
    for at in (rank.id()..items.len()).step_by(rank.count()) {
        own.push((at, rank.work(|| check(&items[at]))?));
        if is_stopping() {
            break;
        }
    }
    let mut verdicts: Vec<_> = items.iter().map(|_| None).collect();
    for (at, verdict) in rank.all_gather(own)? {
        verdicts[at] = Some(verdict);
    }
    Ok(verdicts)
}
