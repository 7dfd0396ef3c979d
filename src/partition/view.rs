//! The metadata as one shard sees it.

use std::cell::RefCell;
use std::sync::Arc;

use foldhash::HashMap;

use crate::config::{Settings, TopicConfig};
use crate::group;
use crate::metadata::{Image, Partition, Topic, TopicChange};
use crate::types::{BrokerEpoch, ErrorCode, NodeId, PartitionId, TopicId};
use crate::wire::TopicRef;

/// One image, with the settings that follow from it.
pub struct View {
    pub image: Arc<Image>,
    pub settings: Settings,
    /// A position of the metadata from which the brokers' settings have been as they are.
    pub settings_since: u64,
    /// Resolved on first use, for the topics that override something.
    topic_configs: RefCell<HashMap<TopicId, Arc<TopicConfig>>>,
}

impl View {
    pub fn new(image: Arc<Image>, at_start: &Settings) -> Self {
        Self {
            settings: image.settings(at_start),
            settings_since: image.position(),
            image,
            topic_configs: RefCell::default(),
        }
    }

    /// The view of a later image. It takes over what this one has resolved and still holds.
    pub(super) fn next(&self, image: Arc<Image>, at_start: &Settings) -> Self {
        if image.settings_differ(&self.image) {
            return Self::new(image, at_start);
        }
        let mut topic_configs = self.topic_configs.take();
        for change in image.topic_changes(&self.image) {
            match change {
                TopicChange::Changed { old, new } if old.configs == new.configs => {}
                TopicChange::Added(topic)
                | TopicChange::Removed(topic)
                | TopicChange::Changed { new: topic, .. } => {
                    topic_configs.remove(&topic.id);
                }
            }
        }
        Self {
            image,
            settings: self.settings.clone(),
            settings_since: self.settings_since,
            topic_configs: topic_configs.into(),
        }
    }

    /// This node.
    pub fn node(&self) -> NodeId {
        self.settings.broker().node_id
    }

    /// The run of a node that can be dialled: one that is registered and not fenced.
    pub fn run_of(&self, node: NodeId) -> Option<BrokerEpoch> {
        self.image.broker(node).filter(|it| !it.is_fenced()).map(|it| it.epoch)
    }

    pub fn topic(&self, topic: &TopicRef) -> Result<&Arc<Topic>, ErrorCode> {
        match topic {
            TopicRef::Name(name) => self.topic_named(name),
            TopicRef::Id(id) => self.image.topic(*id).ok_or(ErrorCode::UnknownTopicId),
        }
    }

    pub fn topic_named(&self, name: &str) -> Result<&Arc<Topic>, ErrorCode> {
        self.image.topic_named(name).ok_or(ErrorCode::UnknownTopicOrPartition)
    }

    pub fn partition_of(topic: &Topic, index: i32) -> Result<PartitionId, ErrorCode> {
        topic
            .partition(index)
            .map(|_| PartitionId { topic: topic.id, index })
            .ok_or(ErrorCode::UnknownTopicOrPartition)
    }

    pub fn partition_named(&self, topic: &str, index: i32) -> Result<PartitionId, ErrorCode> {
        Self::partition_of(self.topic_named(topic)?, index)
    }

    /// An in-sync replica in `rack`: this node if it is one, or else the first.
    pub fn in_rack(&self, partition: &Partition, rack: &str) -> Option<NodeId> {
        let is_there =
            |&node: &NodeId| self.image.broker(node).is_some_and(|it| it.rack.as_deref() == Some(rack));
        partition.isr.iter().copied().filter(is_there).min_by_key(|&node| node != self.node())
    }

    pub fn config(&self, topic: &Topic) -> Arc<TopicConfig> {
        let resolve = || self.settings.topic(&topic.configs);
        if topic.configs.is_empty() {
            return resolve();
        }
        self.topic_configs.borrow_mut().entry(topic.id).or_insert_with(resolve).clone()
    }
}

fn for_groups(topic: &Arc<Topic>) -> group::Topic<'_> {
    group::Topic { id: topic.id, name: &topic.name, partitions: topic.partitions.len() as i32 }
}

impl group::Topics for View {
    fn by_name(&self, name: &str) -> Option<group::Topic<'_>> {
        self.image.topic_named(name).map(for_groups)
    }

    fn by_id(&self, id: TopicId) -> Option<group::Topic<'_>> {
        self.image.topic(id).map(for_groups)
    }

    fn all(&self) -> Box<dyn Iterator<Item = group::Topic<'_>> + '_> {
        Box::new(self.image.topics().map(for_groups))
    }
}
