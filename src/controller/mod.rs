//! Decides what a request does to the metadata: an image and a request give records and a reply.
//!
//! It has no I/O, clock or randomness of its own. It replays each record that it emits on its own copy of the
//! image, so that a request sees those before it, and one sync can cover them all. A reply may be sent only
//! once the records are committed.

mod access;
mod cluster;
mod configs;
mod elections;
mod mirrors;
mod news;
mod placement;
mod reassignments;
mod spread;
#[cfg(test)]
mod tests;
mod topics;

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;

pub use access::AccessRequest;
pub use cluster::Registration;
pub use configs::{Alteration, ConfigResource, Edit, Operation};
pub use elections::{Election, needs_tending};
pub use mirrors::MirrorRequest;
pub use news::ReplicaNews;
pub use reassignments::{Move, PartitionRef};
pub use topics::{NewPartitions, NewTopic, TopicRef, check_topic_name};

use crate::config::Settings;
use crate::metadata::{Defaults, Draft, Image, Partition, Record, Topic};
use crate::types::{ErrorCode, PartitionId, Refusal};

/// The most topics or other resources in one request.
const MAX_ITEMS: usize = 100_000;

/// How many unknown settings get the nearest known name in one round. Each search compares it with them all.
const MAX_HINTS: usize = 16;

/// One outcome for each item of a request, in its order.
pub type Outcomes<T> = Vec<Result<T, Refusal>>;

pub struct Controller {
    image: Image,
    settings: Settings,
    records: Vec<Record>,
    hints: usize,
}

impl Controller {
    pub fn new(image: Image, at_start: &Settings) -> Self {
        Self { settings: image.settings(at_start), image, records: Vec::new(), hints: MAX_HINTS }
    }

    /// The records that the requests so far have emitted.
    pub fn into_records(self) -> Vec<Record> {
        self.records
    }

    /// The metadata as the requests so far have left it.
    pub fn image(&self) -> &Image {
        &self.image
    }

    fn emit(&mut self, record: Record) {
        self.image.apply(&record);
        let changes_settings = matches!(record, Record::BrokerConfigured { .. });
        self.records.push(record);
        if changes_settings {
            self.settings = self.image.settings(&self.settings);
            self.publish_defaults();
        }
    }

    fn publish_defaults(&mut self) {
        let defaults = Defaults::of(&self.settings);
        if defaults != self.image.defaults() {
            self.emit(Record::DefaultsChanged(defaults));
        }
    }

    /// Changes one partition, if it exists and `change` leaves it different.
    fn revise(&mut self, id: PartitionId, change: impl FnOnce(&mut Draft, &Partition)) {
        let Some((topic, old)) = self.image.topic(id.topic).zip(self.image.partition(id)) else { return };
        let mut draft = Draft::new(&self.image, self.image.policy(topic), old);
        change(&mut draft, old);
        if let Some(partition) = draft.finish() {
            self.emit(Record::PartitionChanged { id, partition });
        }
    }

    /// Decides each item of a request alone. Items that share a key are all refused, since no order among
    /// them is right. With `validate_only` the outcomes are the same, and nothing is emitted.
    fn each<Item, Key: Eq + Hash, T>(
        &mut self,
        items: Vec<Item>,
        validate_only: bool,
        key: impl Fn(&Item) -> Key,
        mut decide: impl FnMut(&mut Self, Item) -> Result<T, Refusal>,
    ) -> Outcomes<T> {
        if items.len() > MAX_ITEMS {
            // No message, since it would be repeated for every item.
            return items.iter().map(|_| Err(ErrorCode::PolicyViolation.into())).collect();
        }
        let mut trial = validate_only.then(|| Self::new(self.image.clone(), &self.settings));
        let controller = trial.as_mut().unwrap_or(self);
        let mut mentions = HashMap::new();
        for item in &items {
            *mentions.entry(key(item)).or_insert(0) += 1;
        }
        let outcome = |item| match mentions[&key(&item)] {
            1 => decide(controller, item),
            _ => Err(Refusal::new(ErrorCode::InvalidRequest, "the request names it more than once")),
        };
        items.into_iter().map(outcome).collect()
    }

    fn topic_named(&self, name: &str) -> Result<Arc<Topic>, Refusal> {
        let unknown = || Refusal::new(ErrorCode::UnknownTopicOrPartition, "the topic does not exist");
        self.image.topic_named(name).cloned().ok_or_else(unknown)
    }
}
