//! A process's background I/O. Each job is a coroutine inside the process's own, and takes a step,
//! from one call to the next, when the seed says so or when the process waits for it.
//!
//! They share a thread, so none may wait for a mutex that another holds. The product holds one
//! only around the calls that are not [`Turn::Shared`].

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::mem::DropGuard;
use std::ptr;

use corosensei::{Coroutine, CoroutineResult, Yielder};
use qmsort::internals::storage::Lane;

use crate::scheduler::{give_way, may_give_way, spare_stack, take_stack};
use crate::world::{Node, Pid};

/// The jobs of a lane that are under way at once.
const LANE_WIDTH: usize = 4;

/// Who may run before a call.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Turn {
    /// Anyone.
    Shared,
    /// Only other processes.
    Kept,
}

/// When a process's jobs run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Zeal {
    /// At once and whole, as when no thread can be started.
    Inline,
    /// At each shared turn, one step after another, each with these odds in eight.
    Odds(u8),
}

enum Job {
    Queued(Box<dyn FnOnce()>),
    Started(Coroutine<(), Turn, ()>),
}

thread_local! {
    /// Oldest first.
    static JOBS: RefCell<BTreeMap<Pid, Vec<(Lane, Job)>>> = const { RefCell::new(BTreeMap::new()) };
    /// Null unless a job is running.
    static RUNNING: Cell<*const Yielder<(), Turn>> = const { Cell::new(ptr::null()) };
}

impl Node {
    pub fn start_job(&self, lane: Lane, job: Box<dyn FnOnce()>) {
        if self.with(|world| world.processes[self.pid].zeal) == Zeal::Inline {
            return job();
        }
        self.jobs(|jobs| jobs.push((lane, Job::Queued(job))));
        self.take_turns(Turn::Shared);
    }

    /// Returns when the caller, which is the process or one of its jobs, may go on.
    pub fn take_turns(&self, turn: Turn) {
        if suspend_job(turn) {
            return;
        }
        let is_due = || {
            self.with(|world| match world.processes[self.pid].zeal {
                Zeal::Odds(odds) => world.random.u8(..8) < odds,
                Zeal::Inline => false,
            })
        };
        while turn == Turn::Shared && is_due() && self.step_job() {}
        self.let_others_run();
    }

    /// Lets a job get on, which the caller waits for.
    pub fn await_job(&self) {
        assert!(
            suspend_job(Turn::Shared) || self.step_job(),
            "the process waits, and has no job under way"
        );
    }

    /// Runs one job up to its next shared turn. False if there is none.
    pub fn step_job(&self) -> bool {
        let under_way = self.jobs(|jobs| {
            let mut counts = [0; 3];
            let is_under_way = |&at: &usize| {
                let count = &mut counts[jobs[at].0 as usize];
                *count += 1;
                *count <= LANE_WIDTH
            };
            (0..jobs.len()).filter(is_under_way).collect::<Vec<_>>()
        });
        let Some(at) = self.with(|world| world.random.choice(under_way)) else {
            return false;
        };
        let (lane, job) = self.jobs(|jobs| jobs.remove(at));
        let mut coroutine = match job {
            Job::Started(coroutine) => coroutine,
            Job::Queued(job) => Coroutine::with_stack(take_stack(), |yielder, ()| {
                RUNNING.set(yielder);
                let _ends = DropGuard::new((), |()| RUNNING.set(ptr::null()));
                job()
            }),
        };
        let mut step = coroutine.resume(());
        while step == CoroutineResult::Yield(Turn::Kept) {
            self.let_others_run();
            step = coroutine.resume(());
        }
        match step {
            CoroutineResult::Return(()) => spare_stack(coroutine.into_stack()),
            _ => self.jobs(|jobs| jobs.insert(at, (lane, Job::Started(coroutine)))),
        }
        self.let_others_run();
        true
    }

    fn let_others_run(&self) {
        if may_give_way() {
            self.with(|world| world.occupy(self.pid));
            give_way();
        }
    }

    fn jobs<T>(&self, act: impl FnOnce(&mut Vec<(Lane, Job)>) -> T) -> T {
        self.with(|_| JOBS.with_borrow_mut(|jobs| act(jobs.entry(self.pid).or_default())))
    }
}

/// Returns at the running job's next step, or says at once that the caller is no job.
fn suspend_job(turn: Turn) -> bool {
    // SAFETY: a job names its yielder, which lives as long as it does, only while it runs.
    let Some(yielder) = (unsafe { RUNNING.take().as_ref() }) else {
        return false;
    };
    yielder.suspend(turn);
    RUNNING.set(yielder);
    true
}
