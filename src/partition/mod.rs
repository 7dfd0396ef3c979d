//! A replica on this node: its log, joined to its topic's settings and to its role in replication.
//!
//! [`Replicas`] holds those of one shard and has them follow the metadata. Everything here takes the time and messages
//! as arguments, and reaches the disk only through a store, so the simulation runs the same code as a shard.

mod append;
mod cleanup;
mod copying;
mod feed;
mod fetch;
mod following;
mod gate;
mod leading;
mod markers;
mod moving;
mod news;
mod offsets;
mod receipt;
mod replay;
mod replicas;
#[cfg(test)]
mod simulation;
mod view;

use std::cell::{Cell, OnceCell, RefCell};
use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

pub use append::{Acks, Appended, admission_rules};
pub use copying::{CopyProgress, Delivery, Tail};
pub use feed::{Feed, Feeds, Sent};
pub use fetch::{Fetched, Wanted};
pub use following::Received;
pub use gate::Place;
pub use leading::Reported;
pub use markers::{Marked, MarkerOrder};
pub use news::losses_at_start;
pub use offsets::{Listed, OffsetQuery};
pub use receipt::Receipt;
pub use replicas::Replicas;
pub use view::View;

use crate::config::TopicConfig;
use crate::metadata::{self, Intake, LogEnd};
use crate::replication::{Leader, LogFacts, Marks};
use crate::storage::{Disk, HostDisk, Log, Rolling, Store};
use crate::types::{ErrorCode, LeaderEpoch, NodeId, Offset};
use crate::wire::fetch::Isolation;

enum Role {
    Leader(Leader),
    /// Of no node, while the partition has no leader.
    Follower {
        leader: NodeId,
        in_sync: bool,
    },
    /// The replica has left this node or this directory, or the directory has failed.
    Gone,
}

pub struct Partition<D: Disk = HostDisk> {
    pub log: Rc<Log<D>>,
    pub store: Rc<Store<D>>,
    feeds: Rc<Feeds<D::File>>,
    in_touch: Rc<Cell<bool>>,
    node: NodeId,
    internal: bool,
    config: RefCell<Arc<TopicConfig>>,
    /// From the metadata and not from this node's settings, since elections rely on it.
    write_caching: Cell<bool>,
    epoch: Cell<LeaderEpoch>,
    role: RefCell<Role>,
    rolling: Cell<Rolling>,
    /// When `flush.ms` runs out, if it is running.
    flush_due: Cell<Option<Instant>>,
    all_in_sync: Cell<bool>,
    gate: OnceCell<Box<gate::Gate>>,
    intake: Cell<Intake>,
    hearsay: RefCell<Option<Box<copying::Hearsay>>>,
}

impl<D: Disk> LogFacts for Log<D> {
    fn marks(&self) -> Marks {
        Marks { start: self.start(), watermark: self.watermark(), sync_through: self.sync_through() }
    }

    fn end(&self) -> Offset {
        Log::end(self)
    }

    fn end_of_epoch(&self, asked: LeaderEpoch) -> LogEnd {
        // What a replica cuts needlessly this way, compaction has removed anyhow.
        let (epoch, ends) = Log::end_of_epoch(self, asked);
        LogEnd { epoch, offset: *ends.start() }
    }
}

impl<D: Disk> Partition<D> {
    /// It has no role until its first `update`.
    fn new(
        store: Rc<Store<D>>,
        log: Rc<Log<D>>,
        among: &Replicas<D>,
        view: &View,
        topic: &metadata::Topic,
    ) -> Self {
        let config = view.config(topic);
        Self {
            log,
            store,
            feeds: among.feeds.clone(),
            in_touch: among.in_touch.clone(),
            node: view.node(),
            internal: topic.internal,
            rolling: rolling(&config).into(),
            config: config.into(),
            write_caching: false.into(),
            epoch: LeaderEpoch::NONE.into(),
            role: Role::Gone.into(),
            flush_due: None.into(),
            all_in_sync: false.into(),
            gate: OnceCell::new(),
            intake: Intake::Nobody.into(),
            hearsay: None.into(),
        }
    }

    fn update(&self, view: &View, topic: &metadata::Topic, state: &metadata::Partition, now: Instant) {
        let (config, policy) = (view.config(topic), view.image.policy(topic));
        let min_in_sync = policy.min_in_sync(state.replication_factor());
        self.write_caching.set(policy.write_caching);
        self.intake.set(view.image.mirrors().intake(topic.id));
        self.all_in_sync.set(state.isr.len() == state.replicas.len());
        if !Arc::ptr_eq(&self.config.borrow(), &config) {
            self.rolling.set(rolling(&config));
            self.config.replace(config);
        }
        let same_term = self.epoch.replace(state.leader_epoch) == state.leader_epoch;
        match &mut *self.role.borrow_mut() {
            role if state.leader != view.node() => {
                if !matches!(role, Role::Follower { .. }) {
                    self.log.set_ceiling(self.log.watermark());
                }
                *role = Role::Follower { leader: state.leader, in_sync: state.isr.contains(&view.node()) };
            }
            Role::Leader(leader) if same_term => leader.handle_state(state, min_in_sync, self.log.end(), now),
            role => {
                // Any batch may be one whose producer asked the last leader for a sync, and has yet to hear of it.
                if !policy.write_caching && self.log.records_since_sync() > 0 {
                    self.store.request_sync(&self.log);
                }
                *role = Role::Leader(Leader::new(state, min_in_sync, self.log.end(), now));
            }
        }
        self.review_watermark();
        self.call_followers();
        if !same_term {
            self.log.wake_watchers();
        }
    }

    fn retire(&self) {
        self.role.replace(Role::Gone);
        self.log.set_ceiling(self.log.watermark());
        self.log.wake_watchers();
        self.store.progress().notify();
    }

    fn with_leader<T>(&self, look: impl FnOnce(&mut Leader) -> T) -> Option<T> {
        match &mut *self.role.borrow_mut() {
            Role::Leader(leader) => Some(look(leader)),
            _ => None,
        }
    }

    /// The epoch in which this node leads, if it does.
    pub fn term(&self) -> Option<LeaderEpoch> {
        self.with_leader(|_| self.epoch.get())
    }

    /// Whether this node leads, and its watermark covers all that earlier leaders committed.
    pub fn is_established(&self) -> bool {
        self.with_leader(|leader| leader.is_established(self.log.watermark())) == Some(true)
    }

    /// The end of what consumers may read.
    pub fn high_watermark(&self) -> Offset {
        self.log.watermark()
    }

    /// The end of what a consumer with this isolation may read.
    pub fn readable_end(&self, isolation: Isolation) -> Offset {
        if isolation == Isolation::ReadCommitted { self.log.stable() } else { self.high_watermark() }
    }

    pub fn log_end(&self) -> LogEnd {
        let epoch = self.log.last_epoch().filter(|_| self.log.start() < self.log.end());
        LogEnd { epoch: epoch.unwrap_or(LeaderEpoch::NONE), offset: self.log.end() }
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
}

fn rolling(config: &TopicConfig) -> Rolling {
    let jitter = config.segment_jitter.min(config.segment_age).mul_f64(fastrand::f64());
    Rolling {
        bytes: config.segment_bytes.try_into().unwrap_or(u32::MAX),
        age: config.segment_age.saturating_sub(jitter),
    }
}
