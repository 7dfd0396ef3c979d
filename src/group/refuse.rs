//! Replies that refuse a whole request, where an error code alone does not make a valid one.

use kafka_protocol::messages::offset_commit_response::{
    OffsetCommitResponsePartition, OffsetCommitResponseTopic,
};
use kafka_protocol::messages::offset_fetch_request::OffsetFetchRequestGroup;
use kafka_protocol::messages::offset_fetch_response::OffsetFetchResponseGroup;
use kafka_protocol::messages::{
    ConsumerGroupHeartbeatResponse, JoinGroupResponse, OffsetCommitRequest, OffsetCommitResponse,
    SyncGroupResponse,
};
use kafka_protocol::protocol::StrBytes;

use super::offsets::no_offsets;
use crate::types::{ErrorCode, Refusal};

/// sarama, which sends earlier versions of OffsetFetch, heeds a partition's error before the group's.
const GROUP_ERROR_FIRST_SINCE: i16 = 9;

pub fn join_group(member_id: StrBytes, version: i16, code: ErrorCode) -> JoinGroupResponse {
    JoinGroupResponse::default()
        .with_error_code(code.code())
        .with_member_id(member_id)
        .with_protocol_name((version < 7).then(StrBytes::new))
}

pub fn sync_group(code: ErrorCode) -> SyncGroupResponse {
    SyncGroupResponse::default().with_error_code(code.code())
}

pub fn consumer_group_heartbeat(refusal: Refusal) -> ConsumerGroupHeartbeatResponse {
    ConsumerGroupHeartbeatResponse::default()
        .with_error_code(refusal.code.code())
        .with_error_message(refusal.message.map(StrBytes::from))
}

pub fn offset_commit(request: &OffsetCommitRequest, code: ErrorCode) -> OffsetCommitResponse {
    let refused = OffsetCommitResponsePartition::default().with_error_code(code.code());
    let topics = request.topics.iter().map(|topic| {
        let partitions =
            topic.partitions.iter().map(|p| refused.clone().with_partition_index(p.partition_index));
        OffsetCommitResponseTopic::default()
            .with_name(topic.name.clone())
            .with_topic_id(topic.topic_id)
            .with_partitions(partitions.collect())
    });
    OffsetCommitResponse::default().with_topics(topics.collect())
}

pub fn offset_fetch(
    request: &OffsetFetchRequestGroup,
    version: i16,
    code: ErrorCode,
) -> OffsetFetchResponseGroup {
    let response = OffsetFetchResponseGroup::default().with_group_id(request.group_id.clone());
    let topics =
        |code: ErrorCode| request.topics.iter().flatten().map(|it| no_offsets(it, code.code())).collect();
    match (version, code) {
        // Version 1 has errors only for partitions.
        (..2, _) => response.with_topics(topics(code)),
        // librdkafka looks for the new coordinator, but asks it only about partitions that are unstable. It would never
        // read the others.
        (GROUP_ERROR_FIRST_SINCE.., ErrorCode::NotCoordinator | ErrorCode::CoordinatorNotAvailable) => {
            response.with_error_code(code.code()).with_topics(topics(ErrorCode::UnstableOffsetCommit))
        }
        _ => response.with_error_code(code.code()),
    }
}
