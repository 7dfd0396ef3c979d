//! Requests that act on topics.

use kafka_protocol::messages::*;

use super::{Pass, Screened, Screening, sift};
use crate::api::reply::topic_name;
use crate::metadata::{Operation, ResourceType};
use crate::security::CLUSTER_NAME;
use crate::types::{ErrorCode, TopicId};

impl Screened for ListOffsetsRequest {
    fn screen(&mut self, pass: &Pass) -> Screening<ListOffsetsResponse> {
        use list_offsets_response::{
            ListOffsetsPartitionResponse as Partition, ListOffsetsTopicResponse as Topic,
        };
        let refusals = sift(
            &mut self.topics,
            |topic| pass.topic(&topic.name),
            |topic, code| {
                let refused = Partition::default().with_error_code(code);
                let partitions = topic
                    .partitions
                    .iter()
                    .map(|it| refused.clone().with_partition_index(it.partition_index));
                Topic::default().with_name(topic.name.clone()).with_partitions(partitions.collect())
            },
        );
        Screening::adding(refusals, |response| &mut response.topics)
    }
}

impl Screened for OffsetForLeaderEpochRequest {
    fn screen(&mut self, pass: &Pass) -> Screening<OffsetForLeaderEpochResponse> {
        use offset_for_leader_epoch_response::{EpochEndOffset, OffsetForLeaderTopicResult as Topic};
        let refusals = sift(
            &mut self.topics,
            |topic| pass.topic(&topic.topic),
            |topic, code| {
                let refused = EpochEndOffset::default().with_error_code(code);
                let partitions =
                    topic.partitions.iter().map(|it| refused.clone().with_partition(it.partition));
                Topic::default().with_topic(topic.topic.clone()).with_partitions(partitions.collect())
            },
        );
        Screening::adding(refusals, |response| &mut response.topics)
    }
}

impl Screened for DeleteRecordsRequest {
    fn screen(&mut self, pass: &Pass) -> Screening<DeleteRecordsResponse> {
        use delete_records_response::{
            DeleteRecordsPartitionResult as Partition, DeleteRecordsTopicResult as Topic,
        };
        let refusals = sift(
            &mut self.topics,
            |topic| pass.topic(&topic.name),
            |topic, code| {
                let refused = Partition::default().with_error_code(code).with_low_watermark(-1);
                let partitions = topic
                    .partitions
                    .iter()
                    .map(|it| refused.clone().with_partition_index(it.partition_index));
                Topic::default().with_name(topic.name.clone()).with_partitions(partitions.collect())
            },
        );
        Screening::adding(refusals, |response| &mut response.topics)
    }
}

impl Screened for DescribeProducersRequest {
    fn screen(&mut self, pass: &Pass) -> Screening<DescribeProducersResponse> {
        use describe_producers_response::{PartitionResponse, TopicResponse};
        let refusals = sift(
            &mut self.topics,
            |topic| pass.topic(&topic.name),
            |topic, code| {
                let refused = PartitionResponse::default().with_error_code(code);
                let partitions =
                    topic.partition_indexes.iter().map(|&index| refused.clone().with_partition_index(index));
                TopicResponse::default().with_name(topic.name.clone()).with_partitions(partitions.collect())
            },
        );
        Screening::adding(refusals, |response| &mut response.topics)
    }
}

impl Screened for CreatePartitionsRequest {
    fn screen(&mut self, pass: &Pass) -> Screening<CreatePartitionsResponse> {
        use create_partitions_response::CreatePartitionsTopicResult as Topic;
        let refusals = sift(
            &mut self.topics,
            |topic| pass.topic(&topic.name),
            |topic, code| Topic::default().with_name(topic.name.clone()).with_error_code(code),
        );
        Screening::adding(refusals, |response| &mut response.results)
    }
}

impl Pass<'_> {
    /// Creating and deleting may be allowed on the topic, or on the whole cluster.
    pub(super) fn topic_or_cluster(&self, operation: Operation, topic: &str) -> Result<(), ErrorCode> {
        if self.may(operation, ResourceType::Cluster, CLUSTER_NAME) {
            return Ok(());
        }
        self.require(Some(operation), ResourceType::Topic, topic)
    }

    fn topic_unless_cluster(&self, topic: &str) -> Result<(), ErrorCode> {
        self.topic_or_cluster(self.call.needs.on(ResourceType::Topic).unwrap_or(Operation::All), topic)
    }
}

impl Screened for CreateTopicsRequest {
    fn screen(&mut self, pass: &Pass) -> Screening<CreateTopicsResponse> {
        use create_topics_response::CreatableTopicResult as Topic;
        let refusals = sift(
            &mut self.topics,
            |topic| pass.topic_unless_cluster(&topic.name),
            |topic, code| {
                let message = Some("creating it needs Create on the topic or on the cluster".into());
                Topic::default()
                    .with_name(topic.name.clone())
                    .with_error_code(code)
                    .with_error_message(message)
            },
        );
        Screening::amended(|pass, response: &mut CreateTopicsResponse| {
            let hidden =
                |topic: &Topic| !pass.may(Operation::DescribeConfigs, ResourceType::Topic, &topic.name);
            for topic in response.topics.iter_mut().filter(|topic| topic.error_code == 0 && hidden(topic)) {
                (topic.configs, topic.num_partitions, topic.replication_factor) = (Some(Vec::new()), -1, -1);
                topic.topic_config_error_code = ErrorCode::TopicAuthorizationFailed.code();
            }
            response.topics.extend(refusals);
        })
    }
}

impl Screened for DeleteTopicsRequest {
    fn screen(&mut self, pass: &Pass) -> Screening<DeleteTopicsResponse> {
        use delete_topics_request::DeleteTopicState;
        use delete_topics_response::DeletableTopicResult as Topic;
        let image = &pass.call.shard.view().image;
        let by_name = |name: &str| {
            pass.topic_unless_cluster(name).map_err(|denied| match image.topic_named(name) {
                None if pass.sees_topic(name) => ErrorCode::UnknownTopicOrPartition,
                _ => denied,
            })
        };
        let check = |asked: &DeleteTopicState| match (&asked.name, image.topic(TopicId(asked.topic_id))) {
            (Some(name), _) => by_name(name),
            (None, Some(topic)) => by_name(&topic.name),
            (None, None) if asked.topic_id.is_nil() => Err(ErrorCode::InvalidRequest),
            (None, None) => Err(ErrorCode::UnknownTopicId),
        };
        let mut refusals = sift(&mut self.topics, check, |asked, code| {
            let seen = image.topic(TopicId(asked.topic_id)).filter(|topic| pass.sees_topic(&topic.name));
            let name = asked.name.clone().or(seen.map(|topic| topic_name(&topic.name)));
            Topic::default().with_name(name).with_topic_id(asked.topic_id).with_error_code(code)
        });
        refusals.extend(sift(
            &mut self.topic_names,
            |name| by_name(name),
            |name, code| Topic::default().with_name(Some(name.clone())).with_error_code(code),
        ));
        Screening::adding(refusals, |response| &mut response.responses)
    }
}
