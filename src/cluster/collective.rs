//! Reductions and broadcasts over a binary tree, so that no rank sends a value more than twice.
//!
//! They are built from notes, not from MPI's collectives, so that a rank goes on serving while it
//! waits and can combine values of any type. Every rank calls them in the same order.

use std::ops::Range;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Rank, Topic};
use crate::error::Result;

impl Rank {
    /// Combines all ranks' values, lower ranks' on the left. Only rank 0 gets the result.
    pub fn reduce<T: Serialize + DeserializeOwned>(
        &mut self,
        mut value: T,
        combine: impl Fn(T, T) -> T,
    ) -> Result<Option<T>> {
        for child in self.children() {
            value = combine(value, self.receive(child, Topic::Collective)?);
        }
        match self.parent() {
            Some(parent) => self
                .post
                .send(parent, Topic::Collective, &value)
                .map(|()| None),
            None => Ok(Some(value)),
        }
    }

    /// Gives every rank the value of rank 0, which alone passes `Some`.
    pub fn broadcast<T: Serialize + DeserializeOwned>(&mut self, value: Option<T>) -> Result<T> {
        let value = match self.parent() {
            Some(parent) => self.receive(parent, Topic::Collective)?,
            None => value.expect("rank 0 has the value"),
        };
        for child in self.children().into_iter().rev() {
            self.post.send(child, Topic::Collective, &value)?;
        }
        Ok(value)
    }

    /// Runs `work` on rank 0 alone, and gives every rank its result.
    pub fn lead<T: Serialize + DeserializeOwned + Send>(
        &mut self,
        work: impl FnOnce() -> Result<T> + Send,
    ) -> Result<T> {
        let value = (self.id() == 0).then(|| self.work(work)).transpose()?;
        self.broadcast(value)
    }

    /// As [`reduce`](Self::reduce), but every rank gets the result.
    pub fn all_reduce<T: Serialize + DeserializeOwned>(
        &mut self,
        value: T,
        combine: impl Fn(T, T) -> T,
    ) -> Result<T> {
        let reduced = self.reduce(value, combine)?;
        self.broadcast(reduced)
    }

    /// Combines the ranks' lists, all of one length, item by item.
    pub fn all_reduce_each<T: Serialize + DeserializeOwned>(
        &mut self,
        values: Vec<T>,
        combine: impl Fn(T, T) -> T,
    ) -> Result<Vec<T>> {
        self.all_reduce(values, |a, b| {
            a.into_iter().zip(b).map(|(a, b)| combine(a, b)).collect()
        })
    }

    /// Joins the ranks' lists in order, on rank 0.
    pub fn gather<T: Serialize + DeserializeOwned>(
        &mut self,
        values: Vec<T>,
    ) -> Result<Option<Vec<T>>> {
        self.reduce(values, concatenate)
    }

    /// Joins the ranks' lists in order, on every rank.
    pub fn all_gather<T: Serialize + DeserializeOwned>(
        &mut self,
        values: Vec<T>,
    ) -> Result<Vec<T>> {
        self.all_reduce(values, concatenate)
    }

    /// Returns once every rank has called it.
    pub fn barrier(&mut self) -> Result<()> {
        self.all_reduce((), |(), ()| ())
    }

    fn parent(&self) -> Option<usize> {
        self.subtree().0
    }

    fn children(&self) -> Vec<usize> {
        let subtrees = halves(self.subtree().1).into_iter();
        subtrees.filter_map(|mut ranks| ranks.next()).collect()
    }

    /// This rank's parent, and the ranks of the subtree that it is the first and the root of.
    fn subtree(&self) -> (Option<usize>, Range<usize>) {
        let (id, mut parent, mut ranks) = (self.id(), None, 0..self.count());
        while ranks.start != id {
            parent = Some(ranks.start);
            let [low, high] = halves(ranks);
            ranks = if id < high.start { low } else { high };
        }
        (parent, ranks)
    }
}

/// The subtrees below the first of `ranks`.
fn halves(ranks: Range<usize>) -> [Range<usize>; 2] {
    let middle = (ranks.start + 1).midpoint(ranks.end);
    [ranks.start + 1..middle, middle..ranks.end]
}

/// `a`, then `b`.
pub fn concatenate<T>(mut a: Vec<T>, b: Vec<T>) -> Vec<T> {
    a.extend(b);
    a
}
