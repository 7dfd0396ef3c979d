//! The salted passwords of a request go no further than this node: the controller gets keys made from them.

use indexmap::IndexMap;
use kafka_protocol::messages::alter_user_scram_credentials_request::ScramCredentialUpsertion;
use kafka_protocol::messages::alter_user_scram_credentials_response::AlterUserScramCredentialsResult;
use kafka_protocol::messages::{AlterUserScramCredentialsRequest, AlterUserScramCredentialsResponse};

use super::reply::error_of;
use super::{Call, access};
use crate::config::Scram;
use crate::controller::AccessRequest;
use crate::metadata::Credential;
use crate::runtime::Pace;
use crate::security::scram;
use crate::types::{ErrorCode, Refusal};

pub async fn handle(
    call: &Call,
    request: AlterUserScramCredentialsRequest,
) -> AlterUserScramCredentialsResponse {
    let (mut by_user, mut pace) = (IndexMap::<_, Vec<_>>::new(), Pace::default());
    for deletion in request.deletions {
        by_user
            .entry(deletion.name)
            .or_default()
            .push(mechanism(deletion.mechanism).map(|scram| (scram, None)));
    }
    for upsertion in request.upsertions {
        by_user.entry(upsertion.name.clone()).or_default().push(credential(&upsertion));
        pace.step().await;
    }
    let users: Vec<_> = by_user.keys().cloned().collect();
    let asked = by_user.into_iter().map(|(user, changes)| {
        Ok(AccessRequest::SetCredentials {
            user: user.to_string(),
            credentials: changes.into_iter().collect::<Result<_, Refusal>>()?,
        })
    });
    let outcomes = access::change(call, asked.collect(), false).await;
    let results = users.into_iter().zip(outcomes.iter().map(error_of)).map(|(user, (code, message))| {
        AlterUserScramCredentialsResult::default()
            .with_user(user)
            .with_error_code(code)
            .with_error_message(message)
    });
    AlterUserScramCredentialsResponse::default().with_results(results.collect())
}

fn mechanism(code: i8) -> Result<Scram, Refusal> {
    Scram::from_code(code)
        .ok_or_else(|| Refusal::new(ErrorCode::UnsupportedSaslMechanism, "the SCRAM mechanism is unknown"))
}

fn credential(asked: &ScramCredentialUpsertion) -> Result<(Scram, Option<Credential>), Refusal> {
    let (scram, iterations) = (mechanism(asked.mechanism)?, asked.iterations.try_into().unwrap_or(0));
    Ok((scram, Some(scram::credential(scram, &asked.salted_password, &asked.salt, iterations))))
}
