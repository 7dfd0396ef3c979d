//! One story for each way in which a single node could lose what it acknowledged.

use std::cell::RefCell;
use std::path::{Path, PathBuf};

use futures_util::FutureExt;

use super::*;
use crate::runtime::yield_now;
use crate::storage::layout::{CHECKPOINTS, JOURNAL, SegmentName, discard_marker, partition_folder};
use crate::types::ErrorCode;

fn first_segment(index: i32) -> PathBuf {
    SegmentName::first(Offset(0)).log(partition(index))
}

/// Lets the store's background tasks catch up.
async fn rest() {
    for _ in 0..200 {
        yield_now().await;
    }
}

fn assert_survives_power_loss(disk: &SimDisk, index: i32, expected: &[Vec<u8>]) {
    for seed in 0..20 {
        let found = block_on(Node::start(&disk.after_power_loss(seed)).consume(index));
        assert!(found == expected, "cut {seed} left {} batches of {}", found.len(), expected.len());
    }
}

/// The journal file that holds `bytes`, and where.
fn in_journal(disk: &SimDisk, bytes: &[u8]) -> (PathBuf, usize) {
    let find =
        |path: PathBuf| memchr::memmem::find(&disk.content(&path), bytes).map(|position| (path, position));
    disk.files_in(Path::new(JOURNAL)).into_iter().find_map(find).unwrap()
}

/// Leaves a log whose segment is open, so that its next large append skips the journal.
async fn open_segment(node: &Node, index: i32) -> Vec<u8> {
    let stored = node.produce(index, LARGE, false).await;
    rest().await;
    stored
}

#[test]
fn a_synced_append_waits_for_earlier_unsynced_ones_in_new_segments() {
    let node = Node::start(&SimDisk::new(1));
    let stored = node.run(async {
        let mut stored = Vec::new();
        for _ in 0..5 {
            stored.push(open_segment(&node, 0).await);
        }
        stored.push(node.produce(0, SMALL, true).await);
        stored
    });
    assert_eq!(node.disk.files_in(&partition_folder(partition(0))).len(), 2);
    assert_survives_power_loss(&node.disk, 0, &stored);
}

#[test]
fn large_appends_are_written_once() {
    let node = Node::start(&SimDisk::new(1));
    let large = node.run(open_segment(&node, 0).then(|_| node.produce(0, LARGE, true)));
    assert!(memchr::memmem::find(&node.disk.content(&first_segment(0)), &large).is_some());
    let journals = node.disk.files_in(Path::new(JOURNAL));
    assert!(journals.iter().all(|path| memchr::memmem::find(&node.disk.content(path), &large).is_none()));
}

#[test]
fn padding_leaves_a_segment_when_it_is_sealed_at_a_stop_and_in_recovery() {
    let node = Node::start(&SimDisk::new(1));
    let on_disk = |disk: &SimDisk| {
        let files = disk.files_in(&layout::partition_folder(partition(0)));
        files.iter().flat_map(|path| disk.content(path)).collect::<Vec<_>>()
    };
    let stored = node.run(async {
        let mut stored = Vec::new();
        for _ in 0..6 {
            stored.extend(node.produce(0, LARGE, false).await);
        }
        node.store.flush(&node.log(0)).await.unwrap();
        assert!(on_disk(&node.disk).len() > stored.len(), "nothing was padded");
        node.disk.sync_everything().await.unwrap();
        assert!(on_disk(&Node::start(&node.disk.after_power_loss(0)).disk) == stored);
        node.store.close().await.unwrap();
        stored
    });
    assert!(on_disk(&node.disk) == stored);
}

#[test]
fn readers_see_a_synced_append_only_once_it_is_durable() {
    let node = Node::start(&SimDisk::new(1));
    let log = node.log(0);
    let watched = log.clone();
    node.disk.observe(Some(Box::new(move |disk| {
        assert!(Node::start(&disk.after_power_loss(0)).log(0).end() >= watched.watermark());
    })));
    node.run(futures_util::future::join_all((0..5).map(|_| async {
        for size in [SMALL, LARGE, SMALL] {
            node.produce(0, size, true).await;
        }
    })));
    node.disk.observe(None);
    assert_eq!(log.watermark(), Offset(15));
}

