//! Stage 4: finds where each share of the merged order lies in every run.
//!
//! This is quickselect, for many positions at once, over slices that never move: each rank searches
//! only those that it holds, and the ranks exchange nothing but pivots and counts.

use std::ops::Range;

use super::Plan;
use crate::cluster::{Rank, piece};
use crate::error::Result;
use crate::run::{Pivot, Reader, Run, Slice, Tie};

/// A position in each of this rank's slices.
pub type Cut = Vec<u64>;

/// Searches the slices that this rank holds. Every rank makes the same calls.
pub struct Splitter<'a> {
    plan: &'a Plan<'a>,
    reader: Reader,
    pub slices: Vec<Slice>,
}

/// The search for one position of the merged order.
struct Search {
    target: u64,
    /// In each slice, the positions not yet known to lie before the cut or after it.
    open: Vec<Range<u64>>,
    /// The rows of all slices before the starts of `open`, and before its ends.
    bounds: (u64, u64),
    /// Whether the indexes have told all they can, so that blocks must be read.
    is_close: bool,
}

/// A rank's bid to name the next pivot: the least wins. It is followed by the rank and its slice.
type Bid = Option<(u64, usize, usize)>;

impl<'a> Splitter<'a> {
    /// Deals out the slices of `runs`: a rank holds what it has just written, and a part of the
    /// rest that lies in as few files as may be.
    pub fn new(plan: &'a Plan, runs: &[Run], rank: &Rank) -> Self {
        let all = runs.iter().flat_map(|run| &run.slices);
        let (mut new, mut old): (Vec<_>, Vec<_>) =
            all.partition(|slice| slice.file.attempt == plan.attempt);
        new.retain(|slice| slice.file.rank == rank.id());
        old.sort_by_key(|slice| slice.file);
        let part = piece(old.len() as u64, rank.id(), rank.count());
        let dealt = &old[part.start as usize..part.end as usize];
        Self {
            plan,
            reader: plan.reader(),
            slices: new.iter().chain(dealt).copied().cloned().collect(),
        }
    }

    /// For each of `targets`, the cut that has exactly so many rows before it.
    pub fn cuts_at(&mut self, targets: &[u64], rank: &mut Rank) -> Result<Vec<Cut>> {
        self.select(targets, |_| true, rank)
    }

    /// As [`cuts_at`](Self::cuts_at), but moved back to where a key starts.
    pub fn cuts_between_keys(&mut self, targets: &[u64], rank: &mut Rank) -> Result<Vec<Cut>> {
        let cuts = self.cuts_at(targets, rank)?;
        self.cuts_beside_keys(&cuts, |_| true, Tie::First, rank)
    }

    /// Quickmerge's rule: splitter j is row `j * n / P` of the sorted first piece, which is the runs
    /// before `fence`, and takes the keys up to its own. Returns the rows before each of the P - 1.
    pub fn first_rank(&mut self, runs: &[Run], fence: u64, rank: &mut Rank) -> Result<Vec<u64>> {
        let in_piece = |slice: &Slice| slice.run < fence.max(1);
        let row_count = runs
            .iter()
            .filter(|run| run.input.start < fence.max(1))
            .map(Run::row_count)
            .sum();
        let quantiles: Vec<u64> = (1..rank.count())
            .map(|j| piece(row_count, j, rank.count()).start)
            .collect();
        let cuts = self.select(&quantiles, in_piece, rank)?;
        let cuts = self.cuts_beside_keys(&cuts, in_piece, Tie::Last, rank)?;
        let counts = cuts
            .iter()
            .map(|cut| self.rows_before(cut.iter().copied()))
            .collect();
        rank.all_reduce_each(counts, |a, b| a + b)
    }

