//! numpy's dtypes: their sizes, and the fields that order them.

use std::path::Path;

use super::literal::Literal;
use crate::error::Error;
use crate::record::{Class, Field, MAX_RECORD_BYTES, Type};

/// Starts the names that raw records' bytes outside the keys get. They order as strings.
pub const PAYLOAD: &str = "payload";

/// The dtype of an array, or of one of its fields.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Dtype {
    pub bytes: usize,
    content: Content,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Content {
    /// Values of this type fill it. A Unicode string is several.
    Ordered(Type),
    /// Complex numbers and long doubles, with their code, travel as payload only.
    Unordered(String),
    /// `V`, as which numpy saves any type that it does not know.
    Opaque,
    /// The named fields; the rest is padding.
    Structure(Vec<Member>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Member {
    name: String,
    offset: usize,
    dtype: Dtype,
    /// Empty, but for a subarray.
    shape: Vec<u64>,
}

impl Member {
    fn count(&self) -> usize {
        self.shape
            .iter()
            .fold(1, |count, &it| count.saturating_mul(it as usize))
    }

    /// The offset, the dtype and the number of the elements that `path`, such as `[2].inner`, names.
    fn find(&self, mut path: &str) -> Option<(usize, &Dtype, usize)> {
        let (mut offset, mut count, mut lengths) = (self.offset, self.count(), self.shape.iter());
        while let Some(rest) = path.strip_prefix('[') {
            let ((index, rest), &length) = (rest.split_once(']')?, lengths.next()?);
            let index = index
                .trim()
                .parse()
                .ok()
                .filter(|&it: &usize| (it as u64) < length)?;
            count /= length as usize;
            (offset, path) = (offset + index * count * self.dtype.bytes, rest);
        }
        if path.is_empty() {
            return Some((offset, &self.dtype, count));
        }
        let (inner, dtype, count) = self
            .dtype
            .find(path.strip_prefix('.')?)
            .filter(|_| count == 1)?;
        Some((offset + inner, dtype, count))
    }
}

/// Why a dtype cannot be sorted.
#[derive(Debug)]
pub enum Unfit {
    Objects,
    TooLarge,
    Unknown(Literal),
    /// This part of the key has no order.
    Unordered(String),
    /// The type of these bytes of the key is not known.
    Opaque {
        offset: usize,
        bytes: usize,
    },
    NoField(String),
}

impl Dtype {
    pub fn parse(descr: &Literal) -> Result<Self, Unfit> {
        let (bytes, content) = match descr {
            Literal::Text(code) => parse_code(code)?,
            Literal::List(entries) => parse_structure(entries)?,
            _ => return Err(Unfit::Unknown(descr.clone())),
        };
        Ok(Self { bytes, content })
    }

    /// Whether nothing says what its bytes mean.
    pub fn is_opaque(&self) -> bool {
        self.content == Content::Opaque
    }

    /// Gives it this type, if it is opaque and of that size.
    pub fn fill_in(&mut self, value_type: Type) {
        if self.is_opaque() && value_type.bytes() == self.bytes {
            self.content = Content::Ordered(value_type);
        }
    }

    /// The type of plain values, if it is that.
    pub fn plain_type(&self) -> Option<Type> {
        match self.content {
            Content::Ordered(value_type) if value_type.bytes() == self.bytes => Some(value_type),
            _ => None,
        }
    }

    /// The names of its fields.
    pub fn names(&self) -> Vec<&str> {
        self.members().iter().map(|m| m.name.as_str()).collect()
    }

    /// The key that orders it by the field `name`, which may be a path such as `outer.inner[2]`.
    pub fn fields_of(&self, name: &str) -> Result<Vec<Field>, Unfit> {
        let found = self
            .find(name)
            .or_else(|| self.find(&Literal::escape(name)));
        let (offset, dtype, count) = found.ok_or(Unfit::NoField(name.to_owned()))?;
        dtype.fields_at(offset, count)
    }

    fn members(&self) -> &[Member] {
        match &self.content {
            Content::Structure(members) => members,
            _ => &[],
        }
    }

    fn find(&self, name: &str) -> Option<(usize, &Self, usize)> {
        let direct = self.members().iter().find(|member| member.name == name);
        let mut members = direct.into_iter().chain(self.members());
        members.find_map(|member| member.find(name.strip_prefix(&member.name)?))
    }

    /// The key that orders `count` elements in a row: every named field, element by element.
    pub fn fields_at(&self, offset: usize, count: usize) -> Result<Vec<Field>, Unfit> {
        let bytes = self.bytes;
        match &self.content {
            _ if bytes * count == 0 => Ok(Vec::new()),
            Content::Unordered(code) => Err(Unfit::Unordered(code.clone())),
            Content::Opaque => Err(Unfit::Opaque { offset, bytes }),
            Content::Ordered(value_type) => Ok(vec![Field {
                count: count * bytes / value_type.bytes(),
                ..Field::ascending(offset, *value_type)
            }]),
            Content::Structure(members) => {
                let mut first = Vec::new();
                for member in members {
                    first.extend(
                        member
                            .dtype
                            .fields_at(offset + member.offset, member.count())?,
                    );
                }
                let element = |index: usize| {
                    first.iter().map(move |&field| Field {
                        offset: field.offset + index * bytes,
                        ..field
                    })
                };
                Ok((0..count).flat_map(element).collect())
            }
        }
    }
}

impl Unfit {
    /// `names` are those of the array's fields. With `is_whole_key`, no other field is asked for.
    pub fn explain(
        self,
        path: &Path,
        names: &[&str],
        record_bytes: usize,
        is_whole_key: bool,
    ) -> Error {
        const CONVERT: &str = "save it as integers, floats, strings of fixed length or datetimes";
        let choose = |otherwise: &str| match names {
            [] => otherwise.to_owned(),
            _ => format!("choose among its fields with --key: {}", names.join(", ")),
        };
        let (cause, advice) = match self {
            Self::Objects => (
                "holds pickled Python objects".to_owned(),
                CONVERT.to_owned(),
            ),
            Self::Unknown(descr) => (
                format!("has the unsupported dtype {descr}"),
                CONVERT.to_owned(),
            ),
            Self::TooLarge => (
                format!("has records of more than {MAX_RECORD_BYTES} bytes"),
                "save the keys alone, and sort them with --argsort".to_owned(),
            ),
            Self::Unordered(code) => (
                format!("has the dtype '{code}', which is unsupported as a key"),
                choose(CONVERT),
            ),
            Self::Opaque { offset, bytes } => {
                let options = match names {
                    [] => "--type ".to_owned(),
                    _ => format!("--record-size {record_bytes} --key {offset}:"),
                };
                let number = match bytes {
                    2 => format!("if it is bfloat16, pass {options}bf16; "),
                    ..=16 => format!(
                        "if it is an unsigned integer, pass {options}u{}; ",
                        8 * bytes
                    ),
                    _ => String::new(),
                };
                (
                    format!(
                        "has a key of the dtype V{bytes}, which does not say what its bytes mean"
                    ),
                    match is_whole_key {
                        true => {
                            format!("{number}to order it as a string, pass {options}bytes{bytes}")
                        }
                        false => format!(
                            "{CONVERT}, or name every part of the key as OFFSET:TYPE; this one is at {offset}"
                        ),
                    },
                )
            }
            Self::NoField(name) => (
                format!("has no field '{name}'"),
                choose(
                    "drop --key: it holds plain values; if the inputs are a table, add --columns",
                ),
            ),
        };
        Error::failed(format!("{} {cause}", path.display())).advise(advice)
    }
}

/// The dtype of plain values, such as `<u4`. Like numpy, it gives `V` for a type that numpy lacks.
pub fn descr_of(value_type: Type) -> Literal {
    let bytes = value_type.bytes();
    let order = match value_type.is_big_endian() {
        _ if bytes == 1 => '|',
        true => '>',
        false => '<',
    };
    Literal::Text(match (value_type.class(), bytes) {
        (Class::Bytes, _) => format!("|S{bytes}"),
        (Class::Unsigned, 1 | 2 | 4 | 8) => format!("{order}u{bytes}"),
        (Class::Signed, 1 | 2 | 4 | 8) => format!("{order}i{bytes}"),
        (Class::Float, _) => format!("{order}f{bytes}"),
        _ => format!("|V{bytes}"),
    })
}

/// Parses a code such as `<f8`, `|S10` or `>M8[10s]`.
fn parse_code(code: &str) -> Result<(usize, Content), Unfit> {
    let unknown = || Unfit::Unknown(Literal::text(code));
    let (letter, size) = (code.trim_start_matches(['<', '>', '|', '=']))
        .split_at_checked(1)
        .ok_or_else(unknown)?;
    if letter == "O" {
        return Err(Unfit::Objects);
    }
    let size = size.split_once('[').map_or(size, |(size, _unit)| size);
    let size: usize = size.parse().map_err(|_| unknown())?;
    let (class, value_bytes, bytes) = match letter {
        "b" | "u" => (Some(Class::Unsigned), size, size),
        "i" => (Some(Class::Signed), size, size),
        "f" => (Some(Class::Float), size, size),
        "M" | "m" => (Some(Class::Time), size, size),
        "S" | "a" => (Some(Class::Bytes), size, size),
        "V" => return Ok((within_record(size)?, Content::Opaque)),
        "U" => (Some(Class::Unsigned), 4, size.saturating_mul(4)),
        "c" => (None, size, size),
        _ => return Err(unknown()),
    };
    let value_type = class.and_then(|class| Type::new(class, value_bytes, code.starts_with('>')));
    let content = value_type.map_or_else(|| Content::Unordered(code.to_owned()), Content::Ordered);
    Ok((within_record(bytes)?, content))
}

/// Parses entries `(name, descr)` and `(name, descr, shape)`, which lie one after the other.
fn parse_structure(entries: &[Literal]) -> Result<(usize, Content), Unfit> {
    let mut members = Vec::new();
    let mut offset = 0;
    for entry in entries {
        let (name, descr, shape) =
            parse_entry(entry).ok_or_else(|| Unfit::Unknown(entry.clone()))?;
        let mut dtype = Dtype::parse(descr)?;
        if let Some(string) =
            Type::new(Class::Bytes, dtype.bytes, true).filter(|_| name.starts_with(PAYLOAD))
        {
            dtype.fill_in(string);
        }
        let member = Member {
            name: name.to_owned(),
            offset,
            dtype,
            shape,
        };
        let end = within_record(
            member
                .count()
                .saturating_mul(member.dtype.bytes)
                .saturating_add(offset),
        )?;
        members.extend((!name.is_empty()).then_some(member));
        offset = end;
    }
    Ok((offset, Content::Structure(members)))
}

/// A field's name, its `descr` and its shape.
pub fn parse_entry(entry: &Literal) -> Option<(&str, &Literal, Vec<u64>)> {
    let Literal::Tuple(parts) = entry else {
        return None;
    };
    let (label, descr, shape) = match parts.as_slice() {
        [label, descr] => (label, descr, Vec::new()),
        [label, descr, shape] => (label, descr, shape.dimensions()?),
        _ => return None,
    };
    let name = match label {
        Literal::Text(name) => name,
        Literal::Tuple(pair) if let [_title, Literal::Text(name)] = pair.as_slice() => name,
        _ => return None,
    };
    Some((name, descr, shape))
}

fn within_record(bytes: usize) -> Result<usize, Unfit> {
    (bytes <= MAX_RECORD_BYTES)
        .then_some(bytes)
        .ok_or(Unfit::TooLarge)
}