#[test]
fn a_recycled_journal_file_does_not_replay_its_last_use() {
    let node = Node::start(&SimDisk::new(1));
    let lost = node.run(async {
        node.produce(0, SMALL, false).await;
        node.produce(0, SMALL, false).await
    });
    // The first round is torn, so the second is dropped, yet it stays in the file.
    let (path, second) = in_journal(&node.disk, &lost);
    node.disk.damage(&path, |bytes| bytes[10] ^= 1);
    let node = Node::start(&node.disk);
    let kept = node.run(node.produce(0, SMALL, false));
    assert_eq!(in_journal(&node.disk, &lost), (path, second));
    assert_eq!(block_on(Node::start(&node.disk).consume(0)), [kept]);
}

#[test]
fn a_flipped_bit_in_a_synced_entry_takes_only_its_partition_offline() {
    let node = Node::start(&SimDisk::new(1));
    let (hit, spared) = node.run(async {
        let stored = (node.produce(0, SMALL, true).await, node.produce(1, SMALL, true).await);
        rest().await;
        stored
    });
    let (path, position) = in_journal(&node.disk, &hit);
    node.disk.damage(&path, |bytes| bytes[position + 70] ^= 1);
    for _ in 0..2 {
        let node = Node::start(&node.disk);
        let damage = node.log(0).damage().unwrap();
        assert!(damage.starts_with(&format!("{path:?} is damaged at position {position}")), "{damage}");
        assert_eq!(block_on(node.consume(1)), std::slice::from_ref(&spared));
    }
}

#[test]
fn a_flipped_bit_in_a_synced_round_header_is_not_taken_for_a_torn_end() {
    let node = Node::start(&SimDisk::new(1));
    let first =
        node.run(async { (node.produce(0, SMALL, true).await, node.produce(0, SMALL, true).await).0 });
    let (path, _) = in_journal(&node.disk, &first);
    node.disk.damage(&path, |bytes| bytes[50] ^= 1);
    let error = Node::try_start(&node.disk, LIMITS).err().unwrap().to_string();
    assert!(error.ends_with(&format!("at position 0 of {path:?}")), "{error}");
}

#[test]
fn damage_below_a_synced_offset_is_never_cut_silently() {
    let node = Node::start(&SimDisk::new(1));
    let first = node.run(async {
        let first = open_segment(&node, 0).await;
        node.produce(0, LARGE, true).await;
        rest().await;
        first
    });
    let (disk, path) = (&node.disk, first_segment(0));
    disk.damage(&path, |bytes| bytes[first.len() + 100] ^= 1);
    let damaged = disk.content(&path);
    let damage = Node::start(disk).log(0).damage().unwrap();
    assert!(damage.starts_with(&format!("{path:?} is damaged at position {}", first.len())), "{damage}");
    assert_eq!(disk.content(&path), damaged);

    disk.damage(&path, |bytes| bytes[first.len() + 100] ^= 1);
    assert_eq!(block_on(Node::start(disk).consume(0)).len(), 2, "a restored file brings the partition back");
}

#[test]
fn a_discarded_partition_starts_empty_and_reuses_no_offset() {
    let node = Node::start(&SimDisk::new(1));
    node.run(open_segment(&node, 0).then(|_| node.store.checkpoint())).unwrap();
    node.disk.damage(&first_segment(0), |bytes| bytes.truncate(100));
    assert!(Node::start(&node.disk).log(0).damage().unwrap().contains("ends at position 100"));

    block_on(node.disk.create(&discard_marker(partition(0)))).unwrap();
    let node = Node::start(&node.disk);
    assert_eq!((node.log(0).start(), node.log(0).end()), (Offset(1), Offset(1)));
    let stored = node.run(node.produce(0, SMALL, true));
    assert_survives_power_loss(&node.disk, 0, &[stored]);
}

