//! The transport over MPI: the only place that names it.
//!
//! It calls `mpi::ffi`, because the crate's safe API drops return codes, and so would report a
//! message from a dead rank as received.

mod link;
mod respawn;
mod ulfm;
mod world;

use std::ffi::{CStr, c_char, c_int};

pub use link::Link;
pub use mpi::topology::Communicator;
pub use world::World;

use mpi::ffi;

use crate::error::{Error, Result};

/// The name and version of the MPI library in use.
pub fn library() -> String {
    let version = mpi::environment::library_version().unwrap_or_default();
    let name = version.split([',', '\n', '\0']).next().unwrap_or_default();
    name.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Whether the library can survive a rank's death, if it is launched for that.
pub fn has_fault_tolerance() -> bool {
    ulfm::Ulfm::find().is_some()
}

/// Turns a return code into a result.
fn check(code: c_int) -> Result<()> {
    if code == ffi::MPI_SUCCESS as c_int {
        return Ok(());
    }
    if ulfm::reports_a_death(code) {
        return Err(Error::rank_lost());
    }
    let mut text = [0 as c_char; ffi::MPI_MAX_ERROR_STRING as usize + 1];
    // SAFETY: the buffer has the length that MPI asks for, and a final zero that it never touches.
    let text = unsafe {
        ffi::MPI_Error_string(code, text.as_mut_ptr(), &mut 0);
        CStr::from_ptr(text.as_ptr())
    };
    Err(
        Error::failed(format!("MPI failed: {}", text.to_string_lossy()))
            .advise("run the same command again"),
    )
}

/// An owned communicator whose calls return their errors.
struct Group {
    raw: ffi::MPI_Comm,
    id: usize,
    count: usize,
}

impl Group {
    /// Takes the new communicator that `make` stores.
    fn make(make: impl FnOnce(&mut ffi::MPI_Comm) -> c_int) -> Result<Self> {
        let (mut id, mut count) = (0, 0);
        // SAFETY: `make` has succeeded before the communicator is used, so it is valid.
        let raw = unsafe {
            let mut raw = ffi::RSMPI_COMM_NULL;
            check(make(&mut raw))?;
            check(ffi::MPI_Comm_set_errhandler(raw, ffi::RSMPI_ERRORS_RETURN))?;
            check(ffi::MPI_Comm_rank(raw, &mut id))?;
            check(ffi::MPI_Comm_size(raw, &mut count))?;
            raw
        };
        Ok(Self {
            raw,
            id: id as usize,
            count: count as usize,
        })
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        // SAFETY: the communicator is owned, and is not used again.
        unsafe { ffi::MPI_Comm_free(&mut self.raw) };
    }
}

/// A nonblocking call that is under way.
struct Request(ffi::MPI_Request);

impl Request {
    /// Takes the request that `start` stores.
    fn start(start: impl FnOnce(&mut ffi::MPI_Request) -> c_int) -> Result<Self> {
        // SAFETY: the null handle is a constant of the library.
        let mut raw = unsafe { ffi::RSMPI_REQUEST_NULL };
        check(start(&mut raw)).map(|()| Self(raw))
    }

    /// Whether the call has finished. It may be asked again afterwards.
    fn is_done(&mut self) -> Result<bool> {
        let mut done = 0;
        // SAFETY: the handle is live, or null once MPI has finished with it.
        check(unsafe { ffi::MPI_Test(&mut self.0, &mut done, ffi::RSMPI_STATUS_IGNORE) })?;
        Ok(done != 0)
    }
}
