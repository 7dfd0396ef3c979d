//! Keeps the target assignment in step with the members and the topics.
//!
//! A change only marks the target as outdated. A later heartbeat computes it, at most once per assignment interval,
//! so a crowd of joining members costs a few computations and not one each.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::rc::Rc;

use super::assignors::{Candidate, assign};
use super::subscription::Resolved;
use super::{Change, Consumer, GroupEpoch, TargetEpoch};
use crate::coordination::Name;
use crate::group::context::Turn;
use crate::group::{Assignor, Settings};

impl Consumer {
    pub fn is_outdated(&self) -> bool {
        self.group.epoch != self.target.epoch
    }

    /// Whether the target reflects the members and the topics as they are now.
    pub fn is_up_to_date(&self, turn: &Turn) -> bool {
        !self.is_outdated() && self.topics_seen == Some(turn.topics_version)
    }

    pub fn assignor(&self, settings: &Settings) -> Assignor {
        let votes = |assignor: &Assignor| {
            self.members
                .values()
                .filter(|member| member.profile.assignor.as_deref() == Some(assignor.name()))
                .count()
        };
        let enabled = settings.consumer_assignors.iter().copied();
        enabled.min_by_key(|assignor| Reverse(votes(assignor))).unwrap_or(Assignor::Uniform)
    }

    pub(super) fn outdate_target(&mut self, turn: &mut Turn) {
        self.changed_at = Some(turn.now.instant);
        if !self.is_outdated() {
            let epoch = self.group.epoch.checked_add(1).unwrap_or(1);
            self.write(turn, Change::Epoch(Some(GroupEpoch { epoch, ..self.group })));
        }
    }

    /// Keeps an outdated target from giving a member partitions of topics that it has just left.
    pub(super) fn trim_target(&mut self, turn: &mut Turn, id: &Name) {
        let member = &self.members[id];
        if member.target.is_empty() {
            return;
        }
        let topics = self.subscriptions.resolve(turn, &member.profile.subscription);
        let mut target = member.target.clone();
        target.retain(|partition| topics.binary_search_by_key(&partition.topic, |(id, _)| *id).is_ok());
        if target.len() < member.target.len() {
            self.write(turn, Change::Target(id.clone(), Some(target)));
        }
    }

    pub(super) fn refresh_target(&mut self, turn: &mut Turn) {
        if self.is_up_to_date(turn) {
            return;
        }
        let resting = self.target.at..self.target.at + turn.settings.consumer_assignment_interval;
        if self.members.len() > 1 && resting.contains(&turn.now.wall) {
            return;
        }
        self.topics_seen = Some(turn.topics_version);
        let resolved = self.subscriptions.resolve_all(turn);
        let topics_hash = hash(resolved.values());
        if topics_hash != self.group.topics_hash {
            self.outdate_target(turn);
            self.write(turn, Change::Epoch(Some(GroupEpoch { topics_hash, ..self.group })));
        }
        if !self.is_outdated() {
            return;
        }
        // Static members go by their instance ids, so that they keep their ranges when they restart.
        let mut members: Vec<_> = self.members.iter().collect();
        members
            .sort_unstable_by_key(|&(id, m)| (m.profile.instance.is_none(), m.profile.instance.as_ref(), id));
        let candidates = members.iter().map(|(_, member)| Candidate {
            subscription: resolved
                .get_index_of(&Rc::as_ptr(&member.profile.subscription))
                .unwrap_or_default(),
            previous: &member.target,
        });
        let subscriptions: Vec<_> = resolved.values().cloned().collect();
        let targets = assign(self.assignor(turn.settings), &subscriptions, &candidates.collect::<Vec<_>>());
        let changed =
            members.into_iter().zip(targets).filter(|((_, member), target)| member.target != *target);
        for change in
            changed.map(|((id, _), target)| Change::Target(id.clone(), Some(target))).collect::<Vec<_>>()
        {
            self.write(turn, change);
        }
        self.write(
            turn,
            Change::TargetEpoch(Some(TargetEpoch { epoch: self.group.epoch, at: turn.now.wall })),
        );
    }
}

/// FNV-1a, because the result is stored and must be the same in every release.
fn hash<'a>(subscriptions: impl Iterator<Item = &'a Resolved>) -> i64 {
    let topics: BTreeSet<_> = subscriptions.flat_map(|topics| topics.iter()).collect();
    let bytes =
        topics.into_iter().flat_map(|(id, count)| id.0.into_bytes().into_iter().chain(count.to_be_bytes()));
    bytes.fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
        as i64
}
