//! Changes to users, ACLs and quotas.

use serde::{Deserialize, Serialize};

use super::{Controller, MAX_ITEMS, Outcomes};
use crate::config::Scram;
use crate::metadata::{AccessChange, Acl, Credential, Entity, EntityName, Flow, Record, ResourceType};
use crate::security::scram::ITERATIONS;
use crate::security::{AclFilter, CLUSTER_NAME, Network};
use crate::types::{ErrorCode, Refusal};

const MAX_ACLS: usize = 500_000;
const MAX_USERS: usize = 100_000;
const MAX_QUOTAS: usize = 100_000;
const MAX_NAME_BYTES: usize = 1024;

/// How many ACLs the filters of one request may be compared with, so that it cannot hold the controller for long.
const MAX_COMPARISONS: usize = 10_000_000;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum AccessRequest {
    AddAcl(Acl),
    DeleteAcls(AclFilter),
    /// `None` deletes, here and below.
    SetCredentials {
        user: String,
        credentials: Vec<(Scram, Option<Credential>)>,
    },
    SetRates {
        entity: Entity,
        rates: Vec<(Flow, Option<u64>)>,
    },
}

fn require(holds: bool, code: ErrorCode, message: impl Into<String>) -> Result<(), Refusal> {
    if holds { Ok(()) } else { Err(Refusal::new(code, message)) }
}

fn check_name(name: &str, what: &str, code: ErrorCode) -> Result<(), Refusal> {
    require(
        (1..=MAX_NAME_BYTES).contains(&name.len()),
        code,
        format!("{what} must have 1 to {MAX_NAME_BYTES} bytes"),
    )
}

fn check_room(count: usize, limit: usize, what: &str) -> Result<(), Refusal> {
    require(count < limit, ErrorCode::PolicyViolation, format!("a cluster has at most {limit} {what}"))
}

fn has_repeats<Key: PartialEq, T>(changes: &[(Key, T)]) -> bool {
    (1..changes.len()).any(|later| changes[..later].iter().any(|(key, _)| *key == changes[later].0))
}

impl Controller {
    /// Each outcome holds the ACLs that its request has deleted.
    pub fn change_access(&mut self, requests: Vec<AccessRequest>, validate_only: bool) -> Outcomes<Vec<Acl>> {
        let (too_many, mut compared) = (requests.len() > MAX_ITEMS, 0);
        let decide = |request| {
            if too_many || compared > MAX_COMPARISONS {
                return Err(Refusal::new(ErrorCode::PolicyViolation, "ask for less at once"));
            }
            let changes = match request {
                AccessRequest::AddAcl(acl) => self.add_acl(acl)?,
                AccessRequest::DeleteAcls(filter) => {
                    let candidates = filter.candidates(self.image.access()).inspect(|_| compared += 1);
                    candidates
                        .filter(|acl| filter.matches(acl))
                        .cloned()
                        .map(AccessChange::AclRemoved)
                        .collect()
                }
                AccessRequest::SetCredentials { user, credentials } => {
                    self.set_credentials(&user, credentials)?
                }
                AccessRequest::SetRates { entity, rates } => self.set_rates(entity, rates)?,
            };
            let mut deleted = Vec::new();
            for change in changes.into_iter().filter(|_| !validate_only) {
                if let AccessChange::AclRemoved(acl) = &change {
                    deleted.push(acl.clone());
                }
                self.emit(Record::AccessChanged(Box::new(change)));
            }
            Ok(deleted)
        };
        requests.into_iter().map(decide).collect()
    }

    fn add_acl(&self, acl: Acl) -> Result<Vec<AccessChange>, Refusal> {
        let (acls, invalid) = (&self.image.access().acls, ErrorCode::InvalidRequest);
        check_name(&acl.name, "a resource's name", invalid)?;
        check_name(&acl.principal, "a principal", invalid)?;
        check_name(&acl.host, "a host", invalid)?;
        require(acl.principal.contains(':'), invalid, "a principal is written User:NAME")?;
        require(
            acl.kind != ResourceType::Cluster || &*acl.name == CLUSTER_NAME,
            invalid,
            format!("the cluster's name is {CLUSTER_NAME}"),
        )?;
        if acl.host.contains('/') {
            acl.host.parse::<Network>().map_err(|problem| Refusal::new(invalid, problem))?;
        }
        if acls.contains(&acl) {
            return Ok(Vec::new());
        }
        check_room(acls.len(), MAX_ACLS, "ACLs")?;
        Ok(vec![AccessChange::AclAdded(acl)])
    }

    fn set_credentials(
        &self,
        name: &str,
        credentials: Vec<(Scram, Option<Credential>)>,
    ) -> Result<Vec<AccessChange>, Refusal> {
        let (users, unacceptable) = (&self.image.access().users, ErrorCode::UnacceptableCredential);
        let user = users.get(name);
        check_name(name, "a user's name", unacceptable)?;
        require(
            !has_repeats(&credentials),
            ErrorCode::DuplicateResource,
            "the request changes one password twice",
        )?;
        let change = |(scram, credential): (Scram, Option<Credential>)| {
            if let Some(Credential { salt, iterations, .. }) = &credential {
                require(
                    ITERATIONS.contains(iterations),
                    unacceptable,
                    format!("iterations must be in {ITERATIONS:?}"),
                )?;
                require(
                    salt.len() <= MAX_NAME_BYTES,
                    unacceptable,
                    format!("a salt has at most {MAX_NAME_BYTES} bytes"),
                )?;
                check_room(users.len() - usize::from(user.is_some()), MAX_USERS, "users")?;
            } else {
                let exists = user.is_some_and(|user| user.credentials.contains_key(&scram));
                require(exists, ErrorCode::ResourceNotFound, "the user has no password for this mechanism")?;
            }
            Ok(AccessChange::CredentialSet { user: name.into(), scram, credential })
        };
        credentials.into_iter().map(change).collect()
    }

    fn set_rates(
        &self,
        entity: Entity,
        rates: Vec<(Flow, Option<u64>)>,
    ) -> Result<Vec<AccessChange>, Refusal> {
        let (quotas, invalid) = (&self.image.access().quotas, ErrorCode::InvalidRequest);
        require(entity != Entity::default(), invalid, "a quota is for a user, a client-id, or one of each")?;
        require(!has_repeats(&rates), invalid, "the request changes one rate twice")?;
        for name in [&entity.user, &entity.client] {
            if let Some(EntityName::Named(name)) = name {
                check_name(name, "the name of a user or a client", invalid)?;
            }
        }
        let mut quota = quotas.get(&entity).cloned().unwrap_or_default();
        check_room(quotas.len() - usize::from(!quota.is_empty()), MAX_QUOTAS, "quotas")?;
        for (flow, rate) in rates {
            quota.remove(&flow);
            quota.extend(rate.map(|rate| (flow, rate)));
        }
        Ok(vec![AccessChange::QuotaSet { entity, quota }])
    }
}
