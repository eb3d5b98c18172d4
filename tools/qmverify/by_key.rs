//! The checks that go key by key, of an output whose keys are known to be in order.
//!
//! An entry is a record's key and, where records of one key can differ, a tag: the record's hash.
//! The tags of each key are folded into one word, which must be the same in both files.

use std::ops::Range;

use qmsort::Result;

use crate::check::Check;
use crate::code::{Code, chain, hash};
use crate::recent::Recent;
use crate::records::{Records, around, hash_each, last_number, reach};
use crate::router::Shape;
use crate::scatter::Scatter;
use crate::scratch::{self, Block};
use crate::sections::{Inspection, Room};
use crate::specialise::specialise;
use crate::table::Table;
use crate::tally::{Classes, Fault};

/// What the files must agree on for each key.
#[derive(Clone, Copy, PartialEq)]
pub enum Duty {
    /// Its records, and their order.
    Sequence,
    /// Its first record.
    First,
    /// Its count.
    Count,
}

impl Duty {
    /// Adds a key's next tag to the `folded` ones before it. A key that has none gives 0.
    #[inline(always)]
    fn fold(self, folded: u64, tag: u64) -> u64 {
        match self {
            Self::Sequence => chain(folded, tag),
            Self::First if folded == 0 => tag.max(1),
            Self::First => folded,
            Self::Count => folded + tag,
        }
    }
}

pub struct ByKey<'a> {
    check: &'a Check<'a>,
    input: &'a Records<'a>,
    duty: Duty,
    /// The keys of other classes are known to be right.
    doubtful: Classes,
    code: &'a Code,
    is_tagged: bool,
}

impl<'a> ByKey<'a> {
    pub fn new(
        check: &'a Check<'a>,
        input: &'a Records<'a>,
        duty: Duty,
        doubtful: Classes,
    ) -> Self {
        Self {
            check,
            input,
            duty,
            doubtful,
            code: &check.code,
            is_tagged: duty != Duty::Count && !check.key.decides(input.record_bytes),
        }
    }

    /// Calls `take` with each batch of the records at `positions`, and their entries.
    fn entries(
        &self,
        file: &Records,
        positions: Range<u64>,
        mut take: impl FnMut(&[u8], &mut [u64]) -> Result<()>,
    ) -> Result<()> {
        let entry_words = self.shape().entry_words;
        file.visit(positions, |_, bytes| {
            (self.code).encode(bytes, file.record_bytes, entry_words, |records, entries| {
                if self.is_tagged {
                    let tags = entries.chunks_exact_mut(entry_words);
                    let sizes = (file.record_bytes, self.input.record_bytes);
                    hash_each(records, sizes, tags, |entry, tag| {
                        entry[entry_words - 1] = tag
                    });
                }
                take(records, entries)
            })
        })
    }

    /// Notes what the output claims at `places`: a row of each key and a 0, and a note of its
    /// folded tags. Gives the number of keys, and the sum of all tags.
    fn read_claims(&self, places: Range<u64>, room: &mut Room) -> Result<(usize, u64)> {
        let (output, duty) = (&self.check.output, self.duty);
        let Shape {
            key_words,
            entry_words,
        } = self.shape();
        let mut totals = (0, 0u64);
        self.entries(output, places, |records, entries| {
            let (mut count, mut tag_sum) = totals;
            let records = records.chunks_exact(output.record_bytes);
            let pairs = entries.chunks_exact(entry_words).zip(records);
            specialise!(key_words in [1, 2] => for (entry, record) in pairs {
                let (key, tag) = match (duty, split(entry, key_words)) {
                    (Duty::Count, (key, _)) => (key, last_number(record)),
                    (_, parts) => parts,
                };
                if !self.concerns(key) {
                    continue;
                }
                let row_words = key_words + 1;
                let is_tied = duty == Duty::Sequence
                    && count > 0
                    && room.rows[(count - 1) * row_words..][..key_words] == *key;
                let folded = if is_tied { room.notes[count - 1] } else { 0 };
                count += usize::from(!is_tied);
                let row = &mut room.rows[(count - 1) * row_words..][..row_words];
                row[..key_words].copy_from_slice(key);
                row[key_words] = 0;
                room.notes[count - 1] = duty.fold(folded, tag);
                tag_sum = tag_sum.wrapping_add(tag);
            });
            totals = (count, tag_sum);
            Ok(())
        })?;
        Ok(totals)
    }

    /// The first of `places` whose key is not less than `key`, or else their end.
    fn place_of(&self, key: &[u64], places: Range<u64>) -> Result<u64> {
        let passes = |distance| Ok(*self.key_at(places.start + distance - 1)? < *key);
        Ok(places.start + reach(places.end - places.start, passes)?)
    }

