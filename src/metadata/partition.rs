//! Who holds a partition, who is in sync, and who leads.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::types::{DirectoryId, LeaderEpoch, NodeId, Offset};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Partition {
    /// The first is the preferred leader. During a reassignment these are the old and the new ones together.
    pub replicas: Arc<[NodeId]>,
    /// Of each replica.
    pub directories: Arc<[DirectoryId]>,
    /// Holds the leader and no fenced broker. It is empty when there is no leader.
    pub isr: Arc<[NodeId]>,
    /// Replicas outside `isr` that were given all that is below the high watermark. There are some only while
    /// `isr` is below its minimum, when the watermark stands still.
    pub eligible: Arc<[Eligible]>,
    /// `NodeId::NONE` while the partition is offline.
    pub leader: NodeId,
    /// Rises when a leadership begins or ends.
    pub leader_epoch: LeaderEpoch,
    /// Rises with every change.
    pub version: u32,
    pub reassignment: Option<Arc<Reassignment>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Eligible {
    pub node: NodeId,
    pub standing: Standing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Standing {
    Intact,
    /// It restarted uncleanly, so it may lack what it had not synced. The end is what it has reported since.
    Restarted(Option<LogEnd>),
    /// It was the last good copy, and is damaged or its directory is gone. It keeps that directory, and is
    /// elected again if its node registers with it.
    Lost,
}

/// Of two logs, the one with the greater end holds more.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct LogEnd {
    /// Of the last batch, or `NONE` if there is none.
    pub epoch: LeaderEpoch,
    pub offset: Offset,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reassignment {
    /// What cancelling goes back to.
    pub original: Vec<NodeId>,
    pub target: Vec<NodeId>,
}

impl Partition {
    /// A new partition: all its replicas are in sync, and the first leads.
    pub fn new(replicas: Arc<[NodeId]>, directories: Arc<[DirectoryId]>) -> Self {
        Self {
            leader: replicas.first().copied().unwrap_or(NodeId::NONE),
            isr: replicas.clone(),
            replicas,
            directories,
            eligible: Arc::default(),
            leader_epoch: LeaderEpoch(0),
            version: 0,
            reassignment: None,
        }
    }

    pub fn has_leader(&self) -> bool {
        self.leader != NodeId::NONE
    }

    pub fn preferred(&self) -> NodeId {
        self.replicas.first().copied().unwrap_or(NodeId::NONE)
    }

    /// Each replica with its directory.
    pub fn copies(&self) -> impl Iterator<Item = (NodeId, DirectoryId)> {
        self.replicas.iter().copied().zip(self.directories.iter().copied())
    }

    /// `None` if `node` is not a replica.
    pub fn directory_of(&self, node: NodeId) -> Option<DirectoryId> {
        self.copies().find(|copy| copy.0 == node).map(|(_, directory)| directory)
    }

    /// `None` if `node` is not eligible.
    pub fn standing_of(&self, node: NodeId) -> Option<Standing> {
        self.eligible.iter().find(|eligible| eligible.node == node).map(|eligible| eligible.standing)
    }

    pub fn replication_factor(&self) -> usize {
        replication_factor(self.replicas.len(), self.reassignment.as_deref())
    }

    /// The replicas that it has once its reassignment, if any, is done.
    pub fn target(&self) -> &[NodeId] {
        self.reassignment.as_ref().map_or(&self.replicas, |moving| &moving.target)
    }

    pub fn adding(&self) -> impl Iterator<Item = NodeId> {
        self.reassignment.iter().flat_map(|moving| moving.adding())
    }

    pub fn removing(&self) -> impl Iterator<Item = NodeId> {
        self.replicas.iter().copied().filter(|node| !self.target().contains(node))
    }

    /// Whether its preferred replica is ready to take the leadership back.
    pub fn is_misled(&self) -> bool {
        self.leader != self.preferred() && self.isr.contains(&self.preferred()) && self.reassignment.is_none()
    }

    /// Why it has no leader, if it has none.
    pub fn why_offline(&self) -> Option<String> {
        let waited_for = || Vec::from_iter(self.eligible.iter().map(|each| each.node.to_string())).join(", ");
        (!self.has_leader()).then(|| match *self.eligible {
            [Eligible { node, standing: Standing::Lost }] => format!(
                "its last good copy, on node {node}, is damaged or missing: restore that copy and restart the \
                 node, or accept the loss with an unclean election"
            ),
            [Eligible { node, .. }] => format!("it waits for node {node}, which has its newest records"),
            _ => format!("it waits for nodes {}, which have its newest records", waited_for()),
        })
    }
}

/// It changes only when a reassignment ends, so that replicas which are still copying raise no minimum.
pub(super) fn replication_factor(replicas: usize, reassignment: Option<&Reassignment>) -> usize {
    reassignment.map_or(replicas, |moving| moving.original.len())
}

impl Reassignment {
    pub fn adding(&self) -> impl Iterator<Item = NodeId> {
        self.target.iter().copied().filter(|node| !self.original.contains(node))
    }
}
