//! What one seed does: sorts a random job undisturbed, then again through launches that go wrong,
//! and then once more with the same command, which must finish.

use std::ops::Range;
use std::panic::catch_unwind;
use std::sync::{Arc, Mutex};
use std::{fmt, iter};

use fastrand::Rng;
use qmsort::ErrorKind;

use crate::audit::Ledger;
use crate::case::{Case, LOCAL_DISKS, OUTPUT, Setting, pick};
use crate::disk::Disk;
use crate::fault::{Blow, Content, Fault, Tally};
use crate::flaw::Flaw;
use crate::network::OnDeath;
use crate::plot::Plot::{self, *};
use crate::site::{Ending, Launch, Site};

/// An input of this size has bytes that the product's samples leave out.
const PARTLY_SAMPLED_BYTES: usize = 14 << 10;

pub struct Story {
    pub site: Site,
    pub plot: Plot,
    /// The calls and the time of the undisturbed launch, among which the faults fall.
    calls: Tally,
    pub ticks: u64,
}

/// A broken invariant, and what led to it.
pub struct Failure {
    pub what: String,
    diary: Vec<String>,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}\n{}", self.diary.join("\n"), self.what)
    }
}

/// Plays a seed, which picks the plot unless one is given, and returns its trace.
pub fn play(seed: u64, plot: Option<Plot>, flaw: Option<Flaw>) -> Result<u64, Failure> {
    let diary = Arc::new(Mutex::new(Vec::new()));
    let tell = || {
        let (mut site, plot) = set_up(seed, plot);
        (site.diary, site.flaw) = (diary.clone(), flaw);
        tell(site, plot)
    };
    catch_unwind(tell).map_err(|panic| Failure {
        what: match panic.downcast::<String>() {
            Ok(text) => *text,
            Err(panic) => panic
                .downcast_ref::<&str>()
                .map_or_default(|text| text.to_string()),
        },
        diary: diary.lock().unwrap().clone(),
    })
}

/// The job and the plot of a seed.
pub fn set_up(seed: u64, plot: Option<Plot>) -> (Site, Plot) {
    let mut random = Rng::with_seed(seed);
    let plots = Plot::WEIGHTS.map(|(plot, weight)| vec![plot; weight]);
    let plot = plot.unwrap_or(pick(&mut random, &plots.concat()));
    let is_large = matches!(plot, UnstampedEdits | SwappedInput) && random.bool();
    let fits = |case: &Case| {
        !(plot.writes_input() && case.is_in_place())
            && (!is_large || case.record_count * case.record_bytes > PARTLY_SAMPLED_BYTES)
    };
    let mut case = iter::repeat_with(|| Case::random(&mut random))
        .find(fits)
        .unwrap();
    if matches!(plot, SwappedDisks | LostDisks) {
        case.disk_count = random.usize(2..=LOCAL_DISKS.len());
    }
    if plot.takes_any_form() && random.bool() {
        case.add_options(&mut random);
    }
    if (plot.takes_any_form() || plot == ChangingInput) && random.u8(..4) == 0 {
        case.add_streams(plot.takes_any_form() && plot != AlwaysStopped, &mut random);
    }
    if plot.takes_any_form() && random.u8(..4) == 0 {
        case.add_columns(&mut random);
    }
    if plot == AlwaysStopped {
        case.form.prints = false;
    }
    let inputs = case.generate(&mut random);
    let mut site = Site::new(case, inputs, random);
    site.disk.moves_stamps = plot != UnstampedEdits && site.random.u8(..6) > 0;
    (site, plot)
}

fn random_setting(site: &mut Site, plot: Plot) -> Setting {
    let mut setting = site.case.random_setting(&mut site.random);
    if plot == SwappedDisks {
        (setting.ranks, setting.on_death) =
            (setting.ranks.max(site.case.disk_count), OnDeath::Exit);
    }
    setting
}

