//! What a partition remembers of its idempotent producers, so that a retry is stored once.

use std::collections::VecDeque;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::types::{ErrorCode, Offset, ProducerId, Refusal, Timestamp};
use crate::wire::batch::Header;

/// A client keeps at most this many batches in flight.
const REMEMBERED_BATCHES: usize = 5;

/// Past this many producers, a partition forgets the tenth that has been quiet longest. They can go on writing.
const MAX_PRODUCERS: usize = 100_000;

/// How many batches above the watermark can be taken back without reading the log.
const MAX_UNDO: usize = 4096;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Producers {
    known: HashMap<ProducerId, Producer>,
    /// For each batch that a truncation may take back: its offset, and its producer as it was before.
    undo: VecDeque<(Offset, ProducerId, Option<Producer>)>,
    /// The lowest offset that `undo` leads back to.
    undo_from: Offset,
}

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
        let expected = match self.known.get(&id) {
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

    pub fn warm(&self, id: ProducerId) -> Option<[Offset; 3]> {
        self.known.get(&id).map(|known| [0, 2, 4].map(|nth| known.batches[nth].offset))
    }

    /// Remembers a batch that has got its offset. One that is `tentative` may yet be truncated.
    pub fn note(&mut self, batch: Header, now: Timestamp, tentative: bool) {
        let id = batch.producer_id();
        if id.0 < 0 {
            return;
        }
        if tentative {
            if self.undo.len() == MAX_UNDO {
                self.confirm_below(self.undo[0].0 + 1);
            }
            self.undo.push_back((batch.base_offset(), id, self.known.get(&id).cloned()));
        } else {
            self.undo_from = batch.next_offset();
        }
        let stored = Stored {
            first_sequence: batch.base_sequence(),
            last_delta: batch.last_offset_delta(),
            offset: batch.base_offset(),
            timestamp: batch.max_timestamp(),
        };
        match self.known.get_mut(&id).filter(|known| known.epoch == batch.producer_epoch()) {
            Some(known) => {
                known.batches.copy_within(..REMEMBERED_BATCHES - 1, 1);
                (known.batches[0], known.last_seen) = (stored, now);
            }
            None => {
                if self.known.len() >= MAX_PRODUCERS {
                    self.forget_quietest();
                }
                let batches = [stored; REMEMBERED_BATCHES];
                self.known.insert(id, Producer { epoch: batch.producer_epoch(), last_seen: now, batches });
            }
        }
    }

    /// Notes that the batches below `offset` are there to stay.
    pub fn confirm_below(&mut self, offset: Offset) {
        while let Some((confirmed, ..)) = self.undo.pop_front_if(|(at, ..)| *at < offset) {
            self.undo_from = self.undo_from.max(confirmed + 1);
        }
        if self.undo.is_empty() {
            self.undo.shrink_to(REMEMBERED_BATCHES);
        }
    }

    pub fn can_undo_to(&self, offset: Offset) -> bool {
        offset >= self.undo_from
    }

    pub fn undo_to(&mut self, offset: Offset) {
        while let Some((_, id, before)) = self.undo.pop_back_if(|(at, ..)| *at >= offset) {
            match before {
                Some(producer) => self.known.insert(id, producer),
                None => self.known.remove(&id),
            };
        }
    }

    /// Only the producers that have no batch from `offset` on.
    pub fn quiet_from(&self, offset: Offset) -> Self {
        let quiet = self.known.iter().filter(|(_, producer)| producer.batches[0].offset < offset);
        let known = quiet.map(|(&id, producer)| (id, producer.clone())).collect();
        Self { known, undo: VecDeque::new(), undo_from: offset }
    }

    fn forget_quietest(&mut self) {
        let mut offsets: Vec<Offset> =
            self.known.values().map(|producer| producer.batches[0].offset).collect();
        let oldest_kept = *offsets.select_nth_unstable(MAX_PRODUCERS / 10).1;
        self.known.retain(|_, producer| producer.batches[0].offset >= oldest_kept);
    }

    pub fn forget_quiet_since(&mut self, time: Timestamp) {
        self.known.retain(|_, producer| producer.last_seen > time);
        self.known.shrink_to(self.known.len() * 2);
    }

    /// Where each producer's last batch starts, and each that a truncation may make its last again.
    pub fn last_batches(&self) -> impl Iterator<Item = Offset> {
        let earlier = self.undo.iter().filter_map(|(_, _, before)| before.as_ref());
        self.known.values().chain(earlier).map(|producer| producer.batches[0].offset)
    }

    pub fn summaries(&self) -> impl Iterator<Item = ProducerSummary> {
        self.known.iter().map(|(&id, producer)| {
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
