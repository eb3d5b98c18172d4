//! Writes one share of the output from start to end, and commits it as it goes.

use std::ops::Range;
use std::time::Instant;

use super::Share;
use super::output::Output;
use super::restore::Restored;
use crate::checkpoint::{Commit, Written};
use crate::error::Result;
use crate::storage::{Frame, Writer, fingerprint};
use crate::tasks;

/// The pages that one task fills: enough to hide its cost.
pub const TASK_PAGES: usize = 4;

/// A frame, and the fingerprint of each of its pages.
struct Filled {
    frame: Frame,
    sums: Vec<u64>,
}

/// Dropping it commits what is written.
pub struct ShareWriter<'a> {
    output: &'a Output<'a>,
    writer: &'a mut Writer<Commit>,
    /// Written, and not yet committed. The next frame goes at its end.
    written: Written,
    end: u64,
    /// The next frame, if it is partly filled.
    partial: Option<Filled>,
    /// The file that is being written, and the position of the next row.
    file: usize,
    position: u64,
    committed_at: Instant,
}

impl<'a> ShareWriter<'a> {
    pub fn new(output: &'a Output, id: u64, writer: &'a mut Writer<Commit>, share: &Share) -> Self {
        let Range { start, end } = share.span;
        Self {
            output,
            writer,
            written: Written {
                output: id,
                bytes: start..start,
                fingerprint: 0,
            },
            end,
            partial: None,
            file: output.pages.file_at(start),
            position: output.pages.ended_by(start),
            committed_at: Instant::now(),
        }
    }

    /// Writes what comes before the next row: a header, and any files that have no more rows.
    pub fn begin(&mut self) -> Result<()> {
        let Output { plan, pages, .. } = self.output;
        loop {
            let (start, records) = (pages.bytes(self.file).start, pages.records(self.file));
            self.fill_to(start + pages.header_bytes, |offset, bytes| {
                plan.source
                    .read_header(records.end - records.start, offset - start, bytes)
            })?;
            if self.position < records.end
                || self.file + 1 == pages.file_count()
                || start >= self.end
            {
                return Ok(());
            }
            self.file += 1;
            self.fill_to(pages.bytes(self.file).start, |_, bytes| {
                bytes.fill(0);
                Ok(())
            })?;
        }
    }

    pub fn push_rows(&mut self, pieces: &[&[u8]]) -> Result<()> {
        let Output { plan, pages, .. } = self.output;
        let (records, mut done_bytes) = (Restored::new(plan.layout(), pieces), 0);
        while let left @ 1.. = pages.records(self.file).end - self.position
            && done_bytes < records.size_bytes()
        {
            let count = left.min((records.size_bytes() - done_bytes) / pages.record_bytes);
            let (start, size_bytes) = (
                pages.offset_in(self.file, self.position),
                count * pages.record_bytes,
            );
            self.fill_to(start + size_bytes, |offset, bytes| {
                records.read(done_bytes + offset - start, bytes);
                Ok(())
            })?;
            (self.position, done_bytes) = (self.position + count, done_bytes + size_bytes);
            self.begin()?;
        }
        Ok(())
    }

    /// Writes the share's part of the trailer, and the frame that a shorter output leaves unfilled.
    /// Returns the position after its last row.
    pub fn end(&mut self) -> Result<u64> {
        let Output { plan, pages, .. } = self.output;
        if self.position == pages.record_count() {
            let start = pages.offset_of(self.position);
            self.fill_to(start + plan.reading().trailer_bytes, |offset, bytes| {
                plan.source.read_trailer(offset - start, bytes)
            })?;
        }
        self.partial
            .take()
            .map_or(Ok(()), |frame| self.write(frame))?;
        Ok(self.position)
    }

    /// Gets the bytes up to `end` from `fill(offset, bytes)`, on all threads.
    fn fill_to(
        &mut self,
        end: u64,
        fill: impl Fn(u64, &mut [u8]) -> Result<()> + Sync,
    ) -> Result<()> {
        let (frames, page_bytes) = (
            self.writer.frames().clone(),
            self.output.plan.launch.grain.page_bytes,
        );
        let (end, share_end) = (end.min(self.end), self.end);
        let filled = |partial: &Filled| partial.frame.len() as u64;
        while self.written.bytes.end + self.partial.as_ref().map_or(0, filled) < end {
            let offsets = (self.written.bytes.end..end).step_by(frames.frame_bytes());
            let empty = || Filled {
                frame: self.writer.frame(),
                sums: Vec::new(),
            };
            // Half of the frames are filled while the other half is being written.
            let offsets = offsets.take(frames.frame_count() / 2);
            let mut batch: Vec<_> = offsets
                .map(|at| (at, self.partial.take().unwrap_or_else(empty)))
                .collect();
            let pages = batch
                .iter_mut()
                .flat_map(|(offset, Filled { frame, sums })| {
                    let old_len = frame.len();
                    frame.grow(frame.room_bytes().min((end - *offset) as usize - old_len));
                    sums.resize(frame.len().div_ceil(page_bytes), 0);
                    let pages = (0..)
                        .step_by(page_bytes)
                        .zip(frame.chunks_mut(page_bytes).zip(sums));
                    pages
                        .skip(old_len / page_bytes)
                        .map(move |(at, (page, sum))| {
                            (*offset + at as u64, old_len.saturating_sub(at), page, sum)
                        })
                });
            let mut pages: Vec<_> = pages.collect();
            // Page by page, so that its checksum finds it in cache.
            tasks::try_map(pages.chunks_mut(TASK_PAGES), |pages| {
                pages
                    .iter_mut()
                    .try_for_each(|(offset, old_len, page, sum)| {
                        fill(*offset + *old_len as u64, &mut page[*old_len..])?;
                        **sum = fingerprint(page, *offset, page_bytes);
                        Ok(())
                    })
            })?;
            for (offset, filled) in batch {
                match filled.frame.room_bytes() == 0
                    || offset + filled.frame.len() as u64 == share_end
                {
                    true => self.write(filled)?,
                    false => self.partial = Some(filled),
                }
            }
        }
        Ok(())
    }

    fn write(&mut self, Filled { frame, sums }: Filled) -> Result<()> {
        let bytes = self.written.bytes.end..self.written.bytes.end + frame.len() as u64;
        self.writer.write(frame, bytes.start)?;
        let record_count =
            self.output.pages.begun_by(bytes.end) - self.output.pages.begun_by(bytes.start);
        let launch = self.output.plan.launch;
        launch.meter.count(|it| it.output_records += record_count);
        self.written.bytes.end = bytes.end;
        self.written.fingerprint = sums
            .into_iter()
            .fold(self.written.fingerprint, u64::wrapping_add);
        if self.committed_at.elapsed() >= launch.grain.commit_interval {
            self.commit();
            if self.output.journalled().contains(&bytes.start) {
                launch.advance();
            }
        }
        self.writer.trickle();
        Ok(())
    }

    fn commit(&mut self) {
        if !self.written.bytes.is_empty() {
            self.writer.commit([Commit::Written(self.written.clone())]);
            (self.written.bytes.start, self.written.fingerprint) = (self.written.bytes.end, 0);
            self.committed_at = Instant::now();
        }
    }
}

impl Drop for ShareWriter<'_> {
    fn drop(&mut self) {
        self.commit();
    }
}
