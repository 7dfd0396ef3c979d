use kafka_protocol::messages::incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};
use kafka_protocol::messages::incremental_alter_configs_response::AlterConfigsResourceResponse;
use kafka_protocol::messages::{IncrementalAlterConfigsRequest, IncrementalAlterConfigsResponse};

use super::reply::error_of;
use super::{Call, config_resource, mirrors};
use crate::client::MIRROR_RESOURCE;
use crate::controller::{Alteration, Edit, Operation};
use crate::types::{ErrorCode, Refusal};

pub async fn handle(call: &Call, request: IncrementalAlterConfigsRequest) -> IncrementalAlterConfigsResponse {
    let outcomes = match &request.resources[..] {
        [resource] if resource.resource_type == MIRROR_RESOURCE => {
            vec![mirrors::order(call, resource, request.validate_only).await]
        }
        resources => {
            config_resource::alter(call, resources.iter().map(alteration).collect(), request.validate_only)
                .await
        }
    };
    let responses = request.resources.into_iter().zip(outcomes).map(|(resource, outcome)| {
        let (code, message) = error_of(&outcome);
        AlterConfigsResourceResponse::default()
            .with_resource_type(resource.resource_type)
            .with_resource_name(resource.resource_name)
            .with_error_code(code)
            .with_error_message(message)
    });
    IncrementalAlterConfigsResponse::default().with_responses(responses.collect())
}

fn alteration(asked: &AlterConfigsResource) -> Result<Alteration, Refusal> {
    let resource = config_resource::parse(asked.resource_type, &asked.resource_name)?;
    Ok(Alteration {
        resource,
        replace: false,
        edits: asked.configs.iter().map(edit).collect::<Result<_, _>>()?,
    })
}

fn edit(config: &AlterableConfig) -> Result<Edit, Refusal> {
    let operation = match config.config_operation {
        0 => Operation::Set,
        1 => Operation::Delete,
        2 => Operation::Append,
        3 => Operation::Subtract,
        other => {
            return Err(Refusal::new(ErrorCode::InvalidRequest, format!("operation {other} is unknown")));
        }
    };
    Ok(Edit { name: config.name.to_string(), operation, value: config.value.as_deref().map(Into::into) })
}
