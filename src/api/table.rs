//! The requests that Penstock serves. Dispatch, access control, the ApiVersions reply and the documented list all
//! come from here.

use std::ops::RangeInclusive;
use std::rc::Rc;

use bytes::{Bytes, BytesMut};
use futures_util::future::LocalBoxFuture;
use kafka_protocol::messages::ApiKey;

use super::errors::ErrorCodes;
use super::rights::Screened;
use super::*;
use crate::metadata::{Operation, ResourceType};
use crate::wire::{self, RequestHeader};

#[derive(Clone, Copy)]
pub enum Handler {
    /// Runs when the connection's earlier requests are answered, and before any later one starts. The body is the
    /// handler's own, so that a long wait pins no receive buffer.
    Alone(fn(Call, Bytes) -> Answer),
    /// Queues its work and then lets the next request start. Several such requests can share one sync.
    Overlapping(fn(Call, BytesMut) -> LocalBoxFuture<'static, Result<Answer, Hangup>>),
}

pub struct Api {
    pub key: ApiKey,
    pub versions: RangeInclusive<i16>,
    pub needs: Needs,
    handler: Handler,
}

/// The usual handler: a function from a decoded request, once it is screened, to a response.
macro_rules! typed {
    ($module:ident) => {
        Handler::Alone(|call, body| Box::pin(decode_and_answer(call, body, $module::handle)))
    };
}

macro_rules! needs {
    ($($operation:ident on $kind:ident),*) => { Needs::Rights(&[$((Operation::$operation, ResourceType::$kind)),*]) };
}

async fn decode_and_answer<Request: Screened<Response: ErrorCodes>>(
    call: Call,
    body: Bytes,
    handle: impl AsyncFnOnce(&Call, Request) -> Request::Response,
) -> Result<Reply, Hangup> {
    let request = wire::decode(body, call.version())?;
    call.reply(&call.screened(request, handle).await)
}

const fn api(key: ApiKey, versions: RangeInclusive<i16>, needs: Needs, handler: Handler) -> Api {
    Api { key, versions, needs, handler }
}

#[rustfmt::skip]
pub static APIS: &[Api] = &[
    // Versions 0 to 2 are refused when used, but librdkafka compresses only if they are listed.
    api(ApiKey::Produce, 0..=13, needs![Write on Topic, Write on TransactionalId],
        Handler::Overlapping(|call, body| Box::pin(produce::start(call, body)))),
    api(ApiKey::Fetch, wire::fetch::VERSIONS, needs![Read on Topic],
        Handler::Alone(|call, body| Box::pin(fetch::handle(call, body)))),
    api(ApiKey::ListOffsets, 1..=11, needs![Describe on Topic], typed!(list_offsets)),
    api(ApiKey::Metadata, 0..=13, needs![Describe on Topic], typed!(metadata)),
    api(ApiKey::OffsetCommit, 2..=10, needs![Read on Group, Read on Topic],
        Handler::Overlapping(|call, body| Box::pin(offset_commit::start(call, body)))),
    api(ApiKey::OffsetFetch, 1..=10, needs![Describe on Group, Describe on Topic], typed!(offset_fetch)),
    api(ApiKey::FindCoordinator, 0..=6, needs![Describe on Group, Describe on TransactionalId], typed!(find_coordinator)),
    api(ApiKey::JoinGroup, 0..=9, needs![Read on Group], typed!(join_group)),
    api(ApiKey::Heartbeat, 0..=4, needs![Read on Group], typed!(heartbeat)),
    api(ApiKey::LeaveGroup, 0..=5, needs![Read on Group], typed!(leave_group)),
    api(ApiKey::SyncGroup, 0..=5, needs![Read on Group], typed!(sync_group)),
    api(ApiKey::DescribeGroups, 0..=6, needs![Describe on Group], typed!(describe_groups)),
    api(ApiKey::ListGroups, 0..=5, needs![Describe on Group], typed!(list_groups)),
    api(ApiKey::SaslHandshake, 0..=1, Needs::Nothing,
        Handler::Alone(|call, body| Box::pin(login::sasl_handshake::handle(call, body)))),
    api(ApiKey::ApiVersions, api_versions::VERSIONS, Needs::Nothing, typed!(api_versions)),
    api(ApiKey::CreateTopics, 2..=7, needs![Create on Topic], typed!(create_topics)),
    api(ApiKey::DeleteTopics, 1..=6, needs![Delete on Topic], typed!(delete_topics)),
    api(ApiKey::DeleteRecords, 0..=2, needs![Delete on Topic], typed!(delete_records)),
    api(ApiKey::InitProducerId, 0..=5, needs![Write on TransactionalId], typed!(init_producer_id)),
    api(ApiKey::OffsetForLeaderEpoch, 2..=4, needs![Describe on Topic], typed!(offset_for_leader_epoch)),
    api(ApiKey::AddPartitionsToTxn, 0..=5, needs![Write on TransactionalId, Write on Topic], typed!(add_partitions_to_txn)),
    api(ApiKey::AddOffsetsToTxn, 0..=4, needs![Write on TransactionalId, Read on Group], typed!(add_offsets_to_txn)),
    api(ApiKey::EndTxn, 0..=5, needs![Write on TransactionalId], typed!(end_txn)),
    api(ApiKey::WriteTxnMarkers, 1..=2, needs![Alter on Cluster], typed!(write_txn_markers)),
    api(ApiKey::TxnOffsetCommit, 0..=6, needs![Write on TransactionalId, Read on Group, Read on Topic], typed!(txn_offset_commit)),
    api(ApiKey::DescribeAcls, 1..=3, needs![Describe on Cluster], typed!(describe_acls)),
    api(ApiKey::CreateAcls, 1..=3, needs![Alter on Cluster], typed!(create_acls)),
    api(ApiKey::DeleteAcls, 1..=3, needs![Alter on Cluster], typed!(delete_acls)),
    api(ApiKey::DescribeConfigs, 1..=4, needs![DescribeConfigs on Topic, DescribeConfigs on Cluster], typed!(describe_configs)),
    api(ApiKey::AlterConfigs, 0..=2, needs![AlterConfigs on Topic, AlterConfigs on Cluster], typed!(alter_configs)),
    api(ApiKey::AlterReplicaLogDirs, 1..=2, needs![Alter on Cluster], typed!(alter_replica_log_dirs)),
    api(ApiKey::DescribeLogDirs, 1..=5, needs![Describe on Cluster], typed!(describe_log_dirs)),
    api(ApiKey::SaslAuthenticate, 0..=2, Needs::Nothing,
        Handler::Alone(|call, body| Box::pin(login::sasl_authenticate::handle(call, body)))),
    api(ApiKey::CreatePartitions, 0..=3, needs![Alter on Topic], typed!(create_partitions)),
    api(ApiKey::DeleteGroups, 0..=3, needs![Delete on Group], typed!(delete_groups)),
    api(ApiKey::ElectLeaders, 0..=2, needs![Alter on Cluster], typed!(elect_leaders)),
    api(ApiKey::IncrementalAlterConfigs, 0..=1, needs![AlterConfigs on Topic, AlterConfigs on Cluster], typed!(incremental_alter_configs)),
    api(ApiKey::AlterPartitionReassignments, 0..=1, needs![Alter on Cluster], typed!(alter_partition_reassignments)),
    api(ApiKey::ListPartitionReassignments, 0..=0, needs![Describe on Cluster], typed!(list_partition_reassignments)),
    api(ApiKey::OffsetDelete, 0..=0, needs![Delete on Group, Read on Topic], typed!(offset_delete)),
    api(ApiKey::DescribeClientQuotas, 0..=1, needs![DescribeConfigs on Cluster], typed!(describe_client_quotas)),
    api(ApiKey::AlterClientQuotas, 0..=1, needs![AlterConfigs on Cluster], typed!(alter_client_quotas)),
    api(ApiKey::DescribeUserScramCredentials, 0..=0, needs![Describe on Cluster], typed!(describe_user_scram_credentials)),
    api(ApiKey::AlterUserScramCredentials, 0..=0, needs![Alter on Cluster], typed!(alter_user_scram_credentials)),
    api(ApiKey::DescribeQuorum, 0..=2, needs![Describe on Cluster], typed!(describe_quorum)),
    api(ApiKey::DescribeCluster, 0..=2, needs![], typed!(describe_cluster)),
    api(ApiKey::DescribeProducers, 0..=0, needs![Read on Topic], typed!(describe_producers)),
    api(ApiKey::UnregisterBroker, 0..=0, needs![Alter on Cluster], typed!(unregister_broker)),
    api(ApiKey::DescribeTransactions, 0..=0, needs![Describe on TransactionalId], typed!(describe_transactions)),
    api(ApiKey::ListTransactions, 0..=2, needs![Describe on TransactionalId], typed!(list_transactions)),
    api(ApiKey::ConsumerGroupHeartbeat, 0..=1, needs![Read on Group, Describe on Topic], typed!(consumer_group_heartbeat)),
    api(ApiKey::ConsumerGroupDescribe, 0..=1, needs![Describe on Group], typed!(consumer_group_describe)),
    api(ApiKey::ListConfigResources, 0..=1, needs![DescribeConfigs on Cluster], typed!(list_config_resources)),
    api(ApiKey::DescribeTopicPartitions, 0..=0, needs![Describe on Topic], typed!(describe_topic_partitions)),
    api(ApiKey::AddRaftVoter, 0..=1, needs![Alter on Cluster], typed!(add_raft_voter)),
    api(ApiKey::RemoveRaftVoter, 0..=0, needs![Alter on Cluster], typed!(remove_raft_voter)),
];

/// The call must be admitted before its handler runs.
pub fn dispatch(context: Rc<Context>, header: RequestHeader) -> Result<(Call, Handler), Hangup> {
    let (needs, handler) =
        match APIS.iter().find(|api| api.key == header.api_key && api.versions.contains(&header.version)) {
            Some(api) => (api.needs, api.handler),
            None if header.api_key == ApiKey::ApiVersions => (
                Needs::Nothing,
                Handler::Alone(|call, _| Box::pin(async move { api_versions::unknown_version(&call) })),
            ),
            None => return Err(Hangup::Unsupported(header.api_key, header.version)),
        };
    Ok((Call { context, header, needs }, handler))
}
