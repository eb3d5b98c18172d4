//! Where each part of a record goes in its row.
//!
//! A row is the normalised key, the residues of its floats if they compare by value, the record's
//! bytes that no key covers, the carries of its signed sums, and a count. For an argsort it is the
//! key and a position. The key of a shuffle is its lot.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::column::{Coding, Column, Number};
use super::key::uncovered;
use super::total::{CARRY_BYTES, Total};
use super::{Class, Field, Mode, Shape, Type};

/// A tally is a count or a position: a little-endian `u64` at the end of a row.
pub const TALLY_BYTES: usize = 8;

/// A lot is a big-endian `u64`.
pub const LOT_BYTES: usize = 8;

/// From this many values on, one loop over a field's values beats a pass for each.
const MANY_VALUES: usize = 8;

/// All that decides a row's bytes. Checkpoints store it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Definition {
    pub record_bytes: usize,
    pub fields: Vec<Field>,
    pub mode: Mode,
    /// Whether the key has floats whose zeros are equal, and whose NaNs are. Checkpoints that lack
    /// it ordered all floats by their bits.
    #[serde(default)]
    pub floats_by_value: bool,
    /// Single integers, which no field covers.
    #[serde(default)]
    pub sums: Vec<Field>,
    #[serde(default)]
    pub min_count: Option<u64>,
    /// Of a shuffle, which has no fields.
    #[serde(default)]
    pub seed: Option<u64>,
}

/// The shape of the rows, the columns that fill them, and their totals with the count first.
pub fn plan(definition: &Definition) -> (Shape, Vec<Column>, Vec<Total>) {
    let (fields, mode) = (&definition.fields, definition.mode);
    let keeps_records = mode != Mode::Argsort;
    let payload = match keeps_records {
        true => uncovered(definition.record_bytes, fields),
        false => Vec::new(),
    };
    let is_plain =
        matches!(fields[..], [only] if only.value_type.bytes() == definition.record_bytes);
    let coding = |field: &Field| match field.value_type {
        value if value.is_float() && definition.floats_by_value => Coding::Key,
        value if is_plain && is_widened(value) => Coding::Widened,
        _ => Coding::Rank,
    };
    let key_size = |field: &Field| match coding(field) {
        Coding::Widened => field.range().len().next_power_of_two(),
        _ => field.range().len(),
    };
    // Plain floats are sorted by value only as the bare words of another layout.
    let keeps_residues = keeps_records && !(is_plain && mode == Mode::Sort);
    let has_residue = |field: &&Field| keeps_residues && coding(field) == Coding::Key;

    let is_signed = |sum: &&Field| sum.value_type.class() == Class::Signed;

    let key_bytes = (definition.seed).map_or(fields.iter().map(key_size).sum(), |_| LOT_BYTES);
    let carry_bytes = definition.sums.iter().filter(is_signed).count() * CARRY_BYTES;
    let residue_bytes: usize = fields.iter().filter(has_residue).map(key_size).sum();
    let payload_bytes: usize = payload.iter().map(Range::len).sum();
    let tally_bytes = TALLY_BYTES * usize::from(matches!(mode, Mode::Count | Mode::Argsort));
    let shape = Shape {
        key_bytes,
        row_bytes: key_bytes + residue_bytes + payload_bytes + carry_bytes + tally_bytes,
    };

    let mut columns = Vec::new();
    let (mut key_end, mut end) = (0, key_bytes);
    for field in fields {
        for mut column in parts(field, coding(field), shape) {
            column.row_offset = match coding(field) {
                Coding::Rank if shape.is_word() => key_bytes - key_end - column.bytes,
                _ => key_end,
            };
            key_end += column.bytes;
            columns.push(column);
            if has_residue(&field) {
                column.number.as_mut().expect("it is a float").coding = Coding::Residue;
                column.row_offset = end;
                end += column.bytes;
                columns.push(column);
            }
        }
    }
    for range in payload {
        columns.push(Column {
            record_offset: range.start,
            row_offset: end,
            bytes: range.len(),
            descending: false,
            number: None,
        });
        end += range.len();
    }

    let mut carries = (end..).step_by(CARRY_BYTES);
    let sums = definition.sums.iter().map(|sum| {
        let holds =
            |it: &&Column| (it.record_offset..it.record_offset + it.bytes).contains(&sum.offset);
        let column = columns.iter().rfind(holds).expect("it is payload");
        Total {
            offset: column.row_offset + sum.offset - column.record_offset,
            value_type: sum.value_type,
            carries: is_signed(&sum).then(|| carries.next()).flatten(),
        }
    });
    let count = (mode == Mode::Count).then(|| Total::count(shape.row_bytes));
    let totals = count.into_iter().chain(sums).collect();
    (shape, columns, totals)
}

/// Plain integers such as `u48` become words, which sort several times as fast as other rows.
/// Their runs are no larger for it, since words are packed as differences.
fn is_widened(value: Type) -> bool {
    value.class() != Class::Bytes && matches!(value.bytes(), 3 | 5..8)
}

/// The columns of a field, most significant first, yet to be placed in the row.
fn parts(field: &Field, coding: Coding, shape: Shape) -> Vec<Column> {
    let value = field.value_type;
    let column = |record_offset, bytes, value_type: Option<Type>| Column {
        record_offset,
        row_offset: 0,
        bytes,
        descending: field.descending,
        number: value_type.map(|value_type| Number {
            value_type,
            big_endian_in_row: !shape.is_word(),
            coding,
        }),
    };
    let field_bytes = field.range().len();
    if value.class() == Class::Bytes && !shape.is_word() {
        return vec![column(field.offset, field_bytes, None)];
    }
    let is_one_loop = value.bytes().is_power_of_two()
        && !shape.is_word()
        && (field.count >= MANY_VALUES || field_bytes == shape.row_bytes);
    if is_one_loop || coding == Coding::Widened {
        return vec![column(field.offset, field_bytes, Some(value))];
    }
    let pieces = |start| {
        let place = move |(offset, piece): (usize, Type)| {
            column(start + offset, piece.bytes(), Some(piece))
        };
        value.pieces().map(place)
    };
    field.offsets().flat_map(pieces).collect()
}
