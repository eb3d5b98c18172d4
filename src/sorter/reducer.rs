//! Makes one row of each key, where the job wants that.

use crate::error::{Error, Result};
use crate::kernel::{self, Overflow};
use crate::record::Layout;
use crate::tasks;

/// Reduces sorted rows, among which all those of a key are side by side.
#[derive(Clone)]
pub struct Reducer<'a> {
    layout: &'a Layout,
    /// Whether no other rows have these keys, so that their totals can be judged.
    is_final: bool,
    /// What an error calls the inputs.
    inputs: String,
}

impl<'a> Reducer<'a> {
    /// `None` if `layout` keeps every record.
    pub fn new(layout: &'a Layout, is_final: bool, inputs: String) -> Option<Self> {
        layout.mode().reduces().then_some(Self {
            layout,
            is_final,
            inputs,
        })
    }

    /// The first row of each key, with the totals of all, in pieces that are not empty.
    pub(super) fn reduce<'b>(&self, rows: &'b mut [u8]) -> Result<Vec<&'b mut [u8]>> {
        kernel::reduce(self.layout.shape(), self.layout.totals(), rows)
            .map_err(|it| self.explain(it))
    }

    /// Those of the reduced rows that go on.
    pub(super) fn sift<'b>(&self, mut pieces: Vec<&'b mut [u8]>) -> Result<Vec<&'b [u8]>> {
        let Self { layout, .. } = *self;
        if self.is_final && layout.sifts() {
            let sift =
                |rows| kernel::sift(layout.shape(), (layout.totals(), layout.min_count()), rows);
            pieces = tasks::try_map(pieces, sift).map_err(|it| self.explain(it))?;
        }
        Ok(pieces.into_iter().map(|rows| &*rows).collect())
    }

    fn explain(&self, Overflow(total): Overflow) -> Error {
        let (inputs, value_type) = (&self.inputs, total.value_type);
        Error::failed(format!(
            "the sum of a key in {inputs} overflows its field, which is {value_type}"
        ))
        .advise("store that field as a wider integer")
        .futile()
    }
}
