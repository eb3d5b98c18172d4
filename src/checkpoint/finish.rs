//! The end of a checkpoint: its output is renamed into place, and then it is removed.

use super::{Checkpoint, Folder, Place, Tenure, holding};
use crate::cluster::Rank;
use crate::error::{Context, Error, Result};
use crate::launch::Launch;

impl Checkpoint<'_> {
    /// Makes the finished output, which `seal` completes and `check` looks at last, the output. Its mark is saved first, with
    /// the `counts` of the report, so that a rerun after a kill can tell that the rename happened.
    pub fn finish(
        mut self,
        counts: (u64, u64),
        seal: impl FnOnce(&Self) -> Result<()> + Send,
        check: impl FnOnce(&Self) -> Result<()> + Send,
        rank: &mut Rank,
    ) -> Result<()> {
        rank.lead(|| {
            seal(&self)?;
            let (storage, place) = (&self.launch.storage, &self.folder.place);
            let (from, to) = (&self.unfinished().to_owned(), place.output());
            let mark = storage
                .stat(&place.marked(from))
                .cannot("examine", from)?
                .mark();
            (self.manifest.mark, self.manifest.counts) = (Some(mark), Some(counts));
            self.folder.save_manifest(&self.manifest, self.attempt)?;
            check(&self)?;
            let renamed = match &place.holding {
                Some(held) => holding::replace(
                    storage,
                    held,
                    from,
                    to,
                    self.folder.name_unfinished(self.launch.draw()).path(),
                ),
                None => storage.rename(from, to).cannot("write", to),
            };
            // NFS may report the failure of a rename that it has carried out.
            renamed.or_else(|error| {
                (self.folder.has_published(&self.manifest) == Ok(true)).ok_or(error)
            })
        })
    }
}

/// Removes the checkpoint, once every rank knows that the output is published or never will be.
/// Nothing that happens here changes how the job ends, so it returns what has gone wrong.
pub fn clean_up(
    launch: &Launch,
    place: &Place,
    tenure: &mut Tenure,
    rank: &mut Rank,
) -> Result<Option<Error>> {
    let (beside, folder) = (place.beside(), Folder::new(&launch.storage, place));
    rank.barrier()?;
    let mut outcome =
        rank.lead(|| Ok(launch.storage.sync_folder(beside).cannot("write", beside)))?;
    if let Some(local) = Folder::local(launch, place) {
        outcome = rank.work(|| Ok(outcome.and_then(|()| local.delete(None))))?;
        outcome = rank.all_reduce(outcome, Result::and)?;
    }
    rank.lead(|| {
        Ok(outcome
            .and_then(|()| folder.delete(tenure.lock.take()))
            .err())
    })
}
