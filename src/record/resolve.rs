//! Decides how the inputs are read, from the options, their names and a few of their bytes.

use std::ops::Range;
use std::path::Path;

use super::contents::Contents;
use super::npy::{self, Array};
use super::probe::{Probe, Read};
use super::table::{Form, Home, Shard, Table};
use super::{Format, Header, Layout, Mode, Reading, Type, hdf5, raw, sniff};
use crate::error::{Error, Result};

/// What the files are to a sort.
#[derive(Clone, Copy)]
enum Role<'a> {
    InputsOf(&'a Path),
    /// With the table of its inputs, if that is known.
    Output(Option<&'a Table>),
}

impl Format {
    /// Decides how `inputs`, given as paths and sizes, are read for a sort into `output`.
    ///
    /// `read` takes an input's index and a range inside that file, and gives those bytes.
    #[doc(hidden)]
    pub fn resolve(
        &self,
        inputs: &[(&Path, u64)],
        output: &Path,
        mut read: impl FnMut(usize, Range<u64>) -> Result<Vec<u8>>,
    ) -> Result<Reading> {
        self.check(inputs.len())?;
        let files = Files {
            format: self,
            files: inputs,
            count: inputs.len(),
            role: Role::InputsOf(output),
        };
        files.resolve(&mut read)
    }

    /// Refuses a stream that starts with `head`, if it holds a table: that is read in several places
    /// at once.
    pub(crate) fn check_stream(&self, path: &Path, head: &[u8]) -> Result<()> {
        let read = &mut |_, it: Range<u64>| Ok(head[it.start as usize..it.end as usize].to_vec());
        let probe = &mut Probe::open(path, head.len() as u64, 0, read)?;
        let is_table = self.raw_offset().is_none()
            && match npy::has_magic(head) {
                true => Array::read(probe, self, false).is_ok_and(|it| it.is_by_element),
                false => hdf5::has_magic(probe, self)?,
            };
        (!is_table && !self.columns).ok_or_else(|| Table::in_stream(path))
    }

    /// A size to [`resolve`](Self::resolve) a stream by, of which only the `head` is known: that
    /// which its `.npy` header promises, or else that of its whole records so far.
    pub(crate) fn provisional_size(&self, path: &Path, head: &[u8]) -> Result<u64> {
        let size = head.len() as u64;
        if npy::has_magic(head) && self.raw_offset().is_none() {
            let read =
                &mut |_, it: Range<u64>| Ok(head[it.start as usize..it.end as usize].to_vec());
            let array = Array::read(&mut Probe::open(path, size, 0, read)?, self, false)?;
            return Ok(array.promised_bytes());
        }
        let typed = raw::typed_by_name(self, &[(path, size)])?;
        let data = raw::data((path, size), &typed)?;
        Ok(size - (data.end - data.start) % typed.raw_record_bytes() as u64)
    }

    /// Where the records lie in one more `input` of a sort into `output`. It must pass all that
    /// [`resolve`](Self::resolve) asks of it, and be like those that gave `reading`.
    pub(crate) fn admit(
        &self,
        input: (&Path, u64),
        (output, reading): (&Path, &Reading),
        mut read: impl FnMut(Range<u64>) -> Vec<u8>,
    ) -> Result<Range<u64>> {
        let files = Files {
            format: self,
            files: &[input],
            count: reading.data.len(),
            role: Role::InputsOf(output),
        };
        let typed = raw::typed_by_name(self, files.files)?;
        let (array, mut data, _) = files.recognise(&typed, &mut |_, range| Ok(read(range)))?;
        let is_alike = match array {
            Some(array) => reading.are_arrays && array.contents(self)?.header == reading.header,
            None => !reading.are_arrays || input.1 == 0,
        };
        is_alike.ok_or_else(|| {
            let (path, others) = (input.0.display(), &reading.description);
            Error::failed(format!("{path} is unlike the other inputs ({others})"))
                .advise("give only .npy files of one dtype, or only raw files")
        })?;
        raw::record_count(input, &data[0], reading.layout.record_bytes(), &typed)?;
        Ok(data.remove(0))
    }

    /// Decides how to read the files of an output that was written with these options. Its records
    /// have [`Layout::output_record_bytes`], and the columns of its `input`'s table.
    #[doc(hidden)]
    pub fn resolve_output(
        &self,
        output: &[(&Path, u64)],
        input: Option<&Table>,
        mut read: impl FnMut(usize, Range<u64>) -> Result<Vec<u8>>,
    ) -> Result<Reading> {
        self.check(1)?;
        let mut format = match self.mode {
            Mode::Argsort => Self {
                value_type: Some(Type::POSITION),
                ..Self::default()
            },
            _ => self.clone(),
        };
        let is_named_npy = npy::is_named(output[0].0);
        if format.header_bytes.is_none() || (is_named_npy && !self.keeps_frame()) {
            // What was dropped from the inputs is not in the output, which is raw unless so named.
            format.skip_bytes = (self.is_framed() && !is_named_npy).then_some(0);
            (format.header_bytes, format.trailer_bytes) = (None, None);
        }
        let files = Files {
            format: &format,
            files: output,
            count: output.len(),
            role: Role::Output(input),
        };
        files.resolve(&mut read)
    }

    fn describe_order(&self) -> String {
        let mut words = Vec::from_iter(self.reverse.then(|| "reversed".to_owned()));
        words.extend(self.shuffle.map(|seed| format!("shuffled by seed {seed}")));
        words.extend(match self.mode {
            Mode::Unique if self.sums.is_empty() => Some("unique".to_owned()),
            Mode::Count => Some("counted".to_owned()),
            Mode::Argsort => Some("argsort".to_owned()),
            _ => None,
        });
        words.extend(self.sums.iter().map(|sum| format!("summing {sum}")));
        words.extend(self.min_count.map(|least| format!("at least {least} each")));
        words.iter().map(|word| format!(", {word}")).collect()
    }
}

type Recognised = (Option<Array>, Vec<Range<u64>>, Option<Table>);

/// Files, as paths and sizes, that are read as one.
struct Files<'a> {
    format: &'a Format,
    files: &'a [(&'a Path, u64)],
    /// Of these, and of any others that they are read with.
    count: usize,
    role: Role<'a>,
}

