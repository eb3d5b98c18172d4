//! Checks the positions that `--argsort` writes.

use std::ops::Range;

use qmsort::cluster::Rank;
use qmsort::error::Result;
use xxhash_rust::xxh3::xxh3_64;

use crate::records::{Records, trailer};
use crate::tally::Tally;
use crate::{Check, Verdict};

/// A position as listed, and again with its slot to be sorted.
const BYTES_PER_POSITION: usize = 24;

impl Check<'_> {
    /// Checks an output that holds as many positions as there are input records.
    pub fn positions(&self, rank: &mut Rank) -> Result<Verdict> {
        let record_bytes = self.input.as_ref().map_or(0, |input| input.record_bytes);
        let fitting = self.memory_bytes / self.threads / (BYTES_PER_POSITION + record_bytes);
        let step = self.output.step().min(fitting.max(1) as u64);
        let found = Tally::take(rank, self.output.count, step, |at| self.tally_positions(at))?;
        Ok(match found.fault {
            Some(fault) => Verdict::Wrong(fault.text),
            // Pairs of key and position that only rise repeat no position.
            None if self.input.is_some() => {
                Verdict::right("are the positions of the input's stable sort")
            }
            None if found.hash_sum == 0 => {
                Verdict::right("are a permutation; only --input can check its order")
            }
            None => Verdict::Wrong("it lists a position twice".to_owned()),
        })
    }

    fn tally_positions(&self, places: Range<u64>) -> Result<Tally> {
        // From one record earlier, to compare across the start.
        let start = places.start.saturating_sub(1);
        let mut listed = Vec::new();
        self.output.visit(start..places.end, |_, bytes| {
            listed.extend(bytes.chunks_exact(self.output.record_bytes).map(trailer));
        })?;
        let count = self.output.count;
        if let Some((place, &position)) = (start..).zip(&listed).find(|pair| *pair.1 >= count) {
            let position = position as i64;
            let text = format!("record {place} is {position}, which is no position among {count}");
            return Ok(Tally::of_fault(place, text));
        }
        match &self.input {
            Some(input) => self.tally_order(input, start, &listed),
            None => Ok(tally_permutation(
                places.start,
                &listed[(places.start - start) as usize..],
            )),
        }
    }

    /// `listed` are the positions from the output's record `start` on.
    fn tally_order(&self, input: &Records, start: u64, listed: &[u64]) -> Result<Tally> {
        let mut wanted: Vec<_> = listed.iter().copied().zip(0..).collect();
        wanted.sort_unstable_by_key(|&(position, _)| position);
        let mut records = vec![0; listed.len() * input.record_bytes];
        input.gather(&wanted, &mut records)?;

        let named = listed.iter().zip(records.chunks_exact(input.record_bytes));
        let mut pairs = (start + 1..).zip(named.clone().zip(named.skip(1)));
        let wrong = pairs.find(|(_, (a, b))| self.key.compare(a.1, b.1).then(a.0.cmp(b.0)).is_ge());
        Ok(wrong.map_or_else(Tally::default, |(place, (a, b))| {
            let show =
                |(position, record)| format!("position {position} (key {})", self.key.show(record));
            Tally::of_fault(
                place,
                format!(
                    "record {place} is out of order: {} follows {}",
                    show(b),
                    show(a)
                ),
            )
        }))
    }
}

/// Over a whole permutation, the hashes of the positions and of their places cancel.
fn tally_permutation(start: u64, listed: &[u64]) -> Tally {
    let hash = |number: u64| u128::from(xxh3_64(&number.to_le_bytes()));
    let differences = (start..)
        .zip(listed)
        .map(|(place, &position)| hash(position).wrapping_sub(hash(place)));
    Tally {
        hash_sum: differences.fold(0, u128::wrapping_add),
        ..Tally::default()
    }
}
