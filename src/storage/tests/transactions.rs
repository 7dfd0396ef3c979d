//! Random transactions in one log, through checkpoints, compaction, trimming, truncation and power loss. A reader of
//! committed records is held against a plain list of what was appended.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use super::*;
use crate::storage::layout::partition_folder;
use crate::types::{Producer, Verdict};
use crate::wire::Marker;

const HOUR: Duration = Duration::from_secs(3600);
const PRODUCERS: i64 = 4;
const KEYS: u8 = 30;

const POLICY: Compaction = Compaction {
    rolling: ROLLING,
    also_deletes: false,
    delete_retention: HOUR,
    min_lag: Duration::ZERO,
    max_lag: None,
    min_dirty_ratio: 0.0,
    keeps_markers: false,
};

#[derive(Clone, Copy)]
enum Entry {
    Record { producer: Option<i64>, key: u8 },
    Marker { producer: i64, verdict: Verdict },
}

#[derive(Clone, Copy, PartialEq)]
enum Upkeep {
    Trims,
    /// It trims too.
    Compacts,
    /// Below the watermark, as after an unclean election.
    CutsDeep,
}

/// What was appended, by offset.
#[derive(Default)]
struct Model {
    entries: Vec<Entry>,
    compacted: bool,
    hours: u32,
}

impl Model {
    /// The last stable offset under this watermark, and the key of each committed record below it.
    fn committed(&self, watermark: Offset) -> (i64, BTreeMap<i64, u8>) {
        let (mut committed, mut open) = (BTreeMap::new(), BTreeMap::<i64, Vec<(i64, u8)>>::new());
        for (offset, entry) in (0..watermark.0).zip(&self.entries) {
            match *entry {
                Entry::Record { producer: None, key } => drop(committed.insert(offset, key)),
                Entry::Record { producer: Some(id), key } => open.entry(id).or_default().push((offset, key)),
                Entry::Marker { producer, verdict } => {
                    committed.extend(
                        open.remove(&producer).filter(|_| verdict == Verdict::Commit).into_iter().flatten(),
                    );
                }
            }
        }
        let stable = open.values().map(|records| records[0].0).min().unwrap_or(watermark.0);
        committed.split_off(&stable);
        (stable, committed)
    }

    fn append(&mut self, node: &Node, log: &Rc<Log<SimDisk>>, entry: Entry) {
        let mut batch = match entry {
            Entry::Marker { producer, verdict } => {
                Marker { producer: Producer::new(producer, 0), verdict, coordinator_epoch: LeaderEpoch(0) }
                    .batch(NOW)
            }
            Entry::Record { producer, key } => {
                let mut builder = BatchBuilder::new();
                if let Some(id) = producer {
                    builder.producer(ProducerId(id), 0, 0).transactional();
                }
                builder.push(NOW, Some(&[key]), Some(&[0; 4 * SMALL]), &[]);
                builder.finish_plain()
            }
        };
        stamp(&mut batch, log.end(), LeaderEpoch(1));
        node.store.append(log, Append { batch, rolling: ROLLING, now: NOW });
        self.entries.push(entry);
    }

    async fn compact(&mut self, node: &Node, log: &Rc<Log<SimDisk>>, policy: &Compaction, memory: usize) {
        (self.compacted, self.hours) = (true, self.hours + 1);
        node.store.compact(log, policy, memory, NOW + HOUR * self.hours).await.unwrap();
    }

    async fn step(&mut self, node: &Node, log: &Rc<Log<SimDisk>>, rng: &mut Rng, upkeep: Upkeep) {
        let (producer, key) = (rng.i64(0..PRODUCERS), rng.u8(..KEYS));
        let unconfirmed = Offset(rng.i64(log.watermark().0..=log.end().0));
        match rng.u32(..100) {
            0..5 => node.store.checkpoint().await.unwrap(),
            5..8 if upkeep == Upkeep::Compacts => {
                self.compact(node, log, &POLICY, *rng.choice(&[300, 1 << 16]).unwrap()).await
            }
            8 if upkeep != Upkeep::CutsDeep => drop(node.store.trim(log, log.start() + rng.i64(0..20))),
            9..12 => {
                let deep = (log.watermark() + -rng.i64(0..40)).max(log.start() + 1);
                let cut = if rng.bool() || upkeep != Upkeep::CutsDeep { unconfirmed } else { deep };
                if cut > log.start() {
                    node.store.truncate(log, cut, NOW, || true).await.unwrap();
                    self.entries.truncate(log.end().0 as usize);
                }
            }
            12..30 => log.set_ceiling(unconfirmed),
            30..36 => self.append(node, log, Entry::Record { producer: None, key }),
            // Producer 0 makes long transactions.
            36..65 if producer > 0 || rng.u8(..8) == 0 => {
                self.append(
                    node,
                    log,
                    Entry::Marker { producer, verdict: Verdict::from_wire(rng.u8(..3) == 0) },
                );
            }
            _ => self.append(node, log, Entry::Record { producer: Some(producer), key }),
        }
        node.store.progress().until(|| log.written() == log.end()).await;
        node.store.room().await;
    }

