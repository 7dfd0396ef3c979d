//! A node's way into its cluster: found it or join it, catch up, and register.
//!
//! A cluster is founded only when every listed node says that it is empty and has the same list. Otherwise two
//! empty nodes beside one with data could outvote it.

use std::collections::BTreeMap;
use std::time::Duration;

use openraft::LogIdOptionExt;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use super::command::{Register, Tell};
use super::control::{Control, Phase};
use super::members::duplicate;
use super::messages::Errand;
use super::sight::{BEAT, Sight};
use super::{Membership, Seat, Voter};
use crate::config::{Address, Voters};
use crate::controller::{Registration, ReplicaNews};
use crate::peer::{self, Purpose};
use crate::types::{ClusterId, ErrorCode, Failure, NodeId, Refusal};

/// How often a node that waits looks at what to say, and how often it says the same again.
const REPORT_INTERVAL: Duration = Duration::from_secs(1);
const REPEAT_INTERVAL: Duration = Duration::from_secs(30);

/// How long a start waits for an answer at this node's own address.
const PROBE_TIME: Duration = Duration::from_secs(1);

/// The controller's last word on why this node must wait.
type Objection = watch::Sender<Option<Refusal>>;

impl Control {
    pub(super) async fn join(&self) -> Result<ClusterId, Failure> {
        let objection = Objection::default();
        let join = async {
            if let Some(address) = &self.address {
                self.refuse_duplicate_at(address).await?;
            }
            self.find_or_found().await?;
            self.enter(Phase::Joining);
            let listed = self.listed().get(&self.me.node);
            let (aspires, claims_id) = (listed.is_some(), listed == self.address.as_ref());
            self.insist(&objection, || self.send(Errand::Join { aspires, claims_id })).await?;
            let is_seated = || self.membership().get_node(&self.me).is_some_and(|seat| !seat.aspires);
            let cluster = self.until(|| self.cluster.get().copied().filter(|_| is_seated())).await;
            self.enter(Phase::Member);
            Ok(cluster)
        };
        tokio::select! {
            biased;
            failure = self.until(|| self.refusal_by_peers()) => Err(failure),
            joined = self.patiently(&objection, join) => joined,
            Err(failure) = self.refuse_duplicate_controller() => Err(failure),
        }
    }

    pub(super) async fn register(
        &self,
        registration: Registration,
        losses: Vec<ReplicaNews>,
    ) -> Result<(), Failure> {
        let (node, objection) = (self.me.node, Objection::default());
        let registration = Registration { peer: self.address.clone(), ..registration };
        if let Some(epoch) =
            self.image().broker(node).map(|last_run| last_run.epoch).filter(|_| !losses.is_empty())
        {
            let tell = || self.ask(Tell { node, epoch, news: losses.clone() });
            self.patiently(&objection, self.insist(&objection, tell)).await?;
        }
        let register = || async { self.ask(Register { node, registration: registration.clone() }).await? };
        let epoch = self.patiently(&objection, self.insist(&objection, register)).await?;
        self.own.send_modify(|own| own.epoch = Some(epoch));
        Ok(())
    }

    async fn find_or_found(&self) -> Result<(), Failure> {
        let others = || self.listed().keys().filter(|&&node| node != self.me.node);
        // A cluster of one needs nobody, so it would never notice that it was listed with another cluster's nodes.
        if self.is_alone() {
            let is_known = |sight: &Sight| sight.is_lost() || sight.status().is_some();
            self.until_true(|| others().all(|node| self.sights.borrow().0.get(node).is_some_and(is_known)))
                .await;
            return self.refusal_by_peers().map_or(Ok(()), Err);
        }
        let has_nobody = others().next().is_none() && self.log.last().is_none();
        let founders = self.until(|| match self.knows_of_cluster() && !has_nobody {
            true => Some(None),
            false => self.founders().ok().filter(|all| all.keys().next() == Some(&self.me)).map(Some),
        });
        let Some(founders) = founders.await else { return Ok(()) };
        self.cluster.get_or_init(ClusterId::random);
        let membership = Membership::new(vec![founders.keys().copied().collect()], founders);
        let membership = membership.map_err(|error| self.disk.stopped_by(error))?;
        self.raft.initialize(membership).await.map_err(|error| self.disk.stopped_by(error))?;
        // That begins an election.
        self.until_true(|| self.ballot().term > 0).await;
        Ok(())
    }

    fn knows_of_cluster(&self) -> bool {
        self.cluster.get().is_some() || self.sights.borrow().statuses().any(|status| status.cluster.is_some())
    }

    /// The voters of a new cluster, or what stands in its way.
    fn founders(&self) -> Result<BTreeMap<Voter, Seat>, String> {
        let (listed, sights) = (self.listed(), self.sights.borrow());
        let seat = |address| Seat { address, aspires: false };
        let mut founders = BTreeMap::from([(self.me, seat(self.address.clone()))]);
        if !listed.is_empty() && !listed.contains_key(&self.me.node) {
            return Err("this node is not among its --peers".into());
        }
        for &node in listed.keys().filter(|&&node| node != self.me.node) {
            let seen =
                sights.0.get(&node).and_then(|sight| Some((sight.hello()?, sight.status()?, sight.regard)));
            let (hello, status, regard) = seen.ok_or("a new cluster needs all its voters")?;
            if status.founders != *listed {
                let (theirs, own) = (list(&status.founders), list(listed));
                return Err(format!(
                    "--peers must be the same on all voters, but node {node} has {theirs} and this node {own}"
                ));
            }
            // Of two processes with one id, only the one that the others reach may found.
            if regard.hears != Some(true) {
                return Err(format!("node {node} cannot reach this node at {}", listed[&self.me.node]));
            }
            founders.insert(hello.into(), seat(hello.address.clone()));
        }
        Ok(founders)
    }

