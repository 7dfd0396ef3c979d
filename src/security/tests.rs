use std::net::IpAddr;
use std::time::{Duration, Instant};

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use ring::signature::{Ed25519KeyPair, KeyPair};
use serde_json::{Value, json};

use super::*;
use crate::config::{AclConfig, Scram, TokenConfig};
use crate::metadata::{
    Access, AccessChange, Acl, Entity, EntityName, Flow, Image, Operation, Record, ResourceType,
};
use crate::types::Timestamp;

/// Kafka's rule, read off every ACL in turn.
fn allowed_by_scan(
    acls: &[Acl],
    open: bool,
    host: &str,
    operation: Operation,
    kind: ResourceType,
    name: &str,
) -> bool {
    use Operation::*;
    let covers = |acl: &&Acl| match acl.prefixed {
        true => acl.kind == kind && name.starts_with(&*acl.name),
        false => acl.kind == kind && ["*", name].contains(&&*acl.name),
    };
    let applies = |acl: &&Acl| {
        let implied = match operation {
            Describe => [Read, Write, Delete, Alter].contains(&acl.operation),
            DescribeConfigs => acl.operation == AlterConfigs,
            _ => false,
        };
        ["User:a", "User:*"].contains(&&*acl.principal)
            && ["*", host, "10.0.0.0/8"].contains(&&*acl.host)
            && ([All, operation].contains(&acl.operation) || (acl.allow && implied))
    };
    let verdicts: Vec<bool> = acls.iter().filter(covers).filter(applies).map(|acl| acl.allow).collect();
    (open && !acls.iter().any(|acl| covers(&acl))) || (verdicts.contains(&true) && !verdicts.contains(&false))
}

#[test]
fn the_index_agrees_with_a_scan_of_every_acl() {
    let names = ["*", "a", "ab", "abc", "b", "é", "éa"];
    let kinds = [ResourceType::Topic, ResourceType::Group];
    let mut allowed = 0;
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut access, mut acls, mut cache) = (Access::default(), Vec::new(), GrantCache::default());
        let config = AclConfig { open_without_acl: random.bool(), ..AclConfig::default() };
        for _ in 0..12 {
            let acl = Acl {
                principal: random.choice(["User:a", "User:ab", "User:*"]).unwrap().into(),
                kind: random.choice(kinds).unwrap(),
                prefixed: random.bool(),
                name: random.choice(names).unwrap().into(),
                host: random
                    .choice(["*", "*", "10.0.0.1", "10.0.0.2", "10.0.0.0/8", "11.0.0.0/8", "::/0"])
                    .unwrap()
                    .into(),
                operation: *random.choice(&Operation::ALL[..10]).unwrap(),
                allow: random.u8(..4) > 0,
            };
            access.apply(&AccessChange::AclAdded(acl.clone()));
            acls.push(acl);
            let host: IpAddr = "::ffff:10.0.0.1".parse().unwrap();
            let rights = cache.rights(&access, &config, "User:a", host).unwrap();
            let (kind, operation) =
                (random.choice(kinds).unwrap(), *random.choice(&Operation::ALL[1..10]).unwrap());
            let scan = |name: &str| {
                allowed_by_scan(&acls, config.open_without_acl, "10.0.0.1", operation, kind, name)
            };
            let all =
                || names.iter().flat_map(|name| [name.to_string(), format!("{name}z")]).chain(["z".into()]);
            for name in all() {
                assert_eq!(rights.allow(operation, kind, &name), scan(&name), "seed {seed}, {name}");
                allowed += usize::from(scan(&name) && !config.open_without_acl);
            }
            assert_eq!(rights.allow_on_some(operation, kind), all().any(|name| scan(&name)), "seed {seed}");
        }
    }
    assert!(allowed > 500, "{allowed}");
}

