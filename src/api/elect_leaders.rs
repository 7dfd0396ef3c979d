use kafka_protocol::messages::elect_leaders_request::TopicPartitions;
use kafka_protocol::messages::elect_leaders_response::{PartitionResult, ReplicaElectionResult};
use kafka_protocol::messages::{ElectLeadersRequest, ElectLeadersResponse};

use super::Call;
use super::reply::{error_of, topic_name};
use crate::controller::{Election, Outcomes, PartitionRef};
use crate::metadata::Image;
use crate::types::ErrorCode;

pub async fn handle(call: &Call, request: ElectLeadersRequest) -> ElectLeadersResponse {
    let election = match request.election_type {
        0 => Election::Preferred,
        1 => Election::Unclean,
        _ => return refused(request, ErrorCode::InvalidRequest),
    };
    let everywhere = request.topic_partitions.is_none();
    let topics = request.topic_partitions.unwrap_or_else(|| in_need_of(election, &call.shard.view().image));
    let asked = topics.iter().flat_map(|it| it.partitions.iter().copied().map(PartitionRef::of(&it.topic)));
    let outcomes = call.quorum().elect_leaders(election, asked.collect()).await;
    let mut response = response(topics, outcomes);
    for topic in response.replica_election_results.iter_mut().filter(|_| everywhere) {
        topic.partition_result.retain(|result| result.error_code != ErrorCode::ElectionNotNeeded.code());
    }
    response
}

fn in_need_of(election: Election, image: &Image) -> Vec<TopicPartitions> {
    let topics = image.topics().map(|topic| {
        let in_need = topic.partitions_by_id().filter(|(_, partition)| election.is_needed_by(partition));
        let indexes = in_need.map(|(id, _)| id.index).collect();
        TopicPartitions::default().with_topic(topic_name(&topic.name)).with_partitions(indexes)
    });
    topics.collect()
}

fn refused(request: ElectLeadersRequest, code: ErrorCode) -> ElectLeadersResponse {
    let topics = request.topic_partitions.unwrap_or_default();
    let outcomes = topics.iter().flat_map(|topic| &topic.partitions).map(|_| Err(code.into())).collect();
    response(topics, outcomes).with_error_code(code.code())
}

fn response(topics: Vec<TopicPartitions>, outcomes: Outcomes<()>) -> ElectLeadersResponse {
    let mut outcomes = outcomes.into_iter();
    let topics = topics.into_iter().map(|asked| {
        let results = asked.partitions.into_iter().zip(&mut outcomes).map(|(index, outcome)| {
            let (code, message) = error_of(&outcome);
            PartitionResult::default()
                .with_partition_id(index)
                .with_error_code(code)
                .with_error_message(message)
        });
        ReplicaElectionResult::default().with_topic(asked.topic).with_partition_result(results.collect())
    });
    ElectLeadersResponse::default().with_replica_election_results(topics.collect())
}
