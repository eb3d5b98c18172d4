//! What the ranks remember of earlier attempts, and so whether another can succeed.

use std::mem;

use serde::{Deserialize, Serialize};

use super::report::Published;
use crate::checkpoint::Checkpoint;
use crate::cluster::Rank;
use crate::error::{Error, Result};
use crate::plan::Plan;
use crate::run::FileId;
use crate::storage::digest;

/// Takeover runs out of ranks, but respawning could go on for ever. Deaths that strike at random
/// leave some work saved between them; this many in a row with none have a common cause.
const MOST_FRUITLESS_RESPAWNS: usize = 5;

/// The past of a launch. A new rank learns it from the others.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct History {
    /// Names this launch.
    pub id: u64,
    /// Whether work of an earlier launch was used.
    pub resumed: bool,
    /// The ranks that have died.
    pub failures: usize,
    /// The rounds of the last attempt.
    pub rounds: usize,
    /// The output, once it is published.
    pub published: Option<Published>,
    /// Why no rerun could finish the job, so that only its checkpoint is left to remove.
    pub futility: Option<Error>,
    last_attempt: Option<u32>,
    /// The number of the first attempt that redid damaged work.
    redone_since: Option<u32>,
    /// A digest of what the last attempt began with.
    last_outset: u64,
    /// How many attempts in a row began just as the one before them did.
    fruitless_count: usize,
}

impl History {
    pub fn new(id: u64) -> Self {
        Self {
            id,
            ..Self::default()
        }
    }

    /// Pools two ranks' memories. The survivors come first, and all know the same but for news that
    /// a death cut short.
    pub fn join(self, other: Self) -> Self {
        Self {
            resumed: self.resumed || other.resumed,
            published: self.published.or(other.published),
            futility: self.futility.or(other.futility),
            ..self
        }
    }

    /// Notes what an attempt starts from, and fails if too many have started from just that.
    pub fn begin(&mut self, plan: &Plan, checkpoint: &Checkpoint, rank: &Rank) -> Result<()> {
        let Checkpoint { saved, attempt, .. } = checkpoint;
        let files = saved.slices().map(|slice| slice.file);
        let mut writers = (saved.journal.iter().map(|it| it.writer))
            .chain(files.clone().map(|file| file.attempt));
        self.resumed = self.resumed && attempt.number > 0 || writers.any(|it| it.launch != self.id);
        (self.last_attempt, self.rounds) = (Some(attempt.number), plan.cube.len());

        // Runs that move to newer files save work too, although no more bytes.
        let ages = files.map(|file| 1 + u64::from(file.attempt.number + file.serial));
        let outset = digest([
            rank.count() as u64,
            saved.sorted_positions(),
            saved.written_bytes(),
            ages.sum(),
        ]);
        let is_fruitless = mem::replace(&mut self.last_outset, outset) == outset;
        self.fruitless_count = if is_fruitless {
            self.fruitless_count + 1
        } else {
            0
        };
        if self.fruitless_count < MOST_FRUITLESS_RESPAWNS {
            return Ok(());
        }
        let cause = format!(
            "ranks died {MOST_FRUITLESS_RESPAWNS} times in a row with no work saved in between"
        );
        Err(Error::failed(cause)
            .advise("if they run out of memory, pass a smaller --memory; the same command resumes"))
    }

    /// Notes that an attempt found the output published: by an earlier launch, if it is the first.
    pub fn find_published(&mut self) {
        self.resumed |= self.last_attempt.is_none();
    }

    /// Has the next attempt redo the work of a damaged `file`. False if that file was itself redone.
    pub fn redo(&mut self, file: FileId) -> bool {
        let next = self.last_attempt.map_or(0, |last| last + 1);
        let is_redone = |since| file.attempt.launch == self.id && file.attempt.number >= since;
        let is_first_time = !self.redone_since.is_some_and(is_redone);
        self.redone_since.get_or_insert(next);
        is_first_time
    }
}
