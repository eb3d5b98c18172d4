//! Refuses at the start an output, a report or a trace that cannot be written, or must not be.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::shard_names::are_named_alike;
use crate::checkpoint::{Folder, Holding, Place};
use crate::error::{Context, Error, Result};
use crate::job::{Event, Job};
use crate::launch::Launch;
use crate::record::{Form, Header, Mode, Packing, Reading};
use crate::source::{Kind, Survey};
use crate::storage::{
    Access, AnyStorage, File, STDOUT, Stat, if_present, name_of_input, place_of_input,
};

const ANOTHER: &str = "name another output";
const WITHIN: &str = "name a new folder inside it";

/// Examines all that the job writes, and says where its checkpoint goes.
pub fn examine_outputs(launch: &Launch, survey: &Survey, inputs: &[Stat]) -> Result<Place> {
    let (Launch { job, storage, .. }, path) = (launch, &launch.job.output);
    check_order_of_pipes(launch, survey)?;
    check_is_not_named_packed(job)?;
    let existing = match Holding::of(launch, survey) {
        Some(_) if job.prints() => {
            return Err(
                Error::usage("--parts writes a folder, and stdout is none").advise("name a folder")
            );
        }
        Some(holding) => examine_folder(launch, &holding)?,
        None if job.prints() => storage
            .stat(STDOUT.as_ref())
            .ok()
            .filter(|it| it.irregular().is_none()),
        None => examine_output(path, storage)?,
    };
    let is_output = |file: &Stat| existing.is_some_and(|it| it.identity == file.identity);
    let mut list = job.inputs_from.iter().flat_map(|list| storage.stat(list));
    if list.any(|list| is_output(&list)) {
        let cause = format!("the output {} is the list of inputs", path.display());
        return Err(Error::usage(cause).advise(ANOTHER));
    }
    let place = Place::find(launch, survey, inputs.iter().any(is_output))?;
    // The output may be the work of a launch that was killed just after its rename.
    let earlier = existing.and_then(|_| Folder::new(storage, &place).manifest().ok()?);
    let is_own = earlier
        .as_ref()
        .is_some_and(|it| Folder::new(storage, &place).has_published(it) == Ok(true));
    if !is_own && !job.prints() {
        storage.check_replaceable(path).cannot("write", path)?;
    }
    let is_rerun = is_own || earlier.is_some_and(|it| it.sample == survey.sample);
    if place.is_in_place {
        check_in_place(job, survey)?;
    } else if existing.is_some_and(|it| !it.is_folder()) && !(job.force || is_rerun || job.prints())
    {
        check_is_no_shard(launch)?;
    }
    examine_side_files(launch, inputs, place.output()).map(|()| place)
}

/// Warns if the type is in doubt, or the output's name says that it holds what it will not.
pub fn warn(launch: &Launch, reading: &Reading) {
    if let Some(doubt) = reading.doubt.clone() {
        launch.meter.tell(Event::Doubt(doubt));
    }
    let (name, end) = (launch.job.output.display(), launch.job.output.extension());
    let is_named_raw = matches!(end.and_then(OsStr::to_str), Some("bin" | "raw" | "dat"));
    let keeps_form = reading.scattered().is_some_and(|it| it.form != Form::Array);
    if is_named_raw && !keeps_form && matches!(reading.header, Header::Npy(_)) {
        let text = format!("{name} will be a .npy, as the input is: read it with np.load");
        launch.notice(text);
    }
}

/// Refuses a name that promises compression. After a slipped glob, it is also that of a shard.
fn check_is_not_named_packed(job: &Job) -> Result<()> {
    (job.force || Packing::inner_name(&job.output) == job.output).ok_or_else(|| {
        let cause = format!(
            "the output {} is named as an archive, and qmsort does not compress",
            job.output.display()
        );
        Error::usage(cause)
            .advise("name another with -o; or write to -, and pipe that into zstd or gzip")
    })
}

/// Refuses an output that a slipped glob may have named.
fn check_is_no_shard(launch: &Launch) -> Result<()> {
    let path = &launch.job.output;
    let Some(shard) = launch.inputs().iter().find(|it| are_named_alike(it, path)) else {
        return Ok(());
    };
    let (name, shard) = (path.display(), shard.display());
    let cause = format!("{name} exists, and is named like the input {shard}: it may be a shard");
    Err(Error::usage(cause)
        .advise("name another output with -o, or pass --force to replace this one"))
}

/// Refuses an output that a rename must not replace, and gives the file that it would.
fn examine_output(path: &Path, storage: &AnyStorage) -> Result<Option<Stat>> {
    let name = path.display();
    let existing = if_present(storage.stat(path)).cannot("write", path)?;
    let is_named_as_folder = path.as_os_str().as_bytes().ends_with(b"/");
    let kind = existing.and_then(|it| it.irregular());
    if let Some(kind) = kind.or(is_named_as_folder.then_some("a folder")) {
        let cause = format!("{name} is {kind}, and the output must be a regular file");
        return Err(Error::failed(cause)
            .advise("name a file to create or replace, or - for stdout; --parts and --columns write a folder"));
    }
    Ok(existing)
}

