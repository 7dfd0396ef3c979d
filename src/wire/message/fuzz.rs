//! Fuzzes the header and the body of every request that is served.

use bytes::{Bytes, BytesMut};
use kafka_protocol::messages::{self, *};
use kafka_protocol::protocol::{Encodable, Request};

use super::{Metered, RequestHeader, decode};
use crate::wire::fuzz::Parser;
use crate::wire::{TopicRef, fetch, produce};

/// The input is a frame without its length.
pub const REQUEST: Parser = Parser { seeds, check };

macro_rules! decoded_by_the_library {
    ($($request:ident)*) => {
        fn default_requests() -> Vec<Vec<u8>> {
            [$(frames(&$request::default())),*].concat()
        }

        fn check_decoded(header: &RequestHeader, body: Bytes) -> bool {
            match header.api_key as i16 {
                $($request::KEY => check_budget::<$request>(header, body),)*
                _ => false,
            }
        }
    };
}

decoded_by_the_library! {
    AddOffsetsToTxnRequest AddPartitionsToTxnRequest AddRaftVoterRequest AlterClientQuotasRequest
    AlterConfigsRequest AlterPartitionReassignmentsRequest AlterReplicaLogDirsRequest
    AlterUserScramCredentialsRequest ApiVersionsRequest ConsumerGroupDescribeRequest
    ConsumerGroupHeartbeatRequest CreateAclsRequest CreatePartitionsRequest CreateTopicsRequest DeleteAclsRequest
    DeleteGroupsRequest DeleteRecordsRequest DeleteTopicsRequest DescribeAclsRequest DescribeClientQuotasRequest
    DescribeClusterRequest DescribeConfigsRequest DescribeGroupsRequest DescribeLogDirsRequest
    DescribeProducersRequest DescribeQuorumRequest DescribeTopicPartitionsRequest DescribeTransactionsRequest
    DescribeUserScramCredentialsRequest ElectLeadersRequest EndTxnRequest FindCoordinatorRequest HeartbeatRequest
    IncrementalAlterConfigsRequest InitProducerIdRequest JoinGroupRequest LeaveGroupRequest
    ListConfigResourcesRequest ListGroupsRequest ListOffsetsRequest ListPartitionReassignmentsRequest
    ListTransactionsRequest MetadataRequest OffsetCommitRequest OffsetDeleteRequest OffsetFetchRequest
    OffsetForLeaderEpochRequest RemoveRaftVoterRequest SaslAuthenticateRequest SaslHandshakeRequest
    SyncGroupRequest TxnOffsetCommitRequest UnregisterBrokerRequest WriteTxnMarkersRequest
}

fn seeds() -> Vec<Vec<u8>> {
    let partition = produce_request::PartitionProduceData::default().with_records(Some("records".into()));
    let topic = produce_request::TopicProduceData::default().with_partition_data(vec![partition; 2]);
    let produce = ProduceRequest::default().with_topic_data(vec![topic; 2]);
    let topic = fetch_request::FetchTopic::default().with_partitions(vec![Default::default(); 2]);
    let fetch = FetchRequest::default().with_topics(vec![topic; 2]);
    [default_requests(), frames(&produce), frames(&fetch)].concat()
}

fn encode(message: &impl Encodable, version: i16) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    message.encode(&mut bytes, version).ok().map(|()| bytes)
}

fn frames<T: Request>(request: &T) -> Vec<Vec<u8>> {
    let frame = |version| {
        let header = messages::RequestHeader::default().with_request_api_key(T::KEY);
        let header = encode(&header.with_request_api_version(version), T::header_version(version))?;
        Some([header, encode(request, version)?].concat())
    };
    (T::VERSIONS.min..=T::VERSIONS.max).filter_map(frame).collect()
}

fn check(frame: &[u8]) -> bool {
    let Ok((header, len)) = RequestHeader::parse(frame) else { return false };
    assert!(RequestHeader::parse(&frame[..len - 1]).is_err());
    let body = Bytes::copy_from_slice(&frame[len..]);
    match header.api_key {
        ApiKey::Produce => check_produce(body, header.version),
        ApiKey::Fetch => check_fetch(body, header.version),
        _ => check_decoded(&header, body),
    }
}

