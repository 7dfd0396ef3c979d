//! The words that every layer shares: ids, offsets, epochs, times and errors.

mod error;
mod id;
mod number;
mod seldom;
mod time;
mod transaction;
mod words;

pub use error::{ErrorCode, Failure, FailureKind, Refusal};
pub use id::{ClusterId, DirectoryId, PartitionId, TopicId};
pub use number::{BrokerEpoch, LeaderEpoch, NodeId, Offset, ProducerId, Timestamp};
pub use seldom::Seldom;
pub use time::{InvalidTime, format_time, parse_duration, parse_time};
pub use transaction::{Producer, TxnProtocol, Verdict};
pub use words::counted;