/// Refuses a folder that must not be replaced, and gives the one that would be.
fn examine_folder(launch: &Launch, holding: &Holding) -> Result<Option<Stat>> {
    let (storage, name) = (&launch.storage, launch.job.output.display());
    let path = &storage
        .resolve(&launch.job.output)
        .cannot("write", &launch.job.output)?;
    let Some(existing) = if_present(storage.stat(path)).cannot("write", path)? else {
        return Ok(None);
    };
    let is_inside = |file: &&Path| storage.resolve(file).is_ok_and(|it| it.starts_with(path));
    let Job {
        report,
        trace,
        checkpoint_dir,
        local_scratch,
        ..
    } = launch.job;
    let others = [report, trace, checkpoint_dir, local_scratch]
        .into_iter()
        .flatten();
    let inputs = launch.inputs().iter().map(|it| place_of_input(it));
    let mut others = inputs.chain(others.map(PathBuf::as_path));
    let parent = path.parent().unwrap_or(path);
    let parent = storage.stat(parent).cannot("examine", parent)?;
    let (cause, advice) = match others.find(is_inside) {
        _ if !existing.is_folder() => (
            format!("{name} is no folder, and {} writes one", holding.option()),
            ANOTHER,
        ),
        Some(inside) => (
            format!(
                "{} lies in {name}, which the output replaces",
                inside.display()
            ),
            "keep that outside the output's folder",
        ),
        None if std::env::current_dir().is_ok_and(|it| it == *path) => (
            format!("{name} is the working folder, which the output would replace"),
            WITHIN,
        ),
        None if parent.identity.0 != existing.identity.0 => (
            format!("{name} is a mount point, which no rename can replace"),
            WITHIN,
        ),
        None => {
            return holding
                .check(storage, &launch.job.output)
                .map(|()| Some(existing));
        }
    };
    Err(Error::failed(cause).advise(advice))
}

/// Refuses a job in which a record's position counts, if that could be known only after a pipe is read.
fn check_order_of_pipes(launch: &Launch, survey: &Survey) -> Result<()> {
    let (_, earlier) = survey.kinds.split_last().expect("there is an input");
    match earlier.iter().position(|&kind| kind == Kind::Pipe) {
        Some(input) if survey.reading.layout.needs_positions() => {
            let name = name_of_input(&launch.inputs()[input]).display();
            let cause = format!(
                "{name} is a pipe, and under --argsort or --shuffle only the last input may be"
            );
            Err(Error::usage(cause).advise("join the inputs into one pipe, as with cat"))
        }
        _ => Ok(()),
    }
}

/// Refuses a report or a trace that cannot be written, or that would replace anything but JSON: a
/// forgotten name before a glob must not cost a shard.
fn examine_side_files(launch: &Launch, inputs: &[Stat], output: &Path) -> Result<()> {
    let Launch { job, storage, .. } = launch;
    let mut taken = vec![output.to_owned()];
    for path in job.report.iter().chain(&job.trace) {
        storage.check_writable(path).cannot("write", path)?;
        let existing = storage.stat(path).ok();
        let is_stdout = |stat: Stat| {
            storage
                .stat(STDOUT.as_ref())
                .is_ok_and(|it| it.identity == stat.identity)
        };
        if job.prints() && existing.is_some_and(is_stdout) {
            let cause = format!("{} is stdout, and so is the output", path.display());
            return Err(Error::usage(cause).advise("give --report and --trace files of their own"));
        } else if existing.is_some_and(|stat| stat.irregular().is_some()) {
            continue;
        }
        let holds_data = |stat: Stat| {
            let start = File::open(storage, path, Access::Read)
                .and_then(|file| file.read(0..stat.size_bytes.min(16)));
            let is_json =
                |start: Vec<u8>| start.is_empty() || start.starts_with(b"{") && start.is_ascii();
            !start.is_ok_and(is_json) || inputs.iter().any(|input| input.identity == stat.identity)
        };
        let resolved = storage.resolve(path).cannot("write", path)?;
        let is_taken = taken.contains(&resolved);
        if is_taken || existing.is_some_and(holds_data) {
            let name = path.display();
            let cause = match is_taken {
                true => format!("{name} is named for two of the output, the report and the trace"),
                false => format!("{name} is for other data, and a report would replace it"),
            };
            return Err(Error::usage(cause).advise("give --report and --trace files of their own"));
        }
        taken.push(resolved);
    }
    Ok(())
}

fn check_in_place(job: &Job, survey: &Survey) -> Result<()> {
    let (format, reading) = (&job.format, &survey.reading);
    let drops_trailer = format.trailer_bytes.is_some() && format.header_bytes.is_none();
    let (reason, advice) = match reading.layout.mode() {
        _ if reading.data.len() > 1 => ("a rerun would count its records twice", ANOTHER),
        _ if job.prints() => ("printing would add to it", ANOTHER),
        _ if survey.has_streams() => ("a pipe or an archive cannot be sorted in place", ANOTHER),
        Mode::Count | Mode::Argsort => ("a rerun would misread the result", ANOTHER),
        _ if format.skip_bytes.is_some() || drops_trailer => (
            "a rerun would skip more of it",
            "name another output, or use --header",
        ),
        _ if reading.assumed => (
            "i64 is only assumed: a wrong type would destroy it",
            "pass its type with -t, as in -t i64",
        ),
        _ => return Ok(()),
    };
    let name = job.output.display();
    Err(Error::usage(format!("the output {name} is an input, and {reason}")).advise(advice))
}
