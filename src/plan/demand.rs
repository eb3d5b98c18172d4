//! What a job asks of a rank's memory.

use super::Resources;
use crate::budget::{Budget, Demand};
use crate::checkpoint::{Saved, unsorted};
use crate::cluster::Rank;
use crate::error::Result;
use crate::launch::Launch;
use crate::record::{Mode, Reading};
use crate::sorter::{Sorter, Workspace};
use crate::source::{Kind, Source, Windows, unpacking_bytes};

/// How the streams that no `saved` run sorts are read, if there are any.
pub fn windows(
    source: &Source,
    saved: &Saved,
    resources: Resources,
    rank: &Rank,
) -> Option<Windows> {
    let gaps = unsorted(&saved.runs, source.axis.all().end);
    let count = |kind: fn(Kind) -> bool| source.pieces(&gaps, kind).len();
    let lanes = count(|kind| kind == Kind::Archive)
        .div_ceil(rank.count())
        .min(resources.threads);
    let windows = Windows::new(resources.memory_bytes, source.survey.window_bytes, lanes);
    (count(|kind| kind != Kind::Mapped) > 0).then_some(windows)
}

/// What a table leaves. It needs room to be unpacked, and later a copy of the frames to be scattered.
pub fn beside_table(reading: &Reading, resources: Resources) -> Resources {
    let room_bytes = unpacking_bytes(resources.memory_bytes);
    resources.less(match &reading.table {
        Some(table) if table.most_chunk_bytes().is_some() => 2 * room_bytes,
        Some(_) => room_bytes,
        None => 0,
    })
}

/// Divides up what the `windows` leave.
pub fn budget(
    launch: &Launch,
    demand: Demand,
    resources: Resources,
    windows: Option<Windows>,
) -> Result<Budget> {
    resources
        .less(windows.map_or(0, |it| it.size_bytes))
        .budget(launch, demand)
}

/// What a job that starts afresh needs memory for. Each lane fills one chunk while another is sorted.
pub fn demand(launch: &Launch, reading: &Reading, windows: Option<Windows>, rank: &Rank) -> Demand {
    let (layout, shape) = (&reading.layout, reading.layout.shape());
    Demand {
        record_count: reading.record_count,
        row_bytes: shape.row_bytes,
        sort_bytes_per_row: Sorter::bytes_per_row(
            layout,
            windows.map_or(1, |it| 2 * it.lane_count),
        ),
        merge_bytes_per_row: Workspace::bytes_per_row(shape),
        rank_count: rank.count(),
        saved_runs: 0,
        // The runs of an argsort are larger than its files, and leave no scratch for shorter blocks.
        block_rows: (layout.mode() == Mode::Argsort)
            .then(|| launch.grain.block_rows(shape.row_bytes)),
    }
}
