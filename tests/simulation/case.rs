//! A random job: its layout, its records, and the ranks and memory of each launch.

use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;

use fastrand::Rng;
use qmsort::internals::budget::Grain;
use qmsort::{Format, Job, Mode, Splitters};

use crate::form::Form;
use crate::network::OnDeath;

pub const FOLDERS: [&str; 3] = ["/in", "/out", "/scratch"];
/// The nodes' own disks. Each process is given one of them, and so sees no other.
pub const LOCAL_DISKS: [&str; 4] = ["/disk0", "/disk1", "/disk2", "/disk3"];
pub const OUTPUT: &str = "/out/sorted";

/// What stays the same from launch to launch.
#[derive(Clone, Debug)]
pub struct Case {
    pub record_bytes: usize,
    pub fields: Vec<Field>,
    pub reverse: bool,
    pub mode: Mode,
    /// What comes before each input's records.
    pub prefix_bytes: usize,
    /// Whether that is `--header`, and not `--skip`.
    pub keeps_prefix: bool,
    pub inputs: Vec<PathBuf>,
    pub record_count: usize,
    pub checkpoint_dir: Option<PathBuf>,
    /// How many of the local disks it uses.
    pub disk_count: usize,
    pub grain: Grain,
    pub form: Form,
}

#[derive(Clone, Debug)]
pub struct Field {
    pub offset: usize,
    /// The start of its type's name.
    pub class: &'static str,
    pub size_bytes: usize,
    pub is_big_endian: bool,
    pub is_descending: bool,
}

/// What a rerun may change.
#[derive(Clone, Copy, Debug)]
pub struct Setting {
    pub ranks: usize,
    pub memory_bytes: usize,
    pub rounds: usize,
    pub splitters: Splitters,
    pub on_death: OnDeath,
}

pub fn pick<T: Clone>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())].clone()
}

impl Field {
    fn random(random: &mut Rng) -> Self {
        let class = pick(
            random,
            &["u", "u", "u", "i", "i", "f", "f", "bf", "bytes", "bytes"],
        );
        let size_bytes = match class {
            "bytes" => random.usize(1..40),
            "f" => pick(random, &[4, 8]),
            "bf" => 2,
            _ => pick(random, &[1, 2, 3, 4, 4, 6, 8, 8, 11, 16]),
        };
        Self {
            offset: 0,
            class,
            size_bytes,
            is_big_endian: size_bytes > 1 && random.u8(..4) == 0,
            is_descending: false,
        }
    }

    pub fn bytes(&self) -> Range<usize> {
        self.offset..self.offset + self.size_bytes
    }

    fn type_name(&self) -> String {
        let order = if self.is_big_endian { "be" } else { "" };
        match self.class {
            "bytes" => format!("bytes{}", self.size_bytes),
            class => format!("{class}{}{order}", 8 * self.size_bytes),
        }
    }
}

impl Case {
    /// Blocks this large make headers and indexes the small part that they are in the product.
    pub const ROOMY_BLOCK_BYTES: usize = 2048;

    pub fn random(random: &mut Rng) -> Self {
        let mut fields = vec![Field::random(random)];
        let mut record_bytes = fields[0].size_bytes;
        if random.bool() {
            fields.extend((0..random.usize(..3)).map(|_| Field::random(random)));
            record_bytes = 0;
            for field in &mut fields {
                field.offset = record_bytes + random.usize(..4);
                field.is_descending = random.u8(..4) == 0;
                record_bytes = field.bytes().end;
            }
            record_bytes += random.usize(1..12);
            random.shuffle(&mut fields);
        }
        let modes = [Mode::Sort, Mode::Unique, Mode::Count, Mode::Argsort];
        let mode = modes[random.usize(..6).saturating_sub(2)];
        let input_count = pick(random, &[1, 1, 1, 2, 5]);
        let keeps_prefix = mode == Mode::Sort && input_count == 1 && random.bool();
        let inputs = match keeps_prefix && random.u8(..3) == 0 {
            true => vec![OUTPUT.into()],
            false => (0..input_count)
                .map(|n| format!("/in/{n}").into())
                .collect(),
        };
        let grain = random_grain(random);
        let block_records = (grain.block_bytes / (record_bytes + 4)).max(1);
        Self {
            record_bytes,
            fields,
            reverse: random.u8(..4) == 0,
            mode,
            prefix_bytes: random.usize(..200) * usize::from(random.bool()),
            keeps_prefix,
            inputs,
            record_count: match random.u8(..8) {
                0 => random.usize(..8),
                1 => random.usize(..150 * block_records),
                _ => random.usize(..30 * block_records),
            },
            checkpoint_dir: (random.u8(..3) == 0).then(|| "/scratch".into()),
            disk_count: usize::from(random.u8(..4) == 0),
            grain,
            form: Form::default(),
        }
    }

    pub fn is_in_place(&self) -> bool {
        self.inputs[0].as_os_str() == OUTPUT
    }

    pub fn header_bytes(&self) -> usize {
        self.prefix_bytes * usize::from(self.keeps_prefix)
    }

