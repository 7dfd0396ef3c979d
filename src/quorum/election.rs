//! Which part this node plays, and when it stands for election.
//!
//! A node is adrift as soon as it has lost its leader, and says so at once. When most voters are adrift, the one with
//! the longest log stands, so an election follows a crash within milliseconds and the vote is not split. Pre-votes are
//! granted only by nodes that are adrift themselves, so one node's bad link unseats nobody.

use std::cmp::Reverse;
use std::time::{Duration, Instant};

use openraft::ServerState;
use openraft::raft::TransferLeaderRequest;

use super::control::{Control, Phase};
use super::messages::{Role, Status};
use super::sight::{is_majority, votes};
use super::stored::Ballot;
use super::{Membership, Voter};

/// How long an election gets. It doubles with each try, since slow disks make slow elections.
const FIRST_PATIENCE: Duration = Duration::from_millis(300);
const MAX_PATIENCE: Duration = Duration::from_secs(10);

/// How long each better candidate gets before this node stands anyway: that one may not reach a majority.
const TURN: Duration = Duration::from_secs(2);

pub struct Campaign {
    not_before: Instant,
    patience: Duration,
    highest_term: Option<u64>,
    /// Since when most voters have lacked a leader.
    open_since: Option<Instant>,
}

impl Campaign {
    pub fn new() -> Self {
        Self { not_before: Instant::now(), patience: FIRST_PATIENCE, highest_term: None, open_since: None }
    }

    /// `rank` counts the better candidates, and is none unless most voters lack a leader.
    fn is_due(&mut self, role: Role, highest_term: u64, rank: Option<u32>, now: Instant) -> bool {
        if !role.lacks_leader() {
            self.patience = FIRST_PATIENCE;
            self.not_before = self.not_before.min(now + FIRST_PATIENCE);
        }
        // A new term is somebody's election, which deserves its time.
        if self.highest_term.replace(highest_term).is_some_and(|earlier| earlier < highest_term) {
            (self.not_before, self.open_since) = (now + self.patience, None);
        }
        self.open_since = rank.and(self.open_since.or(Some(now)));
        let due = rank
            .zip(self.open_since)
            .is_some_and(|(rank, since)| now >= self.not_before.max(since + TURN * rank));
        if due {
            self.not_before = now + self.patience;
            self.patience = MAX_PATIENCE.min(self.patience * 2);
        }
        due
    }
}

impl Control {
    pub(super) fn status(&self) -> Status {
        let (own, cluster, ballot) = (*self.own.borrow(), self.cluster.get().copied(), self.ballot());
        let (role, sights) = (self.role(), self.sights.borrow());
        let leader = sights.leader().filter(|(status, _)| status.ballot >= ballot);
        Status {
            cluster,
            founders: if cluster.is_none() { self.listed().clone() } else { Default::default() },
            role,
            ballot,
            last_entry: self.log.last().map(Into::into),
            applied: self.images.borrow().position(),
            epoch: own.epoch,
            stopping: own.phase >= Phase::Stopping,
            stuck: self.log.is_stuck(),
            controller: leader.map(|(status, address)| (status.ballot.leader, address.clone())),
        }
    }

    pub(super) fn role(&self) -> Role {
        match self.metrics(|now| (now.state, now.vote)) {
            (ServerState::Leader, _) if self.is_alone() || self.can_lead() => Role::Leads,
            (ServerState::Leader, _) => Role::Yields,
            (ServerState::Candidate, _) => Role::Stands,
            (_, vote) if vote.committed && self.still_leads(vote.leader_id.into()) => Role::Follows,
            _ => Role::Adrift,
        }
    }

    fn can_lead(&self) -> bool {
        self.may_stand() && !self.log.is_stuck() && self.reaches_majority()
    }

    pub(super) fn reaches_majority(&self) -> bool {
        let (membership, sights) = (self.membership(), self.sights.borrow());
        is_majority(membership.membership(), |voter| voter == self.me || !sights.is_lost(voter))
    }

