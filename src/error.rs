//! The one error type. It can be sent between ranks, so that all of them end with the same one.

use std::fmt::Display;
use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};

/// The result of anything that can fail in qmsort.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a job did not finish. The text gives the cause and, on a second line, the way out.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub(crate) cause: Cause,
    message: String,
}

/// What a caller can do about an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The options are wrong, whatever the files hold.
    Usage,
    /// The job failed. Its checkpoint is kept if a rerun can use it. The output is untouched, unless
    /// the text says that only the report could not be written.
    Failed,
    /// The job was asked to stop, and has saved its work.
    Stopped,
}

/// When ranks end an attempt for different causes, the first in this order counts.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Cause {
    /// A rank died.
    RankLost,
    Usage,
    /// The inputs cannot give what was asked, so no saved work is of use.
    Futile,
    /// The reader of stdout wants no more.
    Unwanted,
    Failed,
    /// Another job holds the checkpoint.
    Taken,
    Stopped,
    /// The file of runs of this name is missing, or fails a check.
    Damaged(String),
    /// Some saved work was found not to hold, and the checkpoint no longer has it.
    Outdated,
    /// Another rank gave up, and has yet to say why.
    Elsewhere,
}

impl Error {
    /// Whether the options were wrong, the job failed, or it was stopped.
    pub fn kind(&self) -> ErrorKind {
        match self.cause {
            Cause::Usage => ErrorKind::Usage,
            Cause::Stopped => ErrorKind::Stopped,
            _ => ErrorKind::Failed,
        }
    }

    pub(crate) fn new(cause: Cause, message: impl Display) -> Self {
        let message = message.to_string();
        Self { cause, message }
    }

    #[doc(hidden)]
    pub fn usage(message: impl Display) -> Self {
        Self::new(Cause::Usage, message)
    }

    #[doc(hidden)]
    pub fn failed(message: impl Display) -> Self {
        Self::new(Cause::Failed, message)
    }

    #[doc(hidden)]
    pub fn rank_lost() -> Self {
        Self::new(Cause::RankLost, "a rank died").advise("run the same command again")
    }

    /// The same, for a job that no rerun on these inputs could finish.
    pub(crate) fn futile(self) -> Self {
        Self::new(Cause::Futile, self.message)
    }

    pub(crate) fn outdated() -> Self {
        Self::new(Cause::Outdated, "saved work was given up")
    }

    /// Adds the way out.
    #[doc(hidden)]
    #[must_use]
    pub fn advise(mut self, advice: impl Display) -> Self {
        self.message = format!("{}\n  {advice}", self.message);
        self
    }
}

/// Turns the system's error into one that names the file and the way out.
#[doc(hidden)]
pub trait Context<T> {
    /// Reads as `cannot {verb} {path}: {cause}`.
    fn cannot(self, verb: &str, path: &Path) -> Result<T>;
}

impl<T> Context<T> for io::Result<T> {
    fn cannot(self, verb: &str, path: &Path) -> Result<T> {
        use io::ErrorKind::*;
        self.map_err(|cause| {
            let advice = match cause.kind() {
                NotFound | NotADirectory => "check the path, and that every node can see it",
                PermissionDenied | ReadOnlyFilesystem => {
                    "check the permissions, or choose another path"
                }
                StorageFull | QuotaExceeded => {
                    "make room for up to 2.6 times the data, then run the same command again"
                }
                IsADirectory => "name a file",
                FileTooLarge => {
                    "raise `ulimit -f` or the filesystem's limit, such as CephFS's max_file_size"
                }
                InvalidFilename => "choose a shorter name",
                _ => "once the filesystem is well, run the same command again",
            };
            Error::failed(format!("cannot {verb} {}: {cause}", path.display())).advise(advice)
        })
    }
}
