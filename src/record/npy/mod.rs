//! The header of numpy's `.npy` files, versions 1 to 3.

use serde::{Deserialize, Serialize};

const MAGIC: &[u8] = b"\x93NUMPY";

/// numpy starts the data at a multiple of this.
const ALIGNMENT_BYTES: usize = 64;

/// numpy leaves room for this many digits, so that a header's size does not depend on its count.
const COUNT_DIGITS: usize = 21;

/// The header of a `.npy` of one dimension, but for its count.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Npy {
    /// The dtype, as a Python literal.
    descr: String,
}

impl Npy {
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
