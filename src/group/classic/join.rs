//! JoinGroup.

use bytes::Bytes;
use kafka_protocol::messages::join_group_response::JoinGroupResponseMember;
use kafka_protocol::messages::{JoinGroupRequest, JoinGroupResponse};

use super::waiters::Waiter;
use super::{Classic, Member, Phase, Timer};
use crate::coordination::{MAX_NAME_BYTES, Name, millis, own};
use crate::group::context::Turn;
use crate::group::protocols::Protocols;
use crate::group::settings::MAX_PROTOCOLS;
use crate::group::{Caller, Reply, Token, refuse};
use crate::types::ErrorCode;

/// A JoinGroup request that is within the limits, copied out of its frame.
pub struct Join {
    pub token: Token,
    pub version: i16,
    /// Empty if the client has none yet.
    pub member_id: Name,
    pub protocol_type: Name,
    pub member: Member,
}

impl Join {
    pub fn check(
        turn: &Turn,
        caller: Caller,
        token: Token,
        request: &JoinGroupRequest,
    ) -> Result<Self, ErrorCode> {
        let settings = turn.settings;
        if turn.group_id.is_empty() {
            return Err(ErrorCode::InvalidGroupId);
        }
        let session = millis(request.session_timeout_ms);
        if !(settings.min_session_timeout..=settings.max_session_timeout).contains(&session) {
            return Err(ErrorCode::InvalidSessionTimeout);
        }
        if request.protocol_type.is_empty() || request.protocols.is_empty() {
            return Err(ErrorCode::InconsistentGroupProtocol);
        }
        let mut names = [&request.member_id, &request.protocol_type]
            .into_iter()
            .chain(&request.group_instance_id)
            .chain(request.protocols.iter().map(|protocol| &protocol.name));
        if request.protocols.len() > MAX_PROTOCOLS || names.any(|name| name.len() > MAX_NAME_BYTES) {
            return Err(ErrorCode::InvalidRequest);
        }
        if request.protocols.iter().map(|p| p.metadata.len()).sum::<usize>() > settings.max_member_bytes {
            return Err(ErrorCode::MessageTooLarge);
        }
        turn.check_room().map_err(|refusal| refusal.code)?;
        let member = Member {
            instance: request.group_instance_id.as_deref().map(own),
            client_id: caller.client_id(),
            host: caller.host(),
            rebalance_timeout_ms: match caller.version {
                0 => request.session_timeout_ms,
                _ => request.rebalance_timeout_ms,
            },
            session_timeout_ms: request.session_timeout_ms,
            protocols: Protocols::copy_from(&request.protocols),
            assignment: Bytes::new(),
            newcomer: true,
        };
        let (member_id, protocol_type) = (own(&request.member_id), own(&request.protocol_type));
        Ok(Self { token, version: caller.version, member_id, protocol_type, member })
    }

    pub fn new_id(&self, turn: &mut Turn) -> Name {
        turn.new_member_id(self.member.instance.as_ref().unwrap_or(&self.member.client_id))
    }

    /// Whether the client must learn its id before it joins, so that a retry does not join twice.
    pub fn needs_id_first(&self) -> bool {
        self.member_id.is_empty() && self.member.instance.is_none() && self.version >= 4
    }

    fn waiter(&self) -> Waiter {
        Waiter { token: self.token, version: self.version }
    }
}

impl Classic {
    /// On success the reply is sent, or will be.
    pub fn join(&mut self, turn: &mut Turn, join: Join) -> Result<(), ErrorCode> {
        let fits =
            join.protocol_type == self.protocol_type && self.support.shared(&join.member.protocols).is_some();
        if !fits && !self.members.is_empty() {
            return Err(ErrorCode::InconsistentGroupProtocol);
        }
        let instance = join.member.instance.as_ref();
        let known = if join.member_id.is_empty() {
            instance.and_then(|instance| self.instances.get(instance)).cloned()
        } else if instance.is_none() && self.pending.contains(&join.member_id) {
            None
        } else {
            Some(self.identify(&join.member_id, instance)?)
        };
        let old = known.as_ref().and_then(|id| self.members.get(id));
        if old.is_none() && self.members.len() >= turn.settings.classic_max_size {
            return Err(ErrorCode::GroupMaxSizeReached);
        }
        let others = self.metadata_bytes - old.map_or(0, |old| old.protocols.size());
        if others + join.member.protocols.size() > turn.settings.max_group_bytes {
            return Err(ErrorCode::MessageTooLarge);
        }
        match known {
            Some(old_id) if join.member_id.is_empty() => self.succeed(turn, &old_id, join),
            Some(id) => self.rejoin(turn, id, join),
            None if join.needs_id_first() => return self.hand_out_id(turn, &join),
            None => self.admit(turn, join),
        }
        Ok(())
    }

