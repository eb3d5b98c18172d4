//! `--local-scratch`, with each rank in a mount namespace that has a disk of its own.
#![cfg(feature = "mpi")]

mod support;

use std::fs;
use std::process::Command;

use support::{
    Folder, Outcome, QMSORT, fault_tolerant_mpirun, located, mpirun, oracle, with_fault,
};

const OWN_DISK: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/support/own-disk.sh");
const SORT: &str = "-t u64 -S 4M --local-scratch local --report report.json in out";
const INPUT_BYTES: u64 = 16 << 20;

/// A cue for `faults.c`, by which all runs are saved.
const DURING_THE_MERGE: &str = "pwrite .part 5";

/// An input, its right output, and six disks.
struct Case {
    folder: Folder,
    sorted: Vec<u8>,
}

impl Case {
    fn new() -> Self {
        let folder = Folder::new();
        let input = folder.generate(&format!("--size {INPUT_BYTES} -t u64"), "in");
        for name in "local a b c d e f".split(' ') {
            fs::create_dir(folder.path(name)).unwrap();
        }
        let sorted = oracle::sorted_u64(&input);
        Self { folder, sorted }
    }

    fn run(&self, mut launcher: Command, disks: &str, options: &str) -> Outcome {
        launcher.arg(QMSORT).env("DISKS", disks);
        self.folder.run(launcher, &format!("{SORT} {options}"))
    }

    /// Kills a job on the disks a, b and c, which then hold its runs.
    #[track_caller]
    fn kill(&self, options: &str) {
        let launcher = with_fault(mpirun(3, OWN_DISK), &format!("{DURING_THE_MERGE} signal=9"));
        self.run(launcher, "a b c", options).was_killed();
        let shared = self.folder.list("out.qmsort");
        assert!(!shared.iter().any(|name| name.ends_with(".runs")));
        assert!(
            ["a", "b", "c"]
                .iter()
                .all(|it| self.folder.list(it).len() == 1)
        );
    }

    /// Runs a rank on each of `disks` to the end, and returns the input that they had to sort.
    #[track_caller]
    fn finish(&self, disks: &str) -> u64 {
        let launcher = mpirun(disks.split(' ').count(), OWN_DISK);
        self.run(launcher, disks, "").succeeds();
        self.check(disks)["input_bytes_sorted"].as_u64().unwrap()
    }

    /// Checks the output, and that nothing is left on `disks` or beside it.
    #[track_caller]
    fn check(&self, disks: &str) -> serde_json::Value {
        assert!(self.folder.read("out") == self.sorted, "wrong output");
        fs::remove_file(self.folder.path("out")).unwrap();
        for name in disks.split(' ').chain(["local", "out.qmsort"]) {
            assert_eq!(self.folder.list(name), [""; 0], "left in {name}");
        }
        self.folder.report()
    }
}

#[test]
fn a_rerun_keeps_the_runs_on_whichever_disks_it_has() {
    let case = Case::new();
    for disks in ["a b c", "c a b", "b d a a c"] {
        case.kill("");
        assert_eq!(case.finish(disks), 0, "{disks}");
    }
    case.kill("");
    assert!((1..INPUT_BYTES).contains(&case.finish("b a")));
    case.kill("");
    assert_eq!(case.finish("d e f"), INPUT_BYTES);
}

#[test]
fn the_checkpoint_of_a_round_is_kept_on_swapped_disks() {
    let case = Case::new();
    let launcher = with_fault(mpirun(4, OWN_DISK), &format!("{DURING_THE_MERGE} signal=9"));
    case.run(launcher, "a b c d", "--rounds 2").was_killed();
    assert_eq!(case.finish("d c b a"), 0);
}

#[test]
fn a_takeover_sorts_again_what_was_on_the_lost_disk() {
    let Some(prefix) = located("QMSORT_OPENMPI5", "the prefix of an Open MPI 5") else {
        return;
    };
    let case = Case::new();
    let launcher = fault_tolerant_mpirun(&prefix, 3, OWN_DISK);
    let launcher = with_fault(launcher, &format!("{DURING_THE_MERGE} signal=9 1"));
    case.run(launcher, "a b c", "").says("its work is redone");
    let report = case.check("a c");
    assert_eq!(report["failures"], 1);
    // The survivors have sorted their own part and the dead rank's, and none of it twice.
    assert_eq!(report["input_bytes_sorted"], INPUT_BYTES);
}

#[test]
fn a_full_or_missing_disk_is_one_error_that_names_its_node() {
    let case = Case::new();
    let node = rustix::system::uname()
        .nodename()
        .to_string_lossy()
        .into_owned();
    let mut launcher = mpirun(3, OWN_DISK);
    launcher.env("DISK_SIZE", "3M");
    let outcome = case.run(launcher, "", "");
    outcome.ends_with(1).says("No space left on device");
    outcome.says(&format!("cannot write {node}:local/"));
    case.finish("a b c");

    let outcome = case.folder.sort(2, &SORT.replace(" local ", " absent "));
    outcome
        .ends_with(1)
        .says(&format!("cannot keep runs in {node}:absent"));
    assert!(!case.folder.path("out.qmsort").exists());
}
