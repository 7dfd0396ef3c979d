//! The records of the metadata log, and the values in them.
//!
//! These types are a stored format: postcard writes a variant's number, which is the record's kind and
//! version, and then its fields in order. So variants are only added at the end, and a variant's fields and
//! effect never change. To extend a struct here, leave its old shape with the old variant.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::config::Overrides;
use crate::types::{
    BrokerEpoch, ClusterId, DirectoryId, LeaderEpoch, NodeId, PartitionId, ProducerId, TopicId,
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Record {
    ClusterFounded {
        id: ClusterId,
        next_producer_id: ProducerId,
    },
    /// Also bumps the epoch of every partition that the broker leads: its last run may have handed out
    /// offsets that it then lost.
    BrokerRegistered(Arc<Broker>),
    TopicCreated(Arc<Topic>),
    TopicDeleted(TopicId),
    PartitionsAdded {
        topic: TopicId,
        partitions: Vec<Partition>,
    },
    /// Replaces all of a topic's overrides.
    TopicConfigured {
        topic: TopicId,
        configs: Overrides,
    },
    /// Replaces all the dynamic settings of one broker or, with no `node`, the cluster's defaults.
    BrokerConfigured {
        node: Option<NodeId>,
        configs: Overrides,
    },
    ProducerIdsAllocated {
        next: ProducerId,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Broker {
    pub id: NodeId,
    pub epoch: BrokerEpoch,
    pub directory: DirectoryId,
    pub endpoints: Vec<Endpoint>,
    pub rack: Option<String>,
}

/// Where clients reach one of a broker's listeners.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Endpoint {
    pub listener: String,
    pub host: String,
    pub port: u16,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Topic {
    pub id: TopicId,
    pub name: Arc<str>,
    pub internal: bool,
    pub configs: Overrides,
    /// By index. There is at least one.
    pub partitions: Arc<[Partition]>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Partition {
    pub replicas: Arc<[NodeId]>,
    pub isr: Arc<[NodeId]>,
    pub leader: NodeId,
    pub leader_epoch: LeaderEpoch,
}

impl Topic {
    pub fn partition(&self, index: i32) -> Option<&Partition> {
        self.partitions.get(usize::try_from(index).ok()?)
    }

    pub fn partitions_by_id(&self) -> impl Iterator<Item = (PartitionId, &Partition)> {
        (0..).map(|index| PartitionId { topic: self.id, index }).zip(self.partitions.iter())
    }

    pub fn replication_factor(&self) -> usize {
        self.partitions.first().map_or(0, |partition| partition.replicas.len())
    }
}

impl Partition {
    /// A new partition: all its replicas are in sync, and the first leads.
    pub fn new(replicas: Arc<[NodeId]>) -> Self {
        let leader = replicas.first().copied().unwrap_or(NodeId::NONE);
        Self { isr: replicas.clone(), replicas, leader, leader_epoch: LeaderEpoch(0) }
    }
}
