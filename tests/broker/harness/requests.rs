//! Builds batches and requests, and picks replies apart.

use bytes::{Bytes, BytesMut};
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::*;
use kafka_protocol::protocol::{Request, StrBytes};
use penstock::types::Timestamp;
use penstock::wire::{BatchBuilder, Codec, Scratch};

use super::{ErrorCode, MIB};

/// A request, with the one version in which these tests send it.
pub trait Spoken: Request {
    const VERSION: i16;
}

macro_rules! spoken {
    ($($request:ty = $version:literal,)+) => { $(impl Spoken for $request { const VERSION: i16 = $version; })+ };
}

spoken! {
    AddRaftVoterRequest = 1,
    AlterPartitionReassignmentsRequest = 0,
    AlterReplicaLogDirsRequest = 2,
    ApiVersionsRequest = 0,
    CreateTopicsRequest = 7,
    DeleteGroupsRequest = 2,
    DeleteRecordsRequest = 2,
    DeleteTopicsRequest = 5,
    DescribeConfigsRequest = 4,
    DescribeGroupsRequest = 5,
    DescribeLogDirsRequest = 4,
    DescribeProducersRequest = 0,
    DescribeQuorumRequest = 2,
    FetchRequest = 12,
    FindCoordinatorRequest = 3,
    IncrementalAlterConfigsRequest = 1,
    InitProducerIdRequest = 4,
    JoinGroupRequest = 3,
    ListOffsetsRequest = 7,
    MetadataRequest = 12,
    OffsetCommitRequest = 8,
    OffsetFetchRequest = 7,
    OffsetForLeaderEpochRequest = 4,
    ProduceRequest = 9,
    RemoveRaftVoterRequest = 0,
    UnregisterBrokerRequest = 0,
    WriteTxnMarkersRequest = 1,
}

pub fn text(text: &str) -> StrBytes {
    text.to_owned().into()
}

pub fn name(topic: &str) -> TopicName {
    TopicName(text(topic))
}

pub fn outcome<T>(code: i16, value: T) -> Result<T, ErrorCode> {
    ErrorCode::try_from_code(code).map_or(Ok(value), Err)
}

/// An uncompressed batch of one record.
pub fn record(time: Timestamp, key: Option<&[u8]>, value: Option<&[u8]>) -> BytesMut {
    let mut builder = BatchBuilder::new();
    builder.push(time, key, value, &[]);
    builder.finish(Codec::None, None, &mut Scratch::new()).unwrap()
}

pub fn batch(value: impl AsRef<[u8]>) -> BytesMut {
    record(Timestamp::now(), None, Some(value.as_ref()))
}

pub fn produce(topic: &str, acks: i16, batches: impl IntoIterator<Item = (i32, BytesMut)>) -> ProduceRequest {
    let partitions = batches.into_iter().map(|(index, batch)| {
        PartitionProduceData::default().with_index(index).with_records(Some(batch.freeze()))
    });
    let topic = TopicProduceData::default().with_name(name(topic)).with_partition_data(partitions.collect());
    ProduceRequest::default().with_acks(acks).with_timeout_ms(60_000).with_topic_data(vec![topic])
}

pub fn offsets(reply: &ProduceResponse) -> Vec<Result<i64, ErrorCode>> {
    let partitions = reply.responses.iter().flat_map(|topic| &topic.partition_responses);
    partitions.map(|each| outcome(each.error_code, each.base_offset)).collect()
}

/// A fetch that does not wait, from these partitions and offsets.
pub fn fetch(topic: &str, positions: impl IntoIterator<Item = (i32, i64)>) -> FetchRequest {
    let partitions = positions.into_iter().map(|(index, offset)| {
        FetchPartition::default()
            .with_partition(index)
            .with_fetch_offset(offset)
            .with_partition_max_bytes(16 * MIB as i32)
    });
    let topic = FetchTopic::default().with_topic(name(topic)).with_partitions(partitions.collect());
    FetchRequest::default().with_topics(vec![topic])
}

/// A fetch that no timer ends while a test runs.
pub fn long_poll(topic: &str, positions: impl IntoIterator<Item = (i32, i64)>) -> FetchRequest {
    fetch(topic, positions).with_min_bytes(1).with_max_wait_ms(i32::MAX)
}

pub fn fetched(reply: FetchResponse) -> Vec<Result<Bytes, ErrorCode>> {
    let partitions = reply.responses.into_iter().flat_map(|topic| topic.partitions);
    partitions.map(|each| outcome(each.error_code, each.records.expect("records are never null"))).collect()
}
