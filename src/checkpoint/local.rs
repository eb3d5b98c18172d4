//! Runs on the nodes' own disks. Only the logs on the shared filesystem say which of them count.
//!
//! The ranks of a node may share a folder, and each looks after all of it. So none makes a file there
//! until all are done removing others.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::folder::LOCK;
use super::{Checkpoint, Folder, Place};
use crate::cluster::Rank;
use crate::error::{Context, Result};
use crate::launch::Launch;
use crate::run::FileId;
use crate::storage::{digest, on_this_node};

/// A file of runs that only some ranks see.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Kept {
    pub size_bytes: u64,
    /// The one that serves it.
    pub keeper: usize,
}

/// What the ranks have found on their disks.
pub type Finds = BTreeMap<FileId, Kept>;

impl Folder {
    /// This node's folder for the checkpoint at `place`, if the job has local scratch.
    pub(super) fn local(launch: &Launch, place: &Place) -> Option<Self> {
        let place = place.within(launch.job.local_scratch.as_ref()?);
        Some(Self::new(&launch.storage, &place))
    }

    /// Whether it may hold runs, or this node does for it.
    pub fn is_begun(&self, launch: &Launch) -> bool {
        let local = Self::local(launch, &self.place);
        local
            .iter()
            .chain([self])
            .any(|it| it.has_runs() != Ok(false))
    }
}

/// The files that any rank has in its `local` folder, but for a `damaged` one. Only rank 0 is told.
pub fn find(local: Option<&Folder>, damaged: Option<FileId>, rank: &mut Rank) -> Result<Finds> {
    let Some(local) = local else {
        return Ok(Finds::new());
    };
    let sizes = rank.work(|| {
        let parent = local.parent();
        let checked = local.storage.check_writable(&parent.join(LOCK));
        checked.cannot("keep runs in", &on_this_node(parent))?;
        damaged.map_or(Ok(()), |file| local.remove_runs(file))?;
        local.run_sizes()
    })?;
    let keeper = rank.id();
    let kept = |(file, size_bytes)| (file, Kept { size_bytes, keeper });
    let all = rank.reduce(
        sizes.into_iter().map(kept).collect(),
        |mut all: Finds, more| {
            for (file, kept) in more {
                // The rank that wrote it, or else any, so that they share the work.
                let claim = |it: &Kept| {
                    let lot = digest([file.rank as u64, it.keeper as u64]);
                    (it.size_bytes, it.keeper == file.rank, lot)
                };
                let best = all.entry(file).or_insert(kept);
                *best = std::cmp::max_by_key(*best, kept, claim);
            }
            all
        },
    )?;
    Ok(all.unwrap_or_default())
}

impl Checkpoint<'_> {
    /// The rank to ask for `file`, if it lies on a node's own disk.
    pub fn keeper(&self, file: FileId) -> Option<usize> {
        match self.local {
            Some(_) if file.attempt == self.attempt => Some(file.rank),
            _ => self.saved.keepers.get(&file).copied(),
        }
    }

    /// Has every rank `change` its local folder, if the job has them, and waits for all.
    pub(super) fn on_each_node(
        &self,
        change: impl FnOnce(&Folder) -> Result<()> + Send,
        rank: &mut Rank,
    ) -> Result<()> {
        let Some(local) = &self.local else {
            return Ok(());
        };
        rank.work(|| change(local))?;
        rank.barrier()
    }
}
