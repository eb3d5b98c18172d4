//! One rank's event loop.
//!
//! The rank's own thread makes every transport call, and never blocks for long: whenever it waits,
//! for a message or for its workers, it answers other ranks. So no rank can hold up another.

use std::mem;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::sync::mpsc::{self, TryRecvError};
use std::thread;

use rayon::{ThreadPool, ThreadPoolBuilder};
use serde::de::DeserializeOwned;

use super::{Cores, Post, Topic, Transport};
use crate::error::{Cause, Error, Result};
use crate::tasks::{self, Cost};

/// Answers other ranks' requests.
pub trait Service {
    /// Does what can be done without waiting.
    fn attend(&mut self, post: &mut Post) -> Result<()>;
}

/// One process of a job: its mailbox and its worker threads.
pub struct Rank {
    /// The mailbox.
    pub post: Post,
    services: Vec<Box<dyn Service>>,
    threads: usize,
    /// Started when first needed.
    workers: Option<Arc<ThreadPool>>,
    lost_count: usize,
    /// What the workers have done, if their tasks are timed.
    pub cost: Option<Cost>,
}

impl Rank {
    /// A rank on `transport`, with one worker thread.
    pub fn new(transport: Box<dyn Transport>) -> Self {
        Self {
            post: Post::new(transport),
            services: Vec::new(),
            threads: 1,
            workers: None,
            lost_count: 0,
            cost: None,
        }
    }

    /// This rank's number.
    pub fn id(&self) -> usize {
        self.post.transport.id()
    }

    /// The number of ranks.
    pub fn count(&self) -> usize {
        self.post.transport.count()
    }

    /// Whether the other ranks outlive one that dies.
    pub fn survives_deaths(&self) -> bool {
        self.post.transport.survives_deaths()
    }

    /// Has a new process take the place of each rank that dies from now on, where that can be done.
    pub fn respawn_the_dead(&mut self) {
        self.post.transport.respawn_the_dead();
    }

    /// How many ranks had died when the last attempt concluded.
    pub fn lost_count(&self) -> usize {
        self.lost_count
    }

    /// Works on `workers` from now on.
    pub fn use_pool(&mut self, workers: Arc<ThreadPool>) {
        self.workers = Some(workers);
    }

    /// Works on this many threads from now on.
    pub fn use_threads(&mut self, threads: usize) {
        self.threads = threads;
        self.workers
            .take_if(|pool| pool.current_num_threads() != threads);
    }

    fn workers(&mut self) -> Result<Arc<ThreadPool>> {
        if let Some(pool) = &self.workers {
            return Ok(pool.clone());
        }
        let threads = self.threads;
        let pool = ThreadPoolBuilder::new()
            .num_threads(threads)
            .thread_name(|number| format!("Worker {number}"))
            .build()
            .map_err(|cause| {
                Error::failed(format!("cannot start {threads} threads: {cause}"))
                    .advise("pass a smaller --threads")
            })?;
        Ok(self.workers.insert(Arc::new(pool)).clone())
    }

    /// Runs `body` with `service` answering requests whenever this rank waits.
    pub fn serving<T>(
        &mut self,
        service: impl Service + 'static,
        body: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        self.services.push(Box::new(service));
        let outcome = body(self);
        self.services.pop();
        outcome
    }

    /// Serves other ranks until `step` yields a value, or one of them gives up.
    pub fn until<T>(&mut self, step: impl FnMut(&mut Post) -> Result<Option<T>>) -> Result<T> {
        self.wait(Cores::Busy, step)
    }

    fn wait<T>(
        &mut self,
        cores: Cores,
        mut step: impl FnMut(&mut Post) -> Result<Option<T>>,
    ) -> Result<T> {
        let services = &mut self.services;
        poll(&mut self.post, cores, |post| {
            if post.waiting(Topic::Quit) > 0 {
                return Err(Error::new(Cause::Elsewhere, "another rank gave up"));
            }
            services
                .iter_mut()
                .try_for_each(|service| service.attend(post))?;
            step(post)
        })
    }

    /// Waits for a note.
    pub fn receive<T: DeserializeOwned>(&mut self, from: usize, topic: Topic) -> Result<T> {
        // A service has reads under way, which need the cores too.
        let cores = if self.services.is_empty() {
            Cores::Idle
        } else {
            Cores::Busy
        };
        self.wait(cores, |post| Ok(post.take_from(from, topic)))
    }

