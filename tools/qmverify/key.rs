//! Compares and shows keys.
//!
//! Values are decoded and compared as the numbers that they are. Nothing here is shared with the
//! sort, which orders transformed bits, so one mistake cannot hide in both.

use std::cmp::Ordering;
use std::slice::ChunksExact;

use qmsort::internals::record::{Class, Field, Reading};

use crate::specialise::specialise;

/// A message shows this many values of a key, and this many bytes of a string.
const SHOWN: (usize, usize) = (8, 32);

const NOT_A_TIME: i128 = i64::MIN as i128;

/// The key of a record.
pub struct Key(Vec<Part>);

/// A [`Field`], with all that decides the order of its values.
#[derive(Clone, Copy)]
struct Part {
    offset: usize,
    count: usize,
    /// Of each value.
    bytes: usize,
    class: Class,
    big_endian: bool,
    descending: bool,
    /// Whether -0.0 comes before 0.0 and NaNs go by their bits. Otherwise each are equal.
    by_bits: bool,
}

impl Key {
    /// Some `fields` of `reading`.
    pub fn new(fields: &[Field], reading: &Reading) -> Self {
        let part = |field: &Field| Part {
            offset: field.offset,
            count: field.count,
            bytes: field.value_type.bytes(),
            class: field.value_type.class(),
            big_endian: field.value_type.is_big_endian(),
            descending: field.descending,
            by_bits: reading.floats_by_bits(),
        };
        Self(fields.iter().map(part).collect())
    }

    #[inline]
    pub fn compare(&self, a: &[u8], b: &[u8]) -> Ordering {
        for &part in &self.0 {
            let bytes = part.bytes;
            specialise!(bytes in [4, 8] => for index in 0..part.count {
                let order = Part { bytes, ..part }.compare(index, a, b);
                if order.is_ne() {
                    return order;
                }
            });
        }
        Ordering::Equal
    }

    /// Compares each record with the next. Gives whether any two tie, or the index of the first
    /// record whose key falls, or ties if `strict`.
    pub fn find_ties(
        &self,
        bytes: &[u8],
        record_bytes: usize,
        strict: bool,
    ) -> Result<bool, usize> {
        let records = bytes.chunks_exact(record_bytes);
        let &[
            part @ Part {
                count: 1, bytes, ..
            },
        ] = &self.0[..]
        else {
            return find_ties(records, strict, |a, b| self.compare(a, b));
        };
        specialise!(bytes in [1, 2, 4, 6, 8] => find_ties(
            records,
            strict,
            #[inline(always)]
            move |a, b| Part { bytes, ..part }.compare(0, a, b),
        ))
    }

    /// Whether records of equal keys are equal.
    pub fn decides(&self, record_bytes: usize) -> bool {
        let mut decided = vec![false; record_bytes];
        for part in &self.0 {
            if part.by_bits || !matches!(part.class, Class::Float | Class::Bfloat) {
                decided[part.offset..][..part.count * part.bytes].fill(true);
            }
        }
        !decided.contains(&false)
    }

    /// Each of its values in `record`, which are integers: whether it is negative, and its bits.
    pub fn integers(&self, record: &[u8]) -> impl Iterator<Item = (bool, u128)> {
        self.0
            .iter()
            .map(|&part| match (part.class, part.value(0, record)) {
                (Class::Signed, value) => (signed(part, value) < 0, signed(part, value) as u128),
                (_, value) => (false, unsigned(part, value)),
            })
    }

    pub fn show(&self, record: &[u8]) -> String {
        let mut values = self.0.iter().flat_map(|&part| {
            (0..part.count).map(move |index| show(part, part.value(index, record)))
        });
        let mut shown: Vec<_> = values.by_ref().take(SHOWN.0).collect();
        shown.extend(values.next().map(|_| "...".to_owned()));
        match shown.as_slice() {
            [only] => only.clone(),
            _ => format!("({})", shown.join(", ")),
        }
    }
}

