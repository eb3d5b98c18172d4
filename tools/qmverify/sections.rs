//! Brings each record of the input to the part of the output that should hold it.
//!
//! The output is cut into sections whose keys fit in a thread's cache. One pass over the input
//! makes an entry of each record and deals it, by its key, into its section's pile in scratch
//! space. Each section is then held against its pile. One that is too large for the memory is cut
//! again in the same way.

use std::ops::Range;

use qmsort::Result;
use qmsort::internals::cluster::{Rank, piece};
use qmsort::internals::storage::Buffer;
use rayon::prelude::*;

use crate::exchange::{exchange, share};
use crate::means::Means;
use crate::router::{Router, Shape};
use crate::scatter::Scatter;
use crate::scratch::{Block, Pile};
use crate::table::INDEX_WORDS_PER_ROW;
use crate::tally::{Fault, first};

/// The cuts that a thread seeks in a row, so that it can pass over those within one key.
const CUTS_PER_TASK: usize = 64;

/// A check that needs the input's records beside those of the output.
pub trait Inspection: Sync {
    fn shape(&self) -> Shape;

    /// Passes the entries of the input's records at `positions` to `scatter`, in order.
    fn deal(&self, positions: Range<u64>, scatter: &mut Scatter) -> Result<()>;

    /// The key of the entries that belong at this place of the output.
    fn key_at(&self, place: u64) -> Result<Vec<u64>>;

    /// The places that have the key of `place`.
    fn places_like(&self, place: u64) -> Result<Range<u64>>;

    /// Holds the output's `places` against their entries.
    fn inspect(&self, places: Range<u64>, pile: &[Block], room: Room) -> Result<Option<Fault>>;
}

/// Memory for inspecting a section. It holds what the one before left there.
pub struct Room<'a> {
    /// For each key, an entry and a word.
    pub rows: &'a mut [u64],
    /// For each key, a word.
    pub notes: &'a mut [u64],
    /// For the table of the rows.
    pub index: &'a mut [u64],
}

/// Inspects all of an output of `place_count` records, on all threads of all ranks.
pub fn inspect(
    inspection: &impl Inspection,
    (input_count, place_count): (u64, u64),
    means: &Means,
    rank: &mut Rank,
) -> Result<Option<Fault>> {
    let sections = Sections { inspection, means };
    let rank_count = rank.count();
    let cuts = rank.lead(|| sections.cut(&sections.measure(0..place_count)?, rank_count))?;
    let own = piece(input_count, rank.id(), rank_count);
    let piles = rank.work(|| {
        means.scatter(&sections.router(&cuts), own, |part, scatter| {
            inspection.deal(part, scatter)
        })
    })?;
    let piles = exchange(piles, &means.scratch, rank)?;
    let all = between(0..place_count, &cuts);
    let own = &all[share(all.len(), rank.id(), rank)];
    let fault = rank.work(|| sections.inspect(own, piles))?;
    rank.all_reduce(fault, first)
}

/// The place at which a section starts, and the key there.
type Cut = (u64, Vec<u64>);

struct Section {
    places: Range<u64>,
    /// The places after those of its first key. Only these can make it too large, as a key with
    /// many records starts a section.
    later: Range<u64>,
}

impl Section {
    /// At least as many as it has.
    fn key_count(&self) -> usize {
        1 + (self.later.end - self.later.start) as usize
    }
}

struct Sections<'a, I> {
    inspection: &'a I,
    means: &'a Means<'a>,
}

impl<I: Inspection> Sections<'_, I> {
    fn inspect(&self, places: &[Range<u64>], piles: Vec<Pile>) -> Result<Option<Fault>> {
        let sections = places.par_iter().map(|places| self.measure(places.clone()));
        let sections = sections.collect::<Result<Vec<_>>>()?;
        // A table numbers its rows and lists with 32 bits.
        let most_keys = (self.means.thread_bytes / self.bytes_per_key()).clamp(2, 1 << 30);
        let (small, large): (Vec<_>, Vec<_>) = (sections.into_iter().zip(piles))
            .partition(|(section, _)| section.key_count() <= most_keys);
        let key_count = small.iter().map(|(section, _)| section.key_count()).max();
        let key_count = key_count.unwrap_or(0);
        // In order, so that the threads read the output as one stream.
        let faults = small.into_iter().par_bridge().map_init(
            || Buffer::new(key_count * self.bytes_per_key()),
            |buffer, (section, pile)| {
                let buffer = buffer.as_mut().map_err(|error| error.clone())?;
                let words = bytemuck::cast_slice_mut(buffer);
                let (rows, rest) = words.split_at_mut(key_count * self.row_words());
                let (notes, index) = rest.split_at_mut(key_count);
                (self.inspection).inspect(section.places, &pile, Room { rows, notes, index })
            },
        );
        let fault = faults.try_reduce(|| None, |a, b| Ok(first(a, b)))?;
        large.into_iter().try_fold(fault, |fault, (section, pile)| {
            let cuts = self.cut(&section, 1)?;
            let piles = self.means.scatter_again(&self.router(&cuts), &pile)?;
            Ok(first(
                fault,
                self.inspect(&between(section.places, &cuts), piles)?,
            ))
        })
    }

    fn measure(&self, places: Range<u64>) -> Result<Section> {
        let later = match places.is_empty() {
            true => places.clone(),
            false => self.inspection.places_like(places.start)?.end..places.end,
        };
        Ok(Section { places, later })
    }

    /// Cuts `section`, between keys, into nearly equal ones for the threads of so many ranks.
    fn cut(&self, section: &Section, rank_count: usize) -> Result<Vec<Cut>> {
        let (size_bytes, least) = (
            section.key_count() * self.bytes_per_key(),
            2 * rank_count * self.means.threads,
        );
        // The cuts' own keys must be small beside the blocks, however long they are.
        let count = (self
            .means
            .pile_count(size_bytes, 8 * self.bytes_per_key(), least))
        .max(rank_count);
        let Range { start, end } = section.later;
        let aims = (1..count).map(|part| start + piece(end - start, part, count).start);
        let aims: Vec<_> = aims.filter(|&aim| aim < end).collect();
        let cuts = aims.par_chunks(CUTS_PER_TASK).map(|aims| {
            let (mut cuts, mut passed) = (Vec::new(), 0);
            for &aim in aims {
                if aim >= passed {
                    let like = self.inspection.places_like(aim)?;
                    cuts.push((like.start, self.inspection.key_at(aim)?));
                    passed = like.end;
                }
            }
            Ok(cuts)
        });
        let mut cuts = cuts.collect::<Result<Vec<_>>>()?.concat();
        cuts.dedup();
        Ok(cuts)
    }

    fn router(&self, cuts: &[Cut]) -> Router {
        Router::new(cuts.iter().map(|cut| &cut.1[..]), self.inspection.shape())
    }

    fn row_words(&self) -> usize {
        self.inspection.shape().entry_words + 1
    }

    /// Of a [`Room`].
    fn bytes_per_key(&self) -> usize {
        8 * (self.row_words() + 1 + INDEX_WORDS_PER_ROW)
    }
}

/// The sections that `cuts` make of `places`.
fn between(places: Range<u64>, cuts: &[Cut]) -> Vec<Range<u64>> {
    let inner = cuts.iter().map(|cut| cut.0);
    let starts = [places.start].into_iter().chain(inner.clone());
    let ends = inner.chain([places.end]);
    starts.zip(ends).map(|(start, end)| start..end).collect()
}
