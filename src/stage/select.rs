//! Finds where positions of the merged order lie in every run.
//!
//! This is quickselect, for many positions at once, over slices that never move: each rank searches
//! only those that it holds, and the ranks exchange nothing but pivots and counts.
//!
//! Every rank needs every pivot. Where their keys would outweigh the data, only the start of each
//! goes to all, and a rank that has a key with the same start inquires where the two differ.

use std::ops::Range;

use crate::checkpoint::Checkpoint;
use crate::cluster::{Inquiry, Rank, SHORT_BYTES, piece};
use crate::error::Result;
use crate::plan::Plan;
use crate::run::{Doubt, FileId, Pivot, Reader, Run, Slice, Tie};

/// A position in each of this rank's slices.
pub type Cut = Vec<u64>;

/// Searches the slices that this rank holds. Every rank makes the same calls.
pub struct Splitter<'a> {
    plan: &'a Plan<'a>,
    reader: Reader,
    /// How much of a pivot's key every rank is sent.
    head_bytes: usize,
    pub slices: Vec<Slice>,
}

/// The search for a cut in the merged order, or for a row.
pub struct Search {
    /// The positions wanted: none for a cut, and one for a row.
    target: Range<u64>,
    /// In each slice, the positions not yet known to lie before the target or after it.
    open: Vec<Range<u64>>,
    /// The rows of all slices before the starts of `open`, and before its ends.
    bounds: (u64, u64),
    /// Whether the indexes have told all they can, so that blocks must be read.
    is_close: bool,
}

/// A rank's bid to name the next pivot: the least wins. It is followed by the rank and its slice.
type Bid = Option<(u64, usize, usize)>;

impl<'a> Splitter<'a> {
    /// Deals out the slices of `runs`: a rank holds what it has just written or has on its own
    /// disk, and a part of the rest that lies in as few files as may be.
    pub fn new(plan: &'a Plan, checkpoint: &Checkpoint, runs: &[Run], rank: &Rank) -> Self {
        let writer = |file: FileId| (file.attempt == checkpoint.attempt).then_some(file.rank);
        let holder = |slice: &Slice| checkpoint.keeper(slice.file).or(writer(slice.file));
        let all = runs.iter().flat_map(|run| &run.slices);
        let (mut new, mut old): (Vec<_>, Vec<_>) = all.partition(|slice| holder(slice).is_some());
        new.retain(|slice| holder(slice) == Some(rank.id()));
        old.sort_by_key(|slice| slice.file);
        let part = piece(old.len() as u64, rank.id(), rank.count());
        let dealt = &old[part.start as usize..part.end as usize];
        Self {
            plan,
            reader: plan.reader(checkpoint),
            head_bytes: head_bytes(plan.shape().key_bytes, runs, rank.count()),
            slices: new.iter().chain(dealt).copied().cloned().collect(),
        }
    }

    /// For each of `targets`, the cut that has exactly so many rows before it.
    pub fn cuts_at(&mut self, targets: &[u64], rank: &mut Rank) -> Result<Vec<Cut>> {
        let cuts = targets.iter().map(|&target| target..target);
        let searches = self.select(cuts, |_| true, rank)?;
        Ok(searches.iter().map(Search::cut).collect())
    }

    /// As [`cuts_at`](Self::cuts_at), but moved back to where a key starts.
    pub fn cuts_between_keys(&mut self, targets: &[u64], rank: &mut Rank) -> Result<Vec<Cut>> {
        let rows = self.rows_at(targets, |_| true, rank)?;
        self.cuts_beside(&rows, 0..self.plan.shape().key_bytes, Tie::First, rank)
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
        let rows = self.rows_at(&quantiles, in_piece, rank)?;
        let cuts = self.cuts_beside(&rows, 0..self.plan.shape().key_bytes, Tie::Last, rank)?;
        self.positions(&cuts, rank)
    }

