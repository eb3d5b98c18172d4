//! How the files are read, and whether their sizes, headers and trailers agree. One rank finds it
//! out.

use std::ops::Range;
use std::path::{Path, PathBuf};

use qmsort::internals::error::Context;
use qmsort::internals::record::{Form, Header, Npy, Reading, Table};
use qmsort::{Error, Format, Mode, Result};
use serde::{Deserialize, Serialize};

use crate::records::{Records, steps};
use crate::shelf::{Opened, Shelf};

/// What is compared at a time of a header or a trailer.
const STEP_BYTES: u64 = 1 << 20;

const ADVICE: &str = "pass the options that qmsort was given, --unique and --count too";

/// Where an output's records lie, or why it cannot be the sort of the inputs.
type Finding<T = Range<u64>> = Result<T, String>;

/// That for each file of an output, and its table if it is one.
type Outputs = (Vec<Range<u64>>, Option<Table>);

#[derive(Serialize, Deserialize)]
pub struct Files {
    /// Of the inputs if any were named, and else of the output.
    pub reading: Reading,
    outputs: Finding<Outputs>,
}

impl Files {
    /// The `output` is the files `parts`, or else the one of them.
    pub fn examine(
        shelf: &Shelf,
        format: &Format,
        inputs: &[PathBuf],
        (output, parts): (&Path, &[PathBuf]),
    ) -> Result<Self> {
        let (inputs, parts) = (sized(shelf, inputs)?, sized(shelf, parts)?);
        let Some(&(first, _)) = inputs.first() else {
            let reading = format
                .resolve_output(&parts, None, |i, range| shelf.open(parts[i].0)?.read(range))?;
            let outputs = Ok((reading.data.clone(), reading.table.clone()));
            return Ok(Self { reading, outputs });
        };
        let reading = format.resolve(&inputs, output, |i, range| {
            shelf.open(inputs[i].0)?.read(range)
        })?;
        let examine = |&(path, size_bytes): &(&Path, u64)| {
            let part = Output {
                shelf,
                path,
                file: shelf.open(path)?,
                size_bytes,
                expected: &reading,
            };
            Ok(part
                .examine(format, &shelf.open(first)?)?
                .map_err(|text| match format.parts {
                    Some(_) => format!("{}: {text}", path.display()),
                    None => text,
                }))
        };
        let outputs = match reading.scattered() {
            Some(_) => find_like(&reading, format, &parts, shelf)?,
            None => parts
                .iter()
                .map(examine)
                .collect::<Result<Finding<_>>>()?
                .map(|it| (it, None)),
        };
        let outputs = outputs.and_then(|(data, table)| {
            let (found, expected) = (counts(&data, &reading).sum::<u64>(), reading.record_count);
            match found == expected || matches!(format.mode, Mode::Unique | Mode::Count) {
                true => Ok((data, table)),
                false => Err(format!(
                    "it has {found} records, but the input has {expected}\n  {ADVICE}"
                )),
            }
        });
        Ok(Self { reading, outputs })
    }

    pub fn input<'a>(&'a self, shelf: &'a Shelf, paths: &'a [PathBuf]) -> Option<Records<'a>> {
        let Reading {
            data,
            table,
            layout,
            ..
        } = &self.reading;
        (!paths.is_empty())
            .then(|| Records::new(shelf, paths, (data, table.as_ref()), layout.record_bytes()))
    }

    /// The error says why the output cannot be the sort of the inputs.
    pub fn output<'a>(
        &'a self,
        shelf: &'a Shelf,
        paths: &'a [PathBuf],
    ) -> Result<Records<'a>, &'a str> {
        let (data, table) = self.outputs.as_ref().map_err(String::as_str)?;
        let record_bytes = self.reading.layout.output_record_bytes();
        Ok(Records::new(
            shelf,
            paths,
            (data, table.as_ref()),
            record_bytes,
        ))
    }

    /// The records in each file of the output.
    pub fn output_counts(&self) -> Vec<u64> {
        self.outputs
            .as_ref()
            .map_or_default(|(data, _)| counts(data, &self.reading).collect())
    }
}

/// The files of a folder of columns: those that `inputs` give, or else all its `.npy` files.
pub fn columns_in(folder: &Path, inputs: &[PathBuf], shelf: &Shelf) -> Result<Vec<PathBuf>> {
    let name = |it: &PathBuf| Path::new(it.file_name().unwrap_or_default()).with_extension("npy");
    let mut names = Vec::from_iter(inputs.iter().map(name));
    if inputs.is_empty() {
        names.extend(
            shelf
                .storage
                .list(folder)
                .cannot("list", folder)?
                .into_iter()
                .map(PathBuf::from),
        );
        names.retain(|it| it.extension().is_some_and(|end| end == "npy"));
        names.sort();
    }
    (!names.is_empty())
        .ok_or_else(|| Error::failed(format!("{} holds no .npy", folder.display())))?;
    Ok(names.iter().map(|it| folder.join(it)).collect())
}

/// Whether the output is an HDF5 file.
pub fn is_snapshot(reading: &Reading) -> bool {
    reading
        .scattered()
        .is_some_and(|it| matches!(it.form, Form::Snapshot { .. }))
}

