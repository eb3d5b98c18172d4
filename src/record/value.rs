//! The type of a plain value or of a key, and its name.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::MAX_RECORD_BYTES;
use crate::copy::with_constant;
use crate::error::{Error, Result};

/// The type of a plain value or of a key, parsed from its name.
///
/// The names are `i8` to `i128` and `u8` to `u128` in steps of 8 bits, and `f16 bf16 f32 f64`, all
/// little-endian unless `be` follows; and `bytesN`, which compares as `memcmp` does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Type {
    class: Class,
    bytes: usize,
    big_endian: bool,
}

/// How the bits of a [`Type`] are ordered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Class {
    /// An unsigned integer.
    Unsigned,
    /// A two's complement integer.
    Signed,
    /// An IEEE 754 float. NaNs come last.
    Float,
    /// The upper half of an `f32`.
    Bfloat,
    /// numpy's `datetime64` or `timedelta64`: an `i64` whose least value, NaT, comes last.
    Time,
    /// A string that compares as `memcmp` does.
    Bytes,
}

/// The longest spelling comes first, so that `uint32` is not taken for `u` and `int32`.
const PREFIXES: [(&str, Class); 9] = [
    ("bfloat", Class::Bfloat),
    ("bytes", Class::Bytes),
    ("float", Class::Float),
    ("uint", Class::Unsigned),
    ("int", Class::Signed),
    ("bf", Class::Bfloat),
    ("f", Class::Float),
    ("u", Class::Unsigned),
    ("i", Class::Signed),
];

impl Type {
    /// What a file is taken to hold when nothing says otherwise.
    pub(super) const DEFAULT: Self = Self::POSITION;

    /// What an argsort writes.
    pub(super) const POSITION: Self = Self {
        class: Class::Signed,
        bytes: 8,
        big_endian: false,
    };

    /// What `--count` writes.
    pub(super) const COUNT: Self = Self {
        class: Class::Unsigned,
        ..Self::POSITION
    };

    /// The type, if the class has one of this size. Where the byte order is no choice, it is fixed.
    pub(super) fn new(class: Class, bytes: usize, big_endian: bool) -> Option<Self> {
        let exists = match class {
            Class::Unsigned | Class::Signed => (1..=16).contains(&bytes),
            Class::Float => matches!(bytes, 2 | 4 | 8),
            Class::Bfloat => bytes == 2,
            Class::Time => bytes == 8,
            Class::Bytes => (1..=MAX_RECORD_BYTES).contains(&bytes),
        };
        let big_endian = class == Class::Bytes || (big_endian && bytes > 1);
        exists.then_some(Self {
            class,
            bytes,
            big_endian,
        })
    }

    /// The size of a value.
    pub fn bytes(self) -> usize {
        self.bytes
    }

    #[doc(hidden)]
    pub fn class(self) -> Class {
        self.class
    }

    /// Whether the most significant byte comes first.
    pub fn is_big_endian(self) -> bool {
        self.big_endian
    }

    /// The same in this byte order, if it has a choice.
    pub(super) fn with_big_endian(self, big_endian: bool) -> Self {
        Self::new(self.class, self.bytes, big_endian).unwrap_or(self)
    }

    /// The bits of infinity, if it is a float.
    pub(super) fn infinity(self) -> Option<u64> {
        match (self.class, self.bytes) {
            (Class::Bfloat, _) => Some(0x7f80),
            (Class::Float, 2) => Some(0x7c00),
            (Class::Float, 4) => Some(f32::INFINITY.to_bits().into()),
            (Class::Float, _) => Some(f64::INFINITY.to_bits()),
            _ => None,
        }
    }

    pub(super) fn is_float(self) -> bool {
        self.infinity().is_some()
    }

    /// The bits of a number of this type, as the highest of 128.
    #[inline(always)]
    pub(super) fn load_high(self, value: &[u8]) -> u128 {
        let (mut bytes, len) = ([0; 16], value.len());
        with_constant!(len in [4, 8] => bytes[..len].copy_from_slice(value));
        match self.big_endian {
            true => u128::from_be_bytes(bytes),
            false => u128::from_le_bytes(bytes) << (128 - 8 * len),
        }
    }

