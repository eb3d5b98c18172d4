//! Reads a range of a stream's positions, and says chunk by chunk what it has read.

use std::mem;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{Chunk, Kind, Source, Stream, Windows, means};
use crate::error::{Error, Result};
use crate::storage::digest;

/// What a chunk of a stream is made of.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Streamed {
    /// The stored bytes that were read for it, beyond those of the chunk before.
    pub stored: Range<u64>,
    /// Its records, which are fewer than its positions if it is the last.
    pub record_count: u64,
    /// In the last, the header and the trailer that the output keeps.
    pub frame: Vec<u8>,
}

/// An open stream, and the positions that are wanted of it.
pub struct Tap<'a> {
    source: &'a Source<'a>,
    windows: Windows,
    stream: Stream,
    pub input: usize,
    stamp: u64,
    /// Of the next record.
    position: u64,
    /// What is wanted, and is in no chunk yet.
    pub wanted: Range<u64>,
    has_ended: bool,
    /// What the chunks so far cover of the stored bytes, and their fingerprints together.
    stored: (u64, u64),
}

impl<'a> Tap<'a> {
    /// Opens the stream `input`, and reads up to the start of `wanted`.
    pub fn open(
        source: &'a Source,
        input: usize,
        wanted: Range<u64>,
        windows: Windows,
    ) -> Result<Self> {
        let admit = &|window, path: &_| windows.admit_late(window, path);
        let (path, is_pipe) = (
            &source.launch.inputs()[input],
            source.survey.kinds[input] == Kind::Pipe,
        );
        let opened = source.pipes.opened.lock().unwrap().remove(&input);
        let stream = opened.map_or_else(
            || Stream::open(path, is_pipe, means(source.launch, admit)),
            Ok,
        )?;
        let mut tap = Self {
            stamp: match stream.stored().file() {
                Some(file) => source.stamp(input, file.stat()?)?,
                None => source.survey.stamps[input],
            },
            source,
            windows,
            stream,
            input,
            position: source.axis.positions(input).start,
            wanted: 0..wanted.start,
            has_ended: false,
            stored: (0, 0),
        };
        tap.skip()?;
        if tap.has_ended {
            return Err(source.changed(input, input));
        }
        tap.wanted = wanted;
        Ok(tap)
    }

    /// Whether all that is wanted has been read.
    pub fn is_done(&self) -> bool {
        self.has_ended || self.position == self.wanted.end
    }

    /// Up to `most` further records, and how many of the stream's come before them.
    pub fn next(&mut self, most: usize) -> Result<(&[u8], u64)> {
        let Self {
            source, windows, ..
        } = *self;
        let admit = &|window, path: &_| windows.admit_late(window, path);
        let job = (&*source.launch.job.output, &source.survey.reading);
        let most = (self.wanted.end - self.position).min(most as u64) as usize;
        let records = self
            .stream
            .records(most, job, means(source.launch, admit))?;
        let (slot, count) = (
            source.axis.positions(self.input),
            records.len() / source.record_bytes(),
        );
        let before = self.position - slot.start;
        (self.position, self.has_ended) = (self.position + count as u64, count == 0);
        (self.position < slot.end).ok_or_else(|| {
            let name = source.names(self.input, self.input);
            Error::failed(format!("{name} is too long to be one of so many inputs"))
                .advise("sort it apart")
                .futile()
        })?;
        Ok((records, before))
    }

    /// Reads all that is wanted, and keeps none of it.
    pub fn skip(&mut self) -> Result<()> {
        while !self.is_done() {
            self.next(usize::MAX)?;
        }
        Ok(())
    }

    /// What has been read since the last call.
    pub fn chunk(&mut self) -> Chunk {
        let (stored, reading) = (self.stream.stored(), &self.source.survey.reading);
        let before = mem::replace(&mut self.stored, (stored.read_bytes, stored.fingerprint));
        let (end, frame) = match self.has_ended {
            true => (
                self.wanted.end,
                self.stream.frame(reading, &self.source.launch.job.format),
            ),
            false => (self.position, Vec::new()),
        };
        let start = mem::replace(&mut self.wanted.start, end);
        Chunk {
            input: start..end,
            fingerprint: stored.fingerprint.wrapping_sub(before.1),
            stamp: digest([self.stamp]),
            streamed: Some(Streamed {
                stored: before.0..stored.read_bytes,
                record_count: self.position - start,
                frame,
            }),
        }
    }
}
