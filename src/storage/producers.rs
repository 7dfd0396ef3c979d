//! What a partition remembers of its producers: their last batches, so that a retry is stored once, and their open
//! transactions.

use std::collections::VecDeque;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::types::{ErrorCode, LeaderEpoch, Offset, ProducerId, Refusal, Timestamp};
use crate::wire::{Header, Marker};

/// A client keeps at most this many batches in flight to one node.
const REMEMBERED_BATCHES: usize = 5;

/// Sequences wrap, so one that is further back than this counts as ahead.
const MAX_FORGOTTEN: i32 = 1 << 30;

/// Past this many producers, a partition forgets the tenth that has been quiet longest. They can go on writing.
const MAX_PRODUCERS: usize = 100_000;

/// How many batches above the watermark can be taken back without reading the log.
const MAX_UNDO: usize = 4096;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Producers {
    known: HashMap<ProducerId, Known>,
    /// For each batch that a truncation may take back: its offset, and its producer as it was before.
    undo: VecDeque<(Offset, ProducerId, Option<Known>)>,
    /// The lowest offset that `undo` leads back to.
    undo_from: Offset,
}

#[derive(Clone, Serialize, Deserialize)]
struct Known {
    standing: Standing,
    last_seen: Timestamp,
    /// Newest first. A producer with fewer batches repeats its oldest.
    batches: [Stored; REMEMBERED_BATCHES],
    /// How many sequences just before the oldest of those were appended since this start.
    #[serde(skip)]
    forgotten: i32,
}

impl Known {
    fn remember(&mut self, stored: Stored) {
        let [.., kept, dropped] = self.batches;
        if dropped.offset != kept.offset {
            let adjoins = dropped.first_sequence >= 0 && dropped.sequence_after(1) == kept.first_sequence;
            let more = self.forgotten.saturating_add(dropped.last_delta).min(MAX_FORGOTTEN) + 1;
            self.forgotten = if adjoins { more } else { 0 };
        }
        self.batches.copy_within(..REMEMBERED_BATCHES - 1, 1);
        self.batches[0] = stored;
    }

    /// What a batch of this epoch is, if its sequences are in the log.
    fn recognize(&self, batch: Header) -> Option<Sequenced> {
        let (sequence, last_delta) = (batch.base_sequence(), batch.last_offset_delta());
        let same = |stored: &&Stored| (stored.first_sequence, stored.last_delta) == (sequence, last_delta);
        if let Some(&Stored { offset, timestamp, .. }) = self.batches.iter().find(same) {
            return Some(Sequenced::Duplicate { offset, timestamp });
        }
        let [.., oldest] = self.batches;
        let behind = oldest.first_sequence.wrapping_sub(sequence) & i32::MAX;
        let is_there = sequence >= 0 && last_delta < behind && behind <= self.forgotten;
        is_there.then_some(Sequenced::Forgotten { below: oldest.offset })
    }
}

/// Where a producer stands in a partition.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Standing {
    pub epoch: i16,
    /// The first offset of its transaction, while that has no marker.
    pub open_since: Option<Offset>,
    /// Of the coordinator that wrote its last marker.
    pub coordinator_epoch: LeaderEpoch,
    /// That coordinator's number for the marker, if this node appended it as the leader.
    #[serde(skip)]
    pub marker_serial: u64,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Stored {
    /// -1 for a marker that begins an epoch, which sequence 0 follows.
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
    Duplicate {
        offset: Offset,
        timestamp: Timestamp,
    },
    /// A duplicate whose offset is no longer known. While batches wait at a silent leader, the Java client sends any
    /// number of later ones to the next leader, and only then repeats the first.
    Forgotten {
        below: Offset,
    },
}

/// What a batch does to its producer's transaction, which begins at this offset.
pub enum Turn {
    Begins(Offset),
    Ends(Offset),
}

pub struct ProducerSummary {
    pub id: ProducerId,
    pub standing: Standing,
    pub last_sequence: i32,
    pub last_timestamp: Timestamp,
}

