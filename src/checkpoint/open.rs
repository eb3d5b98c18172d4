//! Opens the checkpoint: keeps what it holds of this job, and starts afresh where that is nothing.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::local::{self, Finds};
use super::manifest::Meaning;
use super::{Checkpoint, Folder, Log, Manifest, Place, Saved};
use crate::cluster::Rank;
use crate::error::{Cause, Error, Result};
use crate::launch::Launch;
use crate::run::{Attempt, FileId};
use crate::source::{Source, Survey};
use crate::storage::{File, digest, look, unseen};

pub(super) const OTHER_INPUT: &str = "is of other input";

/// A launch's hold on its checkpoint, from one attempt to the next.
#[derive(Default)]
pub struct Tenure {
    /// The number that names the launch.
    pub launch: u64,
    /// Whether a rank has died, whose lock a file server may keep for minutes.
    pub is_heir: bool,
    /// The file whose damage ended the last attempt.
    pub damaged_file: Option<FileId>,
    /// Where the checkpoint lies, once this launch has made it its own.
    pub place: Option<Place>,
    /// On rank 0.
    pub(super) lock: Option<File>,
}

/// What rank 0 finds in the folder.
#[derive(Serialize, Deserialize)]
enum Found {
    /// A checkpoint that seems to be of this job, or a new one; and the next attempt's number.
    Work(Manifest, Saved, u32),
    /// That of a launch that was killed after it had published this output.
    Published(Manifest),
    /// The checkpoint of a job that sorts into another folder.
    Anothers,
}

impl<'a> Checkpoint<'a> {
    /// The checkpoint at `place`, or a new one with blocks of `block_rows`. If another job has that
    /// place, this one moves.
    pub fn open(
        launch: &'a Launch,
        source: &Source,
        mut place: Place,
        block_rows: usize,
        tenure: &mut Tenure,
        rank: &mut Rank,
    ) -> Result<Self> {
        loop {
            let folder = Folder::new(&launch.storage, &place);
            tenure.lock.take_if(|lock| !folder.is_locked_by(lock));
            drop_rivals(launch, &folder, tenure, rank)?;
            let local = Folder::local(launch, &place);
            let finds = local::find(local.as_ref(), tenure.damaged_file, rank)?;
            let found =
                rank.lead(|| find(launch, &source.survey, &folder, &finds, block_rows, tenure))?;
            let is_published = matches!(found, Found::Published(_));
            let (manifest, saved, number) = match found {
                Found::Work(manifest, saved, number) => (manifest, saved, number),
                Found::Published(manifest) => (manifest, Saved::default(), 0),
                Found::Anothers => {
                    place.move_to_spare();
                    continue;
                }
            };
            let attempt = Attempt {
                number,
                launch: tenure.launch,
            };
            let log = Arc::new(Log::new(&folder, manifest.id, attempt, rank.id()));
            let mut checkpoint = Self {
                launch,
                folder,
                local,
                manifest,
                attempt,
                saved,
                is_published,
                log,
                file_count: 0.into(),
            };
            if is_published {
                return Ok(checkpoint);
            }
            let change = checkpoint.find_change(source, Some(&source.survey.stamps), rank)?;
            if change.is_none() {
                checkpoint.adopt(&source.survey, rank)?;
                checkpoint.join(tenure, rank)?;
                tenure.place = Some(place);
                let (saved, sector_bytes) = (&checkpoint.saved, launch.grain.sector_bytes);
                let adopt =
                    |local: &Folder| local.make().and_then(|()| local.trim(saved, sector_bytes));
                return checkpoint.on_each_node(adopt, rank).map(|()| checkpoint);
            }
            let (folder, manifest) = (&checkpoint.folder, &checkpoint.manifest);
            if !folder.is_anothers(manifest) {
                rank.lead(|| give_up(launch, folder, Some(manifest), OTHER_INPUT))?;
                return Err(Error::outdated());
            }
            place.move_to_spare();
        }
    }

    /// Makes the folder hold the saved work and nothing else, under a manifest of this release.
    fn adopt(&mut self, survey: &Survey, rank: &mut Rank) -> Result<()> {
        let (launch, folder) = (self.launch, &self.folder);
        let (manifest, saved) = (&mut self.manifest, &mut self.saved);
        let unfinished = rank.lead(|| {
            let (here, meaning) = (
                folder.fetch(&manifest.unfinished),
                Meaning::of(survey, &launch.job.format),
            );
            let stat = look(&launch.storage, here.path())?;
            // The merge would restore the length of a file that was cut, and so hide the cut.
            let end = saved.journal.iter().map(|it| it.written.bytes.end).max();
            let is_here = stat.is_some_and(|it| it.is_folder() || Some(it.size_bytes) >= end);
            let is_written = end.is_some() && meaning == manifest.meaning;
            if saved.has_losses || is_written && !is_here {
                let part = format!("part of the checkpoint in {}", folder.path().display());
                launch.notice(part + " is missing or damaged, so its work is redone");
            }
            manifest.unfinished = if is_here && is_written {
                // A launch that was killed while publishing may have made it read-only.
                launch.storage.make_private(here.path()).ok();
                here
            } else {
                folder.name_unfinished(launch.draw())
            };
            (manifest.version, manifest.meaning) = (Manifest::VERSION, meaning);
            (manifest.stamps, manifest.mark) = (Vec::new(), None);
            manifest.stamp = Some(digest(survey.stamps.iter().copied()));
            folder.save_manifest(manifest, self.attempt)?;
            folder.tidy(manifest, saved, launch.grain.sector_bytes)?;
            Ok(manifest.unfinished.clone())
        })?;
        let id = unfinished.id;
        saved.journal.retain(|it| it.written.output == id);
        manifest.unfinished = unfinished;
        Ok(())
    }

