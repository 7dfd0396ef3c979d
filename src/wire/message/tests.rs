use fastrand::Rng;
use kafka_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use kafka_protocol::messages::sync_group_request::SyncGroupRequestAssignment;
use kafka_protocol::messages::{
    self, ApiVersionsResponse, CreateTopicsRequest, DescribeConfigsRequest, MetadataRequest,
    MetadataResponse, OffsetCommitRequest, SyncGroupRequest, create_topics_request, metadata_request,
};
use kafka_protocol::protocol::Message;

use super::*;
use crate::wire::testing::{CORRELATION_ID, assert_frame, encode, mutate, text, unknown_tags};

fn metadata_request(topics: usize) -> MetadataRequest {
    MetadataRequest::default()
        .with_topics(Some(vec![metadata_request::MetadataRequestTopic::default(); topics]))
}

#[test]
fn the_header_of_every_request_is_read_and_no_prefix_of_it_is() {
    let mut rng = Rng::with_seed(1);
    for api_key in ApiKey::iter() {
        // One version past the last: a newer client's ApiVersions must still get an answer.
        for version in api_key.valid_versions().min..=api_key.valid_versions().max + 1 {
            let header_version = api_key.request_header_version(version);
            let client_id = rng.bool().then(|| text(&mut rng));
            let sent = messages::RequestHeader::default()
                .with_request_api_key(api_key as i16)
                .with_request_api_version(version)
                .with_correlation_id(-5)
                .with_client_id(client_id.clone())
                .with_unknown_tagged_fields(unknown_tags(&mut rng, header_version >= 2));
            let mut frame = encode(&sent, header_version);
            assert!((0..frame.len()).all(|len| RequestHeader::parse(&frame[..len]).is_err()));

            frame.extend_from_slice(b"body");
            let client_id = client_id.as_deref().map(Name::from);
            let expected = RequestHeader { api_key, version, correlation_id: -5, client_id };
            assert_eq!(RequestHeader::take(&mut frame), Ok(expected));
            assert_eq!(&frame[..], b"body");
        }
    }
}

#[test]
fn an_unknown_key_is_refused_and_an_odd_client_id_is_not() {
    assert_eq!(RequestHeader::parse(b"GET / HTTP/1.1"), Err(WireError::UnknownApi(0x4745)));
    let (header, _) = RequestHeader::parse(b"\0\x12\xff\xff\0\0\0\x01\0\x02a\xff").unwrap();
    assert_eq!((header.version, header.client_id.as_deref()), (-1, Some("a\u{fffd}")));
}

#[test]
fn spare_bytes_after_a_request_are_ignored() {
    let mut body = encode(&metadata_request(2), 12);
    body.extend_from_slice(b"spare");
    assert_eq!(decode(body.freeze(), 12), Ok(metadata_request(2)));
}

#[test]
fn the_largest_honest_requests_fit_the_limits() {
    let partitions = vec![OffsetCommitRequestPartition::default(); 100_000];
    let topic = OffsetCommitRequestTopic::default().with_partitions(partitions);
    let commit = OffsetCommitRequest::default().with_topics(vec![topic]);
    assert!(decode(encode(&commit, 9).freeze(), 9) == Ok(commit));

    let assignment = SyncGroupRequestAssignment::default().with_assignment(vec![1; 4 << 20].into());
    let sync = SyncGroupRequest::default().with_assignments(vec![assignment; 3]);
    assert!(decode(encode(&sync, 5).freeze(), 5) == Ok(sync));
}

#[test]
fn requests_past_the_limits_are_refused() {
    let empty_names = |count: usize| [&(count as u32).to_be_bytes()[..], &vec![0; 2 * count]].concat();
    for count in [MAX_FIELDS + 1, 5_000_000] {
        let error = decode::<MetadataRequest>(empty_names(count).into(), 1).unwrap_err();
        assert!(error.to_string().contains("at most 524288 fields"), "{error}");
    }
    let huge = Bytes::from(vec![0; MAX_MESSAGE_BYTES + 1]);
    assert_eq!(decode::<MetadataRequest>(huge, 1), Err(WireError::TooMany("bytes", MAX_MESSAGE_BYTES)));
}

#[test]
fn a_budget_that_ends_at_any_field_is_an_error() {
    let body = encode(&metadata_request(20), 12).freeze();
    let decodes = |fields| MetadataRequest::decode(&mut Metered::new(body.clone(), fields), 12).is_ok();
    // Each topic is an id, a name and a list of tags.
    assert!((0..60).all(|fields| !decodes(fields)));
    assert!(decodes(80));
}

#[test]
fn damaged_requests_cause_no_panic() {
    fn damage<T: Message + Encodable + Decodable>(request: &T) {
        let mut rng = Rng::with_seed(2);
        for version in T::VERSIONS.min..=T::VERSIONS.max {
            let good = encode(request, version);
            let refused = (0..500).filter(|_| {
                let mut body = good.clone();
                mutate(&mut rng, &mut body);
                let _ = RequestHeader::parse(&body);
                decode::<T>(body.freeze(), version).is_err()
            });
            assert!((1..500).contains(&refused.count()));
        }
    }
    let topic = create_topics_request::CreatableTopic::default()
        .with_assignments(vec![Default::default(); 2])
        .with_configs(vec![Default::default(); 2]);
    damage(&CreateTopicsRequest::default().with_topics(vec![topic; 2]));
    damage(&DescribeConfigsRequest::default().with_resources(vec![Default::default(); 2]));
    damage(&metadata_request(3));
}

#[test]
fn a_reply_gets_the_header_of_its_version() {
    for version in 0..=MetadataResponse::VERSIONS.max {
        let response = MetadataResponse::default();
        assert_frame(&encode_response(CORRELATION_ID, version, &response).unwrap(), &response, version);
    }
    // ApiVersions alone has no tagged fields in its header, whatever its version.
    let frame = encode_response(1, 3, &ApiVersionsResponse::default().with_error_code(35)).unwrap();
    assert_eq!(frame[4..10], [0, 0, 0, 1, 0, 35]);
    assert!(encode_response(1, 99, &MetadataResponse::default()).is_err());
}
