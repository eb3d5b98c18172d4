//! Checks an output that holds records: their order, and then that they are what the input gives.
//!
//! Sums of hashes take one pass over each file and no memory. Only where they cannot settle the
//! matter does the check go key by key.

use std::cmp::Ordering;
use std::ops::Range;

use qmsort::internals::cluster::Rank;
use qmsort::{Mode, Result};

use crate::by_key::{ByKey, Duty};
use crate::check::{Check, Verdict};
use crate::code::{Code, hash};
use crate::records::{Records, hash_each, last_number};
use crate::sections;
use crate::specialise::specialise;
use crate::tally::{CLASS_COUNT, Classes, Fault, Tally};
use crate::totals::Totals;

/// If `--unique` has dropped no more records than this, sums clear most classes of keys.
const FEW_REPEATS: u64 = CLASS_COUNT as u64 / 4;

/// What is summed over both files.
#[derive(Clone, Copy)]
enum Summand<'a> {
    /// Whole records, where the output should have every one.
    Records,
    /// Keys, each as often as the output says.
    Keys(&'a Code),
}

impl Check<'_> {
    pub fn records(&self, rank: &mut Rank) -> Result<Verdict> {
        let has_totals = self.format.min_count.is_some() || !self.format.sums.is_empty();
        let input = self.input.as_ref().filter(|_| !has_totals);
        let summand = input.and_then(|input| self.summand(input));
        let found = Tally::take(rank, &self.output, |at| self.tally_output(at, summand))?;
        match (found.fault.as_ref(), &self.input, self.format.mode) {
            (Some(fault), ..) => Ok(Verdict::Wrong(fault.text.clone())),
            _ if has_totals => Totals::new(self).verify(rank),
            (None, None, Mode::Sort) => Ok(Verdict::Right("are in order")),
            (None, None, _) => Ok(Verdict::Right("are in order, with no key twice")),
            (None, Some(input), _) => self.compare_with(input, &found, summand, rank),
        }
    }

    fn summand(&self, input: &Records) -> Option<Summand<'_>> {
        let keys = Summand::Keys(&self.code);
        match input.count.abs_diff(self.output.count) {
            _ if self.format.mode == Mode::Count => Some(keys),
            0 => Some(Summand::Records),
            ..=FEW_REPEATS if self.key.decides(input.record_bytes) => Some(keys),
            _ => None,
        }
    }

    /// `found` is the tally of an output that is in order.
    fn compare_with(
        &self,
        input: &Records,
        found: &Tally,
        summand: Option<Summand>,
        rank: &mut Rank,
    ) -> Result<Verdict> {
        let sum = |summand, rank: &mut Rank| {
            Tally::take(rank, input, |at| self.tally_input(input, at, summand)).map(|all| all.sums)
        };
        let by_key = |duty, doubtful, rank: &mut Rank| {
            let counts = (input.count, self.output.count);
            sections::inspect(
                &ByKey::new(self, input, duty, doubtful),
                counts,
                &self.means,
                rank,
            )
        };
        let unplaced = |text: &str| Fault {
            place: 0,
            text: format!("it is in order, but its {text} are not the input's"),
        };
        let key_decides = self.key.decides(input.record_bytes);
        let fault = match summand {
            None => by_key(Duty::First, Classes::ALL, rank)?,
            Some(Summand::Records) if found.has_ties && !key_decides => {
                by_key(Duty::Sequence, Classes::ALL, rank)?
            }
            Some(records @ Summand::Records) => {
                (sum(records, rank)? != found.sums).then(|| unplaced("records"))
            }
            Some(keys @ Summand::Keys(_)) => match sum(keys, rank)? {
                sums if self.format.mode == Mode::Unique => {
                    by_key(Duty::First, sums.differences(&found.sums), rank)?
                }
                // Counts so large that they wrap around could still give the right sums.
                sums if sums == found.sums && found.counted != input.count.into() => {
                    by_key(Duty::Count, Classes::ALL, rank)?
                }
                sums if sums != found.sums => {
                    by_key(Duty::Count, sums.differences(&found.sums), rank)?
                        .or_else(|| Some(unplaced("counts")))
                }
                _ if key_decides => None,
                _ => by_key(Duty::First, Classes::ALL, rank)?,
            },
        };
        let claim = match self.format.mode {
            Mode::Sort if key_decides => "are in order, and are those of the input",
            Mode::Sort => {
                "are in order, are those of the input, and keep its order where keys are equal"
            }
            Mode::Count => "are in order, and have the input's keys and counts",
            _ => "are in order, and are the input's first of each key",
        };
        Ok(Verdict::unless(fault, claim))
    }

    fn tally_output(&self, places: Range<u64>, summand: Option<Summand>) -> Result<Tally> {
        let (mut tally, record_bytes) = (Tally::default(), self.output.record_bytes);
        // From one record earlier, to compare across the start.
        let start = places.start.saturating_sub(1);
        self.output.map(start..places.end, |bytes| {
            match (self.key).find_ties(bytes, record_bytes, self.format.mode != Mode::Sort) {
                Ok(has_ties) => tally.has_ties = has_ties,
                Err(index) => {
                    let pair = &bytes[(index - 1) * record_bytes..][..2 * record_bytes];
                    tally.note(self.disorder(start + index as u64, pair));
                }
            }
            let own = &bytes[(places.start - start) as usize * record_bytes..];
            if self.format.mode == Mode::Count {
                self.add_counts(places.start, own, &mut tally);
            }
            summand.map_or(Ok(()), |summand| {
                summand.add(
                    own,
                    record_bytes,
                    self.format.mode == Mode::Count,
                    &mut tally,
                )
            })
        })?;
        Ok(tally)
    }

    fn tally_input(
        &self,
        input: &Records,
        positions: Range<u64>,
        summand: Summand,
    ) -> Result<Tally> {
        let mut tally = Tally::default();
        input.visit(positions, |_, bytes| {
            summand.add(bytes, input.record_bytes, false, &mut tally)
        })?;
        Ok(tally)
    }

    fn add_counts(&self, start: u64, bytes: &[u8], tally: &mut Tally) {
        for (place, record) in (start..).zip(bytes.chunks_exact(self.output.record_bytes)) {
            if last_number(record) == 0 {
                let text = format!(
                    "record {place} ({}) has a count of 0",
                    self.key.show(record)
                );
                return tally.note(Fault { place, text });
            }
            tally.counted += u128::from(last_number(record));
        }
    }

    /// `pair` is the record at `place`, after the one before it.
    fn disorder(&self, place: u64, pair: &[u8]) -> Fault {
        let (before, record) = pair.split_at(self.output.record_bytes);
        let key = self.key.show(record);
        let text = match self.key.compare(before, record) {
            Ordering::Equal => format!("record {place} repeats the key {key}"),
            _ => format!(
                "record {place} is out of order: {key} follows {}",
                self.key.show(before)
            ),
        };
        Fault { place, text }
    }
}

impl Summand<'_> {
    /// Adds `records` to the tally's sums. If they are `counted`, each ends with its count.
    fn add(
        self,
        records: &[u8],
        record_bytes: usize,
        counted: bool,
        tally: &mut Tally,
    ) -> Result<()> {
        let Self::Keys(code) = self else {
            let mut total = 0u64;
            let (sizes, nothing) = ((record_bytes, record_bytes), std::iter::repeat(()));
            hash_each(records, sizes, nothing, |(), hash| {
                total = total.wrapping_add(hash)
            });
            tally.sums.add_total(total);
            return Ok(());
        };
        let words = code.words;
        code.encode(records, record_bytes, words, |records, keys| {
            let records = records.chunks_exact(record_bytes);
            specialise!(words in [1, 2] => for (key, record) in keys.chunks_exact(words).zip(records) {
                tally.sums.add(hash(key), if counted { last_number(record) } else { 1 });
            });
            Ok(())
        })
    }
}
