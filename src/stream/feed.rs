//! The receiving end: keeps frames of blocks coming for each of many streams.
//!
//! Blocks stay in the frame that they arrive in, until the last of them is used up. Every stream has
//! a reserve of frames that no other can take, so each can always get its next two blocks. The spare
//! ones go to the stream that last ran dry, which is the only one in use when runs do not overlap.

use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::sync::Arc;

use super::queue::{Finder, Queue};
use super::queued::Queued;
use crate::budget::{Budget, Grain, SPARE_FRAMES};
use crate::cluster::{Post, Rank, Topic};
use crate::error::Result;
use crate::record::Shape;
use crate::run::{Cutter, Extent, Files, Parser};
use crate::storage::{Frame, Frames, Pending};

/// Enough to keep several holders' disks busy, and few enough not to swamp the network.
const MOST_PULLS: usize = 64;

/// A pull's stream, and its number there.
type Ticket = (usize, usize);

/// Pulls the blocks of some streams. Their holders must be serving.
pub struct Feed {
    pub(super) shape: Shape,
    queues: Vec<Queue>,
    /// The streams that may have room for another pull, in turn; and whether each is among them.
    waiting: VecDeque<usize>,
    is_waiting: Vec<bool>,
    /// The pulls under way at each other rank, oldest first.
    asked: BTreeMap<usize, VecDeque<Ticket>>,
    /// The same for what this rank holds, and reads for itself.
    reads: VecDeque<(Ticket, Pending<Result<Frame>>)>,
    pull_count: usize,
    me: usize,
    files: Arc<Files>,
    frames: Frames,
    sector_bytes: u64,
    reserve_frames: usize,
    driest: usize,
}

impl Feed {
    /// A feed of `streams`, each a chain of extents. It takes the place of any that `rank` had.
    pub fn new(
        streams: Vec<Vec<Extent>>,
        files: Files,
        shape: Shape,
        budget: &Budget,
        grain: Grain,
        rank: &mut Rank,
    ) -> Result<Self> {
        let count = streams.len();
        let mut pool = budget.queues(count, grain);
        // Memory costs time when it is first touched, which a small job notices.
        let lengths = streams
            .iter()
            .flatten()
            .map(|it| it.bytes.end - it.bytes.start);
        let sectors = (lengths.max().unwrap_or(0) as usize).div_ceil(grain.sector_bytes) + 1;
        pool.frame_bytes = pool.frame_bytes.min(sectors * grain.sector_bytes);
        let frames = Frames::of(pool)?;
        rank.post.reserve(frames.clone());
        let queue = |extents: Vec<Extent>| {
            let finder = match (
                extents.first().and_then(|it| it.file.input()),
                &files.inputs,
            ) {
                (Some(_), Some(inputs)) => {
                    Finder::Records(Cutter::new(inputs.clone(), budget.block_rows))
                }
                _ => Finder::Blocks(Parser::new(shape, budget.block_rows)),
            };
            Queue::new(extents, finder)
        };
        Ok(Self {
            shape,
            queues: streams.into_iter().map(queue).collect(),
            waiting: (0..count).collect(),
            is_waiting: vec![true; count],
            asked: BTreeMap::new(),
            reads: VecDeque::new(),
            pull_count: 0,
            me: rank.id(),
            files: Arc::new(files),
            frames,
            sector_bytes: grain.sector_bytes as u64,
            reserve_frames: (pool.frame_count.saturating_sub(SPARE_FRAMES) / count.max(1)).max(2),
            driest: 0,
        })
    }

    /// Takes in the frames that have arrived, and asks for more.
    pub fn advance(&mut self, post: &mut Post) -> Result<()> {
        while let Some((holder, frame)) = post.take_frame() {
            let ticket = self.asked.get_mut(&holder).and_then(VecDeque::pop_front);
            self.take_in(ticket.expect("a frame answers a pull"), frame)?;
        }
        while let Some(&(ticket, ref read)) = self.reads.front()
            && let Some(frame) = read.poll()
        {
            self.reads.pop_front();
            post.stir();
            self.take_in(ticket, frame?)?;
        }
        while self.pull_count < MOST_PULLS
            && let Some(stream) = self.waiting.pop_front()
        {
            self.is_waiting[stream] = false;
            if self.has_room(stream) {
                self.pull(stream, post)?;
            }
        }
        Ok(())
    }

    /// The number of streams.
    pub fn stream_count(&self) -> usize {
        self.queues.len()
    }

    /// The next block of `stream`, if it has arrived.
    pub fn front(&mut self, stream: usize) -> Option<&mut Queued> {
        self.queues[stream].blocks.front_mut()
    }

    /// Whether what follows the next block of `stream` is known: another block, or the end.
    pub fn sees_ahead(&self, stream: usize) -> bool {
        self.queues[stream].sees_ahead()
    }

    /// Takes the next block of `stream`, if it has arrived.
    pub fn pop(&mut self, stream: usize) -> Result<Option<Queued>> {
        let queued = self.queues[stream].blocks.pop_front();
        self.wake(stream);
        self.queues[stream].look_ahead().map(|()| queued)
    }

    /// Puts back a block that is not used up.
    pub(super) fn push_front(&mut self, stream: usize, queued: Queued) {
        self.queues[stream].blocks.push_front(queued);
    }

    /// Notes that a window ended early for want of `stream`'s blocks.
    pub(super) fn ran_dry(&mut self, stream: usize) {
        self.driest = stream;
        self.wake(stream);
    }

    /// Notes that `stream` may have a frame free, as after its blocks are dropped.
    pub fn wake(&mut self, stream: usize) {
        if !mem::replace(&mut self.is_waiting[stream], true) {
            self.waiting.push_back(stream);
        }
    }

    fn take_in(&mut self, (stream, number): Ticket, frame: Frame) -> Result<()> {
        self.pull_count -= 1;
        self.wake(stream);
        self.queues[stream].take_in(number, frame)
    }

    fn has_room(&self, stream: usize) -> bool {
        let claims = self
            .queues
            .iter()
            .map(|it| it.frame_count().max(self.reserve_frames));
        self.queues[stream].frame_count() < self.reserve_frames
            || stream == self.driest && claims.sum::<usize>() < self.frames.frame_count()
    }

    fn pull(&mut self, stream: usize, post: &mut Post) -> Result<()> {
        let most_bytes = self.frames.frame_bytes() as u64;
        let Some((number, holder, pull)) = self.queues[stream].ask(most_bytes, self.sector_bytes)
        else {
            return Ok(());
        };
        self.pull_count += 1;
        self.wake(stream);
        if holder == self.me || pull.file.input().is_some() {
            let read = pull.read(&self.files, self.frames.take());
            self.reads.push_back(((stream, number), read));
            post.stir();
            return Ok(());
        }
        self.asked
            .entry(holder)
            .or_default()
            .push_back((stream, number));
        post.send(holder, Topic::Pull, &pull)
    }
}
