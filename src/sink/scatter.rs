//! The columns of a table on disk, as if they were records in one piece.
//!
//! Any range of those records is one range of each strip. So the shares, the journal and its
//! checksums are those of a plain file. Two ranks may write the same page, but never the same byte.

use std::ops::Range;

use crate::error::Result;
use crate::plan::Plan;
use crate::record::{Strip, Table};
use crate::storage::{Frames, Store};

pub struct Scatter {
    files: Box<dyn Store>,
    /// Each with where it starts in `files`.
    strips: Vec<(Strip, u64)>,
    record_bytes: usize,
    /// One for each write under way, with room to give its cells their alignment on disk.
    frames: Frames,
    sector_bytes: usize,
}

impl Scatter {
    /// For `record_count` records of `table`, whose columns have these `starts` in `files`.
    pub fn new(
        files: Box<dyn Store>,
        (table, starts): (&Table, &[u64]),
        record_count: u64,
        plan: &Plan,
    ) -> Result<Self> {
        let with_start = |it: &Strip| (it.clone(), starts[it.column] + it.start(record_count));
        let sector_bytes = plan.launch.grain.sector_bytes;
        Ok(Self {
            files,
            strips: table.strips.iter().map(with_start).collect(),
            record_bytes: table.record_bytes(),
            frames: Frames::new(
                plan.frames.frame_bytes() + sector_bytes,
                plan.frames.frame_count(),
            )?,
            sector_bytes,
        })
    }

    /// The bytes that `strip` has of the records before `offset`.
    fn before(&self, Strip { cell, .. }: &Strip, offset: u64) -> u64 {
        let (whole, inside) = (
            offset / self.record_bytes as u64,
            (offset % self.record_bytes as u64) as usize,
        );
        whole * cell.len() as u64 + (inside.clamp(cell.start, cell.end) - cell.start) as u64
    }

    /// Fills `cells` from `bytes` that start at `offset`. Either end may cut a record.
    fn pick(&self, strip: &Strip, (bytes, offset): (&[u8], u64), cells: &mut [u8]) {
        let (size, inside) = (
            self.record_bytes,
            (offset % self.record_bytes as u64) as usize,
        );
        let (head, rest) = bytes.split_at(bytes.len().min((size - inside) % size));
        let (whole, tail) = rest.split_at(rest.len() / size * size);
        let (head, tail) = (
            part_in(&strip.cell, head, inside),
            part_in(&strip.cell, tail, 0),
        );
        let middle = head.len()..cells.len() - tail.len();
        cells[..middle.start].copy_from_slice(head);
        cells[middle.end..].copy_from_slice(tail);
        strip.scatter(whole, size, &mut cells[middle]);
    }
}

/// What lies in `cell` of some `bytes` from `start` on in a record.
fn part_in<'a>(cell: &Range<usize>, bytes: &'a [u8], start: usize) -> &'a [u8] {
    let place = |at: usize| at.saturating_sub(start).min(bytes.len());
    &bytes[place(cell.start)..place(cell.end)]
}

impl Store for Scatter {
    fn read_at(&self, bytes: &mut [u8], offset: u64) -> Result<usize> {
        let (first, inside) = (
            offset / self.record_bytes as u64,
            (offset % self.record_bytes as u64) as usize,
        );
        let count = (inside + bytes.len()).div_ceil(self.record_bytes);
        let mut records = vec![0; count * self.record_bytes];
        for (strip, start) in &self.strips {
            let mut cells = vec![0; count * strip.cell.len()];
            self.files
                .read_at(&mut cells, start + first * strip.cell.len() as u64)?;
            strip.gather(&cells, &mut records, self.record_bytes);
        }
        bytes.copy_from_slice(&records[inside..][..bytes.len()]);
        Ok(bytes.len())
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> Result<()> {
        let mut frame = self.frames.take();
        self.strips.iter().try_for_each(|(strip, start)| {
            let [start, end] =
                [offset, offset + bytes.len() as u64].map(|it| start + self.before(strip, it));
            let cells =
                &mut frame.room()[start as usize % self.sector_bytes..][..(end - start) as usize];
            self.pick(strip, (bytes, offset), cells);
            self.files.write_at(cells, start)
        })
    }

    /// Its files have the one size that they can have.
    fn resize(&self, _: u64) -> Result<()> {
        Ok(())
    }

    fn reserve(&self, _: Range<u64>) {}

    fn sync(&self) -> Result<()> {
        self.files.sync()
    }
}
