//! The recovery loop. Recovery is restart: after a rank's death or damage to a file, the ranks at
//! hand begin another attempt, which reads the checkpoint just as a rerun does.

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
use crate::tasks::{Cost, thread_time};

/// What one rank carries from attempt to attempt.
struct Recovery<'a> {
    launch: &'a Launch<'a>,
    history: History,
    tenure: Tenure,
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
        began: Instant::now(),
        own_before: thread_time(),
    };
    rank.cost = job.trace.as_ref().map(|_| Cost::default());
    loop {
        let outcome = recovery.attempt(rank);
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
        let published = match self.history.published.clone() {
            Some(published) => published,
            None => self.plan_and_sort(rank)?,
        };
        self.history.published = Some(published.clone());
        launch.meter.stage(Stage::Publish, 0, || {
            clean_up(launch, &published.place, &mut self.tenure, rank)
        })?;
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
        let make = || Plan::make(launch, &mut self.tenure, rank);
        let (plan, checkpoint) = launch.meter.stage(Stage::Plan, 0, make)?;
        let place = checkpoint.place().clone();
        if checkpoint.is_published {
            history.find_published();
            return rank.lead(|| Published::find(&plan, place));
        }
        history.begin(&plan, &checkpoint, rank)?;
        plan.forecast(&checkpoint.saved);
        Ok(Published::new(&plan, place, sort(&plan, checkpoint, rank)?))
    }

    /// Gets ready for another attempt, if one can succeed where the last ended in `error`.
    fn recover_from(&mut self, error: Error, rank: &Rank) -> Result<()> {
        match &error.cause {
            Cause::RankLost if self.launch.job.survive && rank.lost_count() > 0 => {
                let (lost, left) = (rank.lost_count(), rank.count());
                self.history.failures += lost;
                self.restart_meter(rank);
                self.launch
                    .notice(format!("{lost} of the ranks died; going on with {left}"));
            }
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
