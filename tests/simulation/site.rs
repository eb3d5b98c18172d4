//! A job's files from launch to launch, and what must hold after each launch.

use std::collections::BTreeMap;
use std::mem;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};

use fastrand::Rng;
use qmsort::{Event, Report, Result, Splitters};

use crate::audit::{Audit, Ledger};
use crate::cache::Caches;
use crate::case::{Case, FOLDERS, LOCAL_DISKS, OUTPUT, Setting, noise};
use crate::disk::Disk;
use crate::fault::{Blow, Fault, Tally};
use crate::flaw::Flaw;
use crate::form::{Form, Storing};
use crate::scheduler::{self, Outcome};
use crate::world::{Usage, World};

const OLD_RIGHTS: u32 = 0o640;

#[derive(Clone)]
pub struct Site {
    pub case: Case,
    pub random: Rng,
    pub disk: Disk,
    caches: Caches,
    pub flaw: Option<Flaw>,
    pub audit: Audit,
    pub inputs: Vec<Vec<u8>>,
    /// What the output has been. A power cut may bring any of it back until a launch succeeds.
    past_outputs: Vec<Option<Vec<u8>>>,
    /// What the disk held at the start.
    pub own_files: BTreeMap<PathBuf, usize>,
    /// Whether another job, or this one on other input, may have a checkpoint here too.
    pub has_other_jobs: bool,
    pub had_power_cut: bool,
    /// Whether runs may come back that were given up, with the disk that they are on.
    pub loses_disks: bool,
    absent_disks: Vec<&'static str>,
    most_ranks: usize,
    pub trace: u64,
    /// What has happened, for whoever looks into a failure.
    pub diary: Arc<Mutex<Vec<String>>>,
}

/// The start of one job.
#[derive(Debug)]
pub struct Launch {
    pub setting: Setting,
    pub faults: Vec<Fault>,
    pub blind_rank: Option<usize>,
    /// The ranks that are asked to stop before they start.
    pub stopped_ranks: Range<usize>,
    pub rival: Option<Rival>,
}

/// A second job on the same output.
#[derive(Debug)]
pub struct Rival {
    pub inputs: Vec<PathBuf>,
    pub setting: Setting,
    pub start: u64,
    pub has_locks: bool,
}

/// How a launch went.
pub struct Ending {
    /// What the job's living ranks returned, if it has any.
    pub outcome: Outcome,
    pub struck: Vec<Blow>,
    pub notices: Vec<String>,
    pub has_published: bool,
    pub calls: Tally,
    pub ticks: u64,
    pub usage: Vec<Usage>,
}

impl Launch {
    pub fn undisturbed(setting: Setting) -> Self {
        Self {
            setting,
            faults: Vec::new(),
            blind_rank: None,
            stopped_ranks: 0..0,
            rival: None,
        }
    }
}

impl Site {
    pub fn new(case: Case, inputs: Vec<Vec<u8>>, mut random: Rng) -> Self {
        let mut disk = Disk::new(&[&FOLDERS[..], &LOCAL_DISKS].concat());
        for bystander in ["/out/qm-0.part", "/scratch/other.runs"] {
            disk.put(bystander.as_ref(), &[]);
        }
        disk.swaps = random.bool();
        match case.form.parts {
            _ if random.bool() => {}
            None if case.form.is_folder() => {
                disk.put_folder(OUTPUT.as_ref());
                disk.put(&Path::new(OUTPUT).join("0.npy"), &noise(9, &mut random));
            }
            None => disk.put(OUTPUT.as_ref(), &noise(random.usize(..99), &mut random)),
            Some(_) => {
                disk.put_folder(OUTPUT.as_ref());
                disk.put(
                    &Path::new(OUTPUT).join("part-00000.bin"),
                    &noise(9, &mut random),
                );
                disk.put(
                    &Path::new(OUTPUT).join("parts.json"),
                    br#"[{"file": "part-00000.bin", "bytes": 9}]"#,
                );
            }
        }
        for (number, (path, bytes)) in case.inputs.iter().zip(&inputs).enumerate() {
            disk.put(path, &case.form.store(number, bytes));
            if case.form.storings.get(number) == Some(&Storing::Pipe) {
                disk.inode(disk.find(path).unwrap())
                    .set_durable_mode(libc::S_IFIFO);
            }
        }
        for (path, bytes) in case
            .form
            .column_paths()
            .iter()
            .zip(case.form.split(&inputs[0]))
        {
            disk.put(path, &bytes);
        }
        if let Ok(ino) = disk.find(OUTPUT.as_ref()) {
            let kind = disk.stat(ino).mode & libc::S_IFMT;
            disk.inode(ino).set_durable_mode(kind | OLD_RIGHTS);
        }
        let audit = Audit {
            right: vec![case.sorted(&inputs)],
            page_bytes: case.grain.page_bytes,
            ledger: Ledger::new(&case),
            ..Audit::default()
        };
        Self {
            past_outputs: vec![disk.output()],
            own_files: disk.walk(),
            caches: Caches::random(&mut random),
            flaw: None,
            has_other_jobs: false,
            had_power_cut: false,
            loses_disks: false,
            absent_disks: Vec::new(),
            most_ranks: 0,
            trace: 0,
            diary: Arc::default(),
            case,
            random,
            disk,
            audit,
            inputs,
        }
    }

