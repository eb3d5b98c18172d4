//! Sorts binary files far larger than memory, alone or on MPI ranks, and resumes after a kill.

#[doc(hidden)]
pub mod cli;
pub mod error;
#[doc(hidden)]
pub mod kernel;
#[doc(hidden)]
pub mod record;
#[doc(hidden)]
pub mod simd;
