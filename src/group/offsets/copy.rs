//! Commits that a mirror copies from another cluster. They give way to whatever the group does in this one.

use kafka_protocol::messages::OffsetCommitRequest;
use kafka_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use serde::{Deserialize, Serialize};

use super::Committed;
use crate::group::context::Turn;
use crate::group::state::Group;
use crate::types::{ErrorCode, LeaderEpoch, Offset, PartitionId};

/// Stored in place of a leader epoch, which tells a copy from a client's commit. Clients are told that it has none.
const COPIED: LeaderEpoch = LeaderEpoch(i32::MIN);

/// The version of OffsetCommit that names topics by id.
const BY_ID: i16 = 10;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CopiedCommit {
    pub partition: PartitionId,
    pub offset: Offset,
    pub metadata: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum GroupUse {
    /// The group is just what was copied.
    Elsewhere,
    /// It has members or commits of its own, and those were left alone.
    Here,
}

impl Committed {
    pub(super) fn shown_epoch(&self) -> LeaderEpoch {
        if self.leader_epoch == COPIED { LeaderEpoch::NONE } else { self.leader_epoch }
    }
}

impl Group {
    pub fn copy_commits(&mut self, turn: &mut Turn, copies: &[CopiedCommit]) -> Result<GroupUse, ErrorCode> {
        if self.has_members() {
            return Ok(GroupUse::Here);
        }
        let (mut usage, mut topics) = (GroupUse::Elsewhere, Vec::new());
        // One that is not renewed would expire, and the source may be gone by then.
        let fresh_since = turn.now.wall - turn.settings.offsets_retention / 2;
        for CopiedCommit { partition: PartitionId { topic, index }, offset, metadata } in copies {
            let known = turn.topics.by_id(*topic).and_then(|topic| self.offsets.of(topic));
            let stored = known.and_then(|it| it.partitions.get(index));
            if known.is_some_and(|it| it.pending.contains_key(index))
                || stored.is_some_and(|it| it.leader_epoch != COPIED)
            {
                usage = GroupUse::Here;
            } else if stored
                .is_none_or(|it| it.offset != *offset || *it.metadata != **metadata || it.at < fresh_since)
            {
                let partition = OffsetCommitRequestPartition::default()
                    .with_partition_index(*index)
                    .with_committed_offset(offset.0)
                    .with_committed_leader_epoch(COPIED.0)
                    .with_committed_metadata(Some(metadata.clone().into()));
                let topic = OffsetCommitRequestTopic::default().with_topic_id(topic.0);
                topics.push(topic.with_partitions(vec![partition]));
            }
        }
        let response = self.commit(turn, BY_ID, &OffsetCommitRequest::default().with_topics(topics), None);
        let mut answers = response.topics.iter().flat_map(|topic| &topic.partitions);
        answers.find_map(|answer| ErrorCode::try_from_code(answer.error_code)).map_or(Ok(usage), Err)
    }
}
