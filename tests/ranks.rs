//! Ranks that die, other MPIs and other networks.
#![cfg(feature = "mpi")]

mod support;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use mpi::traits::Communicator;
use qmsort::{Event, Job, Stage};
use rustix::process::Signal;
use support::{
    Folder, QMSORT, children, fault_tolerant, located, mpirun, oracle, signal, wait_until,
    with_fault,
};

const SORT: &str = "-t u64 -S 4M --report report.json in out";

fn open_mpi_5() -> Option<PathBuf> {
    located("QMSORT_OPENMPI5", "the prefix of an Open MPI 5")
}

/// A folder with an input, and its right output.
fn case() -> (Folder, Vec<u8>) {
    let folder = Folder::new();
    let sorted = oracle::sorted_u64(&folder.generate("--size 32M -t u64", "in"));
    (folder, sorted)
}

/// Checks a finished job, clears its files away, and returns its report.
#[track_caller]
fn check(folder: &Folder, sorted: &[u8], context: &str) -> serde_json::Value {
    assert_eq!(folder.list(""), ["in", "out", "report.json"], "{context}");
    assert!(folder.read("out") == sorted, "wrong output: {context}");
    let report = folder.report();
    for name in ["out", "report.json"] {
        fs::remove_file(folder.path(name)).unwrap();
    }
    report
}

#[test]
fn a_death_in_any_stage_is_survived() {
    let Some(prefix) = open_mpi_5() else { return };
    let (folder, sorted) = case();
    let deaths = [
        ("rename .draft 1", 0),
        ("pwrite .runs 40", 2),
        ("pread .runs 1", 1),
        ("pwrite -1.runs 9", 3),
        ("pwrite round 1", 0),
        ("pwrite .part 30", 1),
        ("rename .part 1", 0),
        ("unlink .log 1", 0),
    ];
    for ((cue, rank), (action, ranks)) in deaths.into_iter().zip(
        [("takeover", 3), ("respawn", 4), ("takeover", 3)]
            .into_iter()
            .cycle(),
    ) {
        let command = with_fault(
            fault_tolerant(&prefix, 4),
            &format!("{cue} signal=9 {rank}"),
        );
        let outcome = folder.run(command, &format!("{SORT} --rounds 2 --on-failure {action}"));
        let report = check(&folder, &sorted, &outcome.stderr);
        assert_eq!(
            (&report["failures"], &report["ranks"]),
            (&1.into(), &ranks.into()),
            "{cue}: {}",
            outcome.stderr
        );
    }
}

#[test]
fn takeover_is_the_default_and_goes_down_to_one_rank() {
    let Some(prefix) = open_mpi_5() else { return };
    let (folder, sorted) = case();
    // Whichever rank leads dies as it writes the manifest, until the launcher's last is spared.
    let mut command = with_fault(fault_tolerant(&prefix, 3), "rename .draft 1 signal=9");
    command
        .args(SORT.split(' '))
        .args([":", "-n", "1", "env", "FAULT=none", QMSORT]);
    let outcome = folder.run(command, SORT);
    let report = check(&folder, &sorted, &outcome.stderr);
    assert_eq!(
        (&report["failures"], &report["ranks"]),
        (&3.into(), &1.into())
    );
}

#[test]
fn ranks_that_keep_dying_end_the_job_and_so_does_one_if_asked() {
    let Some(prefix) = open_mpi_5() else { return };
    let (folder, sorted) = case();
    let command = with_fault(fault_tolerant(&prefix, 2), "fsync -1.log 1 signal=9");
    folder
        .run(command, &format!("{SORT} --on-failure exit"))
        .says("a rank died");
    let command = with_fault(fault_tolerant(&prefix, 2), "pwrite -1.log 1 signal=9");
    folder
        .run(command, &format!("{SORT} --on-failure respawn"))
        .says("with no work saved in between");
    assert!(!folder.path("report.json").exists());
    folder.sort(2, SORT).succeeds();
    check(&folder, &sorted, "the rerun");
}

#[test]
fn a_replacement_does_not_wait_for_ever_for_one_that_died() {
    let Some(prefix) = open_mpi_5() else { return };
    let (folder, sorted) = case();
    let mut command = with_fault(fault_tolerant(&prefix, 4), "pwrite .runs 9 pause 0");
    command.env("STILLBORN", "1");
    let job = folder.start(command, &format!("{SORT} --on-failure respawn"));
    // The survivors cannot regroup before the first rank goes on, so they miss both at once.
    wait_until(|| folder.path("paused").exists());
    for &victim in &children(job.child.id())[2..] {
        assert!(signal(victim, Signal::KILL));
    }
    fs::remove_file(folder.path("paused")).unwrap();
    let outcome = job.finish();
    if !folder.path("report.json").exists() {
        outcome.says("starting a new one did not finish");
        folder.sort(2, SORT).succeeds();
    }
    check(&folder, &sorted, &outcome.stderr);
}

