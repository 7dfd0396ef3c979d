use std::sync::Arc;

use kafka_protocol::messages::{ListTransactionsRequest, ListTransactionsResponse};

use super::Call;
use crate::txn::{Coordinator, Filter};
use crate::types::ErrorCode;

pub async fn handle(call: &Call, request: ListTransactionsRequest) -> ListTransactionsResponse {
    list(call, &request)
        .await
        .unwrap_or_else(|code| ListTransactionsResponse::default().with_error_code(code.code()))
}

async fn list(call: &Call, request: &ListTransactionsRequest) -> Result<ListTransactionsResponse, ErrorCode> {
    let filter = Arc::new(Filter::new(request)?);
    let response = ListTransactionsResponse::default().with_unknown_state_filters(filter.unknown_states());
    let listed =
        call.shard.ask_coordinators(move |it: &mut Coordinator, cx| it.list(cx.now, &filter)).await?;
    Ok(response.with_transaction_states(listed))
}
