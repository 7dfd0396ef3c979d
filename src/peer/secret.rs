//! The secret that the nodes of a cluster share.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use ring::hmac::{self, HMAC_SHA256, Key};

use super::tls::{Certificates, Wire};
use crate::config::TlsConfig;
use crate::types::Failure;

const MIN_BYTES: usize = 16;
const MAX_BYTES: usize = 4096;
const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// With no file the key is empty, so that there is one handshake.
#[derive(Clone, Debug)]
pub struct Secret {
    key: Key,
    is_set: bool,
    /// With these, the secret is proved only within TLS.
    pub(super) certificates: Option<Arc<Certificates>>,
}

impl Secret {
    /// White space around the secret does not count, since editors and `echo` differ in it.
    pub fn load(file: Option<&Path>) -> Result<Self, Failure> {
        let Some(path) = file else { return Ok(Self::new(&[])) };
        let refuse = |problem: String| {
            Failure::new(format!("cannot use peer.secret.file {path:?}: {problem}"))
                .help("give every node the same file, such as the output of `openssl rand -hex 32`")
        };
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
            .map_err(|error| refuse(error.to_string()))?;
        let secret = bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&bytes).trim_ascii();
        if secret.len() < MIN_BYTES || bytes.len() > MAX_BYTES {
            return Err(refuse(format!("the secret must be {MIN_BYTES} to {MAX_BYTES} bytes long")));
        }
        Ok(Self::new(secret))
    }

    pub(super) fn new(secret: &[u8]) -> Self {
        Self { key: Key::new(HMAC_SHA256, secret), is_set: !secret.is_empty(), certificates: None }
    }

    pub fn with_tls(self, config: Option<TlsConfig>) -> Result<Self, Failure> {
        Ok(Self { certificates: config.map(Certificates::load).transpose()?, ..self })
    }

    /// The secret for one connection. One who holds a trusted certificate cannot pass its proofs on to another.
    pub(super) fn bound_to(&self, wire: &dyn Wire) -> std::io::Result<Self> {
        let key = wire.binding()?.map(|binding| Key::new(HMAC_SHA256, &self.prove(&binding)));
        Ok(Self { key: key.unwrap_or_else(|| self.key.clone()), ..self.clone() })
    }

    pub fn is_set(&self) -> bool {
        self.is_set
    }

    pub(super) fn prove(&self, message: &[u8]) -> Vec<u8> {
        hmac::sign(&self.key, message).as_ref().to_vec()
    }

    pub(super) fn is_proved(&self, message: &[u8], proof: &[u8]) -> bool {
        hmac::verify(&self.key, message, proof).is_ok()
    }
}
