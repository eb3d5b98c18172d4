//! Writes a file of values or records to sort. It appears whole, by a rename, or not at all.

mod args;
mod content;
mod pattern;
mod plan;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use qmsort::internals::cli::{Program, launch};
use qmsort::internals::cluster::{Allowance, Rank, piece};
use qmsort::internals::error::Context;
use qmsort::internals::storage::{Access, AnyStorage, Disk, File, Frames, Stat, Store, if_present};
use qmsort::{Error, Result};
use rayon::prelude::*;

use args::Args;
use content::{Content, MARGIN_BYTES};

/// One write. A multiple of 64 KiB, so no two ranks write the same page.
const STEP_BYTES: u64 = 2 << 20;

/// Writes are synchronous, so a second thread fills its buffer while the first waits.
const THREADS_PER_CORE: usize = 2;

fn main() -> ExitCode {
    launch::<Args>()
}

impl Program for Args {
    fn run(&self, rank: &mut Rank) -> Result<u8> {
        let (plan, description) = self.plan()?;
        let storage: AnyStorage = Arc::new(Disk::default());
        let begun = rank.lead(|| begin(&storage, &self.output, plan.size_bytes()));
        let (unfinished, output) = rank.conclude(begun)?;

        let content = Content::new(&plan, self.pattern, self.seed);
        let written = write_piece(rank, &storage, &unfinished, &content, plan.size_bytes())
            .and_then(|()| rank.barrier())
            .and_then(|()| rank.lead(|| publish(&storage, &unfinished, &output)));
        let written = rank.conclude(written);

        if rank.id() == 0 && written.is_err() {
            storage.remove(&unfinished).ok();
        } else if rank.id() == 0 && !self.quiet {
            let (count, path) = (plan.record_count, self.output.display());
            writeln!(
                io::stderr(),
                "qmgen: wrote {count} records to {path} ({description})"
            )
            .ok();
        }
        written.map(|()| 0)
    }
}

/// Makes the unfinished file beside the one that `path` leads to, and gives both their paths.
fn begin(storage: &AnyStorage, path: &Path, size_bytes: u64) -> Result<(PathBuf, PathBuf)> {
    let existing = if_present(storage.stat(path)).cannot("write", path)?;
    if let Some(kind) = existing.as_ref().and_then(Stat::irregular) {
        return Err(Error::failed(format!("{} is {kind}", path.display()))
            .advise("name a regular file as the output"));
    }
    let output = storage.resolve(path).cannot("write", path)?;
    storage.check_replaceable(path).cannot("write", path)?;
    // The same name each time, so that a rerun replaces what a killed run has left.
    let unfinished = output.with_added_extension("qmgen-partial");
    if_present(storage.remove(&unfinished)).cannot("write", path)?;
    let file = storage
        .open(&unfinished, Access::Create)
        .cannot("write", path)?;
    let sized = file
        .resize(size_bytes)
        .inspect_err(|_| drop(storage.remove(&unfinished)));
    sized.cannot("write", path)?;
    Ok((unfinished, output))
}

fn write_piece(
    rank: &mut Rank,
    storage: &AnyStorage,
    unfinished: &Path,
    content: &Content,
    size_bytes: u64,
) -> Result<()> {
    let threads = THREADS_PER_CORE * Allowance::agree(rank)?.threads;
    rank.use_threads(threads);
    let frames = Frames::new(STEP_BYTES as usize + 2 * MARGIN_BYTES, threads)?;
    let steps = piece(size_bytes.div_ceil(STEP_BYTES), rank.id(), rank.count());
    rank.work(|| {
        storage.refresh();
        let file = File::open(storage, unfinished, Access::Write)?;
        // In order, so that the filesystem can lay the file out in long extents.
        steps.par_bridge().try_for_each(|step| {
            let start = step * STEP_BYTES;
            let range = start..size_bytes.min(start + STEP_BYTES);
            file.write_at(content.fill(range, frames.take().room()), start)
        })?;
        file.sync()
    })
}

fn publish(storage: &AnyStorage, unfinished: &Path, output: &Path) -> Result<()> {
    // A filesystem without modes refuses this, and then there is nothing to keep.
    storage.inherit_access(unfinished, output).ok();
    storage.rename(unfinished, output).cannot("write", output)
}
