//! A table in HDF5 files: the datasets of the key's group that are as long as the key.

use std::path::Path;

use super::{Column, Form, Home, Shard, Table};
use crate::error::{Error, Result};
use crate::record::contents::Contents;
use crate::record::hdf5::{self, Dataset, Snapshot};
use crate::record::npy::{Array, Npy};
use crate::record::probe::{Probe, Read};
use crate::record::{Format, Key};

/// A message lists so many datasets.
const MOST_LISTED: usize = 60;

pub fn read(
    format: &Format,
    files: &[(&Path, u64)],
    like: Option<&Table>,
    read: Read,
) -> Result<(Table, Contents)> {
    let mut files_with_bytes = files.iter().filter(|it| it.1 > 0).map(|it| it.0);
    let first_path = files_with_bytes.next().expect("one is HDF5");
    let mut keys = Keys::of(format, first_path)?;
    let (mut first, mut shards) = (None::<(&Path, Vec<Column>)>, Vec::new());
    for (index, &(path, size)) in files.iter().enumerate() {
        if size > 0 && !hdf5::has_magic(&mut Probe::open(path, size, index, read)?, format)? {
            let (first, path) = (first_path.display(), path.display());
            let cause = format!("{first} is an HDF5 file, but {path} is not");
            return Err(Error::failed(cause).advise("give only the files of one snapshot"));
        }
        let datasets = match size {
            0 => Vec::new(),
            _ => Snapshot::open_closed(path)?.datasets(&keys.group)?,
        };
        // A simulation leaves out the group of a file that has no such particles.
        if datasets.is_empty() {
            shards.push(Shard::default());
            continue;
        }
        let (columns, shard) = keys.columns(path, datasets, like)?;
        match &first {
            Some(first) => check_alike(first, (path, &columns))?,
            None => first = Some((path, columns)),
        }
        shards.push(shard);
    }
    let Some((path, columns)) = first else {
        let name = names(&mut keys.format).next().expect("there is a key");
        return Err(missing(first_path, &keys.group, name));
    };
    if files.len() == 1 {
        // All of it is to be copied, so what cannot be read should be known now.
        Snapshot::open(path)?.survey()?;
    }
    let Keys { group, format, .. } = keys;
    let contents = Array::of_columns(path, &format!("HDF5 table {group}"), &columns, &format)?;
    Ok((
        Table::new(Form::Snapshot { group }, columns, shards),
        contents,
    ))
}

/// The keys and sums, as names within their one group.
struct Keys {
    group: String,
    format: Format,
}

impl Keys {
    fn of(format: &Format, path: &Path) -> Result<Self> {
        let (mut format, mut groups) = (format.clone(), Vec::new());
        for name in names(&mut format) {
            let mut steps = Vec::from_iter(name.split('/').filter(|it| !matches!(*it, "" | ".")));
            let last = steps.pop().unwrap_or_default().to_owned();
            groups.push(
                steps
                    .iter()
                    .fold("/".to_owned(), |path, it| path + it + "/"),
            );
            *name = last;
        }
        groups.dedup();
        match &groups[..] {
            [group] if format.value_type.is_none() && format.axis != Some(1) => Ok(Self {
                group: group.clone(),
                format,
            }),
            [one, other, ..] => {
                let cause = format!("the keys lie in two groups, {one} and {other}");
                Err(Error::usage(cause).advise(
                    "give each --key and --sum its whole path, and sort one group at a time",
                ))
            }
            _ => {
                let purpose = format
                    .shuffle
                    .map_or("to sort by", |_| "of the table to shuffle");
                let cause = format!(
                    "{} is an HDF5 file, and needs a key by name",
                    path.display()
                );
                Err(Error::failed(cause).advise(format!(
                    "pass --key and a dataset {purpose}, without --type, --record-size or --axis: {}",
                    list(path)?
                )))
            }
        }
    }

