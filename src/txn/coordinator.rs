//! Loading, timers, and the work that the coordinator hands to its driver.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::state::{Partitions, Phase, Transaction};
use super::{Settings, record};
use crate::coordination::{BadRecord, Map, Name, Now, Records, Replay, Timers, millis, own};
use crate::types::{Producer, ProducerId, Timestamp, TxnProtocol, Verdict};

/// One call of `handle_timeout` serves this many ids at most, and no further one once it has written this much.
const IDS_PER_TIMEOUT: usize = 256;
const BYTES_PER_TIMEOUT: usize = 256 << 10;

/// A transaction that is decided, and whose partitions each need a marker.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ending {
    pub id: Name,
    /// As the markers name it.
    pub producer: Producer,
    pub verdict: Verdict,
    pub protocol: TxnProtocol,
    pub partitions: Partitions,
}

pub(super) struct Entry {
    pub transaction: Transaction,
    /// When its present phase began to count towards a timeout or expiry.
    since: Instant,
    /// How much of that time had passed already, when it was loaded.
    head_start: Duration,
}

impl Entry {
    /// A prepared transaction has none: it ends when its markers are written.
    fn deadline(&self, settings: &Settings) -> Option<Instant> {
        let limit = match self.transaction.phase {
            Phase::Prepared(_) => return None,
            Phase::Ongoing => millis(self.transaction.timeout_ms),
            Phase::Empty | Phase::Complete(_) => settings.id_expiration,
        };
        Some(self.since + limit.saturating_sub(self.head_start))
    }
}

#[derive(Default)]
pub struct Loader(Map<Name, Transaction>);

impl Replay for Loader {
    fn replay(&mut self, key: &[u8], value: Option<&[u8]>) -> Result<(), BadRecord> {
        match record::decode(key, value)? {
            Some((id, Some(transaction))) => drop(self.0.insert(own(id), transaction)),
            Some((id, None)) => drop(self.0.swap_remove(id.as_bytes())),
            None => {}
        }
        Ok(())
    }
}

impl Loader {
    /// Transactions that an earlier coordinator prepared come out of `poll_ending` again.
    pub fn finish(self, now: Now, settings: Settings) -> Coordinator {
        let entry = |transaction: Transaction| {
            let from =
                if transaction.phase == Phase::Ongoing { transaction.started } else { transaction.updated };
            Entry { transaction, since: now.instant, head_start: now.wall.since(from) }
        };
        let mut coordinator = Coordinator {
            entries: self.0.into_iter().map(|(id, transaction)| (id, entry(transaction))).collect(),
            settings,
            deadlines: Timers::default(),
            spare_ids: Vec::new(),
            records: Records::default(),
            endings: VecDeque::new(),
        };
        // Until a record of this term is committed, an earlier coordinator can be elected again, with a tail in which
        // these transactions are complete. Markers sent from here would then end their successors.
        let is_prepared = |it: &Entry| matches!(it.transaction.phase, Phase::Prepared(_));
        if let Some(index) = coordinator.entries.values().position(is_prepared) {
            coordinator.write_again(index);
        }
        (0..coordinator.entries.len()).for_each(|index| coordinator.follow_up(index));
        coordinator
    }
}

/// The transactional ids of one partition of `__transaction_state`. The [module](super) says how to drive it.
pub struct Coordinator {
    pub(super) entries: Map<Name, Entry>,
    pub(super) settings: Settings,
    /// No later than each id's deadline. A busy id keeps its early one, so that a transaction need not move it.
    deadlines: Timers<Name>,
    pub(super) spare_ids: Vec<ProducerId>,
    records: Records,
    endings: VecDeque<Ending>,
}

impl Coordinator {
    /// The records that were applied since the last poll.
    pub fn poll_records(&mut self) -> Option<&Records> {
        self.records.poll()
    }

    pub fn poll_ending(&mut self) -> Option<Ending> {
        self.endings.pop_front()
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.deadlines.next()
    }

    /// Hands over a producer id that has never been used, after [`Denial::NeedsId`](super::Denial::NeedsId).
    pub fn supply_id(&mut self, id: ProducerId) {
        self.spare_ids.push(id);
    }

