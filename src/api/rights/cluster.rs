//! Requests that need a right on the cluster, and are refused whole.

use kafka_protocol::messages::*;

use super::{Pass, Screened, Screening};

impl Screened for ApiVersionsRequest {
    fn screen(&mut self, _: &Pass) -> Screening<ApiVersionsResponse> {
        Screening::Passed
    }
}

/// Each request, and its refusal: from an empty response, the request and the error's code.
macro_rules! on_cluster {
    ($($request:ty => $refuse:expr;)+) => {$(
        impl Screened for $request {
            fn screen(&mut self, pass: &Pass) -> Screening<Self::Response> {
                let refuse: fn(Self::Response, &Self, i16) -> Self::Response = $refuse;
                Screening::whole(pass.cluster(), |code| refuse(Default::default(), self, code.code()))
            }
        }
    )+};
}

on_cluster! {
    DescribeLogDirsRequest => |response, _, code| response.with_error_code(code);
    ListConfigResourcesRequest => |response, _, code| response.with_error_code(code);
    ListPartitionReassignmentsRequest => |response, _, code| response.with_error_code(code);
    AlterPartitionReassignmentsRequest => |response, _, code| response.with_error_code(code);
    DescribeQuorumRequest => |response, _, code| response.with_error_code(code);
    UnregisterBrokerRequest => |response, _, code| response.with_error_code(code);
    AddRaftVoterRequest => |response, _, code| response.with_error_code(code);
    RemoveRaftVoterRequest => |response, _, code| response.with_error_code(code);
    DescribeAclsRequest => |response, _, code| response.with_error_code(code);
    DescribeClientQuotasRequest => |response, _, code| response.with_error_code(code).with_entries(None);
    DescribeUserScramCredentialsRequest => |response, request, code| {
        let refused = describe_user_scram_credentials_response::DescribeUserScramCredentialsResult::default();
        let results = request.users.iter().flatten().map(|_| refused.clone().with_error_code(code));
        response.with_error_code(code).with_results(results.collect())
    };
    CreateAclsRequest => |response, request, code| {
        let refused = create_acls_response::AclCreationResult::default().with_error_code(code);
        response.with_results(vec![refused; request.creations.len()])
    };
    DeleteAclsRequest => |response, request, code| {
        let refused = delete_acls_response::DeleteAclsFilterResult::default().with_error_code(code);
        response.with_filter_results(vec![refused; request.filters.len()])
    };
    AlterUserScramCredentialsRequest => |response, request, code| {
        let refused = alter_user_scram_credentials_response::AlterUserScramCredentialsResult::default().with_error_code(code);
        let users = request.deletions.iter().map(|it| &it.name).chain(request.upsertions.iter().map(|it| &it.name));
        let users = std::collections::BTreeSet::from_iter(users);
        response.with_results(users.into_iter().map(|user| refused.clone().with_user(user.clone())).collect())
    };
    AlterClientQuotasRequest => |response, request, code| {
        let refused = |entry| crate::api::alter_client_quotas::answer(entry).with_error_code(code);
        response.with_entries(request.entries.iter().map(refused).collect())
    };
    AlterReplicaLogDirsRequest => |response, request, code| {
        use alter_replica_log_dirs_response::{AlterReplicaLogDirPartitionResult as Partition, AlterReplicaLogDirTopicResult as Topic};
        let topics = request.dirs.iter().flat_map(|directory| &directory.topics).map(|topic| {
            let refused = |&index| Partition::default().with_partition_index(index).with_error_code(code);
            Topic::default().with_topic_name(topic.name.clone()).with_partitions(topic.partitions.iter().map(refused).collect())
        });
        response.with_results(topics.collect())
    };
    WriteTxnMarkersRequest => |response, request, code| {
        use write_txn_markers_response::{WritableTxnMarkerPartitionResult as Partition, WritableTxnMarkerResult as Marker, WritableTxnMarkerTopicResult as Topic};
        let markers = request.markers.iter().map(|marker| {
            let topics = marker.topics.iter().map(|topic| {
                let refused = |&index| Partition::default().with_partition_index(index).with_error_code(code);
                Topic::default().with_name(topic.name.clone()).with_partitions(topic.partition_indexes.iter().map(refused).collect())
            });
            Marker::default().with_producer_id(marker.producer_id).with_topics(topics.collect())
        });
        response.with_markers(markers.collect())
    };
}

impl Screened for ElectLeadersRequest {
    fn screen(&mut self, pass: &Pass) -> Screening<ElectLeadersResponse> {
        use elect_leaders_response::{PartitionResult, ReplicaElectionResult};
        Screening::whole(pass.cluster(), |code| {
            let topics = self.topic_partitions.iter().flatten().map(|topic| {
                let refused =
                    |&index| PartitionResult::default().with_partition_id(index).with_error_code(code.code());
                let partitions = topic.partitions.iter().map(refused).collect();
                ReplicaElectionResult::default()
                    .with_topic(topic.topic.clone())
                    .with_partition_result(partitions)
            });
            ElectLeadersResponse::default()
                .with_error_code(if pass.call.version() > 0 { code.code() } else { 0 })
                .with_replica_election_results(topics.collect())
        })
    }
}
