//! One Penstock cluster mirrors another. `scripts/migration.py` does the same from Kafka.

use std::fs;
use std::process::Command;
use std::time::Duration;

use kafka_protocol::messages::OffsetFetchRequest;
use penstock::config::Scram;
use penstock::metadata::*;
use penstock::types::{LeaderEpoch, Timestamp, TopicId};
use penstock::wire::{batches, stamp};
use rdkafka::Offset;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::producer::{BaseRecord, Producer as _};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::commands::{fails, fails_with, json_of, ok, run};
use crate::harness::cluster::{Cluster, others};
use crate::harness::librdkafka::{self, commit as commit_offset};
use crate::harness::requests::{batch, record, text};
use crate::harness::scrape::get;
use crate::harness::{Broker, DEADLINE, ErrorCode, wait_for, wait_until};
use crate::security::console;
use crate::transactions::{assert_committed, begin, commit, producer};

const SMALL: &[&str] = &[
    "offsets.topic.num.partitions=2",
    "transaction.state.log.num.partitions=2",
    "group.initial.rebalance.delay.ms=0",
    "log.cleaner.backoff.ms=20",
];

fn start(target: &Broker, source: &Broker, flags: &str) {
    ok(target, &format!("mirror start m --from={}{flags}", source.address));
}

/// A partition's batches as they are stored, but for their leader epochs. `None` unless this broker leads it.
fn stored(broker: &Broker, topic: &str, index: i32) -> Option<(i64, Vec<Vec<u8>>)> {
    let mut connection = broker.connect();
    let start = connection.list_offset(topic, index, -2).ok()?;
    let (mut all, mut offset) = (Vec::new(), start);
    loop {
        let bytes = connection.fetch(topic, index, offset).ok()?;
        let Some(last) = batches(&bytes).last() else { return Some((start, all)) };
        offset = last.header().next_offset().0;
        for batch in batches(&bytes) {
            all.push(batch.bytes().to_vec());
            stamp(all.last_mut().unwrap(), batch.header().base_offset(), LeaderEpoch::NONE);
        }
    }
}

#[track_caller]
fn await_copy(targets: &[&Broker], source: &Broker, topic: &str, partitions: i32) {
    for index in 0..partitions {
        wait_until(&format!("partition {index} of {topic} is copied"), || {
            targets
                .iter()
                .any(|it| stored(it, topic, index).is_some_and(|it| Some(it) == stored(source, topic, index)))
        });
    }
}

/// The offset and the leader epoch of the group's one commit.
fn commit_of(broker: &Broker, group: &str) -> Option<(i64, i32)> {
    let request = OffsetFetchRequest::default().with_group_id(text(group).into()).with_topics(None);
    let reply = broker.connect().call(&request);
    reply
        .topics
        .first()
        .map(|it| (it.partitions[0].committed_offset, it.partitions[0].committed_leader_epoch))
}

#[track_caller]
fn await_commit(broker: &Broker, group: &str, offset: i64) {
    wait_until(&format!("{group} is at {offset}"), || commit_of(broker, group) == Some((offset, -1)));
}

#[track_caller]
fn await_status(target: &Broker, what: &str, holds: impl Fn(&Value) -> bool) {
    wait_until(what, || holds(&json_of(target, "mirror status m")));
}

#[track_caller]
fn await_stop(target: &Broker, topic: &str, reason: &str) {
    await_status(target, &format!("{topic} stops because {reason}"), |status| {
        let stopped = |it: &Value| it["stopped"] == true && it["reason"].as_str().unwrap().contains(reason);
        status["topics"].as_array().unwrap().iter().any(|it| it["name"] == topic && stopped(it))
    });
}

#[track_caller]
fn assert_metric(target: &Broker, line: &str) {
    let (_, page) = get(target.http(), "/metrics").unwrap();
    assert!(page.lines().any(|it| it == line), "{page}");
}

/// The command gives up soon, which on a slow machine may be before it has the cause.
#[track_caller]
fn await_refusal(target: &Broker, words: &str, cause: &str) {
    wait_until(&format!("{words} fails with {cause:?}"), || {
        let output = run(target, &format!("{words} --timeout=3s"), "");
        assert!(!output.status.success(), "{words}: {output:?}");
        String::from_utf8_lossy(&output.stderr).contains(cause)
    });
}

