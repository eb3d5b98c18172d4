//! Checks `--sum` and `--min-count`, under which the output's records are not the input's.
//!
//! Each key of the input is added up, and those that reach the least count are hashed. The output's
//! records must give the same sum of hashes.

use std::ops::Range;

use foldhash::HashMap;
use qmsort::internals::cluster::Rank;
use qmsort::internals::record::{Class, Field};
use qmsort::{Mode, Result};
use xxhash_rust::xxh3::xxh3_64;

use crate::census::{self, Census};
use crate::check::{Check, Verdict};
use crate::code::hash;
use crate::key::Key;
use crate::records::{Records, hash_record, last_number};
use crate::scatter::Scatter;
use crate::scratch::{self, Block};
use crate::tally::{Fault, Tally};

/// Sums are compared modulo this prime, which unlike 2^64 shows one that has wrapped around.
const PRIME: u128 = (1 << 61) - 1;

pub struct Totals<'a> {
    check: &'a Check<'a>,
    fields: &'a [Field],
    sums: Key,
    record_bytes: usize,
    /// The words of a [`Group`] that can differ between records, and so are in an entry.
    varying: Vec<usize>,
}

/// A key, and what its records come to.
#[derive(Clone, Copy, Default)]
struct Group([u64; 6]);

impl Group {
    /// Two hashes of the key, which together tell it from every other.
    const KEY: [usize; 2] = [0, 1];
    /// The hash of its first record, without the fields that are summed.
    const FIRST: usize = 2;
    /// A blend of all sums, which adds up as they do.
    const BLEND: usize = 3;
    /// The low and the high half of the first sum.
    const LEADER: [usize; 2] = [4, 5];

    fn wide(self, [low, high]: [usize; 2]) -> u128 {
        u128::from(self.0[high]) << 64 | u128::from(self.0[low])
    }

    fn set_leader(&mut self, sum: u128) {
        let [low, high] = Self::LEADER;
        (self.0[low], self.0[high]) = (sum as u64, (sum >> 64) as u64);
    }

    fn add(&mut self, later: Self) {
        self.0[Self::BLEND] = (self.0[Self::BLEND] + later.0[Self::BLEND]) % PRIME as u64;
        self.set_leader(
            self.wide(Self::LEADER)
                .wrapping_add(later.wide(Self::LEADER)),
        );
    }
}

impl<'a> Totals<'a> {
    pub fn new(check: &'a Check<'a>) -> Self {
        let reading = check.reading;
        let (format, record_bytes) = (check.format, reading.layout.record_bytes());
        let has_leader = format.min_count.is_some() && format.mode != Mode::Count;
        let varies = [
            true,
            check.code.words > 1,
            !check.key.decides(record_bytes),
            !reading.sums.is_empty(),
            has_leader,
            has_leader,
        ];
        Self {
            check,
            fields: &reading.sums,
            sums: Key::new(&reading.sums, reading),
            record_bytes,
            varying: (0..varies.len()).filter(|&word| varies[word]).collect(),
        }
    }

    /// Checks an output whose keys rise.
    pub fn verify(&self, rank: &mut Rank) -> Result<Verdict> {
        let Check {
            input,
            output,
            means,
            ..
        } = self.check;
        let found = Tally::take(rank, output, |places| self.tally_output(places))?;
        let (None, Some(input)) = (&found.fault, input) else {
            return Ok(Verdict::unless(
                found.fault,
                "are in order, with no key twice",
            ));
        };
        Ok(
            match census::take(self, input.count, means, rank)?.sums == found.sums {
                true => Verdict::Right("are in order, and have the input's keys and totals"),
                false => Verdict::Wrong(
                    "it is in order, but its keys and totals are not the input's".to_owned(),
                ),
            },
        )
    }

    fn tally_output(&self, places: Range<u64>) -> Result<Tally> {
        let (mut tally, mut place) = (Tally::default(), places.start);
        self.each(&self.check.output, places, |record, group| {
            let count = if self.counts() {
                last_number(record)
            } else {
                0
            };
            match self.digest(group, count) {
                Some(digest) => tally.sums.add_total(digest),
                None if tally.fault.is_some() => {}
                None => {
                    let text = format!(
                        "record {place} ({}) is below --min-count",
                        self.check.key.show(record)
                    );
                    tally.note(Fault { place, text })
                }
            }
            place += 1;
            Ok(())
        })?;
        Ok(tally)
    }

