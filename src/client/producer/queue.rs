//! One partition's records, from the open batch until they are acknowledged.
//!
//! A batch gets its sequence number once, when it is sealed. After a failure everything unacknowledged is sent
//! again from the first batch on, and the broker drops what it already has.

use std::collections::VecDeque;

use bytes::Bytes;

use super::protocol::{Identity, next_sequence};
use crate::wire::{BatchBuilder, BatchError, Codec, Scratch};

#[derive(Default)]
pub struct Queue {
    pub open: BatchBuilder,
    sealed: VecDeque<Sealed>,
    /// How many of `sealed` are in flight.
    sent: usize,
    sequence: i32,
    ever_acknowledged: bool,
    failed: bool,
    /// Whether records have waited since the last rewind, with none acknowledged.
    stuck: bool,
}

pub struct Sealed {
    bytes: Bytes,
    pub records: i32,
    /// The size before compression.
    pub size: usize,
}

/// What turns an open batch into bytes.
pub struct Sealer {
    pub codec: Codec,
    pub identity: Option<Identity>,
    pub scratch: Scratch,
}

impl Queue {
    pub fn seal(&mut self, sealer: &mut Sealer) -> Result<(), BatchError> {
        let (records, size) = (self.open.record_count(), self.open.size());
        let mut batch = std::mem::take(&mut self.open);
        if let Some(Identity { id, epoch }) = sealer.identity {
            batch.producer(id, epoch, self.sequence);
        }
        let bytes = batch.finish(sealer.codec, None, &mut sealer.scratch)?.freeze();
        self.sequence = next_sequence(self.sequence, records);
        self.sealed.push_back(Sealed { bytes, records, size });
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.open.is_empty() && self.sealed.is_empty()
    }

    pub fn has_sealed(&self) -> bool {
        !self.sealed.is_empty()
    }

    pub fn is_stuck(&self) -> bool {
        self.stuck
    }

    /// The next batch to send, which then counts as in flight.
    pub fn take_next(&mut self) -> Option<Bytes> {
        // A broker takes any sequence from a producer that it does not know yet. So if the first batch
        // failed and the second were on its way, the second would be stored first.
        if self.sent > 0 && !self.ever_acknowledged {
            return None;
        }
        let bytes = self.sealed.get(self.sent)?.bytes.clone();
        self.sent += 1;
        Some(bytes)
    }

    /// Takes off the oldest batch in flight, unless an earlier one has failed.
    pub fn acknowledge(&mut self) -> Option<Sealed> {
        if self.failed {
            return None;
        }
        self.ever_acknowledged = true;
        self.stuck = false;
        self.sent -= 1;
        self.sealed.pop_front()
    }

    /// Whether this is the first failure. Later ones are only its consequence.
    pub fn fail(&mut self) -> bool {
        !std::mem::replace(&mut self.failed, true)
    }

    /// Starts again at the first unacknowledged batch. Nothing may be in flight.
    pub fn rewind(&mut self) {
        self.sent = 0;
        self.failed = false;
        self.stuck = !self.is_empty();
    }
}
