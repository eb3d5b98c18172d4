//! Brings together the input's entries that start alike, where the output cannot say which those are.
//!
//! An entry starts with a number that looks random. So equal ranges of numbers make piles of about
//! as many distinct ones, and a range that would have too many is cut again.

use std::ops::Range;

use qmsort::Result;
use qmsort::internals::cluster::{Rank, piece};
use rayon::prelude::*;

use crate::exchange::{exchange, share};
use crate::means::Means;
use crate::router::{Router, Shape};
use crate::scatter::Scatter;
use crate::scratch::{self, Block, Pile};
use crate::tally::Tally;

const ALL_NUMBERS: Range<u128> = 0..1 << 64;

/// With fewer to a pile, chance would make some far larger than the rest.
const LEAST_NUMBERS: usize = 64;

/// A check that needs all entries of a number at once.
pub trait Census: Sync {
    /// What [`count`](Self::count) takes for each distinct number.
    const BYTES_PER_NUMBER: usize;

    fn entry_words(&self) -> usize;

    /// Passes the entries of the input's records at `positions` to `scatter`, in order.
    fn deal(&self, positions: Range<u64>, scatter: &mut Scatter) -> Result<()>;

    /// Tallies the entries of a range of numbers. So many entries have smaller ones.
    fn count(&self, pile: &[Block], entries_before: u64) -> Result<Tally>;
}

/// Tallies an input of `input_count` records, on all threads of all ranks.
pub fn take(
    census: &impl Census,
    input_count: u64,
    means: &Means,
    rank: &mut Rank,
) -> Result<Tally> {
    let piles = Piles {
        census,
        input_count,
        means,
    };
    let least = 2 * means.threads * rank.count();
    let ranges = rank.lead(|| Ok(piles.cut(ALL_NUMBERS, least)))?;
    let own = piece(input_count, rank.id(), rank.count());
    let dealt = rank.work(|| {
        means.scatter(&piles.router(&ranges), own, |part, scatter| {
            census.deal(part, scatter)
        })
    })?;
    let own = exchange(dealt, &means.scratch, rank)?;
    let counts = rank.all_gather(vec![own.iter().map(|it| piles.len(it)).sum::<u64>()])?;
    let before = counts[..rank.id()].iter().sum();
    let ranges = &ranges[share(ranges.len(), rank.id(), rank)];
    let tally = rank.work(|| piles.count(ranges, own, before))?;
    rank.all_reduce(tally, Tally::plus)
}

struct Piles<'a, C> {
    census: &'a C,
    input_count: u64,
    means: &'a Means<'a>,
}

impl<C: Census> Piles<'_, C> {
    fn count(&self, ranges: &[Range<u128>], piles: Vec<Pile>, mut before: u64) -> Result<Tally> {
        let most = (self.means.thread_bytes / C::BYTES_PER_NUMBER).max(LEAST_NUMBERS) as u64;
        let piles = ranges.iter().zip(piles).map(|(range, pile)| {
            before += self.len(&pile);
            (range, before - self.len(&pile), pile)
        });
        let (small, large): (Vec<_>, Vec<_>) =
            piles.partition(|(range, _, pile)| self.expected(range).min(self.len(pile)) <= most);
        let tallies = small
            .into_par_iter()
            .map(|(_, before, pile)| self.census.count(&pile, before));
        let tally = tallies.try_reduce(Tally::default, |a, b| Ok(a.plus(b)))?;
        large
            .into_iter()
            .try_fold(tally, |tally, (range, before, pile)| {
                let ranges = self.cut(range.clone(), 2);
                let piles = self.means.scatter_again(&self.router(&ranges), &pile)?;
                Ok(tally.plus(self.count(&ranges, piles, before)?))
            })
    }

    fn cut(&self, numbers: Range<u128>, least: usize) -> Vec<Range<u128>> {
        let size_bytes = (self.expected(&numbers) as usize).saturating_mul(C::BYTES_PER_NUMBER);
        let count = self.means.pile_count(size_bytes, 0, least) as u128;
        let start = |part| numbers.start + (numbers.end - numbers.start) * part / count;
        (0..count)
            .map(|part| start(part)..start(part + 1))
            .collect()
    }

    fn router(&self, ranges: &[Range<u128>]) -> Router {
        let bounds: Vec<_> = ranges[1..].iter().map(|it| it.start as u64).collect();
        let shape = Shape {
            key_words: 1,
            entry_words: self.census.entry_words(),
        };
        Router::new(bounds.chunks(1), shape)
    }

    /// The distinct numbers in a range, if all the input's are distinct.
    fn expected(&self, numbers: &Range<u128>) -> u64 {
        (((numbers.end - numbers.start) * u128::from(self.input_count)) >> 64) as u64
    }

    fn len(&self, pile: &Pile) -> u64 {
        (scratch::size_bytes(pile) / 8 / self.census.entry_words()) as u64
    }
}