    /// Opens each rank's log, once all are known to see the files that rank 0 does.
    fn join(&self, tenure: &mut Tenure, rank: &mut Rank) -> Result<()> {
        rank.lead(|| self.log.append(&[]))?;
        self.launch.storage.refresh();
        let first_log = self.folder.log_path(self.manifest.id, self.attempt, 0);
        let mut error = None;
        for path in [&first_log, self.manifest.unfinished.path()] {
            if look(&self.launch.storage, path)?.is_none() {
                error.get_or_insert(unseen(rank.id(), path.parent().unwrap_or(path)));
            }
        }
        let Some(error) = rank.all_reduce(error, Option::or)? else {
            return rank.work(|| self.log.append(&[]));
        };
        if self.attempt.number == 0 {
            self.log.close();
            rank.lead(|| self.folder.delete(tenure.lock.take()))?;
        }
        Err(error)
    }
}

/// Removes the checkpoints that other input has left for this output, and their runs on the nodes.
fn drop_rivals(launch: &Launch, folder: &Folder, tenure: &Tenure, rank: &mut Rank) -> Result<()> {
    let rivals = || {
        tenure
            .lock
            .as_ref()
            .map_or_else(|| folder.rivals(), |_| Vec::new())
    };
    let places: Vec<Place> = rank.lead(|| Ok(rivals().into_iter().map(|it| it.place).collect()))?;
    places.iter().try_for_each(|place| {
        let (rival, mut lock) = (Folder::new(&launch.storage, place), None);
        rank.lead(|| rival.claim(tenure.is_heir).map(|it| lock = Some(it)))?;
        if let Some(local) = Folder::local(launch, place) {
            rank.work(|| local.delete(None))?;
            rank.barrier()?;
        }
        rank.lead(|| give_up(launch, &rival, None, OTHER_INPUT).and_then(|()| rival.delete(lock)))
    })
}

/// Locks the folder, and judges what it holds by all but the content of the input.
fn find(
    launch: &Launch,
    survey: &Survey,
    folder: &Folder,
    local: &Finds,
    block_rows: usize,
    tenure: &mut Tenure,
) -> Result<Found> {
    if tenure.lock.is_none() {
        tenure.lock = match folder.claim(tenure.is_heir) {
            Err(error)
                if error.cause == Cause::Taken
                    && launch.job.prints()
                    && folder.place.spare.is_some() =>
            {
                return Ok(Found::Anothers);
            }
            Err(_) if folder.manifest()?.is_some_and(|it| folder.is_anothers(&it)) => {
                return Ok(Found::Anothers);
            }
            claimed => Some(claimed?),
        };
    }
    let meaning = Meaning::of(survey, &launch.job.format);
    let has_this_meaning = |found: &Manifest| {
        found.meaning == meaning
            || found.arguments == launch.job.format.arguments()
            || meaning.layout.supersedes(&found.meaning.layout)
    };
    match folder.manifest()? {
        None if folder.has_runs()? => give_up(launch, folder, None, "has lost its manifest")?,
        None => {}
        Some(found) if folder.has_published(&found)? => {
            let is_same_input = survey.moves_stamps
                && (folder.place.is_in_place || found.has_stamps(&survey.stamps));
            // A table that was sorted in place lies otherwise now.
            let is_sorted_table = folder.place.is_in_place
                && found.meaning.table.is_some()
                && found.arguments == launch.job.format.arguments();
            if (found.meaning == meaning || is_sorted_table) && is_same_input {
                return Ok(Found::Published(found));
            }
            folder.clear()?;
        }
        Some(found) if found.sample != survey.sample => {
            give_up(launch, folder, Some(&found), OTHER_INPUT)?
        }
        Some(found) if found.meaning != meaning && folder.is_anothers(&found) => {
            return Ok(Found::Anothers);
        }
        Some(found) if !has_this_meaning(&found) => return Err(other_options(folder, &found)),
        Some(found) if !meaning.has_rows_of(&found.meaning) => {
            let why = "is of an earlier qmsort, which ordered this input otherwise";
            give_up(launch, folder, Some(&found), why)?
        }
        Some(found) => {
            if let Some(file) = tenure.damaged_file.take() {
                folder.remove_runs(file)?;
            }
            let (saved, number) = folder.replay(&found, local)?;
            return Ok(Found::Work(found, saved, number));
        }
    }
    let fresh = Manifest {
        version: Manifest::VERSION,
        id: launch.draw(),
        sample: survey.sample.clone(),
        stamp: None,
        stamps: Vec::new(),
        meaning,
        arguments: launch.job.format.arguments(),
        block_rows: Some(block_rows),
        unfinished: folder.name_unfinished(launch.draw()),
        mark: None,
        counts: None,
    };
    Ok(Found::Work(fresh, Saved::default(), 0))
}

/// Empties the folder, and says `why`. The unfinished output may lie in another working folder.
pub(super) fn give_up(
    launch: &Launch,
    folder: &Folder,
    manifest: Option<&Manifest>,
    why: &str,
) -> Result<()> {
    let path = folder.path().display();
    launch.notice(format!("the checkpoint in {path} {why}, so it is dropped"));
    manifest.inspect(|manifest| folder.discard(&manifest.unfinished));
    folder.clear()
}

fn other_options(folder: &Folder, manifest: &Manifest) -> Error {
    let options = match manifest.arguments.as_str() {
        "" => "no layout or order option",
        arguments => &format!("{arguments} and no other layout or order option"),
    };
    let folder = folder.path().display();
    let cause = format!("{folder} is a checkpoint of this input under other options");
    let advice = format!("resume it with {options}, or delete that folder to start again");
    Error::failed(cause).advise(advice)
}
