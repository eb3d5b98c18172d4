//! Counts the commonest words in a table that stays in cache, so that only the rest need sorting.

use std::sync::Mutex;

use crate::simd::{CHOSEN, Word, dispatch, prefetch_ahead};
use crate::tasks;

/// The words and their counts take a few hundred KiB, and so stay in L2.
const SLOT_BITS: u32 = 14;

/// The words that vote for the slots.
const SAMPLE_LEN: usize = 4 << SLOT_BITS;

/// The further words that tell whether the vote has found enough.
const TRIAL_LEN: usize = SAMPLE_LEN / 64;

/// The words in a task.
const PIECE_LEN: usize = 1 << 14;

type Table<T> = Box<[T; 1 << SLOT_BITS]>;

/// Words of which all copies but one were taken out, and how many those were.
pub struct Frequent<W> {
    words: Table<W>,
    copies: Table<u64>,
}

impl<W: Word> Frequent<W> {
    /// Counts the frequent `words`, and writes one of each and all other words to `rest`. Returns
    /// how many it wrote, unless too few words are frequent to repay the pass.
    pub fn sift(words: &[W], rest: &mut [W]) -> Option<(Self, usize)> {
        let table = elect(words)?;
        let room = Mutex::new(rest);
        let append = |kept: &[W]| {
            let place = room.lock().unwrap().split_off_mut(..kept.len());
            place
                .expect("no more words than there were")
                .copy_from_slice(kept);
        };
        let share = words.len().div_ceil(rayon::current_num_threads());
        let counts = tasks::map(words.chunks(share.min(u32::MAX as usize)), |words| {
            let (mut counts, mut kept) = (zeros(), vec![W::default(); PIECE_LEN]);
            for piece in words.chunks(PIECE_LEN) {
                let len = dispatch!(CHOSEN.1, _ => count(&table, &mut counts, piece, &mut kept));
                append(&kept[..len]);
            }
            counts
        });
        let mut copies = zeros::<u64>();
        for counts in counts {
            let both = copies.iter_mut().zip(*counts);
            both.for_each(|(copies, count)| *copies += u64::from(count));
        }
        let mut firsts = Vec::new();
        for (&word, copies) in table
            .iter()
            .zip(&mut *copies)
            .filter(|(_, copies)| **copies > 0)
        {
            firsts.push(word);
            *copies -= 1;
        }
        append(&firsts);
        let len = words.len() - room.into_inner().unwrap().len();
        Some((
            Self {
                words: table,
                copies,
            },
            len,
        ))
    }

    /// The copies of `word` that were taken out.
    #[inline(always)]
    pub fn copies(&self, word: W) -> u64 {
        if self.words[slot(word)] == word {
            self.copies[slot(word)]
        } else {
            0
        }
    }
}

/// Gives each slot to the word that wins a majority vote of a sample, if those are a third of all.
/// The sample is random, so that no input is slow but by chance; the counts do not depend on it.
fn elect<W: Word>(words: &[W]) -> Option<Table<W>> {
    // Narrower words are counted outright, and few would not repay the vote.
    if W::BITS <= 16 || words.len() < 16 * SAMPLE_LEN {
        return None;
    }
    let samples = tasks::map(0..=SAMPLE_LEN / TRIAL_LEN, |_| {
        let mut random = fastrand::Rng::new();
        Vec::from_iter((0..TRIAL_LEN).map(|_| words[random.usize(..words.len())]))
    });
    let (trial, voters) = samples.split_first()?;
    let (mut table, mut leads) = (zeros(), zeros::<u32>());
    for &word in voters.iter().flatten() {
        let (leader, lead) = (&mut table[slot(word)], &mut leads[slot(word)]);
        *leader = if *lead == 0 { word } else { *leader };
        *lead = if *leader == word {
            *lead + 1
        } else {
            *lead - 1
        };
    }

    let hits = trial.iter().filter(|&&word| table[slot(word)] == word);
    // One word alone would wait for its counter, and takes next to no sorting.
    let is_varied = trial.iter().any(|&word| word != trial[0]);
    (is_varied && 3 * hits.count() >= trial.len()).then_some(table)
}

/// Counts the `words` that are in `table`, and moves the others to `kept`, with no branch.
#[inline(always)]
fn count<W: Word>(table: &Table<W>, counts: &mut Table<u32>, words: &[W], kept: &mut [W]) -> usize {
    let (table, counts, kept) = (&**table, &mut **counts, &mut kept[..PIECE_LEN]);
    let mut len = 0;
    for line in words.chunks(8) {
        prefetch_ahead(line.as_ptr(), 0);
        for &word in line {
            let is_frequent = table[slot(word)] == word;
            counts[slot(word)] += u32::from(is_frequent);
            kept[len % PIECE_LEN] = word;
            len += usize::from(!is_frequent);
        }
    }
    len
}

#[inline(always)]
fn slot<W: Word>(word: W) -> usize {
    (word.widen().wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - SLOT_BITS)) as usize
}

fn zeros<T: bytemuck::Pod>() -> Table<T> {
    bytemuck::zeroed_box()
}
