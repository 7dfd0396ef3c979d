//! Transactions through librdkafka, which speaks the old protocol, and through `bench`, which speaks the second.

use kafka_protocol::messages::OffsetFetchRequest;
use kafka_protocol::messages::offset_fetch_request::OffsetFetchRequestTopic;
use rdkafka::Offset;
use rdkafka::consumer::Consumer;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{BaseRecord, DefaultProducerContext, Producer as _, ThreadedProducer};
use serde_json::json;

use crate::commands::{json_of, ok};
use crate::harness::librdkafka::{committed, config, consume, consumer, positions, value};
use crate::harness::requests::{name, text};
use crate::harness::{Broker, DEADLINE, ErrorCode, wait_for, wait_until};

type Producer = ThreadedProducer<DefaultProducerContext>;

/// Topic `t` has two partitions, one on each shard.
fn broker() -> Broker {
    let broker = Broker::with(&["offsets.topic.num.partitions=2", "transaction.state.log.num.partitions=2"]);
    broker.connect().create_topic("t", 2, &[]);
    broker
}

pub fn producer(broker: &Broker, id: &str, settings: &[&str]) -> Producer {
    let producer: Producer = config(broker, settings).set("transactional.id", id).create().unwrap();
    producer.init_transactions(DEADLINE).unwrap();
    producer
}

/// Begins a transaction, and writes the value to both partitions.
pub fn begin(producer: &Producer, value: &str) {
    producer.begin_transaction().unwrap();
    for partition in 0..2 {
        producer.send(BaseRecord::<(), _>::to("t").partition(partition).payload(value)).unwrap();
    }
    producer.flush(DEADLINE).unwrap();
}

pub fn commit(producer: &Producer, value: &str) {
    begin(producer, value);
    producer.commit_transaction(DEADLINE).unwrap();
}

/// Each partition shows a reader of committed records these values first.
#[track_caller]
pub fn assert_committed(broker: &Broker, values: &[&str]) {
    let read = consume(broker, "t", 2, 2 * values.len());
    assert_eq!(read.iter().map(value).collect::<Vec<_>>(), values.repeat(2));
}

#[track_caller]
fn assert_fenced(producer: &Producer) {
    let Err(KafkaError::Transaction(error)) = producer.commit_transaction(DEADLINE) else {
        panic!("it committed")
    };
    assert_eq!(error.code(), RDKafkaErrorCode::Fenced);
}

#[test]
fn only_committed_records_are_read_also_after_a_kill() {
    let mut broker = broker();
    let producer = producer(&broker, "app", &[]);
    commit(&producer, "first");
    begin(&producer, "aborted");
    producer.abort_transaction(DEADLINE).unwrap();
    begin(&producer, "spans the kill");
    broker.kill_and_restart();
    assert_eq!(ok(&broker, "consume t -p 0"), "first\n");
    assert_eq!(ok(&broker, "consume t -p 0 --isolation uncommitted"), "first\naborted\nspans the kill\n");
    producer.commit_transaction(DEADLINE).unwrap();
    // The markers may not have been written yet.
    broker.kill_and_restart();
    assert_committed(&broker, &["first", "spans the kill"]);
}

#[test]
fn a_new_producer_aborts_and_fences_its_predecessor() {
    let broker = broker();
    let old = producer(&broker, "app", &[]);
    begin(&old, "zombie");
    commit(&producer(&broker, "app", &[]), "successor");
    assert_fenced(&old);
    assert_committed(&broker, &["successor"]);
}

#[test]
fn a_transaction_times_out_though_nobody_asks_after_a_restart() {
    let mut broker = broker();
    let slow = producer(&broker, "slow", &["transaction.timeout.ms=5000"]);
    begin(&slow, "late");
    commit(&producer(&broker, "quick", &[]), "held back");
    broker.kill_and_restart();
    assert_committed(&broker, &["held back"]);
    assert_fenced(&slow);
}

#[test]
fn offsets_move_with_the_output() {
    let mut broker = broker();
    let group = consumer(&broker, "g").group_metadata().unwrap();
    for (offset, commits) in [(5, true), (9, false)] {
        // A new one each time: once all brokers have been down, librdkafka never finds a group's coordinator again.
        let producer = producer(&broker, "app", &[]);
        begin(&producer, "output");
        let offsets = positions("t", [(0, Offset::Offset(offset))]);
        producer.send_offsets_to_transaction(&offsets, &group, DEADLINE).unwrap();
        broker.kill_and_restart();
        let asked = OffsetFetchRequestTopic::default().with_name(name("t")).with_partition_indexes(vec![0]);
        let request =
            OffsetFetchRequest::default().with_group_id(text("g").into()).with_topics(Some(vec![asked]));
        let (request, mut connection) = (request.with_require_stable(true), broker.connect());
        let reply = wait_for("the group is loaded", || {
            Some(connection.call(&request)).filter(|it| it.error_code == 0)
        });
        assert_eq!(reply.topics[0].partitions[0].error_code, ErrorCode::UnstableOffsetCommit.code());
        if commits { producer.commit_transaction(DEADLINE) } else { producer.abort_transaction(DEADLINE) }
            .unwrap();
        assert_eq!(committed(&broker, "g", "t"), Offset::Offset(5));
    }
}

#[test]
fn a_transaction_ends_though_one_of_its_topics_is_deleted() {
    let broker = broker();
    broker.connect().create_topic("doomed", 1, &[]);
    let producer = producer(&broker, "app", &[]);
    begin(&producer, "first");
    producer.send(BaseRecord::<(), _>::to("doomed").payload("gone")).unwrap();
    producer.flush(DEADLINE).unwrap();
    broker.connect().delete_topic("doomed");
    producer.commit_transaction(DEADLINE).unwrap();
    commit(&producer, "second");
    assert_committed(&broker, &["first", "second"]);
}

#[test]
fn the_command_shows_which_transaction_holds_a_partition_back() {
    let broker = broker();
    let [older, newer, _idle] = ["older", "newer", "idle"].map(|id| producer(&broker, id, &[]));
    begin(&older, "a");
    begin(&newer, "b");
    let each = |words: &str, pointer: &str| -> Vec<_> {
        json_of(&broker, words)
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it.pointer(pointer).unwrap().clone())
            .collect()
    };
    assert_eq!(each("transaction list", "/id"), ["newer", "older"]);
    assert_eq!(each("transaction list --all", "/state"), ["Empty", "Ongoing", "Ongoing"]);
    assert_eq!(each("transaction blockers", "/transaction/id"), ["older"; 2]);
    let described = json_of(&broker, "transaction describe newer");
    assert_eq!(described["partitions"], json!({ "t": [0, 1] }));
    assert_eq!(
        (&described["open"][0]["first_offset"], &described["open"][0]["holds_back"]),
        (&json!(1), &json!(false))
    );

    older.commit_transaction(DEADLINE).unwrap();
    wait_until("the markers are written", || each("transaction blockers t", "/first_offset") == [1, 1]);
    assert!(ok(&broker, "transaction blockers").contains("newer"));
    assert!(ok(&broker, "transaction describe newer").contains("yes"));
}

#[test]
fn transactions_of_the_second_protocol_follow_each_other_at_once() {
    let broker = broker();
    let report = json_of(&broker, "bench transactions --topic t --partitions 2 --connections 4 --count 100");
    assert_eq!(report["records"], 100);
    assert_eq!(ok(&broker, "consume t").lines().count(), 100 * 2 * 10);
    assert_eq!(json_of(&broker, "transaction blockers"), json!([]));
}
