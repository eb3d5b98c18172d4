//! I/O that runs while its caller goes on.

use std::sync::mpsc::{self, TryRecvError};
use std::thread;

use super::AnyStorage;

/// Reads and writes queue apart, so that a backlog of writes cannot starve the merge.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    /// Reads and prefetches.
    Read,
    /// Writes.
    Write,
    /// Commits, which wait for writes.
    Commit,
}

/// The result of a background job.
pub struct Pending<T> {
    result: mpsc::Receiver<T>,
    storage: AnyStorage,
}

impl<T> Pending<T> {
    /// The result, if the job is done. It is handed out once.
    pub fn poll(&self) -> Option<T> {
        self.result.try_recv().ok()
    }

    /// Blocks until the job is done.
    pub fn wait(self) -> T {
        loop {
            match self.result.try_recv() {
                Ok(result) => return result,
                Err(TryRecvError::Empty) if self.storage.assist() => {}
                Err(_) => break,
            }
        }
        self.result.recv().expect("a job sends its result")
    }
}

/// Starts `job`, and unparks the calling thread when it is done.
pub fn in_background<T: Send + 'static>(
    storage: &AnyStorage,
    lane: Lane,
    job: impl FnOnce() -> T + Send + 'static,
) -> Pending<T> {
    let (sender, result) = mpsc::sync_channel(1);
    let caller = thread::current();
    let job = move || {
        if sender.send(job()).is_ok() {
            caller.unpark();
        }
    };
    storage.spawn(lane, Box::new(job));
    let storage = storage.clone();
    Pending { result, storage }
}
