//! Consumer groups: inspecting and changing them from outside, and reading as one of their members.

mod commits;
mod consumer;
mod coordinator;
mod describe;
mod lag;
mod list;
mod member;
mod offsets;
mod reset;

use kafka_protocol::messages::GroupId;
use kafka_protocol::protocol::StrBytes;

pub use self::commits::Commit;
pub use self::consumer::GroupConsumer;
pub use self::describe::{Group, MemberInfo};
pub use self::lag::{GroupLag, PartitionLag};
pub use self::list::GroupSummary;
pub use self::member::{Member, Protocol};
pub use self::offsets::{check_commit, commit_request};
pub use self::reset::{Move, Reset, Target};
use super::{Error, Result};
use crate::types::ErrorCode;
pub use coordinator::Coordinated;

fn group_id(name: &str) -> GroupId {
    GroupId(name.to_owned().into())
}

/// Checks an error code that is about a whole group.
fn check_group(name: &str, code: i16, message: Option<&StrBytes>) -> Result<()> {
    if code == ErrorCode::GroupIdNotFound.code() {
        return Err(Error::NoSuchGroup(name.to_owned()));
    }
    Error::check(code, message, || format!("group {name:?}"))
}
