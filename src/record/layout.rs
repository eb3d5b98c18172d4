//! Records to rows and back.
//!
//! Normalising loses nothing, so restoring is exact. [`row`] says what lies where.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::column::{Column, Direction, Strides};
use super::key::uncovered;
use super::row::{self, Definition, LOT_BYTES, TALLY_BYTES};
use super::simplify::simplify;
use super::total::CARRY_BYTES;
use super::{Class, Field, Format, Lots, MAX_RECORD_BYTES, Mode, Shape, Total, Type};
use crate::copy::with_constant;
use crate::error::{Error, Result};

/// Keys that overlap repeat bytes in the row. This allows a few numbers, and keeps a row about as
/// small as its record, which the bounds on memory and scratch space rest on.
const MAX_REPEATED_BYTES: usize = 32;

/// Every rank holds a few copies of a key's fields, which this keeps to about 1 MiB.
const MAX_FIELDS: usize = 4096;

/// Every column passes over the same records and rows, so both should stay in L1.
const TILE_BYTES: usize = 8 << 10;

/// Where a record's key lies, and what the output holds. Equal layouts sort alike.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Definition", into = "Definition")]
pub struct Layout {
    definition: Definition,
    shape: Shape,
    columns: Vec<Column>,
    totals: Vec<Total>,
}

impl Layout {
    /// `fields` and `sums` lie inside the record. Only a shuffle has no fields.
    pub(super) fn new(
        record_bytes: usize,
        fields: &[Field],
        sums: &[Field],
        format: &Format,
    ) -> Result<Self> {
        check_sums(record_bytes, fields, sums)?;
        let mode = format.mode;
        let by_value = !is_plain_sort(record_bytes, fields, mode);
        let fields = simplify(record_bytes, fields, by_value);
        if fields.len() > MAX_FIELDS {
            let count = fields.len();
            return Err(Error::failed(format!(
                "the key has {count} fields, and {MAX_FIELDS} is the most"
            ))
            .advise("name the fields that decide the order with --key"));
        }
        let covered_bytes = record_bytes - total_bytes(uncovered(record_bytes, &fields));
        let repeated_bytes = total_bytes(fields.iter().map(Field::range)) - covered_bytes;
        if repeated_bytes > MAX_REPEATED_BYTES {
            return Err(Error::usage(format!(
                "the keys overlap by {repeated_bytes} bytes, and {MAX_REPEATED_BYTES} is the most"
            ))
            .advise("shorten the later keys: bytes that an earlier key covers break no tie"));
        }
        Ok(Self::of(Definition {
            record_bytes,
            floats_by_value: by_value && fields.iter().any(|field| field.value_type.is_float()),
            fields,
            mode,
            sums: sums.to_vec(),
            min_count: format.min_count,
            seed: format.shuffle,
        }))
    }

    /// The size of an input record.
    pub fn record_bytes(&self) -> usize {
        self.definition.record_bytes
    }

    /// The size of an output record.
    pub fn output_record_bytes(&self) -> usize {
        match self.mode() {
            Mode::Sort | Mode::Unique => self.record_bytes(),
            Mode::Count => self.record_bytes() + TALLY_BYTES,
            Mode::Argsort => TALLY_BYTES,
        }
    }

    /// What the output holds.
    pub fn mode(&self) -> Mode {
        self.definition.mode
    }

    /// What is summed over each key: its count if it has one, and then the fields of `--sum`.
    pub fn totals(&self) -> &[Total] {
        &self.totals
    }

    /// What the first total of a key must reach.
    pub fn min_count(&self) -> Option<u64> {
        self.definition.min_count
    }

    /// Whether a key is to be judged once its totals are complete.
    pub fn sifts(&self) -> bool {
        self.min_count().is_some() || self.totals.iter().any(|it| it.carries.is_some())
    }

    /// Whether a row depends on its record's position.
    pub fn needs_positions(&self) -> bool {
        self.mode() == Mode::Argsort || self.definition.seed.is_some()
    }

    /// The bytes of a row's key that its `first` field decides. A lot is never divided.
    pub fn deciding_bytes(&self, first: Option<Field>) -> Range<usize> {
        let key_bytes = self.shape.key_bytes;
        let first_bytes = first.map(|field| field.range().len());
        let len = (first_bytes.filter(|&len| len < self.record_bytes())).unwrap_or(key_bytes);
        match self.shape.is_word() {
            true => key_bytes - len..key_bytes,
            false => 0..len,
        }
    }

