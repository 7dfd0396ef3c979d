//! Kafka's replication throttles: a rate on each broker, and on each topic the replicas that it applies to.

use kafka_protocol::messages::IncrementalAlterConfigsRequest;
use kafka_protocol::messages::incremental_alter_configs_request::AlterConfigsResource;

use super::admin::TOPIC_RESOURCE;
use super::alter::edit;
use super::reassign::CHANGES_PER_REQUEST;
use super::{Client, Error, Result};
use crate::types::{ErrorCode, NodeId};

const BROKER_RESOURCE: i8 = 4;
const RATES: [&str; 2] = ["leader.replication.throttled.rate", "follower.replication.throttled.rate"];
const REPLICAS: [&str; 2] =
    ["leader.replication.throttled.replicas", "follower.replication.throttled.replicas"];
const LONGEST_VALUE: usize = i16::MAX as usize;

/// Replicas of one topic, by partition index and node.
#[derive(Default)]
pub struct Throttled {
    pub senders: Vec<(i32, NodeId)>,
    pub receivers: Vec<(i32, NodeId)>,
}

impl Client {
    /// Limits what each node sends and receives for throttled replicas to `rate` bytes a second, or lifts the limit.
    pub async fn throttle_nodes(&self, nodes: &[NodeId], rate: Option<u64>) -> Result<()> {
        for &node in nodes {
            let values = RATES.map(|name| (name, rate.map(|rate| rate.to_string())));
            self.configure(Some(node), vec![resource(BROKER_RESOURCE, node.to_string(), values)]).await?;
        }
        Ok(())
    }

    /// Says which replicas of each topic are throttled, or with `None` that none is.
    pub async fn throttle_topics(&self, topics: &[(&str, Option<Throttled>)]) -> Result<()> {
        for share in topics.chunks(CHANGES_PER_REQUEST) {
            let resources = share.iter().map(|(topic, throttled)| {
                let senders = throttled.as_ref().map(|it| list(&it.senders));
                let receivers = throttled.as_ref().map(|it| list(&it.receivers));
                resource(
                    TOPIC_RESOURCE,
                    (*topic).to_owned(),
                    [(REPLICAS[0], senders), (REPLICAS[1], receivers)],
                )
            });
            self.configure(None, resources.collect()).await?;
        }
        Ok(())
    }

    /// Kafka takes a broker's settings only on that broker.
    async fn configure(&self, on: Option<NodeId>, resources: Vec<AlterConfigsResource>) -> Result<()> {
        let request = IncrementalAlterConfigsRequest::default().with_resources(resources);
        self.retrying(|| async {
            let controller = self.controller().await?;
            let broker = if let Some(node) = on { self.broker(node).await? } else { controller };
            let answers = broker.send(&request).await?.responses.into_iter();
            answers.filter(|it| it.error_code != ErrorCode::UnknownTopicOrPartition.code()).try_for_each(
                |it| {
                    Error::check(it.error_code, it.error_message.as_ref(), || {
                        format!("the throttle of {}", it.resource_name)
                    })
                },
            )
        })
        .await
    }
}

fn resource(kind: i8, name: String, values: [(&str, Option<String>); 2]) -> AlterConfigsResource {
    let edits = values.into_iter().map(|(name, value)| edit(name.to_owned(), value)).collect();
    AlterConfigsResource::default()
        .with_resource_type(kind)
        .with_resource_name(name.into())
        .with_configs(edits)
}

/// All replicas, where the list would be too long for a setting.
fn list(replicas: &[(i32, NodeId)]) -> String {
    let list = Vec::from_iter(replicas.iter().map(|(index, node)| format!("{index}:{node}"))).join(",");
    if list.len() > LONGEST_VALUE { "*".to_owned() } else { list }
}
