//! Two spellings of one order give one layout, and so share their checkpoints.

use super::{Class, Field, Type};

/// The same order in the fewest fields.
pub fn simplify(record_bytes: usize, fields: &[Field], floats_by_value: bool) -> Vec<Field> {
    let mut settled = vec![false; record_bytes];
    let mut simple: Vec<Field> = Vec::new();
    for field in fields {
        // Bytes that earlier fields have settled are equal whenever this field is asked.
        if !settled[field.range()].contains(&false) {
            continue;
        }
        if !(floats_by_value && field.value_type.is_float()) {
            settled[field.range()].fill(true);
        }
        let field = as_string(*field).unwrap_or(*field);
        match simple.last_mut() {
            Some(last) if let Some(joined) = join(*last, field) => *last = joined,
            _ => simple.push(field),
        }
    }
    simple
}

/// The field as one string, if it orders as `memcmp` does. A `u48be` is quicker as a number.
fn as_string(field: Field) -> Option<Field> {
    let value = field.value_type;
    let bytewise = match value.class() {
        Class::Unsigned if value.is_big_endian() => value.bytes().is_power_of_two(),
        Class::Unsigned => value.bytes() == 1,
        class => class == Class::Bytes,
    };
    let string = Type::new(Class::Bytes, field.range().len(), true).filter(|_| bytewise)?;
    Some(Field::ascending(field.offset, string).reversed_if(field.descending))
}

/// One field that orders as the two do, if there is one.
fn join(first: Field, second: Field) -> Option<Field> {
    if first.range().end != second.offset || first.descending != second.descending {
        return None;
    }
    let mut joined = first;
    match (first.value_type.class(), second.value_type.class()) {
        (Class::Bytes, Class::Bytes) => {
            joined.value_type = Type::new(Class::Bytes, second.range().end - first.offset, true)?;
        }
        _ if first.value_type == second.value_type => joined.count += second.count,
        _ => return None,
    }
    Some(joined)
}
