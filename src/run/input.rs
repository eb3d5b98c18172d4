//! Inputs that are sorted already, and so are runs as they lie.
//!
//! Their records become rows only as they are merged. That is also when their order is checked: each
//! against the one before, which an extent therefore includes.

use std::mem;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::{Buf, Bytes};

use super::{Extent, FileId, Slice};
use crate::error::{Error, Result};
use crate::kernel::first_fall;
use crate::record::Layout;

/// All inputs of a job, by their numbers.
pub struct Inputs {
    pub layout: Layout,
    pub files: Vec<Input>,
}

pub struct Input {
    pub path: PathBuf,
    /// The position of its first record among those of all inputs.
    pub first: u64,
}

/// The error for an input whose `record` comes too late.
pub fn out_of_order(path: &Path, record: u64) -> Error {
    let path = path.display();
    Error::failed(format!(
        "{path} is not in order, as --merge needs: record {record} (from 0) belongs before the one that it follows"
    ))
    .advise("drop --merge to sort it; or, if it is sorted by other keys, pass those")
    .futile()
}

impl Slice {
    /// The input of this `number`, as the run `run`. Its `record_count` records lie in `data`.
    pub fn of_input(number: usize, run: u64, data: Range<u64>, record_count: u64) -> Self {
        Self {
            run,
            positions: 0..record_count,
            file: FileId::of_input(number),
            blocks: data,
            block_count: record_count,
        }
    }

    /// Where the records at `positions` of an input lie.
    pub(super) fn records(&self, positions: Range<u64>) -> Range<u64> {
        let record_bytes = (self.blocks.end - self.blocks.start) / self.block_count;
        let offset = |position| self.blocks.start + position * record_bytes;
        offset(positions.start)..offset(positions.end)
    }

    /// The `positions` of an input, after the record before them.
    pub(super) fn extent_of_input(&self, positions: Range<u64>, holder: usize) -> Extent {
        let skip = positions.start.min(1);
        Extent {
            bytes: self.records(positions.start - skip..positions.end),
            skip: skip as usize,
            positions,
            ..self.extent(holder)
        }
    }
}

/// Consecutive records of an input, where they have arrived.
#[derive(Clone)]
pub struct Records {
    inputs: Arc<Inputs>,
    number: usize,
    /// The first one's position in that input.
    position: u64,
    bytes: Bytes,
    pub first_row: Vec<u8>,
}

impl Records {
    pub fn count(&self) -> usize {
        self.bytes.len() / self.inputs.layout.record_bytes()
    }

    /// Turns them into exactly their `rows`, and checks their order.
    pub fn decode_into(&self, rows: &mut [u8]) -> Result<()> {
        let (layout, input) = (&self.inputs.layout, &self.inputs.files[self.number]);
        layout.normalise(&self.bytes, input.first + self.position, rows);
        match first_fall(layout.shape(), rows) {
            Some(row) => Err(out_of_order(&input.path, self.position + row as u64)),
            None => Ok(()),
        }
    }
}

/// Finds the records of an extent in bytes that arrive in pieces of any length.
pub struct Cutter {
    inputs: Arc<Inputs>,
    most_rows: usize,
    partial: Vec<u8>,
    last_row: Option<Vec<u8>>,
}

impl Cutter {
    pub fn new(inputs: Arc<Inputs>, most_rows: usize) -> Self {
        Self {
            inputs,
            most_rows,
            partial: Vec::new(),
            last_row: None,
        }
    }

    /// Consumes the next records of `extent` from `bytes`. `None` if those end first.
    pub fn next(&mut self, extent: &mut Extent, bytes: &mut Bytes) -> Result<Option<Records>> {
        if extent.skip > 0 {
            let Some(before) = self.take(1, bytes) else {
                return Ok(None);
            };
            (self.last_row, extent.skip) = (Some(self.row_of(&before)), 0);
        }
        let Some(bytes) = self.take(self.most_rows, bytes) else {
            return Ok(None);
        };
        let layout = &self.inputs.layout;
        let (first_row, last) = (self.row_of(&bytes), bytes.len() - layout.record_bytes());
        let (number, position) = (
            extent.file.input().expect("it is one"),
            extent.positions.start,
        );
        if let Some(before) = self.last_row.replace(self.row_of(&bytes[last..]))
            && layout.shape().compare(&before, &first_row).is_gt()
        {
            return Err(out_of_order(&self.inputs.files[number].path, position));
        }
        let records = Records {
            inputs: self.inputs.clone(),
            number,
            position,
            bytes,
            first_row,
        };
        extent.positions.start += records.count() as u64;
        Ok(Some(records))
    }

    /// Up to `count` whole records. Only one that lies across two pieces is copied.
    fn take(&mut self, count: usize, bytes: &mut Bytes) -> Option<Bytes> {
        let record_bytes = self.inputs.layout.record_bytes();
        if self.partial.is_empty() && bytes.len() >= record_bytes {
            return Some(bytes.split_to(count.min(bytes.len() / record_bytes) * record_bytes));
        }
        let len = bytes.len().min(record_bytes - self.partial.len());
        self.partial.extend_from_slice(&bytes[..len]);
        bytes.advance(len);
        (self.partial.len() == record_bytes).then(|| mem::take(&mut self.partial).into())
    }

    fn row_of(&self, records: &[u8]) -> Vec<u8> {
        let layout = &self.inputs.layout;
        layout.rows_of(&records[..layout.record_bytes()])
    }
}
