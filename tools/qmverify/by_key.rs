//! The checks that need memory for each key: that equal keys keep their input order, and that
//! `--unique` and `--count` keep the first record of every key.
//!
//! Keys are divided by their hash into classes that fit in memory. Each class takes one pass over
//! the output, which says what to expect of each key, and one over the input, which must cancel it.

use std::collections::HashMap;
use std::ops::Range;

use qmsort::cluster::Rank;
use qmsort::error::Result;
use qmsort::record::Mode;
use rayon::prelude::*;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::records::{Records, steps, trailer};
use crate::tally::{Fault, first};
use crate::{Check, Verdict};

/// With more classes than this for each rank, the rest go unchecked and the verdict says so:
/// otherwise the time would grow with the square of the size.
const MAX_PASSES: u64 = 16;

/// An entry and its hash, in a table whose size is a power of two and that is at most 7/8 full.
const BYTES_PER_KEY: usize = 80;

/// The records that a thread picks from at a time. Their hashes stay in its cache.
const BATCH_RECORDS: u64 = 32 << 10;

/// Checks the output, in which at most `key_count` keys need an entry.
pub fn check(check: &Check, input: &Records, key_count: u64, rank: &mut Rank) -> Result<Verdict> {
    let keys_per_pass = (check.memory_bytes / BYTES_PER_KEY) as u64;
    // An empty output still has to be searched for keys that it lacks.
    let least = u64::from(check.mode != Mode::Sort);
    let classes = key_count.div_ceil(keys_per_pass).max(least);
    let checked_classes = classes.min(MAX_PASSES * rank.count() as u64);
    let own = (rank.id() as u64..checked_classes).step_by(rank.count());
    let fault = rank.work(|| {
        let mut table = Table::with_capacity_and_hasher(
            key_count.div_ceil(classes.max(1)) as usize,
            Default::default(),
        );
        own.into_iter().try_fold(None, |fault, class| {
            let pass = Pass {
                check,
                input,
                class,
                classes,
            };
            Ok(first(fault, pass.run(&mut table)?))
        })
    })?;
    let claim = match check.mode {
        Mode::Sort => "keep their input order where keys are equal",
        _ => "are the input's first of each key",
    };
    Ok(match rank.all_reduce(fault, first)? {
        Some(fault) => Verdict::Wrong(fault.text),
        None if checked_classes == classes => Verdict::right(claim),
        None => Verdict::right(&format!(
            "{claim}, in a sample of {:.3}% of the keys (--memory {}M checks all)",
            100.0 * checked_classes as f64 / classes as f64,
            ((key_count.div_ceil(checked_classes) + 1) * BYTES_PER_KEY as u64).div_ceil(1 << 20)
        )),
    })
}

/// By the hash of the key.
type Table = HashMap<u64, Entry, foldhash::fast::FixedState>;

struct Entry {
    /// Of the key's first record in the output.
    position: u64,
    /// The hashes of its records in the output, less those in the input.
    balance: u64,
    /// Its records so far in the file that is being read.
    seen: u64,
}

/// A record whose key is in the class.
struct Pick {
    position: u64,
    key_hash: u64,
    /// Of the record without its count.
    record_hash: u64,
    /// The input records that it stands for.
    count: u64,
}

struct Pass<'a> {
    check: &'a Check<'a>,
    input: &'a Records<'a>,
    class: u64,
    classes: u64,
}