#[test]
fn scram_follows_the_example_of_rfc_7677() {
    let salt = BASE64_STANDARD.decode("W22ZaJ0SNY7soEsUEjb6gQ==").unwrap();
    let known = scram::credential(
        Scram::Sha256,
        &scram::salt_password(Scram::Sha256, "pencil", &salt, 4096),
        &salt,
        4096,
    );
    let attempt = scram::Attempt::new(Scram::Sha256, "user", "rOprNGfwEbeRWgbNEkqO".into());
    let hello = scram::Hello::parse(&attempt.hello()).unwrap();
    let challenge = scram::Challenge::new(Scram::Sha256, hello, &known, "%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0");
    let (answer, last) = attempt.answer(&challenge.message, "pencil").unwrap();
    assert!(answer.ends_with(",p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ="));
    assert_eq!(last, "v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=");
    assert_eq!(challenge.verify(&answer, &known), Ok(Some(last)));

    assert_eq!(challenge.verify(&attempt.answer(&challenge.message, "pen").unwrap().0, &known), Ok(None));
    let later =
        scram::Challenge::new(Scram::Sha256, scram::Hello::parse(&attempt.hello()).unwrap(), &known, "other");
    assert!(later.verify(&answer, &known).is_err(), "a recorded answer does not serve twice");
    for cut in 0..answer.len() {
        assert!(!matches!(challenge.verify(&answer[..cut], &known), Ok(Some(_))));
    }
}

#[test]
fn first_messages_carry_odd_names_and_extensions_but_no_second_identity() {
    let hello = scram::Attempt::new(Scram::Sha512, "a,b=2C", "n".into()).hello();
    assert_eq!(scram::Hello::parse(&format!("{hello},key=value")).unwrap().user, "a,b=2C");
    for bad in [
        "",
        "n,,",
        "n,,n=a",
        "n,,r=x,n=a",
        "p=tls-unique,,n=a,r=x",
        "n,a=root,n=a,r=x",
        "n,,n=a,r=x,tokenauth=true",
    ] {
        assert!(scram::Hello::parse(bad).is_err(), "{bad}");
    }
    assert_eq!(sasl::parse_plain("a\0a\0b"), Ok(("a", "b")));
    assert!(["root\0a\0b", "\0a\0", "a\0b", "\0a\0b\0"].iter().all(|bad| sasl::parse_plain(bad).is_err()));
    assert_eq!(sasl::parse_bearer("n,a=me,\x01host=h\x01auth=Bearer t\x01\x01"), Ok((Some("me"), "t")));
}

#[test]
fn a_first_message_has_room_for_the_longest_name_but_not_for_a_huge_nonce() {
    let name = "=2C".repeat(1024);
    assert!(scram::Hello::parse(&format!("n,a={name},n={name},r={}", "x".repeat(1024))).is_ok());
    assert!(scram::Hello::parse(&format!("n,,n=a,r={}", "x".repeat(8 << 10))).is_err());
}

#[test]
fn an_unknown_user_gets_the_same_plausible_salt_from_every_node() {
    let mut access = Access::default();
    let real = scram::credential(Scram::Sha256, b"salted", scram::fresh_text().as_bytes(), 8192);
    let set =
        |credential| AccessChange::CredentialSet { user: "al".into(), scram: Scram::Sha256, credential };
    access.apply(&set(Some(real.clone())));
    let ask = |access: &Access, name| Directory::new(None).account(access, Scram::Sha256, name);
    let (unknown, origin) = (ask(&access, "bo"), ask(&access, "al").origin.unwrap());
    assert_eq!(
        (unknown.origin, unknown.credential.iterations, unknown.credential.salt.len()),
        (None, 8192, real.salt.len())
    );
    assert_eq!(unknown.credential, ask(&access, "bo").credential);
    assert_ne!(unknown.credential.salt, ask(&access, "cy").credential.salt);

    access.apply(&set(Some(real.clone())));
    assert!(origin.stands(&access, "al"), "a new password ends no login");
    access.apply(&set(None));
    access.apply(&set(Some(real)));
    assert!(!origin.stands(&access, "al"), "a new user of the same name revives none");
}

