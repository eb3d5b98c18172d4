//! Lays out the output: a copy of an HDF5 file in which the table's datasets are contiguous, and
//! are yet to be filled.

use std::collections::HashSet;
use std::ffi::c_void;
use std::path::Path;

use hdf5::file::LibraryVersion;
use hdf5::plist::{CharEncoding, LinkCreate, ObjectCopy};
use hdf5::{Attribute, Dataspace, Datatype, Location, from_id, h5call};
use hdf5_sys::h5a::{H5Acreate2, H5Aread, H5Awrite};
use hdf5_sys::h5d::*;
use hdf5_sys::h5f::{H5F_info_t, H5Fget_info};
use hdf5_sys::h5l::H5Lcopy;
use hdf5_sys::h5p::*;
use hdf5_sys::h5z::H5Z_FILTER_ALL;

use super::references::{Redirection, address, has_references};
use super::snapshot::{
    Link, Snapshot, Target, as_dataset, as_group, c_string, cause_of, in_order,
    largest_attribute_bytes, open, own, slabs, unlocked,
};
use crate::error::{Error, Result};

/// The oldest format surely holds an attribute of this size.
const OLD_ATTRIBUTE_BYTES: u64 = 60 << 10;

/// The references of a dataset are redirected in steps of this size.
const STEP_BYTES: usize = 1 << 20;

impl Snapshot {
    /// Makes the file at `path`, with room for `row_count` rows in the `columns` of `group`, and
    /// with all else if it `keeps_rest`. Returns the size of its user block, which is left to fill.
    pub fn lay_out(
        &self,
        path: &Path,
        (group, columns, row_count): (&str, &[String], u64),
        keeps_rest: bool,
    ) -> Result<u64> {
        let blame = |object: &str, error| {
            let (from, to, cause) = (self.path.display(), path.display(), cause_of(&error));
            Error::failed(format!("cannot copy {object} in {from} to {to}: {cause}"))
                .advise("see that there is room, and that h5dump reads the input; then run the same command again")
        };
        let (mut links, mut addresses) = (Vec::new(), HashSet::new());
        for dataset in self
            .datasets(group)?
            .iter()
            .filter(|it| columns.contains(&it.name))
        {
            let path = format!("{group}{}", dataset.name);
            let address = open(&self.file, &path).and_then(|it| address(&it));
            let address = address.map_err(|it| blame(&path, it))?;
            let link = |name, target| Link {
                path: format!("{group}{name}"),
                encoding: CharEncoding::Utf8,
                target,
            };
            links.push(link(&dataset.name, Target::First(address)));
            links.extend(
                dataset
                    .aliases
                    .iter()
                    .map(|it| link(it, Target::Again(path.clone()))),
            );
            addresses.insert(address);
        }
        if keeps_rest {
            links = self.links()?;
        }
        let user_bytes = self.file.userblock() * u64::from(keeps_rest);
        let objects = links.iter().filter_map(|it| match it.target {
            Target::First(address) => Some((address, &*it.path)),
            _ => None,
        });
        let file = self
            .create_like(path, user_bytes, objects.clone().map(|it| it.1))
            .map_err(|it| blame("/", it))?;
        let copy = Copy {
            files: Redirection {
                from: &self.file,
                to: &file,
                paths: objects.clone().collect(),
            },
            columns: addresses,
            keeps_rest,
            row_count,
        };
        for link in links.iter().filter(|it| it.path != "/") {
            copy.link(link).map_err(|it| blame(&link.path, it))?;
        }
        // Only now has every reference something to lead to.
        for (_, path) in objects {
            copy.furnish(path).map_err(|it| blame(path, it))?;
        }
        file.close()
            .map_err(|it| blame("/", it))
            .map(|()| user_bytes)
    }

    /// An empty file that the same releases of the library can read, for copies of `objects`.
    fn create_like<'a>(
        &self,
        path: &Path,
        user_bytes: u64,
        mut objects: impl Iterator<Item = &'a str>,
    ) -> hdf5::Result<hdf5::File> {
        let (root, mut about, mut builder) = (
            self.file.group("/")?.gcpl()?,
            H5F_info_t::default(),
            unlocked(),
        );
        h5call!(H5Fget_info(self.file.id(), &mut about))?;
        let is_small = |path| {
            open(&self.file, path)
                .and_then(|it| largest_attribute_bytes(&it))
                .is_ok_and(|it| it <= OLD_ATTRIBUTE_BYTES)
        };
        let least = match about.super_.version < 2 && objects.all(is_small) {
            true => LibraryVersion::Earliest,
            false => LibraryVersion::V18,
        };
        builder
            .fapl()
            .libver_bounds(least, LibraryVersion::latest());
        (builder.fcpl().userblock(user_bytes).obj_track_times(false))
            .link_creation_order(root.link_creation_order())
            .attr_creation_order(root.attr_creation_order());
        builder.create(path)
    }
}

struct Copy<'a> {
    files: Redirection<'a>,
    /// The addresses of the table's datasets.
    columns: HashSet<u64>,
    row_count: u64,
    keeps_rest: bool,
}

