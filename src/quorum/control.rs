//! The control thread's life: open the files, take the lead, register, then commit commands until told to stop.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::sync::Arc;

use openraft::{Config, Membership, Raft, SnapshotPolicy};
use tokio::sync::{mpsc, oneshot, watch};

use super::log::LogStore;
use super::machine::Machine;
use super::network::NoPeers;
use super::{Batch, Disk, Identity, Types, Voter, file};
use crate::config::Settings;
use crate::controller::{Controller, Registration};
use crate::metadata::Image;
use crate::types::Failure;

/// The most commands that wait, and so the most that share an entry.
pub const MAX_COMMANDS: usize = 1024;

/// Decides a request, and returns the act of answering it.
pub type Command = Box<dyn FnOnce(&mut Controller) -> Box<dyn FnOnce() + Send> + Send>;

type MetadataRaft = Raft<Types, Machine>;

pub struct Control {
    pub disk: Disk,
    pub identity: Identity,
    pub settings: Settings,
    pub publisher: watch::Sender<Arc<Image>>,
}

impl Control {
    pub fn run(
        self,
        registration: Registration,
        ready: std::sync::mpsc::Sender<()>,
        queue: mpsc::Receiver<Command>,
        stop: oneshot::Receiver<()>,
    ) {
        let life = async {
            let raft = self.open().await?;
            self.lead(&raft).await?;
            self.register(&raft, registration).await?;
            let _ = ready.send(());
            self.serve(&raft, queue, stop).await?;
            raft.shutdown().await.map_err(|error| self.stopped_by(error))
        };
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_time().thread_name("control-io").build();
        let outcome =
            runtime.map_err(|error| self.stopped_by(error)).and_then(|runtime| runtime.block_on(life));
        if let Err(failure) = outcome {
            self.disk.fail(failure);
        }
    }

    async fn open(&self) -> Result<MetadataRaft, Failure> {
        file::prepare_directory(&self.disk.directory)?;
        let machine = Machine::open(self.disk.clone(), self.publisher.clone())?;
        let log = LogStore::open(self.disk.clone(), machine.snapshot_index())?;
        let config = Config {
            enable_pre_vote: Some(true),
            // A lone voter has nobody to send heartbeats to or lose the lead to, so it runs no timers.
            enable_tick: false,
            enable_elect: false,
            enable_leader_restore: Some(false),
            // The state machine is asked after each entry, and knows when a snapshot is worth its cost.
            snapshot_policy: SnapshotPolicy::LogsSinceLast(1),
            max_in_snapshot_log_to_keep: 0,
            ..Config::default()
        };
        let config = config.validate().map_err(|error| self.stopped_by(error))?;
        Raft::new(self.voter(), Arc::new(config), NoPeers, log, machine)
            .await
            .map_err(|error| self.stopped_by(error))
    }

    /// Wins an election at once, and waits until the whole log is applied.
    async fn lead(&self, raft: &MetadataRaft) -> Result<(), Failure> {
        let me = self.voter();
        let voters =
            raft.with_raft_state(|state| Vec::from_iter(state.membership_state.effective().voter_ids()));
        match &voters.await.map_err(|error| self.stopped_by(error))?[..] {
            [] => {
                let alone = Membership::new_with_defaults(vec![BTreeSet::from([me])], []);
                raft.initialize(alone).await.map_err(|error| self.stopped_by(error))?;
            }
            [voter] if *voter == me => {
                raft.trigger().elect(false).await.map_err(|error| self.stopped_by(error))?
            }
            voters => {
                let voters = Vec::from_iter(voters.iter().map(Voter::to_string)).join(" and ");
                return Err(self.foreign(format!("it was written by {voters}, and this is {me}")));
            }
        }
        let waiting = raft.wait(None);
        let caught_up = waiting.metrics(
            |now| {
                now.state.is_leader()
                    && now.last_applied.is_some_and(|id| id.leader_id.term == now.current_term)
            },
            "leading with the whole log applied",
        );
        caught_up.await.map(drop).map_err(|error| self.stopped_by(error))
    }

    async fn register(&self, raft: &MetadataRaft, registration: Registration) -> Result<(), Failure> {
        let Identity { cluster, node, .. } = self.identity;
        let mut controller = self.controller();
        controller
            .found_cluster(cluster, fastrand::u32(..))
            .and_then(|()| controller.register_broker(node, registration))
            .map_err(|refusal| self.foreign(refusal))?;
        self.commit(raft, controller).await
    }

    /// One entry is in flight at a time, so each round decides on an image that holds all earlier ones.
    async fn serve(
        &self,
        raft: &MetadataRaft,
        mut queue: mpsc::Receiver<Command>,
        mut stop: oneshot::Receiver<()>,
    ) -> Result<(), Failure> {
        let mut failure = self.disk.failure.subscribe();
        let mut commands = Vec::new();
        loop {
            tokio::select! {
                biased;
                _ = &mut stop => return Ok(()),
                _ = failure.wait_for(Option::is_some) => return Ok(()),
                1.. = queue.recv_many(&mut commands, MAX_COMMANDS) => {}
            }
            let mut controller = self.controller();
            let answers = Vec::from_iter(commands.drain(..).map(|command| command(&mut controller)));
            self.commit(raft, controller).await?;
            answers.into_iter().for_each(|answer| answer());
        }
    }

    async fn commit(&self, raft: &MetadataRaft, controller: Controller) -> Result<(), Failure> {
        let records = controller.into_records();
        if !records.is_empty() {
            raft.client_write(Batch(records.into())).await.map_err(|error| self.stopped_by(error))?;
        }
        Ok(())
    }

    fn controller(&self) -> Controller {
        let image = Image::clone(&self.publisher.borrow());
        Controller::new(image, &self.settings)
    }

    fn voter(&self) -> Voter {
        Voter { node: self.identity.node, directory: self.identity.directory }
    }

    fn stopped_by(&self, error: impl Display) -> Failure {
        Failure::new(format!("the metadata quorum in {:?} has stopped: {error}", self.disk.directory))
    }

    fn foreign(&self, problem: impl Display) -> Failure {
        Failure::new(format!("cannot use {:?}: {problem}", self.disk.directory))
            .help("put back the metadata that belongs to this data directory")
    }
}
