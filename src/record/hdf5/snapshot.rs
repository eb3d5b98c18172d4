//! An HDF5 file that is open for reading.

use std::collections::{BTreeMap, HashMap};
use std::ffi::CString;
use std::fs::{self, TryLockError};
use std::ops::Range;
use std::path::{Path, PathBuf};

use hdf5::dataset::Layout;
use hdf5::file::MetadataCacheConfig;
use hdf5::filters::Filter;
use hdf5::plist::link_create::CharEncoding;
use hdf5::{
    Dataspace, FileBuilder, Group, Hyperslab, IndexType, IterationOrder, LinkInfo, LinkType,
};
use hdf5::{Location, SliceOrIndex, from_id, h5call};
use hdf5_sys::h5i::{H5I_DATASET, H5I_GROUP};
use hdf5_sys::{h5d::H5Dread, h5o::H5Oopen, h5p::H5P_DEFAULT};

use super::{Cells, Dataset, dtype, references::address};
use crate::error::{Context, Error, Result};
use crate::storage::steps;

/// The library's cache of metadata, which takes some ten times this much.
const METADATA_BYTES: usize = 512 << 10;

/// The chunks in one call. Each takes the library several KiB.
const MOST_CHUNKS: usize = 512;

/// What `--version` says of HDF5.
pub fn describe() -> String {
    let (major, minor, patch) = hdf5::library_version();
    format!("HDF5: {major}.{minor}.{patch}")
}

/// An HDF5 file. One thread at a time is in the library.
pub struct Snapshot {
    pub(super) file: hdf5::File,
    pub(super) path: PathBuf,
}

/// A name in the file.
pub(super) struct Link {
    pub path: String,
    pub encoding: CharEncoding,
    pub target: Target,
}

pub(super) enum Target {
    /// An object that no earlier link leads to, and its address.
    First(u64),
    /// The object that has this path too.
    Again(String),
    /// A path, in this file or in another.
    Symbolic,
}

impl Snapshot {
    /// Opens it, and takes no lock.
    pub fn open(path: &Path) -> Result<Self> {
        // Each chunk is read once, so a cache would only take memory.
        let cache = MetadataCacheConfig {
            initial_size: METADATA_BYTES,
            min_size: METADATA_BYTES,
            max_size: METADATA_BYTES,
            ..MetadataCacheConfig::default()
        };
        let file = unlocked()
            .with_fapl(|it| it.chunk_cache(1, 0, 1.0).mdc_config(&cache))
            .open(path);
        let (file, path) = (
            file.map_err(|it| unreadable(path, "", it))?,
            path.to_owned(),
        );
        Ok(Self { file, path })
    }

    /// The same, unless a writer's lock is on it.
    pub fn open_closed(path: &Path) -> Result<Self> {
        match fs::File::open(path).cannot("read", path)?.try_lock_shared() {
            Err(TryLockError::WouldBlock) => Err(still_open(path)),
            _ => Self::open(path),
        }
    }

    /// Those of `group`, or none if there is no such group.
    pub fn datasets(&self, group: &str) -> Result<Vec<Dataset>> {
        let parent = self.attempt(group, || {
            let is_there = group == "/" || self.file.link_exists(group.trim_end_matches('/'));
            is_there.then(|| open(&self.file, group)).transpose()
        })?;
        let Some(parent) = parent.as_ref().and_then(as_group) else {
            return Ok(Vec::new());
        };
        // The names of each, by its file and address. Those of hard links come first.
        let mut names = BTreeMap::<_, Vec<_>>::new();
        for (name, link) in self.attempt(group, || links_of(&parent))? {
            let is_symbolic = link.link_type != LinkType::Hard;
            let place = self.attempt(&format!("{group}{name}"), || {
                let dataset = match open(&parent, &name) {
                    Err(_) if is_symbolic => None,
                    object => as_dataset(&object?),
                };
                dataset
                    .map(|it| Ok((it.filename(), address(&it)?)))
                    .transpose()
            })?;
            if let Some(place) = place {
                names.entry(place).or_default().push((is_symbolic, name));
            }
        }
        let dataset = |((file, _), mut names): ((String, u64), Vec<(bool, String)>)| {
            names.sort();
            let hard_count = names.iter().filter(|it| !it.0).count();
            let mut aliases = Vec::from_iter(names.into_iter().map(|it| it.1));
            let name = aliases.remove(0);
            self.attempt(&format!("{group}{name}"), || {
                let dataset = parent.dataset(&name)?;
                let cells = match file == self.file.filename()
                    && dataset.loc_info()?.num_links == hard_count
                {
                    true => cells(&dataset)?,
                    false => Err("it belongs to another group or file too".to_owned()),
                };
                let shape = dataset
                    .get_shape()?
                    .into_iter()
                    .map(|it| it as u64)
                    .collect();
                Ok(Dataset {
                    name,
                    aliases,
                    shape,
                    cells,
                })
            })
        };
        let mut datasets = names.into_iter().map(dataset).collect::<Result<Vec<_>>>()?;
        datasets.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(datasets)
    }

