//! What the driver tells the coordinator, and what the coordinator lends a group for one call.

use std::collections::VecDeque;
use std::net::IpAddr;
use std::time::Instant;

use bytes::Bytes;
use kafka_protocol::messages::{JoinGroupResponse, SyncGroupResponse};
use uuid::Uuid;

use super::Settings;
use crate::coordination::{MAX_NAME_BYTES, Name, Now, Records, millis, own};
use crate::types::{ErrorCode, Refusal, TopicId};

#[derive(Clone, Copy, Debug)]
pub struct Topic<'a> {
    pub id: TopicId,
    pub name: &'a str,
    pub partitions: i32,
}

impl Topic<'_> {
    pub(super) fn has(&self, partition: i32) -> bool {
        (0..self.partitions).contains(&partition)
    }
}

/// The cluster's topics. The view must be no older than any record in the coordinator's partition, since offsets
/// of a topic that it lacks are deleted.
pub trait Topics {
    fn by_name(&self, name: &str) -> Option<Topic<'_>>;
    fn by_id(&self, id: TopicId) -> Option<Topic<'_>>;
    /// Those that a pattern may match.
    fn all(&self) -> Box<dyn Iterator<Item = Topic<'_>> + '_>;
}

/// The world outside, at the time of a call.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub now: Now,
    pub topics: &'a dyn Topics,
}

/// Who sent a request, and in which version.
#[derive(Clone, Copy, Debug)]
pub struct Caller<'a> {
    pub version: i16,
    pub client_id: &'a str,
    pub host: IpAddr,
}

impl Caller<'_> {
    pub(super) fn client_id(&self) -> Name {
        own(&self.client_id[..self.client_id.floor_char_boundary(MAX_NAME_BYTES)])
    }

    /// Tools expect the slash that Java prints before an address.
    pub(super) fn host(&self) -> Name {
        format!("/{}", self.host).into()
    }
}

/// The driver's name for a request that may have to wait. No two waiting requests may share one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Token(pub u64);

/// The answer to a request that was given a [`Token`].
#[derive(Clone, Debug, PartialEq)]
pub enum Reply {
    Join(JoinGroupResponse),
    Sync(SyncGroupResponse),
}

pub(super) fn own_bytes(bytes: &[u8]) -> Bytes {
    Bytes::copy_from_slice(bytes)
}

pub(super) fn error_code<T>(outcome: &Result<T, ErrorCode>) -> i16 {
    outcome.as_ref().err().map_or(0, ErrorCode::code)
}

/// One call's dealings with one group.
pub(super) struct Turn<'a> {
    pub now: Now,
    pub topics: &'a dyn Topics,
    /// Rises whenever topics change.
    pub topics_version: u64,
    pub settings: &'a Settings,
    pub group_id: &'a str,
    /// The group does not exist, and the coordinator has no room for another.
    pub no_room: bool,
    pub records: &'a mut Records,
    pub replies: &'a mut VecDeque<(Token, Reply)>,
    pub random: &'a mut fastrand::Rng,
}

impl Turn<'_> {
    pub fn after(&self, timeout_ms: i32) -> Instant {
        self.now.instant + millis(timeout_ms)
    }

    pub fn reply(&mut self, token: Token, reply: Reply) {
        self.replies.push_back((token, reply));
    }

    pub fn new_member_id(&mut self, prefix: &str) -> Name {
        let prefix = &prefix[..prefix.floor_char_boundary(MAX_NAME_BYTES / 2)];
        format!("{prefix}-{}", Uuid::from_u128(self.random.u128(..))).into()
    }

    /// Checks that the group may be made, if it does not exist yet.
    pub fn check_room(&self) -> Result<(), Refusal> {
        if self.group_id.len() > MAX_NAME_BYTES {
            let cause = format!("the group id is longer than {MAX_NAME_BYTES} bytes");
            return Err(Refusal::new(ErrorCode::InvalidGroupId, cause));
        }
        if self.no_room {
            let cause =
                format!("the coordinator has its limit of {} groups: delete some", self.settings.max_groups);
            return Err(Refusal::new(ErrorCode::PolicyViolation, cause));
        }
        Ok(())
    }
}
