//! Keeps a link to each node that this one watches: voters watch every member, and learners the voters.
//!
//! A link is two connections. Beats have one to themselves, so that no large message makes a node seem silent.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Instant;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use indexmap::IndexSet;
use tokio::task::AbortHandle;
use tokio::time::{sleep, timeout};

use super::Voter;
use super::control::{Control, Phase};
use super::disk::End;
use super::messages::{Request, Response, Role};
use super::sight::{BEAT, Caller, Sight, seat_of, votes};
use crate::config::Address;
use crate::peer::{self, Greeted, Hello, Purpose};
use crate::types::NodeId;

impl Control {
    /// Starts and ends the tasks in `links`, to match the membership.
    pub(super) fn keep_links(self: &Arc<Self>, links: &mut BTreeMap<NodeId, AbortHandle>) {
        let stored = self.membership();
        let (membership, votes_here) = (stored.membership(), votes(stored.membership(), self.me));
        let members = membership.nodes().filter(|&(&voter, _)| votes_here || votes(membership, voter));
        let mut wanted = BTreeSet::from_iter(members.map(|(voter, _)| voter.node));
        if self.phase() < Phase::Member {
            wanted.extend(self.listed().keys());
            wanted.extend(self.rumoured_controllers().iter().map(|(voter, _)| voter.node));
        }
        wanted.remove(&self.me.node);
        if wanted.iter().eq(links.keys()) {
            return;
        }
        self.sights.send_modify(|sights| {
            links.extract_if(.., |node, _| !wanted.contains(node)).for_each(|(_, link)| link.abort());
            sights.0.retain(|node, _| wanted.contains(node));
            for node in wanted {
                sights.0.entry(node).or_default();
                links.entry(node).or_insert_with(|| tokio::spawn(self.clone().link(node)).abort_handle());
            }
        });
    }

    pub(super) fn rumoured_controllers(&self) -> Vec<(Voter, Address)> {
        self.sights.borrow().statuses().filter_map(|status| status.controller.clone()).collect()
    }

    /// Dials all the addresses that the node may have, since any of them may be out of date.
    pub(super) async fn dial(&self, node: NodeId, purpose: Purpose) -> io::Result<(Address, Greeted)> {
        let mut dials = FuturesUnordered::from_iter(self.addresses(node).into_iter().map(async |address| {
            let greeted = self.dial_at(&address, node, purpose).await;
            let placed = |error: io::Error| io::Error::new(error.kind(), format!("at {address}: {error}"));
            Ok((address.clone(), greeted.map_err(placed)?))
        }));
        let mut errors: Vec<io::Error> = Vec::new();
        while let Some(dialled) = dials.next().await {
            match dialled {
                Ok(connected) => return Ok(connected),
                Err(error) => errors.push(error),
            }
        }
        let telling = errors.into_iter().max_by_key(|error| error.kind() == ErrorKind::PermissionDenied);
        Err(telling.unwrap_or_else(|| io::Error::other("has no known address")))
    }

    pub(super) async fn dial_at(
        &self,
        address: &Address,
        node: NodeId,
        purpose: Purpose,
    ) -> io::Result<Greeted> {
        let greeted = peer::dial(address, &self.secret, &self.hello(), purpose).await?;
        match &greeted.other {
            other if other.node != node => {
                Err(io::Error::other(format!("node {} answers there", other.node)))
            }
            other if !self.is_expected(other) => Err(io::Error::other("it has another data directory now")),
            _ => Ok(greeted),
        }
    }

    /// While a link works, only its address counts.
    fn addresses(&self, node: NodeId) -> IndexSet<Address> {
        let (membership, sights) = (self.membership(), self.sights.borrow());
        let sight = sights.0.get(&node);
        if let Some(Sight { caller: Some(_), other: Some((address, _)), .. }) = sight {
            return IndexSet::from([address.clone()]);
        }
        let announced = sight.and_then(|sight| sight.announced.clone());
        let stored = seat_of(membership.membership(), node).and_then(|(_, seat)| seat.address.clone());
        let rumoured = sights.statuses().filter_map(|status| status.controller.clone());
        let rumoured = rumoured.filter(|(voter, _)| voter.node == node).map(|(_, address)| address);
        [announced, stored, self.listed().get(&node).cloned()].into_iter().flatten().chain(rumoured).collect()
    }

