//! The layout and order options.

use serde::{Deserialize, Serialize};

use super::{Field, Key, Type};

/// How the inputs are read and ordered. With the inputs, it decides every byte of the output.
///
/// The default reads a `.npy` as its header says, and a file such as `ids.u32` as its extension does.
/// Any other is read as little-endian `i64`, or refused if it clearly holds something else.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Format {
    /// The type of plain values. A `.npy` must agree with it.
    pub value_type: Option<Type>,
    /// The size of a record, up to 64 KiB. It needs `keys`, and excludes `value_type`.
    pub record_bytes: Option<usize>,
    /// The sort key, most significant part first. For a `.npy`, none means all its fields
    /// or columns.
    pub keys: Vec<Key>,
    /// Reverses the order of keys. Equal keys keep their input order all the same.
    pub reverse: bool,
    /// What the output holds.
    pub mode: Mode,
    /// Copies this many bytes from the start of the one input to the output, unsorted.
    /// The rest is read as raw bytes, whatever it looks like.
    pub header_bytes: Option<u64>,
    /// Drops this many bytes from the start of each input.
    /// The rest is read as raw bytes, whatever it looks like.
    pub skip_bytes: Option<u64>,
    /// This many bytes at the end of each input are no records. The output keeps them with
    /// `header_bytes`, and else they are dropped.
    pub trailer_bytes: Option<u64>,
    /// The axis of a `.npy` that counts its records: 0 for rows, which is the default, or 1.
    pub axis: Option<usize>,
    /// Whether the inputs are the columns of one table: `.npy` files of one length, each named by
    /// its stem. The output is then a folder of such files.
    pub columns: bool,
    /// Integer fields that are summed over each key, under [`Mode::Unique`] or [`Mode::Count`].
    /// It needs `keys`. A total that does not fit its field is an error.
    pub sums: Vec<Key>,
    /// Keeps only the keys whose count, or else whose first sum, is at least this.
    pub min_count: Option<u64>,
    /// Puts the records in the random order that this seed decides. It excludes `keys`, but for
    /// one that names the table of an HDF5 file.
    pub shuffle: Option<u64>,
    /// Says that each input is in order already. One that is not is an error.
    pub merge: bool,
    /// Makes the output a folder of this many files, which divide no value of the first key.
    pub parts: Option<usize>,
}

/// What the output holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// Every record.
    #[default]
    Sort,
    /// The first record of each key.
    Unique,
    /// The first record of each key, followed by the key's count as a little-endian `u64`.
    Count,
    /// Each record's position in the input, as a little-endian `i64`.
    Argsort,
}

impl Mode {
    /// Whether equal keys become one row.
    pub(crate) fn reduces(self) -> bool {
        matches!(self, Self::Unique | Self::Count)
    }

    /// The option that asks for it.
    pub(super) fn option(self) -> Option<&'static str> {
        match self {
            Self::Sort => None,
            Self::Unique => Some("--unique"),
            Self::Count => Some("--count"),
            Self::Argsort => Some("--argsort"),
        }
    }
}

impl Format {
    /// The command-line options that spell it; empty for the default.
    pub fn arguments(&self) -> String {
        let mut words = Vec::new();
        words.extend(self.value_type.map(|name| format!("--type {name}")));
        words.extend(self.record_bytes.map(|n| format!("--record-size {n}")));
        words.extend(self.keys.iter().map(|key| format!("--key {}", quoted(key))));
        words.extend(self.reverse.then(|| "--reverse".to_owned()));
        words.extend(self.mode.option().map(str::to_owned));
        words.extend(self.header_bytes.map(|n| format!("--header {n}")));
        words.extend(self.skip_bytes.map(|n| format!("--skip {n}")));
        words.extend(self.trailer_bytes.map(|n| format!("--trailer {n}")));
        words.extend(self.axis.map(|n| format!("--axis {n}")));
        words.extend(self.columns.then(|| "--columns".to_owned()));
        words.extend(self.sums.iter().map(|sum| format!("--sum {}", quoted(sum))));
        words.extend(self.min_count.map(|n| format!("--min-count {n}")));
        words.extend(self.shuffle.map(|n| format!("--shuffle --seed {n}")));
        words.extend(self.merge.then(|| "--merge".to_owned()));
        words.extend(self.parts.map(|n| format!("--parts {n}")));
        words.join(" ")
    }

    /// Whether the options say what a raw file's records are.
    pub(super) fn is_typed(&self) -> bool {
        self.value_type.is_some() || self.record_bytes.is_some() || !self.keys.is_empty()
    }

    /// The bytes before each input's records, if the user has said. No input is then recognised.
    pub(super) fn raw_offset(&self) -> Option<u64> {
        self.header_bytes.or(self.skip_bytes)
    }

    /// Whether the user has said where the records lie.
    pub(super) fn is_framed(&self) -> bool {
        self.raw_offset().or(self.trailer_bytes).is_some()
    }

    /// Whether the output copies any bytes from around the input's records.
    pub(super) fn keeps_frame(&self) -> bool {
        self.header_bytes
            .is_some_and(|bytes| bytes > 0 || self.trailer_bytes > Some(0))
    }

    /// The option that gives [`Self::raw_offset`].
    pub(super) fn header_option(&self) -> &'static str {
        self.skip_bytes.map_or("--header", |_| "--skip")
    }

    /// What makes the output's records differ from those that a header may describe.
    pub(super) fn header_conflict(&self, input_count: usize) -> Option<&'static str> {
        self.mode
            .option()
            .or(self.parts.map(|_| "--parts"))
            .or((input_count > 1).then_some("several inputs"))
    }

    /// The type of a raw file's values, if it has no records.
    pub(super) fn plain_type(&self) -> Type {
        self.value_type.unwrap_or(Type::DEFAULT)
    }

    pub(super) fn raw_record_bytes(&self) -> usize {
        self.record_bytes.unwrap_or(self.plain_type().bytes())
    }

    /// A raw file's key, before `reverse`.
    pub(super) fn raw_fields(&self) -> impl Iterator<Item = Field> {
        let plain = self
            .record_bytes
            .is_none()
            .then(|| Field::ascending(0, self.plain_type()));
        self.keys.iter().filter_map(Key::field).chain(plain)
    }

    /// The keys in words, as in `0:u32, 8:f64:desc`.
    pub(super) fn describe_keys(&self) -> String {
        let keys: Vec<_> = self.keys.iter().map(ToString::to_string).collect();
        keys.join(", ")
    }
}

/// As a shell needs it: a field's name may hold anything.
fn quoted(key: &Key) -> String {
    let word = key.to_string();
    if word
        .chars()
        .all(|c| c.is_alphanumeric() || "_.:/".contains(c))
    {
        word
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}
