//! Runs `against_numpy.py`, in which real numpy saves the inputs and judges the outputs.

use std::env;
use std::io::{self, Write};
use std::path::Path;
use std::process::Command;

fn run(case: &str) {
    let python = env::var_os("QMSORT_PYTHON").unwrap_or("python3".into());
    let probe = Command::new(&python).args(["-c", "import numpy"]).output();
    if !probe.is_ok_and(|probe| probe.status.success()) {
        let cause = format!("{python:?} has no numpy; set QMSORT_PYTHON to a Python that has");
        assert!(!env::var("CI").is_ok_and(|ci| ci == "true"), "{cause}");
        // Not `eprintln!`, which the harness hides when a test passes.
        let notice = format!("NOT RUN: numpy {case}: {cause}\n");
        io::stderr().write_all(notice.as_bytes()).unwrap();
        return;
    }
    let programs = Path::new(env!("CARGO_BIN_EXE_qmgen")).parent().unwrap();
    let folder = tempfile::tempdir().unwrap();
    let output = Command::new(python)
        .arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/against_numpy.py"))
        .arg(case)
        .env("QMSORT_PROGRAMS", programs)
        .current_dir(folder.path())
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
}

#[test]
fn plain_arrays_equal_numpys_answers() {
    run("Plain");
}

#[test]
fn structured_arrays_equal_numpys_answers() {
    run("Structured");
}

#[test]
fn what_would_be_misread_is_refused() {
    run("Refusals");
}

#[test]
fn numpy_loads_what_qmgen_writes() {
    run("Generated");
}
