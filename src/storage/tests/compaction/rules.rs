//! One story for each rule of what compaction keeps, and of when it runs.

use super::*;
use crate::wire::{Rules, admit, set_producer};

/// Reads the horizon as Kafka's message format states it: bit 6 of the attributes, and the base timestamp.
fn horizon(batch: &[u8]) -> Option<Timestamp> {
    (i16::from_be_bytes([batch[21], batch[22]]) & 1 << 6 != 0).then(|| header(batch).base_timestamp())
}

#[test]
fn the_last_record_of_each_key_stays_as_it_was_in_every_codec() {
    for (codec, log_append_time) in Codec::ALL.into_iter().zip([false, true].into_iter().cycle()) {
        story(async |node| {
            // The second round removes records that the first has cleaned.
            for keys in [70, 45] {
                for nth in 0..30 {
                    let record = |key| if key % 9 == 0 { delete(key) } else { put(key) };
                    let mut batch = keyed((0..7).map(|each| record((nth * 11 + each * each) % keys)), codec);
                    let rules = Rules { log_append_time, ..Rules::permissive(NOW + HOUR * nth) };
                    admit(&mut batch, &rules, &mut Scratch::new()).unwrap();
                    node.write_at(batch, NOW).await;
                }
                node.seal();
                let before = node.records().await;
                let done = node.compact(NOW).await;
                assert_eq!((done.records, done.partial), (210, false));
                assert_eq!(node.records().await, last_of_each_key(&before));
                assert!(node.consume(0).await.iter().all(|batch| header(batch).codec() == codec));
                assert!(node.strays().is_empty());
            }
        });
    }
}

#[test]
fn the_active_segment_is_neither_cleaned_nor_a_reason_to_remove() {
    story(async |node| {
        node.fill([1, 1, 2]).await;
        node.write([put(2), put(2)]).await;
        node.compact(NOW).await;
        assert_eq!(node.offsets().await, [1, 2, 3, 4]);
    });
}

#[test]
fn a_segment_that_is_not_settled_is_left_alone() {
    let node = Node::start(&SimDisk::new(1));
    node.append(0, keyed([put(1), put(1)], Codec::None), NOW);
    node.store.request_sync(&node.log(0));
    node.seal();
    assert_eq!(node.urgency(&POLICY, NOW), None);
    node.run(node.acknowledged(0, true));
    assert_eq!(node.urgency(&POLICY, NOW), Some(1.0));
}

#[test]
fn a_tombstone_stays_for_its_retention_from_the_first_pass_and_then_goes_from_a_clean_log() {
    let cleaned = NOW + 5 * HOUR;
    let node = story(async |node| {
        node.write([put(1), put(2)]).await;
        node.write([delete(1), put(3)]).await;
        node.seal();
        node.compact(cleaned).await;
        assert_eq!(node.offsets().await, [1, 2, 3]);
        node.fill([3]).await;
        node.compact(cleaned + HOUR / 2).await;
        assert_eq!(node.offsets().await, [1, 2, 4]);
        let horizons: Vec<_> = node.consume(0).await.iter().map(|batch| horizon(batch)).collect();
        assert_eq!(horizons, [None, Some(cleaned + HOUR), None]);
    });
    let node = Node::start(&node.disk.after_power_loss(1));
    node.run(async {
        assert_eq!(node.urgency(&POLICY, Timestamp((cleaned + HOUR).0 - 1)), None);
        assert_eq!(node.urgency(&POLICY, cleaned + HOUR), Some(0.0));
        node.compact(cleaned + HOUR).await;
        assert_eq!(node.offsets().await, [1, 4]);
        assert_eq!(node.urgency(&POLICY, cleaned + 9 * HOUR), None);
    });
}

#[test]
fn a_horizon_that_a_producer_sends_does_not_shorten_a_tombstones_life() {
    story(async |node| {
        let mut batch = keyed([delete(1)], Codec::None);
        batch[22] |= 1 << 6;
        set_producer(&mut batch, ProducerId::NONE, -1, -1);
        node.write_at(batch, NOW).await;
        node.seal();
        for _ in 0..2 {
            node.compact(NOW).await;
            assert_eq!(node.offsets().await, [0]);
        }
        assert_eq!(horizon(&node.consume(0).await[0]), Some(NOW + HOUR));
    });
}

#[test]
fn a_consumer_gets_past_a_gap_at_the_end_of_the_log() {
    story(async |node| {
        node.write([put(1), put(2)]).await;
        node.write([delete(2)]).await;
        node.write([delete(3)]).await;
        node.seal();
        node.compact(NOW).await;
        node.compact(NOW + HOUR).await;
        assert_eq!(node.offsets().await, [0]);
        let last = node.read(0, Offset(2), ReadLimits { bytes: 1, at_least_one: true, memory: 7000 }).await;
        assert_eq!((header(&last).record_count(), header(&last).next_offset()), (0, Offset(4)));
        assert_eq!(node.store.batch_at_time(&node.log(0), Offset(2), Timestamp(0)).await.unwrap(), None);

        node.fill([4]).await;
        node.compact(NOW + HOUR).await;
        assert_eq!(node.consume(0).await.len(), 2, "the empty batch goes once another ends the range");
    });
}

