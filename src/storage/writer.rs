//! Writes in the background, and commits in groups.
//!
//! A commit record reaches the log only after every write before it is durable, and none does
//! after a write or a sync has failed: a second `fsync` may succeed with the data lost.

use std::mem;
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use super::{AnyStorage, Frame, Frames, Lane, Pending, Store, in_background};
use crate::error::{Error, Result};

/// After a dear sync, a rank lets this many times its cost pass, within these bounds, before the
/// next. The lower keeps a file and its log to one sync a second between them, and the upper is the
/// most work that a kill then loses.
const REST_PER_SYNC: (u32, Duration, Duration) =
    (20, Duration::from_secs(2), Duration::from_secs(60));

/// Makes a batch of commit records durable.
type Log<R> = Box<dyn Fn(Vec<R>) -> Result<()> + Send + Sync>;

/// The writer of one file, whose commit records are `R`s. Dropping it waits for what is under way.
pub struct Writer<R: Send + 'static> {
    frames: Frames,
    shared: Arc<State<R>>,
    writes: Vec<Pending<()>>,
    committer: Option<Pending<()>>,
    unsynced_bytes: usize,
    /// How far beyond its writes the file is reserved, until it is finished.
    ahead_bytes: u64,
    /// The end of what is written, and the end of what is reserved.
    written_end: u64,
    reserved_end: u64,
}

struct State<R> {
    storage: AnyStorage,
    file: Box<dyn Store>,
    log: Log<R>,
    queue: Mutex<Queue<R>>,
    failure: OnceLock<Error>,
}

struct Queue<R> {
    writes: Vec<Pending<()>>,
    records: Vec<R>,
    /// Whether a commit was asked for since the last one began.
    is_due: bool,
    committing: bool,
    /// Until when commits wait, and gather.
    rests_until: Option<Instant>,
}

impl<R: Send + 'static> Writer<R> {
    /// A writer that fills `file` from `frames`, and hands records to `log` once they hold.
    /// A file that grows with its writes is reserved `ahead_bytes` beyond them.
    pub fn new(
        storage: &AnyStorage,
        file: Box<dyn Store>,
        ahead_bytes: u64,
        frames: Frames,
        log: impl Fn(Vec<R>) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        let queue = Queue {
            writes: Vec::new(),
            records: Vec::new(),
            is_due: false,
            committing: false,
            rests_until: None,
        };
        let state = State {
            storage: storage.clone(),
            file,
            log: Box::new(log),
            queue: Mutex::new(queue),
            failure: OnceLock::new(),
        };
        Self {
            frames,
            shared: Arc::new(state),
            writes: Vec::new(),
            committer: None,
            unsynced_bytes: 0,
            ahead_bytes,
            written_end: 0,
            reserved_end: 0,
        }
    }

    /// An empty frame to write. Waiting for one is what paces the caller.
    pub fn frame(&self) -> Frame {
        while self.frames.is_exhausted() && self.shared.storage.assist() {}
        self.frames.take()
    }

    /// Where the frames come from.
    pub fn frames(&self) -> &Frames {
        &self.frames
    }

    /// Starts writing `frame`. The error may be that of an earlier write.
    pub fn write(&mut self, frame: Frame, offset: u64) -> Result<()> {
        self.unsynced_bytes += frame.len();
        let (state, end) = (self.shared.clone(), offset + frame.len() as u64);
        let ahead = self.grow_to(end);
        let write = move || {
            state.attempt(|| {
                if let Some(ahead) = ahead {
                    state.file.reserve(ahead);
                }
                state.file.write_at(&frame, offset)
            })
        };
        self.writes.retain(|write| write.poll().is_none());
        self.writes
            .push(in_background(&self.shared.storage, Lane::Write, write));
        self.start_commit();
        self.shared.health()
    }

    /// Makes everything written so far durable, and then logs `records`.
    pub fn commit(&mut self, records: impl IntoIterator<Item = R>) {
        self.unsynced_bytes = 0;
        let mut queue = self.shared.queue.lock().unwrap();
        queue.writes.append(&mut self.writes);
        queue.records.extend(records);
        queue.is_due = true;
        drop(queue);
        self.start_commit();
    }

    fn start_commit(&mut self) {
        let mut queue = self.shared.queue.lock().unwrap();
        if queue.is_ready() && !mem::replace(&mut queue.committing, true) {
            drop(queue);
            let state = self.shared.clone();
            let commit = move || state.commit_queued();
            self.committer = Some(in_background(&self.shared.storage, Lane::Commit, commit));
        }
    }

    /// Starts a sync if a pool's worth of frames has been written since the last. A device may
    /// serve no read while it flushes, and prefetched blocks outlast only a short flush.
    pub fn trickle(&mut self) {
        if self.unsynced_bytes >= self.frames.frame_bytes() * self.frames.frame_count() {
            self.commit([]);
        }
    }

    /// Waits until every commit is in the log.
    pub fn finish(&mut self) -> Result<()> {
        self.drain();
        self.shared.health()?;
        if self.reserved_end > self.written_end {
            self.shared.file.resize(self.written_end)?;
        }
        Ok(())
    }

    /// Notes a write up to `end`, and returns the range to reserve first, if one is due.
    fn grow_to(&mut self, end: u64) -> Option<Range<u64>> {
        let ahead_bytes = self.ahead_bytes;
        self.written_end = end;
        // Early, since the writes that follow may start before this one has reserved.
        (ahead_bytes > 0 && end + ahead_bytes / 4 > self.reserved_end).then(|| {
            let ahead = end + ahead_bytes;
            mem::replace(&mut self.reserved_end, ahead)..ahead
        })
    }

    fn drain(&mut self) {
        let jobs = self.writes.drain(..).chain(self.committer.take());
        jobs.for_each(Pending::wait);
        self.shared.queue.lock().unwrap().rests_until = None;
        self.shared.commit_queued();
    }
}

impl<R: Send + 'static> Drop for Writer<R> {
    fn drop(&mut self) {
        self.drain();
    }
}

impl<R> Queue<R> {
    fn is_ready(&self) -> bool {
        self.is_due && self.rests_until.is_none_or(|end| end <= Instant::now())
    }
}

impl<R> State<R> {
    fn health(&self) -> Result<()> {
        self.failure.get().cloned().map_or(Ok(()), Err)
    }

    /// Runs `step` unless an earlier one failed.
    fn attempt(&self, step: impl FnOnce() -> Result<()>) {
        if let Err(error) = self.health().and_then(|()| step()) {
            self.failure.get_or_init(|| error);
        }
    }

    fn commit_queued(&self) {
        loop {
            let mut queue = self.queue.lock().unwrap();
            if !queue.is_ready() {
                queue.committing = false;
                return;
            }
            let (writes, records) = (mem::take(&mut queue.writes), mem::take(&mut queue.records));
            queue.is_due = false;
            drop(queue);
            writes.into_iter().for_each(Pending::wait);
            let began = Instant::now();
            self.attempt(|| self.file.sync().and_then(|()| (self.log)(records)));
            if self.storage.has_dear_syncs() {
                let (factor, least, most) = REST_PER_SYNC;
                let rest = (factor * began.elapsed()).clamp(least, most);
                self.queue.lock().unwrap().rests_until = Some(Instant::now() + rest);
            }
        }
    }
}