    /// Calls `take` with each record at `positions`, and the group that it would be alone.
    fn each(
        &self,
        file: &Records,
        positions: Range<u64>,
        mut take: impl FnMut(&[u8], Group) -> Result<()>,
    ) -> Result<()> {
        let (code, mut masked) = (&self.check.code, vec![0; self.record_bytes]);
        file.visit(positions, |_, bytes| {
            code.encode(bytes, file.record_bytes, code.words, |records, keys| {
                let mut pairs = records
                    .chunks_exact(file.record_bytes)
                    .zip(keys.chunks_exact(code.words));
                pairs.try_for_each(|(record, key)| {
                    take(record, self.group_of(record, key, &mut masked))
                })
            })
        })
    }

    fn group_of(&self, record: &[u8], key: &[u64], masked: &mut [u8]) -> Group {
        let mut group = Group::default();
        for &word in &self.varying {
            let leader = || {
                self.sums
                    .integers(record)
                    .next()
                    .map_or(0, |(_, bits)| bits)
            };
            group.0[word] = match word {
                0 => hash(key),
                1 => xxh3_64(bytemuck::cast_slice(key)),
                Group::FIRST => {
                    masked.copy_from_slice(&record[..masked.len()]);
                    self.fields
                        .iter()
                        .for_each(|sum| masked[sum.range()].fill(0));
                    hash_record(masked)
                }
                Group::BLEND => self.sums.integers(record).fold(0, blend) as u64,
                4 => leader() as u64,
                _ => (leader() >> 64) as u64,
            };
        }
        group
    }

    /// The hash of a whole `group` of `count` records, unless the output leaves it out.
    fn digest(&self, group: Group, count: u64) -> Option<u64> {
        let leader = group.wide(Group::LEADER);
        let reaches = |least: u64| match self.fields.first() {
            _ if self.counts() => count >= least,
            Some(sum) if sum.value_type.class() == Class::Signed => leader as i128 >= least.into(),
            _ => leader >= least.into(),
        };
        let count = if self.counts() { count } else { 0 };
        (self.check.format.min_count.is_none_or(reaches)).then(|| hash(&[hash(&group.0), count]))
    }

    fn counts(&self) -> bool {
        self.check.format.mode == Mode::Count
    }
}

impl Census for Totals<'_> {
    /// A table is up to half empty, and has its old self beside it as it grows.
    const BYTES_PER_NUMBER: usize = 3 * size_of::<(u128, Group, u64)>();

    fn entry_words(&self) -> usize {
        self.varying.len()
    }

    fn deal(&self, positions: Range<u64>, scatter: &mut Scatter) -> Result<()> {
        const BATCH_WORDS: usize = 2 << 10;
        let (input, mut entries) = (self.check.input.as_ref().expect("it has one"), Vec::new());
        self.each(input, positions, |_, group| {
            entries.extend(self.varying.iter().map(|&word| group.0[word]));
            if entries.len() >= BATCH_WORDS {
                scatter.add(&entries)?;
                entries.clear();
            }
            Ok(())
        })?;
        scatter.add(&entries)
    }

    fn count(&self, pile: &[Block], _: u64) -> Result<Tally> {
        let mut groups = HashMap::<u128, (Group, u64)>::default();
        scratch::visit(pile, |entries| {
            for entry in entries.chunks_exact(self.varying.len()) {
                let mut group = Group::default();
                (self.varying.iter().zip(entry)).for_each(|(&word, &value)| group.0[word] = value);
                let add = |(sum, count): &mut (Group, u64)| {
                    sum.add(group);
                    *count += 1;
                };
                groups
                    .entry(group.wide(Group::KEY))
                    .and_modify(add)
                    .or_insert((group, 1));
            }
            Ok(())
        })?;
        let mut tally = Tally::default();
        let digests = groups
            .into_values()
            .filter_map(|(group, count)| self.digest(group, count));
        tally.sums.add_total(digests.fold(0, u64::wrapping_add));
        Ok(tally)
    }
}

/// Horner's rule, at a point that no data has reason to favour.
fn blend(so_far: u128, (is_negative, bits): (bool, u128)) -> u128 {
    const POINT: u128 = 0x1e37_79b9_7f4a_7c15;
    let residue = match is_negative {
        true => PRIME - bits.wrapping_neg() % PRIME,
        false => bits % PRIME,
    };
    (so_far * POINT + residue) % PRIME
}
