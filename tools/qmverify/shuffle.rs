//! Checks a shuffle: each record's place must be the rank of its position's lot.
//!
//! An entry is a lot, and the hash of what the output should hold for it.

use std::ops::Range;

use qmsort::internals::cluster::Rank;
use qmsort::internals::record::Lots;
use qmsort::{Error, Mode, Result};

use crate::census::{self, Census};
use crate::check::{Check, Verdict};
use crate::records::{Records, hash_record};
use crate::scatter::Scatter;
use crate::scratch::{self, Block};
use crate::tally::{Fault, Tally};

/// The entries that are made at a time.
const BATCH_LEN: usize = 1024;

struct Shuffle<'a> {
    check: &'a Check<'a>,
    input: &'a Records<'a>,
    lots: Lots,
}

impl Check<'_> {
    pub fn shuffle(&self, seed: u64, rank: &mut Rank) -> Result<Verdict> {
        let input = self.input.as_ref().ok_or_else(|| {
            Error::usage("a shuffle has no order of its own to check")
                .advise("name what was shuffled with --input")
        })?;
        let (check, lots) = (self, Lots::new(seed));
        let found = census::take(
            &Shuffle { check, input, lots },
            input.count,
            &self.means,
            rank,
        )?;
        Ok(Verdict::unless(
            found.fault,
            "are the input's, in the order that the seed gives",
        ))
    }
}

impl Census for Shuffle<'_> {
    const BYTES_PER_NUMBER: usize = 32;

    fn entry_words(&self) -> usize {
        2
    }

    fn deal(&self, positions: Range<u64>, scatter: &mut Scatter) -> Result<()> {
        let (record_bytes, mut entries) = (self.input.record_bytes, Vec::new());
        let entry = |(position, record): (u64, &[u8])| match self.check.format.mode {
            Mode::Argsort => [
                self.lots.draw(position),
                hash_record(&position.to_le_bytes()),
            ],
            _ => [self.lots.draw(position), hash_record(record)],
        };
        self.input.visit(positions, |start, bytes| {
            let mut batches = (start..)
                .step_by(BATCH_LEN)
                .zip(bytes.chunks(BATCH_LEN * record_bytes));
            batches.try_for_each(|(start, batch)| {
                entries.clear();
                entries.extend((start..).zip(batch.chunks_exact(record_bytes)).map(entry));
                scatter.add(entries.as_flattened())
            })
        })
    }

    fn count(&self, pile: &[Block], start: u64) -> Result<Tally> {
        let mut entries = Vec::<[u64; 2]>::with_capacity(scratch::size_bytes(pile) / 16);
        scratch::visit(pile, |words| {
            entries.extend_from_slice(words.as_chunks().0);
            Ok(())
        })?;
        entries.sort_unstable_by_key(|&[lot, _]| lot);
        let (output, mut tally) = (&self.check.output, Tally::default());
        output.visit(start..start + entries.len() as u64, |first, bytes| {
            let expected = &entries[(first - start) as usize..];
            let mut pairs = bytes.chunks_exact(output.record_bytes).zip(expected);
            if let Some(index) = pairs.position(|(record, &[_, hash])| hash_record(record) != hash)
            {
                let place = first + index as u64;
                let text = format!("record {place} is not the one that the seed puts there");
                tally.note(Fault { place, text });
            }
            Ok(())
        })?;
        Ok(tally)
    }
}