    /// Refuses a file that cannot be copied, and gives the paths of the datasets that have rows.
    pub fn survey(&self) -> Result<Vec<String>> {
        let mut paths = Vec::new();
        for link in self
            .links()?
            .into_iter()
            .filter(|it| matches!(it.target, Target::First(_)))
        {
            let dataset = self.attempt(&link.path, || {
                let object = open(&self.file, &link.path)?;
                largest_attribute_bytes(&object).map(|_| as_dataset(&object))
            })?;
            let Some(dataset) = dataset else { continue };
            // Such values are unpacked to be copied, and the library crashes if it cannot do that.
            let lack = self.attempt(&link.path, || {
                Ok(dtype::describe(&dataset.dtype()?)?
                    .err()
                    .and(lacked_filter(&dataset)?))
            })?;
            if let Some(lack) = lack {
                let cause = format!(
                    "{} in {} cannot be copied: {lack}",
                    link.path,
                    self.path.display()
                );
                return Err(
                    Error::failed(cause).advise("install that filter, or store it with gzip")
                );
            }
            paths.extend((dataset.ndim() > 0).then_some(link.path));
        }
        Ok(paths)
    }

    /// Fills `cells` with some `rows` of the dataset at `path`, as they are stored.
    pub fn read(&self, path: &str, rows: Range<u64>, mut cells: &mut [u8]) -> Result<()> {
        self.attempt(path, || {
            let dataset = self.file.dataset(path)?;
            let dtype = dataset.dtype()?;
            for slab in slabs(&dataset, rows, u32::MAX as usize) {
                let (from, to) = slab?;
                let part = cells
                    .split_off_mut(..to.size() * dtype.size())
                    .ok_or("it has changed")?;
                let (part, how) = (part.as_mut_ptr().cast(), H5P_DEFAULT);
                h5call!(H5Dread(
                    dataset.id(),
                    dtype.id(),
                    to.id(),
                    from.id(),
                    how,
                    part
                ))?;
            }
            Ok(cells.is_empty().ok_or("it has changed")?)
        })
    }

    /// The root and every name in the file, each after that of its group.
    pub(super) fn links(&self) -> Result<Vec<Link>> {
        let (root, path) = (self.attempt("/", || address(&self.file))?, "/".to_owned());
        let mut firsts = HashMap::from([(root, path.clone())]);
        let (encoding, target) = (CharEncoding::Ascii, Target::First(root));
        let (mut groups, mut all) = (
            vec![path.clone()],
            vec![Link {
                path,
                encoding,
                target,
            }],
        );
        while let Some(group) = groups.pop() {
            for (name, link) in self.attempt(&group, || links_of(&self.file.group(&group)?))? {
                let path = format!("{}/{name}", group.trim_end_matches('/'));
                let target = self.attempt(&path, || {
                    if link.link_type != LinkType::Hard {
                        return Ok(Target::Symbolic);
                    }
                    let object = open(&self.file, &path)?;
                    let address = address(&object)?;
                    if let Some(first) = firsts.get(&address) {
                        return Ok(Target::Again(first.clone()));
                    }
                    firsts.insert(address, path.clone());
                    groups.extend(as_group(&object).map(|_| path.clone()));
                    Ok(Target::First(address))
                })?;
                let encoding = link.char_encoding;
                all.push(Link {
                    path,
                    encoding,
                    target,
                });
            }
        }
        Ok(all)
    }

    /// Runs calls of the library, and blames `object` for their error.
    fn attempt<T>(&self, object: &str, calls: impl FnOnce() -> hdf5::Result<T>) -> Result<T> {
        calls().map_err(|error| unreadable(&self.path, &format!("{object} in "), error))
    }
}

/// Locks fail on many shared filesystems, and ranks need none.
pub(super) fn unlocked() -> FileBuilder {
    let mut builder = hdf5::File::with_options();
    builder.fapl().file_locking(false);
    builder
}

/// The object at `path`, of whatever kind.
pub(super) fn open(group: &Group, path: &str) -> hdf5::Result<Location> {
    let path = c_string(path)?;
    h5call!(H5Oopen(group.id(), path.as_ptr(), H5P_DEFAULT)).and_then(own)
}

/// The crate's own casts succeed whatever the object is.
pub(super) fn as_group(object: &Location) -> Option<Group> {
    object
        .as_group()
        .ok()
        .filter(|_| object.id_type() == H5I_GROUP)
}

pub(super) fn as_dataset(object: &Location) -> Option<hdf5::Dataset> {
    object
        .as_dataset()
        .ok()
        .filter(|_| object.id_type() == H5I_DATASET)
}

/// Takes charge of an id that the library has just given out.
pub(super) fn own(id: i64) -> hdf5::Result<Location> {
    // SAFETY: nothing else closes that id.
    unsafe { from_id(id) }
}

pub(super) fn c_string(name: &str) -> hdf5::Result<CString> {
    CString::new(name).map_err(|_| "a name holds a NUL".into())
}

