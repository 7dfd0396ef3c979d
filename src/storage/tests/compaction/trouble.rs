//! What happens around a pass: damage, a full disk, deletion, trimming, readers, and a caller that goes away.

use std::cell::{Cell, RefCell};

use futures_util::future::join;

use super::*;
use crate::runtime::yield_now;
use crate::wire::batch::HEADER_LEN;
use crate::wire::fuzz::reseal;

/// Several segments, of which each loses some records.
async fn half_stale(node: &Node) -> Vec<Stored> {
    let records = node.fill((0..300).map(|nth| if nth % 2 == 0 { nth } else { 1 })).await;
    node.store.checkpoint().await.unwrap();
    records
}

/// Tells a story for ever more turns into a pass, until the story says that the pass had ended by then.
fn at_every_moment(tell: impl AsyncFn(&Node, Vec<Stored>, usize) -> bool) {
    let disk = story(async |node| drop(half_stale(node).await)).disk;
    let before = block_on(Node::start(&disk).records());
    for turns in (0..).step_by(13) {
        let node = Node::start(&disk.after_power_loss(turns as u64));
        if !node.run(tell(&node, before.clone(), turns)) {
            return assert!(turns > 200, "the pass is too short to mean much");
        }
    }
}

/// Does `meddle` after this many turns of a pass. Returns what the pass did, if it had not ended by then.
async fn during_a_pass(node: &Node, turns: usize, meddle: impl AsyncFnOnce()) -> Option<Compacted> {
    let mut pass = pin!(node.compact(NOW));
    match select(&mut pass, pin!(wait(turns))).await {
        Either::Left(_) => None,
        Either::Right(_) => Some(join(pass, meddle()).await.0),
    }
}

async fn wait(turns: usize) {
    for _ in 0..turns {
        yield_now().await;
    }
}

#[test]
fn a_topic_deleted_during_a_pass_leaves_no_files() {
    at_every_moment(async |node, _, turns| {
        let done = during_a_pass(node, turns.max(1), async || node.store.remove(partition(0))).await;
        wait(200).await;
        assert_eq!(node.disk.files_in("partitions".as_ref()).is_empty(), done.is_some());
        assert_eq!(node.store.files.unsynced_bytes.get(), 0);
        done.is_some()
    });
}

#[test]
fn a_log_trimmed_during_a_pass_keeps_its_rest_and_no_other_files() {
    let cut_short = Cell::new(false);
    at_every_moment(async |node, before, turns| {
        let trim = async || {
            node.store.trim(&node.log(0), Offset(170));
            node.store.checkpoint().await.unwrap();
        };
        let Some(done) = during_a_pass(node, turns, trim).await else { return false };
        cut_short.update(|seen| seen || done.partial);
        assert!(node.strays().is_empty());
        node.compact(NOW).await;
        assert_eq!(node.records().await, last_of_each_key(&before[170..]));
        true
    });
    assert!(cut_short.get());
}

#[test]
fn a_pass_that_is_dropped_stops_and_tidies_up() {
    let stopped = Cell::new(0);
    at_every_moment(async |node, before, turns| {
        let dropped = matches!(select(pin!(node.compact(NOW)), pin!(wait(turns))).await, Either::Right(_));
        // Passes take turns, so the dropped one is over when this one is.
        node.store.compact(&node.log(1), &POLICY, PLENTY, NOW).await.unwrap();
        assert!(node.strays().is_empty());
        assert_eq!(node.store.files.unsynced_bytes.get(), 0);
        stopped.update(|count| count + u32::from(node.log(0).state.borrow().facts.first_dirty < Offset(300)));
        node.compact(NOW).await;
        assert_eq!(node.records().await, last_of_each_key(&before));
        dropped
    });
    assert!(stopped.get() > 10);
}

#[test]
fn a_read_that_loses_its_segment_goes_on_in_the_new_one() {
    for seed in 0..4 {
        let node = Node::start(&SimDisk::new(seed));
        node.run(async {
            let (before, log) = (half_stale(&node).await, node.log(0));
            let reader = async |offset: usize| loop {
                let (from, record) = (Offset(offset as i64), &before[offset]);
                let limits = ReadLimits { bytes: 1000, at_least_one: true, memory: offset * 10 };
                assert!(records_of(&node.read(0, from, limits).await).contains(record));
                assert!(node.store.readable(&log, from..log.watermark()).await.unwrap() > 0);
                let found = node.store.batch_at_time(&log, from, record.timestamp).await.unwrap();
                assert!(records_of(&found.unwrap()).contains(record));
            };
            let readers = futures_util::future::join_all((0..300).step_by(30).map(reader));
            select(pin!(node.compact(NOW)), readers).await;
        });
    }
}

#[test]
fn a_full_disk_ends_the_pass_and_leaves_no_files() {
    story(async |node| {
        let (before, log, names) = (half_stale(node).await, node.log(0), node.sealed());
        let watched = log.clone();
        node.disk.observe(Some(Box::new(move |disk| {
            let draft = watched.state.borrow().cleaning.draft.as_ref().map(|draft| draft.path());
            let files = disk.files_in(&partition_folder(partition(0)));
            if draft.is_some_and(|draft| files.contains(&draft) && !disk.content(&draft).is_empty()) {
                disk.set_free_bytes(LIMITS.reserve / 2);
            }
        })));
        let error = node.store.compact(&log, &POLICY, PLENTY, NOW).await.unwrap_err();
        node.disk.observe(None);
        assert_eq!(error.kind(), io::ErrorKind::StorageFull);
        assert_eq!((node.sealed(), node.strays(), node.store.files.unsynced_bytes.get()), (names, vec![], 0));
        assert_eq!(node.records().await, before);

        node.disk.set_free_bytes(u64::MAX);
        assert_eq!((node.urgency(&POLICY, NOW), node.urgency(&POLICY, NOW + HOUR)), (None, Some(1.0)));
        node.compact(NOW + HOUR).await;
        assert_eq!(node.records().await, last_of_each_key(&before));
    });
}

