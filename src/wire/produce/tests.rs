use fastrand::Rng;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::produce_response::{
    self, BatchIndexAndErrorMessage, LeaderIdAndEpoch, PartitionProduceResponse, TopicProduceResponse,
};
use kafka_protocol::messages::{ProduceRequest, ProduceResponse, TransactionalId};
use kafka_protocol::protocol::{Decodable, Message, StrBytes};

use super::*;
use crate::wire::MAX_PARTITIONS;
use crate::wire::testing::{self, CORRELATION_ID, assert_frame, count, encode, mutate, text, unknown_tags};

/// A request as kafka-protocol encodes it, and what it should decode to.
fn random_request(rng: &mut Rng, version: i16) -> (BytesMut, Request) {
    let flexible = version >= 9;
    let id = rng.bool().then(|| text(rng));
    let mut ours = Request {
        transactional_id: id.as_deref().map(Name::from),
        acks: rng.i16(..),
        timeout_ms: rng.i32(..),
        topics: Vec::new(),
        partitions: Vec::new(),
    };
    let mut theirs = ProduceRequest::default()
        .with_transactional_id(id.map(TransactionalId))
        .with_acks(ours.acks)
        .with_timeout_ms(ours.timeout_ms)
        .with_unknown_tagged_fields(unknown_tags(rng, flexible));
    for topic in 0..rng.usize(..4) {
        let (topic_ref, name, id) = testing::topic(rng, topic, version >= 13);
        ours.topics.push(topic_ref);
        let mut data = TopicProduceData::default().with_name(name).with_topic_id(id);
        for _ in 0..count(rng) {
            let (index, records) = (rng.i32(..), rng.bool().then(|| Bytes::from(text(rng))));
            ours.partitions.push(Partition {
                topic,
                index,
                records: records.clone().unwrap_or_default().into(),
            });
            let partition = PartitionProduceData::default().with_index(index).with_records(records);
            data.partition_data.push(partition.with_unknown_tagged_fields(unknown_tags(rng, flexible)));
        }
        theirs.topic_data.push(data.with_unknown_tagged_fields(unknown_tags(rng, flexible)));
    }
    (encode(&theirs, version), ours)
}

#[test]
fn requests_of_every_version_are_read_without_copying_records() {
    assert_eq!(VERSIONS, ProduceRequest::VERSIONS.min..=ProduceRequest::VERSIONS.max);
    let mut rng = Rng::with_seed(1);
    for version in VERSIONS {
        for _ in 0..20 {
            let (mut body, expected) = random_request(&mut rng, version);
            body.extend_from_slice(b"spare");
            let buffer = body.as_ptr_range();
            let request = Request::decode(body, version).unwrap();
            assert_eq!(request, expected);
            let mut records = request.partitions.iter().map(|partition| &partition.records);
            assert!(records.all(|records| records.is_empty() || buffer.contains(&records.as_ptr())));
        }
    }
}

#[test]
fn a_cut_off_request_is_refused_and_a_damaged_one_causes_no_panic() {
    let mut rng = Rng::with_seed(2);
    for version in VERSIONS {
        for _ in 0..10 {
            let (good, _) = random_request(&mut rng, version);
            for _ in 0..50 {
                assert!(Request::decode(good[..rng.usize(..good.len())].into(), version).is_err());
                let mut body = good.clone();
                mutate(&mut rng, &mut body);
                if let Ok(request) = Request::decode(body, version) {
                    assert!(
                        request.partitions.iter().all(|partition| partition.topic < request.topics.len())
                    );
                }
            }
        }
    }
}

#[test]
fn other_versions_are_refused() {
    for version in [-1, 2, 14] {
        assert_eq!(Request::decode(BytesMut::new(), version), Err(WireError::UnsupportedVersion(version)));
    }
}

#[test]
fn the_partition_limit_covers_all_topics_together() {
    let topic = |count| TopicProduceData::default().with_partition_data(vec![Default::default(); count]);
    let decode = |last| {
        let request = ProduceRequest::default().with_topic_data(vec![topic(MAX_PARTITIONS - 1), topic(last)]);
        Request::decode(encode(&request, 9), 9).map(|request| request.partitions.len())
    };
    assert_eq!(decode(1), Ok(MAX_PARTITIONS));
    assert_eq!(decode(2), Err(WireError::TooMany("partitions", MAX_PARTITIONS)));
}

