//! Which layout and order options go together.

use std::path::Path;

use super::{Form, Format, Key, MAX_RECORD_BYTES, Mode, npy};
use crate::error::{Error, Result};

/// Five digits number them.
const MAX_PARTS: usize = 100_000;

impl Format {
    /// Refuses what has no meaning, whatever the inputs hold.
    pub fn check(&self, input_count: usize) -> Result<()> {
        if input_count == 0 {
            return refuse("there is no input", "name at least one file");
        }
        self.check_record()?;
        self.check_axis()?;
        (self.keys.iter()).try_for_each(|key| self.check_field("--key", key))?;
        (self.sums.iter()).try_for_each(|sum| self.check_field("--sum", sum))?;
        self.check_totals()?;
        self.check_shuffle(self.record_bytes.is_none())?;
        self.check_parts()?;
        self.check_columns()?;
        self.check_header(input_count)
    }

    fn check_axis(&self) -> Result<()> {
        match self.axis {
            Some(axis @ 2..) => refuse(
                &format!("there is no --axis {axis}"),
                "pass --axis 0 to sort an array's rows, or --axis 1 to sort its columns",
            ),
            Some(_) if self.is_framed() => refuse(
                "--axis is for a .npy, and --header, --skip and --trailer are for raw files",
                "for a .npy, keep only --axis",
            ),
            _ => Ok(()),
        }
    }

    fn check_record(&self) -> Result<()> {
        // A column's number goes with the type of an array's elements.
        let is_column =
            |key: &Key| matches!(key, Key::Named { name, .. } if name.parse::<usize>().is_ok());
        if self.value_type.is_some()
            && (self.record_bytes.is_some() || !self.keys.iter().all(is_column))
        {
            return refuse(
                "--type is for plain values, and --record-size and --key are for records",
                "for records, drop --type and give each key's type, as in --key 0:u64",
            );
        }
        match self.record_bytes {
            Some(bytes) if !(1..=MAX_RECORD_BYTES).contains(&bytes) => refuse(
                &format!("a record cannot have {bytes} bytes"),
                &format!("pass a --record-size from 1 to {MAX_RECORD_BYTES}"),
            ),
            Some(bytes) if self.keys.is_empty() && self.shuffle.is_none() => refuse(
                "--record-size needs --key",
                &format!("pass --key OFFSET:TYPE; --key 0:bytes{bytes} compares whole records"),
            ),
            _ => Ok(()),
        }
    }

    fn check_field(&self, option: &str, key: &Key) -> Result<()> {
        match (key, self.record_bytes) {
            (Key::At { .. }, None) => refuse(
                &format!("{option} {key} needs --record-size"),
                "pass the size of a record in bytes; for plain values, pass --type instead",
            ),
            (
                Key::At {
                    offset, value_type, ..
                },
                Some(record_bytes),
            ) if offset.saturating_add(value_type.bytes()) > record_bytes => refuse(
                &format!(
                    "{option} {key} takes {} bytes from offset {offset}, outside a record of \
                     {record_bytes} bytes",
                    value_type.bytes()
                ),
                &format!("offsets count bytes from 0; correct {option} or --record-size"),
            ),
            (Key::Named { .. }, size) if size.is_some() || self.raw_offset().is_some() => refuse(
                &format!("{option} {key} is not OFFSET:TYPE, and raw records have no named fields"),
                &format!(
                    "write it as in {option} 0:u64; for a .npy's field, drop --record-size, \
                     --header and --skip"
                ),
            ),
            _ => Ok(()),
        }
    }

