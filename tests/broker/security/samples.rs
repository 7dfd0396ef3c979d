//! For each request, enough samples to name one resource of every type that it can name.

use bytes::Bytes;
use kafka_protocol::messages::*;
use kafka_protocol::protocol::{Request, StrBytes};
use penstock::client::frame;
use penstock::types::TopicId;

use crate::harness::requests::{self, batch, name, text};

/// That of the topic, the group and the transactional id.
pub const NAME: &str = "x";

pub struct Sample {
    pub frame: Vec<u8>,
    /// The reply as `Debug` writes it.
    pub show: Box<dyn Fn(Bytes) -> String>,
}

fn sample<R: Request<Response: std::fmt::Debug>>(request: R, version: i16) -> Sample {
    let show = move |reply| format!("{:?}", frame::decode::<R>(reply, version, 0).unwrap());
    Sample { frame: frame::encode(&request, version).unwrap(), show: Box::new(show) }
}

fn one<T: Default>(fill: impl FnOnce(&mut T)) -> Vec<T> {
    let mut item = T::default();
    fill(&mut item);
    vec![item]
}

/// There are none for versions that are refused whatever the rights, or that only Kafka's brokers send.
#[rustfmt::skip]
pub fn samples(key: ApiKey, v: i16, TopicId(id): TopicId) -> Vec<Sample> {
    let (x, topic) = (|| text(NAME), || name(NAME));
    let (group, transaction) = (|| GroupId(x()), || TransactionalId(x()));
    // Some requests name topics by id from a version on.
    let named = |since| if v < since { (topic(), Default::default()) } else { (TopicName::default(), id) };
    let settings = [(2, x()), (4, StrBytes::new())];
    macro_rules! ask {
        ($request:ty $(, $field:ident = $value:expr)*) => {{
            #[allow(unused_mut)]
            let mut request = <$request>::default();
            $(request.$field = $value;)*
            vec![sample(request, v)]
        }};
    }
    macro_rules! item {
        ($item:ty $(, $field:ident = $value:expr)*) => { one(|_item: &mut $item| { $(_item.$field = $value;)* }) };
    }
    macro_rules! both_settings {
        ($request:ty, $item:ty) => {
            ask!($request, resources = settings.into_iter().flat_map(|(kind, name)| item!($item, resource_type = kind, resource_name = name)).collect())
        };
    }
    match key {
        ApiKey::Produce if v < 3 => Vec::new(),
        ApiKey::Produce => {
            let mut request = requests::produce(NAME, 1, [(0, batch("v"))]).with_transactional_id(Some(transaction()));
            (request.topic_data[0].name, request.topic_data[0].topic_id) = named(13);
            vec![sample(request, v)]
        }
        ApiKey::Fetch => {
            let mut request = requests::fetch(NAME, [(0, 0)]);
            (request.topics[0].topic, request.topics[0].topic_id) = named(13);
            vec![sample(request, v)]
        }
        ApiKey::ListOffsets => ask!(ListOffsetsRequest, topics = item!(list_offsets_request::ListOffsetsTopic, name = topic(), partitions = one(|_| ()))),
        ApiKey::Metadata => ask!(MetadataRequest, topics = Some(item!(metadata_request::MetadataRequestTopic, name = Some(topic()), topic_id = named(12).1))),
        ApiKey::OffsetCommit => ask!(OffsetCommitRequest, group_id = group(),
            topics = item!(offset_commit_request::OffsetCommitRequestTopic, name = named(10).0, topic_id = named(10).1, partitions = one(|_| ()))),
        ApiKey::OffsetFetch if v < 8 => ask!(OffsetFetchRequest, group_id = group(),
            topics = Some(item!(offset_fetch_request::OffsetFetchRequestTopic, name = topic(), partition_indexes = vec![0]))),
        ApiKey::OffsetFetch => ask!(OffsetFetchRequest, groups = item!(offset_fetch_request::OffsetFetchRequestGroup, group_id = group(),
            topics = Some(item!(offset_fetch_request::OffsetFetchRequestTopics, name = named(10).0, topic_id = named(10).1, partition_indexes = vec![0])))),
        ApiKey::FindCoordinator if v < 1 => Vec::new(),
        ApiKey::FindCoordinator if v < 4 => (0..2).flat_map(|kind| ask!(FindCoordinatorRequest, key_type = kind, key = x())).collect(),
        ApiKey::FindCoordinator => (0..2).flat_map(|kind| ask!(FindCoordinatorRequest, key_type = kind, coordinator_keys = vec![x()])).collect(),
        ApiKey::JoinGroup => ask!(JoinGroupRequest, group_id = group()),
        ApiKey::Heartbeat => ask!(HeartbeatRequest, group_id = group()),
        ApiKey::LeaveGroup => ask!(LeaveGroupRequest, group_id = group()),
        ApiKey::SyncGroup => ask!(SyncGroupRequest, group_id = group()),
        ApiKey::DescribeGroups => ask!(DescribeGroupsRequest, groups = vec![group()]),
        ApiKey::ListGroups => ask!(ListGroupsRequest),
        ApiKey::CreateTopics => ask!(CreateTopicsRequest, topics = item!(create_topics_request::CreatableTopic, name = topic())),
        ApiKey::DeleteTopics if v < 6 => ask!(DeleteTopicsRequest, topic_names = vec![topic()]),
        ApiKey::DeleteTopics => ask!(DeleteTopicsRequest, topics = item!(delete_topics_request::DeleteTopicState, name = None, topic_id = id)),
        ApiKey::DeleteRecords => ask!(DeleteRecordsRequest, topics = item!(delete_records_request::DeleteRecordsTopic, name = topic(), partitions = one(|_| ()))),
        ApiKey::InitProducerId => ask!(InitProducerIdRequest, transactional_id = Some(transaction())),
        ApiKey::OffsetForLeaderEpoch => ask!(OffsetForLeaderEpochRequest,
            topics = item!(offset_for_leader_epoch_request::OffsetForLeaderTopic, topic = topic(), partitions = one(|_| ()))),
        ApiKey::AddPartitionsToTxn if v >= 4 => Vec::new(),
        ApiKey::AddPartitionsToTxn => ask!(AddPartitionsToTxnRequest, v3_and_below_transactional_id = transaction(),
            v3_and_below_topics = item!(add_partitions_to_txn_request::AddPartitionsToTxnTopic, name = topic(), partitions = vec![0])),
        ApiKey::AddOffsetsToTxn => ask!(AddOffsetsToTxnRequest, transactional_id = transaction(), group_id = group()),
        ApiKey::EndTxn => ask!(EndTxnRequest, transactional_id = transaction()),
        ApiKey::WriteTxnMarkers => ask!(WriteTxnMarkersRequest, markers = item!(write_txn_markers_request::WritableTxnMarker,
            topics = item!(write_txn_markers_request::WritableTxnMarkerTopic, name = topic(), partition_indexes = vec![9]))),
        ApiKey::TxnOffsetCommit => ask!(TxnOffsetCommitRequest, transactional_id = transaction(), group_id = group(),
            topics = item!(txn_offset_commit_request::TxnOffsetCommitRequestTopic, name = named(6).0, topic_id = named(6).1, partitions = one(|_| ()))),
        ApiKey::DescribeAcls => ask!(DescribeAclsRequest),
        ApiKey::CreateAcls => ask!(CreateAclsRequest, creations = one(|_| ())),
        ApiKey::DeleteAcls => ask!(DeleteAclsRequest, filters = one(|_| ())),
        ApiKey::DescribeConfigs => both_settings!(DescribeConfigsRequest, describe_configs_request::DescribeConfigsResource),
        ApiKey::AlterConfigs => both_settings!(AlterConfigsRequest, alter_configs_request::AlterConfigsResource),
        ApiKey::IncrementalAlterConfigs => both_settings!(IncrementalAlterConfigsRequest, incremental_alter_configs_request::AlterConfigsResource),
        ApiKey::AlterReplicaLogDirs => ask!(AlterReplicaLogDirsRequest, dirs = item!(alter_replica_log_dirs_request::AlterReplicaLogDir,
            topics = item!(alter_replica_log_dirs_request::AlterReplicaLogDirTopic, name = topic(), partitions = vec![9]))),
        // Versions before 3 have no error code, and list nothing.
        ApiKey::DescribeLogDirs if v < 3 => Vec::new(),
        ApiKey::DescribeLogDirs => ask!(DescribeLogDirsRequest),
        ApiKey::CreatePartitions => ask!(CreatePartitionsRequest, topics = item!(create_partitions_request::CreatePartitionsTopic, name = topic())),
        ApiKey::DeleteGroups => ask!(DeleteGroupsRequest, groups_names = vec![group()]),
        ApiKey::ElectLeaders => ask!(ElectLeadersRequest, topic_partitions = Some(item!(elect_leaders_request::TopicPartitions, topic = topic(), partitions = vec![0]))),
        ApiKey::AlterPartitionReassignments => ask!(AlterPartitionReassignmentsRequest),
        ApiKey::ListPartitionReassignments => ask!(ListPartitionReassignmentsRequest),
        ApiKey::OffsetDelete => ask!(OffsetDeleteRequest, group_id = group(),
            topics = item!(offset_delete_request::OffsetDeleteRequestTopic, name = topic(), partitions = item!(offset_delete_request::OffsetDeleteRequestPartition, partition_index = 9))),
        ApiKey::DescribeClientQuotas => ask!(DescribeClientQuotasRequest),
        ApiKey::AlterClientQuotas => ask!(AlterClientQuotasRequest, entries = one(|_| ())),
        ApiKey::DescribeUserScramCredentials => ask!(DescribeUserScramCredentialsRequest),
        ApiKey::AlterUserScramCredentials => ask!(AlterUserScramCredentialsRequest, deletions = one(|_| ())),
        ApiKey::DescribeQuorum => ask!(DescribeQuorumRequest),
        ApiKey::UpdateFeatures => ask!(UpdateFeaturesRequest),
        ApiKey::DescribeCluster => ask!(DescribeClusterRequest),
        ApiKey::DescribeProducers => ask!(DescribeProducersRequest, topics = item!(describe_producers_request::TopicRequest, name = topic(), partition_indexes = vec![0])),
        ApiKey::UnregisterBroker => ask!(UnregisterBrokerRequest, broker_id = BrokerId(99)),
        ApiKey::DescribeTransactions => ask!(DescribeTransactionsRequest, transactional_ids = vec![transaction()]),
        ApiKey::ListTransactions => ask!(ListTransactionsRequest),
        ApiKey::ConsumerGroupHeartbeat => ask!(ConsumerGroupHeartbeatRequest, group_id = group(), member_epoch = 9, subscribed_topic_names = Some(vec![topic()])),
        ApiKey::ConsumerGroupDescribe => ask!(ConsumerGroupDescribeRequest, group_ids = vec![group()]),
        ApiKey::ListConfigResources => ask!(ListConfigResourcesRequest),
        ApiKey::DescribeTopicPartitions => ask!(DescribeTopicPartitionsRequest, topics = item!(describe_topic_partitions_request::TopicRequest, name = topic())),
        ApiKey::AddRaftVoter => ask!(AddRaftVoterRequest, voter_id = 99),
        ApiKey::RemoveRaftVoter => ask!(RemoveRaftVoterRequest, voter_id = 99),
        _ => panic!("{key:?} is served, and needs a sample here"),
    }
}
