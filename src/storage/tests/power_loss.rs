//! Cuts the power at every write and sync of a mixed workload, and checks what recovery makes of it.

use std::cell::{Cell, RefCell};

use fastrand::Rng;
use futures_util::future::join_all;

use super::*;
use crate::runtime::yield_now;

const PARTITIONS: i32 = 6;
const CLIENTS: u64 = 5;

/// What the clients of one partition know.
#[derive(Clone, Default)]
struct Ledger {
    appended: Vec<Vec<u8>>,
    /// How many of those were acknowledged, and how many as synced.
    written: usize,
    synced: usize,
    /// The highest start that was asked for, and the highest that was acknowledged.
    trim_asked: Offset,
    trim_done: Offset,
}

type Ledgers = Rc<RefCell<Vec<Ledger>>>;

async fn client(node: &Node, ledgers: &Ledgers, mut rng: Rng, requests: usize) {
    for _ in 0..requests {
        for _ in 0..rng.u32(..6) {
            yield_now().await;
        }
        let (synced, mut appended) = (rng.u32(..3) == 0, Vec::new());
        for _ in 0..rng.u32(1..4) {
            let (index, size) = (rng.i32(0..PARTITIONS), *rng.choice(&[SMALL, SMALL, LARGE]).unwrap());
            let log = node.log(index);
            let sizes = vec![rng.usize(size / 2..size); rng.usize(1..3)];
            let stored =
                node.append(index, batch(&sizes, NOW, Some((ProducerId(1), 0, log.end().0 as i32))), NOW);
            let ledger = &mut ledgers.borrow_mut()[index as usize];
            ledger.appended.push(stored);
            appended.push((index, ledger.appended.len(), log.end()));
            if synced {
                node.store.request_sync(&log);
            }
        }
        for &(index, count, end) in &appended {
            node.reached(&node.log(index), end, synced).await;
            let ledger = &mut ledgers.borrow_mut()[index as usize];
            ledger.written = ledger.written.max(count);
            ledger.synced = ledger.synced.max(if synced { count } else { 0 });
            assert!(!synced || node.log(index).watermark() >= end, "what is acknowledged can be read");
        }
        node.store.room().await;
        if rng.u32(..40) == 0 {
            trim(node, ledgers, appended[0].0, &mut rng).await;
        }
    }
}

async fn trim(node: &Node, ledgers: &Ledgers, index: i32, rng: &mut Rng) {
    let log = node.log(index);
    node.store.trim(&log, if rng.bool() { log.watermark() } else { Offset(log.watermark().0 / 2) });
    let start = log.start();
    ledgers.borrow_mut()[index as usize].trim_asked = start;
    node.store.checkpoint().await.unwrap();
    let ledger = &mut ledgers.borrow_mut()[index as usize];
    ledger.trim_done = ledger.trim_done.max(start);
}

/// Checks that the node holds a prefix of what was appended, with all that was `promised`, and returns its ledger.
fn check(node: &Node, index: i32, ledger: &Ledger, promised: usize) -> Ledger {
    let (log, found) = (node.log(index), block_on(node.consume(index)));
    let kept = ledger.appended.partition_point(|batch| header(batch).next_offset() <= log.end());
    let trimmed = ledger.appended.partition_point(|batch| header(batch).next_offset() <= log.start());
    assert!(kept >= promised, "partition {index} kept {kept} batches of {promised} that were acknowledged");
    assert!(
        (ledger.trim_done..=ledger.trim_asked).contains(&log.start()),
        "partition {index} starts elsewhere"
    );
    assert!(
        found == ledger.appended[trimmed..kept],
        "partition {index} holds other batches than were appended"
    );

    // The producer's state is that of the log: its last batch is known, and a lost one is taken again.
    if let Some(last) = ledger.appended[..kept].last() {
        let duplicate = Sequenced::Duplicate { offset: header(last).base_offset(), timestamp: NOW };
        assert_eq!(log.check_sequence(header(last)), Ok(duplicate));
    }
    if let Some(lost) = ledger.appended.get(kept) {
        assert_eq!(log.check_sequence(header(lost)), Ok(Sequenced::New));
    }
    let appended = ledger.appended[..kept].to_vec();
    Ledger { appended, written: kept, synced: kept, trim_asked: log.start(), trim_done: log.start() }
}

/// Recovers `disk` with some number of shards, and checks every partition.
fn recover_and_check(disk: &SimDisk, ledgers: &[Ledger], shards: usize) {
    // On a copy, since this disk keeps what the rehearsal changes.
    let foreseen = (shards == 1).then(|| block_on(inspect(&disk.after_power_loss(0), |_| true)).unwrap());
    let nodes = Node::start_shards(disk, LIMITS, shards).unwrap();
    if let Some(Inspection { logs, damage, .. }) = foreseen {
        assert_eq!(damage, [""; 0], "an inspection takes a power loss for damage");
        logs.iter().for_each(|log| assert_eq!(log.end, nodes[0].log(log.id.index).end()));
    }
    for (index, ledger) in (0..).zip(ledgers) {
        check(&nodes[partition(index).shard(shards)], index, ledger, ledger.synced);
    }
}

/// Runs several lives of one node, each ended by `kill -9` or a power loss. Returns how many cuts were checked.
fn simulate(seed: u64) -> u64 {
    fastrand::seed(seed);
    let mut rng = Rng::with_seed(seed);
    let ledgers: Ledgers = Rc::new(vec![Ledger::default(); PARTITIONS as usize].into());
    let (mut disk, cuts, mut killed) = (SimDisk::new(seed), Rc::new(Cell::new(0)), false);
    for _ in 0..4 {
        let (observed, count, mut cut_rng) = (ledgers.clone(), cuts.clone(), rng.fork());
        disk.observe(Some(Box::new(move |disk| {
            count.update(|cuts| cuts + 1);
            recover_and_check(
                &disk.after_power_loss(cut_rng.u64(..)),
                &observed.borrow(),
                cut_rng.usize(1..4),
            );
        })));
        let node = Node::start(&disk);
        for (index, ledger) in (0..).zip(ledgers.take()).collect::<Vec<_>>() {
            let checked = check(&node, index, &ledger, if killed { ledger.written } else { ledger.synced });
            ledgers.borrow_mut().push(checked);
        }
        let clients: Vec<_> =
            (0..CLIENTS).map(|_| Box::pin(client(&node, &ledgers, rng.fork(), 12))).collect();
        // The node dies when the first client is done, with the others' requests under way.
        node.run(futures_util::future::select_all(clients));
        disk.observe(None);
        killed = rng.bool();
        if !killed {
            disk = disk.after_power_loss(rng.u64(..));
        }
    }
    cuts.get()
}

#[test]
fn acknowledged_records_survive_power_loss_at_every_write_and_sync() {
    for seed in seeds(0..3) {
        assert!(simulate(seed) > 500, "the workload is too small to mean much");
    }
}

#[test]
fn a_checkpoint_of_hundreds_of_partitions_survives_power_loss() {
    let disk = SimDisk::new(1);
    let node = Node::try_start(&disk, Limits { open_segments: 200, ..LIMITS }).unwrap();
    let stored = node.run(async {
        let stored = join_all((0..450).map(|index| node.produce(index, SMALL, false))).await;
        node.store.checkpoint().await.unwrap();
        stored
    });
    for seed in 0..4 {
        let node = Node::start(&disk.after_power_loss(seed));
        for (index, stored) in (0..).zip(&stored) {
            assert_eq!(block_on(node.consume(index)), std::slice::from_ref(stored));
        }
    }
}
