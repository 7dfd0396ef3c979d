//! The records of `__consumer_offsets`, in Kafka's formats.
//!
//! Each key holds one piece of state, and its last value is all that counts. So a compacted log loads to the same
//! state as a whole one.

mod codec;
mod decode;
mod encode;

pub(super) use decode::decode;

use super::classic::Snapshot;
use super::consumer::Change;
use super::context::Name;
use super::offsets::Committed;
use crate::types::TopicId;

/// The number that opens a key.
mod kind {
    pub const OFFSET: i16 = 1;
    pub const CLASSIC_GROUP: i16 = 2;
    pub const GROUP_EPOCH: i16 = 3;
    pub const PROFILE: i16 = 5;
    pub const TARGET_EPOCH: i16 = 6;
    pub const TARGET: i16 = 7;
    pub const CURRENT: i16 = 8;
    /// Our own, far above Kafka's, whose tools skip it. An offset in version 3 names its topic only by name, so this
    /// says which topic of that name a group's offsets belong to.
    pub const TOPIC_ID: i16 = 0x7000;
}

/// A change to one group. `None` is a tombstone.
pub(super) enum Record {
    Offset { topic: Name, partition: i32, committed: Option<Committed> },
    TopicId { topic: Name, id: Option<TopicId> },
    Classic(Option<Snapshot>),
    Consumer(Change),
}

/// A record of a known type that cannot be read. The coordinator must not serve without it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadRecord {
    #[error("a group record is cut short or malformed")]
    Malformed,
    #[error("a group record of type {kind} has version {version}, which this release cannot read")]
    UnknownVersion { kind: i16, version: i16 },
}

/// Keys and values that must reach the log together. They share one buffer, which is used again.
#[derive(Debug, Default)]
pub struct Records {
    bytes: Vec<u8>,
    /// Where each key ends, and where its value does. No value is empty, so equal ends mean a tombstone.
    ends: Vec<(usize, usize)>,
}

impl Records {
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    /// The bytes in all keys and values.
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&[u8], Option<&[u8]>)> {
        let mut start = 0;
        self.ends.iter().map(move |&(key_end, end)| {
            let key = &self.bytes[std::mem::replace(&mut start, end)..key_end];
            (key, (end > key_end).then(|| &self.bytes[key_end..end]))
        })
    }

    pub(super) fn clear(&mut self) {
        self.bytes.clear();
        self.ends.clear();
        // One huge batch must not cost its memory for ever.
        self.bytes.shrink_to(16 << 10);
        self.ends.shrink_to(256);
    }
}
