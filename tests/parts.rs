//! `--parts`: what a folder may replace, kills and memory.
#![cfg(feature = "mpi")]

mod support;

use support::{Folder, QMSORT, mpirun, oracle, with_fault};

fn joined(folder: &Folder) -> Vec<u8> {
    let names = folder
        .list("out")
        .into_iter()
        .filter(|it| it.ends_with(".bin"));
    names
        .flat_map(|name| folder.read(&format!("out/{name}")))
        .collect()
}

#[test]
fn only_an_empty_folder_or_one_of_parts_is_replaced() {
    let folder = Folder::new();
    let input = folder.generate("-n 1000 -t u64", "in");
    folder
        .shell("mkdir -m 750 out; for n in 5 2; do qmsort -t u64 --parts $n in out/; done")
        .succeeds();
    assert_eq!(
        folder.list("out"),
        ["part-00000.bin", "part-00001.bin", "parts.json"]
    );
    assert_eq!(folder.shell("stat -c %a out").stdout, "750\n");
    for name in ["notes.txt", "part-00002.bin", ".hidden"] {
        let line = format!(
            "trap 'rm out/{name}' EXIT; touch out/{name}; qmsort -t u64 -r --parts 3 in out"
        );
        folder
            .shell(&line)
            .ends_with(1)
            .says(&format!("out holds {name}, which qmsort did not write"));
    }
    folder
        .sort(0, "-t u64 --parts 3 out/part-00000.bin out")
        .ends_with(1)
        .says("which the output replaces");
    assert!(joined(&folder) == oracle::sorted_u64(&input));
    folder
        .shell("qmsort -t u64 --parts 3 - out < out/part-00000.bin")
        .ends_with(1)
        .says("which the output replaces");
    folder.shell("cp -r out own; trap 'rm -r own' EXIT; echo mine > own/part-00001.bin; qmsort -t u64 --parts 3 in own").ends_with(1).says("own holds part-00001.bin");
    folder
        .shell("cd out; qmsort -t u64 --parts 3 ../in .")
        .ends_with(1)
        .says("is the working folder");
    folder
        .shell("ln -s new link; qmsort -t u64 --parts 3 in link/")
        .succeeds();
    assert_eq!(folder.list(""), ["in", "link", "new", "out"]);
}

#[test]
fn a_killed_job_leaves_the_old_folder_and_a_rerun_keeps_its_work() {
    let folder = Folder::new();
    let input = folder.generate("--size 12M -t u64", "in");
    let arguments = "-t u64 -S 4M --parts 7 --report report.json in out";
    for (cue, kept) in [
        ("pwrite part-00003 2", "12.00 MiB of sorted input"),
        ("pwrite parts.json 1", "MiB of written output"),
        ("rename .part 1", "MiB of written output"),
    ] {
        folder.sort(0, "-t u64 -r --parts 2 in out").succeeds();
        let old = joined(&folder);
        folder
            .run(
                with_fault(mpirun(3, QMSORT), &format!("{cue} signal=9")),
                arguments,
            )
            .was_killed();
        assert!(joined(&folder) == old, "{cue}");
        folder.sort(2, arguments).succeeds().says(kept);
        assert!(joined(&folder) == oracle::sorted_u64(&input), "{cue}");
        assert_eq!(folder.list(""), ["in", "out", "report.json"]);
    }
}

#[test]
fn ten_thousand_parts_take_64_files_and_little_memory() {
    let folder = Folder::new();
    let input = folder.generate("--size 8M -t u64", "in");
    folder
        .shell("ulimit -n 64; qmsort -t u64 -S 4M --parts 10000 --report report.json in out")
        .succeeds();
    assert_eq!(folder.list("out").len(), 10_001);
    assert!(joined(&folder) == oracle::sorted_u64(&input));
    assert!(folder.per_rank("peak_rss_bytes")[0] <= 36 << 20);
}

#[test]
fn qmverify_finds_a_wrong_meeting_or_listing() {
    let folder = Folder::new();
    folder.generate("-n 999 -t u32", "in");
    for (spoil, phrase) in [
        (
            "tail -c 4 part-00000.bin | cat - part-00001.bin > x; mv x part-00001.bin; truncate -s -4 part-00000.bin",
            "is not so",
        ),
        (
            "mv part-00001.bin x; mv part-00002.bin part-00001.bin; mv x part-00002.bin",
            "is out of order",
        ),
        (
            "sed -i '3s/\"last\": /&1/' parts.json",
            "says of part-00001.bin is not so",
        ),
        ("touch part-00003.bin", "more parts than"),
        ("sed -i 3d parts.json", "does not list 3 parts"),
        ("truncate -s -1 part-00002.bin", "part-00002.bin: its"),
    ] {
        folder
            .shell(&format!(
                "rm -rf out; qmsort -t u32 --parts 3 in out; cd out; {spoil}"
            ))
            .succeeds();
        folder.verify("-t u32 --parts 3 --input in out", 1, phrase);
    }
}
