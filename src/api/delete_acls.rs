use kafka_protocol::messages::delete_acls_request::DeleteAclsFilter;
use kafka_protocol::messages::delete_acls_response::{DeleteAclsFilterResult, DeleteAclsMatchingAcl};
use kafka_protocol::messages::{DeleteAclsRequest, DeleteAclsResponse};

use super::reply::error_of;
use super::{Call, access};
use crate::controller::AccessRequest;
use crate::metadata::Acl;
use crate::security::AclFields;

pub async fn handle(call: &Call, request: DeleteAclsRequest) -> DeleteAclsResponse {
    let parse = |asked: DeleteAclsFilter| {
        access::require_acls(call)?;
        let fields = AclFields {
            kind: asked.resource_type_filter,
            name: asked.resource_name_filter,
            pattern: asked.pattern_type_filter,
            principal: asked.principal_filter,
            host: asked.host_filter,
            operation: asked.operation,
            permission: asked.permission_type,
        };
        fields.parse().map(AccessRequest::DeleteAcls)
    };
    let outcomes = access::change(call, request.filters.into_iter().map(parse).collect(), false).await;
    let results = outcomes.iter().map(|outcome| {
        let (code, message) = error_of(outcome);
        DeleteAclsFilterResult::default()
            .with_error_code(code)
            .with_error_message(message)
            .with_matching_acls(outcome.iter().flatten().map(deleted).collect())
    });
    DeleteAclsResponse::default().with_filter_results(results.collect())
}

fn deleted(acl: &Acl) -> DeleteAclsMatchingAcl {
    let fields = AclFields::from(acl);
    DeleteAclsMatchingAcl::default()
        .with_error_message(None)
        .with_resource_type(fields.kind)
        .with_resource_name(fields.name)
        .with_pattern_type(fields.pattern)
        .with_principal(fields.principal)
        .with_host(fields.host)
        .with_operation(fields.operation)
        .with_permission_type(fields.permission)
}
