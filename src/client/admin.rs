//! Creating and deleting topics, and reading their settings.

use kafka_protocol::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use kafka_protocol::messages::delete_topics_request::DeleteTopicState;
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::describe_configs_response::DescribeConfigsResourceResult;
use kafka_protocol::messages::{CreateTopicsRequest, DeleteTopicsRequest, DescribeConfigsRequest};

use super::metadata::{check_topic, topic_name};
use super::retry::Retry;
use super::{Client, Error, Peer, Result, Topic};
use crate::types::ErrorCode;

pub(super) const TOPIC_RESOURCE: i8 = 2;
const SET_ON_TOPIC: i8 = 1;
const TOPICS_PER_DESCRIPTION: usize = 200;

/// What is `None` is left to the broker's default.
#[derive(Clone, Debug, Default)]
pub struct NewTopic {
    pub name: String,
    pub partitions: Option<i32>,
    pub replicas: Option<i16>,
    pub settings: Vec<(String, String)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Setting {
    pub name: String,
    pub value: Option<String>,
    /// Whether the topic sets it, rather than inheriting it from the broker.
    pub is_own: bool,
}

impl Client {
    /// Returns once the cluster describes the topic.
    pub async fn create_topic(&self, new: &NewTopic) -> Result<Topic> {
        let settings = new.settings.iter().cloned().map(|(name, value)| {
            CreatableTopicConfig::default().with_name(name.into()).with_value(Some(value.into()))
        });
        let topic = CreatableTopic::default()
            .with_name(topic_name(&new.name))
            .with_num_partitions(new.partitions.unwrap_or(-1))
            .with_replication_factor(new.replicas.unwrap_or(-1))
            .with_configs(settings.collect());
        let request =
            CreateTopicsRequest::default().with_topics(vec![topic]).with_timeout_ms(self.broker_timeout_ms());
        let create = || async {
            let controller = self.controller().await?;
            let answer = only(controller.send(&request).await?.topics, controller.peer())?;
            check_topic(&new.name, answer.error_code, answer.error_message.as_ref())
        };
        self.changing(create, |error| error.code() == Some(ErrorCode::TopicAlreadyExists)).await?;
        self.await_topic(&new.name, false, self.timeout()).await
    }

    pub async fn delete_topic(&self, name: &str) -> Result<()> {
        let delete = || async {
            let controller = self.controller().await?;
            let request = DeleteTopicsRequest::default().with_timeout_ms(self.broker_timeout_ms());
            let request = match controller.peer().version::<DeleteTopicsRequest>()? {
                ..6 => request.with_topic_names(vec![topic_name(name)]),
                _ => request.with_topics(vec![DeleteTopicState::default().with_name(Some(topic_name(name)))]),
            };
            let answer = only(controller.send(&request).await?.responses, controller.peer())?;
            check_topic(name, answer.error_code, answer.error_message.as_ref())
        };
        self.changing(delete, |error| matches!(error, Error::NoSuchTopic(_))).await
    }

    /// As [`Self::retrying`], for a change that cannot be made twice. Once an attempt has ended with no word of
    /// its outcome, a refusal that `is_made` recognises means that it worked.
    pub(super) async fn changing<F: Future<Output = Result<()>>>(
        &self,
        attempt: impl Fn() -> F,
        is_made: impl Fn(&Error) -> bool,
    ) -> Result<()> {
        let (mut retry, mut in_doubt) = (Retry::new(self.timeout()), false);
        while let Err(error) = attempt().await {
            if in_doubt && is_made(&error) {
                break;
            }
            in_doubt |= matches!(error, Error::Disconnected { .. })
                || error.code() == Some(ErrorCode::RequestTimedOut);
            retry.after(error).await?;
        }
        Ok(())
    }

    /// Every setting of the topic, by name.
    pub async fn topic_settings(&self, name: &str) -> Result<Vec<Setting>> {
        self.retrying(|| async { self.settings_of_topics(&[name]).await?.remove(0) }).await
    }

    /// Asks once about each of `names`.
    pub async fn settings_of_topics(&self, names: &[&str]) -> Result<Vec<Result<Vec<Setting>>>> {
        let resource = |&name: &&str| {
            DescribeConfigsResource::default()
                .with_resource_type(TOPIC_RESOURCE)
                .with_resource_name(name.to_owned().into())
                .with_configuration_keys(None)
        };
        let mut all = Vec::with_capacity(names.len());
        for names in names.chunks(TOPICS_PER_DESCRIPTION) {
            let request =
                DescribeConfigsRequest::default().with_resources(names.iter().map(resource).collect());
            let broker = self.any_broker().await?;
            let answers = broker.send(&request).await?.results;
            for &name in names {
                let answer = answers.iter().find(|answer| answer.resource_name.as_str() == name);
                let answer =
                    answer.ok_or_else(|| broker.peer().violation("its reply does not match the request"))?;
                let checked = check_topic(name, answer.error_code, answer.error_message.as_ref());
                all.push(checked.map(|()| settings(&answer.configs)));
            }
        }
        Ok(all)
    }
}

fn settings(described: &[DescribeConfigsResourceResult]) -> Vec<Setting> {
    let mut settings = Vec::from_iter(described.iter().map(|setting| Setting {
        name: setting.name.to_string(),
        value: setting.value.as_ref().map(|value| value.to_string()),
        is_own: setting.config_source == SET_ON_TOPIC,
    }));
    settings.sort_by(|a, b| a.name.cmp(&b.name));
    settings
}

/// The answer to a request that asked about one thing.
pub(super) fn only<T>(answers: Vec<T>, from: &Peer) -> Result<T> {
    let [answer] = answers.try_into().map_err(|_| from.violation("its reply does not match the request"))?;
    Ok(answer)
}
