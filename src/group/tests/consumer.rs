use std::time::Duration;

use kafka_protocol::messages::{ConsumerGroupDescribeResponse, ConsumerGroupHeartbeatRequest};

use super::requests::*;
use super::rig::{OK, Rig, error, fits};
use crate::coordination::own;
use crate::types::ErrorCode::*;
use crate::types::PartitionId;

/// `a` had all of `t` at epoch 1, and has been told to give half to `b`, which is at epoch 2.
fn handover() -> (Rig, Vec<PartitionId>) {
    let mut rig = Rig::new();
    let t = rig.topics.partitions("t");
    assert_eq!(assigned(&rig.beat(first_beat("a"))).unwrap(), t);
    let b = rig.beat(first_beat("b"));
    assert_eq!((b.member_epoch, assigned(&b).unwrap().len()), (2, 0));
    let a = rig.beat(beat("a", 1));
    assert_eq!((a.member_epoch, &assigned(&a).unwrap()[..]), (1, &t[..2]));
    (rig, t)
}

fn by_regex(member_id: &str, regex: &str) -> ConsumerGroupHeartbeatRequest {
    first_beat(member_id).with_subscribed_topic_names(None).with_subscribed_topic_regex(Some(own(regex)))
}

#[test]
fn a_partition_moves_only_once_its_owner_has_let_go_also_across_a_restart() {
    let (mut rig, t) = handover();
    rig.restart();
    for still_owning in [beat("a", 1), beat_owning("a", 1, &t[..3])] {
        assert_eq!(rig.beat(still_owning).member_epoch, 1);
        assert_eq!(assigned(&rig.beat(beat("b", 2))), None);
    }
    assert_eq!(rig.state(), "consumer Reconciling");
    assert_eq!(rig.beat(beat_owning("a", 1, &t[..2])).member_epoch, 2);
    assert_eq!(assigned(&rig.beat(beat("b", 2))).unwrap(), t[2..]);
    assert_eq!(rig.state(), "consumer Stable");

    let written = rig.log.len();
    assert_eq!(assigned(&rig.beat(beat("b", 2))), None);
    assert_eq!(rig.log.len(), written, "a quiet heartbeat writes nothing");
}

#[test]
fn a_member_that_does_not_let_go_is_removed_at_its_rebalance_timeout() {
    let (mut rig, t) = handover();
    rig.pass(i64::from(REBALANCE_MS) - 1);
    assert_eq!(rig.beat(beat("a", 1)).error_code, 0);
    rig.pass(1);
    assert_eq!(error(rig.beat(beat("a", 1)).error_code), Some(UnknownMemberId));
    assert_eq!(assigned(&rig.beat(beat("b", 2))).unwrap(), t);
    rig.pass(45_000);
    assert_eq!(rig.state(), "consumer Empty");
    rig.pass(600_000);
    assert_eq!((rig.state().as_str(), rig.live_records()), ("none", 0));
}

#[test]
fn a_member_that_missed_a_reply_goes_on_but_any_other_wrong_epoch_is_fenced() {
    let (mut rig, t) = handover();
    rig.beat(beat_owning("a", 1, &t[..2]));
    for wrong in [beat("a", 3), beat("a", 1), beat_owning("a", 1, &t)] {
        assert_eq!(error(rig.beat(wrong).error_code), Some(FencedMemberEpoch));
    }
    let retry = rig.beat(first_beat("a").with_member_epoch(1));
    assert_eq!((retry.member_epoch, &assigned(&retry).unwrap()[..]), (2, &t[..2]));
    assert_eq!(assigned(&rig.beat(first_beat("a"))).unwrap(), t[..2]);
}

#[test]
fn an_assignment_is_repeated_until_the_member_confirms_it() {
    let (mut rig, t) = handover();
    rig.pass(1000);
    assert_eq!(assigned(&rig.beat(beat_owning("a", 1, &t))).unwrap(), t[..2]);
    rig.beat(beat_owning("a", 1, &t[..2]));
    assert_eq!(assigned(&rig.beat(beat("b", 2))).unwrap(), t[2..]);
    rig.pass(1000);
    assert_eq!(assigned(&rig.beat(beat("b", 2))).unwrap(), t[2..]);
    for settled in [beat("a", 2), beat_owning("b", 2, &t[2..]), beat("b", 2)] {
        assert_eq!(assigned(&rig.beat(settled)), None);
    }
}

