//! MPI's lifetime in a program that a launcher started.

use std::env;

use mpi::environment::Universe;
use mpi::{Threading, ffi};

use super::{Link, respawn};
use crate::cluster::Transport;
use crate::error::{Error, Result};

/// MPI, running. It is finalised when this is dropped, which must be after the link.
pub struct World {
    _universe: Universe,
    /// Whether the launcher started this process, and not ranks that replaced a dead one with it.
    is_original: bool,
}

impl World {
    /// Starts MPI, and links this process to its job.
    ///
    /// # Safety
    /// The process has no other thread yet, since this sets an environment variable.
    pub unsafe fn start() -> Result<(Self, Link)> {
        // SAFETY: the caller vouches for it. Without this, `MPI_Finalize` may hang after a death.
        unsafe { env::set_var("OMPI_MCA_async_mpi_finalize", "1") };
        let (universe, _) = mpi::initialize_with_threading(Threading::Funneled)
            .ok_or_else(|| Error::failed("MPI is already running"))?;
        // SAFETY: MPI is running, so its predefined handles are valid.
        let everyone = unsafe {
            ffi::MPI_Comm_set_errhandler(ffi::RSMPI_COMM_WORLD, ffi::RSMPI_ERRORS_RETURN);
            ffi::MPI_Comm_set_errhandler(ffi::RSMPI_COMM_SELF, ffi::RSMPI_ERRORS_RETURN);
            ffi::RSMPI_COMM_WORLD
        };
        let parents = respawn::join_parents();
        let world = Self {
            _universe: universe,
            is_original: parents.is_none(),
        };
        let link = parents.map_or_else(|| Link::copy_of(everyone), |group| group.map(Link::new))?;
        Ok((world, link))
    }

    /// Whether a launcher that started `launched` processes failed to make them one job.
    pub fn is_split(&self, link: &Link, launched: usize) -> bool {
        self.is_original && link.count() == 1 && launched > 1
    }
}