    /// Until this node is a member, its membership may be out of date.
    pub(super) fn is_expected(&self, other: &Hello) -> bool {
        self.phase() < Phase::Member
            || seat_of(self.membership().membership(), other.node)
                .is_none_or(|(voter, _)| voter.directory == other.directory)
    }

    /// Changes a sight, and wakes those who wait on sights if `change` returns true.
    pub(super) fn update(&self, node: NodeId, change: impl FnOnce(&mut Sight) -> bool) {
        self.sights.send_if_modified(|sights| sights.0.get_mut(&node).is_some_and(change));
    }

    async fn link(self: Arc<Self>, node: NodeId) {
        let count_beats = async {
            loop {
                sleep(BEAT).await;
                self.update(node, Sight::count_beat);
            }
        };
        let Some(redial) = self.sights.borrow().0.get(&node).map(|sight| sight.redial.clone()) else {
            return;
        };
        let stay_connected = async {
            loop {
                let (began, mut at_once) = (Instant::now(), false);
                let dialled = tokio::select! {
                    dialled = self.dial_both(node) => dialled,
                    () = self.announced_elsewhere(node) => continue,
                };
                match dialled {
                    Ok((address, beats, calls)) => {
                        self.converse(address, beats, calls).await;
                        at_once = began.elapsed() > BEAT;
                        self.update(node, |sight| sight.caller.take().is_some());
                    }
                    Err(error) => self.update(node, |sight| {
                        at_once = sight.note_failed_dial(error);
                        true
                    }),
                }
                if !at_once {
                    drop(timeout(BEAT, redial.notified()).await);
                }
            }
        };
        tokio::join!(count_beats, stay_connected);
    }

    /// Ends a dial that hangs at an address which the node has left.
    async fn announced_elsewhere(&self, node: NodeId) {
        let known = self.addresses(node);
        let is_new = |sight: &Sight| sight.announced.as_ref().is_some_and(|address| !known.contains(address));
        drop(self.sights.subscribe().wait_for(|sights| sights.0.get(&node).is_some_and(is_new)).await);
    }

    async fn dial_both(&self, node: NodeId) -> io::Result<(Address, Greeted, Greeted)> {
        let (address, beats) = self.dial(node, Purpose::Control).await?;
        let calls = self.dial_at(&address, node, Purpose::Control).await?;
        Ok((address, beats, calls))
    }

    /// Ends when a connection fails or the node is silent: after a split, a new connection works sooner than an old one.
    async fn converse(&self, address: Address, beats: Greeted, calls: Greeted) {
        let (other, mut sights) = (beats.other, self.sights.subscribe());
        let ((beats, beats_work), (calls, calls_work)) =
            (Caller::new(beats.socket), Caller::new(calls.socket));
        self.update(other.node, |sight| {
            sight.note_connected(address, other.clone(), Arc::new(calls));
            true
        });
        let silent =
            async { drop(sights.wait_for(|all| all.0.get(&other.node).is_none_or(Sight::is_lost)).await) };
        tokio::select! {
            _ = beats_work => {}
            _ = calls_work => {}
            () = self.beat(&beats, &other) => {}
            () = silent => {}
        }
    }

    async fn beat(&self, caller: &Caller, other: &Hello) {
        let mut stance = self.stance.subscribe();
        while self.is_expected(other) {
            stance.mark_unchanged();
            let (sent, was_member) = (Instant::now(), self.phase() >= Phase::Member);
            let answer = caller.call(&self.letter(Request::Beat(self.report()))).await;
            let Ok(Response::Beat(report, regard)) = answer else { return };
            if report.1.role == Role::Leads && report.1.ballot >= self.ballot() {
                if regard.is_member {
                    self.note_word(sent);
                } else if was_member && self.disk.end().is_none() {
                    tracing::warn!("this node has been unregistered, or another directory has taken its id");
                    self.disk.end_with(End::Dropped);
                }
            }
            self.update(other.node, |sight| sight.note_answer(sent, report, regard));
            drop(timeout(BEAT, stance.changed()).await);
        }
    }
}