    /// A record that has this `key` of a row, and zeros elsewhere.
    pub fn record_of(&self, key: &[u8]) -> Vec<u8> {
        let (mut record, (source, target)) = (
            vec![0; self.record_bytes()],
            (key.len(), self.record_bytes()),
        );
        for column in self.columns.iter().filter(|it| it.row_offset < source) {
            column.apply(
                Direction::Restore,
                key,
                &mut record,
                Strides { source, target },
            );
        }
        record
    }

    /// If this layout keeps a row for each key, and its rows are words but for a count or the
    /// residue of a plain float, the layout of those bare words.
    pub fn bare_words(&self) -> Option<Self> {
        let words = Self::of(Definition {
            mode: Mode::Sort,
            min_count: None,
            ..self.definition.clone()
        });
        (self.mode().reduces() && words.shape.is_word() && !self.shape.is_word()).then_some(words)
    }

    /// For a layout with [bare words](Self::bare_words), a record of each key that unlike records
    /// have: a zero and a NaN, if they are floats.
    pub fn ambiguous_records(&self) -> Vec<Vec<u8>> {
        let records = [0, 0xff].map(|byte| vec![byte; self.record_bytes()]);
        match self.definition.floats_by_value {
            true => records.into(),
            false => Vec::new(),
        }
    }

    /// Whether an earlier release stored `old` for the same options, and made other rows of them.
    pub fn supersedes(&self, old: &Self) -> bool {
        let new = &self.definition;
        let by_bits = Definition {
            fields: simplify(new.record_bytes, &new.fields, false),
            floats_by_value: false,
            ..new.clone()
        };
        new.floats_by_value && old.definition == by_bits
    }

    /// The size of a row and of its key.
    pub fn shape(&self) -> Shape {
        self.shape
    }

    /// Turns whole records into as many rows. `first_position` is the first one's in the input.
    pub fn normalise(&self, records: &[u8], first_position: u64, rows: &mut [u8]) {
        let (strides, tile_count) = self.tiling(self.record_bytes(), self.shape.row_bytes);
        assert_eq!(records.len() / strides.source * strides.target, rows.len());
        let tiles = records
            .chunks(tile_count * strides.source)
            .zip(rows.chunks_mut(tile_count * strides.target));
        for ((records, rows), position) in tiles.zip((first_position..).step_by(tile_count)) {
            self.apply(Direction::Normalise, records, rows, strides);
            if let Some(lots) = self.definition.seed.map(Lots::new) {
                for (row, position) in rows.chunks_exact_mut(strides.target).zip(position..) {
                    row[..LOT_BYTES].copy_from_slice(&lots.draw(position).to_be_bytes());
                }
            }
            for at in self.totals.iter().filter_map(|total| total.carries) {
                (rows.chunks_exact_mut(strides.target))
                    .for_each(|row| row[at..][..CARRY_BYTES].fill(0));
            }
            match self.mode() {
                Mode::Sort | Mode::Unique => {}
                Mode::Count => write_tallies(rows, strides.target, std::iter::repeat(1)),
                Mode::Argsort => write_tallies(rows, strides.target, position..),
            }
        }
    }

    /// The rows of a few `records`, to be compared.
    pub fn rows_of(&self, records: &[u8]) -> Vec<u8> {
        let mut rows = vec![0; records.len() / self.record_bytes() * self.shape.row_bytes];
        self.normalise(records, 0, &mut rows);
        rows
    }

    /// Turns whole rows into as many output records.
    pub fn restore(&self, rows: &[u8], output: &mut [u8]) {
        let (strides, tile_count) = self.tiling(self.shape.row_bytes, self.output_record_bytes());
        assert_eq!(rows.len() / strides.source * strides.target, output.len());
        let tiles = rows
            .chunks(tile_count * strides.source)
            .zip(output.chunks_mut(tile_count * strides.target));
        for (rows, output) in tiles {
            if self.mode() != Mode::Argsort {
                self.apply(Direction::Restore, rows, output, strides);
            }
            if matches!(self.mode(), Mode::Count | Mode::Argsort) {
                copy_tallies(rows, output, strides);
            }
        }
    }

