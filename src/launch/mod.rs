//! A launch: one start of a job, as one rank has it. It outlasts the attempts that deaths divide it into.

mod agree;
mod printed;

use std::hash::{BuildHasher, RandomState};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use printed::Printed;

use crate::budget::Grain;
use crate::error::Result;
use crate::job::{Event, Job, Meter, stopped};
use crate::storage::{Access, AnyStorage, Disk, File};

/// What a job runs on, besides its ranks.
pub struct Platform {
    /// The shared filesystem.
    pub storage: AnyStorage,
    /// The sizes of blocks and pages.
    pub grain: Grain,
    /// Seeds the names of files. It differs from launch to launch.
    pub seed: u64,
}

impl Platform {
    /// The real one.
    pub fn real() -> Self {
        Self {
            storage: Arc::new(Disk::default()),
            grain: Grain::REAL,
            seed: RandomState::new().hash_one(()),
        }
    }
}

/// A job, what it runs on, and the account of it.
pub struct Launch<'a> {
    pub job: &'a Job,
    pub storage: AnyStorage,
    pub grain: Grain,
    pub meter: Meter,
    /// The inputs, if the job has a list of them.
    listed: OnceLock<Vec<PathBuf>>,
    has_advanced: AtomicBool,
    /// Whether a rerun would have to start again, as it does after reading a pipe.
    pub is_last: AtomicBool,
    /// Whether stamps alone may vouch for sorted inputs. They have not, if they moved during a merge.
    pub trusts_stamps: AtomicBool,
    pub printed: Printed,
    random: Mutex<fastrand::Rng>,
}

impl<'a> Launch<'a> {
    pub fn new(job: &'a Job, platform: Platform) -> Self {
        Self {
            job,
            storage: platform.storage,
            grain: platform.grain,
            meter: Meter::default(),
            listed: OnceLock::new(),
            has_advanced: AtomicBool::new(false),
            is_last: AtomicBool::new(false),
            trusts_stamps: AtomicBool::new(true),
            printed: Printed::default(),
            random: Mutex::new(fastrand::Rng::with_seed(platform.seed)),
        }
    }

    /// A number that no other launch draws.
    pub fn draw(&self) -> u64 {
        self.random.lock().unwrap().u64(..)
    }

    /// The files to sort.
    pub fn inputs(&self) -> &[PathBuf] {
        self.listed.get().unwrap_or(&self.job.inputs)
    }

    /// Opens one of them.
    pub fn open_input(&self, number: usize) -> Result<File> {
        File::open(&self.storage, &self.inputs()[number], Access::Read)
    }

    /// Tells the user something, although the job goes on.
    pub fn notice(&self, text: impl ToString) {
        self.meter.tell(Event::Notice(text.to_string()));
    }

    /// Notes that this rank has committed work that no later launch does again.
    pub fn advance(&self) {
        self.has_advanced.store(true, Ordering::Relaxed);
    }

    /// Whether the job has been asked to stop, and a rerun could go on from there.
    pub fn is_stopping(&self) -> bool {
        self.job.stop.load(Ordering::Relaxed) && !self.is_last.load(Ordering::Relaxed)
    }

    /// Fails if the job has been asked to stop, and has advanced: so it ends, however short its
    /// launches are. Stages call it between steps.
    pub fn proceed(&self) -> Result<()> {
        (!self.is_stopping() || !self.has_advanced.load(Ordering::Relaxed)).ok_or_else(stopped)
    }
}
