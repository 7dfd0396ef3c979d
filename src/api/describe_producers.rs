use kafka_protocol::messages::describe_producers_response::{
    PartitionResponse, ProducerState, TopicResponse,
};
use kafka_protocol::messages::{DescribeProducersRequest, DescribeProducersResponse};

use super::Call;
use super::reply::{code_of, distinct};
use crate::controller::check_topic_name;
use crate::storage::ProducerSummary;

pub async fn handle(call: &Call, request: DescribeProducersRequest) -> DescribeProducersResponse {
    // A partition may have many producers, so none is listed twice.
    let topics = distinct(request.topics, |topic| topic.name.clone());
    let topics: Vec<_> =
        topics.into_iter().map(|it| (it.name, distinct(it.partition_indexes, i32::clone))).collect();
    let view = call.shard.view();
    let targets = topics.iter().flat_map(|(name, indexes)| {
        indexes.iter().map(|&index| {
            check_topic_name(name).map_err(|refusal| refusal.code)?;
            Ok((view.partition_named(name, index)?, ()))
        })
    });
    let producers =
        call.shard.on_replicas(targets.collect(), async |_, partition, ()| Ok(partition.log.producers()));
    let mut outcomes = producers.await.into_iter();

    let topics = topics.into_iter().map(|(name, indexes)| {
        let partitions = indexes.into_iter().zip(&mut outcomes).map(|(index, outcome)| {
            PartitionResponse::default()
                .with_partition_index(index)
                .with_error_code(code_of(&outcome))
                .with_active_producers(outcome.into_iter().flatten().map(state).collect())
        });
        TopicResponse::default().with_name(name).with_partitions(partitions.collect())
    });
    DescribeProducersResponse::default().with_topics(topics.collect())
}

fn state(producer: ProducerSummary) -> ProducerState {
    ProducerState::default()
        .with_producer_id(producer.id.0.into())
        .with_producer_epoch(producer.standing.epoch.into())
        .with_last_sequence(producer.last_sequence)
        .with_last_timestamp(producer.last_timestamp.0)
        .with_coordinator_epoch(producer.standing.coordinator_epoch.0)
        .with_current_txn_start_offset(producer.standing.open_since.map_or(-1, |first| first.0))
}
