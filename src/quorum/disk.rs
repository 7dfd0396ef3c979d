//! The metadata directory, and why the quorum has ended.

use std::fmt::Display;
use std::io;
use std::path::PathBuf;

use tokio::sync::watch;

use super::file::RESERVE_BYTES;
use crate::types::Failure;

#[derive(Clone, Debug)]
pub enum End {
    Failed(Failure),
    /// The cluster no longer counts this node as a member.
    Dropped,
}

impl End {
    pub fn into_result(self) -> Result<(), Failure> {
        match self {
            Self::Failed(failure) => Err(failure),
            Self::Dropped => Ok(()),
        }
    }
}

#[derive(Clone)]
pub struct Disk {
    pub directory: PathBuf,
    end: watch::Sender<Option<End>>,
}

impl Disk {
    pub fn new(directory: PathBuf) -> Self {
        Self { directory, end: watch::Sender::new(None) }
    }

    /// Runs `work` off the control thread, unless anything has failed: the kernel may drop dirty pages after
    /// a failed sync, and a second one would report success for them.
    pub async fn write<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T, Failure> + Send + 'static,
    ) -> io::Result<T> {
        let outcome = match self.end() {
            Some(End::Failed(failure)) => Err(failure),
            _ => tokio::task::spawn_blocking(work).await?,
        };
        outcome.inspect_err(|failure| self.end_with(End::Failed(failure.clone()))).map_err(io::Error::other)
    }

    /// No snapshot begins on a full disk, because it would hold up the work behind it until there is room.
    pub fn has_room_for_snapshot(&self, bytes: u64) -> bool {
        rustix::fs::statvfs(&self.directory)
            .is_ok_and(|disk| disk.f_bavail.saturating_mul(disk.f_frsize) > 2 * bytes + 4 * RESERVE_BYTES)
    }

    /// The first failure stands.
    pub fn end_with(&self, end: End) {
        if !matches!(self.end(), Some(End::Failed(_))) {
            self.end.send_replace(Some(end));
        }
    }

    pub fn end(&self) -> Option<End> {
        self.end.borrow().clone()
    }

    pub async fn ended(&self) -> End {
        drop(self.end.subscribe().wait_for(Option::is_some).await);
        self.end().expect("an end is never taken back")
    }

    pub fn stopped_by(&self, error: impl Display) -> Failure {
        Failure::new(format!("the metadata quorum in {:?} has stopped: {error}", self.directory))
    }

    pub fn foreign(&self, problem: impl Display) -> Failure {
        Failure::new(format!("cannot use {:?}: {problem}", self.directory))
            .help("put back the metadata that belongs to this data directory")
    }
}
