//! Keys as the user names them, and the fields of a record that they come to mean.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::Type;
use crate::error::{Error, Result};

/// One part of the sort key, parsed from `OFFSET:TYPE[:desc]` or `NAME[:desc]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Key {
    /// A value at a fixed place in each record.
    At {
        /// Bytes from the record's start, at any alignment.
        offset: usize,
        /// What lies there.
        value_type: Type,
        /// Whether the largest comes first.
        descending: bool,
    },
    /// A field of a structured `.npy`, a column of one of several dimensions, or a table's column.
    Named {
        /// The field's name, the column's number from 0, or a dataset's path. `outer.inner` is a
        /// nested field, and `name[2]` an element of each row.
        name: String,
        /// Whether the largest comes first.
        descending: bool,
    },
}

/// Values of one type, side by side in a record, that compare one after the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Field {
    /// Bytes from the record's start.
    pub offset: usize,
    /// The type of each value.
    pub value_type: Type,
    /// 1, but for a `.npy`'s subarrays and Unicode strings.
    pub count: usize,
    /// Whether the largest comes first.
    pub descending: bool,
}

impl Key {
    /// The field that it names, unless only a `.npy` can say.
    pub(super) fn field(&self) -> Option<Field> {
        match *self {
            Self::At {
                offset,
                value_type,
                descending,
            } => Some(Field::ascending(offset, value_type).reversed_if(descending)),
            Self::Named { .. } => None,
        }
    }
}

impl Field {
    pub(super) fn ascending(offset: usize, value_type: Type) -> Self {
        Self {
            offset,
            value_type,
            count: 1,
            descending: false,
        }
    }

    pub(super) fn reversed_if(mut self, reverse: bool) -> Self {
        self.descending ^= reverse;
        self
    }

    /// Its bytes in the record.
    pub fn range(&self) -> Range<usize> {
        self.offset..self.offset + self.count * self.value_type.bytes()
    }

    /// Each value on its own.
    pub(super) fn values(&self) -> impl Iterator<Item = Self> {
        self.offsets()
            .map(|offset| Self::ascending(offset, self.value_type))
    }

    /// Where each value starts.
    pub fn offsets(&self) -> impl Iterator<Item = usize> + use<> {
        self.range().step_by(self.value_type.bytes())
    }
}

/// The stretches of a record that no field covers, in order.
pub fn uncovered(record_bytes: usize, fields: &[Field]) -> Vec<Range<usize>> {
    let mut covered: Vec<_> = fields.iter().map(Field::range).collect();
    covered.push(record_bytes..record_bytes);
    covered.sort_by_key(|range| range.start);
    let mut gaps = Vec::new();
    let mut end = 0;
    for range in covered {
        if end < range.start {
            gaps.push(end..range.start);
        }
        end = end.max(range.end);
    }
    gaps
}

impl FromStr for Key {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (place, descending) = split_direction(text);
        let malformed = || {
            Error::usage(format!("'{text}' is not a key")).advise(
                "write OFFSET:TYPE[:desc], as in 8:f64:desc, or NAME[:desc] for a .npy's field or column",
            )
        };
        let is_number = |part: &str| part.parse::<i128>().is_ok();
        match place.split_once(':') {
            Some((offset, name)) if is_number(offset) && !name.contains(':') => Ok(Self::At {
                offset: offset.parse().map_err(|_| malformed())?,
                value_type: name.parse()?,
                descending,
            }),
            _ if place.is_empty() || (place.contains(':') && place.split(':').any(is_number)) => {
                Err(malformed())
            }
            _ => Ok(Self::Named {
                name: place.to_owned(),
                descending,
            }),
        }
    }
}

fn split_direction(text: &str) -> (&str, bool) {
    let (place, last) = text.rsplit_once(':').unwrap_or((text, ""));
    match last.to_ascii_lowercase().as_str() {
        "desc" | "descending" => (place, true),
        "asc" | "ascending" => (place, false),
        _ => (text, false),
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::At {
                offset, value_type, ..
            } => write!(f, "{offset}:{value_type}")?,
            Self::Named { name, .. } => f.write_str(name)?,
        }
        let (Self::At { descending, .. } | Self::Named { descending, .. }) = self;
        f.write_str(if *descending { ":desc" } else { "" })
    }
}
