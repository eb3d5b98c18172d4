//! The serving end: reads what other ranks pull, and sends it.

use std::collections::VecDeque;
use std::sync::Arc;

use super::Pull;
use crate::cluster::{Post, Service, Topic};
use crate::error::Result;
use crate::run::Files;
use crate::storage::{Frame, Frames, Pending};

/// Answers pulls in the order of their arrival, which is how receivers tell the answers apart.
pub struct Holder {
    files: Arc<Files>,
    frames: Frames,
    reads: VecDeque<(usize, Pending<Result<Frame>>)>,
}

impl Holder {
    /// A holder of `files` that has at most `frames` on their way.
    pub fn new(files: Files, frames: Frames) -> Self {
        Self {
            files: Arc::new(files),
            frames,
            reads: VecDeque::new(),
        }
    }
}

impl Service for Holder {
    fn attend(&mut self, post: &mut Post) -> Result<()> {
        while !self.frames.is_exhausted()
            && let Some((receiver, pull)) = post.take::<Pull>(Topic::Pull)
        {
            let read = pull.read(&self.files, self.frames.take());
            self.reads.push_back((receiver, read));
        }
        while let Some((receiver, read)) = self.reads.front()
            && let Some(frame) = read.poll()
        {
            post.send_frame(*receiver, frame?)?;
            self.reads.pop_front();
        }
        Ok(())
    }
}
