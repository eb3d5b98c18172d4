//! Lists of inputs, and ranks that were not given the same job or do not see the same bytes.
#![cfg(feature = "mpi")]

mod support;

use std::fs;

use support::{Folder, Outcome, QMSORT, mpirun, oracle};

/// Two ranks, each with arguments of its own, in a folder of its own below `folder`.
fn sort_apart(folder: &Folder, [first, second]: [&str; 2]) -> Outcome {
    let mut command = mpirun(1, "--wdir");
    command
        .arg(folder.path("0"))
        .arg(QMSORT)
        .args(first.split(' '));
    command
        .args([":", "-n", "1", "--wdir"])
        .arg(folder.path("1"))
        .arg(QMSORT);
    command.env("OMPI_MCA_odls_base_sigkill_timeout", "0");
    folder.run(command, second)
}

/// Folders `0` and `1`, each with a copy of the input that is returned.
fn two_copies() -> (Folder, Vec<u8>) {
    let folder = Folder::new();
    let input = folder.generate("--size 3M -t u64", "in");
    for rank in ["0", "1"] {
        fs::create_dir(folder.path(rank)).unwrap();
        folder.write(&format!("{rank}/in"), &input);
    }
    (folder, input)
}

#[test]
fn ranks_with_other_arguments_are_refused() {
    let (folder, _) = two_copies();
    for (second, phrase) in [
        (
            "-t u64 ../in out",
            "the input: rank 0 has in, and rank 1 has ../in",
        ),
        (
            "-t u64 in other",
            "the output: rank 0 has out, and rank 1 has other",
        ),
        ("-t u32 in out", "rank 1 has '--type u32'"),
        ("-t u64 --rounds 7 in out", "--rounds"),
        ("-t u64 --splitters first-rank in out", "--splitters"),
        ("-t u64 -T . in out", "--checkpoint-dir"),
    ] {
        sort_apart(&folder, ["-t u64 in out", second])
            .ends_with(2)
            .says(phrase);
        assert_eq!(folder.list("0"), ["in"]);
    }
}

#[test]
fn copies_of_an_input_must_agree_in_every_byte() {
    let (folder, input) = two_copies();
    let flipped = |at: usize| [&input[..at], &[!input[at]], &input[at + 1..]].concat();
    for other in [flipped(0), flipped(3_000_000), input[8..].to_vec()] {
        folder.write("1/in", other);
        sort_apart(&folder, ["-t u64 in out"; 2])
            .ends_with(1)
            .says("rank 1 sees other bytes than rank 0 in in");
        assert_eq!(folder.list("0"), ["in"]);
    }
    folder.write("1/in", &input);
    sort_apart(&folder, ["-t u64 in out"; 2]).succeeds();
    assert!(folder.read("0/out") == oracle::sorted_u64(&input));
}

#[test]
fn sixty_thousand_inputs_sort_from_a_list_within_the_least_budget() {
    // A disk takes minutes to make and remove so many files.
    let folder = Folder::within("/dev/shm");
    let input = folder.generate("-n 1.2e6 -t u64", "whole");
    fs::create_dir(folder.path("shards")).unwrap();
    let mut list = String::new();
    for (number, shard) in input.chunks(160).enumerate() {
        let name = format!("shards/sample-{number:06}.bin");
        folder.write(&name, shard);
        list += &format!("{name}\r\n");
    }
    folder.write("list", &list);
    for ranks in [0, 2] {
        folder
            .sort(
                ranks,
                "-t u64 -S 4M --report report.json --inputs-from list -o out",
            )
            .succeeds();
        assert!(folder.read("out") == oracle::sorted_u64(&input));
        let peaks = folder.per_rank("peak_rss_bytes");
        assert!(peaks.iter().all(|&peak| peak <= 36 << 20), "{peaks:?}");
    }
    folder.write("list", list.repeat(4));
    folder
        .sort(0, "-t u64 -S 4M --inputs-from list -o out")
        .ends_with(2)
        .says("240000 inputs");
}

#[test]
fn force_replaces_an_output_that_is_named_like_a_shard() {
    let folder = Folder::new();
    let input = folder.generate("-n 1000 -t u64", "day1");
    folder.write("day2", "old");
    folder
        .sort(0, "-t u64 day1 day2")
        .ends_with(2)
        .says("--force");
    folder.sort(0, "-t u64 --force day1 day2").succeeds();
    assert!(folder.read("day2") == oracle::sorted_u64(&input));
}

#[test]
fn a_report_that_cannot_be_written_says_that_the_output_is_in_place() {
    let folder = Folder::new();
    let input = folder.generate("-n 1000 -t u64", "in");
    let outcome = folder.sort(2, "-t u64 --report /dev/full in out");
    outcome
        .ends_with(1)
        .says("out is sorted and in place, but /dev/full could not be written");
    assert!(folder.read("out") == oracle::sorted_u64(&input));
}
