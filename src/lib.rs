//! Sorts binary files far larger than memory, alone or on MPI ranks, and resumes after a kill.

#[doc(hidden)]
pub mod budget;
#[doc(hidden)]
pub mod cli;
#[doc(hidden)]
pub mod cluster;
pub mod error;
#[doc(hidden)]
pub mod kernel;
#[doc(hidden)]
pub mod record;
#[doc(hidden)]
pub mod simd;
#[doc(hidden)]
pub mod storage;
