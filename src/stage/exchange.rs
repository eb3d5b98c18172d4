//! Stage 5: moves each slice, one dimension of the hypercube at a time, to the ranks that claim it.
//!
//! Blocks are forwarded as they are, and merged only once, at the end. After each round but the
//! last, a rank saves all that it holds, and that replaces the checkpoint before.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::select::Cut;
use crate::checkpoint::{Checkpoint, Commit};
use crate::cluster::{Dimension, Rank, Topic};
use crate::error::Result;
use crate::job::Stage;
use crate::plan::{Plan, round_bytes};
use crate::run::{Extent, Reader, Run, RunWriter, Slice};
use crate::storage::Frames;
use crate::stream::Holder;

/// The blocks that a round copies in one step: work for many threads, and a short list.
const BLOCKS_AT_ONCE: usize = 1024;

/// The positions of a run that belong to one share of the merged order.
#[derive(Clone, Serialize, Deserialize)]
pub struct Claim {
    share: usize,
    /// The rank that merges the share.
    owner: usize,
    positions: Range<u64>,
}

/// A slice that this rank holds, and the claims on it in order.
pub struct Held {
    slice: Slice,
    claims: Vec<Claim>,
}

impl Held {
    /// `slices`, claimed by `shares`: for each, its owner and the cuts at its start and end.
    pub fn claimed<'a>(
        slices: Vec<Slice>,
        shares: impl Iterator<Item = (usize, &'a Cut, &'a Cut)> + Clone,
    ) -> Vec<Self> {
        let held = slices.into_iter().enumerate().map(|(at, slice)| {
            let claim = |(share, (owner, start, end)): (_, (_, &Cut, &Cut))| Claim {
                share,
                owner,
                positions: start[at]..end[at],
            };
            Self::new(slice, shares.clone().enumerate().map(claim))
        });
        held.collect()
    }

    /// `slice`, with the parts of `claims` that lie in it.
    fn new(slice: Slice, claims: impl Iterator<Item = Claim>) -> Self {
        let Range { start, end } = slice.positions;
        let clip = |claim: Claim| Claim {
            positions: claim.positions.start.max(start)..claim.positions.end.min(end),
            ..claim
        };
        Self {
            slice,
            claims: claims
                .map(clip)
                .filter(|claim| !claim.positions.is_empty())
                .collect(),
        }
    }
}

/// Blocks for a neighbour to pull, and the claims that they carry on.
type Parcel = (Extent, Vec<Claim>);

/// For each share that this rank owns, a stream of extents from each run, in the order of the runs.
pub type Streams = BTreeMap<usize, Vec<Vec<Extent>>>;

/// Runs every round of `cube` but the last, and returns what the last is to pull.
pub fn exchange(
    runs: Vec<Run>,
    mut held: Vec<Held>,
    cube: &[Dimension],
    plan: &Plan,
    checkpoint: &Checkpoint,
    rank: &mut Rank,
) -> Result<Streams> {
    let (&last, rounds) = cube.split_last().expect("a hypercube has a dimension");
    if !rounds.is_empty() {
        checkpoint.begin_exchange(rank)?;
    }
    for &dimension in rounds {
        held = plan.stage(Stage::Exchange, round_bytes(plan), || {
            let together =
                |a: &Claim, b: &Claim| dimension.digit(a.owner) == dimension.digit(b.owner);
            let parcels = route(plan.reader(checkpoint), &held, dimension, together, rank)?;
            let held = serving(plan, checkpoint, rank, |rank| {
                plan.write_runs(checkpoint, rank, |rank, writer| {
                    save(parcels, writer, plan, checkpoint, rank)
                })
            })?;
            checkpoint.end_round(&runs, rank).map(|()| held)
        })?;
    }
    let mut parcels = plan.stage(Stage::Split, 0, || {
        route(plan.reader(checkpoint), &held, last, |_, _| false, rank)
    })?;
    parcels.sort_by_key(|(extent, _)| (extent.run, extent.positions.start));
    let mut streams = Streams::new();
    for (extent, claims) in parcels {
        let share = streams.entry(claims[0].share).or_default();
        match share.last_mut() {
            Some(stream) if stream[0].run == extent.run => stream.push(extent),
            _ => share.push(vec![extent]),
        }
    }
    Ok(streams)
}

