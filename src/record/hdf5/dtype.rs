//! HDF5's types, as numpy spells them.

use std::collections::BTreeSet;
use std::ffi::CStr;

use hdf5::datatype::ByteOrder;
use hdf5::{Datatype, h5call, h5lock};
use hdf5_sys::h5::H5free_memory;
use hdf5_sys::h5t::*;

use crate::record::npy::Literal;

/// The bits of the exponent in IEEE's floats, by their size.
const EXPONENT_BITS: [(usize, usize); 3] = [(2, 5), (4, 8), (8, 11)];

/// A `descr`, and a shape if the type is an array; or why its values cannot be moved as bytes.
type Described = Result<(Literal, Vec<u64>), &'static str>;

/// What numpy has no name for is `V`, which is carried along, but is no key.
pub fn describe(dtype: &Datatype) -> hdf5::Result<Described> {
    let (id, bytes) = (dtype.id(), dtype.size());
    let letter = match class(dtype) {
        H5T_STRING if h5call!(H5Tis_variable_str(id))? == 0 => 'S',
        H5T_STRING | H5T_VLEN => return Ok(Err("its values vary in length")),
        H5T_REFERENCE => return Ok(Err("it holds references")),
        H5T_COMPOUND => return describe_compound(dtype),
        H5T_ENUM => return describe(&dtype.base()?),
        H5T_ARRAY => {
            let mut lengths = vec![0; h5call!(H5Tget_array_ndims(id))? as usize];
            h5call!(H5Tget_array_dims2(id, lengths.as_mut_ptr()))?;
            let outside = |(descr, inner)| (descr, [lengths, inner].concat());
            return Ok(describe(&dtype.base()?)?.map(outside));
        }
        H5T_INTEGER | H5T_BITFIELD | H5T_FLOAT
            if !matches!(bytes, 1 | 2 | 4 | 8) || h5lock!(H5Tget_precision(id)) != 8 * bytes =>
        {
            'V'
        }
        H5T_INTEGER if h5lock!(H5Tget_sign(id)) == H5T_SGN_2 => 'i',
        H5T_INTEGER | H5T_BITFIELD => 'u',
        H5T_FLOAT if is_ieee(dtype)? => 'f',
        _ => 'V',
    };
    let order = match dtype.byte_order() {
        _ if bytes == 1 || letter.is_uppercase() => '|',
        ByteOrder::BigEndian => '>',
        _ => '<',
    };
    Ok(Ok((
        Literal::Text(format!("{order}{letter}{bytes}")),
        Vec::new(),
    )))
}

pub fn class(dtype: &Datatype) -> H5T_class_t {
    h5lock!(H5Tget_class(dtype.id()))
}

/// The offset, the name and the type of each member of a compound, from its start to its end.
pub fn members(dtype: &Datatype) -> hdf5::Result<Vec<(usize, String, Datatype)>> {
    let member = |number| {
        let id = h5call!(H5Tget_member_type(dtype.id(), number))?;
        let (member, offset) =
            h5lock!((hdf5::from_id(id), H5Tget_member_offset(dtype.id(), number)));
        Ok((offset, name_of(dtype, number)?, member?))
    };
    let count = h5call!(H5Tget_nmembers(dtype.id()))? as u32;
    let mut members = (0..count).map(member).collect::<hdf5::Result<Vec<_>>>()?;
    members.sort_by_key(|it| it.0);
    Ok(members)
}

/// The names and values of all enumerations in it, which its `descr` lacks.
pub fn labels(dtype: &Datatype) -> hdf5::Result<String> {
    let label = |number| {
        let mut value = vec![0u8; dtype.size()];
        h5call!(H5Tget_member_value(
            dtype.id(),
            number,
            value.as_mut_ptr().cast()
        ))?;
        Ok(format!("{:?}{value:?}", name_of(dtype, number)?))
    };
    match class(dtype) {
        H5T_ARRAY => labels(&dtype.base()?),
        H5T_COMPOUND => members(dtype)?.iter().map(|it| labels(&it.2)).collect(),
        H5T_ENUM => {
            let count = h5call!(H5Tget_nmembers(dtype.id()))? as u32;
            let labels = (0..count)
                .map(label)
                .collect::<hdf5::Result<BTreeSet<_>>>()?;
            Ok(labels.into_iter().collect())
        }
        _ => Ok(String::new()),
    }
}

fn name_of(dtype: &Datatype, member: u32) -> hdf5::Result<String> {
    h5lock!({
        let text = H5Tget_member_name(dtype.id(), member);
        (!text.is_null()).ok_or("a member has no name")?;
        let name = CStr::from_ptr(text).to_string_lossy().into_owned();
        H5free_memory(text.cast());
        Ok(name)
    })
}

fn describe_compound(dtype: &Datatype) -> hdf5::Result<Described> {
    let padding =
        |bytes| (bytes > 0).then(|| Literal::entry("", Literal::Text(format!("|V{bytes}")), &[]));
    let (mut entries, mut end) = (Vec::new(), 0);
    for (offset, name, member) in members(dtype)? {
        let (descr, shape) = match describe(&member)? {
            Ok(described) => described,
            unfit => return Ok(unfit),
        };
        entries.extend(padding(
            offset.checked_sub(end).ok_or("its members overlap")?,
        ));
        entries.push(Literal::entry(&name, descr, &shape));
        end = offset + member.size();
    }
    entries.extend(padding(
        dtype
            .size()
            .checked_sub(end)
            .ok_or("a member lies outside")?,
    ));
    Ok(Ok((Literal::List(entries), Vec::new())))
}

fn is_ieee(dtype: &Datatype) -> hdf5::Result<bool> {
    let mut fields = [0; 5];
    let [sign, exponent, exponent_bits, mantissa, mantissa_bits] = &mut fields;
    h5call!(H5Tget_fields(
        dtype.id(),
        sign,
        exponent,
        exponent_bits,
        mantissa,
        mantissa_bits
    ))?;
    let is_layout = |&(bytes, exponent_bits): &(usize, usize)| {
        let sign = 8 * bytes - 1;
        fields
            == [
                sign,
                sign - exponent_bits,
                exponent_bits,
                0,
                sign - exponent_bits,
            ]
    };
    Ok(EXPONENT_BITS.iter().any(is_layout) && dtype.byte_order() != ByteOrder::Vax)
}
