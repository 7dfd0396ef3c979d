//! The controller's changes to the membership: who is in the quorum, where, and with a vote or not.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use openraft::errors::RaftError;
use openraft::{ChangeMembers, Instant as _, LogIdOptionExt};
use tokio::time::sleep;

use super::command::Fence;
use super::control::Control;
use super::messages::{Description, Member, Setback};
use super::sight::{BEAT, seat_of, votes};
use super::{Membership, Seat, Voter};
use crate::config::{Address, MAX_VOTERS};
use crate::peer::{self, Greeted, Hello, Purpose};
use crate::types::{DirectoryId, ErrorCode, NodeId, Refusal};

/// How many entries a learner may lack and still be given a vote.
const MAX_LAG: u64 = 8;

type Change = ChangeMembers<Voter, Seat>;

fn refuse<T>(code: ErrorCode, message: String) -> Result<T, Setback> {
    Err(Setback::Refused(Refusal::new(code, message)))
}

pub fn duplicate(node: NodeId, address: &Address) -> Refusal {
    let message = format!("another process is already running as node {node}, at {address}");
    Refusal::new(ErrorCode::DuplicateBrokerRegistration, message)
}

fn seat(voter: Voter, address: Option<Address>, aspires: bool) -> Change {
    Change::SetNodes(BTreeMap::from([(voter, Seat { address, aspires })]))
}

impl Control {
    /// Gives a node that has started its seat, and ends its last run.
    pub(super) async fn admit(
        &self,
        newcomer: &Hello,
        aspires: bool,
        claims_id: bool,
    ) -> Result<(), Setback> {
        if newcomer.run != self.run {
            self.check_newcomer(newcomer).await?;
        }
        self.give_seat(newcomer.into(), newcomer.address.clone(), aspires, claims_id).await?;
        // A lone node registers at once, which does the same.
        let image = self.image();
        if let Some(last) = image.broker(newcomer.node).filter(|last| !last.is_fenced() && !self.is_alone()) {
            self.decide(Fence { node: last.id, epoch: last.epoch }.into()).await?;
        }
        Ok(())
    }

    /// No other process may answer to its id, and it must answer at the address that it gives.
    async fn check_newcomer(&self, newcomer: &Hello) -> Result<(), Setback> {
        let (node, own) = (newcomer.node, self.hello());
        let answering = async |address: &Address| {
            let Greeted { other, version, .. } =
                peer::dial(address, &self.secret, &own, Purpose::Control).await?;
            std::io::Result::Ok((other.node == node).then_some((other.run, version)))
        };
        if let Some(address) = self.address.as_ref().filter(|_| node == self.me.node) {
            return Err(Setback::Refused(duplicate(node, address)));
        }
        let known =
            self.sights.borrow().0.get(&node).filter(|it| !it.is_lost()).and_then(|it| it.other.clone());
        if let Some((address, known)) = known.filter(|(_, known)| known.run != newcomer.run) {
            // A run that has only just died is not lost yet.
            let is_running = answering(&address).await.is_ok_and(|it| it.is_some_and(|it| it.0 == known.run));
            return Err(if is_running {
                Setback::Refused(duplicate(node, &address))
            } else {
                Setback::NotNow
            });
        }
        let address = newcomer.address.as_ref().ok_or(Setback::NotNow)?;
        let problem = match answering(address).await {
            Ok(Some((run, version))) if run == newcomer.run => {
                return self.check_release(version).map_err(Setback::Refused);
            }
            Ok(Some(_)) => return Err(Setback::Refused(duplicate(node, address))),
            Ok(None) => "another node answers there".into(),
            Err(error) => error.to_string(),
        };
        let message =
            format!("the controller, node {}, cannot reach this node at {address}: {problem}", self.me.node);
        refuse(ErrorCode::NetworkException, message)
    }

    async fn give_seat(
        &self,
        new: Voter,
        address: Option<Address>,
        aspires: bool,
        claims_id: bool,
    ) -> Result<(), Setback> {
        let _reseating = self.reseating.lock().await;
        let stored = self.membership();
        match seat_of(stored.membership(), new.node) {
            None => {
                tracing::info!("node {} joins the cluster", new.node);
                self.reseat(seat(new, address, aspires && stored.voter_ids().count() < MAX_VOTERS)).await
            }
            Some((old, known)) if old == new && known.address == address => Ok(()),
            Some((old, known)) if old == new => self.reseat(seat(new, address, known.aspires)).await,
            // More likely a mistaken id than a new disk, and the node that is down would lose its replicas.
            Some((_, Seat { address: Some(home), .. })) if !claims_id && address.as_ref() != Some(home) => {
                let message = format!(
                    "node {0} belongs at {home} with another data directory, and is down; to replace it for good, \
                     use its address, or list this node's own as node {0} in its --peers",
                    new.node
                );
                refuse(ErrorCode::DuplicateBrokerRegistration, message)
            }
            // Its vote went with its disk. It gets a new one as any learner does.
            Some((old, known)) => {
                tracing::info!("node {} joins with a new directory", new.node);
                let had_vote = votes(stored.membership(), old);
                if had_vote {
                    let demote =
                        vec![Change::RemoveVoters([old].into()), seat(old, known.address.clone(), true)];
                    self.reseat(Change::Batch(demote)).await?;
                }
                let aspires = had_vote || known.aspires;
                self.reseat(Change::Batch(vec![
                    Change::RemoveNodes([old].into()),
                    seat(new, address, aspires),
                ]))
                .await
            }
        }
    }

