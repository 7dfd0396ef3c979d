//! SCRAM (RFC 5802), from both sides. As in Kafka, passwords are not normalised and there is no channel binding.

use std::num::NonZeroU32;
use std::ops::RangeInclusive;

use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;
use ring::{digest, hmac, pbkdf2};

use super::{random, same_secret};
use crate::config::Scram;
use crate::metadata::Credential;

/// Kafka's range.
pub const ITERATIONS: RangeInclusive<u32> = 4096..=16_384;

/// Salts are text of this length, like those of Kafka's tools.
pub const SALT_LEN: usize = 26;
/// Several copies of a stranger's first message are kept until its second. The longest name fits twice, escaped.
const MAX_HELLO_BYTES: usize = 8 << 10;
const MALFORMED: &str = "the SCRAM message is malformed";

fn algorithms(scram: Scram) -> (hmac::Algorithm, pbkdf2::Algorithm) {
    match scram {
        Scram::Sha256 => (hmac::HMAC_SHA256, pbkdf2::PBKDF2_HMAC_SHA256),
        Scram::Sha512 => (hmac::HMAC_SHA512, pbkdf2::PBKDF2_HMAC_SHA512),
    }
}

pub(super) fn sign(scram: Scram, key: &[u8], message: &[u8]) -> Vec<u8> {
    hmac::sign(&hmac::Key::new(algorithms(scram).0, key), message).as_ref().to_vec()
}

fn hash(scram: Scram, bytes: &[u8]) -> Vec<u8> {
    digest::digest(algorithms(scram).0.digest_algorithm(), bytes).as_ref().to_vec()
}

fn xor(one: &[u8], other: &[u8]) -> Vec<u8> {
    one.iter().zip(other).map(|(one, other)| one ^ other).collect()
}

/// Random bytes as digits and lower-case letters.
pub fn as_text(bytes: &[u8]) -> String {
    bytes.iter().filter_map(|byte| char::from_digit(u32::from(byte % 36), 36)).collect()
}

/// For a salt or a nonce.
pub fn fresh_text() -> String {
    as_text(&random::<SALT_LEN>())
}

/// Slow on purpose: about a millisecond.
pub fn salt_password(scram: Scram, password: &str, salt: &[u8], iterations: u32) -> Vec<u8> {
    let (hmac, algorithm) = algorithms(scram);
    let mut salted = vec![0; hmac.digest_algorithm().output_len()];
    let iterations = NonZeroU32::new(iterations).unwrap_or(NonZeroU32::MIN);
    pbkdf2::derive(algorithm, iterations, salt, password.as_bytes(), &mut salted);
    salted
}

pub fn credential(scram: Scram, salted_password: &[u8], salt: &[u8], iterations: u32) -> Credential {
    Credential {
        salt: salt.to_vec(),
        iterations,
        stored_key: hash(scram, &sign(scram, salted_password, b"Client Key")),
        server_key: sign(scram, salted_password, b"Server Key"),
    }
}

pub fn has_password(scram: Scram, known: &Credential, password: &str) -> bool {
    let salted = salt_password(scram, password, &known.salt, known.iterations);
    same_secret(&credential(scram, &salted, &known.salt, known.iterations).stored_key, &known.stored_key)
}

/// The values of a message's first attributes, which must have these letters. Extensions may follow.
fn attributes<'a, const N: usize>(message: &'a str, names: [&str; N]) -> Result<[&'a str; N], &'static str> {
    let values = message.split(',').zip(names).filter_map(|(attribute, name)| attribute.strip_prefix(name));
    Vec::from_iter(values).try_into().map_err(|_| MALFORMED)
}

fn decode(text: &str) -> Result<Vec<u8>, &'static str> {
    BASE64.decode(text).map_err(|_| MALFORMED)
}

/// The client's first message.
pub struct Hello {
    pub user: String,
    header: String,
    bare: String,
    nonce: String,
}

