//! The metadata as one shard sees it, and how the shard's partitions follow it.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;

use super::Shard;
use crate::config::{Settings, TopicConfig};
use crate::metadata::{Image, Topic, TopicChange};
use crate::partition::Partition;
use crate::types::{ErrorCode, PartitionId, TopicId};
use crate::wire::TopicRef;

/// One image, with the settings that follow from it.
pub struct View {
    pub image: Arc<Image>,
    pub settings: Settings,
    /// Resolved on first use, for the topics that override something.
    topic_configs: RefCell<HashMap<TopicId, Arc<TopicConfig>>>,
}

impl View {
    pub(super) fn new(image: Arc<Image>, at_start: &Settings) -> Self {
        Self { settings: image.settings(at_start), image, topic_configs: RefCell::default() }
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

    pub fn config(&self, topic: &Topic) -> Arc<TopicConfig> {
        let resolve = || self.settings.topic(&topic.configs);
        if topic.configs.is_empty() {
            return resolve();
        }
        self.topic_configs.borrow_mut().entry(topic.id).or_insert_with(resolve).clone()
    }
}

impl Shard {
    /// The newest metadata. Whatever any request has been told of is in it.
    pub fn view(&self) -> Rc<View> {
        if self.images.borrow().has_changed().unwrap_or(false) {
            let image = self.images.borrow_mut().borrow_and_update().clone();
            self.apply(image);
        }
        self.view.borrow().clone()
    }

    pub(super) async fn follow_metadata(&self) {
        let mut images = self.commons.quorum.images();
        loop {
            self.view();
            if images.changed().await.is_err() {
                return;
            }
        }
    }

    fn apply(&self, image: Arc<Image>) {
        let old = self.view.borrow().clone();
        let settings_differ = image.settings_differ(&old.image);
        let new = Rc::new(match settings_differ {
            true => View::new(image, &self.commons.settings_at_start),
            false => {
                View { image, settings: old.settings.clone(), topic_configs: old.topic_configs.take().into() }
            }
        });
        self.view.replace(new.clone());
        let (mut any_changed, mut any_deleted) = (settings_differ, false);
        for change in new.image.topic_changes(&old.image) {
            any_changed = true;
            match change {
                TopicChange::Added(_) => {}
                TopicChange::Changed { new: topic, .. } => {
                    new.topic_configs.borrow_mut().remove(&topic.id);
                    self.update_partitions(&new, topic);
                }
                TopicChange::Removed(topic) => {
                    any_deleted = true;
                    new.topic_configs.borrow_mut().remove(&topic.id);
                    for (id, _) in topic.partitions_by_id() {
                        self.partitions.borrow_mut().remove(&id);
                        self.store.remove(id);
                    }
                }
            }
        }
        if settings_differ {
            new.image.topics().for_each(|topic| self.update_partitions(&new, topic));
        }
        if any_changed {
            self.update_coordinators(any_deleted, settings_differ);
        }
        self.view_changed.notify();
    }

    fn update_partitions(&self, view: &View, topic: &Topic) {
        let partitions = self.partitions.borrow();
        for (id, state) in topic.partitions_by_id() {
            if let Some(partition) = partitions.get(&id) {
                partition.update(view.config(topic), state.leader_epoch);
            }
        }
    }

    /// A partition of this shard that has been used or holds data.
    pub fn partition_in_use(&self, id: PartitionId) -> Option<Rc<Partition>> {
        self.partitions.borrow().get(&id).cloned()
    }

    /// A partition of this shard. Call `view` first, unless the work came through `routing`.
    pub fn partition(&self, id: PartitionId) -> Result<Rc<Partition>, ErrorCode> {
        if let Some(partition) = self.partition_in_use(id) {
            return Ok(partition);
        }
        let view = self.view.borrow();
        let topic = view.image.topic(id.topic).ok_or(ErrorCode::UnknownTopicOrPartition)?;
        let state = topic.partition(id.index).ok_or(ErrorCode::UnknownTopicOrPartition)?;
        let log = self.store.log(id);
        if log.damage().is_some() {
            return Err(ErrorCode::KafkaStorageError);
        }
        let partition =
            Rc::new(Partition::new(self.store.clone(), log, view.config(topic), state.leader_epoch));
        self.partitions.borrow_mut().insert(id, partition.clone());
        Ok(partition)
    }

    /// Takes on the logs that recovery found, and deletes those of topics that are gone.
    pub(super) fn adopt_logs(&self) {
        let view = self.view.borrow();
        for log in self.store.logs() {
            let Some(topic) = view.image.topic(log.id.topic) else {
                self.store.remove(log.id);
                continue;
            };
            if let Some(damage) = self.partition(log.id).err().and(log.damage()) {
                tracing::error!("partition {} of {} is offline: {damage}", log.id.index, topic.name);
            }
        }
    }
}
