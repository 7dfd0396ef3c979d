//! A coordinator's records, on their way to its partition and back.

use bytes::BytesMut;

use super::Writer;
use crate::types::{Producer, ProducerId, Timestamp, Verdict};
use crate::wire::{Batch, BatchBuilder, Marker, Scratch, batch::HEADER_LEN};

/// What a record adds to its key and value, near enough to size a batch.
const RECORD_OVERHEAD: usize = 16;

/// A record of a known type that cannot be read. The coordinator must not serve without it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadRecord {
    #[error("a record is cut short or malformed")]
    Malformed,
    #[error("a record of type {kind} has version {version}, which this release cannot read")]
    UnknownVersion { kind: i16, version: i16 },
}

/// A coordinator that is still reading its partition, and so cannot be asked anything.
pub trait Replay {
    /// Applies the partition's next record. Records of unknown types are skipped.
    fn replay(&mut self, key: &[u8], value: Option<&[u8]>) -> Result<(), BadRecord>;

    /// The same for a record that counts only once its producer's transaction commits.
    fn replay_pending(&mut self, _: ProducerId, _key: &[u8], _: Option<&[u8]>) -> Result<(), BadRecord> {
        Err(BadRecord::Malformed)
    }

    fn replay_marker(&mut self, _: ProducerId, _: Verdict) {}

    fn replay_batch(&mut self, batch: Batch, scratch: &mut Scratch) -> Result<(), BadRecord> {
        let header = batch.header();
        if header.is_control() {
            Marker::read(batch).inspect(|marker| self.replay_marker(marker.producer.id, marker.verdict));
            return Ok(());
        }
        for record in batch.records(scratch).map_err(|_| BadRecord::Malformed)? {
            let record = record.map_err(|_| BadRecord::Malformed)?;
            let key = record.key.unwrap_or_default();
            match header.is_transactional() {
                true => self.replay_pending(header.producer_id(), key, record.value)?,
                false => self.replay(key, record.value)?,
            }
        }
        Ok(())
    }
}

/// Keys and values that must reach the log together. They share one buffer, which is used again.
#[derive(Debug, Default)]
pub struct Records {
    bytes: Vec<u8>,
    /// Where each key ends, and where its value does. No value is empty, so equal ends mean a tombstone.
    ends: Vec<(usize, usize)>,
    /// The records from this one on belong to this producer's transaction.
    pending_from: Option<(usize, Producer)>,
    /// The driver has seen them.
    polled: bool,
}

impl Records {
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    /// The bytes in all keys and values.
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&[u8], Option<&[u8]>)> {
        let mut start = 0;
        self.ends.iter().map(move |&(key_end, end)| {
            let key = &self.bytes[std::mem::replace(&mut start, end)..key_end];
            (key, (end > key_end).then(|| &self.bytes[key_end..end]))
        })
    }

    /// One batch for the plain records and then one for those of a transaction, if there are any.
    pub fn batches(&self, now: Timestamp) -> impl Iterator<Item = BytesMut> {
        let split = self.pending_from.map_or(self.len(), |(from, _)| from);
        let parts = [(0..split, None), (split..self.len(), self.pending_from)];
        parts.into_iter().filter(|(range, _)| !range.is_empty()).map(move |(range, pending)| {
            let mut builder =
                BatchBuilder::with_capacity(HEADER_LEN + self.size() + RECORD_OVERHEAD * range.len());
            if let Some((_, producer)) = pending {
                builder.producer(producer.id, producer.epoch, 0).transactional();
            }
            for (key, value) in self.iter().take(range.end).skip(range.start) {
                builder.push(now, Some(key), value, &[]);
            }
            builder.finish_plain()
        })
    }

    /// Starts a record with its type and these names. The key may go on, and [`Self::value`] must follow.
    pub(crate) fn key(&mut self, kind: i16, names: &[&str]) -> Writer<'_> {
        self.forget_polled();
        let mut w = Writer { out: &mut self.bytes, flexible: false };
        w.i16(kind);
        names.iter().for_each(|name| w.string(name));
        w
    }

    pub(crate) fn value<T>(&mut self, value: Option<T>, write: impl FnOnce(&mut Writer, T)) {
        let key_end = self.bytes.len();
        if let Some(value) = value {
            write(&mut Writer { out: &mut self.bytes, flexible: false }, value);
        }
        self.ends.push((key_end, self.bytes.len()));
    }

    /// Makes the records that follow, up to the next poll, part of this producer's transaction.
    pub(crate) fn begin_pending(&mut self, producer: Producer) {
        self.forget_polled();
        self.pending_from = Some((self.len(), producer));
    }

    /// The records that were added since the last poll.
    pub(crate) fn poll(&mut self) -> Option<&Self> {
        self.forget_polled();
        self.polled = true;
        (!self.is_empty()).then_some(self)
    }

    pub(crate) fn forget_polled(&mut self) {
        if std::mem::take(&mut self.polled) {
            self.pending_from = None;
            self.bytes.clear();
            self.ends.clear();
            // One huge batch must not cost its memory for ever.
            self.bytes.shrink_to(16 << 10);
            self.ends.shrink_to(256);
        }
    }
}
