//! The threads that wait for the real filesystem.
//!
//! They are plain threads: an idle one of rayon's would spin on a core that the sort needs.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;

use crossbeam_channel::{Receiver, Sender};

use super::Lane;

/// A call takes a thread for as long as the server does. So many requests of 2 MiB, 5 ms each, move
/// over 6 GB/s.
const MOST_THREADS: usize = 16;

type Job = Box<dyn FnOnce() + Send>;

/// The threads of a lane. One is started whenever all are busy, so a quick disk has few.
pub struct Crew {
    queue: (Sender<Job>, Receiver<Job>),
    /// The jobs that have not ended.
    job_count: Arc<AtomicUsize>,
    thread_count: Mutex<usize>,
}

impl Default for Crew {
    fn default() -> Self {
        Self {
            queue: crossbeam_channel::unbounded(),
            job_count: Arc::default(),
            thread_count: Mutex::new(0),
        }
    }
}

impl Crew {
    /// Runs `job`: at once, if the system grants no thread.
    pub fn spawn(&self, lane: Lane, job: Job) {
        let mut thread_count = self.thread_count.lock().unwrap();
        let are_busy = self.job_count.load(Ordering::Relaxed) >= *thread_count;
        if are_busy && *thread_count < MOST_THREADS {
            *thread_count += usize::from(self.start_thread(lane));
        }
        if *thread_count == 0 {
            drop(thread_count);
            return job();
        }
        self.job_count.fetch_add(1, Ordering::Relaxed);
        self.queue.0.send(job).expect("the crew has a receiver");
    }

    fn start_thread(&self, lane: Lane) -> bool {
        let (jobs, job_count) = (self.queue.1.clone(), self.job_count.clone());
        let work = AssertUnwindSafe(move || {
            for job in jobs {
                job();
                job_count.fetch_sub(1, Ordering::Relaxed);
            }
        });
        // After a panic, someone would wait for the job for ever.
        let work = || catch_unwind(work).unwrap_or_else(|_| std::process::abort());
        let builder = thread::Builder::new().name(format!("{lane:?}"));
        builder.spawn(work).is_ok()
    }
}
