//! Moving replicas between brokers, and leaderships between replicas.

use std::collections::BTreeMap;
use std::fmt;

use kafka_protocol::messages::alter_partition_reassignments_request::{
    ReassignablePartition, ReassignableTopic,
};
use kafka_protocol::messages::describe_log_dirs_request::DescribableLogDirTopic;
use kafka_protocol::messages::elect_leaders_request::TopicPartitions;
use kafka_protocol::messages::{
    AlterPartitionReassignmentsRequest, BrokerId, DescribeLogDirsRequest, ElectLeadersRequest,
    ListPartitionReassignmentsRequest, TopicName,
};
use serde::Serialize;

use super::metadata::topic_name;
use super::nodes::the_cluster;
use super::{Client, Error, Result};
use crate::types::{ErrorCode, NodeId};

/// Well below the 10,000 changes that Kafka takes in one request.
pub(super) const CHANGES_PER_REQUEST: usize = 2000;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct PartitionName {
    pub topic: String,
    pub partition: i32,
}

impl fmt::Display for PartitionName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.topic, self.partition)
    }
}

/// The partitions that are moving, each with the replicas that it is gaining.
pub type Moving = BTreeMap<PartitionName, Vec<NodeId>>;

impl Client {
    /// Starts to move each partition to its replicas, or with `None` cancels its move. One that is refused
    /// holds up no other, and the first refusal is returned.
    pub async fn reassign(&self, targets: &[(&PartitionName, Option<&[NodeId]>)]) -> Result<()> {
        let mut outcome = Ok(());
        for share in targets.chunks(CHANGES_PER_REQUEST) {
            let partitions = share.iter().map(|&(name, replicas)| {
                let replicas = replicas.map(|nodes| nodes.iter().map(|node| BrokerId(node.0)).collect());
                (
                    name,
                    ReassignablePartition::default()
                        .with_partition_index(name.partition)
                        .with_replicas(replicas),
                )
            });
            let topics = by_topic(partitions, |name, all| {
                ReassignableTopic::default().with_name(name).with_partitions(all)
            });
            let request = AlterPartitionReassignmentsRequest::default()
                .with_timeout_ms(self.broker_timeout_ms())
                .with_topics(topics);
            outcome = outcome.and(self.retrying(|| self.send_reassignments(&request)).await);
        }
        outcome
    }

    async fn send_reassignments(&self, request: &AlterPartitionReassignmentsRequest) -> Result<()> {
        let reply = self.controller().await?.send(request).await?;
        Error::check(reply.error_code, reply.error_message.as_ref(), the_cluster)?;
        let mut answers =
            reply.responses.iter().flat_map(|topic| topic.partitions.iter().map(move |it| (topic, it)));
        answers.try_for_each(|(topic, answer)| {
            // The move has ended since, or the topic is gone.
            let moot = [ErrorCode::NoReassignmentInProgress, ErrorCode::UnknownTopicOrPartition];
            if moot.iter().any(|code| code.code() == answer.error_code) {
                return Ok(());
            }
            let subject = || named(&topic.name, answer.partition_index).to_string();
            Error::check(answer.error_code, answer.error_message.as_ref(), subject)
        })
    }

    pub async fn moving(&self) -> Result<Moving> {
        let request = ListPartitionReassignmentsRequest::default().with_timeout_ms(self.broker_timeout_ms());
        self.retrying(|| async {
            let reply = self.controller().await?.send(&request).await?;
            Error::check(reply.error_code, reply.error_message.as_ref(), the_cluster)?;
            let moves = reply.topics.iter().flat_map(|topic| {
                topic.partitions.iter().map(|it| {
                    (
                        named(&topic.name, it.partition_index),
                        it.adding_replicas.iter().map(|id| NodeId(id.0)).collect(),
                    )
                })
            });
            Ok(moves.collect())
        })
        .await
    }

    /// Gives each partition to its first replica, where that is in sync.
    pub async fn elect_preferred(&self, partitions: &[&PartitionName]) -> Result<()> {
        for share in partitions.chunks(CHANGES_PER_REQUEST) {
            let indexes = share.iter().map(|&name| (name, name.partition));
            let topics = by_topic(indexes, |name, all| {
                TopicPartitions::default().with_topic(name).with_partitions(all)
            });
            let request = ElectLeadersRequest::default()
                .with_topic_partitions(Some(topics))
                .with_timeout_ms(self.broker_timeout_ms());
            self.retrying(|| async {
                Error::check(self.controller().await?.send(&request).await?.error_code, None, the_cluster)
            })
            .await?;
        }
        Ok(())
    }

    /// The bytes that one broker holds of these partitions. It is asked once.
    pub async fn sizes_on(
        &self,
        node: NodeId,
        partitions: &[&PartitionName],
    ) -> Result<BTreeMap<PartitionName, u64>> {
        let indexes = partitions.iter().map(|&name| (name, name.partition));
        let topics = by_topic(indexes, |name, all| {
            DescribableLogDirTopic::default().with_topic(name).with_partitions(all)
        });
        let reply = self
            .broker(node)
            .await?
            .send(&DescribeLogDirsRequest::default().with_topics(Some(topics)))
            .await?;
        Error::check(reply.error_code, None, the_cluster)?;
        let sizes = reply.results.iter().flat_map(|directory| &directory.topics).flat_map(|topic| {
            let present = topic.partitions.iter().filter(|it| !it.is_future_key);
            present
                .map(|it| (named(&topic.name, it.partition_index), it.partition_size.try_into().unwrap_or(0)))
        });
        Ok(sizes.collect())
    }
}

fn named(topic: &str, partition: i32) -> PartitionName {
    PartitionName { topic: topic.to_owned(), partition }
}

/// Nests items about partitions under their topics, as requests want them.
fn by_topic<'a, Item, Topic>(
    items: impl Iterator<Item = (&'a PartitionName, Item)>,
    nest: impl Fn(TopicName, Vec<Item>) -> Topic,
) -> Vec<Topic> {
    let mut topics = BTreeMap::<&str, Vec<Item>>::new();
    items.for_each(|(name, item)| topics.entry(&name.topic).or_default().push(item));
    topics.into_iter().map(|(name, items)| nest(topic_name(name), items)).collect()
}
