use std::collections::BTreeSet;

use kafka_protocol::messages::describe_topic_partitions_response::{
    Cursor, DescribeTopicPartitionsResponsePartition, DescribeTopicPartitionsResponseTopic,
};
use kafka_protocol::messages::{BrokerId, DescribeTopicPartitionsRequest, DescribeTopicPartitionsResponse};

use super::Call;
use super::reply::{TOPIC_OPERATIONS, broker_ids, topic_name};
use crate::controller::check_topic_name;
use crate::metadata::{Image, Partition, Standing};
use crate::types::{ErrorCode, PartitionId};

/// Lists topics by name, a page of partitions at a time.
pub async fn handle(call: &Call, request: DescribeTopicPartitionsRequest) -> DescribeTopicPartitionsResponse {
    let view = call.shard.view();
    let names: BTreeSet<&str> = match request.topics.is_empty() {
        true => view.image.topics().map(|topic| &*topic.name).collect(),
        false => request.topics.iter().map(|topic| topic.name.as_str()).collect(),
    };
    let (first_name, first_index) =
        request.cursor.as_ref().map_or(("", 0), |at| (&at.topic_name, at.partition_index));
    let mut response = DescribeTopicPartitionsResponse::default();
    if first_index < 0
        || (request.cursor.is_some() && !request.topics.is_empty() && !names.contains(first_name))
    {
        let refused = request.topics.iter().map(|topic| refused(&topic.name, ErrorCode::InvalidRequest));
        return response.with_topics(refused.collect());
    }

    let asked_limit = usize::try_from(request.response_partition_limit).unwrap_or(0);
    let mut left = asked_limit.min(view.settings.broker().partitions_per_page).max(1);
    for &name in names.range(first_name..) {
        let topic = match check_topic_name(name).map_err(|refusal| refusal.code).and(view.topic_named(name)) {
            Ok(topic) => topic,
            Err(code) => {
                response.topics.push(refused(name, code).with_topic_authorized_operations(TOPIC_OPERATIONS));
                continue;
            }
        };
        let mut partitions =
            topic.partitions_by_id().skip(if name == first_name { first_index as usize } else { 0 });
        if left > 0 {
            let page: Vec<_> =
                partitions.by_ref().take(left).map(|each| describe(&view.image, each)).collect();
            left -= page.len();
            response.topics.push(
                DescribeTopicPartitionsResponseTopic::default()
                    .with_name(Some(topic_name(name)))
                    .with_topic_id(topic.id.0)
                    .with_is_internal(topic.internal)
                    .with_topic_authorized_operations(TOPIC_OPERATIONS)
                    .with_partitions(page),
            );
        }
        if let Some((next, _)) = partitions.next() {
            let cursor = Cursor::default().with_topic_name(topic_name(name)).with_partition_index(next.index);
            return response.with_next_cursor(Some(cursor));
        }
    }
    response
}

fn refused(name: &str, code: ErrorCode) -> DescribeTopicPartitionsResponseTopic {
    DescribeTopicPartitionsResponseTopic::default()
        .with_name(Some(topic_name(name)))
        .with_error_code(code.code())
}

fn describe(
    image: &Image,
    (id, partition): (PartitionId, &Partition),
) -> DescribeTopicPartitionsResponsePartition {
    // Kafka's word for those that have restarted uncleanly is "last known".
    let eligible = |intact: bool| {
        let ranked = partition.eligible.iter().filter(|each| (each.standing == Standing::Intact) == intact);
        Some(ranked.map(|each| BrokerId(each.node.0)).collect())
    };
    DescribeTopicPartitionsResponsePartition::default()
        .with_partition_index(id.index)
        .with_leader_id(BrokerId(partition.leader.0))
        .with_leader_epoch(partition.leader_epoch.0)
        .with_replica_nodes(broker_ids(&partition.replicas))
        .with_isr_nodes(broker_ids(&partition.isr))
        .with_eligible_leader_replicas(eligible(true))
        .with_last_known_elr(eligible(false))
        .with_offline_replicas(broker_ids(&Vec::from_iter(image.offline_replicas(partition))))
}
