//! The options of `qmsort`.

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use clap::{Parser, ValueEnum, ValueHint};

use super::format::{FormatArgs, parse_bytes};
use super::launch::is_launched;
use crate::internals::budget::Grain;
use crate::internals::storage::is_stdio;
use crate::{Error, Job, Result, Splitters};

const USAGE: &str = "[mpirun -n P] qmsort [OPTIONS] INPUT OUTPUT
       [mpirun -n P] qmsort [OPTIONS] -o OUTPUT INPUT...
       [mpirun -n P] qmsort [OPTIONS] -o OUTPUT --inputs-from FILE";

const EPILOGUE: &str = "Examples:
  qmsort -t u32 in.bin out.bin
  mpirun -n 16 qmsort -S 4G --count -o counts.npy shard*.npy
  kmers reads.fq | qmsort -t u64 --count --min-count 2 - counts.npy
  mpirun -n 16 qmsort --merge -k value --sum count -o both.npy a.npy b.npy
  mpirun -n 16 qmsort --record-size 100 -k 0:bytes10 in.bin out.bin

Exit status: 0 sorted, 1 failed, 2 wrong usage, 75 stopped by SIGUSR1 with its work saved.";

/// Sorts a binary file far larger than memory. After a kill, the same command resumes.
#[derive(Parser, Debug)]
#[command(name = "qmsort", override_usage = USAGE, after_help = EPILOGUE, arg_required_else_help = true)]
pub struct SortArgs {
    /// The input and the output; with -o, all the inputs, sorted as their concatenation
    ///
    /// An input may be a pipe, - for stdin, or compressed with zstd or gzip. The output may be - for stdout.
    #[arg(required_unless_present = "inputs_from", value_name = "FILE")]
    files: Vec<PathBuf>,

    /// The output. It appears whole, by a rename, or is left untouched
    #[arg(short, long, value_name = "OUTPUT")]
    output: Option<PathBuf>,

    /// Sort the files that this one lists, one path a line, relative to the working folder
    #[arg(long, value_name = "FILE", requires = "output")]
    inputs_from: Option<PathBuf>,

    /// Write the output even if it is named like a shard of the input, or like an archive
    #[arg(long)]
    force: bool,

    #[command(flatten)]
    format: FormatArgs,

    /// Each rank's budget, as 512M or 1.5G, from 4M up [default: a safe share of the node]
    #[arg(short = 'S', long, value_name = "SIZE", value_parser = parse_memory, help_heading = "Resources")]
    memory: Option<u64>,

    /// Each rank's threads; fewer if the budget cannot feed them [default: its share of the cores]
    #[arg(long, value_name = "N", value_parser = parse_count, help_heading = "Resources")]
    threads: Option<usize>,

    /// Where the checkpoint folder is made; every rank must see it [default: beside the output]
    #[arg(short = 'T', long, value_name = "DIR", value_hint = ValueHint::DirPath, help_heading = "Resources")]
    checkpoint_dir: Option<PathBuf>,

