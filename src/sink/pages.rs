//! Where each header and record lies among the output's bytes.
//!
//! The files of a folder of parts count as one row of bytes, in which each starts at a page.

use std::ops::Range;

use crate::record::Reading;

/// The places in an output of one file or more.
pub struct Pages {
    pub header_bytes: u64,
    pub record_bytes: u64,
    trailer_bytes: u64,
    /// The records before each file, and then all.
    firsts: Vec<u64>,
    /// Where each file starts.
    offsets: Vec<u64>,
}

impl Pages {
    /// For files of these `counts` of records.
    pub fn new(
        reading: &Reading,
        counts: impl IntoIterator<Item = u64>,
        page_bytes: usize,
    ) -> Self {
        let mut pages = Self {
            header_bytes: reading.header_bytes(),
            record_bytes: reading.layout.output_record_bytes() as u64,
            trailer_bytes: reading.trailer_bytes,
            firsts: vec![0],
            offsets: Vec::new(),
        };
        let mut end = 0u64;
        for (file, count) in counts.into_iter().enumerate() {
            pages.firsts.push(pages.firsts[file] + count);
            pages.offsets.push(end.next_multiple_of(page_bytes as u64));
            end = pages.bytes(file).end;
        }
        pages
    }

    pub fn file_count(&self) -> usize {
        self.offsets.len()
    }

    pub fn record_count(&self) -> u64 {
        self.firsts[self.file_count()]
    }

    pub fn size_bytes(&self) -> u64 {
        self.bytes(self.file_count() - 1).end
    }

    /// The records of a file.
    pub fn records(&self, file: usize) -> Range<u64> {
        self.firsts[file]..self.firsts[file + 1]
    }

    /// Its bytes.
    pub fn bytes(&self, file: usize) -> Range<u64> {
        self.offsets[file]..self.offset_in(file, self.firsts[file + 1]) + self.trailer_bytes
    }

    /// Where one of its records starts, or its last ends.
    pub fn offset_in(&self, file: usize, record: u64) -> u64 {
        self.offsets[file] + self.header_bytes + (record - self.firsts[file]) * self.record_bytes
    }

    /// The same in whichever file has it.
    pub fn offset_of(&self, record: u64) -> u64 {
        let firsts = &self.firsts[..self.file_count()];
        self.offset_in(firsts.partition_point(|&first| first <= record) - 1, record)
    }

    /// The last file that starts at `offset` or before.
    pub fn file_at(&self, offset: u64) -> usize {
        self.offsets.partition_point(|&start| start <= offset) - 1
    }

    /// The number of records that end at `offset` or before.
    pub fn ended_by(&self, offset: u64) -> u64 {
        self.before(offset, |data_bytes| data_bytes / self.record_bytes)
    }

    /// The number of records that start before `offset`.
    pub fn begun_by(&self, offset: u64) -> u64 {
        self.before(offset, |data_bytes| data_bytes.div_ceil(self.record_bytes))
    }

    fn before(&self, offset: u64, count: impl Fn(u64) -> u64) -> u64 {
        let file = self.file_at(offset);
        let data_bytes = (offset - self.offsets[file]).saturating_sub(self.header_bytes);
        self.firsts[file + 1].min(self.firsts[file] + count(data_bytes))
    }
}
