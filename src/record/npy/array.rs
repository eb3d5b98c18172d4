//! The array that a `.npy` holds: whether it can be sorted, and by what.

use std::path::{Path, PathBuf};

use super::dtype::{Dtype, Unfit};
use super::literal::Literal;
use super::{Npy, damaged, unframe};
use crate::error::{Error, Result};
use crate::record::reading::Contents;
use crate::record::source::Source;
use crate::record::{Class, Field, Format, Header, Key, MAX_RECORD_BYTES, Mode};

/// An array of one dimension that fills its file exactly.
pub struct Array {
    pub path: PathBuf,
    pub data_offset: u64,
    dtype: Dtype,
}

impl Array {
    /// Reads the header of one of `file_count` files.
    pub fn read(source: &mut Source, format: &Format, file_count: usize) -> Result<Self> {
        let (text, data_offset) = unframe(source)?;
        let (descr, fortran_order, shape) = parse_header(&text).ok_or_else(|| {
            damaged(
                source,
                "its header does not give a descr, a fortran_order and a shape",
            )
        })?;
        let array = Self {
            path: source.path.to_owned(),
            data_offset,
            dtype: Dtype::parse(&descr).map_err(|unfit| explain(unfit, source.path, &[]))?,
        };
        let [record_count] = shape[..] else {
            let keeps_header = file_count == 1 && format.mode == Mode::Sort;
            return Err(array.refuse_shape(&shape, fortran_order, keeps_header));
        };
        array.check_size(record_count, source.size - data_offset)?;
        Ok(array)
    }

    /// Refuses a shard of another dtype.
    pub fn check_shard(&self, other: &Self) -> Result<()> {
        if self.dtype == other.dtype {
            return Ok(());
        }
        Err(Error::failed(format!(
            "{} has the dtype {}, but {} has {}",
            self.path.display(),
            self.dtype.descr,
            other.path.display(),
            other.dtype.descr
        ))
        .advise("save all shards with one dtype (numpy's astype converts), or sort them apart"))
    }

    /// The array that was counted to give this one.
    pub fn without_count(self, format: &Format) -> Result<Self> {
        match self.dtype.without_count(format.keys.is_empty()) {
            Some(dtype) => Ok(Self { dtype, ..self }),
            None => Err(self.refuse_option("--count", "drop --count, or name a file of counts")),
        }
    }

    /// Its records under `format`, which must not contradict the header.
    pub fn contents(&self, format: &Format) -> Result<Contents> {
        if let Some(given) = format
            .value_type
            .filter(|&t| Some(t) != self.dtype.plain_type())
        {
            let advice = "drop --type: a .npy says what it holds";
            return Err(self.refuse_option(&format!("--type {given}"), advice));
        }
        if let Some(given) = format.record_bytes.filter(|&n| n != self.dtype.bytes) {
            let advice = format!(
                "pass --record-size {}, or --key NAME alone",
                self.dtype.bytes
            );
            return Err(self.refuse_option(&format!("--record-size {given}"), &advice));
        }
        let descr = match format.mode {
            Mode::Sort | Mode::Unique => self.dtype.descr.clone(),
            Mode::Count => self.dtype.with_count(),
            Mode::Argsort => Literal::text("<i8"),
        };
        Ok(Contents {
            record_bytes: self.dtype.bytes,
            fields: self.fields(&format.keys)?,
            header: Header::Npy(Npy::new(&descr)),
            description: self.describe(format),
            assumed: false,
        })
    }

    fn fields(&self, keys: &[Key]) -> Result<Vec<Field>> {
        let explain = |unfit| explain(unfit, &self.path, &self.dtype.names());
        let mut fields = Vec::new();
        if keys.is_empty() {
            fields = self.dtype.fields().map_err(explain)?;
        }
        for key in keys {
            fields.extend(key.field());
            if let Key::Named { name, descending } = key {
                let named = self.dtype.fields_of(name).map_err(explain)?;
                fields.extend(named.iter().map(|field| field.reversed_if(*descending)));
            }
        }
        if fields.is_empty() {
            let path = self.path.display();
            return Err(Error::failed(format!("the key of {path} has no bytes"))
                .advise("name a field that holds data with --key"));
        }
        Ok(fields)
    }

    fn describe(&self, format: &Format) -> String {
        let Dtype { descr, bytes, .. } = &self.dtype;
        let plain_type = self.dtype.plain_type().filter(|t| t.class() != Class::Time);
        match (descr, plain_type) {
            _ if !format.keys.is_empty() => {
                format!(".npy of {bytes}-byte records by {}", format.describe_keys())
            }
            (Literal::List(_), _) => format!(".npy of {bytes}-byte records by all their fields"),
            (_, Some(value_type)) => format!(".npy of {}", value_type.describe()),
            (_, None) => format!(".npy of {descr}"),
        }
    }

