//! What rank 0 finds the inputs to be, and the check that every other rank finds the same.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::iter::zip;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::kind::archive_head;
use super::unpack::{Means, zstd_sizes};
use super::windows::admit_chunks;
use super::{Kind, Pipes, Stream, Windows, spent};
use crate::cluster::Rank;
use crate::error::{Context, Error, Result};
use crate::launch::Launch;
use crate::record::{Form, Reading, Table};
use crate::storage::{
    Frames, Stat, Store, fingerprint, is_stdio, look, name_of_input, place_of_input, unseen,
};

/// What an archive is taken to unpack to, for each of its bytes, if it does not say.
const USUAL_RATIO: u64 = 2;

/// A sample is of this many of the inputs, at their start, middle and end.
const SAMPLED_INPUTS: usize = 16;
const SAMPLE_BYTES: u64 = 4096;

/// A rank looks up this many of the inputs at the start, and the others when it reads them: all
/// inputs on all ranks would swamp a file server.
const MOST_LOOKS: usize = 256;

/// The inputs, as rank 0 finds them.
#[derive(Clone, Serialize, Deserialize)]
pub struct Survey {
    /// What it says of where a stream's records end, and of their number, is provisional.
    pub reading: Reading,
    pub kinds: Vec<Kind>,
    /// The largest window that an archive starts with.
    pub window_bytes: u64,
    /// A guess at what the archives unpack to.
    pub unpacked_bytes: u64,
    /// Is in the sample. It is random if there are pipes, so that no checkpoint is of this input.
    salt: u64,
    pub sample: Sample,
    /// The digest of each input's stamp.
    pub stamps: Vec<u64>,
    /// Whether any change to an input is known to move its stamp.
    pub moves_stamps: bool,
}

/// Tells inputs apart cheaply, wherever they lie.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sample {
    /// The size of each.
    pub sizes: Vec<u64>,
    /// A checksum of the sizes and of a few pages of the content.
    #[serde(rename = "samples")]
    pub checksum: u64,
}

impl Survey {
    /// Examines the inputs within `memory_bytes`, and returns what the filesystem says of each file.
    pub fn take(launch: &Launch, pipes: &Pipes, memory_bytes: usize) -> Result<(Self, Vec<Stat>)> {
        let paths = launch.inputs();
        launch.job.format.check(paths.len())?;
        let found = examine(launch, paths)?;
        let is_file = |(path, stat): &(&PathBuf, &Stat)| !is_stdio(path) && !stat.is_pipe();
        let stats: Vec<_> = zip(paths, &found)
            .map(|it| is_file(&it).then_some(it.1))
            .collect();
        let survey = match pipes.survey.get() {
            Some(first) => first.clone(),
            None if pipes.are_spent && stats.iter().any(Option::is_none) => return Err(spent()),
            None => Self::new(launch, &stats, pipes, memory_bytes)?,
        };
        Ok((survey, found))
    }

    /// `stats` has `None` for a pipe.
    fn new(
        launch: &Launch,
        stats: &[Option<&Stat>],
        pipes: &Pipes,
        memory_bytes: usize,
    ) -> Result<Self> {
        let sizes: Vec<u64> = stats
            .iter()
            .map(|it| it.map_or(0, |it| it.size_bytes))
            .collect();
        let windows = Windows::new(memory_bytes, 0, 1);
        let (mut kinds, mut window_bytes, mut unpacked_bytes) = (Vec::new(), 0, 0u64);
        for (input, stat) in stats.iter().enumerate() {
            let head =
                |_| archive_head(&launch.open_input(input)?, sizes[input], &launch.job.format);
            let packed = stat.map_or(Ok(None), head)?;
            if let Some(head) = &packed {
                let (window, size) = zstd_sizes(head).unwrap_or_default();
                windows.admit(window, &launch.inputs()[input])?;
                let size = size.filter(|&size| size >= sizes[input] / 2);
                unpacked_bytes =
                    unpacked_bytes.saturating_add(size.unwrap_or(USUAL_RATIO * sizes[input]));
                window_bytes = window.max(window_bytes);
            }
            kinds.push(match (stat, packed) {
                (None, _) => Kind::Pipe,
                (_, Some(_)) => Kind::Archive,
                _ => Kind::Mapped,
            });
        }
        let admit_window = &|window, path: &_| windows.admit(window, path);
        let reading = read(
            launch,
            (&kinds, &sizes),
            pipes,
            super::means(launch, admit_window),
        )?;
        if let Some(table) = &reading.table {
            if let Some(stream) = kinds.iter().position(|&it| it != Kind::Mapped) {
                return Err(Table::in_stream(name_of_input(&launch.inputs()[stream])));
            }
            admit_chunks(table, memory_bytes)?;
        }
        let salt = if kinds.contains(&Kind::Pipe) {
            launch.draw()
        } else {
            0
        };
        Ok(Self {
            reading,
            sample: Sample {
                checksum: sample(launch, &sizes)? ^ salt,
                sizes,
            },
            stamps: stats
                .iter()
                .map(|it| it.map_or(0, |it| it.stamp().digest()))
                .collect(),
            moves_stamps: stats
                .iter()
                .flatten()
                .all(|stat| stat.filesystem.moves_stamps),
            kinds,
            window_bytes,
            unpacked_bytes,
            salt,
        })
    }

