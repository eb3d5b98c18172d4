//! The files to read. Pipes and archives are first copied, unpacked, into a scratch file.

use std::collections::HashMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use qmsort::internals::budget::Grain;
use qmsort::internals::error::Context;
use qmsort::internals::source::{Kind, Means, Stream};
use qmsort::internals::storage::{Access, AnyStorage, File, is_stdio, name_of_input};
use qmsort::{Error, Format, Result};

use crate::scratch::{Block, Scratch};

pub struct Shelf<'a> {
    pub storage: &'a AnyStorage,
    /// By the names that messages give them.
    copies: HashMap<PathBuf, Block>,
}

/// A file's bytes, wherever they lie.
pub struct Opened {
    pub file: Arc<File>,
    start: u64,
}

/// The pipes and archives among `paths`.
pub fn streams<'a>(
    paths: impl Iterator<Item = &'a Path>,
    format: &Format,
    storage: &AnyStorage,
) -> Result<Vec<(&'a Path, Kind)>> {
    let kinds = paths.map(|path| Ok((path, Kind::of(path, format, storage)?)));
    kinds
        .filter(|it| !matches!(it, Ok((_, Kind::Mapped))))
        .collect()
}

impl<'a> Shelf<'a> {
    pub fn new(
        storage: &'a AnyStorage,
        streams: &[(&Path, Kind)],
        format: &Format,
        scratch: &Scratch,
    ) -> Result<Self> {
        let mut copies = HashMap::new();
        let mut spool = streams.first().map(|_| scratch.spool()).transpose()?;
        for (path, kind) in streams {
            let means = Means {
                storage,
                format,
                page_bytes: Grain::REAL.page_bytes,
                admit_window: &|_, _| Ok(()),
            };
            let spool = spool.as_mut().expect("there is a stream");
            let mut copy = spool.write(&[])?;
            Stream::open(path, *kind == Kind::Pipe, means)?.copy(means, |bytes| {
                spool
                    .write(bytes)
                    .map(|next| copy.bytes.end = next.bytes.end)
            })?;
            if copies
                .insert(name_of_input(path).to_owned(), copy)
                .is_some()
                && is_stdio(path)
            {
                return Err(
                    Error::usage("stdin is named twice").advise("save one of them in a file")
                );
            }
        }
        Ok(Self { storage, copies })
    }

    pub fn open(&self, path: &Path) -> Result<Opened> {
        let (file, start) = match self.copies.get(path) {
            Some(copy) => (copy.file.clone(), copy.bytes.start),
            None => (File::open(self.storage, path, Access::Read)?.into(), 0),
        };
        Ok(Opened { file, start })
    }

    pub fn size_bytes(&self, path: &Path) -> Result<u64> {
        if let Some(copy) = self.copies.get(path) {
            return Ok(copy.size_bytes() as u64);
        }
        let stat = self.storage.stat(path).cannot("read", path)?;
        let Some(kind) = stat.irregular() else {
            return Ok(stat.size_bytes);
        };
        Err(
            Error::failed(format!("{} is {kind}", path.display())).advise(
                "name a regular file; for a folder, pass --parts or --columns as qmsort had it",
            ),
        )
    }
}

impl Opened {
    /// Where a `range` of it lies in its file.
    pub fn place(&self, range: Range<u64>) -> Range<u64> {
        self.start + range.start..self.start + range.end
    }

    pub fn read(&self, range: Range<u64>) -> Result<Vec<u8>> {
        self.file.read(self.place(range))
    }
}
