//! Pipes, archives and stdout: bad input, kills and memory.
#![cfg(feature = "mpi")]

mod support;

use support::{Folder, QMSORT, mpirun, oracle, shell, with_fault};

/// Four archives `in0.zst` to `in3.zst` of the bytes that are returned.
fn archives(folder: &Folder) -> Vec<u8> {
    let input = folder.generate("--size 16M -t u64", "in");
    for (number, shard) in input.chunks(4 << 20).enumerate() {
        folder.write(
            &format!("in{number}.zst"),
            zstd::encode_all(shard, 1).unwrap(),
        );
    }
    input
}

#[test]
fn a_bad_stream_is_one_error_that_names_it_and_leaves_nothing() {
    let folder = Folder::new();
    let make = "qmgen --size 3M -t u64 --pattern zipf in; qmgen -n 1e5 -t u64 in.npy; zstd -q in; gzip -1k in
        head -c -9 in.zst > cut.zst; head -c -9 in.gz > cut.gz; head -c -3 in | zstd -q > odd.zst
        head -c 16 in.gz > stub.gz; cat in.zst in > tail.zst; zstd -q --long=28 < in > long.zst; seq 99999 | gzip > text.gz";
    folder.shell(make).succeeds();
    for end in ["zst", "gz"] {
        let mut bytes = folder.read(&format!("in.{end}"));
        bytes[500_000] ^= 0x10;
        folder.write(&format!("flipped.{end}"), bytes);
    }
    folder.write("out", "old");
    let before = folder.list("");
    for (line, status, phrase) in [
        ("SORT in.zst cut.zst", 1, "the archive cut.zst is cut short"),
        ("SORT cut.gz", 1, "the archive cut.gz is cut short"),
        (
            "SORT in flipped.zst",
            1,
            "the archive flipped.zst is damaged",
        ),
        ("SORT flipped.gz", 1, "the archive flipped.gz is damaged"),
        ("SORT tail.zst", 1, "the archive tail.zst is damaged"),
        ("SORT in.gz odd.zst", 1, "odd.zst has 3145725 bytes"),
        ("SORT text.gz", 1, "text.gz is lines of text"),
        ("SORT long.zst", 2, "pass -S 1008M or more"),
        ("head -c -3 in | SORT -", 1, "stdin has 3145725 bytes"),
        ("head -c -8 in.npy | SORT -", 1, "stdin"),
        ("tar cz in | SORT -", 1, "stdin is a tar file"),
        (
            "SORT in.gz stub.gz",
            1,
            "stub.gz is named as an archive, but",
        ),
        ("SORT - < cut.zst", 1, "the archive stdin is cut short"),
    ] {
        for launcher in ["", "mpirun -n 3"] {
            let line = line.replace(
                "SORT",
                &format!("{launcher} qmsort -q -t u64 -S 16M -o out"),
            );
            folder
                .shell(&line)
                .ends_with(status)
                .says(phrase)
                .says("qmsort: ");
            assert_eq!(
                (folder.read("out"), folder.list("")),
                (b"old".into(), before.clone()),
                "{line}"
            );
        }
    }
    folder
        .shell("qmsort -t u64 -S 1008M long.zst out; qmverify -t u64 -i in out")
        .succeeds();
}

#[test]
fn an_input_is_not_the_output_through_a_redirection() {
    let folder = Folder::new();
    let input = folder.generate("-n 1000 -t u64", "in");
    for line in [
        "qmsort -t u64 --count - in < in",
        "qmsort -t u64 in - >> in",
    ] {
        folder.shell(line).ends_with(2).says("is an input");
        assert!(folder.read("in") == input);
    }
    folder
        .shell("qmsort -t u64 -o out - in < in")
        .ends_with(2)
        .says("are the same input");
    folder
        .shell("qmsort -t u64 --report /dev/stdout in - | cat")
        .ends_with(2)
        .says("is stdout, and so");
}

