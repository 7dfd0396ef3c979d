use std::sync::Arc;

use futures_util::future::try_join_all;
use kafka_protocol::messages::{ListGroupsRequest, ListGroupsResponse};

use super::Call;

pub async fn handle(call: &Call, request: ListGroupsRequest) -> ListGroupsResponse {
    let request = Arc::new(request);
    let list = async |home| {
        let asked = call.shard.ask_coordinator(
            Ok(home),
            request.clone(),
            |coordinator, _, request| Ok(coordinator.list_groups(request)),
            |_, code| Err(code),
        );
        asked.await.await
    };
    match try_join_all(call.shard.homes().into_iter().map(list)).await {
        Ok(groups) => ListGroupsResponse::default().with_groups(groups.concat()),
        Err(code) => ListGroupsResponse::default().with_error_code(code.code()),
    }
}
