//! A cluster of two brokers with one topic, for the faults that a real one does not show on demand.
//!
//! It applies Kafka's rules for sequence numbers, and cuts fetch replies off in the middle of a batch.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::messages::api_versions_response::ApiVersion;
use kafka_protocol::messages::fetch_response::{FetchableTopicResponse, PartitionData};
use kafka_protocol::messages::list_offsets_response::{
    ListOffsetsPartitionResponse, ListOffsetsTopicResponse,
};
use kafka_protocol::messages::metadata_response::{
    MetadataResponseBroker, MetadataResponsePartition, MetadataResponseTopic,
};
use kafka_protocol::messages::produce_response::{PartitionProduceResponse, TopicProduceResponse};
use kafka_protocol::messages::*;
use kafka_protocol::protocol::{Encodable, HeaderVersion, Request, decode_request_header_from_buffer};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};

use super::frame::Frames;
use super::metadata::topic_name;
use super::{Address, Client, MAX_IN_FLIGHT, Topic};
use crate::types::{ErrorCode, LeaderEpoch, Offset, TopicId};
use crate::wire::{Batch, Scratch, stamp};

pub const TOPIC: &str = "events";
const FETCH_BYTES: usize = 3000;

#[derive(Default)]
pub struct Log {
    pub leader: i32,
    pub batches: Vec<Vec<u8>>,
    /// If set, every request for the partition gets this error.
    pub refusal: Option<ErrorCode>,
    /// For each producer: the first sequence, the next sequence and the offset of its batches.
    producers: HashMap<i64, Vec<(i32, i32, Offset)>>,
}

pub struct State {
    pub id: TopicId,
    pub logs: Vec<Log>,
    /// With a generator, leaders move, batches are refused and replies are lost at random.
    pub chaos: Option<fastrand::Rng>,
    pub duplicates: usize,
    /// Whether batches are acknowledged and then dropped.
    pub forgetful: bool,
    ports: Vec<u16>,
    next_producer: i64,
}

#[derive(Clone)]
pub struct FakeCluster(Arc<Mutex<State>>);

impl FakeCluster {
    pub async fn start(partitions: i32) -> Self {
        let logs = (0..partitions).map(|index| Log { leader: index % 2, ..Log::default() }).collect();
        let (id, ports) = (TopicId::random(), Vec::new());
        let state = State { id, logs, chaos: None, duplicates: 0, forgetful: false, ports, next_producer: 0 };
        let cluster = Self(Arc::new(Mutex::new(state)));
        for node in 0..2 {
            let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
            cluster.state().ports.push(listener.local_addr().unwrap().port());
            let cluster = cluster.clone();
            tokio::spawn(async move {
                while let Ok((stream, _)) = listener.accept().await {
                    tokio::spawn(cluster.clone().serve(node, stream));
                }
            });
        }
        cluster
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    pub async fn connect(&self, timeout: Duration) -> (Client, Topic) {
        let address = Address { host: "127.0.0.1".to_owned(), port: self.state().ports[0] };
        let client = Client::connect(&[address], timeout).await.unwrap();
        let topic = client.topic(TOPIC).await.unwrap();
        (client, topic)
    }

    async fn serve(self, node: i32, mut stream: TcpStream) {
        let mut frames = Frames::default();
        stream.set_nodelay(true).unwrap();
        while let Ok(frame) = frames.next(&mut stream).await {
            let Some(reply) = self.state().answer(node, frame) else { return };
            if stream.write_all(&reply).await.is_err() {
                return;
            }
        }
    }
}

impl State {
    fn one_in(&mut self, times: u32) -> bool {
        self.chaos.as_mut().is_some_and(|rng| rng.u32(..times) == 0)
    }

    /// `None` closes the connection.
    fn answer(&mut self, node: i32, mut body: Bytes) -> Option<Vec<u8>> {
        let header = decode_request_header_from_buffer(&mut body).unwrap();
        let reply = match ApiKey::try_from(header.request_api_key).unwrap() {
            ApiKey::ApiVersions => return Some(reply(&header, body, |_: ApiVersionsRequest| api_versions())),
            ApiKey::Metadata => return Some(reply(&header, body, |_: MetadataRequest| self.metadata())),
            ApiKey::InitProducerId => reply(&header, body, |_: InitProducerIdRequest| {
                self.next_producer += 1;
                InitProducerIdResponse::default().with_producer_id(ProducerId(self.next_producer))
            }),
            ApiKey::Produce => reply(&header, body, |request| self.produce(node, request)),
            ApiKey::Fetch => reply(&header, body, |request| self.fetch(node, request)),
            ApiKey::ListOffsets => reply(&header, body, |request| self.ends(node, request)),
            other => panic!("{other:?} is not advertised"),
        };
        (!self.one_in(12)).then_some(reply)
    }

    fn metadata(&self) -> MetadataResponse {
        let brokers = (0..).zip(&self.ports).map(|(node, &port)| {
            let broker = MetadataResponseBroker::default().with_node_id(BrokerId(node));
            broker.with_host("127.0.0.1".into()).with_port(port.into())
        });
        let partitions = (0..).zip(&self.logs).map(|(index, log)| {
            MetadataResponsePartition::default()
                .with_partition_index(index)
                .with_leader_id(BrokerId(log.leader))
        });
        let topic = MetadataResponseTopic::default()
            .with_name(Some(topic_name(TOPIC)))
            .with_topic_id(self.id.0)
            .with_partitions(partitions.collect());
        MetadataResponse::default().with_brokers(brokers.collect()).with_topics(vec![topic])
    }

