//! Sorts binary files far larger than memory, alone or on MPI ranks, and resumes after a kill.

pub mod error;
#[doc(hidden)]
pub mod kernel;
#[doc(hidden)]
pub mod record;
