//! What nodes say on control connections, in version 1 of the peer protocol.
//!
//! Like the stored formats these hold none of openraft's own types, and variants are only added at the end.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Voter;
use super::command::{Command, Reply};
use super::stored::{Ballot, EntryId, Payload, SnapshotFrame, Vote};
use crate::config::{Address, Voters};
use crate::types::{BrokerEpoch, ClusterId, DirectoryId, NodeId, Refusal};

/// A request, and the sender's cluster, which it may have joined since the handshake.
pub type Letter = (Option<ClusterId>, Request);

#[derive(Serialize, Deserialize)]
pub enum Request {
    Beat(Report),
    Vote {
        vote: Vote,
        last: Option<EntryId>,
        /// A pre-vote changes nothing at the voter.
        trial: bool,
    },
    Append {
        vote: Vote,
        previous: Option<EntryId>,
        entries: Vec<(EntryId, Payload)>,
        committed: Option<EntryId>,
    },
    /// Frames of a snapshot, after so many earlier ones of this transfer.
    Snapshot {
        vote: Vote,
        transfer: u64,
        earlier: usize,
        frames: Vec<SnapshotFrame>,
        is_last: bool,
    },
    /// Is answered once the image has reached this position.
    AwaitImage(u64),
    Errand(Errand),
}

#[derive(Serialize, Deserialize)]
pub enum Response {
    Beat(Report, Regard),
    Vote {
        vote: Vote,
        granted: bool,
        last: Option<EntryId>,
    },
    Appended(Option<EntryId>),
    /// The log lacks this entry.
    Conflict(EntryId),
    /// The receiver's vote: a higher one than an append's, or any after a snapshot's last frames.
    Voted(Vote),
    Noted,
    Errand(Outcome),
}

/// A status, numbered within its run, since it travels on two connections.
#[derive(Serialize, Deserialize)]
pub struct Report(pub u64, pub Status);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Status {
    pub cluster: Option<ClusterId>,
    /// Its `--peers`, while it has no cluster.
    pub founders: Voters,
    pub role: Role,
    pub ballot: Ballot,
    pub last_entry: Option<EntryId>,
    /// The position of its image.
    pub applied: u64,
    pub epoch: Option<BrokerEpoch>,
    pub stopping: bool,
    /// A write of its metadata log has hung.
    pub stuck: bool,
    /// For newcomers, whose `--peers` may lack it.
    pub controller: Option<(Voter, Address)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    Leads,
    /// It is Raft's leader, but cannot or should not go on.
    Yields,
    Stands,
    Follows,
    /// It has no leader.
    Adrift,
}

impl Role {
    pub fn lacks_leader(self) -> bool {
        matches!(self, Self::Stands | Self::Adrift)
    }
}

/// What a node makes of the sender of a beat.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Regard {
    /// Whether its own beats reach that very run. None if it sends none there.
    pub hears: Option<bool>,
    pub is_member: bool,
}

/// What only the controller can do.
#[derive(Clone, Serialize, Deserialize)]
pub enum Errand {
    Decide(Command),
    /// The sender has started. If it is new to the cluster, `aspires` asks for a vote.
    Join {
        aspires: bool,
        /// Its own `--peers` gives its id this very address, so it is meant to replace a node that was elsewhere.
        claims_id: bool,
    },
    SetVote {
        node: NodeId,
        directory: Option<DirectoryId>,
        votes: bool,
    },
    Describe,
}

#[derive(Serialize, Deserialize)]
pub enum Done {
    Decided(Reply),
    Described(Description),
    Settled,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Setback {
    /// Nothing was done, and a later try may work.
    NotNow,
    /// It may or may not take effect.
    Unknown,
    Refused(Refusal),
}

/// What was done, and the position of an image that holds it.
pub type Outcome = Result<(Done, u64), Setback>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Description {
    pub leader: NodeId,
    pub term: u64,
    /// How many entries are committed.
    pub committed: u64,
    pub members: Vec<Member>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Member {
    pub node: NodeId,
    pub directory: DirectoryId,
    pub address: Option<Address>,
    pub votes: bool,
    /// How many entries it is known to hold.
    pub entries: Option<u64>,
    /// Since it last answered this leader.
    pub silent_for: Option<Duration>,
}
