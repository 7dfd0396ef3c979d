//! Reads the partitions of one topic that it is assigned, from all their leaders at once.
//!
//! Each leader has one fetch outstanding, and the next leaves before the caller gets the last one's records.

use std::collections::{BTreeMap, HashSet};
use std::time::Instant;

use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::fetch_response::PartitionData;
use kafka_protocol::messages::{FetchRequest, FetchResponse};

use super::cluster::OwnConnections;
use super::metadata::topic_name;
use super::retry::Retry;
use super::{Client, Error, Fetched, Result, Topic};
use crate::types::{NodeId, Offset};

// The defaults of Kafka's Java consumer.
const MAX_WAIT_MS: i32 = 500;
const PARTITION_BYTES: i32 = 1 << 20;
const REPLY_BYTES: i32 = 50 << 20;
/// The same two for a glance.
const GLANCE_BYTES: (i32, i32) = (64 << 10, 4 << 20);

/// Which records of transactions a consumer gets, by its number on the wire.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Isolation {
    /// Also the records of open and aborted transactions
    #[value(alias = "read_uncommitted")]
    Uncommitted = 0,
    /// No aborted records, and none from the oldest open transaction on
    #[value(alias = "read_committed")]
    Committed = 1,
}

struct Cursor {
    next: Offset,
    end: Offset,
    /// Whether its last fetch failed, or could not be sent.
    failing: bool,
}

struct Outcome {
    leader: NodeId,
    asked: BTreeMap<i32, Offset>,
    reply: Result<FetchResponse>,
}

pub struct Consumer {
    client: Client,
    topic: Topic,
    cursors: BTreeMap<i32, Cursor>,
    connections: OwnConnections,
    glances: bool,
    in_flight: FuturesUnordered<BoxFuture<'static, Outcome>>,
    busy_leaders: HashSet<NodeId>,
    /// Rotates the partitions of a fetch, so that none starves under the reply's byte limit.
    turn: usize,
    ready: Vec<Fetched>,
    /// Kept only if it is timed.
    arrived: Option<Instant>,
    failure: Option<Error>,
    retry: Retry,
}

impl Consumer {
    pub fn new(client: &Client, topic: Topic) -> Self {
        Self {
            client: client.clone(),
            topic,
            cursors: BTreeMap::new(),
            connections: OwnConnections::default(),
            glances: false,
            in_flight: FuturesUnordered::new(),
            busy_leaders: HashSet::new(),
            turn: 0,
            ready: Vec::new(),
            arrived: None,
            failure: None,
            retry: Retry::new(client.timeout()),
        }
    }

    /// One that notes when its records arrive.
    pub fn timed(client: &Client, topic: Topic) -> Self {
        Self { arrived: Some(Instant::now()), ..Self::new(client, topic) }
    }

    /// If it is timed, when the records that it gave last had been received and verified.
    pub fn arrived(&self) -> Option<Instant> {
        self.arrived
    }

    /// For a short look at records that are there already: it fetches little, over the client's shared connections.
    pub(super) fn glancing(client: &Client, topic: Topic) -> Self {
        Self { glances: true, ..Self::new(client, topic) }
    }

    /// Reads the partition from an offset on, in place of wherever it is being read now.
    /// If there is an `end`, the assignment lapses there.
    pub fn assign(&mut self, index: i32, from: Offset, end: Option<Offset>) {
        self.unassign(index);
        let end = end.unwrap_or(Offset::MAX);
        if from < end {
            self.cursors.insert(index, Cursor { next: from, end, failing: false });
        }
    }

    pub fn unassign(&mut self, index: i32) {
        self.cursors.remove(&index);
        self.ready.retain(|fetched| fetched.partition != index);
    }

    /// The next records of some partition, or `None` if none is assigned. Cancelling loses nothing.
    pub async fn next(&mut self) -> Result<Option<Fetched>> {
        loop {
            if let Some(fetched) = self.ready.pop() {
                return Ok(Some(fetched));
            } else if self.cursors.is_empty() {
                return Ok(None);
            }
            if let Some(error) = self.failure.clone() {
                self.client.reroute(&mut self.topic, &mut self.retry, error).await?;
                self.failure = None;
            }
            self.send_fetches().await;
            if let Some(outcome) = self.in_flight.next().await {
                self.settle(outcome);
            }
            if self.failure.is_none() {
                self.send_fetches().await;
                // The connections write only when they get a turn.
                tokio::task::yield_now().await;
            }
        }
    }

