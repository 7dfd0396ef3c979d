//! The rules that hold after every change of a partition. They are part of the effect of stored records.
//!
//! Whoever is in sync or eligible was given every record below the high watermark, and only they are elected,
//! unless someone asks for an unclean election.

use std::cmp::Reverse;

use super::draft::{Few, Handed};
use super::partition::replication_factor;
use super::{BrokerState, Draft, Eligible, Standing};
use crate::types::NodeId;

impl Draft<'_> {
    pub(super) fn settle(&mut self, handed: &mut Handed) {
        self.drop_the_unfit();
        if self.isr.is_empty() {
            self.revive(handed);
        }
        self.complete_reassignment();
        if self.leader == NodeId::NONE {
            self.leader = self.fittest(self.isr.iter().copied(), handed).unwrap_or(NodeId::NONE);
            *handed.entry(self.leader).or_default() += 1;
        }
        let factor = replication_factor(self.copies.len(), self.reassignment.as_deref());
        if self.isr.len() >= self.policy.min_in_sync(factor) {
            // The watermark moves on without them.
            self.eligible.clear();
        }
    }

    /// Fenced brokers leave the in-sync set, and stopping ones do if a live one stays.
    fn drop_the_unfit(&mut self) {
        let best = self.isr.iter().map(|&node| self.state(node)).min();
        let fit = |&node: &NodeId| Some(self.state(node)) == best && self.is_up(node);
        let staying = Few::from_iter(self.isr.iter().copied().filter(fit));
        self.keep_in_sync(|node| staying.contains(&node));
    }

    /// Starts a new in-sync set from one replica, if any may lead.
    fn revive(&mut self, handed: &Handed) {
        // If all the eligible replicas are there, a clean election is only a report away.
        let hopeless = || self.eligible.iter().any(|each| !self.is_candidate(each));
        if let Some(node) = self.clean_choice(handed) {
            self.begin_with(node);
        } else if self.policy.unclean_election && hopeless() {
            self.elect_uncleanly();
        }
    }

    fn clean_choice(&self, handed: &Handed) -> Option<NodeId> {
        let fittest = |wanted: &dyn Fn(Standing) -> bool| {
            let candidates = self.eligible.iter().filter(|each| self.is_candidate(each));
            self.fittest(candidates.filter(|each| wanted(each.standing)).map(|each| each.node), handed)
        };
        fittest(&|standing| standing == Standing::Intact).or_else(|| {
            // What was synced survived the restart. What was only cached may survive on any one of them.
            if !self.policy.write_caching || self.eligible.len() == 1 {
                return fittest(&|_| true);
            }
            let ends = self.eligible.iter().map(|each| match each.standing {
                Standing::Restarted(end) => end,
                _ => None,
            });
            let highest = ends.collect::<Option<Few<_>>>()?.into_iter().max();
            fittest(&|standing| standing == Standing::Restarted(highest))
        })
    }

    /// Gives an offline partition to the running replica that probably has the most, if there is one.
    /// Acknowledged records may be lost.
    pub fn elect_uncleanly(&mut self) {
        let standing = |node| self.eligible.iter().find(|each| each.node == node).map(|each| each.standing);
        let rank = |&node: &NodeId| {
            let (class, end) = match standing(node) {
                Some(Standing::Intact) => (0, None),
                Some(Standing::Restarted(end)) => (1, end),
                None if self.has_directory(node) => (2, None),
                // It starts empty in another directory.
                _ if !self.has_directory(node) => (3, None),
                // Its copy is damaged and still in place, so it would only resign again.
                _ => return None,
            };
            let copying = self.reassignment.iter().any(|moving| !moving.original.contains(&node));
            Some((class, Reverse(end), copying, self.state(node), node))
        };
        let running = self.copies.iter().map(|copy| &copy.0).filter(|&&node| self.is_up(node));
        let Some((.., node)) = running.filter_map(rank).min() else { return };
        for given_up in std::mem::take(&mut self.eligible) {
            self.rehouse(given_up.node);
        }
        self.rehouse(node);
        self.begin_with(node);
    }

    fn begin_with(&mut self, node: NodeId) {
        self.isr.push(node);
        self.eligible.retain(|eligible| eligible.node != node);
        // Their logs will follow the new leader's, so what they reported no longer holds.
        for eligible in &mut self.eligible {
            if let Standing::Restarted(end) = &mut eligible.standing {
                *end = None;
            }
        }
    }

    /// A move ends once the new replicas are in sync, and enough others that writes go on without the old ones.
    fn complete_reassignment(&mut self) {
        let Some(moving) = self.reassignment.clone() else { return };
        let in_sync = moving.target.iter().filter(|node| self.isr.contains(node)).count();
        let only_reorders =
            self.copies.len() == moving.original.len() && self.copies.len() == moving.target.len();
        let enough = in_sync >= self.policy.min_in_sync(moving.target.len());
        if only_reorders || enough && moving.adding().all(|node| self.isr.contains(&node)) {
            self.end_reassignment(&moving.target);
        }
    }

    /// The preferred replica, or else the one that this record has given the fewest, so that the partitions of
    /// a failed broker spread over the others.
    fn fittest(&self, candidates: impl Iterator<Item = NodeId>, handed: &Handed) -> Option<NodeId> {
        candidates.min_by_key(|&node| {
            let place = self.copies.iter().position(|copy| copy.0 == node);
            (self.state(node), place != Some(0), handed.get(&node), place)
        })
    }

    fn is_candidate(&self, eligible: &Eligible) -> bool {
        eligible.standing != Standing::Lost && self.is_up(eligible.node)
    }

    fn is_up(&self, node: NodeId) -> bool {
        self.state(node) != BrokerState::Fenced
    }
}
