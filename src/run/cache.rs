//! What a search has read of the files of runs. Once its memory is full, it starts afresh.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;

use super::{FileId, Files};
use crate::error::Result;

/// The reads that are under way at once.
pub const BATCH_LEN: usize = 16;

/// Some bytes of a file.
pub type Part = (FileId, Range<u64>);

/// Pages of indexes and decoded blocks, by where they are stored.
pub struct Cache {
    files: Arc<Files>,
    pub most_bytes: usize,
    size_bytes: usize,
    parts: HashMap<(FileId, u64), Vec<u8>>,
}

impl Cache {
    pub fn new(files: Files, most_bytes: usize) -> Self {
        Self {
            files: Arc::new(files),
            most_bytes,
            size_bytes: 0,
            parts: HashMap::default(),
        }
    }

    /// What `decode` makes of `part`.
    pub fn get(
        &mut self,
        part: Part,
        decode: impl FnOnce(Vec<u8>) -> Option<Vec<u8>>,
    ) -> Result<&[u8]> {
        let (file, start) = (part.0, part.1.start);
        if !self.has(&part) {
            let decoded = decode(read(&self.files, part)?).ok_or_else(|| file.damaged())?;
            self.insert(file, start, decoded);
        }
        Ok(&self.parts[&(file, start)])
    }

    /// Reads those of `parts` whose start it lacks side by side, so that a slow filesystem is waited
    /// for once. `keep` is given the file, the start and the bytes of each.
    pub fn fetch(
        &mut self,
        mut parts: Vec<Part>,
        keep: impl Fn(&mut Self, FileId, u64, Vec<u8>) -> Result<()>,
    ) -> Result<()> {
        parts.retain(|part| !self.has(part));
        for batch in parts.chunks(BATCH_LEN) {
            let start = |part| self.files.in_background(|files| read(files, part));
            let reads: Vec<_> = batch.iter().cloned().map(start).collect();
            for ((file, bytes), read) in batch.iter().zip(reads) {
                keep(self, *file, bytes.start, read.wait()?)?;
            }
        }
        Ok(())
    }

    pub fn insert(&mut self, file: FileId, start: u64, decoded: Vec<u8>) {
        if self.size_bytes > self.most_bytes {
            self.parts.clear();
            self.size_bytes = 0;
        }
        self.size_bytes += decoded.len() + size_of::<((FileId, u64), Vec<u8>)>();
        self.parts.insert((file, start), decoded);
    }

    fn has(&self, (file, bytes): &Part) -> bool {
        self.parts.contains_key(&(*file, bytes.start))
    }
}

fn read(files: &Files, (file, bytes): Part) -> Result<Vec<u8>> {
    let len = (bytes.end - bytes.start) as usize;
    let mut stored = vec![0; len];
    files
        .read_at(file, &mut stored, bytes.start, len)
        .map(|()| stored)
}
