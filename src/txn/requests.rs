//! What producers, and the leaders of their partitions, ask of the coordinator. A denial writes nothing, but for
//! the abort that fences an earlier producer.

use super::Coordinator;
use super::state::{Phase, Transaction, is_spent, next_epoch};
use crate::coordination::{MAX_NAME_BYTES, Now, millis};
use crate::types::{ErrorCode, Producer, Timestamp, TxnProtocol, Verdict};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Denial {
    Refused(ErrorCode),
    /// The last transaction's markers are on their way. The driver asks again once they are written, which spares
    /// the client a pause and a retry.
    Ending,
    /// The driver asks again after [`Coordinator::supply_id`].
    NeedsId,
}

pub type Answer<T> = Result<T, Denial>;

impl From<ErrorCode> for Denial {
    fn from(code: ErrorCode) -> Self {
        Self::Refused(code)
    }
}

impl Denial {
    /// What the client gets if the driver gives up.
    pub fn code(self) -> ErrorCode {
        match self {
            Self::Refused(code) => code,
            Self::Ending => ErrorCode::ConcurrentTransactions,
            Self::NeedsId => ErrorCode::CoordinatorLoadInProgress,
        }
    }
}

impl Transaction {
    fn check(&self, producer: Producer) -> Result<(), ErrorCode> {
        match self.producer {
            current if current.id != producer.id => Err(ErrorCode::InvalidProducerIdMapping),
            current if current.epoch != producer.epoch || is_spent(current) => Err(ErrorCode::ProducerFenced),
            _ => Ok(()),
        }
    }

    fn check_not_ending(&self) -> Answer<()> {
        if matches!(self.phase, Phase::Prepared(_)) { Err(Denial::Ending) } else { Ok(()) }
    }

    /// How the transaction ended, if this EndTxn is about one that has.
    fn verdict_for(&self, producer: Producer, protocol: TxnProtocol) -> Option<Verdict> {
        let (Phase::Prepared(verdict) | Phase::Complete(verdict)) = self.phase else { return None };
        let ended_its_epoch = self.protocol == TxnProtocol::V2 && self.previous == Some(producer);
        let is_about_it = match protocol {
            // A restored Flink job repeats its last commit under the old protocol, whichever it was made under. An
            // abort may be a timeout's, which has to fence.
            TxnProtocol::Old => {
                self.check(producer).is_ok() || (ended_its_epoch && verdict == Verdict::Commit)
            }
            TxnProtocol::V2 => ended_its_epoch,
        };
        is_about_it.then_some(verdict)
    }
}

impl Coordinator {
    /// InitProducerId. A producer that says what it `holds` gets a new epoch only if no other has taken its place.
    pub fn init(&mut self, now: Now, id: &str, timeout_ms: i32, holds: Option<Producer>) -> Answer<Producer> {
        check_id(id)?;
        if timeout_ms <= 0 || millis(timeout_ms) > self.settings.max_timeout {
            return Err(ErrorCode::InvalidTransactionTimeout.into());
        }
        let (index, producer) = match self.entries.get_index_of(id.as_bytes()) {
            Some(index) => (index, self.take_over(now, index, holds)?),
            None if self.entries.len() >= self.settings.max_ids => {
                return Err(ErrorCode::PolicyViolation.into());
            }
            None => {
                let producer = self.new_producer()?;
                (self.insert(now, id), producer)
            }
        };
        self.change(now, index, |it| {
            (it.producer, it.previous, it.timeout_ms) = (producer, holds, timeout_ms);
            (it.phase, it.started) = (Phase::Empty, Timestamp::NONE);
        });
        Ok(producer)
    }

    fn take_over(&mut self, now: Now, index: usize, holds: Option<Producer>) -> Answer<Producer> {
        let transaction = &self.entries[index].transaction;
        transaction.check_not_ending()?;
        let is_ongoing = transaction.phase == Phase::Ongoing;
        let producer = match holds {
            None => next_epoch(transaction.producer),
            Some(held) if held == transaction.producer => next_epoch(held),
            // Its reply was lost, or its transaction timed out. If one is open, the new epoch has a holder already.
            Some(_) if holds == transaction.previous && !is_ongoing => transaction.producer,
            Some(_) => return Err(ErrorCode::ProducerFenced.into()),
        };
        if is_ongoing {
            self.change(now, index, |it| {
                it.prepare(Verdict::Abort, TxnProtocol::V2, now.wall);
                it.previous = holds;
            });
            return self.take_over(now, index, holds);
        }
        if is_spent(producer) { self.new_producer() } else { Ok(producer) }
    }

