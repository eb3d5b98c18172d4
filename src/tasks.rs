//! Work that is shared among a rank's threads, on the current rayon pool.
//!
//! All of it forks and joins here, so it can be timed task by task. That tells how many cores a job
//! could use, on a machine that has few.

use std::cell::Cell;
use std::ops::Add;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rayon::prelude::*;
use rustix::time::{ClockId, clock_gettime};

/// What `task` gives for each of `items`, in order.
pub fn map<I: Send, T: Send>(
    items: impl IntoIterator<Item = I>,
    task: impl Fn(I) -> T + Sync,
) -> Vec<T> {
    let items = Vec::from_iter(items);
    fork(|is_timed| {
        let tasks = items.into_par_iter().with_max_len(1);
        let done: Vec<_> = tasks.map(|item| time(is_timed, || task(item))).collect();
        let costs = done.iter().map(|&(_, cost)| cost);
        let cost = costs.fold(Cost::default(), Cost::beside);
        (done.into_iter().map(|(value, _)| value).collect(), cost)
    })
}

/// Calls `task` on each of `items`.
pub fn each<I: Send>(items: impl IntoIterator<Item = I>, task: impl Fn(I) + Sync) {
    map(items, task);
}

/// As [`map`], for tasks that may fail.
pub fn try_map<I: Send, T: Send, E: Send>(
    items: impl IntoIterator<Item = I>,
    task: impl Fn(I) -> Result<T, E> + Sync,
) -> Result<Vec<T>, E> {
    map(items, task).into_iter().collect()
}

/// Whether `holds` for all `items`. Most often it fails on the first, so that wakes no thread.
pub fn all<I: Send>(mut items: impl Iterator<Item = I>, holds: impl Fn(I) -> bool + Sync) -> bool {
    let all_hold = AtomicBool::new(items.next().is_none_or(&holds));
    let so_far = || all_hold.load(Ordering::Relaxed);
    each(items.take_while(|_| so_far()), |item| {
        if so_far() && !holds(item) {
            all_hold.store(false, Ordering::Relaxed);
        }
    });
    so_far()
}

/// Runs two tasks side by side.
pub fn join<A: Send, B: Send>(
    first: impl FnOnce() -> A + Send,
    second: impl FnOnce() -> B + Send,
) -> (A, B) {
    fork(|is_timed| {
        let (first, second) = rayon::join(|| time(is_timed, first), || time(is_timed, second));
        ((first.0, second.0), first.1.beside(second.1))
    })
}

/// The processor time of some tasks.
#[derive(Clone, Copy, Default)]
pub struct Cost {
    /// Of them all.
    pub work: Duration,
    /// Of the longest chain in which each waits for the one before.
    pub chain: Duration,
}

impl Cost {
    fn serial(time: Duration) -> Self {
        let (work, chain) = (time, time);
        Self { work, chain }
    }

    fn beside(self, other: Self) -> Self {
        let (work, chain) = (self.work + other.work, self.chain.max(other.chain));
        Self { work, chain }
    }
}

/// One after the other.
impl Add for Cost {
    type Output = Self;

    fn add(self, next: Self) -> Self {
        let (work, chain) = (self.work + next.work, self.chain + next.chain);
        Self { work, chain }
    }
}

/// Runs `task`, and gives its cost and that of all that it forks, if it `is_timed`.
pub fn time<T>(is_timed: bool, task: impl FnOnce() -> T) -> (T, Cost) {
    start(is_timed.then(Cost::default));
    let value = task();
    (value, stop().unwrap_or_default())
}

/// Stops the running task's clock while its `children` run: this thread may meanwhile run others'.
fn fork<T>(children: impl FnOnce(bool) -> (T, Cost)) -> T {
    let so_far = stop();
    let (value, cost) = children(so_far.is_some());
    start(so_far.map(|so_far| so_far + cost));
    value
}

thread_local! {
    /// If the running task is timed: its cost up to its last join, and when that was.
    static CLOCK: Cell<Option<(Cost, Duration)>> = const { Cell::new(None) };
}

fn start(so_far: Option<Cost>) {
    CLOCK.set(so_far.map(|cost| (cost, thread_time())));
}

fn stop() -> Option<Cost> {
    let (cost, since) = CLOCK.take()?;
    Some(cost + Cost::serial(thread_time() - since))
}

/// The processor time of the calling thread so far.
pub fn thread_time() -> Duration {
    let time = clock_gettime(ClockId::ThreadCPUTime);
    time.try_into().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    const STEP: Duration = Duration::from_millis(2);

    fn step() {
        let end = thread_time() + STEP;
        while thread_time() < end {}
    }

    #[test]
    fn a_chain_has_only_the_longest_of_the_tasks_that_run_side_by_side() {
        let ((), Cost { work, chain }) = time(true, || {
            step();
            map(0..40, |_| join(step, step));
            step();
        });
        assert!(chain >= 3 * STEP && work >= chain + 79 * STEP);
    }
}
