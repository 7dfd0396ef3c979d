//! Long polls, sessions, and finding offsets.

use kafka_protocol::messages::offset_for_leader_epoch_request::{
    OffsetForLeaderPartition, OffsetForLeaderTopic,
};
use kafka_protocol::messages::{FetchRequest, OffsetForLeaderEpochRequest};
use penstock::types::Timestamp;
use penstock::wire::batches;
use rdkafka::Offset;
use rdkafka::consumer::Consumer;
use rdkafka::producer::BaseRecord;

use crate::harness::librdkafka::{Producer, consumer, positions};
use crate::harness::requests::{batch, fetch, fetched, long_poll, name, outcome};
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

#[test]
fn a_session_leaves_out_idle_partitions_and_starves_none() {
    let broker = Broker::new();
    let mut connection = broker.connect();
    connection.create_topic("t", 4, &[]);
    let session =
        connection.call(&fetch("t", (0..4).map(|index| (index, 0))).with_session_epoch(0)).session_id;
    let mut epochs = 1..;
    // Has room for one batch, and returns the partitions in the reply, and whether each has records.
    let mut poll = |moved: Option<(i32, i64)>| {
        let request = fetch("t", moved).with_session_id(session).with_session_epoch(epochs.next().unwrap());
        let reply = connection.call(&request.with_max_bytes(1));
        assert_eq!((reply.error_code, reply.session_id), (0, session));
        let partitions = reply.responses.into_iter().flat_map(|topic| topic.partitions);
        Vec::from_iter(partitions.map(|each| (each.partition_index, !each.records.unwrap().is_empty())))
    };
    assert_eq!(poll(None), []);
    for index in [0, 1, 2, 0, 1, 2] {
        broker.connect().produce("t", index, batch("x")).unwrap();
    }
    assert_eq!(poll(None), [(0, true), (1, false), (2, false)]);
    for (moved, served) in [((0, 1), 1), ((1, 1), 2), ((2, 1), 0)] {
        assert_eq!(poll(Some(moved)), [(served, true)]);
    }
}

#[test]
fn each_start_has_a_leader_epoch_that_ends_where_the_next_begins() {
    let mut broker = Broker::new();
    broker.connect().create_topic("t", 1, &[]);
    let epochs = [(); 3].map(|()| {
        broker.kill_and_restart();
        let mut connection = broker.connect();
        connection.produce("t", 0, batch("x")).unwrap();
        connection.metadata().topics[0].partitions[0].leader_epoch
    });
    assert!(epochs.is_sorted_by(|earlier, later| earlier < later), "{epochs:?}");
    let mut connection = broker.connect();
    let stored = connection.fetch("t", 0, 0).unwrap();
    assert_eq!(Vec::from_iter(batches(&stored).map(|batch| batch.header().leader_epoch().0)), epochs);
    let mut end_of = |epoch, current| {
        let asked =
            OffsetForLeaderPartition::default().with_leader_epoch(epoch).with_current_leader_epoch(current);
        let topic = OffsetForLeaderTopic::default().with_topic(name("t")).with_partitions(vec![asked]);
        let reply = connection.call(&OffsetForLeaderEpochRequest::default().with_topics(vec![topic]));
        let end = &reply.topics[0].partitions[0];
        outcome(end.error_code, end.end_offset)
    };
    assert_eq!(epochs.map(|epoch| end_of(epoch, epochs[2])), [Ok(1), Ok(2), Ok(3)]);
    assert_eq!(end_of(epochs[0], epochs[1]), Err(ErrorCode::FencedLeaderEpoch));
}