/// Runs `body` while this rank serves blocks, and goes on serving until every rank is done.
pub fn serving<T>(
    plan: &Plan,
    checkpoint: &Checkpoint,
    rank: &mut Rank,
    body: impl FnOnce(&mut Rank) -> Result<T>,
) -> Result<T> {
    let frames = Frames::of(plan.budget.transit)?;
    let holder = Holder::new(checkpoint.files(), frames);
    rank.serving(holder, |rank| {
        let value = body(rank)?;
        rank.post.release();
        rank.barrier().map(|()| value)
    })
}

/// Tells each neighbour along `dimension` what to pull, one parcel for claims that travel
/// `together`, and hears the same from each.
fn route(
    mut reader: Reader,
    held: &[Held],
    dimension: Dimension,
    together: impl Fn(&Claim, &Claim) -> bool + Sync,
    rank: &mut Rank,
) -> Result<Vec<Parcel>> {
    let me = rank.id();
    let outgoing = rank.work(|| {
        let divided = held.iter().filter(|it| {
            it.claims
                .iter()
                .any(|claim| claim.positions != it.slice.positions)
        });
        reader.load_indexes(divided.map(|it| &it.slice))?;
        let mut outgoing = vec![Vec::<Parcel>::new(); dimension.size];
        for Held { slice, claims } in held {
            for claims in claims.chunk_by(&together) {
                let positions = claims[0].positions.start..claims[claims.len() - 1].positions.end;
                let parcel = (reader.extent(slice, positions, me)?, claims.to_vec());
                outgoing[dimension.digit(claims[0].owner)].push(parcel);
            }
        }
        Ok(outgoing)
    })?;
    for (digit, parcels) in outgoing.iter().enumerate() {
        rank.post
            .send(dimension.neighbour(me, digit), Topic::Parcels, parcels)?;
    }
    // Each rank starts with another neighbour, so that no holder serves all at once.
    let mut incoming = Vec::new();
    for offset in 0..dimension.size {
        let neighbour = dimension.neighbour(me, (dimension.digit(me) + offset) % dimension.size);
        incoming.extend(rank.receive::<Vec<Parcel>>(neighbour, Topic::Parcels)?);
    }
    Ok(incoming)
}

/// Pulls `parcels` into this rank's file.
fn save(
    parcels: Vec<Parcel>,
    writer: &mut RunWriter<Commit>,
    plan: &Plan,
    checkpoint: &Checkpoint,
    rank: &mut Rank,
) -> Result<Vec<Held>> {
    let extents = parcels.iter().map(|(extent, _)| extent.clone()).collect();
    let mut feed = plan.feed(vec![extents], checkpoint, rank)?;
    let (mut held, parcel_count) = (Vec::new(), parcels.len() as u64);
    for (done, (extent, claims)) in (0..).zip(parcels) {
        plan.launch.meter.advance(done, parcel_count);
        writer.begin(extent.run, extent.positions.start);
        let mut due = extent.positions.end - extent.positions.start;
        while due > 0 {
            plan.launch.proceed()?;
            rank.until(|post| feed.advance(post).map(|()| feed.front(0).map(drop)))?;
            let mut blocks = Vec::new();
            while due > 0
                && blocks.len() < BLOCKS_AT_ONCE
                && let Some(queued) = feed.pop(0)?
            {
                let block = queued
                    .into_block()
                    .expect("a merge of inputs has one round");
                due -= block.row_count() as u64;
                blocks.push(block);
            }
            let write = || writer.push_blocks(&blocks, extent.file);
            rank.work_while(write, |post| feed.advance(post))?;
            feed.wake(0);
        }
        let slices = rank.work_while(|| writer.end(), |post| feed.advance(post))?;
        let claimed = |slice| Held::new(slice, claims.iter().cloned());
        held.extend(slices.into_iter().map(claimed));
    }
    let slices = held.iter().map(|held| held.slice.clone());
    writer.commit([Commit::Held(slices.collect())]);
    Ok(held)
}