#[test]
fn a_name_that_no_topic_can_have_is_taken_only_while_it_is_cheap_to_repeat() {
    let decode = |len| {
        let topic = TopicProduceData::default().with_name(StrBytes::from("x".repeat(len)).into());
        Request::decode(encode(&ProduceRequest::default().with_topic_data(vec![topic]), 9), 9).map(drop)
    };
    assert_eq!([decode(256), decode(257)], [Ok(()), Err(WireError::TooMany("bytes in a topic's name", 256))]);
}

fn reference_partition(ours: PartitionResponse<'_>, version: i16) -> PartitionProduceResponse {
    let mut theirs = PartitionProduceResponse::default()
        .with_index(ours.index)
        .with_error_code(ours.error.map_or(0, |error| error.code()))
        .with_base_offset(ours.base_offset.0)
        .with_log_append_time_ms(ours.log_append_time.0)
        .with_log_start_offset(ours.log_start_offset.0)
        .with_error_message(ours.message.map(|message| message.to_owned().into()));
    for error in ours.record_errors {
        let entry = BatchIndexAndErrorMessage::default().with_batch_index(error.index);
        theirs.record_errors.push(entry.with_batch_index_error_message(Some(error.message.into())));
    }
    if let (Some(CurrentLeader { id, epoch }), 10..) = (ours.current_leader, version) {
        theirs.current_leader =
            LeaderIdAndEpoch::default().with_leader_id(id.0.into()).with_leader_epoch(epoch.0);
    }
    theirs
}

#[test]
fn replies_of_every_version_match_another_implementation() {
    let mut rng = Rng::with_seed(3);
    let record_errors = [RecordError { index: 4, message: "no key" }, RecordError { index: 9, message: "" }];
    for version in VERSIONS {
        for _ in 0..10 {
            let mut writer = ResponseWriter::new(CORRELATION_ID, version, 0);
            let mut theirs = ProduceResponse::default().with_throttle_time_ms(12);
            for nth in 0..count(&mut rng) {
                let (topic, name, id) = testing::topic(&mut rng, nth, version >= 13);
                let mut entry = TopicProduceResponse::default().with_name(name).with_topic_id(id);
                for _ in 0..count(&mut rng).max(1) {
                    let partition = PartitionResponse {
                        index: rng.i32(..),
                        error: testing::error(&mut rng),
                        base_offset: Offset(rng.i64(..)),
                        log_append_time: Timestamp(rng.i64(..)),
                        log_start_offset: Offset(rng.i64(..)),
                        record_errors: &record_errors[..rng.usize(..3)],
                        message: rng.bool().then_some("why"),
                        current_leader: testing::leader(&mut rng),
                    };
                    writer.partition(&topic, partition);
                    entry.partition_responses.push(reference_partition(partition, version));
                }
                theirs.responses.push(entry);
            }
            let endpoints = testing::endpoints(&mut rng);
            for endpoint in endpoints.iter().filter(|_| version >= 10) {
                let entry = produce_response::NodeEndpoint::default()
                    .with_node_id(endpoint.id.0.into())
                    .with_host(endpoint.host.into())
                    .with_port(endpoint.port.into());
                theirs.node_endpoints.push(entry.with_rack(endpoint.rack.map(Into::into)));
            }
            assert_frame(&writer.finish(12, &endpoints).unwrap(), &theirs, version);
        }
    }
}

#[test]
fn the_errors_in_a_reply_are_bounded() {
    let rejection = Rejection {
        code: ErrorCode::InvalidRecord,
        message: "é".repeat(20_000),
        record_errors: vec![RecordError { index: 0, message: "no key" }; 3000],
    };
    let mut writer = ResponseWriter::new(CORRELATION_ID, 8, 3);
    for index in 0..3 {
        writer.partition(&TopicRef::Name("t".into()), PartitionResponse::rejected(index, &rejection));
    }
    let response = ProduceResponse::decode(&mut writer.finish(0, &[]).unwrap().slice(8..), 8).unwrap();
    let partitions = &response.responses[0].partition_responses;
    let listed: Vec<_> = partitions.iter().map(|partition| partition.record_errors.len()).collect();
    assert_eq!(listed, [3000, MAX_RECORD_ERRORS - 3000, 0]);
    assert_eq!((partitions[2].error_code, partitions[2].base_offset), (87, -1));
    assert_eq!(partitions[2].error_message.as_ref().unwrap().len(), 32_766);
}
