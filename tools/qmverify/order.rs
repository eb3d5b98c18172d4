//! The checks that take one pass: the output's order, and that it holds what the input holds.

use std::cmp::Ordering;
use std::ops::Range;

use qmsort::cluster::Rank;
use qmsort::error::Result;
use qmsort::record::Mode;
use xxhash_rust::xxh3::xxh3_64;

use crate::records::{Records, trailer};
use crate::tally::Tally;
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
        let mut tally = Tally::default();
        // From one record earlier, to compare across the start.
        let start = positions.start.saturating_sub(1);
        self.output.visit(start..positions.end, |_, bytes| {
            let mut records = bytes.chunks_exact(self.output.record_bytes);
            let before = if start < positions.start {
                records.next()
            } else {
                None
            };
            tally = self.tally_records(before, (positions.start..).zip(records));
        })?;
        Ok(tally)
    }

    fn tally_records<'r>(
        &self,
        mut before: Option<&'r [u8]>,
        records: impl Iterator<Item = (u64, &'r [u8])>,
    ) -> Tally {
        let mut tally = Tally::default();
        for (position, record) in records {
            if let Some(before) = before.replace(record) {
                let order = self.key.compare(before, record);
                if order.is_gt() || (order.is_eq() && self.mode != Mode::Sort) {
                    return Tally::of_fault(
                        position,
                        self.disorder(position, before, record, order),
                    );
                }
                tally.tie_count += u64::from(order.is_eq());
            }
            match self.mode {
                Mode::Count if trailer(record) == 0 => {
                    let key = self.key.show(record);
                    return Tally::of_fault(
                        position,
                        format!("record {position} ({key}) has a count of 0"),
                    );
                }
                _ if self.input.is_none() => {}
                Mode::Count => tally.add_hash(self.key.hash(record), trailer(record)),
                _ => tally.add_hash(xxh3_64(record), 1),
            }
        }
        tally
    }

    fn tally_input(&self, input: &Records, positions: Range<u64>) -> Result<Tally> {
        let mut tally = Tally::default();
        input.visit(positions, |_, bytes| {
            for record in bytes.chunks_exact(input.record_bytes) {
                match self.mode {
                    Mode::Count => tally.add_hash(self.key.hash(record), 1),
                    _ => tally.add_hash(xxh3_64(record), 1),
                }
            }
        })?;
        Ok(tally)
    }

    #[cold]
    fn disorder(&self, position: u64, before: &[u8], record: &[u8], order: Ordering) -> String {
        let (before, key) = (self.key.show(before), self.key.show(record));
        match order {
            Ordering::Equal => format!("record {position} repeats the key {key}"),
            _ => format!("record {position} is out of order: {key} follows {before}"),
        }
    }
}
