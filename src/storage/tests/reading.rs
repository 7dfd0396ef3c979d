//! Reads by offset and by time against a plain list of the batches, wherever the bytes and the index happen to be.

use fastrand::Rng;

use super::*;
use crate::storage::layout::partition_folder;

/// Large enough for several pages of the index in each segment.
fn roomy_node(disk: &SimDisk) -> Node {
    let mut node = Node::try_start(disk, Limits::new(1, 1 << 20, 1 << 30, 1 << 30, 16)).unwrap();
    node.rolling.bytes = 9 << 20;
    node
}

async fn fill(node: &Node, rng: &mut Rng, stored: &mut Vec<Vec<u8>>, count: usize) {
    for _ in 0..count {
        let size = if rng.u32(..20) == 0 { 40_000 } else { rng.usize(..3000) };
        let timestamp = Timestamp(stored.len() as i64 + rng.i64(0..300));
        stored.push(node.append(0, batch(&vec![size; rng.usize(1..4)], timestamp, None), NOW));
        node.acknowledged(0, false).await;
    }
}

async fn probe(node: &Node, rng: &mut Rng, stored: &[Vec<u8>]) {
    let log = node.log(0);
    let live = &stored[stored.partition_point(|batch| header(batch).next_offset() <= log.start())..];
    for _ in 0..100 {
        let lowest = if rng.bool() { log.start() } else { log.end() + -20 };
        let offset = Offset(rng.i64(lowest.0..log.end().0));
        let (bytes, memory) = (*rng.choice(&[0, 2000, 50_000, 1 << 20]).unwrap(), rng.usize(..100_000));
        let limits = ReadLimits { bytes, at_least_one: rng.bool(), memory };
        let read = node.read(0, offset, limits).await;
        let expected = &live[live.partition_point(|batch| header(batch).next_offset() <= offset)..];
        let count = batches(&read).count();
        assert!(read == expected[..count].concat(), "a read from {offset} is whole batches from there");
        assert!(read.len() <= bytes as usize || (count == 1 && limits.at_least_one));
        assert!(count > 0 || (!limits.at_least_one && expected[0].len() > bytes as usize));
        if let Some(next) = expected.get(count) {
            let rolled =
                log.state.borrow().segments().any(|each| each.name.base == header(next).base_offset());
            assert!(rolled || read.len() + next.len() > bytes as usize, "a read from {offset} stops early");
        }

        let time = Timestamp(rng.i64(0..stored.len() as i64 + 400));
        let first = live.iter().find(|batch| header(batch).max_timestamp() >= time);
        assert!(node.store.batch_at_time(&log, log.start(), time).await.unwrap().as_ref() == first);
    }
    let latest = live.iter().map(|batch| header(batch).max_timestamp()).max();
    assert_eq!(node.store.latest_timestamp(&log).await.ok(), latest);
    assert_eq!(node.store.readable(&log, log.end()..log.end()).await.unwrap(), 0);
}

#[test]
fn reads_find_the_right_batches_in_tails_files_and_rebuilt_indexes() {
    let (disk, mut rng, mut stored) = (SimDisk::new(1), Rng::with_seed(1), Vec::new());
    for life in 0..3 {
        let node = roomy_node(&disk);
        node.run(async {
            fill(&node, &mut rng, &mut stored, 1300).await;
            probe(&node, &mut rng, &stored).await;
            node.store.trim(&node.log(0), Offset(life * 777));
            node.store.checkpoint().await.unwrap();
            fill(&node, &mut rng, &mut stored, 100).await;
            probe(&node, &mut rng, &stored).await;
        });
        let files = disk.files_in(&partition_folder(partition(0)));
        let index = files.iter().find(|path| path.extension().unwrap() == "seek").expect("an index is saved");
        disk.damage(index, |bytes| bytes[100] ^= 1);
    }
}

#[test]
fn epochs_end_where_the_next_one_begins() {
    let node = Node::start(&SimDisk::new(1));
    let log = node.log(0);
    for epoch in [2, 2, 5] {
        let mut batch = batch(&[1, 1], NOW, None);
        stamp(&mut batch, log.end(), LeaderEpoch(epoch));
        node.store.append(&log, Append { batch, rolling: ROLLING, now: NOW });
    }
    node.run(node.acknowledged(0, true));
    let log = Node::start(&node.disk).log(0);
    let ends = [1, 2, 4, 5, 9]
        .map(|epoch| log.end_of_epoch(LeaderEpoch(epoch)))
        .map(|(epoch, end)| (epoch.0, end.end().0));
    assert_eq!(ends, [(1, 0), (2, 4), (2, 4), (5, 6), (5, 6)]);
    assert_eq!(
        [3, 4, 6].map(|offset| log.epoch_at(Offset(offset))),
        [Some(LeaderEpoch(2)), Some(LeaderEpoch(5)), None]
    );
}
