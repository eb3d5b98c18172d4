//! The commit of a round.
//!
//! A round cuts every run into more slices than one rank should have to know of. So each rank logs
//! those that it holds, and only a restart puts them together.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::run::{Run, Slice};

/// The runs that the ranks' files of one serial number hold between them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Round {
    serial: u32,
    runs: Vec<Outline>,
}

/// A run, wherever it lies.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Outline {
    input: Range<u64>,
    level: u32,
    row_count: u64,
    #[serde(default)]
    is_final: bool,
}

impl Round {
    /// The round that has moved `runs` to the files of this `serial`.
    pub fn new(serial: u32, runs: &[Run]) -> Self {
        let outline = |run: &Run| Outline {
            input: run.input.clone(),
            level: run.level,
            row_count: run.row_count(),
            is_final: run.is_final,
        };
        let runs = runs.iter().map(outline).collect();
        Self { serial, runs }
    }

    /// Its runs, from the slices that its attempt's ranks have `held`. A lost line leaves a gap in
    /// each run that it touches, or else drops it.
    pub(super) fn assemble(self, mut held: Vec<Slice>) -> Vec<Run> {
        held.retain(|slice| slice.file.serial == self.serial);
        held.sort_by_key(|slice| (slice.positions.start, slice.positions.end));
        let mut by_run: BTreeMap<u64, Vec<Slice>> = BTreeMap::new();
        for slice in held {
            let slices = by_run.entry(slice.run).or_default();
            // A record that lies across two shares was sent to both. The later slice keeps it.
            if let Some(last) = slices.last_mut() {
                last.positions.end = last.positions.end.min(slice.positions.start);
            }
            slices.pop_if(|last| last.positions.is_empty());
            slices.push(slice);
        }
        let runs = self.runs.into_iter().filter_map(|outline| {
            let run = Run {
                slices: by_run.remove(&outline.input.start).unwrap_or_default(),
                input: outline.input,
                level: outline.level,
                is_final: outline.is_final,
            };
            (run.row_count() == outline.row_count).then_some(run)
        });
        runs.collect()
    }
}
