//! Seeded inputs for the kernels' tests and benchmark.

use fastrand::Rng;
use memmap2::{Advice, MmapMut};

use super::Shape;

/// The key at an index, given the key count and width in bits. Bits beyond the width are dropped.
pub type Pattern = fn(&mut Rng, u64, u64, u32) -> u64;

/// Every pattern, with its name.
pub const PATTERNS: &[(&str, Pattern)] = &[
    ("uniform", |random, _, _, _| random.u64(..)),
    ("sorted", |_, index, _, _| index * 3),
    ("reversed", |_, index, count, _| (count - index) * 3),
    ("equal", |_, _, _, _| u64::MAX),
    ("few", |random, _, _, _| scramble(random.u64(..16))),
    ("repeats", |random, _, count, _| {
        scramble(random.u64(..=count / 30))
    }),
    ("narrow", |random, _, count, _| random.u64(..=count / 4)),
    ("zipf", |random, _, count, _| {
        (count as f64).powf(random.f64()) as u64
    }),
    ("hashed-zipf", |random, _, count, _| {
        scramble((count as f64).powf(random.f64()) as u64)
    }),
    ("normal", |random, _, _, bits| {
        ((normal(random) + 8.0) * 2_f64.powi(bits as i32 - 4)) as u64
    }),
    ("exponential", |random, _, _, bits| {
        (-random.f64().ln() * 2_f64.powi(bits as i32 - 6)) as u64
    }),
    ("floats", |random, _, _, bits| match bits {
        64 => normal(random).to_bits(),
        _ => (normal(random) as f32).to_bits().into(),
    }),
    ("timestamps", |random, index, _, _| {
        1_700_000_000 + index * 50 + random.u64(..5000)
    }),
    ("edges", |random, _, count, bits| {
        let nodes = (count / 16).min(1 << (bits / 2));
        random.u64(..=nodes) << (bits / 2) | random.u64(..=nodes)
    }),
    ("all-scales", |random, _, _, bits| {
        random.u64(..) >> (64 - random.u32(1..=bits))
    }),
    ("extremes", |random, _, _, _| {
        random.u64(..8).wrapping_sub(4)
    }),
    ("outliers", |random, _, _, _| {
        if random.u16(..999) == 0 {
            random.u64(..)
        } else {
            77
        }
    }),
];

fn scramble(value: u64) -> u64 {
    Rng::with_seed(value).u64(..)
}

fn normal(random: &mut Rng) -> f64 {
    (-2.0 * random.f64().ln()).sqrt() * (std::f64::consts::TAU * random.f64()).cos()
}

/// Bytes that are aligned for every word, and in huge pages, as the sort's are.
pub struct Buffer(MmapMut);

impl Buffer {
    /// `len` bytes, all touched.
    pub fn new(len: usize) -> Self {
        let mut bytes = MmapMut::map_anon(len).expect("memory for the rows");
        bytes.advise(Advice::HugePage).ok();
        bytes.fill(0x5a);
        Self(bytes)
    }
}

impl Clone for Buffer {
    fn clone(&self) -> Self {
        let mut copy = Self::new(self.len());
        copy.copy_from_slice(self);
        copy
    }
}

impl std::ops::Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl std::ops::DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.0
    }
}

/// `count` rows. Each 8 bytes of a key are drawn from `pattern`, and the payload is random.
pub fn rows(shape: Shape, pattern: Pattern, count: usize, seed: u64) -> Buffer {
    let mut random = Rng::with_seed(seed);
    let mut rows = Buffer::new(count * shape.row_bytes);
    for (index, row) in rows.chunks_exact_mut(shape.row_bytes).enumerate() {
        let (key, payload) = row.split_at_mut(shape.key_bytes);
        for field in key.chunks_mut(8) {
            let value = pattern(
                &mut random,
                index as u64,
                count as u64,
                8 * field.len() as u32,
            );
            field.copy_from_slice(&value.to_le_bytes()[..field.len()]);
            if !shape.is_word() {
                field.reverse();
            }
        }
        random.fill(payload);
    }
    rows
}
