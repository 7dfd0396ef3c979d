//! The state that the control thread's tasks share, and the task that keeps it up to date.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use openraft::async_runtime::WatchReceiver;
use openraft::type_config::alias::StoredMembershipOf;
use openraft::{Config, Raft, RaftMetrics, SnapshotPolicy};
use tokio::sync::{mpsc, watch};
use tokio::time::sleep;
use uuid::Uuid;

use super::answer::{Arrival, Callers};
use super::disk::{Disk, End};
use super::election::Campaign;
use super::log::LogStore;
use super::machine::Machine;
use super::messages::{Letter, Report, Request, Role, Status};
use super::network::Network;
use super::rounds::{MAX_COMMANDS, Queued};
use super::sight::{BEAT, Sight, Sights, is_majority};
use super::stored::{Ballot, EntryId};
use super::{Identity, Types, Voter, file};
use crate::config::{Address, PeerListener, Settings, Voters, acls_need_secret};
use crate::metadata::Image;
use crate::peer::{Greeted, Hello, Listener, Secret, Stream};
use crate::types::{BrokerEpoch, ClusterId, Failure, NodeId};

const OUT_OF_TOUCH_AFTER: Duration = Duration::from_secs(5);

/// How many replication streams may wait for the shards.
const MAX_STREAMS: usize = 4096;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    /// It looks at its peers before it changes anything.
    #[default]
    Looking,
    Joining,
    Member,
    /// It hands over its partitions.
    Stopping,
    /// It hands over the quorum's lead.
    Leaving,
}

#[derive(Clone, Copy, Default)]
pub struct Own {
    pub phase: Phase,
    pub epoch: Option<BrokerEpoch>,
}

pub struct Control {
    pub(super) me: Voter,
    pub run: Uuid,
    pub address: Option<Address>,
    pub secret: Secret,
    pub settings: Settings,
    /// Set by founding, or by the first Raft message. The log stores it with its first frame.
    pub cluster: Arc<OnceLock<ClusterId>>,
    pub disk: Disk,
    pub log: LogStore,
    pub(super) raft: Raft<Types, Machine>,
    pub images: watch::Receiver<Arc<Image>>,
    pub own: watch::Sender<Own>,
    pub sights: watch::Sender<Sights>,
    /// A change of it is worth a beat at once.
    pub stance: watch::Sender<(Role, Ballot)>,
    pub controller: watch::Sender<Option<NodeId>>,
    pub in_touch: watch::Sender<bool>,
    pub commands: mpsc::Sender<Queued>,
    /// Held for each round of commands, and for each change of the membership.
    pub round: tokio::sync::Mutex<()>,
    pub reseating: tokio::sync::Mutex<()>,
    pub arrival: Mutex<Arrival>,
    pub callers: Mutex<Callers>,
    pub streams: mpsc::Sender<Stream>,
    pub unclaimed_streams: Mutex<Option<mpsc::Receiver<Stream>>>,
    pub inquirers: mpsc::Sender<Greeted>,
    pub unclaimed_inquirers: Mutex<Option<mpsc::Receiver<Greeted>>>,
    /// Fires after each change of Raft, the image, `own` or `sights`, and once a beat while there are peers.
    pub looked: watch::Sender<()>,
    last_word: watch::Sender<Instant>,
    reports: AtomicU64,
}

