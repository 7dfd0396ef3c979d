//! A partition that this node leads: its log, joined to its topic's settings and its leader epoch.
//!
//! It takes the time as an argument and reaches the disk only through its store.

mod append;
mod fetch;
mod offsets;

use std::cell::{Cell, RefCell};
use std::io;
use std::rc::Rc;
use std::sync::Arc;

pub use append::{Acks, Appended, admission_rules};
pub use fetch::{Fetched, Wanted};
pub use offsets::{Listed, OffsetQuery};

use crate::config::TopicConfig;
use crate::storage::{Compaction, Disk, HostDisk, Log, Retention, Rolling, Store};
use crate::types::{ErrorCode, LeaderEpoch, Offset, Timestamp};

pub struct Partition<D: Disk = HostDisk> {
    pub log: Rc<Log<D>>,
    store: Rc<Store<D>>,
    config: RefCell<Arc<TopicConfig>>,
    epoch: Cell<LeaderEpoch>,
    rolling: Cell<Rolling>,
    /// `flush.ms` is running.
    flush_pending: Cell<bool>,
}

impl<D: Disk> Partition<D> {
    pub fn new(store: Rc<Store<D>>, log: Rc<Log<D>>, config: Arc<TopicConfig>, epoch: LeaderEpoch) -> Self {
        let rolling = rolling(&config).into();
        Self { log, store, config: config.into(), epoch: epoch.into(), rolling, flush_pending: false.into() }
    }

    pub fn update(&self, config: Arc<TopicConfig>, epoch: LeaderEpoch) {
        self.rolling.set(rolling(&config));
        self.config.replace(config);
        self.epoch.set(epoch);
    }

    /// The end of what consumers may read.
    pub fn high_watermark(&self) -> Offset {
        self.log.settled()
    }

    /// Refuses a client that knows of another leader epoch than ours.
    fn check_epoch(&self, known: LeaderEpoch) -> Result<(), ErrorCode> {
        match known {
            LeaderEpoch::NONE => Ok(()),
            older if older < self.epoch.get() => Err(ErrorCode::FencedLeaderEpoch),
            newer if newer > self.epoch.get() => Err(ErrorCode::UnknownLeaderEpoch),
            _ => Ok(()),
        }
    }

    fn read_failed(&self, error: io::Error) -> ErrorCode {
        // A segment went away under the read. The client asks again, and learns what became of it.
        if error.kind() != io::ErrorKind::NotFound {
            tracing::error!("cannot read partition {}: {error}", self.log.id);
        }
        ErrorCode::KafkaStorageError
    }

    /// Applies `retention.ms` and `retention.bytes`. Says whether a checkpoint must follow.
    pub fn expire(&self, now: Timestamp) -> bool {
        let config = self.config.borrow();
        let retention = Retention { age: config.retention, bytes: config.retention_bytes };
        config.delete && self.store.expire(&self.log, retention, now)
    }

    /// How the log is to be compacted, if it is.
    pub fn compaction(&self) -> Option<Compaction> {
        let config = self.config.borrow();
        config.compact.then(|| Compaction {
            rolling: self.rolling.get(),
            also_deletes: config.delete,
            delete_retention: config.delete_retention,
            min_lag: config.min_compaction_lag,
            max_lag: config.max_compaction_lag,
            min_dirty_ratio: config.min_cleanable_dirty_ratio,
        })
    }

    /// Deletes the records below `offset`, or all with `NONE`, and returns the new start. A checkpoint must follow.
    pub fn delete_before(&self, offset: Offset) -> Result<Offset, ErrorCode> {
        let offset = if offset == Offset::NONE { self.high_watermark() } else { offset };
        if self.config.borrow().compact && !self.config.borrow().delete {
            return Err(ErrorCode::PolicyViolation);
        }
        if !(Offset(0)..=self.high_watermark()).contains(&offset) {
            return Err(ErrorCode::OffsetOutOfRange);
        }
        self.store.trim(&self.log, offset);
        Ok(self.log.start())
    }
}

fn rolling(config: &TopicConfig) -> Rolling {
    let jitter = config.segment_jitter.min(config.segment_age).mul_f64(fastrand::f64());
    Rolling {
        bytes: config.segment_bytes.try_into().unwrap_or(u32::MAX),
        age: config.segment_age.saturating_sub(jitter),
    }
}
