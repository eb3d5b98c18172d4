//! The three ways in which an input is read.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::error::{Context, Result};
use crate::record::{Format, Packing};
use crate::storage::{Access, AnyStorage, File, is_stdio};

/// How an input is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    /// In any order.
    Mapped,
    /// From its start, as often as need be.
    Archive,
    /// Once.
    Pipe,
}

impl Kind {
    /// That of the input at `path`.
    pub fn of(path: &Path, format: &Format, storage: &AnyStorage) -> Result<Self> {
        let stat = (!is_stdio(path)).then(|| storage.stat(path).cannot("read", path));
        Ok(match stat.transpose()?.filter(|stat| !stat.is_pipe()) {
            None => Self::Pipe,
            Some(stat) if stat.irregular().is_some() => Self::Mapped,
            Some(stat) => {
                let file = File::open(storage, path, Access::Read)?;
                archive_head(&file, stat.size_bytes, format)?
                    .map_or(Self::Mapped, |_| Self::Archive)
            }
        })
    }
}

/// The start of `file`, if it is an archive.
pub(super) fn archive_head(
    file: &File,
    size_bytes: u64,
    format: &Format,
) -> Result<Option<Vec<u8>>> {
    let head = file.read(0..size_bytes.min(Packing::HEAD_BYTES as u64))?;
    format.check_packed_name(file.path(), &head)?;
    Ok(format.packing(&head).map(|_| head))
}
