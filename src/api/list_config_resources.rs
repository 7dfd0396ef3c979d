use kafka_protocol::messages::list_config_resources_response::ConfigResource;
use kafka_protocol::messages::{ListConfigResourcesRequest, ListConfigResourcesResponse};

use super::Call;
use super::config_resource::{BROKER, TOPIC};
use super::reply::text;
use crate::types::ErrorCode;

/// Broker loggers, client metrics and groups. Kafka has settings for them, and here there are none to list.
const KINDS_WITHOUT_SETTINGS: [i8; 3] = [8, 16, 32];

pub async fn handle(call: &Call, request: ListConfigResourcesRequest) -> ListConfigResourcesResponse {
    let (response, kinds) = (ListConfigResourcesResponse::default(), request.resource_types);
    if kinds.iter().any(|kind| ![TOPIC, BROKER].contains(kind) && !KINDS_WITHOUT_SETTINGS.contains(kind)) {
        return response.with_error_code(ErrorCode::UnsupportedVersion.code());
    }
    // Version 0 lists only client metrics.
    let wanted = |kind| call.version() > 0 && (kinds.is_empty() || kinds.contains(&kind));
    let resource =
        |kind, name: &str| ConfigResource::default().with_resource_type(kind).with_resource_name(text(name));
    let image = &call.shard.view().image;
    let brokers =
        image.brokers().filter(|_| wanted(BROKER)).map(|broker| resource(BROKER, &broker.id.to_string()));
    let topics = image.topics().filter(|_| wanted(TOPIC)).map(|topic| resource(TOPIC, &topic.name));
    response.with_config_resources(brokers.chain(topics).collect())
}
