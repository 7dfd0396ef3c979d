//! The consumer protocol (KIP-848): the coordinator computes a target, and each member moves to it at its own pace.
//!
//! A member is given a partition only when no other member holds it. It holds the partition until it reports that
//! it has let go, or is removed.

mod assignors;
mod classic_members;
mod heartbeat;
mod member;
mod subscription;
mod target;

use std::time::Instant;

use foldhash::HashMap;
pub use heartbeat::check_heartbeat;
pub use member::{ClassicProfile, Current, Holdings, Member, Profile, Progress};
pub use subscription::Subscription;
use subscription::Subscriptions;

use super::context::Turn;
use super::protocols::{Support, count_down};
use super::settings::MAX_REGEX_SUBSCRIPTIONS;
use crate::coordination::{Map, Name, Timers, millis};
use crate::types::{ErrorCode, PartitionId, Refusal, Timestamp};

/// Rises when the members, their subscriptions or their topics change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct GroupEpoch {
    pub epoch: i32,
    /// Of the topics that the target was computed from. It reveals changes made while the coordinator was away.
    pub topics_hash: i64,
}

/// The group epoch that the target was computed for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TargetEpoch {
    pub epoch: i32,
    pub at: Timestamp,
}

/// A record about a consumer group. `None` is a tombstone.
pub enum Change {
    Epoch(Option<GroupEpoch>),
    TargetEpoch(Option<TargetEpoch>),
    Profile(Name, Option<Profile>),
    Target(Name, Option<Vec<PartitionId>>),
    Current(Name, Option<Current>),
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Timer {
    Session(Name),
    /// The member's time to do what it was told: to revoke partitions or, for a classic one, to join or to sync.
    Rebalance(Name),
}

#[derive(Default)]
pub struct Consumer {
    pub group: GroupEpoch,
    pub target: TargetEpoch,
    pub members: Map<Name, Member>,
    pub support: Support,
    pub subscriptions: Subscriptions,
    instances: HashMap<Name, Name>,
    /// How many members hold each partition. A count stays right in whatever order a compacted log is replayed.
    holders: HashMap<PartitionId, usize>,
    profile_bytes: usize,
    /// The version of the topics that the target was last checked against.
    topics_seen: Option<u64>,
    changed_at: Option<Instant>,
    /// The members that have not yet reported their assignments as their own, and when they were told.
    unconfirmed: HashMap<Name, Instant>,
    timers: Timers<Timer>,
}

impl Consumer {
    pub fn apply(&mut self, change: Change) {
        match change {
            Change::Epoch(epoch) => self.group = epoch.unwrap_or_default(),
            Change::TargetEpoch(epoch) => self.target = epoch.unwrap_or_default(),
            Change::Target(id, None) | Change::Current(id, None) if !self.members.contains_key(&id) => {}
            Change::Target(id, target) => self.member_or_new(id).target = target.unwrap_or_default(),
            Change::Current(id, current) => {
                let current = current.unwrap_or_default();
                current.held().for_each(|partition| *self.holders.entry(*partition).or_default() += 1);
                let old = std::mem::replace(&mut self.member_or_new(id).current, current);
                self.release(&old);
            }
            Change::Profile(id, Some(mut profile)) => {
                let old = self.member_or_new(id.clone()).profile.clone();
                self.uncount(&id, &old);
                self.count(&id, &mut profile);
                self.member_or_new(id).profile = profile;
            }
            Change::Profile(id, None) => {
                if let Some(member) = self.members.swap_remove(&id) {
                    self.uncount(&id, &member.profile);
                    self.release(&member.current);
                }
            }
        }
    }

    pub fn write(&mut self, turn: &mut Turn, change: Change) {
        turn.records.push_consumer(turn.group_id, &change);
        self.apply(change);
    }

    /// Deletes all of the group's records.
    pub fn dissolve(mut self, turn: &mut Turn) {
        while let Some(id) = self.members.keys().next_back().cloned() {
            self.remove(turn, &id);
        }
        self.write(turn, Change::TargetEpoch(None));
        self.write(turn, Change::Epoch(None));
    }

    /// Starts the timers of a group that came from records.
    pub fn resume(&mut self, turn: &Turn) {
        for id in self.members.keys().cloned().collect::<Vec<_>>() {
            self.renew_session(turn, &id);
            self.time_revocation(turn, &id);
            if self.members[&id].current.progress != Progress::Stable {
                self.unconfirmed.insert(id, turn.now.instant);
            }
        }
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.timers.next()
    }

    pub fn handle_timeout(&mut self, turn: &mut Turn) {
        while let Some(timer) = self.timers.pop_due(turn.now.instant) {
            let (id, cause) = match timer {
                Timer::Session(id) => (id, "a member's session expired"),
                Timer::Rebalance(id) => (id, "a member did not rebalance in time"),
            };
            tracing::info!(group = ?turn.group_id, member = ?id, "{cause}");
            self.evict(turn, &id);
        }
    }

