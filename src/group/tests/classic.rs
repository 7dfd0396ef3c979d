use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::messages::{
    DescribeGroupsResponse, JoinGroupRequest, LeaveGroupRequest, ListGroupsRequest,
};

use super::requests::*;
use super::rig::{OK, Rig, error, fits};
use crate::coordination::own;
use crate::types::ErrorCode::*;

const SESSION: i64 = SESSION_MS as i64;

fn dynamic() -> [JoinGroupRequest; 2] {
    [join(""), join("")]
}

fn statics() -> [JoinGroupRequest; 2] {
    [static_join("a", ""), static_join("b", "")]
}

#[test]
fn a_member_joins_syncs_and_leaves_in_every_version() {
    for version in 0..=9 {
        let mut rig = Rig::new();
        let mut joined = rig.join(version, join(""));
        if version >= 4 {
            assert_eq!(error(joined.error_code), Some(MemberIdRequired));
            assert_eq!(joined.protocol_name.is_none(), version >= 7);
            joined = rig.join(version, join(&joined.member_id));
        }
        assert_eq!((joined.error_code, joined.generation_id, joined.members.len()), (0, 1, 1));
        assert!(joined.leader == joined.member_id && joined.member_id.starts_with("app-"));
        let token = rig.send_sync(version.min(5), sync(&joined, &[(&joined.member_id, "share".into())]));
        assert_eq!(rig.synced(token).assignment, "share");
        assert_eq!(rig.heartbeat(heartbeat(&joined)), OK);

        let version = version.min(5);
        let request = match version {
            ..3 => LeaveGroupRequest::default().with_group_id(group()).with_member_id(joined.member_id),
            _ => leave(&joined.member_id, None),
        };
        for expected in [OK, Some(UnknownMemberId)] {
            let left =
                fits(version, rig.call(|coordinator, cx| coordinator.leave_group(cx, version, &request)));
            assert_eq!(
                error(if version < 3 { left.error_code } else { left.members[0].error_code }),
                expected
            );
        }
        assert_eq!(rig.state(), "classic Empty");
    }
}

#[test]
fn the_first_rebalance_waits_while_members_keep_coming_but_not_past_the_rebalance_timeout() {
    let mut rig = Rig::with(|settings| settings.initial_rebalance_delay = Duration::from_millis(100));
    let hurried = || join("").with_rebalance_timeout_ms(250);
    let first = rig.send_join(3, hurried());
    for _ in 0..2 {
        rig.pass(99);
        rig.send_join(3, hurried());
    }
    rig.pass(51);
    assert!(rig.waits(first));
    rig.pass(1);
    assert_eq!(rig.joined(first).members.len(), 3);
}

#[test]
fn opaque_bytes_pass_through_under_the_protocol_that_most_prefer() {
    let mut rig = Rig::with(|settings| settings.initial_rebalance_delay = Duration::from_millis(100));
    let worker = |names: &[&'static str]| {
        let offers = names.iter().map(|name| offer(name, Bytes::from(*name))).collect();
        join("").with_protocol_type(own("connect")).with_protocols(offers)
    };
    let tokens =
        [&["x", "y"][..], &["z", "y", "x"], &["y", "y", "x"]].map(|names| rig.send_join(3, worker(names)));
    for misfit in [worker(&["z"]), worker(&[]), worker(&["y"]).with_protocol_type(own("consumer"))] {
        assert_eq!(error(rig.join(3, misfit).error_code), Some(InconsistentGroupProtocol));
    }
    rig.pass(100);
    let [leader, follower, _] = tokens.map(|token| rig.joined(token));
    assert_eq!(leader.protocol_name.as_deref(), Some("y"));
    assert_eq!(leader.members.iter().map(|member| &member.metadata).collect::<Vec<_>>(), ["y"; 3]);
    assert!(follower.members.is_empty());

    let wrong = rig.send_sync(5, sync(&follower, &[]).with_protocol_name(Some(own("x"))));
    assert_eq!(error(rig.synced(wrong).error_code), Some(InconsistentGroupProtocol));
    let waiting = rig.send_sync(5, sync(&follower, &[]));
    assert!(rig.waits(waiting));
    assert_eq!(rig.sync(&leader, &[(&follower, "task".into())]).assignment, "");
    assert_eq!(rig.synced(waiting).assignment, "task");
}

#[test]
fn a_retried_join_changes_nothing_but_new_metadata_or_the_leader_start_a_rebalance() {
    let mut rig = Rig::new();
    let [_, follower] = rig.classic_pair(dynamic());
    assert_eq!(rig.join(9, join(&follower.member_id)), follower);
    for (who, metadata) in
        [(0, subscription(&["t"], &[], b"")), (1, subscription(&["t"], &[("t", &[2])], b""))]
    {
        let mut rig = Rig::new();
        let pair = rig.classic_pair(dynamic());
        rig.send_join(9, join(&pair[who].member_id).with_protocols(vec![offer("range", metadata)]));
        assert_eq!(rig.heartbeat(heartbeat(&pair[1 - who])), Some(RebalanceInProgress));
    }
}

