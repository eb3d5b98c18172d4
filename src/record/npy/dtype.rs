//! numpy's dtypes: their sizes, and the fields that order them.

use super::literal::Literal;
use crate::record::{Class, Field, MAX_RECORD_BYTES, Type};

/// The dtype of an array, or of one of its fields.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Dtype {
    pub descr: Literal,
    pub bytes: usize,
    content: Content,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Content {
    /// Values of this type fill it. A Unicode string is several.
    Ordered(Type),
    /// Complex numbers and long doubles travel as payload only.
    Unordered,
    /// The named fields; the rest is padding.
    Structure(Vec<Member>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Member {
    name: String,
    offset: usize,
    dtype: Dtype,
    /// 1, but for a subarray.
    count: usize,
}

/// Why a dtype cannot be sorted.
#[derive(Debug)]
pub enum Unfit {
    Objects,
    TooLarge,
    Unknown(Literal),
    /// This part of the key has no order.
    Unordered(Literal),
    NoField(String),
}

impl Dtype {
    pub fn parse(descr: &Literal) -> Result<Self, Unfit> {
        let (bytes, content) = match descr {
            Literal::Text(code) => parse_code(code)?,
            Literal::List(entries) => parse_structure(entries)?,
            _ => return Err(Unfit::Unknown(descr.clone())),
        };
        Ok(Self {
            descr: descr.clone(),
            bytes,
            content,
        })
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

    /// The key that orders it whole: every named field, element by element.
    pub fn fields(&self) -> Result<Vec<Field>, Unfit> {
        self.fields_at(0, 1)
    }

    /// The key that orders it by the field `name`, which may be a path such as `outer.inner`.
    pub fn fields_of(&self, name: &str) -> Result<Vec<Field>, Unfit> {
        let (offset, member) = self.find(name).ok_or(Unfit::NoField(name.to_owned()))?;
        member.dtype.fields_at(offset, member.count)
    }

    /// The `descr` of its records with a count after each.
    pub fn with_count(&self) -> Literal {
        let entry = |name: &str, descr| Literal::Tuple(vec![Literal::text(name), descr]);
        let mut entries = match &self.descr {
            Literal::List(entries) => entries.clone(),
            plain => vec![entry("value", plain.clone())],
        };
        // numpy refuses two fields of one name.
        let mut name = "count".to_owned();
        while self.names().contains(&name.as_str()) {
            name.push('_');
        }
        entries.push(entry(&name, Literal::text("<u8")));
        Literal::List(entries)
    }

    /// The dtype that gives this one [`with_count`](Self::with_count). A lone field `value` is
    /// taken for plain values if `plain`.
    pub fn without_count(&self, plain: bool) -> Option<Self> {
        let Literal::List(entries) = &self.descr else {
            return None;
        };
        let records = Self::parse(&Literal::List(entries.split_last()?.1.to_vec())).ok()?;
        let values = records.members().first().filter(|_| plain);
        let values = values.map(|member| member.dtype.clone());
        (values.into_iter().chain([records])).find(|dtype| dtype.with_count() == self.descr)
    }

    fn members(&self) -> &[Member] {
        match &self.content {
            Content::Structure(members) => members,
            _ => &[],
        }
    }

    fn find(&self, name: &str) -> Option<(usize, &Member)> {
        let direct = self.members().iter().find(|member| member.name == name);
        direct.map(|member| (member.offset, member)).or_else(|| {
            self.members().iter().find_map(|outer| {
                let path = name.strip_prefix(&outer.name)?.strip_prefix('.')?;
                let (offset, member) = outer.dtype.find(path).filter(|_| outer.count == 1)?;
                Some((outer.offset + offset, member))
            })
        })
    }

    /// The fields of `count` elements in a row.
    fn fields_at(&self, offset: usize, count: usize) -> Result<Vec<Field>, Unfit> {
        let mut fields = Vec::new();
        match &self.content {
            _ if self.bytes * count == 0 => {}
            Content::Unordered => return Err(Unfit::Unordered(self.descr.clone())),
            Content::Ordered(value_type) => fields.push(Field {
                count: count * self.bytes / value_type.bytes(),
                ..Field::ascending(offset, *value_type)
            }),
            Content::Structure(members) => {
                for start in (offset..).step_by(self.bytes).take(count) {
                    for member in members {
                        let offset = start + member.offset;
                        fields.extend(member.dtype.fields_at(offset, member.count)?);
                    }
                }
            }
        }
        Ok(fields)
    }
}

/// The code of plain values, such as `<u4`, if numpy has the type.
pub fn code_of(value_type: Type) -> Option<String> {
    let bytes = value_type.bytes();
    let letter = match value_type.class() {
        Class::Bytes => return Some(format!("|S{bytes}")),
        Class::Unsigned if bytes <= 8 => 'u',
        Class::Signed if bytes <= 8 => 'i',
        Class::Float => 'f',
        _ => return None,
    };
    let order = match value_type.is_big_endian() {
        _ if bytes == 1 => '|',
        true => '>',
        false => '<',
    };
    Some(format!("{order}{letter}{bytes}"))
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
        "S" | "a" | "V" => (Some(Class::Bytes), size, size),
        "U" => (Some(Class::Unsigned), 4, size.saturating_mul(4)),
        "c" => (None, size, size),
        _ => return Err(unknown()),
    };
    let value_type = class.and_then(|class| Type::new(class, value_bytes, code.starts_with('>')));
    let content = value_type.map_or(Content::Unordered, Content::Ordered);
    Ok((within_record(bytes)?, content))
}

/// Parses entries `(name, descr)` and `(name, descr, shape)`, which lie one after the other.
fn parse_structure(entries: &[Literal]) -> Result<(usize, Content), Unfit> {
    let mut members = Vec::new();
    let mut offset = 0;
    for entry in entries {
        let (name, descr, count) =
            parse_entry(entry).ok_or_else(|| Unfit::Unknown(entry.clone()))?;
        let dtype = Dtype::parse(descr)?;
        let end = within_record(count.saturating_mul(dtype.bytes).saturating_add(offset))?;
        if !name.is_empty() {
            members.push(Member {
                name: name.to_owned(),
                offset,
                dtype,
                count,
            });
        }
        offset = end;
    }
    Ok((offset, Content::Structure(members)))
}

fn parse_entry(entry: &Literal) -> Option<(&str, &Literal, usize)> {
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
    let count = shape.into_iter().fold(1, u64::saturating_mul);
    Some((name, descr, count.try_into().ok()?))
}

fn within_record(bytes: usize) -> Result<usize, Unfit> {
    (bytes <= MAX_RECORD_BYTES)
        .then_some(bytes)
        .ok_or(Unfit::TooLarge)
}