    fn hand_out_id(&mut self, turn: &mut Turn, join: &Join) -> Result<(), ErrorCode> {
        if self.pending.len() >= turn.settings.max_pending_members {
            return Err(ErrorCode::GroupMaxSizeReached);
        }
        let id = join.new_id(turn);
        self.pending.insert(id.clone());
        self.timers.set(Timer::Session(id.clone()), turn.after(join.member.session_timeout_ms));
        turn.reply(
            join.token,
            Reply::Join(refuse::join_group(id, join.version, ErrorCode::MemberIdRequired)),
        );
        Ok(())
    }

    fn admit(&mut self, turn: &mut Turn, join: Join) {
        let id = if join.member_id.is_empty() { join.new_id(turn) } else { join.member_id.clone() };
        let waiter = join.waiter();
        self.pending.swap_remove(&id);
        self.protocol_type = join.protocol_type;
        self.renamed |= join.member.instance.is_some();
        self.insert(id.clone(), join.member);
        self.start_rebalance(turn);
        if let Phase::Gathering { until } = self.phase {
            self.timers
                .set(Timer::Phase, until.min(turn.now.instant + turn.settings.initial_rebalance_delay));
        }
        self.join_rebalance(turn, id, waiter);
    }

    fn rejoin(&mut self, turn: &mut Turn, id: Name, join: Join) {
        let waiter = join.waiter();
        let old = &self.members[&id];
        // A leader rejoins a stable group when it has seen topics change. Otherwise the same request is a retry.
        let settled = self.phase == Phase::Syncing || self.phase == Phase::Stable && !self.is_leader(&id);
        if settled && old.protocols == join.member.protocols {
            turn.reply(waiter.token, Reply::Join(self.join_response(&id)));
            return self.renew_session(turn, id);
        }
        let (instance, assignment) = (old.instance.clone(), old.assignment.clone());
        self.insert(id.clone(), Member { instance, assignment, newcomer: old.newcomer, ..join.member });
        self.join_rebalance(turn, id, waiter);
    }

    /// A static member that has restarted takes the place of its old self, in a stable group without a rebalance.
    fn succeed(&mut self, turn: &mut Turn, old_id: &Name, join: Join) {
        let (id, waiter) = (join.new_id(turn), join.waiter());
        let Some(old) = self.remove(turn, old_id, ErrorCode::FencedInstanceId) else { return };
        let resubscribed = self.topics_of(&old) != self.topics_of(&join.member);
        self.insert(id.clone(), Member { assignment: old.assignment, newcomer: old.newcomer, ..join.member });
        self.renamed = true;
        let leads = self.is_leader(old_id);
        if leads {
            self.leader = Some(id.clone());
        }
        if self.phase != Phase::Stable || resubscribed || self.elect_protocol() != self.protocol {
            return self.join_rebalance(turn, id, waiter);
        }
        self.write(turn, Some(self.snapshot(turn)));
        let response = match self.join_response(&id) {
            response if waiter.version >= 9 => response.with_skip_assignment(leads),
            // An older leader cannot be told to skip the assignment, so it must not learn that it leads.
            response if leads => response.with_leader(old_id.clone()).with_members(Vec::new()),
            response => response,
        };
        turn.reply(waiter.token, Reply::Join(response));
        self.renew_session(turn, id);
    }

    fn join_rebalance(&mut self, turn: &mut Turn, id: Name, waiter: Waiter) {
        self.start_rebalance(turn);
        self.wait(turn, id, waiter);
        self.finish_joining_if_all_came(turn);
    }

    pub(super) fn is_leader(&self, id: &Name) -> bool {
        self.leader.as_ref() == Some(id)
    }

    pub(super) fn join_response(&self, id: &Name) -> JoinGroupResponse {
        let describe = |(id, member): (&Name, &Member)| {
            JoinGroupResponseMember::default()
                .with_member_id(id.clone())
                .with_group_instance_id(member.instance.clone())
                .with_metadata(member.protocols.metadata(self.protocol.as_ref()))
        };
        JoinGroupResponse::default()
            .with_member_id(id.clone())
            .with_generation_id(self.generation)
            .with_protocol_type(Some(self.protocol_type.clone()))
            .with_protocol_name(self.protocol.clone())
            .with_leader(self.leader.clone().unwrap_or_default())
            .with_members(if self.is_leader(id) {
                self.members.iter().map(describe).collect()
            } else {
                Vec::new()
            })
    }
}
