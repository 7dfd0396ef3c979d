//! Simulated consumers of both protocols. They know only what their replies tell them.

use std::collections::BTreeSet;
use std::time::Instant;

use bytes::Bytes;
use kafka_protocol::messages::{ConsumerProtocolAssignment, ConsumerProtocolSubscription, JoinGroupResponse};

use super::requests::*;
use super::rig::{Catalog, OK, Rig, error};
use crate::coordination::{Name, millis, own};
use crate::group::protocols::{by_topic, owned, partition_ids};
use crate::group::{Reply, Token, Topics};
use crate::types::{ErrorCode, PartitionId};

pub type Partitions = BTreeSet<PartitionId>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Protocol {
    #[default]
    Eager,
    Cooperative,
    Consumer,
}

#[derive(Debug, Default)]
pub struct Client {
    pub protocol: Protocol,
    pub instance: Option<Name>,
    pub topics: Vec<&'static str>,
    pub id: Name,
    pub epoch: i32,
    pub owned: Partitions,
    /// A session after its last good reply, it must assume that it has lost everything.
    pub lease: Option<Instant>,
    pub waiting: Option<Token>,
    /// A reply to `waiting`, with the time when it was sent.
    pub inbox: Option<(Reply, Instant)>,
    /// The version of the topics that it last asked for a rebalance about.
    pub topics_seen: u8,
    /// It has joined, and missed no reply since.
    pub in_step: bool,
    /// An assignment that it has received and not yet acted on.
    pub next: Option<Partitions>,
    pub acknowledged: bool,
    /// What it said it owned in its last join, and the version of the topics that it gave.
    pub claimed: (Partitions, u8),
}

impl Client {
    pub fn owns(&self, now: Instant) -> impl Iterator<Item = &PartitionId> {
        self.owned.iter().filter(move |_| self.lease.is_some_and(|lease| now < lease))
    }

    /// Takes one step. If `deaf`, the reply that it should get is lost.
    pub fn step(&mut self, rig: &mut Rig, topics_version: u8, deaf: bool, slow: bool) {
        if self.lease.take_if(|lease| *lease <= rig.now.instant).is_some() {
            self.lose_all();
        }
        match self.protocol {
            Protocol::Consumer => self.consumer_step(rig, deaf, slow),
            _ => self.classic_step(rig, topics_version, deaf),
        }
    }

    pub fn close(&mut self, rig: &mut Rig) {
        match (self.protocol, &self.instance) {
            (Protocol::Consumer, None) => drop(rig.beat(beat(&self.id, -1))),
            (Protocol::Consumer, instance) => {
                drop(rig.beat(beat(&self.id, -2).with_instance_id(instance.clone())))
            }
            (_, None) => drop(rig.leave(&self.id, None)),
            (_, Some(_)) => {}
        }
    }

    fn lose_all(&mut self) {
        (self.owned, self.next, self.in_step) = Default::default();
    }

    fn renew(&mut self, at: Instant) {
        self.lease = Some(at + millis(SESSION_MS));
    }

    fn consumer_step(&mut self, rig: &mut Rig, deaf: bool, slow: bool) {
        if let Some(next) = self.next.take_if(|_| !slow) {
            (self.owned, self.acknowledged) = (next, false);
        }
        // It counts an assignment as its own from the moment it hears of it.
        let reported: Partitions = self.owned.iter().chain(self.next.iter().flatten()).copied().collect();
        let mut request =
            beat_owning(&self.id, self.epoch, &reported).with_instance_id(self.instance.clone());
        if !self.in_step {
            request = request
                .with_rebalance_timeout_ms(REBALANCE_MS)
                .with_subscribed_topic_names(names(&self.topics));
        } else if self.acknowledged {
            request.topic_partitions = None;
        }
        let response = rig.beat(request);
        self.in_step = false;
        match error(response.error_code) {
            _ if deaf => {}
            OK => {
                (self.epoch, self.in_step, self.acknowledged) = (response.member_epoch, true, true);
                self.renew(rig.now.instant);
                self.next = assigned(&response).map(Partitions::from_iter).or(self.next.take());
            }
            Some(
                ErrorCode::UnknownMemberId
                | ErrorCode::FencedMemberEpoch
                | ErrorCode::GroupIdNotFound
                | ErrorCode::UnreleasedInstanceId,
            ) => {
                self.lose_all();
                self.epoch = 0;
            }
            Some(code) => panic!("{code} for {self:?}"),
        }
    }

