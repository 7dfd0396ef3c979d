//! The rules by which a partition's leader keeps its followers in step, and decides what is committed.
//!
//! The leader pushes, and a follower only answers: it keeps no state beyond its log. The controller alone changes
//! leaders and in-sync sets, and the leader's part is to ask. Nothing here does I/O or reads a clock. The simulation in
//! `partition` tests these rules together.

mod follower;
mod leader;
mod message;
#[cfg(test)]
mod tests;

pub use follower::Next;
pub use leader::{Leader, Link, Proposal};
pub use message::{Holding, Marks, Push, Report};

use crate::metadata::LogEnd;
use crate::types::{LeaderEpoch, Offset};

/// What the rules need to know of a replica's own log.
pub trait LogFacts {
    fn marks(&self) -> Marks;
    fn end(&self) -> Offset;
    /// The latest epoch up to `asked` that wrote here, and the offset after its last record.
    fn end_of_epoch(&self, asked: LeaderEpoch) -> LogEnd;
}

/// Where our nearest epoch ends, if a log that ends at `theirs` has batches that ours lacks.
pub fn divergence(own: &impl LogFacts, theirs: LogEnd) -> Option<LogEnd> {
    let ours = match theirs.epoch {
        LeaderEpoch::NONE => LogEnd { epoch: LeaderEpoch::NONE, offset: own.end() },
        epoch => own.end_of_epoch(epoch),
    };
    (ours.epoch != theirs.epoch || ours.offset < theirs.offset).then_some(ours)
}

/// Where a follower cuts its log, told that the leader's copy of an epoch ends at `leaders`. If the follower lacks that
/// epoch, this takes it back to an earlier one, and the two compare again.
pub fn truncation_point(own: &impl LogFacts, leaders: LogEnd) -> Offset {
    match leaders.epoch {
        LeaderEpoch::NONE => leaders.offset,
        epoch => leaders.offset.min(own.end_of_epoch(epoch).offset),
    }
}
