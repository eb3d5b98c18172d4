//! The real stages under seeded schedules, stale caches, deaths, failing calls and power cuts.
//!
//! `QMSORT_SEEDS` picks the seeds, as `7` or `0..100000`. A seed decides everything that happens, so
//! one that fails does so again, in the same way.

mod audit;
mod cache;
mod case;
mod disk;
mod fault;
mod flaw;
mod form;
mod heap;
mod jobs;
mod long_keys;
mod mount;
mod network;
mod oracle;
mod plot;
mod scale;
mod scheduler;
mod site;
mod story;
mod world;

use std::ops::Range;

use qmsort::Mode;

use plot::Plot;
use scheduler::host;

const DEFAULT_SEEDS: Range<u64> = 0..800;

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("QMSORT_SEEDS") else {
        return DEFAULT_SEEDS;
    };
    let number = |text: &str| text.parse().expect("QMSORT_SEEDS is N or FIRST..END");
    match text.split_once("..") {
        Some((first, end)) => number(first)..number(end),
        None => number(&text)..number(&text) + 1,
    }
}

/// The seed's trace, or `None` once it has told what went wrong.
fn play(seed: u64) -> Option<u64> {
    let trace = story::play(seed, None, None).inspect_err(|failure| {
        eprintln!("{failure}");
        eprintln!("replay it: QMSORT_SEEDS={seed} cargo test --test simulation every_seed\n");
    });
    trace.ok()
}

#[test]
fn every_seed_keeps_the_promises() {
    let failing = seeds().filter(|&seed| play(seed).is_none());
    let failing: Vec<u64> = host(|| failing.take(10).collect());
    assert!(failing.is_empty(), "these seeds fail: {failing:?}");
}

#[test]
fn every_mode_ends_although_each_launch_is_stopped_at_once() {
    let plot = Some(Plot::AlwaysStopped);
    for mode in [Mode::Sort, Mode::Unique, Mode::Count, Mode::Argsort] {
        let seeds = (0..).filter(|&seed| story::set_up(seed, plot).0.case.mode == mode);
        for seed in seeds.take(12) {
            let trace = host(|| story::play(seed, plot, None));
            trace.unwrap_or_else(|failure| panic!("seed {seed}: {failure}"));
        }
    }
}

#[test]
fn a_seed_replays_exactly() {
    let traces = || (0..50).map(|seed| play(seed).unwrap());
    let mut backwards: Vec<u64> = host(|| traces().rev().collect());
    backwards.reverse();
    assert_eq!(host(|| traces().collect::<Vec<_>>()), backwards);
    assert!(backwards.array_windows().all(|[a, b]| a != b));
}
