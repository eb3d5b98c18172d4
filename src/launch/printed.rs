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
    /// It is the one that prints.
    Bytes(u64),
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
        rank.lead(|| {
            (self.get() != Unknown).ok_or_else(|| {
                Error::failed("after a failure, nobody knows how much has gone to stdout")
                    .advise("run the whole pipeline again")
            })
        })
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
            Knowledge::Bytes(size_bytes) => size_bytes,
            _ => 0,
        }
    }

    pub fn reach(&self, size_bytes: u64) {
        self.set(Knowledge::Bytes(size_bytes));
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
