//! Blocks: the parser and every codec.

use bytes::Bytes;
use qmsort::internals::kernel;
use qmsort::internals::record::Shape;
use qmsort::internals::run::Parser;
use qmsort::internals::storage::checksum;

use super::Choices;

const MOST_ROWS: usize = 300;

/// Parses and decodes a block with forged bytes, row count and length, which arrives in pieces.
pub fn blocks(data: &[u8]) -> bool {
    let mut choices = Choices(data);
    let shape = shape(&mut choices);
    let rows = sorted_rows(shape, 1 + choices.below(MOST_ROWS), &mut choices);
    let piece_bytes = 1 + choices.below(200);
    let (mut packed, mut row_count) = (pack(shape, &rows), rows.len() / shape.row_bytes);
    let is_honest = !choices.are_left();
    while choices.are_left() {
        let at = choices.below(packed.len());
        match choices.below(8) {
            0 => row_count = choices.instead_of(row_count as u64) as usize,
            1 => packed.truncate(at + 1),
            2 => packed.insert(at, choices.byte()),
            _ => packed[at] = choices.byte(),
        }
    }

    let mut parser = Parser::new(shape, MOST_ROWS);
    let stored = seal(row_count, &packed);
    let mut pieces = stored.chunks(piece_bytes).map(Bytes::copy_from_slice);
    let block = pieces.find_map(|mut piece| parser.next(&mut piece).transpose());
    let block = block.expect("the whole block has arrived");
    let decoded = block.and_then(|block| {
        assert!(block.first_row().len() >= shape.key_bytes);
        let (rows, last) = (block.decode(shape)?, block.row_count() - 1);
        let trimmed = block.trim(shape, last / 2..last + 1)?.decode(shape)?;
        assert_eq!(trimmed, rows[last / 2 * shape.row_bytes..]);
        Ok(rows)
    });
    assert!(!is_honest || decoded.as_ref().is_ok_and(|decoded| *decoded == rows));
    assert_padding_hides_no_block(shape, &stored);
    decoded.is_ok()
}

/// The length of a block's padding is outside its checksum, and may be damaged to that of a block.
fn assert_padding_hides_no_block(shape: Shape, block: &[u8]) {
    let mut three = block.repeat(3);
    three[..2].copy_from_slice(&(block.len() as u16).to_le_bytes());
    let (mut parser, mut bytes) = (Parser::new(shape, MOST_ROWS), Bytes::from(three));
    assert!(parser.next(&mut bytes).is_err() || parser.next(&mut bytes).is_err());
}

pub(super) fn shape(choices: &mut Choices) -> Shape {
    let key_bytes = [1, 2, 4, 8, 3, 10, 16, 40][choices.below(8)];
    Shape {
        key_bytes,
        row_bytes: key_bytes + [0, 0, 0, 1, 4, 8, 8, 50][choices.below(8)],
    }
}

/// Rows whose bytes vary little or much, and that repeat or not, so that each codec is chosen.
pub(super) fn sorted_rows(shape: Shape, count: usize, choices: &mut Choices) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(choices.byte().into());
    let mask = |_| [0, 1, 0x0f, 0xff, 0xff][random.usize(..5)];
    let masks: Vec<u8> = (0..shape.row_bytes).map(mask).collect();
    let distinct = if random.bool() { 12 } else { count };
    let row = |_| masks.iter().map(|mask| mask & random.u8(..)).collect();
    let models: Vec<Vec<u8>> = (0..distinct).map(row).collect();
    let mut rows: Vec<_> = models.into_iter().cycle().take(count).collect();
    rows.sort_by(|a, b| shape.compare(a, b));
    rows.concat()
}

pub(super) fn pack(shape: Shape, rows: &[u8]) -> Vec<u8> {
    let words: Vec<u64> = bytemuck::pod_collect_to_vec(rows);
    let aligned = &bytemuck::cast_slice(&words)[..rows.len()];
    let mut packed = vec![0; kernel::packed_bound(rows.len())];
    let len = kernel::pack(shape, aligned, &mut packed);
    packed.truncate(len);
    packed
}

/// A block as it is stored, with no padding.
pub(super) fn seal(row_count: usize, packed: &[u8]) -> Vec<u8> {
    let (row_count, len) = (row_count as u16, packed.len() as u32);
    let checked = [&row_count.to_le_bytes()[..], &len.to_le_bytes(), packed].concat();
    [&[0, 0], &checksum(&checked).to_le_bytes()[..], &checked].concat()
}
