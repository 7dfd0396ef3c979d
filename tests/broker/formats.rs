//! A data directory that a released build wrote opens whole. The archives stand for those that users have, so they are
//! never written again.

use std::fs;
use std::net::Ipv4Addr;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use bytes::BytesMut;
use kafka_protocol::messages::alter_client_quotas_request::{EntityData, EntryData, OpData};
use kafka_protocol::messages::{AlterClientQuotasRequest, DescribeClientQuotasRequest};
use penstock::types::{ProducerId, Timestamp};
use penstock::wire::{batches, set_producer};
use rdkafka::Offset;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::producer::Producer as _;
use rustix::process::Signal;
use serde_json::json;

use crate::commands::{column, json_of, ok, run};
use crate::directories::two_directories;
use crate::harness::librdkafka::{config, positions};
use crate::harness::requests::{Spoken, batch, record, text};
use crate::harness::{Broker, DEADLINE, ErrorCode, files_below, wait_for, wait_until};
use crate::starting::assert_refuses_untouched;
use crate::transactions::{assert_committed, begin, commit, producer};

const FORMAT_1: &str = "tests/broker/format-1.tar.gz";
const FORMAT_1_MIRROR: &str = "tests/broker/format-1-mirror.tar.gz";
const PASSWORD: &str = "of the fixture";
const PRODUCER: ProducerId = ProducerId(7);
const GROUPS: [(&str, i64); 2] = [("classic", 2), ("consumer", 3)];

/// Enough for a page of aborts, and for a page of an index.
const ABORTS: usize = 260;
const LONG_RECORDS: i64 = 250;

const SETTINGS: &[&str] = &[
    "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "super.users=User:ANONYMOUS",
    "offsets.topic.num.partitions=2",
    "transaction.state.log.num.partitions=2",
    "group.initial.rebalance.delay.ms=0",
    "log.cleaner.backoff.ms=20",
];

impl Spoken for DescribeClientQuotasRequest {
    const VERSION: i16 = 1;
}

fn tar(flags: &str, archive: &Path, folder: &Path, members: &[&str]) {
    let status = Command::new("tar").arg(flags).arg(archive).arg("-C").arg(folder).args(members).status();
    assert!(status.unwrap().success());
}

fn unpacked() -> Broker {
    let broker = Broker::unstarted(SETTINGS);
    tar("-xzf", FORMAT_1.as_ref(), broker.home.path(), &["--no-same-owner"]);
    broker
}

fn with_two_directories() -> Broker {
    let mut broker = Broker::unstarted(&[SETTINGS, &["log.cleaner.enable=false"]].concat());
    two_directories(&mut broker);
    broker
}

fn long_value(offset: i64) -> String {
    format!("{offset:>17000}")
}

/// The same bytes each time, so that a second one is a retry.
fn idempotent(sequence: i32) -> BytesMut {
    let mut batch = record(Timestamp(1), None, Some(format!("number {sequence}").as_bytes()));
    set_producer(&mut batch, PRODUCER, 0, sequence);
    batch
}

#[test]
fn a_directory_of_the_first_format_opens_whole() {
    let mut broker = unpacked();
    // Another count than the one that wrote it.
    broker.cores = 3;
    broker.more_listeners.push("SASL_PLAINTEXT://127.0.0.1:0".into());
    broker.set("admin.password=not in the fixture");
    broker.start();
    let mut connection = broker.connect();

    let settings = json!({ "retention.ms": "-1", "max.message.bytes": "123456" });
    assert_eq!(json_of(&broker, "topic describe plain")["settings"], settings);
    assert_eq!(connection.values("plain", 0), ["number 1", "number 2", "in the journal"]);
    assert_eq!(connection.produce("plain", 0, idempotent(2)), Ok(2));
    assert_eq!(connection.produce("plain", 0, idempotent(3)), Ok(4));

    let compacted = connection.records("compacted", 0).into_iter().take(2).map(|it| (it.offset, it.value));
    assert_eq!(Vec::from_iter(compacted), [(8, Some(b"8".into())), (9, Some(b"9".into()))]);

    assert_eq!(ok(&broker, "consume t -p 1 --isolation uncommitted"), "committed\naborted\nopen\n");
    commit(&producer(&broker, "app", &[]), "after the upgrade");
    assert_committed(&broker, &["committed", "after the upgrade"]);

    for (protocol, offset) in GROUPS {
        let group = json_of(&broker, &format!("group describe {protocol}"));
        assert_eq!((&group["protocol"], column(&group, "offset")), (&json!(protocol), json!([offset])));
    }

    let quotas = connection.call(&DescribeClientQuotasRequest::default()).entries.unwrap();
    assert_eq!((quotas[0].entity[0].entity_name.as_deref(), quotas[0].values[0].value), (Some("al"), 5e6));
    let password = broker.home.path().join("password");
    fs::write(&password, PASSWORD).unwrap();
    broker.address = broker.addresses()[1];
    let seen = json_of(&broker, &format!("topic list --user=al --password-file={}", password.display()));
    assert_eq!((seen.as_array().unwrap().len(), &seen[0]["name"]), (1, &json!("plain")));
}

