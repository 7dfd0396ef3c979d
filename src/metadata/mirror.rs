//! The other clusters that this one copies from, and the topics that are their copies. These types are a stored format.

use std::fmt;
use std::sync::Arc;

use imbl::OrdMap;
use serde::{Deserialize, Serialize};

use crate::config::{Overrides, Scram};
use crate::types::TopicId;

/// These are about a cluster's own replicas and disks, so a copy does not take them from its source.
const LOCAL_SETTINGS: [&str; 7] = [
    "min.insync.replicas",
    "write.caching",
    "unclean.leader.election.enable",
    "flush.messages",
    "flush.ms",
    "leader.replication.throttled.replicas",
    "follower.replication.throttled.replicas",
];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Mirrors {
    by_name: OrdMap<Arc<str>, Arc<Mirror>>,
    topics: OrdMap<TopicId, MirroredTopic>,
    were_used: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum MirrorChange {
    Set(Arc<Mirror>),
    Deleted(Arc<str>),
    TopicSet(TopicId, MirroredTopic),
    /// It is an ordinary topic from now on.
    TopicReleased(TopicId),
    /// Only in snapshots: there has been a mirror, even if none is left.
    Used,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mirror {
    pub name: Arc<str>,
    pub plan: MirrorPlan,
    pub phase: MirrorPhase,
}

/// What an administrator has asked for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MirrorPlan {
    /// Each is `HOST:PORT`.
    pub brokers: Vec<String>,
    /// A regular expression for whole names.
    pub pattern: String,
    /// Bytes a second, on each node.
    pub rate: Option<u64>,
    pub tls: Option<SourceTls>,
    pub login: Option<SourceLogin>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum MirrorPhase {
    Copying,
    Paused,
    /// Nothing more is copied. Each topic is released once its open transactions are aborted.
    Promoting,
    /// It has no topics and no credentials left.
    Promoted,
}

/// In PEM, and never a path: a node reads no file for a client.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SourceTls {
    /// `None` trusts those of each node's system.
    pub authorities: Option<Hidden>,
    /// A chain of certificates, and its key.
    pub identity: Option<(Hidden, Hidden)>,
    pub key_password: Option<Hidden>,
    pub any_host: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SourceLogin {
    /// With no `scram`, it is PLAIN.
    Password { scram: Option<Scram>, user: String, password: Hidden },
    /// OAuth's client credentials grant.
    Issuer { url: Hidden, client: String, secret: Hidden, scope: Option<String> },
}

/// Stored text that no log line can show by accident.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hidden(pub String);

impl fmt::Debug for Hidden {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[hidden]")
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MirroredTopic {
    pub mirror: Arc<str>,
    /// Its id at the source, which is nil if the source is too old to have ids.
    pub origin: TopicId,
    pub state: CopyState,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CopyState {
    /// It was here before, and was seen to be empty. Writers are shut out, so that a second look can be trusted.
    Claimed,
    Following,
    /// With the reason.
    Stopped(Arc<str>),
}

/// Who may append to a topic's partitions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intake {
    Clients,
    /// Only the markers of transactions that slipped in before the claim.
    Claimed,
    Mirror,
    Nobody,
    /// Only the markers that abort what the source left open.
    Promotion,
}

pub fn follows_source(setting: &str) -> bool {
    !LOCAL_SETTINGS.contains(&setting)
}

/// Those of a topic's overrides that a mirror keeps in step with the source.
pub fn followed(configs: &Overrides) -> impl Iterator<Item = (&String, &String)> {
    configs.iter().filter(|(name, _)| follows_source(name))
}

impl MirrorPlan {
    pub fn has_secrets(&self) -> bool {
        self.login.is_some() || self.tls.as_ref().is_some_and(|tls| tls.identity.is_some())
    }
}

impl Mirrors {
    pub fn get(&self, name: &str) -> Option<&Arc<Mirror>> {
        self.by_name.get(name)
    }

    /// Whether the metadata may hold records that releases from before mirrors cannot read.
    pub fn were_used(&self) -> bool {
        self.were_used
    }

    /// In order of name.
    pub fn all(&self) -> impl ExactSizeIterator<Item = &Arc<Mirror>> {
        self.by_name.values()
    }

    pub fn topic(&self, id: TopicId) -> Option<&MirroredTopic> {
        self.topics.get(&id)
    }

    pub fn topics(&self) -> impl Iterator<Item = TopicId> {
        self.topics.keys().copied()
    }

    pub fn topics_of<'a>(&'a self, mirror: &'a str) -> impl Iterator<Item = (TopicId, &'a MirroredTopic)> {
        self.topics.iter().filter(move |(_, topic)| *topic.mirror == *mirror).map(|(&id, topic)| (id, topic))
    }

    pub fn intake(&self, id: TopicId) -> Intake {
        let Some(topic) = self.topic(id) else { return Intake::Clients };
        match (&topic.state, self.get(&topic.mirror).map(|mirror| mirror.phase)) {
            (CopyState::Claimed, _) => Intake::Claimed,
            (_, Some(MirrorPhase::Promoting)) => Intake::Promotion,
            (CopyState::Following, Some(MirrorPhase::Copying)) => Intake::Mirror,
            _ => Intake::Nobody,
        }
    }

    pub(super) fn apply(&mut self, change: &MirrorChange) {
        self.were_used = true;
        match change {
            MirrorChange::Used => {}
            MirrorChange::Set(mirror) => drop(self.by_name.insert(mirror.name.clone(), mirror.clone())),
            MirrorChange::Deleted(name) => drop(self.by_name.remove(name)),
            MirrorChange::TopicSet(id, topic) => drop(self.topics.insert(*id, topic.clone())),
            MirrorChange::TopicReleased(id) => drop(self.topics.remove(id)),
        }
    }

    /// Those that make this out of nothing.
    pub(super) fn changes(&self) -> impl Iterator<Item = MirrorChange> {
        let topics = self.topics.iter().map(|(&id, topic)| MirrorChange::TopicSet(id, topic.clone()));
        self.all()
            .cloned()
            .map(MirrorChange::Set)
            .chain(topics)
            .chain(self.were_used.then_some(MirrorChange::Used))
    }
}
