use kafka_protocol::messages::alter_configs_request::{AlterConfigsResource, AlterableConfig};
use kafka_protocol::messages::alter_configs_response::AlterConfigsResourceResponse;
use kafka_protocol::messages::{AlterConfigsRequest, AlterConfigsResponse};

use super::reply::error_of;
use super::{Call, config_resource};
use crate::controller::{Alteration, Edit, Operation};
use crate::types::Refusal;

pub async fn handle(call: &Call, request: AlterConfigsRequest) -> AlterConfigsResponse {
    let asked = request.resources.iter().map(alteration).collect();
    let outcomes = config_resource::alter(call, asked, request.validate_only).await;
    let responses = request.resources.into_iter().zip(outcomes).map(|(resource, outcome)| {
        let (code, message) = error_of(&outcome);
        AlterConfigsResourceResponse::default()
            .with_resource_type(resource.resource_type)
            .with_resource_name(resource.resource_name)
            .with_error_code(code)
            .with_error_message(message)
    });
    AlterConfigsResponse::default().with_responses(responses.collect())
}

fn alteration(asked: &AlterConfigsResource) -> Result<Alteration, Refusal> {
    let edit = |config: &AlterableConfig| Edit {
        name: config.name.to_string(),
        operation: Operation::Set,
        value: config.value.as_deref().map(Into::into),
    };
    let resource = config_resource::parse(asked.resource_type, &asked.resource_name)?;
    Ok(Alteration { resource, replace: true, edits: asked.configs.iter().map(edit).collect() })
}
