//! Keeps what is built from certificates in step with their files.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use rustls::RootCertStore;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::pem;
use crate::config::{Pem, Secret, TlsConfig};
use crate::types::Failure;

const RECHECK_AFTER: Duration = Duration::from_secs(1);

/// What the files of a [`TlsConfig`] held at one moment.
#[derive(PartialEq, Eq)]
pub struct Stores {
    chain: Option<(Pem, Vec<u8>)>,
    key: Option<(Pem, Vec<u8>)>,
    authorities: Option<(Pem, Vec<u8>)>,
}

impl Stores {
    pub fn read(config: &TlsConfig) -> Result<Self, Failure> {
        let read =
            |source: Option<Pem>| source.map(|source| source.read().map(|bytes| (source, bytes))).transpose();
        let (chain, key) = config.identity.clone().unzip();
        Ok(Self { chain: read(chain)?, key: read(key)?, authorities: read(config.authorities.clone())? })
    }

    pub(super) fn identity(
        &self,
        password: Option<&Secret>,
    ) -> Result<Option<(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>)>, Failure> {
        let (Some((chain_source, chain)), Some((key_source, key))) = (&self.chain, &self.key) else {
            return Ok(None);
        };
        Ok(Some((pem::certificates(chain_source, chain)?, pem::private_key(key_source, key, password)?)))
    }

    /// The authorities that are named, or else the system's.
    pub(super) fn roots(&self) -> Result<Arc<RootCertStore>, Failure> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(match &self.authorities {
            Some((source, bytes)) => pem::certificates(source, bytes)?,
            None => rustls_native_certs::load_native_certs().certs,
        });
        if roots.is_empty() {
            let source =
                self.authorities.as_ref().map_or("this system".into(), |(source, _)| source.to_string());
            return Err(Failure::new(format!("{source} has no usable certificate of an authority"))
                .help("name a PEM file with the certificate of the authority that is to be trusted"));
        }
        Ok(roots.into())
    }
}

type Build<T> = fn(&TlsConfig, &Stores) -> Result<T, Failure>;

/// A TLS configuration that is built anew once its files have changed. The old one stays while they are unusable, as
/// they are between the writing of a certificate and of its key.
pub struct Renewed<T> {
    config: TlsConfig,
    build: Build<T>,
    state: Mutex<State<T>>,
}

struct State<T> {
    built: Arc<T>,
    seen: Result<Stores, Failure>,
    checked: Instant,
}

impl<T> Renewed<T> {
    pub fn new(config: TlsConfig, build: Build<T>, now: Instant) -> Result<Self, Failure> {
        let stores = Stores::read(&config)?;
        let state = State { built: build(&config, &stores)?.into(), seen: Ok(stores), checked: now };
        Ok(Self { config, build, state: state.into() })
    }

    /// May read the files, so it is not for a shard's thread.
    pub fn current(&self, now: Instant) -> Arc<T> {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        if now.saturating_duration_since(state.checked) >= RECHECK_AFTER {
            state.checked = now;
            let stores = Stores::read(&self.config);
            if stores != state.seen {
                match stores
                    .as_ref()
                    .map_err(Failure::clone)
                    .and_then(|stores| (self.build)(&self.config, stores))
                {
                    Ok(built) => {
                        tracing::info!("the renewed certificates are in use");
                        state.built = built.into();
                    }
                    Err(failure) => tracing::warn!("the old certificates stay in use: {}", failure.cause),
                }
                state.seen = stores;
            }
        }
        state.built.clone()
    }
}
