//! Finds where rows that should be sorted are not.

use bytemuck::cast_slice;

use crate::copy::with_constant;
use crate::record::Shape;
use crate::simd::{CHOSEN, dispatch};

/// The first of `rows` whose key is less than the one before.
pub fn first_fall(shape: Shape, rows: &[u8]) -> Option<usize> {
    let Shape {
        key_bytes,
        row_bytes,
    } = shape;
    let found = match row_bytes {
        _ if !shape.is_word() => with_constant!(key_bytes in [4, 8, 16] => {
            let (shape, rows) = (Shape { key_bytes, row_bytes }, rows.chunks_exact(row_bytes));
            let rises = |a, b| shape.prefix(a) < shape.prefix(b) || shape.compare(a, b).is_le();
            rows.clone().zip(rows.skip(1)).position(|(a, b)| !rises(a, b))
        }),
        1 => among_words(rows),
        2 => among_words::<u16>(cast_slice(rows)),
        4 => among_words::<u32>(cast_slice(rows)),
        _ => among_words::<u64>(cast_slice(rows)),
    };
    found.map(|before| before + 1)
}

fn among_words<W: Copy + Ord>(words: &[W]) -> Option<usize> {
    let (count, mut falls) = (words.len(), words.array_windows().map(|[a, b]| a > b));
    // A fold, with no early exit, is what the compiler vectorises.
    let pairs = words.iter().zip(&words[count.min(1)..]);
    let any = dispatch!(CHOSEN.1, _ => pairs.clone().fold(false, |any, (a, b)| any | (a > b)));
    any.then(|| falls.position(|falls| falls))?
}