    pub fn set_settings(&mut self, settings: Settings) {
        let sooner = settings.id_expiration < self.settings.id_expiration;
        self.settings = settings;
        if sooner {
            (0..self.entries.len()).for_each(|index| self.book(index));
        }
    }

    /// Notes that every marker of this id's ending is committed.
    pub fn handle_marked(&mut self, now: Now, id: &str) {
        if let Some((index, _, entry)) = self.entries.get_full(id.as_bytes())
            && let Phase::Prepared(verdict) = entry.transaction.phase
        {
            self.change(now, index, |transaction| transaction.complete(verdict));
        }
    }

    /// Does a bounded share of the work that is due. If more is left, the next deadline is already past.
    pub fn handle_timeout(&mut self, now: Now) {
        self.records.forget_polled();
        for _ in 0..IDS_PER_TIMEOUT {
            let Some(id) = self.deadlines.pop_due(now.instant) else { break };
            let Some((index, _, entry)) = self.entries.get_full(&id) else { continue };
            if entry.deadline(&self.settings).is_none_or(|deadline| deadline > now.instant) {
                self.book(index);
            } else if entry.transaction.phase == Phase::Ongoing {
                // Under either protocol the new epoch fences the producer, which may then ask for its id again.
                self.change(now, index, |it| it.prepare(Verdict::Abort, TxnProtocol::V2, now.wall));
            } else {
                record::push(&mut self.records, &id, None);
                self.entries.swap_remove_index(index);
            }
            if self.records.size() >= BYTES_PER_TIMEOUT {
                break;
            }
        }
    }

    /// The caller must go on to `change` it, which is what writes it.
    pub(super) fn insert(&mut self, now: Now, id: &str) -> usize {
        let transaction = Transaction {
            producer: Producer::NONE,
            previous: None,
            next_id: None,
            timeout_ms: 0,
            phase: Phase::Empty,
            protocol: TxnProtocol::Old,
            partitions: Partitions::default(),
            started: Timestamp::NONE,
            updated: now.wall,
        };
        self.entries
            .insert_full(own(id), Entry { transaction, since: now.instant, head_start: Duration::ZERO })
            .0
    }

    /// The one way in which a transaction changes, so that the log always holds all of its state.
    pub(super) fn change(&mut self, now: Now, index: usize, change: impl FnOnce(&mut Transaction)) {
        let Some((id, entry)) = self.entries.get_index_mut(index) else { return };
        let transaction = &mut entry.transaction;
        let was_ongoing = transaction.phase == Phase::Ongoing;
        change(transaction);
        if let Phase::Prepared(verdict) = transaction.phase
            && transaction.partitions.is_empty()
        {
            transaction.complete(verdict);
        }
        transaction.updated = now.wall;
        if !was_ongoing || transaction.phase != Phase::Ongoing {
            (entry.since, entry.head_start) = (now.instant, Duration::ZERO);
        }
        record::push(&mut self.records, id, Some(transaction));
        self.follow_up(index);
    }

    /// Changes nothing, but a coordinator that has been replaced cannot commit it.
    pub(super) fn write_again(&mut self, index: usize) {
        if let Some((id, entry)) = self.entries.get_index(index) {
            record::push(&mut self.records, id, Some(&entry.transaction));
        }
    }

    fn follow_up(&mut self, index: usize) {
        if let Some((id, Entry { transaction, .. })) = self.entries.get_index(index)
            && let Transaction { phase: Phase::Prepared(verdict), producer, protocol, .. } = *transaction
        {
            let (id, partitions) = (id.clone(), transaction.partitions.clone());
            self.endings.push_back(Ending { id, producer, verdict, protocol, partitions });
        }
        self.book(index);
    }

    fn book(&mut self, index: usize) {
        if let Some((id, entry)) = self.entries.get_index(index)
            && let Some(deadline) = entry.deadline(&self.settings)
        {
            self.deadlines.set_if_earlier(id, deadline);
        }
    }
}
