//! The positions of the inputs' records.
//!
//! Nobody knows beforehand how many a stream has, so it gets a *slot* that is longer than any. Its
//! last chunk takes the rest of the slot, and so chunks and runs still cover the axis without gaps.

use std::ops::Range;

use super::Chunk;

/// Which positions each input has.
pub struct Axis {
    /// The position after each.
    ends: Vec<u64>,
    /// The records that each is known to have, and whether those are all.
    counts: Vec<(u64, bool)>,
    /// The records before each, as far as they are known.
    firsts: Vec<u64>,
}

impl Axis {
    /// The positions that a stream has, among `input_count` inputs. Their bytes fit 62 bits.
    pub fn slot_len(input_count: usize, record_bytes: usize) -> u64 {
        (1 << 62) / input_count as u64 / record_bytes as u64
    }

    /// Takes the records in each input, unless it is a stream.
    pub(super) fn new(counts: Vec<Option<u64>>, record_bytes: usize) -> Self {
        let slot_len = Self::slot_len(counts.len(), record_bytes);
        let lens = counts.iter().map(|count| count.unwrap_or(slot_len));
        let mut axis = Self {
            ends: totals(lens).skip(1).collect(),
            counts: counts
                .iter()
                .map(|it| (it.unwrap_or(0), it.is_some()))
                .collect(),
            firsts: Vec::new(),
        };
        axis.learn(&[]);
        axis
    }

    /// Notes the lengths that `chunks` of streams have found.
    pub(super) fn learn(&mut self, chunks: &[Chunk]) {
        for (chunk, streamed) in chunks
            .iter()
            .flat_map(|it| Some((it, it.streamed.as_ref()?)))
        {
            let input = self.input_at(chunk.input.start);
            let (slot, (count, is_whole)) = (self.positions(input), &mut self.counts[input]);
            *count = (chunk.input.start - slot.start + streamed.record_count).max(*count);
            *is_whole |= chunk.input.end == slot.end;
        }
        self.firsts = totals(self.counts.iter().map(|it| it.0)).collect();
    }

    /// All positions.
    pub fn all(&self) -> Range<u64> {
        0..self.ends[self.ends.len() - 1]
    }

    /// Those of one input.
    pub fn positions(&self, input: usize) -> Range<u64> {
        input.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[input]
    }

    /// The input that has `position`, or else the last.
    pub fn input_at(&self, position: u64) -> usize {
        (self.ends.partition_point(|&end| end <= position)).min(self.ends.len() - 1)
    }

    /// The records in `input`, if they are known.
    pub fn count(&self, input: usize) -> Option<u64> {
        let (count, is_whole) = self.counts[input];
        is_whole.then_some(count)
    }

    /// The records before `position`, as far as they are known.
    pub fn records_before(&self, position: u64) -> u64 {
        let input = self.input_at(position);
        self.firsts[input]
            + self.counts[input]
                .0
                .min(position - self.positions(input).start)
    }

    /// The parts of `range` that lie in each input, with its number.
    pub fn pieces(&self, range: Range<u64>) -> impl Iterator<Item = (usize, Range<u64>)> {
        let inputs =
            (self.input_at(range.start)..self.ends.len()).map(|it| (it, self.positions(it)));
        (inputs.take_while(move |(_, all)| all.start < range.end))
            .map(move |(input, all)| (input, all.start.max(range.start)..all.end.min(range.end)))
            .filter(|(_, piece)| !piece.is_empty())
    }
}

/// 0, and then the sum so far after each of `lens`.
fn totals(lens: impl Iterator<Item = u64>) -> impl Iterator<Item = u64> {
    [0].into_iter().chain(lens).scan(0, |sum, len| {
        *sum += len;
        Some(*sum)
    })
}
