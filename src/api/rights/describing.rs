//! Requests that list topics or settings, and change settings.

use kafka_protocol::messages::*;

use super::{Pass, Screened, Screening, sift};
use crate::api::config_resource;
use crate::api::reply::topic_name;
use crate::metadata::{Operation, ResourceType};
use crate::security::CLUSTER_NAME;
use crate::types::ErrorCode;

const METADATA_IDS_SINCE: i16 = 12;
const GROUP_CONFIG: i8 = 32;

impl Screened for MetadataRequest {
    fn screen(&mut self, pass: &Pass) -> Screening<MetadataResponse> {
        use metadata_request::MetadataRequestTopic as Asked;
        use metadata_response::MetadataResponseTopic as Topic;
        let view = pass.call.shard.view();
        let creates = self.allow_auto_topic_creation && view.settings.broker().auto_create_topics;
        let is_missing =
            |asked: &Asked| asked.name.as_ref().is_some_and(|name| view.image.topic_named(name).is_none());
        let check = |asked: &Asked| match &asked.name {
            Some(name) if asked.topic_id.is_nil() => {
                pass.topic(name).and_then(|()| match creates && is_missing(asked) {
                    true => pass.topic_or_cluster(Operation::Create, name),
                    false => Ok(()),
                })
            }
            _ if !asked.topic_id.is_nil() && pass.call.version() >= METADATA_IDS_SINCE => {
                pass.topic_by_id(asked.topic_id)
            }
            // The handler refuses what names no topic.
            _ => Ok(()),
        };
        let named = self.topics.as_ref().is_some_and(|topics| !topics.is_empty());
        let refusals = sift(self.topics.as_mut().unwrap_or(&mut Vec::new()), check, |asked, code| {
            let name = asked.name.clone().filter(|_| asked.topic_id.is_nil());
            Topic::default().with_name(name).with_topic_id(asked.topic_id).with_error_code(code)
        });
        // A topic that is deleted meanwhile must not be made again by one who has no right to.
        self.allow_auto_topic_creation &= self.topics.iter().flatten().any(is_missing);
        // In version 0 an empty list asks for all.
        let none_left = named && self.topics.as_ref().is_some_and(Vec::is_empty);
        Screening::amended(move |pass, response: &mut MetadataResponse| {
            response.topics.retain_mut(|topic| {
                let Some(name) = topic.name.as_ref().filter(|name| !name.is_empty()) else { return true };
                pass.narrow(&mut topic.topic_authorized_operations, ResourceType::Topic, name);
                !none_left && pass.sees_topic(name)
            });
            response.topics.extend(refusals);
            pass.narrow_cluster(&mut response.cluster_authorized_operations);
        })
    }
}

impl Pass<'_> {
    fn narrow_cluster(&self, operations: &mut i32) {
        self.narrow(operations, ResourceType::Cluster, CLUSTER_NAME);
        if *operations != i32::MIN && !self.may(Operation::Describe, ResourceType::Cluster, CLUSTER_NAME) {
            *operations = 0;
        }
    }

    /// The settings of brokers and of all else that is no topic or group belong to the cluster.
    fn settings(&self, kind: i8, name: &str) -> Result<(), ErrorCode> {
        match kind {
            config_resource::TOPIC => self.topic(name),
            GROUP_CONFIG => self.require(self.call.needs.on(ResourceType::Topic), ResourceType::Group, name),
            _ => self.cluster(),
        }
    }
}

impl Screened for DescribeClusterRequest {
    fn screen(&mut self, _: &Pass) -> Screening<DescribeClusterResponse> {
        Screening::amended(|pass, response: &mut DescribeClusterResponse| {
            pass.narrow_cluster(&mut response.cluster_authorized_operations);
        })
    }
}

impl Screened for DescribeTopicPartitionsRequest {
    /// The handler gets a list of names, so that neither its pages nor its cursor tell of hidden topics.
    fn screen(&mut self, pass: &Pass) -> Screening<DescribeTopicPartitionsResponse> {
        use describe_topic_partitions_request::TopicRequest;
        use describe_topic_partitions_response::DescribeTopicPartitionsResponseTopic as Topic;
        let first = self.cursor.as_ref().map(|cursor| cursor.topic_name.clone()).unwrap_or_default();
        let names_first = |topics: &[TopicRequest]| topics.iter().any(|topic| topic.name == first);
        let cursor_is_valid = self.topics.is_empty() || names_first(&self.topics);
        if self.topics.is_empty() {
            let image = &pass.call.shard.view().image;
            let seen = image.topics().filter(|topic| pass.has(ResourceType::Topic, &topic.name));
            self.topics =
                seen.map(|topic| TopicRequest::default().with_name(topic_name(&topic.name))).collect();
        }
        self.topics.retain(|topic| !cursor_is_valid || topic.name >= first);
        let refusals = sift(
            &mut self.topics,
            |topic| pass.topic(&topic.name),
            |topic, code| Topic::default().with_name(Some(topic.name.clone())).with_error_code(code),
        );
        if self.topics.is_empty() {
            return Screening::Refused(DescribeTopicPartitionsResponse::default().with_topics(refusals));
        }
        self.cursor.take_if(|_| cursor_is_valid && !names_first(&self.topics));
        Screening::amended(|pass, response: &mut DescribeTopicPartitionsResponse| {
            for Topic { name, topic_authorized_operations: operations, .. } in &mut response.topics {
                pass.narrow(operations, ResourceType::Topic, name.as_ref().map_or("", |name| name));
            }
            response.topics.extend(refusals);
        })
    }
}

/// The three requests about settings have the same shape in types of their own.
macro_rules! about_settings {
    ($($request:ty => $result:ty, $list:ident;)+) => {$(
        impl Screened for $request {
            fn screen(&mut self, pass: &Pass) -> Screening<Self::Response> {
                let refusals = sift(&mut self.resources, |it| pass.settings(it.resource_type, &it.resource_name), |it, code| {
                    <$result>::default()
                        .with_resource_type(it.resource_type)
                        .with_resource_name(it.resource_name.clone())
                        .with_error_code(code)
                        .with_error_message(None)
                });
                Screening::adding(refusals, |response| &mut response.$list)
            }
        }
    )+};
}

about_settings! {
    DescribeConfigsRequest => describe_configs_response::DescribeConfigsResult, results;
    AlterConfigsRequest => alter_configs_response::AlterConfigsResourceResponse, responses;
    IncrementalAlterConfigsRequest => incremental_alter_configs_response::AlterConfigsResourceResponse, responses;
}
