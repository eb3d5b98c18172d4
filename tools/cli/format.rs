//! The layout and order options, which qmsort, qmgen and qmverify share.

use std::ffi::OsStr;
use std::str::FromStr;

use clap::builder::{PossibleValue, TypedValueParser};
use clap::{Arg, Args, Command};

use crate::{Format, Key, Mode, Type};

const USUAL_TYPES: &str = "i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f16 bf16 f32 f64";
const TYPE_HELP: &str =
    "Type of the values [default: a .npy's own, an extension such as .u32, or i64]";

/// The options that decide the output's bytes.
#[derive(Args, Clone, Debug)]
#[command(about = None, long_about = None)]
pub struct FormatArgs {
    #[command(flatten)]
    layout: LayoutArgs,

    /// Whether a .npy's records are its rows (0) or its columns (1) [default: 0]
    #[arg(long, value_name = "0|1", help_heading = "Layout")]
    axis: Option<usize>,

    /// The inputs are .npy files of one length: the columns of a table, each named by its stem. The output is a folder of them
    #[arg(long, help_heading = "Layout")]
    columns: bool,

    #[command(flatten)]
    order: OrderArgs,
}

/// The options that say what a file holds.
#[derive(Args, Clone, Debug)]
#[command(about = None, long_about = None, next_help_heading = "Layout")]
pub struct LayoutArgs {
    #[arg(help = TYPE_HELP, long_help = format!("{TYPE_HELP}\n\nOne of {USUAL_TYPES}, or an integer of any other whole bytes, as in u48. Sizes are in bits. Numbers are little-endian, or big-endian as in u32be. bytesN is a string of N bytes, ordered byte by byte."))]
    #[arg(short = 't', long = "type", value_name = "TYPE", value_parser = TypeParser, hide_possible_values = true)]
    value_type: Option<Type>,

    /// Records of this many bytes, up to 64K; needs --key or --shuffle
    #[arg(long, value_name = "BYTES", value_parser = parse_bytes::<usize>)]
    record_size: Option<usize>,

    /// What to sort by: OFFSET:TYPE, a .npy's field or column, or an HDF5 dataset. Add :desc for largest first; repeat it to break ties
    ///
    /// OFFSET counts bytes from the record's start, and TYPE is as for --type: -k 0:bytes10, or
    /// -k 8:f64:desc -k 0:u32. In a .npy, -k price names a field and -k 2 the third column. Without
    /// keys, a .npy is ordered by all its fields or columns in turn. In an HDF5 file,
    /// -k PartType1/ParticleIDs reorders all datasets of that group that are as long, and
    /// `-k 'PartType1/Coordinates[2]'` names a column of one.
    #[arg(short, long = "key", value_name = "KEY")]
    keys: Vec<Key>,

    /// The first BYTES are a header, which the output keeps as it is
    ///
    /// Only for one input, and not with --unique, --count or --argsort. The rest of the file is read
    /// as raw bytes, whatever it looks like.
    #[arg(long, value_name = "BYTES", value_parser = parse_bytes::<u64>)]
    header: Option<u64>,

    /// The first BYTES of each input are a header, which is dropped
    ///
    /// The rest is read as raw bytes, whatever it looks like: --skip 0 sorts binary data that is
    /// mistaken for another format.
    #[arg(long, value_name = "BYTES", value_parser = parse_bytes::<u64>)]
    skip: Option<u64>,

    /// The last BYTES of each input are not records; kept with --header, and else dropped
    ///
    /// A Fortran file of one record takes --header 4 --trailer 4.
    #[arg(long, value_name = "BYTES", value_parser = parse_bytes::<u64>)]
    trailer: Option<u64>,
}

#[derive(Args, Clone, Debug)]
#[command(about = None, long_about = None, next_help_heading = "Order")]
struct OrderArgs {
    /// Largest key first; equal keys still keep their input order
    #[arg(short, long)]
    reverse: bool,

    /// Write each distinct key once, with the first record that has it
    #[arg(short, long, conflicts_with = "argsort")]
    unique: bool,

    /// Write each distinct key once, followed by how often it occurs (little-endian u64)
    #[arg(long, conflicts_with = "argsort")]
    count: bool,

    /// Write where each sorted record is in the input (little-endian i64, from 0), not the record
    #[arg(long)]
    argsort: bool,

    /// Write each distinct key once, with this integer field summed: OFFSET:TYPE, or a .npy's field. Repeatable; needs --key
    #[arg(long = "sum", value_name = "FIELD", conflicts_with = "argsort")]
    sums: Vec<Key>,

    /// Keep only the keys whose --count, or else whose first --sum, is at least N
    #[arg(long, value_name = "N")]
    min_count: Option<u64>,

    /// The inputs are each in order already, so read them only once; one that is not is an error
    #[arg(short, long)]
    merge: bool,

    /// Put the records in a random order, which only the seed decides; needs no --key
    #[arg(long)]
    shuffle: bool,

    /// The seed of --shuffle [default: 0]
    #[arg(long, value_name = "S", requires = "shuffle")]
    seed: Option<u64>,

    /// The output is a folder of N sorted files, as equal as they can be without dividing a value of the first key
    #[arg(long, value_name = "N")]
    parts: Option<usize>,
}

/// Parses any type, and offers the usual ones to a shell's completion.
#[derive(Clone)]
struct TypeParser;

impl TypedValueParser for TypeParser {
    type Value = Type;

    fn parse_ref(
        &self,
        command: &Command,
        arg: Option<&Arg>,
        text: &OsStr,
    ) -> Result<Type, clap::Error> {
        Type::from_str.parse_ref(command, arg, text)
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        Some(Box::new(USUAL_TYPES.split(' ').map(PossibleValue::new)))
    }
}

/// A number of bytes; `K`, `M` and `G` are powers of 1024.
pub fn parse_bytes<T: TryFrom<u64>>(text: &str) -> Result<T, &'static str> {
    let bytes = parse_size::Config::new().with_binary().parse_size(text);
    let bytes = bytes.ok().and_then(|bytes| T::try_from(bytes).ok());
    bytes.ok_or("expected a number of bytes, such as 100 or 4K")
}

impl From<LayoutArgs> for Format {
    fn from(args: LayoutArgs) -> Self {
        Self {
            value_type: args.value_type,
            record_bytes: args.record_size,
            keys: args.keys,
            header_bytes: args.header,
            skip_bytes: args.skip,
            trailer_bytes: args.trailer,
            ..Self::default()
        }
    }
}

impl From<FormatArgs> for Format {
    fn from(
        FormatArgs {
            layout,
            axis,
            columns,
            order,
        }: FormatArgs,
    ) -> Self {
        let mode = match order {
            OrderArgs { argsort: true, .. } => Mode::Argsort,
            OrderArgs { count: true, .. } => Mode::Count,
            _ if order.unique || !order.sums.is_empty() => Mode::Unique,
            _ => Mode::Sort,
        };
        Self {
            reverse: order.reverse,
            mode,
            axis,
            columns,
            sums: order.sums,
            min_count: order.min_count,
            shuffle: order.shuffle.then(|| order.seed.unwrap_or(0)),
            merge: order.merge,
            parts: order.parts,
            ..layout.into()
        }
    }
}
