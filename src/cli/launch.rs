//! What every program does around its work: join the job, print one error, give the exit status.

use std::env;
use std::io::{self, Write};
use std::process::{self, ExitCode};

use clap::Parser;
use rustix::process::{
    Resource, Rlimit, Signal, getrlimit, set_parent_process_death_signal, setrlimit,
};

use super::generate::parse;
use crate::cluster::{Alone, Rank, widen_default_binding};
use crate::error::{Error, ErrorKind, Result};

/// How launchers tell a process its rank and the job's size: Open MPI's, MPICH's, and PMIx.
const LAUNCHER_VARIABLES: [(&str, &str); 3] = [
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("PMIX_RANK", "SLURM_STEP_NUM_TASKS"),
];

/// One of the programs, as its parsed arguments.
pub trait Program: Parser {
    /// The exit status of a failure that is not wrong usage.
    const FAILURE: u8 = 1;

    /// Whether a new process is to take the place of a rank that dies.
    fn respawns(&self) -> bool {
        false
    }

    /// One rank's work, up to its exit status. Every rank must end with the same result, which
    /// [`Rank::conclude`] sees to.
    fn run(&self, rank: &mut Rank) -> Result<u8>;
}

/// Runs `P` as one process, or as a rank if a launcher started it. The first call of a `main`.
pub fn launch<P: Program>() -> ExitCode {
    // A rank that unwinds and exits may go unnoticed by the others. One that aborts does not.
    let report_panic = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report_panic(panic);
        process::abort();
    }));
    let Some(seat) = Seat::find() else {
        return run::<P>(parse::<P>(), &mut Rank::new(Box::new(Alone)));
    };
    // A launcher that is killed may leave its ranks running.
    set_parent_process_death_signal(Some(Signal::KILL)).ok();
    widen_default_binding();
    // Over TCP a rank has a socket for each that it talks to, and MPI hangs if it can open no more.
    let limit = getrlimit(Resource::Nofile);
    setrlimit(
        Resource::Nofile,
        Rlimit {
            current: limit.maximum,
            ..limit
        },
    )
    .ok();
    join::<P>(&seat).unwrap_or_else(|error| {
        if seat.id == 0 {
            print_error::<P>(&error);
        } else {
            // The first process to fail makes the launcher kill the rest, so let rank 0 speak.
            std::thread::sleep(std::time::Duration::from_secs(1));
        }
        ExitCode::from(status::<P>(&error))
    })
}

/// Whether a launcher started this process.
pub(super) fn is_launched() -> bool {
    Seat::find().is_some()
}

/// A process's place in a launch.
struct Seat {
    id: usize,
    count: usize,
}

impl Seat {
    fn find() -> Option<Self> {
        let number = |name| env::var(name).ok()?.parse().ok();
        LAUNCHER_VARIABLES
            .iter()
            .find_map(|&(id, count)| {
                Some(Self {
                    id: number(id)?,
                    count: number(count).unwrap_or(1),
                })
            })
            // `srun` without an MPI plugin. Its tasks must not each sort alone.
            .or_else(|| {
                Some(Self {
                    id: number("SLURM_PROCID")?,
                    count: number("SLURM_STEP_NUM_TASKS").filter(|&count| count > 1)?,
                })
            })
    }
}

#[cfg(feature = "mpi")]
fn join<P: Program>(seat: &Seat) -> Result<ExitCode> {
    use crate::cluster::mpi::{World, library};

    let program = parse::<P>();
    // SAFETY: `launch` is the first call of `main`, and has started no thread.
    let (world, mut link) = unsafe { World::start()? };
    if world.is_split(&link, seat.count) {
        let (count, library) = (seat.count, library());
        let cause =
            format!("the launcher is another MPI's: its {count} processes would each run alone");
        return Err(Error::usage(cause).advise(format!("launch with the mpirun of {library}; for a newer Open MPI, set LD_LIBRARY_PATH to its lib")));
    }
    if program.as_ref().is_ok_and(P::respawns) {
        link.respawn_the_dead();
    }
    Ok(run(program, &mut Rank::new(Box::new(link))))
}

#[cfg(not(feature = "mpi"))]
fn join<P: Program>(seat: &Seat) -> Result<ExitCode> {
    if seat.count > 1 {
        let cause = format!(
            "this build has no MPI: its {} processes would each run alone",
            seat.count
        );
        return Err(Error::usage(cause).advise("run it without a launcher, or build it with MPI"));
    }
    Ok(run(parse::<P>(), &mut Rank::new(Box::new(Alone))))
}

fn run<P: Program>(program: Result<P, clap::Error>, rank: &mut Rank) -> ExitCode {
    let status = match program.map(|program| program.run(rank)) {
        Ok(Ok(status)) => status,
        Ok(Err(error)) => {
            if rank.id() == 0 {
                print_error::<P>(&error);
            }
            status::<P>(&error)
        }
        Err(help_or_error) => {
            if rank.id() == 0 {
                help_or_error.print().ok();
            }
            help_or_error.exit_code() as u8
        }
    };
    // The first rank to exit with a failure gets the rest killed, so all wait until it is printed.
    rank.conclude(Ok(())).ok();
    ExitCode::from(status)
}

fn print_error<P: Program>(error: &Error) {
    let text = format!("{}: {error}\n", P::command().get_name());
    io::stderr().write_all(text.as_bytes()).ok();
}

fn status<P: Program>(error: &Error) -> u8 {
    match error.kind() {
        ErrorKind::Usage => 2,
        ErrorKind::Failed => P::FAILURE,
        // EX_TEMPFAIL, which tells a batch script to requeue the job.
        ErrorKind::Stopped => 75,
    }
}
