//! Finds certificates and keys in PEM text, and says how to convert what is not PEM.

use std::sync::LazyLock;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use pkcs8::pkcs5::pbes2::{Kdf, ScryptParams};
use pkcs8::{EncryptedPrivateKeyInfoRef, pkcs5};
use regex::Regex;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::config::{Pem, Secret};
use crate::types::Failure;

/// A key says how long it takes to open, and a mirror's comes from a client. OpenSSL's defaults are 2,048 rounds of
/// PBKDF2 and 131,072 of scrypt.
const MAX_WORK: u64 = 1_000_000;

/// It asks for no line breaks, since a properties file joins the lines of a value.
static SECTION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new("(?s)-----BEGIN ([A-Z0-9 ]+)-----(.*?)-----END ").expect("the pattern is valid")
});

/// The label and the body of each section.
fn sections(bytes: &[u8]) -> Vec<(String, String)> {
    let text = encoding_rs::UTF_8.decode(bytes).0;
    SECTION.captures_iter(&text).map(|it| (it[1].to_owned(), it[2].split_whitespace().collect())).collect()
}

fn decode(source: &Pem, body: &str) -> Result<Vec<u8>, Failure> {
    let damaged = |_| {
        Failure::new(format!("{source} is damaged: it holds text that is not base64")).help("copy it again")
    };
    BASE64_STANDARD.decode(body).map_err(damaged)
}

pub fn certificates(source: &Pem, bytes: &[u8]) -> Result<Vec<CertificateDer<'static>>, Failure> {
    let bodies = sections(bytes).into_iter().filter(|(label, _)| label == "CERTIFICATE");
    let found: Vec<_> =
        bodies.map(|(_, body)| Ok(decode(source, &body)?.into())).collect::<Result<_, Failure>>()?;
    if found.is_empty() { Err(lacks("certificate", source, bytes)) } else { Ok(found) }
}

pub fn private_key(
    source: &Pem,
    bytes: &[u8],
    password: Option<&Secret>,
) -> Result<PrivateKeyDer<'static>, Failure> {
    let key = sections(bytes).into_iter().find(|(label, _)| label.ends_with("PRIVATE KEY"));
    let (label, body) = key.ok_or_else(|| lacks("private key", source, bytes))?;
    if body.starts_with("Proc-Type") {
        return Err(old_cipher(source));
    }
    let mut der = decode(source, &body)?;
    if label.starts_with("ENCRYPTED") {
        der = decrypt(source, &der, password)?;
    }
    PrivateKeyDer::try_from(der)
        .map_err(|_| Failure::new(format!("{source} holds a damaged private key")).help("copy it again"))
}

fn decrypt(source: &Pem, der: &[u8], password: Option<&Secret>) -> Result<Vec<u8>, Failure> {
    use pkcs5::Error::{NoPbes1CryptSupport, UnsupportedAlgorithm};
    let locked = |cause: &str| {
        Failure::new(format!("the private key in {source} {cause}"))
            .help("give its password as ssl.key.password")
    };
    let key = EncryptedPrivateKeyInfoRef::try_from(der).map_err(|_| old_cipher(source))?;
    // The library panics on a scrypt cost of 0.
    if key.encryption_algorithm.pbes2().is_some_and(|it| !(1..=MAX_WORK).contains(&work(&it.kdf))) {
        return Err(Failure::new(format!(
            "the private key in {source} must take 1 to {MAX_WORK} rounds to open"
        ))
        .help("encrypt it again with the defaults of `openssl pkcs8 -topk8`"));
    }
    match key.decrypt(password.ok_or_else(|| locked("is encrypted"))?.expose()) {
        Ok(plain) => Ok(plain.as_bytes().to_vec()),
        Err(pkcs8::Error::EncryptedPrivateKey(NoPbes1CryptSupport | UnsupportedAlgorithm { .. })) => {
            Err(old_cipher(source))
        }
        Err(_) => Err(locked("has another password")),
    }
}

fn work(kdf: &Kdf) -> u64 {
    let of_scrypt = |it: &ScryptParams| {
        it.cost_parameter.saturating_mul(u64::from(it.block_size) * u64::from(it.parallelization))
    };
    kdf.pbkdf2().map(|it| it.iteration_count.into()).or(kdf.scrypt().map(of_scrypt)).unwrap_or(u64::MAX)
}

fn old_cipher(source: &Pem) -> Failure {
    Failure::new(format!("the private key in {source} is encrypted, but not as PKCS#8 with AES and SHA-2")).help(format!(
        "convert it with `openssl pkcs8 -topk8 -v2 aes256 -in {} -out key.pem`, and name key.pem as the key's file",
        shell_word(source)
    ))
}

fn lacks(what: &str, source: &Pem, bytes: &[u8]) -> Failure {
    let file = shell_word(source);
    let to_pem = |file: &str| format!("openssl pkcs12 -in {file} -nodes -out store.pem");
    let (form, command) = match bytes {
        [0xfe, 0xed, 0xfe, 0xed, ..] | [0xce, 0xce, 0xce, 0xce, ..] => {
            let to_pkcs12 = format!(
                "keytool -importkeystore -srckeystore {file} -destkeystore store.p12 -deststoretype PKCS12"
            );
            ("a Java key store", format!("{to_pkcs12} && {}", to_pem("store.p12")))
        }
        [0x30, 0x82, _, _, 2, 1, 3, ..] | [0x30, 0x83, _, _, _, 2, 1, 3, ..] | [0x30, 0x80, 2, 1, 3, ..] => {
            ("a PKCS#12 store", to_pem(&file))
        }
        [0x30, 0x82, _, _, 0x30, ..] => {
            ("DER", format!("openssl x509 -inform DER -in {file} -out store.pem"))
        }
        _ => {
            return Failure::new(format!("{source} holds no {what}"))
                .help(format!("it must be PEM text with a line -----BEGIN {}-----", what.to_uppercase()));
        }
    };
    Failure::new(format!("{source} is {form}, and only PEM is read"))
        .help(format!("convert it with `{command}`, and name store.pem in its place"))
}

fn shell_word(source: &Pem) -> String {
    match source {
        Pem::File(path) => format!("'{}'", path.to_string_lossy().replace('\'', r"'\''")),
        Pem::Inline { .. } => "FILE".into(),
    }
}