impl Control {
    pub async fn open(disk: Disk, identity: Identity, settings: Settings) -> Result<Arc<Self>, Failure> {
        let Identity { cluster, node, directory, secret, listener } = identity;
        let (me, cluster) =
            (Voter { node, directory }, Arc::new(cluster.map_or_else(OnceLock::new, Into::into)));
        file::prepare_directory(&disk.directory)?;
        let (publisher, images) = watch::channel(Arc::default());
        let machine = Machine::open(disk.clone(), publisher)?;
        let log = LogStore::open(disk.clone(), machine.snapshot_index(), me, cluster.clone())?;
        let config = raft_config().validate().map_err(|error| disk.stopped_by(error))?;
        let sights = watch::Sender::new(Sights::default());
        let network = Network { sights: sights.subscribe(), cluster: cluster.clone() };
        let raft = Raft::new(me, Arc::new(config), network, log.clone(), machine).await;
        let raft = raft.map_err(|error| disk.stopped_by(error))?;
        let stored =
            raft.with_raft_state(|state| state.membership_state.effective().membership().clone()).await;
        let stored = stored.map_err(|error| disk.stopped_by(error))?;
        if settings.broker().cluster.must_be_alone && stored.nodes().count() > 1 {
            return Err(acls_need_secret());
        }
        let last_address = stored.get_node(&me).and_then(|seat| seat.address.clone());
        let listener = match (listener, last_address.filter(|_| stored.nodes().count() > 1)) {
            (None, Some(bind)) => {
                Some(Listener::bind(&PeerListener { advertised: bind.clone(), bind }, &secret)?)
            }
            (listener, _) => listener,
        };
        let ((commands, queue), (streams, unclaimed)) =
            (mpsc::channel(MAX_COMMANDS), mpsc::channel(MAX_STREAMS));
        let (inquirers, unclaimed_inquirers) = mpsc::channel(MAX_STREAMS);
        let control = Arc::new(Self {
            me,
            run: Uuid::new_v4(),
            address: listener.as_ref().map(|listener| listener.address.clone()),
            secret,
            settings,
            cluster,
            disk,
            log,
            raft,
            images,
            own: watch::Sender::default(),
            sights,
            stance: watch::Sender::new((Role::Adrift, Ballot { term: 0, leader: me })),
            controller: watch::Sender::new(None),
            in_touch: watch::Sender::new(true),
            commands,
            round: Default::default(),
            reseating: Default::default(),
            arrival: Mutex::default(),
            callers: Mutex::default(),
            streams,
            unclaimed_streams: Mutex::new(Some(unclaimed)),
            inquirers,
            unclaimed_inquirers: Mutex::new(Some(unclaimed_inquirers)),
            looked: watch::Sender::new(()),
            last_word: watch::Sender::new(Instant::now()),
            reports: AtomicU64::new(0),
        });
        tokio::spawn(control.clone().watch());
        tokio::spawn(control.clone().commit_rounds(queue));
        tokio::spawn(control.clone().tend_members());
        if let Some(listener) = listener {
            tokio::spawn(control.clone().listen(listener));
        }
        Ok(control)
    }

    async fn watch(self: Arc<Self>) {
        let (mut metrics, mut images) = (self.raft.metrics(), self.images.clone());
        let (mut sights, mut own) = (self.sights.subscribe(), self.own.subscribe());
        let (mut links, mut campaign) = (BTreeMap::new(), Campaign::new());
        while self.metrics(|now| now.running_state.is_ok()) {
            self.keep_links(&mut links);
            // Setting it wakes Raft, which wakes this loop.
            if self.raft.runtime_config().is_tick_enabled() == links.is_empty() {
                self.raft.runtime_config().tick(!links.is_empty());
            }
            let status = self.status();
            self.publish(&status);
            self.end_if_superseded();
            self.campaign(&mut campaign, &status).await;
            self.looked.send_replace(());
            tokio::select! {
                changed = metrics.changed() => if changed.is_err() { break },
                Ok(()) = images.changed() => {}
                _ = sights.changed() => {}
                _ = own.changed() => {}
                () = sleep(BEAT), if !links.is_empty() => {}
            }
        }
        let cause = self.metrics(|now| now.running_state.clone().err().map(|error| error.to_string()));
        self.disk.end_with(End::Failed(self.disk.stopped_by(cause.unwrap_or("Raft has ended".into()))));
    }

    fn publish(&self, status: &Status) {
        set(&self.stance, (status.role, status.ballot));
        let controller = match status.role {
            Role::Leads => Some(self.me.node),
            _ => status.controller.as_ref().map(|(voter, _)| voter.node),
        };
        if set(&self.controller, controller) && !self.is_alone() {
            match controller {
                Some(node) => tracing::info!("node {node} is the controller"),
                None => tracing::info!("there is no controller"),
            }
        }
        if status.role == Role::Leads {
            self.note_word(Instant::now());
        }
        let in_touch = status.epoch.is_none() || self.last_word.borrow().elapsed() < OUT_OF_TOUCH_AFTER;
        if set(&self.in_touch, in_touch) && !in_touch {
            tracing::warn!("out of touch with the cluster: {}", self.absentees());
        }
    }

