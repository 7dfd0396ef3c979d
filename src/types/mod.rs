//! The words that every layer shares: ids, offsets, epochs, times and errors.

mod error;
mod id;
mod number;

pub use error::{ErrorCode, Failure, Refusal};
pub use id::{ClusterId, DirectoryId, PartitionId, TopicId};
pub use number::{BrokerEpoch, LeaderEpoch, NodeId, Offset, ProducerId, Timestamp};
