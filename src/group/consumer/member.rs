//! A member of a consumer group, and the steps by which it reaches its target.

use std::collections::BTreeMap;
use std::rc::Rc;

use foldhash::HashMap;

use super::Subscription;
use crate::coordination::Name;
use crate::group::protocols::Protocols;
use crate::types::{ErrorCode, PartitionId};

/// Partitions, each with the epoch at which the member was given it.
pub type Holdings = BTreeMap<PartitionId, i32>;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Member {
    pub profile: Profile,
    /// Sorted.
    pub target: Vec<PartitionId>,
    pub current: Current,
}

/// What a member says about itself.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Profile {
    pub instance: Option<Name>,
    pub rack: Option<Name>,
    pub client_id: Name,
    pub host: Name,
    pub subscription: Rc<Subscription>,
    pub rebalance_timeout_ms: i32,
    pub assignor: Option<Name>,
    /// Set if the member speaks the classic protocol.
    pub classic: Option<ClassicProfile>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClassicProfile {
    pub session_timeout_ms: i32,
    pub protocols: Protocols,
}

/// What a member holds now.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Current {
    pub epoch: i32,
    /// A member that missed a reply comes back with this one.
    pub previous_epoch: i32,
    pub progress: Progress,
    pub assigned: Holdings,
    pub revoking: Holdings,
}

/// The numbers are stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Progress {
    #[default]
    Stable = 0,
    /// It must give up partitions before it gets a new epoch.
    Revoking = 1,
    /// Others still hold some of its target.
    Awaiting = 2,
}

impl Profile {
    pub fn size(&self) -> usize {
        self.subscription.size() + self.classic.as_ref().map_or(0, |classic| classic.protocols.size())
    }
}

impl Current {
    pub fn held(&self) -> impl Iterator<Item = &PartitionId> {
        self.assigned.keys().chain(self.revoking.keys())
    }

    pub fn is_settled(&self, target_epoch: i32) -> bool {
        self.progress == Progress::Stable && self.epoch == target_epoch
    }
}

impl Member {
    /// The member's next state, if it can move. `owned` is what it reports, if it does.
    pub fn next_step(
        &self,
        target_epoch: i32,
        owned: Option<&[PartitionId]>,
        holders: &HashMap<PartitionId, usize>,
    ) -> Option<Current> {
        let now = &self.current;
        let may_own =
            |set: &Holdings| !set.is_empty() && owned.is_none_or(|o| o.iter().any(|p| set.contains_key(p)));
        if now.is_settled(target_epoch) || may_own(&now.revoking) {
            return None;
        }
        let (mut assigned, revoking): (Holdings, Holdings) =
            now.assigned.iter().partition(|(partition, _)| self.target.binary_search(partition).is_ok());
        let previous_epoch = now.epoch;
        if may_own(&revoking) {
            return Some(Current {
                epoch: now.epoch,
                previous_epoch,
                progress: Progress::Revoking,
                assigned,
                revoking,
            });
        }
        for partition in &self.target {
            let own_hold = usize::from(now.revoking.contains_key(partition));
            if holders.get(partition).is_none_or(|holders| *holders == own_hold) {
                assigned.entry(*partition).or_insert(target_epoch);
            }
        }
        let progress =
            if assigned.len() == self.target.len() { Progress::Stable } else { Progress::Awaiting };
        let moved = (target_epoch, progress) != (now.epoch, now.progress) || assigned != now.assigned;
        moved.then(|| Current {
            epoch: target_epoch,
            previous_epoch,
            progress,
            assigned,
            revoking: Holdings::new(),
        })
    }

    /// Checks the epoch of a commit. An older one is good for partitions that the member has held ever since, so
    /// that a commit does not fail merely because a heartbeat overtook it (KIP-1251).
    pub fn check_commit(
        &self,
        version: i16,
        epoch: i32,
        mut partitions: impl Iterator<Item = PartitionId>,
    ) -> Result<(), ErrorCode> {
        if self.profile.classic.is_none() && version < 9 {
            return Err(ErrorCode::UnsupportedVersion);
        }
        let Current { assigned, revoking, .. } = &self.current;
        let held_then =
            |p| assigned.get(&p).or_else(|| revoking.get(&p)).is_some_and(|since| *since <= epoch);
        if epoch < self.current.epoch && partitions.all(held_then) { Ok(()) } else { self.check_epoch(epoch) }
    }

    pub fn check_epoch(&self, epoch: i32) -> Result<(), ErrorCode> {
        match self.profile.classic {
            _ if epoch == self.current.epoch => Ok(()),
            Some(_) => Err(ErrorCode::IllegalGeneration),
            None => Err(ErrorCode::StaleMemberEpoch),
        }
    }
}
