//! Picks ACLs to list or to delete.

use serde::{Deserialize, Serialize};

use crate::metadata::{Access, Acl, Operation, ResourceType};

/// What is `None` matches anything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct AclFilter {
    pub kind: Option<ResourceType>,
    pub name: Option<String>,
    pub pattern: PatternFilter,
    pub principal: Option<String>,
    pub host: Option<String>,
    pub operation: Option<Operation>,
    pub allow: Option<bool>,
}

/// Numbered as on the wire.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[repr(i8)]
pub enum PatternFilter {
    /// Literal or prefixed, with exactly this name.
    #[default]
    Any = 1,
    /// Every pattern that covers a resource of this name.
    Covering = 2,
    Literal = 3,
    Prefixed = 4,
}

impl AclFilter {
    /// The ACLs that [`Self::matches`] must be asked about.
    pub fn candidates<'a>(&'a self, access: &'a Access) -> Box<dyn Iterator<Item = &'a Acl> + 'a> {
        match (self.exactly(), &self.principal) {
            (Some(acl), _) => Box::new(access.acls.range(acl.clone()..=acl)),
            (None, Some(principal)) => Box::new(access.acls_of(principal)),
            (None, None) => Box::new(access.acls.iter()),
        }
    }

    /// The one ACL that a filter with no blank can match.
    fn exactly(&self) -> Option<Acl> {
        let exact = [PatternFilter::Literal, PatternFilter::Prefixed].contains(&self.pattern);
        Some(Acl {
            principal: self.principal.as_deref().filter(|_| exact)?.into(),
            kind: self.kind?,
            prefixed: self.pattern == PatternFilter::Prefixed,
            name: self.name.as_deref()?.into(),
            host: self.host.as_deref()?.into(),
            operation: self.operation?,
            allow: self.allow?,
        })
    }

    pub fn matches(&self, acl: &Acl) -> bool {
        let same =
            |wanted: &Option<String>, text: &str| wanted.as_deref().is_none_or(|wanted| wanted == text);
        let pattern = match (self.pattern, self.name.as_deref()) {
            (PatternFilter::Covering, Some(name)) if acl.prefixed => name.starts_with(&*acl.name),
            (PatternFilter::Covering, Some(name)) => [name, "*"].contains(&&*acl.name),
            (PatternFilter::Literal, _) if acl.prefixed => false,
            (PatternFilter::Prefixed, _) if !acl.prefixed => false,
            _ => same(&self.name, &acl.name),
        };
        pattern
            && self.kind.is_none_or(|kind| kind == acl.kind)
            && self.operation.is_none_or(|operation| operation == acl.operation)
            && self.allow.is_none_or(|allow| allow == acl.allow)
            && same(&self.principal, &acl.principal)
            && same(&self.host, &acl.host)
    }
}
