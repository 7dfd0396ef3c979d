//! Requests as clients send them, all for the group `g`.

use bytes::{Buf, BufMut, Bytes};
use kafka_protocol::messages::*;
use kafka_protocol::protocol::{Decodable, Encodable, StrBytes};

use crate::coordination::own;
use crate::group::protocols::by_topic;
use crate::types::PartitionId;

pub const SESSION_MS: i32 = 10_000;
pub const REBALANCE_MS: i32 = 30_000;

/// Partitions under their topics' names.
pub type Named<'a> = &'a [(&'a str, &'a [i32])];

pub fn group() -> GroupId {
    own("g").into()
}

fn versioned(message: impl Encodable) -> Bytes {
    let mut bytes = Vec::new();
    bytes.put_i16(1);
    message.encode(&mut bytes, 1).unwrap();
    bytes.into()
}

pub fn unversioned<M: Decodable>(mut bytes: Bytes) -> M {
    let version = bytes.get_i16();
    M::decode(&mut bytes, version).unwrap()
}

pub fn subscription(topics: &[&str], owned: Named, user_data: &[u8]) -> Bytes {
    let owned = owned.iter().map(|(topic, partitions)| {
        consumer_protocol_subscription::TopicPartition::default()
            .with_topic(own(topic).into())
            .with_partitions(partitions.to_vec())
    });
    versioned(
        ConsumerProtocolSubscription::default()
            .with_topics(topics.iter().map(|topic| own(topic)).collect())
            .with_user_data(Some(Bytes::copy_from_slice(user_data)))
            .with_owned_partitions(owned.collect()),
    )
}

pub fn assignment(partitions: Named) -> Bytes {
    let partitions = partitions.iter().map(|(topic, partitions)| {
        consumer_protocol_assignment::TopicPartition::default()
            .with_topic(own(topic).into())
            .with_partitions(partitions.to_vec())
    });
    versioned(ConsumerProtocolAssignment::default().with_assigned_partitions(partitions.collect()))
}

pub fn offer(name: &str, metadata: Bytes) -> join_group_request::JoinGroupRequestProtocol {
    join_group_request::JoinGroupRequestProtocol::default().with_name(own(name)).with_metadata(metadata)
}

/// A consumer of the topic `t`.
pub fn join(member_id: &str) -> JoinGroupRequest {
    JoinGroupRequest::default()
        .with_group_id(group())
        .with_member_id(own(member_id))
        .with_session_timeout_ms(SESSION_MS)
        .with_rebalance_timeout_ms(REBALANCE_MS)
        .with_protocol_type(own("consumer"))
        .with_protocols(vec![offer("range", subscription(&["t"], &[], b""))])
}

pub fn static_join(instance: &str, member_id: &str) -> JoinGroupRequest {
    join(member_id).with_group_instance_id(Some(own(instance)))
}

pub fn sync(joined: &JoinGroupResponse, shares: &[(&StrBytes, Bytes)]) -> SyncGroupRequest {
    let shares = shares.iter().map(|(id, share)| {
        sync_group_request::SyncGroupRequestAssignment::default()
            .with_member_id(own(id))
            .with_assignment(share.clone())
    });
    SyncGroupRequest::default()
        .with_group_id(group())
        .with_member_id(joined.member_id.clone())
        .with_generation_id(joined.generation_id)
        .with_protocol_type(joined.protocol_type.clone())
        .with_protocol_name(joined.protocol_name.clone())
        .with_assignments(shares.collect())
}

pub fn heartbeat(joined: &JoinGroupResponse) -> HeartbeatRequest {
    HeartbeatRequest::default()
        .with_group_id(group())
        .with_member_id(joined.member_id.clone())
        .with_generation_id(joined.generation_id)
}

pub fn leave(member_id: &str, instance: Option<&str>) -> LeaveGroupRequest {
    let member = leave_group_request::MemberIdentity::default()
        .with_member_id(own(member_id))
        .with_group_instance_id(instance.map(own));
    LeaveGroupRequest::default().with_group_id(group()).with_members(vec![member])
}

pub fn beat(member_id: &str, epoch: i32) -> ConsumerGroupHeartbeatRequest {
    ConsumerGroupHeartbeatRequest::default()
        .with_group_id(group())
        .with_member_id(own(member_id))
        .with_member_epoch(epoch)
}

pub fn beat_owning<'a>(
    member_id: &str,
    epoch: i32,
    owned: impl IntoIterator<Item = &'a PartitionId>,
) -> ConsumerGroupHeartbeatRequest {
    let owned = by_topic(owned).into_iter().map(|(topic, partitions)| {
        consumer_group_heartbeat_request::TopicPartitions::default()
            .with_topic_id(topic.0)
            .with_partitions(partitions)
    });
    beat(member_id, epoch).with_topic_partitions(Some(owned.collect()))
}

pub fn names(topics: &[&str]) -> Option<Vec<TopicName>> {
    Some(topics.iter().map(|topic| own(topic).into()).collect())
}

/// The first heartbeat of a consumer of the topic `t`.
pub fn first_beat(member_id: &str) -> ConsumerGroupHeartbeatRequest {
    beat_owning(member_id, 0, [])
        .with_rebalance_timeout_ms(REBALANCE_MS)
        .with_subscribed_topic_names(names(&["t"]))
}

pub fn assigned(response: &ConsumerGroupHeartbeatResponse) -> Option<Vec<PartitionId>> {
    let topics = response.assignment.as_ref()?.topic_partitions.iter();
    let ids = topics.flat_map(|t| {
        t.partitions.iter().map(|&index| PartitionId { topic: crate::types::TopicId(t.topic_id), index })
    });
    Some(ids.collect())
}

/// A commit from outside the group, of `(partition, offset)` pairs.
pub fn commit(topic: &str, offsets: &[(i32, i64)]) -> OffsetCommitRequest {
    let partitions = offsets.iter().map(|&(partition, offset)| {
        offset_commit_request::OffsetCommitRequestPartition::default()
            .with_partition_index(partition)
            .with_committed_offset(offset)
    });
    let topic = offset_commit_request::OffsetCommitRequestTopic::default()
        .with_name(own(topic).into())
        .with_partitions(partitions.collect());
    OffsetCommitRequest::default().with_group_id(group()).with_topics(vec![topic])
}

pub fn commit_as(member_id: &str, epoch: i32, topic: &str, offsets: &[(i32, i64)]) -> OffsetCommitRequest {
    commit(topic, offsets).with_member_id(own(member_id)).with_generation_id_or_member_epoch(epoch)
}

pub fn fetch(topic: &str, partitions: &[i32]) -> offset_fetch_request::OffsetFetchRequestGroup {
    let topic = offset_fetch_request::OffsetFetchRequestTopics::default()
        .with_name(own(topic).into())
        .with_partition_indexes(partitions.to_vec());
    offset_fetch_request::OffsetFetchRequestGroup::default()
        .with_group_id(group())
        .with_topics(Some(vec![topic]))
}