    pub(super) async fn set_vote(
        &self,
        node: NodeId,
        directory: Option<DirectoryId>,
        wanted: bool,
    ) -> Result<(), Setback> {
        let _reseating = self.reseating.lock().await;
        let stored = self.membership();
        let (membership, voters) = (stored.membership(), stored.voter_ids().count());
        let member =
            seat_of(membership, node).filter(|(it, _)| directory.is_none_or(|id| id == it.directory));
        let invalid = |message| refuse(ErrorCode::InvalidRequest, message);
        match (member.map(|(voter, seat)| (voter, seat, votes(membership, voter))), wanted) {
            (None, true) => {
                invalid(format!("node {node} is not in the cluster: start it with --peers first"))
            }
            (Some((.., true)), true) => {
                refuse(ErrorCode::DuplicateVoter, format!("node {node} is a voter already"))
            }
            (Some(_), true) if voters >= MAX_VOTERS => invalid(format!("{MAX_VOTERS} voters are the most")),
            (Some((voter, ..)), true) if !self.has_caught_up(voter) => {
                invalid(format!("node {node} is down, or has not caught up with the metadata yet"))
            }
            (Some((voter, seat, _)), true) => self.promote(voter, seat).await,
            (Some((voter, _, true)), false) if self.can_spare(membership, voter) => {
                tracing::info!("node {node} gives up its vote");
                self.reseat(Change::RemoveVoters([voter].into())).await
            }
            (Some((.., true)), false) => {
                invalid(format!("without node {node}, too few voters would be running to make a majority"))
            }
            (_, false) => refuse(ErrorCode::VoterNotFound, format!("node {node} is not a voter")),
        }
    }

    fn has_caught_up(&self, voter: Voter) -> bool {
        let lag = self.metrics(|now| {
            Some(now.last_log_index?.saturating_sub(now.replication.as_ref()?.get(&voter)?.index()?))
        });
        lag.is_some_and(|lag| lag <= MAX_LAG) && self.sights.borrow().status(voter).is_some()
    }

    /// Whether most of the other voters are running.
    pub(super) fn can_spare(&self, membership: &Membership, voter: Voter) -> bool {
        let (others, sights) =
            (Vec::from_iter(membership.voter_ids().filter(|&it| it != voter)), self.sights.borrow());
        others.iter().filter(|&&it| it == self.me || sights.status(it).is_some()).count() * 2 > others.len()
    }

    async fn promote(&self, voter: Voter, known: &Seat) -> Result<(), Setback> {
        tracing::info!("node {} gets a vote", voter.node);
        let promote = vec![Change::AddVoterIds([voter].into()), seat(voter, known.address.clone(), false)];
        self.reseat(Change::Batch(promote)).await
    }

    /// A node that loses its vote stays as a learner.
    async fn reseat(&self, change: Change) -> Result<(), Setback> {
        let reign = self.reign().ok_or(Setback::NotNow)?;
        let reseat = async {
            match self.raft.change_membership(change, true).await {
                // The next change reads the membership from the metrics, which follow a moment later.
                Ok(written) => {
                    self.until_true(|| *self.membership().log_id() >= Some(written.log_id)).await;
                    Ok(())
                }
                Err(RaftError::APIError(error)) => Err(error.into()),
                Err(RaftError::Fatal(_)) => Err(Setback::Unknown),
            }
        };
        self.unless_deposed(reign, reseat).await
    }

    /// Finishes what an earlier controller began, gives votes to those who wait, and drops unregistered brokers.
    pub(super) async fn tend_members(self: Arc<Self>) {
        // Every node keeps this, since a member that has not registered yet looks like one that no longer is.
        let mut once_registered = BTreeSet::new();
        let mut looked = self.looked.subscribe();
        while looked.changed().await.is_ok() {
            let _reseating = self.reseating.lock().await;
            let (stored, image) = (self.membership(), self.image());
            let membership = stored.membership();
            let members = || membership.nodes().map(|(&voter, seat)| (voter, seat));
            once_registered.retain(|voter| membership.get_node(voter).is_some());
            once_registered.extend(members().map(|(it, _)| it).filter(|it| image.broker(it.node).is_some()));
            if self.reign().is_none() {
                continue;
            }
            let has_left = |it: &&Voter| {
                image.broker(it.node).is_none()
                    && (!votes(membership, **it) || self.can_spare(membership, **it))
            };
            let step = if let [_, goal] = &membership.get_joint_config()[..] {
                self.reseat(Change::ReplaceAllVoters(goal.clone())).await
            } else if let Some((voter, seat)) =
                members().find(|(it, seat)| seat.aspires && self.has_caught_up(*it))
            {
                self.promote(voter, seat).await
            } else if let Some(&voter) = once_registered.iter().find(has_left) {
                let change =
                    if votes(membership, voter) { Change::RemoveVoters } else { Change::RemoveNodes };
                self.reseat(change([voter].into())).await
            } else {
                Ok(())
            };
            if step.is_err() {
                sleep(BEAT).await;
            }
        }
    }

    pub(super) fn describe(&self) -> Description {
        self.metrics(|now| {
            let membership = now.membership_config.membership();
            let member = |(&voter, seat): (&Voter, &Seat)| {
                let matched = now.replication.as_ref().and_then(|all| *all.get(&voter)?);
                let answered = now.heartbeat.as_ref().and_then(|all| *all.get(&voter)?);
                let is_own = voter == self.me;
                Member {
                    node: voter.node,
                    directory: voter.directory,
                    address: seat.address.clone(),
                    votes: votes(membership, voter),
                    entries: if is_own { now.last_log_index } else { matched.index() }.map(|index| index + 1),
                    silent_for: if is_own {
                        Some(Duration::ZERO)
                    } else {
                        answered.map(|time| time.elapsed())
                    },
                }
            };
            let (term, committed) = (now.current_term, now.last_applied.next_index());
            Description {
                leader: self.me.node,
                term,
                committed,
                members: membership.nodes().map(member).collect(),
            }
        })
    }
}
