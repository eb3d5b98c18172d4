//! qmverify, run as a user runs it and held against a plain stable sort.

#[path = "qmverify/spoiled.rs"]
mod spoiled;
mod support;

use std::process::Command;

use support::{Folder, QMVERIFY};

/// 12-byte records with an unaligned key and a payload on both sides of it.
const RECORDS: &str = "--record-size 12 -k 3:i16be:desc";

type Record = [u8; 12];

fn key(record: &Record) -> i16 {
    i16::from_be_bytes([record[3], record[4]])
}

impl Folder {
    /// Verifies `output` as the sort of the file `in`.
    #[track_caller]
    fn judge(&self, options: &str, output: &[u8], status: i32, phrase: &str) {
        self.write("out", output);
        self.verify(&format!("{options} --input in out"), status, phrase);
    }

    /// Writes the file `in`, and gives its records with their positions in stable order.
    fn sorted_records(&self, count: usize) -> Vec<(u64, Record)> {
        let input = self.generate(&format!("-n {count} {RECORDS}"), "in");
        let mut records: Vec<_> = (0..).zip(input.as_chunks().0.iter().copied()).collect();
        records.sort_by_key(|(_, record)| std::cmp::Reverse(key(record)));
        records
    }
}

#[test]
fn the_first_disorder_is_named_wherever_it_lies() {
    let folder = Folder::new();
    // The second lies between two steps of the reading.
    for position in [1, 1 << 19, 600_000] {
        let mut values: Vec<i64> = (0..700_000).collect();
        values[position] = -5;
        values[650_000] = -9;
        folder.write("out", bytemuck::cast_slice(&values));
        let phrase = format!(
            "record {position} is out of order: -5 follows {}",
            position - 1
        );
        folder.verify("out", 1, &phrase);
    }
    folder.verify("out", 1, "-t sets the type");
    folder.verify("--record-size 9 -k 0:u8 out", 2, "not a whole number");
    folder.verify("missing", 2, "cannot read missing");
}

#[test]
fn floats_have_one_right_order() {
    let folder = Folder::new();
    let numbers = [f32::NEG_INFINITY, -1.0, -0.0, 0.0, 1e-45, f32::INFINITY].map(f32::to_bits);
    let bits = [
        &numbers[..],
        &[0x7f80_0001, 0x7fc0_0000, 0xff80_0001, 0xffc0_0000],
    ]
    .concat();
    folder.write("out", bytemuck::cast_slice(&bits));
    folder.verify("-t f32 out", 0, "in order");
    folder.verify("-t f32 --unique out", 1, "record 3 repeats the key 0.0");
    for position in 1..bits.len() {
        let mut swapped = bits.clone();
        swapped.swap(position - 1, position);
        folder.write("out", bytemuck::cast_slice(&swapped));
        folder.verify(
            "-t f32 out",
            1,
            &format!("record {position} is out of order"),
        );
    }
}

#[test]
fn a_sort_must_keep_records_and_their_ties() {
    let folder = Folder::new();
    let sorted: Vec<_> = folder
        .sorted_records(100_000)
        .iter()
        .map(|pair| pair.1)
        .collect();
    let little = format!("{RECORDS} --memory 400K");
    folder.judge(&little, sorted.as_flattened(), 0, "where keys are equal\n");
    folder.judge(RECORDS, sorted[1..].as_flattened(), 1, "has 99999 records");
    folder.judge(
        RECORDS,
        &sorted.as_flattened()[1..],
        1,
        "not a whole number",
    );

    let tie = (50_000..)
        .find(|&i| key(&sorted[i]) == key(&sorted[i + 1]))
        .unwrap();
    let mut wrong = sorted.clone();
    wrong.swap(tie, tie + 1);
    folder.judge(&little, wrong.as_flattened(), 1, "not in input order");
    wrong[tie] = wrong[tie + 1];
    folder.judge(RECORDS, wrong.as_flattened(), 1, "not the input's");
}

#[test]
fn unique_must_keep_the_first_of_every_key() {
    let folder = Folder::new();
    let sorted = folder.sorted_records(100_000);
    let groups: Vec<_> = sorted.chunk_by(|a, b| key(&a.1) == key(&b.1)).collect();
    let firsts: Vec<_> = groups.iter().map(|group| group[0].1).collect();
    let lasts: Vec<_> = groups
        .iter()
        .map(|group| group[group.len() - 1].1)
        .collect();
    let options = format!("{RECORDS} --unique --memory 1M");
    folder.judge(&options, firsts.as_flattened(), 0, "first of each key\n");
    folder.judge(&options, lasts.as_flattened(), 1, "not the input's first");
    folder.judge(&options, firsts[1..].as_flattened(), 1, "it lacks the key");
    folder.judge(&options, &[], 1, "it lacks the key");
    folder.judge(
        &options,
        [firsts[0]; 2].as_flattened(),
        1,
        "record 1 repeats",
    );
}