#[test]
fn pipes_of_every_kind_are_read_once() {
    let folder = Folder::new();
    let sorted = oracle::sorted_u64(&archives(&folder));
    for line in [
        "qmsort -t u64 -S 4M -o out <(zstd -dc in0.zst) <(cat in1.zst) in2.zst - < in3.zst",
        "mkfifo a b; (cat in[01].zst > a; cat in[23].zst > b) & mpirun -n 2 qmsort -t u64 -o out a b",
        "(gzip -1 < in; head -c 512 /dev/zero) | qmsort -t u64 - out",
        r"(printf '\x53\x2a\x4d\x18\x63\0\0\0%99s' x; cat in?.zst) | qmsort -t u64 - out",
        "cat in | qmsort -t u64 -S 4M - - | tee out | zstd -1 | qmverify -t u64 -i in -",
    ] {
        folder.shell(&format!("rm -f out; {line}")).succeeds();
        assert!(folder.read("out") == sorted, "{line}");
    }
}

#[test]
fn a_rerun_keeps_the_archives_that_were_sorted() {
    let folder = Folder::new();
    let input = archives(&folder);
    let arguments = "-t u64 -S 4M --report report.json -o out in0.zst in1.zst in2.zst in3.zst";
    for (ranks, cue, most_bytes) in [
        (0, "pwrite chunk 2", (16 << 20) - 1),
        (3, "pwrite .part 5", 0),
    ] {
        let killed = with_fault(mpirun(ranks, QMSORT), &format!("{cue} signal=9"));
        folder.run(killed, arguments).was_killed();
        folder.sort(2, arguments).succeeds();
        assert!(folder.read("out") == oracle::sorted_u64(&input));
        assert!(
            folder.report()["input_bytes_sorted"].as_u64() <= Some(most_bytes),
            "{cue}"
        );
    }
}

#[test]
fn a_killed_pipeline_starts_again_and_clears_away_what_was_left() {
    let folder = Folder::new();
    let input = folder.generate("--size 8M -t u64", "in");
    for line in [
        "cat in | qmsort -t u64 -S 4M - out",
        "cat in | qmsort -t u64 -S 4M - - > out",
    ] {
        folder
            .run(with_fault(shell(line), "pwrite .runs 20 signal=9"), "")
            .was_killed();
        assert!(folder.list("").iter().any(|name| name.ends_with(".qmsort")));
        folder.shell(line).succeeds();
        assert!(folder.read("out") == oracle::sorted_u64(&input));
        assert_eq!(folder.list(""), ["in", "out"]);
    }
}

#[test]
fn a_killed_job_prints_all_again_from_its_runs() {
    let folder = Folder::new();
    let input = folder.generate("--size 8M -t u64", "in");
    let line = "qmsort -t u64 -S 4M --report report.json in - > out";
    folder
        .run(with_fault(shell(line), "pread .runs 60 signal=9"), "")
        .was_killed();
    folder.shell(line).succeeds();
    assert!(folder.read("out") == oracle::sorted_u64(&input));
    assert_eq!(folder.report()["input_bytes_sorted"], 0);
    assert_eq!(folder.list(""), ["in", "out", "report.json"]);
}

#[test]
fn a_closed_pipe_ends_it_quietly_and_a_full_one_does_not() {
    let folder = Folder::new();
    let sorted = oracle::sorted_u64(&folder.generate("--size 8M -t u64", "in"));
    for options in ["-S 4M", "-S 4M -u", ""] {
        let outcome = folder.shell(&format!(
            "qmsort -q -t u64 {options} in - | head -c 80 > out"
        ));
        assert_eq!(outcome.succeeds().stderr, "");
        assert_eq!(folder.read("out"), sorted[..80]);
        assert_eq!(folder.list(""), ["in", "out"]);
    }
    folder
        .shell("qmsort -t u64 in - > /dev/full")
        .ends_with(1)
        .says("cannot write stdout");
}

#[test]
fn memory_holds_on_a_stream_and_on_archives() {
    let folder = Folder::new();
    folder.shell("qmgen --size 16M -t u64 in; zstd -q -1 in; for n in $(seq 8); do cp in.zst $n.zst; done").succeeds();
    for line in ["cat ?.zst | zstd -dc | SORT -", "SORT ?.zst"] {
        let sort = "qmsort -t u64 -S 16M --threads 2 --count --report report.json -o out";
        folder.shell(&line.replace("SORT", sort)).succeeds();
        assert_eq!(folder.report()["records"], 16 << 20);
        assert!(folder.per_rank("peak_rss_bytes")[0] <= 48 << 20, "{line}");
    }
}
