//! Files that only the options and their names describe.

use std::iter::repeat;
use std::ops::Range;
use std::path::Path;

use super::contents::Contents;
use super::{Class, Format, Header, Key, Npy, Packing, Type};
use crate::error::{Error, Result};

/// `format`, with the type that the files' extensions name if it does not say what they hold.
pub fn typed_by_name(format: &Format, files: &[(&Path, u64)]) -> Result<Format> {
    let mut typed = format.clone();
    if format.is_typed() {
        return Ok(typed);
    }
    let mut named = files.iter().filter_map(|&(path, _)| {
        let extension = Packing::inner_name(path)
            .extension()?
            .to_str()?
            .to_ascii_lowercase();
        Some((path.display(), Type::parse(&extension)?))
    });
    if let Some((first, value_type)) = named.next() {
        if let Some((other, other_type)) = named.find(|(_, other)| *other != value_type) {
            return Err(Error::failed(format!(
                "by their names, {first} holds {value_type} but {other} holds {other_type}"
            ))
            .advise("sort them apart; if they do hold one type, name it with --type"));
        }
        typed.value_type = Some(value_type);
    }
    Ok(typed)
}

/// What the options say the records of `path` are.
pub fn contents(format: &Format, path: &Path) -> Result<Contents> {
    let path = path.display();
    if let Some(axis) = format.axis {
        return Err(Error::failed(format!(
            "--axis {axis} is for a .npy, but {path} is not one"
        ))
        .advise("for rows of raw values, give their size with --record-size instead"));
    }
    let (keys, sums) = (
        repeat("--key").zip(&format.keys),
        repeat("--sum").zip(&format.sums),
    );
    if let Some((option, key)) = keys.chain(sums).find(|(_, key)| key.field().is_none()) {
        return Err(Error::failed(format!(
            "{option} {key} names a field or a column, but {path} is not a .npy"
        ))
        .advise("for raw records, pass --record-size BYTES and --key OFFSET:TYPE"));
    }
    let description = match format.record_bytes {
        Some(bytes) if format.keys.is_empty() => format!("{bytes}-byte records"),
        Some(bytes) => format!("{bytes}-byte records by {}", format.describe_keys()),
        None => format.plain_type().describe(),
    };
    Ok(Contents {
        record_bytes: format.raw_record_bytes(),
        fields: format.raw_fields().collect(),
        first_key: format.raw_fields().next(),
        sums: format.sums.iter().filter_map(Key::field).collect(),
        header: Header::Copied {
            bytes: format.header_bytes.unwrap_or(0),
        },
        description,
    })
}

/// The header of a `.npy` that holds the output for raw `contents`.
pub fn npy_header(format: &Format, contents: &Contents) -> Result<Npy> {
    let npy = match format.record_bytes {
        Some(bytes) => Npy::of_records(bytes, &contents.fields, &contents.sums, format.mode),
        None => Some(Npy::of_values(format.plain_type(), format.mode)),
    };
    npy.ok_or_else(|| {
        Error::usage("the output is named .npy, whose fields cannot overlap as the keys do")
            .advise("give the output another name, to get raw records")
    })
}

/// Where a file's records lie, between its header and its trailer. A shard of no bytes at all has
/// neither to drop.
pub fn data((path, size): (&Path, u64), format: &Format) -> Result<Range<u64>> {
    let (start, trailer_bytes) = (
        format.raw_offset().unwrap_or(0),
        format.trailer_bytes.unwrap_or(0),
    );
    match size.checked_sub(trailer_bytes) {
        _ if size == 0 && format.header_bytes.is_none() => Ok(0..0),
        Some(end) if start <= end => Ok(start..end),
        _ => {
            let (parts, options) = match (start, trailer_bytes) {
                (_, 0) => (
                    format!("header of {start}"),
                    format.header_option().to_owned(),
                ),
                (0, _) => (
                    format!("trailer of {trailer_bytes}"),
                    "--trailer".to_owned(),
                ),
                _ => (
                    format!("header of {start} and its trailer of {trailer_bytes}"),
                    format!("{} or --trailer", format.header_option()),
                ),
            };
            let path = path.display();
            Err(
                Error::failed(format!("{path} has {size} bytes, fewer than its {parts}")).advise(
                    format!("correct {options}, or copy the file again if it is cut short"),
                ),
            )
        }
    }
}

/// The records of `record_bytes` in a file's `data`, which they must fill.
pub fn record_count(
    (path, size): (&Path, u64),
    data: &Range<u64>,
    record_bytes: usize,
    format: &Format,
) -> Result<u64> {
    let data_bytes = data.end - data.start;
    if data_bytes.is_multiple_of(record_bytes as u64) {
        return Ok(data_bytes / record_bytes as u64);
    }
    let value_type = format.plain_type();
    let plain = format.record_bytes.is_none() && value_type.bytes() == record_bytes;
    let (items, resize) = match plain {
        true => (
            format!("{value_type} values"),
            advise_type(value_type, data_bytes),
        ),
        false => ("records".to_owned(), "check --record-size".to_owned()),
    };
    let (place, frame) = match (data.start > 0, data.end < size) {
        (false, false) => (
            "",
            "if it has a header, pass --header BYTES or --skip BYTES",
        ),
        (true, false) => (
            " after its header",
            "check the header's size, and pass --trailer BYTES if anything follows the data",
        ),
        (false, true) => (" before its trailer", "check the trailer's size"),
        (true, true) => (
            " between its header and its trailer",
            "check the sizes of both",
        ),
    };
    Err(Error::failed(format!(
        "{} has {data_bytes} bytes{place}, which is not a whole number of {record_bytes}-byte {items}",
        path.display()
    ))
    .advise(match place {
        "" => format!("{resize}; {frame}"),
        // Whoever knows of a header knows the type.
        _ => frame.to_owned(),
    }))
}

/// Names the widest narrower type that would fit. Single bytes fit anything, so they prove nothing.
fn advise_type(value_type: Type, data_bytes: u64) -> String {
    let fitting = [8, 4, 2]
        .into_iter()
        .filter(|&bytes| {
            value_type.class() != Class::Bytes && data_bytes.is_multiple_of(bytes as u64)
        })
        .find_map(|bytes| Type::new(value_type.class(), bytes, value_type.is_big_endian()));
    match fitting {
        Some(other) => format!(
            "if it holds {}-byte values, pass --type {other}",
            other.bytes()
        ),
        None => "say what it holds with --type, or with --record-size and --key".to_owned(),
    }
}
