//! Metrics name every topic and group. Where ACLs are on they are for those who may describe the cluster, to whom
//! Kafka's own requests list those names too.

use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};

use crate::console::{Caller, Site};
use crate::metadata::{Operation, ResourceType};
use crate::security::{CLUSTER_NAME, GrantCache, principal_of};

pub enum Refusal {
    NoLogin,
    NoRight,
}

pub async fn check(site: &Site, caller: Caller, headers: &HeaderMap) -> Result<(), Refusal> {
    let Some(acls) = site.policy.config.acls.as_ref().filter(|_| site.settings.broker().http.metrics_login)
    else {
        return Ok(());
    };
    let (credentials, image) = (basic_credentials(headers).unwrap_or_default(), site.commons.quorum.image());
    let (user, password) = credentials.split_once(':').ok_or(Refusal::NoLogin)?;
    if !site.policy.check_login(&image, user, password, caller.address).await {
        return Err(Refusal::NoLogin);
    }
    let rights = GrantCache::default().rights(image.access(), acls, &principal_of(user), caller.address.ip());
    let allowed = rights.is_none_or(|it| it.allow(Operation::Describe, ResourceType::Cluster, CLUSTER_NAME));
    allowed.then_some(()).ok_or(Refusal::NoRight)
}

fn basic_credentials(headers: &HeaderMap) -> Option<String> {
    let (scheme, encoded) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    let decoded =
        BASE64_STANDARD.decode(encoded.trim()).ok().filter(|_| scheme.eq_ignore_ascii_case("basic"))?;
    String::from_utf8(decoded).ok()
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        match self {
            Self::NoLogin => {
                let challenge = [(header::WWW_AUTHENTICATE, r#"Basic realm="Penstock", charset="UTF-8""#)];
                (StatusCode::UNAUTHORIZED, challenge, "metrics need a user and its password\n")
                    .into_response()
            }
            Self::NoRight => {
                let cure = "metrics need a right: penstock acl allow USER describe --cluster\n";
                (StatusCode::FORBIDDEN, cure).into_response()
            }
        }
    }
}
