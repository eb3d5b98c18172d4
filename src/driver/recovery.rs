//! The recovery loop. Recovery is restart: after a rank's death or damage to a file, the ranks at
//! hand begin another attempt, which reads the checkpoint just as a rerun does.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use super::history::History;
use super::report::{Published, report};
use super::sort;
use crate::checkpoint::{Tenure, clean_up};
use crate::cluster::Rank;
use crate::error::{Cause, Error, Result};
use crate::job::{Job, Report, Stage};
use crate::launch::{Launch, Platform};
use crate::plan::Plan;
use crate::run::FileId;
use crate::source::Pipes;
use crate::tasks::{Cost, thread_time};

/// What one rank carries from attempt to attempt.
struct Recovery<'a> {
    launch: &'a Launch<'a>,
    history: History,
    tenure: Tenure,
    pipes: Pipes,
    /// What is reported if the reader of stdout leaves.
    unwanted: Option<Published>,
    began: Instant,
    /// What the rank's own thread had done by then.
    own_before: Duration,
}

/// Runs `job` to its end on all ranks, which all get the same result.
pub fn run(job: &Job, platform: Platform, rank: &mut Rank) -> Result<Report> {
    let launch = &Launch::new(job, platform);
    let mut recovery = Recovery {
        launch,
        history: History::new(launch.draw()),
        tenure: Tenure::default(),
        pipes: Pipes::default(),
        unwanted: None,
        began: Instant::now(),
        own_before: thread_time(),
    };
    rank.cost = job.trace.as_ref().map(|_| Cost::default());
    loop {
        let outcome = recovery.attempt(rank).map_err(|it| recovery.judge(it));
        match rank.conclude(outcome) {
            Ok(report) => return Ok(report),
            Err(error) => recovery.recover_from(error, rank)?,
        }
    }
}

impl Recovery<'_> {
    fn attempt(&mut self, rank: &mut Rank) -> Result<Report> {
        let launch = self.launch;
        self.restart_meter(rank);
        launch.storage.refresh();
        launch.agree(rank)?;
        self.history = rank.all_reduce(self.history.clone(), History::join)?;
        (self.tenure.launch, self.tenure.is_heir) = (self.history.id, self.history.failures > 0);
        self.pipes.are_spent |= self.tenure.is_heir;
        if let Some(error) = self.history.futility.clone() {
            if let Some(place) = rank.all_reduce(self.tenure.place.clone(), Option::or)? {
                clean_up(launch, &place, &mut self.tenure, rank)?;
            }
            return Err(error);
        }
        let published = match self.history.published.clone() {
            Some(published) => published,
            None => self.plan_and_sort(rank)?,
        };
        self.history.published = Some(published.clone());
        let clean = || clean_up(launch, &published.place, &mut self.tenure, rank);
        if let Some(error) = launch.meter.stage(Stage::Publish, 0, clean)? {
            launch.notice(format!(
                "the output is complete, but its checkpoint is left: {error}"
            ));
        }
        let own = thread_time() - self.own_before;
        launch.meter.count(|it| {
            it.parallelism = rank
                .cost
                .map(|it| (it.work + own).div_duration_f64(it.chain + own))
        });
        report(launch, &self.history, published, self.began, rank)
    }

    fn plan_and_sort(&mut self, rank: &mut Rank) -> Result<Published> {
        let (launch, history) = (self.launch, &mut self.history);
        launch.printed.agree(launch.job, rank)?;
        let make = || Plan::make(launch, &self.pipes, &mut self.tenure, rank);
        let (plan, checkpoint) = launch.meter.stage(Stage::Plan, 0, make)?;
        let place = checkpoint.place().clone();
        if checkpoint.is_published {
            history.find_published();
            return rank.lead(|| Published::find(&plan, place, checkpoint.counts()));
        }
        history.begin(&plan, &checkpoint, rank)?;
        plan.announce(&checkpoint.saved);
        plan.forecast(&checkpoint.saved);
        self.unwanted = Some(Published::cut_short(&plan, place));
        sort(plan, checkpoint, rank)
    }

    /// After reading a pipe, no rerun could use the checkpoint.
    fn judge(&self, error: Error) -> Error {
        let is_piped = self.launch.is_last.load(Ordering::Relaxed) && self.tenure.place.is_some();
        match error.cause {
            Cause::Usage | Cause::Failed if is_piped => error.futile(),
            _ => error,
        }
    }

    /// Gets ready for another attempt, if there is anything to do after one that ended in `error`.
    fn recover_from(&mut self, error: Error, rank: &Rank) -> Result<()> {
        self.pipes.are_spent = true;
        self.launch.printed.interrupt();
        match &error.cause {
            Cause::RankLost if self.launch.job.survive && rank.lost_count() > 0 => {
                let (lost, left) = (rank.lost_count(), rank.count());
                self.history.failures += lost;
                self.restart_meter(rank);
                self.launch
                    .notice(format!("{lost} of the ranks died; going on with {left}"));
            }
            _ if let Some(futility) = &self.history.futility => return Err(futility.clone()),
            Cause::Futile => self.history.futility = Some(error),
            Cause::Unwanted => self.history.published = self.unwanted.take(),
            Cause::Damaged(name) if let Some(file) = FileId::parse(name) => {
                let advice = "it was just written to replace damaged work: \
                              check the filesystem, or choose another with -T";
                self.history.redo(file).ok_or(error.advise(advice))?;
                self.tenure.damaged_file = Some(file);
            }
            Cause::Outdated => {}
            _ => return Err(error),
        }
        Ok(())
    }

    /// A death may make another rank the first, which alone has the observer.
    fn restart_meter(&self, rank: &Rank) {
        let observer = self.launch.job.observer.clone().filter(|_| rank.id() == 0);
        self.launch.meter.restart(observer);
    }
}