impl Hello {
    pub fn parse(message: &str) -> Result<Self, &'static str> {
        if message.len() > MAX_HELLO_BYTES {
            return Err("the first SCRAM message is longer than 8 KiB");
        }
        let [binding, acting_as, bare] =
            Vec::from_iter(message.splitn(3, ',')).try_into().map_err(|_| MALFORMED)?;
        let [user, nonce] = attributes(bare, ["n=", "r="])?;
        if !["n", "y"].contains(&binding) || user.is_empty() || nonce.is_empty() {
            return Err(MALFORMED);
        }
        if !acting_as.is_empty() && acting_as.strip_prefix("a=") != Some(user) {
            return Err("a user may not act as another");
        }
        if bare.split(',').any(|extension| extension == "tokenauth=true") {
            return Err("delegation tokens are not built");
        }
        let user = user.replace("=2C", ",").replace("=3D", "=");
        Ok(Self { user, header: format!("{binding},{acting_as},"), bare: bare.into(), nonce: nonce.into() })
    }
}

/// The server's side, between its two messages.
pub struct Challenge {
    pub hello: Hello,
    pub message: String,
    scram: Scram,
    nonce: String,
}

impl Challenge {
    pub fn new(scram: Scram, hello: Hello, known: &Credential, own_nonce: &str) -> Self {
        let nonce = format!("{}{own_nonce}", hello.nonce);
        let message = format!("r={nonce},s={},i={}", BASE64.encode(&known.salt), known.iterations);
        Self { hello, message, scram, nonce }
    }

    /// The server's last message, or `None` if the client does not know the password.
    pub fn verify(&self, answer: &str, known: &Credential) -> Result<Option<String>, &'static str> {
        let (unproven, proof) = answer.rsplit_once(",p=").ok_or(MALFORMED)?;
        let ([binding, nonce], proof) = (attributes(unproven, ["c=", "r="])?, decode(proof)?);
        // librdkafka before 2.6.1 puts its own nonce in front once more.
        let fresh = nonce == self.nonce || nonce.strip_prefix(&self.hello.nonce) == Some(&self.nonce);
        if !fresh || decode(binding)? != self.hello.header.as_bytes() {
            return Err("the SCRAM message does not belong to this exchange");
        }
        let transcript = format!("{},{},{unproven}", self.hello.bare, self.message);
        let signature = sign(self.scram, &known.stored_key, transcript.as_bytes());
        let proven = same_secret(&hash(self.scram, &xor(&proof, &signature)), &known.stored_key);
        let last = format!("v={}", BASE64.encode(sign(self.scram, &known.server_key, transcript.as_bytes())));
        Ok((proven && proof.len() == signature.len()).then_some(last))
    }
}

/// The client's side.
pub struct Attempt {
    scram: Scram,
    bare: String,
    nonce: String,
}

impl Attempt {
    pub fn new(scram: Scram, user: &str, nonce: String) -> Self {
        Self { scram, bare: format!("n={},r={nonce}", user.replace('=', "=3D").replace(',', "=2C")), nonce }
    }

    pub fn hello(&self) -> String {
        format!("n,,{}", self.bare)
    }

    /// The answer to the server's challenge, and what a server that knows the user then says.
    pub fn answer(&self, challenge: &str, password: &str) -> Result<(String, String), &'static str> {
        let [nonce, salt, iterations] = attributes(challenge, ["r=", "s=", "i="])?;
        let iterations =
            iterations.parse().ok().filter(|count| (*ITERATIONS.start()..=1_000_000).contains(count));
        let iterations = iterations.ok_or("the broker asks for too few or too many SCRAM iterations")?;
        if !nonce.starts_with(&self.nonce) {
            return Err("the SCRAM message does not belong to this exchange");
        }
        let salted = salt_password(self.scram, password, &decode(salt)?, iterations);
        let keys = credential(self.scram, &salted, &[], iterations);
        let unproven = format!("c=biws,r={nonce}");
        let transcript = format!("{},{challenge},{unproven}", self.bare);
        let [ours, theirs] =
            [keys.stored_key, keys.server_key].map(|key| sign(self.scram, &key, transcript.as_bytes()));
        let proof = BASE64.encode(xor(&sign(self.scram, &salted, b"Client Key"), &ours));
        Ok((format!("{unproven},p={proof}"), format!("v={}", BASE64.encode(theirs))))
    }
}
