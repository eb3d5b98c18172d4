//! The records of an array of several dimensions: its slices along one axis.

use std::ops::Range;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::literal::Literal;
use crate::error::{Error, Result};
use crate::record::MAX_RECORD_BYTES;

/// The shape of an array, but for the number of its records.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rows {
    /// Of one record. Empty in an array of one dimension.
    pub shape: Vec<u64>,
    /// Whether the records are the columns of a matrix.
    pub are_columns: bool,
}

impl Rows {
    /// The records along `axis` and their number, and whether the array is stored across them.
    pub fn of(
        path: &Path,
        shape: &[u64],
        fortran_order: bool,
        axis: usize,
        element_bytes: usize,
    ) -> Result<(Self, u64, bool)> {
        let refuse = |cause: &str, advice: &str| {
            let (path, shape) = (path.display(), Literal::shape(shape));
            Err(Error::failed(format!("{path} has the shape {shape}, {cause}")).advise(advice))
        };
        let (record_count, record_shape) = match (axis, shape) {
            (_, []) => return refuse("which is a single value", "save a.ravel()"),
            (0, [count, rest @ ..]) => (*count, rest),
            (_, [length, count]) => (*count, std::slice::from_ref(length)),
            _ => return refuse("and --axis 1 is for two dimensions", "drop --axis"),
        };
        let rows = Self {
            shape: record_shape.to_vec(),
            are_columns: axis == 1,
        };
        // With one long axis, both orders are the same bytes.
        let has_order =
            !shape.contains(&0) && shape.iter().filter(|&&length| length > 1).count() > 1;
        let is_too_long = rows.element_count().saturating_mul(element_bytes) > MAX_RECORD_BYTES;
        let advice = match (axis, shape) {
            _ if !is_too_long => {
                let is_by_element = has_order && fortran_order != rows.are_columns;
                return Ok((rows, record_count, is_by_element));
            }
            (0, [1, length]) => return Err(Self::ambiguous(path, *length)),
            (1, _) => "to sort its rows, drop --axis",
            (_, [_, _]) => {
                "to sort its columns, pass --axis 1; to sort all its elements, save a.ravel()"
            }
            _ => "to sort along its last axis, save a.T; to sort all its elements, save a.ravel()",
        };
        let records = ["records", "columns"][axis];
        let cause =
            format!("so each of its {record_count} {records} has over {MAX_RECORD_BYTES} bytes");
        refuse(&cause, advice)
    }

    /// The error for one row of `length` values.
    pub fn ambiguous(path: &Path, length: u64) -> Error {
        Error::failed(format!(
            "{} has the shape (1, {length}), which may be one record or {length}",
            path.display()
        ))
        .advise("to sort its values, pass --axis 1; --axis 0 takes it as one record")
    }

    /// The elements in a record.
    pub fn element_count(&self) -> usize {
        self.shape
            .iter()
            .fold(1, |count, &length| count.saturating_mul(length as usize))
    }

    /// The elements of a record that `-k NUMBER` names: `record[NUMBER]`, in numpy.
    pub fn column(&self, path: &Path, name: &str) -> Result<Range<usize>> {
        let count = self.shape.first().map_or(1, |&count| count as usize);
        let Some(index) = name.parse::<usize>().ok().filter(|&index| index < count) else {
            return Err(
                Error::failed(format!("{} has no column '{name}'", path.display())).advise(
                    format!("a --key is the number of one of its {count} columns, from 0"),
                ),
            );
        };
        let length = self.element_count() / count;
        Ok(index * length..(index + 1) * length)
    }

    /// The shape of an array of so many records.
    pub fn array_shape(&self, record_count: u64) -> Literal {
        let mut shape = self.shape.clone();
        shape.insert(usize::from(self.are_columns), record_count);
        Literal::shape(&shape)
    }

    /// As in `, in rows of 2 x 3`.
    pub fn describe(&self) -> String {
        let lengths: Vec<_> = self.shape.iter().map(u64::to_string).collect();
        match (lengths.join(" x "), self.are_columns) {
            (lengths, _) if lengths.is_empty() => lengths,
            (lengths, false) => format!(", in rows of {lengths}"),
            (lengths, true) => format!(", in columns of {lengths}"),
        }
    }
}
