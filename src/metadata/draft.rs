//! One change of one partition. Say what happened, and `finish` draws the consequences (see `election`).

use std::collections::BTreeMap;
use std::sync::Arc;

use smallvec::SmallVec;

use super::{Broker, BrokerState, Eligible, Image, LogEnd, Partition, Policy, Reassignment, Standing};
use crate::types::{DirectoryId, LeaderEpoch, NodeId};

pub(super) type Few<T> = SmallVec<[T; 6]>;

/// How many leaderships each node has been given by the record at hand.
pub(super) type Handed = BTreeMap<NodeId, usize>;

pub struct Draft<'a> {
    pub(super) image: &'a Image,
    pub(super) policy: Policy,
    old: &'a Partition,
    pub(super) copies: Few<(NodeId, DirectoryId)>,
    pub(super) isr: Few<NodeId>,
    pub(super) eligible: Few<Eligible>,
    pub(super) leader: NodeId,
    /// Whether the old leadership has ended, even if the same node leads again.
    deposed: bool,
    pub(super) reassignment: Option<Arc<Reassignment>>,
    /// Whether it counts as changed even if it ends as it began.
    touched: bool,
}

impl<'a> Draft<'a> {
    pub fn new(image: &'a Image, policy: Policy, old: &'a Partition) -> Self {
        Self {
            image,
            policy,
            old,
            copies: old.copies().collect(),
            isr: Few::from_slice(&old.isr),
            eligible: Few::from_slice(&old.eligible),
            leader: old.leader,
            deposed: false,
            reassignment: old.reassignment.clone(),
            touched: false,
        }
    }

    /// Raises the version whatever else happens, which voids the leader's proposals in flight.
    pub fn touch(&mut self) {
        self.touched = true;
    }

    pub fn set_in_sync(&mut self, isr: &[NodeId]) {
        self.keep_in_sync(|node| isr.contains(&node));
        self.isr = self.copies.iter().map(|copy| copy.0).filter(|node| isr.contains(node)).collect();
        self.eligible.retain(|eligible| !isr.contains(&eligible.node));
    }

    /// `node` must be in sync.
    pub fn lead_by(&mut self, node: NodeId) {
        self.leader = node;
    }

    /// `broker` has started again.
    pub(super) fn restart(&mut self, broker: &Broker) {
        self.keep_in_sync(|node| node != broker.id);
        if !self.has_directory(broker.id) {
            self.lose(broker.id);
            if self.standing(broker.id).is_none() {
                self.rehouse(broker.id);
            }
        } else if let Some(standing) = self.standing(broker.id)
            && (!broker.follows_clean_stop || *standing == Standing::Lost)
        {
            *standing = Standing::Restarted(None);
        }
    }

    /// The copy on `node` can no longer be trusted.
    pub fn lose(&mut self, node: NodeId) {
        self.keep_in_sync(|member| member != node);
        match &mut self.eligible[..] {
            [last] if last.node == node && self.isr.is_empty() => last.standing = Standing::Lost,
            _ => self.eligible.retain(|eligible| eligible.node != node),
        }
    }

    pub fn report(&mut self, node: NodeId, end: LogEnd) {
        if let Some(Standing::Restarted(reported @ None)) = self.standing(node) {
            *reported = Some(end);
        }
    }

    pub fn move_copy(&mut self, node: NodeId, directory: DirectoryId) {
        self.copies.iter_mut().filter(|copy| copy.0 == node).for_each(|copy| copy.1 = directory);
    }

    /// Starts a move to `target`, or turns the one under way towards it.
    pub fn reassign(&mut self, target: &[NodeId]) {
        let original = self.reassignment.as_ref().map_or(&*self.old.replicas, |moving| &moving.original);
        let reassignment = Reassignment { original: original.to_vec(), target: target.to_vec() };
        // A replica that an earlier target added stays for now if it holds acknowledged records.
        let needed = |node: &NodeId| {
            original.contains(node) || self.isr.contains(node) || self.old.standing_of(*node).is_some()
        };
        let leaving = self.old.replicas.iter().filter(|node| !target.contains(node) && needed(node));
        let replicas = Few::from_iter(target.iter().chain(leaving).copied());
        self.set_replicas(&replicas);
        self.reassignment = Some(Arc::new(reassignment));
    }

    /// Ends the reassignment with these replicas.
    pub fn end_reassignment(&mut self, replicas: &[NodeId]) {
        self.set_replicas(replicas);
        self.reassignment = None;
    }

    /// The partition after the change, unless it is as it was.
    pub fn finish(self) -> Option<Partition> {
        self.finish_among(&mut Handed::new())
    }

    pub(super) fn finish_among(mut self, handed: &mut Handed) -> Option<Partition> {
        self.settle(handed);
        let old = self.old;
        let new_leadership = self.deposed || self.leader != old.leader;
        let new = Partition {
            replicas: share(&old.replicas, self.copies.iter().map(|copy| copy.0).collect()),
            directories: share(&old.directories, self.copies.iter().map(|copy| copy.1).collect()),
            isr: share(&old.isr, self.isr),
            eligible: share(&old.eligible, self.eligible),
            leader: self.leader,
            leader_epoch: LeaderEpoch(old.leader_epoch.0.saturating_add(new_leadership.into())),
            version: old.version,
            reassignment: self.reassignment,
        };
        (self.touched || new != *old).then(|| Partition { version: old.version.wrapping_add(1), ..new })
    }

    /// Those that leave become eligible. `settle` forgets them again if enough stay.
    pub(super) fn keep_in_sync(&mut self, stays: impl Fn(NodeId) -> bool) {
        let leaving = self.isr.iter().filter(|&&node| !stays(node));
        self.eligible.extend(leaving.map(|&node| Eligible { node, standing: Standing::Intact }));
        self.isr.retain(|node| stays(*node));
        if self.leader != NodeId::NONE && !stays(self.leader) {
            (self.leader, self.deposed) = (NodeId::NONE, true);
        }
    }

    fn set_replicas(&mut self, replicas: &[NodeId]) {
        let directory = |node| self.directory(node).unwrap_or_else(|| self.image.emptiest_directory(node));
        self.copies = replicas.iter().map(|&node| (node, directory(node))).collect();
        self.keep_in_sync(|node| replicas.contains(&node));
        self.eligible.retain(|eligible| replicas.contains(&eligible.node));
    }

    /// Gives a replica whose directory is gone one that its node has.
    pub(super) fn rehouse(&mut self, node: NodeId) {
        if !self.has_directory(node) {
            self.move_copy(node, self.image.emptiest_directory(node));
        }
    }

    pub(super) fn has_directory(&self, node: NodeId) -> bool {
        let known = self.image.broker(node).zip(self.directory(node));
        known.is_some_and(|(broker, directory)| broker.directories.contains(&directory))
    }

    pub(super) fn state(&self, node: NodeId) -> BrokerState {
        self.image.broker(node).map_or(BrokerState::Fenced, |broker| broker.state)
    }

    fn directory(&self, node: NodeId) -> Option<DirectoryId> {
        self.copies.iter().find(|copy| copy.0 == node).map(|copy| copy.1)
    }

    fn standing(&mut self, node: NodeId) -> Option<&mut Standing> {
        self.eligible.iter_mut().find(|eligible| eligible.node == node).map(|eligible| &mut eligible.standing)
    }
}

fn share<T: Copy + PartialEq>(old: &Arc<[T]>, new: Few<T>) -> Arc<[T]> {
    if **old == *new { old.clone() } else { Arc::from(&*new) }
}
