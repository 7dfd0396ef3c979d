//! The security settings as plain values. They are fixed at the start.
//!
//! As in Kafka, `listener.name.NAME.SETTING` gives one listener its own value, and
//! `listener.name.NAME.MECHANISM.SETTING` gives one of its mechanisms one.

pub mod jaas;
mod resolve;
mod secret;
pub(super) mod table;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

pub(super) use resolve::{of_listener, protocol, resolve};
pub use secret::{Pem, Secret, read_small_file};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug)]
pub struct SecurityConfig {
    /// The listeners for clients, by name.
    pub listeners: BTreeMap<String, ListenerSecurity>,
    pub peer_tls: Option<TlsConfig>,
    pub http_tls: Option<TlsConfig>,
    /// `None` lets everyone do everything.
    pub acls: Option<AclConfig>,
    pub admin: Option<(String, Password)>,
    pub max_login: Duration,
    pub failure_delay: Duration,
    /// How far a client may run ahead of its quota.
    pub quota_burst: Duration,
}

#[derive(Clone, Debug)]
pub enum Password {
    Given(Secret),
    InFile(PathBuf),
}

#[derive(Clone, Debug, Default)]
pub struct AclConfig {
    /// Principals, such as `User:admin`.
    pub super_users: Vec<String>,
    pub open_without_acl: bool,
}

#[derive(Clone, Debug)]
pub struct ListenerSecurity {
    pub tls: Option<TlsConfig>,
    pub sasl: Option<SaslConfig>,
}

#[derive(Clone, Debug, Default)]
pub struct TlsConfig {
    /// This side's certificate chain and its key.
    pub identity: Option<(Pem, Pem)>,
    pub key_password: Option<Secret>,
    /// With none, one who dials trusts the system's.
    pub authorities: Option<Pem>,
    pub client_auth: ClientAuth,
    pub mapping_rules: String,
    /// Empty lists narrow nothing.
    pub versions: Vec<String>,
    pub cipher_suites: Vec<String>,
    pub any_host: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ClientAuth {
    #[default]
    None,
    Requested,
    Required,
}

#[derive(Clone, Debug)]
pub struct SaslConfig {
    /// Each with how long its logins last.
    pub mechanisms: Vec<(Mechanism, Option<Duration>)>,
    /// With none, PLAIN checks passwords against the stored users.
    pub plain_users: BTreeMap<String, Secret>,
    pub tokens: Option<TokenConfig>,
    pub max_frame_bytes: usize,
}

#[derive(Clone, Debug)]
pub struct TokenConfig {
    pub keys_url: String,
    pub keys_refresh: Duration,
    /// How much longer the keys count while they cannot be fetched.
    pub keys_grace: Duration,
    pub issuer: Option<String>,
    /// An empty list takes any.
    pub audiences: Vec<String>,
    pub subject_claim: String,
    pub clock_skew: Duration,
}

/// Stored in metadata, and numbered as on the wire.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[repr(i8)]
pub enum Scram {
    Sha256 = 1,
    Sha512 = 2,
}

impl Scram {
    pub const ALL: [Self; 2] = [Self::Sha256, Self::Sha512];

    pub fn from_code(code: i8) -> Option<Self> {
        Self::ALL.into_iter().find(|&scram| scram as i8 == code)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mechanism {
    Plain,
    Scram(Scram),
    OAuthBearer,
}

impl Mechanism {
    pub const ALL: [Self; 4] =
        [Self::Plain, Self::Scram(Scram::Sha256), Self::Scram(Scram::Sha512), Self::OAuthBearer];

    pub fn name(self) -> &'static str {
        match self {
            Self::Plain => "PLAIN",
            Self::Scram(Scram::Sha256) => "SCRAM-SHA-256",
            Self::Scram(Scram::Sha512) => "SCRAM-SHA-512",
            Self::OAuthBearer => "OAUTHBEARER",
        }
    }

    pub fn named(name: &str) -> Result<Self, String> {
        Self::ALL
            .into_iter()
            .find(|mechanism| mechanism.name().eq_ignore_ascii_case(name))
            .ok_or_else(|| format!("the mechanism must be one of {}", Self::ALL.map(Self::name).join(", ")))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Protocol {
    pub tls: bool,
    pub sasl: bool,
}

impl Protocol {
    pub const PLAINTEXT: Self = Self { tls: false, sasl: false };

    pub fn named(name: &str) -> Option<Self> {
        match name.to_ascii_uppercase().as_str() {
            "PLAINTEXT" => Some(Self::PLAINTEXT),
            "SSL" => Some(Self { tls: true, sasl: false }),
            "SASL_PLAINTEXT" => Some(Self { tls: false, sasl: true }),
            "SASL_SSL" => Some(Self { tls: true, sasl: true }),
            _ => None,
        }
    }
}
