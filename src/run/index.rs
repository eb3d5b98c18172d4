//! A slice's index: an entry for each block, and one more for where the last block ends.
//!
//! | bytes | field |
//! | --- | --- |
//! | 8 | rows in the blocks before, little-endian |
//! | 8 | the block's offset in the file, little-endian |
//! | 12 | the start of its first key, in `memcmp` order |
//! | 4 | CRC-32C of the above, little-endian |

use crate::record::Shape;
use crate::storage::checksum;

/// What the index knows of a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry {
    /// The rows of the slice that come before it.
    pub rows_before: u64,
    /// Where it starts in the file.
    pub offset: u64,
    /// The [`prefix`](Self::prefix) of its first row.
    pub prefix: [u8; Self::PREFIX_BYTES],
}

impl Entry {
    /// The size of an entry on disk.
    pub const BYTES: usize = 32;
    /// How much of a key an entry holds.
    pub const PREFIX_BYTES: usize = 12;

    /// The start of the key that `row` starts with.
    pub fn prefix(shape: Shape, row: &[u8]) -> [u8; Self::PREFIX_BYTES] {
        let bytes = shape.prefix(row).to_be_bytes();
        std::array::from_fn(|at| bytes[at])
    }

    /// The entry as it is stored.
    pub fn encode(self) -> [u8; Self::BYTES] {
        let mut bytes = [0; Self::BYTES];
        bytes[..8].copy_from_slice(&self.rows_before.to_le_bytes());
        bytes[8..16].copy_from_slice(&self.offset.to_le_bytes());
        bytes[16..28].copy_from_slice(&self.prefix);
        let sum = checksum(&bytes[..28]);
        bytes[28..].copy_from_slice(&sum.to_le_bytes());
        bytes
    }

    /// The entry that `bytes` start with, if its checksum is right.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let (rows_before, rest) = bytes.split_first_chunk()?;
        let (offset, rest) = rest.split_first_chunk()?;
        let (&prefix, rest) = rest.split_first_chunk()?;
        (u32::from_le_bytes(*rest.first_chunk()?) == checksum(&bytes[..28])).then(|| Self {
            rows_before: u64::from_le_bytes(*rows_before),
            offset: u64::from_le_bytes(*offset),
            prefix,
        })
    }
}
