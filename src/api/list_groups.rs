use std::sync::Arc;

use kafka_protocol::messages::{ListGroupsRequest, ListGroupsResponse};

use super::Call;
use crate::group::Coordinator;

pub async fn handle(call: &Call, request: ListGroupsRequest) -> ListGroupsResponse {
    let request = Arc::new(request);
    match call.shard.ask_coordinators(move |it: &mut Coordinator, _| it.list_groups(&request)).await {
        Ok(groups) => ListGroupsResponse::default().with_groups(groups),
        Err(code) => ListGroupsResponse::default().with_error_code(code.code()),
    }
}
