//! Where the output's bytes lie on disk: in which files, and where each column of a table starts.

use std::iter::zip;
use std::path::Path;

use super::folder::Members;
use super::pages::Pages;
use crate::checkpoint::part_name;
use crate::error::{Context, Error, Result};
use crate::launch::Launch;
use crate::record::hdf5::Snapshot;
use crate::record::{Form, Table};
use crate::storage::{Access, File, Store, steps};

/// A user block is copied in steps of this size.
const STEP_BYTES: usize = 1 << 20;

/// The files of a folder count as one row of bytes.
#[derive(Default)]
pub struct Placement {
    pub size_bytes: u64,
    /// If it is a folder.
    pub members: Option<Members>,
    /// If it is a table.
    pub starts: Vec<u64>,
    /// The header of each column that has one, which ends where that starts.
    pub headers: Vec<Vec<u8>>,
}

impl Placement {
    /// For records in one piece, in a file or in `parts`.
    pub fn of_records(pages: &Pages, are_parts: bool, is_npy: bool) -> Self {
        let part = |number| (part_name(number, is_npy), pages.bytes(number));
        Self {
            size_bytes: pages.size_bytes(),
            members: are_parts.then(|| (0..pages.file_count()).map(part).collect()),
            ..Self::default()
        }
    }

    /// For a `.npy` of each column of `table`.
    pub fn of_arrays(table: &Table, record_count: u64, page_bytes: usize) -> Self {
        let (mut placed, mut members) = (Self::default(), Vec::new());
        for column in &table.columns {
            let (start, header) = (
                placed.size_bytes.next_multiple_of(page_bytes as u64),
                column.header(record_count),
            );
            let data_start = start + header.len() as u64;
            placed.size_bytes = data_start + record_count * column.cell_bytes as u64;
            members.push((column.file_name(), start..placed.size_bytes));
            placed.starts.push(data_start);
            placed.headers.push(header);
        }
        placed.members = (table.form == Form::Folder).then(|| members.into());
        placed
    }

    /// For an HDF5 file of this size, whose datasets have these `starts`.
    pub fn of_snapshot((size_bytes, starts): (u64, Vec<u64>)) -> Self {
        Self {
            size_bytes,
            starts,
            ..Self::default()
        }
    }

    /// Writes the headers to `files`.
    pub fn write_headers(&self, files: &dyn Store) -> Result<()> {
        zip(&self.headers, &self.starts)
            .try_for_each(|(header, start)| files.write_at(header, start - header.len() as u64))
    }
}

/// The HDF5 file at `path` that is to hold `record_count` records of the `table` in `group`.
pub struct Draft<'a> {
    pub launch: &'a Launch<'a>,
    pub path: &'a Path,
    pub table: &'a Table,
    pub group: &'a str,
    pub record_count: u64,
}

impl Draft<'_> {
    /// Makes all of it but those records, durably.
    pub fn lay_out(&self) -> Result<()> {
        let Self {
            launch,
            path,
            table,
            group,
            ..
        } = *self;
        let first = (0..table.shards.len())
            .find(|&it| table.gathers(it))
            .expect("one has the table");
        let columns = table.names();
        let (input, keeps_rest) = (
            Snapshot::open(&launch.inputs()[first])?,
            table.shards.len() == 1,
        );
        let user_bytes = input.lay_out(path, (group, &columns, self.record_count), keeps_rest)?;
        let (from, to) = (
            launch.open_input(first)?,
            File::open(&launch.storage, path, Access::Write)?,
        );
        for step in steps(0..user_bytes, STEP_BYTES) {
            to.write_at(&from.read(step.clone())?, step.start)?;
        }
        to.sync()
    }

    /// Its size, and where each column starts.
    pub fn measure(&self) -> Result<(u64, Vec<u64>)> {
        let Self {
            launch,
            path,
            table,
            group,
            record_count,
        } = *self;
        let mut datasets = Snapshot::open(path)?.datasets(group)?.into_iter();
        let starts = table.columns.iter().map(|column| {
            let dataset = datasets
                .find(|it| it.name == column.name && it.shape.first() == Some(&record_count));
            let is_empty = record_count == 0 || column.cell_bytes == 0;
            let start = dataset.and_then(|it| it.cells.ok()?.offset.or(is_empty.then_some(0)));
            start.ok_or_else(|| {
                let cause = format!("{} has lost the dataset {}", path.display(), column.name);
                Error::failed(cause).advise("run the same command again")
            })
        });
        let size_bytes = launch
            .storage
            .stat(path)
            .cannot("examine", path)?
            .size_bytes;
        Ok((size_bytes, starts.collect::<Result<_>>()?))
    }
}
