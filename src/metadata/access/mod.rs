//! Who may connect, and what they may do: users, ACLs and quotas. These types are a stored format.

mod acl;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

pub use acl::{Acl, Operation, ResourceType};
use imbl::{OrdMap, OrdSet};
use serde::{Deserialize, Serialize};

use crate::config::Scram;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Access {
    /// Rises with every change.
    pub revision: u64,
    pub acls: OrdSet<Acl>,
    pub users: OrdMap<Arc<str>, User>,
    pub quotas: OrdMap<Entity, Quota>,
    /// The first that was ever stored. Every node makes up the same answers for unknown users from it.
    pub first_credential: Option<Credential>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum AccessChange {
    AclAdded(Acl),
    AclRemoved(Acl),
    /// A user is deleted with the last credential.
    CredentialSet {
        user: Arc<str>,
        scram: Scram,
        credential: Option<Credential>,
    },
    /// Replaces all of an entity's rates.
    QuotaSet {
        entity: Entity,
        quota: Quota,
    },
    /// Only in snapshots, as is the next, which ends them.
    UserRestored(Arc<str>, User),
    Restored {
        revision: u64,
        first_credential: Option<Credential>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct User {
    /// The revision that made the user, which tells it from an earlier one of that name.
    pub since: u64,
    pub credentials: BTreeMap<Scram, Credential>,
}

/// What checks a password, and is not enough to log in (RFC 5802).
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Credential {
    pub salt: Vec<u8>,
    pub iterations: u32,
    pub stored_key: Vec<u8>,
    pub server_key: Vec<u8>,
}

impl fmt::Debug for Credential {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credential").field("iterations", &self.iterations).finish_non_exhaustive()
    }
}

/// Whom a quota is for.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Entity {
    pub user: Option<EntityName>,
    pub client: Option<EntityName>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum EntityName {
    /// Each that has no quota of its own.
    Default,
    Named(Arc<str>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Flow {
    Produce,
    Fetch,
}

/// Bytes a second, on each node.
pub type Quota = BTreeMap<Flow, u64>;

impl Flow {
    pub const ALL: [Self; 2] = [Self::Produce, Self::Fetch];

    pub fn key(self) -> &'static str {
        match self {
            Self::Produce => "producer_byte_rate",
            Self::Fetch => "consumer_byte_rate",
        }
    }
}

impl Access {
    pub fn apply(&mut self, change: &AccessChange) {
        self.revision = self.revision.saturating_add(1);
        match change {
            AccessChange::AclAdded(acl) => drop(self.acls.insert(acl.clone())),
            AccessChange::AclRemoved(acl) => drop(self.acls.remove(acl)),
            AccessChange::CredentialSet { user: name, scram, credential } => {
                let new = User { since: self.revision, credentials: BTreeMap::new() };
                let mut user = self.users.remove(name).unwrap_or(new);
                user.credentials.remove(scram);
                user.credentials.extend(credential.clone().map(|credential| (*scram, credential)));
                if !user.credentials.is_empty() {
                    self.users.insert(name.clone(), user);
                }
                self.first_credential = self.first_credential.take().or_else(|| credential.clone());
            }
            AccessChange::QuotaSet { entity, quota } if quota.is_empty() => drop(self.quotas.remove(entity)),
            AccessChange::QuotaSet { entity, quota } => {
                drop(self.quotas.insert(entity.clone(), quota.clone()))
            }
            AccessChange::UserRestored(name, user) => drop(self.users.insert(name.clone(), user.clone())),
            AccessChange::Restored { revision, first_credential } => {
                (self.revision, self.first_credential) = (*revision, first_credential.clone());
            }
        }
    }

    /// Those that make this out of nothing.
    pub(super) fn changes(&self) -> impl Iterator<Item = AccessChange> {
        let acls = self.acls.iter().cloned().map(AccessChange::AclAdded);
        let users = self.users.clone().into_iter().map(|(name, user)| AccessChange::UserRestored(name, user));
        let quotas =
            self.quotas.clone().into_iter().map(|(entity, quota)| AccessChange::QuotaSet { entity, quota });
        let end = AccessChange::Restored {
            revision: self.revision,
            first_credential: self.first_credential.clone(),
        };
        acls.chain(users).chain(quotas).chain((*self != Self::default()).then_some(end))
    }

    /// The ACLs that name exactly this principal.
    pub fn acls_of(&self, principal: &str) -> impl Iterator<Item = &Acl> {
        let first = Acl {
            principal: principal.into(),
            kind: ResourceType::Topic,
            prefixed: false,
            name: Arc::default(),
            host: Arc::default(),
            operation: Operation::All,
            allow: false,
        };
        self.acls.range(first..).take_while(move |acl| *acl.principal == *principal)
    }
}
