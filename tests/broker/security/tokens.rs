//! OAUTHBEARER, with an issuer that the test runs.

use std::io::{BufRead, BufReader, Read};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use penstock::types::Timestamp;
use ring::rand::SystemRandom;
use ring::signature::{ECDSA_P256_SHA256_FIXED_SIGNING as ES256, EcdsaKeyPair, KeyPair};
use serde_json::{Value, json};

use super::*;

struct Key(EcdsaKeyPair, &'static str);

impl Key {
    fn new(id: &'static str) -> Self {
        let made = EcdsaKeyPair::generate_pkcs8(&ES256, &SystemRandom::new()).unwrap();
        Self(EcdsaKeyPair::from_pkcs8(&ES256, made.as_ref(), &SystemRandom::new()).unwrap(), id)
    }

    fn token(&self, audience: &str, seconds: i64) -> String {
        self.token_of("al", audience, seconds)
    }

    fn token_of(&self, user: &str, audience: &str, seconds: i64) -> String {
        let claims =
            json!({"sub": user, "iss": "idp", "aud": audience, "exp": Timestamp::now().0 / 1000 + seconds});
        let signed = [json!({"alg": "ES256", "kid": self.1}), claims]
            .map(|part| BASE64.encode(part.to_string()))
            .join(".");
        format!("{signed}.{}", BASE64.encode(self.0.sign(&SystemRandom::new(), signed.as_bytes()).unwrap()))
    }

    /// It serves as both the key set and the answer to a request for a token.
    fn document(&self) -> Value {
        let (x, y) = self.0.public_key().as_ref()[1..].split_at(32);
        let key =
            json!({"kty": "EC", "crv": "P-256", "kid": self.1, "x": BASE64.encode(x), "y": BASE64.encode(y)});
        json!({"keys": [key], "access_token": self.token("kafka", 600)})
    }
}

fn serve(document: Arc<Mutex<Value>>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
            let body = document.lock().unwrap().to_string();
            write!(
                stream,
                "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}",
                body.len()
            )
            .ok();
            stream.read_to_end(&mut Vec::new()).ok();
        }
    });
    url
}

fn trusting(url: &str, settings: &[&str]) -> Broker {
    let usual = [
        "sasl.enabled.mechanisms=OAUTHBEARER",
        &format!("sasl.oauthbearer.jwks.endpoint.url={url}"),
        "sasl.oauthbearer.expected.issuer=idp",
        "sasl.oauthbearer.expected.audience=kafka",
        "super.users=User:al",
    ];
    with_logins(&[&usual, settings].concat())
}

#[test]
fn tokens_are_checked_against_the_keys_that_the_issuer_has_now() {
    let (old, new, document) = (Key::new("old"), Key::new("new"), Arc::new(Mutex::new(Value::Null)));
    let url = serve(document.clone());
    let broker = trusting(&url, &[]);
    assert_logs(&broker, "cannot fetch the keys");
    *document.lock().unwrap() = old.document();
    let with = |token: String| format!("acl list --token-file={}", write(&broker, "token", token + "\n"));
    ok(&broker, &with(old.token("kafka", 600)));
    fails(&broker, &with(old.token("kafka", -600)), "the token has expired");
    fails(&broker, &with(old.token("web", 600)), "another audience");
    fails(&broker, &with(Key::new("old").token("kafka", 600)), "none of the issuer's keys");

    let in_console = |token: String| console::post(&broker, "/login", &[], &format!("token={token}"));
    in_console(old.token("web", 600)).assert(403, "the token is refused");
    console::get(&broker, "/acls", &[&in_console(old.token("kafka", 600)).cookie()]).assert(200, ">al<");
    // The console checks ACLs for hosts itself, so it must take a token for the same user as the listener does.
    let spaced = in_console(old.token_of(" al ", "kafka", 600));
    console::get(&broker, "/acls", &[&spaced.cookie()]).assert(200, ">al<");

    let mut connection = broker.connect();
    connection.begin_login("OAUTHBEARER").unwrap();
    let login = connection.say(&format!("n,,\x01auth=Bearer {}\x01\x01", old.token("kafka", 600)));
    assert!((500_000..=600_000).contains(&login.session_lifetime_ms), "{login:?}");

    *document.lock().unwrap() = new.document();
    let grant =
        "sasl.oauthbearer.client.id=al\nsasl.oauthbearer.client.secret=s\nsecurity.protocol=SASL_PLAINTEXT";
    write(
        &broker,
        "grant",
        format!("{grant}\nsasl.mechanism=OAUTHBEARER\nsasl.oauthbearer.token.endpoint.url={url}"),
    );
    wait_until("the new key is known", || {
        run(&broker, "acl list --client-config=grant", b"").status.success()
    });
    fails(&broker, &with(old.token("kafka", 600)), "none of the issuer's keys");
}

#[test]
fn keys_that_cannot_be_fetched_count_only_for_a_while() {
    let key = Key::new("only");
    let document = Arc::new(Mutex::new(key.document()));
    let url = serve(document.clone());
    let [patient, strict] = [3_600_000, 2000].map(|grace| {
        let grace = format!("sasl.oauthbearer.jwks.endpoint.grace.ms={grace}");
        trusting(&url, &["sasl.oauthbearer.jwks.endpoint.refresh.ms=1", &grace])
    });
    let list = format!("acl list --token-file={}", write(&strict, "token", key.token("kafka", 600)));
    *document.lock().unwrap() = Value::Null;
    wait_until("the keys lapse", || !run(&strict, &list, b"").status.success());
    fails(&strict, &list, "out of reach for too long");
    ok(&patient, &list);
    assert_logs(&patient, "cannot fetch the keys");
    *document.lock().unwrap() = key.document();
    wait_until("the keys are back", || run(&strict, &list, b"").status.success());
}

#[test]
fn keys_may_come_from_a_file() {
    let (key, folder) = (Key::new("only"), tempfile::tempdir().unwrap());
    let keys = folder.path().join("keys.json");
    std::fs::write(&keys, key.document().to_string()).unwrap();
    let broker = trusting(&format!("file://{}", keys.display()), &[]);
    ok(&broker, &format!("acl list --token-file={}", write(&broker, "token", key.token("kafka", 600))));
}
