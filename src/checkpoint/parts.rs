//! A folder of parts, by name. Only the names that qmsort gives are ever removed from one.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::io::ErrorKind;
use std::path::Path;

use serde::Deserialize;

use crate::error::{Context, Error, Result};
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
        || number.is_some_and(|it| name == part_name(it, true) || name == part_name(it, false))
}

/// Refuses a `folder` that holds anything but a listing and the parts that it lists, at their sizes.
pub fn check_holds_parts(storage: &AnyStorage, folder: &Path) -> Result<()> {
    #[derive(Deserialize)]
    struct Part {
        file: String,
        bytes: u64,
    }
    let listing = File::open_if_present(storage, &folder.join(LISTING), Access::Read)?;
    let read = |file: File| file.read(0..file.stat()?.size_bytes.min(MOST_LISTING_BYTES));
    let listing = listing.map(read).transpose()?;
    let parts: Vec<Part> = serde_json::from_slice(&listing.unwrap_or_default()).unwrap_or_default();
    let sizes: HashMap<_, _> = parts
        .iter()
        .map(|it| (OsStr::new(&it.file), it.bytes))
        .collect();
    for name in storage.list(folder).cannot("list", folder)? {
        let size_bytes = look(storage, &folder.join(&name))?
            .filter(|it| it.irregular().is_none())
            .map(|it| it.size_bytes);
        let is_listed = size_bytes.is_some_and(|size| sizes.get(&*name) == Some(&size));
        if !(is_listed && is_ours(&name) || name == LISTING && !parts.is_empty()) {
            let cause = format!(
                "{} holds {}, which qmsort did not write there",
                folder.display(),
                name.display()
            );
            return Err(Error::failed(cause).advise("name a folder that is new or empty"));
        }
    }
    Ok(())
}

/// Puts the folder `from` at `to`. What was there goes to `from`, or else to `aside`.
pub(super) fn replace(storage: &AnyStorage, from: &Path, to: &Path, aside: &Path) -> Result<()> {
    match storage.rename(from, to) {
        Err(error)
            if matches!(
                error.kind(),
                ErrorKind::DirectoryNotEmpty | ErrorKind::AlreadyExists
            ) => {}
        renamed => return renamed.cannot("write", to),
    }
    check_holds_parts(storage, to)?;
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

/// Removes a folder of parts.
pub(super) fn remove(storage: &AnyStorage, folder: &Path) -> Result<()> {
    let names = if_present(storage.list(folder)).cannot("list", folder)?;
    for name in names.iter().flatten().filter(|name| is_ours(name)) {
        if_present(storage.remove(&folder.join(name))).cannot("remove", &folder.join(name))?;
    }
    if_present(storage.remove_folder(folder))
        .map(drop)
        .cannot("remove", folder)
}
