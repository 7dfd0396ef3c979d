//! What a producer writes is what a consumer reads.

use penstock::types::{ProducerId, Timestamp};
use penstock::wire::{Codec, set_producer};
use rdkafka::Message;
use rdkafka::message::{Header, Headers, OwnedHeaders};
use rdkafka::producer::BaseRecord;
use rustix::process::Signal;

use crate::harness::librdkafka::{Producer, consume, value};
use crate::harness::requests::{batch, offsets, produce};
use crate::harness::{Broker, ErrorCode, MIB, wait_until};

#[test]
fn records_arrive_in_order_on_every_shard_with_any_acks() {
    let broker = Broker::with(&["num.partitions=4"]);
    for acks in ["0", "1", "all"] {
        let topic = format!("made-on-first-use-{acks}");
        let producer = Producer::new(&broker, &[&format!("acks={acks}"), "batch.num.messages=7"]);
        let sent: Vec<_> =
            (0..4).flat_map(|index| (0..300).map(move |n| (index, n, format!("{index}/{n}")))).collect();
        sent.iter().for_each(|(index, _, value)| producer.send_value(&topic, *index, value));
        producer.flush();
        let read = consume(&broker, &topic, 4, sent.len());
        let read: Vec<_> =
            read.iter().map(|it| (it.partition(), it.offset(), value(it).to_owned())).collect();
        assert_eq!(read, sent, "acks={acks}");
    }
}

#[test]
fn batches_are_stored_in_the_codec_that_they_came_in() {
    let broker = Broker::new();
    let codecs = [
        ("none", Codec::None),
        ("gzip", Codec::Gzip),
        ("snappy", Codec::Snappy),
        ("lz4", Codec::Lz4),
        ("zstd", Codec::Zstd),
    ];
    for (name, codec) in codecs {
        broker.connect().create_topic(name, 1, &[]);
        // librdkafka compresses only what shrinks.
        let sent: Vec<_> = (0..200).map(|n| format!("{n} ").repeat(200)).collect();
        let producer = Producer::new(&broker, &[&format!("compression.codec={name}")]);
        sent.iter().for_each(|value| producer.send_value(name, 0, value));
        producer.flush();
        assert_eq!(consume(&broker, name, 1, sent.len()).iter().map(value).collect::<Vec<_>>(), sent);
        assert!(broker.connect().records(name, 0).iter().all(|record| record.codec == codec), "{name}");
    }
}

#[test]
fn null_and_empty_stay_apart_and_headers_may_repeat() {
    let broker = Broker::new();
    let (kinds, producer) = ([None, Some(""), Some("text")], Producer::new(&broker, &[]));
    let sent: Vec<_> = kinds.into_iter().flat_map(|key| kinds.map(|value| (key, value))).collect();
    for &(key, payload) in &sent {
        let headers = kinds
            .into_iter()
            .fold(OwnedHeaders::new(), |all, value| all.insert(Header { key: "same", value }));
        producer.send(BaseRecord { key, payload, ..BaseRecord::to("t").headers(headers) });
    }
    producer.flush();
    for (message, (key, value)) in consume(&broker, "t", 1, sent.len()).iter().zip(sent) {
        assert_eq!((message.key(), message.payload()), (key.map(str::as_bytes), value.map(str::as_bytes)));
        let headers: Vec<_> =
            message.headers().unwrap().iter().map(|header| (header.key, header.value)).collect();
        assert_eq!(headers, kinds.map(|value| ("same", value.map(str::as_bytes))));
    }
}

#[test]
fn a_topic_keeps_the_producers_time_or_gives_its_own() {
    let broker = Broker::new();
    broker.connect().create_topic("appended", 1, &["message.timestamp.type=LogAppendTime"]);
    let (before, producer) = (Timestamp::now().0, Producer::new(&broker, &[]));
    let created = before - 60_000;
    for topic in ["created", "appended"] {
        producer.send(BaseRecord::to(topic).payload("x").timestamp(created));
    }
    producer.flush();
    let time = |topic| consume(&broker, topic, 1, 1)[0].timestamp();
    assert_eq!(time("created"), rdkafka::Timestamp::CreateTime(created));
    let rdkafka::Timestamp::LogAppendTime(appended) = time("appended") else {
        panic!("the type is not marked")
    };
    assert!((before..=Timestamp::now().0).contains(&appended));
}

