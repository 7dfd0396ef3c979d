//! What a partition remembers of its idempotent producers, so that a retry is stored once.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::types::{ErrorCode, Offset, ProducerId, Refusal, Timestamp};
use crate::wire::batch::Header;

/// A client keeps at most this many batches in flight.
const REMEMBERED_BATCHES: usize = 5;

/// Past this many producers, a partition forgets the tenth that has been quiet longest. They can go on writing.
const MAX_PRODUCERS: usize = 100_000;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Producers(HashMap<ProducerId, Producer>);

#[derive(Clone, Serialize, Deserialize)]
struct Producer {
    epoch: i16,
    last_seen: Timestamp,
    /// Newest first. A producer with fewer batches repeats its oldest.
    batches: [Stored; REMEMBERED_BATCHES],
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Stored {
    first_sequence: i32,
    last_delta: i32,
    offset: Offset,
    timestamp: Timestamp,
}

impl Stored {
    fn sequence_after(&self, more: i32) -> i32 {
        self.first_sequence.wrapping_add(self.last_delta).wrapping_add(more) & i32::MAX
    }
}

/// How a batch relates to its producer's earlier ones.
#[derive(Debug, PartialEq, Eq)]
pub enum Sequenced {
    New,
    Duplicate { offset: Offset, timestamp: Timestamp },
}

pub struct ProducerSummary {
    pub id: ProducerId,
    pub epoch: i16,
    pub last_sequence: i32,
    pub last_timestamp: Timestamp,
    /// Where the producer's last batch starts.
    pub last_batch: Offset,
}

impl Producers {
    pub fn check(&self, batch: Header, log_was_never_written: bool) -> Result<Sequenced, Refusal> {
        let (id, epoch, sequence) = (batch.producer_id(), batch.producer_epoch(), batch.base_sequence());
        let expected = match self.0.get(&id) {
            None if id.0 >= 0 && log_was_never_written => 0,
            // We may have forgotten it, so it may be anywhere in its sequence.
            None => sequence,
            Some(known) if epoch < known.epoch => {
                let message =
                    format!("producer {id} writes with epoch {epoch}, but has reached {}", known.epoch);
                return Err(Refusal::new(ErrorCode::InvalidProducerEpoch, message));
            }
            Some(known) if epoch > known.epoch => 0,
            Some(known) => {
                let expected = known.batches[0].sequence_after(1);
                let same = |stored: &&Stored| {
                    (stored.first_sequence, stored.last_delta) == (sequence, batch.last_offset_delta())
                };
                if sequence != expected
                    && let Some(original) = known.batches.iter().find(same)
                {
                    return Ok(Sequenced::Duplicate {
                        offset: original.offset,
                        timestamp: original.timestamp,
                    });
                }
                expected
            }
        };
        if sequence == expected {
            return Ok(Sequenced::New);
        }
        let message = format!("producer {id} sent sequence {sequence}, but {expected} comes next");
        Err(Refusal::new(ErrorCode::OutOfOrderSequenceNumber, message))
    }

    /// Remembers a batch that has got its offset.
    pub fn note(&mut self, batch: Header, now: Timestamp) {
        if batch.producer_id().0 < 0 {
            return;
        }
        let stored = Stored {
            first_sequence: batch.base_sequence(),
            last_delta: batch.last_offset_delta(),
            offset: batch.base_offset(),
            timestamp: batch.max_timestamp(),
        };
        match self.0.get_mut(&batch.producer_id()).filter(|known| known.epoch == batch.producer_epoch()) {
            Some(known) => {
                known.batches.copy_within(..REMEMBERED_BATCHES - 1, 1);
                (known.batches[0], known.last_seen) = (stored, now);
            }
            None => {
                if self.0.len() >= MAX_PRODUCERS {
                    self.forget_quietest();
                }
                let batches = [stored; REMEMBERED_BATCHES];
                self.0.insert(
                    batch.producer_id(),
                    Producer { epoch: batch.producer_epoch(), last_seen: now, batches },
                );
            }
        }
    }

    fn forget_quietest(&mut self) {
        let mut offsets: Vec<Offset> = self.0.values().map(|producer| producer.batches[0].offset).collect();
        let oldest_kept = *offsets.select_nth_unstable(MAX_PRODUCERS / 10).1;
        self.0.retain(|_, producer| producer.batches[0].offset >= oldest_kept);
    }

    pub fn forget_quiet_since(&mut self, time: Timestamp) {
        self.0.retain(|_, producer| producer.last_seen > time);
        self.0.shrink_to(self.0.len() * 2);
    }

    /// Where each producer's last batch starts.
    pub fn last_batches(&self) -> impl Iterator<Item = Offset> {
        self.0.values().map(|producer| producer.batches[0].offset)
    }

    pub fn summaries(&self) -> impl Iterator<Item = ProducerSummary> {
        self.0.iter().map(|(&id, producer)| {
            let last = producer.batches[0];
            ProducerSummary {
                id,
                epoch: producer.epoch,
                last_sequence: last.sequence_after(0),
                last_timestamp: last.timestamp,
                last_batch: last.offset,
            }
        })
    }
}
