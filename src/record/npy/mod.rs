//! numpy's `.npy` files, versions 1 to 3: the header's frame, read and written.

mod array;
mod dtype;
mod literal;

use serde::{Deserialize, Serialize};

use super::key::uncovered;
use super::source::Source;
use super::{Field, Type};
use crate::error::{Error, Result};
pub use array::Array;
use literal::Literal;

const MAGIC: &[u8] = b"\x93NUMPY";

/// numpy starts the data at a multiple of this.
const ALIGNMENT_BYTES: usize = 64;

/// numpy leaves room for this many digits, so that a header's size does not depend on its count.
const COUNT_DIGITS: usize = 21;

/// Room for a name on every byte of the largest record. More is a damaged length.
const MAX_TEXT_BYTES: u64 = 2 << 20;

/// The header of a `.npy` of one dimension, but for its count.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Npy {
    /// The dtype, as a Python literal.
    descr: String,
}

impl Npy {
    fn new(descr: &Literal) -> Self {
        let descr = descr.to_string();
        Self { descr }
    }

    /// The header of plain values, if numpy has their type.
    pub fn of_values(value_type: Type) -> Option<Self> {
        Some(Self::new(&Literal::Text(dtype::code_of(value_type)?)))
    }

    /// The header of records with the fields `key0`, `key1` and so on, and `payload0` and so on
    /// between them; unless the keys overlap, or numpy lacks a type.
    pub fn of_records(record_bytes: usize, fields: &[Field]) -> Option<Self> {
        let entry = |name, code| Literal::Tuple(vec![Literal::Text(name), Literal::Text(code)]);
        let mut entries = Vec::new();
        for (index, field) in fields.iter().enumerate() {
            let code = dtype::code_of(field.value_type)?;
            entries.push((field.range(), entry(format!("key{index}"), code)));
        }
        for (index, gap) in uncovered(record_bytes, fields).into_iter().enumerate() {
            let code = format!("|V{}", gap.len());
            entries.push((gap, entry(format!("payload{index}"), code)));
        }
        entries.sort_by_key(|(range, _)| range.start);
        let (ranges, entries): (Vec<_>, _) = entries.into_iter().unzip();
        let overlap = ranges.windows(2).any(|pair| pair[0].end > pair[1].start);
        (!overlap).then(|| Self::new(&Literal::List(entries)))
    }

    /// The dtype as the header spells it, such as `'<u4'`.
    pub fn descr(&self) -> &str {
        &self.descr
    }

    /// The header as numpy would write it. Its size is the same for every count.
    pub fn render(&self, record_count: u64) -> Vec<u8> {
        let room = " ".repeat(COUNT_DIGITS - record_count.to_string().len());
        let text = format!(
            "{{'descr': {}, 'fortran_order': False, 'shape': ({record_count},), }}{room}",
            self.descr
        );
        let latin1: Option<Vec<u8>> = text.chars().map(|c| c.try_into().ok()).collect();
        match latin1 {
            Some(text) => frame(1, &text).or_else(|| frame(2, &text)),
            None => frame(3, text.as_bytes()),
        }
        .expect("a header that was read is far below 4 GiB")
    }
}

/// Whether a file that starts with `head` is a `.npy`.
pub fn has_magic(head: &[u8]) -> bool {
    head.starts_with(MAGIC)
}

/// The header's text, and where the data starts.
fn unframe(source: &mut Source) -> Result<(String, u64)> {
    let version = match *take(source, MAGIC.len() as u64, 2)? {
        [version @ 1..=3, 0] => version,
        _ => return Err(damaged(source, "its version is not 1.0, 2.0 or 3.0")),
    };
    let length_start = MAGIC.len() as u64 + 2;
    let length = take(source, length_start, length_bytes(version) as u64)?;
    let text_start = length_start + length.len() as u64;
    let text_bytes = length.iter().rfold(0, |n, &byte| n << 8 | u64::from(byte));
    if text_bytes > MAX_TEXT_BYTES {
        return Err(damaged(
            source,
            &format!("its header claims {text_bytes} bytes"),
        ));
    }
    let text = take(source, text_start, text_bytes)?;
    let text = match version {
        3 => String::from_utf8(text).map_err(|_| damaged(source, "its header is not UTF-8"))?,
        _ => text.into_iter().map(char::from).collect(),
    };
    Ok((text, text_start + text_bytes))
}

fn take(source: &mut Source, start: u64, bytes: u64) -> Result<Vec<u8>> {
    if start + bytes > source.size {
        return Err(damaged(source, "it is cut short inside its header"));
    }
    source.read(start..start + bytes)
}

fn damaged(source: &Source, cause: &str) -> Error {
    Error::failed(format!(
        "{} starts as a .npy, but {cause}",
        source.path.display()
    ))
    .advise("copy or save it again; if it is no .npy, pass --skip 0 to read it as raw bytes")
}

/// The size of the field that gives the length of the text.
fn length_bytes(version: u8) -> usize {
    if version == 1 { 2 } else { 4 }
}

/// Wraps the text, unless it is too long for this version.
fn frame(version: u8, text: &[u8]) -> Option<Vec<u8>> {
    let text_start = MAGIC.len() + 2 + length_bytes(version);
    let total_bytes = (text_start + text.len() + 2).next_multiple_of(ALIGNMENT_BYTES);
    let length = ((total_bytes - text_start) as u64).to_le_bytes();
    let (length, excess) = length.split_at(length_bytes(version));
    let mut header = [MAGIC, &[version, 0], length, text].concat();
    header.resize(total_bytes - 1, b' ');
    header.push(b'\n');
    excess.iter().all(|&byte| byte == 0).then_some(header)
}
