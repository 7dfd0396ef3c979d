//! A batching producer for one topic. It is idempotent unless `acks` is 0, so a retry neither repeats nor
//! reorders records.
//!
//! It has no task and no linger time. [`Producer::push`] gathers records, and [`Producer::work_until`] sends
//! them: full batches whenever a broker's window has room, the others when that broker is idle. So a lone
//! record leaves at once, and a stream of them fills batches.

mod partitioner;
mod protocol;
mod queue;

use std::collections::HashMap;
use std::pin::pin;

use bytes::Bytes;
use futures_util::future::{BoxFuture, try_join_all};
use futures_util::stream::FuturesOrdered;
use futures_util::{FutureExt, StreamExt};
use kafka_protocol::messages::{ApiVersionsRequest, ProduceResponse};

pub use self::protocol::{Acks, Identity, MAX_IN_FLIGHT, next_sequence};
use self::queue::{Queue, Sealer};
use super::cluster::OwnConnections;
use super::retry::Retry;
use super::{Client, Error, Result, Topic};
use crate::types::{ErrorCode, NodeId, Refusal, Timestamp};
use crate::wire::batch::{HEADER_LEN, RecordHeader};
use crate::wire::{Codec, Scratch};

/// Past this much unacknowledged data, [`Producer::work_until`] holds its caller back.
const BUFFER_BYTES: usize = 32 << 20;
const BATCH_BYTES: usize = 256 << 10;
/// A request takes no further batch once it is this large.
const REQUEST_BYTES: usize = 2 << 20;
/// Kafka's default for `max.message.bytes`, for a user who may not read the topic's settings.
const DEFAULT_MAX_BATCH_BYTES: usize = 1_048_588;
/// Leaves room for other batches within the 100 MiB that brokers accept in one request.
const LARGEST_BATCH_BYTES: usize = 96 << 20;
/// The most that lengths and deltas add to a record, and to each of its headers.
const RECORD_OVERHEAD: usize = 32;
const HEADER_OVERHEAD: usize = 10;

/// A record to write.
#[derive(Clone, Copy, Debug, Default)]
pub struct Outgoing<'a> {
    /// With none, the key chooses. Records without a key fill a batch for one partition after another.
    pub partition: Option<i32>,
    pub timestamp: Timestamp,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub headers: &'a [RecordHeader<'a>],
}

impl Outgoing<'_> {
    fn size_bound(&self) -> usize {
        let len = |bytes: Option<&[u8]>| bytes.map_or(0, <[u8]>::len);
        let headers = self.headers.iter().map(|(key, value)| HEADER_OVERHEAD + key.len() + len(*value));
        RECORD_OVERHEAD + len(self.key) + len(self.value) + headers.sum::<usize>()
    }
}

/// How a request ended. With `acks=0` there is no reply.
struct Outcome {
    leader: NodeId,
    indexes: Vec<i32>,
    reply: Result<Option<ProduceResponse>>,
}

/// After an error from `work_until` or `flush`, only [`Producer::acknowledged`] is of use.
pub struct Producer {
    client: Client,
    topic: Topic,
    acks: Acks,
    max_batch_bytes: usize,
    sealer: Sealer,
    /// One for each partition that the topic had at the start.
    queues: Vec<Queue>,
    sticky: usize,
    /// The bytes of records, before compression, that are not yet acknowledged.
    buffered: usize,
    acknowledged: u64,
    connections: OwnConnections,
    in_flight: FuturesOrdered<BoxFuture<'static, Outcome>>,
    windows: HashMap<NodeId, usize>,
    /// Once set, nothing is sent until every request in flight has ended.
    failure: Option<Error>,
    retry: Retry,
}

