//! Blocks: the checksummed, compressed unit in which rows are stored and sent.
//!
//! A block is its [`Header`], its rows as [`kernel::pack`] leaves them, and zeros as padding, so
//! that a write ends at a sector. The checksum leaves out the padding, so a block moves to another
//! file untouched.

use std::mem;
use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use bytes::{Buf, Bytes};

use crate::budget::BLOCK_OVERHEAD_BYTES;
use crate::kernel::{self, Malformed};
use crate::record::Shape;
use crate::storage::checksum;

/// The start of a block, little-endian.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
struct Header {
    padding_bytes: u16,
    /// The CRC-32C of the next two fields, and of the packed rows.
    checksum: u32,
    row_count: u16,
    packed_bytes: u32,
}

const HEADER_BYTES: usize = size_of::<Header>();

impl Header {
    fn of(block: &[u8]) -> Self {
        *bytemuck::from_bytes(&block[..HEADER_BYTES])
    }

    fn of_mut(block: &mut [u8]) -> &mut Self {
        bytemuck::from_bytes_mut(&mut block[..HEADER_BYTES])
    }
}

fn checksum_of(block: &[u8]) -> u32 {
    checksum(&block[mem::offset_of!(Header, row_count)..])
}

/// Writes `rows` as a block at the start of `room`, and returns its length.
pub(super) fn encode(shape: Shape, rows: &[u8], room: &mut [u8]) -> usize {
    let packed_len = kernel::pack(shape, rows, &mut room[HEADER_BYTES..]);
    let block = &mut room[..HEADER_BYTES + packed_len];
    *Header::of_mut(block) = Header {
        row_count: (rows.len() / shape.row_bytes) as u16,
        packed_bytes: packed_len as u32,
        ..Header::zeroed()
    };
    Header::of_mut(block).checksum = checksum_of(block);
    block.len()
}

/// Notes that `padding_bytes` follow the block that `block` starts with.
pub(super) fn set_padding(block: &mut [u8], padding_bytes: usize) {
    Header::of_mut(block).padding_bytes = padding_bytes as u16;
}

/// A block, where it has arrived. Nothing that it says is sure until it is [checked](Self::check).
#[derive(Clone)]
pub struct Block(Bytes);

impl Block {
    /// The number of rows, at least one.
    pub fn row_count(&self) -> usize {
        Header::of(&self.0).row_count.into()
    }

    /// Bytes that start with the first row's key. The rest of that row may be missing.
    pub fn first_row(&self) -> &[u8] {
        &self.0[HEADER_BYTES..]
    }

    /// Its length as it is stored, without padding.
    pub fn size_bytes(&self) -> usize {
        self.0.len()
    }

    /// Fails unless its checksum is right.
    pub fn check(&self) -> Result<(), Malformed> {
        (Header::of(&self.0).checksum == checksum_of(&self.0)).ok_or(Malformed)
    }

    /// Checks it, and stores it in `place` with no padding.
    pub(super) fn copy_to(&self, place: &mut [u8]) -> Result<(), Malformed> {
        place.copy_from_slice(&self.0);
        set_padding(place, 0);
        self.check()
    }

    /// Checks it, and decodes it into exactly its rows.
    pub fn decode_into(&self, shape: Shape, rows: &mut [u8]) -> Result<(), Malformed> {
        self.check()?;
        kernel::unpack(shape, &self.0[HEADER_BYTES..], rows)
    }

    /// Its rows.
    pub fn decode(&self, shape: Shape) -> Result<Vec<u8>, Malformed> {
        // Words must be aligned, which a vector of bytes does not promise.
        let size_bytes = self.row_count() * shape.row_bytes;
        let mut words = vec![0u64; size_bytes.div_ceil(8)];
        let rows = &mut bytemuck::cast_slice_mut(&mut words)[..size_bytes];
        self.decode_into(shape, rows).map(|()| rows.to_vec())
    }

