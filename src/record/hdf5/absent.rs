//! What stands for the HDF5 library in a build without it.

use std::ops::Range;
use std::path::Path;

use super::Dataset;
use crate::error::{Error, Result};

/// What `--version` says of HDF5.
pub fn describe() -> String {
    "HDF5: none".to_owned()
}

/// An HDF5 file, of which none is ever open.
pub enum Snapshot {}

impl Snapshot {
    pub fn open(path: &Path) -> Result<Self> {
        let cause = format!(
            "{} is an HDF5 file, and this build has no HDF5",
            path.display()
        );
        Err(Error::failed(cause).advise(
            "install that library (libhdf5-dev), and repeat cargo install with --features hdf5",
        ))
    }

    pub fn open_closed(path: &Path) -> Result<Self> {
        Self::open(path)
    }

    pub fn datasets(&self, _: &str) -> Result<Vec<Dataset>> {
        match *self {}
    }

    pub fn survey(&self) -> Result<Vec<String>> {
        match *self {}
    }

    pub fn read(&self, _: &str, _: Range<u64>, _: &mut [u8]) -> Result<()> {
        match *self {}
    }

    pub fn lay_out(&self, _: &Path, _: (&str, &[String], u64), _: bool) -> Result<u64> {
        match *self {}
    }
}