/// What `list` gives in the order of creation, or by name where the file has not kept that.
pub(super) fn in_order<T>(
    list: impl Fn(IndexType, IterationOrder) -> hdf5::Result<T>,
) -> hdf5::Result<T> {
    list(IndexType::CreationOrder, IterationOrder::Increasing)
        .or_else(|_| list(IndexType::Name, IterationOrder::Increasing))
}

/// Some `rows` of `dataset` in steps that have about `most_len` values or fewer, and few chunks.
/// Each is a selection in the file, and its shape in memory.
pub(super) fn slabs(
    dataset: &hdf5::Dataset,
    rows: Range<u64>,
    most_len: usize,
) -> impl Iterator<Item = hdf5::Result<(Dataspace, Dataspace)>> {
    let inner = Vec::from_iter(dataset.shape().into_iter().skip(1));
    let by_chunks = dataset.chunk().map_or(usize::MAX, |chunk| {
        let across = inner
            .iter()
            .zip(&chunk[1..])
            .map(|(all, one)| all.div_ceil(*one));
        (MOST_CHUNKS / across.product::<usize>().max(1)).max(1) * chunk[0]
    });
    let step_len = (most_len / inner.iter().product::<usize>().max(1)).clamp(1, by_chunks);
    steps(rows, step_len).map(move |Range { start, end }| {
        let rows = SliceOrIndex::from(start as usize..end as usize);
        let slab = Vec::from_iter([rows].into_iter().chain(inner.iter().map(|_| (..).into())));
        let in_memory = Dataspace::try_new([&[(end - start) as usize], &inner[..]].concat())?;
        Ok((dataset.space()?.select(Hyperslab::from(slab))?, in_memory))
    })
}

pub(super) fn largest_attribute_bytes(object: &Location) -> hdf5::Result<u64> {
    let larger = |most: u64, name: &String| Ok(most.max(object.attr(name)?.storage_size()));
    object.attr_names()?.iter().try_fold(0, larger)
}

fn lacked_filter(dataset: &hdf5::Dataset) -> hdf5::Result<Option<String>> {
    let lack = |it: Filter| {
        format!(
            "it needs the filter {}, which is not on HDF5_PLUGIN_PATH",
            it.id()
        )
    };
    Ok(dataset
        .dcpl()?
        .get_filters()?
        .into_iter()
        .find(|it| !it.decode_enabled())
        .map(lack))
}

fn links_of(group: &Group) -> hdf5::Result<Vec<(String, LinkInfo)>> {
    in_order(|index, order| group.links(index, order))
}

fn cells(dataset: &hdf5::Dataset) -> hdf5::Result<Result<Cells, String>> {
    let (creation, dtype) = (dataset.dcpl()?, dataset.dtype()?);
    let (descr, shape) = match (dtype::describe(&dtype)?, lacked_filter(dataset)?) {
        _ if dataset.layout() == Layout::Virtual => return Ok(Err("it is virtual".into())),
        _ if !creation.external().is_empty() => return Ok(Err("it lies in other files".into())),
        (_, Some(lack)) => return Ok(Err(lack)),
        (Err(why), _) => return Ok(Err(why.into())),
        (Ok(described), _) => described,
    };
    let is_plain = dataset.layout() == Layout::Contiguous && dataset.storage_size() > 0;
    let chunk = dataset.chunk().filter(|_| creation.has_filters());
    Ok(Ok(Cells {
        descr,
        shape,
        labels: dtype::labels(&dtype)?,
        element_bytes: dtype.size(),
        offset: dataset.offset().filter(|_| is_plain),
        chunk_bytes: chunk.map_or(0, |it| it.iter().product::<usize>() * dtype.size()) as u64,
    }))
}

/// The innermost of the library's words for `error`.
pub(super) fn cause_of(error: &hdf5::Error) -> String {
    let innermost = error
        .stack()
        .and_then(|it| Some(it.last()?.desc().to_owned()));
    innermost
        .unwrap_or_else(|| error.to_string())
        .replace('\n', "")
}

fn unreadable(path: &Path, object: &str, error: hdf5::Error) -> Error {
    let (shown, cause) = (path.display(), cause_of(&error));
    if cause.contains("already open for write") {
        still_open(path)
    } else if object.contains(char::REPLACEMENT_CHARACTER) {
        Error::failed(format!("the name of {object}{shown} is not UTF-8")).advise("rename it")
    } else if cause.starts_with("truncated file") {
        Error::failed(format!("{shown} is cut short ({cause})")).advise("copy it again")
    } else {
        let version = describe().replace(':', "");
        Error::failed(format!("cannot read {object}{shown}: {cause}")).advise(format!(
            "copy it again if it is damaged; if its format is newer than {version}, build qmsort \
             with HDF5_DIR at a newer one"
        ))
    }
}

fn still_open(path: &Path) -> Error {
    Error::failed(format!("{} is open for writing", path.display()))
        .advise("wait until its writer has closed it; after a crash, run h5clear -s on it")
}
