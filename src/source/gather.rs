//! Gathers the columns of a table into records. It reads them: a mapping of each would hold up to a
//! huge page in memory.

use std::ops::Range;
use std::path::PathBuf;

use crate::error::Result;
use crate::record::hdf5::Snapshot;
use crate::record::{Form, Home, Table};
use crate::storage::{Access, AnyStorage, File};

/// So many files stay open, which is well within the usual limit. Others are opened for each read.
const MOST_OPEN: usize = 256;

/// The files of one input of a table.
pub struct Gatherer<'a> {
    storage: &'a AnyStorage,
    paths: &'a [PathBuf],
    table: &'a Table,
    input: usize,
    open: Vec<File>,
    snapshot: Option<Snapshot>,
    /// The records whose packed cells are at hand, and those of each column.
    unpacked: (Range<u64>, Vec<Vec<u8>>),
}

impl<'a> Gatherer<'a> {
    /// Opens `input` of a `table` in the files at `paths`.
    pub fn open(
        storage: &'a AnyStorage,
        paths: &'a [PathBuf],
        table: &'a Table,
        input: usize,
    ) -> Result<Self> {
        let open = |file: usize| File::open(storage, &paths[file], Access::Read);
        let is_packed = table.shards[input].homes.iter().any(is_packed);
        Ok(Self {
            storage,
            paths,
            table,
            input,
            open: table
                .files(input)
                .take(MOST_OPEN)
                .map(open)
                .collect::<Result<_>>()?,
            snapshot: is_packed
                .then(|| Snapshot::open(&paths[input]))
                .transpose()?,
            unpacked: (0..0, vec![Vec::new(); table.columns.len()]),
        })
    }

    /// Whether it has anything to [`unpack`](Self::unpack).
    pub fn is_packed(&self) -> bool {
        self.snapshot.is_some()
    }

    /// Has the HDF5 library read what only it can of `records`, and holds that.
    pub fn unpack(&mut self, records: Range<u64>) -> Result<()> {
        let (Some(snapshot), Form::Snapshot { group }) = (&self.snapshot, &self.table.form) else {
            return Ok(());
        };
        let homes = &self.table.shards[self.input].homes;
        for strip in self
            .table
            .strips
            .iter()
            .filter(|it| is_packed(&homes[it.column]))
        {
            let (name, cells) = (
                &self.table.columns[strip.column].name,
                &mut self.unpacked.1[strip.column],
            );
            cells.resize((records.end - records.start) as usize * strip.cell.len(), 0);
            snapshot.read(&format!("{group}{name}"), records.clone(), cells)?;
        }
        self.unpacked.0 = records;
        Ok(())
    }

    /// The bytes of `records`, which lie within those that were unpacked last.
    pub fn gather(&self, records: Range<u64>) -> Result<Vec<u8>> {
        let (count, record_bytes) = (
            (records.end - records.start) as usize,
            self.table.record_bytes(),
        );
        let (mut gathered, mut room) = (vec![0; count * record_bytes], Vec::new());
        for strip in &self.table.strips {
            let len = count * strip.cell.len();
            let cells = match self.table.bytes(self.input, strip, &records) {
                Some(bytes) => {
                    room.resize(len.max(room.len()), 0);
                    let file = self.table.file_of(self.input, strip.column);
                    self.with(file, |it| it.read_exact_at(&mut room[..len], bytes.start))?;
                    &room
                }
                None => {
                    let (unpacked, columns) = &self.unpacked;
                    &columns[strip.column]
                        [(records.start - unpacked.start) as usize * strip.cell.len()..]
                }
            };
            strip.gather(&cells[..len], &mut gathered, record_bytes);
        }
        Ok(gathered)
    }

    /// Says that `records` will not be read again.
    pub fn release(&self, records: Range<u64>) -> Result<()> {
        self.table
            .spans(self.input, records)
            .try_for_each(|(file, bytes)| {
                self.with(file, |it| {
                    it.release(bytes);
                    Ok(())
                })
            })
    }

    /// Calls `work` with the file of this number.
    pub fn with<T>(&self, file: usize, work: impl FnOnce(&File) -> Result<T>) -> Result<T> {
        match self.open.get(file - self.table.files(self.input).start) {
            Some(open) => work(open),
            None => work(&File::open(self.storage, &self.paths[file], Access::Read)?),
        }
    }
}

fn is_packed(home: &Home) -> bool {
    matches!(home, Home::Packed { .. })
}
