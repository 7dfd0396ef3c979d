//! The messages of one login, in any mechanism.

use std::time::{Duration, Instant};

use super::Identity;
use crate::api::Context;
use crate::api::audit::FAILED_LOGINS;
use crate::config::{Mechanism, Scram};
use crate::runtime::sleep_until;
use crate::security::scram::{self, Challenge, Hello};
use crate::security::{Account, Origin, Token, principal_of, same_secret, sasl};
use crate::types::Timestamp;

/// Longer than any process lives, and short enough to add to a time.
const LONGEST_LOGIN: Duration = Duration::from_secs(u32::MAX as u64);

pub struct Exchange {
    pub mechanism: Mechanism,
    pub lifetime: Option<Duration>,
    pub challenge: Option<Box<(Challenge, Account)>>,
}

/// What to send, and how long the login lasts if it is complete and has a limit.
pub type Said = (String, Option<Duration>);

struct Proof {
    user: String,
    origin: Origin,
    left: Option<Duration>,
    last_word: String,
}

struct Rejected {
    user: Option<String>,
    /// For the log alone, if there is a user.
    cause: &'static str,
}

impl From<&'static str> for Rejected {
    fn from(cause: &'static str) -> Self {
        Self { user: None, cause }
    }
}

impl Proof {
    fn by_password(user: &str, origin: Option<Origin>, last_word: Option<String>) -> Result<Self, Rejected> {
        let rejected = |cause| Rejected { user: Some(user.into()), cause };
        let origin = origin.ok_or_else(|| rejected("there is no such user for this mechanism"))?;
        let last_word = last_word.ok_or_else(|| rejected("the password is wrong"))?;
        Ok(Self { user: user.into(), origin, left: None, last_word })
    }
}

impl Context {
    /// Takes the client's next message. An error is what the client may be told, and ends the login.
    pub(super) async fn log_in(&self, exchange: Exchange, message: &[u8]) -> Result<Said, String> {
        let (began, mechanism) = (Instant::now(), exchange.mechanism.name());
        let Rejected { user, cause } = match self.step(exchange, message).await {
            Ok(said) => return Ok(said),
            Err(rejected) => rejected,
        };
        let as_user = user.as_ref().map(|user| format!(" as {user:?}")).unwrap_or_default();
        FAILED_LOGINS.log(format_args!("from {}{as_user} with {mechanism}: {cause}", self.peer));
        // Counted from the message, so that the time of the reply says nothing of the work done.
        sleep_until(began + self.visitor.door.policy.config.failure_delay).await;
        let cause = if user.is_some() { "the user or the password is wrong" } else { cause };
        Err(format!("Authentication failed with {mechanism}: {cause}"))
    }

    async fn step(&self, exchange: Exchange, message: &[u8]) -> Result<Said, Rejected> {
        let message = str::from_utf8(message).map_err(|_| "the message is not UTF-8")?;
        let proof = match (exchange.mechanism, exchange.challenge.as_deref()) {
            (Mechanism::Plain, _) => self.check_plain(message).await?,
            (Mechanism::OAuthBearer, _) => self.check_token(message).await?,
            (Mechanism::Scram(scram), None) => return Ok((self.challenge(exchange, scram, message)?, None)),
            (Mechanism::Scram(scram), Some((challenge, account))) => {
                // A password that was replaced since the challenge does not count.
                let user = &challenge.hello.user;
                let current = self.account(scram, user).has_password_of(account);
                let last_word = challenge.verify(message, &account.credential)?.filter(|_| current);
                Proof::by_password(user, account.origin, last_word)?
            }
        };
        let principal = principal_of(&proof.user);
        if self.visitor.identity().is_some_and(|earlier| earlier.principal != principal) {
            return Err("a connection cannot change its user".into());
        }
        let lifetime =
            exchange.lifetime.into_iter().chain(proof.left).min().map(|span| span.min(LONGEST_LOGIN));
        let expires = lifetime.map(|span| Instant::now() + span);
        let identity =
            Identity { principal, origin: proof.origin, mechanism: Some(exchange.mechanism), expires };
        self.visitor.identity.replace(Some(identity.into()));
        self.visitor.bare_frames.set(false);
        self.forget_rights();
        Ok((proof.last_word, lifetime))
    }

    fn account(&self, scram: Scram, user: &str) -> Account {
        self.visitor.door.policy.directory.account(self.shard.view().image.access(), scram, user)
    }

    fn challenge(&self, exchange: Exchange, scram: Scram, message: &str) -> Result<String, &'static str> {
        let hello = Hello::parse(message)?;
        let account = self.account(scram, &hello.user);
        let challenge = Challenge::new(scram, hello, &account.credential, &scram::fresh_text());
        let message = challenge.message.clone();
        self.visitor
            .exchange
            .replace(Some(Exchange { challenge: Some((challenge, account).into()), ..exchange }));
        Ok(message)
    }

    async fn check_plain(&self, message: &str) -> Result<Proof, Rejected> {
        let ((user, password), door) = (sasl::parse_plain(message)?, &self.visitor.door);
        if let Some(listed) =
            door.sasl.as_ref().map(|sasl| &sasl.plain_users).filter(|users| !users.is_empty())
        {
            let known = listed.get(user).map(|known| known.expose());
            let fits = same_secret(password.as_bytes(), known.unwrap_or_default().as_bytes());
            return Proof::by_password(user, known.and(Some(Origin::Outside)), fits.then(String::new));
        }
        let image = self.shard.view().image.clone();
        let (origin, fits) = door.policy.check_password(&image, user, password).await;
        Proof::by_password(user, origin, fits.then(String::new))
    }

    async fn check_token(&self, message: &str) -> Result<Proof, Rejected> {
        let ((acting_as, token), door) = (sasl::parse_bearer(message)?, &self.visitor.door);
        let (issuer, token) = (door.issuer.clone().ok_or("there is no issuer")?, token.to_owned());
        let token = door.policy.compute(move || Token::parse(&token)).await?;
        let keys = issuer.keys_for(&token).await?;
        let claims =
            door.policy.compute(move || token.verify(&keys, &issuer.config, Timestamp::now())).await?;
        if acting_as.is_some_and(|user| user != claims.user) {
            return Err("a user may not act as another".into());
        }
        Ok(Proof {
            user: claims.user,
            origin: Origin::Outside,
            left: Some(claims.left),
            last_word: String::new(),
        })
    }
}