    async fn check(&self, node: &Node, log: &Log<SimDisk>, rng: &mut Rng) {
        // The sync that follows a truncation would move the watermark under the read.
        node.store.progress().until(|| log.synced() >= log.sync_through()).await;
        let (stable, mut expected) = self.committed(log.watermark());
        assert_eq!(log.stable(), Offset(stable).max(log.start()));
        let from = Offset(rng.i64(log.start().0..=log.stable().0));
        let (expected, seen) = (expected.split_off(&from.0), read_committed(node, log, from, rng).await);
        if !self.compacted {
            return assert_eq!(seen, expected.into_keys().collect());
        }
        let last_of_key: BTreeMap<u8, i64> = expected.iter().map(|(offset, key)| (*key, *offset)).collect();
        assert!(seen.iter().all(|offset| expected.contains_key(offset)), "an aborted record shows");
        assert!(last_of_key.values().all(|offset| seen.contains(offset)), "a key has lost its value");
    }
}

/// Reads as Kafka's clients do, which know of aborts only what comes with each read.
async fn read_committed(node: &Node, log: &Log<SimDisk>, mut from: Offset, rng: &mut Rng) -> BTreeSet<i64> {
    let mut seen = BTreeSet::new();
    while from < log.stable() {
        let limits = ReadLimits { bytes: rng.u32(1..6000), at_least_one: true, memory: usize::MAX };
        let mut records = node.store.read(log, from..log.stable(), limits).await.unwrap();
        node.store.copy_out(&mut records).await.unwrap();
        let Some(end) = (records.size() > 0).then_some(records.end) else { break };
        let (mut aborts, mut aborting) = (node.store.aborts(log, from..end).await.unwrap(), BTreeSet::new());
        for batch in batches(&records.in_memory) {
            let header = batch.header();
            aborting
                .extend(aborts.extract_if(.., |it| it.first < header.next_offset()).map(|it| it.producer));
            if Marker::read(batch).is_some_and(|marker| marker.verdict == Verdict::Abort) {
                aborting.remove(&header.producer_id());
            } else if !header.is_control()
                && header.record_count() > 0
                && !aborting.contains(&header.producer_id())
            {
                seen.insert(header.base_offset().0);
            }
        }
        assert_eq!(aborts, [], "these are listed, but begin after the read");
        from = end;
    }
    seen
}

fn pages(disk: &SimDisk) -> usize {
    let files = disk.files_in(&partition_folder(partition(0)));
    files.iter().filter(|file| file.extension().is_some_and(|it| it == "aborts")).count()
}

#[test]
fn a_committed_reader_sees_every_committed_record_and_no_other() {
    let mut most_pages = 0;
    for seed in seeds(0..24) {
        let (mut rng, mut model, mut disk) = (Rng::with_seed(seed), Model::default(), SimDisk::new(seed));
        for _ in 0..4 {
            let node = Node::start(&disk);
            let log = node.store.log(partition(0));
            node.run(async {
                assert_eq!(log.damage(), None);
                assert_eq!(log.end(), Offset(model.entries.len() as i64));
                for _ in 0..150 {
                    model
                        .step(
                            &node,
                            &log,
                            &mut rng,
                            [Upkeep::Compacts, Upkeep::Trims, Upkeep::CutsDeep][seed as usize % 3],
                        )
                        .await;
                    if rng.u8(..10) == 0 {
                        model.check(&node, &log, &mut rng).await;
                    }
                }
                model.append(&node, &log, Entry::Record { producer: None, key: 0 });
                node.store.request_sync(&log);
                node.store.progress().until(|| log.synced() == log.end()).await;
            });
            most_pages = most_pages.max(pages(&disk));
            disk = disk.after_power_loss(rng.u64(..));
        }
    }
    assert!(most_pages > 3, "the index hardly left memory");
}

