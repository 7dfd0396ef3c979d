//! The requests that Penstock serves. Dispatch, the ApiVersions reply and the documented list all come from here.

use std::ops::RangeInclusive;

use bytes::{Bytes, BytesMut};
use futures_util::future::LocalBoxFuture;
use kafka_protocol::messages::ApiKey;
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion};

use super::*;
use crate::wire::{self, RequestHeader};

#[derive(Clone, Copy)]
pub enum Handler {
    /// Runs when the connection's earlier requests are answered, and before any later one starts. The body is the
    /// handler's own, so that a long wait pins no receive buffer.
    Alone(fn(Call, Bytes) -> Answer),
    /// Queues its work and then lets the next request start. Several such requests can share one sync.
    Overlapping(fn(Call, BytesMut) -> LocalBoxFuture<'static, Result<Answer, Hangup>>),
}

pub(super) struct Api {
    pub key: ApiKey,
    pub versions: RangeInclusive<i16>,
    handler: Handler,
}

/// The usual handler: a function from a decoded request to a response.
macro_rules! typed {
    ($module:ident) => {
        Handler::Alone(|call, body| Box::pin(decode_and_answer(call, body, $module::handle)))
    };
}

async fn decode_and_answer<Request: Decodable, Response: Encodable + HeaderVersion>(
    call: Call,
    body: Bytes,
    handle: impl AsyncFnOnce(&Call, Request) -> Response,
) -> Result<Reply, Hangup> {
    let request = wire::decode(body, call.version())?;
    call.reply(&handle(&call, request).await)
}

const fn api(key: ApiKey, versions: RangeInclusive<i16>, handler: Handler) -> Api {
    Api { key, versions, handler }
}

#[rustfmt::skip]
pub(super) static APIS: &[Api] = &[
    // Versions 0 to 2 are refused when used, but librdkafka compresses only if they are listed.
    api(ApiKey::Produce, 0..=13, Handler::Overlapping(|call, body| Box::pin(produce::start(call, body)))),
    api(ApiKey::Fetch, wire::fetch::VERSIONS, Handler::Alone(|call, body| Box::pin(fetch::handle(call, body)))),
    api(ApiKey::ListOffsets, 1..=11, typed!(list_offsets)),
    api(ApiKey::Metadata, 0..=13, typed!(metadata)),
    api(ApiKey::OffsetCommit, 2..=10, Handler::Overlapping(|call, body| Box::pin(offset_commit::start(call, body)))),
    api(ApiKey::OffsetFetch, 1..=10, typed!(offset_fetch)),
    api(ApiKey::FindCoordinator, 0..=6, typed!(find_coordinator)),
    api(ApiKey::JoinGroup, 0..=9, typed!(join_group)),
    api(ApiKey::Heartbeat, 0..=4, typed!(heartbeat)),
    api(ApiKey::LeaveGroup, 0..=5, typed!(leave_group)),
    api(ApiKey::SyncGroup, 0..=5, typed!(sync_group)),
    api(ApiKey::DescribeGroups, 0..=6, typed!(describe_groups)),
    api(ApiKey::ListGroups, 0..=5, typed!(list_groups)),
    api(ApiKey::ApiVersions, api_versions::VERSIONS, typed!(api_versions)),
    api(ApiKey::CreateTopics, 2..=7, typed!(create_topics)),
    api(ApiKey::DeleteTopics, 1..=6, typed!(delete_topics)),
    api(ApiKey::DeleteRecords, 0..=2, typed!(delete_records)),
    api(ApiKey::InitProducerId, 0..=5, typed!(init_producer_id)),
    api(ApiKey::OffsetForLeaderEpoch, 2..=4, typed!(offset_for_leader_epoch)),
    api(ApiKey::DescribeConfigs, 1..=4, typed!(describe_configs)),
    api(ApiKey::AlterConfigs, 0..=2, typed!(alter_configs)),
    api(ApiKey::AlterReplicaLogDirs, 1..=2, typed!(alter_replica_log_dirs)),
    api(ApiKey::DescribeLogDirs, 1..=5, typed!(describe_log_dirs)),
    api(ApiKey::CreatePartitions, 0..=3, typed!(create_partitions)),
    api(ApiKey::DeleteGroups, 0..=3, typed!(delete_groups)),
    api(ApiKey::ElectLeaders, 0..=2, typed!(elect_leaders)),
    api(ApiKey::IncrementalAlterConfigs, 0..=1, typed!(incremental_alter_configs)),
    api(ApiKey::AlterPartitionReassignments, 0..=1, typed!(alter_partition_reassignments)),
    api(ApiKey::ListPartitionReassignments, 0..=0, typed!(list_partition_reassignments)),
    api(ApiKey::OffsetDelete, 0..=0, typed!(offset_delete)),
    api(ApiKey::DescribeQuorum, 0..=2, typed!(describe_quorum)),
    api(ApiKey::DescribeCluster, 0..=2, typed!(describe_cluster)),
    api(ApiKey::DescribeProducers, 0..=0, typed!(describe_producers)),
    api(ApiKey::UnregisterBroker, 0..=0, typed!(unregister_broker)),
    api(ApiKey::ConsumerGroupHeartbeat, 0..=1, typed!(consumer_group_heartbeat)),
    api(ApiKey::ConsumerGroupDescribe, 0..=1, typed!(consumer_group_describe)),
    api(ApiKey::ListConfigResources, 0..=1, typed!(list_config_resources)),
    api(ApiKey::DescribeTopicPartitions, 0..=0, typed!(describe_topic_partitions)),
    api(ApiKey::AddRaftVoter, 0..=1, typed!(add_raft_voter)),
    api(ApiKey::RemoveRaftVoter, 0..=0, typed!(remove_raft_voter)),
];

pub fn handler(header: &RequestHeader) -> Result<Handler, Hangup> {
    match APIS.iter().find(|api| api.key == header.api_key && api.versions.contains(&header.version)) {
        Some(api) => Ok(api.handler),
        None if header.api_key == ApiKey::ApiVersions => {
            Ok(Handler::Alone(|call, _| Box::pin(async move { api_versions::unknown_version(&call) })))
        }
        None => Err(Hangup::Unsupported(header.api_key, header.version)),
    }
}
