use kafka_protocol::messages::create_acls_request::AclCreation;
use kafka_protocol::messages::create_acls_response::AclCreationResult;
use kafka_protocol::messages::{CreateAclsRequest, CreateAclsResponse};

use super::reply::error_of;
use super::{Call, access};
use crate::controller::AccessRequest;
use crate::security::AclFields;

pub async fn handle(call: &Call, request: CreateAclsRequest) -> CreateAclsResponse {
    let parse = |asked: AclCreation| {
        access::require_acls(call)?;
        let fields = AclFields {
            kind: asked.resource_type,
            name: asked.resource_name,
            pattern: asked.resource_pattern_type,
            principal: asked.principal,
            host: asked.host,
            operation: asked.operation,
            permission: asked.permission_type,
        };
        fields.parse().map(AccessRequest::AddAcl)
    };
    let outcomes = access::change(call, request.creations.into_iter().map(parse).collect(), false).await;
    let results = outcomes.iter().map(error_of);
    let results = results.map(|(code, message)| {
        AclCreationResult::default().with_error_code(code).with_error_message(message)
    });
    CreateAclsResponse::default().with_results(results.collect())
}
