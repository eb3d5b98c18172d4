//! The bytes of an input that can only be read from start to end: a pipe, an archive, or both.

use std::io::{self, BufRead, ErrorKind, Read};
use std::path::{Path, PathBuf};

use flate2::bufread::GzDecoder;
use zstd::stream::raw::{DParameter, Decoder, Operation};
use zstd::zstd_safe::{FrameHeaderStatus, get_frame_header};

use crate::error::{Context, Error, Result};
use crate::record::{Format, Packing};
use crate::storage::{Access, AnyStorage, File, Store, fingerprint, name_of_input};

/// The pages that are read at a time. They stay in L2 until they are unpacked.
pub(super) const STEP_PAGES: usize = 4;

/// The largest window that zstd can write.
const MOST_WINDOW_BITS: u32 = 31;

/// What a stream is read with.
#[derive(Clone, Copy)]
pub struct Means<'a> {
    /// Where it lies.
    pub storage: &'a AnyStorage,
    /// How it is read.
    pub format: &'a Format,
    /// The unit of its fingerprint.
    pub page_bytes: usize,
    /// Refuses a window of this size, in the archive at this path, unless there is room for it.
    pub admit_window: &'a (dyn Fn(u64, &Path) -> Result<()> + Sync),
}

/// An input's bytes as they are stored.
pub struct Stored {
    pub path: PathBuf,
    origin: Origin,
    page_bytes: usize,
    buffer: Vec<u8>,
    used: usize,
    /// What has been read of a file, and its fingerprint.
    pub read_bytes: u64,
    pub fingerprint: u64,
}

enum Origin {
    File(File),
    Pipe(Box<dyn Read + Send>),
}

impl Stored {
    pub fn open(path: &Path, is_pipe: bool, means: Means) -> Result<Self> {
        let origin = match is_pipe {
            true => Origin::Pipe(
                means
                    .storage
                    .open_pipe(path)
                    .cannot("read", name_of_input(path))?,
            ),
            false => Origin::File(File::open(means.storage, path, Access::Read)?),
        };
        Ok(Self {
            path: name_of_input(path).to_owned(),
            origin,
            page_bytes: means.page_bytes,
            buffer: Vec::new(),
            used: 0,
            read_bytes: 0,
            fingerprint: 0,
        })
    }

    pub fn file(&self) -> Option<&File> {
        match &self.origin {
            Origin::File(file) => Some(file),
            Origin::Pipe(_) => None,
        }
    }

    /// The next bytes: at least `len`, unless it ends first.
    fn peek(&mut self, len: usize) -> Result<&[u8]> {
        while self.buffer.len() - self.used < len {
            self.buffer.drain(..std::mem::take(&mut self.used));
            let (kept, mut buffer) = (self.buffer.len(), std::mem::take(&mut self.buffer));
            buffer.resize(kept + STEP_PAGES * self.page_bytes, 0);
            let read = self.fetch(&mut buffer[kept..])?;
            buffer.truncate(kept + read);
            self.buffer = buffer;
            if read == 0 {
                break;
            }
        }
        Ok(&self.buffer[self.used..])
    }

    fn fetch(&mut self, bytes: &mut [u8]) -> Result<usize> {
        let file = match &mut self.origin {
            Origin::File(file) => file,
            Origin::Pipe(pipe) => loop {
                match pipe.read(bytes) {
                    Err(error) if error.kind() == ErrorKind::Interrupted => {}
                    read => return read.cannot("read", &self.path),
                }
            },
        };
        let (start, read) = (self.read_bytes, file.read_at(bytes, self.read_bytes)?);
        let sum = fingerprint(&bytes[..read], start, self.page_bytes);
        (self.read_bytes, self.fingerprint) =
            (start + read as u64, self.fingerprint.wrapping_add(sum));
        // Only whole huge pages leave the cache, so each call reaches back over the last.
        file.release(start.saturating_sub(4 << 20)..self.read_bytes);
        Ok(read)
    }
}

impl Read for Stored {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        if self.used == self.buffer.len() && self.file().is_none() {
            return self.fetch(bytes).map_err(io::Error::other);
        }
        let read = self.fill_buf()?.read(bytes)?;
        self.consume(read);
        Ok(read)
    }
}

impl BufRead for Stored {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.peek(1).map_err(io::Error::other)
    }

    fn consume(&mut self, len: usize) {
        self.used += len;
    }
}

