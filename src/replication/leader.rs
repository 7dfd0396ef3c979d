//! One term of leadership over one partition.
//!
//! A replica *counts* towards the watermark from the moment that the leader asks for it to join the in-sync set, and
//! until the controller confirms that it has left. So whatever the controller believes, its set has all that is committed.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::follower::Follower;
use super::{Holding, LogFacts, Next, Push, Report};
use crate::metadata;
use crate::types::{BrokerEpoch, NodeId, Offset};

/// How long a follower that cannot be reached, or says that it is unable, may hold up the watermark.
const PATIENCE: Duration = Duration::from_secs(2);

/// An open stream to a follower's node.
#[derive(Clone, Copy, Debug)]
pub struct Link {
    /// No other stream of this shard has had this number.
    pub stream: u64,
    /// The run of the node at its other end, if that may join in-sync sets.
    pub may_join: Option<BrokerEpoch>,
}

/// A change to the in-sync set that has been asked for. Only a new version of the partition's state ends it.
#[derive(Clone, Debug)]
pub struct Proposal {
    /// Of the state that it changes.
    pub version: u32,
    pub isr: Vec<NodeId>,
    pub joining: Vec<(NodeId, BrokerEpoch)>,
}

#[derive(Debug)]
pub struct Leader {
    /// Where the log ended when the term began. An earlier leader may have committed all of that.
    epoch_start: Offset,
    version: u32,
    isr: Arc<[NodeId]>,
    min_in_sync: usize,
    followers: Vec<Follower>,
    proposal: Option<Proposal>,
    /// Followers outside the set that keep up. The watermark waits for them until the next tick, since under steady
    /// load they would otherwise always be a round trip short of it.
    awaited: Vec<NodeId>,
}

impl Leader {
    pub fn new(state: &metadata::Partition, min_in_sync: usize, log_end: Offset, now: Instant) -> Self {
        let mut leader = Self {
            epoch_start: log_end,
            version: state.version,
            isr: state.isr.clone(),
            min_in_sync,
            followers: Vec::new(),
            proposal: None,
            awaited: Vec::new(),
        };
        leader.handle_state(state, min_in_sync, log_end, now);
        leader
    }

    /// Takes in a later state of the same leader epoch.
    pub fn handle_state(
        &mut self,
        state: &metadata::Partition,
        min_in_sync: usize,
        log_end: Offset,
        now: Instant,
    ) {
        if std::mem::replace(&mut self.version, state.version) != state.version {
            (self.proposal, self.awaited) = (None, Vec::new());
            // Between the two states it may have been taken off the partition, emptied, and put back.
            self.followers
                .iter_mut()
                .filter(|it| !state.isr.contains(&it.node))
                .for_each(Follower::start_over);
        }
        (self.isr, self.min_in_sync) = (state.isr.clone(), min_in_sync);
        self.followers.retain(|follower| state.replicas.contains(&follower.node));
        for &node in state.replicas.iter().filter(|&&node| node != state.leader) {
            if self.follower(node).is_none() {
                self.followers.push(Follower::new(node, log_end, now));
            }
        }
    }

    pub fn followers(&self) -> impl Iterator<Item = NodeId> {
        self.followers.iter().map(|follower| follower.node)
    }

    fn follower(&mut self, node: NodeId) -> Option<&mut Follower> {
        self.followers.iter_mut().find(|follower| follower.node == node)
    }

    pub fn counts(&self, node: NodeId) -> bool {
        self.isr.contains(&node)
            || self.awaited.contains(&node)
            || self.proposal.as_ref().is_some_and(|proposal| proposal.isr.contains(&node))
    }

    /// What the followers that count have.
    pub fn holdings(&self) -> impl Iterator<Item = (NodeId, Holding)> {
        let counted = self.followers.iter().filter(|follower| self.counts(follower.node));
        counted.map(|follower| (follower.node, follower.holding))
    }

    pub fn has_enough_in_sync(&self) -> bool {
        self.isr.len() >= self.min_in_sync
    }

    /// How far the followers let the watermark go. It stands still while too few are in sync, so that those who left
    /// last still have all that is committed, and may be elected.
    pub fn ceiling(&self, sync_through: Offset) -> Offset {
        let settled = self.holdings().map(|(_, holding)| holding.settled(sync_through));
        if self.has_enough_in_sync() { settled.min().unwrap_or(Offset::MAX) } else { Offset::NONE }
    }

