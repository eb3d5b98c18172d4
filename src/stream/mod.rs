//! Blocks on their way from the rank that holds them to the rank that needs them.
//!
//! The receiver pulls: it asks only for what it has room for, and a holder answers in order of
//! arrival without waiting for its own work. Pushing blocks in key order would deadlock as soon as
//! the buffers filled. A rank pulls from itself in the same way, without a copy.

mod feed;
mod holder;
mod relay;
mod window;

use std::ops::Range;

use serde::{Deserialize, Serialize};

pub use feed::Feed;
pub use holder::Holder;
pub use relay::Relay;
pub use window::Window;

use crate::run::FileId;

/// A request for whole sectors of a file. The answer is one frame.
#[derive(Serialize, Deserialize)]
struct Pull {
    file: FileId,
    bytes: Range<u64>,
}
