//! The JoinGroup and SyncGroup requests that wait for the rest of their group. A member has at most one.

use foldhash::HashMap;

use super::{Classic, Phase, Timer};
use crate::coordination::{Map, Name};
use crate::group::context::Turn;
use crate::group::{Reply, Token, refuse};
use crate::types::ErrorCode;

#[derive(Clone, Copy)]
pub struct Waiter {
    pub token: Token,
    pub version: i16,
}

#[derive(Default)]
pub struct Waiters {
    by_member: Map<Name, Waiter>,
    by_token: HashMap<Token, Name>,
}

impl Waiters {
    pub fn len(&self) -> usize {
        self.by_member.len()
    }

    pub fn contains(&self, id: &Name) -> bool {
        self.by_member.contains_key(id)
    }

    pub fn first(&self) -> Option<&Name> {
        self.by_member.keys().next()
    }

    fn remove(&mut self, id: &Name) -> Option<Waiter> {
        self.by_member.swap_remove(id).inspect(|waiter| drop(self.by_token.remove(&waiter.token)))
    }
}

impl Classic {
    /// Forgets a request whose connection has ended. A known member has its session timeout to come back.
    pub fn abandon(&mut self, turn: &mut Turn, token: Token) {
        let Some(id) = self.waiters.by_token.get(&token).cloned() else { return };
        self.waiters.remove(&id);
        if self.members.get(&id).is_some_and(|member| member.newcomer) {
            self.evict(turn, &id);
        } else {
            self.renew_session(turn, id);
        }
    }

    pub(super) fn wait(&mut self, turn: &mut Turn, id: Name, waiter: Waiter) {
        self.refuse_waiter(turn, &id, ErrorCode::RebalanceInProgress);
        self.timers.cancel(Timer::Session(id.clone()));
        self.waiters.by_token.insert(waiter.token, id.clone());
        self.waiters.by_member.insert(id, waiter);
    }

    pub(super) fn answer_waiters(&mut self, turn: &mut Turn, answer: impl Fn(&Self, &Name, Waiter) -> Reply) {
        for (id, waiter) in std::mem::take(&mut self.waiters).by_member {
            turn.reply(waiter.token, answer(self, &id, waiter));
            self.renew_session(turn, id);
        }
    }

    pub(super) fn refuse_waiters(&mut self, turn: &mut Turn, code: ErrorCode) {
        self.answer_waiters(turn, |group, id, waiter| group.refusal(id, waiter, code));
    }

    pub(super) fn refuse_waiter(&mut self, turn: &mut Turn, id: &Name, code: ErrorCode) {
        if let Some(waiter) = self.waiters.remove(id) {
            turn.reply(waiter.token, self.refusal(id, waiter, code));
        }
    }

    fn refusal(&self, id: &Name, waiter: Waiter, code: ErrorCode) -> Reply {
        match self.phase {
            Phase::Syncing => Reply::Sync(refuse::sync_group(code)),
            _ => Reply::Join(refuse::join_group(id.clone(), waiter.version, code)),
        }
    }
}
