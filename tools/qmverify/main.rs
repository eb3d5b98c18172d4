//! Checks that a file is sorted and, given the input, that it is the sort of that input.

mod args;
mod argsort;
mod by_key;
mod census;
mod check;
mod code;
mod exchange;
mod files;
mod key;
mod means;
mod order;
mod parts;
mod recent;
mod records;
mod router;
mod scatter;
mod scratch;
mod sections;
mod shelf;
mod shuffle;
mod specialise;
mod table;
mod tally;
mod totals;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use qmsort::internals::cli::{Program, launch};
use qmsort::internals::cluster::{Allowance, Alone, Rank};
use qmsort::internals::storage::{AnyStorage, Disk, name_of_input};
use qmsort::{Error, Format, Mode, Result};

use args::Args;
use check::{Check, Verdict};
use code::Code;
use files::Files;
use key::Key;
use means::Means;
use parts::Parts;
use scratch::Scratch;
use shelf::Shelf;

/// A thread's memory by default. With it, an output of some 3 billion keys is cut only once.
const THREAD_BYTES: usize = 64 << 20;

fn main() -> ExitCode {
    launch::<Args>()
}

impl Program for Args {
    const FAILURE: u8 = 2;

    fn must_match(field: &str) -> bool {
        !matches!(field, "memory" | "temp_dir")
    }

    fn run(&self, rank: &mut Rank) -> Result<u8> {
        let outcome = self.verify(rank);
        let (status, text) = rank.conclude(outcome)?;
        if status != 0 || !self.quiet {
            say(rank, &text);
        }
        Ok(status)
    }
}

impl Args {
    /// The exit status, and what to say.
    fn verify(&self, rank: &mut Rank) -> Result<(u8, String)> {
        let (inputs, output) = self.paths(rank)?;
        let format = Format::from(self.format.clone());
        let storage: AnyStorage = Arc::new(Disk::default());
        format.check(inputs.len().max(1))?;
        let scratch = Scratch::new(&storage, self.temp_dir.as_deref(), output);
        let (means, mut streams) = (self.means(scratch, rank)?, Vec::new());
        let has_streams = rank.lead(|| {
            streams = shelf::streams(
                inputs.iter().map(PathBuf::as_path).chain([output]),
                &format,
                &storage,
            )?;
            Ok(!streams.is_empty())
        })?;
        let inputs: Vec<_> = inputs
            .iter()
            .map(|it| name_of_input(it).to_owned())
            .collect();
        let judge = |rank: &mut Rank| {
            let shelf = Shelf::new(&storage, &streams, &format, &means.scratch)?;
            judge(
                (&inputs, name_of_input(output)),
                &format,
                &shelf,
                means.clone(),
                rank,
            )
        };
        if !has_streams {
            return judge(rank);
        }
        // Only rank 0 has their copies.
        let verdict = (rank.id() == 0).then(|| {
            let mut alone = Rank::new(Box::new(Alone));
            alone.use_threads(means.threads);
            judge(&mut alone)
        });
        rank.broadcast(verdict.transpose()?)
    }

    fn means<'a>(&self, scratch: Scratch<'a>, rank: &mut Rank) -> Result<Means<'a>> {
        let Allowance {
            threads,
            memory_bytes,
        } = Allowance::agree(rank)?;
        rank.use_threads(threads);
        let by_default = (threads * THREAD_BYTES).min(memory_bytes as usize);
        Ok(Means {
            threads,
            thread_bytes: self.memory.unwrap_or(by_default) / threads,
            scratch,
        })
    }
}

fn judge(
    (inputs, output): (&[PathBuf], &Path),
    format: &Format,
    shelf: &Shelf,
    means: Means,
    rank: &mut Rank,
) -> Result<(u8, String)> {
    let parts = &match format.columns {
        true if inputs.is_empty() && format.keys.is_empty() => {
            let cause = "a folder does not say in which order its columns were named";
            return Err(Error::usage(cause).advise("pass --key or --input, as qmsort had them"));
        }
        true => files::columns_in(output, inputs, shelf)?,
        false => parts::files_of(output, format, shelf),
    };
    let files = rank.lead(|| Files::examine(shelf, format, inputs, (output, parts)))?;
    let reading = &files.reading;
    if let Some(doubt) = &reading.doubt {
        say(rank, doubt);
    }
    let (path, mut read_as) = (output.display(), reading.description.clone());
    if reading.assumed {
        read_as += ", which is only the default: -t sets the type";
    }
    if files::is_snapshot(reading) {
        read_as += "; nothing else in the file is checked";
    }
    let wrong = |fault: &str| (1, format!("{path} is wrong: {fault}\n  read as {read_as}"));
    let check = &Check {
        format,
        reading,
        key: Key::new(&reading.fields, reading),
        code: Code::new(&reading.fields),
        input: files.input(shelf, inputs),
        output: match files.output(shelf, parts) {
            Ok(records) => records,
            Err(mismatch) => return Ok(wrong(mismatch)),
        },
        means,
    };
    let mut verdict = match (format.shuffle, format.mode) {
        (Some(seed), _) => check.shuffle(seed, rank)?,
        (_, Mode::Argsort) => check.positions(rank)?,
        _ => check.records(rank)?,
    };
    if let (Verdict::Right(_), Some(_)) = (&verdict, format.parts) {
        let parts = Parts {
            check,
            files: parts,
            counts: files.output_counts(),
        };
        verdict = rank
            .lead(|| parts.fault(shelf))?
            .map_or(verdict, Verdict::Wrong);
    }
    let count = check.output.count;
    Ok(match verdict {
        Verdict::Right(claim) => (
            0,
            format!("{path} is right: its {count} records {claim}\n  read as {read_as}"),
        ),
        Verdict::Wrong(fault) => wrong(&fault),
    })
}

fn say(rank: &Rank, text: &str) {
    if rank.id() == 0 {
        writeln!(io::stderr(), "qmverify: {text}").ok();
    }
}
