//! Long polls, and finding offsets.

use kafka_protocol::messages::FetchRequest;
use penstock::types::Timestamp;
use penstock::wire::batches;
use rdkafka::Offset;
use rdkafka::consumer::Consumer;
use rdkafka::producer::BaseRecord;

use crate::harness::librdkafka::{Producer, consumer, positions};
use crate::harness::requests::{batch, fetch, fetched, long_poll};
use crate::harness::{Broker, Connection, DEADLINE, ErrorCode};

/// How many batches the next reply holds for each partition.
fn batch_counts(connection: &mut Connection) -> Vec<Result<usize, ErrorCode>> {
    let partitions = fetched(connection.receive::<FetchRequest>().unwrap()).into_iter();
    partitions.map(|records| Ok(batches(&records?).count())).collect()
}

#[test]
fn a_long_poll_wakes_on_an_append_to_either_shard() {
    let broker = Broker::new();
    let (mut writer, mut reader) = (broker.connect(), broker.connect());
    writer.create_topic("t", 2, &[]);
    for (index, expected) in [(0, [Ok(1), Ok(0)]), (1, [Ok(0), Ok(1)])] {
        reader.send(&long_poll("t", [(0, index.into()), (1, 0)])).unwrap();
        writer.metadata();
        assert!(reader.is_silent());
        writer.produce("t", index, batch("x")).unwrap();
        assert_eq!(batch_counts(&mut reader), expected);
    }
}

#[test]
fn min_bytes_counts_all_partitions_together() {
    let broker = Broker::new();
    let (mut writer, mut reader) = (broker.connect(), broker.connect());
    writer.create_topic("t", 2, &[]);
    let request = long_poll("t", [(0, 0), (1, 0)]).with_min_bytes(4 * batch("x").len() as i32);
    reader.send(&request).unwrap();
    for index in [0, 1, 0, 1] {
        assert!(reader.is_silent());
        writer.produce("t", index, batch("x")).unwrap();
    }
    assert_eq!(batch_counts(&mut reader), [Ok(2), Ok(2)]);

    reader.send(&request.with_min_bytes(1_000_000).with_max_wait_ms(20)).unwrap();
    assert_eq!(batch_counts(&mut reader), [Ok(2), Ok(2)], "when time is up, it gets what there is");
}

#[test]
fn an_error_ends_a_long_poll() {
    let broker = Broker::new();
    let (mut admin, mut reader) = (broker.connect(), broker.connect());
    admin.create_topic("t", 2, &[]);
    reader.send(&long_poll("t", [(0, 0), (1, 1)])).unwrap();
    assert_eq!(batch_counts(&mut reader), [Ok(0), Err(ErrorCode::OffsetOutOfRange)]);

    reader.send(&long_poll("t", [(0, 0)])).unwrap();
    admin.delete_topic("t");
    assert_eq!(batch_counts(&mut reader), [Err(ErrorCode::UnknownTopicOrPartition)]);
}

#[test]
fn only_the_first_batch_of_a_reply_may_exceed_max_bytes() {
    let broker = Broker::new();
    let mut connection = broker.connect();
    connection.create_topic("t", 3, &[]);
    for index in [1, 1, 2] {
        connection.produce("t", index, batch([0; 1000])).unwrap();
    }
    connection.send(&fetch("t", [(0, 0), (1, 0), (2, 0)]).with_max_bytes(10)).unwrap();
    assert_eq!(batch_counts(&mut connection), [Ok(0), Ok(1), Ok(0)]);
}

#[test]
fn a_time_finds_the_first_record_at_or_after_it() {
    let mut broker = Broker::new();
    let (base, times) = (Timestamp::now().0 - 1000, [10, 30, 20, 50, 40, 45]);
    let producer =
        Producer::new(&broker, &["compression.codec=zstd", "batch.num.messages=3", "linger.ms=1000"]);
    for time in times {
        producer.send(BaseRecord::to("t").payload(&*"x".repeat(1000)).timestamp(base + time));
    }
    producer.flush();
    let check = |broker: &Broker| {
        let consumer = consumer(broker, "reader");
        for time in [0, 10, 11, 20, 31, 45, 50, 51] {
            let found =
                consumer.offsets_for_times(positions("t", [(0, Offset::Offset(base + time))]), DEADLINE);
            let expected = times.iter().position(|&each| each >= time);
            let expected = expected.map_or(Offset::End, |offset| Offset::Offset(offset as i64));
            assert_eq!(found.unwrap().elements()[0].offset(), expected, "time {time}");
        }
        assert_eq!(broker.connect().list_offset("t", 0, -3), Ok(3), "the largest timestamp");
    };
    check(&broker);
    broker.kill_and_restart();
    check(&broker);
}
