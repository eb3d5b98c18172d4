//! The memory and threads that every rank has, and the jobs that are too large for them.

use crate::budget::{Budget, Demand};
use crate::cluster::{Allowance, Rank};
use crate::error::{Error, Result};
use crate::launch::Launch;

/// What a rank holds of each input at the most, besides its path.
const BYTES_PER_INPUT: usize = 200;

/// So much of that fits in what a rank may take beyond its budget.
const FREE_LIST_BYTES: usize = 14 << 20;

#[derive(Clone, Copy)]
pub struct Resources {
    pub memory_bytes: usize,
    pub threads: usize,
}

impl Resources {
    /// The least that any rank was given or is allowed, less what the list of inputs takes.
    pub fn agree(launch: &Launch, rank: &mut Rank) -> Result<Self> {
        let (job, least) = (launch.job, launch.grain.least_bytes as u64);
        // Ranks may have been given different options, and all must take part if any needs a default.
        let given = job.memory_bytes.zip(job.threads);
        let own = match given {
            _ if !rank.all_reduce(given.is_some(), |a, b| a && b)? => {
                let allowed = Allowance::agree(rank)?;
                let memory_bytes = job.memory_bytes.unwrap_or(allowed.memory_bytes.max(least));
                (memory_bytes, job.threads.unwrap_or(allowed.threads))
            }
            given => given.expect("all have them"),
        };
        let (memory_bytes, threads) = rank.all_reduce(own, |a, b| (a.0.min(b.0), a.1.min(b.1)))?;
        let paths = launch
            .inputs()
            .iter()
            .map(|path| path.as_os_str().len() + BYTES_PER_INPUT);
        let list_bytes = paths.sum::<usize>().saturating_sub(FREE_LIST_BYTES) as u64;
        if memory_bytes < least + list_bytes {
            let cause = match list_bytes {
                0 => format!("a budget of {memory_bytes} bytes is too small"),
                _ => format!(
                    "a list of {} inputs does not fit this budget",
                    launch.inputs().len()
                ),
            };
            let mebibytes = (least + list_bytes).div_ceil(1 << 20);
            return Err(Error::usage(cause).advise(format!("pass --memory {mebibytes}M or more")));
        }
        let memory_bytes = (memory_bytes - list_bytes).min(isize::MAX as u64) as usize;
        let threads = Budget::threads(memory_bytes, threads);
        rank.use_threads(threads);
        launch.meter.count(|report| report.threads = threads);
        Ok(Self {
            memory_bytes,
            threads,
        })
    }

    /// What is left once `size_bytes` are set aside.
    pub fn less(self, size_bytes: usize) -> Self {
        Self {
            memory_bytes: self.memory_bytes - size_bytes,
            ..self
        }
    }

    /// Divides them up, unless the input is so many chunks that their list alone would not fit.
    pub fn budget(&self, launch: &Launch, demand: Demand) -> Result<Budget> {
        let budget = Budget::new(self.memory_bytes, self.threads, demand, launch.grain);
        let (count, most) = (
            demand.record_count / budget.chunk_rows as u64,
            budget.most_chunks,
        );
        if count <= most {
            return Ok(budget);
        }
        let factor = 2 * (count.div_ceil(most).isqrt() + 1);
        let cause =
            format!("the input is {count} chunks, and this budget can keep track of {most}");
        Err(Error::usage(cause).advise(format!("pass a --memory at least {factor} times as large")))
    }
}
