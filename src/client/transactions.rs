//! Looking at transactions: those that coordinators know, and those that are open in partitions.

use std::collections::BTreeMap;

use kafka_protocol::messages::describe_producers_request::TopicRequest;
use kafka_protocol::messages::describe_transactions_response::TransactionState;
use kafka_protocol::messages::{
    DescribeProducersRequest, DescribeTransactionsRequest, ListTransactionsRequest, TransactionalId,
};
use serde::Serialize;

use super::admin::only;
use super::metadata::topic_name;
use super::{Client, Connection, Coordinated, Error, Position, Result, Topic};
use crate::types::{ErrorCode, NodeId, Offset, ProducerId, Timestamp};

const OPEN_STATES: [&str; 3] = ["Ongoing", "PrepareCommit", "PrepareAbort"];

/// How many transactions one request describes.
const DESCRIBED_AT_ONCE: usize = 1000;

/// A transactional id, and its latest transaction.
#[derive(Clone, Debug, Serialize)]
pub struct Transaction {
    pub id: String,
    pub state: String,
    pub producer_id: ProducerId,
    pub producer_epoch: i16,
    /// Only while it is open.
    pub started: Option<Timestamp>,
    pub timeout_ms: i32,
    pub coordinator: NodeId,
    pub partitions: BTreeMap<String, Vec<i32>>,
}

/// A transaction that has records in a partition, and no marker there yet.
#[derive(Clone, Debug, Serialize)]
pub struct OpenInPartition {
    pub topic: String,
    pub partition: i32,
    pub producer_id: ProducerId,
    pub first_offset: Offset,
    pub end: Offset,
    /// It is the partition's oldest, so readers of committed records stop at its first offset.
    pub holds_back: bool,
}

impl Transaction {
    fn new(described: TransactionState, coordinator: NodeId) -> Result<Self> {
        let (id, state) = (described.transactional_id.to_string(), described.transaction_state.to_string());
        Error::check(described.error_code, None, || format!("transactional id {id:?}"))?;
        Ok(Self {
            id,
            started: OPEN_STATES.contains(&&*state).then_some(Timestamp(described.transaction_start_time_ms)),
            state,
            producer_id: ProducerId(described.producer_id.0),
            producer_epoch: described.producer_epoch,
            timeout_ms: described.transaction_timeout_ms,
            coordinator,
            partitions: described
                .topics
                .into_iter()
                .map(|it| (it.topic.to_string(), it.partitions))
                .collect(),
        })
    }

    pub fn includes(&self, open: &OpenInPartition) -> bool {
        self.producer_id == open.producer_id
            && self.partitions.get(&open.topic).is_some_and(|indexes| indexes.contains(&open.partition))
    }
}

impl Client {
    /// The open transactions by id, or with `all` every id. Each broker knows only its own, so all must answer.
    pub async fn transactions(&self, all: bool) -> Result<Vec<Transaction>> {
        let mut found = self.on_every_broker(|node| self.transactions_on(node, all)).await?;
        found.retain(|it| all || it.started.is_some());
        found.sort_by(|one, other| one.id.cmp(&other.id));
        // One that is moving may be listed twice.
        found.dedup_by(|one, other| one.id == other.id);
        Ok(found)
    }

    async fn transactions_on(&self, node: NodeId, all: bool) -> Result<Vec<Transaction>> {
        let (broker, states) = (self.broker(node).await?, OPEN_STATES.into_iter().filter(|_| !all));
        let request = ListTransactionsRequest::default().with_state_filters(states.map(Into::into).collect());
        let reply = broker.send(&request).await?;
        Error::check(reply.error_code, None, || format!("the transactions of broker {node}"))?;
        let mut found = Vec::new();
        for listed in reply.transaction_states.chunks(DESCRIBED_AT_ONCE) {
            let ids = listed.iter().map(|it| it.transactional_id.clone()).collect();
            let reply =
                broker.send(&DescribeTransactionsRequest::default().with_transactional_ids(ids)).await?;
            // An id may have expired since it was listed.
            let known = |it: &TransactionState| it.error_code != ErrorCode::TransactionalIdNotFound.code();
            for described in reply.transaction_states.into_iter().filter(known) {
                found.push(Transaction::new(described, node)?);
            }
        }
        Ok(found)
    }

    pub async fn transaction(&self, id: &str) -> Result<Transaction> {
        let request =
            DescribeTransactionsRequest::default().with_transactional_ids(vec![transactional_id(id)]);
        self.retrying(|| async {
            let node = self.find_coordinator_of(Coordinated::Transaction, id).await?;
            let broker = self.broker(node).await?;
            Transaction::new(only(broker.send(&request).await?.transaction_states, broker.peer())?, node)
        })
        .await
    }

    /// The transactions that are open in these partitions, by partition and then by age.
    pub async fn open_in_partitions(&self, topic: &Topic, indexes: &[i32]) -> Result<Vec<OpenInPartition>> {
        let ask = |leader: Connection, share: Vec<i32>| async move {
            let asked =
                TopicRequest::default().with_name(topic_name(&topic.name)).with_partition_indexes(share);
            let reply = leader.send(&DescribeProducersRequest::default().with_topics(vec![asked])).await?;
            let outcomes = reply.topics.into_iter().flat_map(|topic| topic.partitions).map(|answer| {
                let index = answer.partition_index;
                let checked =
                    Error::check(answer.error_code, answer.error_message.as_ref(), || topic.subject(index));
                (index, checked.map(|()| answer.active_producers))
            });
            Ok(outcomes.collect())
        };
        let mut producers = self.on_leaders(topic, indexes, ask).await?;
        producers.values_mut().for_each(|all| all.retain(|it| it.current_txn_start_offset >= 0));
        producers.retain(|_, open| !open.is_empty());
        let ends = self.offsets(topic, &Vec::from_iter(producers.keys().copied()), Position::End).await?;
        let mut found = Vec::new();
        for ((partition, mut open), end) in producers.into_iter().zip(ends.into_values()) {
            open.sort_by_key(|it| it.current_txn_start_offset);
            found.extend(open.iter().enumerate().map(|(age_rank, it)| OpenInPartition {
                topic: topic.name.clone(),
                partition,
                producer_id: ProducerId(it.producer_id.0),
                first_offset: Offset(it.current_txn_start_offset),
                end,
                holds_back: age_rank == 0,
            }));
        }
        Ok(found)
    }
}

pub fn transactional_id(id: &str) -> TransactionalId {
    TransactionalId(id.to_owned().into())
}
