//! What one pass over a file finds. Threads and ranks each take a part, and their tallies add up.

use std::ops::Range;

use qmsort::Result;
use qmsort::internals::cluster::{Rank, piece};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::records::{Records, steps};

/// Keys are summed in this many classes, so that a few differences can be sought among few keys.
pub const CLASS_COUNT: usize = 32;

/// Something wrong at a place of the output. The least is the first.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Fault {
    pub place: u64,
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
    pub sums: Sums,
    /// Whether a record has the key of the one before.
    pub has_ties: bool,
    /// The sum of the counts that `--count` wrote.
    pub counted: u128,
}

impl Tally {
    /// Tallies `file` on all threads of all ranks, a step of positions to a call.
    pub fn take(
        rank: &mut Rank,
        file: &Records,
        tally: impl Fn(Range<u64>) -> Result<Self> + Sync,
    ) -> Result<Self> {
        // In order, so that the threads of a rank read as one stream.
        let steps = steps(piece(file.count, rank.id(), rank.count()), file.step()).par_bridge();
        let own = rank.work(|| {
            steps
                .map(&tally)
                .try_reduce(Self::default, |a, b| Ok(a.plus(b)))
        })?;
        rank.all_reduce(own, Self::plus)
    }

    pub fn note(&mut self, fault: Fault) {
        self.fault = first(self.fault.take(), Some(fault));
    }

    pub fn plus(self, other: Self) -> Self {
        let sum = |class: usize| self.sums.0[class].wrapping_add(other.sums.0[class]);
        Self {
            sums: Sums(std::array::from_fn(sum)),
            fault: first(self.fault, other.fault),
            has_ties: self.has_ties || other.has_ties,
            counted: self.counted + other.counted,
        }
    }
}

/// Sums of 64-bit hashes, which do not depend on their order.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub struct Sums([u64; CLASS_COUNT]);

impl Sums {
    /// Adds a `hash` so many `times` to its class.
    #[inline(always)]
    pub fn add(&mut self, hash: u64, times: u64) {
        let sum = &mut self.0[class_of(hash)];
        // Odd, so that no two counts give the same product.
        *sum = sum.wrapping_add((hash | 1).wrapping_mul(times));
    }

    /// Adds a sum of hashes whose classes do not matter.
    pub fn add_total(&mut self, total: u64) {
        self.0[0] = self.0[0].wrapping_add(total);
    }

    pub fn is_zero(&self) -> bool {
        *self == Self::default()
    }

    /// The classes in which `other` differs.
    pub fn differences(&self, other: &Self) -> Classes {
        let bits =
            (0..CLASS_COUNT).map(|class| u64::from(self.0[class] != other.0[class]) << class);
        Classes(bits.sum())
    }
}

/// Some classes of hashes, a bit for each.
#[derive(Clone, Copy, PartialEq)]
pub struct Classes(u64);

impl Classes {
    pub const ALL: Self = Self(u64::MAX);

    #[inline(always)]
    pub fn contains(self, hash: u64) -> bool {
        self.0 >> class_of(hash) & 1 == 1
    }
}

/// By the low bits, since tables go by the high ones.
#[inline(always)]
fn class_of(hash: u64) -> usize {
    hash as usize % CLASS_COUNT
}
