//! Blocks on their way from the rank that holds them to the rank that needs them.
//!
//! The receiver pulls: it asks only for what it has room for, and a holder answers in order of
//! arrival without waiting for its own work. Pushing blocks in key order would deadlock as soon as
//! the buffers filled. What a rank holds itself, it reads without a message.

mod feed;
mod holder;
mod queue;
mod queued;
mod relay;
mod window;

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use feed::Feed;
pub use holder::Holder;
pub use relay::Relay;
pub use window::Window;

use crate::error::Result;
use crate::run::{FileId, Files};
use crate::storage::{Frame, Pending};

/// A request for whole sectors of a file. The answer is one frame.
#[derive(Serialize, Deserialize)]
struct Pull {
    file: FileId,
    bytes: Range<u64>,
    /// So much is needed. An input may end before the sector does.
    least_bytes: usize,
}

impl Pull {
    /// Starts reading the answer into `frame`.
    fn read(self, files: &Arc<Files>, mut frame: Frame) -> Pending<Result<Frame>> {
        let Self {
            file,
            bytes,
            least_bytes,
        } = self;
        files.in_background(move |files| {
            let room = frame.grow((bytes.end - bytes.start) as usize);
            files
                .read_at(file, room, bytes.start, least_bytes)
                .map(|()| frame)
        })
    }
}
