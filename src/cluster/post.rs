//! A rank's mailbox: typed notes by topic, and frames of blocks.

use std::collections::VecDeque;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Message, Transport};
use crate::error::Result;
use crate::storage::{Frame, Frames};

/// What a note is about. It is the note's first byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Topic {
    /// A step of a reduction or a broadcast.
    Collective,
    /// A worker asks for a task.
    Request,
    /// The coordinator hands out a task.
    Task,
    /// The coordinator has no task left.
    Stop,
    /// The workers' reduced result.
    Result,
    /// The slices that the receiver is to pull in this round.
    Parcels,
    /// A request for blocks.
    Pull,
    /// The sender asks where a string of its own differs from one of the receiver's.
    Question,
    /// Where it does.
    Answer,
    /// The sender has given up this attempt, and why. Nothing follows it.
    Quit,
}

/// Sends messages, and keeps those that have arrived until they are wanted.
pub struct Post {
    pub(super) transport: Box<dyn Transport>,
    notes: [VecDeque<(usize, Vec<u8>)>; Topic::Quit as usize + 1],
    frames: VecDeque<(usize, Frame)>,
    landing: Frames,
    /// Whether anything was sent or has arrived since this was last cleared.
    pub(super) active: bool,
    sent_bytes: u64,
}

impl Post {
    pub(super) fn new(transport: Box<dyn Transport>) -> Self {
        Self {
            transport,
            notes: Default::default(),
            frames: VecDeque::new(),
            landing: no_frames(),
            active: false,
            sent_bytes: 0,
        }
    }

    /// Sends a note to any rank, this one included.
    pub fn send(&mut self, to: usize, topic: Topic, note: &impl Serialize) -> Result<()> {
        let note = postcard::to_extend(note, vec![topic as u8]).expect("notes are plain data");
        self.dispatch(to, Message::Note(note))
    }

    /// Sends blocks to a rank that has asked for them.
    pub fn send_frame(&mut self, to: usize, frame: Frame) -> Result<()> {
        self.dispatch(to, Message::Frame(frame))
    }

    /// The oldest note on `topic`, and its sender.
    pub fn take<T: DeserializeOwned>(&mut self, topic: Topic) -> Option<(usize, T)> {
        let (from, note) = self.notes[topic as usize].pop_front()?;
        Some((from, open(&note)))
    }

    /// The oldest note on `topic` from one rank.
    pub fn take_from<T: DeserializeOwned>(&mut self, from: usize, topic: Topic) -> Option<T> {
        let notes = &mut self.notes[topic as usize];
        let place = notes.iter().position(|(sender, _)| *sender == from)?;
        notes.remove(place).map(|(_, note)| open(&note))
    }

    /// The oldest frame, and its sender.
    pub fn take_frame(&mut self) -> Option<(usize, Frame)> {
        self.frames.pop_front()
    }

    /// Notes that something has arrived by another way, so that the rank does not rest yet.
    pub fn stir(&mut self) {
        self.active = true;
    }

    /// Reserves the memory that other ranks' blocks land in. A rank asks for no more than fits.
    pub fn reserve(&mut self, landing: Frames) {
        self.landing = landing;
    }

    /// Frees that memory, once no blocks are on their way.
    pub fn release(&mut self) {
        self.landing = no_frames();
    }

    /// All that this rank has sent to others.
    pub fn sent_bytes(&self) -> u64 {
        self.sent_bytes
    }

    pub(super) fn waiting(&self, topic: Topic) -> usize {
        self.notes[topic as usize].len()
    }

    /// Files what has arrived.
    pub(super) fn collect(&mut self) -> Result<()> {
        while let Some((from, message)) = self.transport.receive(&self.landing)? {
            self.file(from, message);
        }
        Ok(())
    }

    pub(super) fn clear(&mut self) {
        self.notes = Default::default();
        self.frames.clear();
        self.release();
    }

    fn dispatch(&mut self, to: usize, message: Message) -> Result<()> {
        if to == self.transport.id() {
            self.file(to, message);
            return Ok(());
        }
        self.active = true;
        self.sent_bytes += match &message {
            Message::Note(note) => note.len() as u64,
            Message::Frame(frame) => frame.len() as u64,
        };
        self.transport.send(to, message)
    }

    fn file(&mut self, from: usize, message: Message) {
        self.active = true;
        match message {
            Message::Note(note) => self.notes[usize::from(note[0])].push_back((from, note)),
            Message::Frame(frame) => self.frames.push_back((from, frame)),
        }
    }
}

fn no_frames() -> Frames {
    Frames::new(0, 0).expect("an empty pool takes no memory")
}

fn open<T: DeserializeOwned>(note: &[u8]) -> T {
    postcard::from_bytes(&note[1..]).expect("every rank runs the same program")
}