fn write(broker: &Broker, topic: &str, values: &[&str]) {
    values.iter().for_each(|value| _ = broker.connect().produce(topic, 0, batch(value)).unwrap());
}

#[test]
fn a_cluster_copies_through_failures_on_both_sides_and_takes_over() {
    let (mut source, mut cluster) = (Broker::with(SMALL), Cluster::with(SMALL));
    source.connect().create_topic("t", 2, &[]);
    start(&cluster[1], &source, "");
    for round in 1..=3 {
        let app = producer(&source, "app", &[]);
        commit(&app, &format!("kept {round}"));
        begin(&app, "aborted");
        app.abort_transaction(DEADLINE).unwrap();
        cluster[round].kill();
        source.kill_and_restart();
        await_copy(&others(round).map(|id| &cluster[id]), &source, "t", 2);
        cluster.start([round]);
        cluster.await_in_sync(round, 3);
    }
    let app = producer(&source, "app", &["transaction.timeout.ms=600000"]);
    begin(&app, "left open");
    commit_offset(&source, "g", "t", 5);
    fails(&cluster[1], "topic trim t --before=1", "olicy");

    fails(&cluster[1], "mirror delete m", "it is not promoted");

    ok(&cluster[2], "mirror promote m");
    assert_eq!(librdkafka::committed(&cluster[1], "g", "t"), Offset::Offset(5));
    commit(&producer(&cluster[1], "app", &[]), "after");
    assert_committed(&cluster[1], &["kept 1", "kept 2", "kept 3", "after"]);
    fails(&cluster[1], "mirror resume m", "can only be deleted");
    ok(&cluster[3], "mirror delete m");
    assert_eq!(json_of(&cluster[1], "mirror status"), json!([]));
}

#[test]
fn topics_partitions_settings_gaps_and_the_start_follow() {
    let source = Broker::with(&[SMALL, &["log.retention.ms=-1"]].concat());
    let target = Broker::with(&[SMALL, &["log.cleaner.enable=false"]].concat());
    let mut connection = source.connect();
    connection.create_topic(
        "table",
        1,
        &["cleanup.policy=compact", "min.cleanable.dirty.ratio=0", "segment.ms=1"],
    );
    wait_until("the source is compacted", || {
        connection.produce("table", 0, record(Timestamp::now(), Some(b"key"), Some(b"value"))).unwrap();
        connection.records("table", 0)[0].offset > 3
    });
    connection.alter(Some("table"), "min.cleanable.dirty.ratio=1").unwrap();
    connection.create_topic("other", 1, &[]);
    target.connect().create_topic("events", 1, &["write.caching=true"]);
    start(&target, &source, " --topics=table,ev.*");
    wait_until("the last record is copied", || {
        target.connect().list_offset("table", 0, -1) == Ok(connection.end("table", 0))
    });
    assert!(target.connect().records("table", 0).ends_with(&connection.records("table", 0)));

    connection.create_topic("events", 1, &[]);
    write(&source, "events", &["a", "b", "c"]);
    await_copy(&[&target], &source, "events", 1);
    ok(&source, "topic add-partitions events --total=2");
    connection.produce("events", 1, batch("d")).unwrap();
    connection.alter(Some("events"), "max.message.bytes=5000").unwrap();
    connection.delete_records("events", 0, 2).unwrap();
    await_copy(&[&target], &source, "events", 2);
    let settings = json!({ "max.message.bytes": "5000", "retention.ms": "-1", "write.caching": "true" });
    wait_until("the settings follow", || json_of(&target, "topic describe events")["settings"] == settings);
    assert_eq!(target.connect().list_offset("other", 0, -1), Err(ErrorCode::UnknownTopicOrPartition));
    fails(&target, "topic alter events --set=retention.ms=1", "follow the source");
    fails(&target, "topic add-partitions events --total=3", "follow the source");
}

