//! rustls's configurations for both sides, and its errors in plain words.

use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::{NoServerSessionStorage, WebPkiClientVerifier};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{
    AlertDescription, CertificateError, CipherSuite, ClientConfig, DigitallySignedStruct, Error,
    ProtocolVersion, RootCertStore, ServerConfig, SignatureScheme, SupportedCipherSuite,
};
use x509_cert::Certificate;
use x509_cert::der::{Decode, Encode};

use super::Stores;
use crate::config::{ClientAuth, TlsConfig};
use crate::types::Failure;

fn unusable(error: impl std::fmt::Display) -> Failure {
    Failure::new(format!("cannot set TLS up: {error}"))
        .help("check the ssl.* settings against docs/security.md")
}

#[expect(deprecated, reason = "ring has no post-quantum key exchange, but it builds with a C compiler alone")]
pub fn algorithms() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// Versions are narrowed through their cipher suites.
fn provider(config: &TlsConfig) -> Result<Arc<CryptoProvider>, Failure> {
    let admits = |list: &[String], name: &str| list.is_empty() || list.iter().any(|listed| listed == name);
    let mut provider = algorithms();
    provider.cipher_suites.retain(|suite| {
        let is_new = suite.version().version == ProtocolVersion::TLSv1_3;
        admits(&config.versions, if is_new { "TLSv1.3" } else { "TLSv1.2" })
            && admits(
                &config.cipher_suites,
                &suite.suite().as_str().unwrap_or_default().replace("TLS13_", "TLS_"),
            )
    });
    if provider.cipher_suites.is_empty() {
        return Err(Failure::new(
            "ssl.enabled.protocols and ssl.cipher.suites leave no cipher suite that is built",
        )
        .help("allow TLS 1.3, or TLS 1.2 with ECDHE, and AES-GCM or ChaCha20"));
    }
    // AES-128 is the quickest, and is as strong as the key exchange.
    let is_quickest = |suite: &SupportedCipherSuite| suite.suite() == CipherSuite::TLS13_AES_128_GCM_SHA256;
    provider.cipher_suites.sort_by_key(|suite| !is_quickest(suite));
    Ok(provider.into())
}

fn identity(
    config: &TlsConfig,
    stores: &Stores,
    provider: &CryptoProvider,
) -> Result<Option<Arc<SingleCertAndKey>>, Failure> {
    let (Some((chain, key)), Some((source, key_source))) =
        (stores.identity(config.key_password.as_ref())?, &config.identity)
    else {
        return Ok(None);
    };
    let validity = Certificate::from_der(&chain[0])
        .map(|own| own.tbs_certificate().validity().not_after.to_unix_duration());
    if let Some(end) = validity.ok().filter(|end| end.as_secs() < UnixTime::now().as_secs()) {
        tracing::warn!("the certificate in {source} expired on {}: renew it", date(end.as_secs()));
    }
    match CertifiedKey::from_der(chain, key, provider) {
        Ok(identity) => Ok(Some(Arc::new(identity.into()))),
        Err(Error::InconsistentKeys(_)) => {
            Err(Failure::new(format!("the key in {key_source} does not belong to the first certificate in {source}"))
                .help("use the key that the certificate was made for, and put that certificate before its authorities"))
        }
        Err(error) => Err(Failure::new(format!("cannot use {source}: {}", explain(&error)))
            .help("use an X.509 version 3 certificate, with an RSA key of 2048 to 4096 bits, P-256, P-384 or Ed25519")),
    }
}

pub fn server_config(config: &TlsConfig, stores: &Stores) -> Result<ServerConfig, Failure> {
    let provider = provider(config)?;
    let identity = identity(config, stores, &provider)?.ok_or_else(|| unusable("there is no certificate"))?;
    let verifier =
        || stores.roots().map(|roots| WebPkiClientVerifier::builder_with_provider(roots, provider.clone()));
    let verifier = match config.client_auth {
        ClientAuth::None => WebPkiClientVerifier::no_client_auth(),
        ClientAuth::Requested => verifier()?.allow_unauthenticated().build().map_err(unusable)?,
        ClientAuth::Required => verifier()?.build().map_err(unusable)?,
    };
    let builder = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(unusable)?;
    let mut server = builder.with_client_cert_verifier(verifier).with_cert_resolver(identity);
    // A resumed session would skip the check of the client's certificate.
    (server.session_storage, server.send_tls13_tickets) = (Arc::new(NoServerSessionStorage {}), 0);
    Ok(server)
}

pub fn client_config(config: &TlsConfig, stores: &Stores) -> Result<ClientConfig, Failure> {
    let provider = provider(config)?;
    let identity = identity(config, stores, &provider)?;
    let verifier = WebPkiServerVerifier::builder_with_provider(stores.roots()?, provider.clone())
        .build()
        .map_err(unusable)?;
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(unusable)?;
    let builder = match config.any_host {
        true => builder.dangerous().with_custom_certificate_verifier(Arc::new(Lenient {
            verifier,
            any_host: true,
            known: None,
        })),
        false => builder.with_webpki_verifier(verifier),
    };
    Ok(match identity {
        Some(identity) => builder.with_client_cert_resolver(identity),
        None => builder.with_no_client_auth(),
    })
}

