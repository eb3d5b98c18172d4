//! The end of a checkpoint: its output is renamed into place, and then it is removed.

use super::{Checkpoint, Folder, Place, Tenure};
use crate::cluster::Rank;
use crate::error::{Context, Error, Result};
use crate::launch::Launch;
use crate::storage::Access;

impl Checkpoint<'_> {
    /// Makes the finished file, of `size_bytes`, the output. Its mark is saved first, so that a
    /// rerun after a kill can tell that the rename happened.
    pub fn finish(mut self, size_bytes: u64, rank: &mut Rank) -> Result<()> {
        rank.lead(|| {
            let (storage, to) = (&self.launch.storage, self.folder.place.output());
            let file = self.unfinished(Access::Write)?;
            let from = &file.path().to_owned();
            // A filesystem without modes refuses this, and then there is nothing to keep.
            storage.inherit_access(from, to).ok();
            file.sync()?;
            drop(file);
            let examine = || storage.stat(from).cannot("examine", from);
            self.manifest.mark = Some(examine()?.mark());
            self.folder.save_manifest(&self.manifest, self.attempt)?;
            if examine()?.size_bytes != size_bytes {
                let cause = format!("another program changed the length of {}", from.display());
                return Err(Error::failed(cause).advise("run the same command again"));
            }
            match storage.rename(from, to) {
                // NFS may report the failure of a rename that it has carried out.
                Err(_) if self.folder.has_published(&self.manifest) == Ok(true) => Ok(()),
                renamed => renamed.cannot("write", to),
            }
        })
    }
}

/// Removes the checkpoint, once every rank knows that the output is published. The job has
/// succeeded whatever happens here.
pub fn clean_up(
    launch: &Launch,
    place: &Place,
    tenure: &mut Tenure,
    rank: &mut Rank,
) -> Result<()> {
    let (beside, folder) = (place.beside(), Folder::new(&launch.storage, place));
    rank.barrier()?;
    let mut outcome =
        rank.lead(|| Ok(launch.storage.sync_folder(beside).cannot("write", beside)))?;
    if let Some(local) = Folder::local(launch, place) {
        outcome = rank.work(|| Ok(outcome.and_then(|()| local.delete(None))))?;
        outcome = rank.all_reduce(outcome, Result::and)?;
    }
    rank.lead(|| {
        if let Err(error) = outcome.and_then(|()| folder.delete(tenure.lock.take())) {
            let text = format!("the output is complete, but its checkpoint is left: {error}");
            launch.notice(text);
        }
        Ok(())
    })
}
