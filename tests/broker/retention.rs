//! Old records go, their files with them, and nothing brings them back.

use penstock::types::{ProducerId, Timestamp};
use penstock::wire::set_producer;

use crate::harness::requests::{batch, record};
use crate::harness::{Broker, ErrorCode, wait_until};

const OFTEN: &[&str] = &["log.retention.check.interval.ms=20"];

#[test]
fn a_quiet_topic_expires_wholly_and_its_offsets_go_on() {
    let mut broker = Broker::with(OFTEN);
    let mut connection = broker.connect();
    let topic = connection.create_topic("t", 2, &[]);
    let an_hour_ago = Timestamp(Timestamp::now().0 - 3_600_000);
    for _ in 0..3 {
        connection.produce("t", 0, record(an_hour_ago, None, Some(&[0; 200_000]))).unwrap();
    }
    connection.produce("t", 1, batch("young")).unwrap();
    wait_until("the segment is written", || !broker.segments(topic, 0).is_empty());
    let segment = broker.segments(topic, 0).remove(0);

    connection.alter(Some("t"), "retention.ms=1800000").unwrap();
    wait_until("the segment is removed", || !segment.exists());
    assert_eq!(connection.fetch("t", 0, 2), Err(ErrorCode::OffsetOutOfRange));
    broker.kill_and_restart();
    let mut connection = broker.connect();
    assert_eq!(connection.start("t", 0), 3);
    assert_eq!(connection.produce("t", 0, batch("next")), Ok(3));
    assert_eq!(connection.values("t", 1), ["young"]);
}

#[test]
fn a_producer_outlives_its_expired_records_and_a_restart() {
    let mut broker = Broker::with(OFTEN);
    broker.connect().create_topic("t", 1, &["retention.ms=1"]);
    let id = ProducerId(broker.connect().new_producer_id());
    let send = |broker: &Broker, sequence| {
        let mut batch = batch("x");
        set_producer(&mut batch, id, 0, sequence);
        broker.connect().produce("t", 0, batch)
    };
    assert_eq!([0, 1].map(|sequence| send(&broker, sequence)), [Ok(0), Ok(1)]);
    wait_until("the records expire", || broker.connect().start("t", 0) == 2);
    broker.kill_and_restart();
    let outcomes = [1, 5, 2].map(|sequence| send(&broker, sequence));
    assert_eq!(outcomes, [Ok(1), Err(ErrorCode::OutOfOrderSequenceNumber), Ok(2)]);
}

#[test]
fn a_partition_keeps_retention_bytes_and_less_than_a_segment_more() {
    let broker = Broker::with(OFTEN);
    let mut connection = broker.connect();
    let topic = connection.create_topic("t", 1, &["segment.bytes=1048576", "retention.bytes=2500000"]);
    for _ in 0..20 {
        connection.produce("t", 0, batch(vec![0; 500_000])).unwrap();
    }
    wait_until("three segments are left", || {
        connection.start("t", 0) >= 14 && broker.segments(topic, 0).len() <= 3
    });
    assert!(connection.records("t", 0).iter().map(|record| record.offset).eq(14..20));
}

#[test]
fn deleted_records_stay_deleted_after_kill_9() {
    let mut broker = Broker::new();
    broker.connect().create_topic("t", 2, &[]);
    for (index, value) in (0..2).flat_map(|index| ["a", "b", "c"].map(|value| (index, value))) {
        broker.connect().produce("t", index, batch(value)).unwrap();
    }
    assert_eq!(broker.connect().delete_records("t", 0, 4), Err(ErrorCode::OffsetOutOfRange));
    for (index, below, start, left) in [(0, 2, 2, &["c"][..]), (1, -1, 3, &[])] {
        assert_eq!(broker.connect().delete_records("t", index, below), Ok(start));
        broker.kill_and_restart();
        let mut connection = broker.connect();
        assert_eq!(connection.fetch("t", index, start - 1), Err(ErrorCode::OffsetOutOfRange));
        assert_eq!(connection.values("t", index), left);
        assert_eq!(connection.produce("t", index, batch("next")), Ok(3));
    }
}
