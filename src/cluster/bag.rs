//! The bag of tasks: rank 0 hands out numbered tasks, and every rank works, rank 0 too.
//!
//! For N tasks and W workers the coordinator follows `(?REQUEST !TASK){N} (?REQUEST !STOP){W}
//! ?RESULT`, and a worker `(!REQUEST ?TASK)* !REQUEST ?STOP`. A worker asks for its next task before
//! it starts on this one, so it never waits for the answer.

use std::ops::Range;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Post, Rank, Service, Topic, piece};
use crate::error::Result;

/// Who gets which task.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Schedule {
    /// A rank takes the tasks of its own piece first, then helps the slowest.
    #[default]
    Dynamic,
    /// The tasks are dealt out evenly beforehand.
    Static,
}

/// A worker's end of the bag.
pub struct Bag {
    upcoming: Upcoming,
}

enum Upcoming {
    Asked,
    Task(Task),
    Stop,
    Dealt(Range<u64>),
}

/// A task's number, and how many tasks were handed out before it.
type Task = (u64, u64);

impl Bag {
    /// Shares the tasks `0..task_count` among all ranks. `worker` takes tasks until none is left,
    /// and every rank gets the workers' results, combined.
    pub fn run<T: Serialize + DeserializeOwned>(
        rank: &mut Rank,
        task_count: u64,
        schedule: Schedule,
        worker: impl FnOnce(&mut Rank, &mut Self) -> Result<T>,
        combine: impl Fn(T, T) -> T,
    ) -> Result<T> {
        let work = |rank: &mut Rank| {
            let upcoming = match schedule {
                Schedule::Dynamic => Upcoming::ask(&mut rank.post)?,
                Schedule::Static => Upcoming::Dealt(piece(task_count, rank.id(), rank.count())),
            };
            let result = worker(rank, &mut Self { upcoming })?;
            match rank.reduce(result, combine)? {
                Some(result) => rank.post.send(0, Topic::Result, &result),
                None => Ok(()),
            }
        };
        let result = match rank.id() {
            0 => rank.serving(Coordinator::new(task_count, rank.count()), |rank| {
                work(rank)?;
                rank.receive(0, Topic::Result).map(Some)
            })?,
            _ => work(rank).map(|()| None)?,
        };
        rank.broadcast(result)
    }

    /// The next task, and roughly how many of all ranks' tasks came before it.
    pub fn take(&mut self, rank: &mut Rank) -> Result<Option<Task>> {
        rank.until(|post| {
            self.peek(post);
            Ok((!matches!(self.upcoming, Upcoming::Asked)).then_some(()))
        })?;
        Ok(match &mut self.upcoming {
            Upcoming::Dealt(tasks) => tasks.next().map(|task| (task, task)),
            &mut Upcoming::Task(task) => {
                self.upcoming = Upcoming::ask(&mut rank.post)?;
                Some(task)
            }
            Upcoming::Asked | Upcoming::Stop => None,
        })
    }

    /// The task that [`take`](Self::take) will return, if the coordinator has just named it.
    pub fn peek(&mut self, post: &mut Post) -> Option<u64> {
        if let Some(()) = post.take_from(0, Topic::Stop) {
            self.upcoming = Upcoming::Stop;
        }
        let task: Task = post.take_from(0, Topic::Task)?;
        self.upcoming = Upcoming::Task(task);
        Some(task.0)
    }
}

impl Upcoming {
    fn ask(post: &mut Post) -> Result<Self> {
        post.send(0, Topic::Request, &()).map(|()| Self::Asked)
    }
}

struct Coordinator {
    /// What is left of each rank's own tasks.
    pieces: Vec<Range<u64>>,
    started: Vec<bool>,
    handed_out: u64,
    /// Workers with no task to get. They are stopped once the bag is empty.
    idle: Vec<usize>,
}

impl Coordinator {
    fn new(task_count: u64, workers: usize) -> Self {
        Self {
            pieces: (0..workers)
                .map(|id| piece(task_count, id, workers))
                .collect(),
            started: vec![false; workers],
            handed_out: 0,
            idle: Vec::new(),
        }
    }

    fn task_for(&mut self, worker: usize) -> Option<u64> {
        self.started[worker] = true;
        self.pieces[worker].next().or_else(|| {
            // A rank's first task is kept for it, or a quick starter would take two and it none.
            let spare = |(piece, started): &(&mut Range<u64>, &bool)| {
                (piece.end - piece.start).saturating_sub(u64::from(!**started))
            };
            let slowest = self.pieces.iter_mut().zip(&self.started).max_by_key(spare);
            slowest.filter(|slowest| spare(slowest) > 0)?.0.next_back()
        })
    }
}

impl Service for Coordinator {
    fn attend(&mut self, post: &mut Post) -> Result<()> {
        while let Some((worker, ())) = post.take(Topic::Request) {
            match self.task_for(worker) {
                Some(task) => {
                    post.send(worker, Topic::Task, &(task, self.handed_out))?;
                    self.handed_out += 1;
                }
                None => self.idle.push(worker),
            }
        }
        if !self.idle.is_empty() && self.pieces.iter().all(Range::is_empty) {
            self.idle
                .drain(..)
                .try_for_each(|worker| post.send(worker, Topic::Stop, &()))?;
        }
        Ok(())
    }
}
