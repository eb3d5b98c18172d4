//! One column's way through a tile of records or rows.

use super::unsigned::Unsigned;
use crate::copy::with_constant;
use crate::simd::{CHOSEN, dispatch};

/// The bytes from one record or row to the next.
#[derive(Clone, Copy)]
pub struct Strides {
    pub source: usize,
    pub target: usize,
}

/// A stretch of `bytes` in each item of `source`, and its place in each item of `target`.
pub struct Pass<'a> {
    pub source: &'a [u8],
    pub target: &'a mut [u8],
    pub strides: Strides,
    pub source_offset: usize,
    pub target_offset: usize,
    pub bytes: usize,
}

impl Pass<'_> {
    #[inline(always)]
    pub fn each(self, step: impl Fn(&[u8], &mut [u8])) {
        let sources = self.source.chunks_exact(self.strides.source);
        let targets = self.target.chunks_exact_mut(self.strides.target);
        for (source, target) in sources.zip(targets) {
            step(
                &source[self.source_offset..][..self.bytes],
                &mut target[self.target_offset..][..self.bytes],
            );
        }
    }

    /// Converts numbers; `big_endian` gives the byte order of the source and of the target.
    #[inline(always)]
    pub fn map<U: Unsigned>(self, big_endian: [bool; 2], convert: impl Fn(U) -> U + Copy) {
        match big_endian {
            [false, false] => self.update(move |value: U, _| convert(value)),
            [false, true] => self.update(move |value: U, _| convert(value).swap()),
            [true, false] => self.update(move |value: U, _| convert(value.swap())),
            [true, true] => self.update(move |value: U, _| convert(value.swap()).swap()),
        }
    }

    /// Replaces each number of the target with what `combine` makes of the source's and of it.
    #[inline(always)]
    pub fn update<U: Unsigned>(self, combine: impl Fn(U, U) -> U + Copy) {
        let bytes = size_of::<U>();
        if [self.strides.source, self.strides.target] == [self.bytes; 2] {
            dispatch!(CHOSEN.1, _ => update_values(self.source, self.target, combine));
        } else if self.bytes == bytes {
            Pass { bytes, ..self }.each(move |source, target| {
                combine(U::load(source), U::load(target)).store(target)
            });
        } else {
            self.each(move |source, target| update_values(source, target, combine));
        }
    }

    /// Makes a `U` of each item of the source, which is an integer of `N` bytes.
    #[inline(always)]
    pub fn widen<const N: usize, U: Unsigned>(self, big_endian: [bool; 2], flip: u64) {
        let widen = move |bytes: [u8; 8], target: &mut [u8]| {
            let value = u64::from_le_bytes(bytes) & u64::MAX >> (64 - 8 * N);
            let key = U::truncate((swap_if::<N>(big_endian[0], value) ^ flip).into());
            let key = if big_endian[1] { key.swap() } else { key };
            key.store(&mut target[..size_of::<U>()]);
        };
        // One load of 8 bytes beats two or three of fewer. The last items have too few after them.
        let (loads, stride) = (self.source.array_windows().step_by(N), self.strides.target);
        let (most, last) = self.target.split_at_mut(loads.len() * stride);
        let rest = self.source[loads.len() * N..].as_chunks::<N>().0.iter();
        with_constant!(stride in [4, 8] => {
            (loads.zip(most.chunks_exact_mut(stride))).for_each(|(&bytes, row)| widen(bytes, row))
        });
        for (source, target) in rest.zip(last.chunks_exact_mut(stride)) {
            let mut bytes = [0; 8];
            bytes[..N].copy_from_slice(source);
            widen(bytes, target);
        }
    }

    /// Undoes [`Self::widen`].
    #[inline(always)]
    pub fn narrow<const N: usize, U: Unsigned>(self, big_endian: [bool; 2], flip: u64) {
        let narrow = move |source: &[u8], target: &mut [u8]| {
            let key = U::load(&source[..size_of::<U>()]);
            let mut bytes = [0; 8];
            if big_endian[0] { key.swap() } else { key }.store(&mut bytes[..size_of::<U>()]);
            let value = swap_if::<N>(big_endian[1], u64::from_le_bytes(bytes) ^ flip);
            target[..N].copy_from_slice(&value.to_le_bytes()[..N]);
        };
        let Strides { source, target } = self.strides;
        if (source, target) != (size_of::<U>(), N) {
            let bytes = self.source.chunks_exact(source);
            return (bytes.zip(self.target.chunks_exact_mut(target)))
                .for_each(|it| narrow(it.0, it.1));
        }
        let sources = self.source.chunks_exact(size_of::<U>());
        (sources.zip(self.target.as_chunks_mut::<N>().0)).for_each(|it| narrow(it.0, it.1));
    }
}

/// Reverses the low `N` bytes.
#[inline(always)]
fn swap_if<const N: usize>(swaps: bool, value: u64) -> u64 {
    match swaps {
        true => value.swap_bytes() >> (64 - 8 * N),
        false => value,
    }
}

/// Values side by side. The loop vectorises because the stride is constant and `combine` owns its
/// masks, which no store can then change.
#[inline(always)]
fn update_values<U: Unsigned>(
    source: &[u8],
    target: &mut [u8],
    combine: impl Fn(U, U) -> U + Copy,
) {
    let targets = target.chunks_exact_mut(size_of::<U>());
    for (source, target) in source.chunks_exact(size_of::<U>()).zip(targets) {
        combine(U::load(source), U::load(target)).store(target);
    }
}
