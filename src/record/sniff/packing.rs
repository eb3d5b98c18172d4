//! The archives that are unpacked as they are read.
//!
//! Honest data may start with any bytes, so a magic number counts only if the fields after it are
//! valid too.

use std::path::Path;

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
    // pzstd starts with a frame that decoders skip.
    let frame = match head.split_at_checked(12) {
        Some((skipped, frame)) if skipped.starts_with(b"\x50\x2a\x4d\x18\x04\0\0\0") => frame,
        _ => head,
    };
    let [0x28, 0xb5, 0x2f, 0xfd, flags, ref rest @ ..] = *frame else {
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
