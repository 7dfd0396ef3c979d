use kafka_protocol::messages::create_topics_request::CreatableTopic;
use kafka_protocol::messages::create_topics_response::{CreatableTopicConfigs, CreatableTopicResult};
use kafka_protocol::messages::{CreateTopicsRequest, CreateTopicsResponse};
use kafka_protocol::protocol::StrBytes;

use super::Call;
use super::reply::{distinct, error_of, node_ids};
use crate::config::Settings;
use crate::controller::NewTopic;
use crate::metadata::Topic;
use crate::runtime::Pace;

pub async fn handle(call: &Call, request: CreateTopicsRequest) -> CreateTopicsResponse {
    let topics = request.topics.iter().map(new_topic).collect();
    let outcomes = call.quorum().create_topics(topics, request.validate_only).await;
    let (view, mut results, mut pace) = (call.shard.view(), Vec::new(), Pace::default());
    for (asked, outcome) in
        distinct(request.topics.into_iter().zip(outcomes), |(asked, _)| asked.name.clone())
    {
        let (code, message) = error_of(&outcome);
        let result = outcome.map(|topic| created(&topic, &view.settings)).unwrap_or_default();
        results.push(result.with_name(asked.name).with_error_code(code).with_error_message(message));
        pace.step().await;
    }
    CreateTopicsResponse::default().with_topics(results)
}

fn new_topic(asked: &CreatableTopic) -> NewTopic {
    let assignments = asked.assignments.iter().map(|each| (each.partition_index, node_ids(&each.broker_ids)));
    let configs =
        asked.configs.iter().map(|each| (each.name.to_string(), each.value.as_deref().map(Into::into)));
    NewTopic {
        partitions: asked.num_partitions,
        replication_factor: asked.replication_factor,
        assignments: assignments.collect(),
        configs: configs.collect(),
        ..NewTopic::named(asked.name.as_str())
    }
}

fn created(topic: &Topic, settings: &Settings) -> CreatableTopicResult {
    let replicas = topic.replication_factor();
    let configs = settings.describe_topic(&topic.configs, replicas).into_iter().map(|setting| {
        CreatableTopicConfigs::default()
            .with_name(StrBytes::from_static_str(setting.name))
            .with_value(setting.value.map(Into::into))
            .with_read_only(setting.read_only)
            .with_config_source(setting.source as i8)
            .with_is_sensitive(setting.sensitive)
    });
    CreatableTopicResult::default()
        .with_topic_id(topic.id.0)
        .with_num_partitions(topic.partitions.len() as i32)
        .with_replication_factor(replicas as i16)
        .with_configs(Some(configs.collect()))
}
