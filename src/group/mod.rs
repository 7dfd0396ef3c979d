//! The group coordinator: membership under both of Kafka's group protocols, and committed offsets.
//!
//! A [`Coordinator`] serves one partition of `__consumer_offsets`. It has no I/O, clock or randomness of its own.
//! Durable state changes only by applying a record, so serving, restart and failover share one path.
//!
//! Its driver feeds the partition's records to a [`Loader`], and then follows every call with these steps:
//!
//! 1. Append [`Coordinator::poll_records`] to the partition.
//! 2. Hold the call's result, and all of [`Coordinator::poll_reply`], until every batch so far is durable. That
//!    goes for reads too, because the state runs ahead of the log.
//! 3. Arrange to call [`Coordinator::handle_timeout`] at [`Coordinator::next_deadline`].
//!
//! If a write fails, the driver answers what it holds from [`refuse`], drops the coordinator and loads it again.

mod classic;
mod consumer;
mod context;
mod coordinator;
mod describe;
mod loader;
mod migration;
mod offsets;
mod progress;
mod protocols;
mod records;
pub mod refuse;
mod settings;
mod state;
#[cfg(any(test, fuzzing))]
mod tests;

pub use self::protocols::{CONSUMER, parse_assignment, parse_subscription};
pub use context::{Caller, Context, Reply, Token, Topic, Topics};
pub use coordinator::Coordinator;
pub use loader::Loader;
pub use offsets::{
    CopiedCommit, GroupUse, from_txn_offset_commit, into_txn_offset_commit, merge_offset_fetch,
    split_offset_fetch,
};
pub use progress::Progress;
pub use settings::{Assignor, Settings};
#[cfg(any(test, fuzzing))]
pub(crate) use tests::fuzz;
