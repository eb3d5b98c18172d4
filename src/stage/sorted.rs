//! Stage 2 of `--merge`: mapped inputs are runs as they lie.
//!
//! The merge checks the order of what it reads, and stamps tell that the inputs stay the same. They
//! are read beforehand only where that is not enough: if stamps prove nothing or have moved, or if
//! earlier work is kept, since a search in an input that is out of order may not end where the last one did.

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::Ordering;

use crate::checkpoint::{Checkpoint, gaps};
use crate::cluster::Rank;
use crate::error::Result;
use crate::job::Stage;
use crate::kernel::first_fall;
use crate::plan::Plan;
use crate::run::{Run, Slice, out_of_order};
use crate::sorter::Load;
use crate::source::{Chunk, Kind};
use crate::storage::steps;

/// The runs of the inputs that make up `unsorted`.
pub fn take_as_runs(
    unsorted: &[Range<u64>],
    plan: &Plan,
    checkpoint: &mut Checkpoint,
    rank: &mut Rank,
) -> Result<Vec<Run>> {
    let source = &plan.source;
    let trusts_stamps = rank
        .all_reduce(plan.launch.trusts_stamps.load(Ordering::Relaxed), |a, b| {
            a && b
        })?;
    if trusts_stamps && source.survey.moves_stamps && !checkpoint.saved.has_merged() {
        checkpoint.read_each(
            unsorted,
            |input| Ok(vec![source.unread(input.clone())]),
            rank,
        )?;
    } else {
        plan.stage(Stage::Runs, 0, || check_order(plan, checkpoint, rank))?;
    }
    let run = |(input, positions): (usize, Range<u64>)| {
        let (data, count) = (
            source.survey.reading.data[input].clone(),
            positions.end - positions.start,
        );
        Run::new(
            positions.clone(),
            vec![Slice::of_input(input, positions.start, data, count)],
        )
    };
    Ok(source
        .pieces(unsorted, |_| true)
        .into_iter()
        .map(run)
        .collect())
}

/// Reads what no earlier call has, each range with the record before it.
fn check_order(plan: &Plan, checkpoint: &mut Checkpoint, rank: &mut Rank) -> Result<()> {
    let (source, axis) = (&plan.source, &plan.source.axis);
    let read = checkpoint.saved.chunks.iter().filter(|it| !it.is_unread());
    let unread = gaps(read.map(|it| it.input.clone()), axis.all().end);
    let pieces = source
        .pieces(&unread, |kind| kind == Kind::Mapped)
        .into_iter();
    let ranges: Vec<_> = pieces
        .flat_map(|(_, it)| steps(it, plan.budget.chunk_rows))
        .collect();
    let rows = Mutex::new(Load::new(plan.layout(), plan.budget.chunk_rows + 1)?);
    let check = |range: &Range<u64>| -> Result<Vec<Chunk>> {
        let input = axis.input_at(range.start);
        let (first, mut rows) = (axis.positions(input).start, rows.lock().unwrap());
        let start = range.start.saturating_sub(1).max(first);
        source.prefetch(start..range.end);
        let chunk = rows.fill(source, start..range.end)?;
        match first_fall(rows.shape(), rows.rows()) {
            Some(row) => Err(out_of_order(
                &plan.launch.inputs()[input],
                start - first + row as u64,
            )),
            None => Ok(vec![chunk]),
        }
    };
    checkpoint.read_each(&ranges, check, rank)
}
