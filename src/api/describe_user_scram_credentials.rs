use indexmap::IndexMap;
use kafka_protocol::messages::describe_user_scram_credentials_response::{
    CredentialInfo, DescribeUserScramCredentialsResult,
};
use kafka_protocol::messages::{DescribeUserScramCredentialsRequest, DescribeUserScramCredentialsResponse};

use super::Call;
use super::reply::{error_of, text};
use crate::types::{ErrorCode, Refusal};

pub async fn handle(
    call: &Call,
    request: DescribeUserScramCredentialsRequest,
) -> DescribeUserScramCredentialsResponse {
    let view = call.shard.view();
    let users = &view.image.access().users;
    let mut mentions = IndexMap::<&str, usize>::new();
    request.users.iter().flatten().for_each(|user| *mentions.entry(&user.name).or_default() += 1);
    if mentions.is_empty() {
        mentions.extend(users.keys().map(|name| (&**name, 1)));
    }
    let results = mentions.into_iter().map(|(name, count)| {
        let user = match count {
            1 => users
                .get(name)
                .ok_or_else(|| Refusal::new(ErrorCode::ResourceNotFound, "there is no such user")),
            _ => Err(Refusal::new(ErrorCode::DuplicateResource, "the request names the user more than once")),
        };
        let credentials = user.iter().flat_map(|user| &user.credentials).map(|(&scram, credential)| {
            CredentialInfo::default()
                .with_mechanism(scram as i8)
                .with_iterations(credential.iterations as i32)
        });
        let (code, message) = error_of(&user);
        DescribeUserScramCredentialsResult::default()
            .with_user(text(name))
            .with_error_code(code)
            .with_error_message(message)
            .with_credential_infos(credentials.collect())
    });
    DescribeUserScramCredentialsResponse::default().with_error_message(None).with_results(results.collect())
}
