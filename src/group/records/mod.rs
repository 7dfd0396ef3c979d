//! The records of `__consumer_offsets`, in Kafka's formats.
//!
//! Each key holds one piece of state, and its last value is all that counts. So a compacted log loads to the same
//! state as a whole one.

mod decode;
mod encode;

pub(super) use decode::decode;

use super::classic::Snapshot;
use super::consumer::Change;
use super::offsets::Committed;
use crate::coordination::Name;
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
    /// Ours too. It is always a tombstone, and loading skips it.
    pub const PROBE: i16 = 0x7001;
}

/// A change to one group. `None` is a tombstone.
pub(super) enum Record {
    Offset { topic: Name, partition: i32, committed: Option<Committed> },
    TopicId { topic: Name, id: Option<TopicId> },
    Classic(Option<Snapshot>),
    Consumer(Change),
}