/// Panics if an invariant is broken.
fn tell(mut site: Site, plot: Plot) -> u64 {
    let (case, moves_stamps) = (&site.case, site.disk.moves_stamps);
    site.note(format!("{plot:?}, moves_stamps: {moves_stamps}, {case:?}"));
    let setting = random_setting(&mut site, plot);
    let mut rehearsal = site.clone();
    let ending = rehearsal.run(Launch::undisturbed(setting));
    rehearsal.check_report(&ending.outcome.unwrap().unwrap(), setting);
    rehearsal.check_finished();

    site.audit.ledger.take_if(|_| !plot.keeps_commits());
    site.has_other_jobs = plot.has_other_jobs();
    site.loses_disks = plot == LostDisks;
    let mut story = Story {
        site,
        plot,
        calls: ending.calls,
        ticks: ending.ticks,
    };
    match plot {
        AlwaysStopped => story.stop_every_launch(setting),
        SecondSort | SwappedInput => story.sort_twice(setting),
        _ => story.sort(1..5, setting),
    }
    story.site.trace
}

impl Story {
    /// Finishes the job, after a number of launches that go wrong.
    fn sort(&mut self, mishaps: Range<usize>, mut setting: Setting) {
        for _ in 0..self.site.random.usize(mishaps) {
            if self.go_wrong(setting) {
                return;
            }
            setting = self.next_setting(setting);
            self.meddle(setting);
        }
        let ending = self.run(Launch::undisturbed(setting));
        self.check_end(&ending, false);
        self.check_finished();
    }

    fn sort_twice(&mut self, setting: Setting) {
        self.sort(0..2, setting);
        match self.plot {
            SwappedInput => self.edit_subtly(Disk::swap),
            _ if self.site.random.bool() => self.site.cut_power(),
            _ => {}
        }
        self.site.audit.ledger = Ledger::new(&self.site.case);
        let setting = self.next_setting(setting);
        self.sort(0..2, setting);
    }

    fn stop_every_launch(&mut self, mut setting: Setting) {
        // Each launch saves something of a pass, and no pass has more steps than the disk has calls.
        for _ in 0..self.calls.total() {
            let mut launch = Launch::undisturbed(setting);
            let rank = self.site.random.usize(..setting.ranks);
            launch.stopped_ranks = pick(&mut self.site.random, &[0..setting.ranks, rank..rank + 1]);
            let ending = self.run(launch);
            self.check_end(&ending, false);
            if let Some(Ok(_)) = ending.outcome {
                return self.check_finished();
            }
            if self.site.random.u8(..8) == 0 {
                setting = self.next_setting(setting);
            }
        }
        panic!("the job never ends");
    }

    fn next_setting(&mut self, setting: Setting) -> Setting {
        match self.site.random.bool() {
            true => random_setting(&mut self.site, self.plot),
            false => setting,
        }
    }

    /// Runs a launch. If it finds the output published, and runs left, it must only clean up.
    fn run(&mut self, launch: Launch) -> Ending {
        let Site {
            case, disk, audit, ..
        } = &mut self.site;
        audit.marked.take_if(|_| !disk.has_runs());
        let is_done = matches!(self.plot, OnlyCrashes | PowerCuts)
            && disk.moves_stamps
            && !case.form.has_pipes()
            && (audit.marked).is_some_and(|ino| Some(ino) == disk.find(OUTPUT.as_ref()).ok());
        let ending = self.site.run(launch);
        assert!(
            !(is_done && ending.has_published),
            "the output is published again"
        );
        ending
    }

