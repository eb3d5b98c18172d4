//! Sorts two files of `u64`s at once, each on half of the ranks of an MPI program:
//! `mpirun -n 4 sort_on_ranks INPUT OUTPUT INPUT OUTPUT`.

use std::env;
use std::error::Error;

use mpi::Threading;
use mpi::topology::{Color, Communicator};

fn main() -> Result<(), Box<dyn Error>> {
    let (universe, _) =
        mpi::initialize_with_threading(Threading::Funneled).ok_or("MPI is already running")?;
    let side = universe.world().rank() % 2;
    let half = universe
        .world()
        .split_by_color(Color::with_value(side))
        .ok_or("no communicator")?;

    let mut files = env::args().skip(1 + 2 * side as usize);
    let (input, output) = files
        .next()
        .zip(files.next())
        .ok_or("usage: sort_on_ranks INPUT OUTPUT INPUT OUTPUT")?;
    let mut job = qmsort::Job::new([input], output);
    job.format.value_type = Some("u64".parse()?);
    job.memory_bytes = Some(64 << 20);
    let report = qmsort::sort_on(&job, &half)?;
    if half.rank() == 0 {
        println!(
            "sorted {} records on {} ranks",
            report.records, report.ranks
        );
    }
    Ok(())
}
