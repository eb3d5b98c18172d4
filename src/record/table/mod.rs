//! Tables: records whose parts lie apart, column by column.
//!
//! A table's record is the *cells* of its columns end to end, as in a structured `.npy`. A column
//! lies in one *strip*, in which its cells follow each other, or in a strip for each element.

mod columns;
mod snapshot;

use std::iter::zip;
use std::ops::Range;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::contents::Contents;
use super::npy::Npy;
use super::probe::Read;
use super::{Format, hdf5};
use crate::copy::with_copier;
use crate::error::{Error, Result};

/// The columns of the inputs, and where they lie.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Table {
    /// What holds it.
    pub form: Form,
    /// In the order of their cells in a record.
    pub columns: Vec<Column>,
    /// Of all columns.
    pub strips: Vec<Strip>,
    /// One for each input.
    pub shards: Vec<Shard>,
    /// Whether the output is such a table too. If not, its records lie in one piece.
    pub is_scattered: bool,
}

/// What holds a table.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Form {
    /// A `.npy` that is stored across its records. It is one column.
    Array,
    /// A `.npy` for each column. The first input stands for them all.
    Folder,
    /// A group of an HDF5 file, with a dataset for each column.
    Snapshot {
        /// Its path, which ends in a slash.
        group: String,
    },
}

/// An array with a cell for each record.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Column {
    /// That of its dataset, or the stem of its file.
    pub name: String,
    /// The type and the shape of a cell.
    pub npy: Npy,
    /// What its numbers stand for, if it is an enumeration of HDF5.
    pub labels: String,
    /// The size of a cell.
    pub cell_bytes: usize,
    /// Whether it has a strip for each element of a cell.
    pub is_by_element: bool,
}

/// The same bytes of every record, side by side.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Strip {
    /// The number of its column.
    pub column: usize,
    /// How many of that column's strips lie before it.
    number: u64,
    /// Its bytes in a record.
    pub cell: Range<usize>,
}

/// The records of one input.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shard {
    /// Their number.
    pub record_count: u64,
    /// One for each column, or none if there is nothing to gather.
    pub homes: Vec<Home>,
}

/// Where a column lies in its file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Home {
    /// From this offset on.
    At(u64),
    /// Where only the HDF5 library finds it.
    Packed {
        /// What that must unpack to reach one cell.
        chunk_bytes: u64,
    },
}

impl Table {
    /// The table of `files` and its records, if they are named columns. If they are an output, its
    /// columns should be `like` those of its input.
    pub(super) fn of_names(
        format: &Format,
        files: &[(&Path, u64)],
        like: Option<&Self>,
        read: Read,
    ) -> Result<Option<(Self, Contents)>> {
        if format.columns {
            columns::read(format, files, read).map(Some)
        } else if hdf5::is_first_of(format, files, read)? {
            snapshot::read(format, files, like, read).map(Some)
        } else {
            Ok(None)
        }
    }

    pub(super) fn new(form: Form, columns: Vec<Column>, shards: Vec<Shard>) -> Self {
        let (mut strips, mut start) = (Vec::new(), 0);
        for (number, column) in columns.iter().enumerate().filter(|it| it.1.cell_bytes > 0) {
            let places = match column.is_by_element {
                true => column.npy.elements_in_stored_order(),
                false => vec![0],
            };
            let len = column.cell_bytes / places.len();
            strips.extend(zip(0.., places).map(|(before, place)| Strip {
                column: number,
                number: before,
                cell: start + place * len..start + (place + 1) * len,
            }));
            start += column.cell_bytes;
        }
        Self {
            form,
            columns,
            strips,
            shards,
            is_scattered: true,
        }
    }

    /// The error for a pipe or an archive at `path` in a job that reads a table.
    pub fn in_stream(path: &Path) -> Error {
        let cause = format!(
            "{} is a pipe or an archive, and data that is stored by column is read only from plain files",
            path.display()
        );
        Error::failed(cause).advise("unpack it, or save it in a file")
    }

    /// The size of a record.
    pub fn record_bytes(&self) -> usize {
        self.columns.iter().map(|it| it.cell_bytes).sum()
    }

    /// Whether the records of `input` must be gathered.
    pub fn gathers(&self, input: usize) -> bool {
        !self.shards[input].homes.is_empty()
    }

    /// The numbers of the files that hold the records of `input`.
    pub fn files(&self, input: usize) -> Range<usize> {
        self.file_of(input, 0)..self.file_of(input, self.columns.len() - 1) + 1
    }

    /// The one of them that has `column`.
    pub fn file_of(&self, input: usize, column: usize) -> usize {
        match self.form {
            Form::Folder => column,
            _ => input,
        }
    }

    /// The bytes of its file that `strip` has for some `records` of `input`, unless it is packed.
    pub fn bytes(&self, input: usize, strip: &Strip, records: &Range<u64>) -> Option<Range<u64>> {
        let shard = &self.shards[input];
        let Home::At(start) = shard.homes[strip.column] else {
            return None;
        };
        let start = start + strip.start(shard.record_count);
        let offset = |record| start + record * strip.cell.len() as u64;
        Some(offset(records.start)..offset(records.end))
    }

    /// The same for all strips, each with the number of its file.
    pub fn spans(
        &self,
        input: usize,
        records: Range<u64>,
    ) -> impl Iterator<Item = (usize, Range<u64>)> {
        let span = move |it: &Strip| {
            Some((
                self.file_of(input, it.column),
                self.bytes(input, it, &records)?,
            ))
        };
        self.strips.iter().filter_map(span)
    }

    /// The size of the largest chunk, if any column is packed.
    pub fn most_chunk_bytes(&self) -> Option<u64> {
        let homes = self.shards.iter().flat_map(|it| &it.homes);
        let size = |home: &Home| match *home {
            Home::At(_) => None,
            Home::Packed { chunk_bytes } => Some(chunk_bytes),
        };
        homes.filter_map(size).max()
    }

    /// The names of its columns, if they have any.
    pub fn names(&self) -> Vec<String> {
        let named = self.columns.iter().filter(|_| self.form != Form::Array);
        named.map(|it| it.name.clone()).collect()
    }
}

impl Column {
    /// The name of its file in a folder.
    pub fn file_name(&self) -> String {
        format!("{}.npy", self.name)
    }

    /// The header of a `.npy` that holds `record_count` of its cells.
    pub fn header(&self, record_count: u64) -> Vec<u8> {
        self.npy.render_as(record_count, self.is_by_element)
    }
}

impl Strip {
    /// Where it starts in a column of `record_count` cells.
    pub fn start(&self, record_count: u64) -> u64 {
        self.number * record_count * self.cell.len() as u64
    }

    /// Copies its `cells` into as many `records`.
    pub fn gather(&self, cells: &[u8], records: &mut [u8], record_bytes: usize) {
        let (len, records) = (self.cell.len(), records.chunks_exact_mut(record_bytes));
        with_copier!(len, copy => for (cell, record) in zip(cells.chunks_exact(len), records) {
            copy(cell, &mut record[self.cell.start..][..len]);
        });
    }

    /// Copies them out again.
    pub fn scatter(&self, records: &[u8], record_bytes: usize, cells: &mut [u8]) {
        let (len, records) = (self.cell.len(), records.chunks_exact(record_bytes));
        with_copier!(len, copy => for (cell, record) in zip(cells.chunks_exact_mut(len), records) {
            copy(&record[self.cell.start..][..len], cell);
        });
    }
}
