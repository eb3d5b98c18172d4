//! qmgen, run as a user runs it.

mod support;

use std::collections::HashSet;
use std::process::Command;

use support::{Folder, QMGEN};

#[test]
fn patterns_have_their_shape() {
    let folder = Folder::new();
    let fractions = |pattern: &str| -> Vec<f64> {
        let bytes = folder.generate(&format!("-n 1e5 -t u64 --pattern {pattern}"), "in");
        let values = bytes.as_chunks().0.iter().map(|v| u64::from_le_bytes(*v));
        values.map(|value| value as f64 / u64::MAX as f64).collect()
    };
    let distinct = |keys: &[f64]| {
        keys.iter()
            .map(|k| k.to_bits())
            .collect::<HashSet<_>>()
            .len()
    };
    let descents = |keys: &[f64]| keys.windows(2).filter(|pair| pair[0] > pair[1]).count();
    let share = |keys: &[f64], range: std::ops::Range<f64>| {
        (100.0 * keys.iter().filter(|key| range.contains(key)).count() as f64 / keys.len() as f64)
            .round()
    };
    assert_eq!(share(&fractions("uniform"), 0.25..0.5), 25.0);
    assert_eq!(descents(&fractions("sorted")), 0);
    assert_eq!(descents(&fractions("reversed")), 99_999);
    assert!((800..1200).contains(&descents(&fractions("nearly-sorted"))));
    assert_eq!(distinct(&fractions("equal")), 1);
    assert_eq!(distinct(&fractions("few-unique")), 16);
    assert!((30_000..60_000).contains(&distinct(&fractions("zipf"))));
    assert_eq!(share(&fractions("normal"), 0.4375..0.5625), 68.0);
    assert_eq!(share(&fractions("exponential"), 0.0..1.0 / 64.0), 63.0);
    let staggered = fractions("staggered");
    for (piece, least) in staggered.chunks(25_000).zip([0.5, 0.75, 0.0, 0.25]) {
        assert_eq!(share(piece, least..least + 0.25), 100.0);
    }
}

#[test]
fn the_sorted_pattern_verifies_in_every_layout() {
    let folder = Folder::new();
    let types = "i8 u8 i16 u16be i32be u32 i64 u64be i128 i128be u128 f16 f32 f32be f64 bytes11";
    let mut layouts: Vec<_> = types.split(' ').map(|name| format!("-t {name}")).collect();
    layouts.push("--record-size 37 -k 30:u8:desc -k 1:f16be -k 5:i128 --header 13".into());
    layouts.push("--record-size 64K -k 9:bytes60000".into());
    for layout in layouts {
        let numpy_has_it = !layout.contains("128");
        for name in ["in.bin", "in.npy"]
            .iter()
            .take(1 + usize::from(numpy_has_it))
        {
            folder.generate(&format!("--size 2100K --pattern sorted {layout}"), name);
            folder.verify(&format!("{layout} {name}"), 0, "in order");
            folder.verify(&format!("{layout} -r {name}"), 1, "out of order");
        }
    }
}

#[test]
fn a_seed_decides_the_bytes() {
    let folder = Folder::new();
    let bytes = folder.generate("-n 1_500 --seed 7", "in");
    assert_eq!(bytes.len(), 12_000);
    assert!(bytes == folder.generate("-n 1.5e3 --seed 7", "in"));
    assert!(bytes != folder.generate("-n 1500 --seed 8", "in"));
    assert!(folder.generate("-n 0", "in").is_empty());
}

#[test]
fn qmgen_refuses_what_it_cannot_write() {
    let folder = Folder::new();
    for (arguments, status, phrase) in [
        ("-n 1.5 out", 2, "whole number"),
        ("-n 1e19 out", 2, "no file can have"),
        (
            "-n 1 --record-size 4 -k 0:u16 -k 1:u16 out.npy",
            2,
            "overlap",
        ),
        ("-n 1 --header 8 out.npy", 2, "its own header"),
        ("-n 1 -k price out.npy", 2, "OFFSET:TYPE"),
        ("-n 1 .", 1, "is a folder"),
        ("-n 1 nowhere/out", 1, "cannot write nowhere/out"),
    ] {
        folder.expect(Command::new(QMGEN), arguments, status, phrase);
    }
    assert!(folder.list("").is_empty());
}

#[cfg(feature = "mpi")]
#[test]
fn ranks_change_nothing() {
    use support::mpirun;

    let folder = Folder::new();
    let options = "-n 600000 --pattern staggered --record-size 12 -k 3:i16be:desc";
    folder.expect(mpirun(3, QMGEN), &format!("{options} ranks"), 0, "wrote");
    assert!(folder.read("ranks") == folder.generate(options, "alone"));
}
