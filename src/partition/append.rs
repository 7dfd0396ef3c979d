//! Gives a batch its place in the log, and decides whether its acknowledgement waits for a sync.

use std::rc::Rc;
use std::time::{Duration, Instant};

use bytes::BytesMut;

use super::{Partition, Receipt};
use crate::config::{Compression, TimestampType, TopicConfig};
use crate::storage::{Append, Disk, Sequenced};
use crate::types::{ErrorCode, LeaderEpoch, Offset, Refusal, Timestamp};
use crate::wire::{Codec, Header, Rules, stamp};

/// What a producer wants an acknowledgement to mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Acks {
    None,
    Leader,
    All,
}

impl Acks {
    pub fn from_wire(acks: i16) -> Option<Self> {
        match acks {
            0 => Some(Self::None),
            1 => Some(Self::Leader),
            -1 => Some(Self::All),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Appended {
    /// `NONE` for a duplicate whose place is forgotten.
    pub offset: Offset,
    /// `NONE` unless the topic uses LogAppendTime.
    pub append_time: Timestamp,
    pub log_start: Offset,
}

/// What a batch must meet before it may be appended to a topic with these settings.
pub fn admission_rules(config: &TopicConfig, now: Timestamp) -> Rules {
    let millis =
        |span: Option<Duration>| span.and_then(|span| span.as_millis().try_into().ok()).unwrap_or(i64::MAX);
    let (codec, level) = match config.compression {
        Compression::Producer => (None, None),
        Compression::Uncompressed => (Some(Codec::None), None),
        Compression::Gzip { level } => (Some(Codec::Gzip), Some(level).filter(|&level| level >= 0)),
        Compression::Snappy => (Some(Codec::Snappy), None),
        Compression::Lz4 => (Some(Codec::Lz4), None),
        Compression::Zstd { level } => (Some(Codec::Zstd), Some(level)),
    };
    Rules {
        now,
        max_bytes: config.max_message_bytes,
        max_record_bytes: config.max_decompressed_message_bytes,
        codec,
        level,
        log_append_time: config.timestamp_type == TimestampType::LogAppendTime,
        timestamp_before_max_ms: millis(config.timestamp_before_max),
        timestamp_after_max_ms: millis(config.timestamp_after_max),
        require_keys: config.compact,
        allow_zstd: true,
    }
}

impl<D: Disk> Partition<D> {
    /// Whether the disk is too full for this partition. The broker's own topics may use the reserve.
    pub fn lacks_room(&self, bytes: usize, now: Timestamp) -> bool {
        self.store.is_full(bytes, now) && (!self.internal || self.store.is_stuck_for(bytes))
    }

    /// Whether this node leads with fewer replicas in sync than the minimum, so that nothing commits.
    pub fn lacks_replicas(&self) -> bool {
        self.with_leader(|leader| leader.has_enough_in_sync()) == Some(false)
    }

    /// Appends a client's batch, if the disk and the replicas are up to it.
    pub fn produce(
        self: &Rc<Self>,
        batch: BytesMut,
        acks: Acks,
        now: Timestamp,
    ) -> Result<(Appended, Receipt<D>), Refusal> {
        self.refuse_if_mirrored()?;
        if self.lacks_room(batch.len(), now) {
            return Err(Refusal::new(ErrorCode::KafkaStorageError, "the broker's disk is full"));
        }
        if acks == Acks::All && self.lacks_replicas() {
            return Err(Refusal::new(
                ErrorCode::NotEnoughReplicas,
                "fewer replicas are in sync than min.insync.replicas",
            ));
        }
        self.append(batch, acks, now)
    }

    /// Appends an admitted batch, unless it is a retry of one that is there. An error means that nothing was written.
    pub fn append(
        self: &Rc<Self>,
        mut batch: BytesMut,
        acks: Acks,
        now: Timestamp,
    ) -> Result<(Appended, Receipt<D>), Refusal> {
        let term = self.term().ok_or(ErrorCode::NotLeaderOrFollower)?;
        let Self { log, store, .. } = &**self;
        let rolling = self.rolling.get();
        let header = Header::parse(&batch).ok_or(ErrorCode::CorruptMessage)?;
        if batch.len() > rolling.bytes as usize {
            let message =
                format!("the batch has {} bytes, and segment.bytes is {}", batch.len(), rolling.bytes);
            return Err(Refusal::new(ErrorCode::RecordListTooLarge, message));
        }
        let (log_append_time, count) =
            (header.is_log_append_time(), i64::from(header.last_offset_delta()) + 1);
        // The broker's own batches have no sequence.
        let sequenced =
            if self.internal || header.is_control() { Sequenced::New } else { log.check_sequence(header)? };
        let duplicate = sequenced != Sequenced::New;
        let (offset, timestamp, end) = match sequenced {
            Sequenced::Duplicate { offset, timestamp } => (offset, timestamp, offset + count),
            Sequenced::Forgotten { below } => (Offset::NONE, Timestamp::NONE, below),
            Sequenced::New => {
                let place = (log.end(), header.max_timestamp(), log.end() + count);
                stamp(&mut batch, log.end(), term);
                store.append(log, Append { batch, rolling, now });
                place
            }
        };
        // A duplicate waits like its original, which may still be on its way to the disk.
        let synced = self.sync_as_promised(acks, duplicate);
        let append_time = if log_append_time { timestamp } else { Timestamp::NONE };
        self.call_followers();
        let receipt = Receipt { partition: self.clone(), term, end, acks, synced };
        Ok((Appended { offset, append_time, log_start: log.start() }, receipt))
    }

    /// Appends whole batches at the offsets that they carry, and in `epoch` if there is one.
    pub(super) fn append_each(&self, mut batches: BytesMut, epoch: Option<LeaderEpoch>, now: Timestamp) {
        while let Some((base, size)) = Header::parse(&batches).map(|it| (it.base_offset(), it.size())) {
            let mut batch = batches.split_to(size);
            if let Some(epoch) = epoch {
                stamp(&mut batch, base, epoch);
            }
            self.store.append(&self.log, Append { batch, rolling: self.rolling.get(), now });
        }
    }

    /// After a leader's append: asks for the sync that `acks` or `flush.messages` calls for, and says whether one did.
    pub(super) fn sync_as_promised(&self, acks: Acks, duplicate: bool) -> bool {
        let flush_is_due = |limit| duplicate || self.log.records_since_sync().unsigned_abs() >= limit;
        let synced = (acks == Acks::All && !self.write_caching.get())
            || self.config.borrow().flush_messages.is_some_and(flush_is_due);
        if synced {
            self.store.request_sync(&self.log);
        }
        synced
    }

    /// After an append: when `handle_flush_timer` is due, unless a timer that runs out no later is set.
    pub fn start_flush_timer(&self, now: impl FnOnce() -> Instant) -> Option<Instant> {
        let interval = self.config.borrow().flush_interval.filter(|_| self.log.records_since_sync() > 0)?;
        let due = now() + interval;
        if self.flush_due.get().is_some_and(|earlier| earlier <= due) {
            return None;
        }
        self.flush_due.set(Some(due));
        Some(due)
    }

    /// A timer that an earlier one has overtaken does nothing.
    pub fn handle_flush_timer(&self, due: Instant) {
        if self.flush_due.get() == Some(due) {
            self.flush();
        }
    }

    pub(super) fn flush(&self) {
        self.flush_due.set(None);
        if self.log.records_since_sync() > 0 {
            self.store.request_sync(&self.log);
            self.call_followers();
        }
    }
}
