//! Logging in, which the listener decides.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::http::StatusCode;
use maud::html;

use crate::client::{Error, Login, TokenSource};
use crate::config::{Mechanism, SaslConfig};
use crate::console::gate::Gate;
use crate::console::input::Input;
use crate::console::outcome::{Page, Problem, Result};
use crate::console::sessions::Session;
use crate::console::view::Field;
use crate::security::Token;

pub fn show(sasl: &SaslConfig, input: &Input) -> Page {
    let (tokens, passwords): (Vec<_>, Vec<_>) =
        mechanisms(sasl).partition(|it| *it == Mechanism::OAuthBearer);
    let token_label = if passwords.is_empty() { "OAuth token" } else { "Or an OAuth token" };
    let body = html! {
        form.card.form method="post" {
            @if !passwords.is_empty() {
                (Field::new(input, "user", "User").focused().line())
                (Field::new(input, "password", "Password").secret("current-password"))
            }
            @if !tokens.is_empty() {
                (Field::new(input, "token", token_label).secret("off"))
            }
            button.primary { "Log in" }
        }
    };
    Page { section: None, title: "Log in".into(), head: html! { h1 { "Log in" } }, problem: None, body }
}

/// A user may be known to only one of the listener's mechanisms, so each that suits is tried.
pub async fn attempt(gate: &Gate, sasl: &SaslConfig, input: &Input, caller: SocketAddr) -> Result<Session> {
    let (user, token) = (input.text("user"), Some(input.text("token")).filter(|token| !token.is_empty()));
    let by_password =
        |scram| Login::Password { scram, user: user.into(), password: input.exact("password").into() };
    let logins = mechanisms(sasl).filter_map(|mechanism| match (mechanism, token) {
        (Mechanism::OAuthBearer, Some(token)) => Some(Login::Token(TokenSource::Given(token.into()))),
        (Mechanism::Scram(scram), None) => Some(by_password(Some(scram))),
        (Mechanism::Plain, None) => Some(by_password(None)),
        _ => None,
    });
    for login in logins.map(Arc::new) {
        match gate.connect(Some(login.clone())).await {
            Err(Error::Login { .. }) => continue,
            client => client?,
        };
        let user = token.map_or_else(|| user.into(), |token| subject(sasl, token).unwrap_or_default());
        tracing::info!("{user:?} has logged in to the console from {caller}");
        return Ok(Session { user, login });
    }
    let claimed = String::from_iter(user.chars().take(100));
    crate::api::FAILED_LOGINS.log(format_args!("from {caller} as {claimed:?} in the console"));
    let cause = if token.is_some() { "the token is refused" } else { "the user or the password is wrong" };
    Err(Problem::new(StatusCode::FORBIDDEN, cause))
}

/// Where the user was going, if that is a page of this console.
pub fn destination(input: &Input) -> &str {
    let next = input.text("next");
    let is_plain = next.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    if is_plain && next.starts_with('/') && !next.starts_with("//") && next != "/logout" { next } else { "/" }
}

/// Those that are on, the strongest first.
fn mechanisms(sasl: &SaslConfig) -> impl Iterator<Item = Mechanism> {
    Mechanism::ALL.into_iter().rev().filter(|it| sasl.mechanisms.iter().any(|(offered, _)| offered == it))
}

/// The user of a token that the listener has accepted.
fn subject(sasl: &SaslConfig, token: &str) -> Option<String> {
    Token::parse(token).ok()?.user(sasl.tokens.as_ref()?)
}
