//! What one pass over a file finds. Threads and ranks each take a part, and their tallies add up.

use std::ops::Range;

use qmsort::cluster::{Rank, piece};
use qmsort::error::Result;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::records::steps;

/// Something wrong at a position. The least is the first.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Fault {
    pub position: u64,
    pub text: String,
}

/// The earlier of two faults.
pub fn first(a: Option<Fault>, b: Option<Fault>) -> Option<Fault> {
    a.into_iter().chain(b).min()
}

/// The findings in a range of positions. Its sums are void if it has a fault.
#[derive(Default, Serialize, Deserialize)]
pub struct Tally {
    pub fault: Option<Fault>,
    /// The sum of 64-bit hashes, which does not depend on their order.
    pub hash_sum: u128,
    /// The records that have the key of the one before.
    pub tie_count: u64,
}

impl Tally {
    /// Tallies `0..count` on all threads of all ranks, `step` positions to a call.
    pub fn take(
        rank: &mut Rank,
        count: u64,
        step: u64,
        tally: impl Fn(Range<u64>) -> Result<Self> + Sync,
    ) -> Result<Self> {
        // In order, so that the threads of a rank read as one stream.
        let steps = steps(piece(count, rank.id(), rank.count()), step).par_bridge();
        let own = rank.work(|| {
            steps
                .map(&tally)
                .try_reduce(Self::default, |a, b| Ok(a.plus(b)))
        })?;
        rank.all_reduce(own, Self::plus)
    }

    pub fn of_fault(position: u64, text: String) -> Self {
        Self {
            fault: Some(Fault { position, text }),
            ..Self::default()
        }
    }

    /// Adds each hash as many times as it says.
    pub fn add_hashes(&mut self, hashes: impl Iterator<Item = (u64, u64)>) {
        let terms = hashes.map(|(hash, times)| u128::from(hash) * u128::from(times));
        self.hash_sum = terms.fold(self.hash_sum, u128::wrapping_add);
    }

    fn plus(self, other: Self) -> Self {
        Self {
            fault: first(self.fault, other.fault),
            hash_sum: self.hash_sum.wrapping_add(other.hash_sum),
            tie_count: self.tie_count + other.tie_count,
        }
    }
}
