//! SyncGroup.

use foldhash::HashMap;
use kafka_protocol::messages::{SyncGroupRequest, SyncGroupResponse};

use super::waiters::Waiter;
use super::{Claim, Classic, Phase, Timer};
use crate::coordination::Name;
use crate::group::context::{Turn, own_bytes};
use crate::group::{Reply, Token};
use crate::types::ErrorCode;

impl<'a> From<&'a SyncGroupRequest> for Claim<'a> {
    fn from(request: &'a SyncGroupRequest) -> Self {
        let instance = request.group_instance_id.as_ref();
        Self { member_id: &request.member_id, instance, generation: request.generation_id }
    }
}

/// Checks the protocol that newer clients repeat from their join.
pub fn check_protocol(request: &SyncGroupRequest, kind: &Name, name: Option<&Name>) -> Result<(), ErrorCode> {
    let agrees = request.protocol_type.as_ref().is_none_or(|claimed| claimed == kind)
        && request.protocol_name.as_ref().is_none_or(|claimed| Some(claimed) == name);
    if agrees { Ok(()) } else { Err(ErrorCode::InconsistentGroupProtocol) }
}

impl Classic {
    /// On success the reply is sent, or will be.
    pub fn sync(
        &mut self,
        turn: &mut Turn,
        version: i16,
        token: Token,
        request: &SyncGroupRequest,
    ) -> Result<(), ErrorCode> {
        let id = self.verify(request.into())?;
        if self.is_joining() {
            return Err(ErrorCode::RebalanceInProgress);
        }
        check_protocol(request, &self.protocol_type, self.protocol.as_ref())?;
        let assigns = self.phase == Phase::Syncing && self.is_leader(&id);
        let size: usize = request.assignments.iter().map(|share| share.assignment.len()).sum();
        if assigns && size > turn.settings.max_group_bytes {
            return Err(ErrorCode::MessageTooLarge);
        }
        if self.unsynced.swap_remove(&id) && self.unsynced.is_empty() {
            self.timers.cancel(Timer::Phase);
        }
        self.wait(turn, id, Waiter { token, version });
        if assigns {
            let shares: HashMap<_, _> =
                request.assignments.iter().map(|s| (&s.member_id, &s.assignment)).collect();
            let mut snapshot = self.snapshot(turn);
            for (id, member) in &mut snapshot.members {
                member.assignment = shares.get(&*id).map(|share| own_bytes(share)).unwrap_or_default();
            }
            self.write(turn, Some(snapshot));
        }
        if self.phase == Phase::Stable {
            self.answer_waiters(turn, |group, id, _| Reply::Sync(group.sync_response(id)));
        }
        Ok(())
    }

    fn sync_response(&self, id: &Name) -> SyncGroupResponse {
        SyncGroupResponse::default()
            .with_protocol_type(Some(self.protocol_type.clone()))
            .with_protocol_name(self.protocol.clone())
            .with_assignment(self.members.get(id).map(|member| member.assignment.clone()).unwrap_or_default())
    }
}
