//! What is refused at the start: one message, the right status, and nothing touched.
#![cfg(feature = "mpi")]

mod support;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use support::{Folder, QMSORT, mpirun};

fn folder() -> Folder {
    let folder = Folder::new();
    folder.generate("-n 1000", "in");
    folder.write("out", "old");
    folder
}

#[test]
fn each_refusal_is_one_message_on_any_ranks() {
    let folder = folder();
    folder.write("odd", &folder.read("in")[..7996]);
    for name in ["shard1", "shard22", "xaa", "xab"] {
        folder.generate("-n 10", name);
    }
    for name in ["folder", "taken.qmsort"] {
        fs::create_dir(folder.path(name)).unwrap();
        fs::set_permissions(folder.path(name), fs::Permissions::from_mode(0o755)).unwrap();
    }
    folder.run(Command::new("mkfifo"), "pipe").succeeds();
    std::os::unix::fs::symlink("purged", folder.path("gone.qmsort")).unwrap();
    folder.write("list", "in\n");
    let refusals = [
        ("missing out", 1, "cannot read missing: No such file"),
        ("-o out in missing", 1, "cannot read missing: No such file"),
        ("folder out", 1, "folder is a folder, and an input"),
        ("/dev/zero out", 1, "is a device, and an input"),
        ("odd out", 1, "odd has 7996 bytes"),
        ("in nowhere/out", 1, "cannot write nowhere/out"),
        ("in folder", 1, "folder is a folder, and the output"),
        ("in new/", 1, "new/ is a folder"),
        ("in pipe", 1, "pipe is a pipe, and the output"),
        ("in /dev/null", 1, "/dev/null is a device"),
        (
            "-T nowhere in out",
            1,
            "cannot keep a checkpoint in nowhere",
        ),
        (
            "--report nowhere/report in out",
            1,
            "cannot write nowhere/report",
        ),
        ("--report in in out", 2, "a report would replace it"),
        ("--trace out in out", 2, "is named for two of"),
        (
            "-o out --report shard1 shard22",
            2,
            "a report would replace it",
        ),
        ("--report r --trace r in out", 2, "is named for two of"),
        ("--report - in out", 2, "only as an input or the output"),
        ("in out.npy.zst", 2, "qmsort does not compress"),
        ("/dev/fd/99 out", 1, "make a FIFO"),
        ("--parts 2 in -", 2, "stdout is none"),
        ("--parts 2 in out", 1, "out is no folder"),
        ("--min-count 2 in out", 2, "needs something to compare"),
        ("in gone", 1, "gone.qmsort leads to no folder"),
        ("-o list --inputs-from list", 2, "is the list of inputs"),
        ("in taken", 1, "qmsort did not make it"),
        ("-o out in ./in", 2, "are the same input"),
        ("shard1 shard22", 2, "it may be a shard"),
        ("-o xaa xab", 2, "it may be a shard"),
        ("in in", 2, "i64 is only assumed"),
        ("-t i64 --count in in", 2, "a rerun would misread"),
        ("-t i64 --skip 8 in in", 2, "a rerun would skip more"),
        ("-t i64 --trailer 8 in in", 2, "a rerun would skip more"),
        ("-t i64 -o in in shard1", 2, "count its records twice"),
        ("in", 2, "no output is named"),
        ("in shard1 out", 2, "qmsort -o OUTPUT INPUT..."),
        (
            "--frobnicate in out",
            2,
            "unexpected argument '--frobnicate'",
        ),
        ("-t u31 in out", 2, "invalid value 'u31'"),
        ("-S 1000000000 in out", 2, "it needs a unit"),
        ("-S 3M in out", 2, "the least is 4M"),
        ("--rounds 0 in out", 2, "invalid value '0'"),
        ("--on-failure takeover in out", 2, "mpirun --with-ft ulfm"),
    ];
    let before = folder.list("");
    for (arguments, status, phrase) in refusals {
        for ranks in [0, 3] {
            let mut command = mpirun(ranks, QMSORT);
            // Open MPI otherwise gives its ranks seconds to end, although they have.
            command.env("OMPI_MCA_odls_base_sigkill_timeout", "0");
            assert_eq!(
                folder
                    .run(command, arguments)
                    .ends_with(status)
                    .says(phrase)
                    .stdout,
                ""
            );
            assert_eq!(
                (folder.read("out"), folder.list("")),
                (b"old".to_vec(), before.clone()),
                "{arguments}"
            );
        }
    }
}

#[test]
fn permissions_are_checked_at_the_start() {
    let folder = folder();
    fs::create_dir(folder.path("sealed")).unwrap();
    fs::copy(folder.path("in"), folder.path("secret")).unwrap();
    for (name, mode) in [("secret", 0), ("sealed", 0o555), ("out", 0o444)] {
        fs::set_permissions(folder.path(name), fs::Permissions::from_mode(mode)).unwrap();
    }
    for (arguments, phrase) in [
        ("secret new", "read secret"),
        ("in sealed/out", "write sealed/out"),
        ("in out", "write out"),
    ] {
        // Root is held to permissions like anyone else once it has no capabilities.
        let mut command = mpirun(
            2,
            if rustix::process::geteuid().is_root() {
                "setpriv"
            } else {
                "env"
            },
        );
        command
            .args(
                rustix::process::geteuid()
                    .is_root()
                    .then_some("--bounding-set=-all"),
            )
            .arg(QMSORT);
        folder
            .run(command, arguments)
            .ends_with(1)
            .says(&format!("cannot {phrase}: Permission denied"));
    }
    assert_eq!(folder.read("out"), b"old");
}

#[test]
fn a_file_that_one_rank_cannot_see_is_refused() {
    let (folder, elsewhere) = (folder(), Folder::new());
    let mut command = mpirun(1, QMSORT);
    command
        .args(["in", "out", ":", "-n", "1", "--wdir"])
        .arg(elsewhere.path(""))
        .arg(QMSORT);
    folder
        .run(command, "in out")
        .ends_with(1)
        .says("rank 1 does not see");
    assert_eq!(folder.list(""), ["in", "out"]);
}

#[test]
fn an_input_beyond_the_budgets_limit_is_refused() {
    let folder = folder();
    fs::File::create(folder.path("huge"))
        .unwrap()
        .set_len(1 << 40)
        .unwrap();
    folder
        .sort(0, "-t u64 -S 4M huge out")
        .ends_with(2)
        .says("pass a --memory at least");
    assert_eq!(folder.list(""), ["huge", "in", "out"]);
}

#[test]
fn another_mpis_launcher_is_refused() {
    let folder = folder();
    if Command::new("mpirun.mpich")
        .arg("--version")
        .output()
        .is_err()
    {
        return support::skip("MPICH's mpirun.mpich is not installed");
    }
    let outcome = folder.run(
        Command::new("mpirun.mpich"),
        &format!("-n 3 {QMSORT} in out"),
    );
    outcome
        .ends_with(2)
        .says("the launcher is another MPI's")
        .says("launch with the mpirun of Open MPI");
    assert_eq!(folder.read("out"), b"old");
}