#[test]
fn the_last_batch_of_a_producer_stays_for_as_long_as_it_is_remembered() {
    story(async |node| {
        node.fill([1; 100]).await;
        for sequence in [0, 2] {
            let mut batch = keyed([put(1), put(1)], Codec::Lz4);
            set_producer(&mut batch, ProducerId(9), 3, sequence);
            node.write_at(batch, NOW).await;
        }
        node.fill([1; 100]).await;
        node.compact(NOW).await;
        let batches = node.consume(0).await;
        let kept = header(&batches[0]);
        assert_eq!((batches.len(), kept.record_count(), kept.base_offset()), (2, 0, Offset(102)));
        assert_eq!((kept.producer_id().0, kept.producer_epoch(), kept.base_sequence()), (9, 3, 2));
        assert_eq!(kept.last_offset_delta(), 1);

        node.log(0).forget_producers_quiet_since(NOW);
        node.fill([2]).await;
        node.compact(NOW).await;
        assert!(node.consume(0).await.iter().all(|batch| !header(batch).has_producer()));
    });
}

#[test]
fn records_without_a_key_go() {
    story(async |node| {
        node.write([(None, Some(SMALL)), put(1), (None, None)]).await;
        node.write([(None, Some(SMALL))]).await;
        node.seal();
        node.compact(NOW).await;
        assert_eq!(node.offsets().await, [1]);
    });
}

#[test]
fn a_pass_is_due_once_the_dirty_share_exceeds_the_ratio() {
    let node = story(async |node| {
        node.fill(0..100).await;
        assert_eq!(node.urgency(&POLICY, NOW), Some(1.0));
        node.compact(NOW).await;
        node.fill(100..150).await;
        node.store.checkpoint().await.unwrap();
    });
    let node = Node::start(&node.disk);
    assert_eq!(node.urgency(&POLICY, NOW), None);
    let ratio = node.urgency(&Compaction { min_dirty_ratio: 0.3, ..POLICY }, NOW).unwrap();
    assert!((0.32..0.35).contains(&ratio), "{ratio}");
}

#[test]
fn records_younger_than_the_minimum_lag_stay() {
    story(async |node| {
        let (log, policy) = (node.log(0), Compaction { min_lag: HOUR, ..POLICY });
        for time in [NOW, NOW + HOUR] {
            node.write_at(keyed([put(1), put(1)], Codec::None), time).await;
            node.seal();
        }
        assert_eq!(node.urgency(&policy, NOW + HOUR / 2), None);
        for (hours, left) in [(0, &[0, 1, 2, 3][..]), (1, &[1, 2, 3]), (2, &[3])] {
            node.store.compact(&log, &policy, PLENTY, NOW + hours * HOUR).await.unwrap();
            assert_eq!(node.offsets().await, left);
        }
    });
}

#[test]
fn the_maximum_lag_rolls_a_quiet_segment_and_overrides_the_ratio() {
    story(async |node| {
        let (log, policy) = (node.log(0), Compaction { max_lag: Some(HOUR), ..POLICY });
        node.fill(0..50).await;
        node.compact(NOW).await;
        for (key, sealed) in [(0, false), (1, true)] {
            node.write([put(key)]).await;
            if sealed {
                node.seal();
            }
            assert_eq!(node.urgency(&policy, NOW + HOUR), None);
            assert!(node.urgency(&policy, NOW + 2 * HOUR) >= Some(1.0));
            node.store.compact(&log, &policy, PLENTY, NOW + 2 * HOUR).await.unwrap();
            assert_eq!(node.offsets().await[0], i64::from(key) + 1);
            assert_eq!(node.urgency(&policy, NOW + 9 * HOUR), None);
        }
    });
}

#[test]
fn untouched_batches_are_copied_and_untouched_segments_stay() {
    story(async |node| {
        node.fill(100..175).await;
        let full = node.sealed();
        assert_eq!(node.compact(NOW).await.bytes_written, 0);

        // No encoder's default makes these bytes, so a batch that was built again would differ.
        let mut batch = keyed((10..40).map(|key| (Some(key), Some(300))), Codec::None);
        let stored_blocks = Rules { codec: Some(Codec::Gzip), level: Some(0), ..Rules::permissive(NOW) };
        admit(&mut batch, &stored_blocks, &mut Scratch::new()).unwrap();
        let untouched = node.append(0, batch, NOW);
        let mut batch = keyed([put(1), put(1)], Codec::None);
        stamp(&mut batch, node.log(0).end(), LeaderEpoch(1));
        node.store
            .append(&node.log(0), Append { batch, rolling: Rolling { bytes: 20_000, ..ROLLING }, now: NOW });
        node.seal();
        assert!(node.compact(NOW).await.bytes_written > untouched.len() as u64);
        assert_eq!((node.sealed().len(), node.sealed()[0]), (2, full[0]));
        assert!(node.consume(0).await.contains(&untouched));
    });
}

