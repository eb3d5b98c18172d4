//! A chunk's first zero and first NaN, whose bits are lost when floats become bare words.

use std::cmp::Ordering;
use std::sync::Mutex;

use bytemuck::{Pod, cast_slice, pod_read_unaligned};

use crate::record::{Layout, Shape};

/// For each key that unlike records have, the first of them that has been seen.
pub struct Firsts {
    layout: Layout,
    keys: Vec<Key>,
}

struct Key {
    word: Vec<u8>,
    /// The record's position in the input, and its row.
    first: Mutex<Option<(u64, Vec<u8>)>>,
}

impl Firsts {
    /// Has seen no records yet. `words` is the layout of the bare words of `layout`.
    pub fn new(layout: &Layout, words: &Layout) -> Self {
        let key = |record: &Vec<u8>| Key {
            word: words.rows_of(record),
            first: Mutex::default(),
        };
        Self {
            layout: layout.clone(),
            keys: layout.ambiguous_records().iter().map(key).collect(),
        }
    }

    /// Looks through the `records` from `position` on, which have become `words`. Stretches of a
    /// chunk may come in any order.
    pub fn see(&self, records: &[u8], position: u64, words: &[u8]) {
        for Key { word, first } in &self.keys {
            let lock = || first.lock().expect("no holder panics");
            let is_earlier =
                |first: &Option<(u64, _)>| first.as_ref().is_none_or(|first| position < first.0);
            if !is_earlier(&lock()) {
                continue;
            }
            let find = match word.len() {
                2 => find::<u16>,
                4 => find::<u32>,
                _ => find::<u64>,
            };
            if let Some(at) = find(words, word)
                && let mut first = lock()
                && is_earlier(&first)
            {
                let record = &records[at * word.len()..][..word.len()];
                *first = Some((position + at as u64, self.layout.rows_of(record)));
            }
        }
    }

    /// Gives those of the sorted, distinct `rows` that have these keys the residues of the firsts.
    pub fn restore(&mut self, rows: &mut [u8]) {
        let shape @ Shape {
            key_bytes,
            row_bytes,
        } = self.layout.shape();
        let residue = key_bytes..2 * key_bytes;
        for key in &mut self.keys {
            let Some((_, first)) = key.first.get_mut().expect("no holder panics") else {
                continue;
            };
            let (mut start, mut end) = (0, rows.len() / row_bytes);
            while start < end {
                let middle = start.midpoint(end);
                let row = &mut rows[middle * row_bytes..];
                match shape.compare(row, first) {
                    Ordering::Less => start = middle + 1,
                    Ordering::Greater => end = middle,
                    Ordering::Equal => {
                        row[residue.clone()].copy_from_slice(&first[residue.clone()]);
                        break;
                    }
                }
            }
        }
    }
}

fn find<W: Pod + Eq>(words: &[u8], word: &[u8]) -> Option<usize> {
    let (words, word): (&[W], W) = (cast_slice(words), pod_read_unaligned(word));
    // Most stretches lack it, and only `contains` is vectorised.
    words
        .contains(&word)
        .then(|| words.iter().position(|&other| other == word))?
}