    /// Cuts all slices beside the key that comes next after each of `cuts` in the slices `among`.
    fn cuts_beside_keys(
        &mut self,
        cuts: &[Cut],
        among: impl Fn(&Slice) -> bool + Sync,
        tie: Tie,
        rank: &mut Rank,
    ) -> Result<Vec<Cut>> {
        let shape = self.plan.shape;
        let least =
            |a: Option<Vec<u8>>, b| a.into_iter().chain(b).min_by(|a, b| shape.compare(a, b));
        let mut moved = Vec::new();
        for cuts in cuts.chunks(self.batch_len()) {
            let Self { reader, slices, .. } = self;
            let mut next_key = |cut: &Cut| {
                let mut heads = slices
                    .iter()
                    .zip(cut)
                    .filter(|(slice, at)| among(slice) && slice.positions.contains(at));
                heads.try_fold(None, |key, (slice, &at)| {
                    Ok(least(key, Some(reader.key_at(slice, at)?.to_vec())))
                })
            };
            let keys = rank.work(|| cuts.iter().map(&mut next_key).collect())?;
            let keys = rank.all_reduce_each(keys, least)?;
            let mut cut_beside = |key: Option<Vec<u8>>| -> Result<Cut> {
                let pivot = key.map(|key| Pivot { key, tie });
                let place = |slice: &Slice| match &pivot {
                    Some(pivot) => reader.settle(slice, pivot, &slice.positions),
                    None => Ok(slice.positions.end),
                };
                slices.iter().map(place).collect()
            };
            moved.extend(rank.work(|| {
                keys.into_iter()
                    .map(&mut cut_beside)
                    .collect::<Result<Vec<_>>>()
            })?);
        }
        Ok(moved)
    }

    /// Finds `targets` in the merged order of the slices `among`.
    fn select(
        &mut self,
        targets: &[u64],
        among: impl Fn(&Slice) -> bool,
        rank: &mut Rank,
    ) -> Result<Vec<Cut>> {
        let all = |slice: &Slice| {
            slice.positions.start..if among(slice) {
                slice.positions.end
            } else {
                slice.positions.start
            }
        };
        let open: Vec<_> = self.slices.iter().map(all).collect();
        let search = |&target| Search {
            target,
            open: open.clone(),
            bounds: (0, u64::MAX),
            is_close: false,
        };
        let mut searches: Vec<Search> = targets.iter().map(search).collect();
        for batch in searches.chunks_mut(self.batch_len()) {
            let mut step = 0;
            while self.narrow(batch, step, rank)? {
                self.plan.job.proceed()?;
                step += 1;
            }
        }
        Ok(searches.iter().map(Search::cut).collect())
    }

    /// Tries one pivot for each search that is not over. False once all are.
    fn narrow(&mut self, searches: &mut [Search], step: u64, rank: &mut Rank) -> Result<bool> {
        let me = rank.id();
        let mut live: Vec<&mut Search> = searches
            .iter_mut()
            .filter(|search| !search.is_over())
            .collect();
        let tallies = live
            .iter()
            .map(|search| (self.bounds(&search.open), self.bid(search, step, me)));
        let tallies = rank
            .all_reduce_each(tallies.collect(), |(a, a_bid), (b, b_bid): (_, Bid)| {
                (add(a, b), a_bid.into_iter().chain(b_bid).min())
            })?;
        live.iter_mut()
            .zip(&tallies)
            .for_each(|(search, (bounds, _))| search.bounds = *bounds);
        let bids = tallies.into_iter().map(|(_, bid)| bid);
        let (mut live, bids): (Vec<_>, Vec<_>) = live
            .into_iter()
            .zip(bids)
            .filter(|(search, _)| !search.is_over())
            .unzip();
        if live.is_empty() {
            return Ok(false);
        }

        let propose = |(search, bid): (&&mut Search, Bid)| {
            let won = bid.filter(|&(_, winner, _)| winner == me);
            won.map(|(.., slice)| self.pivot(search, slice, step))
                .transpose()
        };
        let pivots = rank.work(|| live.iter().zip(bids).map(propose).collect())?;
        let pivots: Vec<Pivot> = rank
            .all_reduce_each(pivots, Option::or)?
            .into_iter()
            .flatten()
            .collect();

        let locate = |(search, pivot): (&&mut Search, &Pivot)| self.locate(search, pivot);
        let places: Vec<_> = rank.work(|| live.iter().zip(&pivots).map(locate).collect())?;
        let counts = rank.all_reduce_each(
            places.iter().map(|places| self.bounds(places)).collect(),
            add,
        )?;
        for (((search, pivot), places), count) in
            live.iter_mut().zip(pivots).zip(places).zip(counts)
        {
            search.learn(&self.slices, pivot.tie, &places, count);
        }
        Ok(true)
    }

