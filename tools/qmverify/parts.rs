//! Checks a folder of parts: where they meet, and what its listing says of them.

use std::path::{Path, PathBuf};

use qmsort::internals::checkpoint::{LISTING, part_name};
use qmsort::internals::cluster::piece;
use qmsort::internals::error::Context;
use qmsort::{Format, Mode, Result};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::check::Check;
use crate::key::Key;
use crate::records::{around, last_number};
use crate::shelf::Shelf;

#[derive(Deserialize)]
struct Entry<'a> {
    file: &'a str,
    records: u64,
    bytes: u64,
    #[serde(borrow)]
    first: &'a RawValue,
    #[serde(borrow)]
    last: &'a RawValue,
}

/// The files that make up `output`.
pub fn files_of(output: &Path, format: &Format, shelf: &Shelf) -> Vec<PathBuf> {
    let Some(count) = format.parts else {
        return vec![output.to_owned()];
    };
    let is_npy = shelf.size_bytes(&output.join(part_name(0, true))).is_ok();
    (0..count)
        .map(|part| output.join(part_name(part, is_npy)))
        .collect()
}

/// An output whose records are right, as the `files` that have these `counts` of them.
pub struct Parts<'a> {
    pub check: &'a Check<'a>,
    pub files: &'a [PathBuf],
    pub counts: Vec<u64>,
}

impl Parts<'_> {
    /// What is wrong with the first part that is.
    pub fn fault(&self, shelf: &Shelf) -> Result<Option<String>> {
        let path = self.files[0].with_file_name(LISTING);
        let text = shelf.open(&path)?.read(0..shelf.size_bytes(&path)?)?;
        let entries: Vec<Entry> = serde_json::from_slice(&text).unwrap_or_default();
        if entries.len() != self.files.len() {
            return Ok(Some(format!(
                "its {LISTING} does not list {} parts",
                self.files.len()
            )));
        }
        let folder = path.parent().unwrap_or(&path);
        let names = shelf.storage.list(folder).cannot("list", folder)?;
        if names
            .iter()
            .filter(|it| it.as_encoded_bytes().starts_with(b"part-"))
            .count()
            > entries.len()
        {
            return Ok(Some(format!(
                "it holds more parts than its {LISTING} lists"
            )));
        }
        let mut start = 0;
        for (part, (entry, &count)) in entries.iter().zip(&self.counts).enumerate() {
            let name = self.files[part].file_name().unwrap_or_default().display();
            if let Some(meeting) = self.meeting(part)?.filter(|&it| it != start) {
                return Ok(Some(format!(
                    "{name} starts at record {start}, and should at {meeting}"
                )));
            }
            let is_listed = entry.file == name.to_string()
                && (entry.records, entry.bytes) == (count, shelf.size_bytes(&self.files[part])?)
                && self.has_key((count > 0).then_some(start), entry.first)?
                && self.has_key((count > 0).then(|| start + count - 1), entry.last)?;
            if !is_listed {
                return Ok(Some(format!("what its {LISTING} says of {name} is not so")));
            }
            start += count;
        }
        Ok(None)
    }

    /// Where `part` should start, if that can be told: at the end of a first key's records that is
    /// the nearer to where equal parts would meet.
    fn meeting(&self, part: usize) -> Result<Option<u64>> {
        let count = self.check.output.count;
        let aim = piece(count, part, self.files.len()).start;
        let Some(field) = self.check.reading.first_key.filter(|_| aim < count) else {
            return Ok(Some(aim));
        };
        let (key, Some(record)) = (Key::new(&[field], self.check.reading), self.keyed(aim)?) else {
            return Ok(None);
        };
        let is_like = |place| {
            Ok(self
                .keyed(place)?
                .is_some_and(|it| key.compare(&it, &record).is_eq()))
        };
        let like = around(aim, count, is_like)?;
        Ok([like.start, like.end]
            .into_iter()
            .min_by_key(|end| end.abs_diff(aim)))
    }

    fn has_key(&self, place: Option<u64>, listed: &RawValue) -> Result<bool> {
        let Some((place, field)) = place.zip(self.check.reading.first_key) else {
            return Ok(listed.get() == "null");
        };
        let is_zero = |text: &str| text.parse() == Ok(0.0);
        let found = self.keyed(place)?.map(|record| field.to_json(&record));
        Ok(found.is_none_or(|it| it == listed.get() || is_zero(&it) && is_zero(listed.get())))
    }

    /// A record that has the key of `place`. An argsort's lies in its input.
    fn keyed(&self, place: u64) -> Result<Option<Vec<u8>>> {
        let Check {
            format,
            input,
            output,
            ..
        } = self.check;
        let record = output.record(place)?;
        match format.mode {
            Mode::Argsort => input
                .as_ref()
                .map(|it| it.record(last_number(&record)))
                .transpose(),
            _ => Ok(Some(record)),
        }
    }
}
