//! For copying a cluster: requests about many topics at once, and batches as they are stored.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::{BrokerId, FetchRequest, FetchResponse, ListOffsetsRequest};
use tokio::time::{Instant, sleep, timeout};

use super::link::{RoundTrip, silence};
use super::metadata::topic_name;
use super::{Client, Error, Link, Result, Topic, frame};
use crate::types::{ErrorCode, LeaderEpoch, NodeId, Offset, TopicId};

const MAX_WAIT_MS: i32 = 500;
const IDS_SINCE: i16 = 13;

/// A partition in one term of its leader. A request about it fails in any other.
#[derive(Clone, Debug)]
pub struct Led {
    pub topic: Arc<str>,
    pub id: TopicId,
    pub index: i32,
    pub epoch: LeaderEpoch,
}

/// Unchecked bytes, whose last batch may be cut off.
pub struct RawBatches {
    pub bytes: BytesMut,
    /// The partition's start and high watermark.
    pub bounds: Range<Offset>,
}

/// One connection to one broker. After an error it is of no more use.
pub struct RawFetcher {
    link: Link,
    patience: Duration,
}

impl Led {
    /// With the partition's leader.
    pub fn of(topic: &Topic, index: i32) -> Result<(NodeId, Self)> {
        let epoch = topic.partition(index)?.leader_epoch;
        Ok((topic.leader(index)?, Self { topic: topic.name.as_str().into(), id: topic.id, index, epoch }))
    }

    fn subject(&self) -> String {
        format!("partition {} of topic {:?}", self.index, self.topic)
    }

    fn answer<T>(&self, found: Option<(i16, T)>) -> Result<T> {
        let unanswered = || Error::refused(self.subject(), ErrorCode::RequestTimedOut);
        let (code, answer) = found.ok_or_else(unanswered)?;
        Error::check(code, None, || self.subject()).map(|()| answer)
    }
}

impl Client {
    pub async fn starts_on(&self, leader: NodeId, partitions: &[&Led]) -> Result<Vec<Result<Offset>>> {
        self.listed_on(leader, partitions, -2).await
    }

    pub async fn ends_on(&self, leader: NodeId, partitions: &[&Led]) -> Result<Vec<Result<Offset>>> {
        self.listed_on(leader, partitions, -1).await
    }

    async fn listed_on(&self, leader: NodeId, partitions: &[&Led], time: i64) -> Result<Vec<Result<Offset>>> {
        let partition = |it: &&Led| {
            let asked = ListOffsetsPartition::default().with_partition_index(it.index).with_timestamp(time);
            asked.with_current_leader_epoch(it.epoch.0)
        };
        let topics = partitions.chunk_by(|one, next| one.topic == next.topic).map(|of_topic| {
            let topic = ListOffsetsTopic::default().with_name(topic_name(&of_topic[0].topic));
            topic.with_partitions(of_topic.iter().map(partition).collect())
        });
        let request = ListOffsetsRequest::default()
            .with_replica_id(BrokerId(-1))
            .with_timeout_ms(self.broker_timeout_ms())
            .with_topics(topics.collect());
        let reply = self.broker(leader).await?.send(&request).await?;
        let answers = HashMap::<_, _>::from_iter(reply.topics.iter().flat_map(|topic| {
            let answers = topic.partitions.iter();
            answers.map(|it| ((topic.name.as_str(), it.partition_index), (it.error_code, Offset(it.offset))))
        }));
        Ok(partitions.iter().map(|it| it.answer(answers.get(&(&*it.topic, it.index)).copied())).collect())
    }

    pub async fn raw_fetcher(&self, node: NodeId) -> Result<RawFetcher> {
        Ok(RawFetcher { link: self.dial(node).await?, patience: self.timeout() })
    }
}

