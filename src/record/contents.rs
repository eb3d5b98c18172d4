//! What the records are, whether the options or a `.npy`'s header said it.

use serde::{Deserialize, Serialize};

use super::{Field, Npy};

/// The records of the inputs, and their key.
pub struct Contents {
    pub record_bytes: usize,
    /// Before `reverse`.
    pub fields: Vec<Field>,
    /// The start of the key, whose values no part divides.
    pub first_key: Option<Field>,
    pub sums: Vec<Field>,
    pub header: Header,
    pub description: String,
}

/// What comes before the output's records.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Header {
    /// The start of the first input.
    Copied {
        /// 0 for no header.
        bytes: u64,
    },
    /// The output is a `.npy`.
    Npy(Npy),
}

impl Header {
    /// Its size, which does not depend on the number of records.
    pub fn len_bytes(&self) -> u64 {
        match self {
            Self::Copied { bytes } => *bytes,
            Self::Npy(npy) => npy.render(0).len() as u64,
        }
    }
}
