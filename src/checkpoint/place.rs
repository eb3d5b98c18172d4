//! Where a job's checkpoint and its unfinished output lie.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::error::{Context, Result};
use crate::launch::Launch;
use crate::source::Sample;
use crate::storage::{checksum, digest, fingerprint};

/// Absolute paths, with links followed. A `PathBuf` could be sent only if it were UTF-8.
#[derive(Clone, Serialize, Deserialize)]
pub struct Place {
    output: OsString,
    pub(super) folder: OsString,
    /// Where the checkpoint goes if `folder` is another job's.
    pub(super) spare: Option<OsString>,
    /// Where the unfinished output lies: on the output's filesystem, so that a rename can move it.
    pub(super) staging: OsString,
    /// Whether the output is the input.
    pub is_in_place: bool,
    /// Whether what it holds must outlast a power cut.
    pub is_durable: bool,
}

impl Place {
    /// Beside the output. Under `-T` it is named from the inputs, so that a retry from another
    /// working folder finds it.
    pub fn find(launch: &Launch, sample: &Sample, is_in_place: bool) -> Result<Self> {
        let Launch { job, storage, .. } = launch;
        let output = storage.resolve(&job.output).cannot("write", &job.output)?;
        let folder = output.with_added_extension("qmsort").into_os_string();
        let mut place = Self {
            output: output.into(),
            staging: folder.clone(),
            folder,
            spare: None,
            is_in_place,
            is_durable: true,
        };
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
        // Sorting in place changes the sample, and the rerun must find the mark.
        (place.folder, place.spare) = match is_in_place {
            true => (named(by_path)?, None),
            false if storage.stat(own.as_ref()).is_ok() => (own, None),
            false => (named(sample.checksum)?, Some(own)),
        };
        Ok(place)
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

    /// The output's folder.
    pub(super) fn beside(&self) -> &Path {
        self.output().parent().unwrap_or(self.output())
    }
}
