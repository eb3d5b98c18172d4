//! Reductions and broadcasts over a binomial tree.
//!
//! They are built from notes, not from MPI's collectives, so that a rank goes on serving while it
//! waits and can combine values of any type. Every rank calls them in the same order.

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
        let id = self.id();
        (id > 0).then(|| id & (id - 1))
    }

    fn children(&self) -> Vec<usize> {
        let id = self.id();
        let children = (0..id.trailing_zeros()).map(|bit| id + (1 << bit));
        children.take_while(|&child| child < self.count()).collect()
    }
}

/// `a`, then `b`.
pub fn concatenate<T>(mut a: Vec<T>, b: Vec<T>) -> Vec<T> {
    a.extend(b);
    a
}
