//! The archives that are unpacked as they are read.
//!
//! Honest data may start with any bytes, so a magic number counts only if the fields after it are
//! valid too.

use std::path::Path;

use crate::error::{Error, Result};
use crate::record::Format;

/// How an archive is compressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Packing {
    Gzip,
    Zstd,
}

impl Packing {
    /// So much of a file's start tells.
    pub const HEAD_BYTES: usize = 64;

    pub(super) fn of(head: &[u8]) -> Option<Self> {
        (is_gzip(head).then_some(Self::Gzip)).or(is_zstd(head).then_some(Self::Zstd))
    }

    /// The name of what `path` unpacks to, as `ids.u32` for `ids.u32.zst`.
    pub fn inner_name(path: &Path) -> &Path {
        let is_packed = matches!(path.extension(), Some(end) if end == "zst" || end == "gz");
        path.file_stem()
            .filter(|_| is_packed)
            .map_or(path, Path::new)
    }
}

impl Format {
    /// How an input that starts with `head` is to be unpacked. `--skip 0` takes any bytes as they are.
    pub(crate) fn packing(&self, head: &[u8]) -> Option<Packing> {
        Packing::of(head).filter(|_| self.raw_offset() != Some(0))
    }

    /// Refuses a file that is named as an archive, and whose `head` is not that of one.
    pub(crate) fn check_packed_name(&self, path: &Path, head: &[u8]) -> Result<()> {
        let is_named = Packing::inner_name(path) != path && self.raw_offset() != Some(0);
        (!is_named || Packing::of(head).is_some()).ok_or_else(|| {
            let cause = format!(
                "{} is named as an archive, but is cut short, damaged or none",
                path.display()
            );
            Error::failed(cause)
                .advise("copy or compress it again; if it is not compressed, rename it")
        })
    }
}

/// RFC 1952: deflate, no reserved flag, a time, a known level and system, and room for the trailer.
fn is_gzip(head: &[u8]) -> bool {
    head.len() >= 20
        && matches!(head, [0x1f, 0x8b, 8, 0..32, _, _, _, _, 0 | 2 | 4, 0..=19 | 255, ..])
        // All zeros would be a stored block whose two lengths disagree: 559903 among small numbers.
        && (head[3] != 0 || head[10] & 6 != 0 || head[11..13] != head[13..15])
}

/// RFC 8878: a frame's header, then a block of a known type and at most 128 KiB.
fn is_zstd(head: &[u8]) -> bool {
    const MOST_START_BYTES: usize = 21;
    // pzstd, for one, starts with a frame that decoders skip.
    if let [0x50..=0x5f, 0x2a, 0x4d, 0x18, a, b, c, d, ref rest @ ..] = *head {
        let frame = rest.get(u32::from_le_bytes([a, b, c, d]) as usize..);
        return match frame
            .filter(|it| it.len() >= MOST_START_BYTES || head.len() < Packing::HEAD_BYTES)
        {
            Some(frame) => is_zstd(frame),
            None => head.len() >= Packing::HEAD_BYTES && [c, d] == [0; 2],
        };
    }
    let [0x28, 0xb5, 0x2f, 0xfd, flags, ref rest @ ..] = *head else {
        return false;
    };
    let dictionary_bytes = [0, 1, 2, 4][usize::from(flags & 3)];
    let size_bytes = [0, 2, 4, 8][usize::from(flags >> 6)];
    let window_bytes = usize::from(flags & 0x20 == 0 || size_bytes == 0);
    let Some(&[a, b, c, ..]) = rest.get(window_bytes + dictionary_bytes + size_bytes..) else {
        return false;
    };
    let block = u32::from_le_bytes([a, b, c, 0]);
    flags & 0x18 == 0 && block != 0 && block & 6 != 6 && block >> 3 <= 128 << 10
}