    fn check_size(&self, record_count: u64, data_bytes: u64) -> Result<()> {
        let record_bytes = self.dtype.bytes;
        let claimed_bytes = u128::from(record_count) * record_bytes as u128;
        let advice = match claimed_bytes.cmp(&data_bytes.into()) {
            std::cmp::Ordering::Equal => return Ok(()),
            std::cmp::Ordering::Greater => "it is cut short: copy or save it again".to_owned(),
            std::cmp::Ordering::Less => format!(
                "save each array in a file of its own, or pass --skip {} and the layout to sort \
                 all that follows the header",
                self.data_offset
            ),
        };
        Err(Error::failed(format!(
            "the .npy header of {} promises {record_count} records of {record_bytes} bytes, \
             but {data_bytes} bytes follow it",
            self.path.display()
        ))
        .advise(advice))
    }

    fn refuse_option(&self, option: &str, advice: &str) -> Error {
        let (path, descr) = (self.path.display(), &self.dtype.descr);
        let known = self.dtype.plain_type().filter(|t| t.class() != Class::Time);
        let name = known.map(|t| format!(" ({t})")).unwrap_or_default();
        Error::failed(format!(
            "{option} contradicts {path}, a .npy of {descr}{name}"
        ))
        .advise(advice)
    }

    fn refuse_shape(&self, shape: &[u64], fortran_order: bool, keeps_header: bool) -> Error {
        let rows = match self.row_options(shape, keeps_header) {
            Some(_) if fortran_order => {
                "it is in Fortran order: to sort its rows, save np.ascontiguousarray(a); ".into()
            }
            Some(options) => format!("to sort its rows by their first column, pass {options}; "),
            None => String::new(),
        };
        let lengths = Literal::Tuple(shape.iter().copied().map(Literal::Integer).collect());
        Error::failed(format!(
            "{} has {} dimensions, with the shape {lengths}, and only one can be sorted",
            self.path.display(),
            shape.len()
        ))
        .advise(format!("{rows}to sort all its elements, save a.ravel()"))
    }

    /// The options that read the array's rows as raw records.
    fn row_options(&self, shape: &[u64], keeps_header: bool) -> Option<String> {
        let lengths = shape.get(1..)?.iter().copied();
        let row_bytes = lengths.fold(self.dtype.bytes as u64, u64::saturating_mul);
        let fields = self.dtype.fields().ok()?;
        let key = fields.first()?;
        let key_type = match key.value_type.class() {
            Class::Time => key.value_type.to_string().replace("time", "i"),
            _ => key.value_type.to_string(),
        };
        let header = if keeps_header { "--header" } else { "--skip" };
        (1..=MAX_RECORD_BYTES as u64).contains(&row_bytes).then(|| {
            let (offset, key_offset) = (self.data_offset, key.offset);
            format!("{header} {offset} --record-size {row_bytes} --key {key_offset}:{key_type}")
        })
    }
}

/// The descr, whether it is in Fortran order, and the shape.
fn parse_header(text: &str) -> Option<(Literal, bool, Vec<u64>)> {
    let header = Literal::parse(text)?;
    let &Literal::Bool(fortran_order) = header.get("fortran_order")? else {
        return None;
    };
    let shape = header.get("shape")?.dimensions()?;
    Some((header.get("descr")?.clone(), fortran_order, shape))
}

/// `names` are those of the array's fields.
fn explain(unfit: Unfit, path: &Path, names: &[&str]) -> Error {
    const CONVERT: &str = "save it as integers, floats, strings of fixed length or datetimes";
    let choose = format!("choose among its fields with --key: {}", names.join(", "));
    let (cause, advice) = match unfit {
        Unfit::Objects => ("holds pickled Python objects".to_owned(), CONVERT),
        Unfit::Unknown(descr) => (format!("has the unsupported dtype {descr}"), CONVERT),
        Unfit::TooLarge => (
            format!("has records of more than {MAX_RECORD_BYTES} bytes"),
            "save the keys alone, and sort them with --argsort",
        ),
        Unfit::Unordered(descr) => (
            format!("has the dtype {descr}, which is unsupported as a key"),
            if names.is_empty() { CONVERT } else { &choose },
        ),
        Unfit::NoField(name) => (
            format!("has no field '{name}'"),
            match names {
                [] => "drop --key: it holds plain values",
                _ => &choose,
            },
        ),
    };
    Error::failed(format!("{} {cause}", path.display())).advise(advice)
}
