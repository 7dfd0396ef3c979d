//! One look at a whole cluster.

use std::collections::BTreeSet;

use super::{Planner, Relocation};
use crate::client::{self, Client, Error, Moving, Node, Partition, PartitionName, Topic};
use crate::types::{Failure, NodeId, counted};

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

    /// The moves that even out `topics`, or all if none is named, with `factor` replicas if one is given.
    pub fn balance(&self, topics: &[String], factor: Option<usize>) -> Result<Vec<Relocation>, Failure> {
        if let Some(unknown) = topics.iter().find(|name| self.topic(name).is_none()) {
            return Err(Error::NoSuchTopic(unknown.clone()).into());
        }
        if let Some(node) = self.down().first() {
            let cure = format!("start it, or give it up with `penstock cluster retire {node}`");
            return Err(Failure::new(format!("node {node} is down")).help(cure));
        }
        if let Some(factor) = factor.filter(|&factor| factor > self.nodes.len()) {
            let nodes = counted(self.nodes.len() as u64, "node");
            let cause = format!("{factor} replicas need as many nodes, and the cluster has {nodes}");
            return Err(Failure::new(cause).help("add nodes first"));
        }
        let chosen = |topic: &str| topics.is_empty() || topics.iter().any(|name| name == topic);
        Ok(Planner::new(self, &[]).balance(chosen, factor))
    }

    /// The move of one partition to these nodes, unless it is there already.
    pub fn relocate(&self, name: PartitionName, to: Vec<NodeId>) -> Result<Option<Relocation>, Failure> {
        let topic = self.topic(&name.topic).ok_or_else(|| Error::NoSuchTopic(name.topic.clone()))?;
        let (from, up) = (topic.partition(name.partition)?.replicas.clone(), self.up());
        if let Some(node) = to.iter().find(|node| !up.contains(node) && !from.contains(node)) {
            return Err(Failure::new(format!("there is no running node {node}")));
        } else if to.is_empty() || BTreeSet::from_iter(&to).len() < to.len() {
            return Err(Failure::new("a partition needs at least one replica, and no two on the same node"));
        }
        Ok((from != to).then_some(Relocation { name, from, to }))
    }

    /// A move copies from the leader, so without one it would never end.
    pub fn check_sources(&self, moves: &[Relocation]) -> Result<(), Failure> {
        let stuck = moves.iter().find(|it| self.partition(&it.name).is_some_and(|now| now.leader.is_none()));
        stuck.map_or(Ok(()), |it| {
            Err(Failure::new(format!("{} is offline, so it cannot be copied", it.name))
                .help("start the nodes that hold it, or see \"Offline partitions\" in docs/cluster.md"))
        })
    }

    /// The partitions whose first replica could lead them, and does not.
    pub fn misled(&self) -> Vec<PartitionName> {
        let is_misled = |it: &Partition| {
            it.replicas.first().is_some_and(|first| it.leader != Some(*first) && it.in_sync.contains(first))
        };
        self.partitions().filter(|(_, it)| is_misled(it)).map(|(name, _)| name).collect()
    }
}
