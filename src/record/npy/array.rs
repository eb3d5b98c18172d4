//! The array that a `.npy` holds: whether it can be sorted, and by what.

use std::path::{Path, PathBuf};

use super::dtype::{Dtype, Unfit};
use super::literal::Literal;
use super::rows::Rows;
use super::{Npy, damaged, unframe};
use crate::error::{Error, Result};
use crate::record::contents::Contents;
use crate::record::probe::Probe;
use crate::record::table::Column;
use crate::record::{Class, Field, Format, Header, Key, Mode, Type};

/// An array, as records.
pub struct Array {
    pub path: PathBuf,
    pub data_offset: u64,
    descr: Literal,
    /// Of an element.
    dtype: Dtype,
    rows: Rows,
    pub record_count: u64,
    /// Whether it is stored across its records, element by element.
    pub is_by_element: bool,
}

impl Array {
    /// Reads a file's header. A file of counts has one dimension, whatever was counted.
    pub fn read(probe: &mut Probe, format: &Format, are_counts: bool) -> Result<Self> {
        let (text, data_offset) = unframe(probe)?;
        let (descr, fortran_order, shape) = parse_header(&text).ok_or_else(|| {
            damaged(
                probe,
                "its header does not give a descr, a fortran_order and a shape",
            )
        })?;
        let path = probe.path;
        if format.trailer_bytes.is_some() {
            let path = path.display();
            return Err(
                Error::failed(format!("{path} is a .npy, which has no trailer"))
                    .advise("drop --trailer: a .npy says where its records are"),
            );
        }
        let dtype = Dtype::parse(&descr).map_err(|unfit| unfit.explain(path, &[], 0, true))?;
        let axis = format.axis.filter(|_| !are_counts).unwrap_or(0);
        let (rows, record_count, is_by_element) =
            Rows::of(path, &shape, fortran_order, axis, dtype.bytes)?;
        Ok(Self {
            path: path.to_owned(),
            data_offset,
            descr,
            dtype,
            rows,
            record_count,
            is_by_element,
        })
    }

    /// The records of a table of this `kind`: those of an array with a field for each of `columns`.
    pub fn of_columns(
        path: &Path,
        kind: &str,
        columns: &[Column],
        format: &Format,
    ) -> Result<Contents> {
        let entry = |Column { name, npy, .. }: &Column| {
            let descr = Literal::parse(&npy.descr).expect("it was written from one");
            Literal::entry(name, descr, &npy.rows.shape)
        };
        let descr = Literal::List(columns.iter().map(entry).collect());
        let array = Self {
            path: path.to_owned(),
            data_offset: 0,
            dtype: Dtype::parse(&descr).map_err(|unfit| unfit.explain(path, &[], 0, true))?,
            descr,
            rows: Rows::default(),
            record_count: 0,
            is_by_element: false,
        };
        let names = Vec::from_iter(columns.iter().map(|it| &*it.name)).join(", ");
        let description = format!("{kind} ({names}){}", array.describe_order(format));
        Ok(Contents {
            description,
            ..array.contents(format)?
        })
    }

    /// Itself as a column of a table.
    pub fn column(&self, name: &str) -> Column {
        Column {
            name: name.to_owned(),
            npy: Npy::new(self.descr.clone(), self.rows.clone(), Mode::Sort),
            labels: String::new(),
            cell_bytes: self.record_bytes(),
            is_by_element: self.is_by_element,
        }
    }

    /// The size that its file should have.
    pub fn promised_bytes(&self) -> u64 {
        let data_bytes = self.record_count.saturating_mul(self.record_bytes() as u64);
        data_bytes.saturating_add(self.data_offset)
    }

    /// Refuses one row of many values, which is as likely to be meant as many records.
    pub fn check_axis_is_plain(&self) -> Result<()> {
        match self.rows.shape[..] {
            [length] if length > 1 && self.record_count == 1 => {
                Err(Rows::ambiguous(&self.path, length))
            }
            _ => Ok(()),
        }
    }

    /// Refuses a shard of another dtype, or of other rows.
    pub fn check_shard(&self, other: &Self) -> Result<()> {
        let (ours, theirs, advice) = if self.descr != other.descr {
            let advice =
                "save all shards with one dtype (numpy's astype converts), or sort them apart";
            (
                format!("the dtype {}", self.descr),
                other.descr.to_string(),
                advice,
            )
        } else if self.rows != other.rows {
            let shape = |array: &Self| array.rows.array_shape(array.record_count).to_string();
            let advice = "save all shards with rows of one shape, or sort them apart";
            (format!("the shape {}", shape(self)), shape(other), advice)
        } else {
            return Ok(());
        };
        let (path, other) = (self.path.display(), other.path.display());
        Err(Error::failed(format!("{path} has {ours}, but {other} has {theirs}")).advise(advice))
    }

