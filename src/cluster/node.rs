//! A rank's fair part of its node: cores and memory, as the launcher, cgroup and Slurm allow.

use std::collections::BTreeMap;
use std::num::NonZero;
use std::{env, fs, thread};

use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};

use super::Rank;
use crate::error::{Error, Result};

/// What a rank may use when the user does not say.
#[derive(Clone, Copy, Debug)]
pub struct Allowance {
    /// The job's cores on the node, split among the ranks that can run on them.
    pub threads: usize,
    /// Half of the job's memory on the node, split among its ranks. The rest is for the page
    /// cache, which holds the chunks being loaded, and for MPI.
    pub memory_bytes: u64,
}

impl Allowance {
    /// Finds out which ranks share this node. Every rank calls it.
    pub fn agree(rank: &mut Rank) -> Result<Self> {
        let host = rustix::system::uname().nodename().to_bytes().to_vec();
        let allowed = sched_getaffinity(None).unwrap_or_default();
        let cores: Vec<_> = (0..CpuSet::MAX_CPU)
            .filter(|&core| allowed.is_set(core))
            .collect();
        // Ranks that are not bound share one seat, so the list grows with nodes and not their cores.
        let seats = rank.all_reduce(
            BTreeMap::from([((host.clone(), cores), 1)]),
            |mut all, more| {
                more.into_iter()
                    .for_each(|(seat, count)| *all.entry(seat).or_default() += count);
                all
            },
        )?;
        let (mut neighbours, mut rivals) = (0, 0);
        for ((_, cores), count) in seats.iter().filter(|((other, _), _)| *other == host) {
            neighbours += count;
            rivals += count * usize::from(cores.iter().any(|&core| allowed.is_set(core)));
        }
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        Ok(Self {
            threads: (cores / rivals.max(1)).max(1),
            memory_bytes: job_memory_bytes()? / 2 / neighbours as u64,
        })
    }
}

fn job_memory_bytes() -> Result<u64> {
    let mut system = System::new().map_err(|cause| {
        Error::failed(format!("cannot tell how much memory the node has: {cause}"))
            .advise("pass --memory and --threads")
    })?;
    let me = Pid::from_u32(std::process::id());
    let nothing_more = ProcessRefreshKind::nothing().without_tasks();
    system.refresh_memory();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[me]), false, nothing_more);
    let cgroup = system
        .process(me)
        .and_then(|process| process.cgroup_limits());
    let limits = [
        cgroup.map(|limits| limits.total_memory),
        slurm_memory_bytes(),
    ];
    Ok(limits
        .into_iter()
        .flatten()
        .fold(system.available_memory(), u64::min))
}

fn slurm_memory_bytes() -> Option<u64> {
    // A limit of 0 is Slurm's way to grant the whole node.
    let number = |name| {
        env::var(name)
            .ok()?
            .parse::<u64>()
            .ok()
            .filter(|&value| value > 0)
    };
    let by_core = || number("SLURM_MEM_PER_CPU")?.checked_mul(number("SLURM_CPUS_ON_NODE")?);
    number("SLURM_MEM_PER_NODE")
        .or_else(by_core)?
        .checked_mul(1 << 20)
}

/// Frees this thread, and those it starts, from a binding that nobody asked for.
///
/// By default Open MPI binds each rank of a small job to one core, which would leave the rest of
/// the node idle. Its launcher still has the job's cores, so the rank takes those.
pub fn widen_default_binding() {
    const REQUESTS: [&str; 8] = [
        "bind",
        "map-by",
        "mapping_policy",
        "cpu-list",
        "cpu_list",
        "cpu-set",
        "cpus-per",
        "rankfile",
    ];
    let Some(launcher) = rustix::process::getppid() else {
        return;
    };
    let command =
        fs::read(format!("/proc/{}/cmdline", launcher.as_raw_nonzero())).unwrap_or_default();
    let command = String::from_utf8_lossy(&command);
    let own_arguments = env::args_os().count();
    let options = command
        .split_terminator('\0')
        .rev()
        .skip(own_arguments)
        .map(str::to_owned);
    let variables = env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    let mut settings = options.chain(variables.filter(|name| name.contains("_MCA_")));
    let asked = settings.any(|setting| REQUESTS.iter().any(|request| setting.contains(request)));
    // Another name here is a wrapper, such as `taskset` or `numactl`, which has its own plans.
    let started = env::var_os("OMPI_COMMAND").zip(env::args_os().next());
    let direct = started.is_some_and(|(name, me)| std::path::Path::new(&me).ends_with(name));
    if direct
        && !asked
        && let Ok(cores) = sched_getaffinity(Some(launcher))
    {
        sched_setaffinity(None, &cores).ok();
    }
}
