//! How other threads reach the controller and other nodes. The futures here work on any executor.

use std::fs::{self, Permissions};
use std::io;
use std::ops::Range;
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;

use tokio::sync::{mpsc, watch};
use tokio::time::timeout;

use super::command::*;
use super::control::Control;
use super::errands::ELECTION_TIME;
use super::messages::{Description, Done, Errand};
use crate::controller::*;
use crate::metadata::{Acl, Image, Topic};
use crate::peer::{Greeted, Purpose, Stream};
use crate::types::{BrokerEpoch, DirectoryId, ErrorCode, NodeId, Refusal};

/// Each command returns once its effect is committed and in this node's published image. Dropping its future does
/// not take it back. `RequestTimedOut` leaves open whether it took effect.
#[derive(Clone)]
pub struct QuorumHandle {
    pub(super) control: Arc<Control>,
    pub(super) spawner: tokio::runtime::Handle,
}

impl QuorumHandle {
    /// The newest image.
    pub fn image(&self) -> Arc<Image> {
        self.control.image()
    }

    /// The newest image and those that follow. A slow reader skips some.
    pub fn images(&self) -> watch::Receiver<Arc<Image>> {
        self.control.images.clone()
    }

    /// Of this run.
    pub fn broker_epoch(&self) -> BrokerEpoch {
        self.control.own.borrow().epoch.unwrap_or(BrokerEpoch::NONE)
    }

    pub fn controller(&self) -> Option<NodeId> {
        *self.control.controller.borrow()
    }

    pub fn controllers(&self) -> watch::Receiver<Option<NodeId>> {
        self.control.controller.subscribe()
    }

    /// False after about 5 s without word from a controller that has a majority. Always true on a lone node.
    pub fn in_touch(&self) -> watch::Receiver<bool> {
        self.control.in_touch.subscribe()
    }

    /// Whether the image holds all that had been committed a second ago.
    pub fn is_current(&self) -> bool {
        self.control.is_current()
    }

    /// Dials a registered node and shakes hands.
    pub async fn connect(&self, node: NodeId, purpose: Purpose) -> io::Result<Stream> {
        let connected = self.run(async move |control| control.dial(node, purpose).await?.1.into_stream());
        connected.await.ok_or_else(|| io::Error::other(stopping()))?
    }

    /// The replication streams that other nodes dial. Only the first call gets them.
    pub fn take_streams(&self) -> Option<mpsc::Receiver<Stream>> {
        self.control.unclaimed_streams.lock().ok()?.take()
    }

    /// Dials a registered node, to ask for its figures. The connection works on any tokio runtime.
    pub async fn inquire(&self, node: NodeId) -> io::Result<Greeted> {
        let dialled = self.run(async move |control| control.dial(node, Purpose::Figures).await).await;
        Ok(dialled.ok_or_else(|| io::Error::other(stopping()))??.1)
    }

    /// The connections on which other nodes ask for this one's. Only the first call gets them.
    pub fn take_inquirers(&self) -> Option<mpsc::Receiver<Greeted>> {
        self.control.unclaimed_inquirers.lock().ok()?.take()
    }

    /// Best effort: it waits out an election, and ends within a few seconds.
    pub async fn tell(&self, news: Vec<ReplicaNews>) {
        let tell = Tell { node: self.control.me.node, epoch: self.broker_epoch(), news };
        self.run(async |control| drop(timeout(ELECTION_TIME, control.ask(tell)).await)).await;
    }

    pub async fn change_access(
        &self,
        requests: Vec<AccessRequest>,
        validate_only: bool,
    ) -> Outcomes<Vec<Acl>> {
        self.each(requests.len(), ChangeAccess { requests, validate_only }).await
    }

    pub async fn change_mirror(&self, name: &str, requests: Vec<MirrorRequest>) -> Outcomes<()> {
        self.each(requests.len(), ChangeMirror { name: name.to_owned(), requests }).await
    }

