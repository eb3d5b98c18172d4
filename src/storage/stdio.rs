//! Pipes, stdin and stdout of this process.

use std::fs::File;
use std::io::{self, PipeReader, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use rustix::pipe::{SpliceFlags, fcntl_setpipe_size, splice};

/// The most that anyone may ask for. The two ends then wait for each other a 16th as often.
const PIPE_BYTES: usize = 1 << 20;

/// Names by which to examine what `-` stands for.
const STDIN: &str = "/dev/stdin";
pub const STDOUT: &str = "/dev/stdout";

/// Whether `path` stands for stdin, or for stdout.
pub fn is_stdio(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// Where the input `path` can be examined.
pub fn place_of_input(path: &Path) -> &Path {
    if is_stdio(path) { STDIN.as_ref() } else { path }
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
    let pipe = match is_stdio(path) {
        true => unbuffered(io::stdin())?,
        false => unbuffered(File::open(path)?)?,
    };
    if !pipe.metadata()?.file_type().is_fifo() {
        return Ok(Box::new(pipe));
    }
    let (reader, writer) = io::pipe()?;
    let (writer, held_bytes) = (unbuffered(writer)?, 0);
    Ok(Box::new(Siphon {
        pipe,
        writer,
        reader,
        held_bytes,
    }))
}

/// Reads a pipe through a second one. Linux locks a pipe while either end copies, and moving its pages
/// to another takes no time. So the program that writes it copies while this one does.
struct Siphon {
    pipe: File,
    writer: File,
    reader: PipeReader,
    held_bytes: usize,
}

impl Read for Siphon {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        if self.held_bytes == 0 {
            self.held_bytes = splice(
                &self.pipe,
                None,
                &self.writer,
                None,
                PIPE_BYTES,
                SpliceFlags::empty(),
            )?;
        }
        let read = (&self.reader).take(self.held_bytes as u64).read(bytes)?;
        self.held_bytes -= read;
        Ok(read)
    }
}

pub(super) fn print(bytes: &[u8]) -> io::Result<()> {
    unbuffered(io::stdout())?.write_all(bytes)
}

fn unbuffered(end: impl AsFd) -> io::Result<File> {
    fcntl_setpipe_size(&end, PIPE_BYTES).ok();
    Ok(end.as_fd().try_clone_to_owned()?.into())
}
