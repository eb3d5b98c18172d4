//! Many ranks, and how the costs of one grow with their number.

use std::sync::Mutex;
use std::time::Duration;

use fastrand::Rng;
use qmsort::internals::budget::Grain;
use qmsort::{Mode, Splitters};

use crate::case::{Case, Field, Setting, noise};
use crate::heap;
use crate::network::OnDeath;
use crate::scheduler::host;
use crate::site::{Launch, Site};
use crate::world::Usage;

/// Sorts random `u64`s in two rounds, and returns what each rank has cost.
fn sort(ranks: usize, records_per_rank: usize) -> Vec<Usage> {
    let case = Case {
        record_bytes: 8,
        fields: vec![Field {
            offset: 0,
            class: "u",
            size_bytes: 8,
            is_big_endian: false,
            is_descending: false,
        }],
        reverse: false,
        mode: Mode::Sort,
        prefix_bytes: 0,
        keeps_prefix: false,
        inputs: vec!["/in/values".into()],
        record_count: ranks * records_per_rank,
        checkpoint_dir: None,
        disk_count: 0,
        form: Default::default(),
        grain: Grain {
            block_bytes: 64,
            sector_bytes: 16,
            page_bytes: 32,
            least_bytes: 0,
            commit_interval: Duration::MAX,
        },
    };
    let setting = Setting {
        ranks,
        // Room to merge a run from each of 1,024 ranks.
        memory_bytes: 1 << 20,
        rounds: 2,
        splitters: Splitters::Exact,
        on_death: OnDeath::Exit,
    };
    let mut random = Rng::with_seed(0);
    let input = noise(case.record_count * 8, &mut random);
    let mut site = Site::new(case, vec![input], random);
    let ending = site.run(Launch::undisturbed(setting));
    site.check_report(&ending.outcome.unwrap().unwrap(), setting);
    site.check_finished();
    ending.usage
}

#[test]
fn sorts_on_1024_ranks() {
    assert_eq!(host(|| sort(1024, 4)).len(), 1024);
}

#[test]
fn costs_grow_as_promised_up_to_64_ranks() {
    check_growth(&[4, 16, 64]);
}

#[test]
#[ignore = "takes minutes"]
fn costs_grow_as_promised_up_to_1024_ranks() {
    check_growth(&[4, 16, 64, 256, 1024]);
}

/// No cost of a rank grows faster than the ranks, but for the bytes that it sends: the split sends
/// a pivot for each rank in each of its steps, which number the logarithm of all the records.
///
/// The mapped buffers are not on the heap. The budget bounds them, whatever the number of ranks.
fn check_growth(rank_counts: &[usize]) {
    static HEAP: Mutex<()> = Mutex::new(());
    const RECORDS_PER_RANK: usize = 1024;
    const COSTS: [&str; 4] = ["bytes sent", "messages", "files", "peak heap bytes"];
    let _measuring = HEAP.lock();
    println!("| ranks | {} |", COSTS.join(" | "));
    let table = rank_counts.iter().map(|&ranks| {
        let usage = host(|| {
            // The kernels' working memory is allocated once for the thread, and is no rank's.
            sort(4, RECORDS_PER_RANK);
            heap::measure();
            sort(ranks, RECORDS_PER_RANK)
        });
        let most = |cost: fn(&Usage) -> u64| usage.iter().map(cost).max().unwrap();
        let costs = [
            most(|usage| usage.sent_bytes),
            most(|usage| usage.messages),
            most(|usage| usage.files.len() as u64),
            heap::peak_bytes() as u64,
        ];
        let cells = costs.map(|cost| cost.to_string());
        println!("| {ranks} | {} |", cells.join(" | "));
        let (ranks, steps) = (ranks as u64, u64::from((ranks * RECORDS_PER_RANK).ilog2()));
        (costs, [ranks * steps, ranks, ranks, ranks])
    });
    for [(before, small), (after, large)] in table.collect::<Vec<_>>().array_windows() {
        for (at, cost) in COSTS.iter().enumerate() {
            assert!(
                after[at] * small[at] <= before[at] * large[at],
                "too steep: {cost}"
            );
        }
    }
}
