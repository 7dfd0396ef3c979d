use kafka_protocol::messages::offset_delete_request::{
    OffsetDeleteRequestPartition, OffsetDeleteRequestTopic,
};
use kafka_protocol::messages::offset_fetch_request::OffsetFetchRequestTopic;
use kafka_protocol::messages::{OffsetDeleteRequest, OffsetFetchRequest};

use super::requests::*;
use super::rig::{OK, Rig, error, fits};
use crate::coordination::own;
use crate::group::{Coordinator, merge_offset_fetch, refuse, split_offset_fetch};
use crate::types::ErrorCode::{self, *};

const DAY: i64 = 24 * 3_600_000;
const CHECK: i64 = 600_000;

fn delete(rig: &mut Rig, topic: &str, partition: i32) -> Option<ErrorCode> {
    let partition = OffsetDeleteRequestPartition::default().with_partition_index(partition);
    let topic =
        OffsetDeleteRequestTopic::default().with_name(own(topic).into()).with_partitions(vec![partition]);
    let request = OffsetDeleteRequest::default().with_group_id(group()).with_topics(vec![topic]);
    let response = fits(0, rig.call(|coordinator, cx| coordinator.offset_delete(cx, &request)));
    error(response.error_code).or_else(|| error(response.topics[0].partitions[0].error_code))
}

#[test]
fn commits_come_back_as_stored_in_every_version_after_a_restart() {
    for version in 1..=10 {
        let mut rig = Rig::new();
        let id = rig.topics.partitions("t")[0].topic.0;
        let (mut request, mut asked) = (commit("t", &[(1, 42)]), fetch("t", &[1, 2]));
        request.topics[0].partitions[0].committed_metadata = Some(own("naïve"));
        request.topics[0].partitions[0].committed_leader_epoch = 7;
        if version == 10 {
            (request.topics[0].name, request.topics[0].topic_id) = (Default::default(), id);
            let topic = &mut asked.topics.as_mut().unwrap()[0];
            (topic.name, topic.topic_id) = (Default::default(), id);
        }
        assert_eq!(rig.commit(version.max(2), request), [OK]);
        rig.restart();

        let topic =
            OffsetFetchRequestTopic::default().with_name(own("t").into()).with_partition_indexes(vec![1, 2]);
        let request = match version {
            ..8 => OffsetFetchRequest::default().with_group_id(group()).with_topics(Some(vec![topic])),
            _ => OffsetFetchRequest::default().with_groups(vec![asked]),
        };
        let asked = split_offset_fetch(request, version).remove(0);
        let answer = rig.call(|coordinator, cx| coordinator.offset_fetch(cx, version, &asked, false));
        let response = fits(version, merge_offset_fetch(vec![answer], version));
        let old = response.topics.iter().flat_map(|topic| &topic.partitions);
        let new = response.groups.iter().flat_map(|group| &group.topics[0].partitions);
        let seen: Vec<_> = old
            .map(|p| (p.committed_offset, p.committed_leader_epoch, p.metadata.as_deref()))
            .chain(new.map(|p| (p.committed_offset, p.committed_leader_epoch, p.metadata.as_deref())))
            .collect();
        assert_eq!(seen, [(42, 7, Some("naïve")), (-1, -1, Some(""))]);

        let refusal = refuse::offset_fetch(&asked, version, NotCoordinator);
        let refused = fits(version, merge_offset_fetch(vec![refusal], version));
        let code = match version {
            1 => refused.topics[0].partitions[0].error_code,
            2..8 => refused.error_code,
            _ => refused.groups[0].error_code,
        };
        assert_eq!(error(code), Some(NotCoordinator));
    }
}

#[test]
fn a_null_topic_list_fetches_everything() {
    let mut rig = Rig::new();
    rig.topics.make("u", 1);
    rig.commit(8, commit("t", &[(3, 1), (0, 2)]));
    rig.commit(8, commit("u", &[(0, 3)]));
    let all = rig
        .call(|coordinator, cx| coordinator.offset_fetch(cx, 10, &fetch("", &[]).with_topics(None), false));
    let offsets: Vec<_> =
        all.topics.iter().flat_map(|topic| &topic.partitions).map(|p| p.committed_offset).collect();
    assert_eq!((offsets, all.topics[1].topic_id), (vec![2, 1, 3], rig.topics.partitions("u")[0].topic.0));
}

