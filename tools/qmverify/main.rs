//! Checks that a file is sorted and, given the input, that it is the sort of that input.

mod args;
mod argsort;
mod by_key;
mod files;
mod key;
mod order;
mod records;
mod tally;

use std::io::{self, Write};
use std::process::ExitCode;
use std::sync::Arc;

use qmsort::cli::{Program, launch};
use qmsort::cluster::{Allowance, Rank};
use qmsort::error::Result;
use qmsort::record::{Format, Mode};
use qmsort::storage::{Disk, Shared};

use args::Args;
use files::Files;
use key::Key;
use records::Records;

fn main() -> ExitCode {
    launch::<Args>()
}

/// What is checked, and with which means.
struct Check<'a> {
    mode: Mode,
    key: Key<'a>,
    input: Option<Records<'a>>,
    output: Records<'a>,
    memory_bytes: usize,
    threads: usize,
}

enum Verdict {
    /// What was shown of the output's records, each as the end of a sentence.
    Right(Vec<String>),
    Wrong(String),
}

impl Verdict {
    fn right(claim: &str) -> Self {
        Self::Right(vec![claim.to_owned()])
    }

    /// Both together. Of two faults the later counts, since a later check says more.
    fn and(self, later: Self) -> Self {
        match (self, later) {
            (Self::Right(claims), Self::Right(more)) => Self::Right([claims, more].concat()),
            (_, wrong @ Self::Wrong(_)) | (wrong, _) => wrong,
        }
    }
}

impl Program for Args {
    const FAILURE: u8 = 2;

    fn run(&self, rank: &mut Rank) -> Result<u8> {
        let outcome = self.verify(rank);
        let (status, text) = rank.conclude(outcome)?;
        if rank.id() == 0 && (status != 0 || !self.quiet) {
            writeln!(io::stderr(), "qmverify: {text}").ok();
        }
        Ok(status)
    }
}

impl Args {
    /// The exit status, and what to say.
    fn verify(&self, rank: &mut Rank) -> Result<(u8, String)> {
        let (inputs, output) = self.paths()?;
        let format = Format::from(self.format.clone());
        let storage: Shared = Arc::new(Disk::default());
        let threads = Allowance::agree(rank)?.threads;
        rank.use_threads(threads);

        let path = output.display();
        let files = match rank.lead(|| Files::examine(&storage, &format, &inputs, output))? {
            Ok(files) => files,
            Err(mismatch) => return Ok((1, format!("{path} is wrong: {mismatch}"))),
        };
        let reading = files.reading();
        let check = Check {
            mode: format.mode,
            key: Key(&reading.fields),
            input: files.input(&storage, &inputs),
            output: files.output(&storage, output),
            memory_bytes: self.memory,
            threads,
        };
        let verdict = match format.mode {
            Mode::Argsort => check.positions(rank)?,
            _ => check.records(rank)?,
        };

        let read_as = match reading.assumed {
            true => format!(
                "read as {}, which is only the default: -t sets the type",
                reading.description
            ),
            false => format!("read as {}", reading.description),
        };
        Ok(match verdict {
            Verdict::Right(claims) => {
                let (count, claims) = (check.output.count, claims.join("; they "));
                (
                    0,
                    format!("{path} is right: its {count} records {claims}\n  {read_as}"),
                )
            }
            Verdict::Wrong(fault) => (1, format!("{path} is wrong: {fault}\n  {read_as}")),
        })
    }
}
