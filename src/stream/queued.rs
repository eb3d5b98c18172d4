//! What a queue holds: a block of a run, or some records of a sorted input.

use crate::error::Result;
use crate::record::Shape;
use crate::run::{Block, FileId, Records};

#[derive(Clone)]
enum Content {
    /// With the file that it came from.
    Block(Block, FileId),
    Records(Records),
}

/// A block in a queue, trimmed to its extent.
#[derive(Clone)]
pub struct Queued {
    content: Content,
    /// How many of its rows an earlier window has merged.
    pub(super) used_rows: usize,
    /// Whether an earlier window has checked it.
    pub(super) is_checked: bool,
}

impl Queued {
    pub(super) fn of_block(block: Block, file: FileId) -> Self {
        Self::new(Content::Block(block, file))
    }

    pub(super) fn of_records(records: Records) -> Self {
        Self::new(Content::Records(records))
    }

    fn new(content: Content) -> Self {
        Self {
            content,
            used_rows: 0,
            is_checked: false,
        }
    }

    /// The block as it is stored. Inputs are never forwarded, since every rank can read them.
    pub fn into_block(self) -> Option<Block> {
        match self.content {
            Content::Block(block, _) => Some(block),
            Content::Records(_) => None,
        }
    }

    pub(super) fn row_count(&self) -> usize {
        match &self.content {
            Content::Block(block, _) => block.row_count(),
            Content::Records(records) => records.count(),
        }
    }

    /// Bytes that start with the first row's key.
    pub(super) fn first_row(&self) -> &[u8] {
        match &self.content {
            Content::Block(block, _) => block.first_row(),
            Content::Records(records) => &records.first_row,
        }
    }

    /// Fails unless its first key can be relied on.
    pub(super) fn check(&self) -> Result<()> {
        match &self.content {
            Content::Block(block, file) => block.check().map_err(|_| file.damaged()),
            Content::Records(_) => Ok(()),
        }
    }

    /// Checks it, and decodes it into exactly its rows.
    pub(super) fn decode_into(&self, shape: Shape, rows: &mut [u8]) -> Result<()> {
        match &self.content {
            Content::Block(block, file) => {
                block.decode_into(shape, rows).map_err(|_| file.damaged())
            }
            Content::Records(records) => records.decode_into(rows),
        }
    }
}