    /// Keep the sorted runs in this folder on each node's own disk, which spares the shared filesystem
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath, help_heading = "Resources")]
    local_scratch: Option<PathBuf>,

    /// Exchange rounds between ranks. More rounds mean fewer connections, but each writes and reads the data again [default: the fewest with at most 64 partners each; 1 up to 65 ranks]
    #[arg(long, value_name = "N", value_parser = parse_count, help_heading = "Ranks")]
    rounds: Option<usize>,

    /// How the output is divided among the ranks
    #[arg(
        long,
        value_name = "RULE",
        default_value = "exact",
        help_heading = "Ranks"
    )]
    splitters: SplitterRule,

    /// What the ranks do when one dies [default: takeover where MPI's fault tolerance is on, else exit]
    #[arg(long, value_name = "ACTION", help_heading = "Ranks")]
    pub(super) on_failure: Option<OnFailure>,

    /// Write a JSON report here, once the output is published
    #[arg(long, value_name = "FILE", help_heading = "Reporting")]
    report: Option<PathBuf>,

    /// Write each rank's timeline here, as a Chrome trace for Perfetto
    #[arg(long, value_name = "FILE", help_heading = "Reporting")]
    trace: Option<PathBuf>,

    /// How progress is shown on stderr
    #[arg(
        long,
        value_name = "STYLE",
        default_value = "auto",
        help_heading = "Reporting"
    )]
    pub(super) progress: Progress,

    /// Print only errors
    #[arg(short, long, help_heading = "Reporting")]
    pub(super) quiet: bool,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum SplitterRule {
    /// Equal shares, whatever the keys
    Exact,
    /// Quickmerge's published rule: the quantiles of the first rank's piece
    FirstRank,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(super) enum OnFailure {
    /// The survivors share its work
    Takeover,
    /// A new process takes its place
    Respawn,
    /// The job ends, and keeps its checkpoint
    Exit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(super) enum Progress {
    /// A bar on a terminal, and lines elsewhere
    Auto,
    /// A bar that is redrawn in place
    Bar,
    /// Up to ten plain lines
    Lines,
    /// Only the first line and the summary
    Off,
}

impl SortArgs {
    pub(super) fn job(&self) -> Result<Job> {
        if self.inputs_from.is_some() && !self.files.is_empty() {
            return Err(
                Error::usage("inputs are named both in --inputs-from and beside it")
                    .advise("put them all in the list"),
            );
        }
        let (inputs, output) = match (&self.output, self.files.as_slice()) {
            (Some(output), inputs) => (inputs, output),
            (None, [input, output]) => (std::slice::from_ref(input), output),
            (None, [_]) => {
                return Err(
                    Error::usage("no output is named").advise("run it as: qmsort INPUT OUTPUT")
                );
            }
            (None, files) => {
                let cause = format!("{} files are named, and none as the output", files.len());
                return Err(Error::usage(cause)
                    .advise("for several inputs, run it as: qmsort -o OUTPUT INPUT..."));
            }
        };
        if [&self.inputs_from, &self.report, &self.trace]
            .into_iter()
            .flatten()
            .any(|it| is_stdio(it))
        {
            return Err(Error::usage(
                "- stands for stdin and stdout only as an input or the output",
            )
            .advise("name a file, as ./- if that is its name"));
        }
        // A launcher may give its ranks terminals of its own.
        let is_typed = inputs.iter().any(|it| is_stdio(it)) && io::stdin().is_terminal();
        if !is_launched() && (is_typed || is_stdio(output) && io::stdout().is_terminal()) {
            return Err(
                Error::usage("- is a terminal here, which is no place for binary records")
                    .advise("connect it to a pipe or a file"),
            );
        }
        let mut job = Job::new(inputs, output);
        (job.inputs_from, job.force) = (self.inputs_from.clone(), self.force);
        job.format = self.format.clone().into();
        (job.memory_bytes, job.threads) = (self.memory, self.threads);
        job.checkpoint_dir = self.checkpoint_dir.clone();
        job.local_scratch = self.local_scratch.clone();
        job.rounds = self.rounds.unwrap_or(job.rounds);
        job.splitters = match self.splitters {
            SplitterRule::Exact => Splitters::Exact,
            SplitterRule::FirstRank => Splitters::FirstRank,
        };
        job.survive = self.on_failure != Some(OnFailure::Exit);
        (job.report, job.trace) = (self.report.clone(), self.trace.clone());
        Ok(job)
    }
}

fn parse_count(text: &str) -> Result<usize, &'static str> {
    text.trim()
        .parse()
        .ok()
        .filter(|&count| count > 0)
        .ok_or("expected a whole number, 1 or more")
}

fn parse_memory(text: &str) -> Result<u64, &'static str> {
    let text = text.trim();
    if !text.contains(|letter: char| "KMGT".contains(letter.to_ascii_uppercase())) {
        return Err("it needs a unit, K, M, G or T, as in 512M or 1.5G");
    }
    match parse_bytes(text).map_err(|_| "expected a size such as 512M or 1.5G")? {
        bytes if bytes < Grain::REAL.least_bytes as u64 => Err("the least is 4M"),
        bytes => Ok(bytes),
    }
}

#[cfg(test)]
mod tests {
    use super::parse_memory;

    #[test]
    fn sizes_are_read_as_users_type_them() {
        for text in [
            "1536M", "1.5G", "1.5g", "1.5GB", "1.5GiB", "1.5gib", "1572864k", "1.5 G", " 1.5G\r",
        ] {
            assert_eq!(parse_memory(text), Ok(1536 << 20), "{text}");
        }
        for text in [
            "1000000000",
            "1e9",
            "8000000B",
            "3M",
            "G",
            "-1G",
            "1,5G",
            "50%",
            "",
        ] {
            assert!(parse_memory(text).is_err(), "{text}");
        }
    }
}
