//! OffsetCommit. Names are looked up once per topic. A partition costs one small tree lookup and its record's bytes.

use kafka_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use kafka_protocol::messages::offset_commit_response::OffsetCommitResponsePartition;
use kafka_protocol::messages::{OffsetCommitRequest, OffsetCommitResponse};

use super::{Committed, Offsets, find_topic};
use crate::group::classic::Claim;
use crate::group::context::{Turn, own};
use crate::group::state::Group;
use crate::group::{Topic, refuse};
use crate::types::{ErrorCode, LeaderEpoch, Offset, PartitionId, Timestamp};

impl Group {
    pub fn commit(
        &mut self,
        turn: &mut Turn,
        version: i16,
        request: &OffsetCommitRequest,
    ) -> OffsetCommitResponse {
        let allowed = self.check_commit(turn, version, request);
        let expires = (version <= 4 && request.retention_time_ms != -1)
            .then(|| Timestamp(turn.now.wall.0.saturating_add(request.retention_time_ms)));
        // A partition counts as unknown until it is found. That error goes before any about the group.
        let mut response = refuse::offset_commit(request, ErrorCode::UnknownTopicOrPartition);
        for (asked, answer) in request.topics.iter().zip(&mut response.topics) {
            let answers = &mut answer.partitions;
            match (find_topic(turn.topics, version, &asked.name, asked.topic_id), allowed) {
                (Some(topic), Ok(())) => {
                    self.offsets.commit(turn, topic, expires, &asked.partitions, answers)
                }
                (Some(topic), Err(code)) => {
                    fail(answers.iter_mut().filter(|a| topic.has(a.partition_index)), code)
                }
                (None, _) if version >= 10 => fail(answers.iter_mut(), ErrorCode::UnknownTopicId),
                (None, _) => {}
            }
        }
        response
    }

    fn check_commit(
        &mut self,
        turn: &Turn,
        version: i16,
        request: &OffsetCommitRequest,
    ) -> Result<(), ErrorCode> {
        let generation = request.generation_id_or_member_epoch;
        if request.topics.iter().map(|topic| topic.partitions.len()).sum::<usize>()
            > turn.settings.max_offsets_per_group
        {
            return Err(ErrorCode::InvalidCommitOffsetSize);
        }
        if generation >= 0 && self.is_vacant() {
            return Err(if version >= 9 { ErrorCode::GroupIdNotFound } else { ErrorCode::IllegalGeneration });
        }
        turn.check_room().map_err(|refusal| refusal.code)?;
        match &self.consumer {
            None => {
                let instance = request.group_instance_id.as_ref();
                self.classic.check_commit(turn, Claim { member_id: &request.member_id, instance, generation })
            }
            Some(group) if generation < 0 && group.members.is_empty() => Ok(()),
            Some(group) => {
                let member = group.members.get(&request.member_id).ok_or(ErrorCode::UnknownMemberId)?;
                let partitions =
                    request.topics.iter().flat_map(|asked| known_partitions(turn, version, asked));
                member.check_commit(version, generation, partitions)
            }
        }
    }
}

impl Offsets {
    fn commit(
        &mut self,
        turn: &mut Turn,
        topic: Topic,
        expires: Option<Timestamp>,
        asked: &[OffsetCommitRequestPartition],
        answers: &mut [OffsetCommitResponsePartition],
    ) {
        if let Some(old) = self.topics.get(topic.name.as_bytes()).filter(|old| old.id != Some(topic.id)) {
            self.delete(turn, topic.name, old.partitions.keys().copied().collect());
        }
        let settings = turn.settings;
        self.update(topic.name, |offsets, count| {
            for (asked, answer) in
                asked.iter().zip(answers).filter(|(asked, _)| topic.has(asked.partition_index))
            {
                let partition = asked.partition_index;
                let metadata = asked.committed_metadata.as_deref().unwrap_or_default();
                if is_too_large(metadata, settings.offset_metadata_max_size) {
                    answer.error_code = ErrorCode::OffsetMetadataTooLarge.code();
                    continue;
                }
                if *count >= settings.max_offsets_per_group && !offsets.partitions.contains_key(&partition) {
                    answer.error_code = ErrorCode::InvalidCommitOffsetSize.code();
                    continue;
                }
                if offsets.id.replace(topic.id).is_none() {
                    turn.records.push_topic_id(turn.group_id, topic.name, offsets.id);
                }
                let committed = Committed {
                    offset: Offset(asked.committed_offset),
                    leader_epoch: LeaderEpoch(asked.committed_leader_epoch),
                    metadata: own(metadata),
                    at: turn.now.wall,
                    expires,
                };
                turn.records.push_offset(turn.group_id, topic.name, partition, Some(&committed));
                offsets.apply(count, partition, Some(committed));
                answer.error_code = 0;
            }
        });
    }
}

/// Kafka counts Java's characters, whatever the setting's name says. The record's field bounds the bytes.
fn is_too_large(metadata: &str, limit: usize) -> bool {
    metadata.len() > i16::MAX as usize || metadata.len() > limit && metadata.encode_utf16().count() > limit
}

fn known_partitions(
    turn: &Turn,
    version: i16,
    asked: &OffsetCommitRequestTopic,
) -> impl Iterator<Item = PartitionId> {
    find_topic(turn.topics, version, &asked.name, asked.topic_id).into_iter().flat_map(|topic| {
        let indexes = asked.partitions.iter().map(|partition| partition.partition_index);
        indexes
            .filter(move |index| topic.has(*index))
            .map(move |index| PartitionId { topic: topic.id, index })
    })
}

fn fail<'a>(answers: impl Iterator<Item = &'a mut OffsetCommitResponsePartition>, code: ErrorCode) {
    answers.for_each(|answer| answer.error_code = code.code());
}
