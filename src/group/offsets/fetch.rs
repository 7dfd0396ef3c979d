//! OffsetFetch. Every version is served in the batched shape of version 8, one group at a time.

use foldhash::HashSet;
use kafka_protocol::messages::offset_fetch_request::{OffsetFetchRequestGroup, OffsetFetchRequestTopics};
use kafka_protocol::messages::offset_fetch_response::{
    OffsetFetchResponseGroup, OffsetFetchResponsePartition, OffsetFetchResponsePartitions,
    OffsetFetchResponseTopic, OffsetFetchResponseTopics,
};
use kafka_protocol::messages::{OffsetFetchRequest, OffsetFetchResponse};

use super::{Committed, Offsets, find_topic};
use crate::group::context::Turn;
use crate::group::state::Group;
use crate::group::{Topics, refuse};
use crate::types::ErrorCode;

/// A partition is answered as often as it is named. Its index takes four bytes, and its metadata may take thousands.
const MAX_REPEATED_METADATA_BYTES: usize = 1 << 20;

/// The groups that a request asks about. Each may belong to a different coordinator.
pub fn split_offset_fetch(request: OffsetFetchRequest, version: i16) -> Vec<OffsetFetchRequestGroup> {
    if version >= 8 {
        return request.groups;
    }
    let topics = request.topics.map(|topics| {
        let topics = topics.into_iter();
        topics.map(|t| {
            OffsetFetchRequestTopics::default().with_name(t.name).with_partition_indexes(t.partition_indexes)
        })
    });
    vec![
        OffsetFetchRequestGroup::default()
            .with_group_id(request.group_id)
            .with_topics(topics.map(Vec::from_iter)),
    ]
}

/// The reply made of the answers for the groups from [`split_offset_fetch`].
pub fn merge_offset_fetch(mut groups: Vec<OffsetFetchResponseGroup>, version: i16) -> OffsetFetchResponse {
    if version >= 8 {
        return OffsetFetchResponse::default().with_groups(groups);
    }
    let group = groups.pop().unwrap_or_default();
    let topics = group.topics.into_iter().map(|topic| {
        let partitions = topic.partitions.into_iter().map(|partition| {
            OffsetFetchResponsePartition::default()
                .with_partition_index(partition.partition_index)
                .with_committed_offset(partition.committed_offset)
                .with_committed_leader_epoch(partition.committed_leader_epoch)
                .with_metadata(partition.metadata)
                .with_error_code(partition.error_code)
        });
        OffsetFetchResponseTopic::default().with_name(topic.name).with_partitions(partitions.collect())
    });
    OffsetFetchResponse::default().with_error_code(group.error_code).with_topics(topics.collect())
}

fn no_offset(index: i32, error_code: i16) -> OffsetFetchResponsePartitions {
    let none = OffsetFetchResponsePartitions::default().with_partition_index(index);
    none.with_committed_offset(-1).with_error_code(error_code)
}

pub fn no_offsets(asked: &OffsetFetchRequestTopics, error_code: i16) -> OffsetFetchResponseTopics {
    OffsetFetchResponseTopics::default()
        .with_name(asked.name.clone())
        .with_topic_id(asked.topic_id)
        .with_partitions(asked.partition_indexes.iter().map(|index| no_offset(*index, error_code)).collect())
}

impl Group {
    pub fn fetch(
        &self,
        turn: &Turn,
        version: i16,
        request: &OffsetFetchRequestGroup,
        require_stable: bool,
    ) -> OffsetFetchResponseGroup {
        if let Err(code) = self.check_fetch(turn, request) {
            return refuse::offset_fetch(request, version, code);
        }
        let mut topics: Vec<_> = match &request.topics {
            Some(asked) => {
                asked.iter().map(|asked| self.offsets.fetch(turn.topics, version, asked)).collect()
            }
            None => self.offsets.fetch_all(turn.topics),
        };
        if request.topics.is_some() && repeated_metadata_bytes(&topics) > MAX_REPEATED_METADATA_BYTES {
            return refuse::offset_fetch(request, version, ErrorCode::InvalidRequest);
        }
        if require_stable {
            topics.iter_mut().for_each(|answer| self.offsets.withhold_pending(turn.topics, version, answer));
        }
        OffsetFetchResponseGroup::default().with_group_id(request.group_id.clone()).with_topics(topics)
    }