    /// Asks every leader that is not being asked already.
    async fn send_fetches(&mut self) {
        let leaderless =
            self.cursors.keys().filter_map(|&index| Some((index, self.topic.leader(index).err()?)));
        for (index, error) in leaderless.collect::<Vec<_>>() {
            self.fail([index], error);
        }
        for (leader, share) in self.topic.by_leader(self.cursors.keys().copied()) {
            if self.busy_leaders.contains(&leader) {
                continue;
            }
            let connection = match self.glances {
                true => self.client.broker(leader).await,
                false => self.connections.to(leader, &self.client).await,
            };
            match connection {
                Ok(connection) => {
                    let asked = share.into_iter().map(|index| (index, self.cursors[&index].next)).collect();
                    let reply = connection.send(&self.request(&asked));
                    self.in_flight.push(reply.map(move |reply| Outcome { leader, asked, reply }).boxed());
                    self.busy_leaders.insert(leader);
                }
                Err(error) => self.fail(share, error),
            }
        }
    }

    fn request(&mut self, asked: &BTreeMap<i32, Offset>) -> FetchRequest {
        let (partition_bytes, reply_bytes) =
            if self.glances { GLANCE_BYTES } else { (PARTITION_BYTES, REPLY_BYTES) };
        let partitions = asked.iter().map(|(&index, offset)| {
            FetchPartition::default()
                .with_partition(index)
                .with_current_leader_epoch(self.topic.partitions[index as usize].leader_epoch.0)
                .with_fetch_offset(offset.0)
                .with_partition_max_bytes(partition_bytes)
        });
        let mut partitions: Vec<_> = partitions.collect();
        self.turn += 1;
        partitions.rotate_left(self.turn % asked.len());
        let topic = FetchTopic::default()
            .with_topic(topic_name(&self.topic.name))
            .with_topic_id(self.topic.id.0)
            .with_partitions(partitions);
        FetchRequest::default()
            .with_max_wait_ms(MAX_WAIT_MS.min(self.client.broker_timeout_ms() / 2))
            .with_min_bytes(1)
            .with_isolation_level(self.client.isolation as i8)
            .with_max_bytes(reply_bytes)
            .with_topics(vec![topic])
    }

    fn settle(&mut self, Outcome { leader, asked, reply }: Outcome) {
        self.busy_leaders.remove(&leader);
        let subject = || format!("topic {:?}", self.topic.name);
        match reply.and_then(|reply| Error::check(reply.error_code, None, subject).map(|()| reply.responses))
        {
            Ok(topics) => {
                for answer in topics.into_iter().flat_map(|topic| topic.partitions) {
                    let index = answer.partition_index;
                    if let Err(error) = self.take_answer(answer, &asked) {
                        self.fail([index], error);
                    }
                }
                self.ready.reverse();
                self.arrived = self.arrived.map(|_| Instant::now());
            }
            Err(error) => self.fail(asked.into_keys(), error),
        }
        // One partition's progress must not keep another's failure from timing out.
        if !self.cursors.values().any(|cursor| cursor.failing) {
            self.retry.succeeded();
        }
    }

    fn take_answer(&mut self, answer: PartitionData, asked: &BTreeMap<i32, Offset>) -> Result<()> {
        let index = answer.partition_index;
        // The partition may have been assigned anew, or read from another leader, since it was asked for.
        let Some(cursor) =
            self.cursors.get_mut(&index).filter(|cursor| asked.get(&index) == Some(&cursor.next))
        else {
            return Ok(());
        };
        let subject = || self.topic.subject(index);
        Error::check(answer.error_code, None, || format!("offset {} in {}", cursor.next, subject()))?;
        let records = answer.records.unwrap_or_default();
        let fetched = Fetched::new(index, cursor.next..cursor.end, Offset(answer.high_watermark), records)
            .map_err(|cause| Error::Damaged { subject: subject(), cause })?
            .without(answer.aborted_transactions.unwrap_or_default());
        (cursor.next, cursor.failing) = (fetched.next, false);
        if cursor.next == cursor.end {
            self.cursors.remove(&index);
        }
        if fetched.next > fetched.from {
            self.ready.push(fetched);
        }
        Ok(())
    }

    /// Keeps the error for when the records at hand are delivered. A final one outranks one that may pass.
    fn fail(&mut self, indexes: impl IntoIterator<Item = i32>, error: Error) {
        for index in indexes {
            self.cursors.entry(index).and_modify(|cursor| cursor.failing = true);
        }
        if self.failure.as_ref().is_none_or(Error::is_retriable) {
            self.failure = Some(error);
        }
    }
}