impl Copy<'_> {
    /// Makes a name, and its object without attributes.
    fn link(
        &self,
        Link {
            path,
            encoding,
            target,
        }: &Link,
    ) -> hdf5::Result<()> {
        let Redirection { from, to, .. } = self.files;
        let (name, mut naming) = (c_string(path)?, LinkCreate::build());
        let naming = naming
            .char_encoding(*encoding)
            .create_intermediate_group(true)
            .finish()?;
        let (object, address) = match target {
            Target::First(address) => (open(from, path)?, address),
            Target::Again(first) => return to.link_hard(first, path),
            Target::Symbolic => {
                let name = name.as_ptr();
                return h5call!(H5Lcopy(
                    from.id(),
                    name,
                    to.id(),
                    name,
                    naming.id(),
                    H5P_DEFAULT
                ))
                .map(drop);
            }
        };
        if self.columns.contains(address) {
            let dataset = object.as_dataset()?;
            let (dtype, mut shape, creation) =
                (dataset.dtype()?, dataset.get_shape()?, dataset.dcpl()?);
            shape[0] = self.row_count as usize;
            let (space, how) = (Dataspace::try_new(shape)?, creation.id());
            h5call!(H5Premove_filter(how, H5Z_FILTER_ALL))?;
            h5call!(H5Pset_layout(how, H5D_layout_t::H5D_CONTIGUOUS))?;
            h5call!(H5Pset_alloc_time(
                how,
                H5D_alloc_time_t::H5D_ALLOC_TIME_EARLY
            ))?;
            h5call!(H5Pset_fill_time(how, H5D_fill_time_t::H5D_FILL_TIME_NEVER))?;
            h5call!(H5Pset_obj_track_times(how, 0))?;
            let (dtype, space, naming) = (dtype.id(), space.id(), naming.id());
            h5call!(H5Dcreate2(
                to.id(),
                name.as_ptr(),
                dtype,
                space,
                naming,
                how,
                H5P_DEFAULT
            ))
            .and_then(own)
            .map(drop)
        } else if let Some(group) = as_group(&object) {
            let (old, mut new) = (group.gcpl()?, to.create_group_builder().set_lcpl(&naming));
            (new.gcpl().obj_track_times(false))
                .link_creation_order(old.link_creation_order())
                .attr_creation_order(old.attr_creation_order());
            new.create(&**path).map(drop)
        } else {
            let bare = ObjectCopy::build().copy_without_attr(true).finish()?;
            object.copy_to_with_props(to, path, Some(&bare), Some(&naming))
        }
    }

    /// Gives the object at `path` its attributes, and the references that it holds.
    fn furnish(&self, path: &str) -> hdf5::Result<()> {
        let (old, new) = (open(self.files.from, path)?, open(self.files.to, path)?);
        for name in in_order(|index, order| old.attr_names_by(index, order))? {
            let old = old.attr(&name)?;
            // Without the rest of the file, they might lead nowhere.
            if self.keeps_rest || !has_references(&old.dtype()?)? {
                let new = twin(&old, &new)?;
                self.carry(
                    (&old.dtype()?, &old.space()?),
                    |dtype, values| h5call!(H5Aread(old.id(), dtype, values)),
                    |dtype, values| h5call!(H5Awrite(new.id(), dtype, values)),
                )?;
            }
        }
        #[expect(deprecated, reason = "old files have comments")]
        old.comment().map_or(Ok(()), |it| new.set_comment(&it))?;
        as_dataset(&old).map_or(Ok(()), |old| self.redirect(&old, &new))
    }

    /// Writes the values of `old` to `new` again, if they hold references.
    fn redirect(&self, old: &hdf5::Dataset, new: &Location) -> hdf5::Result<()> {
        let dtype = old.dtype()?;
        let carry = |slab: hdf5::Result<(Dataspace, Dataspace)>| {
            let (in_file, in_memory) = slab?;
            let (file, memory, how) = (in_file.id(), in_memory.id(), H5P_DEFAULT);
            self.carry(
                (&dtype, &in_memory),
                |dtype, values| h5call!(H5Dread(old.id(), dtype, memory, file, how, values)),
                |dtype, values| h5call!(H5Dwrite(new.id(), dtype, memory, file, how, values)),
            )
        };
        match old.get_shape()?.first() {
            _ if !has_references(&dtype)? || old.size() == 0 => Ok(()),
            Some(&count) => {
                slabs(old, 0..count as u64, STEP_BYTES / dtype.size()).try_for_each(carry)
            }
            None => carry(Ok((old.space()?, old.space()?))),
        }
    }

    /// Has the library `read` some values, and `write` them with their references redirected.
    fn carry(
        &self,
        (dtype, space): (&Datatype, &Dataspace),
        read: impl Fn(i64, *mut c_void) -> hdf5::Result<i32>,
        write: impl Fn(i64, *mut c_void) -> hdf5::Result<i32>,
    ) -> hdf5::Result<()> {
        let mut values = vec![0u8; space.size() * dtype.size()];
        if values.is_empty() {
            return Ok(());
        }
        read(dtype.id(), values.as_mut_ptr().cast())?;
        // SAFETY: the library has just read them.
        let redirected = unsafe { self.files.apply(dtype, &mut values) };
        let values = values.as_mut_ptr().cast();
        let written = redirected.and_then(|()| write(dtype.id(), values));
        #[allow(deprecated, reason = "HDF5 1.10 lacks its successor")]
        h5call!(H5Dvlen_reclaim(dtype.id(), space.id(), H5P_DEFAULT, values))
            .and(written)
            .map(drop)
    }
}

/// A new attribute of `new` that is like `old`.
fn twin(old: &Attribute, new: &Location) -> hdf5::Result<Attribute> {
    let name = c_string(&old.name())?;
    let (dtype, space, creation) = (old.dtype()?, old.space()?, old.acpl()?);
    let id = h5call!(H5Acreate2(
        new.id(),
        name.as_ptr(),
        dtype.id(),
        space.id(),
        creation.id(),
        H5P_DEFAULT
    ))?;
    // SAFETY: nothing else closes that id.
    unsafe { from_id(id) }
}
