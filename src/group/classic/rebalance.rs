//! How a classic group moves from one phase to the next.

use std::time::{Duration, Instant};

use super::{Classic, Phase, Snapshot, Timer};
use crate::coordination::Name;
use crate::group::Reply;
use crate::group::context::Turn;
use crate::types::ErrorCode;

/// The least time between looks at a group whose static members are all away.
const ABSENT_RETRY: Duration = Duration::from_secs(1);

impl Classic {
    pub(super) fn evict(&mut self, turn: &mut Turn, id: &Name) {
        if self.remove(turn, id, ErrorCode::UnknownMemberId).is_some() {
            self.start_rebalance(turn);
        }
        self.finish_joining_if_all_came(turn);
    }

    pub(super) fn start_rebalance(&mut self, turn: &mut Turn) {
        if self.is_joining() {
            return;
        }
        self.refuse_waiters(turn, ErrorCode::RebalanceInProgress);
        self.unsynced.clear();
        let until = self.rebalance_deadline(turn);
        let gathers = self.phase == Phase::Empty && !turn.settings.initial_rebalance_delay.is_zero();
        self.phase = if gathers { Phase::Gathering { until } } else { Phase::Joining };
        self.timers.set(Timer::Phase, until);
    }

    pub(super) fn finish_joining_if_all_came(&mut self, turn: &mut Turn) {
        let all_came = self.waiters.len() == self.members.len() && self.pending.is_empty();
        if self.phase == Phase::Joining && all_came || self.is_joining() && self.members.is_empty() {
            self.finish_joining(turn);
        }
    }

    pub(super) fn handle_phase_timeout(&mut self, turn: &mut Turn) {
        if self.is_joining() {
            return self.finish_joining(turn);
        }
        for id in std::mem::take(&mut self.unsynced) {
            tracing::info!(group = ?turn.group_id, member = ?id, "a member did not sync in time");
            self.evict(turn, &id);
        }
    }

    pub(super) fn rebalance_deadline(&self, turn: &Turn) -> Instant {
        turn.after(self.members.values().map(|member| member.rebalance_timeout_ms).max().unwrap_or(0))
    }

    pub(super) fn elect_protocol(&self) -> Option<Name> {
        self.support.elect(self.members.values().map(|member| &member.protocols))
    }

    /// Starts the next generation with those who came, and with the static members who did not.
    fn finish_joining(&mut self, turn: &mut Turn) {
        let late = self
            .members
            .iter()
            .filter(|(id, member)| member.instance.is_none() && !self.waiters.contains(id));
        for id in late.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            tracing::info!(group = ?turn.group_id, member = ?id, "a member did not rejoin in time");
            self.remove(turn, &id, ErrorCode::UnknownMemberId);
        }
        let leader =
            self.leader.as_ref().filter(|id| self.waiters.contains(id)).or(self.waiters.first()).cloned();
        if leader.is_none() && !self.members.is_empty() {
            let retry = self.rebalance_deadline(turn).max(turn.now.instant + ABSENT_RETRY);
            return self.timers.set(Timer::Phase, retry);
        }
        self.generation = self.generation.checked_add(1).unwrap_or(1);
        self.protocol = self.elect_protocol();
        self.members.values_mut().for_each(|member| member.newcomer = false);
        // A static member is about to learn its new id. After a restart, a stored old id would fence it for good.
        if self.renamed || self.members.is_empty() {
            self.write(turn, Some(Snapshot { leader: None, ..self.snapshot(turn) }));
        }
        if self.members.is_empty() {
            return self.timers.cancel(Timer::Phase);
        }
        (self.phase, self.leader) = (Phase::Syncing, leader);
        self.unsynced = self.members.keys().cloned().collect();
        self.timers.set(Timer::Phase, self.rebalance_deadline(turn));
        self.answer_waiters(turn, |group, id, _| Reply::Join(group.join_response(id)));
    }
}
