use std::ops::RangeInclusive;

use kafka_protocol::messages::api_versions_response::{ApiVersion, FinalizedFeatureKey, SupportedFeatureKey};
use kafka_protocol::messages::{ApiKey, ApiVersionsRequest, ApiVersionsResponse};

use super::table::{APIS, Api};
use super::{Call, Hangup, Reply};
use crate::types::ErrorCode;
use crate::wire::encode_response;

pub const VERSIONS: RangeInclusive<i16> = 0..=5;

pub async fn handle(call: &Call, request: ApiVersionsRequest) -> ApiVersionsResponse {
    let response = ApiVersionsResponse::default();
    match check(call, &request) {
        Ok(()) => with_features(response).with_api_keys(APIS.iter().map(range).collect()),
        Err(code) => response.with_error_code(code.code()),
    }
}

/// Clients choose the protocol of their transactions by this. It is the same on every node, and never changes.
fn with_features(response: ApiVersionsResponse) -> ApiVersionsResponse {
    let (name, level) = ("transaction.version", 2);
    let supported = SupportedFeatureKey::default().with_name(name.into());
    let finalized = FinalizedFeatureKey::default().with_name(name.into());
    response
        .with_supported_features(vec![supported.with_min_version(level).with_max_version(level)])
        .with_finalized_features(vec![finalized.with_min_version_level(level).with_max_version_level(level)])
        .with_finalized_features_epoch(1)
}

fn check(call: &Call, request: &ApiVersionsRequest) -> Result<(), ErrorCode> {
    let software = [&request.client_software_name, &request.client_software_version];
    if call.version() >= 3 && !software.into_iter().all(|word| is_software_word(word)) {
        return Err(ErrorCode::InvalidRequest);
    }
    // A client may say whom it thinks it has dialled, and must then say both parts.
    let view = call.shard.view();
    let expected = (view.image.cluster_id().to_string(), view.settings.broker().node_id.0);
    match (request.cluster_id.as_deref(), request.node_id) {
        (None, -1) => Ok(()),
        (None, _) | (_, -1) => Err(ErrorCode::InvalidRequest),
        (Some(cluster), node) if (cluster, node) == (&expected.0, expected.1) => Ok(()),
        _ => Err(ErrorCode::RebootstrapRequired),
    }
}

fn is_software_word(word: &str) -> bool {
    let plain = |letter: char| letter.is_ascii_alphanumeric();
    word.starts_with(plain)
        && word.ends_with(plain)
        && word.chars().all(|letter| plain(letter) || ".-".contains(letter))
}

/// Answers in the one version that every client reads, with the versions to try instead.
pub fn unknown_version(call: &Call) -> Result<Reply, Hangup> {
    let own = APIS.iter().filter(|api| api.key == ApiKey::ApiVersions).map(range).collect();
    let response = ApiVersionsResponse::default()
        .with_error_code(ErrorCode::UnsupportedVersion.code())
        .with_api_keys(own);
    Ok(Reply::Frame(encode_response(call.header.correlation_id, 0, &response)?))
}

fn range(api: &Api) -> ApiVersion {
    ApiVersion::default()
        .with_api_key(api.key as i16)
        .with_min_version(*api.versions.start())
        .with_max_version(*api.versions.end())
}
