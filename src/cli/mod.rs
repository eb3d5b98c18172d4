//! What the command-line programs share.

pub mod format;
mod launch;

pub use launch::{Program, launch};
