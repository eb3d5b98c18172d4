//! The right answer, by the standard library's sort. It shares nothing with the product.

/// `bytes`, read as values of a type such as `i32` or `f64be`, in order.
pub fn sorted(bytes: &[u8], name: &str, reverse: bool) -> Vec<u8> {
    let bits: u32 = name[1..].trim_end_matches("be").parse().unwrap();
    let rank = |value: &&[u8]| {
        let push = |number: u128, &byte: &u8| number << 8 | u128::from(byte);
        let raw = if name.ends_with("be") {
            value.iter().fold(0, push)
        } else {
            value.iter().rfold(0, push)
        };
        match &name[..1] {
            "u" => (0, raw),
            "i" => ((raw << (128 - bits)) as i128, 0),
            _ => float_rank(
                if bits == 32 {
                    f32::from_bits(raw as u32).into()
                } else {
                    f64::from_bits(raw as u64)
                },
                raw,
            ),
        }
    };
    let mut values: Vec<&[u8]> = bytes.chunks(bits as usize / 8).collect();
    values.sort_by_cached_key(rank);
    if reverse {
        values.reverse();
    }
    values.concat()
}

/// Numbers by sign and magnitude, -0.0 before 0.0; then the NaNs, by their `raw` bits.
fn float_rank(value: f64, raw: u128) -> (i128, u128) {
    let magnitude = i128::from(value.abs().to_bits());
    match value {
        _ if value.is_nan() => (i128::MAX, raw),
        _ if value.is_sign_negative() => (-1 - magnitude, 0),
        _ => (magnitude, 0),
    }
}

/// `bytes`, read as little-endian `u64`s, in order. It is quick, for large files.
pub fn sorted_u64(bytes: &[u8]) -> Vec<u8> {
    let mut values: Vec<u64> = bytes
        .as_chunks()
        .0
        .iter()
        .map(|&value| u64::from_le_bytes(value))
        .collect();
    values.sort_unstable();
    values.into_iter().flat_map(u64::to_le_bytes).collect()
}