    /// The array that was counted to give this one.
    pub fn without_count(self, format: &Format) -> Result<Self> {
        let names_value =
            |key: &Key| matches!(key, Key::Named { name, .. } if name.starts_with("value"));
        let counted = super::counted_in(&self.descr, !format.keys.iter().any(names_value));
        let counted = counted.filter(|_| self.rows.shape.is_empty());
        let parsed =
            counted.and_then(|(descr, shape)| Some((Dtype::parse(&descr).ok()?, descr, shape)));
        let Some((dtype, descr, shape)) = parsed else {
            return Err(self.refuse_option("--count", "drop --count, or name a file of counts"));
        };
        Ok(Self {
            descr,
            dtype,
            rows: Rows { shape, ..self.rows },
            ..self
        })
    }

    /// Its records under `format`, which must not contradict the header.
    pub fn contents(mut self, format: &Format) -> Result<Contents> {
        if let Some(given) = format.value_type {
            self.dtype.fill_in(given);
            if self.dtype.plain_type() != Some(given) {
                let advice = match self.dtype.is_opaque() {
                    true => format!("name a type of {} bytes", self.dtype.bytes),
                    false => "drop --type: a .npy says what it holds".to_owned(),
                };
                return Err(self.refuse_option(&format!("--type {given}"), &advice));
            }
        }
        let record_bytes = self.record_bytes();
        if let Some(given) = format.record_bytes.filter(|&n| n != record_bytes) {
            let advice = format!("pass --record-size {record_bytes}, or --key NAME alone");
            return Err(self.refuse_option(&format!("--record-size {given}"), &advice));
        }
        let fields = match format.shuffle {
            Some(_) => Vec::new(),
            None => self.fields(&format.keys)?,
        };
        // Without keys, the first is that of a row's first element.
        let first_key = fields.first().map(|&first| match format.keys[..] {
            [] => Field {
                count: first.count.min(self.dtype.bytes / first.value_type.bytes()),
                ..first
            },
            _ => first,
        });
        let sums = match format.sums[..] {
            [] => Vec::new(),
            _ => self.fields(&format.sums)?,
        };
        Ok(Contents {
            record_bytes,
            fields,
            first_key,
            sums: sums.iter().flat_map(Field::values).collect(),
            description: self.describe(format),
            header: Header::Npy(Npy::new(self.descr, self.rows, format.mode)),
        })
    }

    fn record_bytes(&self) -> usize {
        self.rows.element_count() * self.dtype.bytes
    }

    fn fields(&self, keys: &[Key]) -> Result<Vec<Field>> {
        let names = if self.rows.shape.is_empty() {
            self.dtype.names()
        } else {
            Vec::new()
        };
        let is_whole_key = names.is_empty() || keys.len() == 1;
        let explain =
            |unfit: Unfit| unfit.explain(&self.path, &names, self.record_bytes(), is_whole_key);
        let mut fields = Vec::new();
        if keys.is_empty() {
            fields = self
                .dtype
                .fields_at(0, self.rows.element_count())
                .map_err(explain)?;
        }
        for key in keys {
            fields.extend(key.field());
            if let Key::Named { name, descending } = key {
                let named = match self.rows.shape.is_empty() {
                    true => self.dtype.fields_of(name),
                    false => {
                        let column = self.rows.column(&self.path, name)?;
                        self.dtype
                            .fields_at(column.start * self.dtype.bytes, column.len())
                    }
                };
                let named = named.map_err(explain)?;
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

    /// The type of its elements, if `--type` has a name for it.
    fn named_type(&self) -> Option<Type> {
        self.dtype.plain_type().filter(|t| t.class() != Class::Time)
    }

    fn describe(&self, format: &Format) -> String {
        let elements = match (&self.descr, self.named_type()) {
            (Literal::List(_), _) => format!("{}-byte records", self.dtype.bytes),
            (_, Some(value_type)) => value_type.describe(),
            (descr, None) => descr.to_string(),
        };
        let order = self.describe_order(format);
        format!(".npy of {elements}{}{order}", self.rows.describe())
    }

    fn describe_order(&self, format: &Format) -> String {
        match self.descr {
            _ if format.shuffle.is_some() => String::new(),
            _ if !format.keys.is_empty() => format!(" by {}", format.describe_keys()),
            Literal::List(_) => " by all their fields".to_owned(),
            _ => String::new(),
        }
    }

    /// Refuses a file that it does not fill exactly.
    pub fn check_size(&self, size: u64) -> Result<()> {
        let data_bytes = size - self.data_offset;
        let (record_count, record_bytes) = (self.record_count, self.record_bytes());
        let claimed_bytes = u128::from(record_count) * record_bytes as u128;
        let advice = match claimed_bytes.cmp(&data_bytes.into()) {
            std::cmp::Ordering::Equal => return Ok(()),
            std::cmp::Ordering::Greater => "it is cut short: copy or save it again",
            std::cmp::Ordering::Less => "save each array in a file of its own",
        };
        Err(Error::failed(format!(
            "the .npy header of {} promises {record_count} records of {record_bytes} bytes, \
             but {data_bytes} bytes follow it",
            self.path.display()
        ))
        .advise(advice))
    }

    fn refuse_option(&self, option: &str, advice: &str) -> Error {
        let (path, descr) = (self.path.display(), &self.descr);
        let name = self.named_type().map_or_default(|t| format!(" ({t})"));
        Error::failed(format!(
            "{option} contradicts {path}, a .npy of {descr}{name}"
        ))
        .advise(advice)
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