#[test]
fn naming_a_partition_over_and_over_does_not_make_a_huge_reply() {
    let (mut rig, mut request) = (Rig::new(), commit("t", &[(0, 7)]));
    request.topics[0].partitions[0].committed_metadata = Some(own(&"m".repeat(4096)));
    assert_eq!(rig.commit(9, request), [OK]);
    let mut ask = |times| {
        let answer =
            rig.call(|coordinator, cx| coordinator.offset_fetch(cx, 9, &fetch("t", &vec![0; times]), false));
        (error(answer.error_code), answer.topics.iter().flat_map(|topic| &topic.partitions).count())
    };
    assert_eq!([ask(2), ask(100_000)], [(OK, 2), (Some(InvalidRequest), 0)]);
}

#[test]
fn an_error_belongs_to_its_partition() {
    let mut rig =
        Rig::with(|settings| (settings.max_offsets_per_group, settings.offset_metadata_max_size) = (3, 2));
    assert_eq!(rig.commit(9, commit("missing", &[(0, 1)])), [Some(UnknownTopicOrPartition)]);
    assert_eq!(rig.commit(10, commit("t", &[(0, 1)])), [Some(UnknownTopicId)]);
    let unknown = rig.call(|coordinator, cx| coordinator.offset_fetch(cx, 10, &fetch("t", &[0]), false));
    assert_eq!(
        (error(unknown.topics[0].partitions[0].error_code), rig.state().as_str()),
        (Some(UnknownTopicId), "none")
    );

    let mut request = commit("t", &[(0, 1), (4, 1), (1, 1)]);
    request.topics[0].partitions[0].committed_metadata = Some(own("abc"));
    request.topics[0].partitions[2].committed_metadata = Some(own("éé"));
    assert_eq!(rig.commit(9, request), [Some(OffsetMetadataTooLarge), Some(UnknownTopicOrPartition), OK]);
    assert_eq!(
        rig.commit(9, commit("t", &[(0, 2), (2, 2), (3, 2)])),
        [OK, OK, Some(InvalidCommitOffsetSize)]
    );
    assert_eq!(rig.commit(9, commit("t", &[(0, 3); 4])), [Some(InvalidCommitOffsetSize); 4]);
    assert_eq!(rig.commit(9, commit("t", &[(1, 3)])), [OK]);
    assert_eq!([0, 1, 2, 3].map(|partition| rig.offset("t", partition)), [2, 3, 2, -1]);
}

#[test]
fn only_the_current_generation_of_a_live_classic_group_commits() {
    let mut rig = Rig::new();
    let attempt = |rig: &mut Rig, version, id: &str, generation| {
        rig.commit(version, commit_as(id, generation, "t", &[(0, 1)]))[0]
    };
    assert_eq!(
        [8, 9].map(|v| attempt(&mut rig, v, "m", 1)),
        [Some(IllegalGeneration), Some(GroupIdNotFound)]
    );
    let member = rig.join(3, join(""));
    let id = &member.member_id;
    assert_eq!(attempt(&mut rig, 9, id, 1), Some(RebalanceInProgress));
    rig.sync(&member, &[]);
    assert_eq!(attempt(&mut rig, 9, "", -1), Some(UnknownMemberId));
    assert_eq!(attempt(&mut rig, 9, id, 0), Some(IllegalGeneration));
    rig.send_join(3, join(""));
    for _ in 0..2 {
        rig.pass(i64::from(SESSION_MS) - 1);
        assert_eq!(
            attempt(&mut rig, 9, id, 1),
            OK,
            "it may commit before it rejoins, and that keeps it alive"
        );
    }
}

#[test]
fn a_topic_that_is_made_again_has_no_offsets() {
    for crash in [false, true] {
        let mut rig = Rig::new();
        rig.commit(9, commit("t", &[(0, 5), (1, 5)]));
        rig.topics.make("t", 4);
        if crash {
            rig.restart()
        } else {
            rig.call(Coordinator::handle_topics_deleted)
        }
        assert_eq!(rig.offset("t", 0), -1);
        rig.pass(0);
        assert_eq!(rig.live_records(), 0);
    }
}