    /// A node keeps its vote until its loss is committed: its log may be the only one that can commit it.
    fn may_stand(&self) -> bool {
        let is_voter = self.metrics(|now| {
            [&now.membership_config, &now.committed_membership_config]
                .iter()
                .any(|stored| votes(stored.membership(), self.me))
        });
        is_voter && self.phase() < Phase::Leaving
    }

    /// A leader's entries can come before its beats do, so an older status says nothing against it.
    fn still_leads(&self, ballot: Ballot) -> bool {
        let leads = |status: &Status| {
            status.ballot < ballot
                || status.ballot == ballot && matches!(status.role, Role::Leads | Role::Stands)
        };
        let sights = self.sights.borrow();
        sights.of(ballot.leader).is_some_and(|sight| !sight.is_lost() && sight.status().is_none_or(leads))
    }

    pub(super) async fn campaign(&self, campaign: &mut Campaign, own: &Status) {
        if self.phase() < Phase::Joining {
            return;
        }
        let rank = self.may_stand().then(|| self.rank(self.membership().membership(), own)).flatten();
        let terms = self.sights.borrow().statuses().map(|status| status.ballot.term).max();
        if campaign.is_due(own.role, own.ballot.term.max(terms.unwrap_or(0)), rank, Instant::now()) {
            self.release_leader().await;
            drop(self.raft.trigger().elect(true).await);
        }
    }

    fn rank(&self, membership: &Membership, own: &Status) -> Option<u32> {
        let sights = self.sights.borrow();
        let leaderless = |voter: Voter| {
            let status = if voter == self.me { Some(own) } else { sights.status(voter) };
            status.filter(|status| status.role.lacks_leader())
        };
        // A sole voter's election cannot fail, however long its sync takes.
        let is_winning = own.role == Role::Stands && membership.voter_ids().eq([self.me]);
        if is_winning || !own.role.lacks_leader() || !is_majority(membership, |it| leaderless(it).is_some()) {
            return None;
        }
        let merit = |voter: Voter| {
            leaderless(voter).map(|it| (!it.stuck, it.last_entry, !it.stopping, Reverse(voter.node)))
        };
        let own_merit = Some((!own.stuck, own.last_entry, !own.stopping, Reverse(self.me.node)));
        Some(membership.voter_ids().filter(|&voter| merit(voter) > own_merit).count() as u32)
    }

    /// Raft lets no follower vote while its last leader's lease runs. Nothing reads under that lease, and a hand-over
    /// that names no other node is the way to end it.
    pub(super) async fn release_leader(&self) {
        let vote = self.metrics(|now| now.vote);
        let leader = vote.leader_id.node_id;
        if vote.committed && leader != self.me {
            drop(self.raft.handle_transfer_leader(TransferLeaderRequest::new(vote, leader, None)).await);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The times, in tenths of a second, at which a node stands if nothing changes.
    fn tries(campaign: &mut Campaign, start: Instant, term: u64, rank: Option<u32>) -> Vec<u32> {
        let at = |tenths| start + Duration::from_millis(100) * tenths;
        (0..50).filter(|&tenths| campaign.is_due(Role::Adrift, term, rank, at(tenths))).collect()
    }

    #[test]
    fn the_best_candidate_stands_at_once_and_the_others_in_turn() {
        for (rank, expected) in [(Some(0), &[0, 3, 9, 21, 45][..]), (Some(2), &[40, 43, 49]), (None, &[])] {
            assert_eq!(tries(&mut Campaign::new(), Instant::now(), 1, rank), expected);
        }
    }

    #[test]
    fn another_nodes_election_gets_its_time() {
        let (mut campaign, start) = (Campaign::new(), Instant::now());
        assert!(!campaign.is_due(Role::Follows, 1, None, start));
        assert_eq!(tries(&mut campaign, start, 2, Some(0))[0], 3);
    }
}
