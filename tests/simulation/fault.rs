//! What can go wrong, and at which call.

use std::fmt;
use std::path::PathBuf;

use fastrand::Rng;

/// The kinds of call. A fault picks the kind first, so the one rename is hit as often as all writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Call {
    Send,
    Receive,
    Regroup,
    Look,
    Open,
    Read,
    Create,
    Write,
    Resize,
    Sync,
    SyncFolder,
    Rename,
    Remove,
}

use Call::*;

impl Call {
    const ALL: [Self; 13] = [
        Send, Receive, Regroup, Look, Open, Read, Create, Write, Resize, Sync, SyncFolder, Rename,
        Remove,
    ];

    pub fn takes_space(self) -> bool {
        matches!(self, Create | Write | Sync)
    }
}

/// How many calls of each kind were made.
#[derive(Clone, Default)]
pub struct Tally([u64; Call::ALL.len()]);

impl Tally {
    /// Counts a call, and returns how many of its kind came before.
    pub fn count(&mut self, call: Call) -> u64 {
        self.0[call as usize] += 1;
        self.0[call as usize] - 1
    }

    pub fn total(&self) -> u64 {
        self.0.iter().sum()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Blow {
    /// The caller dies.
    Death,
    /// Any rank of the caller's job dies.
    DeathElsewhere,
    /// All of them die.
    Kill,
    /// Every process dies, and the disk loses some of what was not synced.
    PowerCut,
    /// One rank's stop flag is set.
    Stop,
    /// The call fails with `EIO`.
    Error,
    /// From now on, calls that take space fail with `ENOSPC`.
    DiskFull,
    /// A rename happens, and reports an error.
    FalseError,
    /// A file of runs is flipped, cut or removed.
    Damage,
    /// An input gets this content.
    Edit(PathBuf, Content),
}

/// Bytes that are too many to print.
#[derive(Clone, PartialEq, Eq)]
pub struct Content(pub Vec<u8>);

impl fmt::Debug for Content {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} bytes", self.0.len())
    }
}

/// A blow that strikes at the `nth` call of a kind, counted over all processes.
#[derive(Clone, Debug)]
pub struct Fault {
    pub blow: Blow,
    pub call: Call,
    pub nth: u64,
}

impl Fault {
    /// `blow`, at any of the calls that an `undisturbed` launch makes.
    pub fn new(blow: Blow, undisturbed: &Tally, random: &mut Rng) -> Self {
        let fits = |call: &&Call| match blow {
            Blow::Error => !matches!(call, Send | Receive | Regroup),
            Blow::DiskFull => call.takes_space(),
            Blow::FalseError => **call == Rename,
            _ => true,
        };
        let calls: Vec<_> = Call::ALL.iter().filter(fits).collect();
        let call = *calls[random.usize(..calls.len())];
        let nth = random.u64(..undisturbed.0[call as usize].max(1));
        Self { blow, call, nth }
    }
}

/// How a call ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Go,
    /// It has its effect, and reports an error.
    GoAndFail,
    /// It fails, and a write may be partly done.
    Fail,
    /// As `Fail`, for want of space.
    Full,
    /// The caller is dead, so nothing happens.
    Refuse,
}