/// The test runs itself on the ranks.
#[test]
fn an_observer_that_panics_fails_the_other_ranks_and_harms_no_later_sort() {
    if env::var_os("OMPI_COMM_WORLD_RANK").is_none() {
        let (folder, sorted) = case();
        let (program, test) = (env::current_exe().unwrap(), thread::current());
        let command = mpirun(3, program.to_str().unwrap());
        let outcome = folder.run(command, &format!("--nocapture {}", test.name().unwrap()));
        assert!(outcome.succeeds().stdout.contains("1 passed"));
        return assert!(folder.read("out") == sorted);
    }
    let (universe, _) = mpi::initialize_with_threading(mpi::Threading::Funneled).unwrap();
    let world = universe.world();
    let mut job = Job::new(["in"], "out");
    job.format.value_type = Some("u64".parse().unwrap());
    job.memory_bytes = Some(4 << 20);
    for fatal in [Stage::Runs, Stage::Merge] {
        // A stage's second event comes in the midst of it, while blocks are on their way.
        let has_begun = AtomicBool::new(false);
        job.observer = Some(Arc::new(move |event| {
            if matches!(event, Event::Progress { stage, .. } if stage == fatal) {
                assert!(!has_begun.swap(true, Ordering::Relaxed));
            }
        }));
        match catch_unwind(AssertUnwindSafe(|| qmsort::sort_on(&job, &world))) {
            Ok(outcome) => assert!(outcome.unwrap_err().to_string().contains("rank 0 panicked")),
            Err(_) => assert_eq!(world.rank(), 0),
        }
    }
    job.observer = None;
    qmsort::sort_on(&job, &world).unwrap();
}

/// `QMSORT_TRIALS` sets the number of jobs. Each is hit while it runs, or it does not count.
#[test]
fn kills_at_random_times_change_no_byte() {
    let Some(prefix) = open_mpi_5() else { return };
    let trials: usize = env::var("QMSORT_TRIALS").map_or(6, |trials| trials.parse().unwrap());
    let mut random =
        fastrand::Rng::with_seed(env::var("QMSORT_SEED").map_or(1, |seed| seed.parse().unwrap()));
    let (folder, sorted) = case();
    folder.sort(4, SORT).succeeds();
    let seconds = check(&folder, &sorted, "undisturbed")["seconds"]
        .as_f64()
        .unwrap();
    let mut trial = 0;
    while trial < trials {
        let (action, ranks) = (
            ["takeover", "respawn", "exit"][trial % 3],
            random.usize(3..=5),
        );
        let command = if action == "exit" {
            mpirun(ranks, QMSORT)
        } else {
            fault_tolerant(&prefix, ranks)
        };
        let mut job = folder.start(command, &format!("{SORT} --rounds 2 --on-failure {action}"));
        wait_until(|| folder.path("out.qmsort").exists() || job.has_ended());
        let mut victims = children(job.child.id());
        random.shuffle(&mut victims);
        match action {
            "takeover" => victims.truncate(random.usize(1..ranks)),
            "respawn" => victims.truncate(1),
            _ => victims = vec![job.child.id()],
        }
        let mut was_hit = false;
        for &victim in &victims {
            thread::sleep(Duration::from_secs_f64(
                random.f64() * seconds / victims.len() as f64,
            ));
            let is_at_work = !job.has_ended() && folder.path("out.qmsort").exists();
            was_hit |= is_at_work && signal(victim, Signal::KILL);
        }
        let (began, mut outcome) = (Instant::now(), job.finish());
        if action == "exit" && was_hit {
            outcome = folder.sort(random.usize(..6), SORT);
        }
        check(
            &folder,
            &sorted,
            &format!(
                "trial {trial}, {action}, {:?} after: {}",
                began.elapsed(),
                outcome.stderr
            ),
        );
        trial += usize::from(was_hit);
    }
}

#[test]
fn mpich_sorts_and_resumes_what_open_mpi_began() {
    let Some(qmsort) = located("QMSORT_MPICH", "a qmsort built for MPICH") else {
        return;
    };
    let (folder, sorted) = case();
    let mpich = |arguments: &str| {
        folder.run(
            Command::new("mpirun.mpich"),
            &format!("-n 4 {} {arguments}", qmsort.display()),
        )
    };
    mpich(SORT).succeeds();
    assert_eq!(check(&folder, &sorted, "MPICH")["ranks"], 4);
    mpich("missing out")
        .ends_with(1)
        .says("cannot read missing");
    mpich("--on-failure takeover in out")
        .ends_with(2)
        .says("--with-ft ulfm");

    // This way of launching tells a rank only its number.
    let by_port = format!("-pmi-port -n 2 {} {SORT}", qmsort.display());
    let stopping = with_fault(Command::new("mpirun.mpich"), "pwrite .runs 9 signal=10");
    folder.run(stopping, &by_port).ends_with(75);
    folder
        .run(Command::new("mpirun.mpich"), &by_port)
        .succeeds();
    assert_eq!(check(&folder, &sorted, "MPICH, by port")["ranks"], 2);

    folder
        .run(
            with_fault(mpirun(3, QMSORT), "pwrite .part 9 signal=9"),
            SORT,
        )
        .was_killed();
    mpich(SORT).succeeds();
    assert_eq!(check(&folder, &sorted, "MPICH, resuming")["resumed"], true);
}

#[test]
fn sorts_over_tcp_among_network_namespaces() {
    if !Command::new("unshare")
        .args([
            "--user",
            "--map-root-user",
            "--net",
            "--mount",
            "ip",
            "link",
        ])
        .output()
        .is_ok_and(|it| it.status.success())
    {
        return support::skip("it needs iproute2, and the right to make namespaces");
    }
    let (folder, sorted) = case();
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/support/four-hosts.sh");
    let outcome = folder.run(
        Command::new("unshare"),
        &format!("--user --map-root-user --net --mount --uts {script} {QMSORT} {SORT}"),
    );
    assert_eq!(
        check(&folder, &sorted, &outcome.succeeds().stderr)["ranks"],
        4
    );
    let received: Vec<u64> = outcome
        .stdout
        .lines()
        .map(|bytes| bytes.parse().unwrap())
        .collect();
    assert!(
        received.len() == 4 && received.iter().all(|&bytes| bytes > 4 << 20),
        "{received:?}"
    );
}
