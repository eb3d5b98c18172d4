//! The recovery loop. Recovery is restart: after a rank's death or damage to a file, the ranks at
//! hand begin another attempt, which reads the checkpoint just as a rerun does.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use serde::{Deserialize, Serialize};

use super::exchange::round_bytes;
use super::survey::Survey;
use super::{Plan, sort};
use crate::budget::Grain;
use crate::cluster::Rank;
use crate::error::{Cause, Context, Error, Result};
use crate::job::{Event, Job, Meter, RankReport, Report, Stage};
use crate::run::{FileId, Run};
use crate::storage::{Disk, File, Shared};

/// Takeover runs out of ranks, but respawning could go on for ever. Deaths that strike at random
/// leave some work saved between them; this many in a row with none have a common cause.
const MOST_FRUITLESS_RESPAWNS: usize = 5;

/// What a job runs on, besides its ranks.
pub struct Platform {
    /// The shared filesystem.
    pub storage: Shared,
    /// The sizes of blocks and pages.
    pub grain: Grain,
    /// Seeds the names of files. It differs from launch to launch.
    pub seed: u64,
}

impl Platform {
    /// The real one.
    pub fn real() -> Self {
        let seed = std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), ());
        Self {
            storage: Arc::new(Disk::default()),
            grain: Grain::REAL,
            seed,
        }
    }
}

/// What outlasts an attempt on one rank.
pub struct Launch<'a> {
    pub job: &'a Job,
    pub storage: Shared,
    pub grain: Grain,
    pub meter: Meter,
    pub history: History,
    /// The checkpoint's lock, on rank 0.
    pub lock: Mutex<Option<File>>,
    random: Mutex<fastrand::Rng>,
}

/// What the ranks remember of earlier attempts. A new rank learns it from the others.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct History {
    /// Names this launch.
    pub id: u64,
    /// The file whose damage ended the last attempt.
    pub damaged_file: Option<FileId>,
    /// The number of the first attempt that redid damaged work.
    redone_since: Option<u32>,
    last_attempt: Option<u32>,
    resumed: bool,
    /// The ranks that have died.
    pub failures: usize,
    rounds: usize,
    /// The ranks and the saved work that the last attempt began with, and how many in a row did.
    stall: ((usize, u64), usize),
    /// The job's files and the records in its output, once that is published.
    published: Option<(Survey, u64)>,
}

/// Runs `job` to its end on all ranks, which all get the same result.
pub fn run(job: &Job, platform: Platform, rank: &mut Rank) -> Result<Report> {
    let (began, mut random) = (Instant::now(), fastrand::Rng::with_seed(platform.seed));
    let mut launch = Launch {
        job,
        storage: platform.storage,
        grain: platform.grain,
        meter: Meter::default(),
        history: History {
            id: random.u64(..),
            ..History::default()
        },
        lock: Mutex::default(),
        random: Mutex::new(random),
    };
    loop {
        let outcome = launch.attempt(began, rank);
        match rank.conclude(outcome) {
            Ok(report) => return Ok(report),
            Err(error) => launch.recover_from(error, rank)?,
        }
    }
}