    /// An exponential race, which each slice wins with odds in proportion to its open rows.
    fn bid(&self, search: &Search, step: u64, me: usize) -> Bid {
        let mut random =
            fastrand::Rng::with_seed(search.target ^ (step << 52) ^ ((me as u64) << 32));
        let open = search
            .open
            .iter()
            .enumerate()
            .filter(|(_, open)| !open.is_empty());
        let mut time =
            |open: &Range<u64>| -(1.0 - random.f64()).ln() / (open.end - open.start) as f64;
        open.map(|(slice, open)| (time(open).abs().to_bits(), me, slice))
            .min()
    }

    /// The row of `slice` where the cut would be if all slices were alike, which on most inputs
    /// lands very near. Every third step takes the middle instead, which no input can defeat.
    fn pivot(&mut self, search: &Search, slice: usize, step: u64) -> Result<Pivot> {
        let (open, (low, high)) = (&search.open[slice], search.bounds);
        let share = if step % 3 == 2 {
            0.5
        } else {
            (search.target - low) as f64 / (high - low) as f64
        };
        let position =
            (open.start + ((open.end - open.start) as f64 * share) as u64).min(open.end - 1);
        let slice = &self.slices[slice];
        let key = self.reader.key_at(slice, position)?.to_vec();
        Ok(Pivot {
            key,
            tie: Tie::At {
                run: slice.run,
                position,
            },
        })
    }

    /// Bounds on the place of `pivot` in each slice.
    fn locate(&mut self, search: &Search, pivot: &Pivot) -> Result<Vec<Range<u64>>> {
        let place = |(slice, open)| match search.is_close {
            true => self.reader.settle(slice, pivot, open).map(|at| at..at),
            false => self.reader.narrow(slice, pivot, open),
        };
        self.slices.iter().zip(&search.open).map(place).collect()
    }

    fn bounds(&self, ranges: &[Range<u64>]) -> (u64, u64) {
        let (starts, ends) = (
            ranges.iter().map(|range| range.start),
            ranges.iter().map(|range| range.end),
        );
        (self.rows_before(starts), self.rows_before(ends))
    }

    fn rows_before(&self, cut: impl Iterator<Item = u64>) -> u64 {
        self.slices
            .iter()
            .zip(cut)
            .map(|(slice, at)| at - slice.positions.start)
            .sum()
    }

    /// How many searches run at once: all, unless their pivots are long keys.
    fn batch_len(&self) -> usize {
        (self.plan.budget.cache_bytes / 8 / self.plan.shape.key_bytes).max(1)
    }
}

impl Search {
    fn is_over(&self) -> bool {
        self.bounds.0 == self.target || self.bounds.1 == self.target
    }

    fn cut(&self) -> Cut {
        let at_start = self.bounds.0 == self.target;
        self.open
            .iter()
            .map(|open| if at_start { open.start } else { open.end })
            .collect()
    }

    /// Closes the side of `open` that a pivot at `places`, with `count` rows before it, rules out.
    fn learn(&mut self, slices: &[Slice], pivot: Tie, places: &[Range<u64>], count: (u64, u64)) {
        let each = self.open.iter_mut().zip(slices).zip(places);
        if count.1 < self.target {
            for ((open, slice), place) in each {
                let is_pivot = pivot
                    == Tie::At {
                        run: slice.run,
                        position: place.start,
                    }
                    && open.contains(&place.start);
                open.start = place.start + u64::from(is_pivot);
            }
        } else if count.0 >= self.target {
            each.for_each(|((open, _), place)| open.end = place.end);
        } else {
            self.is_close = true;
        }
    }
}

fn add(a: (u64, u64), b: (u64, u64)) -> (u64, u64) {
    (a.0 + b.0, a.1 + b.1)
}
