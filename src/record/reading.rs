//! How the inputs are read: all that the stages know of their meaning.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::layout::is_plain_sort;
use super::{Field, Header, Layout, Table};

/// How the inputs are read. Equal readings of equal files give equal output.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reading {
    /// Records, rows and the mode.
    pub layout: Layout,
    /// The key as it was given, before the layout simplifies it. `reverse` is applied.
    pub fields: Vec<Field>,
    /// Its first value or string, which no part divides. A shuffle has none.
    pub first_key: Option<Field>,
    /// The integers that are summed.
    pub sums: Vec<Field>,
    /// Whether the inputs are `.npy` files.
    pub are_arrays: bool,
    /// Where each input's records lie, or would if they were not in a table.
    pub data: Vec<Range<u64>>,
    /// The columns, if the records must be gathered.
    pub table: Option<Table>,
    /// The records of all inputs.
    pub record_count: u64,
    /// What comes before the output's records, if they lie in one piece.
    pub header: Header,
    /// The bytes after the output's records, which are those after the first input's.
    pub trailer_bytes: u64,
    /// All this in words, as in `i64, little-endian`.
    pub description: String,
    /// Whether the type is only the default.
    pub assumed: bool,
    /// A line to show even under `--quiet`, if the type is the default and the data does not bear
    /// it out.
    pub doubt: Option<String>,
}

impl Reading {
    /// The table that the output is, if it is one.
    pub fn scattered(&self) -> Option<&Table> {
        self.table.as_ref().filter(|it| it.is_scattered)
    }

    /// Where the output's records start.
    pub fn header_bytes(&self) -> u64 {
        self.scattered()
            .map_or_else(|| self.header.len_bytes(), |_| 0)
    }

    /// Whether floats order by their bits: -0.0 before 0.0, and NaNs among themselves as unsigned
    /// integers. That holds for a plain sort of plain values. In any other, -0.0 equals 0.0 and all
    /// NaNs are equal.
    pub fn floats_by_bits(&self) -> bool {
        is_plain_sort(self.layout.record_bytes(), &self.fields, self.layout.mode())
    }
}