    /// AddPartitionsToTxn, AddOffsetsToTxn, and the first write to a partition under the second protocol.
    pub fn add(
        &mut self,
        now: Now,
        id: &str,
        producer: Producer,
        protocol: TxnProtocol,
        partitions: &[(&str, i32)],
    ) -> Answer<()> {
        let (index, transaction) = self.find(id)?;
        transaction.check_not_ending()?;
        transaction.check(producer)?;
        let is_new = |&&(topic, index): &&(&str, i32)| !transaction.partitions.contains(topic, index);
        let new = partitions.iter().filter(is_new).count();
        if new == 0 && transaction.phase == Phase::Ongoing {
            self.confirm_repeat(index, protocol);
            return Ok(());
        }
        if transaction.partitions.count() + new > self.settings.max_partitions {
            return Err(ErrorCode::PolicyViolation.into());
        }
        self.change(now, index, |it| {
            if it.phase != Phase::Ongoing {
                (it.phase, it.started) = (Phase::Ongoing, now.wall);
            }
            it.protocol = protocol;
            partitions.iter().for_each(|&(topic, index)| it.partitions.insert(topic, index));
        });
        Ok(())
    }

    /// For each partition, whether it is part of the producer's open transaction.
    pub fn verify(&self, id: &str, producer: Producer, partitions: &[(&str, i32)]) -> Answer<Vec<bool>> {
        let (_, transaction) = self.find(id)?;
        transaction.check(producer)?;
        transaction.check_not_ending()?;
        Ok(partitions.iter().map(|&(topic, index)| transaction.partitions.contains(topic, index)).collect())
    }

    /// EndTxn. Returns what the producer goes on with. The verdict stands from here on, so no reply waits for markers.
    pub fn end(
        &mut self,
        now: Now,
        id: &str,
        producer: Producer,
        protocol: TxnProtocol,
        verdict: Verdict,
    ) -> Answer<Producer> {
        let (index, transaction) = self.find(id)?;
        if let Some(given) = transaction.verdict_for(producer, protocol) {
            return if given == verdict {
                self.confirm_repeat(index, protocol);
                self.successor(now, index)
            } else {
                Err(ErrorCode::InvalidTxnState.into())
            };
        }
        transaction.check_not_ending()?;
        transaction.check(producer)?;
        // A client of the second protocol cannot know whether a write that failed has begun its transaction.
        if transaction.phase != Phase::Ongoing && (protocol, verdict) != (TxnProtocol::V2, Verdict::Abort) {
            return Err(ErrorCode::InvalidTxnState.into());
        }
        let rotates = protocol == TxnProtocol::V2 && is_spent(next_epoch(producer));
        let next_id = if rotates { Some(self.new_producer()?.id) } else { None };
        self.change(now, index, |it| {
            it.prepare(verdict, protocol, now.wall);
            it.next_id = next_id;
        });
        self.successor(now, index)
    }

    /// Under the old protocol, what looks like a repeat to a replaced coordinator may be about a later transaction.
    fn confirm_repeat(&mut self, index: usize, protocol: TxnProtocol) {
        if protocol == TxnProtocol::Old {
            self.write_again(index);
        }
    }

    /// A timeout may have used the id's last epoch. The id is replaced only when its producer comes back.
    fn successor(&mut self, now: Now, index: usize) -> Answer<Producer> {
        let transaction = &self.entries[index].transaction;
        if !is_spent(transaction.successor()) {
            return Ok(transaction.successor());
        }
        transaction.check_not_ending()?;
        let producer = self.new_producer()?;
        self.change(now, index, |it| it.producer = producer);
        Ok(producer)
    }

    fn find(&self, id: &str) -> Result<(usize, &Transaction), ErrorCode> {
        check_id(id)?;
        let (index, _, entry) =
            self.entries.get_full(id.as_bytes()).ok_or(ErrorCode::InvalidProducerIdMapping)?;
        Ok((index, &entry.transaction))
    }

    fn new_producer(&mut self) -> Answer<Producer> {
        self.spare_ids.pop().map(|id| Producer { id, epoch: 0 }).ok_or(Denial::NeedsId)
    }
}

pub fn check_id(id: &str) -> Result<(), ErrorCode> {
    if (1..=MAX_NAME_BYTES).contains(&id.len()) { Ok(()) } else { Err(ErrorCode::InvalidRequest) }
}