impl Producer {
    pub async fn new(client: &Client, topic: Topic, acks: Acks, codec: Codec) -> Result<Self> {
        let identity = if acks == Acks::None { None } else { Some(client.new_identity().await?) };
        let settings = client.topic_settings(&topic.name).await.unwrap_or_default();
        let limit = settings.into_iter().find(|setting| setting.name == "max.message.bytes");
        let limit = limit.and_then(|setting| setting.value?.parse().ok()).unwrap_or(DEFAULT_MAX_BATCH_BYTES);
        Ok(Self {
            client: client.clone(),
            acks,
            max_batch_bytes: limit.min(LARGEST_BATCH_BYTES),
            sealer: Sealer { codec, identity, scratch: Scratch::new() },
            queues: topic.partitions.iter().map(|_| Queue::default()).collect(),
            sticky: fastrand::usize(..topic.partitions.len()),
            topic,
            buffered: 0,
            acknowledged: 0,
            connections: OwnConnections::default(),
            in_flight: FuturesOrdered::new(),
            windows: HashMap::new(),
            failure: None,
            retry: Retry::new(client.timeout()),
        })
    }

    /// No record of this size or more fits into a batch.
    pub fn max_batch_bytes(&self) -> usize {
        self.max_batch_bytes
    }

    pub fn acknowledged(&self) -> u64 {
        self.acknowledged
    }

    /// Adds a record to its partition's batch. An error concerns only this record.
    pub fn push(&mut self, record: Outgoing<'_>) -> Result<()> {
        let size = record.size_bound();
        if HEADER_LEN + size > self.max_batch_bytes {
            return Err(Error::RecordTooLarge { limit: self.max_batch_bytes });
        }
        // A codec makes random data a little larger.
        let full = BATCH_BYTES.min(self.max_batch_bytes / 8 * 7);
        loop {
            let place = self.place_of(&record)?;
            let batch = &mut self.queues[place].open;
            let before = batch.size();
            if batch.is_empty() || before + size <= full {
                batch.push(record.timestamp, record.key, record.value, record.headers);
                self.buffered += batch.size() - before;
                return Ok(());
            }
            self.seal(place)?;
        }
    }

    /// Sends, and takes acknowledgements, until `event` happens and there is room for more records.
    pub async fn work_until<T>(&mut self, event: impl Future<Output = T>) -> Result<T> {
        let mut event = pin!(event);
        loop {
            self.dispatch().await?;
            let has_room = self.buffered < BUFFER_BYTES && self.failure.is_none();
            tokio::select! {
                biased;
                Some(outcome) = self.in_flight.next() => self.settle(outcome),
                value = &mut event, if has_room => return Ok(value),
                else => {}
            }
        }
    }

    /// Returns once every record is acknowledged.
    pub async fn flush(&mut self) -> Result<()> {
        while self.buffered > 0 {
            self.dispatch().await?;
            if let Some(outcome) = self.in_flight.next().await {
                self.settle(outcome);
            }
        }
        if self.acks == Acks::None {
            // A broker that refuses such a request closes the connection. Any answer shows that it has not.
            try_join_all(self.connections.all().map(|broker| broker.send(&ApiVersionsRequest::default())))
                .await?;
        }
        Ok(())
    }

    fn place_of(&mut self, record: &Outgoing<'_>) -> Result<usize> {
        let count = self.queues.len();
        match (record.partition, record.key) {
            (Some(index), _) => usize::try_from(index)
                .ok()
                .filter(|&place| place < count)
                .ok_or_else(|| Error::NoSuchPartition { topic: self.topic.name.clone(), index, count }),
            (None, Some(key)) => Ok(partitioner::place_of(key, count)),
            (None, None) => {
                if self.queues[self.sticky].open.is_empty() {
                    let mut others = (1..=count).map(|step| (self.sticky + step) % count);
                    let next = others.find(|&place| self.topic.partitions[place].leader.is_some());
                    self.sticky = next.unwrap_or(self.sticky);
                }
                Ok(self.sticky)
            }
        }
    }

    fn seal(&mut self, place: usize) -> Result<()> {
        self.queues[place].seal(&mut self.sealer).map_err(|error| Error::Refused {
            subject: self.topic.subject(place as i32),
            refusal: Refusal::new(ErrorCode::InvalidRecord, error.to_string()),
        })
    }