impl Pass<'_> {
    fn run(&self, table: &mut Table) -> Result<Option<Fault>> {
        self.expect(table)?;
        let mut lacking = None;
        self.scan(self.input, |pick| match table.get_mut(&pick.key_hash) {
            Some(entry) => entry.balance = entry.balance.wrapping_sub(self.weigh(&pick, entry)),
            None if self.check.mode == Mode::Sort => {}
            None => lacking = lacking.or(Some(pick.position)),
        })?;
        let unbalanced = table.values().filter(|entry| entry.balance != 0);
        match (unbalanced.min_by_key(|entry| entry.position), lacking) {
            (Some(entry), _) => self.explain(entry).map(Some),
            (None, Some(position)) => {
                let key = self.check.key.show(&self.input.record(position)?);
                Ok(Some(Fault {
                    position: self.check.output.count.saturating_add(position),
                    text: format!("it lacks the key {key} of input record {position}"),
                }))
            }
            (None, None) => Ok(None),
        }
    }

    /// Fills the table from the output, where the records of a key lie together.
    fn expect(&self, table: &mut Table) -> Result<()> {
        table.clear();
        let mut open: Option<(u64, Entry)> = None;
        let mut close = |open: Option<(u64, Entry)>| {
            let needed = open.filter(|(_, entry)| entry.seen > 1 || self.check.mode != Mode::Sort);
            table.extend(needed.map(|(hash, entry)| (hash, Entry { seen: 0, ..entry })));
        };
        self.scan(&self.check.output, |pick| {
            close(open.take_if(|(hash, _)| *hash != pick.key_hash));
            let fresh = Entry {
                position: pick.position,
                balance: 0,
                seen: 0,
            };
            let (_, entry) = open.get_or_insert((pick.key_hash, fresh));
            entry.balance = entry.balance.wrapping_add(self.weigh(&pick, entry));
        })?;
        close(open);
        Ok(())
    }

    /// What the next record of a key adds to its balance.
    fn weigh(&self, pick: &Pick, entry: &mut Entry) -> u64 {
        let index = entry.seen;
        entry.seen += 1;
        let if_first = if index == 0 { pick.record_hash } else { 0 };
        match self.check.mode {
            Mode::Sort => xxh3_64_with_seed(&pick.record_hash.to_le_bytes(), index),
            Mode::Count => if_first.wrapping_add(pick.count),
            _ => if_first,
        }
    }

    /// Calls `take` for the records of the class, in order. All threads find them.
    fn scan(&self, records: &Records, mut take: impl FnMut(Pick)) -> Result<()> {
        let batch = BATCH_RECORDS.min(records.step());
        for round in steps(
            0..records.count,
            batch * 2 * rayon::current_num_threads() as u64,
        ) {
            let batches: Vec<_> = steps(round, batch).collect();
            let picks = batches
                .into_par_iter()
                .map(|positions| self.pick(records, positions));
            picks
                .collect::<Result<Vec<_>>>()?
                .into_iter()
                .flatten()
                .for_each(&mut take);
        }
        Ok(())
    }

    fn pick(&self, records: &Records, positions: Range<u64>) -> Result<Vec<Pick>> {
        let mut picks = Vec::new();
        records.visit(positions, |start, bytes| {
            for (position, stored) in (start..).zip(bytes.chunks_exact(records.record_bytes)) {
                let key_hash = self.check.key.hash(stored);
                if (u128::from(key_hash) * u128::from(self.classes)) >> 64 == self.class.into() {
                    let (record, count) = stored.split_at(self.input.record_bytes);
                    picks.push(Pick {
                        position,
                        key_hash,
                        record_hash: xxh3_64(record),
                        count: if count.is_empty() { 1 } else { trailer(count) },
                    });
                }
            }
        })?;
        Ok(picks)
    }

    fn explain(&self, &Entry { position, seen, .. }: &Entry) -> Result<Fault> {
        let record = self.check.output.record(position)?;
        let key = self.check.key.show(&record);
        let text = match self.check.mode {
            Mode::Sort => {
                format!(
                    "the records with the key {key}, from record {position} on, are not in input order"
                )
            }
            _ if seen == 0 => format!("record {position} has the key {key}, which the input lacks"),
            Mode::Count if trailer(&record) != seen => format!(
                "record {position} counts the key {key} {} times, but the input has it {seen} times",
                trailer(&record)
            ),
            _ => format!("record {position} is not the input's first with the key {key}"),
        };
        Ok(Fault { position, text })
    }
}
