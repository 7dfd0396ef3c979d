//! The classic protocol: all members join, one of them assigns, and all fetch their share.
//!
//! A rebalance lives in memory, and its outcome is stored as one record. No assignment leaves before that record,
//! so a restart may repeat a rebalance but never contradicts one.

mod join;
mod rebalance;
mod sync;
mod waiters;

use std::time::Instant;

use bytes::Bytes;
use foldhash::HashMap;
pub use join::Join;
pub use sync::check_protocol;
use waiters::Waiters;

use super::context::Turn;
use super::protocols::{CONSUMER, Protocols, Support, parse_subscription};
use crate::coordination::{Map, Name, Set, Timers};
use crate::types::{ErrorCode, Timestamp};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member {
    pub instance: Option<Name>,
    pub client_id: Name,
    pub host: Name,
    pub rebalance_timeout_ms: i32,
    pub session_timeout_ms: i32,
    pub protocols: Protocols,
    /// From the last finished rebalance. It outlasts the start of the next, as the member's ownership may.
    pub assignment: Bytes,
    /// It has been in no generation yet, so it owns nothing.
    pub newcomer: bool,
}

/// A group as it is stored. Members without a leader mean that a rebalance is due.
#[derive(Debug, PartialEq, Eq)]
pub struct Snapshot {
    pub protocol_type: Name,
    pub generation: i32,
    pub protocol: Option<Name>,
    pub leader: Option<Name>,
    pub at: Timestamp,
    pub members: Vec<(Name, Member)>,
}

