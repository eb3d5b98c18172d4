//! The numbers in a row that are summed over its key: its count, and the fields of `--sum`.
//!
//! A sum of signed numbers may leave its field's range and come back, and whether it does depends on
//! the order of adding. So it wraps, and the row counts the *carries*: it fits if they end at zero.

use std::ops::Range;

use super::Type;

/// The size of a count of carries, which is a little-endian `i64`.
pub const CARRY_BYTES: usize = 8;

/// An integer in a row, as its record has it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Total {
    pub offset: usize,
    pub value_type: Type,
    /// Where its carries are counted, if it is signed.
    pub carries: Option<usize>,
}

impl Total {
    /// The count that ends a row of `row_bytes`.
    pub fn count(row_bytes: usize) -> Self {
        Self {
            offset: row_bytes - Type::COUNT.bytes(),
            value_type: Type::COUNT,
            carries: None,
        }
    }

    /// Adds that of `row` to that of `sum`. False if it can never fit again.
    #[inline(always)]
    pub fn add(self, sum: &mut [u8], row: &[u8]) -> bool {
        let (a, b) = (self.load(sum), self.load(row));
        self.value_type
            .store_high(a.wrapping_add(b), &mut sum[self.range()]);
        let Some(at) = self.carries else {
            return a.checked_add(b).is_some();
        };
        let (a, b) = (a.cast_signed(), b.cast_signed());
        let carry = i64::from(a.checked_add(b).is_none()) * b.signum() as i64;
        let carries = self.carried(sum) + self.carried(row) + carry;
        sum[at..][..CARRY_BYTES].copy_from_slice(&carries.to_le_bytes());
        true
    }

    /// Whether the field of `row` holds its true total.
    #[inline(always)]
    pub fn fits(self, row: &[u8]) -> bool {
        self.carried(row) == 0
    }

    /// Whether that of `row` is at least `least`.
    #[inline(always)]
    pub fn reaches(self, row: &[u8], least: u64) -> bool {
        let high = self.load(row);
        let is_negative = self.carries.is_some() && high.cast_signed() < 0;
        !is_negative && high >> (128 - 8 * self.value_type.bytes()) >= least.into()
    }

    fn range(self) -> Range<usize> {
        self.offset..self.offset + self.value_type.bytes()
    }

    /// In the high bits, a number of any width overflows just when the machine's does.
    #[inline(always)]
    fn load(self, row: &[u8]) -> u128 {
        self.value_type.load_high(&row[self.range()])
    }

    #[inline(always)]
    fn carried(self, row: &[u8]) -> i64 {
        let count = self.carries.and_then(|at| row[at..].first_chunk());
        count.map_or(0, |&count| i64::from_le_bytes(count))
    }
}