impl Files<'_> {
    fn resolve(&self, read: Read) -> Result<Reading> {
        let format = self.format;
        let typed = raw::typed_by_name(format, self.files)?;
        let like = match self.role {
            Role::Output(table) => table,
            Role::InputsOf(_) => None,
        };
        let (mut are_arrays, mut doubt) = (true, None);
        let (contents, data, mut table) = match Table::of_names(format, self.files, like, read)? {
            Some((table, contents)) => {
                let data = |it: &Shard| 0..it.record_count * contents.record_bytes as u64;
                let data = table.shards.iter().map(data).collect();
                (contents, data, Some(table))
            }
            None => match self.recognise(&typed, read)? {
                (Some(array), data, table) => (self.array_contents(array)?, data, table),
                (None, data, _) => {
                    are_arrays = false;
                    if !typed.is_typed() && !self.are_counts() {
                        doubt = sniff::check_default_type(format, self.files, &data, read)?;
                    }
                    (self.raw_contents(&typed, read)?, data, None)
                }
            },
        };
        format.check_shuffle(
            table
                .as_ref()
                .is_some_and(|it| matches!(it.form, Form::Snapshot { .. })),
        )?;
        if let (Some(table), Role::InputsOf(output)) = (&mut table, self.role) {
            table.is_scattered = format.scatters(&table.form, output)?;
        }
        let fields = contents.fields.iter().filter(|_| format.shuffle.is_none());
        let fields: Vec<_> = fields
            .map(|field| field.reversed_if(format.reverse))
            .collect();
        let layout = Layout::new(contents.record_bytes, &fields, &contents.sums, format)?;
        let stored_bytes = match self.are_counts() {
            true => layout.output_record_bytes(),
            false => layout.record_bytes(),
        };
        let counts = (self.files.iter().zip(&data))
            .map(|(&file, data)| raw::record_count(file, data, stored_bytes, &typed));
        Ok(Reading {
            record_count: counts.sum::<Result<_>>()?,
            layout,
            first_key: contents.first_key.filter(|_| !fields.is_empty()),
            fields,
            sums: contents.sums,
            are_arrays,
            data,
            table,
            trailer_bytes: format.header_bytes.and(format.trailer_bytes).unwrap_or(0),
            header: contents.header,
            description: contents.description + &format.describe_order(),
            assumed: !are_arrays && !typed.is_typed(),
            doubt,
        })
    }

    /// Whether a count follows each record.
    fn are_counts(&self) -> bool {
        matches!(
            (self.role, self.format.mode),
            (Role::Output(_), Mode::Count)
        )
    }

    fn writes_npy(&self) -> bool {
        matches!(self.role, Role::InputsOf(output) if npy::is_named(output))
    }

    /// Gives the first array, if the files are `.npy` shards, where each file's records lie, and the
    /// table if any is stored by column. A file of no bytes goes with any other. `typed` is how raw
    /// files are read.
    fn recognise(&self, typed: &Format, read: Read) -> Result<Recognised> {
        let data = self.files.iter().map(|&file| raw::data(file, typed));
        let mut data = data.collect::<Result<Vec<_>>>()?;
        if typed.raw_offset().is_some() {
            return Ok((None, data, None));
        }
        let setting = sniff::Setting {
            format: typed,
            file_count: self.count,
            can_keep_header: typed.header_conflict(self.count).is_none() && !self.writes_npy(),
        };
        let (mut first_array, mut first_raw) = (None::<Array>, None);
        let (mut column, mut shards) = (None, Vec::new());
        for (index, &(path, size)) in self.files.iter().enumerate().filter(|(_, file)| file.1 > 0) {
            let mut probe = Probe::open(path, size, index, read)?;
            if npy::has_magic(&probe.head) {
                let array = Array::read(&mut probe, self.format, self.are_counts())?;
                array.check_size(size)?;
                data[index] = array.data_offset..size;
                if array.is_by_element {
                    let (record_count, homes) =
                        (array.record_count, vec![Home::At(array.data_offset)]);
                    shards.resize(self.files.len(), Shard::default());
                    shards[index] = Shard {
                        record_count,
                        homes,
                    };
                    column = Some(array.column(""));
                }
                match &first_array {
                    Some(first) => first.check_shard(&array)?,
                    None => first_array = Some(array),
                }
            } else {
                sniff::check_format(&mut probe, &setting)?;
                first_raw.get_or_insert(path);
            }
            if let (Some(array), Some(raw)) = (&first_array, first_raw) {
                let (array, raw) = (array.path.display(), raw.display());
                return Err(
                    Error::failed(format!("{array} is a .npy, but {raw} is not"))
                        .advise("give only .npy files of one dtype, or only raw files"),
                );
            }
        }
        let table = column.map(|it| Table::new(Form::Array, vec![it], shards));
        Ok((first_array, data, table))
    }

    fn array_contents(&self, array: Array) -> Result<Contents> {
        let is_lone_input = matches!((self.role, self.files), (Role::InputsOf(_), [_]));
        if is_lone_input && self.format.axis.is_none() {
            array.check_axis_is_plain()?;
        }
        match self.are_counts() {
            true => array.without_count(self.format)?.contents(self.format),
            false => array.contents(self.format),
        }
    }

    fn raw_contents(&self, typed: &Format, read: Read) -> Result<Contents> {
        let (path, size) = self.files[0];
        let mut contents = raw::contents(typed, path)?;
        if self.writes_npy() && !typed.keeps_frame() {
            contents.header = Header::Npy(raw::npy_header(typed, &contents)?);
        } else if self.writes_npy() && !npy::has_magic(&Probe::open(path, size, 0, read)?.head) {
            let bytes = typed.header_bytes.unwrap_or(0);
            return Err(Error::usage(
                "the output is named .npy, and so cannot start with the input's header",
            )
            .advise(format!(
                "pass --skip {bytes} in place of --header; or give the output another name"
            )));
        }
        Ok(contents)
    }
}