    /// Runs a launch with faults, and says whether it has finished the job all the same.
    fn go_wrong(&mut self, setting: Setting) -> bool {
        let mut launch = Launch::undisturbed(setting);
        let mut edited = None;
        let random = &mut self.site.random;
        let crashes = [Blow::Kill, Blow::PowerCut, Blow::PowerCut, Blow::Stop];
        let deaths = [Blow::Death, Blow::DeathElsewhere];
        let mut blows: Vec<Blow> = (0..pick(random, &[0, 0, 1, 1, 3]))
            .map(|_| pick(random, &deaths))
            .collect();
        let is_special = random.u8(..4) > 0;
        match self.plot {
            FailingCalls if is_special => {
                let errors = [Blow::Error, Blow::Error, Blow::DiskFull, Blow::FalseError];
                blows.push(pick(random, &errors));
            }
            DamageDuringLaunches => blows.extend(vec![Blow::Damage; random.usize(1..4)]),
            ChangingInput if random.bool() => {
                let (input, inputs) = self.edited();
                let path = self.site.case.inputs[input].clone();
                blows.push(Blow::Edit(
                    path,
                    Content(self.site.case.form.store(input, &inputs[input])),
                ));
                self.site.audit.right.push(self.site.case.sorted(&inputs));
                edited = Some(inputs);
            }
            TouchedInput if is_special => {
                let (path, bytes) = (&self.site.case.inputs[0], &self.site.inputs[0]);
                blows.push(Blow::Edit(path.clone(), Content(bytes.clone())));
            }
            BlindRank if is_special && setting.ranks > 1 => {
                launch.blind_rank = Some(random.usize(1..setting.ranks));
                blows.clear();
            }
            TwoJobs if is_special => launch.rival = Some(self.rival()),
            _ => blows.push(pick(random, &crashes)),
        }
        let random = &mut self.site.random;
        if random.u8(..4) == 0 {
            blows.push(pick(random, &crashes));
        }
        let fault = |blow| Fault::new(blow, &self.calls, random);
        launch.faults = blows.into_iter().map(fault).collect();

        let (is_blind, has_rival) = (launch.blind_rank.is_some(), launch.rival.is_some());
        let ending = self.run(launch);
        let was_edited = (ending.struck.iter()).any(|blow| matches!(blow, Blow::Edit(..)));
        if let Some(inputs) = edited.filter(|_| was_edited) {
            self.site.inputs = inputs;
        }
        if self.site.has_other_jobs {
            self.site.expect(self.site.inputs.clone());
        }
        if has_rival {
            return false;
        }
        self.check_end(&ending, is_blind);
        let is_finished = matches!(ending.outcome, Some(Ok(_)))
            && !was_edited
            && !ending.notices.iter().any(|it| it.contains("is left"));
        if is_finished {
            self.check_finished();
        }
        is_finished
    }

    /// Checks that each error and each notice has a cause among the faults.
    fn check_end(&self, ending: &Ending, is_blind: bool) {
        let struck = |is: fn(&Blow) -> bool| ending.struck.iter().any(is);
        let has_death = struck(|blow| matches!(blow, Blow::Death | Blow::DeathElsewhere));
        let has_error = struck(|it| matches!(it, Blow::Error | Blow::DiskFull | Blow::FalseError));
        let is_damaged = matches!(
            self.plot,
            DamageBetweenLaunches | DamageDuringLaunches | LostDisks
        );
        let may_lose_files = self.site.had_power_cut || self.site.case.form.prints;
        for notice in &ending.notices {
            let has_cause = match notice {
                _ if notice.contains("died") => has_death,
                _ if notice.contains("is left") => has_error || has_death || ending.was_killed(),
                _ if notice.contains("missing or damaged") && may_lose_files => true,
                _ if notice.contains("other input") => {
                    // A power cut may bring back the manifest of the sort before.
                    let is_back = self.plot == SwappedInput && self.site.had_power_cut;
                    let case = &self.site.case;
                    self.site.has_other_jobs
                        || case.is_in_place()
                        || case.form.has_pipes()
                        || is_back
                }
                _ => is_damaged || self.site.has_other_jobs,
            };
            assert!(has_cause, "no fault explains the notice: {notice}");
        }
        let Some(Err(error)) = &ending.outcome else {
            return;
        };
        let text = error.to_string();
        let has_cause = match error.kind() {
            ErrorKind::Usage => false,
            ErrorKind::Stopped => struck(|blow| *blow == Blow::Stop),
            _ if text.contains("os error") => has_error,
            _ if text.contains("does not see") && is_blind => true,
            _ if text.contains("gone to stdout") => has_death || has_error,
            _ if text.contains("came from a pipe") => has_death || struck(|it| *it == Blow::Damage),
            _ if text.contains("damaged") && self.plot != ChangingInput => {
                struck(|blow| *blow == Blow::Damage)
            }
            _ => self.plot == ChangingInput && struck(|blow| matches!(blow, Blow::Edit(..))),
        };
        assert!(has_cause, "no fault explains the error: {text}");
        assert!(text.contains("\n  "), "the error names no way out: {text}");
        assert!(
            !ending.has_published || has_death,
            "an error, with the output replaced"
        );
    }

    fn check_finished(&mut self) {
        // Under -T each input has a folder of its own, and another input's is not this job's.
        match self.site.has_other_jobs && self.site.case.checkpoint_dir.is_some() {
            true => self.site.check_durable(),
            false => self.site.check_finished(),
        }
    }
}

impl Ending {
    fn was_killed(&self) -> bool {
        self.outcome.is_none()
    }
}
