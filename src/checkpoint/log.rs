//! A rank's log: what it has made durable, line by line.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Mutex;

use serde::{Deserialize, Serialize};

use super::{Folder, Round, Stretch, encode};
use crate::error::Result;
use crate::run::{Attempt, Run, Slice};
use crate::source::Chunk;
use crate::storage::{File, Store};

/// One line of a log.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Commit {
    /// A chunk of the input was read.
    Chunk(Chunk),
    /// A chunk was read, but not to be sorted: again, to count it, or to check its order.
    Checked(Chunk),
    /// A run was formed or compacted.
    Run(Run),
    /// The exchange has begun. A restart takes one round, so it gets on however often it is killed.
    Exchanging,
    /// This rank has saved its part of a round.
    Held(Vec<Slice>),
    /// All ranks have. These runs replace all those of this attempt and of earlier ones.
    Round(Round),
    /// A range of the output was written. These lines are the journal.
    Written(Written),
    /// A later launch has read such a range back, and found it sound or not.
    ReadBack(Written, bool),
    /// A merge that reduces has saved a stretch.
    Reduced(Stretch),
    /// The runs are about to change, so the stretches of earlier attempts are given up.
    Compacting,
}

/// What a range of the output held when it was synced.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Written {
    /// The id of the unfinished output.
    pub output: u64,
    /// Whole pages, or up to the output's end.
    pub bytes: Range<u64>,
    /// The fingerprint of those bytes, page by page.
    pub fingerprint: u64,
}

/// A rank's log in one attempt. Its file is made by the first call to append, even of nothing.
pub struct Log {
    folder: Folder,
    path: PathBuf,
    /// The file, and its length.
    open: Mutex<Option<(File, u64)>>,
}

impl Log {
    pub fn new(folder: &Folder, manifest_id: u64, attempt: Attempt, rank: usize) -> Self {
        Self {
            folder: folder.clone(),
            path: folder.log_path(manifest_id, attempt, rank),
            open: Mutex::default(),
        }
    }

    /// Adds `commits`, durably if the folder is durable.
    pub fn append(&self, commits: &[Commit]) -> Result<()> {
        let mut open = self.open.lock().unwrap();
        let (file, end) = match &mut *open {
            Some(open) => open,
            closed => closed.insert((self.folder.create(&self.path)?, 0)),
        };
        let text: Vec<u8> = commits.iter().flat_map(encode).collect();
        if !text.is_empty() {
            file.write_at(&text, *end)?;
            *end += text.len() as u64;
            self.folder.sync_file(file)?;
        }
        Ok(())
    }

    /// NFS removes no folder in which a file is open.
    pub fn close(&self) {
        self.open.lock().unwrap().take();
    }
}
