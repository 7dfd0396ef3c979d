//! The metadata log as a Raft quorum of one, on the control thread.
//!
//! Commands queue for the [`Controller`](crate::controller::Controller). All that are waiting are decided
//! together and committed as one entry. Each is answered only after that entry is synced, and the image with
//! its effect is published. A failed write stops the quorum for good.

mod control;
mod file;
mod handle;
mod log;
mod machine;
mod network;
mod stored;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, thread};

pub use handle::QuorumHandle;
use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, oneshot, watch};

use crate::config::Settings;
use crate::controller::Registration;
use crate::metadata::Record;
use crate::types::{ClusterId, DirectoryId, Failure, NodeId};

const DIRECTORY: &str = "metadata";

openraft::declare_raft_types!(Types: D = Batch, R = (), NodeId = Voter, Node = openraft::EmptyNode);

/// A Raft id. It holds the directory, because a node that lost its disk has also forgotten its vote.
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

/// The records of one Raft entry, which take effect together.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Batch(Arc<[Record]>);

impl fmt::Display for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} records", self.0.len())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Identity {
    pub cluster: ClusterId,
    pub node: NodeId,
    pub directory: DirectoryId,
}

/// The running control thread. Dropping it stops it.
#[derive(Debug)]
pub struct Quorum {
    handle: QuorumHandle,
    running: Option<(oneshot::Sender<()>, thread::JoinHandle<()>)>,
}

impl Quorum {
    /// Whether `data_dir` holds a metadata log. Without one, `start` founds an empty cluster, in which any
    /// partition's data is a stray: ask first.
    pub fn exists(data_dir: &Path) -> bool {
        data_dir.join(DIRECTORY).join(log::FILE).exists()
    }

    /// Opens or founds the metadata in `data_dir`, which the caller has locked. Blocks until the published
    /// image holds this start's registration.
    pub fn start(
        data_dir: &Path,
        identity: Identity,
        registration: Registration,
        settings: Settings,
    ) -> Result<Self, Failure> {
        let (commands, queue) = mpsc::channel(control::MAX_COMMANDS);
        let (publisher, images) = watch::channel(Arc::default());
        let (failure_sender, failure) = watch::channel(None);
        let disk = Disk { directory: data_dir.join(DIRECTORY), failure: failure_sender };
        let (stop, stopped) = oneshot::channel();
        let (ready, started) = std::sync::mpsc::channel();
        let control = control::Control { disk, identity, settings, publisher };
        let thread = thread::Builder::new()
            .name("control".into())
            .spawn(move || control.run(registration, ready, queue, stopped))
            .map_err(|error| Failure::new(format!("cannot start the control thread: {error}")))?;
        let quorum =
            Self { handle: QuorumHandle { commands, images, failure }, running: Some((stop, thread)) };
        match started.recv() {
            Ok(()) => Ok(quorum),
            Err(_) => Err(quorum.stop().err().unwrap_or_else(|| Failure::new("the control thread has died"))),
        }
    }

    pub fn handle(&self) -> &QuorumHandle {
        &self.handle
    }

    /// Finishes the entry that is being written and ends the thread. Returns the failure, if there was one.
    pub fn stop(self) -> Result<(), Failure> {
        let failure = self.handle.failure.clone();
        drop(self);
        failure.borrow().clone().map_or(Ok(()), Err)
    }
}

impl Drop for Quorum {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            // A panic has printed itself.
            let _ = thread.join();
        }
    }
}

/// The metadata directory, and the first failure to use it.
#[derive(Clone)]
struct Disk {
    directory: PathBuf,
    failure: watch::Sender<Option<Failure>>,
}

impl Disk {
    /// Runs `work` off the control thread, unless anything has failed: the kernel may drop dirty pages after
    /// a failed sync, and a second one would report success for them.
    async fn write<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T, Failure> + Send + 'static,
    ) -> std::io::Result<T> {
        let earlier = self.failure.borrow().clone();
        let outcome = match earlier {
            Some(failure) => Err(failure),
            None => tokio::task::spawn_blocking(work).await?,
        };
        outcome.inspect_err(|failure| self.fail(failure.clone())).map_err(std::io::Error::other)
    }

    fn fail(&self, failure: Failure) {
        self.failure.send_modify(|first| {
            first.get_or_insert(failure);
        });
    }
}
