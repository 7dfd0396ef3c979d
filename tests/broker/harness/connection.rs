//! Raw frames, for what a client cannot say or does not tell.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};

use bytes::{Bytes, BytesMut};
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::*;
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Request};
use penstock::types::TopicId;
use penstock::wire::{Batch, Codec, Scratch, batches};

use super::requests::{self, Spoken, name, outcome, text};
use super::{DEADLINE, ErrorCode};

pub struct Connection {
    pub stream: TcpStream,
    sent: i32,
    received: i32,
}

/// A record, and the codec of the batch that it is stored in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stored {
    pub offset: i64,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub codec: Codec,
}

impl Connection {
    pub fn open(address: SocketAddr) -> io::Result<Self> {
        let stream = TcpStream::connect(address)?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(DEADLINE))?;
        stream.set_write_timeout(Some(DEADLINE))?;
        Ok(Self { stream, sent: 0, received: 0 })
    }

    /// The frame of this connection's next request.
    pub fn frame<R: Spoken>(&mut self, request: &R) -> Vec<u8> {
        self.sent += 1;
        let header = RequestHeader::default()
            .with_request_api_key(R::KEY)
            .with_request_api_version(R::VERSION)
            .with_correlation_id(self.sent);
        let mut frame = vec![0; 4];
        header.encode(&mut frame, R::header_version(R::VERSION)).unwrap();
        request.encode(&mut frame, R::VERSION).unwrap();
        let length = frame.len() as u32 - 4;
        frame[..4].copy_from_slice(&length.to_be_bytes());
        frame
    }

    pub fn send(&mut self, request: &impl Spoken) -> io::Result<()> {
        let frame = self.frame(request);
        self.stream.write_all(&frame)
    }

    /// The next reply, which must be to the oldest request that has none.
    pub fn receive<R: Spoken>(&mut self) -> io::Result<R::Response> {
        let mut length = [0; 4];
        self.stream.read_exact(&mut length)?;
        let mut frame = vec![0; u32::from_be_bytes(length) as usize];
        self.stream.read_exact(&mut frame)?;
        let mut frame = Bytes::from(frame);
        let header_version = <R as Request>::Response::header_version(R::VERSION);
        self.received += 1;
        assert_eq!(ResponseHeader::decode(&mut frame, header_version).unwrap().correlation_id, self.received);
        Ok(R::Response::decode(&mut frame, R::VERSION).unwrap())
    }

    pub fn call<R: Spoken>(&mut self, request: &R) -> R::Response {
        self.send(request).and_then(|()| self.receive::<R>()).unwrap()
    }

    /// Whether the broker has neither sent anything nor closed the connection.
    pub fn is_silent(&self) -> bool {
        self.stream.set_nonblocking(true).unwrap();
        let silent = self.stream.peek(&mut [0]).is_err_and(|error| error.kind() == ErrorKind::WouldBlock);
        self.stream.set_nonblocking(false).unwrap();
        silent
    }

    /// Waits for a reply or for the end of the connection, and says whether the end came first.
    pub fn is_closed_unanswered(&mut self) -> bool {
        match self.stream.read(&mut [0]) {
            Ok(count) => count == 0,
            Err(error) => error.kind() == ErrorKind::ConnectionReset,
        }
    }

    /// Each setting is `KEY=VALUE`.
    pub fn create_topic(&mut self, topic: &str, partitions: i32, settings: &[&str]) -> TopicId {
        let config = |setting: &&str| {
            let (key, value) = setting.split_once('=').unwrap();
            create_topics_request::CreatableTopicConfig::default()
                .with_name(text(key))
                .with_value(Some(text(value)))
        };
        let topic = create_topics_request::CreatableTopic::default()
            .with_name(name(topic))
            .with_num_partitions(partitions)
            .with_replication_factor(-1)
            .with_configs(settings.iter().map(config).collect());
        let created = self.call(&CreateTopicsRequest::default().with_topics(vec![topic])).topics.remove(0);
        assert_eq!(created.error_code, 0, "{created:?}");
        TopicId(created.topic_id)
    }

    pub fn delete_topic(&mut self, topic: &str) {
        let request = DeleteTopicsRequest::default().with_topic_names(vec![name(topic)]);
        assert_eq!(self.call(&request).responses[0].error_code, 0);
    }

    pub fn metadata(&mut self) -> MetadataResponse {
        self.call(&MetadataRequest::default().with_topics(None))
    }

    pub fn new_producer_id(&mut self) -> i64 {
        let reply = self.call(&InitProducerIdRequest::default().with_transactional_id(None));
        outcome(reply.error_code, reply.producer_id.0).unwrap()
    }

    /// Writes one batch with `acks=all`, and returns its offset.
    pub fn produce(&mut self, topic: &str, partition: i32, batch: BytesMut) -> Result<i64, ErrorCode> {
        requests::offsets(&self.call(&requests::produce(topic, -1, [(partition, batch)])))[0]
    }

    pub fn fetch(&mut self, topic: &str, partition: i32, offset: i64) -> Result<Bytes, ErrorCode> {
        requests::fetched(self.call(&requests::fetch(topic, [(partition, offset)]))).remove(0)
    }

    /// Every record of a partition.
    pub fn records(&mut self, topic: &str, partition: i32) -> Vec<Stored> {
        let (mut all, mut offset) = (Vec::new(), self.start(topic, partition));
        loop {
            let bytes = self.fetch(topic, partition, offset).unwrap();
            let Some(last) = batches(&bytes).last() else { return all };
            all.extend(batches(&bytes).flat_map(stored).filter(|record| record.offset >= offset));
            offset = last.header().next_offset().0;
        }
    }

    pub fn values(&mut self, topic: &str, partition: i32) -> Vec<String> {
        let records = self.records(topic, partition).into_iter();
        records.map(|record| String::from_utf8(record.value.unwrap()).unwrap()).collect()
    }

    pub fn start(&mut self, topic: &str, partition: i32) -> i64 {
        self.list_offset(topic, partition, -2).unwrap()
    }

    pub fn end(&mut self, topic: &str, partition: i32) -> i64 {
        self.list_offset(topic, partition, -1).unwrap()
    }

    pub fn list_offset(&mut self, topic: &str, partition: i32, timestamp: i64) -> Result<i64, ErrorCode> {
        let partition =
            ListOffsetsPartition::default().with_partition_index(partition).with_timestamp(timestamp);
        let topic = ListOffsetsTopic::default().with_name(name(topic)).with_partitions(vec![partition]);
        let reply =
            self.call(&ListOffsetsRequest::default().with_replica_id((-1).into()).with_topics(vec![topic]));
        let listed = &reply.topics[0].partitions[0];
        outcome(listed.error_code, listed.offset)
    }

    /// Returns the partition's new start.
    pub fn delete_records(&mut self, topic: &str, partition: i32, below: i64) -> Result<i64, ErrorCode> {
        use delete_records_request::{DeleteRecordsPartition, DeleteRecordsTopic};
        let partition = DeleteRecordsPartition::default().with_partition_index(partition).with_offset(below);
        let topic = DeleteRecordsTopic::default().with_name(name(topic)).with_partitions(vec![partition]);
        let reply =
            self.call(&DeleteRecordsRequest::default().with_topics(vec![topic]).with_timeout_ms(60_000));
        let deleted = &reply.topics[0].partitions[0];
        outcome(deleted.error_code, deleted.low_watermark)
    }

    /// Commits these offsets for the topic's first partitions, from outside the group. Says whether all were taken.
    pub fn commit(&mut self, group: &str, topic: &str, offsets: &[i64]) -> bool {
        use offset_commit_request::{OffsetCommitRequestPartition, OffsetCommitRequestTopic};
        let partitions = (0..).zip(offsets).map(|(index, &offset)| {
            OffsetCommitRequestPartition::default().with_partition_index(index).with_committed_offset(offset)
        });
        let topic =
            OffsetCommitRequestTopic::default().with_name(name(topic)).with_partitions(partitions.collect());
        let request =
            OffsetCommitRequest::default().with_group_id(GroupId(text(group))).with_topics(vec![topic]);
        self.call(&request).topics[0].partitions.iter().all(|partition| partition.error_code == 0)
    }

    /// Sets one `KEY=VALUE` of a topic or, with no topic, of the whole cluster.
    pub fn alter(&mut self, topic: Option<&str>, setting: &str) -> Result<(), String> {
        use incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};
        let (key, value) = setting.split_once('=').unwrap();
        let resource = AlterConfigsResource::default()
            .with_resource_type(if topic.is_some() { 2 } else { 4 })
            .with_resource_name(text(topic.unwrap_or_default()))
            .with_configs(vec![
                AlterableConfig::default().with_name(text(key)).with_value(Some(text(value))),
            ]);
        let mut reply = self.call(&IncrementalAlterConfigsRequest::default().with_resources(vec![resource]));
        let altered = reply.responses.remove(0);
        outcome(altered.error_code, ()).map_err(|_| altered.error_message.unwrap().to_string())
    }
}

fn stored(batch: Batch) -> Vec<Stored> {
    assert!(batch.crc_matches());
    let mut scratch = Scratch::new();
    let records = batch.records(&mut scratch).unwrap().map(Result::unwrap).map(|record| Stored {
        offset: record.offset.0,
        key: record.key.map(Vec::from),
        value: record.value.map(Vec::from),
        codec: batch.header().codec(),
    });
    records.collect()
}