    pub fn note(&self, entry: String) {
        self.diary.lock().unwrap().push(entry);
    }

    /// Runs a launch to its end, and checks what holds whatever its faults are.
    pub fn run(&mut self, launch: Launch) -> Ending {
        self.note(format!("{launch:?}"));
        let notices = Arc::new(Mutex::new(Vec::new()));
        let (mut job, heard) = (self.case.job(launch.setting), notices.clone());
        job.observer = Some(Arc::new(move |event| {
            if let Event::Notice(notice) = event {
                heard.lock().unwrap().push(notice);
            }
        }));
        let mut jobs = vec![job];
        if let Some(rival) = &launch.rival {
            jobs.push(self.case.job(rival.setting));
            jobs[1].inputs = rival.inputs.clone();
        }
        let (world, outcomes) = scheduler::run(self.world(launch), &jobs, self.case.grain);
        self.trace = self.trace.rotate_left(1) ^ world.trace();
        let notices = mem::take(&mut *notices.lock().unwrap());
        self.note(format!("  struck {:?}, told {notices:?}", world.struck));
        if let Some(violation) = &world.violation {
            panic!("{violation}");
        }
        let mut agreed = world.groups.iter().map(|group| {
            let outcome = agreed(group.members.iter().flat_map(|&pid| &outcomes[pid]));
            let records = outcome.clone().map(|it| it.map(|report| report.records));
            self.note(format!("  ended as {records:?}"));
            outcome
        });
        let (outcome, _rival) = (agreed.next().unwrap(), agreed.next());
        // A job cannot clean the disks of nodes that it does not have.
        let finishers = (world.processes.iter().zip(&outcomes)).filter(|(_, it)| it.is_some());
        let reached: Vec<_> = finishers.filter_map(|(it, _)| it.local_disk).collect();
        self.absent_disks = world.local_disks.clone();
        self.absent_disks.retain(|disk| !reached.contains(disk));
        let ending = Ending {
            outcome,
            struck: world.struck,
            notices,
            has_published: world.audit.has_published,
            calls: world.calls,
            ticks: world.now,
            usage: world.processes.into_iter().map(|it| it.usage).collect(),
        };
        (self.disk, self.caches, self.audit) = (world.disk, world.caches, world.audit);
        match self.case.form.prints {
            true => self.check_printed(&world.printed, &ending),
            false => self.check_output(&ending),
        }
        if ending.struck.contains(&Blow::PowerCut) {
            self.cut_power();
        }
        let is_aside =
            self.case.form.is_folder() && !self.disk.swaps && self.disk.output().is_none();
        assert!(
            self.past_outputs.contains(&self.disk.output()) || is_aside,
            "the output is neither the old one nor the right one"
        );
        ending
    }

    fn world(&mut self, launch: Launch) -> World {
        let Setting {
            ranks, on_death, ..
        } = launch.setting;
        self.most_ranks = self.most_ranks.max(ranks);
        let audit = Audit {
            has_published: false,
            page_writers: launch.rival.is_none().then(BTreeMap::new),
            most_scratch_bytes: self.scratch_bound(),
            ..mem::take(&mut self.audit)
        };
        let disk = mem::replace(&mut self.disk, Disk::new(&[]));
        let caches = mem::take(&mut self.caches);
        let mut world = World::new(self.random.fork(), disk, caches, audit);
        world.flaw = self.flaw;
        world.local_disks = LOCAL_DISKS[..self.case.disk_count].to_vec();
        self.random.shuffle(&mut world.local_disks);
        // Far beyond what any launch that ends has been seen to make.
        world.most_calls = 1_000_000 * ranks as u64;
        world.faults = launch.faults;
        world.launch(ranks, on_death, 0);
        if let Some(rank) = launch.blind_rank {
            world.processes[rank].is_blind = true;
        }
        for process in &world.processes[launch.stopped_ranks] {
            process.stop.store(true, Ordering::Relaxed);
            world.struck.push(Blow::Stop);
        }
        if let Some(rival) = launch.rival {
            world.has_locks = rival.has_locks;
            world.launch(rival.setting.ranks, rival.setting.on_death, rival.start);
        }
        world
    }