    /// Whether any input is of this kind.
    pub fn has(&self, kind: Kind) -> bool {
        self.kinds.contains(&kind)
    }

    /// Whether any input is not mapped.
    pub fn has_streams(&self) -> bool {
        self.has(Kind::Archive) || self.has(Kind::Pipe)
    }

    /// Whether the output copies a part of the input that no checksum covers, but only its stamp.
    pub fn copies_unchecked(&self) -> bool {
        self.reading
            .scattered()
            .is_some_and(|it| matches!(it.form, Form::Snapshot { .. }))
    }

    /// Keeps it for later attempts, if they could not take it again.
    pub fn remember(&self, pipes: &Pipes) {
        if self.has(Kind::Pipe) {
            pipes.survey.get_or_init(|| self.clone());
        }
    }

    /// Refuses a rank that sees other bytes than rank 0. Where it sees copies of the files they are
    /// compared whole, unless the job `is_begun`: the last check of the input covers that too.
    pub fn agree(&self, launch: &Launch, is_begun: bool, rank: &mut Rank) -> Result<()> {
        let (me, paths) = (rank.id(), launch.inputs());
        let sees_copies = me > 0 && rank.work(|| self.look(launch, me))?;
        if !rank.all_reduce(sees_copies, |a, b| a || b)? || is_begun {
            return Ok(());
        }
        let (page_bytes, sizes) = (launch.grain.page_bytes, &self.sample.sizes);
        let frames = Frames::new(16 * page_bytes, 2)?;
        let whole = |it| {
            launch
                .open_input(it)?
                .fingerprint(0..sizes[it], page_bytes, &frames)
        };
        let files = Vec::from_iter((0..paths.len()).filter(|&it| self.kinds[it] != Kind::Pipe));
        let inputs = files.iter().copied().filter(|_| me == 0 || sees_copies);
        let own: Vec<u64> = rank.work(|| inputs.map(whole).collect())?;
        let first = rank.broadcast((me == 0).then(|| own.clone()))?;
        match own.iter().zip(&first).position(|(own, first)| own != first) {
            Some(at) => Err(other_bytes(me, paths[files[at]].display())),
            None => rank.barrier(),
        }
    }

    /// Compares sizes and samples with this rank's, and says whether any file is not rank 0's own.
    fn look(&self, launch: &Launch, me: usize) -> Result<bool> {
        let (paths, sizes) = (launch.inputs(), &self.sample.sizes);
        let (step, mut sees_copies) = (paths.len().div_ceil(MOST_LOOKS), false);
        let own = paths.iter().enumerate().skip(me % step).step_by(step);
        for (input, path) in own.filter(|&(it, _)| self.kinds[it] != Kind::Pipe) {
            let stat = look(&launch.storage, path)?.filter(|it| it.irregular().is_none());
            let stat = stat.ok_or_else(|| unseen(me, path))?;
            if stat.size_bytes != sizes[input] {
                let (name, own, first) = (path.display(), stat.size_bytes, sizes[input]);
                let name = format!("{name} ({own} of them, for {first})");
                return Err(other_bytes(me, name));
            }
            sees_copies |= stat.stamp().digest() != self.stamps[input];
        }
        match paths {
            _ if sample(launch, sizes)? ^ self.salt == self.sample.checksum => Ok(sees_copies),
            [only] => Err(other_bytes(me, only.display())),
            _ => Err(other_bytes(me, "the inputs")),
        }
    }
}

