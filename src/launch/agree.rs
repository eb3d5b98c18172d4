//! Before they work, the ranks make sure that they have one job.

use std::hash::BuildHasher;
use std::num::NonZero;
use std::path::PathBuf;

use super::Launch;
use crate::cluster::{Rank, concatenate};
use crate::error::{Context, Result};
use crate::job::Job;
use crate::list;

/// A list of inputs travels in notes of this many paths, so that no rank holds it twice.
const PATHS_PER_NOTE: usize = 1024;

impl Launch<'_> {
    /// Fails unless all ranks have this job, and gives each its list of inputs.
    pub fn agree(&self, rank: &mut Rank) -> Result<()> {
        compare_jobs(self.job, rank)?;
        share_list(self, rank)
    }
}

/// Refuses ranks whose jobs differ in more than their memory, threads and own disks.
fn compare_jobs(job: &Job, rank: &mut Rank) -> Result<()> {
    let shown = |path: &Option<PathBuf>| {
        path.as_ref()
            .map_or("none".into(), |path| path.display().to_string())
    };
    let inputs = match job.inputs.as_slice() {
        [] => "none".into(),
        [only] => only.display().to_string(),
        all @ [first, .., last] => {
            let hash = foldhash::quality::FixedState::default().hash_one(all);
            let (first, last, count) = (first.display(), last.display(), all.len());
            format!("{first} to {last} ({count} files, list {hash:x})")
        }
    };
    let rounds = NonZero::new(job.rounds).map_or("none".into(), |it| it.to_string());
    let format = format!("'{}'", job.format.arguments());
    rank.require_same(&[
        ("the input", inputs),
        ("--inputs-from", shown(&job.inputs_from)),
        ("the output", job.output.display().to_string()),
        ("the layout and order", format),
        ("--checkpoint-dir", shown(&job.checkpoint_dir)),
        (
            "whether there is a --local-scratch",
            job.local_scratch.is_some().to_string(),
        ),
        ("--rounds", rounds),
        ("--splitters", format!("{:?}", job.splitters)),
        ("whether to go on when a rank dies", job.survive.to_string()),
        ("--force", job.force.to_string()),
        ("--report", shown(&job.report)),
        ("--trace", shown(&job.trace)),
    ])
}

/// Gives every rank that lacks it the job's list of inputs, which rank 0 reads only once.
fn share_list(launch: &Launch, rank: &mut Rank) -> Result<()> {
    let Some(path) = &launch.job.inputs_from else {
        return Ok(());
    };
    let count = rank.lead(|| {
        if launch.listed.get().is_none() {
            launch.storage.stat(path).cannot("read", path)?;
            let listed = concatenate(launch.job.inputs.clone(), list::paths(path)?);
            launch.listed.get_or_init(|| listed);
        }
        Ok(launch.inputs().len())
    })?;
    let mut listed = Vec::with_capacity(launch.listed.get().map_or(count, |_| 0));
    let mut paths = launch.inputs().iter().map(|it| it.as_os_str().to_owned());
    for _ in 0..count.div_ceil(PATHS_PER_NOTE) {
        let batch = || paths.by_ref().take(PATHS_PER_NOTE).collect();
        let batch: Vec<_> = rank.broadcast((rank.id() == 0).then(batch))?;
        if launch.listed.get().is_none() {
            listed.extend(batch.into_iter().map(PathBuf::from));
        }
    }
    launch.listed.get_or_init(|| listed);
    Ok(())
}
