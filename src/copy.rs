//! Copies of many short byte strings of one size, without a call to `memcpy` for each.

/// Copies `N` to `2 * N` bytes as two moves that may overlap.
#[inline(always)]
pub fn both_ends<const N: usize>(from: &[u8], to: &mut [u8]) {
    let last = from.len() - N;
    to[..N].copy_from_slice(&from[..N]);
    to[last..][..N].copy_from_slice(&from[last..]);
}

/// Runs `$body` with `$copy` bound to the quickest `fn(from, to)` for strings of `$size` bytes.
macro_rules! with_copier {
    ($size:expr, $copy:ident => $body:expr) => {
        with_copier!($size, $copy => $body;
            1 => 1, 2..4 => 2, 4..8 => 4, 8..=16 => 8,
            17..=32 => 16, 33..=64 => 32, 65..=128 => 64)
    };
    ($size:expr, $copy:ident => $body:expr; $($sizes:pat => $half:literal),*) => {
        match $size {
            $($sizes => {
                let $copy = $crate::copy::both_ends::<$half>;
                $body
            })*
            _ => {
                let $copy = |from: &[u8], to: &mut [u8]| to.copy_from_slice(from);
                $body
            }
        }
    };
}
pub(crate) use with_copier;

/// Runs `$body` with `$size` a constant if it is one of these, so that its loops are specialised.
macro_rules! with_constant {
    ($size:ident in [$($value:literal),*] => $body:expr) => {
        match $size {
            $($value => {
                let $size: usize = $value;
                $body
            })*
            _ => $body,
        }
    };
}
pub(crate) use with_constant;
