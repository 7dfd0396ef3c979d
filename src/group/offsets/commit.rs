//! OffsetCommit. Names are looked up once per topic. A partition costs one small tree lookup and its record's bytes.

use kafka_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use kafka_protocol::messages::offset_commit_response::OffsetCommitResponsePartition;
use kafka_protocol::messages::{OffsetCommitRequest, OffsetCommitResponse};

use super::{Committed, Offsets, TopicOffsets, find_topic};
use crate::coordination::own;
use crate::group::classic::Claim;
use crate::group::context::Turn;
use crate::group::state::Group;
use crate::group::{Topic, refuse};
use crate::types::{ErrorCode, LeaderEpoch, Offset, PartitionId, Producer, Timestamp};

impl Group {
    /// With a `producer`, the offsets wait for the end of its transaction.
    pub fn commit(
        &mut self,
        turn: &mut Turn,
        version: i16,
        request: &OffsetCommitRequest,
        producer: Option<Producer>,
    ) -> OffsetCommitResponse {
        let allowed = self.check_commit(turn, version, request, producer.is_some());
        if let (Some(producer), Ok(())) = (producer, allowed) {
            // The records of topics' ids must outlive an abort, so they go first and outside the transaction.
            for asked in &request.topics {
                if let Some(topic) = find_topic(turn.topics, version, &asked.name, asked.topic_id)
                    && asked.partitions.iter().any(|it| topic.has(it.partition_index))
                {
                    self.offsets.claim(turn, topic);
                }
            }
            turn.records.begin_pending(producer);
        }
        let expires = (version <= 4 && request.retention_time_ms != -1)
            .then(|| Timestamp(turn.now.wall.0.saturating_add(request.retention_time_ms)));
        // A partition counts as unknown until it is found. That error goes before any about the group.
        let mut response = refuse::offset_commit(request, ErrorCode::UnknownTopicOrPartition);
        for (asked, answer) in request.topics.iter().zip(&mut response.topics) {
            let answers = &mut answer.partitions;
            match (find_topic(turn.topics, version, &asked.name, asked.topic_id), allowed) {
                (Some(topic), Ok(())) => {
                    self.offsets.commit(turn, topic, expires, producer, &asked.partitions, answers)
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
        transactional: bool,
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
        let instance = request.group_instance_id.as_ref();
        let claim = Claim { member_id: &request.member_id, instance, generation };
        match &self.consumer {
            // Before version 3 a transactional commit cannot say who makes it.
            _ if transactional && generation < 0 && request.member_id.is_empty() && instance.is_none() => {
                Ok(())
            }
            None => self.classic.check_commit(turn, claim, transactional),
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
    /// Drops the offsets of an earlier topic with this name.
    fn forget_namesake(&mut self, turn: &mut Turn, topic: Topic) {
        if let Some(old) = self.topics.get(topic.name.as_bytes()).filter(|old| old.id != Some(topic.id)) {
            self.delete(turn, topic.name, old.all().map(|(partition, _)| partition).collect());
        }
    }

    /// Makes this topic the one that offsets under its name belong to.
    fn claim(&mut self, turn: &mut Turn, topic: Topic) {
        self.forget_namesake(turn, topic);
        self.update(topic.name, |offsets, _| offsets.bind(turn, topic));
    }

    fn commit(
        &mut self,
        turn: &mut Turn,
        topic: Topic,
        expires: Option<Timestamp>,
        producer: Option<Producer>,
        asked: &[OffsetCommitRequestPartition],
        answers: &mut [OffsetCommitResponsePartition],
    ) {
        // In a transaction that is done already, where it is needed.
        if producer.is_none() {
            self.forget_namesake(turn, topic);
        }
        let settings = turn.settings;
        self.update(topic.name, |offsets, count| {
            for (asked, answer) in
                asked.iter().zip(&mut *answers).filter(|(asked, _)| topic.has(asked.partition_index))
            {
                let partition = asked.partition_index;
                let metadata = asked.committed_metadata.as_deref().unwrap_or_default();
                if is_too_large(metadata, settings.offset_metadata_max_size) {
                    answer.error_code = ErrorCode::OffsetMetadataTooLarge.code();
                    continue;
                }
                if *count >= settings.max_offsets_per_group && !offsets.has(partition) {
                    answer.error_code = ErrorCode::InvalidCommitOffsetSize.code();
                    continue;
                }
                offsets.bind(turn, topic);
                let committed = Committed {
                    offset: Offset(asked.committed_offset),
                    leader_epoch: LeaderEpoch(asked.committed_leader_epoch),
                    metadata: own(metadata),
                    at: turn.now.wall,
                    expires,
                };
                turn.records.push_offset(turn.group_id, topic.name, partition, Some(&committed));
                match producer {
                    Some(producer) => offsets.hold(count, partition, producer.id, committed),
                    None => offsets.apply(count, partition, Some(committed)),
                }
                answer.error_code = 0;
            }
        });
        if let Some(producer) = producer.filter(|_| answers.iter().any(|answer| answer.error_code == 0)) {
            self.note_pending(producer.id, topic.name);
        }
    }
}

impl TopicOffsets {
    fn bind(&mut self, turn: &mut Turn, topic: Topic) {
        if self.id.replace(topic.id).is_none() {
            turn.records.push_topic_id(turn.group_id, topic.name, self.id);
        }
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