/// What the filesystem says of each input.
fn examine(launch: &Launch, paths: &[PathBuf]) -> Result<Vec<Stat>> {
    let examine = |path: &PathBuf| {
        let name = name_of_input(path);
        let stat = match launch.storage.stat(place_of_input(path)) {
            Err(_) if path.starts_with("/dev/fd") => {
                let cause = format!(
                    "{} is not open here: a launcher does not pass <(...) on",
                    path.display()
                );
                Err(Error::failed(cause)
                    .advise("make a FIFO with mkfifo, and name that; or send the data to -"))
            }
            stat => stat.cannot("read", name),
        }?;
        if let Some(kind) = stat
            .irregular()
            .filter(|_| !is_stdio(path) && !stat.is_pipe())
        {
            let cause = format!(
                "{} is {kind}, and an input must be a regular file or a pipe",
                name.display()
            );
            return Err(Error::failed(cause)
                .advise("name files; for a folder of parts, as in FOLDER/part-*"));
        }
        Ok(stat)
    };
    let mut stats = Vec::with_capacity(paths.len());
    paths
        .iter()
        .try_for_each(|path| examine(path).map(|it| stats.push(it)))?;
    // A table of a long list would be the most memory that rank 0 ever takes.
    let mut order = Vec::from_iter(0..paths.len());
    order.sort_unstable_by_key(|&it| (stats[it].identity, it));
    let is_twice = |&&[a, b]: &&[usize; 2]| stats[a].identity == stats[b].identity;
    let Some(twice) = order.array_windows().find(is_twice) else {
        return Ok(stats);
    };
    let [first, second] = twice.map(|it| name_of_input(&paths[it]).display());
    Err(
        Error::usage(format!("{first} and {second} are the same input"))
            .advise("name it once, or its records would count twice"),
    )
}

/// Decides how the inputs are read. Of the streams, only the first that has bytes is asked: a
/// program may write its pipes one after the other. The rest must prove to be like it.
fn read(
    launch: &Launch,
    (kinds, sizes): (&[Kind], &[u64]),
    pipes: &Pipes,
    means: Means,
) -> Result<Reading> {
    let paths = launch.inputs();
    let mut files: Vec<_> = zip(paths, sizes)
        .map(|(it, &size)| (name_of_input(it), size))
        .collect();
    let (mut opened, mut has_bytes) = (BTreeMap::new(), false);
    for (input, &kind) in kinds.iter().enumerate().filter(|it| *it.1 != Kind::Mapped) {
        files[input].1 = 0;
        if !has_bytes {
            let stream = Stream::open(&paths[input], kind == Kind::Pipe, means)?;
            files[input].1 = stream.size(means)?;
            has_bytes = files[input].1 > 0;
            opened.extend((has_bytes || kind == Kind::Pipe).then_some((input, stream)));
        }
    }
    let read = |input, bytes| match opened.get(&input) {
        Some(stream) => Ok(stream.sample(bytes)),
        None => launch.open_input(input)?.read(bytes),
    };
    let reading = launch
        .job
        .format
        .resolve(&files, &launch.job.output, read)?;
    opened.retain(|&input, _| kinds[input] == Kind::Pipe);
    *pipes.opened.lock().unwrap() = opened;
    Ok(reading)
}

fn sample(launch: &Launch, sizes: &[u64]) -> Result<u64> {
    let mut samples: Vec<u8> = sizes.iter().flat_map(|size| size.to_le_bytes()).collect();
    let step = sizes.len().div_ceil(SAMPLED_INPUTS);
    for (input, &size) in sizes
        .iter()
        .enumerate()
        .step_by(step)
        .filter(|it| *it.1 > 0)
    {
        let file = launch.open_input(input)?;
        let last = size.saturating_sub(SAMPLE_BYTES);
        for start in [0, last / 2, last] {
            samples.extend(file.read(start..size.min(start + SAMPLE_BYTES))?);
        }
    }
    Ok(fingerprint(&samples, 0, 512))
}

fn other_bytes(rank: usize, name: impl Display) -> Error {
    let cause = format!("rank {rank} sees other bytes than rank 0 in {name}");
    Error::failed(cause).advise(
        "name a file that all nodes share, by its full path, and that nothing is writing to",
    )
}
