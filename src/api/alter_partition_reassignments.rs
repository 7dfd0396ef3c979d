use kafka_protocol::messages::alter_partition_reassignments_request::ReassignableTopic;
use kafka_protocol::messages::alter_partition_reassignments_response::{
    ReassignablePartitionResponse, ReassignableTopicResponse,
};
use kafka_protocol::messages::{AlterPartitionReassignmentsRequest, AlterPartitionReassignmentsResponse};

use super::Call;
use super::reply::{error_of, node_ids};
use crate::controller::{Move, PartitionRef};

pub async fn handle(
    call: &Call,
    request: AlterPartitionReassignmentsRequest,
) -> AlterPartitionReassignmentsResponse {
    let may_change_factor = request.allow_replication_factor_change;
    let asked = request.topics.iter().flat_map(moves).collect();
    let mut outcomes = call.quorum().reassign(asked, may_change_factor).await.into_iter();
    let topics = request.topics.into_iter().map(|topic| {
        let partitions = topic.partitions.iter().zip(&mut outcomes).map(|(asked, outcome)| {
            let (code, message) = error_of(&outcome);
            ReassignablePartitionResponse::default()
                .with_partition_index(asked.partition_index)
                .with_error_code(code)
                .with_error_message(message)
        });
        ReassignableTopicResponse::default().with_partitions(partitions.collect()).with_name(topic.name)
    });
    AlterPartitionReassignmentsResponse::default()
        .with_allow_replication_factor_change(may_change_factor)
        .with_error_message(None)
        .with_responses(topics.collect())
}

fn moves(topic: &ReassignableTopic) -> impl Iterator<Item = Move> {
    let partition = PartitionRef::of(&topic.name);
    topic.partitions.iter().map(move |asked| Move {
        partition: partition(asked.partition_index),
        target: asked.replicas.as_deref().map(node_ids),
    })
}