    /// Whether `watermark` is no lower than any that an earlier leader showed.
    pub fn is_established(&self, watermark: Offset) -> bool {
        watermark >= self.epoch_start
    }

    pub fn poll_push(&mut self, node: NodeId, stream: u64, log: &impl LogFacts) -> Option<Next> {
        self.follower(node)?.poll(stream, log)
    }

    /// The push that carries the batches from `from` up to `to`, unless the follower has moved on while they were read.
    pub fn handle_read(
        &mut self,
        node: NodeId,
        stream: u64,
        from: Offset,
        to: Offset,
        log: &impl LogFacts,
    ) -> Option<Push> {
        self.follower(node).filter(|follower| follower.awaits(stream, from))?.note_sent(to, log.marks());
        Some(Push::Append { follows: from, marks: log.marks() })
    }

    /// The push for a follower that needs the batches from `from` on, when the first that is left is at `first`.
    pub fn handle_trimmed(&mut self, node: NodeId, stream: u64, from: Offset, first: Offset) -> Option<Push> {
        self.follower(node).filter(|follower| follower.awaits(stream, from))?.note_asked();
        Some(Push::Restart { at: first })
    }

    pub fn handle_read_failure(&mut self, node: NodeId) {
        self.follower(node).map(Follower::rest);
    }

    /// Says whether a push is now due.
    pub fn handle_report(&mut self, node: NodeId, stream: u64, report: Report, log: &impl LogFacts) -> bool {
        self.follower(node).is_some_and(|follower| follower.handle_report(stream, report, log))
    }

    /// Asks for `node` to join the in-sync set, if it has all that may have been committed. Says whether it did.
    pub fn admit(&mut self, node: NodeId, link: Link, log: &impl LogFacts, now: Instant) -> bool {
        let Some(run) = link.may_join.filter(|_| self.proposal.is_none() && !self.isr.contains(&node)) else {
            return false;
        };
        let (marks, epoch_start) = (log.marks(), self.epoch_start);
        let has_all = |follower: &&mut Follower| {
            follower.is_streaming(link.stream)
                && follower.holding.settled(marks.sync_through) >= marks.watermark.max(epoch_start)
        };
        let Some(follower) = self.follower(node).filter(has_all) else { return false };
        follower.forgive_lag(log.end(), now);
        let isr = self.isr.iter().copied().chain([node]).collect();
        self.proposal = Some(Proposal { version: self.version, isr, joining: vec![(node, run)] });
        true
    }

    /// Asks for the followers that lag to leave the in-sync set, or else for one that has caught up to join it. Returns
    /// those that are due a push.
    pub fn handle_tick(
        &mut self,
        log: &impl LogFacts,
        max_lag: Duration,
        now: Instant,
        link: impl Fn(NodeId) -> Option<Link>,
    ) -> Vec<NodeId> {
        let (mut due, mut lagging, mut close) = (Vec::new(), Vec::new(), Vec::new());
        for follower in &mut self.followers {
            let (node, link) = (follower.node, link(follower.node));
            let keeps_up = follower.handle_tick(log, now);
            due.extend(follower.end_rest().then_some(node));
            let limit = if link.is_some() && !follower.is_unable() { max_lag } else { max_lag.min(PATIENCE) };
            match self.isr.contains(&node) {
                true => lagging.extend((follower.lag(now) > limit).then_some(node)),
                false => close
                    .extend(link.filter(|link| keeps_up && link.may_join.is_some()).map(|link| (node, link))),
            }
        }
        self.awaited = close.iter().map(|&(node, _)| node).collect();
        due.extend(&self.awaited);
        if !lagging.is_empty() && self.proposal.is_none() {
            let isr = self.isr.iter().copied().filter(|node| !lagging.contains(node)).collect();
            self.proposal = Some(Proposal { version: self.version, isr, joining: Vec::new() });
        }
        for (node, link) in close {
            self.admit(node, link, log, now);
        }
        due
    }

    /// What the controller must hear, for as long as it has not acted on it.
    pub fn proposal(&self) -> Option<&Proposal> {
        self.proposal.as_ref()
    }
}
