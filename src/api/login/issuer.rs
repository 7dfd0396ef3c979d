//! The keys of the issuer of tokens. They are fetched again when they are old, and when a token names another.
//!
//! While that fails the old ones count, but not for ever: one of them may have been withdrawn since.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use crate::client::http;
use crate::config::TokenConfig;
use crate::runtime::unblock;
use crate::security::{Keys, Token};
use crate::types::Failure;

/// Anyone can name an unknown key, so that must not make us flood the issuer.
const MIN_FETCH_INTERVAL: Duration = Duration::from_secs(1);

pub struct Issuer {
    pub config: TokenConfig,
    /// With the time at which they were fetched.
    keys: Mutex<(Arc<Keys>, Instant)>,
    /// When the last fetch ended. It is held during a fetch.
    tried: Arc<tokio::sync::Mutex<Option<Instant>>>,
}

impl Issuer {
    /// An issuer that is down does not keep the node from starting. A file that cannot be read does.
    pub fn new(config: TokenConfig) -> Result<Arc<Self>, Failure> {
        let issuer =
            Self { config, keys: Mutex::new((Arc::default(), Instant::now())), tried: Arc::default() };
        match issuer.fetch() {
            Err(cause) if issuer.config.keys_url.starts_with("file:") => {
                return Err(Failure::new(cause).help("check sasl.oauthbearer.jwks.endpoint.url"));
            }
            Err(cause) => tracing::warn!("{cause}; the next login with a token tries again"),
            Ok(()) => {}
        }
        Ok(issuer.into())
    }

    fn fetch(&self) -> Result<(), String> {
        let keys = http::get(&self.config.keys_url).and_then(|json| Keys::parse(&json));
        let keys = keys.map_err(|cause| format!("cannot fetch the keys that sign tokens: {cause}"))?;
        *self.keys.lock().unwrap_or_else(PoisonError::into_inner) = (keys.into(), Instant::now());
        Ok(())
    }

    fn known(&self) -> (Arc<Keys>, Instant) {
        self.keys.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    fn have_lapsed(&self, fetched: Instant) -> bool {
        fetched.elapsed() >= self.config.keys_refresh + self.config.keys_grace
    }

    pub async fn keys_for(self: &Arc<Self>, token: &Token) -> Result<Arc<Keys>, &'static str> {
        let (keys, fetched) = self.known();
        let usable = keys.may_have_signed(token) && !self.have_lapsed(fetched);
        // With keys that may do, only one login waits for an issuer that is slow.
        let turn = match usable {
            true if fetched.elapsed() < self.config.keys_refresh => return Ok(keys),
            true => self.tried.clone().try_lock_owned().ok(),
            false => Some(self.tried.clone().lock_owned().await),
        };
        if let Some(mut tried) =
            turn.filter(|tried| tried.is_none_or(|time| time.elapsed() >= MIN_FETCH_INTERVAL))
        {
            let issuer = self.clone();
            unblock(move || {
                issuer.fetch().unwrap_or_else(|cause| tracing::warn!("{cause}"));
                *tried = Some(Instant::now());
            })
            .await;
        }
        let (keys, fetched) = self.known();
        if self.have_lapsed(fetched) {
            Err("the issuer's keys have been out of reach for too long")
        } else {
            Ok(keys)
        }
    }
}
