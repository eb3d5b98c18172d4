//! Runs each fuzz target for a moment, on seeded inputs.

mod readers;

/// Both answers must come up, or the forgeries are too crude or too mild to show anything.
fn try_inputs(target: fn(&[u8]) -> bool, count: u64) {
    let accepted = (0..count).filter(|&seed| {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut data = vec![0; random.usize(..32)];
        random.fill(&mut data);
        std::panic::catch_unwind(|| target(&data)).unwrap_or_else(|_| panic!("on {data:?}"))
    });
    assert!((1..count).contains(&(accepted.count() as u64)));
}

#[test]
fn forged_blocks_are_decoded_or_refused() {
    try_inputs(readers::blocks, 20_000);
}

#[test]
fn forged_indexes_give_places_in_the_slice_or_damage() {
    try_inputs(readers::index, 3_000);
}

#[test]
fn forged_manifests_and_logs_end_in_an_output_or_a_refusal() {
    try_inputs(readers::checkpoint, 500);
}
