//! What each record does to the image.

use std::sync::Arc;

use super::draft::Handed;
use super::{Broker, Draft, Image, MirrorChange, Partition, Record, Topic, fold_separators};
use crate::config::Overrides;
use crate::types::{NodeId, PartitionId, TopicId};

impl Image {
    /// Replays the next record. One about a topic or a broker that does not exist has no effect.
    pub fn apply(&mut self, record: &Record) {
        self.position = self.position.saturating_add(1);
        match record {
            Record::ClusterFounded { id, next_producer_id } => {
                self.cluster_id = *id;
                self.next_producer_id = *next_producer_id;
            }
            Record::BrokerRegistered(broker) => {
                self.brokers.insert(broker.id, broker.clone());
                self.revise_replicas_on(broker.id, |draft| draft.restart(broker));
            }
            Record::BrokerChanged { node, state } => {
                self.change_broker(*node, |broker| broker.state = *state);
                self.revise_replicas_on(*node, |_| {});
            }
            Record::BrokerUnregistered(node) => {
                self.brokers.remove(node);
                self.broker_configs.remove(&Some(*node));
                self.revise_replicas_on(*node, |draft| draft.lose(*node));
            }
            Record::DirectoryFailed { node, directory } => {
                self.change_broker(*node, |broker| broker.directories.retain(|usable| usable != directory));
                let lay_there = |partition: &Partition| partition.directory_of(*node) == Some(*directory);
                self.revise(self.topic_ids(), lay_there, |draft| draft.lose(*node));
            }
            Record::AccessChanged(change) => self.access.apply(change),
            Record::MirrorChanged(change) => Arc::make_mut(&mut self.mirrors).apply(change),
            Record::TopicCreated(topic) => self.add_topic(topic),
            Record::TopicDeleted(id) => self.remove_topic(*id),
            Record::PartitionsAdded { topic, partitions } => self.add_partitions(*topic, partitions),
            Record::PartitionChanged { id, partition } => self.put_partition(*id, partition.clone()),
            Record::TopicConfigured { topic, configs } => self.configure_topic(*topic, configs),
            Record::BrokerConfigured { node, configs } => {
                self.broker_configs.insert(*node, Arc::new(configs.clone()));
            }
            Record::DefaultsChanged(defaults) => {
                self.defaults = *defaults;
                self.revise(self.topic_ids(), depends_on_policy, |_| {});
            }
            Record::VotersCounted(voters) => self.voters = *voters,
            Record::ProducerIdsAllocated { next } => self.next_producer_id = *next,
        }
    }

    /// About how many partitions `apply` visits for `record`, beyond those that the record holds.
    pub fn partitions_visited_by(&self, record: &Record) -> usize {
        match record {
            Record::BrokerRegistered(broker) => self.replicas_on(broker.id),
            Record::BrokerChanged { node, .. }
            | Record::BrokerUnregistered(node)
            | Record::DirectoryFailed { node, .. } => self.replicas_on(*node),
            Record::TopicConfigured { topic, .. } => self.topic(*topic).map_or(0, |it| it.partitions.len()),
            Record::DefaultsChanged(_) => self.brokers().map(|broker| self.replicas_on(broker.id)).sum(),
            _ => 0,
        }
    }

    fn change_broker(&mut self, node: NodeId, change: impl FnOnce(&mut Broker)) {
        if let Some(broker) = self.brokers.get_mut(&node) {
            change(Arc::make_mut(broker));
        }
    }

    fn add_topic(&mut self, topic: &Arc<Topic>) {
        // No controller writes such a record, and the indexes could not hold both topics.
        if self.topics.contains_key(&topic.id) || self.by_name.contains_key(&topic.name) {
            return;
        }
        topic.partitions_by_id().for_each(|(id, partition)| self.tally.note(id, None, Some(partition)));
        self.by_name.insert(topic.name.clone(), topic.id);
        self.by_folded_name.insert(fold_separators(&topic.name), topic.id);
        self.topics.insert(topic.id, topic.clone());
    }

    fn remove_topic(&mut self, id: TopicId) {
        let Some(topic) = self.topics.remove(&id) else { return };
        topic.partitions_by_id().for_each(|(id, partition)| self.tally.note(id, Some(partition), None));
        self.by_name.remove(&topic.name);
        self.by_folded_name.remove(&fold_separators(&topic.name));
        if self.mirrors.topic(id).is_some() {
            Arc::make_mut(&mut self.mirrors).apply(&MirrorChange::TopicReleased(id));
        }
    }

    fn add_partitions(&mut self, id: TopicId, added: &[Partition]) {
        let Some(topic) = self.topics.get_mut(&id).map(Arc::make_mut) else { return };
        for (index, partition) in (topic.partitions.len() as i32..).zip(added) {
            self.tally.note(PartitionId { topic: id, index }, None, Some(partition));
        }
        topic.partitions.extend(added);
    }

    fn configure_topic(&mut self, id: TopicId, configs: &Overrides) {
        let Some(topic) = self.topics.get_mut(&id).map(Arc::make_mut) else { return };
        topic.configs = configs.clone();
        self.revise(vec![id], depends_on_policy, |_| {});
    }

    /// It copies only what an older image still shares, so many changes in a row cost little each.
    fn put_partition(&mut self, id: PartitionId, new: Partition) {
        let topic = self.topics.get_mut(&id.topic).map(Arc::make_mut);
        if let Some(old) = topic.and_then(|topic| topic.partitions.get_mut(usize::try_from(id.index).ok()?)) {
            self.tally.note(id, Some(old), Some(&new));
            *old = new;
        }
    }

    fn topic_ids(&self) -> Vec<TopicId> {
        self.topics.keys().copied().collect()
    }

    fn revise_replicas_on(&mut self, node: NodeId, change: impl Fn(&mut Draft)) {
        self.revise(self.topic_ids(), |partition| partition.replicas.contains(&node), change);
    }

    /// Makes `change`, and all that follows from it, to each of the topics' partitions that is `concerned`.
    fn revise(
        &mut self,
        topics: Vec<TopicId>,
        concerned: impl Fn(&Partition) -> bool,
        change: impl Fn(&mut Draft),
    ) {
        let mut handed = Handed::new();
        for topic in topics {
            let Some(topic) = self.topic(topic).cloned() else { continue };
            let policy = self.policy(&topic);
            for (id, partition) in topic.partitions_by_id().filter(|(_, partition)| concerned(partition)) {
                let mut draft = Draft::new(self, policy, partition);
                change(&mut draft);
                if let Some(new) = draft.finish_among(&mut handed) {
                    self.put_partition(id, new);
                }
            }
        }
    }
}

/// Whether another minimum or another rule of election could change it at once.
fn depends_on_policy(partition: &Partition) -> bool {
    !partition.eligible.is_empty() || partition.reassignment.is_some()
}