#[test]
fn unique_must_keep_every_key_where_few_repeat() {
    let folder = Folder::new();
    let distinct: Vec<u32> = (0..20_000).collect();
    for repeat_count in [0, 1, 7, 8, 9] {
        let input = [&distinct[100..][..repeat_count], &distinct].concat();
        folder.write("in", bytemuck::cast_slice(&input));
        let judge = |output: &[u32], status, phrase| {
            folder.judge(
                "-t u32 --unique",
                bytemuck::cast_slice(output),
                status,
                phrase,
            );
        };
        judge(&distinct, 0, "first of each key");
        judge(&distinct[1..], 1, "lacks the key 0 of the input");
        let gapped = [&distinct[..100], &distinct[101..]].concat();
        judge(
            &gapped,
            1,
            "key 100 of the input, which belongs at record 100",
        );
        judge(&[&distinct[..], &[77_777]].concat(), 1, "is wrong");
    }
}

#[test]
fn counts_must_be_the_inputs() {
    let folder = Folder::new();
    folder.write("in", [7, 3, 7, 7]);
    for (counts, status, phrase) in [
        (&[(3, 1), (7, 3)][..], 0, "keys and counts"),
        (
            &[(3, 2), (7, 2)],
            1,
            "key 3 a count of 2, but the input has 1",
        ),
        (&[(3, 1), (5, 0), (7, 3)], 1, "a count of 0"),
        (&[(3, 1), (5, 1), (7, 3)], 1, "which the input lacks"),
        (
            &[(3, 1 << 63 | 1), (7, 1 << 63 | 3)],
            1,
            "but the input has 1",
        ),
        (&[(7, 3)], 1, "lacks the key 3"),
    ] {
        let record = |&(value, count): &(u8, u64)| [&[value][..], &count.to_le_bytes()].concat();
        let output: Vec<u8> = counts.iter().flat_map(record).collect();
        folder.judge("-t u8 --count", &output, status, phrase);
    }
}

#[test]
fn an_argsort_must_be_the_stable_one() {
    let folder = Folder::new();
    let sorted = folder.sorted_records(50_000);
    let right: Vec<_> = sorted.iter().map(|pair| pair.0).collect();
    let options = format!("{RECORDS} --argsort --memory 64K");
    folder.judge(&options, bytemuck::cast_slice(&right), 0, "stable sort");
    folder.verify("--argsort out", 0, "a permutation");

    let tie = (9000..)
        .find(|&i| key(&sorted[i].1) == key(&sorted[i + 1].1))
        .unwrap();
    let mut wrong = right.clone();
    wrong.swap(tie, tie + 1);
    let phrase = format!("record {} is out of order", tie + 1);
    folder.judge(&options, bytemuck::cast_slice(&wrong), 1, &phrase);
    wrong[tie] = wrong[tie + 1];
    folder.judge(&options, bytemuck::cast_slice(&wrong), 1, &phrase);
    folder.verify("--argsort out", 1, "a position twice");
    wrong[3] = u64::MAX;
    folder.judge(&options, bytemuck::cast_slice(&wrong), 1, "record 3 is -1");
}

#[test]
fn headers_and_shards_are_read_as_qmsort_reads_them() {
    let folder = Folder::new();
    folder.write("in", [9, 9, 2, 1]);
    folder.judge("-t u8 --header 2", &[9, 9, 1, 2], 0, "those of the input");
    folder.judge("-t u8 --header 2", &[9, 8, 1, 2], 1, "byte 1 of its header");
    folder.write("empty", []);
    folder.write("more", [9, 9, 0]);
    folder.write("out", [0, 1, 2]);
    folder.verify(
        "-t u8 --skip 2 --input in empty more out",
        0,
        "its 3 records",
    );
    folder.verify(
        "-t u8 --skip 2 --input in --input more out",
        0,
        "its 3 records",
    );
    folder.write("list", "in\nempty\r\nmore");
    folder.verify("-t u8 --skip 2 --inputs-from list out", 0, "its 3 records");
    folder.verify("--inputs-from empty out", 2, "the list empty is empty");
    folder.verify("-t u8 in out", 2, "only one file");

    folder.generate("-n 1 -t u32", "in.npy");
    folder.generate("-n 1 -t i32", "out.npy");
    folder.verify("--input in.npy out.npy", 1, "should be a .npy of '<u4'");
}

