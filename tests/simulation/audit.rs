//! The invariants that hold at every moment. They are checked as the disk changes.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::{Path, PathBuf};

use qmsort::internals::checkpoint::{Commit, decode};
use qmsort::internals::storage::Access;

use crate::case::{Case, OUTPUT};
use crate::disk::{Disk, Ino};
use crate::world::{Pid, World};

type Finding = Result<(), String>;

#[derive(Clone, Default)]
pub struct Audit {
    /// What a launch may publish.
    pub right: Vec<Vec<u8>>,
    /// What it would have, before the input changed.
    pub outdated: Vec<Vec<u8>>,
    pub has_published: bool,
    /// Where an old folder of parts has gone. It is put back if the new one cannot take its place.
    pub aside: PathBuf,
    /// The published file, if its job had runs, and so a checkpoint that is durable.
    pub marked: Option<Ino>,
    pub most_scratch_bytes: Option<usize>,
    pub page_bytes: usize,
    /// Who has written each page of the output in this merge. `None` if two jobs run at once.
    pub page_writers: Option<BTreeMap<usize, Pid>>,
    /// `None` if a fault can undo a commit.
    pub ledger: Option<Ledger>,
}

/// The work that the logs hold durably, and that must not be done again.
#[derive(Clone, Default)]
pub struct Ledger {
    /// The end of the output's header, which is written again in any case.
    header_end: u64,
    sorted: Vec<Range<u64>>,
    written: Vec<Range<u64>>,
    unsynced: BTreeMap<PathBuf, Vec<Commit>>,
    /// The processes that have a log open, and so are past planning.
    at_work: BTreeSet<Pid>,
}

impl World {
    pub fn check(&mut self, check: impl FnOnce(&mut Audit, &Disk) -> Finding) {
        if let Err(what) = check(&mut self.audit, &self.disk) {
            self.violate(what);
        }
    }
}

impl Audit {
    pub fn opened(&mut self, pid: Pid, path: &Path, access: Access) {
        let Some(ledger) = &mut self.ledger else {
            return;
        };
        if is(path, "log") && access == Access::Create {
            ledger.at_work.insert(pid);
        } else if is(path, "draft") && ledger.at_work.contains(&pid) {
            // It gives up the output to make room for a pass over the runs, or publishes it.
            ledger.written.clear();
        }
    }

    pub fn closed(&mut self, pid: Pid, is_alive: bool, path: &Path, access: Access) {
        if !is(path, "log") || access != Access::Create {
            return;
        }
        if is_alive {
            self.saved(path);
        }
        if let Some(ledger) = &mut self.ledger {
            ledger.at_work.remove(&pid);
        }
    }

    pub fn wrote(
        &mut self,
        pid: Pid,
        path: &Path,
        bytes: &[u8],
        at: usize,
        disk: &Disk,
    ) -> Finding {
        if !(path
            .file_name()
            .unwrap()
            .as_encoded_bytes()
            .starts_with(b"qm-")
            || is_unfinished(path))
        {
            return Err(format!("{} is written", path.display()));
        }
        if is(path, "part") && !bytes.is_empty() {
            self.wrote_output(pid, at..at + bytes.len())?;
        }
        self.saved(path);
        if let Some(ledger) = self.ledger.as_mut().filter(|_| is(path, "log")) {
            ledger.logged(path, decode(bytes).collect())?;
        }
        self.check_scratch(disk)
    }

    /// Every merge begins by giving the output its length.
    pub fn resized(&mut self, path: &Path, disk: &Disk) -> Finding {
        if let Some(writers) = self.page_writers.as_mut().filter(|_| is(path, "part")) {
            writers.clear();
        }
        self.check_scratch(disk)
    }

    /// Takes all of a log for saved. So does whoever syncs it, reads it, adds to it, or closes it.
    pub fn saved(&mut self, path: &Path) {
        let Some(ledger) = &mut self.ledger else {
            return;
        };
        for commit in ledger.unsynced.remove(path).unwrap_or_default() {
            match commit {
                Commit::Run(run) => ledger.sorted.push(run.input),
                // An input that is one chunk has no runs, and is written from its start.
                Commit::Written(written) if !ledger.sorted.is_empty() => {
                    ledger.written.push(written.bytes)
                }
                _ => {}
            }
        }
    }

    pub fn cut_power(&mut self) {
        if let Some(ledger) = &mut self.ledger {
            ledger.unsynced.clear();
        }
    }

    pub fn renamed(&mut self, from: &Path, to: &Path, disk: &Disk) -> Finding {
        if from == Path::new(OUTPUT) {
            self.aside = to.to_owned();
        }
        if to != Path::new(OUTPUT) || from == self.aside {
            return Ok(());
        }
        // The checkpoint is about to go, and a kill may leave any part of it.
        (self.has_published, self.ledger) = (true, None);
        self.marked = disk.find(to).ok().filter(|_| disk.has_runs());
        let output = &disk.output().unwrap();
        if self.right.contains(output) {
            return Ok(());
        }
        if self.outdated.contains(output) {
            return Err("an outdated output is published".into());
        }
        let right = &self.right[0];
        let first = right.iter().zip(output).take_while(|(a, b)| a == b).count();
        let (len, right_len) = (output.len(), right.len());
        Err(format!(
            "a wrong output is published: {len} bytes for {right_len}, which differ from byte {first}"
        ))
    }

    fn wrote_output(&mut self, pid: Pid, bytes: Range<usize>) -> Finding {
        if let Some(writers) = &mut self.page_writers {
            for page in bytes.start / self.page_bytes..bytes.end.div_ceil(self.page_bytes) {
                if *writers.entry(page).or_insert(pid) != pid {
                    return Err(format!("two ranks write page {page} of the output"));
                }
            }
        }
        match &self.ledger {
            Some(ledger) => {
                let start = ledger.header_end.max(bytes.start as u64);
                check_new("output bytes", &(start..bytes.end as u64), &ledger.written)
            }
            None => Ok(()),
        }
    }

    fn check_scratch(&self, disk: &Disk) -> Finding {
        match self.most_scratch_bytes {
            Some(most) if disk.scratch_bytes() > most => Err(format!(
                "the scratch is {} bytes, and the bound {most}: {:?}",
                disk.scratch_bytes(),
                disk.walk()
            )),
            _ => Ok(()),
        }
    }
}

impl Ledger {
    /// `None` for a job that reads a pipe, and so keeps nothing.
    pub fn new(case: &Case) -> Option<Self> {
        let header_end = case.header_bytes().next_multiple_of(case.grain.page_bytes) as u64;
        (!case.form.has_pipes()).then(|| Self {
            header_end,
            ..Self::default()
        })
    }

    fn logged(&mut self, log: &Path, commits: Vec<Commit>) -> Finding {
        for commit in &commits {
            if let Commit::Chunk(chunk) = commit {
                check_new("records", &chunk.input, &self.sorted)?;
            }
        }
        self.unsynced.insert(log.to_owned(), commits);
        Ok(())
    }
}

fn check_new(what: &str, work: &Range<u64>, done: &[Range<u64>]) -> Finding {
    let overlaps = |done: &&Range<u64>| done.start.max(work.start) < done.end.min(work.end);
    match done.iter().find(overlaps) {
        Some(done) => Err(format!("{what} {done:?} were committed, and are redone")),
        None => Ok(()),
    }
}

pub fn is(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|own| own == extension)
}

/// Whether it is the unfinished output, or lies in that.
pub fn is_unfinished(path: &Path) -> bool {
    path.ancestors().any(|it| is(it, "part"))
}