#[test]
fn a_copy_that_the_sources_start_has_passed_goes_on_from_there() {
    let (source, mut target) = (Broker::with(SMALL), Broker::with(SMALL));
    source.connect().create_topic("t", 2, &[]);
    let app = producer(&source, "app", &[]);
    begin(&app, "deleted");
    start(&target, &source, "");
    await_copy(&[&target], &source, "t", 2);
    ok(&target, "mirror pause m");
    app.commit_transaction(DEADLINE).unwrap();
    commit(&app, "deleted too");
    wait_until("the markers are written", || [0, 1].map(|it| source.connect().end("t", it)) == [4, 4]);
    await_status(&target, "the lag shows", |status| status["lag"] == 6);
    assert_metric(&target, r#"penstock_mirror_lag_records{mirror="m",topic="t"} 6"#);
    console::get(&target, "/mirrors", &[]).assert(200, ">paused<");
    console::get(&target, "/mirrors/m", &[]).assert(200, ">6<");
    console::get(&target, "/mirrors/other", &[]).assert(404, "no such mirror");
    fails(&target, "mirror promote m", "it is paused");

    ok(&source, "topic trim t --before=end");
    write(&source, "t", &["kept"]);
    ok(&target, "mirror resume m");
    await_copy(&[&target], &source, "t", 2);
    target.kill_and_restart();
    await_copy(&[&target], &source, "t", 2);
    assert_eq!(ok(&target, "consume t"), "kept\n", "no transaction hangs");
    ok(&target, "mirror promote m");
    assert_eq!(target.connect().produce("t", 1, batch("next")), Ok(4));
}

#[test]
fn no_local_producer_takes_an_offset_of_the_source() {
    let (source, target) = (Broker::with(SMALL), Broker::with(SMALL));
    source.connect().create_topic("t", 1, &[]);
    write(&source, "t", &["first"]);
    start(&target, &source, "");
    await_copy(&[&target], &source, "t", 1);
    assert_eq!(target.connect().produce("t", 0, batch("local")), Err(ErrorCode::PolicyViolation));
    let local = producer(&target, "local", &[]);
    local.begin_transaction().unwrap();
    local.send(BaseRecord::<(), _>::to("t").partition(0).payload("local")).unwrap();
    local.commit_transaction(DEADLINE).unwrap_err();
    // This ends the transaction, which has added the partition and written nothing there.
    drop(producer(&target, "local", &[]));
    write(&source, "t", &["second"]);
    await_copy(&[&target], &source, "t", 1);
}

#[test]
fn commits_follow_up_to_the_copy_and_leave_local_groups_alone() {
    let (source, mut target) = (Broker::with(SMALL), Broker::with(SMALL));
    source.connect().create_topic("t", 1, &[]);
    write(&source, "t", &["a", "b", "c"]);
    start(&target, &source, "");
    await_copy(&[&target], &source, "t", 1);
    commit_offset(&target, "moved", "t", 1);
    let member: BaseConsumer = librdkafka::config(
        &target,
        &["group.id=live", "enable.auto.commit=false", "auto.offset.reset=earliest"],
    )
    .create()
    .unwrap();
    member.subscribe(&["t"]).unwrap();
    wait_for("the member has a record", || member.poll(Duration::from_millis(10))).unwrap();
    ["moved", "live", "g"].into_iter().for_each(|group| commit_offset(&source, group, "t", 100));
    await_commit(&target, "g", 3);
    await_status(&target, "both are in use", |status| status["groups_in_use"].as_array().unwrap().len() == 2);
    assert_eq!(commit_of(&target, "live"), None);
    drop(member);

    target.kill_and_restart();
    commit_offset(&source, "g", "t", 2);
    await_commit(&target, "g", 2);
    await_commit(&target, "moved", 1);
    await_status(&target, "it is in use", |status| {
        status["groups_in_use"].as_array().unwrap().contains(&json!("moved"))
    });
    assert!(ok(&target, "mirror promote m").contains("\"moved\""));
}

#[test]
fn a_source_that_parts_from_the_copy_stops_that_topic_and_overwrites_nothing() {
    let (mut source, mut target) = (Broker::with(SMALL), Broker::with(SMALL));
    let topics = ["shorter", "rewritten", "anew", "taken", "sound"];
    for topic in topics {
        source.connect().create_topic(topic, 1, &[]);
        write(&source, topic, &["a"]);
    }
    source.stop(Signal::TERM);
    let backup = source.home.path().join("backup");
    assert!(Command::new("cp").arg("-a").args([&source.data_dir, &backup]).status().unwrap().success());
    source.start();
    ["shorter", "rewritten"].into_iter().for_each(|topic| write(&source, topic, &["b"]));
    target.connect().create_topic("taken", 1, &[]);
    write(&target, "taken", &["local"]);
    start(&target, &source, "");
    ["shorter", "rewritten", "anew"].into_iter().for_each(|topic| await_copy(&[&target], &source, topic, 1));

    target.kill();
    source.kill();
    fs::remove_dir_all(&source.data_dir).and_then(|()| fs::rename(&backup, &source.data_dir)).unwrap();
    source.start();
    write(&source, "rewritten", &["x", "y"]);
    source.connect().delete_topic("anew");
    source.connect().create_topic("anew", 1, &[]);
    ["anew", "sound"].into_iter().for_each(|topic| write(&source, topic, &["z", "z"]));
    target.start();
    let reasons =
        ["ends at offset 1 and the copy at 2", "other records", "made it anew", "holds other records"];
    topics.into_iter().zip(reasons).for_each(|(topic, reason)| await_stop(&target, topic, reason));

    // The stop outlasts a restart, and the evidence too.
    write(&source, "shorter", &["x", "y"]);
    ok(&source, "topic trim shorter --before=-1");
    target.kill_and_restart();
    write(&source, "sound", &["later"]);
    await_copy(&[&target], &source, "sound", 1);
    await_stop(&target, "shorter", reasons[0]);
    assert_metric(&target, r#"penstock_mirror_failing_partitions{mirror="m",topic="shorter"} 1"#);
    let values = topics.map(|topic| target.connect().values(topic, 0).concat());
    assert_eq!(values, ["ab", "ab", "a", "local", "azzlater"]);
    write(&target, "taken", &["still open"]);
    await_refusal(&target, "mirror promote m", "is not up to date");

    target.connect().delete_topic("anew");
    await_copy(&[&target], &source, "anew", 1);
}

#[test]
fn a_forced_promotion_needs_no_source_and_survives_a_crash() {
    let (mut source, mut cluster) = (Broker::with(SMALL), Cluster::with(SMALL));
    source.connect().create_topic("t", 2, &[]);
    // With one node down, this copy can commit no marker.
    cluster[1].connect().create_topic("t", 2, &["min.insync.replicas=3"]);
    let app = producer(&source, "app", &[]);
    commit(&app, "kept");
    begin(&app, "left open");
    start(&cluster[1], &source, "");
    await_copy(&[1, 2, 3].map(|id| &cluster[id]), &source, "t", 2);
    source.kill();
    await_status(&cluster[1], "the trouble shows", |status| status["trouble"].is_string());
    await_refusal(&cluster[1], "mirror promote m", "--force");

    cluster[3].kill();
    cluster.await_brokers(1, [1, 2]);
    await_refusal(&cluster[1], "mirror promote m --force", "is not open yet");
    (1..=2).for_each(|id| cluster[id].kill());
    cluster.start(1..=3);
    await_status(&cluster[1], "the promotion ends", |status| status["state"] == "promoted");
    commit(&producer(&cluster[1], "app", &[]), "after");
    assert_committed(&cluster[1], &["kept", "after"]);
}

#[test]
fn a_promotion_aborts_no_commit_that_waits_for_its_marker() {
    let (mut source, target) = (Cluster::with(SMALL), Broker::with(SMALL));
    source[1].connect().create_topic("t", 2, &["min.insync.replicas=3"]);
    let app = producer(&source[1], "app", &[]);
    begin(&app, "acknowledged");
    start(&target, &source[1], "");
    wait_until("it is copied", || [0, 1].map(|it| target.connect().list_offset("t", it, -1)) == [Ok(1); 2]);
    source[3].kill();
    source.await_brokers(1, [1, 2]);
    app.commit_transaction(DEADLINE).unwrap();
    await_refusal(&target, "mirror promote m", "has an open transaction");
    source.start([3]);
    ok(&target, "mirror promote m");
    assert_committed(&target, &["acknowledged"]);
}

#[test]
fn a_transaction_whose_marker_the_source_has_lost_stops_the_topic() {
    let (source, target) = (Broker::with(SMALL), Broker::with(SMALL));
    source.connect().create_topic("t", 2, &[]);
    let apps = ["one", "other"].map(|id| producer(&source, id, &[]));
    apps.iter().for_each(|app| begin(app, "open"));
    start(&target, &source, "");
    await_copy(&[&target], &source, "t", 2);
    ok(&target, "mirror pause m");
    apps[0].commit_transaction(DEADLINE).unwrap();
    wait_until("the marker is deleted", || source.connect().delete_records("t", 0, 3) == Ok(3));
    ok(&target, "mirror resume m");
    await_stop(&target, "t", "removed the end of a transaction");
}

#[test]
fn a_promotion_waits_for_a_copy_that_its_rate_holds_back() {
    let (source, target) = (Broker::with(SMALL), Broker::with(SMALL));
    source.connect().create_topic("t", 1, &[]);
    write(&source, "t", &[&*"x".repeat(100_000); 3]);
    start(&target, &source, " --rate=100");
    wait_until("the first batch is copied", || target.connect().list_offset("t", 0, -1) == Ok(1));
    await_refusal(&target, "mirror promote m", "2 offsets behind");
    fails(&target, &format!("mirror start m --from={}", source.address), "--replace");
    start(&target, &source, " --replace");
    ok(&target, "mirror promote m");
    assert_eq!(stored(&target, "t", 0), stored(&source, "t", 0));
}

#[test]
fn a_mirror_that_could_not_work_is_refused() {
    let mut cluster = Cluster::new();
    let start = format!("mirror start m --from={}", cluster[1].address);
    fails(&cluster[1], &format!("{start} --topics=*"), "regular expression");
    fails(&cluster[1], &start.replace(" m ", " a/b "), "a mirror's name");
    fails_with(&cluster[1], "mirror pause m", "", 4, "no such mirror");
    cluster[3].kill();
    cluster.await_brokers(1, [1, 2]);
    fails(&cluster[1], &start, "node 3 does not answer");

    cluster.start([3]);
    cluster[1].connect().create_topic("t", 1, &[]);
    ok(&cluster[1], &start);
    await_stop(&cluster[1], "t", "this very cluster");
    ok(&cluster[1], "mirror delete m --force");
}

#[test]
fn the_records_of_a_mirror_keep_their_stored_form_and_survive_a_snapshot() {
    let hidden = |text: &str| Hidden(text.into());
    let (authorities, identity) = (Some(hidden("A")), Some((hidden("C"), hidden("K"))));
    let tls = Some(SourceTls { authorities, identity, key_password: None, any_host: true });
    let login =
        Some(SourceLogin::Password { scram: Some(Scram::Sha512), user: "U".into(), password: hidden("P") });
    let plan = MirrorPlan { brokers: vec!["B".into()], pattern: "T".into(), rate: Some(9), tls, login };
    let mirror = Mirror { name: "M".into(), plan, phase: MirrorPhase::Promoting };
    let topic = MirroredTopic {
        mirror: "M".into(),
        origin: TopicId::default(),
        state: CopyState::Stopped("S".into()),
    };
    let id = [&[16][..], &[0; 16]].concat();
    let stored = [
        (
            MirrorChange::Set(mirror.into()),
            b"\x0f\0\x01M\x01\x01B\x01T\x01\x09\x01\x01\x01A\x01\x01C\x01K\0\x01\x01\0\x01\x01\x01U\x01P\x02"
                .to_vec(),
        ),
        (
            MirrorChange::TopicSet(TopicId::default(), topic),
            [b"\x0f\x02", &id[..], b"\x01M", &id, b"\x02\x01S"].concat(),
        ),
    ];
    let mut image = Image::default();
    for (change, bytes) in stored {
        let record = Record::MirrorChanged(change.into());
        assert_eq!(postcard::to_stdvec(&record).unwrap(), bytes);
        image.apply(&record);
    }
    assert_eq!(image.mirrors().intake(TopicId::default()), Intake::Promotion);
    assert_eq!(Image::restore(image.position(), image.records()), image);
    for change in [MirrorChange::TopicReleased(TopicId::default()), MirrorChange::Deleted("M".into())] {
        image.apply(&Record::MirrorChanged(change.into()));
    }
    assert!(Image::restore(image.position(), image.records()).mirrors().were_used());
}