    /// Recovers from a failure if its time has come, and sends what may be sent.
    async fn dispatch(&mut self) -> Result<()> {
        if self.in_flight.is_empty()
            && let Some(error) = self.failure.take()
        {
            // Only progress where it failed restarts the clock, or a partition could hold us up for ever.
            if !self.queues.iter().any(Queue::is_stuck) {
                self.retry.succeeded();
            }
            self.client.reroute(&mut self.topic, &mut self.retry, error).await?;
            self.queues.iter_mut().for_each(Queue::rewind);
        }
        if self.failure.is_none() {
            self.failure = self.send_requests().await.err();
        }
        // The connections write only when they get a turn.
        tokio::task::yield_now().await;
        Ok(())
    }

    async fn send_requests(&mut self) -> Result<()> {
        let waiting = (0..).zip(&self.queues).filter(|(_, queue)| !queue.is_empty());
        let waiting: Vec<i32> = waiting.map(|(index, _)| index).collect();
        let leaderless = waiting.iter().try_for_each(|&index| self.topic.leader(index).map(drop));
        for (leader, mut share) in self.topic.by_leader(waiting) {
            // No partition may always come last, where a full request would leave it out.
            let turn = fastrand::usize(..share.len());
            share.rotate_left(turn);
            let connection = self.connections.to(leader, &self.client).await?;
            while let window @ ..MAX_IN_FLIGHT = self.windows.get(&leader).copied().unwrap_or(0) {
                let batches = self.gather(&share, window == 0)?;
                if batches.is_empty() {
                    break;
                }
                let indexes = batches.iter().map(|(index, _)| *index).collect();
                let request = self.client.produce_request(&self.topic, self.acks, batches);
                let reply = match self.acks {
                    Acks::None => connection.post(&request).map(|written| written.map(|()| None)).boxed(),
                    _ => connection.send(&request).map(|reply| reply.map(Some)).boxed(),
                };
                self.in_flight.push_back(reply.map(move |reply| Outcome { leader, indexes, reply }).boxed());
                self.windows.insert(leader, window + 1);
            }
        }
        leaderless
    }

    /// The batches of one request.
    fn gather(&mut self, share: &[i32], leader_is_idle: bool) -> Result<Vec<(i32, Bytes)>> {
        let (mut batches, mut size) = (Vec::new(), 0);
        for &index in share {
            let place = index as usize;
            if leader_is_idle && !self.queues[place].has_sealed() {
                self.seal(place)?;
            }
            if let Some(batch) = self.queues[place].take_next() {
                size += batch.len();
                batches.push((index, batch));
            }
            if size >= REQUEST_BYTES {
                break;
            }
        }
        Ok(batches)
    }

    fn settle(&mut self, Outcome { leader, indexes, reply }: Outcome) {
        self.windows.entry(leader).and_modify(|window| *window -= 1);
        let verdicts = reply.map(|reply| reply.map(|reply| verdicts(&reply, &self.topic)));
        for index in indexes {
            let unanswered = || Err(Error::refused(self.topic.subject(index), ErrorCode::UnknownServerError));
            let verdict = match &verdicts {
                Ok(Some(verdicts)) => verdicts.get(&index).cloned().unwrap_or_else(unanswered),
                Ok(None) => Ok(()),
                Err(error) => Err(error.clone()),
            };
            let queue = &mut self.queues[index as usize];
            match verdict {
                Ok(()) => {
                    if let Some(batch) = queue.acknowledge() {
                        self.buffered -= batch.size - HEADER_LEN;
                        self.acknowledged += u64::from(batch.records.unsigned_abs());
                    }
                }
                // A final error outranks one that may pass.
                Err(error) if queue.fail() && self.failure.as_ref().is_none_or(Error::is_retriable) => {
                    self.failure = Some(error);
                }
                Err(_) => {}
            }
        }
    }
}

fn verdicts(reply: &ProduceResponse, topic: &Topic) -> HashMap<i32, Result<()>> {
    let answers = reply.responses.iter().flat_map(|topic| &topic.partition_responses);
    let verdicts = answers.map(|answer| {
        let subject = || topic.subject(answer.index);
        (answer.index, Error::check(answer.error_code, answer.error_message.as_ref(), subject))
    });
    verdicts.collect()
}