    /// One node of three that refuses this one is itself the odd one out. With half of them, this one is.
    fn refusal_by_peers(&self) -> Option<Failure> {
        let (is_alone, sights) = (self.is_alone(), self.sights.borrow());
        let refusals = self.listed().keys().filter_map(|node| Some((node, sights.0.get(node)?.refusal()?)));
        let refusals = Vec::from_iter(refusals);
        let (node, cause) =
            refusals.first().filter(|_| is_alone || refusals.len() * 2 >= self.listed().len())?;
        let cure = "check --peers, --data-dir and peer.secret.file on both nodes; nothing was changed";
        Some(Failure::new(format!("cannot join node {node} {cause}")).help(cure))
    }

    async fn refuse_duplicate_at(&self, address: &Address) -> Result<(), Failure> {
        match timeout(PROBE_TIME, peer::dial(address, &self.secret, &self.hello(), Purpose::Control)).await {
            Ok(Ok(greeted)) if greeted.other.node == self.me.node && greeted.other.run != self.run => {
                Err(fatal(duplicate(self.me.node, address)))
            }
            _ => Ok(()),
        }
    }

    /// A node keeps no link to its own id, so the controller cannot tell it this itself.
    async fn refuse_duplicate_controller(&self) -> Result<(), Failure> {
        loop {
            let namesake = || self.rumoured_controllers().into_iter().find(|(it, _)| it.node == self.me.node);
            self.refuse_duplicate_at(&self.until(namesake).await.1).await?;
            sleep(REPORT_INTERVAL).await;
        }
    }

    /// Tries until the controller agrees, or refuses for good.
    async fn insist<T, Try: Future<Output = Result<T, Refusal>>>(
        &self,
        objection: &Objection,
        attempt: impl Fn() -> Try,
    ) -> Result<T, Failure> {
        loop {
            match attempt().await {
                Ok(done) => return Ok(done),
                Err(refusal) if !refusal.code.is_retriable() => return Err(fatal(refusal)),
                Err(refusal) => {
                    objection.send_replace(Some(refusal).filter(|it| it.code != ErrorCode::RequestTimedOut))
                }
            };
            sleep(BEAT).await;
        }
    }

    /// Says what `work` is waiting for, and gives up if the quorum ends.
    async fn patiently<T>(
        &self,
        objection: &Objection,
        work: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let report = async {
            let mut said = (String::new(), Instant::now());
            loop {
                sleep(REPORT_INTERVAL).await;
                let news = self.waiting_for(objection.borrow().as_ref());
                if !self.is_alone() && (news != said.0 || said.1.elapsed() > REPEAT_INTERVAL) {
                    tracing::warn!("{news}");
                    said = (news, Instant::now());
                }
            }
        };
        tokio::select! {
            done = work => done,
            end = self.disk.ended() => end.into_result().and(Err(Failure::new("the cluster has dropped this node"))),
            never = report => never,
        }
    }

    fn waiting_for(&self, objection: Option<&Refusal>) -> String {
        let controller = *self.controller.borrow();
        match (objection, controller) {
            (Some(objection), _) => format!("waiting to join the cluster: {objection}"),
            (None, Some(node)) => {
                format!(
                    "waiting for the metadata of node {node}: {} entries are here",
                    self.log.last().next_index()
                )
            }
            (None, None) if self.knows_of_cluster() => {
                format!("waiting for a controller: {}", self.absentees())
            }
            (None, None) => {
                let obstacle =
                    self.founders().err().unwrap_or("the node with the lowest id founds it".into());
                format!("waiting for the cluster to be founded: {obstacle}; {}", self.absentees())
            }
        }
    }

    /// The watched nodes that are lost, and why.
    pub(super) fn absentees(&self) -> String {
        let describe = |(node, sight): (&NodeId, &Sight)| match &sight.trouble {
            Some(trouble) => format!("no answer from node {node} {trouble}"),
            None => format!("no answer from node {node}"),
        };
        let lost = Vec::from_iter(self.sights.borrow().0.iter().filter(|(_, it)| it.is_lost()).map(describe));
        if lost.is_empty() { "all known nodes answer".into() } else { lost.join("; ") }
    }
}

fn list(voters: &Voters) -> String {
    Vec::from_iter(voters.iter().map(|(node, address)| format!("{node}@{address}"))).join(",")
}

fn fatal(refusal: Refusal) -> Failure {
    let failure = Failure::new(format!("cannot join the cluster: {refusal}"));
    match refusal.code {
        ErrorCode::DuplicateBrokerRegistration => {
            failure.help("give each node its own --node-id and --data-dir; the cluster was not changed")
        }
        _ => failure,
    }
}