#[test]
fn the_first_administrator_has_the_salt_of_an_unknown_user() {
    let (node, mut access) = (Directory::new(Some(("admin".into(), "pw".into()))), Access::default());
    let before = node.account(&access, Scram::Sha256, "admin");
    let set = |access: &mut Access, user: &str| {
        let credential = Some(scram::credential(Scram::Sha256, b"salted", b"\0salt", 4097));
        access.apply(&AccessChange::CredentialSet { user: user.into(), scram: Scram::Sha256, credential });
    };
    set(&mut access, "al");
    let [admin, unknown] =
        [&node, &Directory::new(None)].map(|it| it.account(&access, Scram::Sha256, "admin"));
    assert_eq!((&admin.credential.salt, admin.credential.iterations), (&unknown.credential.salt, 4097));
    assert!(scram::has_password(Scram::Sha256, &admin.credential, "pw"));
    assert!(admin.has_password_of(&before), "a login that is under way goes on");
    set(&mut access, "admin");
    assert!(!node.account(&access, Scram::Sha256, "admin").has_password_of(&admin));
}

#[test]
fn a_snapshot_keeps_users_acls_and_quotas_and_what_logins_rest_on() {
    let credential = |salt: &str| Some(scram::credential(Scram::Sha256, b"salted", salt.as_bytes(), 4096));
    let set = |user: &str, credential| AccessChange::CredentialSet {
        user: user.into(),
        scram: Scram::Sha256,
        credential,
    };
    let [principal, name, host] = ["User:bo", "t", "*"].map(Into::into);
    let acl = Acl {
        principal,
        kind: ResourceType::Topic,
        prefixed: true,
        name,
        host,
        operation: Operation::Read,
        allow: true,
    };
    let entity = Entity { user: Some(EntityName::Default), client: None };
    let mut image = Image::default();
    for change in [
        set("al", credential("first")),
        AccessChange::AclAdded(acl),
        set("bo", credential("second")),
        set("al", None),
        AccessChange::QuotaSet { entity, quota: [(Flow::Fetch, 1)].into() },
    ] {
        image.apply(&Record::AccessChanged(change.into()));
    }
    assert_eq!(Image::restore(image.position(), image.records()).access(), image.access());
}

