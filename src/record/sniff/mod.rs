//! Recognises raw files that do not hold what the options say, and would sort into rubbish.
//!
//! Honest data may have any bytes, and a job may have 10,000 shards. So each test counts its
//! evidence in bits: honest data would look as much like that with odds of 2 to the minus so many.

mod container;
mod fortran;
mod likely;
mod packing;
mod text;

use std::ops::Range;
use std::path::Path;

use super::probe::{Probe, Read};
use super::{Format, Type, npy};
use crate::error::{Error, Result};
use likely::Verdict;
pub use packing::Packing;

/// The sample that judges the type is spread over the data, which may be sorted or clustered.
const WINDOWS: u64 = 16;
const WINDOW_BYTES: u64 = 2048;

/// The job that a file is part of.
pub struct Setting<'a> {
    pub format: &'a Format,
    pub file_count: usize,
    /// Whether `--header` would be accepted.
    pub can_keep_header: bool,
}

impl Setting<'_> {
    /// Every further file is a further chance of a false alarm.
    fn needed_bits(&self, for_one_file: usize) -> usize {
        for_one_file + self.file_count.ilog2() as usize
    }
}

/// Refuses a file of another format.
pub fn check_format(probe: &mut Probe, setting: &Setting) -> Result<()> {
    container::check(probe, setting.format)?;
    if !setting.format.is_framed() {
        text::check(probe, setting)?;
        fortran::check(probe, setting)?;
    }
    Ok(())
}

/// Refuses raw files whose `data` is not of the default type. Gives a warning if nothing can tell.
pub fn check_default_type(
    format: &Format,
    files: &[(&Path, u64)],
    data: &[Range<u64>],
    read: Read,
) -> Result<Option<String>> {
    let verdict = likely::judge(sample(data, read)?);
    let misnamed = (files.iter())
        .find(|&&(path, size)| size > 0 && npy::is_named(path) && format.raw_offset().is_none());
    let name = match files {
        [(path, _)] => path.display().to_string(),
        _ => format!("the data of the {} inputs", files.len()),
    };
    let default = Type::DEFAULT;
    let (cause, advice) = match (verdict, misnamed) {
        (Verdict::Default, None) => return Ok(None),
        (Verdict::Unclear, None) => {
            return Ok(Some(format!(
                "nothing says what {name} holds, so {default} is assumed; --type sets it"
            )));
        }
        (Verdict::Other(likely), _) => (
            format!(
                "{name} seems to hold {likely} values, but without --type it is read as {default}"
            ),
            format!(
                "if that guess is right, pass --type {likely}; else pass its type, even {default}"
            ),
        ),
        (_, Some((path, _))) => (
            format!("{} has no .npy header to say what it holds", path.display()),
            format!("if it holds 8-byte integers, pass --type {default}; else name its type"),
        ),
    };
    Err(Error::failed(cause).advise(advice))
}

/// Little-endian words from windows that are spread evenly over the files' data.
fn sample(data: &[Range<u64>], read: Read) -> Result<Vec<u64>> {
    let total_bytes: u64 = data.iter().map(|data| data.end - data.start).sum();
    let step = total_bytes.div_ceil(WINDOWS);
    let (mut words, mut ahead) = (Vec::new(), 0);
    for (index, data) in data.iter().enumerate() {
        let size = data.end - data.start;
        while ahead < size {
            let start = data.start + ahead / 8 * 8;
            let window = read(index, start..data.end.min(start + WINDOW_BYTES))?;
            words.extend(window.as_chunks().0.iter().copied().map(u64::from_le_bytes));
            ahead += step.max(window.len() as u64);
        }
        ahead -= size;
    }
    Ok(words)
}
