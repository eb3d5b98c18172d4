//! What a rank may use, and how it deals entries into piles with that.

use std::ops::Range;

use qmsort::Result;
use qmsort::internals::cluster::piece;
use rayon::prelude::*;

use crate::exchange::join;
use crate::router::Router;
use crate::scatter::Scatter;
use crate::scratch::{self, Block, Pile, Scratch};

/// What a pile's table should take, so that each thread finds it in its part of the cache.
const TABLE_BYTES: usize = 2 << 20;

/// Shorter writes cost more in system calls than a second cut would.
const LEAST_BLOCK_BYTES: usize = 32 << 10;

/// More blocks than this, all being filled, push each other's last lines out of the cache.
const MOST_PILES: usize = 2 << 10;

#[derive(Clone)]
pub struct Means<'a> {
    pub threads: usize,
    pub thread_bytes: usize,
    pub scratch: Scratch<'a>,
}

impl Means<'_> {
    /// The piles for tables of `size_bytes` in all: `least` or more, if each can have `block_bytes`.
    pub fn pile_count(&self, size_bytes: usize, block_bytes: usize, least: usize) -> usize {
        let most = (self.thread_bytes / block_bytes.max(LEAST_BLOCK_BYTES)).clamp(16, MOST_PILES);
        let table_bytes = TABLE_BYTES.min(self.thread_bytes * 3 / 4).max(1);
        size_bytes.div_ceil(table_bytes).max(least).min(most)
    }

    /// Has each thread `deal` its part of `all`. Gives the piles.
    pub fn scatter(
        &self,
        router: &Router,
        all: Range<u64>,
        deal: impl Fn(Range<u64>, &mut Scatter) -> Result<()> + Sync,
    ) -> Result<Vec<Pile>> {
        let parts = (0..self.threads).into_par_iter().map(|thread| {
            let mut scatter = Scatter::new(router, self.scratch.spool()?, self.thread_bytes)?;
            let part = piece(all.end - all.start, thread, self.threads);
            deal(all.start + part.start..all.start + part.end, &mut scatter)?;
            scatter.finish()
        });
        Ok(join(parts.collect::<Result<Vec<_>>>()?))
    }

    /// Deals a `pile` into smaller ones.
    pub fn scatter_again(&self, router: &Router, pile: &[Block]) -> Result<Vec<Pile>> {
        self.scatter(router, 0..pile.len() as u64, |part, scatter| {
            let blocks = &pile[part.start as usize..part.end as usize];
            scratch::visit(blocks, |entries| scatter.add(entries))
        })
    }
}
