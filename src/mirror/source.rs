//! The cluster that a mirror copies from.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::OnceCell;

use crate::client::{Address, Client, Login, Security, TokenSource};
use crate::config::{Pem, Secret, TlsConfig};
use crate::coordination::compile_pattern;
use crate::metadata::{Hidden, Mirror, MirrorPlan, SourceLogin, SourceTls};
use crate::security::{Stores, tls};
use crate::types::Seldom;

/// For each reply, and for trying a request again.
const PATIENCE: Duration = Duration::from_secs(15);

const WARNING_INTERVAL: Duration = Duration::from_secs(30);

const MAX_BROKERS: usize = 256;
const MAX_PATTERN_BYTES: usize = 64 << 10;

pub const MADE_ANEW: &str = "the source has deleted the topic and made it anew";
pub const MISSING: &str = "the source no longer has the topic, or does not let this mirror see it";

pub struct Source {
    mirror: Arc<Mirror>,
    /// Worked out once and elsewhere, since decrypting a key can take a second.
    access: OnceCell<Result<(Vec<Address>, Security), String>>,
    client: OnceCell<Client>,
    warnings: Seldom,
}

impl Source {
    pub fn new(mirror: Arc<Mirror>) -> Self {
        Self {
            mirror,
            access: OnceCell::new(),
            client: OnceCell::new(),
            warnings: Seldom::every(WARNING_INTERVAL),
        }
    }

    pub async fn client(&self) -> Result<&Client, String> {
        let connect = || async {
            let (brokers, security) = self.access.get_or_init(|| self.work_out_access()).await.clone()?;
            Client::connect_with(&brokers, PATIENCE, security).await.map_err(|error| error.to_string())
        };
        self.client.get_or_try_init(connect).await
    }

    async fn work_out_access(&self) -> Result<(Vec<Address>, Security), String> {
        let mirror = self.mirror.clone();
        tokio::task::spawn_blocking(move || access(&mirror.plan)).await.map_err(|error| error.to_string())?
    }

    /// Logs a trouble that is being retried, unless one was logged lately.
    pub fn warn(&self, trouble: &str) {
        self.warnings.warn(format_args!(
            "the mirror {} tries again: {}",
            self.mirror.name,
            trouble.escape_debug()
        ));
    }
}

/// Refuses a plan that could never work. It does not dial the source, which may be down for now.
pub fn check_plan(plan: &MirrorPlan) -> Result<(), String> {
    if !(1..=MAX_BROKERS).contains(&plan.brokers.len()) {
        return Err(format!("name 1 to {MAX_BROKERS} of the source's brokers"));
    }
    if plan.rate == Some(0) {
        return Err("the rate must be above 0".into());
    }
    if !(1..=MAX_PATTERN_BYTES).contains(&plan.pattern.len()) {
        return Err(format!("the pattern of topics must have 1 to {MAX_PATTERN_BYTES} bytes"));
    }
    compile_pattern(&plan.pattern)
        .map_err(|error| format!("the topics are a regular expression, such as 'orders.*': {error}"))?;
    access(plan).map(drop)
}

fn access(plan: &MirrorPlan) -> Result<(Vec<Address>, Security), String> {
    let brokers = plan.brokers.iter().map(|broker| broker.parse()).collect::<Result<_, _>>()?;
    let tls =
        plan.tls.as_ref().map(tls_config).map(|config| tls::client_config(&config, &Stores::read(&config)?));
    let tls = tls.transpose().map_err(|failure| failure.cause)?.map(Arc::new);
    Ok((brokers, Security { tls, login: plan.login.clone().map(login).map(Arc::new) }))
}

fn secret(Hidden(text): &Hidden) -> Secret {
    text.as_str().into()
}

fn tls_config(stored: &SourceTls) -> TlsConfig {
    let pem = |setting, text| Pem::Inline { setting, text: secret(text) };
    let identity = stored.identity.as_ref();
    TlsConfig {
        identity: identity.map(|(chain, key)| (pem("the mirror's certificate", chain), pem("its key", key))),
        authorities: stored.authorities.as_ref().map(|text| pem("the mirror's authorities", text)),
        key_password: stored.key_password.as_ref().map(secret),
        any_host: stored.any_host,
        ..TlsConfig::default()
    }
}

fn login(stored: SourceLogin) -> Login {
    match stored {
        SourceLogin::Password { scram, user, password } => {
            Login::Password { scram, user, password: secret(&password) }
        }
        SourceLogin::Issuer { url, client, secret: text, scope } => {
            Login::Token(TokenSource::Issuer { url: url.0, client, secret: secret(&text), scope })
        }
    }
}
