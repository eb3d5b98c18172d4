//! The right output, by a plain stable sort that shares only a shuffle's lots with the product.

use std::cmp::Ordering;
use std::ops::Range;

use qmsort::Mode;
use qmsort::internals::record::Lots;

use crate::case::{Case, Field};

impl Field {
    /// Floats that are not ordered `by_bits` are equal if both are zeros, or both NaNs.
    fn compare(&self, a: &[u8], b: &[u8], by_bits: bool) -> Ordering {
        let (a, b) = (&a[self.bytes()], &b[self.bytes()]);
        let order = match self.class {
            "bytes" => a.cmp(b),
            "u" => self.bits(a).cmp(&self.bits(b)),
            "i" => self.signed(a).cmp(&self.signed(b)),
            _ => match (self.float(a), self.float(b)) {
                (x, y) if !by_bits && (x == y || x.is_nan() && y.is_nan()) => Ordering::Equal,
                (x, y) if x.is_nan() && y.is_nan() => self.bits(a).cmp(&self.bits(b)),
                (x, y) => x.is_nan().cmp(&y.is_nan()).then(x.total_cmp(&y)),
            },
        };
        if self.is_descending {
            order.reverse()
        } else {
            order
        }
    }

    fn bits(&self, value: &[u8]) -> u128 {
        let append = |bits: u128, &byte: &u8| bits << 8 | u128::from(byte);
        match self.is_big_endian {
            true => value.iter().fold(0, append),
            false => value.iter().rfold(0, append),
        }
    }

    fn signed(&self, value: &[u8]) -> i128 {
        (self.bits(value) << (128 - 8 * self.size_bytes)) as i128
    }

    fn float(&self, value: &[u8]) -> f64 {
        match self.size_bytes {
            2 => f32::from_bits((self.bits(value) as u32) << 16).into(),
            4 => f32::from_bits(self.bits(value) as u32).into(),
            _ => f64::from_bits(self.bits(value) as u64),
        }
    }
}

impl Case {
    /// Orders two records by their keys.
    pub fn compare(&self, a: &[u8], b: &[u8]) -> Ordering {
        let (a, b) = if self.reverse { (b, a) } else { (a, b) };
        let by_bits = self.is_by_bits();
        let mut orders = self.fields.iter().map(|field| field.compare(a, b, by_bits));
        orders
            .find(|order| order.is_ne())
            .unwrap_or(Ordering::Equal)
    }

    /// What sorting these files gives. Each part of a folder follows its length.
    pub fn sorted(&self, inputs: &[Vec<u8>]) -> Vec<u8> {
        let records = inputs
            .iter()
            .flat_map(|input| input[self.prefix_bytes..].chunks(self.record_bytes));
        let mut records: Vec<(u64, &[u8])> = (0..).zip(records).collect();
        match self.form.shuffle {
            Some(seed) => records.sort_by_key(|&(position, _)| Lots::new(seed).draw(position)),
            None => records.sort_by(|a, b| self.compare(a.1, b.1)),
        }
        let written: Vec<(&[u8], Vec<u8>)> = match self.mode {
            Mode::Sort => records.iter().map(|&(_, it)| (it, it.to_vec())).collect(),
            Mode::Argsort => records
                .iter()
                .map(|&(at, it)| (it, at.to_le_bytes().into()))
                .collect(),
            Mode::Unique | Mode::Count => {
                let keys = records.chunk_by(|a, b| self.compare(a.1, b.1).is_eq());
                keys.filter_map(|equal| Some((equal[0].1, self.reduced(equal)?)))
                    .collect()
            }
        };
        let bytes = |range: Range<usize>| written[range].iter().flat_map(|it| &it.1).copied();
        if !self.form.columns.is_empty() {
            return join_parts(self.form.split(&Vec::from_iter(bytes(0..written.len()))));
        }
        let Some(count) = self.form.parts else {
            let header = inputs[0][..self.header_bytes()].iter().copied();
            return header.chain(bytes(0..written.len())).collect();
        };
        let differ = |at: usize| {
            self.fields[0]
                .compare(written[at - 1].0, written[at].0, self.is_by_bits())
                .is_ne()
        };
        let may_meet = |&at: &usize| {
            at == 0 || at == written.len() || self.form.shuffle.is_some() || differ(at)
        };
        let places: Vec<_> = (0..=written.len()).filter(may_meet).collect();
        let nearest = |part| {
            *places
                .iter()
                .min_by_key(|at| at.abs_diff(written.len() * part / count))
                .unwrap()
        };
        join_parts((0..count).map(|part| bytes(nearest(part)..nearest(part + 1)).collect()))
    }

    /// The bytes of keys that are -0.0 or NaN and compare by value. The manual counts them twice.
    pub fn residue_bytes(&self, inputs: &[Vec<u8>]) -> usize {
        let records = inputs
            .iter()
            .flat_map(|it| it[self.prefix_bytes..].chunks(self.record_bytes));
        let floats = self
            .fields
            .iter()
            .filter(|it| it.class.ends_with('f') && !self.is_by_bits());
        let odd = |field: &Field| {
            let values = records
                .clone()
                .map(|record| field.float(&record[field.bytes()]));
            values
                .filter(|it| it.is_nan() || it.to_bits() == (-0f64).to_bits())
                .count()
                * field.size_bytes
        };
        floats.map(odd).sum()
    }

    fn is_by_bits(&self) -> bool {
        self.fields[0].size_bytes == self.record_bytes && self.mode == Mode::Sort
    }

    /// What the output holds for the records of one key, if anything.
    fn reduced(&self, equal: &[(u64, &[u8])]) -> Option<Vec<u8>> {
        let (mut record, mut total) = (equal[0].1.to_vec(), 0);
        if self.form.sums {
            total = equal
                .iter()
                .map(|it| i16::from_le_bytes(*it.1.last_chunk().unwrap()))
                .sum();
            *record.last_chunk_mut().unwrap() = total.to_le_bytes();
        }
        if self.mode == Mode::Count {
            total = equal.len() as i16;
            record.extend((equal.len() as u64).to_le_bytes());
        }
        (self
            .form
            .min_count
            .is_none_or(|least| total >= least as i16))
        .then_some(record)
    }
}

/// Some files as one string of bytes.
pub fn join_parts(parts: impl Iterator<Item = Vec<u8>>) -> Vec<u8> {
    parts
        .flat_map(|part| part.len().to_le_bytes().into_iter().chain(part))
        .collect()
}
