//! TxnOffsetCommit, which is served in the shape of an OffsetCommit.

use kafka_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use kafka_protocol::messages::txn_offset_commit_response::{
    TxnOffsetCommitResponsePartition, TxnOffsetCommitResponseTopic,
};
use kafka_protocol::messages::{
    OffsetCommitRequest, OffsetCommitResponse, TxnOffsetCommitRequest, TxnOffsetCommitResponse,
};

use crate::types::ErrorCode;

/// This version names topics by id, and knows the errors of the consumer protocol.
const TOPIC_IDS_SINCE: i16 = 6;

/// The request, and the version of OffsetCommit whose rules it follows.
pub fn from_txn_offset_commit(request: TxnOffsetCommitRequest, version: i16) -> (OffsetCommitRequest, i16) {
    let topics = request.topics.into_iter().map(|topic| {
        let partitions = topic.partitions.into_iter().map(|partition| {
            OffsetCommitRequestPartition::default()
                .with_partition_index(partition.partition_index)
                .with_committed_offset(partition.committed_offset)
                .with_committed_leader_epoch(partition.committed_leader_epoch)
                .with_committed_metadata(partition.committed_metadata)
        });
        OffsetCommitRequestTopic::default()
            .with_name(topic.name)
            .with_topic_id(topic.topic_id)
            .with_partitions(partitions.collect())
    });
    let request = OffsetCommitRequest::default()
        .with_group_id(request.group_id)
        .with_generation_id_or_member_epoch(request.generation_id_or_member_epoch)
        .with_member_id(request.member_id)
        .with_group_instance_id(request.group_instance_id)
        .with_topics(topics.collect());
    (request, if version >= TOPIC_IDS_SINCE { 10 } else { 9 })
}

/// The reply in this version of TxnOffsetCommit.
pub fn into_txn_offset_commit(response: OffsetCommitResponse, version: i16) -> TxnOffsetCommitResponse {
    let known = |code| match ErrorCode::try_from_code(code) {
        Some(ErrorCode::GroupIdNotFound | ErrorCode::StaleMemberEpoch) if version < TOPIC_IDS_SINCE => {
            ErrorCode::IllegalGeneration.code()
        }
        _ => code,
    };
    let topics = response.topics.into_iter().map(|topic| {
        let partitions = topic.partitions.into_iter().map(|partition| {
            TxnOffsetCommitResponsePartition::default()
                .with_partition_index(partition.partition_index)
                .with_error_code(known(partition.error_code))
        });
        TxnOffsetCommitResponseTopic::default()
            .with_name(topic.name)
            .with_topic_id(topic.topic_id)
            .with_partitions(partitions.collect())
    });
    TxnOffsetCommitResponse::default().with_topics(topics.collect())
}
