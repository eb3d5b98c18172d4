//! What `qmsort` prints on stderr: the first line, progress, and the summary.

use std::fs;
use std::io::{self, IsTerminal, Write};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use console::Term;
use indicatif::{BinaryBytes, HumanCount, ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::args::Progress;
use super::launch::is_launched;
use crate::job::{Event, Job, Report, Stage};

/// A log gets a line for each tenth of the job, but a short job does not fill it.
const LINE_STEP: f64 = 0.1;
const LINE_INTERVAL: Duration = Duration::from_millis(500);
const BAR_INTERVAL: Duration = Duration::from_millis(100);
const BAR_STEPS: u64 = 1000;

/// Shows a job's events.
pub struct Display {
    inputs: String,
    output: String,
    progress: Progress,
    state: Mutex<State>,
}

struct State {
    introduced: bool,
    planned_at: Instant,
    shown_at: Instant,
    shown_done: f64,
    bar: Option<ProgressBar>,
}

impl Display {
    pub fn new(progress: Progress, job: &Job) -> Self {
        let now = Instant::now();
        Self {
            inputs: match job.inputs.as_slice() {
                [only] => only.display().to_string(),
                many => format!("{} files", HumanCount(many.len() as u64)),
            },
            output: job.output.display().to_string(),
            progress: match progress {
                Progress::Auto if reaches_a_terminal() => Progress::Bar,
                Progress::Auto => Progress::Lines,
                chosen => chosen,
            },
            state: Mutex::new(State {
                introduced: false,
                planned_at: now,
                shown_at: now,
                shown_done: 0.0,
                bar: None,
            }),
        }
    }

    pub fn show(&self, event: Event) {
        let mut state = self.state.lock().unwrap();
        match event {
            Event::Planned {
                records,
                reading,
                assumed,
                ranks,
                threads,
                memory_bytes,
            } => {
                (state.planned_at, state.shown_done) = (Instant::now(), 0.0);
                if !std::mem::replace(&mut state.introduced, true) {
                    let (what, memory) = (
                        describe(records, &reading, assumed),
                        BinaryBytes(memory_bytes),
                    );
                    let (ranks, threads) = (
                        counted(ranks as u64, "rank"),
                        counted(threads as u64, "thread"),
                    );
                    state.say(&format!(
                        "sorting {}: {what} on {ranks} of {threads} and up to {memory}",
                        self.inputs
                    ));
                }
            }
            Event::Kept {
                input_bytes,
                output_bytes,
            } => {
                let (sorted, written) = (BinaryBytes(input_bytes), BinaryBytes(output_bytes));
                state.say(&format!(
                    "resuming: kept {sorted} of sorted input and {written} of written output"
                ));
            }
            Event::Notice(text) => state.say(&text),
            Event::Progress {
                stage,
                done,
                work_bytes,
            } => state.advance(self.progress, stage, done, work_bytes),
        }
    }

    /// Takes the bar off the screen.
    pub fn clear(&self) {
        self.state
            .lock()
            .unwrap()
            .bar
            .take()
            .inspect(ProgressBar::finish_and_clear);
    }

    pub fn summarise(&self, report: &Report) {
        let Report {
            seconds,
            input_bytes,
            ..
        } = *report;
        let mut text = format!(
            "sorted {} into {} in {seconds:.2} s, {}/s",
            describe(report.records, &report.reading, report.assumed),
            self.output,
            BinaryBytes((input_bytes as f64 / seconds) as u64),
        );
        if report.output_records != report.records {
            text += &format!("; {}", counted(report.output_records, "distinct key"));
        }
        if report.resumed {
            text += "; resumed";
        }
        if report.failures > 0 {
            text += &format!("; survived {}", counted(report.failures as u64, "death"));
        }
        let threads = report.per_rank[0].threads as f64;
        for stage in &report.stages {
            let busy = (100.0 * stage.cpu_seconds / (threads * stage.seconds)).min(100.0);
            text += &format!(
                "\n  {:<8} {:>8.2} s {busy:>4.0}% CPU",
                stage.name, stage.seconds
            );
        }
        self.state.lock().unwrap().say(&text);
    }
}

impl State {
    fn say(&self, text: &str) {
        let print = || _ = io::stderr().write_all(format!("qmsort: {text}\n").as_bytes());
        self.bar
            .as_ref()
            .map_or_else(print, |bar| bar.suspend(print));
    }

    fn advance(&mut self, style: Progress, stage: Stage, done: f64, work_bytes: u64) {
        let is_due = match style {
            Progress::Bar => self.shown_at.elapsed() >= BAR_INTERVAL,
            Progress::Lines => {
                (done / LINE_STEP).floor() > (self.shown_done / LINE_STEP).floor()
                    && done < 1.0
                    && self.shown_at.elapsed() >= LINE_INTERVAL
            }
            _ => false,
        };
        if !is_due || done == 0.0 {
            return;
        }
        (self.shown_at, self.shown_done) = (Instant::now(), done);
        let seconds = self.planned_at.elapsed().as_secs_f64();
        let rate = BinaryBytes((work_bytes as f64 * done / seconds) as u64);
        let text = format!(
            "{:>3.0}% {stage:<8} {rate}/s, {} left",
            100.0 * done,
            duration(seconds * (1.0 - done) / done)
        );
        if style == Progress::Lines {
            return self.say(&text);
        }
        let bar = self.bar.get_or_insert_with(new_bar);
        bar.set_position((done * BAR_STEPS as f64) as u64);
        bar.set_message(text);
    }
}

fn new_bar() -> ProgressBar {
    // As a mere `term_like`, it draws even into the pipe that a launcher forwards.
    let target = ProgressDrawTarget::term_like(Box::new(Term::buffered_stderr()));
    let style = ProgressStyle::with_template("[{bar:28}] {msg}").expect("the template is sound");
    ProgressBar::with_draw_target(Some(BAR_STEPS), target).with_style(style.progress_chars("=> "))
}

/// Whether a person reads this stderr. A rank's is a pipe, so it asks the launcher's.
fn reaches_a_terminal() -> bool {
    if !is_launched() {
        return io::stderr().is_terminal();
    }
    let parent_of = |pid: &String| {
        let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
        stat.rsplit(')')
            .next()?
            .split_whitespace()
            .nth(1)
            .map(str::to_owned)
    };
    // MPICH puts a proxy between the launcher and its ranks.
    let is_proxy = |pid: &String| {
        fs::read_to_string(format!("/proc/{pid}/comm"))
            .is_ok_and(|name| name.starts_with("hydra_pmi"))
    };
    let launcher =
        std::iter::successors(parent_of(&"self".to_owned()), parent_of).find(|pid| !is_proxy(pid));
    let stderr = launcher.and_then(|pid| fs::read_link(format!("/proc/{pid}/fd/2")).ok());
    stderr.is_some_and(|path| {
        path.starts_with("/dev/pts") || path.to_string_lossy().starts_with("/dev/tty")
    })
}

fn describe(records: u64, reading: &str, assumed: bool) -> String {
    let caveat = if assumed {
        "; that is the default, and -t sets it"
    } else {
        ""
    };
    format!("{} ({reading}{caveat})", counted(records, "record"))
}

fn counted(count: u64, noun: &str) -> String {
    format!(
        "{} {noun}{}",
        HumanCount(count),
        if count == 1 { "" } else { "s" }
    )
}

fn duration(seconds: f64) -> String {
    match seconds {
        ..100.0 => format!("{seconds:.1} s"),
        ..6000.0 => format!("{:.1} min", seconds / 60.0),
        _ => format!("{:.1} h", seconds / 3600.0),
    }
}
