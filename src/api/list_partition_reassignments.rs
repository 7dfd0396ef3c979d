use std::collections::BTreeSet;

use kafka_protocol::messages::list_partition_reassignments_response::{
    OngoingPartitionReassignment, OngoingTopicReassignment,
};
use kafka_protocol::messages::{ListPartitionReassignmentsRequest, ListPartitionReassignmentsResponse};

use super::Call;
use super::reply::{broker_ids, topic_name};
use crate::metadata::Image;
use crate::types::PartitionId;

/// Partitions that are not moving, or do not exist, are left out.
pub async fn handle(
    call: &Call,
    request: ListPartitionReassignmentsRequest,
) -> ListPartitionReassignmentsResponse {
    let image = &call.shard.view().image;
    let asked = request.topics.map(|topics| {
        let known =
            topics.into_iter().filter_map(|it| Some((image.topic_named(&it.name)?.id, it.partition_indexes)));
        let ids = known
            .flat_map(|(topic, indexes)| indexes.into_iter().map(move |index| PartitionId { topic, index }));
        BTreeSet::from_iter(ids)
    });
    let moving = Vec::from_iter(
        image.reassigning_partitions().filter(|id| asked.as_ref().is_none_or(|it| it.contains(id))),
    );
    let topics = moving.chunk_by(|one, next| one.topic == next.topic).filter_map(|ids| describe(image, ids));
    ListPartitionReassignmentsResponse::default().with_error_message(None).with_topics(topics.collect())
}

fn describe(image: &Image, ids: &[PartitionId]) -> Option<OngoingTopicReassignment> {
    let topic = image.topic(ids.first()?.topic)?;
    let partitions = ids.iter().filter_map(|id| {
        let partition = topic.partition(id.index)?;
        let ongoing = OngoingPartitionReassignment::default()
            .with_partition_index(id.index)
            .with_replicas(broker_ids(&partition.replicas))
            .with_adding_replicas(broker_ids(&Vec::from_iter(partition.adding())))
            .with_removing_replicas(broker_ids(&Vec::from_iter(partition.removing())));
        Some(ongoing)
    });
    Some(
        OngoingTopicReassignment::default()
            .with_name(topic_name(&topic.name))
            .with_partitions(partitions.collect()),
    )
}
