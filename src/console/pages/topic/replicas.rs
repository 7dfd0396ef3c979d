//! How a partition's replicas are doing.

use maud::{Markup, Render};

use crate::client::{Partition, Topic};
use crate::console::view::{Tone, badge};
use crate::metadata::Image;
use crate::types::{NodeId, PartitionId};

/// The best first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    InSync,
    Moving,
    UnderReplicated,
    Offline,
}

impl State {
    pub fn of(image: &Image, topic: &Topic, partition: &Partition) -> Self {
        let settled = settled(image, topic, partition);
        if partition.leader.is_none() {
            Self::Offline
        } else if settled.iter().any(|node| !partition.in_sync.contains(node)) {
            Self::UnderReplicated
        } else if settled.len() < partition.replicas.len() {
            Self::Moving
        } else {
            Self::InSync
        }
    }
}

impl Render for State {
    fn render(&self) -> Markup {
        match self {
            Self::InSync => badge(Tone::Good, "in sync"),
            Self::Moving => badge(Tone::Plain, "moving"),
            Self::UnderReplicated => badge(Tone::Warn, "under-replicated"),
            Self::Offline => badge(Tone::Bad, "offline"),
        }
    }
}

/// The replicas but for those that a move is adding. Clients are told of both alike.
pub fn settled(image: &Image, topic: &Topic, partition: &Partition) -> Vec<NodeId> {
    let id = PartitionId { topic: topic.id, index: partition.index };
    let moving = image.partition(id).and_then(|it| it.reassignment.as_ref());
    let nodes = partition.replicas.iter().copied();
    nodes.filter(|node| moving.is_none_or(|it| it.original.contains(node))).collect()
}

pub fn factor(image: &Image, topic: &Topic) -> Option<usize> {
    topic.partitions.iter().map(|it| settled(image, topic, it).len()).min()
}

pub fn role(node: NodeId, leader: Option<NodeId>, in_sync: &[NodeId]) -> &'static str {
    match (leader == Some(node), in_sync.contains(&node)) {
        (true, _) => "leader",
        (_, true) => "",
        _ => "behind",
    }
}