/// A budget that runs out, wherever the correlation id says, gives an error and never another request.
fn check_budget<T: Request + Clone + PartialEq>(header: &RequestHeader, body: Bytes) -> bool {
    let whole = decode::<T>(body.clone(), header.version);
    let fields = usize::from(header.correlation_id as u8);
    if let Ok(limited) = T::decode(&mut Metered::new(body, fields), header.version) {
        let holds_nan = limited != limited.clone();
        assert!(whole.as_ref().is_ok_and(|whole| *whole == limited || holds_nan));
    }
    whole.is_ok()
}

/// What the library makes of a body, and how it writes that. It reads some bodies that are not valid, and
/// miswrites a tag of 2^31 or more, so what it writes counts only if it reads that back.
fn by_the_library<T: Request + PartialEq>(body: &Bytes, version: i16) -> Option<(T, Vec<u8>)> {
    let request: T = decode(body.clone(), version).ok()?;
    let valid = encode(&request, version)?;
    (decode::<T>(valid.clone().into(), version).ok()? == request).then_some((request, valid))
}

fn is_topic(ours: &TopicRef, name: &str, id: uuid::Uuid) -> bool {
    match ours {
        TopicRef::Name(ours) => ours.as_str() == name,
        TopicRef::Id(ours) => ours.0 == id,
    }
}

fn check_produce(body: Bytes, version: i16) -> bool {
    if let Some((theirs, valid)) = by_the_library::<ProduceRequest>(&body, version) {
        let ours = produce::Request::decode(valid[..].into(), version).unwrap();
        assert_eq!((ours.acks, ours.timeout_ms), (theirs.acks, theirs.timeout_ms));
        assert_eq!(ours.transactional_id.as_deref(), theirs.transactional_id.as_ref().map(|id| id.as_str()));
        let mut partitions = ours.partitions.iter();
        for topic in &theirs.topic_data {
            for theirs in &topic.partition_data {
                let produce::Partition { topic: nth, index, records } = partitions.next().unwrap();
                assert!(is_topic(&ours.topics[*nth], &topic.name, topic.topic_id));
                assert_eq!((*index, &records[..]), (theirs.index, theirs.records.as_deref().unwrap_or(&[])));
            }
        }
        assert_eq!(partitions.next(), None);
    }
    let Ok(request) = produce::Request::decode(BytesMut::from(body), version) else { return false };
    assert!(request.partitions.iter().all(|partition| partition.topic < request.topics.len()));
    true
}

fn check_fetch(body: Bytes, version: i16) -> bool {
    let theirs = by_the_library::<FetchRequest>(&body, version);
    if let Some((theirs, valid)) = theirs.filter(|(request, _)| (0..=1).contains(&request.isolation_level)) {
        let ours = fetch::Request::decode(&valid, version).unwrap();
        assert_eq!(
            (ours.max_wait_ms, ours.min_bytes, ours.max_bytes, ours.session_id, ours.session_epoch),
            (theirs.max_wait_ms, theirs.min_bytes, theirs.max_bytes, theirs.session_id, theirs.session_epoch)
        );
        assert_eq!(ours.rack.as_str(), theirs.rack_id.as_str());
        let forgotten = theirs.forgotten_topics_data.iter().flat_map(|topic| &topic.partitions);
        assert!(forgotten.eq(ours.forgotten.iter().map(|forgotten| &forgotten.index)));
        let mut partitions = ours.partitions.iter();
        for topic in &theirs.topics {
            for theirs in &topic.partitions {
                let it = partitions.next().unwrap();
                assert!(is_topic(&ours.topics[it.topic], &topic.topic, topic.topic_id));
                assert_eq!(
                    (it.index, it.current_leader_epoch.0, it.fetch_offset.0, it.max_bytes),
                    (
                        theirs.partition,
                        theirs.current_leader_epoch,
                        theirs.fetch_offset,
                        theirs.partition_max_bytes
                    )
                );
            }
        }
        assert_eq!(partitions.next(), None);
    }
    let Ok(request) = fetch::Request::decode(&body, version) else { return false };
    let mut topics =
        request.partitions.iter().map(|it| it.topic).chain(request.forgotten.iter().map(|it| it.topic));
    assert!(topics.all(|topic| topic < request.topics.len()));
    true
}
