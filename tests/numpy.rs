//! Runs `against_numpy.py` and the scripts beside it, in which real numpy saves the inputs and judges the outputs.

mod support;

use std::env;
use std::path::Path;
use std::process::Command;

fn run(script: &str, case: &str) {
    let python = env::var_os("QMSORT_PYTHON").unwrap_or("python3".into());
    let probe = Command::new(&python).args(["-c", "import numpy"]).output();
    if !probe.is_ok_and(|probe| probe.status.success()) {
        return support::skip(&format!(
            "{python:?} has no numpy; set QMSORT_PYTHON to a Python that has"
        ));
    }
    let mut command = Command::new(python);
    let tests = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests");
    command.arg("-B").arg(tests.join(script));
    command.env(
        "QMSORT_PROGRAMS",
        Path::new(support::QMSORT).parent().unwrap(),
    );
    support::Folder::new().run(command, case).succeeds();
}

#[test]
fn plain_arrays_equal_numpys_answers() {
    run("against_numpy.py", "Plain");
}

#[test]
fn structured_arrays_equal_numpys_answers() {
    run("against_numpy.py", "Structured");
}

#[test]
fn what_would_be_misread_is_refused() {
    run("against_numpy.py", "Refusals");
}

#[test]
fn numpy_loads_what_qmgen_writes() {
    run("against_numpy.py", "Generated");
}

#[test]
fn rows_equal_numpys_answers() {
    run("numpy_properties.py", "Rows");
}

#[test]
fn zeros_and_nans_are_equal_as_in_numpy() {
    run("numpy_properties.py", "Floats");
}

#[test]
fn raw_values_of_any_width_give_numpys_answers() {
    run("numpy_properties.py", "Raw");
}

#[test]
fn following_the_advice_of_a_refusal_gives_numpys_answer() {
    run("numpy_advice.py", "Advice");
}

#[cfg(feature = "mpi")]
#[test]
fn streams_merges_sums_and_parts_give_numpys_answers_in_every_pair() {
    run("numpy_stage.py", "Pairs");
}

#[cfg(feature = "mpi")]
#[test]
fn columns_and_arrays_stored_by_column_give_numpys_answers() {
    run("numpy_tables.py", "Arrays");
}

#[cfg(all(feature = "mpi", feature = "hdf5"))]
#[test]
fn hdf5_tables_give_h5pys_answers_and_keep_all_else() {
    run("numpy_snapshots.py", "Snapshots");
}

#[cfg(feature = "hdf5")]
#[test]
fn what_cannot_be_reordered_in_hdf5_is_refused_by_name() {
    run("numpy_snapshots.py", "Refusals");
}

#[cfg(feature = "mpi")]
#[test]
fn a_shuffle_is_uniform_and_depends_only_on_its_seed() {
    run("numpy_stage.py", "Shuffle");
}