fn labels(reading: &Reading) -> String {
    reading
        .scattered()
        .iter()
        .flat_map(|it| &it.columns)
        .map(|it| &*it.labels)
        .collect()
}

/// Reads an output of `files` on its own terms. Its records must be like those that are `expected`.
fn find_like(
    expected: &Reading,
    format: &Format,
    files: &[(&Path, u64)],
    shelf: &Shelf,
) -> Result<Finding<Outputs>> {
    let mut unreadable = false;
    let reading = format.resolve_output(files, expected.table.as_ref(), |i, range| {
        shelf
            .open(files[i].0)
            .and_then(|it| it.read(range))
            .inspect_err(|_| unreadable = true)
    });
    Ok(match reading {
        // The HDF5 library may fail on a file that is right.
        Err(error) if unreadable || is_snapshot(expected) => return Err(error),
        Err(error) => Err(error.to_string().lines().take(1).collect()),
        Ok(found) if found.header == expected.header => (labels(&found) == labels(expected))
            .then_some((found.data, found.table))
            .ok_or("an enumeration has other labels than the input's".to_owned()),
        Ok(found) => Err(format!(
            "it is {}, but should be {}",
            describe(&found),
            describe(expected)
        )),
    })
}

fn sized<'a>(shelf: &Shelf, paths: &'a [PathBuf]) -> Result<Vec<(&'a Path, u64)>> {
    let sized = paths
        .iter()
        .map(|path| Ok((&**path, shelf.size_bytes(path)?)));
    sized.collect()
}

fn counts(data: &[Range<u64>], reading: &Reading) -> impl Iterator<Item = u64> {
    let record_bytes = reading.layout.output_record_bytes() as u64;
    data.iter()
        .map(move |it| (it.end - it.start) / record_bytes)
}

/// An output, and the reading of its inputs.
struct Output<'a> {
    shelf: &'a Shelf<'a>,
    path: &'a Path,
    file: Opened,
    size_bytes: u64,
    expected: &'a Reading,
}

impl Output<'_> {
    fn examine(&self, format: &Format, first_input: &Opened) -> Result<Finding> {
        let found = match &self.expected.header {
            // The sort of raw records is raw, whatever it may look like.
            Header::Copied { bytes } => self.find_raw(*bytes, first_input)?,
            Header::Npy(npy) => self.find_array(npy, format)?,
        };
        Ok(found.and_then(|data| self.check_whole(data)))
    }

    fn find_raw(&self, header_bytes: u64, first_input: &Opened) -> Result<Finding> {
        let (size_bytes, trailer_bytes) = (self.size_bytes, self.expected.trailer_bytes);
        let kept_bytes = header_bytes + trailer_bytes;
        if size_bytes < kept_bytes {
            return Ok(Err(format!(
                "it has {size_bytes} bytes, but should have {kept_bytes} besides its records"
            )));
        }
        let end = size_bytes - trailer_bytes;
        let kept = [
            ("header", header_bytes, 0, 0),
            ("trailer", trailer_bytes, self.expected.data[0].end, end),
        ];
        for (name, length, in_input, in_output) in kept {
            for step in steps(0..length, STEP_BYTES) {
                let read = |file: &Opened, start| file.read(start + step.start..start + step.end);
                let (expected, found) =
                    (read(first_input, in_input)?, read(&self.file, in_output)?);
                if let Some((offset, _)) =
                    (step.zip(expected.iter().zip(&found))).find(|(_, (a, b))| a != b)
                {
                    return Ok(Err(format!(
                        "byte {offset} of its {name} is not the input's"
                    )));
                }
            }
        }
        Ok(Ok(header_bytes..end))
    }

    fn find_array(&self, expected: &Npy, format: &Format) -> Result<Finding> {
        // The header need not be read on its own terms if it is the very one that is expected.
        let start = self.expected.header.len_bytes();
        let record_bytes = self.expected.layout.output_record_bytes() as u64;
        if let Some(data_bytes) = self.size_bytes.checked_sub(start)
            && self.file.read(0..start)? == expected.render(data_bytes / record_bytes)
        {
            return Ok(Ok(start..self.size_bytes));
        }
        let found = find_like(
            self.expected,
            format,
            &[(self.path, self.size_bytes)],
            self.shelf,
        )?;
        Ok(found.and_then(|(data, table)| match table {
            None => Ok(data[0].clone()),
            Some(_) => {
                Err("it is stored by column, but should hold each record in one piece".into())
            }
        }))
    }

    fn check_whole(&self, data: Range<u64>) -> Finding {
        let record_bytes = self.expected.layout.output_record_bytes() as u64;
        match data.end - data.start {
            data_bytes if data_bytes.is_multiple_of(record_bytes) => Ok(data),
            data_bytes => Err(format!(
                "its {data_bytes} bytes are not a whole number of {record_bytes}-byte records\n  {ADVICE}"
            )),
        }
    }
}

fn describe(reading: &Reading) -> String {
    match &reading.header {
        Header::Copied { .. } => "raw records".to_owned(),
        Header::Npy(npy) if reading.scattered().is_some_and(|it| it.form != Form::Array) => {
            format!("a table of {}", npy.descr())
        }
        Header::Npy(npy) => format!("a .npy of {}", npy.descr()),
    }
}
