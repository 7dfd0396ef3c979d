//! A group's committed offsets.
//!
//! They are kept under their topic's name, with the id that the topic had. Offsets whose id is out of date are never
//! served, so a topic that is made again starts with none, even before their tombstones are written.

mod commit;
mod copy;
mod expiry;
mod fetch;
mod pending;
mod transactional;

use std::collections::BTreeMap;

pub use copy::{CopiedCommit, GroupUse};
pub use fetch::{merge_offset_fetch, no_offsets, split_offset_fetch};
use pending::Pending;
pub use transactional::{from_txn_offset_commit, into_txn_offset_commit};

use super::context::Turn;
use super::{Topic, Topics};
use crate::coordination::{Map, Name, Set, own};
use crate::types::{LeaderEpoch, Offset, PartitionId, ProducerId, Timestamp, TopicId};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Committed {
    pub offset: Offset,
    pub leader_epoch: LeaderEpoch,
    pub metadata: Name,
    pub at: Timestamp,
    /// Versions 2 to 4 of OffsetCommit may choose their own retention.
    pub expires: Option<Timestamp>,
}

#[derive(Debug, Default, PartialEq, Eq)]
struct TopicOffsets {
    id: Option<TopicId>,
    partitions: BTreeMap<i32, Committed>,
    /// For each partition, in the order of the log.
    pending: BTreeMap<i32, Vec<Pending>>,
}

impl TopicOffsets {
    /// Keeps `count`, of all the group's offsets, in step.
    fn apply(&mut self, count: &mut usize, partition: i32, committed: Option<Committed>) {
        match committed {
            Some(committed) => {
                let is_new = self.partitions.insert(partition, committed).is_none();
                *count += usize::from(is_new && !self.pending.contains_key(&partition));
                self.overtake_pending(partition);
            }
            None => {
                *count -= usize::from(self.has(partition));
                self.partitions.remove(&partition);
                self.pending.remove(&partition);
            }
        }
    }

    fn has(&self, partition: i32) -> bool {
        self.partitions.contains_key(&partition) || self.pending.contains_key(&partition)
    }

    fn is_empty(&self) -> bool {
        self.partitions.is_empty() && self.pending.is_empty()
    }

    /// Every partition with an offset, and that offset unless a transaction may still change it.
    fn all(&self) -> impl Iterator<Item = (i32, Option<&Committed>)> {
        let stable = self.partitions.iter().filter(|(index, _)| !self.pending.contains_key(index));
        let stable = stable.map(|(index, committed)| (*index, Some(committed)));
        stable.chain(self.pending.keys().map(|index| (*index, None)))
    }

    fn live_topic<'a>(&self, topics: &'a dyn Topics) -> Option<Topic<'a>> {
        topics.by_id(self.id?)
    }
}

#[derive(Debug, Default)]
pub struct Offsets {
    topics: Map<Name, TopicOffsets>,
    count: usize,
    /// Where to look for each producer's pending offsets.
    pending_topics: Map<ProducerId, Set<Name>>,
}

#[cfg(any(test, fuzzing))]
impl PartialEq for Offsets {
    fn eq(&self, other: &Self) -> bool {
        (&self.topics, self.count) == (&other.topics, other.count)
    }
}

impl Offsets {
    pub fn is_empty(&self) -> bool {
        self.topics.is_empty()
    }

    /// Without those that a transaction has yet to commit.
    pub fn committed(&self) -> impl Iterator<Item = (PartitionId, Offset)> {
        let topics = self.topics.values().filter_map(|offsets| Some((offsets.id?, &offsets.partitions)));
        topics.flat_map(|(topic, all)| {
            all.iter().map(move |(&index, it)| (PartitionId { topic, index }, it.offset))
        })
    }

    pub fn has_deleted_topics(&self, topics: &dyn Topics) -> bool {
        self.topics.values().any(|offsets| offsets.live_topic(topics).is_none())
    }

    pub fn apply(&mut self, topic: &str, partition: i32, committed: Option<Committed>) {
        self.update(topic, |offsets, count| offsets.apply(count, partition, committed));
    }

    pub fn apply_topic_id(&mut self, topic: &str, id: Option<TopicId>) {
        self.update(topic, |offsets, _| offsets.id = id);
    }

    /// Deletes the offsets that `doomed` picks by their topic's id and their value, which a pending one lacks.
    pub fn delete_where(
        &mut self,
        turn: &mut Turn,
        mut doomed: impl FnMut(Option<TopicId>, Option<&Committed>) -> bool,
    ) {
        for name in self.topics.keys().cloned().collect::<Vec<_>>() {
            let offsets = &self.topics[&name];
            let picked = offsets.all().filter(|(_, committed)| doomed(offsets.id, *committed));
            self.delete(turn, &name, picked.map(|(partition, _)| partition).collect());
        }
    }

    /// The record of a topic's id goes with its last offset.
    fn delete(&mut self, turn: &mut Turn, topic: &str, partitions: Vec<i32>) {
        self.update(topic, |offsets, count| {
            for partition in partitions {
                if offsets.has(partition) {
                    turn.records.push_offset(turn.group_id, topic, partition, None);
                    offsets.apply(count, partition, None);
                }
            }
            if offsets.is_empty() && offsets.id.take().is_some() {
                turn.records.push_topic_id(turn.group_id, topic, None);
            }
        });
    }

    fn of(&self, topic: Topic) -> Option<&TopicOffsets> {
        self.topics.get(topic.name.as_bytes()).filter(|offsets| offsets.id == Some(topic.id))
    }

    /// Looks a topic up once for any number of changes.
    fn update(&mut self, topic: &str, change: impl FnOnce(&mut TopicOffsets, &mut usize)) {
        let index = self.topics.get_index_of(topic.as_bytes());
        let index = index.unwrap_or_else(|| self.topics.insert_full(own(topic), TopicOffsets::default()).0);
        let offsets = &mut self.topics[index];
        change(offsets, &mut self.count);
        if offsets.id.is_none() && offsets.is_empty() {
            self.topics.swap_remove_index(index);
        }
    }
}

/// Version 10 of OffsetCommit and OffsetFetch names topics by id.
fn find_topic<'a>(topics: &'a dyn Topics, version: i16, name: &str, id: uuid::Uuid) -> Option<Topic<'a>> {
    if version >= 10 { topics.by_id(TopicId(id)) } else { topics.by_name(name) }
}
