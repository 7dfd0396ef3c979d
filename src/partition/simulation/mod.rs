//! Whole clusters in one thread: the controller, the replicas and the stores of production, on simulated disks.
//!
//! Each run has topics that sync, cache, compact, expire, are mirrored and are deleted, and pipelines in transactions.
//! A seed decides every delay and fault. `PENSTOCK_SEEDS=FROM..TO` runs other seeds than the usual ones.

mod clients;
mod executor;
mod ledger;
mod mirroring;
mod node;
mod scenarios;
mod storm;
mod story;
mod transactions;
mod world;

use mirroring::Source;
use storm::Storm;
use transactions::Stage;
use world::{Simulation, millis};

use crate::storage::tests::seeds;

/// A seed spends much of its time on small allocations. Ordinary builds keep the allocator that Valgrind can watch.
#[cfg(not(debug_assertions))]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const NODES: i32 = 4;
const USUAL_SEEDS: u64 = 60;

/// How much a run got done.
#[derive(Debug, PartialEq)]
struct Tally {
    /// Records that were acknowledged or read.
    told: usize,
    committed: usize,
    copied: usize,
    expiries: usize,
}

fn simulate(seed: u64) -> Tally {
    let world = Simulation::start(seed, NODES);
    let compacted = [("cleanup.policy", "compact,delete"), ("min.cleanable.dirty.ratio", "0")];
    let written = [
        world.create("synced", &[&[1, 2, 3]], &[("retention.ms", "3000")]),
        world.create("cached", &[&[2, 3, 4]], &[("write.caching", "true")]),
        world.create("compacted", &[&[3, 1]], &compacted),
    ];
    let (stage, source) = (Stage::new(&world), Source::new(&world));
    world.run_for(millis(100));

    world.is_stormy.set(true);
    written.into_iter().for_each(|id| world.start_clients(id));
    stage.start();
    source.start();
    Storm::new(&world, !seed).rage();

    world.recover_and_check();
    let (committed, copied) = (stage.check(), source.check());
    Tally { told: world.ledger.count(), committed, copied, expiries: world.ledger.expiries() }
}

#[test]
fn no_fault_breaks_a_promise_and_the_cluster_recovers() {
    let tallies: Vec<_> = seeds(0..USUAL_SEEDS).map(simulate).collect();
    let mean = |count: fn(&Tally) -> usize| tallies.iter().map(count).sum::<usize>() / tallies.len();
    let means = [mean(|it| it.told), mean(|it| it.committed), mean(|it| it.copied), mean(|it| it.expiries)];
    println!("told, committed, copied and expiries for each seed: {means:?}");
    let is_enough = means.iter().zip([100, 3, 10, 1]).all(|(&mean, least)| mean >= least);
    // A storm can leave a few seeds with nothing to show.
    assert!(is_enough || tallies.len() < USUAL_SEEDS as usize, "too little got done");
}

#[test]
fn a_seed_replays_exactly() {
    assert_eq!(simulate(7), simulate(7));
}