#[test]
fn a_damaged_batch_stops_the_cleaning_of_its_log_and_loses_nothing() {
    // In the offset, which the CRC leaves out, in the length, in the magic, and in a record.
    for (at, was_clean) in [(7, false), (9, false), (10, true), (16, true), (100, false), (100, true)] {
        story(async |node| {
            let log = node.log(0);
            node.fill(0..75).await;
            if was_clean {
                node.compact(NOW).await;
            }
            half_stale(node).await;
            let (path, position) = (node.sealed()[0].0.log(log.id), node.consume(0).await[0].len());
            node.disk.damage(&path, |bytes| bytes[position + at] ^= 4);
            let (names, damaged) = (node.sealed(), node.disk.content(&path));

            let error = node.store.compact(&log, &POLICY, PLENTY, NOW).await.unwrap_err();
            assert_eq!(error.to_string(), format!("{path:?} is damaged at position {position}"));
            assert_eq!((node.sealed(), node.strays(), node.disk.content(&path)), (names, vec![], damaged));
            assert_eq!(node.urgency(&POLICY, NOW + HOUR), None);
            node.store.trim(&log, Offset(75));
            assert_eq!(node.urgency(&POLICY, NOW + HOUR), Some(1.0));
        });
    }
}

#[test]
fn a_record_whose_offset_lies_outside_its_batch_stops_the_cleaning() {
    story(async |node| {
        half_stale(node).await;
        let (path, size) = (node.sealed()[0].0.log(partition(0)), node.consume(0).await[0].len());
        node.disk.damage(&path, |bytes| {
            // After the record's length, its attributes and its time.
            let delta_at = HEADER_LEN + 3 + usize::from(bytes[HEADER_LEN] >> 7);
            assert_eq!(std::mem::replace(&mut bytes[delta_at], 120), 0);
            reseal(&mut bytes[..size]);
        });
        let error = node.store.compact(&node.log(0), &POLICY, PLENTY, NOW).await.unwrap_err();
        assert_eq!(error.to_string(), format!("{path:?} is damaged at position 0"));
    });
}

#[test]
fn a_damaged_length_is_not_followed_far() {
    let mut node = Node::start(&SimDisk::new(1));
    node.rolling.bytes = 1 << 20;
    node.run(async {
        node.fill(0..700).await;
        node.store.checkpoint().await.unwrap();
        let path = node.sealed()[0].0.log(partition(0));
        node.disk.damage(&path, |bytes| bytes[9] ^= 1);
        let error = node.store.compact(&node.log(0), &POLICY, PLENTY, NOW).await.unwrap_err();
        assert!(error.to_string().ends_with("at position 0"), "{error}");
        assert_eq!(node.disk.offloads(), 1, "the buffer was made, and did not grow");
    });
}

#[test]
fn a_pass_counts_its_writes_and_keeps_them_below_the_unsynced_cap() {
    let limits = Limits { writeback: 1 << 20, unsynced: 24_000, ..LIMITS };
    let mut node = Node::try_start(&SimDisk::new(1), limits).unwrap();
    node.rolling.bytes = 1 << 20;
    node.run(async {
        node.fill([0].into_iter().chain(0..500)).await;
        node.store.checkpoint().await.unwrap();
        let (most, log) = (Cell::new(0), node.log(0));
        let watch = async {
            loop {
                most.update(|most| most.max(node.store.files.unsynced_bytes.get()));
                yield_now().await;
            }
        };
        select(pin!(node.compact(NOW)), pin!(watch)).await;
        assert!(log.size() > 2 * limits.unsynced && node.sealed()[0].0.revision > 0);
        assert!((1..limits.unsynced / 2).contains(&most.get()), "{most:?}");
    });
}

#[test]
fn no_revision_is_used_again_after_a_failed_pass_or_a_crash() {
    let mut disk = story(async |node| drop(half_stale(node).await)).disk;
    let mut used = Vec::new();
    for life in 0..3 {
        let (node, seen) = (Node::start(&disk), Rc::new(RefCell::new(BTreeSet::new())));
        node.run(async {
            for _ in 0..2 {
                let noted = seen.clone();
                disk.observe(Some(Box::new(move |disk| {
                    let files = disk.files_in(&partition_folder(partition(0)));
                    noted
                        .borrow_mut()
                        .extend(files.iter().map(|path| name_of(path)).filter(|name| name.revision > 0));
                })));
                let has_draft = async {
                    while seen.borrow().is_empty() {
                        yield_now().await;
                    }
                };
                select(pin!(node.compact(NOW)), pin!(has_draft)).await;
                node.store.compact(&node.log(1), &POLICY, PLENTY, NOW).await.unwrap();
                used.extend(seen.take());
            }
        });
        disk = disk.after_power_loss(life);
    }
    assert_eq!((used.len(), BTreeSet::from_iter(&used).len()), (6, 6), "{used:?}");
}
