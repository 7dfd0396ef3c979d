//! Rights as they are given, hidden and taken away.

use std::collections::BTreeSet;

use kafka_protocol::messages::*;

use super::*;
use crate::harness::requests::{batch, fetch, fetched, long_poll, name};

const DENIED: ErrorCode = ErrorCode::TopicAuthorizationFailed;

#[test]
fn a_user_reads_and_writes_just_what_the_acls_say_also_after_a_restart() {
    let mut broker = with_logins(&[]);
    create_user(&broker, "al");
    for topic in ["orders", "orders-secret", "pay"] {
        ok(&broker, &format!("topic create {topic} {ADMIN}"));
    }
    ok(&broker, &format!("acl allow al read,write --topic orders* {ADMIN}"));
    ok(&broker, &format!("acl allow * read --group billing --host 127.0.0.0/8 {ADMIN}"));
    ok(&broker, &format!("acl deny al all --topic orders-secret {ADMIN}"));
    assert_logs(&broker, r#"changed by "User:admin" at 127.0.0.1:"#);
    assert_logs(&broker, r#"added the ACL deny "User:al""#);
    broker.kill_and_restart();

    ok_with(&broker, "produce orders --user=al", b"one\n");
    assert_eq!(ok(&broker, "consume orders --group billing --count 1 --user=al"), "one\n");
    fails(&broker, "consume orders --group other --count 1 --user=al", "penstock acl allow");
    assert_logs(&broker, r#"needs Describe on Group "other""#);
    for topic in ["orders-secret", "pay", "missing"] {
        assert_eq!(connect_as(&broker, "al").produce(topic, 0, batch("v")), Err(DENIED));
    }
    fails(&broker, "acl allow al all --cluster --user=al", "penstock acl allow");
    assert_eq!(ok(&broker, &format!("acl list al {ADMIN}")).lines().count(), 4);
    assert!(ok(&broker, &format!("acl delete al write {ADMIN}")).starts_with("Deleted 1 ACL:"));
    fails_with(&broker, &format!("acl delete al write {ADMIN}"), 4, "no ACL matches");
    assert_eq!(connect_as(&broker, "al").produce("orders", 0, batch("v")), Err(DENIED));
}

#[test]
fn what_may_not_be_described_looks_the_same_whether_it_exists_or_not() {
    let broker = with_logins(&[]);
    create_user(&broker, "al");
    for topic in ["a", "b"] {
        ok_with(&broker, &format!("produce {topic} {ADMIN}"), b"v\n");
        ok(&broker, &format!("consume {topic} --group {topic} --count 1 {ADMIN}"));
    }
    ok(&broker, &format!("acl allow al read --topic a --topic new --group b {ADMIN}"));
    let mut al = connect_as(&broker, "al");
    let listed =
        al.call(&MetadataRequest::default().with_topics(None).with_include_topic_authorized_operations(true));
    let [topic] = &listed.topics[..] else { panic!("{listed:?}") };
    assert_eq!((&topic.name, topic.topic_authorized_operations), (&Some(name("a")), 1 << 3 | 1 << 8));

    let asked = ["b", "missing", "new"]
        .map(|it| metadata_request::MetadataRequestTopic::default().with_name(Some(name(it))));
    let refused = al.call(&MetadataRequest::default().with_topics(Some(asked.into()))).topics;
    let blank =
        metadata_response::MetadataResponseTopic::default().with_error_code(DENIED.code()).with_name(None);
    assert_eq!(Vec::from_iter(refused.into_iter().map(|topic| topic.with_name(None))), vec![blank; 3]);
    assert!(
        !ok(&broker, &format!("topic list {ADMIN}")).contains("new"),
        "asking for a topic makes it only with Create"
    );

    let groups = ok(&broker, "group list --user=al");
    assert_eq!(Vec::from_iter(groups.lines().skip(1).map(|line| &line[..2])), ["b "]);
    let offsets = al.call(&OffsetFetchRequest::default().with_group_id(text("b").into()).with_topics(None));
    assert_eq!((offsets.error_code, offsets.topics.len()), (0, 0));
}

#[test]
fn a_withdrawn_right_and_a_deleted_user_stop_working_in_open_sessions() {
    let broker = with_logins(&[]);
    create_user(&broker, "al");
    let (mut admin, mut al, mut waiting) =
        (connect_as(&broker, "admin"), connect_as(&broker, "al"), connect_as(&broker, "al"));
    admin.create_topic("t", 1, &[]);
    let allow = format!("acl allow al read --topic t {ADMIN}");
    ok(&broker, &allow);
    let session = al.call(&fetch("t", [(0, 0)]).with_session_epoch(0)).session_id;
    let next = |epoch| FetchRequest::default().with_session_id(session).with_session_epoch(epoch);
    assert_eq!(fetched(al.call(&next(1))), []);
    ok(&broker, &format!("acl delete al {ADMIN}"));
    assert_eq!(fetched(al.call(&next(2))), [Err(DENIED)]);

    ok(&broker, &allow);
    assert_eq!(waiting.fetch("t", 0, 0), Ok(Default::default()));
    waiting.send(&long_poll("t", [(0, 0)])).unwrap();
    ok(&broker, &format!("user delete al {ADMIN}"));
    create_user(&broker, "al");
    admin.produce("t", 0, batch("secret")).unwrap();
    assert!(waiting.receive::<FetchRequest>().ok().is_none_or(|reply| fetched(reply) == [Err(DENIED)]));
    assert!(al.is_cut_off());
    assert_logs(&broker, "the user was deleted");
}

#[test]
fn a_listener_without_logins_beside_one_with_them_is_anonymous() {
    let mut broker = Broker::unstarted(&[&format!("admin.password={ADMIN_PASSWORD}")]);
    broker.start();
    fails_with(&broker, "acl list", 1, "ACLs are off");
    broker.connect().create_topic("t", 1, &[]);
    broker.more_listeners.push("SASL_PLAINTEXT://127.0.0.1:0".into());
    broker.kill_and_restart();
    assert_eq!(broker.connect().produce("t", 0, batch("v")), Err(DENIED));
    ok(&broker, &format!("acl allow ANONYMOUS write --topic t {ADMIN} -b {}", broker.addresses()[1]));
    assert_eq!(broker.connect().produce("t", 0, batch("v")), Ok(0));
}

#[test]
fn a_waiting_fetch_ends_with_its_right_and_with_its_login() {
    let broker = with_logins(&[]);
    create_user(&broker, "al");
    ok(&broker, &format!("topic create t {ADMIN}"));
    ok(&broker, &format!("acl allow al read --topic t {ADMIN}"));
    let mut al = connect_as(&broker, "al");
    al.send(&long_poll("t", [(0, 0)])).unwrap();
    ok(&broker, &format!("acl allow al read --topic other {ADMIN}"));
    assert!(al.is_silent());
    ok(&broker, &format!("acl delete al {ADMIN}"));
    assert_eq!(fetched(al.receive::<FetchRequest>().unwrap()), [Err(DENIED)]);

    let broker = with_logins(&["connections.max.reauth.ms=3000"]);
    ok(&broker, &format!("topic create t {ADMIN}"));
    let mut admin = connect_as(&broker, "admin");
    assert_eq!(fetched(admin.call(&long_poll("t", [(0, 0)]))), [Ok(Default::default())]);
    assert!(admin.is_cut_off());
}

#[test]
fn a_pattern_takes_only_the_topics_that_its_member_may_describe() {
    let broker = with_logins(&[]);
    create_user(&broker, "al");
    let [open, hidden] =
        ["log-open", "log-hidden"].map(|topic| connect_as(&broker, "admin").create_topic(topic, 1, &[]).0);
    ok(&broker, &format!("acl allow al read --topic log-open --group g {ADMIN}"));
    let (mut al, mut epoch, mut owned) = (connect_as(&broker, "al"), 0, Vec::new());
    let mut settles_on = |wanted: &[uuid::Uuid]| {
        let wanted = BTreeSet::from_iter(wanted.iter().copied());
        wait_until("the group is stable with just those topics", || {
            let holding = |&id| {
                consumer_group_heartbeat_request::TopicPartitions::default()
                    .with_topic_id(id)
                    .with_partitions(vec![0])
            };
            let beat = ConsumerGroupHeartbeatRequest::default()
                .with_group_id(text("g").into())
                .with_member_id(text("m"))
                .with_member_epoch(epoch)
                .with_rebalance_timeout_ms(60_000)
                .with_subscribed_topic_regex(Some(text("log-.*")))
                .with_topic_partitions(Some(owned.iter().map(holding).collect()));
            let reply = al.call(&beat);
            let Some(assignment) = reply.assignment else { return false };
            epoch = reply.member_epoch;
            owned = assignment.topic_partitions.iter().map(|topic| topic.topic_id).collect();
            let describe = ConsumerGroupDescribeRequest::default().with_group_ids(vec![text("g").into()]);
            let group = al.call(&describe).groups.remove(0);
            let held = group.members.iter().flat_map(|member| &member.assignment.topic_partitions);
            group.group_state == text("Stable")
                && BTreeSet::from_iter(held.map(|topic| topic.topic_id)) == wanted
        });
    };
    settles_on(&[open]);
    ok(&broker, &format!("acl allow al describe --topic log-hidden {ADMIN}"));
    settles_on(&[open, hidden]);
    ok(&broker, &format!("acl deny al all --topic log-open {ADMIN}"));
    settles_on(&[hidden]);
}
