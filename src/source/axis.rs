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
    /// Those of the streams, in order.
    slots: Vec<Slot>,
}

/// What is known of a stream.
struct Slot {
    input: usize,
    record_count: u64,
    /// Whether those are all.
    is_whole: bool,
    /// The positions without a known record, in this slot and in all before.
    unused: u64,
}

impl Axis {
    /// The positions that a stream has, among `input_count` inputs. Their bytes fit 62 bits.
    pub fn slot_len(input_count: usize, record_bytes: usize) -> u64 {
        (1 << 62) / input_count as u64 / record_bytes as u64
    }

    /// Takes the records in each input, unless it is a stream.
    pub(super) fn new(
        counts: impl ExactSizeIterator<Item = Option<u64>>,
        record_bytes: usize,
    ) -> Self {
        let slot_len = Self::slot_len(counts.len(), record_bytes);
        let (mut ends, mut slots) = (Vec::with_capacity(counts.len()), Vec::new());
        for (input, count) in counts.enumerate() {
            ends.push(ends.last().unwrap_or(&0) + count.unwrap_or(slot_len));
            slots.extend(count.is_none().then_some(Slot {
                input,
                record_count: 0,
                is_whole: false,
                unused: 0,
            }));
        }
        let mut axis = Self { ends, slots };
        axis.learn(&[]);
        axis
    }

    /// Notes the lengths that `chunks` of streams have found.
    pub(super) fn learn(&mut self, chunks: &[Chunk]) {
        for chunk in chunks {
            let input = self.input_at(chunk.input.start);
            if let (Some(streamed), Ok(at)) = (&chunk.streamed, self.find_slot(input)) {
                let (all, slot) = (self.positions(input), &mut self.slots[at]);
                slot.record_count =
                    (chunk.input.start - all.start + streamed.record_count).max(slot.record_count);
                slot.is_whole |= chunk.input.end == all.end;
            }
        }
        let mut unused = 0;
        for at in 0..self.slots.len() {
            let all = self.positions(self.slots[at].input);
            unused += (all.end - all.start).saturating_sub(self.slots[at].record_count);
            self.slots[at].unused = unused;
        }
    }

    /// The place of the slot of `input`, or else that of the next one.
    fn find_slot(&self, input: usize) -> Result<usize, usize> {
        self.slots.binary_search_by_key(&input, |it| it.input)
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
        match self.find_slot(input).map(|at| &self.slots[at]) {
            Ok(slot) => slot.is_whole.then_some(slot.record_count),
            Err(_) => Some(self.positions(input).end - self.positions(input).start),
        }
    }

    /// The records before `position`, as far as they are known.
    pub fn records_before(&self, position: u64) -> u64 {
        let input = self.input_at(position);
        let (at, end) = match (self.find_slot(input), self.positions(input)) {
            (Ok(at), all) => (at, all.start + self.slots[at].record_count),
            (Err(at), all) => (at, all.end),
        };
        position.min(end)
            - at.checked_sub(1)
                .map_or(0, |before| self.slots[before].unused)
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
