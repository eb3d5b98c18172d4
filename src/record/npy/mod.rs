//! numpy's `.npy` files, versions 1 to 3: the header's frame, read and written.

mod array;
mod dtype;
mod literal;
mod rows;

use std::collections::HashSet;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::key::uncovered;
use super::probe::Probe;
use super::{Field, Mode, Type};
use crate::error::{Error, Result};
pub use array::Array;
pub use literal::Literal;
use rows::Rows;

const MAGIC: &[u8] = b"\x93NUMPY";

/// numpy starts the data at a multiple of this.
const ALIGNMENT_BYTES: usize = 64;

/// numpy leaves room for this many digits, so that a header's size does not depend on its count.
const COUNT_DIGITS: usize = 21;

/// Room for 10,000 named fields. Parsed, a header takes up to 16 times as much, and then a copy.
const MAX_TEXT_BYTES: u64 = 256 << 10;

/// The header of a `.npy`, but for the number of its records.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Npy {
    /// The dtype, as a Python literal.
    descr: String,
    rows: Rows,
}

impl Npy {
    /// The header of what `mode` makes of such an array.
    fn new(descr: Literal, rows: Rows, mode: Mode) -> Self {
        let (descr, rows) = match mode {
            Mode::Sort | Mode::Unique => (descr, rows),
            Mode::Count => (with_count(descr, &rows.shape), Rows::default()),
            Mode::Argsort => (Literal::text("<i8"), Rows::default()),
        };
        let descr = descr.to_string();
        Self { descr, rows }
    }

    /// The header of what `mode` makes of plain values.
    pub(super) fn of_values(value_type: Type, mode: Mode) -> Self {
        Self::new(dtype::descr_of(value_type), Rows::default(), mode)
    }

    /// The same for records, whose fields are `key0`, `key1` and so on, `sum0` and so on, and
    /// `payload0` and so on between them; unless the keys overlap.
    pub(super) fn of_records(
        record_bytes: usize,
        keys: &[Field],
        sums: &[Field],
        mode: Mode,
    ) -> Option<Self> {
        let entry = |name, descr| Literal::Tuple(vec![Literal::Text(name), descr]);
        let mut entries = Vec::new();
        for (stem, fields) in [("key", keys), ("sum", sums)] {
            for (index, field) in fields.iter().enumerate() {
                let descr = dtype::descr_of(field.value_type);
                entries.push((field.range(), entry(format!("{stem}{index}"), descr)));
            }
        }
        let gaps = uncovered(record_bytes, &[keys, sums].concat());
        for (index, gap) in gaps.into_iter().enumerate() {
            let descr = Literal::Text(format!("|V{}", gap.len()));
            entries.push((gap, entry(format!("{}{index}", dtype::PAYLOAD), descr)));
        }
        entries.sort_by_key(|(range, _)| range.start);
        let (ranges, entries): (Vec<_>, _) = entries.into_iter().unzip();
        let overlap = ranges.windows(2).any(|pair| pair[0].end > pair[1].start);
        (!overlap || mode == Mode::Argsort)
            .then(|| Self::new(Literal::List(entries), Rows::default(), mode))
    }

    /// The header of a column whose cells have this `shape`.
    pub(super) fn of_cells(descr: &Literal, shape: Vec<u64>) -> Self {
        let rows = Rows {
            shape,
            are_columns: false,
        };
        Self::new(descr.clone(), rows, Mode::Sort)
    }

    /// Where each element lies in its record, in the order of an array that is stored across them.
    pub(super) fn elements_in_stored_order(&self) -> Vec<usize> {
        self.rows.shape.iter().fold(vec![0], |places, &length| {
            let with = |index| places.iter().map(move |it| it * length as usize + index);
            (0..length as usize).flat_map(with).collect()
        })
    }

    /// The dtype as the header spells it, such as `'<u4'`.
    pub fn descr(&self) -> &str {
        &self.descr
    }

    /// The header as numpy would write it. Its size is the same for every count.
    pub fn render(&self, record_count: u64) -> Vec<u8> {
        self.render_as(record_count, false)
    }

    /// The same for an array that `is_by_element`: stored across its records.
    pub(super) fn render_as(&self, record_count: u64, is_by_element: bool) -> Vec<u8> {
        let room = " ".repeat(COUNT_DIGITS - record_count.to_string().len());
        let is_fortran = self.rows.are_columns != is_by_element && self.rows.element_count() > 1;
        let text = format!(
            "{{'descr': {}, 'fortran_order': {}, 'shape': {}, }}{room}",
            self.descr,
            Literal::Bool(is_fortran),
            self.rows.array_shape(record_count)
        );
        let latin1: Option<Vec<u8>> = text.chars().map(|c| c.try_into().ok()).collect();
        match latin1 {
            Some(text) => frame(1, &text).or_else(|| frame(2, &text)),
            None => frame(3, text.as_bytes()),
        }
        .expect("a header that was read is far below 4 GiB")
    }
}