    /// Runs `work` on the worker threads, where it may block and use rayon.
    pub fn work<T: Send>(&mut self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        self.work_while(work, |_| Ok(()))
    }

    /// As [`work`](Self::work), and calls `meanwhile` at every poll.
    pub fn work_while<T: Send>(
        &mut self,
        work: impl FnOnce() -> Result<T> + Send,
        mut meanwhile: impl FnMut(&mut Post) -> Result<()>,
    ) -> Result<T> {
        let (sender, receiver) = mpsc::sync_channel(1);
        let caller = thread::current();
        let (is_timed, mut cost) = (self.cost.is_some(), Cost::default());
        let job = move || {
            sender.send(tasks::time(is_timed, work)).ok();
            caller.unpark();
        };
        let step = |post: &mut Post| match receiver.try_recv() {
            Ok((outcome, spent)) => {
                cost = spent;
                outcome.map(Some)
            }
            Err(TryRecvError::Empty) => meanwhile(post).map(|()| None),
            Err(TryRecvError::Disconnected) => Err(Error::failed("a worker panicked")),
        };
        let outcome = self.workers()?.in_place_scope(|scope| {
            scope.spawn(|_| job());
            self.until(step)
        });
        self.cost = self.cost.map(|so_far| so_far + cost);
        outcome
    }

    /// Ends an attempt that all ranks began: all get `Ok`, or all get the same error.
    ///
    /// Nothing is in flight afterwards, so the ranks that live may begin another.
    pub fn conclude<T>(&mut self, outcome: Result<T>) -> Result<T> {
        let outcome = outcome.and_then(|value| self.barrier().map(|()| value));
        let outcome = outcome.map_err(|error| match error.cause {
            Cause::RankLost => error,
            _ => self.quit(error).unwrap_or_else(|lost| lost),
        });
        let intact = !matches!(&outcome, Err(error) if error.cause == Cause::RankLost);
        self.post.clear();
        let regrouped = self.post.transport.regroup(intact);
        self.lost_count = *regrouped.as_ref().unwrap_or(&0);
        match regrouped? {
            0 => outcome,
            _ => Err(Error::rank_lost()),
        }
    }

    /// Runs `attempts`, each of which all ranks conclude. If it panics, the others get an error
    /// before the panic goes on, so that they do not wait for this rank for ever.
    pub fn sharing_panics<T>(&mut self, attempts: impl FnOnce(&mut Self) -> T) -> T {
        panic::catch_unwind(AssertUnwindSafe(|| attempts(self))).unwrap_or_else(|panic| {
            let error = Error::failed(format!("rank {} panicked", self.id()))
                .advise("see what it printed; the same job resumes once that is mended");
            self.conclude::<()>(Err(error)).ok();
            panic::resume_unwind(panic)
        })
    }

    /// Tells every rank why this one gives up, hears the same from each, and picks one reason.
    fn quit(&mut self, error: Error) -> Result<Error> {
        let count = self.count();
        (0..count).try_for_each(|to| self.post.send(to, Topic::Quit, &error))?;
        poll(&mut self.post, Cores::Idle, |post| {
            Ok((post.waiting(Topic::Quit) == count).then_some(()))
        })?;
        let reasons = std::iter::from_fn(|| self.post.take::<Error>(Topic::Quit));
        let first = reasons.min_by_key(|(from, error)| (error.cause.clone(), *from));
        Ok(first.map_or(error, |(_, error)| error))
    }
}

/// Collects the mail and calls `step` until it yields, resting while nothing happens.
fn poll<T>(
    post: &mut Post,
    cores: Cores,
    mut step: impl FnMut(&mut Post) -> Result<Option<T>>,
) -> Result<T> {
    let mut idle_polls = 0u32;
    loop {
        post.collect()?;
        if let Some(value) = step(post)? {
            return Ok(value);
        }
        if mem::take(&mut post.active) {
            idle_polls = 0;
        } else {
            post.transport.pause(idle_polls, cores);
            idle_polls = idle_polls.saturating_add(1);
        }
    }
}
