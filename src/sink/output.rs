//! The sink that becomes the output: one file, in which each record has a fixed place. A journal
//! says which of its bytes are safe.

use std::ops::Range;
use std::time::Instant;

use super::{Cuts, Share, Sink, Supply};
use crate::checkpoint::{Checkpoint, Commit, Written, gaps};
use crate::cluster::Rank;
use crate::error::Result;
use crate::plan::Plan;
use crate::record::{Header, Layout};
use crate::storage::{Access, Frame, Writer, fingerprint};
use crate::tasks;

/// The pages that one task fills: enough to hide its cost.
const TASK_PAGES: usize = 4;

/// Where the header, each record and the trailer lie. Its offsets are bytes.
#[derive(Clone, Copy)]
pub struct Output<'a> {
    plan: &'a Plan<'a>,
    /// In an output that grows, this is only the most until it is written.
    pub record_count: u64,
    header_bytes: u64,
    record_bytes: u64,
    page_bytes: usize,
}

impl<'a> Output<'a> {
    pub fn new(plan: &'a Plan, record_count: u64) -> Self {
        let reading = plan.reading();
        Self {
            plan,
            record_count,
            header_bytes: reading.header.len_bytes(),
            record_bytes: reading.layout.output_record_bytes() as u64,
            page_bytes: plan.launch.grain.page_bytes,
        }
    }

    pub fn size_bytes(&self) -> u64 {
        self.offset_of(self.record_count) + self.plan.reading().trailer_bytes
    }

    /// Has a filesystem that cannot hold so long a file say so at the start, where the length is known.
    pub fn try_length(&self, checkpoint: &Checkpoint, rank: &mut Rank) -> Result<()> {
        if checkpoint.attempt.number > 0 || self.plan.layout().mode().reduces() {
            return Ok(());
        }
        rank.lead(|| {
            let file = checkpoint.unfinished(Access::Write)?;
            file.resize(self.size_bytes()).and_then(|()| file.resize(0))
        })
    }

    /// The bytes that a journal can vouch for. No checksum covers the input's header or trailer, so
    /// the pages that have the output's are always written again.
    fn journalled(&self) -> Range<u64> {
        let (page_bytes, mut end) = (self.page_bytes as u64, self.offset_of(self.record_count));
        if end < self.size_bytes() {
            end -= end % page_bytes;
        }
        self.header_bytes.next_multiple_of(page_bytes)..end
    }

    /// The number of records that start before `offset`.
    fn records_before(&self, offset: u64) -> u64 {
        let data_bytes = offset.saturating_sub(self.header_bytes);
        u64::min(data_bytes.div_ceil(self.record_bytes), self.record_count)
    }
}

impl Sink for Output<'_> {
    fn missing(&self, checkpoint: &Checkpoint) -> Vec<Range<u64>> {
        let Range { start, end } = self.journalled();
        let written = checkpoint.saved.journal.iter().map(|it| &it.written.bytes);
        let vouched = written.map(|it| it.start.max(start)..it.end.min(end));
        gaps(vouched, self.size_bytes())
    }

    /// Between pages, so that no two nodes write one.
    fn cuts(&self) -> Cuts {
        Cuts::Every(self.page_bytes as u64)
    }

    fn offset_of(&self, row: u64) -> u64 {
        self.header_bytes + row * self.record_bytes
    }

    fn rows_in(&self, span: &Range<u64>) -> Range<u64> {
        let first = span.start.saturating_sub(self.header_bytes) / self.record_bytes;
        first.min(self.record_count)..self.records_before(span.end)
    }

    fn write(
        &mut self,
        shares: &[Share],
        supply: &mut Supply,
        checkpoint: &Checkpoint,
        rank: &mut Rank,
    ) -> Result<()> {
        let (plan, grows) = (self.plan, self.plan.output_grows());
        let size_bytes = if grows { 0 } else { self.size_bytes() };
        rank.lead(|| {
            let file = checkpoint.unfinished(Access::Write)?;
            file.resize(size_bytes)
                .map(|()| file.reserve(0..size_bytes))
        })?;
        let (id, file) = (
            checkpoint.output_id(),
            checkpoint.unfinished(Access::Write)?,
        );
        let ahead_bytes = if grows { plan.ahead_bytes(rank) } else { 0 };
        let mut writer = checkpoint.writer(file, ahead_bytes, &plan.frames);
        for share in shares {
            let mut part = ShareWriter::new(*self, id, &mut writer, share);
            rank.work(|| part.push_header())?;
            supply(share, &mut |rows, _| part.push_rows(rows), rank)?;
            rank.work(|| part.end())?;
            if grows {
                self.record_count = part.position;
            }
        }
        rank.work(|| writer.finish())?;
        if let (Header::Npy(npy), true) = (&plan.reading().header, grows) {
            let header = npy.render(self.record_count);
            rank.work(|| checkpoint.unfinished(Access::Write)?.write_at(&header, 0))?;
        }
        Ok(())
    }
}