#[test]
fn pipelined_produces_keep_their_order_whatever_their_size_and_acks() {
    let broker = Broker::new();
    let (mut connection, mut rng) = (broker.connect(), fastrand::Rng::with_seed(1));
    connection.create_topic("t", 2, &[]);
    for _ in 0..200 {
        let value = vec![0; rng.choice([10, 10, 10, 40_000, 300_000]).unwrap()];
        let acks = rng.choice([1, -1]).unwrap();
        connection.send(&produce("t", acks, [(0, batch(&value)), (1, batch("small"))])).unwrap();
    }
    for offset in 0..200 {
        let reply = connection.receive::<kafka_protocol::messages::ProduceRequest>().unwrap();
        assert_eq!(offsets(&reply), [Ok(offset); 2]);
    }
}

#[test]
fn a_retry_gets_its_first_offset_even_after_a_restart() {
    let mut broker = Broker::new();
    broker.connect().create_topic("t", 1, &[]);
    let id = ProducerId(broker.connect().new_producer_id());
    let send = |broker: &Broker, sequence: i32| {
        let mut batch = batch(sequence.to_string());
        set_producer(&mut batch, id, 0, sequence);
        broker.connect().produce("t", 0, batch)
    };
    let send_the_first_five =
        |broker: &Broker| (0..5).for_each(|n| assert_eq!(send(broker, n), Ok(n.into())));
    send_the_first_five(&broker);
    send_the_first_five(&broker);
    broker.kill_and_restart();
    send_the_first_five(&broker);
    broker.stop(Signal::TERM);
    broker.start();
    send_the_first_five(&broker);
    assert_eq!(send(&broker, 6), Err(ErrorCode::OutOfOrderSequenceNumber));
    assert_eq!(send(&broker, 5), Ok(5));
    assert_eq!(
        send(&broker, 0),
        Err(ErrorCode::DuplicateSequenceNumber),
        "it is no longer among the last five"
    );
    assert_eq!(broker.connect().values("t", 0), ["0", "1", "2", "3", "4", "5"]);
}

#[test]
fn a_topic_that_is_made_again_is_empty() {
    let mut broker = Broker::new();
    let mut connection = broker.connect();
    let old = connection.create_topic("t", 2, &[]);
    connection.produce("t", 0, batch("journaled")).unwrap();
    (0..2).for_each(|_| assert!(connection.produce("t", 1, batch(vec![0; 500_000])).is_ok()));
    wait_until("a segment is written", || !broker.segments(old, 1).is_empty());
    connection.delete_topic("t");
    assert_ne!(connection.create_topic("t", 2, &[]), old);
    assert_eq!((connection.end("t", 0), connection.end("t", 1)), (0, 0));
    assert_eq!(connection.produce("t", 0, batch("new")), Ok(0));

    broker.kill_and_restart();
    assert_eq!(broker.connect().values("t", 0), ["new"]);
    assert_eq!(broker.connect().end("t", 1), 0);
    wait_until("the old files are gone", || {
        broker.segments(old, 0).is_empty() && broker.segments(old, 1).is_empty()
    });
}

#[test]
fn segments_roll_by_size_and_by_age() {
    let mut broker = Broker::new();
    let mut connection = broker.connect();
    let by_size = connection.create_topic("size", 1, &["segment.bytes=1048576"]);
    let sent: Vec<_> = (0..10).map(|n| n.to_string().repeat(300_000)).collect();
    sent.iter().for_each(|value| assert!(connection.produce("size", 0, batch(value)).is_ok()));
    let by_age = connection.create_topic("age", 1, &["segment.ms=1"]);
    for _ in 0..3 {
        connection.produce("age", 0, batch("x")).unwrap();
        let written = Timestamp::now();
        wait_until("the segment is old", || Timestamp::now().0 > written.0 + 1);
    }
    assert!(connection.values("size", 0) == sent);

    broker.stop(Signal::TERM);
    let sizes: Vec<_> =
        broker.segments(by_size, 0).iter().map(|path| path.metadata().unwrap().len()).collect();
    assert!(sizes.len() == 4 && sizes.iter().all(|&size| size <= MIB as u64), "{sizes:?}");
    assert_eq!(broker.segments(by_age, 0).len(), 3);
}
