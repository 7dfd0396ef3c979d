//! Files that no checksum gives away.

use super::*;
use crate::storage::checkpoint::{self, Run, encode};
use crate::storage::facts::SavedLog;
use crate::storage::layout::SegmentName;
use crate::storage::sealed_file;
use crate::wire::fuzz::reseal;

/// A node whose log has five checkpointed batches, their size, and their file.
fn five_batches() -> (Node, usize, std::path::PathBuf) {
    let node = Node::start(&SimDisk::new(1));
    let size = node.run(async {
        let mut size = 0;
        for _ in 0..5 {
            size = node.produce(0, SMALL, true).await.len();
        }
        node.store.close().await.unwrap();
        size
    });
    (node, size, SegmentName::first(Offset(0)).log(partition(0)))
}

#[test]
fn a_batch_whose_offsets_run_backwards_does_not_take_the_log_with_it() {
    let (node, _, path) = five_batches();
    let mut backwards = batch(&[SMALL], NOW, None);
    stamp(&mut backwards, Offset(5), LeaderEpoch(1));
    backwards[23..27].copy_from_slice(&(-4i32).to_be_bytes());
    reseal(&mut backwards);
    node.disk.damage(&path, |file| file.extend(backwards));
    let node = Node::start(&node.disk);
    assert_eq!((node.log(0).end(), node.run(node.consume(0)).len()), (Offset(5), 5));
}

#[test]
fn a_length_that_rots_behind_a_reader_fails_its_read() {
    let (node, size, path) = five_batches();
    let node = Node::start(&node.disk);
    node.run(async {
        let limits = ReadLimits { bytes: 1, at_least_one: true, memory: usize::MAX };
        node.read(0, Offset(1), limits).await;
        node.disk.damage(&path, |file| file[size + 10] ^= 1);
        let error = node.store.read(&node.log(0), Offset(2)..Offset(5), limits).await.err().unwrap();
        assert!(error.to_string().ends_with(&format!("is damaged at position {size}")), "{error}");
    });
}

#[test]
fn an_offset_that_has_rotted_does_not_carry_a_reader_past_the_rest() {
    let (node, size, path) = five_batches();
    node.disk.damage(&path, |file| file[size + 4] ^= 1);
    let node = Node::start(&node.disk);
    let limits = ReadLimits { bytes: 1, at_least_one: true, memory: usize::MAX };
    let error = node.run(node.store.read(&node.log(0), Offset(1)..Offset(5), limits)).err().unwrap();
    assert!(error.to_string().ends_with(&format!("is damaged at position {size}")), "{error}");
}

#[test]
fn a_stray_name_among_the_checkpoints_loses_nothing() {
    for name in ["9-0-of-0", "18446744073709551615-0-of-2"] {
        let (node, ..) = five_batches();
        node.run(node.produce(1, SMALL, true));
        block_on(node.disk.create(format!("checkpoints/{name}").as_ref())).unwrap();
        let node = Node::start(&node.disk);
        assert_eq!([0, 1].map(|index| node.log(index).end()), [Offset(5), Offset(1)]);
    }
}

#[test]
fn a_checkpoint_that_contradicts_itself_takes_its_log_offline() {
    let contradictions: [fn(&mut SavedLog); 3] = [
        |log| log.segments.push(log.segments[0].clone()),
        |log| log.active().index.note(Offset(9), 1 << 20, NOW),
        |log| log.facts.end = Offset(0),
    ];
    for contradict in contradictions {
        let (Node { disk, .. }, ..) = five_batches();
        let run = Run { number: 1, shard: 0, shards: 1 };
        let (start, mut logs) = block_on(checkpoint::read(&disk, run)).unwrap();
        let mut log = logs.remove(0);
        contradict(&mut log);
        let mut content = Vec::new();
        encode(&(start, log), &mut content);
        block_on(sealed_file::replace(&disk, &run.path(), &content)).unwrap();
        assert!(Node::start(&disk).log(0).damage().unwrap().contains("contradicts itself"));
    }
}

#[test]
fn a_missing_checkpoint_stops_the_start_while_all_records_are_still_in_the_journal() {
    let node = Node::start(&SimDisk::new(1));
    node.run(node.produce(0, SMALL, true));
    assert!(node.disk.files_in("partitions".as_ref()).is_empty());
    block_on(node.disk.remove(&Run { number: 1, shard: 0, shards: 1 }.path())).unwrap();
    assert!(Node::try_start(&node.disk, LIMITS).err().unwrap().to_string().contains("missing"));
}

#[test]
fn inspect_finds_a_checkpointed_batch_whose_offset_has_moved_among_the_later_ones() {
    let (node, size, path) = five_batches();
    node.run(async {
        node.produce(0, SMALL, true).await;
        node.produce(0, SMALL, true).await;
    });
    node.disk.damage(&path, |file| file[4 * size + 7] += 2);
    let found = block_on(inspect(&node.disk, |_| true)).unwrap();
    assert!(found.damage.concat().contains("out of order"), "{:?}", found.damage);
}