    /// Moves every column of a tile. One copy of it all is quicker than one for each column that stays.
    fn apply(&self, direction: Direction, source: &[u8], target: &mut [u8], strides: Strides) {
        let copies = strides.source == strides.target && self.columns.iter().any(Column::stays);
        if copies {
            target.copy_from_slice(source);
        }
        for column in self
            .columns
            .iter()
            .filter(|column| !(copies && column.stays()))
        {
            column.apply(direction, source, target, strides);
        }
    }

    /// The strides, and the records in a tile.
    fn tiling(&self, source: usize, target: usize) -> (Strides, usize) {
        let tile_count = TILE_BYTES.div_ceil(source.max(target));
        (Strides { source, target }, tile_count)
    }
}

fn copy_tallies(rows: &[u8], output: &mut [u8], Strides { source, target }: Strides) {
    let read = |row: &[u8]| u64::from_le_bytes(*row.last_chunk().expect("the row has a tally"));
    with_constant!(source in [12, 16] => with_constant!(target in [8] => {
        write_tallies(output, target, rows.chunks_exact(source).map(read));
    }));
}

#[inline(always)]
fn write_tallies(items: &mut [u8], item_bytes: usize, tallies: impl Iterator<Item = u64>) {
    for (item, tally) in items.chunks_exact_mut(item_bytes).zip(tallies) {
        *item.last_chunk_mut().expect("the item has a tally") = tally.to_le_bytes();
    }
}

impl TryFrom<Definition> for Layout {
    type Error = &'static str;

    fn try_from(definition: Definition) -> Result<Self, Self::Error> {
        let Definition {
            record_bytes,
            fields,
            sums,
            seed,
            ..
        } = &definition;
        let fits = |field: &Field| {
            let value = field.value_type;
            let room_bytes = record_bytes.saturating_sub(field.offset);
            Type::new(value.class(), value.bytes(), value.is_big_endian()) == Some(value)
                && (1..=room_bytes / value.bytes()).contains(&field.count)
        };
        let is_sound = (1..=MAX_RECORD_BYTES).contains(record_bytes)
            && fields.is_empty() == seed.is_some()
            && fields.iter().chain(sums).all(fits)
            && (sums.is_empty() || definition.mode.reduces())
            && check_sums(*record_bytes, fields, sums).is_ok();
        is_sound
            .then(|| Self::of(definition))
            .ok_or("a key lies outside its record")
    }
}

impl Layout {
    fn of(definition: Definition) -> Self {
        let (shape, columns, totals) = row::plan(&definition);
        Self {
            definition,
            shape,
            columns,
            totals,
        }
    }
}

impl From<Layout> for Definition {
    fn from(layout: Layout) -> Self {
        layout.definition
    }
}

/// Whether every record is kept, and is one value. Nobody can then tell in what order equal values
/// came, so floats may be ordered by their bits, which is quicker.
pub fn is_plain_sort(record_bytes: usize, fields: &[Field], mode: Mode) -> bool {
    mode == Mode::Sort && matches!(fields, [field] if field.value_type.bytes() == record_bytes)
}

fn check_sums(record_bytes: usize, fields: &[Field], sums: &[Field]) -> Result<()> {
    let free_bytes = |fields: &[Field]| total_bytes(uncovered(record_bytes, fields));
    let is_integer = |it: &&Field| matches!(it.value_type.class(), Class::Signed | Class::Unsigned);
    if let Some(Field { value_type, .. }) = sums.iter().find(|it| !is_integer(it)) {
        let cause = format!("--sum is for integers, and its field is {value_type}");
        return Err(Error::usage(cause).advise("name a field of integers"));
    }
    let summed_bytes = total_bytes(sums.iter().map(Field::range));
    (free_bytes(fields) == free_bytes(&[fields, sums].concat()) + summed_bytes).ok_or_else(|| {
        Error::usage("a field of --sum overlaps a key, or another sum")
            .advise("name each field once, with either --key or --sum")
    })
}

fn total_bytes(ranges: impl IntoIterator<Item = Range<usize>>) -> usize {
    ranges.into_iter().map(|range| range.len()).sum()
}
