//! What can go wrong in a call, and whether trying again may help.

use kafka_protocol::protocol::StrBytes;

use super::Address;
use crate::types::{ErrorCode, Failure, FailureKind, Offset, Refusal};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("cannot connect to {address}: {cause}")]
    Unreachable { address: Address, cause: String },
    /// The outcome of the requests that were under way is unknown.
    #[error("lost the connection to {address}: {cause}")]
    Disconnected { address: Address, cause: String },
    #[error("cannot talk to {address}: {cause}")]
    Protocol { address: Address, cause: String },
    #[error("TLS with {address} failed: {cause}")]
    Tls { address: Address, cause: String },
    #[error("cannot log in to {address}: {cause}")]
    Login { address: Address, cause: String },
    #[error("there is no topic {0:?}")]
    NoSuchTopic(String),
    #[error("topic {0:?} was deleted while it was in use")]
    TopicDeleted(String),
    #[error("topic {topic:?} has no partition {index}: its partitions are 0 to {}", .count.saturating_sub(1))]
    NoSuchPartition { topic: String, index: i32, count: usize },
    #[error("{subject} starts at offset {start} and ends at {end}")]
    OutOfRange { subject: String, start: Offset, end: Offset },
    #[error("there is no group {0:?}")]
    NoSuchGroup(String),
    #[error("group {group:?} is in use by {}", some_of(.members))]
    GroupInUse { group: String, members: Vec<String> },
    #[error("group {0:?} has no committed offset to move")]
    NoOffsets(String),
    #[error("group {0:?} went on without this member, so its last records will be read again")]
    Ousted(String),
    #[error("the record does not fit into a batch of {limit} bytes, the largest that the topic takes")]
    RecordTooLarge { limit: usize },
    #[error("the search could not read its first records in {seconds} s: name fewer partitions")]
    SearchTooWide { seconds: u64 },
    #[error("{subject} holds a damaged batch: {cause}")]
    Damaged { subject: String, cause: String },
    #[error("{subject}: {refusal}")]
    Refused { subject: String, refusal: Refusal },
}

impl Error {
    pub fn refused(subject: impl Into<String>, code: ErrorCode) -> Self {
        Self::Refused { subject: subject.into(), refusal: code.into() }
    }

    /// Turns the error code of a reply into a result. `subject` names what the code is about.
    pub fn check(code: i16, message: Option<&StrBytes>, subject: impl FnOnce() -> String) -> Result<()> {
        let Some(code) = ErrorCode::try_from_code(code) else { return Ok(()) };
        let message = message.filter(|text| !text.is_empty()).map(StrBytes::to_string);
        Err(Self::Refused { subject: subject(), refusal: Refusal { code, message } })
    }

    pub fn code(&self) -> Option<ErrorCode> {
        match self {
            Self::Refused { refusal, .. } => Some(refusal.code),
            _ => None,
        }
    }

    pub fn is_retriable(&self) -> bool {
        matches!(self, Self::Unreachable { .. } | Self::Disconnected { .. })
            || self.code().is_some_and(|code| code.is_retriable())
    }

    fn kind(&self) -> FailureKind {
        use ErrorCode::*;
        match self {
            Self::Tls { .. } | Self::Login { .. } => FailureKind::Denied,
            Self::NoSuchTopic(_)
            | Self::TopicDeleted(_)
            | Self::NoSuchPartition { .. }
            | Self::NoSuchGroup(_) => FailureKind::Missing,
            Self::Damaged { .. } => FailureKind::Damaged,
            _ => match self.code() {
                Some(TransactionalIdNotFound | GroupIdNotFound | ResourceNotFound) => FailureKind::Missing,
                Some(
                    TopicAuthorizationFailed
                    | GroupAuthorizationFailed
                    | ClusterAuthorizationFailed
                    | TransactionalIdAuthorizationFailed,
                ) => FailureKind::Denied,
                _ if self.is_retriable() => FailureKind::Unavailable,
                _ => FailureKind::Other,
            },
        }
    }

    fn cure(&self) -> Option<&'static str> {
        Some(match self {
            Self::Unreachable { .. } => "start a broker with `penstock serve`, or name one with --brokers",
            Self::Protocol { .. } => {
                "check that this is a Kafka listener, and pass --tls or --tls-ca if it uses TLS"
            }
            Self::Tls { .. } => {
                "--tls-ca names the authority to trust, and --tls-cert and --tls-key this side's certificate"
            }
            Self::Login { .. } => {
                "check --user, PENSTOCK_PASSWORD and --mechanism against what the listener offers"
            }
            Self::NoSuchTopic(_) => {
                "`penstock topic list` shows the topics, and `penstock topic create` makes one"
            }
            Self::OutOfRange { .. } => {
                "give an offset in that range, or choose other partitions with --partition"
            }
            Self::NoSuchGroup(_) => "`penstock group list` shows the groups",
            Self::GroupInUse { .. } => {
                "stop its consumers first; one that died stays until its session expires"
            }
            Self::NoOffsets(_) => "name a topic with --topic, and a place with --to",
            Self::RecordTooLarge { .. } => "split the record, or raise the topic's max.message.bytes",
            _ => match self.code()? {
                ErrorCode::InvalidTopicException => "a name has up to 249 of a-z, A-Z, 0-9, '.', '_' and '-'",
                ErrorCode::OffsetOutOfRange => "`penstock topic describe` shows which offsets are still kept",
                ErrorCode::TransactionalIdNotFound => "`penstock transaction list --all` shows the ids",
                ErrorCode::InconsistentGroupProtocol => {
                    "the group's other members must be consumers that offer the range assignor"
                }
                ErrorCode::TopicAuthorizationFailed
                | ErrorCode::GroupAuthorizationFailed
                | ErrorCode::ClusterAuthorizationFailed => {
                    "an administrator gives rights with `penstock acl allow`; the broker's log names the missing one"
                }
                _ => return None,
            },
        })
    }
}

fn some_of(names: &[String]) -> String {
    const SHOWN: usize = 20;
    match names.split_at_checked(SHOWN) {
        Some((shown, rest @ [_, ..])) => format!("{} and {} more", shown.join(", "), rest.len()),
        _ => names.join(", "),
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { cause: error.to_string(), help: error.cure().map(str::to_owned), kind: error.kind() }
    }
}
