//! qmverify's command line.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::{Parser, ValueHint};
use qmsort::internals::cli::format::{FormatArgs, parse_bytes};
use qmsort::internals::cluster::Rank;
use qmsort::internals::list;
use qmsort::{Error, Result};

/// Checks that a file is sorted and, with --input, that it is exactly the sort of that input
///
/// Give it the layout and order options that qmsort was given. Every record is checked. The exit
/// status is 0 if the file is right, 1 if it is wrong, and 2 if it could not be checked.
#[derive(Parser)]
#[command(name = "qmverify", version, after_help = EXAMPLES)]
#[command(override_usage = "qmverify [OPTIONS] [--input FILE]... OUTPUT")]
pub struct Args {
    /// The sorted file, - for stdin, or the folder of --parts or --columns
    #[arg(value_name = "OUTPUT", required = true)]
    files: Vec<PathBuf>,

    /// A file, pipe or archive that was sorted. Name them all after one --input, in the order that qmsort was given
    #[arg(short, long = "input", value_name = "FILE")]
    inputs: Vec<PathBuf>,

    /// A file that lists the inputs, one path a line
    #[arg(long, value_name = "FILE", conflicts_with = "inputs")]
    inputs_from: Option<PathBuf>,

    /// Memory for each process; with less, the same check takes longer [default: 64M for each core]
    #[arg(short = 'S', long, value_name = "SIZE", value_parser = parse_memory)]
    pub memory: Option<usize>,

    /// Folder for temporary files, which may be local to each node [default: the output's]
    ///
    /// Only some checks against --input need them: those of --unique, --argsort, --sum, --min-count
    /// and --shuffle, and of records that differ but have equal keys. They take about 8 bytes more than
    /// the key for each record of the input. Pipes and archives are also unpacked there. All are gone
    /// when qmverify ends, even if it is killed. If the output's folder
    /// cannot be written, the default is $TMPDIR or /tmp.
    #[arg(short = 'T', long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub temp_dir: Option<PathBuf>,

    /// Print no verdict if the file is right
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
    /// The inputs, and the output. Only rank 0 reads a list.
    pub fn paths(&self, rank: &mut Rank) -> Result<(Vec<PathBuf>, &Path)> {
        let (output, more) = self.files.split_last().expect("clap requires one");
        if !more.is_empty() && self.inputs.len() != 1 {
            return Err(Error::usage("only one file can be the output")
                .advise("name the inputs as in: qmverify --input in.bin out.bin"));
        }
        let Some(file) = &self.inputs_from else {
            return Ok(([&self.inputs, more].concat(), output));
        };
        // A path travels as an `OsString`, since it need not be UTF-8.
        let listed = || Ok(list::paths(file)?.into_iter().map(OsString::from).collect());
        let listed: Vec<_> = rank.lead(listed)?;
        Ok((listed.into_iter().map(PathBuf::from).collect(), output))
    }
}

fn parse_memory(text: &str) -> Result<usize, &'static str> {
    let has_unit = text.ends_with(char::is_alphabetic);
    let bytes = parse_bytes(text)
        .ok()
        .filter(|&bytes| has_unit && bytes >= 1 << 10);
    bytes.ok_or("expected a size with its unit, such as 64M or 2G")
}
