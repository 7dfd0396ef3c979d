//! One core's share of the node: its partitions, its view of the metadata and its memory.
//!
//! Shards share no mutable state. Work for a partition travels to the shard that owns it, through `routing`.

mod appending;
mod coordinators;
mod couriers;
mod errands;
mod figures;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod maintenance;
mod metadata;
mod mirroring;
mod replicating;
mod routing;
mod throttle;
mod transacting;

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::Instant;

use coordinators::Coordinators;
use couriers::Couriers;
pub use figures::{Extent, ShardState, StoreState};
use futures_util::future::join5;
use futures_util::lock::Mutex;
pub use mirroring::{GroupCommits, Inquiry, Surveyed};
pub use routing::{Job, ShardGone};
pub use throttle::{Throttle, Throttles};
use tokio::sync::watch;
pub use transacting::Claim;

use crate::config::Settings;
use crate::metadata::Image;
use crate::partition::Replicas;
pub use crate::partition::View;
use crate::quorum::QuorumHandle;
use crate::runtime::{Budget, Condition, Intake, Loans, Mailbox};
use crate::storage::{HostDisk, Store};
use crate::types::{DirectoryId, ProducerId, Refusal};
use crate::wire::Scratch;

/// How many messages one shard may have outstanding with another.
const MESSAGES_PER_PEER: usize = 4096;

/// How many partitions the fetch sessions of one shard may hold.
const SESSION_PARTITIONS: usize = 500_000;

/// What all shards of a node have in common.
pub struct Commons {
    pub settings_at_start: Settings,
    pub quorum: QuorumHandle,
    /// The first holds the metadata.
    pub directories: Vec<Directory>,
    pub throttles: Throttles,
    /// With more files open than this, replies hold none.
    pub max_open_files: usize,
    /// How many connections of clients the descriptors allow.
    pub max_connections: usize,
    pub mailboxes: Vec<Mailbox<Job>>,
    /// For the mirror thread. A connection has one there at most.
    pub inquiries: Mailbox<Inquiry>,
    /// How many connections each shard has.
    pub connections: Vec<AtomicUsize>,
}

/// One of `log.dirs` that could be opened.
pub struct Directory {
    pub id: DirectoryId,
    pub path: PathBuf,
    /// The path as the setting has it.
    pub listed: PathBuf,
    pub disk: HostDisk,
}

/// The bytes that one shard may spend on connections.
#[derive(Clone, Copy)]
pub struct Memory {
    pub requests: usize,
    pub huge_requests: usize,
    pub replies: usize,
}

pub struct Budgets {
    pub requests: Rc<Intake>,
    /// For those of many megabytes, which would otherwise keep the usual ones waiting.
    pub huge_requests: Rc<Intake>,
    pub replies: Rc<Budget>,
    /// Records that this shard has copied for any shard's replies. They count from the copy on, since many fetches
    /// may be reading before the first is charged to `replies`.
    pub copies: Loans,
    /// Work that may decompress a huge batch, one piece at a time.
    pub heavy_work: Rc<Budget>,
    pub sessions: Rc<Budget>,
    pub session_partitions: Rc<Budget>,
    messages: Vec<Rc<Budget>>,
}

pub struct Shard {
    pub index: usize,
    pub commons: Arc<Commons>,
    pub replicas: Replicas,
    pub budgets: Budgets,
    scratch: RefCell<Scratch>,
    images: RefCell<watch::Receiver<Arc<Image>>>,
    view_changed: Condition,
    coordinators: Coordinators,
    couriers: Couriers,
    producer_ids: Mutex<Range<i64>>,
    stopping: Cell<bool>,
    stop: Condition,
}

impl Shard {
    /// The quorum must have applied this start's registration, since logs that its image lacks are deleted.
    /// There is a store for each of the directories.
    pub fn new(
        index: usize,
        commons: Arc<Commons>,
        stores: Vec<Rc<Store<HostDisk>>>,
        memory: Memory,
    ) -> Rc<Self> {
        let mut images = commons.quorum.images();
        let view = View::new(images.borrow_and_update().clone(), &commons.settings_at_start);
        let shards = commons.mailboxes.len();
        let budgets = Budgets {
            requests: Intake::new(memory.requests),
            huge_requests: Intake::new(memory.huge_requests),
            replies: Budget::new(memory.replies),
            copies: Loans::new(memory.replies),
            heavy_work: Budget::new(1),
            sessions: Budget::new(view.settings.broker().fetch_session_slots.div_ceil(shards)),
            session_partitions: Budget::new(SESSION_PARTITIONS),
            messages: (0..shards).map(|_| Budget::new(MESSAGES_PER_PEER)).collect(),
        };
        let stores = commons.directories.iter().map(|directory| directory.id).zip(stores).collect();
        Rc::new(Self {
            index,
            commons,
            replicas: Replicas::new((index, shards), stores, view, Instant::now()),
            budgets,
            scratch: RefCell::default(),
            images: images.into(),
            view_changed: Condition::default(),
            coordinators: Coordinators::default(),
            couriers: Couriers::default(),
            producer_ids: Mutex::new(0..0),
            stopping: Cell::new(false),
            stop: Condition::default(),
        })
    }

    /// Does the shard's own work, for ever.
    pub async fn run(self: Rc<Self>) {
        join5(
            self.receive_jobs(),
            self.follow_metadata(),
            self.replicate(),
            self.host_coordinators(),
            self.maintain(),
        )
        .await;
    }

    pub async fn new_producer_id(&self) -> Result<ProducerId, Refusal> {
        let mut ids = self.producer_ids.lock().await;
        loop {
            match ids.next() {
                Some(id) => return Ok(ProducerId(id)),
                None => *ids = self.commons.quorum.allocate_producer_ids().await?,
            }
        }
    }

    /// Takes a failed data directory's replicas offline, on every shard.
    pub fn lose_directory(&self, directory: DirectoryId) {
        for mailbox in &self.commons.mailboxes {
            mailbox.send(Box::new(move |shard| shard.replicas.lose_directory(directory)));
        }
    }

    /// Has connections finish the requests that they have begun, and take no more.
    pub fn begin_stop(&self) {
        self.stopping.set(true);
        self.stop.notify();
    }

    pub async fn stopping(&self) {
        self.stop.until(|| self.stopping.get()).await;
    }
}
