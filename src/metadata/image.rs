//! The metadata after some number of records.

use std::sync::Arc;

use imbl::OrdMap;
use imbl::ordmap::DiffItem;

use super::{Broker, Partition, Record, Topic};
use crate::config::{Overrides, Settings};
use crate::types::{ClusterId, NodeId, PartitionId, ProducerId, TopicId};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Image {
    position: u64,
    cluster_id: ClusterId,
    next_producer_id: ProducerId,
    brokers: OrdMap<NodeId, Arc<Broker>>,
    /// The cluster's defaults are under `None`.
    broker_configs: OrdMap<Option<NodeId>, Arc<Overrides>>,
    topics: OrdMap<TopicId, Arc<Topic>>,

    // Indexes of `topics`.
    by_name: OrdMap<Arc<str>, Arc<Topic>>,
    by_folded_name: OrdMap<String, TopicId>,
    replica_counts: OrdMap<NodeId, usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TopicChange<'a> {
    Added(&'a Arc<Topic>),
    Changed { old: &'a Arc<Topic>, new: &'a Arc<Topic> },
    Removed(&'a Arc<Topic>),
}

/// Metric names do not tell `.` from `_`, so no two topics may be equal under this.
pub fn fold_separators(name: &str) -> String {
    name.replace('.', "_")
}

impl Image {
    /// How many records have been applied. The first one founds the cluster.
    pub fn position(&self) -> u64 {
        self.position
    }

    pub fn cluster_id(&self) -> ClusterId {
        self.cluster_id
    }

    /// The lowest producer id that no block holds.
    pub fn next_producer_id(&self) -> ProducerId {
        self.next_producer_id
    }

    pub fn broker(&self, id: NodeId) -> Option<&Arc<Broker>> {
        self.brokers.get(&id)
    }

    /// In order of id.
    pub fn brokers(&self) -> impl ExactSizeIterator<Item = &Arc<Broker>> {
        self.brokers.values()
    }

    pub fn topic(&self, id: TopicId) -> Option<&Arc<Topic>> {
        self.topics.get(&id)
    }

    pub fn topic_named(&self, name: &str) -> Option<&Arc<Topic>> {
        self.by_name.get(name)
    }

    /// The topic whose name differs from this one in `.` and `_` at most.
    pub fn topic_named_like(&self, name: &str) -> Option<&Arc<Topic>> {
        self.topic(*self.by_folded_name.get(&fold_separators(name))?)
    }

    /// In order of name.
    pub fn topics(&self) -> impl ExactSizeIterator<Item = &Arc<Topic>> {
        self.by_name.values()
    }

    pub fn partition(&self, id: PartitionId) -> Option<&Partition> {
        self.topic(id.topic)?.partition(id.index)
    }

    /// How many partitions have a replica on `node`.
    pub fn replicas_on(&self, node: NodeId) -> usize {
        self.replica_counts.get(&node).copied().unwrap_or(0)
    }

    /// The dynamic settings of one broker or, with no `node`, the cluster's defaults.
    pub fn broker_configs(&self, node: Option<NodeId>) -> &Overrides {
        const NONE: &Overrides = &Overrides::new();
        self.broker_configs.get(&node).map_or(NONE, |configs| configs)
    }

    /// A node's start-up settings under this image's dynamic ones. Keep the result until `settings_differ`.
    pub fn settings(&self, at_start: &Settings) -> Settings {
        at_start.with_dynamic(self.broker_configs(None), self.broker_configs(Some(at_start.broker().node_id)))
    }

    /// Whether dynamic broker settings differ. If so, the settings in force for any topic may too.
    pub fn settings_differ(&self, other: &Self) -> bool {
        self.broker_configs != other.broker_configs
    }

    /// How topics differ from those of `older`, by id. It skips what the two images share, so it costs as much
    /// as the changes do. A topic that was deleted and made again is both removed and added, in either order.
    pub fn topic_changes<'a>(&'a self, older: &'a Self) -> impl Iterator<Item = TopicChange<'a>> {
        older.topics.diff(&self.topics).map(|item| match item {
            DiffItem::Add(_, topic) => TopicChange::Added(topic),
            DiffItem::Update { old: (_, old), new: (_, new) } => TopicChange::Changed { old, new },
            DiffItem::Remove(_, topic) => TopicChange::Removed(topic),
        })
    }

    /// Replays the next record. One about a topic that does not exist has no effect.
    pub fn apply(&mut self, record: &Record) {
        self.position += 1;
        match record {
            Record::ClusterFounded { id, next_producer_id } => {
                self.cluster_id = *id;
                self.next_producer_id = *next_producer_id;
            }
            Record::BrokerRegistered(broker) => {
                self.brokers.insert(broker.id, broker.clone());
                self.bump_leader_epochs(broker.id);
            }
            Record::TopicCreated(topic) => {
                self.count_replicas(&topic.partitions, 1);
                self.by_folded_name.insert(fold_separators(&topic.name), topic.id);
                self.put(topic.clone());
            }
            Record::TopicDeleted(id) => {
                if let Some(topic) = self.topics.remove(id) {
                    self.count_replicas(&topic.partitions, -1);
                    self.by_folded_name.remove(&fold_separators(&topic.name));
                    self.by_name.remove(&topic.name);
                }
            }
            Record::PartitionsAdded { topic, partitions } => {
                if let Some(old) = self.topic(*topic) {
                    let all = old.partitions.iter().chain(partitions).cloned().collect();
                    self.put(Arc::new(Topic { partitions: all, ..Topic::clone(old) }));
                    self.count_replicas(partitions, 1);
                }
            }
            Record::TopicConfigured { topic, configs } => {
                if let Some(old) = self.topic(*topic) {
                    self.put(Arc::new(Topic { configs: configs.clone(), ..Topic::clone(old) }));
                }
            }
            Record::BrokerConfigured { node, configs } => {
                self.broker_configs.insert(*node, Arc::new(configs.clone()));
            }
            Record::ProducerIdsAllocated { next } => self.next_producer_id = *next,
        }
    }

    /// The fewest records that `restore` turns into this image. They are a snapshot's content.
    pub fn records(&self) -> impl Iterator<Item = Record> {
        let founded = Record::ClusterFounded { id: self.cluster_id, next_producer_id: self.next_producer_id };
        // Brokers go before topics, so that registering them bumps no epoch.
        let brokers = self.brokers().cloned().map(Record::BrokerRegistered);
        let configs = self.broker_configs.iter();
        let configs =
            configs.map(|(&node, set)| Record::BrokerConfigured { node, configs: Overrides::clone(set) });
        let topics = self.topics().cloned().map(Record::TopicCreated);
        std::iter::once(founded).chain(brokers).chain(configs).chain(topics)
    }

    pub fn restore(position: u64, records: impl IntoIterator<Item = Record>) -> Self {
        let mut image = Self::default();
        records.into_iter().for_each(|record| image.apply(&record));
        Self { position, ..image }
    }

    fn put(&mut self, topic: Arc<Topic>) {
        self.by_name.insert(topic.name.clone(), topic.clone());
        self.topics.insert(topic.id, topic);
    }

    fn count_replicas(&mut self, partitions: &[Partition], step: isize) {
        for &node in partitions.iter().flat_map(|partition| partition.replicas.iter()) {
            match self.replicas_on(node).saturating_add_signed(step) {
                0 => self.replica_counts.remove(&node),
                count => self.replica_counts.insert(node, count),
            };
        }
    }

    fn bump_leader_epochs(&mut self, leader: NodeId) {
        let topics = self.topics.clone();
        for topic in topics.values().filter(|topic| topic.partitions.iter().any(|p| p.leader == leader)) {
            let mut partitions = topic.partitions.to_vec();
            for partition in partitions.iter_mut().filter(|partition| partition.leader == leader) {
                partition.leader_epoch.0 += 1;
            }
            self.put(Arc::new(Topic { partitions: partitions.into(), ..Topic::clone(topic) }));
        }
    }
}