#[test]
fn an_old_epoch_commits_only_partitions_that_were_held_since() {
    let (mut rig, t) = handover();
    rig.beat(beat_owning("a", 1, &t[..2]));
    rig.restart();
    assert_eq!(rig.commit(9, commit_as("a", 1, "t", &[(0, 5)])), [OK]);
    assert_eq!(rig.commit(9, commit_as("a", 1, "t", &[(0, 6), (3, 6)])), [Some(StaleMemberEpoch); 2]);
    assert_eq!(rig.commit(9, commit_as("a", 3, "t", &[(0, 6)])), [Some(StaleMemberEpoch)]);
    assert_eq!(rig.commit(8, commit_as("a", 2, "t", &[(0, 6)])), [Some(UnsupportedVersion)]);
    assert_eq!(rig.commit(9, commit("t", &[(0, 6)])), [Some(UnknownMemberId)]);
    assert_eq!(rig.offset("t", 0), 5);
    for (member, epoch, code) in
        [("a", 2, OK), ("a", 1, Some(StaleMemberEpoch)), ("x", 2, Some(UnknownMemberId))]
    {
        let request = fetch("t", &[0]).with_member_id(Some(own(member))).with_member_epoch(epoch);
        assert_eq!(
            error(rig.call(|coordinator, cx| coordinator.offset_fetch(cx, 9, &request, false)).error_code),
            code
        );
    }
}

#[test]
fn a_static_member_finds_its_partitions_again_and_fences_its_old_self() {
    let mut rig = Rig::new();
    let instance = |request: ConsumerGroupHeartbeatRequest| request.with_instance_id(Some(own("i")));
    let old = rig.beat(instance(first_beat("old")));
    assert_eq!(error(rig.beat(instance(first_beat("new"))).error_code), Some(UnreleasedInstanceId));
    assert_eq!(rig.beat(instance(beat("old", -2))).member_epoch, -2);
    rig.restart();
    let new = rig.beat(instance(first_beat("new")));
    assert_eq!((new.member_epoch, &new.assignment), (old.member_epoch, &old.assignment));
    assert_eq!(error(rig.beat(instance(beat("old", 1))).error_code), Some(FencedInstanceId));
    assert_eq!(rig.leave("", Some("i")), OK);
    assert_eq!(rig.state(), "consumer Empty");
}

#[test]
fn a_regex_matches_whole_names_and_follows_topics_also_across_a_restart() {
    let mut rig = Rig::new();
    ["log.a", "logxa", "my-log.a", "log.ab"].iter().for_each(|name| rig.topics.make(name, 1));
    let joined = rig.beat(by_regex("a", r"none|\Qlog.\E\w"));
    assert_eq!(assigned(&joined).unwrap(), rig.topics.partitions("log.a"));

    rig.topics.make("unrelated", 1);
    rig.coordinator.handle_topics_changed();
    assert_eq!(rig.beat(beat("a", 1)).member_epoch, 1);
    rig.topics.make("log.b", 2);
    rig.coordinator.handle_topics_changed();
    assert_eq!(assigned(&rig.beat(beat("a", 1))).unwrap().len(), 3);
    rig.topics.grow("log.b");
    rig.restart();
    assert_eq!(assigned(&rig.beat(beat("a", 2))).unwrap().len(), 4);
    assert_eq!(assigned(&rig.beat(beat("a", 3).with_subscribed_topic_regex(Some(own(""))))).unwrap(), []);
}

#[test]
fn a_flawed_heartbeat_is_refused_with_its_cause_and_changes_nothing() {
    let mut rig = Rig::with(|settings| (settings.max_member_bytes, settings.max_regex_bytes) = (20, 30));
    let refusals = [
        (first_beat(""), InvalidRequest),
        (first_beat(&"m".repeat(1025)), InvalidRequest),
        (first_beat("a").with_group_id(own("").into()), InvalidRequest),
        (first_beat("a").with_instance_id(Some(own(""))), InvalidRequest),
        (first_beat("a").with_rebalance_timeout_ms(-1), InvalidRequest),
        (first_beat("a").with_topic_partitions(None), InvalidRequest),
        (first_beat("a").with_subscribed_topic_names(None), InvalidRequest),
        (beat("a", -2), InvalidRequest),
        (beat("a", -3), InvalidRequest),
        (beat("a", 1), GroupIdNotFound),
        (first_beat("a").with_server_assignor(Some(own("sticky"))), UnsupportedAssignor),
        (first_beat("a").with_subscribed_topic_names(names(&["topic"; 4])), MessageTooLarge),
        (by_regex("a", "a)|(b"), InvalidRegularExpression),
        (by_regex("a", "a\\"), InvalidRegularExpression),
        (by_regex("a", "((a{999}){999}){999}"), InvalidRegularExpression),
        (by_regex("a", &"a".repeat(31)), InvalidRegularExpression),
    ];
    for (request, code) in refusals {
        let response = rig.beat(request);
        assert_eq!((error(response.error_code), response.error_message.is_some()), (Some(code), true));
    }
    assert_eq!((rig.state().as_str(), rig.log.len()), ("none", 0));
}

