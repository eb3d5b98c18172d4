//! zstd, and the cheap probes that say where it is worth its time.

use std::cell::RefCell;
use std::ops::Range;

use zstd::zstd_safe::{CCtx, CParameter, DCtx, ParamSwitch, ResetDirective};

use super::Malformed;

/// Which half of zstd to use. Together they manage only 200 to 300 MB/s on text, which is slower
/// than most disks; apart, each keeps near 1 GB/s or above on the bytes that it is chosen for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Method {
    /// Matches alone, for long repeats.
    Matches,
    /// Huffman codes alone, for skewed bytes. They halve text.
    Huffman,
}

impl Method {
    /// The method that repays its time on a `part` of `items` of `size` bytes, if either does.
    pub fn for_items(items: &[u8], size: usize, part: Range<usize>) -> Option<Self> {
        if repeats(items, size, part.clone()) >= PAIRS / 2 {
            return Some(Self::Matches);
        }
        let sample = sample(items, size, part)?;
        if is_mostly_padding(&sample) {
            Some(Self::Matches)
        } else {
            is_skewed(&sample).then_some(Self::Huffman)
        }
    }

    /// A negative level is about the number of bytes skipped between searches for a match.
    fn parameters(self) -> [CParameter; 2] {
        let (level, huffman) = match self {
            Self::Matches => (-5, ParamSwitch::Disable),
            Self::Huffman => (-2000, ParamSwitch::Enable),
        };
        [
            CParameter::CompressionLevel(level),
            CParameter::LiteralCompressionMode(huffman),
        ]
    }
}

/// Neighbouring pairs that [`repeats`] looks at.
pub const PAIRS: usize = 32;

/// Stretches of bytes, spread over a block.
type Sample = [[u8; 32]; 8];

thread_local! {
    static COMPRESSOR: RefCell<CCtx<'static>> = RefCell::new(CCtx::create());
    static DECOMPRESSOR: RefCell<DCtx<'static>> = RefCell::new(DCtx::create());
}

/// Writes a frame to `room` and returns its length, or `None` if it does not fit.
pub fn compress(method: Method, bytes: &[u8], room: &mut [u8]) -> Option<usize> {
    COMPRESSOR.with_borrow_mut(|context| {
        // A frame that did not fit leaves the context in the middle of it.
        context.reset(ResetDirective::SessionOnly).ok()?;
        for parameter in method.parameters() {
            context.set_parameter(parameter).ok()?;
        }
        context.compress2(room, bytes).ok()
    })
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

/// How many of [`PAIRS`] items of `size` bytes, spread over `items`, have the next one's `part`.
#[inline]
pub fn repeats(items: &[u8], size: usize, part: Range<usize>) -> usize {
    let pair_count = (items.len() / size).saturating_sub(1);
    let is_repeat = |&pair: &usize| {
        let (first, rest) = items[pair * pair_count / PAIRS * size..].split_at(size);
        first[part.clone()] == rest[part.clone()]
    };
    if pair_count == 0 {
        0
    } else {
        (0..PAIRS).filter(is_repeat).count()
    }
}

/// `None` if there are too few bytes to be worth a frame.
fn sample(items: &[u8], size: usize, part: Range<usize>) -> Option<Sample> {
    let mut sample = Sample::default();
    let spacing = items.len() / size * part.len() / sample.len();
    if spacing < sample[0].len() {
        return None;
    }
    for (index, stretch) in sample.iter_mut().enumerate() {
        let (mut at, mut rest) = (index * spacing, &mut stretch[..]);
        while !rest.is_empty() {
            let bytes = &items[at / part.len() * size..][part.clone()][at % part.len()..];
            let len = bytes.len().min(rest.len());
            rest[..len].copy_from_slice(&bytes[..len]);
            (at, rest) = (at + len, &mut rest[len..]);
        }
    }
    Some(sample)
}

/// Whether half of the sample is runs of one byte, as in fields that are wider than their values.
fn is_mostly_padding(sample: &Sample) -> bool {
    let (words, _) = sample.as_flattened().as_chunks::<8>();
    let runs = words.iter().filter(|&word| *word == [word[0]; 8]);
    runs.count() >= words.len() / 2
}

/// Whether the bytes would shrink by about half; less does not repay the time. Two bytes of prose
/// or hexadecimal are equal about once in 16, and of base64 once in 64.
fn is_skewed(sample: &Sample) -> bool {
    let bytes = sample.as_flattened();
    let mut counts = [0_u16; 256];
    let mut equal_pairs = 0;
    for &byte in bytes {
        equal_pairs += usize::from(counts[usize::from(byte)]);
        counts[usize::from(byte)] += 1;
    }
    equal_pairs > bytes.len() * bytes.len() / 2 / 28
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_method_is_chosen_where_it_shrinks() {
        const SIZE: usize = 82;
        let mut random = fastrand::Rng::with_seed(1);
        let noise: Vec<_> = (0..160 * SIZE).map(|_| random.u8(..)).collect();
        assert_eq!(Method::for_items(&noise, SIZE, 0..SIZE), None);

        let text = noise.iter().map(|byte| b'a' + byte % 16).collect();
        let pad = |item: &[u8]| [&item[..10], &[b' '; SIZE - 10]].concat();
        let padded = noise.chunks(SIZE).flat_map(pad).collect();
        for (items, method, share) in [
            (text, Method::Huffman, 0.52),
            (padded, Method::Matches, 0.25),
            (noise[..SIZE].repeat(160), Method::Matches, 0.05),
        ] {
            assert_eq!(Method::for_items(&items, SIZE, 0..SIZE), Some(method));
            assert_eq!(compress(method, &noise, &mut [0; 100]), None);
            let (mut frame, mut bytes) = (noise.clone(), noise.clone());
            let len = compress(method, &items, &mut frame).unwrap();
            assert!(
                (len as f64) < share * items.len() as f64,
                "{method:?}: {len}"
            );
            assert_eq!(decompress(&frame[..len], &mut bytes), Ok(()));
            assert!(bytes == items);
        }
    }
}
