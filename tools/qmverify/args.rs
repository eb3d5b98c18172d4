//! qmverify's command line.

use std::path::{Path, PathBuf};

use clap::Parser;
use qmsort::cli::format::{FormatArgs, parse_bytes};
use qmsort::error::{Error, Result};

/// Checks that a file is sorted and, with --input, that it is the sort of that input
///
/// Give it the layout and order options that qmsort was given. The exit status is 0 if the file is
/// right, 1 if it is wrong, and 2 if it could not be checked.
#[derive(Parser)]
#[command(name = "qmverify", version, after_help = EXAMPLES)]
#[command(override_usage = "qmverify [OPTIONS] [--input FILE]... OUTPUT")]
pub struct Args {
    /// The sorted file
    #[arg(value_name = "OUTPUT", required = true)]
    files: Vec<PathBuf>,

    /// An input of the sort; repeat it, or list them all after one --input, in the sort's order
    #[arg(short, long = "input", value_name = "FILE")]
    inputs: Vec<PathBuf>,

    /// Each rank's memory for the checks that go key by key; more checks more keys, and faster
    #[arg(short = 'S', long, value_name = "SIZE", default_value = "64M", value_parser = parse_memory)]
    pub memory: usize,

    /// Print only what is wrong
    #[arg(short, long)]
    pub quiet: bool,

    #[command(flatten)]
    pub format: FormatArgs,
}

const EXAMPLES: &str = "\
Examples:
  qmverify -t u32 out.bin
  mpirun -n 4 qmverify --record-size 100 -k 0:bytes10 --input shard*.bin out.bin";

impl Args {
    /// The inputs, and the output.
    pub fn paths(&self) -> Result<(Vec<&Path>, &Path)> {
        let (output, listed) = self.files.split_last().expect("clap requires one");
        if !listed.is_empty() && self.inputs.len() != 1 {
            return Err(Error::usage("only one file can be the output")
                .advise("name the inputs as in: qmverify --input in.bin out.bin"));
        }
        let inputs = self.inputs.iter().chain(listed).map(PathBuf::as_path);
        Ok((inputs.collect(), output))
    }
}

fn parse_memory(text: &str) -> Result<usize, &'static str> {
    let has_unit = text.ends_with(char::is_alphabetic);
    let bytes = parse_bytes(text)
        .ok()
        .filter(|&bytes| has_unit && bytes >= 1 << 10);
    bytes.ok_or("expected a size with its unit, such as 64M or 2G")
}