#[test]
fn small_segments_are_merged_up_to_the_segment_size() {
    story(async |node| {
        for nth in 0..12 {
            node.fill(nth * 15..nth * 15 + 15).await;
        }
        let (before, small) = (node.records().await, node.sealed()[0].1);
        node.compact(NOW).await;
        let counts: Vec<_> = node.sealed().iter().map(|(_, size)| (size + small / 2) / small).collect();
        assert_eq!((counts, node.records().await), (vec![5, 5, 2], before));

        let merged = node.sealed();
        node.fill([999]).await;
        node.compact(NOW).await;
        assert_eq!(node.sealed()[..3], merged, "a segment is not copied for the sake of a tiny one");
    });
}

#[test]
fn with_deletion_too_merging_does_not_hold_old_records_back() {
    story(async |node| {
        let (log, policy) = (node.log(0), Compaction { also_deletes: true, ..POLICY });
        for (key, hours) in [(1, 0), (2, 0), (3, 5), (3, 5)] {
            let (mut builder, time) = (BatchBuilder::new(), NOW + hours * HOUR);
            builder.push(time, Some(&[key]), Some(b"value"), &[]);
            node.write_at(builder.finish(Codec::None, None, &mut Scratch::new()).unwrap(), time).await;
            node.seal();
        }
        node.store.compact(&log, &policy, PLENTY, NOW + 5 * HOUR).await.unwrap();
        assert_eq!((node.sealed().len(), node.offsets().await), (2, vec![0, 1, 3]));
        assert!(node.store.expire(&log, Retention { age: Some(HOUR), bytes: None }, NOW + 5 * HOUR));
        node.store.checkpoint().await.unwrap();
        assert_eq!((node.sealed().len(), node.offsets().await), (1, vec![3]));
        assert!(node.strays().is_empty());
    });
}

#[test]
fn more_keys_than_fit_are_cleaned_in_several_passes_even_inside_one_batch() {
    story(async |node| {
        let record = |nth: u32| if nth % 50 == 7 { delete(nth % 150) } else { (Some(nth % 150), Some(1)) };
        let before = records_of(&node.write((0..400).map(record)).await);
        node.seal();
        let (mut passes, mut records) = (0, 0);
        while node.urgency(&POLICY, NOW).is_some() {
            let done = node.store.compact(&node.log(0), &POLICY, 2000, NOW).await.unwrap();
            (passes, records) = (passes + 1, records + done.records);
            assert!(done.records > 0 && done.memory <= 2000, "{done:?}");
            assert_eq!(done.partial, records < 400);
            assert_eq!(horizon(&node.consume(0).await[0]).is_some(), !done.partial);
        }
        assert!(passes > 5);
        assert_eq!(node.records().await, last_of_each_key(&before));
    });
}

#[test]
fn memory_follows_the_keys_and_fills_the_budget_before_it_runs_out() {
    for (keys, budget) in [(100, 128 << 20), (20_000, 300_000)] {
        story(async |node| {
            node.write((0..20_000).map(|nth| (Some(nth % keys), Some(0)))).await;
            node.seal();
            let done = node.store.compact(&node.log(0), &POLICY, budget, NOW).await.unwrap();
            assert!(done.memory <= budget.min(keys as usize * 150), "{done:?}");
            assert!(done.records >= 20_000.min(budget as u64 / 32), "{done:?}");
        });
    }
}

#[test]
fn dirty_records_that_all_go_are_read_once() {
    story(async |node| {
        let before = node.fill((0..1000).map(|nth| nth % 10)).await;
        let size = node.log(0).size();
        let done = node.compact(NOW).await;
        assert!(done.bytes_read < size + size / 10, "{done:?} of {size}");
        assert_eq!((node.sealed().len(), node.records().await), (1, last_of_each_key(&before)));
    });
}

#[test]
fn compressed_and_huge_batches_are_worked_on_off_the_shard() {
    let offloads = |size, codec| {
        let node = story(async |node| {
            node.write_at(keyed([(Some(1), Some(size)), (Some(2), Some(size)), put(1)], codec), NOW).await;
            node.seal();
            node.compact(NOW).await;
            assert_eq!(node.offsets().await, [1, 2]);
        });
        node.disk.offloads()
    };
    let on_shard = offloads(SMALL, Codec::None);
    assert_eq!(offloads(2 << 20, Codec::Zstd), on_shard + 2);
    assert!(offloads(200_000, Codec::None) > offloads(100_000, Codec::None));
}