    /// Undoes [`Self::load_high`].
    #[inline(always)]
    pub(super) fn store_high(self, bits: u128, value: &mut [u8]) {
        let len = value.len();
        let bytes = match self.big_endian {
            true => bits.to_be_bytes(),
            false => (bits >> (128 - 8 * len)).to_le_bytes(),
        };
        with_constant!(len in [4, 8] => value.copy_from_slice(&bytes[..len]));
    }

    /// Numbers of the machine's sizes that order as a value does, with their offsets in it, most
    /// significant first: 7 bytes are 4, 2 and 1.
    pub(super) fn pieces(self) -> impl Iterator<Item = (usize, Self)> {
        let mut done = 0;
        std::iter::from_fn(move || {
            let bytes = 1 << (self.bytes - done).checked_ilog2()?;
            let (class, offset) = (
                if done == 0 {
                    self.class
                } else {
                    Class::Unsigned
                },
                if self.big_endian {
                    done
                } else {
                    self.bytes - done - bytes
                },
            );
            done += bytes;
            Some((offset, Self::new(class, bytes, self.big_endian)?))
        })
    }

    /// The name with its byte order in words: `i64, little-endian`.
    pub(super) fn describe(self) -> String {
        let name = self.stem();
        match self.big_endian {
            _ if self.class == Class::Bytes || self.bytes == 1 => name,
            true => format!("{name}, big-endian"),
            false => format!("{name}, little-endian"),
        }
    }

    fn stem(self) -> String {
        let bits = 8 * self.bytes;
        match self.class {
            Class::Unsigned => format!("u{bits}"),
            Class::Signed => format!("i{bits}"),
            Class::Float => format!("f{bits}"),
            Class::Bfloat => format!("bf{bits}"),
            Class::Time => format!("time{bits}"),
            Class::Bytes => format!("bytes{}", self.bytes),
        }
    }

    pub(super) fn parse(name: &str) -> Option<Self> {
        let (stem, big_endian) = match name.strip_suffix("be") {
            Some(stem) => (stem, true),
            None if name == "double" => ("f64", false),
            None => (name.trim_end_matches("le").trim_end_matches("_t"), false),
        };
        let (class, size) = PREFIXES
            .iter()
            .find_map(|&(prefix, class)| Some((class, stem.strip_prefix(prefix)?)))?;
        match (class, size.parse::<usize>().ok()?) {
            (Class::Bytes, bytes) => Self::new(class, bytes, true),
            (_, bits) if bits.is_multiple_of(8) => Self::new(class, bits / 8, big_endian),
            _ => None,
        }
    }

    /// numpy counts bytes where these names count bits.
    fn meant_by_numpy(name: &str) -> Option<Self> {
        let (letter, bytes) = name
            .trim_start_matches(['<', '>', '=', '|'])
            .split_at_checked(1)?;
        let bits = 8 * u32::from(bytes.parse::<u8>().ok()?);
        let suffix = if name.starts_with('>') { "be" } else { "" };
        Self::parse(&format!("{letter}{bits}{suffix}"))
    }
}

impl FromStr for Type {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let name = text.trim().to_ascii_lowercase();
        Self::parse(&name).ok_or_else(|| {
            let advice = match Self::meant_by_numpy(&name) {
                Some(meant) => format!("sizes are in bits: numpy's {text} is {meant}"),
                None => format!(
                    "the types are i8 i16 i24 ... i128, u8 u16 u24 ... u128, f16 bf16 f32 f64, \
                     big-endian as in u32be, and bytes1 to bytes{MAX_RECORD_BYTES}"
                ),
            };
            Error::usage(format!("there is no type '{text}'")).advise(advice)
        })
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let marked = self.big_endian && self.class != Class::Bytes;
        write!(f, "{}{}", self.stem(), if marked { "be" } else { "" })
    }
}
