//! Undisturbed jobs of every kind and size.

use std::collections::BTreeMap;
use std::fs;

use crate::site::{Site, on_clients, setting, values};
use crate::support::{Folder, QMGEN, QMSORT, QMVERIFY, oracle, table_script};

/// Nothing, fewer records than ranks, less than a page for each rank, one chunk, and several.
const SIZES_BYTES: [usize; 5] = [0, 16, 10_000, 2 << 20, (6 << 20) + 48];

/// A mode's options, and its output for the input's words.
type Mode = (&'static str, fn(Vec<u64>) -> Vec<u64>);

const MODES: [Mode; 6] = [
    ("-t u64", |mut words| {
        words.sort_unstable();
        words
    }),
    ("-t u64 --reverse --splitters first-rank", |mut words| {
        words.sort_unstable_by(|left, right| right.cmp(left));
        words
    }),
    ("-t u64 --unique", |words| {
        counts(words).into_keys().collect()
    }),
    ("-t u64 --count", |words| {
        counts(words).into_iter().flat_map(<[_; 2]>::from).collect()
    }),
    ("-t u64 --argsort", |words| {
        let mut positions: Vec<u64> = (0..words.len() as u64).collect();
        positions.sort_by_key(|&position| words[position as usize]);
        positions
    }),
    ("--record-size 16 -k 8:u64", |mut words| {
        words.as_chunks_mut().0.sort_by_key(|&[_, key]| key);
        words
    }),
];

fn counts(words: Vec<u64>) -> BTreeMap<u64, u64> {
    let mut counts = BTreeMap::new();
    for word in words {
        *counts.entry(word).or_default() += 1;
    }
    counts
}

/// Each pass pairs the modes and ranks with other rounds and sizes, and `QMSORT_PASSES=15` tries all.
#[test]
#[ignore = "needs the rig"]
fn every_mode_is_right_on_any_ranks_rounds_and_size() {
    let site = Site::new();
    for pass in 0..setting("QMSORT_PASSES", 1) {
        for (row, (mode, answer)) in MODES.into_iter().enumerate() {
            for (column, ranks) in [1, 2, 4].into_iter().enumerate() {
                let turn = pass + row + column;
                let rounds = 1 + turn % 3;
                let size_bytes = SIZES_BYTES[(turn + column) % SIZES_BYTES.len()];
                let input = values(size_bytes, turn as u64);
                let words = input.as_chunks().0.iter().copied().map(u64::from_le_bytes);
                let expected = answer(words.collect()).into_iter();
                let expected: Vec<u8> = expected.flat_map(u64::to_le_bytes).collect();

                let name = format!("in-{pass}-{row}-{column}");
                site.write(turn + 3, &name, &input);
                let arguments = format!("{mode} -S 4M --rounds {rounds} {name} out");
                let outcome = site.sort(turn, ranks, &arguments);
                site.check(&outcome, "out", &expected, &format!("{size_bytes} bytes"));
                fs::remove_file(site.on_client(turn + 3, &name)).unwrap();
            }
        }
    }
}

/// Four ranks have no third dimension, so here two share each client.
#[test]
#[ignore = "needs the rig"]
fn shards_from_every_client_are_sorted_in_three_rounds() {
    let site = Site::new();
    let shards = [0, 1, 2, 3].map(|shard| values(shard * 700_008, shard as u64));
    for (client, shard) in shards.iter().enumerate() {
        site.write(client, &format!("in{client}"), shard);
    }
    fs::create_dir(site.on_client(3, "scratch")).unwrap();
    let outcome = site.sort(
        1,
        8,
        "-t u64 -S 4M --rounds 3 -T scratch -o out in0 in1 in2 in3",
    );
    site.check(&outcome, "out", &oracle::sorted_u64(&shards.concat()), "");
    assert_eq!(fs::read_dir(site.on_server("scratch")).unwrap().count(), 0);
}

#[test]
#[ignore = "needs the rig"]
fn a_file_is_sorted_in_place_and_then_the_other_way() {
    let (site, input) = (Site::new(), values(2 << 20, 1));
    site.write(0, "data", &input);
    for (first, ranks, order) in [(0, 4, ""), (1, 2, "-r"), (3, 0, "")] {
        site.warm(&["data"]);
        let outcome = site.sort(first, ranks, &format!("-t u64 {order} data data"));
        let expected = oracle::sorted(&input, "u64", order == "-r");
        site.check(&outcome, "data", &expected, order);
    }
}

#[test]
#[ignore = "needs the rig"]
fn the_programs_follow_one_another_on_other_clients() {
    let site = Site::new();
    for (seed, size_bytes, ranks) in [(1, 2 << 20, 2), (2, 2 << 20, 0), (3, 40_000, 3)] {
        let run = |first: usize, program, arguments: &str| {
            site.warm(&["in", "out"]);
            let command = on_clients(seed + first, ranks, program);
            site.folder.run(command, &format!("-t u64 {arguments}"))
        };
        let generate = format!("--size {size_bytes} --seed {seed}");
        run(0, QMGEN, &format!("{generate} in")).succeeds();
        let sorted = run(1, QMSORT, "in out");
        let verified = run(2, QMVERIFY, "--input in out");

        let input = Folder::new().generate(&format!("-t u64 {generate}"), "in");
        assert!(fs::read(site.on_server("in")).unwrap() == input);
        site.check(&sorted, "out", &oracle::sorted_u64(&input), &generate);
        verified.succeeds();
    }
}

#[test]
#[ignore = "needs the rig"]
fn archives_are_sorted_into_parts_which_merge_and_replace_others() {
    let (site, input) = (Site::new(), values(1 << 20, 1));
    for (client, shard) in input.chunks(1 << 19).enumerate() {
        site.write(
            client,
            &format!("{client}.zst"),
            &zstd::encode_all(shard, 1).unwrap(),
        );
    }
    site.sort(0, 2, "-t u64 -r --parts 5 0.zst parts")
        .succeeds();
    site.warm(&["parts/part-00000.bin", "parts/parts.json"]);
    site.sort(1, 4, "-t u64 --parts 2 -o parts 0.zst 1.zst")
        .succeeds();
    let outcome = site.sort(
        2,
        3,
        "-t u64 --merge -o out parts/part-00001.bin parts/part-00000.bin",
    );
    site.check(&outcome, "out", &oracle::sorted_u64(&input), "");
    assert_eq!(fs::read_dir(site.on_server("parts")).unwrap().count(), 3);
    assert!(!site.on_server("parts.qmsort").exists());
}

#[test]
#[ignore = "needs the rig"]
fn ranks_that_share_pages_of_a_table_keep_each_others_bytes() {
    let site = Site::new();
    site.folder.run(table_script(), "90001 3").succeeds();
    let mut jobs = vec![("--columns in/id.npy in/c0.npy in/c1.npy", "out")];
    jobs.extend(cfg!(feature = "hdf5").then_some(("in.h5", "out.h5")));
    for (inputs, output) in jobs {
        for (first, ranks, order) in [(0, 3, "-r"), (1, 4, "")] {
            site.warm(&["out.h5", "out/id.npy"]);
            site.sort(first, ranks, &format!("-k id {order} {inputs} -o {output}"))
                .succeeds();
        }
        let found = site.on_server(output);
        site.folder
            .run(table_script(), found.to_str().unwrap())
            .succeeds();
    }
}
