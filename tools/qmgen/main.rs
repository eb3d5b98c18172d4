//! Writes a file of values or records to sort. It appears whole, by a rename, or not at all.

mod args;
mod content;
mod pattern;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use qmsort::cli::{Program, launch};
use qmsort::cluster::{Allowance, Rank, piece};
use qmsort::error::{Context, Error, Result};
use qmsort::record::{Format, Key, Npy, Reading};
use qmsort::storage::{Access, Disk, File, Frames, Shared, Stat, if_present};
use rayon::prelude::*;

use args::Args;
use content::{Content, MARGIN_BYTES, Plan};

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
        let storage: Shared = Arc::new(Disk::default());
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

impl Args {
    /// The file to write, and its layout in words.
    fn plan(&self) -> Result<(Plan, String)> {
        let mut format = Format::from(self.layout.clone());
        format.check(1)?;
        if let Some(key) = format
            .keys
            .iter()
            .find(|key| matches!(key, Key::Named { .. }))
        {
            return Err(
                Error::usage(format!("--key {key} does not say where the key lies"))
                    .advise("pass --record-size BYTES and --key OFFSET:TYPE"),
            );
        }
        let header_bytes = format.header_bytes.take().or(format.skip_bytes.take());
        let reading = format.resolve(&[(&self.output, 0)], |_, _| Ok(Vec::new()))?;
        let record_bytes = reading.layout.record_bytes();
        let fitting = self.size.unwrap_or(0) / record_bytes as u64;
        let record_count = self.record_count.unwrap_or(fitting);
        let header = match self.output.extension().is_some_and(|end| end == "npy") {
            true => npy_header(&format, &reading, header_bytes)?.render(record_count),
            false => Vec::new(),
        };
        let data_offset = header_bytes.unwrap_or(header.len() as u64);
        let size_bytes = u128::from(data_offset) + u128::from(record_count) * record_bytes as u128;
        if i64::try_from(size_bytes).is_err() {
            return Err(Error::usage(format!("no file can have {size_bytes} bytes"))
                .advise("pass a smaller -n or --size"));
        }
        let plan = Plan {
            header,
            data_offset,
            record_bytes,
            record_count,
            fields: reading.fields,
        };
        Ok((plan, reading.description))
    }
}

fn npy_header(format: &Format, reading: &Reading, header_bytes: Option<u64>) -> Result<Npy> {
    let npy = match format.record_bytes {
        Some(record_bytes) => Npy::of_records(record_bytes, &reading.fields),
        None => Npy::of_values(reading.fields[0].value_type),
    };
    let cause = match (npy, header_bytes) {
        (Some(npy), None) => return Ok(npy),
        (None, _) => "a .npy can hold neither 128-bit integers nor keys that overlap",
        (_, Some(_)) => "a .npy has its own header, and takes no --header or --skip",
    };
    Err(Error::usage(cause).advise("for a raw file, choose a name that does not end in .npy"))
}

/// Makes the unfinished file beside the one that `path` leads to, and gives both their paths.
fn begin(storage: &Shared, path: &Path, size_bytes: u64) -> Result<(PathBuf, PathBuf)> {
    let existing = if_present(storage.stat(path)).cannot("write", path)?;
    if let Some(kind) = existing.as_ref().and_then(Stat::irregular) {
        return Err(Error::failed(format!("{} is {kind}", path.display()))
            .advise("name a regular file as the output"));
    }
    let output = storage.resolve(path).cannot("write", path)?;
    // The same name each time, so that a rerun replaces what a killed run has left.
    let unfinished = output.with_added_extension("qmgen-partial");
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
    storage: &Shared,
    unfinished: &Path,
    content: &Content,
    size_bytes: u64,
) -> Result<()> {
    let threads = THREADS_PER_CORE * Allowance::agree(rank)?.threads;
    rank.use_threads(threads);
    let frames = Frames::new(STEP_BYTES as usize + 2 * MARGIN_BYTES, threads)?;
    let steps = piece(size_bytes.div_ceil(STEP_BYTES), rank.id(), rank.count());
    rank.work(|| {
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

fn publish(storage: &Shared, unfinished: &Path, output: &Path) -> Result<()> {
    let replaced = storage.stat(output).ok();
    (storage.set_permissions(unfinished, replaced.as_ref()))
        .and_then(|()| storage.rename(unfinished, output))
        .cannot("write", output)
}
