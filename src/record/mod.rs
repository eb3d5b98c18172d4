//! What the bytes of a file mean: types, keys and headers.
//!
//! A [`Format`] is what the user said. Resolved against the inputs it gives a [`Reading`], whose
//! [`Layout`] turns records into rows and back. Nothing here but `hdf5` touches a file.

mod column;
mod conflicts;
mod contents;
mod format;
pub mod hdf5;
mod json;
mod key;
mod layout;
mod npy;
mod probe;
mod raw;
mod reading;
mod resolve;
mod row;
mod shape;
mod shuffle;
mod simplify;
mod sniff;
mod table;
#[cfg(test)]
mod tests;
mod total;
mod value;

pub use contents::Header;
pub use format::{Format, Mode};
pub use key::{Field, Key};
pub use layout::Layout;
pub use npy::Npy;
pub use reading::Reading;
pub use shape::Shape;
pub use shuffle::Lots;
pub use sniff::Packing;
pub use table::{Form, Home, Strip, Table};
pub use total::Total;
pub use value::{Class, Type};

/// The largest record, in bytes.
pub const MAX_RECORD_BYTES: usize = 64 << 10;
