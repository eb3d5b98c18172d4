//! Pipes, stdin and stdout of this process.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::path::Path;

/// The most that anyone may ask for. The two ends then wait for each other a 16th as often.
const PIPE_BYTES: usize = 1 << 20;

/// Whether `path` stands for stdin, or for stdout.
pub fn is_stdio(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// What a message calls the input `path`.
pub fn name_of_input(path: &Path) -> &Path {
    if is_stdio(path) {
        "stdin".as_ref()
    } else {
        path
    }
}

pub(super) fn open_pipe(path: &Path) -> io::Result<Box<dyn Read + Send>> {
    Ok(Box::new(match is_stdio(path) {
        true => unbuffered(io::stdin())?,
        false => unbuffered(File::open(path)?)?,
    }))
}

pub(super) fn print(bytes: &[u8]) -> io::Result<()> {
    unbuffered(io::stdout())?.write_all(bytes)
}

fn unbuffered(end: impl AsFd) -> io::Result<File> {
    rustix::pipe::fcntl_setpipe_size(&end, PIPE_BYTES).ok();
    Ok(end.as_fd().try_clone_to_owned()?.into())
}
