//! One stream of a feed: a chain of extents, which arrive as frames and leave as blocks.
//!
//! Only the next two blocks are parsed, so a queue takes no more memory however short they are.

use std::collections::VecDeque;
use std::mem;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::Pull;
use super::queued::Queued;
use crate::error::Result;
use crate::kernel::Malformed;
use crate::run::{Block, Cutter, Extent, Parser};
use crate::storage::Frame;

/// What finds a stream's blocks.
pub enum Finder {
    Blocks(Parser),
    Records(Cutter),
}

pub struct Queue {
    /// What is still to be asked for.
    unasked: VecDeque<Extent>,
    /// What is still to be parsed.
    unparsed: VecDeque<Extent>,
    /// The pulls that lie between, and the number of the first.
    pulls: VecDeque<Asked>,
    first_number: usize,
    finder: Finder,
    pub blocks: VecDeque<Queued>,
    /// Has a clone for each frame that is asked for or in use.
    token: Arc<()>,
}

struct Asked {
    /// The part of the answer that belongs to the extent.
    wanted: Range<usize>,
    ends_extent: bool,
    token: Option<Arc<()>>,
    /// What is left of that part, once it has arrived.
    answer: Option<Bytes>,
}

/// A frame that counts against its queue until its last block is dropped.
struct Lent(Frame, #[expect(dead_code)] Option<Arc<()>>);

impl AsRef<[u8]> for Lent {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Queue {
    pub fn new(extents: Vec<Extent>, finder: Finder) -> Self {
        Self {
            unasked: extents.clone().into(),
            unparsed: extents.into(),
            pulls: VecDeque::new(),
            first_number: 0,
            finder,
            blocks: VecDeque::new(),
            token: Arc::default(),
        }
    }

    pub fn frame_count(&self) -> usize {
        Arc::strong_count(&self.token) - 1
    }

    pub fn sees_ahead(&self) -> bool {
        self.blocks.len() >= 2 || self.unparsed.is_empty()
    }

    /// The next pull of up to `most_bytes`, with its number and holder.
    pub fn ask(&mut self, most_bytes: u64, sector_bytes: u64) -> Option<(usize, usize, Pull)> {
        let extent = self.unasked.front_mut()?;
        let start = extent.bytes.start / sector_bytes * sector_bytes;
        let end = extent.bytes.end.min(start + most_bytes);
        let (file, holder, ends_extent) = (extent.file, extent.holder, end == extent.bytes.end);
        let first = mem::replace(&mut extent.bytes.start, end);
        self.unasked.pop_front_if(|_| ends_extent);
        let number = self.first_number + self.pulls.len();
        self.pulls.push_back(Asked {
            wanted: (first - start) as usize..(end - start) as usize,
            ends_extent,
            token: Some(self.token.clone()),
            answer: None,
        });
        let (bytes, least_bytes) = (
            start..end.next_multiple_of(sector_bytes),
            (end - start) as usize,
        );
        Some((
            number,
            holder,
            Pull {
                file,
                bytes,
                least_bytes,
            },
        ))
    }

    /// Takes the answer to a pull. Those of two holders may overtake each other.
    pub fn take_in(&mut self, number: usize, frame: Frame) -> Result<()> {
        let asked = &mut self.pulls[number - self.first_number];
        let whole = Bytes::from_owner(Lent(frame, asked.token.take()));
        asked.answer = Some(whole.slice(asked.wanted.clone()));
        self.look_ahead()
    }

    /// Parses what has arrived, until there are two blocks.
    pub fn look_ahead(&mut self) -> Result<()> {
        while self.blocks.len() < 2
            && let Some(asked) = self.pulls.front_mut()
            && let Some(bytes) = &mut asked.answer
        {
            let extent = &mut self.unparsed[0];
            let file = extent.file;
            let block = match &mut self.finder {
                Finder::Blocks(parser) => (next_block(parser, extent, bytes))
                    .map_err(|Malformed| file.damaged())?
                    .map(|block| Queued::of_block(block, file)),
                Finder::Records(cutter) => cutter.next(extent, bytes)?.map(Queued::of_records),
            };
            if block.is_none() || extent.positions.is_empty() {
                if asked.ends_extent {
                    extent.positions.is_empty().ok_or_else(|| file.damaged())?;
                    self.unparsed.pop_front();
                    if let Finder::Blocks(parser) = &mut self.finder {
                        parser.reset();
                    }
                }
                self.pulls.pop_front();
                self.first_number += 1;
            }
            self.blocks.extend(block);
        }
        Ok(())
    }
}

/// The part of the next block in `bytes` that `extent` wants, which then starts after it.
fn next_block(
    parser: &mut Parser,
    extent: &mut Extent,
    bytes: &mut Bytes,
) -> Result<Option<Block>, Malformed> {
    if extent.positions.is_empty() {
        return Ok(None);
    }
    let Some(block) = parser.next(bytes)? else {
        return Ok(None);
    };
    let skip = mem::take(&mut extent.skip);
    let wanted = (extent.positions.end - extent.positions.start) as usize;
    let keep = skip..block.row_count().min(skip + wanted);
    (!keep.is_empty()).ok_or(Malformed)?;
    extent.positions.start += keep.len() as u64;
    block.trim(parser.shape(), keep).map(Some)
}
