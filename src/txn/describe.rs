//! ListTransactions and DescribeTransactions.

use foldhash::HashSet;
use kafka_protocol::messages::ListTransactionsRequest;
use kafka_protocol::messages::describe_transactions_response::{TopicData, TransactionState as Described};
use kafka_protocol::messages::list_transactions_response::TransactionState as Listed;
use regex::bytes::Regex;

use super::state::{PHASES, Transaction};
use super::{Coordinator, check_id};
use crate::coordination::{Name, Now, compile_pattern};
use crate::types::ErrorCode;

const MAX_PATTERN_BYTES: usize = 32 << 10;

/// Kafka knows these states too, but no transaction is ever seen in them.
const PASSING_STATES: [&str; 2] = ["Dead", "PrepareEpochFence"];

/// Which transactions a ListTransactions asks for. An empty part lets all through.
pub struct Filter {
    states: HashSet<Name>,
    producers: HashSet<i64>,
    older_than_ms: i64,
    pattern: Option<Regex>,
}

impl Filter {
    pub fn new(request: &ListTransactionsRequest) -> Result<Self, ErrorCode> {
        let compile = |text: &str| (text.len() <= MAX_PATTERN_BYTES).then(|| compile_pattern(text).ok())?;
        let pattern = request.transactional_id_pattern.as_deref().filter(|text| !text.is_empty());
        Ok(Self {
            states: request.state_filters.iter().cloned().collect(),
            producers: request.producer_id_filters.iter().map(|id| id.0).collect(),
            older_than_ms: request.duration_filter,
            pattern: pattern
                .map(|text| compile(text).ok_or(ErrorCode::InvalidRegularExpression))
                .transpose()?,
        })
    }

    pub fn unknown_states(&self) -> Vec<Name> {
        let known = || PHASES.iter().map(|(_, name)| name).chain(&PASSING_STATES);
        let mut unknown: Vec<_> = self
            .states
            .iter()
            .filter(|state| !known().any(|name| *name == state.as_str()))
            .cloned()
            .collect();
        unknown.sort_unstable();
        unknown
    }

    fn admits(&self, now: Now, id: &str, it: &Transaction) -> bool {
        (self.states.is_empty() || self.states.contains(it.phase.name().as_bytes()))
            && (self.producers.is_empty() || self.producers.contains(&it.producer.id.0))
            && (self.older_than_ms < 0 || now.wall.0.saturating_sub(it.started.0) > self.older_than_ms)
            && self.pattern.as_ref().is_none_or(|pattern| pattern.is_match(id.as_bytes()))
    }
}

impl Coordinator {
    pub fn list(&self, now: Now, filter: &Filter) -> Vec<Listed> {
        let admitted = self.entries.iter().filter(|(id, entry)| filter.admits(now, id, &entry.transaction));
        let listed = admitted.map(|(id, entry)| {
            Listed::default()
                .with_transactional_id(id.clone().into())
                .with_producer_id(entry.transaction.producer.id.0.into())
                .with_transaction_state(entry.transaction.phase.name().into())
        });
        listed.collect()
    }

    pub fn describe(&self, id: &str) -> Result<Described, ErrorCode> {
        check_id(id)?;
        let it = &self.entries.get(id.as_bytes()).ok_or(ErrorCode::TransactionalIdNotFound)?.transaction;
        let topics = it.partitions.topics().map(|(topic, indexes)| {
            TopicData::default()
                .with_topic(topic.clone().into())
                .with_partitions(indexes.iter().copied().collect())
        });
        Ok(Described::default()
            .with_transaction_state(it.phase.name().into())
            .with_transaction_timeout_ms(it.timeout_ms)
            .with_transaction_start_time_ms(it.started.0)
            .with_producer_id(it.producer.id.0.into())
            .with_producer_epoch(it.producer.epoch)
            .with_topics(topics.collect()))
    }
}
