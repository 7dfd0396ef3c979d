use kafka_protocol::messages::find_coordinator_response::Coordinator;
use kafka_protocol::messages::{BrokerId, FindCoordinatorRequest, FindCoordinatorResponse};
use kafka_protocol::protocol::StrBytes;

use super::Call;
use super::endpoints::NodeEndpoint;
use super::reply::error_of;
use crate::txn;
use crate::types::{ErrorCode, PartitionId, Refusal};

const BATCHED_SINCE: i16 = 4;
const GROUP: i8 = 0;
const TRANSACTION: i8 = 1;

pub async fn handle(call: &Call, request: FindCoordinatorRequest) -> FindCoordinatorResponse {
    let response = FindCoordinatorResponse::default();
    if call.version() < BATCHED_SINCE {
        let found = find(call, request.key_type, request.key).await;
        let response = response.with_error_code(found.error_code).with_error_message(found.error_message);
        return response.with_node_id(found.node_id).with_host(found.host).with_port(found.port);
    }
    let mut coordinators = Vec::new();
    for key in request.coordinator_keys {
        coordinators.push(find(call, request.key_type, key).await);
    }
    response.with_coordinators(coordinators)
}

async fn find(call: &Call, kind: i8, key: StrBytes) -> Coordinator {
    let outcome = match kind {
        GROUP => call.shard.home_of(&key).await.map_err(Refusal::from),
        TRANSACTION => call.shard.home::<txn::Coordinator>(&key).await.map_err(Refusal::from),
        _ => Err(Refusal::new(ErrorCode::InvalidRequest, "only groups and transactions have a coordinator")),
    };
    let outcome = outcome.and_then(|home| leader_of(call, home));
    let (code, message) = error_of(&outcome);
    let coordinator = Coordinator::default().with_key(key).with_error_code(code).with_error_message(message);
    match outcome {
        Ok(NodeEndpoint { id, host, port, .. }) => {
            coordinator.with_node_id(id).with_host(host).with_port(port)
        }
        Err(_) => coordinator.with_node_id(BrokerId(-1)).with_port(-1),
    }
}

fn leader_of(call: &Call, home: PartitionId) -> Result<NodeEndpoint, Refusal> {
    let view = call.shard.view();
    let leader = view.image.partition(home).map(|partition| partition.leader);
    let leader = leader.filter(|_| call.cut_off(&view).is_none());
    call.endpoints(&view, leader).next().ok_or(ErrorCode::CoordinatorNotAvailable.into())
}
