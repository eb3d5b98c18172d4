//! The rules in docs/examples, run for real: a try is killed, and the next resumes.

mod support;

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use rustix::process::Signal;

use support::{Folder, QMSORT, Running, children, oracle, signal, skip, wait_until, with_fault};

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/examples");
const INPUT: &str = "-t u64 --size 12M";
const OPTIONS: &str = "-t u64 -S 4M";

/// Holds each try at its first write of the output, by when it has sorted all the input into runs.
const IN_THE_MERGE: &str = "pwrite .part 1 pause";

/// qmsort's folder, that of `QMSORT_PYTHON`, then the PATH.
fn search_path() -> Vec<PathBuf> {
    let programs = [Some(QMSORT.into()), env::var_os("QMSORT_PYTHON")];
    let beside = (programs.iter().flatten()).filter_map(|program| Path::new(program).parent());
    let path = env::var_os("PATH").unwrap_or_default();
    let folders = beside.map(Path::to_owned).chain(env::split_paths(&path));
    folders.collect()
}

/// A workflow manager that finds qmsort. If it is not installed, the test is skipped.
fn manager(name: &str) -> Option<Command> {
    let mut candidates = search_path().into_iter().map(|folder| folder.join(name));
    let Some(program) = candidates.find(|program| program.is_file()) else {
        skip(&format!(
            "{name} is neither on the PATH nor beside QMSORT_PYTHON"
        ));
        return None;
    };
    let mut command = Command::new(program);
    command.env("PATH", env::join_paths(search_path()).unwrap());
    Some(command)
}

fn find_qmsort(pid: u32) -> Option<u32> {
    match fs::read_to_string(format!("/proc/{pid}/comm"))
        .ok()?
        .as_str()
    {
        "qmsort\n" => Some(pid),
        _ => children(pid).into_iter().find_map(find_qmsort),
    }
}

/// Waits until the sort below `running` is held and has committed a run, and kills it.
fn kill_the_sort(running: &mut Running, paused: &Path, checkpoints: &Path) {
    wait_until(|| {
        assert!(!running.has_ended(), "the first try ended by itself");
        paused.exists() && has_a_run(checkpoints)
    });
    let sort = find_qmsort(running.child.id()).unwrap();
    assert!(signal(sort, Signal::KILL));
    wait_until(|| find_qmsort(sort).is_none() || running.has_ended());
}

fn has_a_run(path: &Path) -> bool {
    match fs::read_dir(path) {
        Ok(entries) => entries.flatten().any(|entry| has_a_run(&entry.path())),
        Err(_) if path.extension().is_some_and(|end| end == "log") => {
            fs::read_to_string(path).is_ok_and(|log| log.contains(r#"{"run":"#))
        }
        Err(_) => false,
    }
}

#[track_caller]
fn assert_resumed(folder: &Folder, input: &[u8], output: &str, report: &str) {
    assert!(folder.read(output) == oracle::sorted_u64(input));
    let report: serde_json::Value = serde_json::from_slice(&folder.read(report)).unwrap();
    assert_eq!(report["resumed"], true);
    assert!(report["input_bytes_sorted"].as_u64().unwrap() < input.len() as u64);
}

#[test]
fn make_resumes_when_run_again() {
    let make = || {
        let mut make = manager("make")?;
        // Or it would take the options of a make that runs these tests.
        make.env_remove("MAKEFLAGS").env("OPTIONS", OPTIONS);
        make.args(["-f", &format!("{EXAMPLES}/Makefile"), "keys.sorted"]);
        Some(make)
    };
    let Some(command) = make() else { return };
    let folder = Folder::new();
    let input = folder.generate(INPUT, "keys.bin");

    let mut first = folder.start(with_fault(command, IN_THE_MERGE), "");
    kill_the_sort(
        &mut first,
        &folder.path("paused"),
        &folder.path("keys.sorted.qmsort"),
    );
    first.finish().ends_with(2);
    assert!(!folder.path("keys.sorted").exists());

    folder.run(make().unwrap(), "").succeeds();
    assert_resumed(&folder, &input, "keys.sorted", "keys.json");
    // With --question, success says that the target is up to date.
    folder.run(make().unwrap(), "--question").succeeds();
}

#[test]
fn snakemake_resumes_in_its_own_retry() {
    let Some(mut snakemake) = manager("snakemake") else {
        return;
    };
    let folder = Folder::new();
    fs::create_dir(folder.path("data")).unwrap();
    let input = folder.generate(INPUT, "data/keys.bin");
    snakemake
        .env("XDG_CACHE_HOME", folder.path("cache"))
        .args(["sorted/keys.bin", "--cores", "2", "--snakefile"])
        .arg(format!("{EXAMPLES}/Snakefile"))
        .args(["--config", &format!("options={OPTIONS}")]);

    let mut workflow = folder.start(with_fault(snakemake, IN_THE_MERGE), "");
    kill_the_sort(
        &mut workflow,
        &folder.path("paused"),
        &folder.path("checkpoints"),
    );
    wait_until(|| {
        fs::remove_file(folder.path("paused")).ok();
        workflow.has_ended()
    });
    workflow.finish().succeeds().says("qmsort: resuming");
    assert_resumed(&folder, &input, "sorted/keys.bin", "logs/keys.json");
    assert!(folder.list("checkpoints").is_empty());
}

/// As Nextflow retries: in a new folder, into which the input is linked again.
#[test]
fn a_retry_resumes_from_another_working_folder() {
    let (shared, first, second) = (Folder::new(), Folder::new(), Folder::new());
    let input = shared.generate(INPUT, "keys.bin");
    fs::create_dir(shared.path("checkpoints")).unwrap();
    let arguments = format!("{OPTIONS} --report report.json in.bin out.bin");
    let stage_in = |folder: &Folder| {
        symlink(shared.path("keys.bin"), folder.path("in.bin")).unwrap();
        // Staging by a hard link moves the input's ctime as well.
        fs::hard_link(shared.path("keys.bin"), folder.path("staged")).unwrap();
        let mut qmsort = Command::new(QMSORT);
        qmsort.arg("-T").arg(shared.path("checkpoints"));
        qmsort
    };

    let mut running = first.start(with_fault(stage_in(&first), IN_THE_MERGE), &arguments);
    kill_the_sort(
        &mut running,
        &first.path("paused"),
        &shared.path("checkpoints"),
    );
    running.finish().was_killed();
    drop(first);

    second.run(stage_in(&second), &arguments).succeeds();
    assert_resumed(&second, &input, "out.bin", "report.json");
    assert!(shared.list("checkpoints").is_empty());
}
