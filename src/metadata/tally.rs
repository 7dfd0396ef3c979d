//! Counts and lists of partitions, kept up to date so that no question about them walks the topics.

use imbl::{OrdMap, OrdSet};

use super::Partition;
use crate::types::{DirectoryId, NodeId, PartitionId};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Tally {
    pub on_node: Counts<NodeId>,
    pub in_directory: Counts<(NodeId, DirectoryId)>,
    pub preferring: Counts<NodeId>,
    pub misled: OrdSet<PartitionId>,
    pub reassigning: OrdSet<PartitionId>,
    pub offline: OrdSet<PartitionId>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Counts<Key: Ord>(OrdMap<Key, usize>);

impl<Key: Ord + Copy> Counts<Key> {
    pub fn get(&self, key: Key) -> usize {
        self.0.get(&key).copied().unwrap_or(0)
    }

    fn add(&mut self, key: Key, step: isize) {
        match self.get(key).saturating_add_signed(step) {
            0 => self.0.remove(&key),
            count => self.0.insert(key, count),
        };
    }
}

impl Tally {
    /// Notes that a partition was made, changed or deleted.
    pub fn note(&mut self, id: PartitionId, old: Option<&Partition>, new: Option<&Partition>) {
        if !old.zip(new).is_some_and(|(old, new)| old.copies().eq(new.copies())) {
            old.inspect(|old| self.count(old, -1));
            new.inspect(|new| self.count(new, 1));
        }
        let list = |set: &mut OrdSet<PartitionId>, belongs: fn(&Partition) -> bool| {
            match (old.is_some_and(belongs), new.is_some_and(belongs)) {
                (false, true) => set.insert(id),
                (true, false) => set.remove(&id),
                _ => None,
            };
        };
        list(&mut self.misled, Partition::is_misled);
        list(&mut self.reassigning, |partition| partition.reassignment.is_some());
        list(&mut self.offline, |partition| !partition.has_leader());
    }

    fn count(&mut self, partition: &Partition, step: isize) {
        self.preferring.add(partition.preferred(), step);
        for (node, directory) in partition.copies() {
            self.on_node.add(node, step);
            self.in_directory.add((node, directory), step);
        }
    }
}