#[test]
fn a_full_group_refuses_more() {
    let mut rig = Rig::with(|settings| (settings.consumer_max_size, settings.max_group_bytes) = (2, 4));
    assert!(rig.beat_in(0, first_beat("")).member_id.is_some_and(|id| !id.is_empty()));
    assert_eq!(error(rig.beat(by_regex("b", "long")).error_code), Some(MessageTooLarge));
    let codes = ["b", "c", "b"].map(|id| error(rig.beat(first_beat(id)).error_code));
    assert_eq!(codes, [OK, Some(GroupMaxSizeReached), OK]);

    let mut rig = Rig::with(|settings| settings.consumer_assignment_interval = Duration::from_secs(1));
    let mut codes =
        (0..=256).map(|i| error(rig.beat(by_regex(&format!("m{i}"), &format!("r{i}"))).error_code));
    assert_eq!(codes.position(|code| code == Some(InvalidRegularExpression)), Some(256));
}

#[test]
fn describe_shows_the_chosen_assignor_and_both_assignments() {
    let mut rig = Rig::new();
    rig.beat(first_beat("b").with_rack_id(Some(own("east"))));
    rig.beat(first_beat("a").with_server_assignor(Some(own("range"))));
    let mut describe = |id: &str| {
        let described = rig.call(|coordinator, cx| coordinator.consumer_group_describe(cx, &own(id).into()));
        fits(1, fits(0, ConsumerGroupDescribeResponse::default().with_groups(vec![described])))
            .groups
            .remove(0)
    };
    assert_eq!(error(describe("other").error_code), Some(GroupIdNotFound));
    let described = describe("g");
    assert_eq!(
        (&*described.assignor_name, described.group_epoch, described.assignment_epoch),
        ("range", 2, 2)
    );
    let b = &described.members[0];
    assert_eq!((b.rack_id.as_deref(), b.member_type, b.member_epoch), (Some("east"), 1, 1));
    assert_eq!(b.assignment.topic_partitions[0].partitions, [0, 1, 2, 3]);
    assert_eq!(b.target_assignment.topic_partitions[0].partitions, [2, 3]);
}

#[test]
fn a_target_that_is_not_yet_renewed_gives_nothing_of_a_topic_that_was_left() {
    let (mut rig, t) = handover();
    rig.settings.consumer_assignment_interval = Duration::from_secs(1);
    rig.restart();
    rig.beat(beat_owning("a", 1, &t[..2]));
    assert_eq!(assigned(&rig.beat(beat("b", 2).with_subscribed_topic_names(names(&["u"])))), None);
    assert_eq!(rig.state(), "consumer Assigning");
}

#[test]
fn a_crowd_settles_within_one_usual_heartbeat_and_with_a_few_records_each() {
    let mut rig = Rig::with(|settings| settings.consumer_assignment_interval = Duration::from_millis(100));
    rig.topics.make("t", 1000);
    // Each has its epoch, its partitions and the time of its next heartbeat. One starts every millisecond.
    let mut members: Vec<_> = (0..200).map(|start| (0, Vec::new(), start)).collect();
    let mut interval = 0;
    for now in 0..12_000 {
        for (i, (epoch, owned, next)) in members.iter_mut().enumerate().filter(|(_, member)| member.2 == now)
        {
            let id = format!("m{i}");
            let response =
                rig.beat(if *epoch == 0 { first_beat(&id) } else { beat_owning(&id, *epoch, &*owned) });
            (*epoch, interval) = (response.member_epoch, response.heartbeat_interval_ms);
            // Clients acknowledge an assignment at once.
            *next = now + assigned(&response).map(|new| *owned = new).map_or(interval, |()| 1);
        }
        rig.pass(1);
        if now == 1500 {
            assert!(members.iter().all(|(_, owned, _)| owned.len() == 5));
        }
    }
    assert_eq!((rig.state().as_str(), interval), ("consumer Stable", 5000));
    assert!(rig.log.len() < 200 * 8, "{} records", rig.log.len());
}
