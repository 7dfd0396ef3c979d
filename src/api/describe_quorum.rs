use kafka_protocol::messages::describe_quorum_response::{
    Listener, Node, PartitionData, ReplicaState, TopicData,
};
use kafka_protocol::messages::{BrokerId, DescribeQuorumRequest, DescribeQuorumResponse};

use super::Call;
use super::reply::{error_of, text, topic_name};
use crate::quorum::{Description, Member};
use crate::types::{ErrorCode, Timestamp};

/// Kafka keeps its metadata in partition 0 of this topic, and its tools ask for it by name.
const METADATA_TOPIC: &str = "__cluster_metadata";
const LISTENER: &str = "CONTROLLER";

/// From this version on, a reply has directories, addresses and messages.
const KIP_853: i16 = 2;

pub async fn handle(call: &Call, request: DescribeQuorumRequest) -> DescribeQuorumResponse {
    let response = DescribeQuorumResponse::default().with_error_message(None);
    let is_for_metadata = matches!(&request.topics[..], [topic] if topic.topic_name.as_str() == METADATA_TOPIC
        && matches!(&topic.partitions[..], [partition] if partition.partition_index == 0));
    if !is_for_metadata {
        return response.with_error_code(ErrorCode::UnknownTopicOrPartition.code());
    }
    let outcome = call.quorum().describe().await;
    let Ok(quorum) = outcome else {
        let (code, message) = error_of(&outcome);
        return response.with_error_code(code).with_error_message(message);
    };
    let topic = TopicData::default().with_topic_name(topic_name(METADATA_TOPIC));
    let nodes = quorum.members.iter().filter(|member| member.votes && call.version() >= KIP_853).map(node);
    response
        .with_topics(vec![topic.with_partitions(vec![partition(&quorum, call.version())])])
        .with_nodes(nodes.collect())
}

fn partition(quorum: &Description, version: i16) -> PartitionData {
    let now = Timestamp::now();
    let replica = |member: &Member| {
        let heard = member.silent_for.map_or(Timestamp::NONE, |silence| now - silence);
        let caught_up = if member.entries >= Some(quorum.committed) { heard } else { Timestamp::NONE };
        ReplicaState::default()
            .with_replica_id(BrokerId(member.node.0))
            .with_replica_directory_id(if version >= KIP_853 {
                member.directory.0
            } else {
                Default::default()
            })
            .with_log_end_offset(member.entries.map_or(-1, u64::cast_signed))
            .with_last_fetch_timestamp(heard.0)
            .with_last_caught_up_timestamp(caught_up.0)
    };
    let replicas =
        |votes| quorum.members.iter().filter(|member| member.votes == votes).map(replica).collect();
    PartitionData::default()
        .with_error_message(None)
        .with_leader_id(BrokerId(quorum.leader.0))
        .with_leader_epoch(quorum.term.try_into().unwrap_or(i32::MAX))
        .with_high_watermark(quorum.committed.cast_signed())
        .with_current_voters(replicas(true))
        .with_observers(replicas(false))
}

fn node(member: &Member) -> Node {
    let listeners = member.address.iter().map(|address| {
        Listener::default().with_name(text(LISTENER)).with_host(text(&address.host)).with_port(address.port)
    });
    Node::default().with_node_id(BrokerId(member.node.0)).with_listeners(listeners.collect())
}
