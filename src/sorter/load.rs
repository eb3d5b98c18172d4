//! A chunk in memory, as the rows that wait to be sorted.
//!
//! `--count` on plain values, and `--unique` on plain floats, sort bare words and widen only the
//! distinct ones.

use std::ops::Range;

use super::firsts::Firsts;
use crate::error::Result;
use crate::record::{Layout, Shape};
use crate::source::{Chunk, LastFile, Source};
use crate::storage::Buffer;

pub struct Load<'a> {
    layout: &'a Layout,
    /// The layout of its rows, if they are bare words, and what those have lost.
    pub(super) words: Option<(Layout, Firsts)>,
    pub(super) rows: Buffer,
    pub(super) row_count: usize,
    file: LastFile,
}

impl<'a> Load<'a> {
    /// An empty one, with room for `row_count` rows.
    pub fn new(layout: &'a Layout, row_count: usize) -> Result<Self> {
        let mut load = Self {
            layout,
            words: None,
            rows: Buffer::new(row_count * Self::shape_of(layout).row_bytes)?,
            row_count: 0,
            file: LastFile::default(),
        };
        load.clear();
        Ok(load)
    }

    /// The shape of the rows that `layout` is sorted as.
    pub fn shape_of(layout: &Layout) -> Shape {
        layout.bare_words().as_ref().unwrap_or(layout).shape()
    }

    pub fn clear(&mut self) {
        let with_firsts = |words| (Firsts::new(self.layout, &words), words);
        self.words =
            (self.layout.bare_words().map(with_firsts)).map(|(firsts, words)| (words, firsts));
        self.row_count = 0;
    }

    pub fn shape(&self) -> Shape {
        self.words.as_ref().map_or(self.layout, |it| &it.0).shape()
    }

    /// The rows that it has room for in all.
    pub fn capacity(&self) -> usize {
        self.rows.len() / self.shape().row_bytes
    }

    /// The rows that it still has room for.
    pub fn room(&self) -> usize {
        self.capacity() - self.row_count
    }

    /// Its rows.
    pub fn rows(&self) -> &[u8] {
        &self.rows[..self.row_count * self.shape().row_bytes]
    }

    /// Replaces them with a range of mapped input, and returns what that held.
    pub fn fill(&mut self, source: &Source, input: Range<u64>) -> Result<Chunk> {
        self.clear();
        self.row_count = (input.end - input.start) as usize;
        let row_bytes = self.shape().row_bytes;
        let rows = &mut self.rows[..self.row_count * row_bytes];
        source.load(
            (input, &mut self.file),
            rows,
            row_bytes,
            |records, position, rows| convert(self.layout, &self.words, records, position, rows),
        )
    }

    /// Adds `records`, which start at `position`, and returns their rows.
    pub fn push(&mut self, records: &[u8], position: u64) -> &[u8] {
        let (start, row_bytes) = (self.rows().len(), self.shape().row_bytes);
        self.row_count += records.len() / self.layout.record_bytes();
        let rows = &mut self.rows[start..self.row_count * row_bytes];
        convert(self.layout, &self.words, records, position, rows);
        rows
    }
}

fn convert(
    layout: &Layout,
    words: &Option<(Layout, Firsts)>,
    records: &[u8],
    position: u64,
    rows: &mut [u8],
) {
    match words {
        Some((words, firsts)) => {
            words.normalise(records, position, rows);
            firsts.see(records, position, rows);
        }
        None => layout.normalise(records, position, rows),
    }
}
