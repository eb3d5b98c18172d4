//! A table of `.npy` files, each of which is a column.

use std::collections::HashMap;
use std::path::Path;

use super::{Form, Home, Shard, Table};
use crate::error::{Error, Result};
use crate::record::Format;
use crate::record::contents::Contents;
use crate::record::npy::{self, Array};
use crate::record::probe::{Probe, Read};

pub fn read(format: &Format, files: &[(&Path, u64)], read: Read) -> Result<(Table, Contents)> {
    let (mut columns, mut shard, mut names) = (Vec::new(), Shard::default(), HashMap::new());
    for (index, &(path, size)) in files.iter().enumerate() {
        let (mut probe, shown) = (Probe::open(path, size, index, read)?, path.display());
        npy::has_magic(&probe.head).ok_or_else(|| {
            Error::failed(format!("{shown} is no .npy, as --columns needs"))
                .advise("save each column with np.save; for an HDF5 file, drop --columns")
        })?;
        let array = Array::read(&mut probe, format, false)?;
        array.check_size(size)?;
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        if let Some(first) = names.insert(name.clone(), path) {
            let cause = format!(
                "{} and {shown} are both the column '{name}'",
                first.display()
            );
            return Err(Error::usage(cause).advise("rename one, or name it by a symbolic link"));
        }
        let (first, count) = (shard.record_count, array.record_count);
        if index > 0 && count != first {
            let path = files[0].0.display();
            let cause = format!("{path} has {first} rows, but {shown} has {count}");
            return Err(Error::failed(cause).advise("name only columns of one length"));
        }
        shard.record_count = count;
        shard.homes.push(Home::At(array.data_offset));
        columns.push(array.column(&name));
    }
    let contents = Array::of_columns(
        "the table".as_ref(),
        "table of .npy files",
        &columns,
        format,
    )?;
    let mut shards = vec![shard];
    shards.resize(files.len(), Shard::default());
    Ok((Table::new(Form::Folder, columns, shards), contents))
}
