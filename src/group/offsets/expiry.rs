//! How offsets go: by OffsetDelete, with their topic, or with age. Those of a subscribed topic never expire.
//!
//! Any write to a group books a sweep within the check interval. A sweep books the next one only for the time when
//! an offset is due, so an idle group causes no wake-ups.

use std::time::Instant;

use foldhash::HashSet;
use kafka_protocol::messages::offset_delete_response::{
    OffsetDeleteResponsePartition, OffsetDeleteResponseTopic,
};
use kafka_protocol::messages::{OffsetDeleteRequest, OffsetDeleteResponse};

use crate::group::classic::Phase;
use crate::group::context::Turn;
use crate::group::protocols::CONSUMER;
use crate::group::state::{Group, check_named};
use crate::types::{ErrorCode, Timestamp, TopicId};

impl Group {
    pub fn sweep_by(&mut self, deadline: Instant) {
        self.sweep_at = Some(self.sweep_at.map_or(deadline, |booked| booked.min(deadline)));
    }

    pub fn sweep(&mut self, turn: &mut Turn) {
        let (now, settings, topics) = (turn.now, turn.settings, turn.topics);
        // In the middle of a rebalance, a topic's subscribers may merely not be back yet.
        let settled = matches!(self.classic.phase, Phase::Empty | Phase::Stable);
        let subscribed = self.subscribed_topics(turn).filter(|_| settled);
        let emptied = self.emptied_at().unwrap_or(Timestamp::NONE);
        let mut next: Option<Timestamp> = None;
        self.offsets.delete_where(turn, |topic, committed| {
            let Some(topic) = topic.filter(|id| topics.by_id(*id).is_some()) else { return true };
            let Some(committed) = committed else { return false };
            if subscribed.as_ref().is_none_or(|subscribed| subscribed.contains(&topic)) {
                return false;
            }
            let due = committed.expires.unwrap_or(committed.at.max(emptied) + settings.offsets_retention);
            if due > now.wall {
                next = Some(next.map_or(due, |next| next.min(due)));
            }
            due <= now.wall
        });
        if let Some(due) = next {
            self.sweep_by(now.instant + due.since(now.wall).max(settings.offsets_retention_check_interval));
        }
        if self.offsets.is_empty() && !self.has_members() {
            self.dissolve(turn);
        }
    }

    pub fn delete_offsets(
        &mut self,
        turn: &mut Turn,
        request: &OffsetDeleteRequest,
    ) -> Result<OffsetDeleteResponse, ErrorCode> {
        check_named(turn)?;
        if self.is_vacant() {
            return Err(ErrorCode::GroupIdNotFound);
        }
        if !self.classic.members.is_empty() && self.classic.protocol_type != CONSUMER {
            return Err(ErrorCode::NonEmptyGroup);
        }
        let subscribed = self.subscribed_topics(turn);
        let mut response = OffsetDeleteResponse::default();
        for asked in &request.topics {
            let topic = turn.topics.by_name(&asked.name);
            let mut doomed = Vec::new();
            let mut answer = OffsetDeleteResponseTopic::default().with_name(asked.name.clone());
            for index in asked.partitions.iter().map(|partition| partition.partition_index) {
                let code = match topic.filter(|topic| topic.has(index)) {
                    None => ErrorCode::UnknownTopicOrPartition.code(),
                    Some(topic)
                        if subscribed.as_ref().is_none_or(|subscribed| subscribed.contains(&topic.id)) =>
                    {
                        ErrorCode::GroupSubscribedToTopic.code()
                    }
                    Some(_) => {
                        doomed.push(index);
                        0
                    }
                };
                let partition = OffsetDeleteResponsePartition::default().with_partition_index(index);
                answer.partitions.push(partition.with_error_code(code));
            }
            self.offsets.delete(turn, &asked.name, doomed);
            response.topics.push(answer);
        }
        Ok(response)
    }

    /// `None` if the members' subscriptions cannot be read, so that any topic may be in use.
    fn subscribed_topics(&self, turn: &Turn) -> Option<HashSet<TopicId>> {
        let mut subscribed = HashSet::default();
        if let Some(group) = &self.consumer {
            subscribed.extend(group.subscriptions.topics(turn));
        }
        for member in self.classic.members.values() {
            let names = self.classic.topics_of(member)?;
            subscribed
                .extend(names.iter().filter_map(|name| turn.topics.by_name(name)).map(|topic| topic.id));
        }
        Some(subscribed)
    }

    fn emptied_at(&self) -> Option<Timestamp> {
        let last_change = self.consumer.as_ref().map(|group| group.target.at).or(self.classic.stored_at);
        last_change.filter(|_| !self.has_members())
    }
}
