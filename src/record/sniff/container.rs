//! Files that hold data in a form that qmsort does not read.
//!
//! Honest data may start with any bytes, so a short magic number counts only if the fields after it
//! are valid too.

use super::Packing;
use crate::error::{Error, Result};
use crate::record::probe::Probe;
use crate::record::{Format, hdf5};

/// Refuses a container.
pub fn check(probe: &mut Probe, format: &Format) -> Result<()> {
    let Some((name, advice)) = container(probe, format)? else {
        return Ok(());
    };
    let path = probe.path.display();
    Err(Error::failed(format!("{path} is {name}, not binary values")).advise(advice))
}

/// The format's name, and how to get the data out.
fn container(probe: &mut Probe, format: &Format) -> Result<Option<(&'static str, &'static str)>> {
    let is_hdf5 = hdf5::has_magic(probe, format)?;
    let head = probe.head.as_slice();
    let found = if Packing::of(head).is_some() {
        ("an archive inside an archive", "unpack the outer one")
    } else if head.starts_with(b"\xfd7zXZ\0") {
        ("an xz file", "unpack it with unxz")
    } else if head.starts_with(b"BZh") && has_at(head, 4, b"1AY&SY") {
        ("a bzip2 file", "unpack it with bunzip2")
    } else if is_zip(head) {
        (
            "a zip file",
            "unpack it with unzip (a .npz holds .npy files)",
        )
    } else if has_at(head, 257, b"ustar\x0000") || has_at(head, 257, b"ustar  \0") {
        (
            "a tar file",
            "unpack it with tar, and name the files that it holds",
        )
    } else if is_hdf5 {
        (
            "an HDF5 file",
            "give only the files of one snapshot, unpacked, and --key with a dataset",
        )
    } else if head.starts_with(b"PAR1") && is_parquet_end(&probe.tail()?, probe.size) {
        ("a Parquet file", "save the data as a .npy or as raw values")
    } else {
        return Ok(None);
    };
    Ok(Some(found))
}

fn has_at(bytes: &[u8], offset: usize, magic: &[u8]) -> bool {
    bytes
        .get(offset..)
        .is_some_and(|rest| rest.starts_with(magic))
}

/// A member's header, with a version, a method and a name; or the whole of an empty archive.
fn is_zip(head: &[u8]) -> bool {
    let member = matches!(head, [b'P', b'K', 3, 4, 10..=63, _, _, _, 0..=99, 0, ..])
        && matches!(head.get(26..28), Some([1..=255, 0] | [_, 1..4]));
    member || (head.len() == 22 && head.starts_with(b"PK\x05\x06\0\0\0\0"))
}

/// The footer's length, and the magic number again.
fn is_parquet_end(tail: &[u8], size: u64) -> bool {
    let [.., a, b, c, d, b'P', b'A', b'R', b'1'] = *tail else {
        return false;
    };
    let footer = [a, b, c, d];
    size >= 12 && footer != *b"PAR1" && u64::from(u32::from_le_bytes(footer)) < size
}
