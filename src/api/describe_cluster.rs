use kafka_protocol::messages::describe_cluster_response::DescribeClusterBroker;
use kafka_protocol::messages::{DescribeClusterRequest, DescribeClusterResponse};

use super::Call;
use super::endpoints::NodeEndpoint;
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
    let wanted = view.image.brokers().filter(|broker| request.include_fenced_brokers || !broker.is_fenced());
    let brokers = wanted.filter_map(|broker| {
        let NodeEndpoint { id, host, port, rack } = call.endpoint(&view, broker)?;
        let described = DescribeClusterBroker::default().with_broker_id(id).with_host(host).with_port(port);
        Some(described.with_rack(rack).with_is_fenced(broker.is_fenced()))
    });
    response
        .with_cluster_id(view.image.cluster_id().to_string().into())
        .with_controller_id(call.controller_id(&view))
        .with_brokers(brokers.collect())
        .with_cluster_authorized_operations(operations(
            request.include_cluster_authorized_operations,
            CLUSTER_OPERATIONS,
        ))
}
