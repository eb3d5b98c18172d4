//! A field of a record as JSON.

use super::{Class, Field, Type};

/// Of a longer string, only the start is given.
const MOST_STRING_BYTES: usize = 64;

impl Field {
    /// Its value in `record`, or a list if it has several.
    pub fn to_json(self, record: &[u8]) -> String {
        let values = record[self.range()].chunks(self.value_type.bytes());
        let values = values.map(|value| self.value_type.to_json(value));
        let values: Vec<_> = values.take(MOST_STRING_BYTES).collect();
        match &values[..] {
            [only] => only.clone(),
            _ => format!("[{}]", values.join(", ")),
        }
    }
}

impl Type {
    /// Strings of bytes are in hex. JSON has no number for `inf`, `-inf` and `NaN`, so they are text.
    fn to_json(self, value: &[u8]) -> String {
        if self.class() == Class::Bytes {
            let digits = value.iter().map(|byte| format!("{byte:02x}"));
            return format!("\"{}\"", String::from_iter(digits.take(MOST_STRING_BYTES)));
        }
        let (high, spare_bits) = (self.load_high(value), 128 - 8 * value.len());
        let number = match (self.class(), value.len()) {
            (Class::Unsigned, _) => return (high >> spare_bits).to_string(),
            (Class::Signed | Class::Time, _) => {
                return (high.cast_signed() >> spare_bits).to_string();
            }
            (Class::Float, 2) => half::f16::from_bits((high >> spare_bits) as u16).into(),
            (_, 8) => f64::from_bits((high >> 64) as u64),
            _ => f32::from_bits((high >> 96) as u32).into(),
        };
        match number.is_finite() {
            true => format!("{number:?}"),
            false => format!("\"{number}\""),
        }
    }
}
