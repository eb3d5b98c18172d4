//! References, as dimension scales have them. They are addresses, which differ in a copy of a file.

use std::collections::HashMap;
use std::{mem, slice};

use hdf5::{Dataspace, Datatype, Location, from_id, h5call};
use hdf5_sys::h5p::H5P_DEFAULT;
use hdf5_sys::h5r::{H5R_type_t, H5Rcreate, H5Rdereference2, H5Rget_region};
use hdf5_sys::h5t::*;

use super::dtype::{class, members};
use super::snapshot::{c_string, own};

/// The size of a reference to an object, and of one to a region of a dataset.
const OBJECT_BYTES: usize = 8;
const REGION_BYTES: usize = 12;

/// Where `object` lies in its file.
pub fn address(object: &Location) -> hdf5::Result<u64> {
    let (mut address, kind) = (0u64, kind_of(OBJECT_BYTES)?);
    h5call!(H5Rcreate(
        (&raw mut address).cast(),
        object.id(),
        c".".as_ptr(),
        kind,
        -1
    ))?;
    Ok(address)
}

/// Whether its values hold any.
pub fn has_references(dtype: &Datatype) -> hdf5::Result<bool> {
    Ok(h5call!(H5Tdetect_class(dtype.id(), H5T_REFERENCE))? > 0)
}

/// Leads references to the objects of one file to their copies in another.
pub struct Redirection<'a> {
    pub from: &'a hdf5::File,
    pub to: &'a hdf5::File,
    /// Of each object that was copied, by its old address.
    pub paths: HashMap<u64, &'a str>,
}

impl Redirection<'_> {
    /// Changes those in `values`.
    ///
    /// # Safety
    ///
    /// They are as the library has read them for `dtype`, with their pointers.
    pub unsafe fn apply(&self, dtype: &Datatype, values: &mut [u8]) -> hdf5::Result<()> {
        if !has_references(dtype)? {
            return Ok(());
        }
        // SAFETY: a part of a value is a value, and a sequence points to as many as it says.
        values
            .chunks_exact_mut(dtype.size())
            .try_for_each(|value| unsafe {
                match class(dtype) {
                    H5T_COMPOUND => members(dtype)?.iter().try_for_each(|(offset, _, member)| {
                        self.apply(member, &mut value[*offset..][..member.size()])
                    }),
                    H5T_ARRAY => self.apply(&dtype.base()?, value),
                    H5T_VLEN => match (
                        value.as_ptr().cast::<hvl_t>().read_unaligned(),
                        dtype.base()?,
                    ) {
                        (hvl_t { len: 0, .. }, _) => Ok(()),
                        (hvl_t { len, p }, base) => self.apply(
                            &base,
                            slice::from_raw_parts_mut(p.cast(), len * base.size()),
                        ),
                    },
                    _ => self.redirect(value),
                }
            })
    }

    /// One that leads to nothing that was copied becomes null.
    fn redirect(&self, reference: &mut [u8]) -> hdf5::Result<()> {
        let (kind, from) = (kind_of(reference.len())?, self.from.id());
        let target = h5call!(H5Rdereference2(
            from,
            H5P_DEFAULT,
            kind,
            reference.as_ptr().cast()
        ));
        let address = target.and_then(own).and_then(|it| address(&it));
        let Some(path) = address.ok().and_then(|it| self.paths.get(&it)) else {
            reference.fill(0);
            return Ok(());
        };
        let (path, is_region, at) = (
            c_string(path)?,
            reference.len() == REGION_BYTES,
            reference.as_mut_ptr().cast(),
        );
        let region = is_region
            .then(|| h5call!(H5Rget_region(from, kind, at)))
            .transpose()?;
        // SAFETY: nothing else closes that id.
        let _region = region.map(|id| unsafe { from_id::<Dataspace>(id) });
        h5call!(H5Rcreate(
            at,
            self.to.id(),
            path.as_ptr(),
            kind,
            region.unwrap_or(-1)
        ))
        .map(drop)
    }
}

fn kind_of(reference_bytes: usize) -> hdf5::Result<H5R_type_t> {
    let number = [OBJECT_BYTES, REGION_BYTES]
        .iter()
        .position(|&it| it == reference_bytes);
    let number = number.ok_or("it holds references of the kind that HDF5 1.12 added")? as i32;
    // SAFETY: every release has these two, under names that differ.
    Ok(unsafe { mem::transmute::<i32, H5R_type_t>(number) })
}