#[test]
fn a_trailer_is_compared_if_it_is_kept() {
    let folder = Folder::new();
    folder.write("in", [9, 2, 1, 7, 8]);
    for (options, output, status, phrase) in [
        ("--header 1", &[9, 1, 2, 7, 8][..], 0, "its 2 records"),
        ("--header 1", &[9, 1, 2, 7, 7], 1, "byte 1 of its trailer"),
        ("--header 1", &[9, 1], 1, "it has 2 bytes"),
        ("--header 0", &[1, 2, 9, 7, 8], 0, "its 3 records"),
        ("--skip 1", &[1, 2], 0, "its 2 records"),
        ("", &[1, 2, 9], 0, "its 3 records"),
        ("", &[1, 2, 9, 7, 8], 1, "it has 5 records"),
    ] {
        let options = format!("-t u8 --trailer 2 {options}");
        folder.judge(&options, output, status, phrase);
        if status == 0 {
            folder.verify(&format!("{options} out"), 0, phrase);
        }
    }
}

#[test]
fn an_assumed_type_is_named_even_when_quiet() {
    let folder = Folder::new();
    folder.generate("-n 5000", "in");
    folder.sort(0, "in out").succeeds();
    folder.verify("-q --input in out", 0, "i64 is assumed");
    let typed = folder.run(Command::new(QMVERIFY), "-q -t i64 --input in out");
    assert_eq!(typed.succeeds().stderr, "");
}

#[test]
fn the_output_is_read_as_the_sort_wrote_it_whatever_its_name() {
    let folder = Folder::new();
    folder.generate("-n 3000 -t u16", "in.u16");
    folder.generate(&format!("-n 3000 {RECORDS}"), "records");
    for (options, input) in [("", "in.u16"), ("--skip 6", "in.u16"), (RECORDS, "records")] {
        for mode in ["", "--unique", "--count", "--argsort"] {
            for output in ["out.bin", "out.npy"] {
                folder
                    .sort(0, &format!("{options} {mode} {input} {output}"))
                    .succeeds();
                let arguments = format!("{options} {mode} --input {input} {output}");
                folder.verify(&arguments, 0, "is right");
                let mut bytes = folder.read(output);
                *bytes.last_mut().unwrap() ^= 1;
                folder.write(output, bytes);
                folder.verify(&arguments, 1, "is wrong");
                std::fs::remove_file(folder.path(output)).unwrap();
            }
        }
    }
}

#[test]
fn temporary_files_are_never_left_behind() {
    let folder = Folder::new();
    let values: Vec<u64> = (0..5000).collect();
    folder.write("in", bytemuck::cast_slice(&values.repeat(2)));
    folder.write("out", bytemuck::cast_slice(&values));
    std::fs::create_dir(folder.path("temp")).unwrap();
    // A write past the limit kills it, or fails if that signal is ignored.
    let limited = |on_signal| {
        let script = format!("ulimit -c 0; ulimit -f 1; trap {on_signal} XFSZ; exec \"$0\" \"$@\"");
        let mut shell = Command::new("sh");
        shell.args(["-c", &script, QMVERIFY]);
        shell
    };
    let arguments = "-t u64 --unique --input in out";
    for arguments in [arguments.to_owned(), format!("{arguments} -T temp")] {
        folder.verify(&arguments, 0, "is right");
        folder.run(limited("-"), &arguments).was_killed();
        folder.expect(limited("''"), &arguments, 2, "pass -T");
        assert_eq!(folder.list(""), ["in", "out", "temp"]);
        assert!(folder.list("temp").is_empty());
    }
    folder.verify(
        &format!("{arguments} -T nowhere"),
        2,
        "cannot write nowhere/",
    );
}

#[cfg(feature = "mpi")]
#[test]
fn ranks_change_nothing() {
    use support::mpirun;

    let folder = Folder::new();
    let sorted = folder.sorted_records(300_000);
    let mut sorted: Vec<_> = sorted.iter().map(|pair| pair.1).collect();
    // Each rank sends many more blocks than may be on their way at once.
    let options = format!("{RECORDS} -S 200K --inputs-from list out");
    folder.write("list", "in\n");
    folder.write("out", sorted.as_flattened());
    folder.expect(mpirun(3, QMVERIFY), &options, 0, "where keys are equal\n");
    // Where the second rank's piece starts.
    sorted[100_000] = sorted[0];
    folder.write("out", sorted.as_flattened());
    folder.expect(
        mpirun(3, QMVERIFY),
        &options,
        1,
        "record 100000 is out of order",
    );
    folder.expect(mpirun(3, QMVERIFY), "missing", 2, "cannot read missing");
}

#[test]
fn an_array_is_right_where_only_the_inputs_name_gives_its_type() {
    let folder = Folder::new();
    folder.generate("-n 1000 -t u48", "ids.u48");
    folder.sort(0, "ids.u48 out.npy").succeeds();
    folder
        .run(
            std::process::Command::new(support::QMVERIFY),
            "--input ids.u48 out.npy",
        )
        .succeeds();
}