    /// A block of only the rows in `keep`, which is not empty.
    pub fn trim(self, shape: Shape, keep: Range<usize>) -> Result<Self, Malformed> {
        if keep.len() == self.row_count() {
            return Ok(self);
        }
        let rows = self.decode(shape)?;
        let rows = &rows[keep.start * shape.row_bytes..keep.end * shape.row_bytes];
        let words: Vec<u64> = bytemuck::pod_collect_to_vec(rows);
        let mut block = vec![0; rows.len() + BLOCK_OVERHEAD_BYTES];
        let len = encode(
            shape,
            &bytemuck::cast_slice(&words)[..rows.len()],
            &mut block,
        );
        block.truncate(len);
        Ok(Self(block.into()))
    }
}

/// Finds the blocks in a stream of bytes that arrives in pieces of any length.
pub struct Parser {
    shape: Shape,
    most_rows: usize,
    partial: Vec<u8>,
    padding_left: usize,
}

impl Parser {
    /// A parser at the start of a block. It takes none of more than `most_rows` rows.
    pub fn new(shape: Shape, most_rows: usize) -> Self {
        Self {
            shape,
            most_rows,
            partial: Vec::new(),
            padding_left: 0,
        }
    }

    /// The shape of the blocks' rows.
    pub fn shape(&self) -> Shape {
        self.shape
    }

    /// Consumes `bytes` up to the end of the next block. `None` if they end first. Only a block that
    /// lies across two pieces is copied.
    pub fn next(&mut self, bytes: &mut Bytes) -> Result<Option<Block>, Malformed> {
        let padding = &bytes[..self.padding_left.min(bytes.len())];
        // No checksum covers the padding's length, and a wrong one could skip whole blocks.
        if padding.iter().fold(0, |bits, byte| bits | byte) != 0 {
            return Err(Malformed);
        }
        self.padding_left -= padding.len();
        bytes.advance(padding.len());
        let header = if self.partial.is_empty() && bytes.len() >= HEADER_BYTES {
            &bytes[..]
        } else if self.fill(HEADER_BYTES, bytes) {
            &self.partial
        } else {
            return Ok(None);
        };
        let header = Header::of(header);
        let (row_count, packed_len) = (header.row_count.into(), header.packed_bytes as usize);
        let most_packed = kernel::packed_bound(row_count * self.shape.row_bytes);
        if !(1..=self.most_rows).contains(&row_count)
            || !(self.shape.key_bytes..=most_packed).contains(&packed_len)
        {
            return Err(Malformed);
        }
        let len = HEADER_BYTES + packed_len;
        let block = if self.partial.is_empty() && bytes.len() >= len {
            bytes.split_to(len)
        } else if self.fill(len, bytes) {
            mem::take(&mut self.partial).into()
        } else {
            return Ok(None);
        };
        self.padding_left = header.padding_bytes.into();
        Ok(Some(Block(block)))
    }

    /// Starts afresh at the start of another block.
    pub fn reset(&mut self) {
        *self = Self::new(self.shape, self.most_rows);
    }

    /// Moves bytes into the partial block until it has `len`, and says whether it has.
    fn fill(&mut self, len: usize, bytes: &mut Bytes) -> bool {
        let missing = len.saturating_sub(self.partial.len());
        let taken = missing.min(bytes.len());
        self.partial.reserve_exact(missing);
        self.partial.extend_from_slice(&bytes[..taken]);
        bytes.advance(taken);
        taken == missing
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_may_be_shorter_than_its_row() {
        let shape = Shape {
            key_bytes: 8000,
            row_bytes: 16_000,
        };
        let row = [[7; 8000], [Shape::BLANK; 8000]].concat();
        let mut stored = vec![0; row.len() + BLOCK_OVERHEAD_BYTES];
        let len = encode(shape, &row, &mut stored);
        assert!(len < shape.key_bytes + 32);
        let block = Parser::new(shape, 1)
            .next(&mut Bytes::from(stored).slice(..len))
            .unwrap()
            .unwrap();
        assert!(block.first_row().starts_with(&row[..shape.key_bytes]));
        assert!(block.decode(shape) == Ok(row));
    }
}
