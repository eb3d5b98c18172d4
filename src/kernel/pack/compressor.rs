//! zstd, and the cheap probes that say where it is worth its time.

use std::cell::RefCell;

use zstd::zstd_safe::{CCtx, DCtx};

use super::Malformed;

/// The fastest level that still entropy-codes literals, which is most of the gain on text.
const LEVEL: i32 = 1;

/// Neighbouring pairs that [`repeats`] looks at.
pub const PAIRS: usize = 32;

thread_local! {
    static COMPRESSOR: RefCell<CCtx<'static>> = RefCell::new(CCtx::create());
    static DECOMPRESSOR: RefCell<DCtx<'static>> = RefCell::new(DCtx::create());
}

/// Writes a frame to `room` and returns its length, or `None` if it does not fit.
pub fn compress(bytes: &[u8], room: &mut [u8]) -> Option<usize> {
    COMPRESSOR.with_borrow_mut(|context| context.compress(room, bytes, LEVEL).ok())
}

/// Fills `bytes` exactly from `frame`.
pub fn decompress(frame: &[u8], bytes: &mut [u8]) -> Result<(), Malformed> {
    let written = DECOMPRESSOR.with_borrow_mut(|context| context.decompress(bytes, frame));
    if written == Ok(bytes.len()) {
        Ok(())
    } else {
        Err(Malformed)
    }
}

/// How many of [`PAIRS`] items of `size` bytes, spread over `items`, equal the next.
#[inline]
pub fn repeats(items: &[u8], size: usize) -> usize {
    let pair_count = (items.len() / size).saturating_sub(1);
    let is_repeat = |&pair: &usize| {
        let (first, rest) = items[pair * pair_count / PAIRS * size..].split_at(size);
        rest.starts_with(first)
    };
    if pair_count == 0 {
        0
    } else {
        (0..PAIRS).filter(is_repeat).count()
    }
}

/// Whether `bytes` are skewed enough to shrink by about half; less does not repay zstd's time.
/// Two bytes of prose or hexadecimal are equal about once in 16, and of base64 once in 64.
pub fn are_skewed(bytes: &[u8]) -> bool {
    const STRETCHES: usize = 8;
    const STRETCH_BYTES: usize = 32;
    const SAMPLE_BYTES: usize = STRETCHES * STRETCH_BYTES;
    if bytes.len() < SAMPLE_BYTES {
        return false;
    }
    let mut counts = [0_u16; 256];
    let mut equal_pairs = 0;
    for stretch in bytes.chunks_exact(bytes.len() / STRETCHES).take(STRETCHES) {
        for &byte in &stretch[..STRETCH_BYTES] {
            equal_pairs += usize::from(counts[usize::from(byte)]);
            counts[usize::from(byte)] += 1;
        }
    }
    equal_pairs > SAMPLE_BYTES * SAMPLE_BYTES / 2 / 28
}