    /// A copy of this data directory may have been started. The controller would then ignore this run for ever.
    fn end_if_superseded(&self) {
        let newest = self.images.borrow().broker(self.me.node).map(|broker| broker.epoch);
        if self.own.borrow().epoch.is_some_and(|own| Some(own) < newest) {
            let failure =
                Failure::new(format!("node {} has been registered again since it started", self.me.node));
            self.disk
                .end_with(End::Failed(failure.help("start it again, unless another process has its id")));
        }
    }

    /// A controller with a majority was there at this time.
    pub fn note_word(&self, time: Instant) {
        self.last_word.send_modify(|last| *last = time.max(*last));
    }

    /// A committed entry is in the logs of most voters. Their images would not do: a start leaves one behind its log.
    pub fn is_current(&self) -> bool {
        let applied: Option<EntryId> = self.metrics(|now| now.last_applied.map(Into::into));
        let (membership, own_last) = (self.membership(), self.log.last().map(Into::into));
        let has_nothing_newer = |voter| match voter == self.me {
            true => own_last <= applied,
            false => (self.sights.borrow().of(voter).and_then(Sight::recent_status))
                .is_some_and(|it| it.last_entry <= applied),
        };
        self.is_alone() || is_majority(membership.membership(), has_nothing_newer)
    }

    /// Waits until `found` gives something.
    pub async fn until<T>(&self, mut found: impl FnMut() -> Option<T>) -> T {
        let mut looked = self.looked.subscribe();
        loop {
            if let Some(found) = found() {
                return found;
            }
            drop(looked.changed().await);
        }
    }

    pub async fn until_true(&self, mut holds: impl FnMut() -> bool) {
        self.until(|| holds().then_some(())).await;
    }

    pub(super) fn metrics<T>(&self, read: impl FnOnce(&RaftMetrics<Types>) -> T) -> T {
        read(&self.raft.metrics().borrow_watched())
    }

    /// The newest in the log, which is the one that counts even before it is committed.
    pub(super) fn membership(&self) -> Arc<StoredMembershipOf<Types>> {
        self.metrics(|now| now.membership_config.clone())
    }

    pub fn is_alone(&self) -> bool {
        self.membership().nodes().map(|(voter, _)| *voter).eq([self.me])
    }

    pub fn ballot(&self) -> Ballot {
        self.metrics(|now| now.vote.leader_id.into())
    }

    pub fn image(&self) -> Arc<Image> {
        self.images.borrow().clone()
    }

    pub fn phase(&self) -> Phase {
        self.own.borrow().phase
    }

    pub fn enter(&self, phase: Phase) {
        self.own.send_modify(|own| own.phase = phase);
    }

    /// The voters in `--peers`.
    pub fn listed(&self) -> &Voters {
        &self.settings.broker().cluster.voters
    }

    pub fn hello(&self) -> Hello {
        let (Voter { node, directory }, epoch) = (self.me, self.own.borrow().epoch);
        let (cluster, address) = (self.cluster.get().copied(), self.address.clone());
        Hello { cluster, node, directory, run: self.run, epoch, address }
    }

    pub fn letter(&self, request: Request) -> Letter {
        (self.cluster.get().copied(), request)
    }

    pub fn report(&self) -> Report {
        Report(self.reports.fetch_add(1, Ordering::Relaxed), self.status())
    }
}

/// Returns whether the value is new.
fn set<T: PartialEq>(sender: &watch::Sender<T>, value: T) -> bool {
    sender.send_if_modified(|old| std::mem::replace(old, value) != *old)
}

fn raft_config() -> Config {
    Config {
        // Raft's heartbeats only renew the leader's right to propose. They run while there are peers.
        enable_tick: false,
        heartbeat_interval: 500,
        // The longer one is how long that right lasts, and so how slow the followers' syncs may be.
        election_timeout_min: 9_000,
        election_timeout_max: 10_000,
        enable_elect: false,
        enable_leader_restore: Some(false),
        enable_pre_vote: Some(true),
        // The network waits for a lost link, so a retry need not.
        backoff: Some("20ms".into()),
        // A node that is restored from a backup has a shorter log than it once acknowledged. Without this,
        // Raft would panic on the leader. It makes no such restore safe, and a new disk does not need it.
        allow_log_reversion: Some(true),
        install_snapshot_timeout: 600_000,
        // The state machine is asked after each entry, and knows when a snapshot is worth its cost.
        snapshot_policy: SnapshotPolicy::LogsSinceLast(1),
        max_in_snapshot_log_to_keep: 0,
        ..Config::default()
    }
}
