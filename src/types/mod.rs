//! The words that every layer shares: ids, offsets, epochs, times and errors.

mod error;
mod id;
mod number;
mod transaction;

pub use error::{ErrorCode, Failure, Refusal};
pub use id::{ClusterId, DirectoryId, PartitionId, TopicId};
pub use number::{BrokerEpoch, LeaderEpoch, NodeId, Offset, ProducerId, Timestamp};
pub use transaction::{Producer, TxnProtocol, Verdict};
