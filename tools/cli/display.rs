//! What `qmsort` prints on stderr: the first line, progress, and the summary.

use std::fs;
use std::io::{self, IsTerminal, Write};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use indicatif::{BinaryBytes, HumanCount};

use super::args::Progress;
use super::launch::is_launched;
use crate::internals::cluster::dimensions;
use crate::internals::storage::{is_stdio, name_of_input};
use crate::{Event, Job, Mode, Report, Stage};

/// A log gets a line for each tenth of the job, but a short job does not fill it.
const LINE_STEP: f64 = 0.1;
const LINE_INTERVAL: Duration = Duration::from_millis(500);
const BAR_INTERVAL: Duration = Duration::from_millis(100);
const BAR_COLUMNS: usize = 28;

const ERASE_LINE: &str = "\r\x1b[K";

/// Shows a job's events.
pub struct Display {
    inputs: String,
    output: String,
    progress: Progress,
    is_quiet: bool,
    counts_keys: bool,
    most_rounds: usize,
    state: Mutex<State>,
}

struct State {
    introduced: bool,
    is_counted: bool,
    planned_at: Instant,
    shown_at: Instant,
    shown_done: f64,
    has_bar: bool,
}

impl Display {
    pub fn new(progress: Progress, is_quiet: bool, job: &Job) -> Self {
        let now = Instant::now();
        Self {
            inputs: match job.inputs.as_slice() {
                _ if let Some(list) = &job.inputs_from => {
                    format!("the files in {}", list.display())
                }
                [only] => name_of_input(only).display().to_string(),
                many => format!("{} files", HumanCount(many.len() as u64)),
            },
            output: match is_stdio(&job.output) {
                true => "stdout".to_owned(),
                false => job.output.display().to_string(),
            },
            progress: match progress {
                Progress::Auto if reaches_a_terminal() => Progress::Bar,
                Progress::Auto => Progress::Lines,
                chosen => chosen,
            },
            is_quiet,
            counts_keys: matches!(job.format.mode, Mode::Unique | Mode::Count),
            most_rounds: if job.format.merge { 1 } else { job.rounds },
            state: Mutex::new(State {
                introduced: false,
                is_counted: true,
                planned_at: now,
                shown_at: now,
                shown_done: 0.0,
                has_bar: false,
            }),
        }
    }

    pub fn show(&self, event: Event) {
        let mut state = self.state.lock().unwrap();
        match event {
            _ if self.is_quiet && !matches!(event, Event::Doubt(_)) => {}
            Event::Uncounted => state.is_counted = false,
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
                        describe(state.is_counted.then_some(records), &reading, assumed),
                        BinaryBytes(memory_bytes),
                    );
                    let exchange = describe_exchange(ranks, self.most_rounds);
                    let (ranks, threads) = (
                        counted(ranks as u64, "rank"),
                        counted(threads as u64, "thread"),
                    );
                    state.say(&format!(
                        "sorting {}: {what} on {ranks} of {threads} and up to {memory} of memory{exchange}",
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
            Event::Notice(text) | Event::Doubt(text) => state.say(&text),
            Event::Progress {
                stage,
                done,
                work_bytes,
            } => state.advance(self.progress, stage, done, work_bytes),
            _ => {}
        }
    }

    /// Takes the bar off the screen.
    pub fn clear(&self) {
        if std::mem::take(&mut self.state.lock().unwrap().has_bar) {
            print(ERASE_LINE);
        }
    }

    pub fn summarise(&self, report: &Report) {
        let Report {
            seconds,
            input_bytes,
            ..
        } = *report;
        let what = describe(Some(report.records), &report.reading, report.assumed);
        let mut text = format!("sorted {what} into {} in {seconds:.2} s", self.output);
        match report.resumed {
            true => text += ", after resuming",
            false => text += &format!(", {}/s", BinaryBytes((input_bytes as f64 / seconds) as u64)),
        }
        if self.counts_keys {
            text += &format!("; {}", counted(report.output_records, "distinct key"));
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
        let erase = if self.has_bar { ERASE_LINE } else { "" };
        print(&format!("{erase}qmsort: {text}\n"));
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
        // A launcher forwards only whole lines, and hides the terminal's width. So this draws a line,
        // with wrapping off, and moves back up to it.
        let bar = "=".repeat((done * BAR_COLUMNS as f64) as usize);
        print(&format!(
            "{ERASE_LINE}\x1b[?7l[{bar:<BAR_COLUMNS$}] {text}\x1b[?7h\n\x1b[A"
        ));
        self.has_bar = true;
    }
}

fn print(text: &str) {
    io::stderr().write_all(text.as_bytes()).ok();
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

/// The hypercube's shape, as the end of the first line.
fn describe_exchange(ranks: usize, most_rounds: usize) -> String {
    let cube = dimensions(ranks, most_rounds);
    let sizes: Vec<_> = cube.iter().map(|it| it.size.to_string()).collect();
    match (ranks, cube.len()) {
        (1, _) => String::new(),
        (_, 1) => format!(", exchanging in 1 round of all {ranks}"),
        (_, rounds) => format!(", exchanging in {rounds} rounds as {}", sizes.join("x")),
    }
}

fn describe(records: Option<u64>, reading: &str, assumed: bool) -> String {
    let caveat = if assumed {
        "; that is the default, and -t sets it"
    } else {
        ""
    };
    let records = records.map_or("records".to_owned(), |count| counted(count, "record"));
    format!("{records} ({reading}{caveat})")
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