    /// Refuses unless every node answers, and can read the records of mirrors.
    pub async fn require_mirrors_everywhere(&self) -> Result<(), Refusal> {
        self.run(async |control| control.require_mirrors_everywhere().await).await.ok_or_else(stopping)?
    }

    /// Shuts other users out of this node's metadata, for when that holds credentials.
    pub fn keep_files_private(&self) {
        let folder = &self.control.disk.directory;
        if let Err(error) = fs::set_permissions(folder, Permissions::from_mode(0o700)) {
            tracing::warn!("{folder:?} holds a mirror's credentials, and cannot be made private: {error}");
        }
    }

    pub async fn allocate_producer_ids(&self) -> Result<Range<i64>, Refusal> {
        self.ask(AllocateProducerIds {}).await
    }

    pub async fn create_topics(&self, topics: Vec<NewTopic>, validate_only: bool) -> Outcomes<Arc<Topic>> {
        self.each(topics.len(), CreateTopics { topics, validate_only }).await
    }

    pub async fn delete_topics(&self, topics: Vec<TopicRef>) -> Outcomes<Arc<Topic>> {
        self.each(topics.len(), DeleteTopics { topics }).await
    }

    pub async fn create_partitions(&self, topics: Vec<NewPartitions>, validate_only: bool) -> Outcomes<()> {
        self.each(topics.len(), CreatePartitions { topics, validate_only }).await
    }

    pub async fn alter_configs(&self, alterations: Vec<Alteration>, validate_only: bool) -> Outcomes<()> {
        self.each(alterations.len(), AlterConfigs { alterations, validate_only }).await
    }

    pub async fn reassign(&self, moves: Vec<Move>, may_change_factor: bool) -> Outcomes<()> {
        self.each(moves.len(), Reassign { moves, may_change_factor }).await
    }

    pub async fn elect_leaders(&self, election: Election, partitions: Vec<PartitionRef>) -> Outcomes<()> {
        self.each(partitions.len(), ElectLeaders { election, partitions }).await
    }

    /// The node then leaves the quorum and, if it still runs, stops.
    pub async fn unregister_broker(&self, node: NodeId) -> Result<(), Refusal> {
        self.ask(UnregisterBroker { node }).await?
    }

    /// Gives a running node a vote, or takes a voter's. With no `directory`, any will do.
    pub async fn set_vote(
        &self,
        node: NodeId,
        directory: Option<DirectoryId>,
        votes: bool,
    ) -> Result<(), Refusal> {
        self.send(Errand::SetVote { node, directory, votes }).await.map(drop)
    }

    /// The quorum as the controller sees it.
    pub async fn describe(&self) -> Result<Description, Refusal> {
        match self.send(Errand::Describe).await? {
            Done::Described(description) => Ok(description),
            _ => Err(ErrorCode::UnknownServerError.into()),
        }
    }

    /// A command with an outcome for each of `count` items.
    async fn each<T: Send + 'static>(
        &self,
        count: usize,
        command: impl Ask<Reply = Outcomes<T>> + Send + 'static,
    ) -> Outcomes<T> {
        self.ask(command).await.unwrap_or_else(|refusal| (0..count).map(|_| Err(refusal.clone())).collect())
    }

    async fn ask<C: Ask<Reply: Send> + Send + 'static>(&self, command: C) -> Result<C::Reply, Refusal> {
        self.run(async |control| control.ask(command).await).await.ok_or_else(stopping)?
    }

    async fn send(&self, errand: Errand) -> Result<Done, Refusal> {
        self.run(async |control| control.send(errand).await).await.ok_or_else(stopping)?
    }

    /// Does `work` on the control thread, unless that has ended.
    pub(super) async fn run<Work>(&self, work: impl FnOnce(Arc<Control>) -> Work) -> Option<Work::Output>
    where
        Work: Future<Output: Send> + Send + 'static,
    {
        self.spawner.spawn(work(self.control.clone())).await.ok()
    }
}

pub(super) fn stopping() -> Refusal {
    Refusal::new(ErrorCode::RequestTimedOut, "the node is stopping")
}
