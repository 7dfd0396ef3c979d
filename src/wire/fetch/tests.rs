use bytes::{Bytes, BytesMut};
use fastrand::Rng;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic, ForgottenTopic, ReplicaState};
use kafka_protocol::messages::fetch_response::{
    self, EpochEndOffset, FetchableTopicResponse, LeaderIdAndEpoch, PartitionData,
};
use kafka_protocol::messages::{FetchRequest, FetchResponse};
use kafka_protocol::protocol::Message;
use uuid::Uuid;

use super::*;
use crate::types::{LeaderEpoch, NodeId, Offset, ProducerId};
use crate::wire::testing::{self, CORRELATION_ID, assert_frame, count, encode, mutate, text, unknown_tags};
use crate::wire::{CurrentLeader, Part, Payload, TopicRef, WireError};

fn random_partition(rng: &mut Rng, topic: usize, version: i16) -> (FetchPartition, Partition) {
    let ours = Partition {
        topic,
        index: rng.i32(..),
        current_leader_epoch: LeaderEpoch(if version >= 9 { rng.i32(..) } else { -1 }),
        fetch_offset: Offset(rng.i64(..)),
        last_fetched_epoch: LeaderEpoch(if version >= 12 { rng.i32(..) } else { -1 }),
        max_bytes: rng.i32(..),
    };
    let theirs = FetchPartition::default()
        .with_partition(ours.index)
        .with_current_leader_epoch(ours.current_leader_epoch.0)
        .with_fetch_offset(ours.fetch_offset.0)
        .with_last_fetched_epoch(ours.last_fetched_epoch.0)
        .with_log_start_offset(rng.i64(..))
        .with_partition_max_bytes(ours.max_bytes)
        .with_replica_directory_id(Uuid::from_u128(rng.u128(..2)))
        .with_unknown_tagged_fields(unknown_tags(rng, version >= 12));
    (theirs, ours)
}

/// A request as kafka-protocol encodes it, and what it should decode to.
fn random_request(rng: &mut Rng, version: i16) -> (BytesMut, Request) {
    let rack = if version >= 11 { text(rng) } else { "".into() };
    let mut ours = Request {
        max_wait_ms: rng.i32(..),
        min_bytes: rng.i32(..),
        max_bytes: rng.i32(..),
        isolation: if rng.bool() { Isolation::ReadCommitted } else { Isolation::ReadUncommitted },
        session_id: if version >= 7 { rng.i32(..) } else { 0 },
        session_epoch: if version >= 7 { rng.i32(..) } else { -1 },
        topics: Vec::new(),
        partitions: Vec::new(),
        forgotten: Vec::new(),
        rack: rack.as_str().into(),
    };
    let mut theirs = FetchRequest::default()
        .with_cluster_id(rng.bool().then(|| text(rng)))
        .with_max_wait_ms(ours.max_wait_ms)
        .with_min_bytes(ours.min_bytes)
        .with_max_bytes(ours.max_bytes)
        .with_isolation_level((ours.isolation == Isolation::ReadCommitted).into())
        .with_session_id(ours.session_id)
        .with_session_epoch(ours.session_epoch)
        .with_rack_id(rack)
        .with_unknown_tagged_fields(unknown_tags(rng, version >= 12));
    match version {
        15.. => theirs.replica_state = ReplicaState::default().with_replica_id(rng.i32(-1..2).into()),
        _ => theirs.replica_id = rng.i32(-1..2).into(),
    }
    let fetched = rng.usize(..4);
    for topic in 0..fetched + if version >= 7 { rng.usize(..3) } else { 0 } {
        let (topic_ref, name, id) = testing::topic(rng, topic, version >= 13);
        ours.topics.push(topic_ref);
        let tags = unknown_tags(rng, version >= 12);
        if topic < fetched {
            let (partitions, expected): (_, Vec<_>) =
                (0..count(rng)).map(|_| random_partition(rng, topic, version)).unzip();
            ours.partitions.extend(expected);
            let entry = FetchTopic::default().with_topic(name).with_topic_id(id).with_partitions(partitions);
            theirs.topics.push(entry.with_unknown_tagged_fields(tags));
        } else {
            let indexes: Vec<_> = (0..count(rng)).map(|_| rng.i32(..)).collect();
            ours.forgotten.extend(indexes.iter().map(|&index| Forgotten { topic, index }));
            let entry = ForgottenTopic::default().with_topic(name).with_topic_id(id).with_partitions(indexes);
            theirs.forgotten_topics_data.push(entry.with_unknown_tagged_fields(tags));
        }
    }
    (encode(&theirs, version), ours)
}

#[test]
fn requests_of_every_version_are_read() {
    assert_eq!(VERSIONS, FetchRequest::VERSIONS.min..=FetchRequest::VERSIONS.max);
    let mut rng = Rng::with_seed(1);
    for version in VERSIONS {
        for _ in 0..20 {
            let (mut body, expected) = random_request(&mut rng, version);
            body.extend_from_slice(b"spare");
            assert_eq!(Request::decode(&body, version), Ok(expected));
        }
    }
    for version in [3, 19] {
        assert_eq!(Request::decode(&[], version), Err(WireError::UnsupportedVersion(version)));
    }
}

