//! What clients were told, and the judgement of it: each record is held to its own row of the promises.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::clients::read_all;
use super::world::World;
use crate::metadata::Image;
use crate::types::{BrokerEpoch, LeaderEpoch, NodeId, Offset, PartitionId};

/// Names a record. Those that are fillers share a key, so compaction may remove them.
pub type RecordId = u64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Promise {
    /// Survives anything.
    Synced,
    /// Survives while one replica that could be elected keeps its page cache.
    Cached,
    /// Survives while this node keeps its page cache, and no other node leads.
    OnLeader(NodeId, LeaderEpoch),
    /// It was read, but nobody asked for a sync, and its topic's elections count on one.
    UntilPowerLoss,
}

#[derive(Clone, Copy, Debug)]
pub struct Told {
    pub offset: Offset,
    pub record: RecordId,
    pub promise: Promise,
    /// When the record was first sent. A loss from then on may have taken it.
    pub sent: Duration,
}

#[derive(Clone, Default)]
struct History {
    told: Vec<Told>,
    leaders: Vec<(LeaderEpoch, NodeId)>,
    trimmed_below: Offset,
    /// Nodes that have lost their page cache in this run of theirs, and have not been in sync in a later one.
    emptied: BTreeMap<NodeId, BrokerEpoch>,
    /// The last time at which no replica that could be elected had kept its page cache.
    caches_lost: Option<Duration>,
}

#[derive(Default)]
pub struct Ledger {
    partitions: RefCell<BTreeMap<PartitionId, History>>,
    power_losses: RefCell<Vec<(NodeId, Duration)>>,
    expiries: Cell<usize>,
    ids: RefCell<BTreeSet<RecordId>>,
}

impl Ledger {
    /// Whether no other record has this id. Two that are made in one instant may draw the same.
    pub fn claim(&self, id: RecordId) -> bool {
        self.ids.borrow_mut().insert(id)
    }

    pub fn note(&self, id: PartitionId, told: Told) {
        self.partitions.borrow_mut().entry(id).or_default().told.push(told);
    }

    pub fn count(&self) -> usize {
        self.partitions.borrow().values().map(|history| history.told.len()).sum()
    }

    pub fn note_trim(&self, id: PartitionId, start: Offset) {
        let mut partitions = self.partitions.borrow_mut();
        let history = partitions.entry(id).or_default();
        history.trimmed_below = history.trimmed_below.max(start);
    }

    /// Retention has dropped the records below `start`. It may take only those that were sent by `cutoff`.
    pub fn note_expiry(&self, id: PartitionId, start: Offset, cutoff: Duration) {
        let young = |told: &&Told| told.offset < start && told.sent > cutoff;
        let history = self.partitions.borrow()[&id].clone();
        for told in history.told.iter().filter(young).filter(|it| it.offset >= history.trimmed_below) {
            assert!(!self.holds(&history, told), "{id} has expired {told:?} too soon");
        }
        self.note_trim(id, start);
        self.expiries.update(|count| count + 1);
    }

    pub fn expiries(&self) -> usize {
        self.expiries.get()
    }

    pub fn note_image(&self, image: &Image, now: Duration) {
        let mut partitions = self.partitions.borrow_mut();
        for (id, state) in image.topics().flat_map(|topic| topic.partitions_by_id()) {
            let history = partitions.entry(id).or_default();
            if state.has_leader() && history.leaders.last() != Some(&(state.leader_epoch, state.leader)) {
                history.leaders.push((state.leader_epoch, state.leader));
            }
            let mut electable = state.isr.iter().copied().chain(state.eligible.iter().map(|it| it.node));
            if electable.all(|node| history.emptied.contains_key(&node)) {
                history.caches_lost = Some(now);
            }
            let is_back =
                |node, run| state.isr.contains(&node) && image.broker(node).is_some_and(|it| it.epoch > run);
            history.emptied.retain(|&node, &mut run| !is_back(node, run));
        }
    }

    pub fn note_power_loss(&self, node: NodeId, image: &Image, now: Duration) {
        self.power_losses.borrow_mut().push((node, now));
        for history in self.partitions.borrow_mut().values_mut() {
            history.emptied.insert(node, image.broker(node).map_or(BrokerEpoch::NONE, |broker| broker.epoch));
        }
        self.note_image(image, now);
    }

    fn holds(&self, history: &History, told: &Told) -> bool {
        let losses = self.power_losses.borrow();
        let mut lost_power = losses.iter().filter(|&&(_, time)| time >= told.sent).map(|&(node, _)| node);
        match told.promise {
            Promise::Synced => true,
            Promise::Cached => history.caches_lost.is_none_or(|time| time < told.sent),
            Promise::UntilPowerLoss => lost_power.next().is_none(),
            Promise::OnLeader(node, epoch) => {
                !lost_power.any(|other| other == node)
                    && history.leaders.iter().all(|&(later, leader)| later < epoch || leader == node)
            }
        }
    }

    /// The partition must be settled.
    pub fn check(&self, world: &World, id: PartitionId) {
        let (history, state) = (&self.partitions.borrow()[&id].clone(), world.state(id));
        let copy = |node: &NodeId| {
            let replica = world.node(node.0).running().unwrap().served(id).unwrap();
            assert!(
                replica.log.start() <= history.trimmed_below,
                "node {node} has dropped the start of {id}"
            );
            let mut records = world.finish(async move { read_all(&replica).await });
            records.retain(|&offset, _| offset >= history.trimmed_below);
            records
        };
        let records = copy(&state.leader);
        for node in state.replicas.iter() {
            let (ours, theirs) = (BTreeSet::from_iter(records.clone()), BTreeSet::from_iter(copy(node)));
            let (only_ours, only_theirs) = (&ours - &theirs, &theirs - &ours);
            assert!(
                ours == theirs,
                "of {id}, only the leader has {only_ours:?} and only node {node} {only_theirs:?}"
            );
        }
        let distinct: BTreeSet<_> = records.values().collect();
        assert_eq!(distinct.len(), records.len(), "{id} holds a record twice");
        for told in
            history.told.iter().filter(|it| it.offset >= history.trimmed_below && self.holds(history, it))
        {
            assert_eq!(records.get(&told.offset), Some(&told.record), "{id} has lost {told:?}");
        }
    }
}