#[test]
fn a_commit_to_a_topic_that_was_made_again_does_not_revive_old_offsets() {
    let mut rig = Rig::new();
    rig.commit(9, commit("t", &[(0, 5), (1, 5)]));
    rig.topics.make("t", 4);
    rig.commit(9, commit("t", &[(0, 1)]));
    assert_eq!(rig.live_records(), 2);
    rig.restart();
    assert_eq!([rig.offset("t", 0), rig.offset("t", 1)], [1, -1]);
}

#[test]
fn offsets_of_subscribed_topics_last_until_their_group_has_been_empty_for_the_retention() {
    for classic in [true, false] {
        let mut rig = Rig::with(|settings| {
            (settings.max_session_timeout, settings.consumer_session_timeout) =
                (std::time::Duration::MAX, std::time::Duration::from_hours(999));
        });
        rig.topics.make("u", 1);
        rig.commit(9, commit("t", &[(0, 1)]));
        rig.commit(9, commit("u", &[(0, 1)]));
        let id = if classic {
            let joined = rig.join(3, join("").with_session_timeout_ms(i32::MAX));
            rig.sync(&joined, &[]);
            joined.member_id
        } else {
            rig.beat(first_beat("a")).member_id.unwrap()
        };
        rig.pass(7 * DAY);
        assert_eq!([rig.offset("t", 0), rig.offset("u", 0)], [1, -1]);
        rig.pass(DAY);
        assert_eq!(rig.leave(&id, None), OK);
        rig.pass(DAY);
        rig.restart();
        rig.pass(CHECK);
        let left = rig.coordinator.next_deadline().unwrap() - rig.now.instant;
        assert_eq!((left.as_millis() as i64, rig.offset("t", 0)), (6 * DAY - CHECK, 1));
        rig.pass(6 * DAY - CHECK);
        assert_eq!(
            (rig.state().as_str(), rig.live_records(), rig.coordinator.next_deadline()),
            ("none", 0, None)
        );
    }
}

#[test]
fn an_old_client_s_own_retention_and_a_lowered_setting_take_effect() {
    let mut rig = Rig::new();
    rig.commit(4, commit("t", &[(0, 1)]).with_retention_time_ms(DAY));
    rig.commit(4, commit("t", &[(1, 1)]));
    rig.restart();
    rig.pass(2 * DAY);
    assert_eq!([rig.offset("t", 0), rig.offset("t", 1)], [-1, 1]);
    let mut settings = rig.settings.clone();
    settings.offsets_retention /= 7;
    rig.call(|coordinator, cx| coordinator.set_settings(cx, settings));
    rig.pass(0);
    assert_eq!(rig.offset("t", 1), -1);
}

#[test]
fn offsets_can_be_deleted_unless_the_group_may_be_using_them() {
    let mut rig = Rig::new();
    rig.topics.make("u", 2);
    assert_eq!(delete(&mut rig, "u", 0), Some(GroupIdNotFound));
    rig.commit(9, commit("u", &[(0, 1), (1, 1)]));
    let worker = rig.join(3, join("").with_protocol_type(own("connect")));
    assert_eq!(delete(&mut rig, "u", 0), Some(NonEmptyGroup));
    rig.leave(&worker.member_id, None);
    rig.join(3, join(""));
    let outcomes =
        [("t", 0), ("u", 2), ("u", 0)].map(|(topic, partition)| delete(&mut rig, topic, partition));
    assert_eq!(outcomes, [Some(GroupSubscribedToTopic), Some(UnknownTopicOrPartition), OK]);
    rig.restart();
    assert_eq!([rig.offset("u", 0), rig.offset("u", 1)], [-1, 1]);
}

#[test]
fn many_groups_that_are_due_at_once_are_served_in_bounded_steps() {
    let mut rig = Rig::new();
    for i in 0..200 {
        rig.commit(9, commit("t", &[(0, 1)]).with_group_id(own(&format!("g{i}")).into()));
    }
    rig.topics.make("t", 1);
    rig.call(Coordinator::handle_topics_deleted);
    rig.call(Coordinator::handle_timeout);
    assert_eq!(rig.coordinator.groups.len(), 200 - 64);
    rig.pass(0);
    assert_eq!(rig.live_records(), 0);
}
