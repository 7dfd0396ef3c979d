//! One member of a group, subscribed to one topic.
//!
//! It has no task. Its partitions change only within [`Member::beat`] and a refused [`Member::commit`], so a caller
//! that commits before each beat never hands over a partition with work outstanding.

mod classic;
mod modern;
mod range;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use kafka_protocol::protocol::StrBytes;
use serde::Serialize;
use tokio::time::Instant;

use super::coordinator::Coordinator;
use super::{check_commit, commit_request};
use crate::client::{Client, Error, Offsets, Result, Topic};
use crate::types::ErrorCode;

// The defaults of Kafka's Java consumer.
const SESSION_TIMEOUT_MS: i32 = 45_000;
const REBALANCE_TIMEOUT_MS: i32 = 300_000;
/// The epoch of a member that has yet to join.
const OUTSIDE: i32 = 0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Protocol {
    /// All members rejoin, and one of them deals out the partitions
    Classic,
    /// The broker moves partitions through heartbeats (KIP-848)
    Consumer,
}

impl Protocol {
    pub fn name(self) -> &'static str {
        match self {
            Self::Classic => "classic",
            Self::Consumer => "consumer",
        }
    }
}

pub struct Member {
    pub(super) coordinator: Coordinator,
    topic: Topic,
    protocol: Protocol,
    id: StrBytes,
    /// In the classic protocol, the generation.
    epoch: i32,
    owned: BTreeSet<i32>,
    interval: Duration,
    due: Instant,
    /// In the consumer protocol, whether the broker has yet to hear that `owned` was taken up.
    must_confirm: bool,
    /// For a classic leader, the size of each topic that it has dealt out, and when it last checked them.
    dealt: Option<(BTreeMap<String, usize>, Instant)>,
}

impl Member {
    /// The first beat joins. In the consumer protocol the broker's heartbeat interval replaces `interval`.
    pub fn new(client: &Client, group: &str, topic: Topic, protocol: Protocol, interval: Duration) -> Self {
        Self {
            coordinator: Coordinator::new(client, group),
            topic,
            protocol,
            id: StrBytes::default(),
            epoch: OUTSIDE,
            owned: BTreeSet::new(),
            interval,
            due: Instant::now(),
            must_confirm: false,
            dealt: None,
        }
    }

    pub fn owned(&self) -> &BTreeSet<i32> {
        &self.owned
    }

    /// When to beat next.
    pub fn due(&self) -> Instant {
        self.due
    }

    /// Sends a heartbeat, and joins or rejoins if need be. Says whether partitions were assigned anew.
    pub async fn beat(&mut self) -> Result<bool> {
        loop {
            let outcome = match self.protocol {
                Protocol::Classic => self.beat_classic().await,
                Protocol::Consumer => self.beat_modern().await,
            };
            if !outcome.as_ref().is_err_and(|error| self.step_down_after(error)) {
                self.due = Instant::now() + if self.must_confirm { Duration::ZERO } else { self.interval };
                return outcome;
            }
        }
    }

    /// Fails with [`Error::Ousted`] if the group has gone on without this member. The next beat then rejoins.
    pub async fn commit(&mut self, offsets: &Offsets) -> Result<()> {
        let group = self.coordinator.group.clone();
        let request = |_| {
            commit_request(&group, [(&self.topic, offsets)])
                .with_member_id(self.id.clone())
                .with_generation_id_or_member_epoch(self.epoch)
        };
        match self.coordinator.ask(request, |reply, _| check_commit(&group, &reply)).await {
            Err(error) if self.step_down_after(&error) => Err(Error::Ousted(group)),
            outcome => outcome.map(drop),
        }
    }

    /// Hands the partitions to the others at once, rather than when the session expires.
    pub async fn leave(mut self) -> Result<()> {
        let left = match self.protocol {
            _ if self.id.is_empty() => Ok(()),
            Protocol::Classic => self.leave_classic().await,
            Protocol::Consumer => self.leave_modern().await,
        };
        left.or_else(|error| if self.step_down_after(&error) { Ok(()) } else { Err(error) })
    }

    /// Gives up all partitions, if that is what `error` asks for.
    fn step_down_after(&mut self, error: &Error) -> bool {
        use ErrorCode::*;
        match error.code() {
            Some(UnknownMemberId) => self.id = StrBytes::default(),
            Some(RebalanceInProgress | IllegalGeneration | FencedMemberEpoch | StaleMemberEpoch) => {}
            _ => return false,
        }
        self.epoch = OUTSIDE;
        self.owned.clear();
        true
    }
}
