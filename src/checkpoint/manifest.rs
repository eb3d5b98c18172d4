//! The manifest: which job a checkpoint belongs to. It is replaced whole, by a rename.

use std::ffi::OsString;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::record::{Format, Layout, Table};
use crate::source::{Axis, Kind, Sample, Survey};
use crate::storage::{Stamp, digest};

/// The job that a checkpoint belongs to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Manifest {
    /// The format of the whole checkpoint.
    pub version: u32,
    /// Drawn at random. Only logs that carry it count.
    pub id: u64,
    /// The inputs, by content.
    #[serde(rename = "fingerprint")]
    pub sample: Sample,
    /// The digest of the inputs' stamps, when the checkpoint was last known to match them.
    pub stamp: Option<u64>,
    /// Format 1 lists them instead.
    pub stamps: Vec<Stamp>,
    /// How they are read.
    pub meaning: Meaning,
    /// The options that spell `meaning`.
    pub arguments: String,
    /// The most rows in a block. Without it, as many as fit the largest block.
    pub block_rows: Option<usize>,
    /// The output that is being written.
    pub unfinished: Unfinished,
    /// The finished output, from just before its rename.
    pub mark: Option<Stamp>,
    /// From then on, the records in the input and in the output.
    #[serde(default)]
    pub counts: Option<(u64, u64)>,
}

impl Manifest {
    /// The format that this release writes.
    pub const VERSION: u32 = 2;

    /// Whether it last matched inputs whose stamps have these digests.
    pub(super) fn has_stamps(&self, stamps: &[u64]) -> bool {
        let listed = || digest(self.stamps.iter().map(Stamp::digest));
        digest(stamps.iter().copied()) == self.stamp.unwrap_or_else(listed)
    }

    /// The positions of the inputs. `None` if no job could have these sizes and offsets.
    pub(super) fn position_count(&self) -> Option<u64> {
        let (sizes, meaning) = (&self.sample.sizes, &self.meaning);
        let record_bytes = meaning.layout.record_bytes();
        (sizes.len() == meaning.data_offsets.len()).then_some(())?;
        if let Some(table) = meaning.table {
            return Some(table.record_count)
                .filter(|it| it.checked_mul(record_bytes as u64).is_some());
        }
        let mut inputs = sizes.iter().zip(&meaning.data_offsets).enumerate();
        inputs.try_fold(0u64, |count, (input, (size, &offset))| {
            let end = size.saturating_sub(meaning.input_trailer_bytes);
            count.checked_add(match meaning.streams.binary_search(&input) {
                Ok(_) => Axis::slot_len(sizes.len(), record_bytes),
                Err(_) => end.checked_sub(offset)? / record_bytes as u64,
            })
        })
    }
}

/// All that decides the rows and their places in the output, besides the inputs' bytes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Meaning {
    /// Records, keys and mode.
    pub layout: Layout,
    /// Where each input's records start.
    pub data_offsets: Vec<u64>,
    /// Where the output's records start.
    pub header_bytes: u64,
    /// What follows each input's records.
    #[serde(default)]
    pub input_trailer_bytes: u64,
    /// What follows the output's records.
    #[serde(default)]
    pub trailer_bytes: u64,
    /// The numbers of the inputs that are streams.
    #[serde(default)]
    pub streams: Vec<usize>,
    /// Whether the inputs are taken to be in order.
    #[serde(default)]
    pub merge: bool,
    /// The files of the output, if it is a folder.
    #[serde(default)]
    pub parts: Option<usize>,
    /// The table that the records are gathered from.
    #[serde(default)]
    pub table: Option<Gathered>,
}

/// What a checkpoint depends on of a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gathered {
    record_count: u64,
    /// The digest of where its cells lie.
    source: u64,
    /// That of all else that decides the output.
    sink: u64,
}

impl Gathered {
    fn of(table: &Table, survey: &Survey) -> Self {
        fn hash(value: impl Serialize) -> u64 {
            xxhash_rust::xxh3::xxh3_64(&postcard::to_stdvec(&value).expect("it is plain data"))
        }
        let stamps = survey.copies_unchecked().then_some(&survey.stamps);
        Self {
            record_count: survey.reading.record_count,
            source: hash((&table.form, &table.strips, &table.shards)),
            sink: hash((&table.columns, table.is_scattered, stamps)),
        }
    }
}

impl Meaning {
    /// Whether the runs of one serve the other.
    pub fn has_rows_of(&self, other: &Self) -> bool {
        self.layout == other.layout
            && self.data_offsets == other.data_offsets
            && self.input_trailer_bytes == other.input_trailer_bytes
            && self.streams == other.streams
            && self.table.map(|it| it.source) == other.table.map(|it| it.source)
    }

    /// The part of a reading that a checkpoint depends on.
    pub fn of(survey: &Survey, format: &Format) -> Self {
        let reading = &survey.reading;
        let is_stream = |&input: &usize| survey.kinds[input] != Kind::Mapped;
        Self {
            layout: reading.layout.clone(),
            data_offsets: reading.data.iter().map(|data| data.start).collect(),
            input_trailer_bytes: format.trailer_bytes.unwrap_or(0),
            trailer_bytes: reading.trailer_bytes,
            header_bytes: reading.header_bytes(),
            streams: (0..survey.kinds.len()).filter(is_stream).collect(),
            merge: format.merge,
            parts: format.parts,
            table: reading.table.as_ref().map(|it| Gathered::of(it, survey)),
        }
    }
}

/// The file or folder that becomes the output.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unfinished {
    /// Drawn at random. Only journal entries that carry it count.
    pub id: u64,
    /// Where it lies. A `PathBuf` could be stored only if it were UTF-8.
    pub(super) path: OsString,
}

impl Unfinished {
    /// Where it lies.
    pub fn path(&self) -> &Path {
        self.path.as_ref()
    }
}