#[test]
fn a_mirror_in_two_directories_of_the_first_format_opens_whole() {
    let mut broker = with_two_directories();
    tar("-xzf", FORMAT_1_MIRROR.as_ref(), broker.home.path(), &["--no-same-owner"]);
    broker.cores = 3;
    broker.start();
    let mut connection = broker.connect();

    assert_eq!(ok(&broker, "consume t -p 0"), "before\nafter\n");
    assert_eq!(ok(&broker, "consume t -p 1 --isolation uncommitted").lines().count(), ABORTS + 3);
    for offset in [0, 100, LONG_RECORDS - 1] {
        let fetched = connection.fetch("long", 0, offset).unwrap();
        assert_eq!(batches(&fetched).next().unwrap().header().base_offset().0, offset);
    }
    assert_eq!(connection.values("long", 0), Vec::from_iter((0..LONG_RECORDS).map(long_value)));
    let compacted = connection.records("compacted", 0).into_iter().take(2).map(|it| it.offset);
    assert_eq!(Vec::from_iter(compacted), [8, 9]);

    assert_eq!(connection.produce("long", 0, batch("local")), Err(ErrorCode::PolicyViolation));
    ok(&broker, "mirror promote m --force");
    assert_eq!(connection.produce("long", 0, batch("local")), Ok(LONG_RECORDS));
}

#[test]
fn a_directory_or_metadata_of_a_later_format_is_refused_untouched() {
    let mut broker = unpacked();
    let identity = broker.data_dir.join("penstock.json");
    let written = fs::read_to_string(&identity).unwrap();
    fs::write(&identity, written.replace("\"format\": 1", "\"format\": 2")).unwrap();
    assert_refuses_untouched(&mut broker, "format 2", "the release that wrote it");
    fs::write(&identity, written).unwrap();

    // A frame whose checksum holds, and whose record is of a kind that comes later.
    let (path, body) = (broker.data_dir.join("metadata/snapshot"), [1, 127]);
    let (mut file, length) = (fs::read(&path).unwrap(), (body.len() as u64).to_be_bytes());
    file.extend(
        [&length[..], &penstock::wire::checksum(&[&length[..], &body].concat()).to_be_bytes(), &body]
            .concat(),
    );
    let end = file.len() as u64;
    file[12..20].copy_from_slice(&end.to_be_bytes());
    let checksum = penstock::wire::checksum(&file[..20]);
    file[20..24].copy_from_slice(&checksum.to_be_bytes());
    fs::write(&path, file).unwrap();
    assert_refuses_untouched(&mut broker, "written by a newer release", "run that release");
}

/// Its first records are at offsets 8 and 9.
fn write_compacted(broker: &Broker) {
    let mut connection = broker.connect();
    connection.create_topic(
        "compacted",
        1,
        &["cleanup.policy=compact", "min.cleanable.dirty.ratio=0", "segment.ms=1"],
    );
    for number in 0..10 {
        let value = number.to_string();
        connection
            .produce("compacted", 0, record(Timestamp::now(), Some(&[number % 2]), Some(value.as_bytes())))
            .unwrap();
    }
    wait_until("the topic is compacted", || {
        connection.produce("compacted", 0, record(Timestamp::now(), Some(b"filler"), Some(b""))).unwrap();
        connection.records("compacted", 0)[0].offset == 8
    });
}

