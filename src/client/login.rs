//! The client's side of a login.

use std::path::PathBuf;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use kafka_protocol::messages::{SaslAuthenticateRequest, SaslHandshakeRequest, SaslHandshakeResponse};
use kafka_protocol::protocol::Request;
use tokio::time::Instant;

use super::link::{Peer, RoundTrip};
use super::{Connection, Error, Result, frame, http};
use crate::config::{Mechanism, Scram, Secret};
use crate::security::{sasl, scram};
use crate::types::ErrorCode;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Login {
    /// With no `scram`, it is PLAIN.
    Password {
        scram: Option<Scram>,
        user: String,
        password: Secret,
    },
    Token(TokenSource),
}

/// It is asked at each login, so that a renewal has a fresh token.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TokenSource {
    Given(Secret),
    File(PathBuf),
    /// OAuth's client credentials grant.
    Issuer {
        url: String,
        client: String,
        secret: Secret,
        scope: Option<String>,
    },
}

impl TokenSource {
    fn token(self) -> Result<Secret, String> {
        match self {
            Self::Given(token) => Ok(token),
            Self::File(path) => Secret::read(&path).map_err(|failure| failure.cause),
            Self::Issuer { url, client, secret, scope } => {
                let basic =
                    format!("Basic {}", BASE64_STANDARD.encode(format!("{client}:{}", secret.expose())));
                let mut form = vec![("grant_type", "client_credentials")];
                form.extend(scope.as_deref().map(|scope| ("scope", scope)));
                let reply = http::post_form(&url, &basic, form)
                    .map_err(|cause| format!("the issuer gave no token: {cause}"))?;
                let reply: serde_json::Value = serde_json::from_slice(&reply).unwrap_or_default();
                reply["access_token"]
                    .as_str()
                    .map(Secret::from)
                    .ok_or("the issuer's reply holds no token".into())
            }
        }
    }
}

impl Login {
    /// Logs in, and says when that must be repeated.
    pub(super) async fn run(&self, peer: &Peer, wire: &mut impl RoundTrip) -> Result<Option<Instant>> {
        let began = Instant::now();
        let mechanism = match self {
            Self::Password { scram, .. } => scram.map_or(Mechanism::Plain, Mechanism::Scram),
            Self::Token(_) => Mechanism::OAuthBearer,
        };
        let handshake =
            call(peer, wire, &SaslHandshakeRequest::default().with_mechanism(mechanism.name().into()))
                .await?;
        match ErrorCode::try_from_code(handshake.error_code) {
            None => {}
            Some(ErrorCode::IllegalSaslState) => return Err(refused(peer, "the listener has no logins")),
            Some(_) => {
                return Err(refused(
                    peer,
                    format!("it offers {}, and not {}", offered(&handshake), mechanism.name()),
                ));
            }
        }
        let (_, lifetime) = match self {
            Self::Password { scram: None, user, password } => {
                say(peer, wire, sasl::plain_message(user, password.expose())).await?
            }
            Self::Password { scram: Some(scram), user, password } => {
                let attempt = scram::Attempt::new(*scram, user, scram::fresh_text());
                let (challenge, _) = say(peer, wire, attempt.hello()).await?;
                let (answer, expected) =
                    attempt.answer(&challenge, password.expose()).map_err(|cause| refused(peer, cause))?;
                let last = Some(say(peer, wire, answer).await?)
                    .filter(|(said, _)| said.split(',').next() == Some(&expected));
                last.ok_or_else(|| refused(peer, "the broker cannot prove that it knows the user"))?
            }
            Self::Token(source) => {
                let source = source.clone();
                let token = tokio::task::spawn_blocking(|| source.token())
                    .await
                    .unwrap_or_else(|error| Err(error.to_string()));
                let token = token.map_err(|cause| refused(peer, cause))?;
                // Kafka refuses a token with a challenge that says why.
                match say(peer, wire, sasl::bearer_message(token.expose())).await? {
                    (said, _) if !said.is_empty() => {
                        return Err(refused(peer, format!("the token is refused: {said}")));
                    }
                    accepted => accepted,
                }
            }
        };
        // At half time, so that requests queued behind a long poll are still served under the old login.
        Ok(began.checked_add(lifetime / 2).filter(|_| !lifetime.is_zero()))
    }
}

fn refused(peer: &Peer, cause: impl Into<String>) -> Error {
    Error::Login { address: peer.address.clone(), cause: cause.into() }
}

fn offered(handshake: &SaslHandshakeResponse) -> String {
    Vec::from_iter(handshake.mechanisms.iter().map(|name| name.as_str())).join(", ")
}

async fn call<R: Request>(peer: &Peer, wire: &mut impl RoundTrip, request: &R) -> Result<R::Response> {
    let version = peer.version::<R>()?;
    let frame = frame::encode(request, version).map_err(|cause| peer.violation(cause))?;
    let reply = wire.round_trip(frame).await.map_err(|error| peer.lost(&error))?;
    frame::decode::<R>(reply, version, 0).map_err(|cause| peer.violation(cause))
}

/// The broker's answer, and how long the login lasts.
async fn say(peer: &Peer, wire: &mut impl RoundTrip, message: String) -> Result<(String, Duration)> {
    let reply = call(peer, wire, &SaslAuthenticateRequest::default().with_auth_bytes(message.into())).await?;
    if reply.error_code != 0 {
        return Err(refused(peer, reply.error_message.as_deref().unwrap_or("it refuses the login")));
    }
    let lifetime = Duration::from_millis(reply.session_lifetime_ms.try_into().unwrap_or(0));
    Ok((String::from_utf8_lossy(&reply.auth_bytes).into_owned(), lifetime))
}

/// A listener with logins closes a connection that has none without a word. Asked for a mechanism, it names its own.
pub(super) async fn require_none(connection: &Connection) -> Result<()> {
    match connection.send(&SaslHandshakeRequest::default().with_mechanism("NONE".into())).await {
        Ok(reply)
            if reply.error_code == ErrorCode::UnsupportedSaslMechanism.code()
                && !reply.mechanisms.is_empty() =>
        {
            Err(refused(
                connection.peer(),
                format!("it requires a login with {}, and none is given", offered(&reply)),
            ))
        }
        _ => Ok(()),
    }
}
