//! Chooses or checks the replicas of new partitions, within the limits on their number.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::Controller;
use crate::metadata::Partition;
use crate::types::{ErrorCode, NodeId, Refusal, TopicId};

/// New partitions of one topic.
pub(super) struct Growth {
    pub topic: TopicId,
    pub internal: bool,
    pub indexes: Range<usize>,
    pub replication_factor: usize,
}

impl Controller {
    /// Deals the partitions round the brokers, from a start that the topic's random id picks.
    pub(super) fn place(&self, growth: &Growth) -> Result<Vec<Partition>, Refusal> {
        let brokers = Vec::from_iter(self.image.brokers().map(|broker| broker.id));
        let (factor, count) = (growth.replication_factor, brokers.len());
        if !(1..=count).contains(&factor) {
            let message =
                format!("a replication factor of {factor} needs as many brokers, and there are {count}");
            return Err(Refusal::new(ErrorCode::InvalidReplicationFactor, message));
        }
        let start = usize::from(growth.topic.0.as_fields().1);
        let turns = Vec::from_iter((0..count).map(|turn| {
            Partition::new(
                brokers.iter().copied().cycle().skip((start + turn) % count).take(factor).collect(),
            )
        }));
        // The limits come first, so that a refusal costs nothing however many partitions were asked for.
        let below = |end: usize, turn: usize| (end + count - 1 - turn) / count;
        let uses = |turn| below(growth.indexes.end, turn) - below(growth.indexes.start, turn);
        self.check_limits(growth, turns.iter().zip((0..).map(uses)))?;
        Ok(growth.indexes.clone().map(|index| turns[index % count].clone()).collect())
    }

    /// The partitions for a client's own lists of replicas.
    pub(super) fn assign(&self, growth: &Growth, lists: Vec<Vec<NodeId>>) -> Result<Vec<Partition>, Refusal> {
        for (index, replicas) in growth.indexes.clone().zip(&lists) {
            let problem = if replicas.is_empty() {
                "has no replicas".to_owned()
            } else if let Some(node) = replicas.iter().find(|&&node| self.image.broker(node).is_none()) {
                format!("names broker {node}, which is not registered")
            } else if BTreeSet::from_iter(replicas).len() < replicas.len() {
                "names a broker twice".to_owned()
            } else if replicas.len() != growth.replication_factor {
                format!("has {} replicas, and the others have {}", replicas.len(), growth.replication_factor)
            } else {
                continue;
            };
            return Err(bad_assignment(format!("partition {index} {problem}")));
        }
        let partitions = Vec::from_iter(lists.into_iter().map(|replicas| Partition::new(replicas.into())));
        self.check_limits(growth, partitions.iter().map(|partition| (partition, 1)))?;
        Ok(partitions)
    }

    /// `layouts` are the new partitions, each with how many there are like it.
    fn check_limits<'a>(
        &self,
        growth: &Growth,
        layouts: impl Iterator<Item = (&'a Partition, usize)>,
    ) -> Result<(), Refusal> {
        // The node cannot work without its internal topics, and their own settings bound them.
        if growth.internal {
            return Ok(());
        }
        let limits = self.settings.broker();
        let over = |what: &str, count: usize, setting: &str, limit: usize| {
            let message = format!("{what} would have {count} partitions, and {setting} is {limit}");
            if count > limit { Err(Refusal::new(ErrorCode::PolicyViolation, message)) } else { Ok(()) }
        };
        over("the topic", growth.indexes.end, "max.partitions.per.topic", limits.max_partitions_per_topic)?;
        let mut totals = BTreeMap::new();
        for (partition, count) in layouts.filter(|&(_, count)| count > 0) {
            for &node in partition.replicas.iter() {
                *totals.entry(node).or_insert_with(|| self.image.replicas_on(node)) += count;
            }
        }
        totals.into_iter().try_for_each(|(node, total)| {
            over(&format!("node {node}"), total, "max.partitions.per.node", limits.max_partitions_per_node)
        })
    }
}

pub(super) fn bad_assignment(message: impl Into<String>) -> Refusal {
    Refusal::new(ErrorCode::InvalidReplicaAssignment, message)
}
