//! What a job may have besides plain files and a plain sort: streams, sums, shuffles, parts and tables.

use std::io::Write;
use std::ops::Range;
use std::path::PathBuf;

use fastrand::Rng;
use flate2::Compression;
use flate2::write::GzEncoder;
use qmsort::{Format, Mode};

use crate::case::{Case, pick};

#[derive(Clone, Debug, Default)]
pub struct Form {
    /// How each input is stored, if any is not plain.
    pub storings: Vec<Storing>,
    /// Whether a record's last two bytes are an `i16` that is summed.
    pub sums: bool,
    pub min_count: Option<u64>,
    pub shuffle: Option<u64>,
    pub merge: bool,
    pub parts: Option<usize>,
    pub prints: bool,
    /// The bytes of a record in each column, if the input is stored as a table.
    pub columns: Vec<Range<usize>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Storing {
    Plain,
    Zstd,
    Gzip,
    Pipe,
}

impl Form {
    pub fn has_pipes(&self) -> bool {
        self.storings.contains(&Storing::Pipe)
    }

    pub fn is_folder(&self) -> bool {
        self.parts.is_some() || !self.columns.is_empty()
    }

    pub fn column_paths(&self) -> Vec<PathBuf> {
        (0..self.columns.len())
            .map(|it| format!("/in/{it}.npy").into())
            .collect()
    }

    /// The `.npy` of each column of `records`.
    pub fn split(&self, records: &[u8]) -> impl Iterator<Item = Vec<u8>> {
        self.columns.iter().map(|cell| {
            let records = records.chunks(self.columns[self.columns.len() - 1].end);
            let (size, count) = (cell.len(), records.len());
            let text =
                format!("{{'descr': '|V{size}', 'fortran_order': False, 'shape': ({count},), }}");
            let mut file = [
                &b"\x93NUMPY\x01\0\x76\0"[..],
                format!("{text:117}\n").as_bytes(),
            ]
            .concat();
            file.extend(records.flat_map(|it| &it[cell.clone()]));
            file
        })
    }

    /// The file for the input of this `number`. An archive has several frames, which cut records.
    pub fn store(&self, number: usize, bytes: &[u8]) -> Vec<u8> {
        let (first, second) = bytes.split_at(bytes.len() / 3);
        let gzip = |bytes: &[u8]| {
            let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
            encoder
                .write_all(bytes)
                .and_then(|()| encoder.finish())
                .unwrap()
        };
        match self.storings.get(number) {
            Some(Storing::Zstd) => [first, second]
                .map(|it| zstd::bulk::compress(it, 1).unwrap())
                .concat(),
            Some(Storing::Gzip) => [first, second].map(gzip).concat(),
            _ => bytes.to_vec(),
        }
    }
}

impl Case {
    /// Makes archives of some inputs, and pipes if they `may_be_pipes`.
    pub fn add_streams(&mut self, may_be_pipes: bool, random: &mut Rng) {
        if self.is_in_place() {
            return;
        }
        // `--skip 0` would take an archive as it is.
        self.prefix_bytes = self.prefix_bytes.max(1);
        let storings = [Storing::Plain, Storing::Zstd, Storing::Zstd, Storing::Gzip];
        self.form.storings = self
            .inputs
            .iter()
            .map(|_| pick(random, &storings))
            .collect();
        if may_be_pipes && random.u8(..3) == 0 {
            let has_positions = self.mode == Mode::Argsort || self.form.shuffle.is_some();
            let last = self.inputs.len() - 1;
            self.form.storings[if has_positions {
                last
            } else {
                random.usize(..=last)
            }] = Storing::Pipe;
        }
    }

    /// Draws the options that go with its mode.
    pub fn add_options(&mut self, random: &mut Rng) {
        let mut is_drawn = || random.u8(..3) == 0;
        let reduces = matches!(self.mode, Mode::Unique | Mode::Count);
        let has_room = self
            .fields
            .iter()
            .all(|it| it.bytes().end + 2 <= self.record_bytes);
        let (sums, has_least) = (reduces && has_room && !is_drawn(), is_drawn());
        let (shuffles, merge) = (!reduces && is_drawn(), is_drawn());
        let (has_parts, prints) = (
            is_drawn() && !self.keeps_prefix,
            is_drawn() && !self.is_in_place(),
        );
        self.form = Form {
            sums,
            min_count: (has_least && (sums || self.mode == Mode::Count)).then(|| random.u64(..5)),
            shuffle: shuffles.then(|| random.u64(..)),
            merge: merge && !shuffles,
            parts: has_parts.then(|| pick(random, &[1, 2, 3, 7, 20])),
            prints: prints && !has_parts,
            ..Form::default()
        };
        self.reverse &= !shuffles;
        // A rerun would shuffle the output again.
        if shuffles && self.is_in_place() {
            self.inputs = vec!["/in/0".into()];
        }
        if self.form.prints {
            self.checkpoint_dir = Some("/scratch".into());
        }
    }

    /// Stores the input by column, which may cut a key, if its options allow.
    pub fn add_columns(&mut self, random: &mut Rng) {
        let Form {
            storings,
            merge,
            parts,
            prints,
            ..
        } = &self.form;
        let is_plain = storings.is_empty() && !(*merge || *prints) && parts.is_none();
        if is_plain && matches!(self.mode, Mode::Sort | Mode::Unique) {
            let mut ends = Vec::from_iter((0..4).map(|_| random.usize(..=self.record_bytes)));
            ends.extend([0, self.record_bytes]);
            ends.sort_unstable();
            ends.dedup();
            self.form.columns = ends
                .array_windows()
                .map(|&[start, end]| start..end)
                .collect();
            (self.inputs, self.prefix_bytes, self.keeps_prefix) = (vec!["/in/0".into()], 0, false);
        }
    }

    pub fn with_form(&self, mut format: Format) -> Format {
        let Form {
            min_count,
            shuffle,
            merge,
            parts,
            ..
        } = self.form;
        format.sums.extend(
            self.form
                .sums
                .then(|| format!("{}:i16", self.record_bytes - 2).parse().unwrap()),
        );
        format.keys.retain(|_| shuffle.is_none());
        Format {
            min_count,
            shuffle,
            merge,
            parts,
            columns: !self.form.columns.is_empty(),
            ..format
        }
    }
}
