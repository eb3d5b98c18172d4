//! The promises at sizes that take minutes and 15 GiB of disk:
//! `cargo test --release --test large -- --ignored --test-threads 1 --nocapture`.
#![cfg(feature = "mpi")]

mod support;

use std::fs;
use std::process::Command;
use std::time::{Duration, Instant};

use support::{Folder, QMGEN, QMSORT, QMVERIFY, mpirun, wait_until};

fn generated(arguments: &str) -> Folder {
    let folder = Folder::new();
    folder
        .run(Command::new(QMGEN), &format!("{arguments} in"))
        .succeeds();
    folder
}

fn verify(folder: &Folder, layout: &str) {
    folder
        .run(Command::new(QMVERIFY), &format!("{layout} --input in out"))
        .succeeds();
}

#[test]
#[ignore = "sorts 2 GiB three times"]
fn two_gibibytes_sort_in_32_mebibytes() {
    for (pattern, ranks) in [("uniform", 1), ("uniform", 4), ("equal", 4)] {
        let folder = generated(&format!("--size 2G -t u64 --pattern {pattern}"));
        folder
            .sort(ranks, "-t u64 -S 32M --report report.json in out")
            .succeeds();
        verify(&folder, "-t u64");
        let peak_bytes = folder.per_rank("peak_rss_bytes").into_iter().max().unwrap();
        println!(
            "{pattern} on {ranks} ranks: a peak of {} MiB",
            peak_bytes >> 20
        );
        assert!(peak_bytes <= 64 << 20);
    }
}

#[test]
#[ignore = "sorts 10 GiB"]
fn a_stream_of_ten_gibibytes_sorts_in_128_mebibytes() {
    let folder = generated("--size 1G -t u64");
    let stream = "for n in $(seq 10); do cat in; done";
    folder
        .shell(&format!(
            "{stream} | qmsort -t u64 -S 128M --count --report report.json - out"
        ))
        .succeeds();
    folder
        .shell("qmverify -t u64 --count --min-count 10 out")
        .succeeds();
    assert_eq!(folder.report()["output_records"], 1 << 27);
    let peak_bytes = folder.per_rank("peak_rss_bytes")[0];
    println!("a peak of {} MiB", peak_bytes >> 20);
    assert!(peak_bytes <= 160 << 20);
}

#[test]
#[ignore = "sorts 4 GiB"]
fn a_job_that_is_killed_every_two_seconds_finishes_within_its_scratch() {
    let folder = generated("--size 4G -t u64");
    let size = |name: &String| {
        fs::metadata(folder.path("out.qmsort").join(name)).map_or(0, |file| file.len())
    };
    let (mut launches, mut peak_bytes) = (0, 0);
    while !folder.path("report.json").exists() {
        launches += 1;
        assert!(launches < 100, "it makes no progress");
        let mut job = folder.start(mpirun(4, QMSORT), "-t u64 --report report.json in out");
        let began = Instant::now();
        wait_until(|| {
            peak_bytes = folder
                .list("out.qmsort")
                .iter()
                .map(size)
                .sum::<u64>()
                .max(peak_bytes);
            job.has_ended() || began.elapsed() > Duration::from_secs(2)
        });
    }
    verify(&folder, "-t u64");
    let copies = peak_bytes as f64 / (4u64 << 30) as f64;
    println!("{launches} launches, with at most {copies:.2} times the input in scratch");
    assert!(launches > 1 && copies <= 2.6);
    assert_eq!(folder.list(""), ["in", "out", "report.json"]);
}
