//! One rule of access, in Kafka's terms.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// The order of the fields keeps each principal's rules together.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Acl {
    /// `User:NAME`, or `User:*` for everyone.
    pub principal: Arc<str>,
    pub kind: ResourceType,
    /// Whether `name` is the start of the names that are meant.
    pub prefixed: bool,
    /// Unless it is a prefix, `*` means all.
    pub name: Arc<str>,
    /// An address, a network such as `10.0.0.0/8`, or `*`.
    pub host: Arc<str>,
    pub operation: Operation,
    pub allow: bool,
}

impl fmt::Display for Acl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { principal, kind, name, host, operation, .. } = self;
        let (verb, prefix) =
            (if self.allow { "allow" } else { "deny" }, if self.prefixed { " prefix" } else { "" });
        write!(f, "{verb} {principal:?} from {host:?} to {operation:?} on {kind:?}{prefix} {name:?}")
    }
}

/// An enum whose variants are numbered from 2, as on the wire, where 0 is "unknown" and 1 is "any".
macro_rules! coded {
    ($name:ident { $first:ident, $($variant:ident),+ }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[repr(i8)]
        pub enum $name { $first = 2, $($variant),+ }

        impl $name {
            pub const ALL: &[Self] = &[Self::$first, $(Self::$variant),+];

            pub fn from_code(code: i8) -> Option<Self> {
                Self::ALL.iter().copied().find(|&each| each as i8 == code)
            }
        }
    };
}

coded!(ResourceType { Topic, Group, Cluster, TransactionalId, DelegationToken, User });

coded!(Operation {
    All,
    Read,
    Write,
    Create,
    Delete,
    Alter,
    Describe,
    ClusterAction,
    DescribeConfigs,
    AlterConfigs,
    IdempotentWrite,
    CreateTokens,
    DescribeTokens,
    TwoPhaseCommit
});
