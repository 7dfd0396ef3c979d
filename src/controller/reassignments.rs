//! Moving partitions between brokers. A move adds its new replicas at once, and drops the old ones by itself
//! when the new ones are in sync.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::placement::bad_assignment;
use super::spread::Spread;
use super::topics::MAX_NAME_BYTES;
use super::{Controller, Outcomes};
use crate::metadata::{OFFSETS_TOPIC, Partition, Standing, TRANSACTIONS_TOPIC, Topic};
use crate::types::{ErrorCode, NodeId, PartitionId, Refusal};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct PartitionRef {
    pub topic: Arc<str>,
    pub index: i32,
}

impl PartitionRef {
    /// Names partitions of `topic`. A name is cut just past the longest legal one, since it travels with each.
    pub fn of(topic: &str) -> impl Fn(i32) -> Self + use<> {
        let topic = Arc::<str>::from(String::from_iter(topic.chars().take(MAX_NAME_BYTES + 1)));
        move |index| Self { topic: topic.clone(), index }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Move {
    pub partition: PartitionRef,
    /// `None` cancels the move under way.
    pub target: Option<Vec<NodeId>>,
}

impl Controller {
    pub fn reassign(&mut self, moves: Vec<Move>, may_change_factor: bool) -> Outcomes<()> {
        let decide = |this: &mut Self, asked: Move| match &asked.target {
            Some(target) => this.start_move(&asked.partition, target, may_change_factor),
            None => this.cancel_move(&asked.partition),
        };
        self.each(moves, false, |asked| asked.partition.clone(), decide)
    }

    fn start_move(
        &mut self,
        asked: &PartitionRef,
        target: &[NodeId],
        may_change_factor: bool,
    ) -> Result<(), Refusal> {
        let (id, now) = self.partition_named(asked)?;
        self.check_replicas(asked.index as usize, target)?;
        let factor = now.target().len();
        if !may_change_factor && target.len() != factor {
            let message = format!("the replication factor would change from {factor} to {}", target.len());
            return Err(Refusal::new(ErrorCode::InvalidReplicationFactor, message));
        }
        for &node in target.iter().filter(|node| !now.replicas.contains(node)) {
            self.check_room(node, 1)?;
        }
        self.revise(id, |draft, _| draft.reassign(target));
        Ok(())
    }

    fn cancel_move(&mut self, asked: &PartitionRef) -> Result<(), Refusal> {
        let (id, now) = self.partition_named(asked)?;
        let moving = now.reassignment.clone().ok_or(ErrorCode::NoReassignmentInProgress)?;
        let (topic, original) = (self.topic_named(&asked.topic)?, &moving.original);
        let minimum = self.image.min_in_sync(&topic, now);
        // What was only cached may survive on any one eligible replica, unless one has not restarted.
        let any_will_do = !self.image.policy(&topic).write_caching
            || now.eligible.iter().all(|each| original.contains(&each.node));
        let has_all = |standing| any_will_do || standing == Standing::Intact;
        let in_sync = original.iter().filter(|node| now.isr.contains(node)).count();
        let safe = match now.isr.len() {
            0 => original.iter().any(|&node| now.standing_of(node).is_some_and(has_all)),
            all if all < minimum => in_sync > 0,
            _ => in_sync >= minimum,
        };
        if !safe {
            return Err(bad_assignment(
                "too few of the original replicas are in sync to do without the new ones: wait for them, or \
                 give another assignment",
            ));
        }
        self.revise(id, |draft, _| draft.end_reassignment(original));
        Ok(())
    }

    /// Gives internal topics the replicas that the cluster was too small for. This runs when a broker registers
    /// and at no other time, so it does not undo the moves that empty a node.
    pub(super) fn grow_internal_topics(&mut self) {
        for topic in Vec::from_iter(self.image.topics().filter(|topic| topic.internal).cloned()) {
            let wanted = self.wanted_replicas(&topic);
            let mut spread = Spread::new(&self.image, topic.id, usize::MAX, topic.partitions.iter());
            for (id, partition) in topic.partitions_by_id() {
                let target = spread.widen(partition.target(), wanted);
                if target != partition.target() {
                    self.revise(id, |draft, _| draft.reassign(&target));
                }
            }
        }
    }

    fn wanted_replicas(&self, internal: &Topic) -> usize {
        match &*internal.name {
            TRANSACTIONS_TOPIC => {
                self.settings.broker().transactions.topic.replication_factor.unsigned_abs().into()
            }
            OFFSETS_TOPIC => self.settings.broker().offsets.topic.replication_factor.unsigned_abs().into(),
            _ => 3,
        }
    }

    pub(super) fn partition_named(&self, asked: &PartitionRef) -> Result<(PartitionId, &Partition), Refusal> {
        let id = PartitionId { topic: self.topic_named(&asked.topic)?.id, index: asked.index };
        let unknown = || Refusal::new(ErrorCode::UnknownTopicOrPartition, "the partition does not exist");
        Ok((id, self.image.partition(id).ok_or_else(unknown)?))
    }
}
