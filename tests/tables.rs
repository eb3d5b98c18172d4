//! Tables: kills, damage and memory. `numpy.rs` has their results.
#![cfg(feature = "mpi")]

mod support;

use support::{Folder, QMSORT, mpirun, skip, table_script, with_fault};

/// The inputs and the output of each kind of table in `folder`.
fn kinds(folder: &Folder) -> Vec<(String, &'static str)> {
    let files = Vec::from_iter(folder.list("in").iter().map(|it| format!("in/{it}")));
    let mut kinds = vec![(format!("--columns {}", files.join(" ")), "out")];
    match cfg!(feature = "hdf5") {
        true => kinds.push(("in.h5".to_owned(), "out.h5")),
        false => skip("HDF5 needs --features hdf5"),
    }
    kinds
}

fn table(arguments: &str) -> Folder {
    let folder = Folder::new();
    folder.run(table_script(), arguments).succeeds();
    folder
}

#[test]
fn a_killed_job_publishes_nothing_and_a_rerun_keeps_its_work() {
    let folder = table("700001 5");
    for (inputs, output) in kinds(&folder) {
        let arguments = format!("-k id -S 4M {inputs} -o {output}");
        for (cue, kept) in [
            ("pwrite .part 30", "of sorted input"),
            ("rename .part 1", "of written output"),
        ] {
            let command = with_fault(mpirun(3, QMSORT), &format!("{cue} signal=9"));
            folder.run(command, &arguments).was_killed();
            assert!(!folder.path(output).exists(), "{cue}");
            folder.sort(2, &arguments).succeeds().says(kept);
            folder.run(table_script(), output).succeeds();
            folder.shell(&format!("rm -r {output}")).succeeds();
            assert_eq!(folder.list(""), ["in", "in.h5"]);
        }
    }
}

#[test]
fn damage_to_the_unfinished_output_is_mended() {
    let folder = table("700001 3");
    for (inputs, output) in kinds(&folder) {
        let arguments = format!("-k id -S 4M {inputs} -o {output}");
        for sector in [0, 500] {
            let command = with_fault(mpirun(0, QMSORT), "rename .part 1 signal=9");
            folder.run(command, &arguments).was_killed();
            let each = format!("find {output}.qmsort -type f -path '*.part*' -exec");
            let spoil =
                format!("dd if=/dev/zero of={{}} bs=4K seek={sector} count=1 conv=notrunc ';'");
            folder.shell(&format!("{each} {spoil}")).succeeds();
            folder.sort(2, &arguments).succeeds();
            folder.run(table_script(), output).succeeds();
        }
    }
}

#[cfg(feature = "hdf5")]
#[test]
fn what_changes_beside_the_table_is_copied_again() {
    let (folder, arguments) = (table("700001 2"), "-k id -S 4M in.h5 out.h5");
    let edit = |number: u32| {
        let edit =
            format!(r#"import h5py; h5py.File("in.h5", "r+").attrs.modify("rows", {number})"#);
        folder
            .shell(&format!("${{QMSORT_PYTHON:-python3}} -c '{edit}'"))
            .succeeds();
    };
    let command = with_fault(mpirun(0, QMSORT), "rename .part 1 signal=9");
    folder.run(command, arguments).was_killed();
    edit(1234567);
    folder.sort(0, arguments).succeeds();
    folder
        .shell("h5dump -a rows out.h5 | grep 1234567")
        .succeeds();

    let running = folder.start(
        with_fault(mpirun(0, QMSORT), "pwrite .part 60 pause"),
        arguments,
    );
    support::wait_until(|| folder.path("paused").exists());
    edit(7654321);
    std::fs::remove_file(folder.path("paused")).unwrap();
    running.finish().succeeds();
    folder
        .shell("h5dump -a rows out.h5 | grep 7654321")
        .succeeds();
}

#[test]
fn two_hundred_columns_fit_a_small_budget() {
    for compression in ["", "gzip"] {
        let folder = table(&format!("120000 200 {compression}"));
        for (inputs, output) in kinds(&folder).into_iter().skip(compression.len().min(1)) {
            folder
                .sort(
                    2,
                    &format!("-k id -S 32M --report report.json {inputs} -o {output}"),
                )
                .succeeds();
            folder.run(table_script(), output).succeeds();
            let peaks = folder.per_rank("peak_rss_bytes");
            assert!(
                peaks.iter().all(|&it| it <= 64 << 20),
                "{output}: {peaks:?}"
            );
        }
    }
}

#[cfg(not(feature = "hdf5"))]
#[test]
fn a_build_without_hdf5_says_how_to_get_it() {
    table("9 2")
        .sort(0, "-k id in.h5 out.h5")
        .ends_with(1)
        .says("--features hdf5");
}
