//! The loops that move one part of every record to its place in the row, or back.
//!
//! Each choice is made once for a column, so the loops hold only loads and stores of fixed size.

use std::hint::select_unpredictable;
use std::ops::{BitXor, Range};

use super::{Class, Field, Shape, Type};
use crate::copy::with_copier;
use crate::simd::{CHOSEN, dispatch};

/// A stretch of bytes that lies at the same place in every record, and in every row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Column {
    record_offset: usize,
    row_offset: usize,
    bytes: usize,
    descending: bool,
    /// `None` for bytes that keep their order.
    number: Option<Number>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Number {
    class: Class,
    big_endian_in_record: bool,
    big_endian_in_row: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Normalise,
    Restore,
}

/// The bytes from one record or row to the next.
#[derive(Clone, Copy)]
pub struct Strides {
    pub source: usize,
    pub target: usize,
}

impl Column {
    /// The columns of a row of `shape` that holds the key `fields` and then `payload`.
    pub fn plan(fields: &[Field], payload: &[Range<usize>], shape: Shape) -> Vec<Self> {
        let mut columns = Vec::new();
        let mut filled_bytes = 0;
        let mut push = |record_offset, bytes, descending, number| {
            let row_offset = match shape.is_word() {
                true => shape.row_bytes - filled_bytes - bytes,
                false => filled_bytes,
            };
            filled_bytes += bytes;
            columns.push(Self {
                record_offset,
                row_offset,
                bytes,
                descending,
                number,
            });
        };
        for field in fields {
            let Field { value_type, .. } = *field;
            let number = Number::of(value_type, shape);
            let mut rest = field.range();
            while !rest.is_empty() {
                // A string inside a word moves as big-endian numbers: 7 bytes as 4, 2 and 1.
                let bytes = match (value_type.class(), number) {
                    (Class::Bytes, Some(_)) => 1 << rest.len().ilog2(),
                    _ => value_type.bytes(),
                };
                push(rest.start, bytes, field.descending, number);
                rest.start += bytes;
            }
        }
        for range in payload {
            push(range.start, range.len(), false, None);
        }
        columns
    }

    /// Whether a copy of the whole record puts this column in its place.
    pub fn stays(&self) -> bool {
        self.record_offset == self.row_offset && self.number.is_none() && !self.descending
    }

    /// Moves the column of each item in `source` to the matching item in `target`.
    pub fn apply(&self, direction: Direction, source: &[u8], target: &mut [u8], strides: Strides) {
        let (source_offset, target_offset) = match direction {
            Direction::Normalise => (self.record_offset, self.row_offset),
            Direction::Restore => (self.row_offset, self.record_offset),
        };
        let pass = Pass {
            source,
            target,
            strides,
            source_offset,
            target_offset,
        };
        let Some(number) = self.number else {
            return match self.descending {
                true => pass.each(self.bytes, invert),
                false => with_copier!(self.bytes, copy => pass.each(self.bytes, copy)),
            };
        };
        match self.bytes {
            1 => number.convert::<u8>(pass, direction, self.descending),
            2 => number.convert::<u16>(pass, direction, self.descending),
            4 => number.convert::<u32>(pass, direction, self.descending),
            8 => number.convert::<u64>(pass, direction, self.descending),
            _ => number.convert::<u128>(pass, direction, self.descending),
        }
    }
}

impl Number {
    fn of(value_type: Type, shape: Shape) -> Option<Self> {
        (value_type.class() != Class::Bytes || shape.is_word()).then_some(Self {
            class: value_type.class(),
            big_endian_in_record: value_type.is_big_endian(),
            big_endian_in_row: !shape.is_word(),
        })
    }

    /// Maps values one to one onto unsigned integers of the wanted order, or back.
    fn convert<U: Unsigned>(self, pass: Pass, direction: Direction, descending: bool) {
        let flip = U::truncate(if descending { u128::MAX } else { 0 });
        let sign = 1 << (8 * size_of::<U>() - 1);
        let bias = U::truncate(match self.class {
            Class::Signed => sign,
            // One less than for a signed integer, so that NaT wraps round to the top.
            Class::Time => sign - 1,
            _ => 0,
        });
        let inward = [self.big_endian_in_record, self.big_endian_in_row];
        let outward = [self.big_endian_in_row, self.big_endian_in_record];
        match (direction, self.class == Class::Float && U::HAS_FLOAT) {
            (Direction::Normalise, true) => {
                pass.map(inward, move |bits: U| rank_float(bits) ^ flip)
            }
            (Direction::Restore, true) => pass.map(outward, move |key: U| unrank_float(key ^ flip)),
            (Direction::Normalise, false) => {
                pass.map(inward, move |bits: U| bits.plus(bias) ^ flip)
            }
            (Direction::Restore, false) => {
                pass.map(outward, move |key: U| (key ^ flip).minus(bias))
            }
        }
    }
}