/// A frame, and the fingerprint of each of its pages.
struct Filled {
    frame: Frame,
    sums: Vec<u64>,
}

/// Writes one share from start to end. Dropping it commits what is written.
struct ShareWriter<'a> {
    output: Output<'a>,
    writer: &'a mut Writer<Commit>,
    /// Written, and not yet committed. The next frame goes at its end.
    written: Written,
    end: u64,
    /// The next frame, if it is partly filled.
    partial: Option<Filled>,
    /// The position of the next row.
    position: u64,
    committed_at: Instant,
}

impl<'a> ShareWriter<'a> {
    fn new(output: Output<'a>, id: u64, writer: &'a mut Writer<Commit>, share: &Share) -> Self {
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
            position: share.rows.start,
            committed_at: Instant::now(),
        }
    }

    /// Writes the share's part of the header. It comes before any row.
    fn push_header(&mut self) -> Result<()> {
        let (Output { plan, .. }, count) = (self.output, self.output.record_count);
        let (header, end) = (&plan.reading().header, self.output.header_bytes);
        self.fill_to(end, |offset, bytes| match header {
            Header::Copied { .. } => plan.launch.open_input(0)?.read_exact_at(bytes, offset),
            Header::Npy(npy) => {
                bytes.copy_from_slice(&npy.render(count)[offset as usize..][..bytes.len()]);
                Ok(())
            }
        })
    }

    fn push_rows(&mut self, pieces: &[&[u8]]) -> Result<()> {
        let layout = self.output.plan.layout();
        let mut starts = vec![self.output.offset_of(self.position)];
        for rows in pieces {
            self.position += (rows.len() / layout.shape().row_bytes) as u64;
            starts.push(self.output.offset_of(self.position));
        }
        self.fill_to(starts[pieces.len()], |mut offset, mut bytes| {
            while !bytes.is_empty() {
                let at = starts.partition_point(|&start| start <= offset) - 1;
                let (part, rest) =
                    bytes.split_at_mut(bytes.len().min((starts[at + 1] - offset) as usize));
                restore(layout, pieces[at], (offset - starts[at]) as usize, part);
                (offset, bytes) = (starts[at + 1], rest);
            }
            Ok(())
        })
    }

    /// Writes the share's part of the trailer, and the frame that a shorter output leaves unfilled.
    fn end(&mut self) -> Result<()> {
        let (plan, start) = (self.output.plan, self.output.offset_of(self.position));
        self.fill_to(start + plan.reading().trailer_bytes, |offset, bytes| {
            let offset = plan.reading().data[0].end + offset - start;
            plan.launch.open_input(0)?.read_exact_at(bytes, offset)
        })?;
        self.partial
            .take()
            .map_or(Ok(()), |frame| self.write(frame))
    }

    /// Gets the bytes up to `end` from `fill(offset, bytes)`, on all threads.
    fn fill_to(
        &mut self,
        end: u64,
        fill: impl Fn(u64, &mut [u8]) -> Result<()> + Sync,
    ) -> Result<()> {
        let (frames, page_bytes) = (self.writer.frames().clone(), self.output.page_bytes);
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
            self.output.records_before(bytes.end) - self.output.records_before(bytes.start);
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

/// Fills `bytes` with the records of `rows`, from `skip` bytes in. Either end may cut a record.
fn restore(layout: &Layout, rows: &[u8], mut skip: usize, mut bytes: &mut [u8]) {
    let (row_bytes, record_bytes) = (layout.shape().row_bytes, layout.output_record_bytes());
    while !bytes.is_empty() {
        let rows = &rows[skip / record_bytes * row_bytes..];
        let (inside, whole) = (skip % record_bytes, bytes.len() / record_bytes);
        let mut len = whole * record_bytes;
        if inside == 0 && whole > 0 {
            layout.restore(&rows[..whole * row_bytes], &mut bytes[..len]);
        } else {
            let mut record = vec![0; record_bytes];
            len = bytes.len().min(record_bytes - inside);
            layout.restore(&rows[..row_bytes], &mut record);
            bytes[..len].copy_from_slice(&record[inside..][..len]);
        }
        (skip, bytes) = (skip + len, &mut bytes[len..]);
    }
}