    /// The table among a group's `datasets`.
    fn columns(
        &mut self,
        path: &Path,
        datasets: Vec<Dataset>,
        like: Option<&Table>,
    ) -> Result<(Vec<Column>, Shard)> {
        let (group, shown) = (&self.group, path.display());
        let mut first = None;
        for name in names(&mut self.format) {
            // The dataset, and what follows its name. The longest name counts.
            let all = datasets.iter().flat_map(|it| {
                it.aliases
                    .iter()
                    .chain([&it.name])
                    .map(move |name| (it, name))
            });
            let named = all
                .filter_map(|(it, own)| Some((it, name.strip_prefix(own)?)))
                .filter(|(it, rest)| {
                    !it.shape.is_empty() && (rest.is_empty() || rest.starts_with(['[', '.']))
                });
            let (dataset, rest) = named
                .min_by_key(|it| it.1.len())
                .ok_or_else(|| missing(path, group, name))?;
            *name = format!("{}{rest}", dataset.name);
            let (count, (first, rows)) = (
                dataset.shape[0],
                *first.get_or_insert((&dataset.name, dataset.shape[0])),
            );
            (count == rows).ok_or_else(|| {
                let cause =
                    format!("in {shown}, {group}{first} has {rows} rows, but {name} has {count}");
                Error::failed(cause).advise("name only keys of one length")
            })?;
        }
        let (_, record_count) = first.expect("there is a key");
        let is_column = |it: &Dataset| {
            it.shape.first() == Some(&record_count)
                && like.is_none_or(|like| like.columns.iter().any(|column| column.name == it.name))
        };
        let column = |Dataset {
                          name, shape, cells, ..
                      }|
         -> Result<(Column, Home)> {
            let cells = cells.map_err(|why| {
                let cause = format!("{group}{name} in {shown} cannot be reordered: {why}");
                Error::failed(cause).advise(
                    "it has as many rows as the key: store it plainly, or move it to another group",
                )
            })?;
            let size = |bytes: usize, &length: &u64| bytes.saturating_mul(length as usize);
            let column = Column {
                name,
                npy: Npy::of_cells(&cells.descr, [&shape[1..], &cells.shape].concat()),
                labels: cells.labels,
                cell_bytes: shape[1..].iter().fold(cells.element_bytes, size),
                is_by_element: false,
            };
            let chunk_bytes = cells.chunk_bytes;
            Ok((
                column,
                cells.offset.map_or(Home::Packed { chunk_bytes }, Home::At),
            ))
        };
        let columns = datasets.into_iter().filter(is_column).map(column);
        let (columns, homes) = columns.collect::<Result<_>>()?;
        Ok((
            columns,
            Shard {
                record_count,
                homes,
            },
        ))
    }
}

fn names(format: &mut Format) -> impl Iterator<Item = &mut String> {
    let keys = format.keys.iter_mut().chain(&mut format.sums);
    keys.filter_map(|key| match key {
        Key::Named { name, .. } => Some(name),
        Key::At { .. } => None,
    })
}

fn missing(path: &Path, group: &str, name: &str) -> Error {
    let cause = format!("{} has no dataset {group}{name} with rows", path.display());
    list(path).map_or_else(
        |error| error,
        |list| Error::failed(cause).advise(format!("choose --key among: {list}")),
    )
}

/// The datasets of a file, in words.
fn list(path: &Path) -> Result<String> {
    let mut paths = Snapshot::open(path)?.survey()?;
    paths.sort();
    let mut listed = Vec::from_iter(paths.iter().take(MOST_LISTED).map(|it| &it[1..]));
    let more = format!("and {} more", paths.len() - listed.len());
    listed.extend((paths.len() > MOST_LISTED).then_some(&*more));
    listed.extend(paths.is_empty().then_some("(it has none)"));
    Ok(listed.join(", "))
}

fn check_alike(
    (first, ours): &(&Path, Vec<Column>),
    (path, theirs): (&Path, &[Column]),
) -> Result<()> {
    let lacking = |these: &[Column], those: &[Column]| {
        let other = these.iter().find(|it| !those.contains(it));
        other.map(|it| it.name.clone())
    };
    let Some(name) = lacking(ours, theirs).or_else(|| lacking(theirs, ours)) else {
        return Ok(());
    };
    let (first, path) = (first.display(), path.display());
    Err(
        Error::failed(format!("{first} and {path} differ in the dataset {name}")).advise(
            "in every file it needs one type with the same labels, one shape of a row, and as many rows as the key",
        ),
    )
}
