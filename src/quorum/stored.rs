//! The frames of the log and of the snapshot.
//!
//! openraft's own types change between its releases, so none of them is stored. As with metadata records,
//! variants are only added at the end and never changed.

use std::collections::BTreeSet;

use openraft::impls::leader_id_adv::LeaderId;
use openraft::type_config::alias::{EntryOf, LogIdOf, SnapshotMetaOf, VoteOf};
use openraft::{EmptyNode, Entry, EntryPayload, LogId, Membership, SnapshotMeta, StoredMembership, Vote};
use serde::{Deserialize, Serialize};

use super::{Batch, Types, Voter};
use crate::metadata::Record;

#[derive(Serialize, Deserialize)]
pub enum LogFrame {
    /// The last one counts.
    Vote {
        term: u64,
        leader: Voter,
        committed: bool,
    },
    /// Entries up to this one are in the snapshot. It goes before all entries.
    Purged(EntryId),
    Entry(EntryId, Payload),
}

#[derive(Serialize, Deserialize)]
pub enum SnapshotFrame {
    /// The first frame. `position` is the image's.
    Head {
        last: Option<EntryId>,
        members_at: Option<EntryId>,
        members: Members,
        position: u64,
    },
    Record(Record),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct EntryId {
    term: u64,
    leader: Voter,
    index: u64,
}

#[derive(Serialize, Deserialize)]
pub enum Payload {
    /// The first entry of a term.
    Blank,
    Members(Members),
    Records(Batch),
}

#[derive(Serialize, Deserialize)]
pub struct Members {
    /// Two sets while the voters change.
    voters: Vec<BTreeSet<Voter>>,
    learners: Vec<Voter>,
}

impl From<LogIdOf<Types>> for EntryId {
    fn from(id: LogIdOf<Types>) -> Self {
        Self { term: id.leader_id.term, leader: id.leader_id.node_id, index: id.index }
    }
}

impl EntryId {
    pub fn log_id(self) -> LogIdOf<Types> {
        LogId::new(LeaderId { term: self.term, node_id: self.leader }, self.index)
    }
}

impl From<&Membership<Voter, EmptyNode>> for Members {
    fn from(membership: &Membership<Voter, EmptyNode>) -> Self {
        Self {
            voters: membership.get_joint_config().clone(),
            learners: membership.non_write_voter_ids().collect(),
        }
    }
}

impl Members {
    fn membership(self) -> Membership<Voter, EmptyNode> {
        Membership::new_with_defaults(self.voters, self.learners)
    }

    pub fn snapshot_meta(self, since: Option<EntryId>, last: Option<EntryId>) -> SnapshotMetaOf<Types> {
        let last_membership = StoredMembership::new(since.map(EntryId::log_id), self.membership());
        SnapshotMeta { last_log_id: last.map(EntryId::log_id), last_membership }
    }
}

impl From<&VoteOf<Types>> for LogFrame {
    fn from(&Vote { leader_id, committed }: &VoteOf<Types>) -> Self {
        Self::Vote { term: leader_id.term, leader: leader_id.node_id, committed }
    }
}

impl From<&EntryOf<Types>> for LogFrame {
    fn from(entry: &EntryOf<Types>) -> Self {
        let payload = match &entry.payload {
            EntryPayload::Blank => Payload::Blank,
            EntryPayload::Membership(membership) => Payload::Members(membership.into()),
            EntryPayload::Normal(batch) => Payload::Records(batch.clone()),
        };
        Self::Entry(entry.log_id.into(), payload)
    }
}

impl Payload {
    pub fn entry(self, id: EntryId) -> EntryOf<Types> {
        let payload = match self {
            Self::Blank => EntryPayload::Blank,
            Self::Members(members) => EntryPayload::Membership(members.membership()),
            Self::Records(batch) => EntryPayload::Normal(batch),
        };
        Entry { log_id: id.log_id(), payload }
    }
}

impl SnapshotFrame {
    pub fn head(meta: &SnapshotMetaOf<Types>, position: u64) -> Self {
        Self::Head {
            last: meta.last_log_id.map(EntryId::from),
            members_at: meta.last_membership.log_id().map(EntryId::from),
            members: meta.last_membership.membership().into(),
            position,
        }
    }
}