    /// Where each of `cuts` lies in the merged order.
    pub fn positions(&self, cuts: &[Cut], rank: &mut Rank) -> Result<Vec<u64>> {
        let counts = cuts
            .iter()
            .map(|cut| self.rows_before(cut.iter().copied()))
            .collect();
        rank.all_reduce_each(counts, |a, b| a + b)
    }

    /// The rows at `positions` in the merged order of the slices `among`.
    pub fn rows_at(
        &mut self,
        positions: &[u64],
        among: impl Fn(&Slice) -> bool,
        rank: &mut Rank,
    ) -> Result<Vec<Search>> {
        self.select(
            positions.iter().map(|&position| position..position + 1),
            among,
            rank,
        )
    }

    /// For each of `cuts`, the keys of the rows just before it and just after it.
    pub fn keys_around(
        &mut self,
        cuts: &[Cut],
        rank: &mut Rank,
    ) -> Result<Vec<[Option<Vec<u8>>; 2]>> {
        let shape = self.plan.shape();
        let nearer = |[before, after]: [Option<Vec<u8>>; 2], [a, b]: [Option<Vec<u8>>; 2]| {
            let order = |a: &Vec<u8>, b: &Vec<u8>| shape.compare(a, b);
            [
                before.into_iter().chain(a).max_by(order),
                after.into_iter().chain(b).min_by(order),
            ]
        };
        let mut around = |cut: &Cut| {
            self.slices
                .iter()
                .zip(cut)
                .try_fold([None, None], |nearest, (slice, &at)| {
                    let mut key = |at| {
                        slice
                            .positions
                            .contains(&at)
                            .then(|| self.reader.key_at(slice, at).map(Vec::from))
                            .transpose()
                    };
                    Ok(nearer(nearest, [key(at.wrapping_sub(1))?, key(at)?]))
                })
        };
        let own = rank.work(|| cuts.iter().map(&mut around).collect())?;
        rank.all_reduce_each(own, nearer)
    }

    /// Cuts all slices beside the keys that have the `deciding` bytes of each row that `searches`
    /// have found, or at their ends if there is no such row.
    pub fn cuts_beside(
        &mut self,
        searches: &[Search],
        deciding: Range<usize>,
        tie: Tie,
        rank: &mut Rank,
    ) -> Result<Vec<Cut>> {
        let widen = |pivot: Pivot| {
            let mut key = vec![if tie == Tie::First { 0 } else { u8::MAX }; pivot.key.len()];
            key[deciding.clone()].copy_from_slice(&pivot.key[deciding.clone()]);
            Pivot { key, tie }
        };
        let starts: Cut = self.slices.iter().map(|it| it.positions.start).collect();
        let ends: Cut = self.slices.iter().map(|it| it.positions.end).collect();
        let whole: Vec<_> = self.slices.iter().map(|it| it.positions.clone()).collect();
        let mut cuts = Vec::new();
        for batch in searches.chunks(self.batch_len()) {
            let propose = |search: &Search| {
                let row = search.row().map(|(slice, at)| self.pivot(slice, at));
                Ok(row.transpose()?.map(widen))
            };
            let pivots = rank.work(|| batch.iter().map(propose).collect())?;
            let placed = self.place(pivots, rank, |reader, slices, _, pivot| {
                reader.settle_all(slices, pivot, &whole)
            })?;
            // Nothing may come before the first row, even in sorted inputs that prove not to be.
            let cut = |(placed, search): (Option<Cut>, &Search)| match (search.target.start, tie) {
                (0, Tie::First) => starts.clone(),
                _ => placed.unwrap_or_else(|| ends.clone()),
            };
            cuts.extend(placed.into_iter().zip(batch).map(cut));
        }
        Ok(cuts)
    }