#[test]
#[ignore = "writes the archive that ARCHIVE names, with the binary that RELEASE names"]
fn write_fixture() {
    let mut broker = Broker::unstarted(SETTINGS);
    broker.program = vec![std::env::var_os("RELEASE").unwrap()];
    broker.start();
    let mut connection = broker.connect();
    connection.create_topic("plain", 1, &["retention.ms=-1"]);
    for sequence in 0..3 {
        connection.produce("plain", 0, idempotent(sequence)).unwrap();
    }
    connection.delete_records("plain", 0, 1).unwrap();

    write_compacted(&broker);

    assert!(run(&broker, "user create al --new-password-file=/dev/stdin", PASSWORD).status.success());
    // So that some of the metadata is in a snapshot, and the rest in the log.
    let mut sizes = 1000..;
    wait_until("a snapshot is taken", || {
        connection.alter(Some("plain"), &format!("max.message.bytes={}", sizes.next().unwrap())).unwrap();
        broker.data_dir.join("metadata/snapshot").exists()
    });
    connection.alter(Some("plain"), "max.message.bytes=123456").unwrap();
    ok(&broker, "acl allow al read --topic=plain");
    let user = EntityData::default().with_entity_type(text("user")).with_entity_name(Some(text("al")));
    let rate = OpData::default().with_key(text("producer_byte_rate")).with_value(5e6);
    let entry = EntryData::default().with_entity(vec![user]).with_ops(vec![rate]);
    assert_eq!(
        connection.call(&AlterClientQuotasRequest::default().with_entries(vec![entry])).entries[0].error_code,
        0
    );

    for (protocol, offset) in GROUPS {
        let mut config = config(&broker, &["enable.auto.commit=false", "auto.offset.reset=earliest"]);
        let member: BaseConsumer =
            config.set("group.id", protocol).set("group.protocol", protocol).create().unwrap();
        member.subscribe(&["plain"]).unwrap();
        wait_for("the member has a record", || member.poll(Duration::from_millis(10))).unwrap();
        member.commit(&positions("plain", [(0, Offset::Offset(offset))]), CommitMode::Sync).unwrap();
        // It is still a member when the broker dies.
        std::mem::forget(member);
    }

    connection.create_topic("t", 2, &["retention.ms=-1"]);
    let producer = producer(&broker, "app", &[]);
    commit(&producer, "committed");
    begin(&producer, "aborted");
    producer.abort_transaction(DEADLINE).unwrap();
    begin(&producer, "open");
    connection.produce("plain", 0, batch("in the journal")).unwrap();
    broker.kill();

    let holds_it =
        |path: &&std::path::PathBuf| fs::read(path).unwrap().windows(14).any(|it| it == b"in the journal");
    let files = files_below(&broker.data_dir);
    assert!(files.iter().filter(holds_it).all(|path| path.parent().unwrap().ends_with("journal")));
    let archive = std::env::var_os("ARCHIVE").unwrap();
    tar("-czf", archive.as_ref(), broker.home.path(), &["--owner=0", "--group=0", "data"]);
}

#[test]
#[ignore = "writes the archive that ARCHIVE names, with the binary that RELEASE names"]
fn write_mirror_fixture() {
    let (mut source, mut broker) = (Broker::unstarted(SETTINGS), with_two_directories());
    // The archive keeps this address, so it must be one where no test listens.
    source.address.set_ip(Ipv4Addr::new(127, 0, 0, 83).into());
    source.set("log.retention.ms=-1");
    source.start();
    broker.program = vec![std::env::var_os("RELEASE").unwrap()];
    broker.start();
    let await_copy = |broker: &Broker, topic: &str, index| {
        let end = || source.connect().list_offset(topic, index, -1);
        wait_until("it is copied", || broker.connect().list_offset(topic, index, -1) == end());
    };
    let has_file = |broker: &Broker, extension: &str| {
        files_below(broker.home.path()).iter().any(|path| path.extension().is_some_and(|it| it == extension))
    };

    let mut connection = source.connect();
    connection.create_topic("t", 2, &[]);
    let producer = producer(&source, "app", &[]);
    commit(&producer, "trimmed");
    commit(&producer, "before");
    for _ in 0..ABORTS {
        begin(&producer, "aborted");
        producer.abort_transaction(DEADLINE).unwrap();
    }
    commit(&producer, "after");
    connection.create_topic("long", 1, &[]);
    (0..LONG_RECORDS)
        .for_each(|offset| _ = connection.produce("long", 0, batch(long_value(offset))).unwrap());
    ok(&broker, &format!("mirror start m --from={}", source.address));
    [("t", 0), ("t", 1), ("long", 0)]
        .into_iter()
        .for_each(|(topic, index)| await_copy(&broker, topic, index));
    // The trim brings a checkpoint, the page follows that, and the stop's checkpoint lists it.
    connection.delete_records("t", 0, 2).unwrap();
    wait_until("aborts are paged", || has_file(&broker, "aborts"));
    broker.stop(Signal::TERM);

    // This one stays in the journal, with its gap.
    write_compacted(&source);
    broker.start();
    await_copy(&broker, "compacted", 0);
    broker.kill();

    assert!(has_file(&broker, "aborts") && has_file(&broker, "seek"));
    let archive = std::env::var_os("ARCHIVE").unwrap();
    tar("-czf", archive.as_ref(), broker.home.path(), &["--owner=0", "--group=0", "first", "second"]);
}
