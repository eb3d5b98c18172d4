//! What a launch has taken from its pipes, which cannot be read again.

use std::collections::BTreeMap;
use std::sync::{Mutex, OnceLock};

use super::{Stream, Survey};
use crate::error::Error;

/// It outlasts the attempts, but only the first reads any pipe. Rank 0 alone does.
#[derive(Default)]
pub struct Pipes {
    /// Those that the survey has opened, by their numbers among the inputs.
    pub(super) opened: Mutex<BTreeMap<usize, Stream>>,
    /// The first attempt's, if the job has pipes.
    pub(super) survey: OnceLock<Survey>,
    /// Whether an attempt has ended.
    pub are_spent: bool,
}

/// The error of a later attempt that would have to read one.
pub fn spent() -> Error {
    Error::failed("work was lost that came from a pipe, which cannot be read again")
        .advise("run the whole pipeline again")
        .futile()
}