    fn log(&mut self, node: i32, index: i32) -> Result<&mut Log, ErrorCode> {
        let (moves, is_busy) = (self.one_in(30), self.one_in(15));
        let log = &mut self.logs[index as usize];
        log.leader ^= i32::from(moves);
        match log.refusal {
            Some(code) => Err(code),
            None if log.leader != node => Err(ErrorCode::NotLeaderOrFollower),
            None if is_busy => Err(ErrorCode::KafkaStorageError),
            None => Ok(log),
        }
    }

    fn produce(&mut self, node: i32, mut request: ProduceRequest) -> ProduceResponse {
        let answers = request.topic_data.remove(0).partition_data.into_iter().map(|data| {
            let answer = PartitionProduceResponse::default().with_index(data.index);
            match self.append(node, data.index, &data.records.unwrap()) {
                Ok(offset) => answer.with_base_offset(offset.0),
                Err(code) => answer.with_error_code(code.code()),
            }
        });
        let topic = TopicProduceResponse::default().with_partition_responses(answers.collect());
        ProduceResponse::default().with_responses(vec![topic])
    }

    fn append(&mut self, node: i32, index: i32, bytes: &[u8]) -> Result<Offset, ErrorCode> {
        let batch =
            Batch::parse(bytes).filter(|batch| batch.crc_matches()).ok_or(ErrorCode::InvalidRecord)?;
        let (header, forgetful) = (batch.header(), self.forgetful);
        let log = self.log(node, index)?;
        let end = log.end();
        if header.has_producer() {
            let (known, first) =
                (log.producers.entry(header.producer_id().0).or_default(), header.base_sequence());
            if let Some(&(_, _, offset)) = known.iter().rev().take(MAX_IN_FLIGHT).find(|seen| seen.0 == first)
            {
                self.duplicates += 1;
                return Ok(offset);
            } else if known.last().is_some_and(|last| last.1 != first) {
                return Err(ErrorCode::OutOfOrderSequenceNumber);
            }
            known.push((first, first + header.record_count(), end));
        }
        if !forgetful {
            log.push(end, bytes);
        }
        Ok(end)
    }

    fn fetch(&mut self, node: i32, mut request: FetchRequest) -> FetchResponse {
        let answers = request.topics.remove(0).partitions.into_iter().map(|wanted| {
            let answer = PartitionData::default().with_partition_index(wanted.partition);
            match self.log(node, wanted.partition) {
                Ok(log) => answer.with_records(Some(log.read(Offset(wanted.fetch_offset)))),
                Err(code) => answer.with_error_code(code.code()),
            }
        });
        let topic = FetchableTopicResponse::default().with_partitions(answers.collect());
        FetchResponse::default().with_responses(vec![topic])
    }

    fn ends(&mut self, node: i32, mut request: ListOffsetsRequest) -> ListOffsetsResponse {
        let answers = request.topics.remove(0).partitions.into_iter().map(|wanted| {
            let answer = ListOffsetsPartitionResponse::default().with_partition_index(wanted.partition_index);
            match self.log(node, wanted.partition_index) {
                Ok(log) => answer.with_offset(if wanted.timestamp == -2 { 0 } else { log.end().0 }),
                Err(code) => answer.with_error_code(code.code()),
            }
        });
        let topic = ListOffsetsTopicResponse::default().with_partitions(answers.collect());
        ListOffsetsResponse::default().with_topics(vec![topic])
    }
}

impl Log {
    pub fn push(&mut self, offset: Offset, batch: &[u8]) {
        let mut batch = batch.to_vec();
        stamp(&mut batch, offset, LeaderEpoch(0));
        self.batches.push(batch);
    }

    pub fn end(&self) -> Offset {
        self.batches.last().map_or(Offset(0), |batch| next_offset(batch))
    }

    pub fn values(&self) -> Vec<Vec<u8>> {
        let (mut scratch, mut values) = (Scratch::new(), Vec::new());
        for batch in &self.batches {
            let records = Batch::parse(batch).unwrap().records(&mut scratch).unwrap();
            values.extend(records.map(|record| record.unwrap().value.unwrap().to_vec()));
        }
        values
    }

    fn read(&self, from: Offset) -> Bytes {
        let wanted = &self.batches[self.batches.partition_point(|batch| next_offset(batch) <= from)..];
        let limit = FETCH_BYTES.max(wanted.first().map_or(0, Vec::len));
        wanted.iter().flatten().copied().take(limit).collect()
    }
}

fn next_offset(batch: &[u8]) -> Offset {
    Batch::parse(batch).unwrap().header().next_offset()
}

/// Produce is offered in an old version, so that it is not always the client's newest that is used.
fn api_versions() -> ApiVersionsResponse {
    let apis = [
        (ApiKey::Metadata, 99),
        (ApiKey::InitProducerId, 99),
        (ApiKey::Produce, 8),
        (ApiKey::Fetch, 99),
        (ApiKey::ListOffsets, 99),
    ];
    let apis =
        apis.map(|(key, newest)| ApiVersion::default().with_api_key(key as i16).with_max_version(newest));
    ApiVersionsResponse::default().with_api_keys(apis.to_vec())
}

fn reply<R: Request>(
    header: &RequestHeader,
    mut body: Bytes,
    handle: impl FnOnce(R) -> R::Response,
) -> Vec<u8> {
    let (version, mut frame) = (header.request_api_version, Vec::new());
    let head = ResponseHeader::default().with_correlation_id(header.correlation_id);
    head.encode(&mut frame, R::Response::header_version(version)).unwrap();
    handle(R::decode(&mut body, version).unwrap()).encode(&mut frame, version).unwrap();
    [&(frame.len() as u32).to_be_bytes(), &frame[..]].concat()
}
