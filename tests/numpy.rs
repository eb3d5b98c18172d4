//! Runs `against_numpy.py`, in which real numpy saves the inputs and judges the outputs.

mod support;

use std::env;
use std::path::Path;
use std::process::Command;

fn run(case: &str) {
    let python = env::var_os("QMSORT_PYTHON").unwrap_or("python3".into());
    let probe = Command::new(&python).args(["-c", "import numpy"]).output();
    if !probe.is_ok_and(|probe| probe.status.success()) {
        return support::skip(&format!(
            "{python:?} has no numpy; set QMSORT_PYTHON to a Python that has"
        ));
    }
    let mut command = Command::new(python);
    command.arg(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/against_numpy.py"
    ));
    command.env(
        "QMSORT_PROGRAMS",
        Path::new(support::QMSORT).parent().unwrap(),
    );
    support::Folder::new().run(command, case).succeeds();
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
