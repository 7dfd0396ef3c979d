//! Chooses or checks the replicas of new partitions, within the limits on their number.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use super::Controller;
use super::spread::Spread;
use crate::metadata::{Draft, Partition, Policy};
use crate::types::{DirectoryId, ErrorCode, LeaderEpoch, NodeId, Refusal, TopicId};

/// New partitions of one topic.
pub(super) struct Growth {
    pub topic: TopicId,
    /// The node cannot work without its internal topics, and their own settings bound them.
    pub internal: bool,
    pub indexes: Range<usize>,
    pub replication_factor: usize,
}

impl Controller {
    /// Brokers that are down get replicas where racks or numbers call for it, but no leaderships.
    pub(super) fn place(&self, growth: &Growth) -> Result<Vec<Partition>, Refusal> {
        let (count, factor, brokers) =
            (growth.indexes.len(), growth.replication_factor, self.image.brokers().len());
        let impossible = |message: String| Err(Refusal::new(ErrorCode::InvalidReplicationFactor, message));
        if !(1..=brokers).contains(&factor) {
            return impossible(format!(
                "a replication factor of {factor} needs as many brokers, and there are {brokers}"
            ));
        }
        if !self.image.brokers().any(|broker| broker.is_live()) {
            return impossible("all brokers are down or stopping".into());
        }
        // The limits come first, so that a refusal costs nothing however many partitions were asked for.
        self.check_topic_size(growth)?;
        let limit = if growth.internal { usize::MAX } else { self.settings.broker().max_partitions_per_node };
        let room = |node| limit.saturating_sub(self.image.replicas_on(node)).min(count);
        let nodes = || self.image.brokers().map(|broker| broker.id);
        if nodes().map(room).sum::<usize>() < count * factor {
            nodes().try_for_each(|node| self.check_room(node, count))?;
        }
        let existing = self.image.topic(growth.topic).into_iter().flat_map(|topic| topic.partitions.iter());
        self.assign(growth, Spread::new(&self.image, growth.topic, limit, existing).deal(count, factor))
    }

    /// The partitions for these lists of replicas.
    pub(super) fn assign(&self, growth: &Growth, lists: Vec<Vec<NodeId>>) -> Result<Vec<Partition>, Refusal> {
        self.check_topic_size(growth)?;
        let mut added = BTreeMap::new();
        for (index, replicas) in growth.indexes.clone().zip(&lists) {
            self.check_replicas(index, replicas)?;
            let (count, factor) = (replicas.len(), growth.replication_factor);
            if count != factor {
                return Err(bad_assignment(format!(
                    "partition {index} has {count} replicas, and the others have {factor}"
                )));
            }
            if !replicas.iter().filter_map(|&node| self.image.broker(node)).any(|broker| broker.is_live()) {
                return Err(bad_assignment(format!(
                    "all the brokers of partition {index} are down or stopping"
                )));
            }
            replicas.iter().for_each(|&node| *added.entry(node).or_insert(0) += 1);
        }
        if !growth.internal {
            added.into_iter().try_for_each(|(node, count)| self.check_room(node, count))?;
        }
        let mut housed = BTreeMap::new();
        let partition = |replicas: Vec<NodeId>| {
            let directories = replicas.iter().map(|&node| self.house(node, &mut housed)).collect();
            self.started(Partition::new(replicas.into(), directories))
        };
        Ok(lists.into_iter().map(partition).collect())
    }

    pub(super) fn check_replicas(&self, index: usize, replicas: &[NodeId]) -> Result<(), Refusal> {
        let problem = if replicas.is_empty() {
            "has no replicas".to_owned()
        } else if let Some(node) = replicas.iter().find(|&&node| self.image.broker(node).is_none()) {
            format!("names broker {node}, which is not registered")
        } else if BTreeSet::from_iter(replicas).len() < replicas.len() {
            "names a broker twice".to_owned()
        } else {
            return Ok(());
        };
        Err(bad_assignment(format!("partition {index} {problem}")))
    }

    pub(super) fn check_room(&self, node: NodeId, added: usize) -> Result<(), Refusal> {
        let (count, limit) =
            (self.image.replicas_on(node) + added, self.settings.broker().max_partitions_per_node);
        within(&format_args!("node {node}"), count, "max.partitions.per.node", limit)
    }

    fn check_topic_size(&self, growth: &Growth) -> Result<(), Refusal> {
        let limit =
            if growth.internal { usize::MAX } else { self.settings.broker().max_partitions_per_topic };
        within(&"the topic", growth.indexes.end, "max.partitions.per.topic", limit)
    }

    /// The node's directory with the fewest of the new replicas, which `housed` counts, and then of all.
    fn house(&self, node: NodeId, housed: &mut BTreeMap<(NodeId, DirectoryId), usize>) -> DirectoryId {
        let directories = self.image.broker(node).into_iter().flat_map(|broker| &broker.directories);
        let load = |&&directory: &&DirectoryId| {
            (housed.get(&(node, directory)), self.image.replicas_in(node, directory))
        };
        let directory = directories.min_by_key(load).copied().unwrap_or_default();
        *housed.entry((node, directory)).or_default() += 1;
        directory
    }

    /// Takes the brokers that are down out of a new partition's in-sync set. They never had its log.
    fn started(&self, new: Partition) -> Partition {
        let settled = Draft::new(&self.image, Policy::default(), &new).finish().unwrap_or(new);
        Partition { eligible: Arc::default(), leader_epoch: LeaderEpoch(0), version: 0, ..settled }
    }
}

fn within(what: &dyn std::fmt::Display, count: usize, setting: &str, limit: usize) -> Result<(), Refusal> {
    if count > limit {
        let message = format!("{what} would have {count} partitions, and {setting} is {limit}");
        return Err(Refusal::new(ErrorCode::PolicyViolation, message));
    }
    Ok(())
}

pub(super) fn bad_assignment(message: impl Into<String>) -> Refusal {
    Refusal::new(ErrorCode::InvalidReplicaAssignment, message)
}
