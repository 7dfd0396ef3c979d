//! Generators that the tests of several messages share.

use bytes::{Buf, Bytes, BytesMut};
use fastrand::Rng;
use kafka_protocol::messages::{ResponseHeader, TopicName};
use kafka_protocol::protocol::{Encodable, HeaderVersion, StrBytes};
use std::collections::BTreeMap;
use uuid::Uuid;

use super::{CurrentLeader, NodeEndpoint, TopicRef};
use crate::types::{ErrorCode, LeaderEpoch, NodeId, TopicId};

pub const CORRELATION_ID: i32 = 77;

/// Damages a few bytes, favouring the values that lengths and counts go wrong with.
pub fn mutate(rng: &mut Rng, bytes: &mut BytesMut) {
    for _ in 0..rng.u8(1..4) {
        let reach = if rng.bool() { bytes.len().min(96) } else { bytes.len() };
        let at = rng.usize(..reach);
        bytes[at] = [0, 1, 0x7f, 0x80, 0xff, rng.u8(..), bytes[at].wrapping_add(1)][rng.usize(..7)];
    }
    if rng.u8(..8) == 0 {
        bytes.truncate(rng.usize(..bytes.len()));
    }
}

pub fn encode(message: &impl Encodable, version: i16) -> BytesMut {
    let mut bytes = BytesMut::new();
    message.encode(&mut bytes, version).unwrap();
    bytes
}

/// Asserts that `frame` is, byte for byte, what kafka-protocol makes of `response`.
pub fn assert_frame<T: Encodable + HeaderVersion>(mut frame: &[u8], response: &T, version: i16) {
    assert_eq!(frame.get_i32() as usize, frame.len());
    let header = ResponseHeader::default().with_correlation_id(CORRELATION_ID);
    let expected = [encode(&header, T::header_version(version)), encode(response, version)].concat();
    assert!(frame == expected, "v{version} differs");
}

/// Mostly small, and sometimes on either side of where a compact count takes a second byte.
pub fn count(rng: &mut Rng) -> usize {
    if rng.u8(..8) == 0 { rng.usize(126..129) } else { rng.usize(..4) }
}

pub fn text(rng: &mut Rng) -> StrBytes {
    let len = [0, 3, 64, 65, 200][rng.usize(..5)];
    std::iter::repeat_with(|| rng.alphanumeric()).take(len).collect::<String>().into()
}

/// The `nth` topic of a message, both as this module and as kafka-protocol name it.
pub fn topic(rng: &mut Rng, nth: usize, by_id: bool) -> (TopicRef, TopicName, Uuid) {
    if by_id {
        let id = Uuid::from_u128(rng.u128(..));
        return (TopicRef::Id(TopicId(id)), TopicName::default(), id);
    }
    let name = format!("{}-{nth}", text(rng));
    (TopicRef::Name(name.as_str().into()), TopicName(name.into()), Uuid::nil())
}

pub fn unknown_tags(rng: &mut Rng, flexible: bool) -> BTreeMap<i32, Bytes> {
    let count = if flexible { rng.i32(0..3) } else { 0 };
    (0..count).map(|nth| (9 + 500 * nth, text(rng).into())).collect()
}

pub fn error(rng: &mut Rng) -> Option<ErrorCode> {
    ErrorCode::try_from_code(rng.i16(-1..3))
}

pub fn leader(rng: &mut Rng) -> Option<CurrentLeader> {
    rng.bool().then(|| CurrentLeader { id: NodeId(rng.i32(0..)), epoch: LeaderEpoch(rng.i32(0..)) })
}

pub fn endpoints(rng: &mut Rng) -> Vec<NodeEndpoint<'static>> {
    let endpoint = |id| NodeEndpoint {
        id: NodeId(id),
        host: "broker.example",
        port: 40_000,
        rack: (id % 2 == 0).then_some("east"),
    };
    (0..count(rng) as i32).map(endpoint).collect()
}