impl Part {
    /// Compares its values of this `index` in two records.
    #[inline(always)]
    fn compare(self, index: usize, a: &[u8], b: &[u8]) -> Ordering {
        let (a, b) = if self.descending { (b, a) } else { (a, b) };
        let (a, b) = (self.value(index, a), self.value(index, b));
        match self.class {
            Class::Bytes => a.cmp(b),
            Class::Unsigned => unsigned(self, a).cmp(&unsigned(self, b)),
            Class::Signed => signed(self, a).cmp(&signed(self, b)),
            Class::Time => {
                let (a, b) = (signed(self, a), signed(self, b));
                (a == NOT_A_TIME, a).cmp(&(b == NOT_A_TIME, b))
            }
            Class::Float | Class::Bfloat => {
                let (x, y) = (float(self, a), float(self, b));
                match (x.partial_cmp(&y), self.by_bits) {
                    (Some(Ordering::Equal), true) => {
                        x.is_sign_positive().cmp(&y.is_sign_positive())
                    }
                    (Some(order), _) => order,
                    (None, true) => {
                        (x.is_nan(), unsigned(self, a)).cmp(&(y.is_nan(), unsigned(self, b)))
                    }
                    (None, false) => x.is_nan().cmp(&y.is_nan()),
                }
            }
        }
    }

    #[inline(always)]
    fn value(self, index: usize, record: &[u8]) -> &[u8] {
        &record[self.offset + index * self.bytes..][..self.bytes]
    }
}

#[inline(always)]
fn find_ties(
    records: ChunksExact<u8>,
    strict: bool,
    compare: impl Fn(&[u8], &[u8]) -> Ordering,
) -> Result<bool, usize> {
    let mut has_ties = false;
    let mut later = records.clone();
    later.next();
    let most = if strict {
        Ordering::Less
    } else {
        Ordering::Equal
    };
    for (index, (a, b)) in records.zip(later).enumerate() {
        let order = compare(a, b);
        if order > most {
            return Err(index + 1);
        }
        has_ties |= order.is_eq();
    }
    Ok(has_ties)
}

fn show(of: Part, value: &[u8]) -> String {
    match of.class {
        Class::Bytes => {
            let (shown, rest) = value.split_at(value.len().min(SHOWN.1));
            let more = if rest.is_empty() { "" } else { "..." };
            format!("\"{}\"{more}", shown.escape_ascii())
        }
        Class::Unsigned => unsigned(of, value).to_string(),
        Class::Time if signed(of, value) == NOT_A_TIME => "NaT".to_owned(),
        Class::Signed | Class::Time => signed(of, value).to_string(),
        Class::Float | Class::Bfloat => match float(of, value) {
            number if number.is_nan() && of.by_bits => {
                format!("NaN({:#x})", unsigned(of, value))
            }
            number if value.len() == 8 => format!("{number:?}"),
            number => format!("{:?}", number as f32),
        },
    }
}

#[inline(always)]
fn unsigned(of: Part, value: &[u8]) -> u128 {
    let mut bytes = [0; 16];
    if of.big_endian {
        bytes[16 - value.len()..].copy_from_slice(value);
        u128::from_be_bytes(bytes)
    } else {
        bytes[..value.len()].copy_from_slice(value);
        u128::from_le_bytes(bytes)
    }
}

#[inline(always)]
fn signed(of: Part, value: &[u8]) -> i128 {
    let spare_bits = 128 - 8 * value.len();
    (unsigned(of, value) << spare_bits) as i128 >> spare_bits
}

#[inline(always)]
fn float(of: Part, value: &[u8]) -> f64 {
    let bits = unsigned(of, value);
    match value.len() {
        2 if of.class == Class::Bfloat => f32::from_bits((bits as u32) << 16).into(),
        2 => half(bits as u16),
        4 => f32::from_bits(bits as u32).into(),
        _ => f64::from_bits(bits as u64),
    }
}

fn half(bits: u16) -> f64 {
    let mantissa = f64::from(bits & 0x3ff);
    let magnitude = match i32::from(bits >> 10 & 0x1f) {
        0 => mantissa * 2f64.powi(-24),
        31 if mantissa == 0.0 => f64::INFINITY,
        31 => f64::NAN,
        exponent => (1024.0 + mantissa) * 2f64.powi(exponent - 25),
    };
    if bits >> 15 == 1 {
        -magnitude
    } else {
        magnitude
    }
}
