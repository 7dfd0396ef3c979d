//! Checks a JSON Web Token against its issuer's public keys. Only public-key signatures count, and the key decides
//! which algorithms it is for, so a token cannot choose a weaker check.

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use ring::signature::{self, RsaPublicKeyComponents, UnparsedPublicKey, VerificationAlgorithm};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::config::TokenConfig;
use crate::types::Timestamp;

fn decode(text: &str) -> Option<Vec<u8>> {
    BASE64.decode(text.trim_end_matches('=')).ok()
}

/// One member of a key set (RFC 7517).
#[derive(Default, Deserialize)]
#[serde(default)]
struct Key {
    kty: String,
    kid: Option<String>,
    alg: Option<String>,
    r#use: Option<String>,
    crv: String,
    n: String,
    e: String,
    x: String,
    y: String,
}

impl Key {
    fn verify(&self, algorithm: &str, message: &[u8], signature: &[u8]) -> Option<()> {
        let rsa = |parameters| {
            // Some issuers write the modulus as a signed number.
            let n: Vec<u8> = decode(&self.n)?.into_iter().skip_while(|&byte| byte == 0).collect();
            RsaPublicKeyComponents { n, e: decode(&self.e)? }.verify(parameters, message, signature).ok()
        };
        let curve = |algorithm: &'static dyn VerificationAlgorithm, tag: &[u8]| {
            let point = [tag, &decode(&self.x)?, &decode(&self.y)?].concat();
            UnparsedPublicKey::new(algorithm, point).verify(message, signature).ok()
        };
        match (algorithm, self.kty.as_str(), self.crv.as_str()) {
            _ if self.alg.as_deref().is_some_and(|own| own != algorithm) => None,
            ("RS256", "RSA", _) => rsa(&signature::RSA_PKCS1_2048_8192_SHA256),
            ("RS384", "RSA", _) => rsa(&signature::RSA_PKCS1_2048_8192_SHA384),
            ("RS512", "RSA", _) => rsa(&signature::RSA_PKCS1_2048_8192_SHA512),
            ("PS256", "RSA", _) => rsa(&signature::RSA_PSS_2048_8192_SHA256),
            ("PS384", "RSA", _) => rsa(&signature::RSA_PSS_2048_8192_SHA384),
            ("PS512", "RSA", _) => rsa(&signature::RSA_PSS_2048_8192_SHA512),
            ("ES256", "EC", "P-256") => curve(&signature::ECDSA_P256_SHA256_FIXED, &[4]),
            ("ES384", "EC", "P-384") => curve(&signature::ECDSA_P384_SHA384_FIXED, &[4]),
            ("EdDSA" | "Ed25519", "OKP", "Ed25519") => curve(&signature::ED25519, &[]),
            _ => None,
        }
    }
}

#[derive(Default, Deserialize)]
pub struct Keys {
    keys: Vec<Key>,
}

impl Keys {
    pub fn parse(json: &[u8]) -> Result<Self, String> {
        let mut set: Self = serde_json::from_str(&encoding_rs::UTF_8.decode(json).0)
            .map_err(|error| format!("it is not a JSON Web Key Set (line {})", error.line()))?;
        set.keys.retain(|key| key.r#use.as_deref().is_none_or(|purpose| purpose == "sig"));
        if set.keys.is_empty() { Err("it holds no key for signatures".into()) } else { Ok(set) }
    }

    /// Whether any key could have signed the token. If not, the issuer may have a new one.
    pub fn may_have_signed(&self, token: &Token) -> bool {
        self.candidates(token).next().is_some()
    }

    fn candidates(&self, token: &Token) -> impl Iterator<Item = &Key> {
        self.keys.iter().filter(|key| token.header.kid.is_none() || key.kid == token.header.kid)
    }
}

#[derive(Deserialize)]
struct Header {
    alg: String,
    kid: Option<String>,
    crit: Option<IgnoredAny>,
}

/// One that is not yet checked.
pub struct Token {
    header: Header,
    /// Parsed only once the signature holds, since a tree of JSON can take ninety times the memory of its text.
    claims: Vec<u8>,
    signed: String,
    signature: Vec<u8>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Claims {
    pub user: String,
    /// How much longer the token is good for.
    pub left: Duration,
}

impl Token {
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let parse = || {
            let (signed, signature) = text.rsplit_once('.')?;
            let (header, claims) = signed.split_once('.')?;
            Some(Self {
                header: serde_json::from_slice(&decode(header)?)
                    .ok()
                    .filter(|it: &Header| it.crit.is_none())?,
                claims: decode(claims)?,
                signed: signed.to_owned(),
                signature: decode(signature)?,
            })
        };
        parse().ok_or("the token is not a signed JWT")
    }

    pub fn verify(&self, keys: &Keys, config: &TokenConfig, now: Timestamp) -> Result<Claims, &'static str> {
        let signs = |key: &Key| key.verify(&self.header.alg, self.signed.as_bytes(), &self.signature);
        keys.candidates(self).find_map(signs).ok_or("none of the issuer's keys has signed the token")?;

        let claims: Value = serde_json::from_slice(&self.claims).map_err(|_| "the token is not JSON")?;
        let (now, skew) = (now.0 as f64 / 1000.0, config.clock_skew.as_secs_f64());
        let left = claims["exp"].as_f64().ok_or("the token has no expiry")? - now;
        let audiences = claims["aud"].as_array().map_or(std::slice::from_ref(&claims["aud"]), Vec::as_slice);
        let is_ours = |audience: &Value| config.audiences.iter().any(|ours| audience == ours);
        if left + skew <= 0.0 {
            return Err("the token has expired");
        }
        if claims["nbf"].as_f64().is_some_and(|start| start > now + skew) {
            return Err("the token is not valid yet");
        }
        if config.issuer.as_ref().is_some_and(|issuer| claims["iss"] != *issuer) {
            return Err("the token is from another issuer");
        }
        if !config.audiences.is_empty() && !audiences.iter().any(is_ours) {
            return Err("the token is meant for another audience");
        }
        // The skew counts only for a token that needs it, so that clients renew before the expiry.
        let left =
            Duration::from_secs_f64((if left > 0.0 { left } else { left + skew }).min(u32::MAX.into()));
        Ok(Claims { user: user(&claims, config).ok_or("the token names no user")?, left })
    }

    /// For a token that has been verified elsewhere.
    pub fn user(&self, config: &TokenConfig) -> Option<String> {
        user(&serde_json::from_slice(&self.claims).ok()?, config)
    }
}

fn user(claims: &Value, config: &TokenConfig) -> Option<String> {
    claims[&config.subject_claim].as_str().map(str::trim).filter(|user| !user.is_empty()).map(Into::into)
}