impl Producers {
    pub fn check(&self, batch: Header, log_was_never_written: bool) -> Result<Sequenced, Refusal> {
        let (id, epoch, sequence) = (batch.producer_id(), batch.producer_epoch(), batch.base_sequence());
        let expected = match self.known.get(&id) {
            None if id.0 >= 0 && log_was_never_written => 0,
            // We may have forgotten it, so it may be anywhere in its sequence.
            None => sequence,
            Some(Known { standing, .. }) if epoch < standing.epoch => {
                let message =
                    format!("producer {id} writes with epoch {epoch}, but has reached {}", standing.epoch);
                return Err(Refusal::new(ErrorCode::InvalidProducerEpoch, message));
            }
            Some(known) if known.standing.open_since.is_some() && !batch.is_transactional() => {
                let message =
                    format!("producer {id} has a transaction open, but the batch is not part of it");
                return Err(Refusal::new(ErrorCode::InvalidTxnState, message));
            }
            Some(known) if epoch > known.standing.epoch => 0,
            Some(known) => {
                let expected = known.batches[0].sequence_after(1);
                if sequence != expected
                    && let Some(repeated) = known.recognize(batch)
                {
                    return Ok(repeated);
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

    pub fn warm(&self, id: ProducerId) -> Option<([Offset; 3], i32)> {
        // A field from each cache line.
        self.known.get(&id).map(|known| ([0, 2, 4].map(|nth| known.batches[nth].offset), known.forgotten))
    }

    /// Remembers a batch that has got its offset. One that is `tentative` may yet be truncated.
    pub fn note(&mut self, batch: Header, now: Timestamp, tentative: bool) -> Option<Turn> {
        let (id, epoch) = (batch.producer_id(), batch.producer_epoch());
        if id.0 < 0 {
            return None;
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
        if self.known.len() >= MAX_PRODUCERS && !self.known.contains_key(&id) {
            self.forget_quietest();
        }
        let known = self.known.entry(id).or_insert_with(|| Known {
            standing: Standing {
                epoch,
                open_since: None,
                coordinator_epoch: LeaderEpoch::NONE,
                marker_serial: 0,
            },
            last_seen: now,
            batches: [stored; REMEMBERED_BATCHES],
            forgotten: 0,
        });
        known.last_seen = now;
        if known.standing.epoch != epoch {
            (known.standing.epoch, known.batches, known.forgotten) = (epoch, [stored; REMEMBERED_BATCHES], 0);
        } else if !batch.is_control() {
            known.remember(stored);
        }

        // A batch that compaction has emptied may have outlived the rest of its transaction.
        if !batch.is_transactional() || batch.record_count() == 0 {
            return None;
        }
        let open_since = &mut known.standing.open_since;
        match batch.is_control() {
            true => open_since.take().map(Turn::Ends),
            false => open_since.is_none().then(|| Turn::Begins(*open_since.insert(stored.offset))),
        }
    }

    pub fn standing(&self, id: ProducerId) -> Option<Standing> {
        self.known.get(&id).map(|known| known.standing)
    }

    /// Adds what a batch's header does not show of the marker that was just noted.
    pub fn note_marker(&mut self, Marker { producer, coordinator_epoch, .. }: Marker) {
        // Each coordinator counts for itself, and a follower does not learn the new one's numbers.
        if let Some(Known { standing, .. }) = self.known.get_mut(&producer.id)
            && standing.coordinator_epoch != coordinator_epoch
        {
            (standing.coordinator_epoch, standing.marker_serial) = (coordinator_epoch, 0);
        }
    }

    pub fn note_marker_serial(&mut self, id: ProducerId, serial: u64) {
        if let Some(known) = self.known.get_mut(&id) {
            known.standing.marker_serial = serial;
        }
    }

    /// Where each transaction begins that has no marker.
    pub fn open_transactions(&self) -> impl Iterator<Item = Offset> {
        self.known.values().filter_map(|known| known.standing.open_since)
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
        let idle = self.known.values().filter(|known| known.standing.open_since.is_none());
        let mut offsets: Vec<Offset> = idle.map(|known| known.batches[0].offset).collect();
        if offsets.len() > MAX_PRODUCERS / 10 {
            let oldest_kept = *offsets.select_nth_unstable(MAX_PRODUCERS / 10).1;
            self.forget_unless(|known| known.batches[0].offset >= oldest_kept);
        }
    }

    pub fn forget_quiet_since(&mut self, time: Timestamp) {
        self.forget_unless(|known| known.last_seen > time);
        self.known.shrink_to(self.known.len() * 2);
    }

    fn forget_unless(&mut self, keep: impl Fn(&Known) -> bool) {
        self.known.retain(|_, known| known.standing.open_since.is_some() || keep(known));
    }

    /// Where each producer's last batch starts, and each that a truncation may make its last again.
    pub fn last_batches(&self) -> impl Iterator<Item = Offset> {
        let earlier = self.undo.iter().filter_map(|(_, _, before)| before.as_ref());
        self.known.values().chain(earlier).map(|producer| producer.batches[0].offset)
    }

    pub fn summaries(&self) -> impl Iterator<Item = ProducerSummary> {
        self.known.iter().map(|(&id, known)| {
            let last = known.batches[0];
            ProducerSummary {
                id,
                standing: known.standing,
                last_sequence: if last.first_sequence < 0 { -1 } else { last.sequence_after(0) },
                last_timestamp: last.timestamp,
            }
        })
    }
}
