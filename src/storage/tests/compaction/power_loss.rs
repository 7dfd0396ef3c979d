//! Cuts the power at every write and sync while a log is compacted, appended to, read, trimmed and checkpointed.

use std::cell::{Cell, RefCell};

use fastrand::Rng;
use futures_util::future::{join3, select_all};

use super::*;
use crate::runtime::yield_now;
use crate::wire::set_producer;

/// The clock moves one of these with each pass.
const TICK: Duration = Duration::from_secs(1200);

/// What the clients know.
#[derive(Default)]
struct Ledger {
    /// By offset, each with the time of its append.
    appended: Vec<(Stored, Timestamp)>,
    synced: Offset,
    trim_asked: Offset,
    now: Timestamp,
}

impl Ledger {
    /// Checks what a consumer found in these offsets, of a log that ends at `end`.
    fn check(&self, found: &[Stored], offsets: std::ops::Range<Offset>, end: Offset) {
        let mut found = found.iter().rev().filter(|record| record.offset >= offsets.start).peekable();
        let (mut later_keys, mut vanished_keys) = (BTreeSet::new(), BTreeSet::new());
        for (record, appended) in self.appended[offsets.start.0 as usize..end.0 as usize].iter().rev() {
            let (is_last, offset) = (later_keys.insert(&record.key), record.offset);
            if let Some(found) = found.next_if(|found| found.offset == offset) {
                assert!(found == record, "offset {offset} has changed");
                assert!(!vanished_keys.contains(&record.key), "offset {offset} outlives its tombstone");
            } else if is_last && offset < offsets.end {
                assert!(record.value.is_none(), "offset {offset} is lost, and was its key's last value");
                assert!(
                    self.now >= *appended + POLICY.delete_retention,
                    "the tombstone at {offset} went early"
                );
                vanished_keys.insert(&record.key);
            }
        }
        assert_eq!(found.next(), None, "records are in order");
    }

    fn check_recovered(&self, node: &Node) {
        let log = node.log(0);
        assert!(log.end() >= self.synced && log.start() <= self.trim_asked);
        self.check(&block_on(node.records()), log.start()..log.end(), log.end());
        assert_eq!(node.strays(), Vec::<PathBuf>::new());
    }
}

async fn pause(rng: &mut Rng, most: u32) {
    for _ in 0..rng.u32(1..most) {
        yield_now().await;
    }
}

async fn producer(node: &Node, ledger: &RefCell<Ledger>, mut rng: Rng) {
    loop {
        pause(&mut rng, 60).await;
        let size = *rng.choice(&[10, 10, 10, 700]).unwrap();
        let puts: Vec<Put> =
            (0..rng.u32(1..6)).map(|_| (Some(rng.u32(..40)), (rng.u32(..5) > 0).then_some(size))).collect();
        let mut batch = keyed(puts, if rng.u32(..12) == 0 { Codec::Snappy } else { Codec::None });
        if rng.u32(..8) == 0 {
            set_producer(&mut batch, ProducerId(rng.i64(0..5)), 0, 0);
        }
        let (now, synced) = (ledger.borrow().now, rng.u32(..4) == 0);
        let stored = records_of(&node.append(0, batch, now));
        ledger.borrow_mut().appended.extend(stored.into_iter().map(|record| (record, now)));
        let end = node.log(0).end();
        node.acknowledged(0, synced).await;
        if synced {
            ledger.borrow_mut().synced = end;
        }
    }
}

async fn reader(node: &Node, ledger: &RefCell<Ledger>, mut rng: Rng) {
    let log = node.log(0);
    loop {
        pause(&mut rng, 10).await;
        let (from, settled) = (Offset(rng.i64(log.start().0..=log.watermark().0)), log.watermark());
        let limits = ReadLimits { bytes: rng.u32(..3000), at_least_one: true, memory: usize::MAX };
        match node.store.read(&log, from..settled, limits).await {
            Ok(Records { in_memory, .. }) => match batches(&in_memory).last() {
                Some(last) => ledger.borrow().check(
                    &records_of(&in_memory),
                    from..last.header().next_offset(),
                    log.end(),
                ),
                None => assert!(from == settled || from < log.start(), "a read from {from} is stuck"),
            },
            Err(error) => assert!(from < log.start(), "a read from {from} fails: {error}"),
        }
    }
}

async fn housekeeper(node: &Node, ledger: &RefCell<Ledger>, mut rng: Rng) {
    let log = node.log(0);
    loop {
        pause(&mut rng, 300).await;
        if rng.u32(..5) == 0 {
            node.store.trim(&log, log.start() + rng.i64(0..=(log.watermark() - log.start()) / 2));
            ledger.borrow_mut().trim_asked = log.start();
        }
        node.store.checkpoint().await.unwrap();
    }
}

/// Returns the bytes that were replaced.
async fn cleaner(node: &Node, ledger: &RefCell<Ledger>, mut rng: Rng) -> u64 {
    let mut replaced = 0;
    for _ in 0..4 {
        pause(&mut rng, 200).await;
        let now = ledger.borrow().now + TICK;
        ledger.borrow_mut().now = now;
        let policy = Compaction { rolling: node.rolling, max_lag: rng.bool().then_some(TICK / 2), ..POLICY };
        let memory = *rng.choice(&[700, PLENTY]).unwrap();
        replaced += node.store.compact(&node.log(0), &policy, memory, now).await.unwrap().bytes_replaced;
    }
    replaced
}

/// Runs several lives of one node. Returns how many cuts were checked, and how many bytes compaction replaced.
fn simulate(seed: u64) -> (u64, u64) {
    fastrand::seed(seed);
    let mut rng = Rng::with_seed(seed);
    let ledger = Rc::new(RefCell::new(Ledger { now: NOW, ..Ledger::default() }));
    let (mut disk, cuts, mut replaced) = (SimDisk::new(seed), Rc::new(Cell::new(0)), 0);
    for _ in 0..3 {
        let (observed, count, mut cut_rng) = (ledger.clone(), cuts.clone(), rng.fork());
        disk.observe(Some(Box::new(move |disk| {
            count.update(|cuts| cuts + 1);
            observed.borrow().check_recovered(&Node::start(&disk.after_power_loss(cut_rng.u64(..))));
        })));
        // The reserve decides whether a pass takes checkpoints along the way.
        let limits = Limits { reserve: *rng.choice(&[1000, 1 << 20]).unwrap(), ..LIMITS };
        let mut node = Node::try_start(&disk, limits).unwrap();
        node.rolling.bytes = 3000;
        ledger.borrow().check_recovered(&node);
        ledger.borrow_mut().appended.truncate(node.log(0).end().0 as usize);

        let others = join3(
            producer(&node, &ledger, rng.fork()),
            select_all([(); 2].map(|()| Box::pin(reader(&node, &ledger, rng.fork())))),
            housekeeper(&node, &ledger, rng.fork()),
        );
        let (cleaning, others) = (pin!(cleaner(&node, &ledger, rng.fork())), pin!(others));
        if let Either::Left((bytes, _)) = node.run(select(cleaning, others)) {
            replaced += bytes;
        }
        disk.observe(None);
        if rng.bool() {
            disk = disk.after_power_loss(rng.u64(..));
        }
    }
    (cuts.get(), replaced)
}

#[test]
fn the_last_value_of_every_key_survives_power_loss_at_every_write_and_sync() {
    for seed in seeds(0..2) {
        let (cuts, replaced) = simulate(seed);
        assert!(cuts > 300 && replaced > 10_000, "{cuts} cuts and {replaced} bytes are too few to mean much");
    }
}