/// The `descr` of records with a count after each. Values and rows become the field `value`.
fn with_count(descr: Literal, row_shape: &[u64]) -> Literal {
    let mut entries = match (descr, row_shape) {
        (Literal::List(entries), []) => entries,
        (descr, shape) => vec![Literal::entry("value", descr, shape)],
    };
    // numpy refuses two fields of one name.
    let names: HashSet<_> = entries
        .iter()
        .filter_map(|entry| Some(dtype::parse_entry(entry)?.0))
        .collect();
    let mut name = "count".to_owned();
    while names.contains(name.as_str()) {
        name.push('_');
    }
    entries.push(Literal::Tuple(vec![
        Literal::Text(name),
        Literal::text("<u8"),
    ]));
    Literal::List(entries)
}

/// The `descr` and the shape of a row that give `counts` [`with_count`]. A lone field `value` is
/// taken for values or rows if `plain`.
fn counted_in(counts: &Literal, plain: bool) -> Option<(Literal, Vec<u64>)> {
    let Literal::List(entries) = counts else {
        return None;
    };
    let (_, entries) = entries.split_last()?;
    let value = entries
        .first()
        .filter(|_| plain)
        .and_then(dtype::parse_entry);
    let value = value.map(|(_, descr, shape)| (descr.clone(), shape));
    let records = (Literal::List(entries.to_vec()), Vec::new());
    (value.into_iter().chain([records]))
        .find(|(descr, shape)| with_count(descr.clone(), shape) == *counts)
}

/// Whether the path ends in `.npy`.
pub fn is_named(path: &Path) -> bool {
    path.extension().is_some_and(|end| end == "npy")
}

/// Whether a file that starts with `head` is a `.npy`.
pub fn has_magic(head: &[u8]) -> bool {
    head.starts_with(MAGIC)
}

/// The header's text, and where the data starts.
fn unframe(probe: &mut Probe) -> Result<(String, u64)> {
    let version = match *take(probe, MAGIC.len() as u64, 2)? {
        [version @ 1..=3, 0] => version,
        _ => return Err(damaged(probe, "its version is not 1.0, 2.0 or 3.0")),
    };
    let length_start = MAGIC.len() as u64 + 2;
    let length = take(probe, length_start, length_bytes(version) as u64)?;
    let text_start = length_start + length.len() as u64;
    let text_bytes = length.iter().rfold(0, |n, &byte| n << 8 | u64::from(byte));
    if text_bytes > MAX_TEXT_BYTES {
        return Err(Error::failed(format!(
            "the .npy header of {} has {text_bytes} bytes, and {MAX_TEXT_BYTES} is the most",
            probe.path.display()
        ))
        .advise("save it with fewer fields, or copy it again if it is damaged"));
    }
    let text = take(probe, text_start, text_bytes)?;
    let text = match version {
        3 => String::from_utf8(text).map_err(|_| damaged(probe, "its header is not UTF-8"))?,
        _ => text.into_iter().map(char::from).collect(),
    };
    Ok((text, text_start + text_bytes))
}

fn take(probe: &mut Probe, start: u64, bytes: u64) -> Result<Vec<u8>> {
    if start + bytes > probe.size {
        return Err(damaged(probe, "it is cut short inside its header"));
    }
    probe.read(start..start + bytes)
}

fn damaged(probe: &Probe, cause: &str) -> Error {
    Error::failed(format!(
        "{} starts as a .npy, but {cause}",
        probe.path.display()
    ))
    .advise("copy or save it again")
}

/// The size of the field that gives the length of the text.
fn length_bytes(version: u8) -> usize {
    if version == 1 { 2 } else { 4 }
}

/// Wraps the text, unless it is too long for this version.
fn frame(version: u8, text: &[u8]) -> Option<Vec<u8>> {
    let text_start = MAGIC.len() + 2 + length_bytes(version);
    let total_bytes = (text_start + text.len() + 2).next_multiple_of(ALIGNMENT_BYTES);
    let length = ((total_bytes - text_start) as u64).to_le_bytes();
    let (length, excess) = length.split_at(length_bytes(version));
    let mut header = [MAGIC, &[version, 0], length, text].concat();
    header.resize(total_bytes - 1, b' ');
    header.push(b'\n');
    excess.iter().all(|&byte| byte == 0).then_some(header)
}
