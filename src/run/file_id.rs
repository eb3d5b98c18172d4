//! Names of files of runs.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::error::{Cause, Error};

/// One pass of one launch through the stages. Later attempts compare greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Attempt {
    /// One more than any before it on this checkpoint.
    pub number: u32,
    /// Drawn at random, so that two jobs never write the same file even where locks fail.
    pub launch: u64,
}

/// Names a file of runs, or an input that is a run already.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct FileId {
    /// The attempt that wrote it.
    pub attempt: Attempt,
    /// The rank that wrote it.
    pub rank: usize,
    /// How many files that rank had begun before.
    pub serial: u32,
}

impl FileId {
    /// What no attempt ever reaches.
    const INPUTS: Attempt = Attempt {
        number: u32::MAX,
        launch: 0,
    };

    /// The input of this number.
    pub fn of_input(number: usize) -> Self {
        Self {
            attempt: Self::INPUTS,
            rank: number,
            serial: 0,
        }
    }

    /// Its number, if it is an input.
    pub fn input(self) -> Option<usize> {
        (self.attempt == Self::INPUTS).then_some(self.rank)
    }

    /// The error that has this file's work redone.
    pub fn damaged(self) -> Error {
        Error::new(
            Cause::Damaged(self.to_string()),
            format!("the checkpoint file {self} is damaged"),
        )
    }

    /// The file of this name.
    pub fn parse(name: &str) -> Option<Self> {
        let numbers: Vec<_> = name.strip_circumfix("qm-", ".runs")?.split('-').collect();
        let [launch, number, rank, serial] = numbers[..] else {
            return None;
        };
        let attempt = Attempt {
            number: number.parse().ok()?,
            launch: u64::from_str_radix(launch, 16).ok()?,
        };
        Some(Self {
            attempt,
            rank: rank.parse().ok()?,
            serial: serial.parse().ok()?,
        })
    }
}

impl fmt::Display for FileId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Attempt { number, launch } = self.attempt;
        write!(
            f,
            "qm-{launch:016x}-{number}-{}-{}.runs",
            self.rank, self.serial
        )
    }
}
