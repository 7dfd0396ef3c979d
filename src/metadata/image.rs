//! The metadata after some number of records.

use std::sync::Arc;

use imbl::OrdMap;
use imbl::ordmap::DiffItem;

use super::tally::Tally;
use super::{Access, Broker, Defaults, Mirrors, Partition, Policy, Record, Standing, Topic};
use crate::config::{Overrides, Settings};
use crate::types::{ClusterId, DirectoryId, NodeId, PartitionId, ProducerId, TopicId};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Image {
    pub(super) position: u64,
    pub(super) cluster_id: ClusterId,
    pub(super) next_producer_id: ProducerId,
    pub(super) voters: usize,
    pub(super) defaults: Defaults,
    pub(super) brokers: OrdMap<NodeId, Arc<Broker>>,
    /// The cluster's defaults are under `None`.
    pub(super) broker_configs: OrdMap<Option<NodeId>, Arc<Overrides>>,
    pub(super) topics: OrdMap<TopicId, Arc<Topic>>,
    pub(super) access: Access,
    pub(super) mirrors: Arc<Mirrors>,

    // Indexes of `topics`.
    pub(super) by_name: OrdMap<Arc<str>, TopicId>,
    pub(super) by_folded_name: OrdMap<String, TopicId>,
    pub(super) tally: Tally,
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

    pub fn access(&self) -> &Access {
        &self.access
    }

    /// Comparing those of two images costs nothing while no mirror has changed.
    pub fn mirrors(&self) -> &Arc<Mirrors> {
        &self.mirrors
    }

    pub fn cluster_id(&self) -> ClusterId {
        self.cluster_id
    }

    /// The lowest producer id that no block holds.
    pub fn next_producer_id(&self) -> ProducerId {
        self.next_producer_id
    }

    /// How many voters the metadata quorum has.
    pub fn voters(&self) -> usize {
        self.voters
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
        self.topic(*self.by_name.get(name)?)
    }

    /// The topic whose name differs from this one in `.` and `_` at most.
    pub fn topic_named_like(&self, name: &str) -> Option<&Arc<Topic>> {
        self.topic(*self.by_folded_name.get(&fold_separators(name))?)
    }

    /// In order of name.
    pub fn topics(&self) -> impl ExactSizeIterator<Item = &Arc<Topic>> {
        self.by_name.values().map(|id| &self.topics[id])
    }

    pub fn partition(&self, id: PartitionId) -> Option<&Partition> {
        self.topic(id.topic)?.partition(id.index)
    }

    pub fn defaults(&self) -> Defaults {
        self.defaults
    }

    pub fn policy(&self, topic: &Topic) -> Policy {
        self.defaults.policy.overridden(&topic.configs)
    }

    /// With fewer replicas in sync, the leader must hold the high watermark.
    pub fn min_in_sync(&self, topic: &Topic, partition: &Partition) -> usize {
        self.policy(topic).min_in_sync(partition.replication_factor())
    }

    /// The replicas whose broker is fenced or unknown, or whose copy is lost.
    pub fn offline_replicas<'a>(&'a self, partition: &'a Partition) -> impl Iterator<Item = NodeId> {
        let serves = |&(node, directory): &(NodeId, DirectoryId)| {
            self.broker(node)
                .is_some_and(|broker| !broker.is_fenced() && broker.directories.contains(&directory))
                && partition.standing_of(node) != Some(Standing::Lost)
        };
        partition.copies().filter(move |copy| !serves(copy)).map(|(node, _)| node)
    }

    /// The partitions that have a replica on `node`.
    pub fn partitions_on(&self, node: NodeId) -> impl Iterator<Item = PartitionId> {
        let all = self.topics.values().flat_map(|topic| topic.partitions_by_id());
        all.filter(move |(_, state)| state.replicas.contains(&node)).map(|(id, _)| id)
    }

    /// How many partitions have a replica on `node`.
    pub fn replicas_on(&self, node: NodeId) -> usize {
        self.tally.on_node.get(node)
    }

    pub fn replicas_in(&self, node: NodeId, directory: DirectoryId) -> usize {
        self.tally.in_directory.get((node, directory))
    }

    /// How many partitions have `node` as their preferred leader.
    pub fn partitions_preferring(&self, node: NodeId) -> usize {
        self.tally.preferring.get(node)
    }

    /// The node's directory with the fewest replicas, or the nil id if the node is unknown.
    pub fn emptiest_directory(&self, node: NodeId) -> DirectoryId {
        let directories = self.broker(node).into_iter().flat_map(|broker| &broker.directories);
        directories.copied().min_by_key(|&directory| self.replicas_in(node, directory)).unwrap_or_default()
    }

    /// Those whose preferred replica is in sync and does not lead.
    pub fn misled_partitions(&self) -> impl ExactSizeIterator<Item = PartitionId> {
        self.tally.misled.iter().copied()
    }

    pub fn reassigning_partitions(&self) -> impl ExactSizeIterator<Item = PartitionId> {
        self.tally.reassigning.iter().copied()
    }

    /// Those with no leader.
    pub fn offline_partitions(&self) -> impl ExactSizeIterator<Item = PartitionId> {
        self.tally.offline.iter().copied()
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

    /// Whether dynamic broker settings or the defaults differ. If so, the settings in force for any topic may too.
    pub fn settings_differ(&self, other: &Self) -> bool {
        self.broker_configs != other.broker_configs || self.defaults != other.defaults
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

    /// The fewest records that `restore` turns into this image. They are a snapshot's content.
    pub fn records(&self) -> impl Iterator<Item = Record> {
        let founded = Record::ClusterFounded { id: self.cluster_id, next_producer_id: self.next_producer_id };
        let cluster = [founded, Record::VotersCounted(self.voters), Record::DefaultsChanged(self.defaults)];
        // Topics go last, so that the records before them change no partition.
        let brokers = self.brokers().cloned().map(Record::BrokerRegistered);
        let configs = self.broker_configs.iter();
        let configs =
            configs.map(|(&node, set)| Record::BrokerConfigured { node, configs: Overrides::clone(set) });
        let topics = self.topics().cloned().map(Record::TopicCreated);
        let access = self.access.changes().map(|change| Record::AccessChanged(change.into()));
        let mirrors = self.mirrors.changes().map(|change| Record::MirrorChanged(change.into()));
        cluster.into_iter().chain(brokers).chain(configs).chain(access).chain(mirrors).chain(topics)
    }

    pub fn restore(position: u64, records: impl IntoIterator<Item = Record>) -> Self {
        let mut image = Self::default();
        records.into_iter().for_each(|record| image.apply(&record));
        Self { position, ..image }
    }
}