impl Launch<'_> {
    /// A number that no other launch draws.
    pub fn draw(&self) -> u64 {
        self.random.lock().unwrap().u64(..)
    }

    fn attempt(&mut self, began: Instant, rank: &mut Rank) -> Result<Report> {
        self.meter
            .restart(self.job.observer.clone().filter(|_| rank.id() == 0));
        // The survivors come first, and all know the same but for news that a death cut short.
        self.history = rank.all_reduce(self.history.clone(), |first, other| History {
            resumed: first.resumed || other.resumed,
            published: first.published.or(other.published),
            ..first
        })?;
        let (survey, output_records) = match self.history.published.clone() {
            Some(published) => published,
            None => {
                let mut history = self.history.clone();
                let outcome = self.plan_and_sort(&mut history, rank);
                self.history = history;
                self.history.published.insert(outcome?).clone()
            }
        };
        self.meter
            .stage(Stage::Publish, 0, || self.clean_up(&survey, rank))?;
        self.report(&survey, output_records, began, rank)
    }

    fn plan_and_sort(&self, history: &mut History, rank: &mut Rank) -> Result<(Survey, u64)> {
        let (survey, planned) = self.meter.stage(Stage::Plan, 0, || {
            let survey = rank.lead(|| Survey::take(self.job, &self.storage))?;
            Plan::make(self, survey.clone(), rank).map(|planned| (survey, planned))
        })?;
        let Some((mut plan, saved)) = planned else {
            history.resumed |= history.last_attempt.is_none();
            let output_records = rank.lead(|| survey.output_records(&self.storage))?;
            return Ok((survey, output_records));
        };
        history.begin(&plan, &saved, rank)?;
        forecast(&plan, &saved);
        let output = sort(&mut plan, saved, rank)?;
        Ok((survey, output.record_count))
    }

    /// Removes the checkpoint, once every rank knows that the output is published. The job has
    /// succeeded whatever happens here.
    fn clean_up(&self, survey: &Survey, rank: &mut Rank) -> Result<()> {
        rank.barrier()?;
        rank.lead(|| {
            let (folder, output) = (survey.folder(&self.storage), survey.output());
            let synced = folder.sync(output.parent().unwrap_or(output));
            if let Err(error) =
                synced.and_then(|()| folder.delete(self.lock.lock().unwrap().take()))
            {
                self.meter.tell(Event::Notice(format!(
                    "the output is complete, but its checkpoint is left: {error}"
                )));
            }
            Ok(())
        })
    }

    /// Gets ready for another attempt, if one can succeed where the last ended in `error`.
    fn recover_from(&mut self, error: Error, rank: &Rank) -> Result<()> {
        let history = &mut self.history;
        let notice = match &error.cause {
            Cause::RankLost if self.job.survive && rank.lost_count() > 0 => {
                history.failures += rank.lost_count();
                format!(
                    "{} of the ranks died; going on with {}",
                    rank.lost_count(),
                    rank.count()
                )
            }
            &Cause::Damaged(file) => {
                let is_redone =
                    |since| file.attempt.launch == history.id && file.attempt.number >= since;
                if history.redone_since.is_some_and(is_redone) {
                    return Err(error.advise("it was just written to replace damaged work: check the filesystem, or choose another with -T"));
                }
                history
                    .redone_since
                    .get_or_insert(history.last_attempt.map_or(0, |last| last + 1));
                history.damaged_file = Some(file);
                format!("{error}, so its work is redone")
            }
            _ => return Err(error),
        };
        self.meter
            .restart(self.job.observer.clone().filter(|_| rank.id() == 0));
        self.meter.tell(Event::Notice(notice));
        Ok(())
    }

    fn report(
        &self,
        survey: &Survey,
        output_records: u64,
        began: Instant,
        rank: &mut Rank,
    ) -> Result<Report> {
        let own = RankReport {
            rank: rank.id(),
            bytes_sent: rank.post.sent_bytes(),
            ..self.meter.report()
        };
        let (reading, history) = (&survey.reading, &self.history);
        let report = rank.gather(vec![own])?.map(|per_rank| Report {
            records: reading.record_count,
            input_bytes: survey.fingerprint.sizes.iter().sum(),
            output_records,
            reading: reading.description.clone(),
            assumed: reading.assumed,
            ranks: per_rank.len(),
            rounds: history.rounds,
            seconds: began.elapsed().as_secs_f64(),
            resumed: history.resumed,
            input_bytes_sorted: per_rank.iter().map(|rank| rank.input_bytes_sorted).sum(),
            failures: history.failures,
            checkpoint_bytes: per_rank.iter().map(|rank| rank.checkpoint_bytes).sum(),
            stages: self.meter.stages(),
            per_rank,
        });
        if let Some(report) = &report {
            for (path, render) in [
                (&self.job.trace, Report::to_trace as fn(&_) -> _),
                (&self.job.report, Report::to_json),
            ] {
                path.iter().try_for_each(|path| {
                    self.storage
                        .write_text(path, &(render(report) + "\n"))
                        .cannot("write", path)
                })?;
            }
        }
        rank.broadcast(report)
    }
}

impl History {
    /// Notes what an attempt starts from, and fails if too many have started from just that.
    fn begin(&mut self, plan: &Plan, saved: &[Run], rank: &Rank) -> Result<()> {
        let is_earlier = |launch: u64| launch != self.id;
        self.resumed |= plan.journal.iter().any(|(launch, _)| is_earlier(*launch))
            || saved
                .iter()
                .flat_map(|run| &run.slices)
                .any(|slice| is_earlier(slice.file.attempt.launch));
        (self.last_attempt, self.rounds, self.damaged_file) =
            (Some(plan.attempt.number), plan.cube.len(), None);

        let (input_bytes, output_bytes) = kept_bytes(plan, saved);
        let files = saved
            .iter()
            .flat_map(|run| &run.slices)
            .map(|slice| u64::from(slice.file.attempt.number + slice.file.serial));
        let state = (
            rank.count(),
            input_bytes + output_bytes + files.sum::<u64>(),
        );
        self.stall = (
            state,
            if state == self.stall.0 {
                self.stall.1 + 1
            } else {
                0
            },
        );
        if self.stall.1 >= MOST_FRUITLESS_RESPAWNS {
            let cause = format!(
                "ranks died {MOST_FRUITLESS_RESPAWNS} times in a row with no work saved in between"
            );
            return Err(Error::failed(cause).advise(
                "if they run out of memory, pass a smaller --memory; the same command resumes",
            ));
        }
        Ok(())
    }
}

/// How much of the input is sorted into runs, and how much of the output is written.
fn kept_bytes(plan: &Plan, saved: &[Run]) -> (u64, u64) {
    let records: u64 = saved
        .iter()
        .map(|run| run.input.end - run.input.start)
        .sum();
    let written = plan
        .journal
        .iter()
        .map(|(_, written)| written.bytes.end - written.bytes.start);
    (records * plan.layout.record_bytes() as u64, written.sum())
}

/// Tells the observer what is kept, and the meter what is left.
fn forecast(plan: &Plan, saved: &[Run]) {
    let (input_bytes, output_bytes) = kept_bytes(plan, saved);
    if input_bytes + output_bytes > 0 {
        plan.meter.tell(Event::Kept {
            input_bytes,
            output_bytes,
        });
    }
    let pass_bytes = plan.pass_bytes();
    let merged_bytes =
        output_bytes / plan.layout.output_record_bytes() as u64 * plan.layout.record_bytes() as u64;
    let reduces = plan.reduces() && (saved.len() > 1 || input_bytes < pass_bytes);
    let rounds = round_bytes(plan) * (plan.cube.len() as u64 - 1);
    plan.meter.expect(
        pass_bytes - input_bytes
            + rounds
            + pass_bytes * u64::from(reduces)
            + pass_bytes.saturating_sub(merged_bytes),
    );
}
