//! One look at a whole cluster.

use std::collections::BTreeSet;

use crate::cli::output::counted;
use crate::client::{self, Client, Moving, Node, Partition, PartitionName, Topic};
use crate::types::{Failure, NodeId};

pub struct Survey {
    pub cluster_id: String,
    pub nodes: Vec<Node>,
    pub topics: Vec<Topic>,
}

impl Survey {
    pub async fn take(client: &Client) -> client::Result<Self> {
        let (cluster_id, nodes) = client.describe_cluster().await?;
        Ok(Self { cluster_id, nodes, topics: client.topics().await? })
    }

    /// A plan is made only of a cluster that stands still.
    pub async fn at_rest(client: &Client) -> Result<Self, Failure> {
        let moving: Moving = client.moving().await?;
        if !moving.is_empty() {
            return Err(Failure::new(format!("{} still under way", counted(moving.len() as u64, "move")))
                .help("`penstock cluster wait` follows moves to their end, and `penstock cluster cancel` stops them"));
        }
        Ok(Self::take(client).await?)
    }

    pub fn partitions(&self) -> impl Iterator<Item = (PartitionName, &Partition)> {
        self.topics.iter().flat_map(|topic| {
            topic
                .partitions
                .iter()
                .map(|it| (PartitionName { topic: topic.name.clone(), partition: it.index }, it))
        })
    }

    pub fn partition(&self, name: &PartitionName) -> Option<&Partition> {
        self.topic(&name.topic)?.partition(name.partition).ok()
    }

    pub fn topic(&self, name: &str) -> Option<&Topic> {
        self.topics.binary_search_by(|topic| topic.name.as_str().cmp(name)).ok().map(|at| &self.topics[at])
    }

    pub fn up(&self) -> Vec<NodeId> {
        self.nodes.iter().filter(|node| node.is_up).map(|node| node.id).collect()
    }

    /// Those that are registered, and any others that a partition names.
    pub fn node_ids(&self) -> BTreeSet<NodeId> {
        let replicas = self.topics.iter().flat_map(|topic| &topic.partitions).flat_map(|it| &it.replicas);
        self.nodes.iter().map(|node| node.id).chain(replicas.copied()).collect()
    }

    pub fn down(&self) -> Vec<NodeId> {
        let up = self.up();
        self.node_ids().into_iter().filter(|node| !up.contains(node)).collect()
    }
}
