//! One group: its offsets and its members, and which protocol each request about members goes to.

use std::time::Instant;

use kafka_protocol::messages::leave_group_response::MemberResponse;
use kafka_protocol::messages::{
    ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse, HeartbeatRequest, LeaveGroupRequest,
    LeaveGroupResponse, SyncGroupRequest,
};

use super::classic::{Claim, Classic, Join};
use super::consumer::{Change, Consumer, check_heartbeat};
use super::context::{Turn, error_code};
use super::offsets::Offsets;
use super::records::Record;
use super::{Caller, Reply, Token};
use crate::coordination::Name;
use crate::types::{ErrorCode, Refusal};

/// While `consumer` is set, `classic` is vacant. They are kept apart because a compacted log may show both for a
/// while. A group that only stores offsets counts as an empty classic one.
#[derive(Default)]
pub struct Group {
    pub classic: Classic,
    pub consumer: Option<Box<Consumer>>,
    pub offsets: Offsets,
    /// When to look for offsets that have expired.
    pub sweep_at: Option<Instant>,
}

impl Group {
    /// A vacant group is one that does not exist.
    pub fn is_vacant(&self) -> bool {
        self.consumer.is_none() && self.classic.is_vacant() && self.offsets.is_empty()
    }

    pub fn has_members(&self) -> bool {
        self.member_count() > 0
    }

    pub fn member_count(&self) -> usize {
        self.consumer.as_ref().map_or(self.classic.members.len(), |group| group.members.len())
    }

    pub fn apply(&mut self, record: Record) {
        match record {
            Record::Offset { topic, partition, committed } => {
                self.offsets.apply(&topic, partition, committed)
            }
            Record::TopicId { topic, id } => self.offsets.apply_topic_id(&topic, id),
            Record::Classic(snapshot) => self.classic.apply(snapshot),
            Record::Consumer(Change::Epoch(None)) => self.consumer = None,
            Record::Consumer(
                Change::TargetEpoch(None)
                | Change::Profile(_, None)
                | Change::Target(_, None)
                | Change::Current(_, None),
            ) if self.consumer.is_none() => {}
            Record::Consumer(change) => self.consumer.get_or_insert_default().apply(change),
        }
    }

    pub fn resume(&mut self, turn: &Turn) {
        self.classic.resume(turn);
        self.consumer.iter_mut().for_each(|group| group.resume(turn));
    }

    /// Deletes all records but the offsets.
    pub fn dissolve(&mut self, turn: &mut Turn) {
        match self.consumer.take() {
            Some(group) => group.dissolve(turn),
            None => self.classic.dissolve(turn),
        }
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        let members =
            self.consumer.as_ref().map_or(self.classic.next_deadline(), |group| group.next_deadline());
        members.into_iter().chain(self.sweep_at).min()
    }

    pub fn handle_timeout(&mut self, turn: &mut Turn) {
        match &mut self.consumer {
            Some(group) => group.handle_timeout(turn),
            None => self.classic.handle_timeout(turn),
        }
        self.downgrade_if_due(turn);
        if self.sweep_at.take_if(|at| *at <= turn.now.instant).is_some() {
            self.sweep(turn);
        }
    }

    pub fn join(&mut self, turn: &mut Turn, join: Join) -> Result<(), ErrorCode> {
        if self.consumer.is_some() && !self.has_members() {
            if !join.member_id.is_empty() {
                return Err(ErrorCode::UnknownMemberId);
            }
            self.dissolve(turn);
        }
        let Some(group) = &mut self.consumer else { return self.classic.join(turn, join) };
        let mut response = group.classic_join(turn, &join)?;
        self.downgrade_if_due(turn);
        if self.consumer.is_none() && response.error_code == 0 {
            (response.generation_id, response.protocol_name) =
                (self.classic.generation, self.classic.protocol.clone());
        }
        turn.reply(join.token, Reply::Join(response));
        Ok(())
    }

    pub fn sync(
        &mut self,
        turn: &mut Turn,
        version: i16,
        token: Token,
        request: &SyncGroupRequest,
    ) -> Result<(), ErrorCode> {
        check_named(turn)?;
        let Some(group) = &mut self.consumer else { return self.classic.sync(turn, version, token, request) };
        let response = group.classic_sync(turn, request)?;
        turn.reply(token, Reply::Sync(response));
        Ok(())
    }

    pub fn heartbeat(&mut self, turn: &mut Turn, request: &HeartbeatRequest) -> Result<(), ErrorCode> {
        check_named(turn)?;
        let instance = request.group_instance_id.as_ref();
        let claim = Claim { member_id: &request.member_id, instance, generation: request.generation_id };
        match &mut self.consumer {
            Some(group) => group.classic_heartbeat(turn, claim),
            None => self.classic.heartbeat(turn, claim),
        }
    }

    pub fn leave(
        &mut self,
        turn: &mut Turn,
        version: i16,
        request: &LeaveGroupRequest,
    ) -> LeaveGroupResponse {
        let mut response = LeaveGroupResponse::default().with_error_code(error_code(&check_named(turn)));
        if response.error_code != 0 {
            return response;
        }
        let mut leave = |id: &Name, instance: Option<&Name>| {
            error_code(&match &mut self.consumer {
                Some(group) => group.classic_leave(turn, id, instance),
                None => self.classic.leave(turn, id, instance),
            })
        };
        if version < 3 {
            response.error_code = leave(&request.member_id, None);
        }
        response.members.extend(request.members.iter().map(|member| {
            MemberResponse::default()
                .with_error_code(leave(&member.member_id, member.group_instance_id.as_ref()))
                .with_member_id(member.member_id.clone())
                .with_group_instance_id(member.group_instance_id.clone())
        }));
        self.downgrade_if_due(turn);
        response
    }

    pub fn consumer_heartbeat(
        &mut self,
        turn: &mut Turn,
        caller: Caller,
        request: &ConsumerGroupHeartbeatRequest,
    ) -> Result<ConsumerGroupHeartbeatResponse, Refusal> {
        check_heartbeat(turn, self.consumer.as_deref(), caller.version, request)?;
        if self.consumer.is_none() && request.member_epoch == 0 {
            self.upgrade(turn)?;
        }
        let missing = || Refusal::new(ErrorCode::GroupIdNotFound, "there is no consumer group with this id");
        let outcome = self.consumer.as_mut().ok_or_else(missing)?.heartbeat(turn, caller, request);
        self.downgrade_if_due(turn);
        outcome
    }

    pub fn delete(&mut self, turn: &mut Turn) -> Result<(), ErrorCode> {
        if self.is_vacant() {
            return Err(ErrorCode::GroupIdNotFound);
        }
        if self.has_members() {
            return Err(ErrorCode::NonEmptyGroup);
        }
        self.offsets.delete_where(turn, |_, _| true);
        self.dissolve(turn);
        Ok(())
    }
}

/// For old clients' sake, a group with an empty id may commit and fetch offsets, but it can have no members.
pub fn check_named(turn: &Turn) -> Result<(), ErrorCode> {
    if turn.group_id.is_empty() { Err(ErrorCode::InvalidGroupId) } else { Ok(()) }
}