#[test]
fn a_damaged_or_missing_checkpoint_stops_the_start() {
    let node = Node::start(&SimDisk::new(1));
    node.run(open_segment(&node, 0));
    let path = node.disk.files_in(Path::new(CHECKPOINTS)).remove(0);
    node.disk.damage(&path, |bytes| bytes[9] ^= 1);
    assert!(Node::try_start(&node.disk, LIMITS).err().unwrap().to_string().ends_with("is damaged"));
    block_on(node.disk.remove(&path)).unwrap();
    assert!(Node::try_start(&node.disk, LIMITS).err().unwrap().to_string().contains("missing"));
}

#[test]
fn a_failed_sync_is_never_retried_and_nothing_more_is_acknowledged() {
    for size in [SMALL, LARGE] {
        let node = Node::start(&SimDisk::new(1));
        node.run(open_segment(&node, 0));
        node.disk.fail_next_sync();
        let mut producing = pin!(node.produce(0, size, true));
        let Either::Right((failure, _)) = block_on(select(&mut producing, pin!(node.store.run()))) else {
            panic!("a write was acknowledged although its sync failed");
        };
        assert!(failure.cause.contains("the disk failed"));
        assert!(producing.now_or_never().is_none());
    }
}

#[test]
fn a_failed_sync_is_heard_although_the_reader_that_caused_it_has_gone() {
    let node = Node::start(&SimDisk::new(1));
    node.run(open_segment(&node, 9).then(|_| node.store.checkpoint())).unwrap();
    let node = Node::try_start(&node.disk, Limits { open_segments: 1, ..LIMITS }).unwrap();
    let story = async {
        open_segment(&node, 0).await;
        node.disk.fail_next_sync();
        let sync_begins = async {
            while node.disk.is_about_to_fail() {
                yield_now().await;
            }
        };
        select(pin!(node.consume(9)), pin!(sync_begins)).await;
        node.produce(0, LARGE, true).await;
    };
    let failed = matches!(block_on(select(pin!(story), pin!(node.store.run()))), Either::Right(_));
    assert!(failed, "a write was acknowledged although earlier bytes of its file were lost");
}

#[test]
fn retention_leaves_the_files_of_a_damaged_log_alone() {
    let node = Node::start(&SimDisk::new(1));
    node.run(open_segment(&node, 0).then(|_| node.store.checkpoint())).unwrap();
    node.disk.damage(&first_segment(0), |bytes| bytes.truncate(100));
    let node = Node::start(&node.disk);
    assert!(!node.store.expire(&node.log(0), Retention { age: None, bytes: Some(0) }, NOW));
    node.run(node.store.checkpoint()).unwrap();
    assert_eq!(node.disk.content(&first_segment(0)).len(), 100);
}

#[test]
fn a_damaged_log_that_was_only_in_the_journal_keeps_its_whole_entries() {
    let node = Node::start(&SimDisk::new(1));
    let (hit, whole) = node.run(async {
        let stored = (node.produce(0, SMALL, true).await, node.produce(0, SMALL, true).await);
        rest().await;
        stored
    });
    let (path, position) = in_journal(&node.disk, &hit);
    node.disk.damage(&path, |bytes| bytes[position + 70] ^= 1);
    let disk = Node::start(&node.disk).disk.after_power_loss(0);
    let salvaged = disk.files_in(&partition_folder(partition(0)));
    assert_eq!(salvaged.iter().map(|path| disk.content(path)).collect::<Vec<_>>(), [whole]);
}

