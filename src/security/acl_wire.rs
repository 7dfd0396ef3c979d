//! ACLs and their filters as requests and replies carry them.

use kafka_protocol::protocol::StrBytes;

use super::{AclFilter, PatternFilter};
use crate::metadata::{Acl, Operation, ResourceType};
use crate::types::{ErrorCode, Refusal};

const ANY: i8 = 1;
const DENY: i8 = 2;
const ALLOW: i8 = 3;

/// `Text` is optional in a filter.
pub struct AclFields<Text> {
    pub kind: i8,
    pub name: Text,
    pub pattern: i8,
    pub principal: Text,
    pub host: Text,
    pub operation: i8,
    pub permission: i8,
}

fn invalid(field: &str) -> Refusal {
    Refusal::new(ErrorCode::InvalidRequest, format!("the ACL's {field} is not valid"))
}

fn permission(allow: bool) -> i8 {
    if allow { ALLOW } else { DENY }
}

fn allows(code: i8) -> Option<bool> {
    [false, true].into_iter().find(|&allow| permission(allow) == code)
}

fn pattern(prefixed: bool) -> i8 {
    (if prefixed { PatternFilter::Prefixed } else { PatternFilter::Literal }) as i8
}

impl From<&Acl> for AclFields<StrBytes> {
    fn from(acl: &Acl) -> Self {
        let [name, principal, host] =
            [&acl.name, &acl.principal, &acl.host].map(|text| text.to_string().into());
        let (kind, operation) = (acl.kind as i8, acl.operation as i8);
        Self {
            kind,
            name,
            pattern: pattern(acl.prefixed),
            principal,
            host,
            operation,
            permission: permission(acl.allow),
        }
    }
}

impl AclFields<StrBytes> {
    pub fn parse(self) -> Result<Acl, Refusal> {
        let prefixed = [false, true].into_iter().find(|&prefixed| pattern(prefixed) == self.pattern);
        Ok(Acl {
            principal: self.principal.as_str().into(),
            kind: ResourceType::from_code(self.kind).ok_or_else(|| invalid("resource type"))?,
            prefixed: prefixed.ok_or_else(|| invalid("pattern type"))?,
            name: self.name.as_str().into(),
            host: self.host.as_str().into(),
            operation: Operation::from_code(self.operation).ok_or_else(|| invalid("operation"))?,
            allow: allows(self.permission).ok_or_else(|| invalid("permission type"))?,
        })
    }
}

impl From<&AclFilter> for AclFields<Option<StrBytes>> {
    fn from(filter: &AclFilter) -> Self {
        let [name, principal, host] =
            [&filter.name, &filter.principal, &filter.host].map(|text| text.clone().map(Into::into));
        Self {
            kind: filter.kind.map_or(ANY, |kind| kind as i8),
            name,
            pattern: filter.pattern as i8,
            principal,
            host,
            operation: filter.operation.map_or(ANY, |operation| operation as i8),
            permission: filter.allow.map_or(ANY, permission),
        }
    }
}

impl AclFields<Option<StrBytes>> {
    pub fn parse(self) -> Result<AclFilter, Refusal> {
        use PatternFilter::*;
        fn or_any<T>(code: i8, parse: fn(i8) -> Option<T>, field: &str) -> Result<Option<T>, Refusal> {
            (code != ANY).then(|| parse(code).ok_or_else(|| invalid(field))).transpose()
        }
        let pattern = [Any, Covering, Literal, Prefixed].into_iter().find(|&each| each as i8 == self.pattern);
        let [name, principal, host] =
            [self.name, self.principal, self.host].map(|text| Some(text?.to_string()));
        Ok(AclFilter {
            kind: or_any(self.kind, ResourceType::from_code, "resource type")?,
            name,
            pattern: pattern.ok_or_else(|| invalid("pattern type"))?,
            principal,
            host,
            operation: or_any(self.operation, Operation::from_code, "operation")?,
            allow: or_any(self.permission, allows, "permission type")?,
        })
    }
}