    fn classic_step(&mut self, rig: &mut Rig, topics_version: u8, deaf: bool) {
        if let Some((reply, at)) = self.inbox.take() {
            self.waiting = None;
            if !deaf {
                self.handle_reply(rig, reply, at);
            }
        } else if self.waiting.is_some() {
        } else if self.in_step && self.topics_seen == topics_version {
            let request =
                heartbeat(&Default::default()).with_member_id(self.id.clone()).with_generation_id(self.epoch);
            match rig.heartbeat(request.with_group_instance_id(self.instance.clone())) {
                _ if deaf => {}
                OK => self.renew(rig.now.instant),
                Some(code) => self.handle_error(code),
            }
        } else {
            self.send_join(rig, topics_version);
        }
    }

    fn send_join(&mut self, rig: &mut Rig, topics_version: u8) {
        if self.protocol == Protocol::Eager {
            self.owned.clear();
        }
        self.in_step = false;
        self.claimed =
            (self.owned.clone(), if self.id.is_empty() { self.topics_seen } else { topics_version });
        let metadata = with_names(&rig.topics, &self.owned, |owned| {
            subscription(&self.topics, owned, &[self.claimed.1])
        });
        let request = join(&self.id).with_group_instance_id(self.instance.clone());
        self.waiting = Some(rig.send_join(9, request.with_protocols(vec![offer("range", metadata)])));
    }

    fn handle_reply(&mut self, rig: &mut Rig, reply: Reply, at: Instant) {
        match reply {
            Reply::Join(joined) => match error(joined.error_code) {
                OK => {
                    (self.id, self.epoch) = (joined.member_id.clone(), joined.generation_id);
                    let request = sync(&joined, &lead(&rig.topics, &joined));
                    self.waiting =
                        Some(rig.send_sync(5, request.with_group_instance_id(self.instance.clone())));
                }
                Some(ErrorCode::MemberIdRequired) => self.id = joined.member_id,
                Some(code) => self.handle_error(code),
            },
            Reply::Sync(synced) => match error(synced.error_code) {
                OK => {
                    let share: ConsumerProtocolAssignment = if synced.assignment.is_empty() {
                        Default::default()
                    } else {
                        unversioned(synced.assignment)
                    };
                    let named =
                        share.assigned_partitions.iter().map(|share| (&share.topic, &share.partitions));
                    self.owned = partition_ids(named, &rig.topics).into_iter().collect();
                    // A cooperative member that had to give something up joins again, so that it can be passed on.
                    (self.in_step, self.topics_seen) =
                        (self.claimed.0.is_subset(&self.owned), self.claimed.1);
                    self.renew(at);
                }
                Some(code) => self.handle_error(code),
            },
        }
    }

    fn handle_error(&mut self, code: ErrorCode) {
        match code {
            ErrorCode::RebalanceInProgress => self.in_step = false,
            ErrorCode::IllegalGeneration => self.lose_all(),
            ErrorCode::UnknownMemberId => {
                self.lose_all();
                self.id = own("");
            }
            _ => panic!("{code} for {self:?}"),
        }
    }
}

/// A classic leader's work: it deals partitions round, but withholds those that another member still claims.
fn lead<'a>(topics: &Catalog, joined: &'a JoinGroupResponse) -> Vec<(&'a Name, Bytes)> {
    let mut members: Vec<_> = joined.members.iter().collect();
    members.sort_by_key(|member| &member.member_id);
    let subscriptions: Vec<ConsumerProtocolSubscription> =
        members.iter().map(|member| unversioned(member.metadata.clone())).collect();
    let claims: Vec<_> = subscriptions.iter().map(|subscription| owned(subscription, topics)).collect();
    let mut shares = vec![Partitions::new(); members.len()];
    for topic in topics.all() {
        let subscribers = (0..members.len()).filter(|i| subscriptions[*i].topics.contains(&own(topic.name)));
        for (partition, taker) in topics.partitions(topic.name).into_iter().zip(subscribers.cycle()) {
            if claims.iter().enumerate().all(|(i, claimed)| i == taker || !claimed.contains(&partition)) {
                shares[taker].insert(partition);
            }
        }
    }
    members
        .iter()
        .zip(shares)
        .map(|(member, share)| (&member.member_id, with_names(topics, &share, assignment)))
        .collect()
}

fn with_names(topics: &Catalog, partitions: &Partitions, write: impl FnOnce(Named) -> Bytes) -> Bytes {
    let grouped = by_topic(partitions);
    let named = grouped.iter().map(|(id, indexes)| (topics.by_id(*id).unwrap().name, &indexes[..]));
    write(&named.collect::<Vec<_>>())
}