#[test]
fn replay_does_not_revive_what_retention_removed() {
    let node = Node::start(&SimDisk::new(1));
    let (log, day) = (node.log(0), Duration::from_secs(86_400));
    node.run(async {
        for size in [LARGE, SMALL, LARGE, LARGE, LARGE, SMALL] {
            node.produce(0, size, true).await;
        }
        let retention = Retention { age: Some(day), bytes: None };
        assert!(!node.store.expire(&log, retention, NOW + day));
        assert!(node.store.expire(&log, retention, NOW + 2 * day));
        node.store.checkpoint().await.unwrap();
    });
    assert_eq!(node.disk.files_in(&partition_folder(log.id)), Vec::<PathBuf>::new());
    assert_survives_power_loss(&node.disk, 0, &[]);
    assert_eq!(Node::start(&node.disk.after_power_loss(1)).log(0).end(), Offset(6), "offsets never restart");
}

/// Runs `work` and kills the node as soon as the disk is as `reached` wants it. Says whether that moment came.
fn kill_when(node: &Node, work: impl Future, reached: impl Fn() -> bool) -> bool {
    let watch = async {
        while !reached() {
            yield_now().await;
        }
    };
    matches!(node.run(select(pin!(work), pin!(watch))), Either::Right(_))
}

#[test]
fn recovery_deletes_nothing_on_the_word_of_a_checkpoint_that_is_not_durable() {
    let mut kills = 0;
    for seed in 0..8 {
        let node = Node::start(&SimDisk::new(seed));
        let path = node.store.run.path();
        let old = RefCell::new(None);
        let work = async {
            open_segment(&node, 0).await;
            node.store.checkpoint().await.unwrap();
            old.replace(Some(node.disk.content(&path)));
            node.store.trim(&node.log(0), Offset(1));
            node.store.checkpoint().await
        };
        let renamed = || old.borrow().as_ref().is_some_and(|old| *old != node.disk.content(&path));
        kills += u32::from(kill_when(&node, work, renamed));
        node.disk.observe(Some(Box::new(|disk| {
            (0..8).for_each(|cut| assert_eq!(Node::start(&disk.after_power_loss(cut)).log(0).damage(), None));
        })));
        Node::start(&node.disk);
    }
    assert!(kills > 0, "no node was killed between a checkpoint's rename and its end");
}

#[test]
fn a_journal_file_that_a_killed_node_was_making_is_durable_before_it_is_used() {
    for seed in 0..8 {
        fastrand::seed(seed);
        let node = Node::start(&SimDisk::new(seed));
        let work = node.produce(1, LARGE, false).then(|_| rest());
        assert!(kill_when(&node, work, || node.disk.files_in(Path::new(JOURNAL)).len() == 2));
        let node = Node::start(&node.disk);
        let stored = node.run(node.produce(0, SMALL, true));
        assert_survives_power_loss(&node.disk, 0, &[stored]);
    }
}

#[test]
fn retention_by_size_keeps_at_least_that_many_bytes() {
    let node = Node::start(&SimDisk::new(1));
    let log = node.log(0);
    node.run(async {
        for _ in 0..10 {
            node.produce(0, LARGE, false).await;
        }
        assert!(node.store.expire(&log, Retention { age: None, bytes: Some(10_000) }, NOW));
        node.store.checkpoint().await.unwrap();
    });
    assert_eq!((log.start(), block_on(node.consume(0)).len()), (Offset(6), 4));
}

#[test]
fn a_full_disk_keeps_what_was_acknowledged_and_resumes() {
    let node = Node::start(&SimDisk::new(1));
    let stored = node.run(async {
        let mut stored = vec![open_segment(&node, 0).await];
        node.disk.set_free_bytes(0);
        assert!(node.store.is_full(0, NOW + Duration::from_secs(2)));
        stored.push(node.produce(0, LARGE, true).await);
        assert!(node.store.checkpoint().await.is_err());
        assert!(node.consume(0).await == stored);
        node.disk.set_free_bytes(u64::MAX);
        assert!(!node.store.is_full(0, NOW + Duration::from_secs(2)));
        node.store.checkpoint().await.unwrap();
        stored
    });
    assert_survives_power_loss(&node.disk, 0, &stored);
}

