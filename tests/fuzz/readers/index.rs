//! Indexes: every search of the reader.

use std::ops::Range;

use qmsort::Result;
use qmsort::internals::record::Shape;
use qmsort::internals::run::{Attempt, Entry, FileId, Files, Pivot, Reader, Slice, Tie};

use super::blocks::{pack, seal, shape, sorted_rows};
use super::{Choices, DISK, temporary_folder};

const BLOCK_ROWS: usize = 4;
const FIRST_POSITION: u64 = 1000;
const FILE: FileId = FileId {
    attempt: Attempt {
        number: 0,
        launch: 0,
    },
    rank: 0,
    serial: 0,
};

/// Searches a slice whose index has forged entries. Whatever is found must lie in the slice.
pub fn index(data: &[u8]) -> bool {
    let mut choices = Choices(data);
    let shape = shape(&mut choices);
    let rows = sorted_rows(shape, 1 + choices.below(60), &mut choices);
    let (mut stored, mut entries) = blocks_and_entries(shape, &rows);
    let slice = Slice {
        run: 1,
        positions: FIRST_POSITION..FIRST_POSITION + (rows.len() / shape.row_bytes) as u64,
        file: FILE,
        blocks: 0..stored.len() as u64,
        block_count: entries.len() as u64 - 1,
    };
    let is_honest = !choices.are_left();
    while choices.are_left() {
        let entry = &mut entries[choices.below(slice.block_count as usize + 1)];
        match choices.below(3) {
            0 => entry.rows_before = choices.instead_of(entry.rows_before),
            1 => entry.offset = choices.instead_of(entry.offset),
            _ => entry.prefix[choices.below(Entry::PREFIX_BYTES)] = choices.byte(),
        }
    }
    stored.extend(entries.into_iter().flat_map(Entry::encode));
    let folder = temporary_folder();
    std::fs::write(folder.path().join(FILE.to_string()), stored).unwrap();

    let files = Files::new(&DISK, vec![folder.path().to_owned()]);
    let mut reader = Reader::new(files, shape, BLOCK_ROWS, 1 << 10);
    let mut is_sound = true;
    for (position, row) in (FIRST_POSITION..).zip(rows.chunks(shape.row_bytes)) {
        let key = &row[..shape.key_bytes];
        for outcome in search(&mut reader, &slice, position, key) {
            match outcome {
                Ok(is_right) => assert!(is_right || !is_honest),
                Err(error) => {
                    assert!(error == FILE.damaged() && !is_honest);
                    is_sound = false;
                }
            }
        }
    }
    is_sound
}

fn blocks_and_entries(shape: Shape, rows: &[u8]) -> (Vec<u8>, Vec<Entry>) {
    let (mut stored, mut entries, mut rows_before) = (Vec::new(), Vec::new(), 0);
    for rows in rows.chunks(BLOCK_ROWS * shape.row_bytes) {
        entries.push(Entry {
            rows_before: rows_before as u64,
            offset: stored.len() as u64,
            prefix: Entry::prefix(shape, rows),
        });
        rows_before += rows.len() / shape.row_bytes;
        stored.extend(seal(rows.len() / shape.row_bytes, &pack(shape, rows)));
    }
    entries.push(Entry {
        rows_before: rows_before as u64,
        offset: stored.len() as u64,
        prefix: Default::default(),
    });
    (stored, entries)
}

/// Looks for the row at `position` in every way, and says of each whether it was found.
fn search(reader: &mut Reader, slice: &Slice, position: u64, key: &[u8]) -> [Result<bool>; 4] {
    let (all, key) = (&slice.positions, key.to_vec());
    let tie = Tie::Last;
    let pivot = Pivot { key, tie };
    [
        reader.key_at(slice, position).map(|key| key == pivot.key),
        reader.narrow(slice, &pivot, all).map(|bounds| {
            assert_within(&bounds, all);
            position < bounds.end
        }),
        reader.settle(slice, &pivot, all).map(|place| {
            let place = place.expect("the pivot's whole key is known");
            assert_within(&(place..place), all);
            position < place
        }),
        reader.extent(slice, position..all.end, 0).map(|extent| {
            assert_within(&extent.bytes, &slice.blocks);
            assert!(extent.skip < BLOCK_ROWS && !extent.bytes.is_empty());
            extent.skip == (position - all.start) as usize % BLOCK_ROWS
        }),
    ]
}

fn assert_within(part: &Range<u64>, whole: &Range<u64>) {
    assert!([whole.start, part.start, part.end, whole.end].is_sorted());
}
