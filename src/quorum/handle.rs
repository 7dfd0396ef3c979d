//! How other threads reach the controller. The futures here work on any executor.

use std::ops::Range;
use std::sync::Arc;

use tokio::sync::{mpsc, oneshot, watch};

use super::control::Command;
use crate::controller::{
    Alteration, Controller, Election, Move, NewPartitions, NewTopic, Outcomes, PartitionRef, TopicRef,
};
use crate::metadata::{Image, Topic};
use crate::types::{ErrorCode, Failure, NodeId, Refusal, TopicId};

/// Each command returns once its effect is synced and in the published image. Dropping its future does not
/// take it back.
#[derive(Clone, Debug)]
pub struct QuorumHandle {
    pub(super) commands: mpsc::Sender<Command>,
    pub(super) images: watch::Receiver<Arc<Image>>,
    pub(super) failure: watch::Receiver<Option<Failure>>,
}

impl QuorumHandle {
    /// The newest image.
    pub fn image(&self) -> Arc<Image> {
        self.images.borrow().clone()
    }

    /// The newest image and those that follow. A slow reader skips some.
    pub fn images(&self) -> watch::Receiver<Arc<Image>> {
        self.images.clone()
    }

    /// Waits until the quorum fails, after which the node must stop. `None` means that it was stopped first.
    pub async fn failed(&self) -> Option<Failure> {
        self.failure.clone().wait_for(Option::is_some).await.ok()?.clone()
    }

    pub async fn create_topics(&self, topics: Vec<NewTopic>, validate_only: bool) -> Outcomes<Arc<Topic>> {
        self.each(topics, move |controller, topics| {
            controller.create_topics(topics, validate_only, TopicId::random)
        })
        .await
    }

    pub async fn delete_topics(&self, topics: Vec<TopicRef>) -> Outcomes<Arc<Topic>> {
        self.each(topics, Controller::delete_topics).await
    }

    pub async fn create_partitions(&self, topics: Vec<NewPartitions>, validate_only: bool) -> Outcomes<()> {
        self.each(topics, move |controller, topics| controller.create_partitions(topics, validate_only)).await
    }

    pub async fn alter_configs(&self, alterations: Vec<Alteration>, validate_only: bool) -> Outcomes<()> {
        self.each(alterations, move |controller, all| controller.alter_configs(all, validate_only)).await
    }

    pub async fn reassign(&self, moves: Vec<Move>, may_change_factor: bool) -> Outcomes<()> {
        self.each(moves, move |controller, moves| controller.reassign(moves, may_change_factor)).await
    }

    pub async fn elect_leaders(&self, election: Election, partitions: Vec<PartitionRef>) -> Outcomes<()> {
        self.each(partitions, move |controller, all| controller.elect_leaders(election, all)).await
    }

    pub async fn unregister_broker(&self, node: NodeId) -> Result<(), Refusal> {
        self.ask(move |controller| controller.unregister_broker(node)).await?
    }

    pub async fn allocate_producer_ids(&self) -> Result<Range<i64>, Refusal> {
        self.ask(Controller::allocate_producer_ids).await
    }

    async fn each<Item: Send + 'static, T: Send + 'static>(
        &self,
        items: Vec<Item>,
        decide: impl FnOnce(&mut Controller, Vec<Item>) -> Outcomes<T> + Send + 'static,
    ) -> Outcomes<T> {
        let count = items.len();
        let outcomes = self.ask(|controller| decide(controller, items)).await;
        outcomes.unwrap_or_else(|refusal| (0..count).map(|_| Err(refusal.clone())).collect())
    }

    async fn ask<T: Send + 'static>(
        &self,
        decide: impl FnOnce(&mut Controller) -> T + Send + 'static,
    ) -> Result<T, Refusal> {
        let (sender, receiver) = oneshot::channel();
        let command: Command = Box::new(|controller| {
            let reply = decide(controller);
            Box::new(|| drop(sender.send(reply)))
        });
        // A refused command is dropped with its sender, which the receiver reports.
        let _ = self.commands.send(command).await;
        // A timeout is the one error that leaves open whether the records were written.
        receiver.await.map_err(|_| Refusal::new(ErrorCode::RequestTimedOut, "the node is stopping"))
    }
}
