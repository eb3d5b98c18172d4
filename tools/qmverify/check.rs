//! What is checked, and what comes of it.

use qmsort::Format;
use qmsort::internals::record::Reading;

use crate::code::Code;
use crate::key::Key;
use crate::means::Means;
use crate::records::Records;
use crate::tally::Fault;

pub struct Check<'a> {
    pub format: &'a Format,
    pub reading: &'a Reading,
    pub key: Key,
    pub code: Code,
    pub input: Option<Records<'a>>,
    pub output: Records<'a>,
    pub means: Means<'a>,
}

pub enum Verdict {
    /// What was shown of all the output's records, as the end of a sentence.
    Right(&'static str),
    Wrong(String),
}

impl Verdict {
    /// The `claim` holds, unless there is a `fault`.
    pub fn unless(fault: Option<Fault>, claim: &'static str) -> Self {
        fault.map_or(Self::Right(claim), |fault| Self::Wrong(fault.text))
    }
}