    fn check_fetch(&self, turn: &Turn, request: &OffsetFetchRequestGroup) -> Result<(), ErrorCode> {
        let asked: usize = request.topics.iter().flatten().map(|topic| topic.partition_indexes.len()).sum();
        if asked > turn.settings.max_offsets_per_group {
            return Err(ErrorCode::InvalidCommitOffsetSize);
        }
        let from_member = request.member_id.is_some() || request.member_epoch >= 0;
        let Some(group) = self.consumer.as_ref().filter(|_| from_member) else { return Ok(()) };
        let member = request.member_id.as_ref().and_then(|id| group.members.get(id));
        member.ok_or(ErrorCode::UnknownMemberId)?.check_epoch(request.member_epoch)
    }
}

impl Offsets {
    fn fetch(
        &self,
        topics: &dyn Topics,
        version: i16,
        asked: &OffsetFetchRequestTopics,
    ) -> OffsetFetchResponseTopics {
        let Some(topic) = find_topic(topics, version, &asked.name, asked.topic_id) else {
            return no_offsets(asked, if version >= 10 { ErrorCode::UnknownTopicId.code() } else { 0 });
        };
        let mut answer = no_offsets(asked, 0);
        let offsets = self.of(topic);
        for partition in &mut answer.partitions {
            if let Some(entry) = offsets.and_then(|o| o.partitions.get_key_value(&partition.partition_index))
            {
                *partition = found(entry);
            }
        }
        answer
    }

    fn withhold_pending(&self, topics: &dyn Topics, version: i16, answer: &mut OffsetFetchResponseTopics) {
        let topic = find_topic(topics, version, &answer.name, answer.topic_id);
        let Some(offsets) = topic.and_then(|topic| self.of(topic)) else { return };
        for partition in
            answer.partitions.iter_mut().filter(|it| offsets.pending.contains_key(&it.partition_index))
        {
            *partition = no_offset(partition.partition_index, ErrorCode::UnstableOffsetCommit.code());
        }
    }

    fn fetch_all(&self, topics: &dyn Topics) -> Vec<OffsetFetchResponseTopics> {
        let committed = self.topics.iter().filter(|(_, offsets)| !offsets.partitions.is_empty());
        let answers = committed.filter_map(|(name, offsets)| {
            let answer = OffsetFetchResponseTopics::default().with_topic_id(offsets.live_topic(topics)?.id.0);
            Some(
                answer
                    .with_name(name.clone().into())
                    .with_partitions(offsets.partitions.iter().map(found).collect()),
            )
        });
        answers.collect()
    }
}

fn found((partition, committed): (&i32, &Committed)) -> OffsetFetchResponsePartitions {
    OffsetFetchResponsePartitions::default()
        .with_partition_index(*partition)
        .with_committed_offset(committed.offset.0)
        .with_committed_leader_epoch(committed.shown_epoch().0)
        .with_metadata(Some(committed.metadata.clone()))
}

fn repeated_metadata_bytes(topics: &[OffsetFetchResponseTopics]) -> usize {
    let (mut seen, mut repeated) = (HashSet::default(), 0);
    for topic in topics {
        for partition in &topic.partitions {
            let bytes = partition.metadata.as_ref().map_or(0, |metadata| metadata.len());
            if bytes > 0 && !seen.insert((&topic.name, topic.topic_id, partition.partition_index)) {
                repeated += bytes;
            }
        }
    }
    repeated
}
