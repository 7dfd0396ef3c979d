//! The records of the metadata log.
//!
//! They and the values in them are a stored format: postcard writes a variant's number, which is the record's
//! kind and version, and then its fields in order. So variants are only added at the end, and a variant's
//! fields and effect never change. To extend a struct, leave its old shape with the old variant.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{AccessChange, Broker, BrokerState, Defaults, MirrorChange, Partition, Topic};
use crate::config::Overrides;
use crate::types::{ClusterId, DirectoryId, NodeId, PartitionId, ProducerId, TopicId};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Record {
    ClusterFounded {
        id: ClusterId,
        next_producer_id: ProducerId,
    },
    /// Also ends the broker's last run, which may have handed out offsets that it then lost: the broker leaves
    /// every in-sync set, and leads again only under a new epoch.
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
    /// Also moves every leadership and in-sync set that the new state calls for.
    BrokerChanged {
        node: NodeId,
        state: BrokerState,
    },
    /// Its replicas stay assigned, as lost copies, until they are moved.
    BrokerUnregistered(NodeId),
    /// Its replicas are offline until the broker registers again.
    DirectoryFailed {
        node: NodeId,
        directory: DirectoryId,
    },
    PartitionChanged {
        id: PartitionId,
        partition: Partition,
    },
    DefaultsChanged(Defaults),
    VotersCounted(usize),
    AccessChanged(Box<AccessChange>),
    /// Only nodes that speak version 2 of the peer protocol can read it.
    MirrorChanged(Box<MirrorChange>),
}