    /// Stores what a member says about itself. It may be new, or take the place of a static `predecessor`.
    fn enrol(
        &mut self,
        turn: &mut Turn,
        id: &Name,
        predecessor: Option<&Name>,
        profile: Profile,
    ) -> Result<(), Refusal> {
        let old = self.members.get(predecessor.unwrap_or(id)).map(|member| &member.profile);
        if predecessor.is_none() && old == Some(&profile) {
            return Ok(());
        }
        self.check_limits(turn, old, &profile)?;
        let resubscribed = old.is_none_or(|old| old.subscription != profile.subscription);
        let reassign = resubscribed || old.is_some_and(|old| old.assignor != profile.assignor);
        let inherited = predecessor.and_then(|old_id| self.members.get(old_id).cloned());
        if let Some(old_id) = predecessor {
            self.remove(turn, old_id);
            // The id may belong to another member, whose share would otherwise be lost.
            if self.members.contains_key(id) {
                self.evict(turn, id);
            }
        }
        self.write(turn, Change::Profile(id.clone(), Some(profile)));
        if let Some(Member { target, current, .. }) = inherited {
            self.write(turn, Change::Target(id.clone(), Some(target)));
            self.write(
                turn,
                Change::Current(id.clone(), Some(Current { epoch: 0, previous_epoch: 0, ..current })),
            );
        }
        if resubscribed {
            self.trim_target(turn, id);
        }
        if reassign {
            self.outdate_target(turn);
        }
        Ok(())
    }

    fn check_limits(&self, turn: &Turn, old: Option<&Profile>, new: &Profile) -> Result<(), Refusal> {
        let settings = turn.settings;
        if old.is_none() && self.members.len() >= settings.consumer_max_size {
            let cause = format!("the group has its limit of {} members", settings.consumer_max_size);
            return Err(Refusal::new(ErrorCode::GroupMaxSizeReached, cause));
        }
        if self.profile_bytes - old.map_or(0, Profile::size) + new.size() > settings.max_group_bytes {
            let cause = format!("the group's subscriptions would exceed {} bytes", settings.max_group_bytes);
            return Err(Refusal::new(ErrorCode::MessageTooLarge, cause));
        }
        if self.subscriptions.regexes_with(&new.subscription) > MAX_REGEX_SUBSCRIPTIONS {
            let cause = format!("the group has its limit of {MAX_REGEX_SUBSCRIPTIONS} different regexes");
            return Err(Refusal::new(ErrorCode::InvalidRegularExpression, cause));
        }
        Ok(())
    }

    fn evict(&mut self, turn: &mut Turn, id: &Name) {
        self.remove(turn, id);
        self.outdate_target(turn);
        // No heartbeat will come to do this, and the retention of offsets counts from the target's time.
        if self.members.is_empty() {
            self.refresh_target(turn);
        }
    }

    fn remove(&mut self, turn: &mut Turn, id: &Name) {
        self.write(turn, Change::Current(id.clone(), None));
        self.write(turn, Change::Target(id.clone(), None));
        self.write(turn, Change::Profile(id.clone(), None));
        self.timers.cancel(Timer::Session(id.clone()));
        self.timers.cancel(Timer::Rebalance(id.clone()));
        self.unconfirmed.remove(id);
    }

    /// Moves a member one step towards its target. Returns whether its assignment changed.
    fn reconcile(&mut self, turn: &mut Turn, id: &Name, owned: Option<&[PartitionId]>) -> bool {
        self.refresh_target(turn);
        let member = &self.members[id];
        let Some(next) = member.next_step(self.target.epoch, owned, &self.holders) else { return false };
        let changed = !next.assigned.keys().eq(member.current.assigned.keys());
        self.write(turn, Change::Current(id.clone(), Some(next)));
        self.time_revocation(turn, id);
        changed
    }

    fn time_revocation(&mut self, turn: &Turn, id: &Name) {
        let member = &self.members[id];
        match member.current.progress {
            Progress::Revoking => {
                self.timers
                    .set(Timer::Rebalance(id.clone()), turn.after(member.profile.rebalance_timeout_ms));
            }
            _ => self.timers.cancel(Timer::Rebalance(id.clone())),
        }
    }

    fn renew_session(&mut self, turn: &Turn, id: &Name) {
        let classic = self.members[id].profile.classic.as_ref();
        let timeout =
            classic.map_or(turn.settings.consumer_session_timeout, |c| millis(c.session_timeout_ms));
        self.timers.set(Timer::Session(id.clone()), turn.now.instant + timeout);
    }

    fn identify(&self, member_id: &Name, instance: Option<&Name>) -> Result<Name, ErrorCode> {
        super::classic::check_instance(&self.instances, member_id, instance)?;
        self.members.get_key_value(member_id).map(|(id, _)| id.clone()).ok_or(ErrorCode::UnknownMemberId)
    }

    /// After compaction, any of a member's records may come first.
    fn member_or_new(&mut self, id: Name) -> &mut Member {
        if !self.members.contains_key(&id) {
            let mut member = Member::default();
            self.count(&id, &mut member.profile);
            self.members.insert(id.clone(), member);
        }
        &mut self.members[&id]
    }

    fn count(&mut self, id: &Name, profile: &mut Profile) {
        self.subscriptions.add(&mut profile.subscription);
        self.profile_bytes += profile.size();
        if let Some(classic) = &profile.classic {
            self.support.add(&classic.protocols);
        }
        if let Some(instance) = &profile.instance {
            self.instances.insert(instance.clone(), id.clone());
        }
    }

    fn uncount(&mut self, id: &Name, profile: &Profile) {
        self.subscriptions.remove(&profile.subscription);
        self.profile_bytes -= profile.size();
        if let Some(classic) = &profile.classic {
            self.support.remove(&classic.protocols);
        }
        if let Some(instance) = profile.instance.as_ref().filter(|i| self.instances.get(*i) == Some(id)) {
            self.instances.remove(instance);
        }
    }

    fn release(&mut self, current: &Current) {
        current.held().for_each(|partition| count_down(&mut self.holders, partition));
    }
}
