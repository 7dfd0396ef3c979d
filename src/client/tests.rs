use std::time::Duration;

use futures_util::future::join_all;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;

use super::fake_broker::FakeCluster;
use super::*;
use crate::types::{ErrorCode, Offset, Timestamp, TopicId};
use crate::wire::{BatchBuilder, Codec, Scratch, checksum};

const PATIENT: Duration = Duration::from_secs(60);
const IMPATIENT: Duration = Duration::from_millis(500);

async fn producer(cluster: &FakeCluster, timeout: Duration) -> Producer {
    let (client, topic) = cluster.connect(timeout).await;
    Producer::new(&client, topic, Acks::All, Codec::None).await.unwrap()
}

async fn consumer(cluster: &FakeCluster) -> Consumer {
    let (client, topic) = cluster.connect(PATIENT).await;
    Consumer::new(&client, topic)
}

fn to(partition: i32, value: &[u8]) -> Outgoing<'_> {
    Outgoing { partition: Some(partition), value: Some(value), ..Outgoing::default() }
}

/// A batch with a record at each of `deltas`.
fn batch(deltas: impl IntoIterator<Item = i32>) -> Vec<u8> {
    let mut builder = BatchBuilder::new();
    for delta in deltas {
        builder.push_at(delta, Timestamp(0), None, Some(&[b'x'; 150]), std::iter::empty());
    }
    builder.finish(Codec::None, None, &mut Scratch::new()).unwrap().to_vec()
}

fn offsets_in(fetched: &Fetched) -> Vec<i64> {
    let mut offsets = Vec::new();
    let note = |record: crate::wire::Record<'_>| {
        offsets.push(record.offset.0);
        Ok::<_, Error>(())
    };
    fetched.try_for_each(&mut Scratch::new(), note).unwrap();
    offsets
}

#[tokio::test]
async fn retries_neither_lose_nor_repeat_nor_reorder_records() {
    let runs = (0..12).map(|seed| async move {
        let cluster = FakeCluster::start(3).await;
        cluster.state().chaos = Some(fastrand::Rng::with_seed(seed));
        let mut producer = producer(&cluster, PATIENT).await;
        let mut written = vec![Vec::new(); 3];
        for number in 0..36u8 {
            // Each is a batch of its own, so that the windows fill.
            let value = vec![number; 140_000];
            producer.push(to(i32::from(number % 3), &value)).unwrap();
            written[usize::from(number % 3)].push(value);
        }
        producer.flush().await.unwrap();
        assert_eq!(producer.acknowledged(), 36);
        let state = cluster.state();
        assert!(state.logs.iter().map(|log| log.values()).eq(written), "seed {seed}");
        state.duplicates
    });
    assert!(join_all(runs).await.iter().sum::<usize>() > 0, "no reply was ever lost");
}

#[tokio::test]
async fn a_lone_record_leaves_without_a_flush() {
    let cluster = FakeCluster::start(1).await;
    let mut producer = producer(&cluster, PATIENT).await;
    producer.push(to(0, b"hello")).unwrap();
    let stored = async {
        while cluster.state().logs[0].batches.is_empty() {
            tokio::task::yield_now().await;
        }
    };
    tokio::time::timeout(PATIENT, producer.work_until(stored)).await.unwrap().unwrap();
    assert_eq!(cluster.state().logs[0].values(), [b"hello"]);
}

#[tokio::test]
async fn records_without_keys_fill_one_batch_for_each_partition_in_turn() {
    let cluster = FakeCluster::start(4).await;
    let mut producer = producer(&cluster, PATIENT).await;
    for _ in 0..1000 {
        producer.push(Outgoing { value: Some(&[0; 1000]), ..Outgoing::default() }).unwrap();
    }
    producer.flush().await.unwrap();
    assert!(cluster.state().logs.iter().all(|log| log.batches.len() == 1));
}

#[tokio::test]
async fn a_partition_that_keeps_failing_stops_the_producer_though_others_work() {
    for code in [ErrorCode::InvalidRecord, ErrorCode::NotEnoughReplicas] {
        let cluster = FakeCluster::start(2).await;
        cluster.state().logs[1].refusal = Some(code);
        let mut producer = producer(&cluster, IMPATIENT).await;
        producer.push(to(1, b"refused")).unwrap();
        let error = loop {
            producer.push(to(0, b"taken")).unwrap();
            if let Err(error) = producer.work_until(async {}).await {
                break error;
            }
        };
        assert_eq!(error, Error::refused("partition 1 of topic \"events\"", code));
        assert_eq!(producer.acknowledged() as i64, cluster.state().logs[0].end().0);
    }
}

