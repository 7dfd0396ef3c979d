//! Lets a producer begin a transaction in a partition only once its coordinator vouches for that (KIP-890).
//!
//! Otherwise a late write could begin one that no marker will ever end. While the coordinator is asked, the producer's
//! later writes wait in line. Other producers and markers never wait.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use foldhash::HashMap;

use super::Partition;
use crate::runtime::Condition;
use crate::storage::{Disk, HostDisk};
use crate::types::{ErrorCode, LeaderEpoch, Producer, ProducerId, Refusal, TxnProtocol};

/// The most transactions that are open in one partition. A partition never forgets their producers.
const MAX_OPEN: usize = 50_000;

/// The most new producers whose first write is remembered to have been turned away.
const MAX_TURNED_AWAY: usize = 1024;

#[derive(Default)]
pub(super) struct Gate {
    lines: RefCell<HashMap<ProducerId, Line>>,
    /// The sequence that each must start with, or its next write could overtake the one that it has to repeat.
    turned_away: RefCell<HashMap<Producer, i32>>,
    moved: Condition,
}

#[derive(Default)]
struct Line {
    tickets: VecDeque<u64>,
    /// A marker of the old protocol was written since the one in front asked. It leaves the epoch as it is, so
    /// nothing else shows that the answer is out of date.
    overtaken: bool,
}

impl Gate {
    pub fn note_old_marker(&self, producer: ProducerId) {
        self.lines.borrow_mut().get_mut(&producer).into_iter().for_each(|line| line.overtaken = true);
    }
}

/// A write's place in its producer's line. Dropping it lets the next one go.
pub struct Place<D: Disk = HostDisk> {
    pub partition: Rc<Partition<D>>,
    producer: Producer,
    term: Option<LeaderEpoch>,
    ticket: u64,
}

impl<D: Disk> Partition<D> {
    fn gate(&self) -> &Gate {
        self.gate.get_or_init(Box::default)
    }

    /// Whether the producer has a transaction open here, or is so far behind that the append will refuse it.
    fn needs_no_voucher(&self, producer: Producer) -> bool {
        self.log.producer(producer.id).is_some_and(|known| {
            producer.epoch < known.epoch || (producer.epoch == known.epoch && known.open_since.is_some())
        })
    }

    /// For a write that the broker makes in a producer's name, and that has no sequence to check.
    pub fn check_producer_epoch(&self, producer: Producer) -> Result<(), ErrorCode> {
        let is_fenced = self.log.producer(producer.id).is_some_and(|known| producer.epoch < known.epoch);
        if is_fenced { Err(ErrorCode::InvalidProducerEpoch) } else { Ok(()) }
    }

    /// `None` if a transactional write of this producer may be appended at once.
    pub fn line_up(self: &Rc<Self>, producer: Producer) -> Option<Place<D>> {
        let mut lines = self.gate().lines.borrow_mut();
        if !lines.contains_key(&producer.id) && self.needs_no_voucher(producer) {
            return None;
        }
        let tickets = &mut lines.entry(producer.id).or_default().tickets;
        let ticket = tickets.back().map_or(0, |last| last + 1);
        tickets.push_back(ticket);
        Some(Place { partition: self.clone(), producer, term: self.term(), ticket })
    }
}

impl<D: Disk> Place<D> {
    fn with_line<T>(&self, look: impl FnOnce(&mut Line) -> T) -> T {
        look(self.partition.gate().lines.borrow_mut().entry(self.producer.id).or_default())
    }

    pub fn is_first(&self) -> bool {
        self.with_line(|line| line.tickets.front() == Some(&self.ticket))
    }

    /// Waits for the producer's earlier writes. The coordinator may be asked only after this.
    pub async fn turn(&self) {
        self.partition.gate().moved.until(|| self.is_first()).await;
        self.with_line(|line| line.overtaken = false);
    }

    pub fn needs_voucher(&self) -> bool {
        !self.partition.needs_no_voucher(self.producer)
    }

    /// Judges the answer of the coordinator, which is its epoch if it vouches. An append must follow at once.
    pub fn pass(&self, voucher: Result<LeaderEpoch, ErrorCode>) -> Result<(), Refusal> {
        let (coordinator_epoch, log) = (voucher?, &self.partition.log);
        if self.partition.term() != self.term {
            return Err(ErrorCode::NotLeaderOrFollower.into());
        }
        if log.producer(self.producer.id).is_some_and(|known| coordinator_epoch < known.coordinator_epoch) {
            return Err(ErrorCode::NotCoordinator.into());
        }
        if self.with_line(|line| line.overtaken) {
            return Err(Refusal::new(ErrorCode::InvalidTxnState, "the transaction has ended"));
        }
        if log.unstable_transactions() >= MAX_OPEN {
            let message = format!("the partition has its limit of {MAX_OPEN} open transactions");
            return Err(Refusal::new(ErrorCode::PolicyViolation, message));
        }
        Ok(())
    }

    /// Like `pass`, for a client's batch. A log takes any sequence from a producer that it does not know, so this
    /// sees to it that such a producer starts with its first batch.
    pub fn pass_batch(
        &self,
        voucher: Result<LeaderEpoch, ErrorCode>,
        protocol: TxnProtocol,
        sequence: i32,
    ) -> Result<(), Refusal> {
        let passed = self.pass(voucher);
        if self.partition.log.producer(self.producer.id).is_some() {
            return passed;
        }
        let mut turned_away = self.partition.gate().turned_away.borrow_mut();
        let lowest = turned_away.remove(&self.producer).map_or(sequence, |earlier| earlier.min(sequence));
        let first = if protocol == TxnProtocol::V2 { 0 } else { lowest };
        if passed.is_ok() && sequence == first {
            return Ok(());
        }
        if turned_away.len() >= MAX_TURNED_AWAY {
            turned_away.clear();
        }
        turned_away.insert(self.producer, first);
        let message =
            format!("producer {} sent sequence {sequence}, but {first} comes first", self.producer.id);
        passed.and(Err(Refusal::new(ErrorCode::OutOfOrderSequenceNumber, message)))
    }
}

impl<D: Disk> Drop for Place<D> {
    fn drop(&mut self) {
        let gate = self.partition.gate();
        let others_wait = self.with_line(|line| {
            if let Ok(at) = line.tickets.binary_search(&self.ticket) {
                line.tickets.remove(at);
            }
            !line.tickets.is_empty()
        });
        if others_wait {
            gate.moved.notify();
        } else {
            gate.lines.borrow_mut().remove(&self.producer.id);
        }
    }
}
