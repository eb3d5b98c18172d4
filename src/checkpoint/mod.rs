//! The checkpoint: a folder with a manifest, a log for each rank of each attempt, and files of runs.
//!
//! Nothing counts until a log line says so, and a line is written only once what it names is
//! durable. No name depends on the number of ranks, so any ranks can resume from any others.
//! Rank 0 alone changes the manifest and removes shared files, and all ranks make those calls together.

mod claim;
mod finish;
mod folder;
mod holding;
mod lines;
mod local;
mod log;
mod manifest;
mod open;
mod place;
mod recheck;
mod round;
mod saved;
mod stretch;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

pub use finish::clean_up;
pub use folder::Folder;
pub use holding::{Holding, LISTING, part_name};
pub use lines::{decode, encode};
pub use log::{Commit, Written};
pub use manifest::Manifest;
pub use open::Tenure;
pub use place::Place;
pub use saved::{Saved, gaps, total, unsorted};
pub use stretch::{Order, Stretch, join};

use log::Log;
use round::Round;

use crate::cluster::Rank;
use crate::error::Result;
use crate::launch::Launch;
use crate::run::{Attempt, FileId, Files, Run};
use crate::source::Chunk;
use crate::storage::{File, Frames, Store, Writer};

/// One rank's end of the checkpoint, for one attempt.
pub struct Checkpoint<'a> {
    launch: &'a Launch<'a>,
    folder: Folder,
    /// Where new runs go, if not there.
    local: Option<Folder>,
    manifest: Manifest,
    pub attempt: Attempt,
    /// The work of earlier attempts.
    pub saved: Saved,
    /// Whether one of them has published the output, so that only the clean-up is left.
    pub is_published: bool,
    log: Arc<Log>,
    file_count: AtomicU32,
}

impl Checkpoint<'_> {
    /// Where it lies.
    pub fn place(&self) -> &Place {
        &self.folder.place
    }

    /// It lasts until the checkpoint is dropped.
    pub fn id(&self) -> u64 {
        self.manifest.id
    }

    /// The rows in a full block. An early release left that to the size of a block.
    pub fn block_rows(&self, row_bytes: usize) -> usize {
        let most = self.launch.grain.block_rows(row_bytes);
        self.manifest.block_rows.unwrap_or(most)
    }

    /// A writer of `file` whose commits go to this rank's log.
    pub fn writer(
        &self,
        file: Box<dyn Store>,
        ahead_bytes: u64,
        frames: &Frames,
    ) -> Writer<Commit> {
        let (storage, log) = (&self.launch.storage, self.log.clone());
        let append = move |commits: Vec<Commit>| log.append(&commits);
        Writer::new(storage, file, ahead_bytes, frames.clone(), append)
    }

    /// Starts this rank's next file of runs. All ranks start theirs together.
    pub fn create_runs(&self, rank: &Rank) -> Result<(FileId, File)> {
        let id = self.file_id(rank.id(), self.file_count.fetch_add(1, Ordering::Relaxed));
        let file = match &self.local {
            Some(local) => local.create(&local.file(id))?.on_this_node(),
            None => self.folder.create(&self.folder.file(id))?,
        };
        Ok((id, file))
    }

    /// A reader of the files of runs.
    pub fn files(&self) -> Files {
        let folders = self.local.iter().chain([&self.folder]);
        Files::new(
            &self.launch.storage,
            folders.map(|it| it.path().into()).collect(),
        )
    }

    /// Where the unfinished output lies.
    pub fn unfinished(&self) -> &Path {
        self.manifest.unfinished.path()
    }

    /// The records in the input and in the output, if an earlier attempt has noted them.
    pub fn counts(&self) -> Option<(u64, u64)> {
        self.manifest.counts
    }

    /// The id that its lines in the journal carry.
    pub fn output_id(&self) -> u64 {
        self.manifest.unfinished.id
    }

    /// Logs a chunk that gives no run.
    pub fn add_chunk(&mut self, chunk: Chunk) -> Result<()> {
        self.saved.chunks.push(chunk.clone());
        self.log.append(&[Commit::Chunk(chunk)])
    }

    /// Notes that a step has begun which saves nothing until it ends. A restart does without it.
    pub fn begin_exchange(&self, rank: &mut Rank) -> Result<()> {
        rank.lead(|| self.log.append(&[Commit::Exchanging]))?;
        self.launch.advance();
        Ok(())
    }

    /// Commits the ranks' newest files as the home of `runs`, and removes the old one. Every rank
    /// must have logged what it holds.
    pub fn end_round(&self, runs: &[Run], rank: &mut Rank) -> Result<()> {
        let serial = self.file_count.load(Ordering::Relaxed) - 1;
        let newest = (0..rank.count()).map(|rank| self.file_id(rank, serial));
        rank.lead(|| self.log.append(&[Commit::Round(Round::new(serial, runs))]))?;
        self.keep_files(newest.collect(), rank)
    }

    /// Removes the files that `runs`, which are committed, have replaced.
    pub fn keep_only(&self, runs: &[Run], rank: &mut Rank) -> Result<()> {
        let slices = runs.iter().flat_map(|run| &run.slices);
        self.keep_files(slices.map(|slice| slice.file).collect(), rank)
    }

    fn keep_files(&self, files: Vec<FileId>, rank: &mut Rank) -> Result<()> {
        let keep = |folder: &Folder| folder.keep_only(files.iter().copied());
        rank.lead(|| keep(&self.folder))?;
        self.on_each_node(keep, rank)
    }

    /// Gives up what is written of the output.
    pub fn discard_output(&mut self, rank: &mut Rank) -> Result<()> {
        if !std::mem::take(&mut self.saved.journal).is_empty() {
            self.manifest.unfinished =
                rank.lead(|| Ok(self.folder.name_unfinished(self.launch.draw())))?;
            rank.lead(|| {
                self.folder.save_manifest(&self.manifest, self.attempt)?;
                self.folder.stage(&self.manifest.unfinished)
            })?;
        }
        Ok(())
    }

    /// Gives up all that is merged of `runs`, so that a pass over them makes no third copy.
    pub fn discard_merged(&mut self, runs: &[Run], rank: &mut Rank) -> Result<()> {
        if !std::mem::take(&mut self.saved.stretches).is_empty() {
            rank.lead(|| self.log.append(&[Commit::Compacting]))?;
            self.keep_only(runs, rank)?;
        }
        self.discard_output(rank)
    }

    fn file_id(&self, rank: usize, serial: u32) -> FileId {
        let attempt = self.attempt;
        FileId {
            attempt,
            rank,
            serial,
        }
    }
}