    /// The promised bound, with 8 blocks for each rank where the product allows itself 64.
    fn scratch_bound(&self) -> Option<usize> {
        let input_bytes: usize = self.inputs.iter().map(Vec::len).sum();
        // Runs also hold lots, and the totals that `--min-count` is yet to drop.
        let Form {
            shuffle,
            min_count,
            sums,
            ..
        } = self.case.form;
        let added = usize::from(shuffle.or(min_count).is_some()) + usize::from(sums);
        let larger = input_bytes.max(self.audit.right[0].len())
            + 8 * added * self.case.record_count
            + self.case.residue_bytes(&self.inputs);
        let block_bytes = self.case.grain.block_bytes;
        (block_bytes >= Case::ROOMY_BLOCK_BYTES && !self.has_other_jobs && !self.loses_disks)
            .then_some(larger * 26 / 10 + self.most_ranks * 8 * block_bytes)
    }

    fn check_output(&mut self, ending: &Ending) {
        if ending.has_published {
            (self.past_outputs).extend(self.audit.right.iter().cloned().map(Some));
        }
        if let Some(Ok(_)) = ending.outcome {
            let output = self.disk.output().expect("success, with no output");
            assert!(
                self.audit.right.contains(&output),
                "success, with the old output"
            );
        }
    }

    fn check_printed(&self, printed: &[u8], ending: &Ending) {
        let right = &self.audit.right[0];
        assert!(right.starts_with(printed), "wrong bytes are printed");
        let has_succeeded = matches!(ending.outcome, Some(Ok(_)));
        assert!(
            !has_succeeded || right == printed,
            "success, with too little printed"
        );
    }

    pub fn cut_power(&mut self) {
        self.note("the power is cut".into());
        self.had_power_cut = true;
        self.disk.cut_power(&mut self.random);
        self.caches.cut_power();
        self.audit.cut_power();
    }

    /// Expects the next launch to sort `inputs`, and nothing else.
    pub fn expect(&mut self, inputs: Vec<Vec<u8>>) {
        let old = mem::replace(&mut self.audit.right, vec![self.case.sorted(&inputs)]);
        self.audit.outdated.extend(old);
        self.inputs = inputs;
    }

    /// Checks that only the output is new, that it has the old one's mode, and that it is durable.
    pub fn check_finished(&mut self) {
        for disk in &self.absent_disks {
            self.disk.wipe(disk.as_ref());
        }
        let names = |files: &BTreeMap<PathBuf, usize>| -> Vec<PathBuf> {
            let names = files.keys().filter(|path| !path.starts_with(OUTPUT));
            names.cloned().collect()
        };
        assert_eq!(names(&self.disk.walk()), names(&self.own_files));
        self.check_durable();
    }

    pub fn check_durable(&mut self) {
        let mode = |disk: &Disk| {
            disk.find(OUTPUT.as_ref())
                .ok()
                .map(|ino| disk.stat(ino).mode)
        };
        let mut after = self.disk.clone();
        after.cut_power(&mut self.random);
        assert!(
            after.output() == self.disk.output(),
            "a power cut undoes a success"
        );
        assert!(
            mode(&after) == mode(&self.disk),
            "a power cut undoes the mode"
        );
    }

    /// Checks the report of a launch that did all the work, undisturbed.
    pub fn check_report(&self, report: &Report, setting: Setting) {
        if self.past_outputs[0].is_some() {
            let output = self.disk.stat(self.disk.find(OUTPUT.as_ref()).unwrap());
            assert_eq!(output.mode & 0o777, OLD_RIGHTS);
        }
        assert_eq!(report.records, self.case.record_count as u64);
        assert_eq!((report.ranks, report.resumed), (setting.ranks, false));
        let shares = report.per_rank.iter().map(|rank| rank.output_records);
        assert_eq!(shares.clone().sum::<u64>(), report.output_records);

        let size_bytes = self.audit.right[0].len() as u64;
        let data_bytes = size_bytes - self.case.header_bytes() as u64;
        if let Some(record_bytes) = data_bytes.checked_div(report.output_records)
            && setting.splitters == Splitters::Exact
            && !(self.case.form.prints || self.case.form.is_folder())
        {
            let share_bytes = size_bytes.div_ceil(setting.ranks as u64);
            let most = (share_bytes + self.case.grain.page_bytes as u64).div_ceil(record_bytes);
            assert!(shares.max() <= Some(most), "the shares are not equal");
        }
    }
}

/// The one result that all ranks have.
fn agreed<'a>(outcomes: impl Iterator<Item = &'a Result<Report>> + Clone) -> Outcome {
    let gist = |outcome: &Result<Report>| match outcome {
        Ok(report) => Ok((report.output_records, report.ranks, report.seconds)),
        Err(error) => Err(error.clone()),
    };
    let first = outcomes.clone().next()?;
    for outcome in outcomes {
        assert_eq!(gist(outcome), gist(first), "the ranks disagree");
    }
    Some(first.clone())
}
