//! The protocols that classic members offer, and the one kind whose bytes the coordinator can read: `consumer`.

use std::cmp::Reverse;
use std::rc::Rc;

use bytes::{Buf, BufMut, Bytes};
use foldhash::HashMap;
use kafka_protocol::messages::consumer_protocol_assignment::TopicPartition;
use kafka_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use kafka_protocol::messages::{ConsumerProtocolAssignment, ConsumerProtocolSubscription, TopicName};
use kafka_protocol::protocol::{Decodable, Encodable, Message};

use super::Topics;
use super::context::own_bytes;
use crate::coordination::{Map, Name, own};
use crate::types::{PartitionId, TopicId};
use crate::wire;

pub const CONSUMER: Name = Name::from_static_str("consumer");

/// One member's protocols, each with its opaque metadata, best first.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Protocols(pub Rc<[(Name, Bytes)]>);

impl Protocols {
    pub fn copy_from(offered: &[JoinGroupRequestProtocol]) -> Self {
        let mut protocols: Vec<(Name, Bytes)> = Vec::with_capacity(offered.len());
        for protocol in offered {
            if protocols.iter().all(|(name, _)| *name != protocol.name) {
                protocols.push((own(&protocol.name), own_bytes(&protocol.metadata)));
            }
        }
        Self(protocols.into())
    }

    pub fn names(&self) -> impl Iterator<Item = &Name> {
        self.0.iter().map(|(name, _)| name)
    }

    /// The metadata for `protocol`, or for the member's first choice if it does not offer that.
    pub fn metadata(&self, protocol: Option<&Name>) -> Bytes {
        let chosen = self.0.iter().find(|(name, _)| Some(name) == protocol).or(self.0.first());
        chosen.map(|(_, metadata)| metadata.clone()).unwrap_or_default()
    }

    pub fn size(&self) -> usize {
        self.0.iter().map(|(name, metadata)| name.len() + metadata.len()).sum()
    }
}

/// How many of a group's classic members offer each protocol.
#[derive(Default)]
pub struct Support {
    members: usize,
    offers: HashMap<Name, usize>,
}

impl Support {
    pub fn members(&self) -> usize {
        self.members
    }

    pub fn add(&mut self, protocols: &Protocols) {
        self.members += 1;
        for name in protocols.names() {
            *self.offers.entry(name.clone()).or_default() += 1;
        }
    }

    pub fn remove(&mut self, protocols: &Protocols) {
        self.members -= 1;
        protocols.names().for_each(|name| count_down(&mut self.offers, name));
    }

    /// The first of `protocols` that every member offers.
    pub fn shared<'a>(&self, protocols: &'a Protocols) -> Option<&'a Name> {
        protocols.names().find(|name| self.offers.get(*name).copied().unwrap_or(0) == self.members)
    }

    /// The shared protocol that most members prefer.
    pub fn elect<'a>(&self, members: impl Iterator<Item = &'a Protocols>) -> Option<Name> {
        let mut votes: Map<&Name, usize> = Map::default();
        for choice in members.filter_map(|protocols| self.shared(protocols)) {
            *votes.entry(choice).or_default() += 1;
        }
        votes.into_iter().min_by_key(|(_, votes)| Reverse(*votes)).map(|(name, _)| name.clone())
    }
}

/// Takes one off a count, and forgets it at zero.
pub fn count_down<K: Eq + std::hash::Hash>(counts: &mut HashMap<K, usize>, key: &K) {
    match counts.get_mut(key) {
        Some(count) if *count > 1 => *count -= 1,
        _ => drop(counts.remove(key)),
    }
}

/// Later versions only add fields at the end, so they read as the newest known one.
fn version<M: Message>(bytes: &mut Bytes) -> Option<i16> {
    bytes.try_get_i16().ok().filter(|version| *version >= 0).map(|version| version.min(M::VERSIONS.max))
}

fn parse<M: Message + Decodable>(mut bytes: Bytes) -> Option<M> {
    let version = version::<M>(&mut bytes)?;
    wire::decode(bytes, version).ok()
}

pub fn parse_subscription(metadata: Bytes) -> Option<ConsumerProtocolSubscription> {
    parse(metadata)
}

pub fn parse_assignment(assignment: Bytes) -> Option<ConsumerProtocolAssignment> {
    if assignment.is_empty() { Some(ConsumerProtocolAssignment::default()) } else { parse(assignment) }
}

/// The partitions that a cooperative member said it still had when it joined.
pub fn owned(subscription: &ConsumerProtocolSubscription, topics: &dyn Topics) -> Vec<PartitionId> {
    partition_ids(subscription.owned_partitions.iter().map(|owned| (&owned.topic, &owned.partitions)), topics)
}

/// Sorted ids for those of the named partitions that exist.
pub fn partition_ids<'a>(
    named: impl Iterator<Item = (&'a TopicName, &'a Vec<i32>)>,
    topics: &dyn Topics,
) -> Vec<PartitionId> {
    let mut ids = Vec::new();
    for (topic, indexes) in named.filter_map(|(name, indexes)| Some((topics.by_name(name)?, indexes))) {
        ids.extend(
            indexes.iter().filter(|i| topic.has(**i)).map(|&index| PartitionId { topic: topic.id, index }),
        );
    }
    ids.sort_unstable();
    ids.dedup();
    ids
}

/// Gathers sorted partitions under their topics.
pub fn by_topic<'a>(partitions: impl IntoIterator<Item = &'a PartitionId>) -> Vec<(TopicId, Vec<i32>)> {
    let mut topics: Vec<(TopicId, Vec<i32>)> = Vec::new();
    for partition in partitions {
        match topics.last_mut() {
            Some((topic, indexes)) if *topic == partition.topic => indexes.push(partition.index),
            _ => topics.push((partition.topic, vec![partition.index])),
        }
    }
    topics
}

/// Writes an assignment as a classic leader would, in the version of the member's own subscription.
pub fn write_assignment<'a>(
    partitions: impl IntoIterator<Item = &'a PartitionId>,
    member: &Protocols,
    topics: &dyn Topics,
) -> Bytes {
    let named = by_topic(partitions).into_iter().filter_map(|(id, indexes)| {
        Some(
            TopicPartition::default().with_topic(own(topics.by_id(id)?.name).into()).with_partitions(indexes),
        )
    });
    let assignment = ConsumerProtocolAssignment::default().with_assigned_partitions(named.collect());
    let version = version::<ConsumerProtocolAssignment>(&mut member.metadata(None)).unwrap_or(0);
    let mut bytes = Vec::new();
    bytes.put_i16(version);
    assignment.encode(&mut bytes, version).map_or(Bytes::new(), |()| bytes.into())
}
