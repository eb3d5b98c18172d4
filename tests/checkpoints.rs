//! Checkpoints that released versions wrote must resume, whole, in every later one.
//!
//! Each folder in `checkpoints/` is `out.qmsort` as it was when a sort of [`input`] on 4 ranks was
//! killed just before its last rename. They are never written again.

mod support;

use std::fs;
use std::path::Path;

use support::Folder;

/// 6,000 records of a scattered number, a text and a small number.
fn input() -> Vec<u8> {
    let record = |at: u64| {
        let text = format!("{:8}", at % 7).into_bytes();
        [
            &at.wrapping_mul(0x9e37_79b9_7f4a_7c15).to_le_bytes()[..],
            &text,
            &at.to_le_bytes(),
        ]
        .concat()
    };
    (0..6000).flat_map(record).collect()
}

#[test]
fn stored_checkpoints_resume() {
    for (name, layout) in [
        ("format-1-values", "-t u32"),
        ("format-1-records", "--record-size 24 -k 0:i64"),
    ] {
        let folder = Folder::new();
        folder.write("in", input());
        folder.sort(0, &format!("{layout} in expected")).succeeds();
        // Without the unfinished output, it is the runs that are read.
        for left_out in [".part", "nothing"] {
            fs::create_dir(folder.path("out.qmsort")).unwrap();
            let stored = Path::new(env!("CARGO_MANIFEST_DIR"))
                .join("tests/checkpoints")
                .join(name);
            for file in fs::read_dir(stored).unwrap().map(Result::unwrap) {
                if !file.file_name().to_string_lossy().ends_with(left_out) {
                    fs::copy(
                        file.path(),
                        folder.path("out.qmsort").join(file.file_name()),
                    )
                    .unwrap();
                }
            }
            folder
                .sort(0, &format!("{layout} --report report.json in out"))
                .succeeds();
            assert!(folder.read("out") == folder.read("expected"), "{name}");
            let merged = if left_out == ".part" {
                input().len() as u64
            } else {
                0
            };
            let record_bytes = if layout == "-t u32" { 4 } else { 24 };
            assert_eq!(
                folder.per_rank("output_records"),
                [merged / record_bytes],
                "{name}"
            );
            assert_eq!(folder.report()["input_bytes_sorted"], 0, "{name}");
        }
    }
}
