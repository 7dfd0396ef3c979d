//! Which writes are synced.
//!
//! `kill -9` cannot tell, since the page cache survives it. Recovery can: the journal records how far it is synced, so
//! a flipped bit is reported as damage in a synced record, and taken for a torn write in any other.

use std::fs;
use std::os::unix::fs::FileExt;
use std::process::Command;

use kafka_protocol::messages::WriteTxnMarkersRequest;
use kafka_protocol::messages::write_txn_markers_request::{WritableTxnMarker, WritableTxnMarkerTopic};

use crate::harness::librdkafka::commit;
use crate::harness::requests::{batch, name, offsets, produce};
use crate::harness::{Broker, ErrorCode, files_below, wait_until};

const MARKER: &str = "the record that is watched";

/// A broker whose one partition holds the marker and then two more records, all written with `acks`.
fn written(broker_settings: &[&str], topic_settings: &[&str], acks: i16) -> Broker {
    let broker = Broker::with(broker_settings);
    let mut connection = broker.connect();
    connection.create_topic("t", 1, topic_settings);
    for value in [MARKER, "second", "third"] {
        offsets(&connection.call(&produce("t", acks, [(0, batch(value))])))[0].unwrap();
    }
    broker
}

/// Damages the marker in a copy of the data directory, and asks a second broker what it makes of that.
fn marker_is_synced_in(broker: &Broker, topic: &str) -> bool {
    let mut copy = Broker::unstarted(&[]);
    assert!(
        Command::new("cp").arg("-R").args([&broker.data_dir, &copy.data_dir]).status().unwrap().success()
    );
    let holds_marker = |path| {
        let mut start = vec![0; 1 << 16];
        let file = fs::File::options().read(true).write(true).open(path).unwrap();
        file.read_at(&mut start, 0).unwrap();
        Some((file, memchr::memmem::find(&start, MARKER.as_bytes())?))
    };
    let (file, position) = files_below(&copy.data_dir.join("journal")).iter().find_map(holds_marker).unwrap();
    file.write_all_at(b"?", position as u64).unwrap();
    copy.start();
    match copy.connect().list_offset(topic, 0, -1) {
        Err(ErrorCode::KafkaStorageError) => true,
        Ok(0) => false,
        other => panic!("the log ends at {other:?}"),
    }
}

fn marker_is_synced(broker: &Broker) -> bool {
    marker_is_synced_in(broker, "t")
}

#[test]
fn acks_all_syncs_and_acks_1_does_not() {
    assert!(marker_is_synced(&written(&[], &[], -1)));
    assert!(!marker_is_synced(&written(&[], &[], 1)));
}

#[test]
fn write_caching_turns_the_sync_off_and_a_topic_has_the_last_word() {
    assert!(!marker_is_synced(&written(&[], &["write.caching=true"], -1)));
    assert!(!marker_is_synced(&written(&["write.caching=true"], &[], -1)));
    assert!(marker_is_synced(&written(&["write.caching=true"], &["write.caching=false"], -1)));
}

#[test]
fn commits_are_synced_unless_the_broker_caches_writes() {
    for (caching, synced) in [("write.caching=false", true), ("write.caching=true", false)] {
        let broker = Broker::with(&["offsets.topic.num.partitions=1", caching]);
        broker.connect().create_topic("t", 1, &[]);
        (0..3).for_each(|offset| commit(&broker, MARKER, "t", offset));
        assert_eq!(marker_is_synced_in(&broker, "__consumer_offsets"), synced, "{caching}");
    }
}

#[test]
fn flush_messages_syncs_at_its_count() {
    assert!(marker_is_synced(&written(&[], &["flush.messages=2"], 1)));
    assert!(!marker_is_synced(&written(&[], &["flush.messages=4"], 1)));
}

#[test]
fn flush_ms_syncs_a_partition_that_has_gone_quiet() {
    let broker = written(&[], &["flush.ms=200"], 1);
    wait_until("the record is synced", || marker_is_synced(&broker));
    assert!(!marker_is_synced(&written(&[], &["flush.ms=3600000"], 1)));
}

#[test]
fn flush_ms_also_follows_the_end_of_a_transaction() {
    let broker = written(&["write.caching=true"], &[], 1);
    let mut connection = broker.connect();
    connection.alter(Some("t"), "flush.ms=200").unwrap();
    let topic = WritableTxnMarkerTopic::default().with_name(name("t")).with_partition_indexes(vec![0]);
    let abort = WritableTxnMarker::default().with_topics(vec![topic]);
    connection.call(&WriteTxnMarkersRequest::default().with_markers(vec![abort]));
    assert_eq!(connection.end("t", 0), 4);
    wait_until("the log is synced", || marker_is_synced(&broker));
}