    /// Finds `targets` in the merged order of the slices `among`.
    fn select(
        &mut self,
        targets: impl Iterator<Item = Range<u64>>,
        among: impl Fn(&Slice) -> bool,
        rank: &mut Rank,
    ) -> Result<Vec<Search>> {
        let all = |slice: &Slice| {
            slice.positions.start..if among(slice) {
                slice.positions.end
            } else {
                slice.positions.start
            }
        };
        let open: Vec<_> = self.slices.iter().map(all).collect();
        let search = |target| Search {
            target,
            open: open.clone(),
            bounds: (0, u64::MAX),
            is_close: false,
        };
        let mut searches: Vec<Search> = targets.map(search).collect();
        for batch in searches.chunks_mut(self.batch_len()) {
            let mut step = 0;
            while self.narrow(batch, step, rank)? {
                self.plan.launch.proceed()?;
                step += 1;
            }
        }
        Ok(searches)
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
        } else if step == 0 {
            rank.work(|| self.reader.load_indexes(self.slices.iter()))?;
        }

        let propose = |(search, bid): (&&mut Search, Bid)| {
            let won = bid.filter(|&(_, winner, _)| winner == me);
            won.map(|(.., slice)| self.pivot(slice, search.guess(slice, step)))
                .transpose()
        };
        let pivots = rank.work(|| live.iter().zip(bids).map(propose).collect())?;
        let placed = self.place(pivots, rank, |reader, slices, search, pivot| {
            let places = live[search].locate(reader, slices, pivot)?;
            Ok(places.map(|places| (pivot.tie, places)))
        })?;
        let placed: Vec<_> = placed.into_iter().flatten().collect();
        let counts = placed.iter().map(|(_, places)| self.bounds(places));
        let counts = rank.all_reduce_each(counts.collect(), add)?;
        for ((search, (tie, places)), count) in live.iter_mut().zip(placed).zip(counts) {
            search.learn(&self.slices, tie, &places, count);
        }
        Ok(true)
    }

    /// What `locate` finds on this rank for each pivot, given its place in the list. At most one
    /// rank has each of them in its `own`.
    fn place<T: Send>(
        &mut self,
        own: Vec<Option<Pivot>>,
        rank: &mut Rank,
        locate: impl Fn(&mut Reader, &[Slice], usize, &Pivot) -> Result<Result<T, Doubt>> + Sync,
    ) -> Result<Vec<Option<T>>> {
        let head = |pivot: &Pivot| {
            let key = pivot.key[..self.head_bytes].to_vec();
            (rank.id(), Pivot { key, ..*pivot })
        };
        let heads = own.iter().map(|pivot| pivot.as_ref().map(head)).collect();
        let mut pivots = rank.all_reduce_each(heads, Option::or)?;
        let mut found: Vec<Option<T>> = own.iter().map(|_| None).collect();
        let mut look = |rank: &mut Rank| loop {
            let inquiries = rank.work(|| {
                let mut inquiries = Vec::new();
                for (name, (pivot, found)) in pivots.iter_mut().zip(&mut found).enumerate() {
                    let (Some((owner, pivot)), None) = (pivot, &found) else {
                        continue;
                    };
                    match locate(&mut self.reader, &self.slices, name, pivot)? {
                        Ok(place) => *found = Some(place),
                        Err(Doubt(alike)) => inquiries.push(Inquiry {
                            owner: *owner,
                            name,
                            known: &mut pivot.key,
                            alike,
                        }),
                    }
                }
                Ok(inquiries)
            })?;
            if inquiries.is_empty() {
                return Ok(());
            }
            rank.inquire(inquiries)?;
        };
        if self.head_bytes < self.plan.shape().key_bytes {
            let keys = own.into_iter().map(|pivot| Some(pivot?.key));
            rank.offering(keys.collect(), look)?;
        } else {
            look(rank)?;
        }
        Ok(found)
    }

    /// An exponential race, which each slice wins with odds in proportion to its open rows.
    fn bid(&self, search: &Search, step: u64, me: usize) -> Bid {
        let mut random =
            fastrand::Rng::with_seed(search.target.start ^ (step << 52) ^ ((me as u64) << 32));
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

    /// The place just before a row of one of this rank's slices.
    fn pivot(&mut self, slice: usize, position: u64) -> Result<Pivot> {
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
        (self.plan.budget.cache_bytes / 8 / self.plan.shape().key_bytes).max(1)
    }
}

