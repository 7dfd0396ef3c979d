//! Founding the cluster, the comings and goings of brokers, and handing out producer ids.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Controller;
use crate::config::Address;
use crate::metadata::{Broker, BrokerState, Endpoint, Record};
use crate::types::{BrokerEpoch, ClusterId, DirectoryId, ErrorCode, NodeId, ProducerId, Refusal};

const PRODUCER_ID_BLOCK: i64 = 1000;

/// What a broker says about itself at each start.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Registration {
    /// The usable data directories. The first holds the metadata.
    pub directories: Vec<DirectoryId>,
    pub endpoints: Vec<Endpoint>,
    pub rack: Option<String>,
    pub peer: Option<Address>,
    /// The last run, if it ended with all that it had written on disk.
    pub clean_stop_of: Option<BrokerEpoch>,
}

impl Controller {
    /// Founds the cluster, unless it has been. `random` picks where producer ids start, so that those of
    /// mirrored clusters do not collide.
    pub fn found_cluster(&mut self, id: ClusterId, random: u32) -> Result<(), Refusal> {
        if self.image.position() == 0 {
            // Ids stay below 2^53, where tools that read them from JSON are still exact.
            self.emit(Record::ClusterFounded { id, next_producer_id: ProducerId(i64::from(random) << 20) });
        }
        let founded = self.image.cluster_id();
        if founded != id {
            let message = format!("the metadata belongs to cluster {founded}, not {id}");
            return Err(Refusal::new(ErrorCode::InconsistentClusterId, message));
        }
        Ok(())
    }

    /// Begins a run of the broker, and ends its last one.
    pub fn register_broker(&mut self, id: NodeId, new: Registration) -> Result<BrokerEpoch, Refusal> {
        let Registration { directories, endpoints, rack, peer, clean_stop_of } = new;
        if directories.is_empty() {
            return Err(Refusal::new(
                ErrorCode::InvalidRegistration,
                format!("node {id} has no data directory"),
            ));
        }
        let known = self.image.broker(id);
        // A node with a new disk is let in once its last run is fenced. Until then it could be a second node.
        if let Some(other) =
            known.filter(|it| !it.is_fenced() && it.directories.first() != directories.first())
        {
            let place = other.peer.as_ref().map(|peer| format!(" at {peer}")).unwrap_or_default();
            let message = format!("node {id} is already running{place}, with another data directory");
            return Err(Refusal::new(ErrorCode::DuplicateBrokerRegistration, message));
        }
        let follows_clean_stop = known.is_some_and(|known| Some(known.epoch) == clean_stop_of);
        self.publish_defaults();
        let (epoch, state) = (BrokerEpoch(self.image.position().cast_signed() + 1), BrokerState::Live);
        let broker = Broker { id, epoch, directories, endpoints, rack, peer, state, follows_clean_stop };
        self.emit(Record::BrokerRegistered(Arc::new(broker)));
        self.grow_internal_topics();
        Ok(epoch)
    }

    /// The run has died or gone silent: others take over all that it leads.
    pub fn fence(&mut self, node: NodeId, epoch: BrokerEpoch) {
        self.change_state(node, epoch, &[BrokerState::Live, BrokerState::Stopping], BrokerState::Fenced);
    }

    /// The run is heard from again.
    pub fn unfence(&mut self, node: NodeId, epoch: BrokerEpoch) {
        self.change_state(node, epoch, &[BrokerState::Fenced], BrokerState::Live);
    }

    /// Hands over all that can be. What cannot is handed over as soon as another replica is in sync.
    pub fn begin_stop(&mut self, node: NodeId, epoch: BrokerEpoch) {
        self.change_state(node, epoch, &[BrokerState::Live], BrokerState::Stopping);
    }

    fn change_state(&mut self, node: NodeId, epoch: BrokerEpoch, from: &[BrokerState], state: BrokerState) {
        if self.run(node, epoch).is_some_and(|broker| from.contains(&broker.state)) {
            self.emit(Record::BrokerChanged { node, state });
        }
    }

    /// The broker, if this is its newest run.
    pub(super) fn run(&self, node: NodeId, epoch: BrokerEpoch) -> Option<&Arc<Broker>> {
        self.image.broker(node).filter(|broker| broker.epoch == epoch)
    }

    /// Forgets a broker that is down or empty, so that it no longer counts or gets new replicas.
    pub fn unregister_broker(&mut self, node: NodeId) -> Result<(), Refusal> {
        let Some(broker) = self.image.broker(node) else {
            let message = format!("Broker ID {node} is not currently registered");
            return Err(Refusal::new(ErrorCode::BrokerIdNotRegistered, message));
        };
        let replicas = self.image.replicas_on(node);
        let problem = if self.image.brokers().len() == 1 {
            format!("node {node} is the cluster's only node")
        } else if replicas > 0 && !broker.is_fenced() {
            format!("node {node} is running and holds {replicas} replicas: move them off first, or stop it")
        } else {
            self.emit(Record::BrokerUnregistered(node));
            return Ok(());
        };
        Err(Refusal::new(ErrorCode::InvalidRequest, problem))
    }

    pub fn set_voter_count(&mut self, voters: usize) {
        if voters != self.image.voters() {
            self.emit(Record::VotersCounted(voters));
        }
    }

    /// A block of producer ids that nobody else has had or will have.
    pub fn allocate_producer_ids(&mut self) -> Range<i64> {
        let first = self.image.next_producer_id().0;
        let block = first..first + PRODUCER_ID_BLOCK;
        self.emit(Record::ProducerIdsAllocated { next: ProducerId(block.end) });
        block
    }
}
