//! What a leader and a follower say to each other about one partition, within one leader epoch.
//!
//! Each push names the state that it applies to, so one that arrives late, on a stream that its sender has given up,
//! does no harm. Variants and fields are part of the peer protocol.

use serde::{Deserialize, Serialize};

use crate::metadata::LogEnd;
use crate::types::Offset;

/// The offsets that a follower learns from its leader.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Marks {
    pub start: Offset,
    pub watermark: Offset,
    /// Batches do not say whether their producer asked for a sync, so this does.
    pub sync_through: Offset,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Push {
    /// Asks where the follower's log ends.
    Probe,
    /// A log that ends at `from` has batches that the leader lacks. The leader's nearest epoch ends at `to`.
    Truncate { from: LogEnd, to: LogEnd },
    /// The leader has nothing below `at`, so a log that ends earlier starts again from there.
    Restart { at: Offset },
    /// Comes with the batches that follow `follows`, if there are any.
    Append { follows: Offset, marks: Marks },
    /// The only push that gets no report.
    Watermark(Offset),
}

/// How much of the leader's log a follower has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Holding {
    pub start: Offset,
    pub written: Offset,
    pub synced: Offset,
}

impl Holding {
    pub const UNKNOWN: Self = Self { start: Offset::NONE, written: Offset::NONE, synced: Offset::NONE };

    /// The end of what is written and, as far as that was asked for, synced.
    pub fn settled(self, sync_through: Offset) -> Offset {
        if self.synced >= sync_through { self.written } else { self.synced }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Report {
    /// Answers a probe, a truncation or a restart.
    Ends(LogEnd),
    /// Answers an append, once that is settled.
    Holds(Holding),
    /// The follower's disk is full or has failed, or the push did not fit its log.
    Unable,
}
