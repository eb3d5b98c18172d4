//! Where a job's checkpoint and its unfinished output lie.

use std::ffi::OsString;
use std::mem;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Holding;
use crate::error::{Context, Result};
use crate::launch::Launch;
use crate::source::{Kind, Survey};
use crate::storage::{checksum, digest, fingerprint, on_this_node};

/// Absolute paths, with links followed. A `PathBuf` could be sent only if it were UTF-8.
#[derive(Clone, Serialize, Deserialize)]
pub struct Place {
    output: OsString,
    pub(super) folder: OsString,
    /// Where the checkpoint goes if `folder` is another job's.
    pub(super) spare: Option<OsString>,
    /// Where the unfinished output lies: on the output's filesystem, so that a rename can move it.
    pub(super) staging: OsString,
    /// What the output holds, if it is a folder.
    pub(super) holding: Option<Holding>,
    /// Whether the output is the input.
    pub is_in_place: bool,
    /// Whether what it holds must outlast a power cut.
    pub is_durable: bool,
}

impl Place {
    /// Beside the output. Under `-T` it is named from the inputs, so that a retry from another
    /// working folder finds it.
    pub fn find(launch: &Launch, survey: &Survey, is_in_place: bool) -> Result<Self> {
        let (Launch { job, storage, .. }, sample) = (launch, &survey.sample);
        let output = match job.prints() {
            true => stand_in(launch, tag_of_printing(launch, survey))?,
            false => storage.resolve(&job.output).cannot("write", &job.output)?,
        };
        let folder = output.with_added_extension("qmsort").into_os_string();
        let mut place = Self {
            output: output.into(),
            staging: folder.clone(),
            folder,
            spare: None,
            holding: Holding::of(launch, survey),
            is_in_place,
            is_durable: true,
        };
        if job.prints() {
            let spare = stand_in(launch, launch.draw())?.with_added_extension("qmsort");
            place.spare = Some(spare.into());
            return Ok(place);
        }
        let Some(parent) = &job.checkpoint_dir else {
            return Ok(place);
        };
        let named = |tag: u64| {
            let mut name = job.output.file_name().unwrap_or_default().to_owned();
            name.push(format!(".{tag:016x}.qmsort"));
            let path = storage.resolve(&parent.join(name));
            path.map(PathBuf::into_os_string)
                .cannot("keep a checkpoint in", parent)
        };
        place.staging = place.beside().into();
        let listed = storage.list(place.beside()).cannot("list", place.beside());
        listed.map_err(|error| error.advise("without -T, that folder need not be readable"))?;
        let by_path = checksum(place.output.as_bytes()).into();
        let own = named(digest([sample.checksum, by_path]))?;
        // A rerun must find it, although sorting in place changes the sample, and a pipe has none.
        (place.folder, place.spare) = match is_in_place || survey.has(Kind::Pipe) {
            true => (named(by_path)?, None),
            false if storage.stat(own.as_ref()).is_ok() => (own, None),
            false => (named(sample.checksum)?, Some(own)),
        };
        Ok(place)
    }

    /// Leaves its folder to another job.
    pub(super) fn move_to_spare(&mut self) {
        let old = mem::replace(&mut self.folder, self.spare.take().expect("it has a spare"));
        if self.staging == old {
            self.staging = self.folder.clone();
        }
    }

    /// The place of its runs in a node's `scratch` folder. Other jobs may use that too.
    pub(super) fn within(&self, scratch: &Path) -> Self {
        let tag = fingerprint(self.folder.as_bytes(), 0, 8);
        let folder = scratch.join(format!("qm-{tag:016x}.qmsort"));
        Self {
            folder: folder.clone().into(),
            staging: folder.into(),
            ..self.clone()
        }
    }

    /// The output.
    pub fn output(&self) -> &Path {
        self.output.as_ref()
    }

    /// The file whose mark tells the finished output at `path`.
    pub(super) fn marked(&self, path: &Path) -> PathBuf {
        match &self.holding {
            Some(holding) => path.join(holding.first_name()),
            None => path.to_owned(),
        }
    }

    /// The output's folder.
    pub(super) fn beside(&self) -> &Path {
        self.output().parent().unwrap_or(self.output())
    }
}

/// The name that stdout has, for want of a path: in the working folder, if that can be written.
fn stand_in(launch: &Launch, tag: u64) -> Result<PathBuf> {
    let (name, storage) = (format!("stdout.{tag:016x}"), &launch.storage);
    let folder = match &launch.job.checkpoint_dir {
        Some(folder) => folder.clone(),
        None if storage.check_writable(name.as_ref()).is_ok() => ".".into(),
        None => std::env::temp_dir(),
    };
    storage
        .resolve(&folder.join(name))
        .cannot("keep a checkpoint in", &folder)
}

/// Tells apart the jobs that print. Those that read pipes look alike, so that each clears away what a
/// killed one has left; but only on one node, where a lock surely tells whether that one still runs.
fn tag_of_printing(launch: &Launch, survey: &Survey) -> u64 {
    match survey.has(Kind::Pipe) {
        true => checksum(on_this_node("".as_ref()).as_os_str().as_bytes()).into(),
        false => digest([
            survey.sample.checksum,
            checksum(launch.job.format.arguments().as_bytes()).into(),
        ]),
    }
}
