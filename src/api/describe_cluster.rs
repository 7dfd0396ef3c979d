use kafka_protocol::messages::describe_cluster_response::DescribeClusterBroker;
use kafka_protocol::messages::{BrokerId, DescribeClusterRequest, DescribeClusterResponse};

use super::Call;
use super::reply::{CLUSTER_OPERATIONS, operations, text};
use crate::types::ErrorCode;

const BROKERS: i8 = 1;
const CONTROLLERS: i8 = 2;

pub async fn handle(call: &Call, request: DescribeClusterRequest) -> DescribeClusterResponse {
    let response = DescribeClusterResponse::default();
    if request.endpoint_type != BROKERS {
        let known = request.endpoint_type == CONTROLLERS;
        let code = if known { ErrorCode::MismatchedEndpointType } else { ErrorCode::UnsupportedEndpointType };
        return response
            .with_error_code(code.code())
            .with_error_message(Some(text("this is a broker's endpoint")));
    }
    let view = call.shard.view();
    let config = view.settings.broker();
    let broker = DescribeClusterBroker::default()
        .with_broker_id(BrokerId(config.node_id.0))
        .with_host(text(&call.advertised.host))
        .with_port(call.advertised.port.into())
        .with_rack(config.rack.as_deref().map(text));
    response
        .with_cluster_id(view.image.cluster_id().to_string().into())
        .with_controller_id(broker.broker_id)
        .with_brokers(vec![broker])
        .with_cluster_authorized_operations(operations(
            request.include_cluster_authorized_operations,
            CLUSTER_OPERATIONS,
        ))
}
