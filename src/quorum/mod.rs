//! The metadata log as a Raft quorum, on the control thread.
//!
//! Every node holds the whole log: voters elect a leader, which is the controller, and plain brokers are learners.
//! A lone node is a quorum of one, and runs no timers. Commands from any node queue for the
//! [`Controller`](crate::controller::Controller). Each is answered only after its entry is committed, and the
//! image with its effect is published on the node that asked. A failed write stops the quorum for good.
//!
//! Raft's own timers start no election. Nodes watch each other (`links`), and act on what they see: `election`
//! replaces a lost controller, and `duties` fences a lost broker.

mod answer;
mod command;
mod control;
mod disk;
mod duties;
mod election;
mod errands;
mod file;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod handle;
mod inspect;
mod links;
mod log;
mod machine;
mod members;
mod messages;
mod network;
mod releases;
mod rounds;
mod sight;
mod start;
mod stop;
mod stored;
#[cfg(test)]
mod tests;

use std::path::Path;
use std::sync::Arc;
use std::{fmt, thread};

use control::Control;
use disk::{Disk, End};
pub use handle::QuorumHandle;
pub use inspect::{StoredMetadata, inspect};
pub use messages::{Description, Member};
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use crate::config::{Address, Settings};
use crate::controller::{Registration, ReplicaNews};
use crate::metadata::Record;
use crate::peer::{Listener, Secret};
use crate::types::{ClusterId, DirectoryId, Failure, NodeId};

const DIRECTORY: &str = "metadata";

openraft::declare_raft_types!(Types: D = Batch, R = (), NodeId = Voter, Node = Seat);

type Membership = openraft::Membership<Voter, Seat>;

/// A Raft id, of a learner too. It holds the directory, because a node that lost its disk has also forgotten its vote.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
struct Voter {
    node: NodeId,
    directory: DirectoryId,
}

impl fmt::Display for Voter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "node {} with directory {}", self.node, self.directory)
    }
}

/// What the membership holds about a node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
struct Seat {
    address: Option<Address>,
    /// It is a learner that gets a vote once it has caught up.
    aspires: bool,
}

/// The records of one Raft entry, which take effect together.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Batch(Arc<[Record]>);

impl fmt::Display for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} records", self.0.len())
    }
}

/// Who this node is, and how others reach it.
pub struct Identity {
    /// The cluster that its data directories belong to, if they have been in one.
    pub cluster: Option<ClusterId>,
    pub node: NodeId,
    pub directory: DirectoryId,
    pub secret: Secret,
    /// Without one, a member of a larger cluster listens where it last did.
    pub listener: Option<Listener>,
}

/// The running control thread. Dropping it stops it.
///
/// A start is `open`, `join` and `register`. The last two wait for other nodes for as long as it takes.
pub struct Quorum {
    handle: QuorumHandle,
    _thread: Thread,
}

struct Thread(Option<(oneshot::Sender<()>, thread::JoinHandle<()>)>);

impl Quorum {
    /// Whether `data_dir` holds a metadata log. Without one, a lone node founds an empty cluster, in which any
    /// partition's data is a stray: ask first.
    pub fn exists(data_dir: &Path) -> bool {
        data_dir.join(DIRECTORY).join(log::FILE).exists()
    }

    /// Opens the metadata in `data_dir`, which the caller has locked, and begins to talk to other nodes.
    pub async fn open(data_dir: &Path, identity: Identity, settings: Settings) -> Result<Self, Failure> {
        let unstartable = |error| Failure::new(format!("cannot start the control thread: {error}"));
        let mut builder = tokio::runtime::Builder::new_current_thread();
        let runtime = builder.enable_all().thread_name("control-io").build().map_err(unstartable)?;
        let (spawner, (stop, stopped)) = (runtime.handle().clone(), oneshot::channel::<()>());
        let thread =
            thread::Builder::new().name("control".into()).spawn(move || drop(runtime.block_on(stopped)));
        let thread = Thread(Some((stop, thread.map_err(unstartable)?)));
        let disk = Disk::new(data_dir.join(DIRECTORY));
        let control = spawner.spawn(Control::open(disk, identity, settings)).await.map_err(|_| died())??;
        Ok(Self { handle: QuorumHandle { control, spawner }, _thread: thread })
    }

    /// Founds the cluster or becomes a member of it, and catches up with its metadata.
    pub async fn join(&self) -> Result<ClusterId, Failure> {
        self.handle.run(async |control| control.join().await).await.ok_or_else(died)?
    }

    /// Returns once the published image holds this run. The controller hears of `losses` first.
    pub async fn register(
        &self,
        registration: Registration,
        losses: Vec<ReplicaNews>,
    ) -> Result<(), Failure> {
        self.handle
            .run(async |control| control.register(registration, losses).await)
            .await
            .ok_or_else(died)?
    }

    /// Gives this node's leaderships to others, as far as that can be done in a few seconds.
    pub async fn hand_over(&self) {
        self.handle.run(async |control| control.hand_over().await).await;
    }

    /// Waits until the node must stop: with no failure, because the cluster has dropped it.
    pub fn ended(&self) -> impl Future<Output = Result<(), Failure>> + use<> {
        let disk = self.handle.control.disk.clone();
        async move { disk.ended().await.into_result() }
    }

    pub fn listens_for_peers(&self) -> bool {
        self.handle.control.address.is_some()
    }

    pub fn handle(&self) -> &QuorumHandle {
        &self.handle
    }

    /// Finishes the write that has begun and ends the thread. Returns the failure, if there was one.
    pub fn stop(self) -> Result<(), Failure> {
        let disk = self.handle.control.disk.clone();
        drop(self);
        disk.end().map_or(Ok(()), End::into_result)
    }
}

impl Drop for Thread {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            // A panic has printed itself.
            let _ = thread.join();
        }
    }
}

fn died() -> Failure {
    Failure::new("the control thread has died")
}