#[test]
fn markers_go_after_their_records_and_only_once_every_replica_has_them() {
    let (node, mut model) = (Node::start(&SimDisk::new(1)), Model::default());
    let log = node.log(0);
    node.run(async {
        for (key, verdict) in
            [(1, Verdict::Abort); 4].into_iter().chain([(1, Verdict::Commit), (2, Verdict::Commit)])
        {
            model.append(&node, &log, Entry::Record { producer: Some(1), key });
            model.append(&node, &log, Entry::Marker { producer: 1, verdict });
        }
        model.append(&node, &log, Entry::Record { producer: None, key: 1 });
        node.store.checkpoint().await.unwrap();
        assert_eq!(pages(&node.disk), 1);
        node.store.roll(&log);

        for (keeps_markers, left) in [(true, &[1, 3, 5, 7, 9, 10, 11, 12][..]), (false, &[10, 11, 12])] {
            for _ in 0..3 {
                model.compact(&node, &log, &Compaction { keeps_markers, ..POLICY }, 1 << 16).await;
            }
            let all = node.consume(0).await;
            let filled = all.iter().map(|batch| header(batch)).filter(|it| it.record_count() > 0);
            assert_eq!(filled.map(|it| it.base_offset().0).collect::<Vec<_>>(), left);
        }
        assert_eq!(pages(&node.disk), 0);
    });
}

#[test]
fn a_producer_with_an_open_transaction_is_never_forgotten() {
    let (node, mut model) = (Node::start(&SimDisk::new(1)), Model::default());
    let log = node.log(0);
    model.append(&node, &log, Entry::Record { producer: Some(1), key: 0 });
    log.forget_producers_quiet_since(NOW + HOUR);
    assert_eq!(log.producer(ProducerId(1)).unwrap().open_since, Some(Offset(0)));
    model.append(&node, &log, Entry::Marker { producer: 1, verdict: Verdict::Commit });
    log.forget_producers_quiet_since(NOW + HOUR);
    assert!(log.producer(ProducerId(1)).is_none());
}

#[test]
fn a_serial_number_does_not_outlive_its_coordinator() {
    let node = Node::start(&SimDisk::new(1));
    let (log, producer) = (node.log(0), Producer::new(1, 0));
    let serial_after_marker_of = |epoch| {
        let marker = Marker { producer, verdict: Verdict::Commit, coordinator_epoch: LeaderEpoch(epoch) };
        node.append(0, marker.batch(NOW), NOW);
        log.producer(producer.id).unwrap().marker_serial
    };
    assert_eq!(serial_after_marker_of(3), 0);
    log.note_marker_serial(producer.id, 1000);
    assert_eq!(serial_after_marker_of(3), 1000);
    assert_eq!(serial_after_marker_of(4), 0);
}

#[test]
fn a_cut_below_the_watermark_keeps_the_epoch_of_the_last_coordinator_that_is_left() {
    let node = Node::start(&SimDisk::new(1));
    let (log, producer) = (node.log(0), Producer::new(1, 0));
    node.run(async {
        for epoch in [2, 3, 4] {
            let marker = Marker { producer, verdict: Verdict::Commit, coordinator_epoch: LeaderEpoch(epoch) };
            node.append(0, marker.batch(NOW), NOW);
        }
        node.acknowledged(0, true).await;
        assert_eq!(log.watermark(), Offset(3));
        node.store.truncate(&log, Offset(2), NOW, || true).await.unwrap();
    });
    assert_eq!(log.producer(producer.id).unwrap().coordinator_epoch, LeaderEpoch(3));
}

#[test]
fn the_pages_of_an_emptied_log_go_though_a_checkpoint_fails() {
    let (node, mut model) = (Node::start(&SimDisk::new(1)), Model::default());
    let log = node.log(0);
    node.run(async {
        for _ in 0..4 {
            model.append(&node, &log, Entry::Record { producer: Some(1), key: 0 });
            model.append(&node, &log, Entry::Marker { producer: 1, verdict: Verdict::Abort });
        }
        node.acknowledged(0, true).await;
        node.store.checkpoint().await.unwrap();
        node.store.restart(&log, Offset(20));
        node.disk.set_free_bytes(0);
        node.store.checkpoint().await.unwrap_err();
        assert_eq!(pages(&node.disk), 1);
        node.disk.set_free_bytes(1 << 30);
        node.store.checkpoint().await.unwrap();
        assert_eq!(pages(&node.disk), 0);
    });
}
