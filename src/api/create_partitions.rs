use kafka_protocol::messages::create_partitions_request::CreatePartitionsTopic;
use kafka_protocol::messages::create_partitions_response::CreatePartitionsTopicResult;
use kafka_protocol::messages::{CreatePartitionsRequest, CreatePartitionsResponse};

use super::Call;
use super::reply::{distinct, error_of, node_ids};
use crate::controller::NewPartitions;

pub async fn handle(call: &Call, request: CreatePartitionsRequest) -> CreatePartitionsResponse {
    let asked = request.topics.iter().map(new_partitions).collect();
    let outcomes = call.quorum().create_partitions(asked, request.validate_only).await;
    let results = request.topics.into_iter().zip(outcomes).map(|(topic, outcome)| {
        let (code, message) = error_of(&outcome);
        CreatePartitionsTopicResult::default()
            .with_name(topic.name)
            .with_error_code(code)
            .with_error_message(message)
    });
    CreatePartitionsResponse::default().with_results(distinct(results, |result| result.name.clone()))
}

fn new_partitions(asked: &CreatePartitionsTopic) -> NewPartitions {
    let assignments =
        asked.assignments.as_ref().map(|all| all.iter().map(|each| node_ids(&each.broker_ids)).collect());
    NewPartitions { topic: asked.name.to_string(), count: asked.count, assignments }
}