#[test]
fn a_stable_group_survives_a_restart_and_then_expires_a_silent_member() {
    let mut rig = Rig::new();
    let [leader, follower] = rig.classic_pair(dynamic());
    rig.pass(SESSION - 1);
    rig.restart();
    rig.pass(SESSION - 1);
    assert_eq!(rig.sync(&follower, &[]).assignment, assignment(&[("t", &[2, 3])]));
    assert_eq!(rig.heartbeat(heartbeat(&follower).with_generation_id(1)), Some(IllegalGeneration));
    rig.pass(1);
    assert_eq!(rig.heartbeat(heartbeat(&leader)), Some(UnknownMemberId));
    assert_eq!(rig.heartbeat(heartbeat(&follower)), Some(RebalanceInProgress));
    assert_eq!(rig.join(9, join(&follower.member_id)).leader, follower.member_id);
}

#[test]
fn a_member_that_only_heartbeats_is_dropped_at_the_rebalance_timeout() {
    let mut rig = Rig::new();
    let [leader, stuck] = rig.classic_pair(dynamic());
    let waiting = rig.send_join(9, join(&leader.member_id));
    for _ in 0..6 {
        assert!(rig.waits(waiting));
        assert_eq!(rig.heartbeat(heartbeat(&stuck)), Some(RebalanceInProgress));
        rig.pass(i64::from(REBALANCE_MS) / 6);
    }
    assert_eq!(rig.joined(waiting).members.len(), 1);
}

#[test]
fn a_leader_that_never_syncs_is_dropped_and_its_followers_are_released() {
    let mut rig = Rig::new();
    let id = rig.join(3, join("")).member_id;
    let waiting = rig.send_join(3, join(""));
    let (leader, follower) = (rig.join(3, join(&id)), rig.joined(waiting));
    let waiting = rig.send_sync(5, sync(&follower, &[]));
    for _ in 0..6 {
        assert_eq!(rig.heartbeat(heartbeat(&leader)), OK);
        rig.pass(i64::from(REBALANCE_MS) / 6);
    }
    assert_eq!(error(rig.synced(waiting).error_code), Some(RebalanceInProgress));
    assert_eq!(rig.heartbeat(heartbeat(&leader)), Some(UnknownMemberId));
}

#[test]
fn an_abandoned_join_gets_no_reply_and_no_share() {
    let mut rig = Rig::new();
    let [leader, follower] = rig.classic_pair(dynamic());
    for request in [join(""), join(&leader.member_id)] {
        let token = rig.send_join(3, request);
        rig.abandon(token);
    }
    let waiting = rig.send_join(9, join(&follower.member_id));
    rig.pass(SESSION - 1);
    assert!(rig.waits(waiting), "a known member may still come back");
    rig.pass(1);
    assert_eq!(rig.joined(waiting).members.len(), 1);
}

#[test]
fn an_unused_id_expires_and_leaves_nothing_behind() {
    let mut rig = Rig::new();
    let id = rig.join(9, join("")).member_id;
    rig.pass(SESSION);
    assert_eq!((rig.state().as_str(), rig.log.len(), rig.coordinator.next_deadline()), ("none", 0, None));
    assert_eq!(error(rig.join(9, join(&id)).error_code), Some(UnknownMemberId));
}

#[test]
fn a_static_member_returns_without_a_rebalance_and_fences_its_old_self() {
    for version in [5, 9] {
        let mut rig = Rig::new();
        let [old, follower] = rig.classic_pair(statics());
        let new = rig.join(version, static_join("a", ""));
        assert_eq!(new.generation_id, old.generation_id);
        assert_eq!((new.skip_assignment, new.leader == new.member_id), (version == 9, version == 9));
        rig.restart();
        assert_eq!(rig.sync(&new, &[]).assignment, assignment(&[("t", &[0, 1])]));
        assert_eq!(rig.heartbeat(heartbeat(&follower)), OK);
        assert_eq!(
            rig.heartbeat(heartbeat(&old).with_group_instance_id(Some(own("a")))),
            Some(FencedInstanceId)
        );
        assert_eq!(rig.leave("", Some("a")), OK);
        assert_eq!(rig.heartbeat(heartbeat(&follower)), Some(RebalanceInProgress));
    }
}

