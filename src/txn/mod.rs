//! The transaction coordinator, for both of Kafka's protocols.
//!
//! A [`Coordinator`] serves one partition of `__transaction_state`. It has no I/O or clock of its own. Its driver
//! feeds the partition's records to a [`Loader`], and then follows every call with these steps:
//!
//! 1. Append [`Coordinator::poll_records`] to the partition.
//! 2. Hold the call's result, and all of [`Coordinator::poll_ending`], until every batch so far is committed. That
//!    goes for reads too, because the state runs ahead of the log.
//! 3. Write each ending's markers, for as long as that takes, and then call [`Coordinator::handle_marked`].
//! 4. Arrange to call [`Coordinator::handle_timeout`] at [`Coordinator::next_deadline`].

mod coordinator;
mod describe;
mod record;
mod requests;
mod state;
#[cfg(any(test, fuzzing))]
mod tests;

use std::time::Duration;

pub use coordinator::{Coordinator, Ending, Loader};
pub use describe::Filter;
pub use requests::{Answer, Denial, check_id};
pub use state::Partitions;
#[cfg(any(test, fuzzing))]
pub(crate) use tests::fuzz;

use crate::config::{self, BrokerConfig};

/// Where a field names a setting of Kafka, it has Kafka's meaning.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    /// `transaction.max.timeout.ms`
    pub max_timeout: Duration,
    /// `transactional.id.expiration.ms`
    pub id_expiration: Duration,
    /// Transactional ids in one coordinator. Past it: `POLICY_VIOLATION`.
    pub max_ids: usize,
    /// Partitions in one transaction. Past it: `POLICY_VIOLATION`.
    pub max_partitions: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self::of(config::Settings::default().broker())
    }
}

impl Settings {
    pub fn of(BrokerConfig { transactions, .. }: &BrokerConfig) -> Self {
        Self {
            max_timeout: transactions.max_timeout,
            id_expiration: transactions.id_expiration,
            max_ids: transactions.max_ids,
            max_partitions: 100_000,
        }
    }
}
