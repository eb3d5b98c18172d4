//! `--merge` and `--sum`: bad input, kills and memory.
#![cfg(feature = "mpi")]

mod support;

use std::fs;

use support::{Folder, QMSORT, mpirun, oracle, shell, wait_until, with_fault};

/// Sorted shards `in/0`, `in/1` and so on, and the output for them.
fn shards(folder: &Folder, size_bytes: usize, count: usize) -> Vec<u8> {
    let input = folder.generate(&format!("--size {size_bytes} -t u64"), "whole");
    fs::create_dir(folder.path("in")).unwrap();
    for (number, shard) in input.chunks(size_bytes / count).enumerate() {
        folder.write(&format!("in/{number}"), oracle::sorted_u64(shard));
    }
    oracle::sorted_u64(&input)
}

#[test]
fn a_shard_out_of_order_is_named_with_its_record_wherever_that_lies() {
    let folder = Folder::new();
    shards(&folder, 3 << 20, 3);
    let good = folder.read("in/1");
    for (turn, record) in [1, 512, 2048, 43_690, 65_536, 87_381, 131_071]
        .into_iter()
        .enumerate()
    {
        let mut bad = good.clone();
        bad[8 * record - 8..8 * record + 8].rotate_left(8);
        folder.write(
            "in/1",
            if turn == 3 {
                zstd::encode_all(&bad[..], 1).unwrap()
            } else {
                bad
            },
        );
        let line = format!(
            "{} qmsort -m -t u64 -S 4M -o out in/*",
            ["", "mpirun -n 3"][turn % 2]
        );
        let phrase = format!("in/1 is not in order, as --merge needs: record {record} ");
        folder.shell(&line).ends_with(1).says(&phrase);
        assert_eq!(folder.list(""), ["in", "whole"]);
    }
    for options in ["", "-u", "--parts 9", "--splitters first-rank"] {
        let line = format!("mpirun -n 4 qmsort -m -t u64 {options} -o out in/0 whole");
        folder
            .shell(&line)
            .ends_with(1)
            .says("whole is not in order");
        assert_eq!(folder.list(""), ["in", "whole"]);
    }
}

#[test]
fn a_merge_writes_no_runs_and_a_rerun_keeps_its_output() {
    let folder = Folder::new();
    let sorted = shards(&folder, 16 << 20, 2);
    let arguments = "-m -t u64 -S 4M --report report.json -o out in/0 in/1";
    let killed = with_fault(mpirun(2, QMSORT), "rename .part 1 signal=9");
    folder.run(killed, arguments).was_killed();
    assert!(
        !folder
            .list("out.qmsort")
            .iter()
            .any(|it| it.ends_with(".runs"))
    );
    folder
        .sort(3, arguments)
        .succeeds()
        .says("16.00 MiB of written output");
    assert!(folder.read("out") == sorted);
    assert_eq!(folder.report()["checkpoint_bytes"], 0);
}

#[test]
fn a_shard_that_is_touched_meanwhile_is_merged_again() {
    let folder = Folder::new();
    let sorted = shards(&folder, 4 << 20, 2);
    let meddling = |line: &str| {
        let mut job = folder.start(with_fault(shell(line), "pread in/1 9 pause"), "");
        wait_until(|| folder.path("paused").exists() || job.has_ended());
        folder.shell("touch in/0; rm paused").succeeds();
        job.finish()
    };
    meddling("qmsort -m -t u64 -S 4M -o out in/*")
        .succeeds()
        .says("times have moved");
    assert!(folder.read("out") == sorted);
    meddling("qmsort -m -t u64 -S 4M -o - in/* > out")
        .ends_with(1)
        .says("cannot be taken back");
}

#[test]
fn ten_thousand_shards_merge_with_64_files_and_little_memory() {
    let folder = Folder::new();
    let sorted = shards(&folder, 16_000_000, 10_000);
    for (launcher, mebibytes) in [("", 4), ("mpirun -n 2", 32)] {
        let sort = format!("qmsort -m -t u64 -S {mebibytes}M --report report.json -o out in/*");
        folder
            .shell(&format!(
                "rm -f out; {launcher} bash -c 'ulimit -n 64; {sort}'"
            ))
            .succeeds();
        assert!(folder.read("out") == sorted);
        let peaks = folder.per_rank("peak_rss_bytes");
        assert!(
            peaks.iter().all(|&peak| peak <= (mebibytes + 32) << 20),
            "{peaks:?}"
        );
    }
}

#[test]
fn only_a_total_that_does_not_fit_is_an_error() {
    let folder = Folder::new();
    let records = |values: &[i8]| {
        let each = values
            .iter()
            .flat_map(|&value| std::iter::repeat_n([7, value as u8], 400_000));
        each.flatten().collect::<Vec<_>>()
    };
    for ranks in [0, 3] {
        let arguments =
            |sum| format!("--skip 0 --record-size 2 -k 0:u8 --sum 1:{sum} -S 4M in out");
        folder.write("in", [records(&[100, -100]), vec![7, 0x80]].concat());
        folder.sort(ranks, &arguments("i8")).succeeds();
        folder
            .sort(ranks, &arguments("u8"))
            .ends_with(1)
            .says("the sum of a key in in overflows");
        folder.write(
            "in",
            [records(&[100, -100]), vec![7, 0x80, 7, 0xff]].concat(),
        );
        folder
            .sort(ranks, &arguments("i8"))
            .ends_with(1)
            .says("which is i8");
        assert_eq!(folder.read("out"), [7, 0x80]);
        assert_eq!(folder.list(""), ["in", "out"]);
    }
}
