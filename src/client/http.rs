//! The two calls that tokens need of their issuer. They block.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use ureq::Agent;
use ureq::tls::{Certificate, RootCerts, TlsConfig};

use crate::config::read_small_file;
use crate::security::tls::algorithms;

const PATIENCE: Duration = Duration::from_secs(10);
const MAX_BODY_BYTES: u64 = 1 << 20;

/// It trusts the system's authorities, or those in `SSL_CERT_FILE`.
fn agent(url: &str) -> Agent {
    let secure = url.starts_with("https:");
    let roots = if secure { rustls_native_certs::load_native_certs().certs } else { Vec::new() };
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::from(roots.iter().map(|root| Certificate::from_der(root).to_owned())))
        .unversioned_rustls_crypto_provider(Arc::new(algorithms()));
    Agent::config_builder()
        .tls_config(tls.build())
        .https_only(secure)
        .timeout_global(Some(PATIENCE))
        .build()
        .into()
}

fn body(response: Result<ureq::http::Response<ureq::Body>, ureq::Error>) -> Result<Vec<u8>, String> {
    let read = response.and_then(|mut it| it.body_mut().with_config().limit(MAX_BODY_BYTES).read_to_vec());
    read.map_err(|error| error.to_string())
}

pub fn file_path(url: &str) -> Option<&Path> {
    url.strip_prefix("file://").or(url.strip_prefix("file:")).map(Path::new)
}

pub fn get(url: &str) -> Result<Vec<u8>, String> {
    match file_path(url) {
        Some(path) => read_small_file(path).map_err(|failure| failure.cause),
        None => body(agent(url).get(url).call()),
    }
}

pub(super) fn post_form(url: &str, authorization: &str, form: Vec<(&str, &str)>) -> Result<Vec<u8>, String> {
    body(agent(url).post(url).header("Authorization", authorization).send_form(form))
}
