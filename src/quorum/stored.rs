//! The frames of the log and of the snapshot.
//!
//! openraft's own types change between its releases, so none of them is stored or sent. As with metadata records,
//! variants are only added at the end and never changed.

use std::collections::{BTreeMap, BTreeSet};

use openraft::impls::leader_id_adv::LeaderId;
use openraft::type_config::alias::{EntryOf, LogIdOf, SnapshotOf, VoteOf};
use openraft::{Entry, EntryPayload, LogId, Snapshot, SnapshotMeta, StoredMembership};
use postcard::ser_flavors::Size;
use serde::{Deserialize, Serialize};

use super::{Batch, Membership, Seat, Types, Voter};
use crate::metadata::{Image, Record};
use crate::types::ClusterId;

#[derive(Serialize, Deserialize)]
pub enum LogFrame {
    /// Whose log it is. It goes before all others.
    Owner(ClusterId, Voter),
    /// The last one counts.
    Vote(Vote),
    /// Entries up to this one are in the snapshot.
    Purged(EntryId),
    Entry(EntryId, Payload),
    /// The entries from this index on are void.
    Truncated(u64),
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

/// A term, and the node that leads or stands in it. Of two in one term, the higher node wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Ballot {
    pub term: u64,
    pub leader: Voter,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Vote {
    ballot: Ballot,
    won: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct EntryId {
    ballot: Ballot,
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
    /// Of learners too.
    seats: BTreeMap<Voter, Seat>,
}

pub fn encoded_size(value: &impl Serialize) -> usize {
    postcard::serialize_with_flavor(value, Size::default()).expect("derived encoders do not fail")
}

impl From<LeaderId<u64, Voter>> for Ballot {
    fn from(id: LeaderId<u64, Voter>) -> Self {
        Self { term: id.term, leader: id.node_id }
    }
}

impl Ballot {
    pub fn raft(self) -> LeaderId<u64, Voter> {
        LeaderId { term: self.term, node_id: self.leader }
    }
}

impl From<VoteOf<Types>> for Vote {
    fn from(vote: VoteOf<Types>) -> Self {
        Self { ballot: vote.leader_id.into(), won: vote.committed }
    }
}

impl Vote {
    pub fn raft(self) -> VoteOf<Types> {
        openraft::Vote { leader_id: self.ballot.raft(), committed: self.won }
    }
}

impl From<LogIdOf<Types>> for EntryId {
    fn from(id: LogIdOf<Types>) -> Self {
        Self { ballot: id.leader_id.into(), index: id.index }
    }
}

impl EntryId {
    /// Whether `ids` follow `previous` with no gap, and with no term before an earlier one's.
    pub fn are_consecutive(mut previous: Option<Self>, mut ids: impl Iterator<Item = Self>) -> bool {
        ids.all(|id| match previous.replace(id) {
            Some(before) => before.index.checked_add(1) == Some(id.index) && before.ballot <= id.ballot,
            None => id.index == 0,
        })
    }

    pub fn log_id(self) -> LogIdOf<Types> {
        LogId::new(self.ballot.raft(), self.index)
    }
}

impl From<&Membership> for Members {
    fn from(membership: &Membership) -> Self {
        let seats = membership.nodes().map(|(&voter, seat)| (voter, seat.clone())).collect();
        Self { voters: membership.get_joint_config().clone(), seats }
    }
}

impl Members {
    fn membership(mut self) -> Membership {
        for &voter in self.voters.iter().flatten() {
            self.seats.entry(voter).or_default();
        }
        Membership::new(self.voters, self.seats).expect("every voter has a seat")
    }
}

impl From<&EntryOf<Types>> for Payload {
    fn from(entry: &EntryOf<Types>) -> Self {
        match &entry.payload {
            EntryPayload::Blank => Self::Blank,
            EntryPayload::Membership(membership) => Self::Members(membership.into()),
            EntryPayload::Normal(batch) => Self::Records(batch.clone()),
        }
    }
}

impl From<&EntryOf<Types>> for LogFrame {
    fn from(entry: &EntryOf<Types>) -> Self {
        Self::Entry(entry.log_id.into(), entry.into())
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
    pub fn all(Snapshot { meta, snapshot: image }: &SnapshotOf<Types, Image>) -> impl Iterator<Item = Self> {
        let head = Self::Head {
            last: meta.last_log_id.map(EntryId::from),
            members_at: meta.last_membership.log_id().map(EntryId::from),
            members: meta.last_membership.membership().into(),
            position: image.position(),
        };
        std::iter::once(head).chain(image.records().map(Self::Record))
    }

    /// None unless the frames are a head and then records.
    pub fn restore(frames: Vec<Self>) -> Option<SnapshotOf<Types, Image>> {
        let mut frames = frames.into_iter();
        let Self::Head { last, members_at, members, position } = frames.next()? else { return None };
        let records = frames.map(|frame| if let Self::Record(record) = frame { Some(record) } else { None });
        let last_membership = StoredMembership::new(members_at.map(EntryId::log_id), members.membership());
        Some(Snapshot {
            meta: SnapshotMeta { last_log_id: last.map(EntryId::log_id), last_membership },
            snapshot: Image::restore(position, records.collect::<Option<Vec<_>>>()?),
        })
    }
}
