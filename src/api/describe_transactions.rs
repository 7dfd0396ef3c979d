use kafka_protocol::messages::describe_transactions_response::TransactionState;
use kafka_protocol::messages::{DescribeTransactionsRequest, DescribeTransactionsResponse, TransactionalId};

use super::Call;
use super::reply::distinct;

pub async fn handle(call: &Call, request: DescribeTransactionsRequest) -> DescribeTransactionsResponse {
    let mut response = DescribeTransactionsResponse::default();
    // A transaction may have many partitions, so none is described twice.
    for id in distinct(request.transactional_ids, Clone::clone) {
        response.transaction_states.push(describe(call, id).await);
    }
    response
}

async fn describe(call: &Call, id: TransactionalId) -> TransactionState {
    let described = call.ask_transaction(&id, 0, |coordinator, _, id| Ok(coordinator.describe(id)?)).await;
    described
        .unwrap_or_else(|code| TransactionState::default().with_error_code(code.code()))
        .with_transactional_id(id)
}
