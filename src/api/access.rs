//! What the handlers of users, ACLs and quotas share.

use super::Call;
use crate::controller::{AccessRequest, Outcomes};
use crate::metadata::Acl;
use crate::types::{ErrorCode, Refusal};

/// ACLs that nothing enforces would only mislead.
pub fn require_acls(call: &Call) -> Result<(), Refusal> {
    let off = "ACLs are off: no listener has logins, and authorizer.class.name is not set";
    call.visitor
        .door
        .policy
        .config
        .acls
        .as_ref()
        .map(drop)
        .ok_or_else(|| Refusal::new(ErrorCode::SecurityDisabled, off))
}

/// Carries out the requests that could be read, logs them, and gives an outcome for each of them all: the ACLs that
/// it has deleted.
pub async fn change(
    call: &Call,
    asked: Vec<Result<AccessRequest, Refusal>>,
    validate_only: bool,
) -> Outcomes<Vec<Acl>> {
    let valid = asked.iter().flatten().cloned().collect();
    let mut outcomes = call.quorum().change_access(valid, validate_only).await.into_iter();
    let outcome = |request: Result<AccessRequest, Refusal>| {
        let request = request?;
        let deleted = outcomes.next().unwrap_or(Err(ErrorCode::UnknownServerError.into()))?;
        match request {
            _ if validate_only => {}
            AccessRequest::AddAcl(acl) => call.log_change(format_args!("added the ACL {acl}")),
            AccessRequest::DeleteAcls(_) => {
                deleted.iter().for_each(|acl| call.log_change(format_args!("deleted the ACL {acl}")))
            }
            AccessRequest::SetCredentials { user, credentials } => {
                for (scram, credential) in credentials {
                    let verb = if credential.is_some() { "set" } else { "deleted" };
                    call.log_change(format_args!("{verb} the {scram:?} password of the user {user:?}"));
                }
            }
            AccessRequest::SetRates { entity, rates } => {
                call.log_change(format_args!("set the quota of {entity:?} to {rates:?}"))
            }
        }
        Ok(deleted)
    };
    asked.into_iter().map(outcome).collect()
}
