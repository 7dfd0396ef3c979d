//! Creating, growing and deleting topics, with Kafka's error codes.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::placement::{Growth, bad_assignment};
use super::{Controller, Outcomes};
use crate::config::{Overrides, Scope};
use crate::metadata::{OFFSETS_TOPIC, Partition, Record, TRANSACTIONS_TOPIC, Topic, fold_separators};
use crate::types::{ErrorCode, NodeId, Refusal, TopicId};

pub(super) const MAX_NAME_BYTES: usize = 249;

/// Kafka's internal topics. One that a client made, with settings of its own, could lose a coordinator's state.
const RESERVED_NAMES: [&str; 4] =
    [OFFSETS_TOPIC, TRANSACTIONS_TOPIC, "__share_group_state", "__cluster_metadata"];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NewTopic {
    pub name: String,
    /// -1 is the broker's default.
    pub partitions: i32,
    /// -1 is the broker's default.
    pub replication_factor: i16,
    /// Partition indexes with their replicas, in place of the two counts.
    pub assignments: Vec<(i32, Vec<NodeId>)>,
    pub configs: Vec<(String, Option<String>)>,
    /// Made by the node for itself: it may take a reserved name and pass the partition limits, and gets no
    /// more replicas than there are brokers.
    pub internal: bool,
}

