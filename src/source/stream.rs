//! The records of a *stream*: an input whose length is known only once it has been read.
//!
//! It is judged twice by the rules for files: by its start, and again when its end is known.

use std::ops::Range;
use std::path::Path;

use super::unpack::{Means, STEP_PAGES, Stored, Unpacker};
use crate::error::{Error, Result};
use crate::record::{Format, Reading};

/// Its start has room for the longest `.npy` header.
const HEAD_PAGES: usize = 5;

/// The rules look at so much of its end.
const TAIL_BYTES: u64 = 4096;

/// The most that may come before and after its records, which are held in memory.
const MOST_FRAME_BYTES: u64 = 1 << 20;

/// An open stream.
pub struct Stream {
    bytes: Unpacker,
    head: Vec<u8>,
    /// The bytes at `held`, and room for more.
    buffer: Vec<u8>,
    held: Range<u64>,
    has_ended: bool,
    /// Where the next record starts, once the stream is admitted.
    next: Option<u64>,
}

impl Stream {
    /// Opens an input, and reads its start.
    pub fn open(path: &Path, is_pipe: bool, means: Means) -> Result<Self> {
        let format = means.format;
        let frame = [format.header_bytes, format.skip_bytes, format.trailer_bytes];
        let frame_bytes = frame.into_iter().flatten().fold(0, u64::saturating_add);
        let stored = Stored::open(path, is_pipe, means)?;
        if frame_bytes > MOST_FRAME_BYTES {
            let path = stored.path.display();
            let cause = format!(
                "{path} is a pipe or an archive, whose header and trailer may have up to 1 MiB"
            );
            return Err(Error::usage(cause).advise("cut them off first, as with tail -c"));
        }
        let mut bytes = Unpacker::new(stored, format)?;
        let mut head = vec![0; HEAD_PAGES * means.page_bytes + frame_bytes as usize];
        let read = bytes.read(&mut head, means)?;
        let has_ended = read < head.len();
        head.truncate(read);
        Ok(Self {
            bytes,
            buffer: head.clone(),
            head,
            held: 0..read as u64,
            has_ended,
            next: None,
        })
    }

    /// Its bytes as they are stored.
    pub(crate) fn stored(&self) -> &Stored {
        self.bytes.stored()
    }

    /// Its size, or one to judge it by until that is known.
    pub(super) fn size(&self, means: Means) -> Result<u64> {
        means.format.check_stream(&self.stored().path, &self.head)?;
        match self.has_ended {
            true => Ok(self.held.end),
            false => means
                .format
                .provisional_size(&self.stored().path, &self.head),
        }
    }

    /// A range of its start or of its end. What lies between reads as zeros.
    pub(super) fn sample(&self, range: Range<u64>) -> Vec<u8> {
        let byte = |at: u64| match self.held.contains(&at) {
            true => self.buffer[(at - self.held.start) as usize],
            false => self.head.get(at as usize).copied().unwrap_or(0),
        };
        range.map(byte).collect()
    }

    /// Its next records, up to `most`, as an input of the job that has this `output` and reading.
    /// There are none only at its end, which is then checked.
    pub(crate) fn records(
        &mut self,
        most: usize,
        job: (&Path, &Reading),
        means: Means,
    ) -> Result<&[u8]> {
        let record_bytes = job.1.layout.record_bytes() as u64;
        let trailer_bytes = means.format.trailer_bytes.unwrap_or(0);
        let start = match self.next {
            Some(next) => next,
            None => self.admit(job, means)?.start,
        };
        if self.held.end < start + record_bytes + trailer_bytes && !self.has_ended {
            self.refill(start, record_bytes + trailer_bytes, means)?;
        }
        let count = self.held.end.saturating_sub(start + trailer_bytes) / record_bytes;
        if count == 0 {
            self.admit(job, means)?;
        }
        let len = count.min(most as u64) * record_bytes;
        self.next = Some(start + len);
        Ok(&self.buffer[(start - self.held.start) as usize..][..len as usize])
    }

    /// Calls `take` with all its bytes, in order.
    pub fn copy(mut self, means: Means, mut take: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        take(&self.head)?;
        while !self.has_ended {
            let read = self.bytes.read(&mut self.buffer, means)?;
            self.has_ended = read < self.buffer.len();
            take(&self.buffer[..read])?;
        }
        Ok(())
    }

    /// The header and the trailer that the output keeps of it. It must have ended.
    pub(crate) fn frame(&self, reading: &Reading, format: &Format) -> Vec<u8> {
        let header = self.sample(0..format.header_bytes.unwrap_or(0));
        [
            header,
            self.sample(self.held.end - reading.trailer_bytes..self.held.end),
        ]
        .concat()
    }

    fn admit(&self, job: (&Path, &Reading), means: Means) -> Result<Range<u64>> {
        let input = (&*self.stored().path, self.size(means)?);
        let data = means.format.admit(input, job, |range| self.sample(range));
        data.map_err(Error::futile)
    }

    /// Reads on, until it has more than `least_bytes` from `start` on, or ends.
    fn refill(&mut self, start: u64, least_bytes: u64, means: Means) -> Result<()> {
        let first = (self.held.end.saturating_sub(TAIL_BYTES)).clamp(self.held.start, start);
        let kept = (first - self.held.start) as usize..(self.held.end - self.held.start) as usize;
        self.buffer.copy_within(kept.clone(), 0);
        let room_bytes = (STEP_PAGES * means.page_bytes).max(least_bytes as usize);
        self.buffer
            .resize(self.buffer.len().max(kept.len() + room_bytes), 0);
        let read = self
            .bytes
            .read(&mut self.buffer[kept.len()..][..room_bytes], means)?;
        (self.held, self.has_ended) = (first..self.held.end + read as u64, read < room_bytes);
        Ok(())
    }
}
