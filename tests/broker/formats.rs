//! A data directory that a released build wrote opens whole. `format-1.tar.gz` stands for those that users have, so it
//! is never written again.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use bytes::BytesMut;
use kafka_protocol::messages::alter_client_quotas_request::{EntityData, EntryData, OpData};
use kafka_protocol::messages::{AlterClientQuotasRequest, DescribeClientQuotasRequest};
use penstock::types::{ProducerId, Timestamp};
use penstock::wire::set_producer;
use rdkafka::Offset;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::producer::Producer as _;
use serde_json::json;

use crate::commands::{column, json_of, ok, run};
use crate::harness::librdkafka::{config, positions};
use crate::harness::requests::{Spoken, batch, record, text};
use crate::harness::{Broker, DEADLINE, wait_for, wait_until};
use crate::starting::assert_refuses_untouched;
use crate::transactions::{assert_committed, begin, commit, producer};

const FORMAT_1: &str = "tests/broker/format-1.tar.gz";
const PASSWORD: &str = "of the fixture";
const PRODUCER: ProducerId = ProducerId(7);
const GROUPS: [(&str, i64); 2] = [("classic", 2), ("consumer", 3)];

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
    let files = crate::harness::files_below(&broker.data_dir);
    assert!(files.iter().filter(holds_it).all(|path| path.parent().unwrap().ends_with("journal")));
    let archive = std::env::var_os("ARCHIVE").unwrap();
    tar("-czf", archive.as_ref(), broker.home.path(), &["--owner=0", "--group=0", "data"]);
}
