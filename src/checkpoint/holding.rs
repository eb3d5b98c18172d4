//! An output that is a folder, by the names in it. Only the names that qmsort gives are ever removed from one.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::io::ErrorKind;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::error::{Context, Error, Result};
use crate::launch::Launch;
use crate::record::Form;
use crate::source::Survey;
use crate::storage::{Access, AnyStorage, File, if_present, look};

/// The file that lists the parts.
pub const LISTING: &str = "parts.json";

/// The listing of the most parts is shorter.
const MOST_LISTING_BYTES: u64 = 256 << 20;

/// The name of a part.
pub fn part_name(number: usize, is_npy: bool) -> String {
    format!("part-{number:05}.{}", if is_npy { "npy" } else { "bin" })
}

fn is_ours(name: &OsStr) -> bool {
    let name = name.to_str().unwrap_or_default().trim_suffix(".model");
    let number = name.get(5..10).and_then(|digits| digits.parse().ok());
    name == LISTING
        || name.ends_with(".npy")
        || number.is_some_and(|it| name == part_name(it, false))
}

/// What a folder that is the output holds.
#[derive(Clone, Serialize, Deserialize)]
pub enum Holding {
    Parts,
    /// The files of these names.
    Columns(Vec<String>),
}

impl Holding {
    /// That of a job's output, if it is a folder.
    pub fn of(launch: &Launch, survey: &Survey) -> Option<Self> {
        let table = survey
            .reading
            .scattered()
            .filter(|it| it.form == Form::Folder);
        let columns =
            table.map(|it| Self::Columns(it.columns.iter().map(|it| it.file_name()).collect()));
        columns.or(launch.job.format.parts.map(|_| Self::Parts))
    }

    /// The option that asks for it.
    pub fn option(&self) -> &str {
        match self {
            Self::Parts => "--parts",
            Self::Columns(_) => "--columns",
        }
    }

    /// A file that every such folder has.
    pub fn first_name(&self) -> &str {
        match self {
            Self::Parts => LISTING,
            Self::Columns(names) => &names[0],
        }
    }

    /// Refuses a `folder` that holds anything but these columns, or but a listing and the parts
    /// that it lists, at their sizes.
    pub fn check(&self, storage: &AnyStorage, folder: &Path) -> Result<()> {
        let (sizes, what) = match self {
            Self::Parts => (listed(storage, folder)?, "qmsort did not write there"),
            Self::Columns(names) => (
                names.iter().map(|it| (it.clone(), None)).collect(),
                "is none of the columns",
            ),
        };
        for name in storage.list(folder).cannot("list", folder)? {
            let stat = look(storage, &folder.join(&name))?.filter(|it| it.irregular().is_none());
            let found = stat.zip(name.to_str().and_then(|it| sizes.get(it)));
            let fits =
                found.is_some_and(|(stat, size)| size.is_none_or(|it| it == stat.size_bytes));
            (fits && is_ours(&name)).ok_or_else(|| {
                let cause = format!(
                    "{} holds {}, which {what}",
                    folder.display(),
                    name.display()
                );
                Error::failed(cause).advise("name a folder that is new or empty")
            })?;
        }
        Ok(())
    }
}

/// The size of each part that the listing in `folder` has, and the listing itself if it has any.
fn listed(storage: &AnyStorage, folder: &Path) -> Result<HashMap<String, Option<u64>>> {
    #[derive(Deserialize)]
    struct Part {
        file: String,
        bytes: u64,
    }
    let listing = File::open_if_present(storage, &folder.join(LISTING), Access::Read)?;
    let read = |file: File| file.read(0..file.stat()?.size_bytes.min(MOST_LISTING_BYTES));
    let listing = listing.map(read).transpose()?;
    let parts: Vec<Part> = serde_json::from_slice(&listing.unwrap_or_default()).unwrap_or_default();
    let listing = parts.first().map(|_| (LISTING.to_owned(), None));
    Ok(parts
        .into_iter()
        .map(|it| (it.file, Some(it.bytes)))
        .chain(listing)
        .collect())
}

/// Puts the folder `from` at `to`. What was there goes to `from`, or else to `aside`.
pub(super) fn replace(
    storage: &AnyStorage,
    holding: &Holding,
    from: &Path,
    to: &Path,
    aside: &Path,
) -> Result<()> {
    match storage.rename(from, to) {
        Err(error)
            if matches!(
                error.kind(),
                ErrorKind::DirectoryNotEmpty | ErrorKind::AlreadyExists
            ) => {}
        renamed => return renamed.cannot("write", to),
    }
    holding.check(storage, to)?;
    match storage.swap(from, to) {
        Err(error)
            if matches!(
                error.kind(),
                ErrorKind::InvalidInput | ErrorKind::Unsupported
            ) => {}
        swapped => return swapped.cannot("write", to),
    }
    (storage
        .rename(to, aside)
        .and_then(|()| storage.rename(from, to)))
    .inspect_err(|_| drop(storage.rename(aside, to)))
    .cannot("write", to)
}

/// Removes such a folder.
pub(super) fn remove(storage: &AnyStorage, folder: &Path) -> Result<()> {
    let names = if_present(storage.list(folder)).cannot("list", folder)?;
    for name in names.iter().flatten().filter(|name| is_ours(name)) {
        if_present(storage.remove(&folder.join(name))).cannot("remove", &folder.join(name))?;
    }
    if_present(storage.remove_folder(folder))
        .map(drop)
        .cannot("remove", folder)
}
