//! A topic, and the list of its partitions.

use std::ops::Index;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Partition;
use crate::config::Overrides;
use crate::types::{PartitionId, TopicId};

const CHUNK: usize = 128;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Topic {
    pub id: TopicId,
    pub name: Arc<str>,
    pub internal: bool,
    pub configs: Overrides,
    /// By index. There is at least one.
    pub partitions: Partitions,
}

/// A list in shared chunks, so that a change copies one chunk and a comparison skips the rest. A general
/// persistent vector would spend kilobytes on each topic of one partition.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Partitions(Arc<[Arc<[Partition]>]>);

impl Topic {
    pub fn partition(&self, index: i32) -> Option<&Partition> {
        self.partitions.get(usize::try_from(index).ok()?)
    }

    pub fn partitions_by_id(&self) -> impl Iterator<Item = (PartitionId, &Partition)> {
        (0..).map(|index| PartitionId { topic: self.id, index }).zip(self.partitions.iter())
    }

    /// The partitions that are new or differ from those of `older`. It skips what the two share.
    pub fn changed_partitions<'a>(
        &'a self,
        older: &'a Self,
    ) -> impl Iterator<Item = (PartitionId, &'a Partition)> {
        let shared = |at: usize, chunk| older.partitions.0.get(at).is_some_and(|old| Arc::ptr_eq(old, chunk));
        let chunks = self.partitions.0.iter().enumerate().filter(move |&(at, chunk)| !shared(at, chunk));
        chunks
            .flat_map(|(at, chunk)| (at * CHUNK..).zip(chunk.iter()))
            .filter(|&(index, partition)| older.partitions.get(index) != Some(partition))
            .map(|(index, partition)| (PartitionId { topic: self.id, index: index as i32 }, partition))
    }

    pub fn replication_factor(&self) -> usize {
        self.partitions.get(0).map_or(0, Partition::replication_factor)
    }
}

impl Partitions {
    pub fn len(&self) -> usize {
        self.0.last().map_or(0, |last| (self.0.len() - 1) * CHUNK + last.len())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get(&self, index: usize) -> Option<&Partition> {
        self.0.get(index / CHUNK)?.get(index % CHUNK)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Partition> {
        self.0.iter().flat_map(|chunk| chunk.iter())
    }

    pub(super) fn get_mut(&mut self, index: usize) -> Option<&mut Partition> {
        Arc::make_mut(Arc::make_mut(&mut self.0).get_mut(index / CHUNK)?).get_mut(index % CHUNK)
    }

    pub(super) fn extend(&mut self, added: &[Partition]) {
        let (full, rest) = self.0.split_at(self.len() / CHUNK);
        let rest = Vec::from_iter(rest.iter().flat_map(|chunk| chunk.iter()).chain(added).cloned());
        self.0 = full.iter().cloned().chain(rest.chunks(CHUNK).map(Arc::from)).collect();
    }
}

impl Index<usize> for Partitions {
    type Output = Partition;

    fn index(&self, index: usize) -> &Partition {
        &self.0[index / CHUNK][index % CHUNK]
    }
}

impl From<Vec<Partition>> for Partitions {
    fn from(partitions: Vec<Partition>) -> Self {
        Self(partitions.chunks(CHUNK).map(Arc::from).collect())
    }
}

/// Stored as a plain list, so that the size of a chunk is no part of the format.
impl Serialize for Partitions {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Vec::from_iter(self.iter()).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Partitions {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Vec::deserialize(deserializer).map(Self::from)
    }
}