#[tokio::test]
async fn a_topic_that_is_made_again_is_not_mistaken_for_the_old_one() {
    let cluster = FakeCluster::start(1).await;
    let mut consumer = consumer(&cluster).await;
    consumer.assign(0, Offset(0), None);
    cluster.state().id = TopicId::random();
    cluster.state().logs[0].refusal = Some(ErrorCode::UnknownTopicId);
    assert_eq!(consumer.next().await.err(), Some(Error::TopicDeleted("events".to_owned())));
}

#[tokio::test]
async fn each_record_is_read_once_through_faults_gaps_and_cut_off_batches() {
    let runs = (0..8).map(|seed| async move {
        let (cluster, mut rng) = (FakeCluster::start(3).await, fastrand::Rng::with_seed(seed));
        let mut consumer = consumer(&cluster).await;
        let mut wanted = Vec::new();
        for (index, log) in (0..).zip(&mut cluster.state().logs) {
            let (from, mut offsets) = (rng.i64(0..40), Vec::new());
            for _ in 0..25 {
                let base = log.end() + rng.i64(0..3);
                let deltas: Vec<i32> = (0..9).filter(|&delta| delta == 8 || rng.bool()).collect();
                offsets
                    .extend(deltas.iter().map(|&delta| base.0 + i64::from(delta)).filter(|&at| at >= from));
                log.push(base, &batch(deltas));
            }
            let end = log.end() + rng.i64(-20..=0);
            offsets.retain(|&at| at < end.0);
            consumer.assign(index, Offset(from), Some(end));
            wanted.push(offsets);
        }
        cluster.state().chaos = Some(rng);
        let mut read = vec![Vec::new(); 3];
        while let Some(fetched) = consumer.next().await.unwrap() {
            read[fetched.partition as usize].extend(offsets_in(&fetched));
        }
        assert_eq!(read, wanted, "seed {seed}");
    });
    join_all(runs).await;
}

#[tokio::test]
async fn markers_are_skipped_and_damage_is_reported_after_the_records_before_it() {
    let (mut marker, mut damaged) = (batch([0]), batch([0]));
    marker[22] |= 0x30;
    let crc = checksum(&marker[21..]);
    marker[17..21].copy_from_slice(&crc.to_be_bytes());
    damaged[100] ^= 1;
    let cluster = FakeCluster::start(1).await;
    for (offset, batch) in [(0, batch([0, 1])), (2, marker), (3, batch([0])), (4, damaged)] {
        cluster.state().logs[0].push(Offset(offset), &batch);
    }
    let mut consumer = consumer(&cluster).await;
    consumer.assign(0, Offset(0), None);
    assert_eq!(offsets_in(&consumer.next().await.unwrap().unwrap()), [0, 1, 3]);
    let error = consumer.next().await.err().unwrap().to_string();
    assert!(error.ends_with("the checksum at offset 4 does not match"), "{error}");
}

#[tokio::test]
async fn offsets_are_found_while_leaders_move() {
    let cluster = FakeCluster::start(20).await;
    let (client, topic) = cluster.connect(PATIENT).await;
    for (offset, log) in (0..).zip(&mut cluster.state().logs) {
        log.push(Offset(offset), &batch([0]));
        log.leader = 1;
    }
    let ends = client.offsets(&topic, &topic.indexes(), Position::End).await.unwrap();
    assert!(ends.into_iter().eq((0..20).map(|index| (index, Offset(i64::from(index) + 1)))));
    let missing = client.offsets(&topic, &[20], Position::End).await;
    assert!(matches!(missing, Err(Error::NoSuchPartition { index: 20, count: 20, .. })));
}

/// What connecting says to a server that answers with `greeting` and then stays silent.
async fn error_from_server(greeting: &'static [u8], timeout: Duration) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string().parse().unwrap();
    tokio::spawn(async move {
        let (mut stream, _) = listener.accept().await.unwrap();
        stream.write_all(greeting).await.unwrap();
        stream.read_to_end(&mut Vec::new()).await.ok();
    });
    Client::connect(&[address], timeout).await.err().unwrap().to_string()
}

#[tokio::test]
async fn a_server_that_is_no_broker_gives_an_error_and_no_hang() {
    assert!(error_from_server(b"HTTP/1.1 400 Bad Request\r\n", PATIENT).await.contains("the limit is"));
    assert!(error_from_server(b"\0\0\0\x01x", PATIENT).await.contains("malformed"));
    assert!(error_from_server(b"\0\0\0\x04\0\0\0\x07", PATIENT).await.contains("answered request 7"));
    assert!(error_from_server(b"", IMPATIENT).await.contains("no answer in 500ms"));
}

#[test]
fn sequences_wrap_at_two_to_the_31st() {
    assert_eq!(next_sequence(i32::MAX - 1, 1), i32::MAX);
    assert_eq!(next_sequence(i32::MAX - 1, 5), 3);
}
