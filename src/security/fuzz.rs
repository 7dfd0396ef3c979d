//! Fuzzes what a stranger says to log in.

use std::sync::LazyLock;
use std::time::Duration;

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD as BASE64_URL};
use ring::signature::{Ed25519KeyPair, KeyPair};
use serde_json::{Value, json};

use super::sasl::{bearer_message, parse_bearer, parse_plain, plain_message};
use super::scram::{self, Attempt, Challenge, Hello};
use super::{Keys, Token};
use crate::config::{Scram, TokenConfig};
use crate::types::Timestamp;
use crate::wire::fuzz::{Parser, join, split};

fn texts<const N: usize>(input: &[u8]) -> Option<[&str; N]> {
    let texts = split(input).into_iter().map(|piece| str::from_utf8(piece).ok());
    texts.collect::<Option<Vec<_>>>()?.try_into().ok()
}

pub const PLAIN: Parser = Parser { seeds: || vec![b"user\0user\0password".into()], check: check_plain };

fn check_plain(input: &[u8]) -> bool {
    let Some((user, password)) = texts(input).and_then(|[message]| parse_plain(message).ok()) else {
        return false;
    };
    assert!(!user.is_empty() && !password.is_empty());
    assert_eq!(parse_plain(&plain_message(user, password)), Ok((user, password)));
    true
}

/// The input is a client's first message, and its second up to the proof.
pub const SCRAM: Parser =
    Parser { seeds: || vec![join(&["n,,n=a=2Cb,r=theirs,x=y", "c=biws,r=theirsours"])], check: check_scram };

fn check_scram(input: &[u8]) -> bool {
    const SALTED: &[u8] = b"a salted password";
    let Some([first, unproven]) = texts(input) else { return false };
    let Ok(hello) = Hello::parse(first) else { return false };
    let scram = Scram::Sha256;
    let again = Hello::parse(&Attempt::new(scram, &hello.user, "nonce".into()).hello());
    assert_eq!(again.unwrap().user, hello.user);

    let known = scram::credential(scram, SALTED, b"salt", 4096);
    let challenge = Challenge::new(scram, hello, &known, "ours");
    let transcript = format!("{},{},{unproven}", first.splitn(3, ',').last().unwrap(), challenge.message);
    let signature = scram::sign(scram, &known.stored_key, transcript.as_bytes());
    let answer = |salted: &[u8]| {
        let key = scram::sign(scram, salted, b"Client Key");
        let proof = Vec::from_iter(key.iter().zip(&signature).map(|(key, signature)| key ^ signature));
        format!("{unproven},p={}", BASE64_STANDARD.encode(proof))
    };
    for guess in [unproven, &answer(b"another")] {
        assert!(
            !matches!(challenge.verify(guess, &known), Ok(Some(_))),
            "nobody gets in without the password"
        );
    }
    let Ok(last_word) = challenge.verify(&answer(SALTED), &known) else { return false };
    assert!(last_word.is_some() && unproven.contains("ours"));
    true
}

/// The input is the issuer's keys, the header and the claims of a token that it signs, and a stranger's message.
pub const TOKEN: Parser = Parser { seeds: token_seeds, check: check_token };

const NOW_SECONDS: i64 = 1000;

static ISSUER: LazyLock<Ed25519KeyPair> =
    LazyLock::new(|| Ed25519KeyPair::from_seed_unchecked(&[7; 32]).unwrap());

fn key_set() -> String {
    let own =
        json!({"kty": "OKP", "crv": "Ed25519", "kid": "k", "x": BASE64_URL.encode(ISSUER.public_key())});
    let others = [json!({"kty": "RSA", "n": "AAEB", "e": "AQAB"}), json!({"kty": "EC", "crv": "P-256"})];
    json!({"keys": [own, others[0], others[1]]}).to_string()
}

fn token_seeds() -> Vec<Vec<u8>> {
    let claims = json!({"sub": "user", "iss": "issuer", "aud": ["other", "ours"], "nbf": 999, "exp": 2000});
    let seed = |algorithm: &str| {
        let forged = format!("{}.e30.AAAA", BASE64_URL.encode(json!({"alg": algorithm}).to_string()));
        join(&[key_set(), r#"{"alg":"EdDSA","kid":"k"}"#.into(), claims.to_string(), bearer_message(&forged)])
    };
    ["none", "RS256", "ES256", "EdDSA"].map(seed).into()
}

fn check_token(input: &[u8]) -> bool {
    let Some([keys, header, claims, message]) = texts(input) else { return false };
    let config = TokenConfig {
        keys_url: String::new(),
        keys_refresh: Duration::ZERO,
        keys_grace: Duration::ZERO,
        issuer: Some("issuer".into()),
        audiences: vec!["ours".into()],
        subject_claim: "sub".into(),
        clock_skew: Duration::from_secs(30),
    };
    let verify = |keys: &str, token: &str| {
        let keys = Keys::parse(keys.as_bytes()).ok()?;
        Token::parse(token).ok()?.verify(&keys, &config, Timestamp(NOW_SECONDS * 1000)).ok()
    };
    if let Ok((_, forged)) = parse_bearer(message) {
        assert_eq!(parse_bearer(&bearer_message(forged)), Ok((None, forged)));
        assert_eq!(verify(&key_set(), forged), None, "nobody gets in without the issuer's signature");
    }

    let signed = format!("{}.{}", BASE64_URL.encode(header), BASE64_URL.encode(claims));
    let token = format!("{signed}.{}", BASE64_URL.encode(ISSUER.sign(signed.as_bytes())));
    let Some(login) = verify(keys, &token) else { return false };
    let claims: Value = serde_json::from_str(claims).unwrap();
    assert_eq!(claims["sub"].as_str().map(str::trim), Some(&*login.user));
    assert!(
        !login.user.is_empty() && claims["iss"] == "issuer" && claims["aud"].to_string().contains("\"ours\"")
    );
    assert!(login.left.as_secs_f64() <= claims["exp"].as_f64().unwrap() - (NOW_SECONDS - 31) as f64);
    true
}