#[test]
fn a_cut_off_request_is_refused_and_a_damaged_one_causes_no_panic() {
    let mut rng = Rng::with_seed(2);
    for version in VERSIONS {
        for _ in 0..10 {
            let (good, _) = random_request(&mut rng, version);
            for _ in 0..50 {
                assert!(Request::decode(&good[..rng.usize(..good.len())], version).is_err());
                let mut body = good.clone();
                mutate(&mut rng, &mut body);
                if let Ok(request) = Request::decode(&body, version) {
                    assert!(request.forgotten.iter().all(|forgotten| forgotten.topic < request.topics.len()));
                }
            }
        }
    }
}

fn reference_partition(ours: &PartitionResponse<'_, Bytes>, version: i16) -> PartitionData {
    let aborted = |aborted: &AbortedTransaction| {
        fetch_response::AbortedTransaction::default()
            .with_producer_id(aborted.producer_id.0.into())
            .with_first_offset(aborted.first_offset.0)
    };
    let mut theirs = PartitionData::default()
        .with_partition_index(ours.index)
        .with_error_code(ours.error.map_or(0, |error| error.code()))
        .with_high_watermark(ours.high_watermark.0)
        .with_last_stable_offset(ours.last_stable_offset.0)
        .with_log_start_offset(ours.log_start_offset.0)
        .with_aborted_transactions(ours.aborted.map(|list| list.iter().map(aborted).collect()))
        .with_preferred_read_replica(if version >= 11 { ours.preferred_replica.0 } else { -1 }.into())
        .with_records(Some(ours.records.clone().unwrap_or_default()));
    if let (Some(DivergingEpoch { epoch, end_offset }), 12..) = (ours.diverging_epoch, version) {
        theirs.diverging_epoch = EpochEndOffset::default().with_epoch(epoch.0).with_end_offset(end_offset.0);
    }
    if let (Some(CurrentLeader { id, epoch }), 12..) = (ours.current_leader, version) {
        theirs.current_leader =
            LeaderIdAndEpoch::default().with_leader_id(id.0.into()).with_leader_epoch(epoch.0);
    }
    theirs
}

fn random_outcome(rng: &mut Rng) -> PartitionResponse<'static, Bytes> {
    const ABORTED: [AbortedTransaction; 2] = [
        AbortedTransaction { producer_id: ProducerId(1), first_offset: Offset(2) },
        AbortedTransaction { producer_id: ProducerId(3), first_offset: Offset(4) },
    ];
    PartitionResponse {
        index: rng.i32(..),
        error: testing::error(rng),
        high_watermark: Offset(rng.i64(..)),
        last_stable_offset: Offset(rng.i64(..)),
        log_start_offset: Offset(rng.i64(..)),
        aborted: ABORTED.get(..rng.usize(..4)),
        preferred_replica: NodeId(rng.i32(..)),
        diverging_epoch: rng
            .bool()
            .then_some(DivergingEpoch { epoch: LeaderEpoch(5), end_offset: Offset(6) }),
        current_leader: testing::leader(rng),
        records: rng.bool().then(|| text(rng).into()),
    }
}

#[test]
fn replies_of_every_version_match_another_implementation() {
    let mut rng = Rng::with_seed(3);
    for version in VERSIONS {
        for _ in 0..10 {
            let error = testing::error(&mut rng);
            let mut writer = ResponseWriter::new(CORRELATION_ID, version, 12, error, 34);
            let mut theirs = FetchResponse::default().with_throttle_time_ms(12);
            if version >= 7 {
                theirs = theirs.with_error_code(error.map_or(0, |error| error.code())).with_session_id(34);
            }
            for nth in 0..count(&mut rng) {
                let (topic, name, id) = testing::topic(&mut rng, nth, version >= 13);
                let mut entry = FetchableTopicResponse::default().with_topic(name).with_topic_id(id);
                for _ in 0..count(&mut rng).max(1) {
                    let partition = random_outcome(&mut rng);
                    entry.partitions.push(reference_partition(&partition, version));
                    writer.partition(&topic, partition);
                }
                theirs.responses.push(entry);
            }
            let endpoints = testing::endpoints(&mut rng);
            for endpoint in endpoints.iter().filter(|_| version >= 16) {
                let entry = fetch_response::NodeEndpoint::default()
                    .with_node_id(endpoint.id.0.into())
                    .with_host(endpoint.host.into())
                    .with_port(endpoint.port.into());
                theirs.node_endpoints.push(entry.with_rack(endpoint.rack.map(Into::into)));
            }

            let parts = writer.finish(&endpoints).unwrap();
            let size = parts.size();
            let parts: Vec<_> = parts.map(|(Part::Bytes(bytes) | Part::Payload(bytes))| bytes).collect();
            assert!(parts.iter().all(|part| !part.is_empty()));
            assert_eq!(parts.concat().len(), size);
            assert_frame(&parts.concat(), &theirs, version);
        }
    }
}

#[test]
fn a_payload_needs_only_a_size_and_the_frame_must_fit_its_length() {
    #[derive(Debug, PartialEq)]
    struct FileRange(usize);

    impl Payload for FileRange {
        fn size(&self) -> usize {
            self.0
        }
    }

    let reply = |size| {
        let mut writer = ResponseWriter::new(CORRELATION_ID, 11, 0, None, 0);
        let partition = PartitionResponse { records: Some(FileRange(size)), ..PartitionResponse::new(0) };
        writer.partition(&TopicRef::Name("t".into()), partition);
        writer.finish(&[])
    };
    assert_eq!(reply(1 << 30).unwrap().last(), Some(Part::Payload(FileRange(1 << 30))));
    assert_eq!(reply(1 << 31).unwrap_err(), WireError::TooMany("bytes", i32::MAX as usize));
}
