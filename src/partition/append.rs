//! Gives a batch its place in the log, and decides whether its acknowledgement waits for a sync.

use std::time::Duration;

use bytes::BytesMut;

use super::Partition;
use crate::config::{Compression, TimestampType, TopicConfig};
use crate::storage::{Append, Disk, Sequenced};
use crate::types::{ErrorCode, Offset, Refusal, Timestamp};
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
    pub offset: Offset,
    /// `NONE` unless the topic uses LogAppendTime.
    pub append_time: Timestamp,
    pub log_start: Offset,
    /// The acknowledgement must wait for a sync.
    pub synced: bool,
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
    /// Appends an admitted batch, unless it is a retry of one that is there. An error means that nothing was written.
    /// It may be acknowledged once a ticket that is taken after this call is redeemed.
    pub fn append(&self, mut batch: BytesMut, acks: Acks, now: Timestamp) -> Result<Appended, Refusal> {
        let Self { log, store, .. } = self;
        let (config, rolling) = (self.config.borrow(), self.rolling.get());
        let header = Header::parse(&batch).ok_or(ErrorCode::CorruptMessage)?;
        if batch.len() > rolling.bytes as usize {
            let message =
                format!("the batch has {} bytes, and segment.bytes is {}", batch.len(), rolling.bytes);
            return Err(Refusal::new(ErrorCode::RecordListTooLarge, message));
        }
        let log_append_time = header.is_log_append_time();
        let sequenced = log.check_sequence(header)?;
        let duplicate = sequenced != Sequenced::New;
        let (offset, timestamp) = match sequenced {
            Sequenced::Duplicate { offset, timestamp } => (offset, timestamp),
            Sequenced::New => {
                let place = (log.end(), header.max_timestamp());
                stamp(&mut batch, log.end(), self.epoch.get());
                store.append(log, Append { batch, rolling, now });
                place
            }
        };
        // A duplicate waits like its original, which may still be on its way to the disk.
        let flush_is_due = |limit| duplicate || log.records_since_sync().unsigned_abs() >= limit;
        let synced =
            (acks == Acks::All && !config.write_caching) || config.flush_messages.is_some_and(flush_is_due);
        if synced {
            store.request_sync(log);
        }
        let append_time = if log_append_time { timestamp } else { Timestamp::NONE };
        Ok(Appended { offset, append_time, log_start: log.start(), synced })
    }

    /// After an append: how long until `flush` is due, unless that is already being timed.
    pub fn start_flush_timer(&self) -> Option<Duration> {
        let interval = self.config.borrow().flush_interval?;
        (self.log.records_since_sync() > 0 && !self.flush_pending.replace(true)).then_some(interval)
    }

    pub fn flush(&self) {
        self.flush_pending.set(false);
        if self.log.records_since_sync() > 0 {
            self.store.request_sync(&self.log);
        }
    }
}
