//! Finds certificates and keys in PEM text, and says how to convert what is not PEM.

use std::sync::LazyLock;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use regex::Regex;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::config::Pem;
use crate::types::Failure;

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

pub fn private_key(source: &Pem, bytes: &[u8]) -> Result<PrivateKeyDer<'static>, Failure> {
    let key = sections(bytes).into_iter().find(|(label, _)| label.ends_with("PRIVATE KEY"));
    let (label, body) = key.ok_or_else(|| lacks("private key", source, bytes))?;
    if label.starts_with("ENCRYPTED") || body.starts_with("Proc-Type") {
        return Err(Failure::new(format!("the private key in {source} is encrypted")).help(format!(
            "decrypt it with `openssl pkey -in {} -out key.pem`, and name key.pem as the key's file",
            shell_word(source)
        )));
    }
    PrivateKeyDer::try_from(decode(source, &body)?)
        .map_err(|_| Failure::new(format!("{source} holds a damaged private key")).help("copy it again"))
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
