//! What a handler gives back, and the small conversions that every reply needs.

use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::future::LocalBoxFuture;
use kafka_protocol::messages::{BrokerId, TopicName};
use kafka_protocol::protocol::{Encodable, HeaderVersion, StrBytes};

use super::Call;
use super::errors::ErrorCodes;
use crate::metrics;
use crate::runtime::File;
use crate::storage::Records;
use crate::types::{ErrorCode, NodeId, Refusal};
use crate::wire::{Parts, Payload, WireError, encode_response};

/// The operations that a client may perform, as bits by Kafka's operation codes. These are all that apply to the
/// resource, and `rights` narrows them.
pub const TOPIC_OPERATIONS: i32 = 0b1101_1111_1000;
pub const CLUSTER_OPERATIONS: i32 = 0b1_1111_1010_0000;
pub const GROUP_OPERATIONS: i32 = 0b1101_0100_1000;

pub enum Reply {
    /// The request has none.
    Nothing,
    Frame(Bytes),
    WithRecords(Parts<Records<File>>),
}

/// Why a request costs its connection.
#[derive(Debug, thiserror::Error)]
pub enum Hangup {
    #[error(transparent)]
    Wire(#[from] WireError),
    #[error("{0:?} version {1} is not supported")]
    Unsupported(kafka_protocol::messages::ApiKey, i16),
    #[error("a produce with acks=0 failed: {0}")]
    Unacknowledged(String),
    #[error("it sent {0:?} without logging in")]
    NoLogin(kafka_protocol::messages::ApiKey),
    /// With the frame that tells the client, if any.
    #[error("its login failed")]
    LoginFailed(Bytes),
    #[error("the login of {0:?} has ended: {1}")]
    LoginEnded(String, &'static str),
}

pub type Answer = LocalBoxFuture<'static, Result<Reply, Hangup>>;

impl Payload for Records<File> {
    fn size(&self) -> usize {
        Records::size(self)
    }
}

pub trait Response: Encodable + HeaderVersion + ErrorCodes {}

impl<T: Encodable + HeaderVersion + ErrorCodes> Response for T {}

impl Call {
    pub(super) fn reply(&self, response: &impl Response) -> Result<Reply, Hangup> {
        Ok(Reply::Frame(self.frame(response)?))
    }

    pub(super) fn frame(&self, response: &impl Response) -> Result<Bytes, WireError> {
        response.each_code(|code| self.count_error(code));
        encode_response(self.header.correlation_id, self.version(), response)
    }

    #[inline]
    pub(super) fn count_error(&self, code: i16) {
        if code != 0 {
            metrics::count(|counters| counters.error(self.header.api_key, code));
        }
    }
}

/// When a request that may take `millis` must be answered.
pub fn deadline(millis: i32) -> Instant {
    Instant::now() + Duration::from_millis(millis.try_into().unwrap_or(0))
}

pub fn code_of<T>(outcome: &Result<T, ErrorCode>) -> i16 {
    outcome.as_ref().err().map_or(0, ErrorCode::code)
}

/// The error code and the message of an outcome.
pub fn error_of<T>(outcome: &Result<T, Refusal>) -> (i16, Option<StrBytes>) {
    outcome
        .as_ref()
        .err()
        .map_or((0, None), |refusal| (refusal.code.code(), refusal.message.clone().map(Into::into)))
}

/// The bits of `all` if the client asked for them, and else the value that stands for "not asked".
pub fn operations(asked: bool, all: i32) -> i32 {
    if asked { all } else { i32::MIN }
}

pub fn text(text: &str) -> StrBytes {
    text.to_owned().into()
}

pub fn topic_name(name: &str) -> TopicName {
    TopicName(text(name))
}

pub fn broker_ids(nodes: &[NodeId]) -> Vec<BrokerId> {
    nodes.iter().map(|node| BrokerId(node.0)).collect()
}

pub fn node_ids(brokers: &[BrokerId]) -> Vec<NodeId> {
    brokers.iter().map(|broker| NodeId(broker.0)).collect()
}

/// Keeps the first of the items that share a key.
pub fn distinct<T, K: Eq + std::hash::Hash>(
    items: impl IntoIterator<Item = T>,
    key: impl Fn(&T) -> K,
) -> Vec<T> {
    let mut seen = foldhash::HashSet::default();
    items.into_iter().filter(|item| seen.insert(key(item))).collect()
}
