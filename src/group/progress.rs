//! How far groups have read, for the node's own measure of their lag.

use super::Coordinator;
use crate::coordination::Name;
use crate::types::{Offset, PartitionId};

pub struct Progress {
    pub group: Name,
    pub members: usize,
    /// The offsets of one topic are together. Its id may be that of a topic that is gone.
    pub offsets: Vec<(PartitionId, Offset)>,
}

impl Coordinator {
    /// The last group whose place is below `before`, and that place. Going down from `usize::MAX` misses no group
    /// however they change meanwhile, though it may meet one twice.
    pub fn progress_before(&self, before: usize) -> Option<(usize, Progress)> {
        let place = before.min(self.groups.len()).checked_sub(1)?;
        let (id, group) = self.groups.get_index(place)?;
        let offsets = group.offsets.committed().collect();
        Some((place, Progress { group: id.clone(), members: group.member_count(), offsets }))
    }
}