    fn check_totals(&self) -> Result<()> {
        let is_descending = |sum: &Key| matches!(sum, Key::At { descending, .. } | Key::Named { descending, .. } if *descending);
        match &self.sums[..] {
            [] if self.min_count.is_some() && self.mode != Mode::Count => refuse(
                "--min-count needs something to compare",
                "add --count, or --sum and the field that holds the counts",
            ),
            [] => Ok(()),
            _ if self.keys.is_empty() => refuse(
                "--sum needs --key",
                "name what the sums are grouped by, as in --key value --sum count",
            ),
            _ if !self.mode.reduces() => refuse(
                "--sum writes each key once, and so needs --unique or --count",
                "drop --argsort; in the library, set the mode",
            ),
            sums if sums.iter().any(is_descending) => {
                refuse("a sum has no order", "drop :desc from --sum")
            }
            _ => Ok(()),
        }
    }

    /// A key has a use only if it `may_name_table`.
    pub(super) fn check_shuffle(&self, may_name_table: bool) -> Result<()> {
        let conflict = (self.mode.option().filter(|_| self.mode.reduces()))
            .or((!self.keys.is_empty() && !may_name_table).then_some("--key"))
            .or(self.reverse.then_some("--reverse"))
            .or(self.merge.then_some("--merge"));
        match self.shuffle.and(conflict) {
            Some(option) => refuse(
                &format!("--shuffle orders by no key, and so cannot go with {option}"),
                "drop one of the two",
            ),
            None => Ok(()),
        }
    }

    fn check_parts(&self) -> Result<()> {
        match self.parts {
            Some(count) if !(1..=MAX_PARTS).contains(&count) => refuse(
                &format!("an output cannot have {count} parts"),
                &format!("pass --parts from 1 to {MAX_PARTS}"),
            ),
            _ => Ok(()),
        }
    }

    fn check_columns(&self) -> Result<()> {
        let conflict = (self.mode.option().filter(|_| self.mode != Mode::Unique))
            .or(self.parts.map(|_| "--parts"))
            .or(self.axis.map(|_| "--axis"))
            .or(self.value_type.map(|_| "--type"))
            .or(self.is_framed().then_some("--header, --skip or --trailer"));
        match conflict.filter(|_| self.columns) {
            Some(option) => refuse(
                &format!("--columns writes the inputs' own columns, and cannot go with {option}"),
                "drop one of the two; to count or argsort a key, name only its file",
            ),
            None => Ok(()),
        }
    }

    /// Whether a table of this `form` is written to `output` as one. If not, its records become a `.npy`.
    pub(super) fn scatters(&self, form: &Form, output: &Path) -> Result<bool> {
        let conflict = (self.mode.option().filter(|_| self.mode != Mode::Unique))
            .or(self.parts.map(|_| "--parts"))
            .or((output == "-").then_some("stdout"));
        match (form, conflict) {
            _ if self.merge => refuse(
                "--merge reads records that lie in one piece, and these are stored by column",
                "drop --merge: the result is the same",
            ),
            (Form::Snapshot { .. }, _) if npy::is_named(output) && self.parts.is_none() => {
                return Ok(false);
            }
            (Form::Snapshot { .. }, Some(option)) => refuse(
                &format!("an HDF5 file cannot be written with {option}"),
                "name one output that ends in .npy, which gets a field for each dataset",
            ),
            (Form::Folder, Some(_)) => refuse(
                "--columns writes a folder, and stdout is none",
                "name a folder",
            ),
            _ => Ok(()),
        }
        .map(|()| conflict.is_none())
    }

    fn check_header(&self, input_count: usize) -> Result<()> {
        if self.header_bytes.is_some() && self.skip_bytes.is_some() {
            return refuse(
                "--header and --skip both say where the records start",
                "pass --header to keep the bytes before them, or --skip to drop them",
            );
        }
        match (self.header_bytes, self.header_conflict(input_count)) {
            (Some(bytes), Some(conflict)) => refuse(
                &format!(
                    "--header cannot go with {conflict}: the header may describe the input's \
                     records, and the output's are different"
                ),
                &format!("to drop the header, pass --skip {bytes} in place of --header"),
            ),
            _ => Ok(()),
        }
    }
}

fn refuse(cause: &str, advice: &str) -> Result<()> {
    Err(Error::usage(cause).advise(advice))
}
