//! What is durable of one transactional id: its producer, and that producer's latest transaction.

use std::collections::{BTreeMap, BTreeSet};

use crate::coordination::{Name, own};
use crate::types::{Producer, ProducerId, Timestamp, TxnProtocol, Verdict};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Empty,
    Ongoing,
    /// Decided. Some of its partitions may still lack their markers.
    Prepared(Verdict),
    Complete(Verdict),
}

/// Kafka's names, in the order of the numbers that records give them.
pub const PHASES: [(Phase, &str); 6] = [
    (Phase::Empty, "Empty"),
    (Phase::Ongoing, "Ongoing"),
    (Phase::Prepared(Verdict::Commit), "PrepareCommit"),
    (Phase::Prepared(Verdict::Abort), "PrepareAbort"),
    (Phase::Complete(Verdict::Commit), "CompleteCommit"),
    (Phase::Complete(Verdict::Abort), "CompleteAbort"),
];

impl Phase {
    pub fn number(self) -> usize {
        PHASES.iter().position(|(phase, _)| *phase == self).unwrap_or_default()
    }

    pub fn name(self) -> &'static str {
        PHASES[self.number()].1
    }
}

/// The partitions of a transaction, by their topics' names, since that is how Kafka's record holds them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Partitions(BTreeMap<Name, BTreeSet<i32>>);

impl Partitions {
    pub fn count(&self) -> usize {
        self.0.values().map(BTreeSet::len).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, topic: &str, index: i32) -> bool {
        self.0.get(topic.as_bytes()).is_some_and(|indexes| indexes.contains(&index))
    }

    pub fn insert(&mut self, topic: &str, index: i32) {
        match self.0.get_mut(topic.as_bytes()) {
            Some(indexes) => drop(indexes.insert(index)),
            None => drop(self.0.insert(own(topic), [index].into())),
        }
    }

    pub fn topics(&self) -> impl ExactSizeIterator<Item = (&Name, &BTreeSet<i32>)> {
        self.0.iter()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Transaction {
    pub producer: Producer,
    /// What the producer was before its last step, while a repeat of that step is still to be recognised.
    pub previous: Option<Producer>,
    /// Takes over when a prepared transaction that has used up its id's epochs is complete.
    pub next_id: Option<ProducerId>,
    pub timeout_ms: i32,
    pub phase: Phase,
    pub protocol: TxnProtocol,
    pub partitions: Partitions,
    pub started: Timestamp,
    pub updated: Timestamp,
}

impl Transaction {
    /// What the producer goes on with.
    pub fn successor(&self) -> Producer {
        self.next_id.map_or(self.producer, |id| Producer { id, epoch: 0 })
    }

    /// Decides the transaction. Under the second protocol its markers get a new epoch, which stops late writes.
    pub fn prepare(&mut self, verdict: Verdict, protocol: TxnProtocol, now: Timestamp) {
        if self.phase != Phase::Ongoing {
            self.started = now;
        }
        if protocol == TxnProtocol::V2 {
            self.previous = Some(self.producer);
            self.producer = next_epoch(self.producer);
        }
        (self.phase, self.protocol) = (Phase::Prepared(verdict), protocol);
    }

    pub fn complete(&mut self, verdict: Verdict) {
        (self.producer, self.next_id) = (self.successor(), None);
        (self.phase, self.partitions) = (Phase::Complete(verdict), Partitions::default());
    }
}

pub fn next_epoch(producer: Producer) -> Producer {
    Producer { epoch: producer.epoch.saturating_add(1), ..producer }
}

/// No client gets the last epoch, so that there is always one left to fence it with.
pub fn is_spent(producer: Producer) -> bool {
    producer.epoch == i16::MAX
}
