//! How many replicas, or leaderships, each node has: of the topic at hand, and of all.

use std::collections::BTreeMap;

use crate::types::NodeId;

/// Which shifts count as a gain. Nodes above the mean give first, so that none gives what it must later get back.
#[derive(Clone, Copy)]
pub enum Stage {
    TopicAboveMean,
    Topic,
    AllAboveMean,
    All,
}

pub const STAGES: [Stage; 4] = [Stage::TopicAboveMean, Stage::Topic, Stage::AllAboveMean, Stage::All];

pub struct Load {
    pub stage: Stage,
    takers: usize,
    topic: Counts,
    all: Counts,
}

#[derive(Default)]
struct Counts {
    by_node: BTreeMap<NodeId, usize>,
    /// Rounded up.
    mean: usize,
}

impl Counts {
    fn new<'a>(items: impl Iterator<Item = &'a NodeId>, takers: usize) -> Self {
        let mut by_node = BTreeMap::new();
        items.for_each(|&node| *by_node.entry(node).or_default() += 1);
        Self { mean: by_node.values().sum::<usize>().div_ceil(takers.max(1)), by_node }
    }

    fn of(&self, node: NodeId) -> usize {
        self.by_node.get(&node).copied().unwrap_or(0)
    }
}

impl Load {
    /// `all` names a node once for each thing that it has.
    pub fn new<'a>(takers: &[NodeId], all: impl Iterator<Item = &'a NodeId>) -> Self {
        let takers = takers.len();
        Self { stage: Stage::All, takers, topic: Counts::default(), all: Counts::new(all, takers) }
    }

    pub fn turn_to<'a>(&mut self, topic: impl Iterator<Item = &'a NodeId>) {
        self.topic = Counts::new(topic, self.takers);
    }

    pub fn of(&self, node: NodeId) -> (usize, usize) {
        (self.topic.of(node), self.all.of(node))
    }

    /// Each gain makes the topic more even, or leaves it as even and makes the whole more so. So gains run out.
    pub fn gains(&self, from: NodeId, to: NodeId) -> bool {
        let ((topic_from, all_from), (topic_to, all_to)) = (self.of(from), self.of(to));
        let for_topic = topic_from > topic_to + 1;
        let for_all = topic_from > topic_to && all_from > all_to + 1;
        match self.stage {
            Stage::TopicAboveMean => for_topic && topic_from > self.topic.mean,
            Stage::Topic => for_topic,
            Stage::AllAboveMean => for_all && all_from > self.all.mean,
            Stage::All => for_topic || for_all,
        }
    }

    pub fn shift(&mut self, from: NodeId, to: NodeId) {
        self.take(from);
        self.give(to);
    }

    pub fn give(&mut self, node: NodeId) {
        for counts in [&mut self.topic, &mut self.all] {
            *counts.by_node.entry(node).or_default() += 1;
        }
    }

    pub fn take(&mut self, node: NodeId) {
        for counts in [&mut self.topic, &mut self.all] {
            counts.by_node.entry(node).and_modify(|count| *count -= 1);
        }
    }
}