impl NewTopic {
    /// A topic with the broker's defaults.
    pub fn named(name: impl Into<String>) -> Self {
        let (assignments, configs) = Default::default();
        Self {
            name: name.into(),
            partitions: -1,
            replication_factor: -1,
            assignments,
            configs,
            internal: false,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NewPartitions {
    pub topic: String,
    /// The total, old ones included.
    pub count: i32,
    /// The replicas of each new partition.
    pub assignments: Option<Vec<Vec<NodeId>>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum TopicRef {
    Name(String),
    Id(TopicId),
}

pub fn check_topic_name(name: &str) -> Result<(), Refusal> {
    let problem = if !(1..=MAX_NAME_BYTES).contains(&name.len()) {
        format!("a topic's name must have 1 to {MAX_NAME_BYTES} characters")
    } else if let Some(illegal) = name.chars().find(|&c| !c.is_ascii_alphanumeric() && !"._-".contains(c)) {
        format!("a topic's name may hold only ASCII letters, digits, '.', '_' and '-', not {illegal:?}")
    } else if name == "." || name == ".." {
        format!("a topic cannot be named {name:?}")
    } else {
        return Ok(());
    };
    Err(Refusal::new(ErrorCode::InvalidTopicException, problem))
}

impl Controller {
    /// `new_id` gives a random id for each topic.
    pub fn create_topics(
        &mut self,
        topics: Vec<NewTopic>,
        validate_only: bool,
        mut new_id: impl FnMut() -> TopicId,
    ) -> Outcomes<Arc<Topic>> {
        self.each(topics, validate_only, |new| new.name.clone(), |this, new| this.create_topic(new, new_id()))
    }

    pub fn create_partitions(&mut self, topics: Vec<NewPartitions>, validate_only: bool) -> Outcomes<()> {
        let add = |this: &mut Self, new: NewPartitions| {
            this.refuse_mirrored(&*this.topic_named(&new.topic)?, "its partitions")?;
            this.add_partitions(new)
        };
        self.each(topics, validate_only, |new| new.topic.clone(), add)
    }

    /// Returns each topic as it was.
    pub fn delete_topics(&mut self, topics: Vec<TopicRef>) -> Outcomes<Arc<Topic>> {
        // A topic that is given both by name and by id is a duplicate too.
        let by_id = |topic: TopicRef| match &topic {
            TopicRef::Name(name) => {
                self.image.topic_named(name).map_or(topic, |found| TopicRef::Id(found.id))
            }
            TopicRef::Id(_) => topic,
        };
        let topics = topics.into_iter().map(by_id).collect();
        self.each(topics, false, TopicRef::clone, Self::delete_topic)
    }

    pub(super) fn create_topic(&mut self, mut new: NewTopic, id: TopicId) -> Result<Arc<Topic>, Refusal> {
        self.check_name_is_free(&new)?;
        let configs = self.initial_configs(&new.configs)?;
        let partitions =
            if new.assignments.is_empty() { self.placed(&new, id)? } else { self.assigned(&mut new, id)? };
        let (name, internal) = (new.name.into(), new.internal);
        let topic = Arc::new(Topic { id, name, internal, configs, partitions: partitions.into() });
        self.emit(Record::TopicCreated(topic.clone()));
        Ok(topic)
    }

    fn check_name_is_free(&self, NewTopic { name, internal, .. }: &NewTopic) -> Result<(), Refusal> {
        check_topic_name(name)?;
        match self.image.topic_named_like(name).map(|topic| &*topic.name) {
            Some(same) if same == name => {
                Err(Refusal::new(ErrorCode::TopicAlreadyExists, format!("Topic '{name}' already exists.")))
            }
            Some(other) => {
                let message =
                    format!("{name} collides with the topic {other}: metrics do not tell '.' from '_'");
                Err(Refusal::new(ErrorCode::InvalidTopicException, message))
            }
            None if !internal && RESERVED_NAMES.contains(&&*fold_separators(name)) => Err(Refusal::new(
                ErrorCode::InvalidRequest,
                format!("{name} is reserved for an internal topic"),
            )),
            None => Ok(()),
        }
    }

    fn initial_configs(&mut self, given: &[(String, Option<String>)]) -> Result<Overrides, Refusal> {
        let mut configs = Overrides::new();
        for (name, value) in given {
            Scope::Topic.check_name(name, &mut self.hints)?;
            let Some(value) = value else {
                return Err(Refusal::new(ErrorCode::InvalidConfig, format!("{name} has a null value")));
            };
            configs.insert(name.clone(), Scope::Topic.parse(name, value)?);
        }
        self.settings.check_together(&configs)?;
        Ok(configs)
    }

    fn placed(&self, new: &NewTopic, topic: TopicId) -> Result<Vec<Partition>, Refusal> {
        let (defaults, brokers) = (self.settings.broker(), self.image.brokers().len());
        let factor = match (new.replication_factor, defaults.default_replication_factor) {
            // Nodes that are down or still starting count, or the topic would keep too few replicas for ever.
            (-1, None) => brokers.max(self.image.voters()).min(3),
            (-1, Some(factor)) | (factor @ 1.., _) => factor.unsigned_abs().into(),
            _ => {
                let message = "the replication factor must be at least 1, or -1 for the default";
                return Err(Refusal::new(ErrorCode::InvalidReplicationFactor, message));
            }
        };
        let count = match new.partitions {
            -1 => defaults.num_partitions,
            count @ 1.. => count,
            _ => {
                let message = "the number of partitions must be at least 1, or -1 for the default";
                return Err(Refusal::new(ErrorCode::InvalidPartitions, message));
            }
        };
        let replication_factor = if new.internal { factor.min(brokers) } else { factor };
        self.place(&Growth { topic, internal: new.internal, indexes: 0..count as usize, replication_factor })
    }

    fn assigned(&self, new: &mut NewTopic, topic: TopicId) -> Result<Vec<Partition>, Refusal> {
        if (new.partitions, new.replication_factor) != (-1, -1) {
            let message =
                "with an assignment, the number of partitions and the replication factor must be -1";
            return Err(Refusal::new(ErrorCode::InvalidRequest, message));
        }
        new.assignments.sort_by_key(|&(index, _)| index);
        let (indexes, lists): (Vec<_>, Vec<_>) = new.assignments.drain(..).unzip();
        if indexes.into_iter().zip(0..).any(|(index, expected)| index != expected) {
            return Err(bad_assignment(
                "the assignment must name each partition once, from 0 and with no gap",
            ));
        }
        let replication_factor = lists.first().map_or(0, Vec::len);
        self.assign(
            &Growth { topic, internal: new.internal, indexes: 0..lists.len(), replication_factor },
            lists,
        )
    }

    pub(super) fn add_partitions(&mut self, new: NewPartitions) -> Result<(), Refusal> {
        let topic = self.topic_named(&new.topic)?;
        refuse_internal(&topic, "its keys would move to other partitions")?;
        let existing = topic.partitions.len();
        let indexes = existing..usize::try_from(new.count).unwrap_or(0);
        if indexes.is_empty() {
            let message = format!("the topic already has {existing} partitions, so {} adds none", new.count);
            return Err(Refusal::new(ErrorCode::InvalidPartitions, message));
        }
        let added = indexes.len();
        let growth = Growth {
            topic: topic.id,
            internal: false,
            indexes,
            replication_factor: topic.replication_factor(),
        };
        let partitions = match new.assignments {
            None => self.place(&growth)?,
            Some(lists) if lists.len() == added => self.assign(&growth, lists)?,
            Some(lists) => {
                return Err(bad_assignment(format!(
                    "{added} partitions are added, but {} assigned",
                    lists.len()
                )));
            }
        };
        self.emit(Record::PartitionsAdded { topic: topic.id, partitions });
        Ok(())
    }

    fn delete_topic(&mut self, topic: TopicRef) -> Result<Arc<Topic>, Refusal> {
        if !self.settings.broker().delete_topics {
            return Err(Refusal::new(ErrorCode::TopicDeletionDisabled, "delete.topic.enable is false"));
        }
        let topic = match topic {
            TopicRef::Name(name) => self.topic_named(&name)?,
            TopicRef::Id(id) => self.image.topic(id).cloned().ok_or(ErrorCode::UnknownTopicId)?,
        };
        refuse_internal(&topic, "its coordinator would lose its state")?;
        self.emit(Record::TopicDeleted(topic.id));
        Ok(topic)
    }
}

fn refuse_internal(topic: &Topic, harm: &str) -> Result<(), Refusal> {
    if topic.internal {
        return Err(Refusal::new(ErrorCode::InvalidRequest, format!("{} is internal: {harm}", topic.name)));
    }
    Ok(())
}
