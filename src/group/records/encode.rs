//! Writes records.

use super::kind;
use crate::coordination::{Records, Writer};
use crate::group::classic::Snapshot;
use crate::group::consumer::{Change, Current, Holdings, Profile};
use crate::group::offsets::Committed;
use crate::group::protocols::by_topic;
use crate::types::{PartitionId, TopicId};

impl Records {
    pub(in crate::group) fn push_offset(
        &mut self,
        group: &str,
        topic: &str,
        index: i32,
        value: Option<&Committed>,
    ) {
        self.key(kind::OFFSET, &[group, topic]).i32(index);
        self.value(value, offset);
    }

    pub(in crate::group) fn push_topic_id(&mut self, group: &str, topic: &str, id: Option<TopicId>) {
        self.key(kind::TOPIC_ID, &[group, topic]);
        self.flexible_value(id, |w, id| {
            w.topic_id(id);
            w.no_tags();
        });
    }

    pub(in crate::group) fn push_probe(&mut self) {
        self.key(kind::PROBE, &[]);
        self.value(None, |_, ()| {});
    }

    pub(in crate::group) fn push_classic(&mut self, group: &str, snapshot: Option<&Snapshot>) {
        self.key(kind::CLASSIC_GROUP, &[group]);
        self.value(snapshot, classic_group);
    }

    pub(in crate::group) fn push_consumer(&mut self, group: &str, change: &Change) {
        match change {
            Change::Epoch(value) => {
                self.key(kind::GROUP_EPOCH, &[group]);
                self.flexible_value(*value, |w, value| stamped_epoch(w, value.epoch, value.topics_hash));
            }
            Change::TargetEpoch(value) => {
                self.key(kind::TARGET_EPOCH, &[group]);
                self.flexible_value(*value, |w, value| stamped_epoch(w, value.epoch, value.at.0));
            }
            Change::Profile(member, value) => {
                self.key(kind::PROFILE, &[group, member]);
                self.flexible_value(value.as_ref(), profile);
            }
            Change::Target(member, value) => {
                self.key(kind::TARGET, &[group, member]);
                self.flexible_value(value.as_deref(), target);
            }
            Change::Current(member, value) => {
                self.key(kind::CURRENT, &[group, member]);
                self.flexible_value(value.as_ref(), current);
            }
        }
    }

    fn flexible_value<T>(&mut self, value: Option<T>, write: impl FnOnce(&mut Writer, T)) {
        self.value(value, |w, value| {
            w.i16(0);
            w.flexible = true;
            write(w, value);
        });
    }
}

/// Only version 1 has room for the expiry time that old clients may choose.
fn offset(w: &mut Writer, committed: &Committed) {
    w.i16(if committed.expires.is_some() { 1 } else { 3 });
    w.i64(committed.offset.0);
    if committed.expires.is_none() {
        w.i32(committed.leader_epoch.0);
    }
    w.string(&committed.metadata);
    w.i64(committed.at.0);
    if let Some(expires) = committed.expires {
        w.i64(expires.0);
    }
}

fn classic_group(w: &mut Writer, group: &Snapshot) {
    w.i16(3);
    w.string(&group.protocol_type);
    w.i32(group.generation);
    w.nullable(group.protocol.as_ref());
    w.nullable(group.leader.as_ref());
    w.i64(group.at.0);
    w.array(&group.members, |w, (id, member)| {
        w.string(id);
        w.nullable(member.instance.as_ref());
        w.string(&member.client_id);
        w.string(&member.host);
        w.i32(member.rebalance_timeout_ms);
        w.i32(member.session_timeout_ms);
        w.bytes(&member.protocols.metadata(group.protocol.as_ref()));
        w.bytes(&member.assignment);
    });
}

fn stamped_epoch(w: &mut Writer, epoch: i32, stamp: i64) {
    w.i32(epoch);
    w.tag(|w| w.i64(stamp));
}

fn profile(w: &mut Writer, profile: &Profile) {
    w.nullable(profile.instance.as_ref());
    w.nullable(profile.rack.as_ref());
    w.string(&profile.client_id);
    w.string(&profile.host);
    w.array(&profile.subscription.names, |w, name| w.string(name));
    w.nullable(profile.subscription.regex.as_ref());
    w.i32(profile.rebalance_timeout_ms);
    w.nullable(profile.assignor.as_ref());
    w.tag(|w| {
        // Null is written out, because Kafka takes a missing tag for a classic member without protocols.
        let Some(classic) = &profile.classic else { return w.varint(0) };
        w.varint(1);
        w.i32(classic.session_timeout_ms);
        w.array(classic.protocols.0.iter(), |w, (name, metadata)| {
            w.string(name);
            w.bytes(metadata);
            w.no_tags();
        });
        w.no_tags();
    });
}

fn target(w: &mut Writer, partitions: &[PartitionId]) {
    w.array(by_topic(partitions), |w, (topic, indexes)| {
        w.topic_id(topic);
        w.array(indexes, Writer::i32);
        w.no_tags();
    });
    w.no_tags();
}

fn current(w: &mut Writer, current: &Current) {
    w.i32(current.epoch);
    w.i32(current.previous_epoch);
    w.i8(current.progress as i8);
    holdings(w, &current.assigned);
    holdings(w, &current.revoking);
    w.no_tags();
}

fn holdings(w: &mut Writer, holdings: &Holdings) {
    let mut epochs = holdings.values().copied();
    w.array(by_topic(holdings.keys()), |w, (topic, indexes)| {
        w.topic_id(topic);
        w.array(&indexes, |w, index| w.i32(*index));
        w.tag(|w| w.array(epochs.by_ref().take(indexes.len()), Writer::i32));
    });
}
