//! Decides how the inputs are read, from the options and from the inputs' first bytes.

use std::ops::Range;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{Field, Format, Key, Layout, Mode, Npy, Type};
use crate::error::{Error, Result};

/// How the inputs are read. Equal readings of equal files give equal output.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reading {
    /// Records, rows and the mode.
    pub layout: Layout,
    /// The key as it was given, before the layout simplifies it. `reverse` is applied.
    pub fields: Vec<Field>,
    /// Where each input's records start. They run to its end.
    pub data_offsets: Vec<u64>,
    /// The records of all inputs.
    pub record_count: u64,
    /// What comes before the output's records.
    pub header: Header,
    /// All this in words, as in `i64, little-endian`.
    pub description: String,
    /// Whether the type is only the default.
    pub assumed: bool,
}

/// What comes before the output's records.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Header {
    /// The start of the first input.
    Copied {
        /// 0 for no header.
        bytes: u64,
    },
    /// The output is a `.npy`.
    Npy(Npy),
}

impl Header {
    /// Its size, which does not depend on the number of records.
    pub fn len_bytes(&self) -> u64 {
        match self {
            Self::Copied { bytes } => *bytes,
            Self::Npy(npy) => npy.render(0).len() as u64,
        }
    }
}

impl Format {
    /// Decides how `inputs`, given as paths and sizes, are read.
    ///
    /// `read` takes an input's index and a range inside that file, and gives those bytes.
    #[doc(hidden)]
    pub fn resolve(
        &self,
        inputs: &[(&Path, u64)],
        _read: impl FnMut(usize, Range<u64>) -> Result<Vec<u8>>,
    ) -> Result<Reading> {
        self.check(inputs.len())?;
        let value_type = self.value_type.unwrap_or(Type::DEFAULT);
        let record_bytes = self.record_bytes.unwrap_or(value_type.bytes());
        let mut fields = vec![];
        for key in &self.keys {
            match *key {
                Key::At {
                    offset,
                    value_type,
                    descending,
                } => fields.push(
                    Field::ascending(offset, value_type).reversed_if(descending ^ self.reverse),
                ),
                Key::Named { .. } => {
                    return Err(Error::failed("the input is not a structured .npy"));
                }
            }
        }
        if fields.is_empty() {
            fields.push(Field::ascending(0, value_type).reversed_if(self.reverse));
        }
        let offset = self.raw_offset().unwrap_or(0);
        let mut record_count = 0;
        for (path, size) in inputs {
            if *size < offset || !(size - offset).is_multiple_of(record_bytes as u64) {
                return Err(Error::failed(format!(
                    "{} is not a whole number of records",
                    path.display()
                )));
            }
            record_count += (size - offset) / record_bytes as u64;
        }
        let mode: Mode = self.mode;
        Ok(Reading {
            layout: Layout::new(record_bytes, &fields, mode)?,
            fields,
            data_offsets: vec![offset; inputs.len()],
            record_count,
            header: Header::Copied {
                bytes: self.header_bytes.unwrap_or(0),
            },
            description: value_type.describe(),
            assumed: self.value_type.is_none() && self.keys.is_empty(),
        })
    }
}