    #[inline(always)]
    fn concerns(&self, key: &[u64]) -> bool {
        self.doubtful == Classes::ALL || self.doubtful.contains(hash(key))
    }

    /// `found` is what the input has of the key at `place`.
    fn explain(&self, place: u64, found: u64, same_records: bool) -> Result<Fault> {
        let record = self.check.output.record(place)?;
        let key = self.check.key.show(&record);
        let those = format!("the records with the key {key}, from record {place} on,");
        let text = match self.duty {
            _ if found == 0 => format!("record {place} has the key {key}, which the input lacks"),
            Duty::Sequence if same_records => format!("{those} are not in input order"),
            Duty::Sequence => format!("{those} are not the input's"),
            Duty::First => format!("record {place} is not the input's first with the key {key}"),
            Duty::Count => format!(
                "record {place} gives the key {key} a count of {}, but the input has {found}",
                last_number(&record)
            ),
        };
        Ok(Fault { place, text })
    }

    /// `place` is where the `key` of the input should be.
    fn explain_lack(&self, place: u64, key: &[u64]) -> Fault {
        let key = (self.check.key).show(&self.code.decode(key, self.input.record_bytes));
        let text = format!("it lacks the key {key} of the input, which belongs at record {place}");
        Fault { place, text }
    }
}

impl Inspection for ByKey<'_> {
    fn shape(&self) -> Shape {
        Shape {
            key_words: self.code.words,
            entry_words: self.code.words + usize::from(self.is_tagged),
        }
    }

    fn deal(&self, positions: Range<u64>, scatter: &mut Scatter) -> Result<()> {
        let Shape {
            key_words,
            entry_words,
        } = self.shape();
        let mut recent = Recent::new(key_words, self.check.means.thread_bytes / 8);
        let mut doubted = Vec::new();
        self.entries(self.input, positions, |_, entries| {
            let entries = if self.doubtful == Classes::ALL {
                entries
            } else {
                doubted.clear();
                specialise!(key_words in [1, 2] => for entry in entries.chunks_exact(entry_words) {
                    if self.concerns(&entry[..key_words]) {
                        doubted.extend_from_slice(entry);
                    }
                });
                &mut doubted[..]
            };
            match self.duty {
                Duty::First => scatter.add(recent.sift(entries, entry_words)),
                Duty::Sequence | Duty::Count => scatter.add(entries),
            }
        })
    }

    fn key_at(&self, place: u64) -> Result<Vec<u64>> {
        let record = self.check.output.record(place)?;
        Ok(self.code.entry(&record, self.code.words))
    }

    fn places_like(&self, place: u64) -> Result<Range<u64>> {
        let key = self.key_at(place)?;
        let is_like = |place| Ok(self.key_at(place)? == key);
        around(place, self.check.output.count, is_like)
    }

    fn inspect(&self, places: Range<u64>, pile: &[Block], mut room: Room) -> Result<Option<Fault>> {
        let Shape {
            key_words,
            entry_words,
        } = self.shape();
        let (count, claimed_sum) = self.read_claims(places.clone(), &mut room)?;
        let rows = &mut room.rows[..count * (key_words + 1)];
        let mut table = Table::new(rows, key_words, key_words + 1, room.index);
        let (duty, mut tag_sum, mut lacking) = (self.duty, 0u64, None::<Vec<u64>>);
        scratch::visit(pile, |entries| {
            specialise!(key_words in [1, 2] => {
                table.match_up(entries, entry_words, |entry| &entry[..key_words], |entry, found| {
                    let (key, tag) = split(entry, key_words);
                    tag_sum = tag_sum.wrapping_add(tag);
                    match found {
                        Some(found) => found[0] = duty.fold(found[0], tag),
                        None if lacking.as_deref().is_some_and(|least| least <= key) => {}
                        None => lacking = Some(key.to_vec()),
                    }
                });
            });
            Ok(())
        })?;

        let mut keys = table
            .rows()
            .map(|row| split(row, key_words))
            .zip(&*room.notes);
        let wrong = keys.find(|&((_, found), &claimed)| found != claimed);
        let before_wrong = |lacking: &Vec<u64>| wrong.is_none_or(|((key, _), _)| **lacking < *key);
        Ok(match (lacking.filter(before_wrong), wrong) {
            (Some(key), _) => Some(self.explain_lack(self.place_of(&key, places)?, &key)),
            (None, Some(((key, found), _))) => {
                Some(self.explain(self.place_of(key, places)?, found, tag_sum == claimed_sum)?)
            }
            (None, None) => None,
        })
    }
}

/// An entry's key and tag. One without a tag counts as 1.
#[inline(always)]
fn split(entry: &[u64], key_words: usize) -> (&[u64], u64) {
    (
        &entry[..key_words],
        entry.get(key_words).copied().unwrap_or(1),
    )
}
