//! A rank's account of its launch: time, counts and progress.
//!
//! Progress is rank 0's view, and costs no message. It hands out every task, and in the other
//! stages all ranks have equal shares and pull from each other, so they keep pace.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, OnceLock};
use std::time::{Duration, Instant, SystemTime};

use rustix::time::{ClockId, clock_gettime};

use super::{Event, Observer, RankReport, Span, Stage, StageReport};

/// Counts what a rank does, and tells the observer.
#[derive(Default)]
pub struct Meter {
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    observer: Option<Observer>,
    report: RankReport,
    /// The work of this attempt: all of it, and what the finished passes came to.
    work_bytes: u64,
    finished_bytes: u64,
    /// The part of it, at its start, that is sorting chunks.
    sorting_bytes: u64,
    /// The stage under way, and its work.
    pass: Option<(Stage, u64)>,
}

impl State {
    fn begin(&mut self, stage: Stage, work_bytes: u64) {
        self.pass = Some((stage, work_bytes));
        if stage == Stage::Runs {
            self.sorting_bytes = work_bytes;
        }
    }

    /// What the first `bytes` of the work weigh. Sorting takes as long as merging where the disk is
    /// the limit, and half as long again where the cores are.
    fn effort(&self, bytes: f64) -> f64 {
        bytes + bytes.min(self.sorting_bytes as f64) / 5.0
    }
}

impl Meter {
    /// Begins an attempt, whose events go to `observer`.
    pub fn restart(&self, observer: Option<Observer>) {
        let mut state = self.state();
        (state.observer, state.work_bytes) = (observer, 0);
        (state.finished_bytes, state.sorting_bytes) = (0, 0);
    }

    /// Tells the observer.
    pub fn tell(&self, event: Event) {
        let observer = self.state().observer.clone();
        observer.inspect(|observer| observer(event));
    }

    /// Adds to the work that this attempt is known to have.
    pub fn expect(&self, work_bytes: u64) {
        self.state().work_bytes += work_bytes;
    }

    /// Says that this much work is left, whatever was expected before.
    pub fn expect_only(&self, work_bytes: u64) {
        let mut state = self.state();
        state.work_bytes = state.finished_bytes + work_bytes;
    }

    /// Runs `body` as `stage`, which is `work_bytes` of the expected work.
    pub fn stage<T>(&self, stage: Stage, work_bytes: u64, body: impl FnOnce() -> T) -> T {
        let (began, cpu_before) = (Instant::now(), cpu_seconds());
        let start = seconds_since_epoch(began);
        self.state().begin(stage, work_bytes);
        self.advance(0, 1);
        let outcome = body();
        let (seconds, cpu_seconds) = (began.elapsed().as_secs_f64(), cpu_seconds() - cpu_before);
        let mut state = self.state();
        state.finished_bytes += work_bytes;
        state.report.timeline.push(Span {
            stage,
            start,
            seconds,
            cpu_seconds,
        });
        outcome
    }

    /// Says that the stage has done `done` of `total` units.
    pub fn advance(&self, done: u64, total: u64) {
        let state = self.state();
        let Some((stage, pass_bytes)) = state.pass.filter(|_| state.work_bytes > 0) else {
            return;
        };
        let done_bytes =
            state.finished_bytes as f64 + pass_bytes as f64 * done as f64 / total.max(1) as f64;
        let work_bytes = state.work_bytes;
        let done = (state.effort(done_bytes) / state.effort(work_bytes as f64)).min(1.0);
        drop(state);
        self.tell(Event::Progress {
            stage,
            done,
            work_bytes,
        });
    }

    /// Changes the rank's counts.
    pub fn count(&self, change: impl FnOnce(&mut RankReport)) {
        change(&mut self.state().report);
    }

    /// The rank's counts so far.
    pub fn report(&self) -> RankReport {
        RankReport {
            peak_rss_bytes: peak_rss_bytes(),
            ..self.state().report.clone()
        }
    }

    /// The time of each stage so far.
    pub fn stages(&self) -> Vec<StageReport> {
        let mut stages = BTreeMap::new();
        for span in &self.state().report.timeline {
            let fresh = StageReport {
                name: span.stage,
                seconds: 0.0,
                cpu_seconds: 0.0,
            };
            let stage = stages.entry(span.stage).or_insert(fresh);
            stage.seconds += span.seconds;
            stage.cpu_seconds += span.cpu_seconds;
        }
        stages.into_values().collect()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

/// The system's clock is read only once, so that spans never overlap: Perfetto drops those that do.
fn seconds_since_epoch(instant: Instant) -> f64 {
    static ORIGIN: OnceLock<(Instant, Duration)> = OnceLock::new();
    let now = || {
        (
            instant,
            SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default(),
        )
    };
    let &(origin, since_epoch) = ORIGIN.get_or_init(now);
    (since_epoch + instant.duration_since(origin)).as_secs_f64()
}

fn cpu_seconds() -> f64 {
    let time = clock_gettime(ClockId::ProcessCPUTime);
    time.tv_sec as f64 + time.tv_nsec as f64 * 1e-9
}

/// `getrusage` would include the peak of the launcher that this process was forked from.
fn peak_rss_bytes() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let line = status
        .lines()
        .find_map(|line| line.strip_circumfix("VmHWM:", "kB"));
    let kib = line.and_then(|kib| kib.trim().parse::<u64>().ok());
    kib.unwrap_or(0) << 10
}