#[test]
fn a_static_member_that_returns_with_other_topics_keeps_its_new_id_across_a_restart_in_that_rebalance() {
    let mut rig = Rig::new();
    let [leader, _] = rig.classic_pair(statics());
    let request = static_join("b", "").with_protocols(vec![offer("range", subscription(&["u"], &[], b""))]);
    let waiting = rig.send_join(9, request);
    assert_eq!(rig.heartbeat(heartbeat(&leader)), Some(RebalanceInProgress));
    rig.join(9, static_join("a", &leader.member_id));
    let new = rig.joined(waiting);
    rig.restart();
    assert_eq!(
        rig.heartbeat(heartbeat(&new).with_group_instance_id(Some(own("b")))),
        Some(RebalanceInProgress)
    );
}

#[test]
fn joins_past_a_limit_are_refused_at_once() {
    let mut rig = Rig::with(|settings| {
        (settings.classic_max_size, settings.max_pending_members, settings.max_groups) = (2, 1, 1);
        (settings.max_member_bytes, settings.max_group_bytes) = (100, 150);
    });
    let sized = |bytes| join("").with_protocols(vec![offer("range", vec![0; bytes].into())]);
    let leader = rig.join(3, sized(100));
    assert_eq!(error(rig.sync(&leader, &[(&leader, vec![0; 151].into())]).error_code), Some(MessageTooLarge));
    let refusals = [
        (join("").with_group_id(own("").into()), InvalidGroupId),
        (join("").with_group_id(own(&"g".repeat(1025)).into()), InvalidGroupId),
        (join("").with_group_id(own("other").into()), PolicyViolation),
        (join("").with_session_timeout_ms(5999), InvalidSessionTimeout),
        (join("").with_session_timeout_ms(1_800_001), InvalidSessionTimeout),
        (join("").with_protocols(vec![offer("range", Bytes::new()); 65]), InvalidRequest),
        (static_join(&"i".repeat(1025), ""), InvalidRequest),
        (sized(101), MessageTooLarge),
        (sized(50), MessageTooLarge),
        (join(""), MemberIdRequired),
        (join(""), GroupMaxSizeReached),
    ];
    for (request, code) in refusals {
        assert_eq!(error(rig.join(9, request).error_code), Some(code));
    }
    rig.send_join(3, join(""));
    assert_eq!(error(rig.join(3, sized(0)).error_code), Some(GroupMaxSizeReached));
}

#[test]
fn tools_see_the_group_and_can_delete_it_once_it_is_empty() {
    let mut rig = Rig::new();
    let describe = |rig: &mut Rig, version| {
        let described = rig.call(|coordinator, cx| coordinator.describe_group(cx, version, &group()));
        fits(version, DescribeGroupsResponse::default().with_groups(vec![described])).groups.remove(0)
    };
    let delete =
        |rig: &mut Rig| error(rig.call(|coordinator, cx| coordinator.delete_group(cx, &group())).error_code);
    let pair = rig.classic_pair(statics());
    rig.commit(8, commit_as(&pair[0].member_id, 2, "t", &[(0, 1)]));
    for version in 0..=6 {
        let described = describe(&mut rig, version);
        assert_eq!([&*described.group_state, &*described.protocol_data], ["Stable", "range"]);
        assert_eq!(&*described.members[1].client_host, "/127.0.0.1");
        assert_eq!(described.members[1].member_assignment, assignment(&[("t", &[2, 3])]));
    }
    for (state, kind, count) in
        [(" stable", "CLASSIC", 1), ("Empty", "classic", 0), ("Stable", "consumer", 0)]
    {
        let request = ListGroupsRequest::default()
            .with_states_filter(vec![own(state)])
            .with_types_filter(vec![own(kind)]);
        assert_eq!(rig.coordinator.list_groups(&request).len(), count);
    }
    for member in &pair {
        assert_eq!(delete(&mut rig), Some(NonEmptyGroup));
        rig.leave(&member.member_id, None);
    }
    assert_eq!([delete(&mut rig), delete(&mut rig)], [OK, Some(GroupIdNotFound)]);
    assert_eq!((rig.live_records(), rig.coordinator.next_deadline()), (0, None));
    for (version, code) in [(5, OK), (6, Some(GroupIdNotFound))] {
        let described = describe(&mut rig, version);
        assert_eq!((&*described.group_state, error(described.error_code)), ("Dead", code));
    }
}

#[test]
fn a_crowd_joins_in_one_generation_and_one_record() {
    let mut rig = Rig::with(|settings| settings.initial_rebalance_delay = Duration::from_millis(100));
    let tokens: Vec<_> = (0..200).map(|_| rig.send_join(3, join(""))).collect();
    rig.pass(100);
    let members: Vec<_> = tokens.into_iter().map(|token| rig.joined(token)).collect();
    let shares: Vec<_> =
        members.iter().map(|member| (member, member.member_id.clone().into_bytes())).collect();
    rig.sync(&members[0], &shares);
    assert!(shares.iter().all(|(member, share)| rig.sync(member, &[]).assignment == share));
    assert_eq!((members[199].generation_id, rig.log.len()), (1, 1));
}
