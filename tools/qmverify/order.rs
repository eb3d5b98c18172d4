//! The checks that take one pass: the output's order, and that it holds what the input holds.

use std::cmp::Ordering;
use std::ops::Range;

use qmsort::cluster::Rank;
use qmsort::error::Result;
use qmsort::record::Mode;
use xxhash_rust::xxh3::xxh3_64;

use crate::records::{Records, trailer};
use crate::tally::{Fault, Tally, first};
use crate::{Check, Verdict, by_key};

impl Check<'_> {
    /// Checks an output that holds records.
    pub fn records(&self, rank: &mut Rank) -> Result<Verdict> {
        let output = &self.output;
        let found = Tally::take(rank, output.count, output.step(), |at| {
            self.tally_output(at)
        })?;
        if let Some(fault) = found.fault {
            return Ok(Verdict::Wrong(fault.text));
        }
        let ordered = Verdict::right(match self.mode {
            Mode::Sort => "are in order",
            _ => "are in order, with no key twice",
        });
        let Some(input) = &self.input else {
            return Ok(ordered);
        };
        let same = self.compare_sums(input, &found, rank)?;
        let has_payload = !self.key.covers(input.record_bytes);
        let key_count = match (self.mode, &same) {
            // Only keys that repeat can be out of input order.
            (Mode::Sort, Verdict::Right(_)) if has_payload => {
                found.tie_count.min(output.count - found.tie_count)
            }
            (Mode::Count, Verdict::Right(_)) if has_payload => output.count,
            // Going key by key can say which count is wrong.
            (Mode::Unique, _) | (Mode::Count, Verdict::Wrong(_)) => output.count,
            _ => return Ok(ordered.and(same)),
        };
        let each = by_key::check(self, input, key_count, rank)?;
        Ok(ordered.and(same).and(each))
    }

    fn compare_sums(&self, input: &Records, found: &Tally, rank: &mut Rank) -> Result<Verdict> {
        let (right, wrong) = match self.mode {
            Mode::Sort => (
                "are those of the input",
                "it is in order, but its records are not the input's",
            ),
            Mode::Count => (
                "have the input's keys and counts",
                "its keys or counts are not the input's",
            ),
            _ => return Ok(Verdict::Right(Vec::new())),
        };
        let expected = Tally::take(rank, input.count, input.step(), |at| {
            self.tally_input(input, at)
        })?;
        Ok(match expected.hash_sum == found.hash_sum {
            true => Verdict::right(right),
            false => Verdict::Wrong(wrong.to_owned()),
        })
    }

    fn tally_output(&self, positions: Range<u64>) -> Result<Tally> {
        let record_bytes = self.output.record_bytes;
        let mut tally = Tally::default();
        // From one record earlier, to compare across the start.
        let with_previous = positions.start.saturating_sub(1)..positions.end;
        self.output.visit(with_previous, |start, bytes| {
            let own = &bytes[(positions.start - start) as usize * record_bytes..];
            match self
                .key
                .count_ties(bytes, record_bytes, self.mode != Mode::Sort)
            {
                Ok(tie_count) => tally.tie_count = tie_count,
                Err(index) => {
                    let pair = &bytes[(index - 1) * record_bytes..][..2 * record_bytes];
                    tally.fault = Some(self.disorder(start + index as u64, pair));
                }
            }
            tally.fault = first(
                tally.fault.take(),
                self.find_zero_count(positions.start, own),
            );
            if self.input.is_some() {
                self.add_hashes(own, record_bytes, &mut tally);
            }
        })?;
        Ok(tally)
    }

    fn tally_input(&self, input: &Records, positions: Range<u64>) -> Result<Tally> {
        let mut tally = Tally::default();
        input.visit(positions, |_, bytes| {
            self.add_hashes(bytes, input.record_bytes, &mut tally)
        })?;
        Ok(tally)
    }

    /// Hashes records of the input or of the output, so that both files give the same sum.
    fn add_hashes(&self, bytes: &[u8], record_bytes: usize, tally: &mut Tally) {
        let records = bytes.chunks_exact(record_bytes);
        let counted = record_bytes == self.output.record_bytes;
        match self.mode {
            Mode::Sort => tally.add_hashes(records.map(|record| (xxh3_64(record), 1))),
            Mode::Count => tally.add_hashes(records.map(|record| {
                (
                    self.key.hash(record),
                    if counted { trailer(record) } else { 1 },
                )
            })),
            Mode::Unique | Mode::Argsort => {}
        }
    }

    fn find_zero_count(&self, start: u64, bytes: &[u8]) -> Option<Fault> {
        let counted = (self.mode == Mode::Count).then_some(bytes)?;
        let mut records = (start..).zip(counted.chunks_exact(self.output.record_bytes));
        let (position, record) = records.find(|(_, record)| trailer(record) == 0)?;
        let text = format!(
            "record {position} ({}) has a count of 0",
            self.key.show(record)
        );
        Some(Fault { position, text })
    }

    /// `pair` is the record at `position`, after the one before it.
    fn disorder(&self, position: u64, pair: &[u8]) -> Fault {
        let (before, record) = pair.split_at(self.output.record_bytes);
        let key = self.key.show(record);
        let text = match self.key.compare(before, record) {
            Ordering::Equal => format!("record {position} repeats the key {key}"),
            _ => format!(
                "record {position} is out of order: {key} follows {}",
                self.key.show(before)
            ),
        };
        Fault { position, text }
    }
}