/// An input's bytes as they are meant.
pub enum Unpacker {
    Plain(Stored),
    /// Of one member. It is absent only while the next takes its place.
    Gzip(Option<Box<GzDecoder<Stored>>>),
    /// With whether a frame has begun.
    Zstd(Stored, Decoder<'static>, bool),
}

impl Unpacker {
    pub fn new(mut stored: Stored, format: &Format) -> Result<Self> {
        Ok(match format.packing(stored.peek(Packing::HEAD_BYTES)?) {
            None => Self::Plain(stored),
            Some(Packing::Gzip) => Self::Gzip(Some(GzDecoder::new(stored).into())),
            Some(Packing::Zstd) => {
                let mut decoder = Decoder::new().cannot("unpack", &stored.path)?;
                let any_window = decoder.set_parameter(DParameter::WindowLogMax(MOST_WINDOW_BITS));
                any_window.cannot("unpack", &stored.path)?;
                Self::Zstd(stored, decoder, false)
            }
        })
    }

    pub fn stored(&self) -> &Stored {
        match self {
            Self::Plain(stored) | Self::Zstd(stored, ..) => stored,
            Self::Gzip(member) => member.as_ref().expect("it has one").get_ref(),
        }
    }

    /// Fills `bytes` unless it ends first, and returns the length read.
    pub fn read(&mut self, bytes: &mut [u8], means: Means) -> Result<usize> {
        let mut done = 0;
        while done < bytes.len() {
            let read = match self {
                Self::Plain(stored) => stored.read(&mut bytes[done..]),
                Self::Gzip(member) => read_gzip(member, &mut bytes[done..]),
                Self::Zstd(stored, decoder, is_in_frame) => {
                    read_zstd(stored, decoder, is_in_frame, &mut bytes[done..], means)
                }
            };
            match read.map_err(|error| self.explain(error))? {
                0 => break,
                read => done += read,
            }
        }
        Ok(done)
    }

    fn explain(&self, error: io::Error) -> Error {
        error.downcast::<Error>().unwrap_or_else(|error| {
            let path = self.stored().path.display();
            let cause = match error.kind() {
                ErrorKind::UnexpectedEof => format!("the archive {path} is cut short"),
                _ => format!("the archive {path} is damaged: {error}"),
            };
            Error::failed(cause)
                .advise("copy or compress it again")
                .futile()
        })
    }
}

/// The window of the zstd frame that `head` starts with, and its unpacked size if it tells that.
pub fn zstd_sizes(head: &[u8]) -> Option<(u64, Option<u64>)> {
    let Ok(FrameHeaderStatus::Complete(header)) = get_frame_header(head) else {
        return None;
    };
    let size_bytes = Some(header.frameContentSize).filter(|&it| it != u64::MAX);
    Some((header.windowSize.min(header.frameContentSize), size_bytes))
}

/// Zeros may follow a member, as they do on a tape.
fn read_gzip(member: &mut Option<Box<GzDecoder<Stored>>>, bytes: &mut [u8]) -> io::Result<usize> {
    loop {
        let decoder = member.as_mut().expect("it has one");
        if let read @ 1.. = decoder.read(bytes)? {
            return Ok(read);
        }
        let rest = decoder.get_mut().fill_buf()?;
        match rest.iter().take_while(|&&byte| byte == 0).count() {
            _ if rest.is_empty() => return Ok(0),
            0 => {
                *member = member
                    .take()
                    .map(|it| GzDecoder::new(it.into_inner()).into())
            }
            zeros => decoder.get_mut().consume(zeros),
        }
    }
}

fn read_zstd(
    stored: &mut Stored,
    decoder: &mut Decoder,
    is_in_frame: &mut bool,
    bytes: &mut [u8],
    means: Means,
) -> io::Result<usize> {
    loop {
        let wanted = if *is_in_frame { 1 } else { Packing::HEAD_BYTES };
        let packed = stored.peek(wanted).map_err(io::Error::other)?;
        let has_ended = packed.is_empty();
        if !*is_in_frame && has_ended {
            return Ok(0);
        } else if !*is_in_frame && let Some((window_bytes, _)) = zstd_sizes(packed) {
            (means.admit_window)(window_bytes, &stored.path).map_err(io::Error::other)?;
        }
        let status = decoder.run_on_buffers(&stored.buffer[stored.used..], bytes)?;
        stored.consume(status.bytes_read);
        *is_in_frame = status.remaining > 0;
        match status.bytes_written {
            0 if has_ended && *is_in_frame => return Err(ErrorKind::UnexpectedEof.into()),
            0 => {}
            written => return Ok(written),
        }
    }
}
