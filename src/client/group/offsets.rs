//! Reading and writing a group's committed offsets.

use std::collections::{BTreeMap, HashMap};

use kafka_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use kafka_protocol::messages::{OffsetCommitRequest, OffsetCommitResponse};

use super::coordinator::Coordinator;
use super::{Commit, check_group, group_id};
use crate::client::metadata::topic_name;
use crate::client::{Client, Offsets, Result, Topic};
use crate::types::TopicId;

impl Client {
    /// What the group has committed for `topic`.
    pub async fn committed(&self, group: &str, topic: &Topic) -> Result<Offsets> {
        Coordinator::new(self, group).committed_in(topic).await
    }
}

impl Coordinator {
    pub async fn committed_in(&mut self, topic: &Topic) -> Result<Offsets> {
        Ok(self.committed(std::slice::from_ref(topic)).await?.remove(&topic.name).unwrap_or_default())
    }

    /// What the group has committed for any of `topics`, by the topic's name.
    pub async fn committed(&mut self, topics: &[Topic]) -> Result<BTreeMap<String, Offsets>> {
        let by_name: HashMap<&str, &Topic> =
            topics.iter().map(|topic| (topic.name.as_str(), topic)).collect();
        let by_id: HashMap<TopicId, &Topic> = topics.iter().map(|topic| (topic.id, topic)).collect();
        let mut committed = BTreeMap::<_, Offsets>::new();
        for Commit { topic: (name, id), index, offset, .. } in self.commits().await? {
            if let Some(topic) = if name.is_empty() { by_id.get(&id) } else { by_name.get(name.as_str()) } {
                committed.entry(topic.name.clone()).or_default().insert(index, offset);
            }
        }
        Ok(committed)
    }
}

/// A commit from outside the group, which brokers take only while it has no members.
pub fn commit_request<'a>(
    group: &str,
    offsets: impl IntoIterator<Item = (&'a Topic, &'a Offsets)>,
) -> OffsetCommitRequest {
    let topics = offsets.into_iter().map(|(topic, offsets)| {
        let partitions = offsets.iter().map(|(&index, offset)| {
            OffsetCommitRequestPartition::default()
                .with_partition_index(index)
                .with_committed_offset(offset.0)
        });
        OffsetCommitRequestTopic::default()
            .with_name(topic_name(&topic.name))
            .with_topic_id(topic.id.0)
            .with_partitions(partitions.collect())
    });
    OffsetCommitRequest::default().with_group_id(group_id(group)).with_topics(topics.collect())
}

/// The number of partitions that the reply confirms. Any that it refuses is an error.
pub fn check_commit(group: &str, reply: &OffsetCommitResponse) -> Result<usize> {
    let mut answers = reply.topics.iter().flat_map(|topic| &topic.partitions);
    answers.try_fold(0, |count, answer| check_group(group, answer.error_code, None).map(|()| count + 1))
}
