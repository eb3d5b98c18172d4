//! How much has gone to stdout, so that a later attempt goes on from there.

use std::sync::Mutex;

use crate::cluster::Rank;
use crate::error::{Error, Result};
use crate::job::Job;

/// What one rank knows of that.
#[derive(Default)]
pub struct Printed(Mutex<Knowledge>);

#[derive(Clone, Copy, Default, PartialEq)]
enum Knowledge {
    /// It has not met the other ranks yet.
    #[default]
    New,
    NotBegun,
    /// It is the one that prints, from the checkpoint of this id.
    Bytes {
        size_bytes: u64,
        checkpoint: u64,
    },
    Unknown,
}

impl Printed {
    /// Fails unless rank 0 knows where to go on.
    pub fn agree(&self, job: &Job, rank: &mut Rank) -> Result<()> {
        use Knowledge::*;
        if !job.prints() {
            return Ok(());
        }
        let is_begun = rank.all_reduce(!matches!(self.get(), New | NotBegun), |a, b| a || b)?;
        if let New | NotBegun = self.get() {
            self.set(if is_begun { Unknown } else { NotBegun });
        }
        rank.lead(|| (self.get() != Unknown).ok_or_else(cannot_go_on))
    }

    /// Makes this the rank that prints. Another `checkpoint` than before may be of other input.
    pub fn begin(&self, checkpoint: u64) -> Result<()> {
        match self.get() {
            Knowledge::Bytes {
                size_bytes: 1..,
                checkpoint: earlier,
            } => (earlier == checkpoint).ok_or_else(cannot_go_on),
            _ => {
                self.set(Knowledge::Bytes {
                    size_bytes: 0,
                    checkpoint,
                });
                Ok(())
            }
        }
    }

    /// Notes that an attempt has ended early. A new rank may now be all that is left of the old ones.
    pub fn interrupt(&self) {
        if self.get() == Knowledge::New {
            self.lose();
        }
    }

    /// The bytes so far, to the rank that prints.
    pub fn size_bytes(&self) -> u64 {
        match self.get() {
            Knowledge::Bytes { size_bytes, .. } => size_bytes,
            _ => 0,
        }
    }

    pub fn reach(&self, offset: u64) {
        if let Knowledge::Bytes { size_bytes, .. } = &mut *self.0.lock().unwrap() {
            *size_bytes = offset;
        }
    }

    /// Notes that another rank prints, or that a write has failed.
    pub fn lose(&self) {
        self.set(Knowledge::Unknown);
    }

    fn get(&self) -> Knowledge {
        *self.0.lock().unwrap()
    }

    fn set(&self, knowledge: Knowledge) {
        *self.0.lock().unwrap() = knowledge;
    }
}

fn cannot_go_on() -> Error {
    Error::failed("work was lost, and what has gone to stdout cannot be taken back")
        .advise("run the whole pipeline again")
}
