//! Sorts and merges 8- and 16-bit words by counting them.

use std::ops::Range;

use super::local;
use crate::simd::Word;
use crate::tasks;

/// Words in a task: enough to pay for clearing and adding up 65,536 counters.
const TASK_LEN: usize = 1 << 20;

/// Words looked at together. Equal ones are counted in one step, as a counter takes several cycles
/// from one increment to the next.
const GROUP: usize = 16;

/// Sorts `words` in place.
pub fn sort<W: Word>(words: &mut [W]) {
    if are_few(words) {
        return words.sort_unstable();
    }
    let ends = ends(words, std::slice::from_ref(&(0..words.len())));
    write(&ends, words);
}

/// Writes the words in `parts` of `words` to `merged`, in order.
pub fn merge<W: Word>(words: &[W], parts: &[Range<usize>], merged: &mut [W]) {
    if !are_few(merged) {
        return write(&ends(words, parts), merged);
    }
    let unsorted = parts.iter().flat_map(|part| &words[part.clone()]);
    merged
        .iter_mut()
        .zip(unsorted)
        .for_each(|(place, &word)| *place = word);
    merged.sort_unstable();
}

/// Whether comparing `words` is quicker than going through a counter for every value.
fn are_few<W: Word>(words: &[W]) -> bool {
    words.len() < (1 << W::BITS) / 16
}

/// For each value, how many of the words in `parts` are no greater.
fn ends<W: Word>(words: &[W], parts: &[Range<usize>]) -> Vec<usize> {
    let totals = std::sync::Mutex::new(vec![0; 1 << W::BITS]);
    tasks::each(groups(words, parts), |slices| {
        local::with_arena(|arena: &mut [u32]| {
            let counts = &mut arena[..1 << W::BITS];
            counts.fill(0);
            slices.iter().for_each(|words| count(words, counts));
            let mut totals = totals.lock().expect("no task panics");
            totals
                .iter_mut()
                .zip(counts)
                .for_each(|(total, count)| *total += *count as usize);
        });
    });
    let mut ends = totals.into_inner().expect("no task panics");
    for value in 1..ends.len() {
        ends[value] += ends[value - 1];
    }
    ends
}

fn write<W: Word>(ends: &[usize], sorted: &mut [W]) {
    tasks::each(
        sorted.chunks_mut(TASK_LEN).enumerate(),
        |(task, mut place)| {
            let mut start = task * TASK_LEN;
            let mut value = ends.partition_point(|&end| end <= start);
            while !place.is_empty() {
                let count = (ends[value] - start).min(place.len());
                super::take(&mut place, count).fill(W::truncate(value as u64));
                start += count;
                value += 1;
            }
        },
    );
}

/// Groups the parts into tasks of one to two times [`TASK_LEN`] words, and a last, shorter one.
fn groups<'a, W>(words: &'a [W], parts: &[Range<usize>]) -> Vec<Vec<&'a [W]>> {
    let mut tasks = Vec::new();
    let (mut task, mut len) = (Vec::new(), 0);
    for slice in parts
        .iter()
        .flat_map(|part| words[part.clone()].chunks(TASK_LEN))
    {
        task.push(slice);
        len += slice.len();
        if len >= TASK_LEN {
            tasks.push(std::mem::take(&mut task));
            len = 0;
        }
    }
    tasks.push(task);
    tasks
}

fn count<W: Word>(words: &[W], counts: &mut [u32]) {
    let counts = &mut counts[..1 << W::BITS];
    let (groups, rest) = words.as_chunks::<GROUP>();
    for group in groups {
        if *group == [group[0]; GROUP] {
            counts[group[0].widen() as usize] += GROUP as u32;
        } else {
            group
                .iter()
                .for_each(|word| counts[word.widen() as usize] += 1);
        }
    }
    rest.iter()
        .for_each(|word| counts[word.widen() as usize] += 1);
}
