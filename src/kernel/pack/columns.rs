//! Packs rows that are not words as up to three columns: head, middle and tail.

use std::cell::RefCell;
use std::ops::Range;

use fearless_simd::{Level, Simd};

use super::bits::{Base, Column, GROUP};
use super::compressor::{self, Method};
use super::{Codec, Malformed};
use crate::copy::with_copier;
use crate::record::Shape;
use crate::simd::dispatch;

thread_local! {
    /// The middles of one block, end to end, on their way to or from zstd.
    static MIDDLES: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

/// Where the columns are in a row.
#[derive(Clone, Copy, PartialEq)]
pub struct Layout {
    row_bytes: usize,
    head_bytes: usize,
    has_tail: bool,
}

impl Layout {
    /// The commonest: a 64-bit key, and a value, count or position. As a constant it is vectorised.
    const PAIR: Self = Self {
        row_bytes: 16,
        head_bytes: 8,
        has_tail: true,
    };

    pub fn of(shape: Shape) -> Self {
        let head_bytes = shape.key_bytes.min(8);
        Self {
            row_bytes: shape.row_bytes,
            head_bytes,
            has_tail: shape.row_bytes >= head_bytes + 8,
        }
    }

    fn middle(self) -> Range<usize> {
        self.head_bytes..self.row_bytes - if self.has_tail { 8 } else { 0 }
    }

    #[inline(always)]
    fn head(self, row: &[u8]) -> u64 {
        match row.first_chunk() {
            Some(&bytes) => u64::from_be_bytes(bytes) >> (64 - 8 * self.head_bytes),
            None => row[..self.head_bytes]
                .iter()
                .fold(0, |head, &byte| head << 8 | u64::from(byte)),
        }
    }

    /// May overwrite the bytes after the head, so comes before the other columns.
    #[inline(always)]
    fn set_head(self, row: &mut [u8], head: u64) {
        let bytes = (head << (64 - 8 * self.head_bytes)).to_be_bytes();
        match row.first_chunk_mut() {
            Some(place) => *place = bytes,
            None => row
                .iter_mut()
                .zip(bytes)
                .for_each(|(place, byte)| *place = byte),
        }
    }

    /// Packs the `rows` that follow `first`. `None` if they do not fit `room`.
    pub fn pack(
        self,
        level: Level,
        first: &[u8],
        rows: &[u8],
        room: &mut [u8],
    ) -> Option<(Codec, usize)> {
        let mut rest = &mut *room;
        dispatch!(level, simd => match self {
            Self::PAIR => Self::PAIR.pack_numbers(simd, first, rows, &mut rest),
            _ => self.pack_numbers(simd, first, rows, &mut rest),
        })?;
        let (codec, middles_len) = self.pack_middles(rows, rest)?;
        let unused = rest.len() - middles_len;
        Some((codec, room.len() - unused))
    }

    #[inline(always)]
    fn pack_numbers<S: Simd>(
        self,
        simd: S,
        first: &[u8],
        rows: &[u8],
        room: &mut &mut [u8],
    ) -> Option<()> {
        let mut heads = Column::new(simd, self.head(first), Base::Previous);
        let [mut head_room, mut tail_room] = [[0; GROUP]; 2];
        for rows in rows.chunks(GROUP * self.row_bytes) {
            let count = rows.len() / self.row_bytes;
            let numbers = head_room.iter_mut().zip(&mut tail_room);
            for ((head, tail), row) in numbers.zip(rows.chunks_exact(self.row_bytes)) {
                *head = self.head(row);
                *tail = row.last_chunk().map_or(0, |&tail| u64::from_le_bytes(tail));
            }
            heads.pack(pad::<S>(&mut head_room, count), room)?;
            if self.has_tail {
                let tails = pad::<S>(&mut tail_room, count);
                let least = tails.iter().fold(u64::MAX, |least, &tail| least.min(tail));
                room.split_off_mut(..8)?
                    .copy_from_slice(&least.to_le_bytes());
                Column::new(simd, least, Base::Fixed).pack(tails, room)?;
            }
        }
        Some(())
    }

    /// `None` also if the middles would be copied for a gain of under a 32nd.
    fn pack_middles(self, rows: &[u8], room: &mut [u8]) -> Option<(Codec, usize)> {
        let size = self.middle().len();
        let len = rows.len() / self.row_bytes * size;
        if len == 0 {
            return Some((Codec::Bits, 0));
        }
        let method = Method::for_items(rows, self.row_bytes, self.middle());
        if method.is_none() && room.len() < len + rows.len() / 32 {
            return None;
        }
        let place = room.get_mut(..len)?;
        let rows = rows.chunks_exact(self.row_bytes);
        with_copier!(size, copy => {
            for (row, place) in rows.zip(place.chunks_exact_mut(size)) {
                copy(&row[self.middle()], place);
            }
        });
        let Some(method) = method else {
            return Some((Codec::Bits, len));
        };
        MIDDLES.with_borrow_mut(|middles| {
            middles.clear();
            middles.extend_from_slice(place);
            let compressed = compressor::compress(method, middles, place);
            compressed.map(|len| (Codec::Zstd, len)).or_else(|| {
                place.copy_from_slice(middles);
                Some((Codec::Bits, len))
            })
        })
    }

    /// Undoes [`Self::pack`].
    pub fn unpack(
        self,
        level: Level,
        codec: Codec,
        first: &[u8],
        mut packed: &[u8],
        rows: &mut [u8],
    ) -> Result<(), Malformed> {
        dispatch!(level, simd => match self {
            Self::PAIR => Self::PAIR.unpack_numbers(simd, first, &mut packed, rows),
            _ => self.unpack_numbers(simd, first, &mut packed, rows),
        })?;
        let len = rows.len() / self.row_bytes * self.middle().len();
        if codec == Codec::Zstd {
            MIDDLES.with_borrow_mut(|middles| {
                middles.resize(len, 0);
                compressor::decompress(packed, middles).map(|()| self.set_middles(middles, rows))
            })
        } else if packed.len() == len {
            self.set_middles(packed, rows);
            Ok(())
        } else {
            Err(Malformed)
        }
    }

    #[inline(always)]
    fn unpack_numbers<S: Simd>(
        self,
        simd: S,
        first: &[u8],
        packed: &mut &[u8],
        rows: &mut [u8],
    ) -> Result<(), Malformed> {
        let mut heads = Column::new(simd, self.head(first), Base::Previous);
        let [mut head_room, mut tail_room] = [[0; GROUP]; 2];
        for rows in rows.chunks_mut(GROUP * self.row_bytes) {
            let len = Column::<S, u64>::padded_len(rows.len() / self.row_bytes);
            heads.unpack(packed, &mut head_room[..len])?;
            if self.has_tail {
                let (&least, rest) = packed.split_first_chunk().ok_or(Malformed)?;
                *packed = rest;
                Column::new(simd, u64::from_le_bytes(least), Base::Fixed)
                    .unpack(packed, &mut tail_room[..len])?;
            }
            let numbers = head_room.iter().zip(&tail_room);
            for (row, (&head, tail)) in rows.chunks_exact_mut(self.row_bytes).zip(numbers) {
                self.set_head(row, head);
                if self.has_tail {
                    row[self.row_bytes - 8..].copy_from_slice(&tail.to_le_bytes());
                }
            }
        }
        Ok(())
    }

    fn set_middles(self, middles: &[u8], rows: &mut [u8]) {
        let size = self.middle().len();
        if size > 0 {
            let rows = rows.chunks_exact_mut(self.row_bytes);
            with_copier!(size, copy => {
                for (middle, row) in middles.chunks_exact(size).zip(rows) {
                    copy(middle, &mut row[self.middle()]);
                }
            });
        }
    }
}

/// The first `count` numbers, with the last repeated up to a whole vector.
#[inline(always)]
fn pad<S: Simd>(numbers: &mut [u64; GROUP], count: usize) -> &[u64] {
    let (last, len) = (numbers[count - 1], Column::<S, u64>::padded_len(count));
    numbers[count..len].fill(last);
    &numbers[..len]
}
