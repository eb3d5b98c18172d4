//! The commits of a merge that reduces.
//!
//! Nobody knows where a reduced row belongs until all before it are merged. So the merge saves
//! stretches of the merged order one by one, and they become a run once they cover it.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::gaps;
use crate::run::{Run, Slice};
use crate::storage::digest;

/// Some rows of a merged order, reduced. Both its ends lie between keys.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stretch {
    /// The order.
    pub order: Order,
    /// Its rows there.
    pub rows: Range<u64>,
    /// What they came to, with positions from 0.
    pub slices: Vec<Slice>,
}

/// Names the merged order of some runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Order {
    digest: u64,
    /// Its length.
    pub row_count: u64,
}

impl Order {
    /// The order of `runs`.
    pub fn of(runs: &[Run]) -> Self {
        Self {
            digest: digest(runs.iter().flat_map(|run| [run.input.start, run.input.end])),
            row_count: runs.iter().map(Run::row_count).fold(0, u64::saturating_add),
        }
    }

    /// The rows that none of `stretches` has.
    pub fn missing(self, stretches: &[Stretch]) -> Vec<Range<u64>> {
        gaps(stretches.iter().map(|it| it.rows.clone()), self.row_count)
    }
}

/// Sorts `stretches` by order and place, and drops those that overlap an earlier one.
pub(super) fn arrange(stretches: &mut Vec<Stretch>) {
    stretches.sort_by_key(|it| (it.order, it.rows.start));
    stretches.dedup_by(|next, last| next.order == last.order && next.rows.start < last.rows.end);
}

/// The run of all `position_count` positions, if `stretches` cover their one order.
pub fn join(mut stretches: Vec<Stretch>, position_count: u64) -> Option<Run> {
    arrange(&mut stretches);
    stretches
        .first()?
        .order
        .missing(&stretches)
        .is_empty()
        .then_some(())?;
    let mut slices: Vec<Slice> = stretches.into_iter().flat_map(|it| it.slices).collect();
    let mut end = 0u64;
    for Slice { positions, .. } in &mut slices {
        *positions = end..end.checked_add(positions.end.checked_sub(positions.start)?)?;
        end = positions.end;
    }
    Some(Run {
        is_final: true,
        ..Run::new(0..position_count, slices)
    })
}
