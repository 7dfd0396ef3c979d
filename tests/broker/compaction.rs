//! A compacted topic ends up with each key's last value, at its first offset.

use std::collections::BTreeMap;

use penstock::types::Timestamp;
use rdkafka::Message;
use rdkafka::producer::BaseRecord;

use crate::harness::librdkafka::{Producer, consume};
use crate::harness::requests::{batch, record};
use crate::harness::{Broker, ErrorCode, wait_until};

const EAGER: &[&str] = &["cleanup.policy=compact", "min.cleanable.dirty.ratio=0", "segment.ms=1"];
const FILLER: &[u8] = b"filler";

/// An offset, a key and a value.
type Entry = (i64, Vec<u8>, Option<Vec<u8>>);

fn with_topic() -> Broker {
    let broker = Broker::with(&["log.cleaner.backoff.ms=20"]);
    broker.connect().create_topic("t", 1, EAGER);
    broker
}

/// Keeps closing the active segment, which is never compacted, until the log holds just `expected`.
#[track_caller]
fn wait_for_log(broker: &Broker, expected: &[Entry]) {
    let mut connection = broker.connect();
    wait_until("the log is compacted", || {
        connection.produce("t", 0, record(Timestamp::now(), Some(FILLER), Some(b""))).unwrap();
        let entries = connection.records("t", 0).into_iter().map(|it| (it.offset, it.key.unwrap(), it.value));
        entries.filter(|(_, key, _)| key != FILLER).collect::<Vec<_>>() == expected
    });
}

#[test]
fn last_values_stay_and_tombstones_go_in_their_time() {
    let mut broker = with_topic();
    let producer = Producer::new(
        &broker,
        &["enable.idempotence=true", "compression.codec=lz4", "batch.num.messages=50"],
    );
    let (mut rng, mut last) = (fastrand::Rng::with_seed(5), BTreeMap::new());
    for offset in 0..2000 {
        let (key, value) =
            (format!("key {}", rng.u8(..100)), (rng.u8(..5) > 0).then(|| format!("value {offset}")));
        producer.send(BaseRecord { payload: value.as_deref(), ..BaseRecord::to("t").key(&*key) });
        last.insert(key.clone(), (offset, key.into_bytes(), value.map(String::into_bytes)));
    }
    producer.flush();
    let mut expected: Vec<Entry> = last.into_values().collect();
    expected.sort();
    broker.kill_and_restart();
    wait_for_log(&broker, &expected);
    assert!(expected.iter().any(|(_, _, value)| value.is_none()), "tombstones stay for a day");

    broker.kill_and_restart();
    let read = consume(&broker, "t", 1, expected.len());
    let read = read.iter().map(|it| (it.offset(), it.key().unwrap().to_vec(), it.payload().map(Vec::from)));
    assert_eq!(read.take(expected.len()).collect::<Vec<_>>(), expected, "a client reads across the gaps");
}

#[test]
fn a_deleted_key_leaves_no_trace_after_delete_retention_ms() {
    let broker = with_topic();
    let mut connection = broker.connect();
    connection.alter(Some("t"), "delete.retention.ms=50").unwrap();
    for (key, value) in [(b"gone", Some(&b"old"[..])), (b"kept", Some(b"new")), (b"gone", None)] {
        connection.produce("t", 0, record(Timestamp::now(), Some(key), value)).unwrap();
    }
    wait_for_log(&broker, &[(1, b"kept".into(), Some(b"new".into()))]);
}

#[test]
fn a_compacted_topic_refuses_a_record_without_a_key() {
    assert_eq!(with_topic().connect().produce("t", 0, batch("x")), Err(ErrorCode::InvalidRecord));
}