#[test]
fn a_removed_log_leaves_no_files_and_no_memory() {
    let node = Node::start(&SimDisk::new(1));
    node.run(async {
        open_segment(&node, 0).await;
        node.append(0, batch(&[LARGE], NOW, None), NOW);
        node.store.request_sync(&node.log(0));
        let (log, end) = (node.log(0), node.log(0).end());
        node.append(0, batch(&[SMALL], NOW, None), NOW);
        node.store.remove(partition(0));
        node.reached(&log, end, true).await;
        rest().await;
    });
    assert_eq!(node.disk.files_in(Path::new("partitions")), Vec::<PathBuf>::new());
    assert_eq!((node.store.files.tail_memory.get(), node.store.files.unsynced_bytes.get()), (0, 0));
}

#[test]
fn segments_roll_by_age() {
    let node = Node::start(&SimDisk::new(1));
    for minutes in [0, 59, 61, 62] {
        node.append(0, batch(&[SMALL], NOW, None), NOW + Duration::from_secs(60 * minutes));
    }
    node.run(node.store.checkpoint()).unwrap();
    let names = [0, 2].map(|base| SegmentName::first(Offset(base)).log(partition(0)));
    assert_eq!(node.disk.files_in(&partition_folder(partition(0))), names);
}

#[test]
fn producers_are_held_to_their_sequences_and_epochs() {
    let node = Node::start(&SimDisk::new(1));
    let send = |id, epoch, sequence| {
        let batch = batch(&[1, 1], NOW, Some((ProducerId(id), epoch, sequence)));
        let verdict = node.log(0).check_sequence(header(&batch)).map_err(|refusal| refusal.code);
        if verdict == Ok(Sequenced::New) {
            node.append(0, batch, NOW);
        }
        verdict
    };
    let (new, out_of_order) = (Ok(Sequenced::New), Err(ErrorCode::OutOfOrderSequenceNumber));
    assert_eq!(send(1, 0, 4), out_of_order, "a log that never held a record has forgotten nobody");
    (0..6).for_each(|nth| assert_eq!(send(1, 0, 2 * nth), new));
    assert_eq!(send(1, 0, 2), Ok(Sequenced::Duplicate { offset: Offset(2), timestamp: NOW }));
    assert_eq!(send(1, 0, 0), Ok(Sequenced::Forgotten { below: Offset(2) }), "five have their offsets");
    assert_eq!(send(1, 0, 1), out_of_order, "no batch had these bounds");
    assert_eq!(send(1, 0, 14), out_of_order);
    assert_eq!(send(1, 1, 12), out_of_order);
    assert_eq!(send(1, 1, 0), new);
    assert_eq!(send(1, 0, 12), Err(ErrorCode::InvalidProducerEpoch));
    assert_eq!(send(2, 0, i32::MAX), new);
    assert_eq!(send(2, 0, 1), new, "sequences wrap");
    (1..7).for_each(|nth| assert_eq!(send(2, 0, 1 + 2 * nth), new));
    assert_eq!(send(2, 0, i32::MAX), Ok(Sequenced::Forgotten { below: Offset(20) }));
    assert_eq!(send(2, 0, i32::MAX - 2), out_of_order, "this came before its first batch here");
}

#[test]
fn writers_wait_for_a_slow_disk_long_before_the_page_cache_is_full() {
    let plenty = Limits::new(1, 1 << 30, 1 << 40, 1 << 40, 100);
    let mut node = Node::try_start(&SimDisk::new(1), plenty).unwrap();
    node.rolling.bytes = 1 << 30;
    node.disk.hang_writeback(true);
    node.run(async {
        while !node.store.holds_writers_back() {
            assert!(node.log(0).end() < Offset(100));
            node.append(0, batch(&[1 << 20], NOW, None), NOW);
            node.reached(&node.log(0), node.log(0).end(), false).await;
        }
        node.disk.hang_writeback(false);
        node.store.room().await;
    });
}
