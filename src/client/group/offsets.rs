//! Reading and writing a group's committed offsets.

use std::collections::{BTreeMap, HashMap};

use kafka_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use kafka_protocol::messages::offset_fetch_request::OffsetFetchRequestGroup;
use kafka_protocol::messages::{
    OffsetCommitRequest, OffsetCommitResponse, OffsetFetchRequest, OffsetFetchResponse,
};

use super::coordinator::Coordinator;
use super::{check_group, group_id};
use crate::client::metadata::topic_name;
use crate::client::{Client, Offsets, Result, Topic};
use crate::types::{Offset, TopicId};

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
        let group = self.group.clone();
        let request = |version| match version {
            ..8 => OffsetFetchRequest::default().with_group_id(group_id(&group)).with_topics(None),
            _ => OffsetFetchRequest::default().with_groups(vec![
                OffsetFetchRequestGroup::default().with_group_id(group_id(&group)).with_topics(None),
            ]),
        };
        self.ask(request, |reply, _| read_committed(reply, &group, topics)).await
    }
}

/// A reply names topics in one of three ways, by its version. It leaves the fields of the other two empty.
fn read_committed(
    reply: OffsetFetchResponse,
    group: &str,
    topics: &[Topic],
) -> Result<BTreeMap<String, Offsets>> {
    let by_name: HashMap<&str, &Topic> = topics.iter().map(|topic| (topic.name.as_str(), topic)).collect();
    let by_id: HashMap<TopicId, &Topic> = topics.iter().map(|topic| (topic.id, topic)).collect();
    let mut committed = BTreeMap::<_, Offsets>::new();
    let mut note = |topic: Option<&&Topic>, index, offset, code| {
        check_group(group, code, None).map(|()| {
            if let Some(topic) = topic.filter(|_| offset >= 0) {
                committed.entry(topic.name.clone()).or_default().insert(index, Offset(offset));
            }
        })
    };
    check_group(group, reply.error_code, None)?;
    for answer in reply.topics {
        let topic = by_name.get(answer.name.as_str());
        for each in answer.partitions {
            note(topic, each.partition_index, each.committed_offset, each.error_code)?;
        }
    }
    for batched in reply.groups {
        check_group(group, batched.error_code, None)?;
        for answer in batched.topics {
            let topic = match answer.name.as_str() {
                "" => by_id.get(&TopicId(answer.topic_id)),
                name => by_name.get(name),
            };
            for each in answer.partitions {
                note(topic, each.partition_index, each.committed_offset, each.error_code)?;
            }
        }
    }
    Ok(committed)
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
