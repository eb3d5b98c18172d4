//! Open MPI's fault tolerance (ULFM), looked up at run time so that one binary serves every MPI.

use std::ffi::{CStr, c_int, c_void};
use std::mem::transmute_copy;
use std::ptr;

use mpi::ffi;

use super::Group;
use crate::error::Result;

/// Open MPI's `MPI_FT` attribute, which older headers do not name.
const FAULT_TOLERANCE_KEY: c_int = 12;

/// Whether a return code is Open MPI's `PROC_FAILED`, `PROC_FAILED_PENDING` or `REVOKED`.
pub fn reports_a_death(code: c_int) -> bool {
    (75..=77).contains(&code) && Ulfm::find().is_some()
}

/// The calls that mend a communicator.
#[derive(Clone, Copy)]
pub struct Ulfm {
    revoke: unsafe extern "C" fn(ffi::MPI_Comm) -> c_int,
    agree: unsafe extern "C" fn(ffi::MPI_Comm, *mut c_int) -> c_int,
    shrink: unsafe extern "C" fn(ffi::MPI_Comm, *mut ffi::MPI_Comm) -> c_int,
}

impl Ulfm {
    /// The calls, if the library has them. MPICH has the names too, but they do not work there.
    pub fn find() -> Option<Self> {
        super::library().starts_with("Open MPI").then_some(())?;
        // SAFETY: each field has the signature that `mpi-ext.h` declares for its name.
        unsafe {
            Some(Self {
                revoke: function(c"MPIX_Comm_revoke")?,
                agree: function(c"MPIX_Comm_agree")?,
                shrink: function(c"MPIX_Comm_shrink")?,
            })
        }
    }

    /// Whether this job was launched with fault tolerance on.
    pub fn is_on(&self) -> bool {
        let (mut value, mut found) = (ptr::null::<c_int>(), 0);
        // SAFETY: a predefined attribute is a pointer to an integer that lives as long as MPI.
        unsafe {
            let place = (&raw mut value).cast();
            ffi::MPI_Comm_get_attr(
                ffi::RSMPI_COMM_WORLD,
                FAULT_TOLERANCE_KEY,
                place,
                &mut found,
            );
            found != 0 && *value != 0
        }
    }

    /// Ends all traffic in `group`, which frees the ranks that wait there.
    pub fn revoke(self, group: &Group) {
        // SAFETY: the communicator is live.
        unsafe { (self.revoke)(group.raw) };
    }

    /// Meets the living ranks, which all get the same result.
    pub fn vote(self, group: &Group, aye: bool) -> Vote {
        let mut flag = c_int::from(aye);
        // SAFETY: the communicator is live, and the call is allowed after a revocation.
        let code = unsafe { (self.agree)(group.raw, &mut flag) };
        Vote {
            carried: flag != 0,
            all_present: code == 0,
        }
    }

    /// Makes a group of the living ranks.
    pub fn shrink(self, group: &Group) -> Result<Group> {
        // SAFETY: the communicator is live, and the call is allowed after a revocation.
        Group::make(|survivors| unsafe { (self.shrink)(group.raw, survivors) })
    }
}

/// What the living ranks have agreed on.
pub struct Vote {
    /// Every one of them said aye.
    pub carried: bool,
    /// No rank has died.
    pub all_present: bool,
}

/// The function of this name among the loaded libraries.
///
/// # Safety
/// `F` is a function pointer with that function's signature.
unsafe fn function<F>(name: &CStr) -> Option<F> {
    // SAFETY: the name ends in a zero, and the caller vouches for the type.
    unsafe {
        let address: *mut c_void = libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
        (!address.is_null()).then(|| transmute_copy(&address))
    }
}