#[test]
fn a_token_needs_its_signature_issuer_audience_and_time() {
    let encode = |bytes: &[u8]| BASE64_URL_SAFE_NO_PAD.encode(bytes);
    let [key, other] = [[1; 32], [2; 32]].map(|seed| Ed25519KeyPair::from_seed_unchecked(&seed).unwrap());
    let set = json!({"keys": [{"kty": "OKP", "crv": "Ed25519", "kid": "k", "x": encode(key.public_key().as_ref())}]});
    let keys = Keys::parse(set.to_string().as_bytes()).unwrap();
    let config = TokenConfig {
        keys_url: String::new(),
        keys_refresh: Duration::MAX,
        keys_grace: Duration::ZERO,
        issuer: Some("idp".into()),
        audiences: vec!["kafka".into()],
        subject_claim: "sub".into(),
        clock_skew: Duration::from_secs(30),
    };
    let check = |key: &Ed25519KeyPair, algorithm: &str, claim: &str, value: Value| {
        let mut claims = json!({"sub": "al", "iss": "idp", "aud": ["web", "kafka"], "exp": 1060});
        claims[claim] = value;
        let signed = [json!({"alg": algorithm, "kid": "k"}), claims]
            .map(|part| encode(part.to_string().as_bytes()))
            .join(".");
        let token = format!("{signed}.{}", encode(key.sign(signed.as_bytes()).as_ref()));
        Token::parse(&token)?.verify(&keys, &config, Timestamp(1_000_000))
    };
    assert_eq!(
        check(&key, "EdDSA", "aud", json!("kafka")),
        Ok(Claims { user: "al".into(), left: Duration::from_secs(60) })
    );
    assert_eq!(check(&key, "EdDSA", "exp", json!(990)).unwrap().left, Duration::from_secs(20));
    assert!(check(&key, "EdDSA", "exp", json!(1e300)).is_ok());
    let forged = Token::parse(&format!("{}.{}.", encode(br#"{"alg":"EdDSA"}"#), encode(b"not JSON")));
    let cause = forged.unwrap().verify(&keys, &config, Timestamp(0)).unwrap_err();
    assert!(cause.contains("has signed"), "claims are read only after the signature");
    for (key, algorithm, claim, value, cause) in [
        (&other, "EdDSA", "jti", json!(1), "has signed"),
        (&key, "none", "jti", json!(1), "has signed"),
        (&key, "HS256", "jti", json!(1), "has signed"),
        (&key, "EdDSA", "exp", json!(970), "expired"),
        (&key, "EdDSA", "exp", Value::Null, "no expiry"),
        (&key, "EdDSA", "nbf", json!(1031), "not valid yet"),
        (&key, "EdDSA", "iss", Value::Null, "issuer"),
        (&key, "EdDSA", "aud", json!(["web"]), "audience"),
        (&key, "EdDSA", "sub", json!(" "), "no user"),
    ] {
        assert!(check(key, algorithm, claim, value).unwrap_err().contains(cause), "{algorithm} {claim}");
    }
}

#[test]
fn subjects_are_mapped_by_the_first_rule_that_matches() {
    let rules = r"RULE:^CN=(.*?),OU=Services.*$/$1/, RULE:^CN=(.*?),OU=(.*?),O=a\/b$/$1_x@$2\/$3/U,RULE:^.*[Cc][Nn]=([a-zA-Z0-9.]*).*$/$1/L";
    let mapping = Mapping::parse(rules).unwrap();
    assert_eq!(mapping.user("CN=Billing,OU=Services,O=x").unwrap(), "Billing");
    assert_eq!(mapping.user("CN=al,OU=ops,O=a/b").unwrap(), "AL_X@OPS/$3");
    assert_eq!(mapping.user("O=x,cn=Bo.B").unwrap(), "bo.b");
    assert_eq!(mapping.user("O=x"), None);
    assert_eq!(Mapping::parse(&format!("{rules},DEFAULT")).unwrap().user("O=x").unwrap(), "O=x");
    assert!(
        ["RULE:a/b", "RULE:(/b/", "RULE:a)|(b/c/", "default"].iter().all(|bad| Mapping::parse(bad).is_err())
    );
}

#[test]
fn the_most_specific_quota_applies_and_its_sharers_pay_together() {
    let named = |name: &str| Some(EntityName::Named(name.into()));
    let mut access = Access::default();
    for (user, client, rate) in
        [(named("al"), named("etl"), 100), (named("al"), None, 200), (None, Some(EntityName::Default), 400)]
    {
        access.apply(&AccessChange::QuotaSet {
            entity: Entity { user, client },
            quota: [(Flow::Produce, rate)].into(),
        });
    }
    let (meters, start) = (Meters::new(Duration::from_secs(1)), Instant::now());
    let pause = |user: &str, client: &str, bytes, second| {
        let now = start + Duration::from_secs(second);
        meters.find(&access, Flow::Produce, user, client, now).unwrap().charge(bytes, now).as_secs()
    };
    assert_eq!([pause("al", "etl", 100, 0), pause("al", "etl", 400, 0), pause("al", "etl", 0, 3)], [0, 4, 1]);
    assert_eq!([pause("al", "x", 400, 0), pause("al", "y", 400, 0)], [1, 3]);
    assert_eq!([pause("bo", "x", 800, 0), pause("cy", "x", 400, 0), pause("bo", "y", 400, 0)], [1, 2, 0]);
    assert_eq!(pause("al", "etl", 300, 1000), 2, "idleness earns no more than the burst");
    let [long, longer] = [2000, 30_000].map(|bytes| "x".repeat(bytes));
    assert_eq!(
        [pause("bo", &long, 800, 0), pause("bo", &longer, 400, 0)],
        [1, 2],
        "only an id's start is kept"
    );
    assert!(meters.find(&access, Flow::Fetch, "al", "etl", start).is_none());
}
