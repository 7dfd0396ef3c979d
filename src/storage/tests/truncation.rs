//! A follower's log: gaps, truncations and restarts, with the power cut at every write and sync.

use std::cell::RefCell;

use fastrand::Rng;

use super::*;
use crate::runtime::yield_now;

const PRODUCER: ProducerId = ProducerId(1);

/// Every shape that the log has had since it was last synced. Recovery must find one of them, or a prefix of one that
/// holds all that was synced.
#[derive(Clone, Default)]
struct Shapes {
    past: Vec<Vec<Vec<u8>>>,
    now: Vec<Vec<u8>>,
    synced: usize,
}

struct Follower<'a> {
    node: &'a Node,
    log: Rc<Log<SimDisk>>,
    shapes: Rc<RefCell<Shapes>>,
    epoch: LeaderEpoch,
}

impl Follower<'_> {
    fn append(&self, gap: i64, size: usize) {
        let sequence = self.shapes.borrow().now.len() as i32;
        let mut batch = batch(&[size], NOW, Some((PRODUCER, 0, sequence)));
        stamp(&mut batch, self.log.end() + gap, self.epoch);
        self.shapes.borrow_mut().now.push(batch.to_vec());
        self.node.store.append(&self.log, Append { batch, rolling: ROLLING, now: NOW });
    }

    async fn sync(&self) {
        self.node.store.request_sync(&self.log);
        self.node.store.progress().until(|| self.log.synced() >= self.log.end()).await;
        let shapes = &mut *self.shapes.borrow_mut();
        shapes.past.clear();
        shapes.synced = shapes.now.len();
    }

    async fn truncate(&mut self, offset: Offset) {
        let wanted = || {
            let shapes = &mut *self.shapes.borrow_mut();
            shapes.past.push(shapes.now.clone());
            shapes.now.retain(|batch| header(batch).next_offset() <= offset);
            shapes.synced = shapes.synced.min(shapes.now.len());
            true
        };
        self.node.store.truncate(&self.log, offset, NOW, wanted).await.unwrap();
        self.epoch.0 += 1;
    }

    async fn step(&mut self, rng: &mut Rng) {
        match rng.u32(..20) {
            0..3 => self.truncate(Offset((self.log.end().0 - rng.i64(1..8).pow(rng.u32(1..3))).max(0))).await,
            3..7 => self.sync().await,
            7 => self.log.set_ceiling(Offset(rng.i64(0..=self.log.end().0))),
            8..10 => yield_now().await,
            _ => self.append(*rng.choice(&[0, 0, 0, 3]).unwrap(), *rng.choice(&[SMALL, LARGE]).unwrap()),
        }
        self.node.store.room().await;
    }
}

fn recover_and_check(disk: &SimDisk, shapes: &Shapes) -> (Node, Vec<Vec<u8>>) {
    let node = Node::start(disk);
    let (log, found) = (node.log(0), block_on(node.consume(0)));
    assert!(found.len() >= shapes.synced, "{} batches of {} synced ones", found.len(), shapes.synced);
    assert!(shapes.past.iter().chain([&shapes.now]).any(|shape| shape.starts_with(&found)));
    check_facts(&log, &found);
    (node, found)
}

fn check_facts(log: &Log<SimDisk>, batches: &[Vec<u8>]) {
    let last = batches.last().map(|last| header(last));
    assert_eq!(log.last_epoch(), last.map(Header::leader_epoch));
    let sequences: Vec<i32> = log.producers().iter().map(|producer| producer.last_sequence).collect();
    assert_eq!(sequences, Vec::from_iter(last.map(Header::base_sequence)));
}

#[test]
fn a_log_with_gaps_and_truncations_survives_power_loss_at_every_write_and_sync() {
    for seed in seeds(0..6) {
        let (mut rng, mut disk, mut epoch) = (Rng::with_seed(seed), SimDisk::new(seed), LeaderEpoch(0));
        let shapes = Rc::new(RefCell::new(Shapes::default()));
        for _ in 0..3 {
            let (observed, mut cut_rng) = (shapes.clone(), rng.fork());
            disk.observe(Some(Box::new(move |disk| {
                recover_and_check(&disk.after_power_loss(cut_rng.u64(..)), &observed.borrow());
            })));
            let (node, found) = recover_and_check(&disk, &shapes.borrow());
            shapes.replace(Shapes { past: Vec::new(), synced: found.len(), now: found });
            let mut follower = Follower { node: &node, log: node.log(0), shapes: shapes.clone(), epoch };
            follower.log.set_ceiling(Offset(0));
            node.run(async {
                for _ in 0..60 {
                    follower.step(&mut rng).await;
                    check_facts(&follower.log, &shapes.borrow().now);
                }
            });
            epoch = follower.epoch;
            disk.observe(None);
            if rng.bool() {
                disk = disk.after_power_loss(rng.u64(..));
            }
        }
    }
}

#[test]
fn a_retry_of_a_truncated_batch_is_stored_and_one_of_a_kept_batch_is_not() {
    let node = Node::start(&SimDisk::new(1));
    let mut follower =
        Follower { node: &node, log: node.log(0), shapes: Rc::default(), epoch: LeaderEpoch(0) };
    follower.log.set_ceiling(Offset(0));
    (0..12).for_each(|_| follower.append(0, SMALL));
    let written = follower.shapes.borrow().now.clone();
    node.run(async {
        node.store.checkpoint().await.unwrap();
        follower.truncate(Offset(4)).await;
    });
    let duplicate = Sequenced::Duplicate { offset: Offset(3), timestamp: NOW };
    assert_eq!(follower.log.check_sequence(header(&written[3])), Ok(duplicate));
    assert_eq!(follower.log.check_sequence(header(&written[4])), Ok(Sequenced::New));
    assert!(follower.log.check_sequence(header(&written[8])).is_err());
}

#[test]
fn the_files_lose_what_was_cut_off_once_a_checkpoint_has_passed() {
    let node = Node::start(&SimDisk::new(1));
    let mut follower =
        Follower { node: &node, log: node.log(0), shapes: Rc::default(), epoch: LeaderEpoch(0) };
    node.run(async {
        (0..8).for_each(|_| follower.append(0, LARGE));
        node.store.checkpoint().await.unwrap();
        follower.truncate(Offset(4)).await;
        follower.append(0, SMALL);
        node.store.checkpoint().await.unwrap();
    });
    let files = node.disk.files_in(&layout::partition_folder(partition(0)));
    let stored: Vec<u8> = files.iter().flat_map(|path| node.disk.content(path)).collect();
    assert_eq!(stored, follower.shapes.borrow().now.concat());
}

#[test]
fn consumers_stop_at_the_ceiling_and_the_watermark_survives_a_restart() {
    let node = Node::start(&SimDisk::new(1));
    let follower = Follower { node: &node, log: node.log(0), shapes: Rc::default(), epoch: LeaderEpoch(0) };
    follower.log.set_ceiling(Offset(2));
    node.run(async {
        for _ in 0..4 {
            follower.append(0, SMALL);
            follower.sync().await;
        }
        let limits = ReadLimits { bytes: 7000, at_least_one: true, memory: 7000 };
        let read = node.store.read(&follower.log, Offset(0)..follower.log.watermark(), limits).await.unwrap();
        assert_eq!(read.in_memory, follower.shapes.borrow().now[..2].concat());
    });
    let log = Node::start(&node.disk.after_power_loss(0)).store.log(partition(0));
    assert_eq!((log.watermark(), log.end()), (Offset(2), Offset(4)));
}
