//! Clients send versions up to 3. The later ones are how Kafka's nodes check and add partitions for each other, and
//! are served in the same way.

use kafka_protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTransaction as Asked;
use kafka_protocol::messages::add_partitions_to_txn_response::{
    AddPartitionsToTxnPartitionResult, AddPartitionsToTxnResult, AddPartitionsToTxnTopicResult,
};
use kafka_protocol::messages::{AddPartitionsToTxnRequest, AddPartitionsToTxnResponse, TopicName};

use super::Call;
use super::reply::code_of;
use crate::types::{ErrorCode, Producer, TxnProtocol};

const FENCED_SINCE: i16 = 2;
const BATCHED_SINCE: i16 = 4;

pub async fn handle(call: &Call, request: AddPartitionsToTxnRequest) -> AddPartitionsToTxnResponse {
    let mut response = AddPartitionsToTxnResponse::default();
    if call.version() < BATCHED_SINCE {
        let asked = Asked::default()
            .with_transactional_id(request.v3_and_below_transactional_id)
            .with_producer_id(request.v3_and_below_producer_id)
            .with_producer_epoch(request.v3_and_below_producer_epoch)
            .with_topics(request.v3_and_below_topics);
        return response.with_results_by_topic_v3_and_below(answer(call, asked).await);
    }
    for asked in request.transactions {
        let result =
            AddPartitionsToTxnResult::default().with_transactional_id(asked.transactional_id.clone());
        response.results_by_transaction.push(result.with_topic_results(answer(call, asked).await));
    }
    response
}

async fn answer(call: &Call, asked: Asked) -> Vec<AddPartitionsToTxnTopicResult> {
    let mentioned =
        asked.topics.iter().flat_map(|it| it.partitions.iter().map(|index| (it.name.clone(), *index)));
    let partitions: Vec<_> = mentioned.collect();
    let mut outcomes = outcomes(call, &asked, partitions.clone()).await.into_iter();
    let topics = partitions.chunk_by(|one, next| one.0 == next.0).map(|of_topic| {
        let results = of_topic.iter().zip(&mut outcomes).map(|((_, index), outcome)| {
            AddPartitionsToTxnPartitionResult::default()
                .with_partition_index(*index)
                .with_partition_error_code(code_of(&outcome))
        });
        AddPartitionsToTxnTopicResult::default()
            .with_name(of_topic[0].0.clone())
            .with_results_by_partition(results.collect())
    });
    topics.collect()
}

/// Either all partitions are added or none.
async fn outcomes(
    call: &Call,
    asked: &Asked,
    partitions: Vec<(TopicName, i32)>,
) -> Vec<Result<(), ErrorCode>> {
    let (view, count) = (call.shard.view(), partitions.len());
    let found: Vec<_> = partitions.iter().map(|(topic, index)| view.partition_named(topic, *index)).collect();
    if found.iter().any(Result::is_err) {
        return found.into_iter().map(|found| found.and(Err(ErrorCode::OperationNotAttempted))).collect();
    }
    let (producer, verify_only) = (Producer::new(asked.producer_id, asked.producer_epoch), asked.verify_only);
    let protocol = TxnProtocol::of(call.version(), BATCHED_SINCE);
    let included =
        call.ask_transaction(&asked.transactional_id, FENCED_SINCE, move |coordinator, now, id| {
            let named: Vec<_> = partitions.iter().map(|(topic, index)| (topic.as_str(), *index)).collect();
            match verify_only {
                true => coordinator.verify(id, producer, &named),
                false => coordinator.add(now, id, producer, protocol, &named).map(|()| vec![true; count]),
            }
        });
    match included.await {
        Ok(included) => {
            included.into_iter().map(|is| is.then_some(()).ok_or(ErrorCode::TransactionAbortable)).collect()
        }
        Err(code) => vec![Err(code); count],
    }
}
