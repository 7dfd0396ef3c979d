//! A planned stop: other nodes take over first, so that clients and the controller wait for no failover.

use std::time::Duration;

use tokio::time::timeout;

use super::command::BeginStop;
use super::control::{Control, Phase};
use super::messages::Role;
use crate::metadata::{Image, Partition};
use crate::types::NodeId;

/// How long followers that are behind get to catch up and take over.
const PARTITIONS_TIME: Duration = Duration::from_secs(5);
const LEAD_TIME: Duration = Duration::from_secs(1);

impl Control {
    pub(super) async fn hand_over(&self) {
        self.enter(Phase::Stopping);
        if self.is_alone() || self.disk.end().is_some() {
            return;
        }
        tokio::select! {
            _ = timeout(PARTITIONS_TIME, self.hand_over_partitions()) => {}
            () = self.until_true(|| !self.reaches_majority()) => return,
        }
        drop(timeout(LEAD_TIME, self.hand_over_lead()).await);
    }

    async fn hand_over_partitions(&self) {
        let (node, Some(epoch)) = (self.me.node, self.own.borrow().epoch) else { return };
        if self.ask(BeginStop { node, epoch }).await.is_ok() {
            drop(self.images.clone().wait_for(|image| !has_more_to_hand_over(image, node)).await);
        }
    }

    /// A leader that is leaving says that it yields, and the others elect a new one as if it had died.
    async fn hand_over_lead(&self) {
        let between_rounds = self.round.lock().await;
        let has_heir = self.role() == Role::Leads && self.can_spare(self.membership().membership(), self.me);
        self.enter(Phase::Leaving);
        drop(between_rounds);
        if has_heir {
            self.until_true(|| self.controller.borrow().is_some_and(|node| node != self.me.node)).await;
        }
    }
}

fn has_more_to_hand_over(image: &Image, node: NodeId) -> bool {
    let is_heir =
        |&other: &NodeId| other != node && image.broker(other).is_some_and(|broker| broker.is_live());
    let is_pending =
        |partition: &Partition| partition.leader == node && partition.replicas.iter().any(is_heir);
    image.topics().any(|topic| topic.partitions.iter().any(is_pending))
}