    /// The content of each input.
    pub fn generate(&self, random: &mut Rng) -> Vec<Vec<u8>> {
        let mut records = self.random_records(random);
        match random.u8(..6) {
            0 => records.sort_by(|a, b| self.compare(a, b)),
            1 => records.sort_by(|a, b| self.compare(b, a)),
            _ => {}
        }
        let inputs = (0..self.inputs.len()).rev().map(|later_inputs| {
            let count = match later_inputs {
                0 => records.len(),
                _ => random.usize(..=records.len()) * random.usize(..3) / 3,
            };
            let mut input = noise(self.prefix_bytes, random);
            if self.form.merge {
                records[..count].sort_by(|a, b| self.compare(a, b));
            }
            input.extend(records.drain(..count).flatten());
            input
        });
        inputs.collect()
    }

    /// Keys that are random, or drawn from a few, or that differ in one byte of a long prefix.
    fn random_records(&self, random: &mut Rng) -> Vec<Vec<u8>> {
        let special = |random: &mut Rng| pick(random, &[0, 0, 0x7f, 0x80, 0xf0, 0xff, 0xff]);
        let model = |_| (0..self.record_bytes).map(|_| special(random)).collect();
        let models: Vec<Vec<u8>> = (0..40).map(model).collect();
        let (model_count, mutates) = (pick(random, &[0, 0, 0, 1, 3, 40]), random.bool());
        let record = |_| {
            let mut record = noise(self.record_bytes, random);
            for field in self.fields.iter().filter(|_| model_count > 0) {
                let model = &models[random.usize(..model_count)];
                record[field.bytes()].copy_from_slice(&model[field.bytes()]);
                if mutates {
                    record[random.usize(field.bytes())] = random.u8(..);
                }
            }
            if self.form.sums {
                *record.last_chunk_mut().unwrap() = random.i16(-1..=2).to_le_bytes();
            }
            record
        };
        (0..self.record_count).map(record).collect()
    }

    pub fn random_setting(&self, random: &mut Rng) -> Setting {
        let blocks = pick(random, &[12, 20, 32, 48, 64, 256]);
        let block_bytes = self.grain.block_bytes.max(self.record_bytes + 8);
        Setting {
            ranks: pick(random, &[1, 1, 2, 2, 3, 3, 4, 4, 4, 5, 6, 8, 9]),
            memory_bytes: blocks * block_bytes,
            rounds: random.usize(1..=3),
            splitters: match random.u8(..4) {
                0 => Splitters::FirstRank,
                _ => Splitters::Exact,
            },
            on_death: pick(
                random,
                &[OnDeath::Exit, OnDeath::Takeover, OnDeath::Respawn],
            ),
        }
    }

    pub fn job(&self, setting: Setting) -> Job {
        let mut job = Job::new(&self.inputs, if self.form.prints { "-" } else { OUTPUT });
        if !self.form.columns.is_empty() {
            job.inputs = self.form.column_paths();
        }
        job.format = self.with_form(self.format());
        job.checkpoint_dir = self.checkpoint_dir.clone();
        (job.memory_bytes, job.threads) = (Some(setting.memory_bytes as u64), Some(1));
        (job.rounds, job.splitters) = (setting.rounds, setting.splitters);
        job
    }

    fn format(&self) -> Format {
        let is_raw = self.form.columns.is_empty();
        let prefix_bytes = is_raw.then_some(self.prefix_bytes as u64);
        let mut format = Format {
            reverse: self.reverse,
            mode: self.mode,
            header_bytes: prefix_bytes.filter(|_| self.keeps_prefix),
            skip_bytes: prefix_bytes.filter(|_| !self.keeps_prefix),
            ..Format::default()
        };
        let key = |field: &Field| {
            let direction = if field.is_descending { ":desc" } else { "" };
            format!("{}:{}{direction}", field.offset, field.type_name()).parse()
        };
        match &self.fields[..] {
            [value]
                if is_raw && value.size_bytes == self.record_bytes && value.class != "bytes" =>
            {
                format.value_type = Some(value.type_name().parse().unwrap());
            }
            fields => {
                format.record_bytes = Some(self.record_bytes);
                format.keys = fields.iter().map(key).collect::<Result<_, _>>().unwrap();
            }
        }
        format
    }
}

fn random_grain(random: &mut Rng) -> Grain {
    let block_bytes = match random.u8(..12) {
        0 => Case::ROOMY_BLOCK_BYTES,
        _ => pick(random, &[16, 40, 64, 128]),
    };
    let sector_bytes = pick(random, &[8, 16, 32]) * block_bytes.div_ceil(256);
    Grain {
        block_bytes,
        sector_bytes,
        page_bytes: sector_bytes * pick(random, &[1, 3, 4, 8]),
        least_bytes: 0,
        // Either way, the time on the wall decides nothing.
        commit_interval: pick(random, &[Duration::ZERO, Duration::ZERO, Duration::MAX]),
    }
}

pub fn noise(size_bytes: usize, random: &mut Rng) -> Vec<u8> {
    let mut bytes = vec![0; size_bytes];
    random.fill(&mut bytes);
    bytes
}