impl Search {
    /// Whether a cut has been reached from either side, or a row from both, or there is no such row.
    fn is_over(&self) -> bool {
        let (Range { start, end }, (low, high)) = (self.target.clone(), self.bounds);
        high == start || low == end || (low, high) == (start, end)
    }

    fn cut(&self) -> Cut {
        let at_start = self.bounds.0 == self.target.start;
        self.open
            .iter()
            .map(|open| if at_start { open.start } else { open.end })
            .collect()
    }

    /// The slice and the position of the row that was found, if this rank holds it.
    fn row(&self) -> Option<(usize, u64)> {
        let slice = self.open.iter().position(|open| !open.is_empty())?;
        (self.bounds.1 == self.target.end).then_some((slice, self.open[slice].start))
    }

    /// The row of `slice` where the target would be if all slices were alike, which on most inputs
    /// lands very near. Every third step takes the middle instead, which no input can defeat.
    fn guess(&self, slice: usize, step: u64) -> u64 {
        let (open, (low, high)) = (&self.open[slice], self.bounds);
        let share = if step % 3 == 2 {
            0.5
        } else {
            (self.target.start - low) as f64 / (high - low) as f64
        };
        (open.start + ((open.end - open.start) as f64 * share) as u64).min(open.end - 1)
    }

    /// Bounds on the place of `pivot` in each slice.
    fn locate(
        &self,
        reader: &mut Reader,
        slices: &[Slice],
        pivot: &Pivot,
    ) -> Result<Result<Vec<Range<u64>>, Doubt>> {
        if self.is_close {
            let places = reader.settle_all(slices, pivot, &self.open)?;
            return Ok(places.map(|places| places.into_iter().map(|at| at..at).collect()));
        }
        let narrow = |(slice, open)| reader.narrow(slice, pivot, open).map(Ok);
        slices.iter().zip(&self.open).map(narrow).collect()
    }

    /// Closes the side of `open` that a pivot at `places`, with `count` rows before it, rules out.
    fn learn(&mut self, slices: &[Slice], pivot: Tie, places: &[Range<u64>], count: (u64, u64)) {
        let is_before = count.1 < self.target.start;
        let is_after = count.0 >= self.target.end;
        let is_target = count == (self.target.start, self.target.start);
        self.is_close |= !(is_before || is_after || is_target);
        for ((open, slice), place) in self.open.iter_mut().zip(slices).zip(places) {
            let (run, position) = (slice.run, place.start);
            let is_pivot = pivot == Tie::At { run, position } && open.contains(&position);
            let beyond = position + u64::from(is_pivot);
            if is_before {
                open.start = beyond;
            } else if is_after {
                open.end = place.end;
            } else if is_target {
                *open = position..beyond;
            }
        }
    }
}

/// A whole key spares all inquiries, and is sent if the pivots are then fewer than the rows. Each
/// rank gets one for each rank in each step, and there are some two steps for each bit of a position.
fn head_bytes(key_bytes: usize, runs: &[Run], rank_count: usize) -> usize {
    let row_count: u64 = runs.iter().map(Run::row_count).sum();
    let pivot_count = (rank_count * (rank_count - 1)) as u64 * 2 * u64::from(row_count.bit_width());
    match pivot_count <= row_count {
        true => key_bytes,
        false => key_bytes.min(SHORT_BYTES),
    }
}

fn add(a: (u64, u64), b: (u64, u64)) -> (u64, u64) {
    (a.0 + b.0, a.1 + b.1)
}
