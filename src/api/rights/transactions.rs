//! Requests about producers and their transactions.

use kafka_protocol::messages::*;

use super::{Pass, Screened, Screening, sift};
use crate::metadata::{Operation, ResourceType};
use crate::security::CLUSTER_NAME;
use crate::types::ErrorCode;

/// From this version on, AddPartitionsToTxn is what Kafka's brokers send each other.
const FROM_BROKERS_SINCE: i16 = 4;
const COMMIT_IDS_SINCE: i16 = 6;

impl Screened for InitProducerIdRequest {
    fn screen(&mut self, pass: &Pass) -> Screening<InitProducerIdResponse> {
        let writes =
            pass.rights.as_ref().is_some_and(|it| it.allow_on_some(Operation::Write, ResourceType::Topic));
        let verdict = match &self.transactional_id {
            Some(id) => pass.transaction(id),
            None if writes => Ok(()),
            None => pass.require(Some(Operation::IdempotentWrite), ResourceType::Cluster, CLUSTER_NAME),
        };
        Screening::whole(verdict, |code| {
            InitProducerIdResponse::default().with_error_code(code.code()).with_producer_epoch(-1)
        })
    }
}

impl Screened for AddPartitionsToTxnRequest {
    fn screen(&mut self, pass: &Pass) -> Screening<AddPartitionsToTxnResponse> {
        use add_partitions_to_txn_response::{
            AddPartitionsToTxnPartitionResult as Partition, AddPartitionsToTxnTopicResult as Topic,
        };
        let response = AddPartitionsToTxnResponse::default();
        if pass.call.version() >= FROM_BROKERS_SINCE {
            let verdict = pass.require(Some(Operation::ClusterAction), ResourceType::Cluster, CLUSTER_NAME);
            return Screening::whole(verdict, |code| response.with_error_code(code.code()));
        }
        let (topics, transaction) =
            (&self.v3_and_below_topics, pass.transaction(&self.v3_and_below_transactional_id));
        let verdicts: Vec<_> =
            topics.iter().map(|topic| transaction.and_then(|()| pass.topic(&topic.name))).collect();
        // Partitions are added all together or not at all.
        Screening::whole(verdicts.iter().fold(transaction, |all, &one| all.and(one)), |_| {
            let topics = topics.iter().zip(&verdicts).map(|(topic, verdict)| {
                let code = verdict.err().unwrap_or(ErrorCode::OperationNotAttempted).code();
                let refused =
                    |&index| Partition::default().with_partition_index(index).with_partition_error_code(code);
                Topic::default()
                    .with_name(topic.name.clone())
                    .with_results_by_partition(topic.partitions.iter().map(refused).collect())
            });
            response.with_results_by_topic_v3_and_below(topics.collect())
        })
    }
}

impl Screened for AddOffsetsToTxnRequest {
    fn screen(&mut self, pass: &Pass) -> Screening<AddOffsetsToTxnResponse> {
        let verdict = pass.transaction(&self.transactional_id).and_then(|()| pass.group(&self.group_id));
        Screening::whole(verdict, |code| AddOffsetsToTxnResponse::default().with_error_code(code.code()))
    }
}

impl Screened for EndTxnRequest {
    fn screen(&mut self, pass: &Pass) -> Screening<EndTxnResponse> {
        let verdict = pass.transaction(&self.transactional_id);
        Screening::whole(verdict, |code| EndTxnResponse::default().with_error_code(code.code()))
    }
}

impl Screened for TxnOffsetCommitRequest {
    fn screen(&mut self, pass: &Pass) -> Screening<TxnOffsetCommitResponse> {
        use txn_offset_commit_request::TxnOffsetCommitRequestTopic as Asked;
        use txn_offset_commit_response::{
            TxnOffsetCommitResponsePartition as Partition, TxnOffsetCommitResponseTopic as Topic,
        };
        let whole = pass.transaction(&self.transactional_id).and_then(|()| pass.group(&self.group_id));
        let check =
            |it: &Asked| whole.and_then(|()| pass.topic_or_id(&it.name, it.topic_id, COMMIT_IDS_SINCE));
        let refusals = sift(&mut self.topics, check, |topic, code| {
            let refused = Partition::default().with_error_code(code);
            let partitions =
                topic.partitions.iter().map(|it| refused.clone().with_partition_index(it.partition_index));
            Topic::default()
                .with_name(topic.name.clone())
                .with_topic_id(topic.topic_id)
                .with_partitions(partitions.collect())
        });
        if whole.is_err() || (self.topics.is_empty() && !refusals.is_empty()) {
            return Screening::Refused(TxnOffsetCommitResponse::default().with_topics(refusals));
        }
        Screening::adding(refusals, |response| &mut response.topics)
    }
}

impl Screened for DescribeTransactionsRequest {
    fn screen(&mut self, pass: &Pass) -> Screening<DescribeTransactionsResponse> {
        use describe_transactions_response::TransactionState;
        let refusals = sift(
            &mut self.transactional_ids,
            |id| pass.transaction(id),
            |id, code| TransactionState::default().with_transactional_id(id.clone()).with_error_code(code),
        );
        Screening::amended(|pass, response: &mut DescribeTransactionsResponse| {
            for state in &mut response.transaction_states {
                state.topics.retain(|topic| pass.sees_topic(&topic.topic));
            }
            response.transaction_states.extend(refusals);
        })
    }
}

impl Screened for ListTransactionsRequest {
    fn screen(&mut self, _: &Pass) -> Screening<ListTransactionsResponse> {
        Screening::amended(|pass, response: &mut ListTransactionsResponse| {
            response
                .transaction_states
                .retain(|it| pass.has(ResourceType::TransactionalId, &it.transactional_id));
        })
    }
}