/// For a node that dials a listener with this configuration: its own, or another node's. It shows no certificate.
/// Beside the listener's authorities it trusts its own chain, and it knows its own certificate under any name.
pub fn inside_config(config: &TlsConfig, stores: &Stores) -> Result<ClientConfig, Failure> {
    let provider = provider(config)?;
    let (chain, _) =
        stores.identity(config.key_password.as_ref())?.ok_or_else(|| unusable("there is no certificate"))?;
    let mut roots = stores.roots().map_or_else(|_| RootCertStore::empty(), Arc::unwrap_or_clone);
    let known = chain.first().cloned();
    roots.add_parsable_certificates(chain);
    let verifier = WebPkiServerVerifier::builder_with_provider(roots.into(), provider.clone())
        .build()
        .map_err(unusable)?;
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(unusable)?;
    let verifier = Lenient { verifier, any_host: config.any_host, known };
    Ok(builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier)).with_no_client_auth())
}

#[derive(Debug)]
struct Lenient {
    verifier: Arc<WebPkiServerVerifier>,
    /// The host's name comes last in the verifier's check, so all else has passed by then.
    any_host: bool,
    /// Taken as it is. The handshake still proves that the other side has its key.
    known: Option<CertificateDer<'static>>,
}

impl ServerCertVerifier for Lenient {
    fn verify_server_cert(
        &self,
        own: &CertificateDer,
        chain: &[CertificateDer],
        host: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        use CertificateError::{NotValidForName, NotValidForNameContext};
        match self.verifier.verify_server_cert(own, chain, host, ocsp, now) {
            Err(Error::InvalidCertificate(NotValidForName | NotValidForNameContext { .. }))
                if self.any_host =>
            {
                Ok(ServerCertVerified::assertion())
            }
            _ if self.known.as_ref() == Some(own) => Ok(ServerCertVerified::assertion()),
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        own: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.verifier.verify_tls12_signature(message, own, signed)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        own: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.verifier.verify_tls13_signature(message, own, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.verifier.supported_verify_schemes()
    }
}

/// A certificate's subject as Java writes it (RFC 2253), since that is what existing ACLs hold.
pub fn subject(certificate: &CertificateDer) -> Option<String> {
    const KEYWORDS: [&str; 9] = ["CN", "C", "L", "ST", "O", "OU", "STREET", "DC", "UID"];
    let certificate = Certificate::from_der(certificate).ok()?;
    let attribute =
        |attribute: &x509_cert::attr::AttributeTypeAndValue| match attribute.to_string().split_once('=') {
            Some((keyword, value)) if KEYWORDS.contains(&keyword) => {
                Some(format!("{keyword}={}", value.replace('=', "\\=")))
            }
            _ => {
                let hex: String =
                    attribute.value.to_der().ok()?.iter().map(|byte| format!("{byte:02x}")).collect();
                Some(format!("{}=#{hex}", attribute.oid))
            }
        };
    let parts = certificate.tbs_certificate().subject().iter_rdn();
    let parts = parts.map(|part| Some(part.iter().map(attribute).collect::<Option<Vec<_>>>()?.join("+")));
    let mut parts = parts.collect::<Option<Vec<_>>>()?;
    parts.reverse();
    Some(parts.join(","))
}

fn date(seconds: u64) -> impl std::fmt::Display {
    humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_secs(seconds))
}

/// Why TLS failed. "It" is the other side.
pub fn explain(error: &Error) -> String {
    use AlertDescription::*;
    match error {
        Error::InvalidCertificate(problem) => format!("its certificate {}", flaw(problem)),
        Error::NoCertificatesPresented => "it showed no certificate, and one is required".into(),
        Error::InvalidMessage(_) => "it does not speak TLS".into(),
        Error::AlertReceived(CertificateRequired) => "it requires a client certificate".into(),
        Error::AlertReceived(CertificateExpired) => "it says that our certificate has expired".into(),
        Error::AlertReceived(UnknownCA | DecryptError) => {
            "it does not trust the authority of our certificate".into()
        }
        Error::AlertReceived(BadCertificate | CertificateUnknown | UnsupportedCertificate) => {
            "it refuses our certificate: check its dates, its host names and its authority".into()
        }
        Error::AlertReceived(HandshakeFailure | ProtocolVersion) | Error::PeerIncompatible(_) => {
            format!("it shares no TLS version or cipher suite with us ({error})")
        }
        _ => error.to_string(),
    }
}

fn flaw(problem: &CertificateError) -> String {
    use CertificateError::*;
    match (problem, problem.to_string()) {
        (ExpiredContext { not_after, .. }, _) => format!("expired on {}", date(not_after.as_secs())),
        (Expired, _) => "has expired".into(),
        (NotValidYetContext { not_before, .. }, _) => {
            format!("is not valid until {}", date(not_before.as_secs()))
        }
        (UnknownIssuer | BadSignature, _) => "is not signed by a trusted authority".into(),
        (NotValidForNameContext { expected, presented }, _) => {
            format!("is not for the host {}, but for [{}]", expected.to_str(), presented.join(", "))
        }
        (_, text) if text.contains("CaUsedAsEndEntity") => {
            "is that of an authority, not one that an authority signed".into()
        }
        (_, text) if text.contains("UnsupportedCertVersion") => {
            "is older than X.509 version 3: give it an extension".into()
        }
        (_, text) => format!("is not valid: {text}"),
    }
}
