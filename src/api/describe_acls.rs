use std::collections::BTreeMap;

use kafka_protocol::messages::describe_acls_response::{AclDescription, DescribeAclsResource};
use kafka_protocol::messages::{DescribeAclsRequest, DescribeAclsResponse};

use super::reply::error_of;
use super::{Call, access};
use crate::runtime::Pace;
use crate::security::AclFields;

pub async fn handle(call: &Call, request: DescribeAclsRequest) -> DescribeAclsResponse {
    let fields = AclFields {
        kind: request.resource_type_filter,
        name: request.resource_name_filter,
        pattern: request.pattern_type_filter,
        principal: request.principal_filter,
        host: request.host_filter,
        operation: request.operation,
        permission: request.permission_type,
    };
    let filter = access::require_acls(call).and_then(|()| fields.parse());
    let (code, message) = error_of(&filter);
    let response = DescribeAclsResponse::default().with_error_code(code).with_error_message(message);
    let Ok(filter) = filter else { return response };

    let (view, mut resources, mut pace) = (call.shard.view(), BTreeMap::<_, Vec<_>>::new(), Pace::default());
    for acl in filter.candidates(view.image.access()) {
        if filter.matches(acl) {
            let AclFields { kind, name, pattern, principal, host, operation, permission } = acl.into();
            let entry =
                AclDescription::default().with_principal(principal).with_host(host).with_operation(operation);
            resources.entry((kind, name, pattern)).or_default().push(entry.with_permission_type(permission));
        }
        pace.step().await;
    }
    let resources = resources.into_iter().map(|((kind, name, pattern), acls)| {
        DescribeAclsResource::default()
            .with_resource_type(kind)
            .with_resource_name(name)
            .with_pattern_type(pattern)
            .with_acls(acls)
    });
    response.with_resources(resources.collect())
}