impl RawFetcher {
    /// Reads each partition from an offset up to its high watermark, in a long poll. Earlier ones get their bytes first.
    pub async fn fetch(
        &mut self,
        wanted: &[(&Led, Offset)],
        max_bytes: i32,
    ) -> Result<Vec<Result<RawBatches>>> {
        let Self { link, patience } = self;
        let peer = link.peer.clone();
        let mut version = peer.version::<FetchRequest>()?;
        if wanted.iter().any(|(it, _)| it.id.0.is_nil()) {
            version = version.min(IDS_SINCE - 1);
        }
        let request = frame::encode(&request(wanted, max_bytes), version).map_err(|it| peer.violation(it))?;
        let exchange = async {
            if let Some((login, _)) = link.renewal.take_if(|(_, due)| *due <= Instant::now()) {
                link.renewal = login.run(&peer, link).await?.map(|due| (login, due));
            }
            link.round_trip(request).await.map_err(|error| peer.lost(&error))
        };
        let frame = timeout(*patience, exchange).await.map_err(|_| peer.lost(&silence(*patience)))??;
        // The buffer then has one owner, and its batches can be stamped in place.
        link.frames = Default::default();
        let reply =
            frame::decode::<FetchRequest>(frame.clone(), version, 0).map_err(|it| peer.violation(it))?;
        Error::check(reply.error_code, None, || peer.address.to_string())?;
        if reply.throttle_time_ms > 0 {
            sleep(Duration::from_millis(reply.throttle_time_ms.unsigned_abs().into()).min(*patience)).await;
        }
        let mut answers = take_apart(reply, frame);
        let answer = |(it, _): &(&Led, Offset)| {
            let key =
                if version < IDS_SINCE { (it.topic.clone(), TopicId::default()) } else { ("".into(), it.id) };
            it.answer(answers.remove(&(key, it.index)))
        };
        Ok(wanted.iter().map(answer).collect())
    }
}

fn request(wanted: &[(&Led, Offset)], max_bytes: i32) -> FetchRequest {
    let partition = |(it, offset): &(&Led, Offset)| {
        FetchPartition::default()
            .with_partition(it.index)
            .with_current_leader_epoch(it.epoch.0)
            .with_fetch_offset(offset.0)
            .with_partition_max_bytes(max_bytes)
    };
    let topics = wanted.chunk_by(|one, next| one.0.topic == next.0.topic).map(|of_topic| {
        FetchTopic::default()
            .with_topic(topic_name(&of_topic[0].0.topic))
            .with_topic_id(of_topic[0].0.id.0)
            .with_partitions(of_topic.iter().map(partition).collect())
    });
    let request = FetchRequest::default().with_max_wait_ms(MAX_WAIT_MS).with_min_bytes(1);
    request.with_max_bytes(max_bytes).with_topics(topics.collect())
}

/// A reply gives a topic's name or its id, by its version.
type Key = ((Arc<str>, TopicId), i32);

/// Cuts the frame that `reply` was read from into each partition's bytes, and copies none of them.
fn take_apart(reply: FetchResponse, frame: Bytes) -> HashMap<Key, (i16, RawBatches)> {
    let mut places = Vec::new();
    for topic in reply.responses {
        let named = (Arc::<str>::from(topic.topic.as_str()), TopicId(topic.topic_id));
        for it in topic.partitions {
            let records = it.records.filter(|records| !records.is_empty());
            let place =
                records.map(|records| (records.as_ptr().addr() - frame.as_ptr().addr(), records.len()));
            let bounds = Offset(it.log_start_offset)..Offset(it.high_watermark);
            places.push(((named.clone(), it.partition_index), it.error_code, bounds, place));
        }
    }
    drop((reply.node_endpoints, reply.unknown_tagged_fields));
    let (mut rest, mut taken) = (BytesMut::from(frame), 0);
    let mut cut = |(at, len): (usize, usize)| {
        rest.advance(at - std::mem::replace(&mut taken, at + len));
        rest.split_to(len)
    };
    let answers = places.into_iter().map(|(key, code, bounds, place)| {
        (key, (code, RawBatches { bytes: place.map(&mut cut).unwrap_or_default(), bounds }))
    });
    answers.collect()
}
