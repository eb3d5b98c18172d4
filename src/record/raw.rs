//! Files that only the options describe.

use std::path::Path;

use super::reading::Contents;
use super::{Class, Field, Format, Header, Type};
use crate::error::{Error, Result};

/// What the options say the records of `path` are.
pub fn contents(format: &Format, path: &Path) -> Result<Contents> {
    let mut fields = Vec::new();
    for key in &format.keys {
        fields.push(key.field().ok_or_else(|| {
            let path = path.display();
            Error::failed(format!(
                "--key {key} names a field, but {path} is not a .npy"
            ))
            .advise("for raw records, pass --record-size BYTES and --key OFFSET:TYPE")
        })?);
    }
    let value_type = format.value_type.unwrap_or(Type::DEFAULT);
    let description = match format.record_bytes {
        Some(bytes) => format!("{bytes}-byte records by {}", format.describe_keys()),
        None => value_type.describe(),
    };
    if fields.is_empty() {
        fields.push(Field::ascending(0, value_type));
    }
    Ok(Contents {
        record_bytes: format.record_bytes.unwrap_or(value_type.bytes()),
        fields,
        header: Header::Copied {
            bytes: format.header_bytes.unwrap_or(0),
        },
        description,
        assumed: format.value_type.is_none() && format.record_bytes.is_none(),
    })
}

/// Where each file's records start, after a header of `offset` bytes. A shard of no bytes at all
/// has no header to skip.
pub fn data_offsets(files: &[(&Path, u64)], offset: u64, format: &Format) -> Result<Vec<u64>> {
    let offset_in = |&(path, size): &(&Path, u64)| match size {
        0 if format.skip_bytes.is_some() => Ok(0),
        _ if size >= offset => Ok(offset),
        _ => Err(Error::failed(format!(
            "{} has {size} bytes, fewer than its header of {offset}",
            path.display()
        ))
        .advise(format!(
            "correct {}, or copy the file again if it is cut short",
            format.skip_bytes.map_or("--header", |_| "--skip")
        ))),
    };
    files.iter().map(offset_in).collect()
}

/// The records of `record_bytes` from `offset` on, which must fill the file.
pub fn record_count(
    (path, size): (&Path, u64),
    offset: u64,
    record_bytes: usize,
    format: &Format,
) -> Result<u64> {
    let data_bytes = size - offset;
    if data_bytes.is_multiple_of(record_bytes as u64) {
        return Ok(data_bytes / record_bytes as u64);
    }
    let value_type = format.value_type.unwrap_or(Type::DEFAULT);
    let plain = format.record_bytes.is_none() && value_type.bytes() == record_bytes;
    let (items, resize) = match plain {
        true => (
            format!("{value_type} values"),
            advise_type(value_type, data_bytes),
        ),
        false => ("records".to_owned(), "check --record-size".to_owned()),
    };
    let (after, header) = match offset {
        0 => (
            "",
            "if it has a header, pass --header BYTES or --skip BYTES",
        ),
        _ => (" after its header", "check the header's size"),
    };
    Err(Error::failed(format!(
        "{} has {data_bytes} bytes{after}, which is not a whole number of {record_bytes}-byte {items}",
        path.display()
    ))
    .advise(format!("{resize}; {header}")))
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