/// Negative floats rank from 0, then the positive ones and their NaNs. That leaves the negative
/// NaNs, whose bits are the largest of all, just where they are.
#[inline(always)]
fn rank_float<U: Unsigned>(bits: U) -> U {
    let (negative, positive) = (U::NEGATIVE_INFINITY.minus(bits), bits.plus(U::RANK_OF_ZERO));
    let rank = select_unpredictable(bits >= U::SIGN, negative, positive);
    select_unpredictable(bits > U::NEGATIVE_INFINITY, bits, rank)
}

#[inline(always)]
fn unrank_float<U: Unsigned>(rank: U) -> U {
    let (negative, positive) = (
        U::NEGATIVE_INFINITY.minus(rank),
        rank.minus(U::RANK_OF_ZERO),
    );
    let bits = select_unpredictable(rank < U::RANK_OF_ZERO, negative, positive);
    select_unpredictable(rank > U::NEGATIVE_INFINITY, rank, bits)
}

/// One column's way through a tile.
struct Pass<'a> {
    source: &'a [u8],
    target: &'a mut [u8],
    strides: Strides,
    source_offset: usize,
    target_offset: usize,
}

impl Pass<'_> {
    #[inline(always)]
    fn each(self, bytes: usize, step: impl Fn(&[u8], &mut [u8])) {
        let sources = self.source.chunks_exact(self.strides.source);
        let targets = self.target.chunks_exact_mut(self.strides.target);
        for (source, target) in sources.zip(targets) {
            step(
                &source[self.source_offset..][..bytes],
                &mut target[self.target_offset..][..bytes],
            );
        }
    }

    /// Converts numbers; `big_endian` gives the byte order of the source and of the target.
    #[inline(always)]
    fn map<U: Unsigned>(self, big_endian: [bool; 2], convert: impl Fn(U) -> U + Copy) {
        match big_endian {
            [false, false] => self.map_swapped(convert),
            [false, true] => self.map_swapped(move |value: U| convert(value).swap()),
            [true, false] => self.map_swapped(move |value: U| convert(value.swap())),
            [true, true] => self.map_swapped(move |value: U| convert(value.swap()).swap()),
        }
    }

    #[inline(always)]
    fn map_swapped<U: Unsigned>(self, convert: impl Fn(U) -> U + Copy) {
        let bytes = size_of::<U>();
        if self.strides.source == bytes && self.strides.target == bytes {
            dispatch!(CHOSEN.1, _ => map_values(self.source, self.target, convert));
        } else {
            self.each(bytes, move |source, target| {
                convert(U::load(source)).store(target)
            });
        }
    }
}

#[inline(always)]
fn invert(source: &[u8], target: &mut [u8]) {
    for (source, target) in source.iter().zip(target) {
        *target = !source;
    }
}

/// Plain values. The loop vectorises because the stride is constant and `convert` owns its masks,
/// which no store can then change.
#[inline(always)]
fn map_values<U: Unsigned>(source: &[u8], target: &mut [u8], convert: impl Fn(U) -> U + Copy) {
    let targets = target.chunks_exact_mut(size_of::<U>());
    for (source, target) in source.chunks_exact(size_of::<U>()).zip(targets) {
        convert(U::load(source)).store(target);
    }
}

/// An unsigned integer that holds the bits of a value.
trait Unsigned: Copy + Ord + BitXor<Output = Self> {
    const SIGN: Self;
    /// Whether there is a float of this size, which the next two constants describe.
    const HAS_FLOAT: bool;
    const NEGATIVE_INFINITY: Self;
    const RANK_OF_ZERO: Self;

    fn truncate(value: u128) -> Self;
    fn load(little_endian: &[u8]) -> Self;
    fn store(self, little_endian: &mut [u8]);
    fn swap(self) -> Self;
    fn plus(self, other: Self) -> Self;
    fn minus(self, other: Self) -> Self;
}

macro_rules! unsigned {
    ($($name:ty: $infinity:expr),*) => {$(
        impl Unsigned for $name {
            const SIGN: Self = 1 << (Self::BITS - 1);
            const HAS_FLOAT: bool = $infinity != 0;
            const NEGATIVE_INFINITY: Self = Self::SIGN | $infinity;
            const RANK_OF_ZERO: Self = $infinity + 1;

            #[inline(always)]
            fn truncate(value: u128) -> Self {
                value as Self
            }
            #[inline(always)]
            fn load(little_endian: &[u8]) -> Self {
                Self::from_le_bytes(little_endian.try_into().expect("one value"))
            }
            #[inline(always)]
            fn store(self, little_endian: &mut [u8]) {
                little_endian.copy_from_slice(&self.to_le_bytes());
            }
            #[inline(always)]
            fn swap(self) -> Self {
                self.swap_bytes()
            }
            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                self.wrapping_add(other)
            }
            #[inline(always)]
            fn minus(self, other: Self) -> Self {
                self.wrapping_sub(other)
            }
        }
    )*};
}

unsigned!(u8: 0, u16: 0x7c00, u32: f32::INFINITY.to_bits(), u64: f64::INFINITY.to_bits(), u128: 0);
