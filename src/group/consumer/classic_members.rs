//! Classic members of a consumer group, while an application moves between the protocols.
//!
//! None of them leads. A join stands for the heartbeat that reports what the member owns, a sync fetches its
//! assignment, and `REBALANCE_IN_PROGRESS` calls it back. Its epoch serves as its generation.

use kafka_protocol::messages::{
    ConsumerProtocolSubscription, JoinGroupResponse, SyncGroupRequest, SyncGroupResponse,
};

use super::{ClassicProfile, Consumer, Member, Profile, Progress, Subscription, Timer};
use crate::coordination::Name;
use crate::group::classic::{self, Claim, Join, check_protocol};
use crate::group::context::Turn;
use crate::group::protocols::{CONSUMER, Protocols, owned, parse_subscription, write_assignment};
use crate::group::refuse;
use crate::types::ErrorCode;

impl Profile {
    pub fn of_classic(member: &classic::Member, subscription: ConsumerProtocolSubscription) -> Self {
        let protocols = member.protocols.clone();
        Self {
            instance: member.instance.clone(),
            rack: subscription.rack_id.filter(|rack| !rack.is_empty()),
            client_id: member.client_id.clone(),
            host: member.host.clone(),
            subscription: Subscription::new(subscription.topics, None),
            rebalance_timeout_ms: member.rebalance_timeout_ms,
            assignor: None,
            classic: Some(ClassicProfile { session_timeout_ms: member.session_timeout_ms, protocols }),
        }
    }
}

impl Consumer {
    pub fn classic_join(&mut self, turn: &mut Turn, join: &Join) -> Result<JoinGroupResponse, ErrorCode> {
        let protocols = &join.member.protocols;
        let fits = join.protocol_type == CONSUMER && self.support.shared(protocols).is_some();
        let subscription = parse_subscription(protocols.metadata(None)).filter(|_| fits);
        let subscription = subscription.ok_or(ErrorCode::InconsistentGroupProtocol)?;
        let (id, predecessor) = match join.member.instance.as_ref() {
            instance if join.member_id.is_empty() => {
                (join.new_id(turn), instance.and_then(|instance| self.instances.get(instance)).cloned())
            }
            Some(instance) => (self.identify(&join.member_id, Some(instance))?, None),
            None => (join.member_id.clone(), None),
        };
        if join.needs_id_first() {
            return Ok(refuse::join_group(id, join.version, ErrorCode::MemberIdRequired));
        }
        let owned = owned(&subscription, turn.topics);
        let profile = Profile::of_classic(&join.member, subscription);
        self.enrol(turn, &id, predecessor.as_ref(), profile).map_err(|refusal| refusal.code)?;
        self.reconcile(turn, &id, Some(&owned));
        self.renew_session(turn, &id);
        self.timers.set(Timer::Rebalance(id.clone()), turn.after(join.member.rebalance_timeout_ms));
        Ok(JoinGroupResponse::default()
            .with_generation_id(self.members[&id].current.epoch)
            .with_protocol_type(Some(CONSUMER))
            .with_protocol_name(protocols.names().next().cloned())
            .with_member_id(id))
    }

    pub fn classic_sync(
        &mut self,
        turn: &Turn,
        request: &SyncGroupRequest,
    ) -> Result<SyncGroupResponse, ErrorCode> {
        let (id, protocols) = self.verify_classic(request.into())?;
        let protocol = protocols.names().next();
        check_protocol(request, &CONSUMER, protocol)?;
        self.renew_session(turn, &id);
        let current = &self.members[&id].current;
        // A member that must revoke stays at its old epoch, and learns what to give up from this very reply.
        if current.epoch != self.target.epoch && current.progress != Progress::Revoking {
            return Err(self.call_back(turn, id));
        }
        let assignment = write_assignment(current.assigned.keys(), &protocols, turn.topics);
        self.timers.cancel(Timer::Rebalance(id));
        Ok(SyncGroupResponse::default()
            .with_protocol_type(Some(CONSUMER))
            .with_protocol_name(protocol.cloned())
            .with_assignment(assignment))
    }

    pub fn classic_heartbeat(&mut self, turn: &mut Turn, claim: Claim) -> Result<(), ErrorCode> {
        let (id, _) = self.verify_classic(claim)?;
        self.renew_session(turn, &id);
        self.refresh_target(turn);
        let Member { target, current, .. } = &self.members[&id];
        let must_join = match current.progress {
            _ if current.epoch != self.target.epoch => true,
            Progress::Stable => false,
            Progress::Revoking => true,
            // A join stops an eager member's work, so it is called once, when all of its target is free.
            Progress::Awaiting => {
                target.iter().all(|p| current.assigned.contains_key(p) || !self.holders.contains_key(p))
            }
        };
        if must_join { Err(self.call_back(turn, id)) } else { Ok(()) }
    }

    /// LeaveGroup. Operators remove members of either protocol with it.
    pub fn classic_leave(
        &mut self,
        turn: &mut Turn,
        member_id: &Name,
        instance: Option<&Name>,
    ) -> Result<(), ErrorCode> {
        let id = self.identify(classic::leaver(&self.instances, member_id, instance), instance)?;
        self.evict(turn, &id);
        Ok(())
    }

    fn verify_classic(&self, claim: Claim) -> Result<(Name, Protocols), ErrorCode> {
        let id = self.identify(claim.member_id, claim.instance)?;
        let member = &self.members[&id];
        let classic = member.profile.classic.as_ref().ok_or(ErrorCode::UnknownMemberId)?;
        member.check_epoch(claim.generation)?;
        Ok((id, classic.protocols.clone()))
    }

    fn call_back(&mut self, turn: &Turn, id: Name) -> ErrorCode {
        let deadline = turn.after(self.members[&id].profile.rebalance_timeout_ms);
        self.timers.set_if_absent(Timer::Rebalance(id), deadline);
        ErrorCode::RebalanceInProgress
    }
}
