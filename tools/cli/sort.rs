//! The `qmsort` program.

use std::sync::Arc;

use super::args::{OnFailure, SortArgs};
use super::display::Display;
use super::launch::{Program, is_launched};
use super::signals;
use crate::internals::cluster::Rank;
use crate::internals::driver;
use crate::internals::launch::Platform;
use crate::{Error, Result};

const LAUNCH_LINE: &str = "mpirun --with-ft ulfm --mca btl self,sm,tcp --prtemca state_base_recoverable 1 -n P qmsort ...";

impl Program for SortArgs {
    /// The library compares the ranks' jobs, which may differ in memory and threads.
    fn must_match(field: &str) -> bool {
        field == "on_failure"
    }

    fn check(&self) -> Result<()> {
        self.job().map(drop)
    }

    fn respawns(&self) -> bool {
        self.on_failure == Some(OnFailure::Respawn)
    }

    fn run(&self, rank: &mut Rank) -> Result<u8> {
        let mut job = self.job()?;
        job.stop = signals::stop_flag();
        self.check_fault_tolerance(rank)?;
        signals::explain_bus_errors(&job.inputs, rank.survives_deaths());
        let display = Arc::new(Display::new(self.progress, self.quiet, &job));
        let observer = display.clone();
        job.observer = Some(Arc::new(move |event| observer.show(event)));
        let outcome = driver::run(&job, Platform::real(), rank);
        display.clear();
        let report = outcome?;
        if rank.id() == 0 && !self.quiet && !report.cut_short {
            display.summarise(&report);
        }
        Ok(0)
    }
}

impl SortArgs {
    fn check_fault_tolerance(&self, rank: &Rank) -> Result<()> {
        // A launch of one rank has no survivors, whatever it is capable of.
        let is_able = rank.survives_deaths() || (rank.count() == 1 && is_launched());
        if matches!(self.on_failure, None | Some(OnFailure::Exit)) || is_able {
            return Ok(());
        }
        Err(Error::usage("--on-failure takeover and respawn need MPI's fault tolerance, and this launch has none")
            .advise(format!("launch with Open MPI 5 or later: {LAUNCH_LINE}")))
    }
}