/// Who a request says it is from.
#[derive(Clone, Copy)]
pub struct Claim<'a> {
    pub member_id: &'a Name,
    pub instance: Option<&'a Name>,
    pub generation: i32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Phase {
    #[default]
    Empty,
    /// The first members of an empty group wait for others that are starting too, but not past `until`.
    Gathering {
        until: Instant,
    },
    Joining,
    Syncing,
    Stable,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Timer {
    /// A member's session, or the life of a pending id. It does not run while the member waits for a reply.
    Session(Name),
    /// The end of the time to join, or to sync.
    Phase,
}

#[derive(Default)]
pub struct Classic {
    pub phase: Phase,
    pub generation: i32,
    pub protocol_type: Name,
    pub protocol: Option<Name>,
    /// When the group's record was written, if it has one.
    pub stored_at: Option<Timestamp>,
    pub members: Map<Name, Member>,
    leader: Option<Name>,
    instances: HashMap<Name, Name>,
    support: Support,
    metadata_bytes: usize,
    /// Ids that were handed out with `MEMBER_ID_REQUIRED`.
    pending: Set<Name>,
    /// They wait for a sync while the phase is `Syncing`, and otherwise for a join.
    waiters: Waiters,
    unsynced: Set<Name>,
    /// A static member has an id that the stored group lacks.
    renamed: bool,
    timers: Timers<Timer>,
}

impl Classic {
    pub fn is_vacant(&self) -> bool {
        self.stored_at.is_none() && self.members.is_empty() && self.pending.is_empty()
    }

    pub fn apply(&mut self, snapshot: Option<Snapshot>) {
        let Some(snapshot) = snapshot else { return *self = Self::default() };
        self.phase = match snapshot.leader {
            _ if snapshot.members.is_empty() => Phase::Empty,
            Some(_) => Phase::Stable,
            None => Phase::Joining,
        };
        (self.protocol_type, self.protocol) = (snapshot.protocol_type, snapshot.protocol);
        (self.generation, self.leader, self.stored_at) =
            (snapshot.generation, snapshot.leader, Some(snapshot.at));
        (self.support, self.metadata_bytes, self.renamed) = (Support::default(), 0, false);
        self.members.clear();
        self.instances.clear();
        for (id, member) in snapshot.members {
            self.insert(id, member);
        }
    }

    pub fn write(&mut self, turn: &mut Turn, snapshot: Option<Snapshot>) {
        turn.records.push_classic(turn.group_id, snapshot.as_ref());
        self.apply(snapshot);
    }

    /// Sends away all who wait, and deletes the group's record.
    pub fn dissolve(&mut self, turn: &mut Turn) {
        self.refuse_waiters(turn, ErrorCode::RebalanceInProgress);
        if self.stored_at.is_some() { self.write(turn, None) } else { self.apply(None) }
    }

    /// Starts the timers of a group that came from a record.
    pub fn resume(&mut self, turn: &Turn) {
        for (id, member) in &self.members {
            self.timers.set(Timer::Session(id.clone()), turn.after(member.session_timeout_ms));
        }
        if self.phase == Phase::Joining {
            self.timers.set(Timer::Phase, self.rebalance_deadline(turn));
        }
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.timers.next()
    }

    pub fn handle_timeout(&mut self, turn: &mut Turn) {
        while let Some(timer) = self.timers.pop_due(turn.now.instant) {
            match timer {
                Timer::Session(id) => {
                    tracing::info!(group = ?turn.group_id, member = ?id, "a member's session expired");
                    self.evict(turn, &id);
                }
                Timer::Phase => self.handle_phase_timeout(turn),
            }
        }
    }

    pub fn heartbeat(&mut self, turn: &Turn, claim: Claim) -> Result<(), ErrorCode> {
        let id = self.verify(claim)?;
        self.renew_session(turn, id);
        if self.is_joining() { Err(ErrorCode::RebalanceInProgress) } else { Ok(()) }
    }

    pub fn leave(
        &mut self,
        turn: &mut Turn,
        member_id: &Name,
        instance: Option<&Name>,
    ) -> Result<(), ErrorCode> {
        let id = leaver(&self.instances, member_id, instance);
        let id = if self.pending.contains(id) { id.clone() } else { self.identify(id, instance)? };
        self.evict(turn, &id);
        Ok(())
    }

    /// Checks the right to commit offsets. Outside a transaction, a commit also counts as a heartbeat.
    pub fn check_commit(&mut self, turn: &Turn, claim: Claim, transactional: bool) -> Result<(), ErrorCode> {
        if claim.generation < 0 && self.phase == Phase::Empty {
            return Ok(());
        }
        let id = self.verify(claim)?;
        if transactional {
            return Ok(());
        }
        if self.phase == Phase::Syncing {
            return Err(ErrorCode::RebalanceInProgress);
        }
        self.renew_session(turn, id);
        Ok(())
    }

    /// The topics that a member subscribes to, sorted, if it is a consumer and they can be read.
    pub fn topics_of(&self, member: &Member) -> Option<Vec<Name>> {
        let metadata =
            (self.protocol_type == CONSUMER).then(|| member.protocols.metadata(self.protocol.as_ref()))?;
        let mut topics = parse_subscription(metadata)?.topics;
        topics.sort_unstable();
        Some(topics)
    }

    fn is_joining(&self) -> bool {
        matches!(self.phase, Phase::Gathering { .. } | Phase::Joining)
    }

    fn identify(&self, member_id: &Name, instance: Option<&Name>) -> Result<Name, ErrorCode> {
        check_instance(&self.instances, member_id, instance)?;
        self.members.get_key_value(member_id).map(|(id, _)| id.clone()).ok_or(ErrorCode::UnknownMemberId)
    }

    fn verify(&self, claim: Claim) -> Result<Name, ErrorCode> {
        let id = self.identify(claim.member_id, claim.instance)?;
        if claim.generation == self.generation { Ok(id) } else { Err(ErrorCode::IllegalGeneration) }
    }

    fn renew_session(&mut self, turn: &Turn, id: Name) {
        if let Some(member) = self.members.get(&id).filter(|_| !self.waiters.contains(&id)) {
            self.timers.set(Timer::Session(id), turn.after(member.session_timeout_ms));
        }
    }

    fn snapshot(&self, turn: &Turn) -> Snapshot {
        Snapshot {
            protocol_type: self.protocol_type.clone(),
            generation: self.generation,
            protocol: self.protocol.clone(),
            leader: self.leader.clone(),
            at: turn.now.wall,
            members: self.members.iter().map(|(id, member)| (id.clone(), member.clone())).collect(),
        }
    }

    /// Adds a member, or replaces the one with this id in its place.
    fn insert(&mut self, id: Name, member: Member) {
        self.support.add(&member.protocols);
        self.metadata_bytes += member.protocols.size();
        if let Some(instance) = &member.instance {
            self.instances.insert(instance.clone(), id.clone());
        }
        if let Some(old) = self.members.insert(id, member) {
            self.uncount(&old);
        }
    }

    /// Forgets a member or a pending id. If the member is waiting, it is told `why`.
    fn remove(&mut self, turn: &mut Turn, id: &Name, why: ErrorCode) -> Option<Member> {
        self.refuse_waiter(turn, id, why);
        self.timers.cancel(Timer::Session(id.clone()));
        self.pending.swap_remove(id);
        self.unsynced.swap_remove(id);
        let member = self.members.swap_remove(id)?;
        self.uncount(&member);
        if let Some(instance) = &member.instance {
            self.instances.remove(instance);
        }
        Some(member)
    }

    fn uncount(&mut self, member: &Member) {
        self.support.remove(&member.protocols);
        self.metadata_bytes -= member.protocols.size();
    }
}

/// The member that a LeaveGroup means. An operator names a static one by its instance id alone.
pub fn leaver<'a>(
    instances: &'a HashMap<Name, Name>,
    member_id: &'a Name,
    instance: Option<&Name>,
) -> &'a Name {
    instance
        .filter(|_| member_id.is_empty())
        .and_then(|instance| instances.get(instance))
        .unwrap_or(member_id)
}

/// Checks that an instance id, if there is one, belongs to this member and not to its successor.
pub fn check_instance(
    instances: &HashMap<Name, Name>,
    member_id: &Name,
    instance: Option<&Name>,
) -> Result<(), ErrorCode> {
    match instance.map(|instance| instances.get(instance)) {
        Some(None) => Err(ErrorCode::UnknownMemberId),
        Some(Some(holder)) if holder != member_id => Err(ErrorCode::FencedInstanceId),
        _ => Ok(()),
    }
}
