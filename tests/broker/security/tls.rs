//! TLS, client certificates and their renewal.

use super::*;

const NEW_KEY: &str = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";

pub fn authority(broker: &Broker, name: &str) {
    openssl(
        broker.home.path(),
        &format!("req -x509 {NEW_KEY} -subj /CN={name} -keyout {name}.key -out {name}.pem"),
    );
}

/// Writes `NAME.pem` with a key and its certificate, and gives its path.
pub fn certificate(
    broker: &Broker,
    name: &str,
    signer: &str,
    subject: &str,
    host: &str,
    days: i32,
) -> String {
    let home = broker.home.path();
    openssl(
        home,
        &format!("req {NEW_KEY} -subj {subject} -addext subjectAltName={host} -keyout new.key -out new.csr"),
    );
    openssl(
        home,
        &format!(
            "x509 -req -in new.csr -copy_extensions copy -CA {signer}.pem -CAkey {signer}.key -days {days} -out new.crt"
        ),
    );
    write(
        broker,
        &format!("{name}.pem"),
        ["new.key", "new.crt"].map(|part| std::fs::read(home.join(part)).unwrap()).concat(),
    )
}

pub fn unstarted_with_tls(settings: &[&str]) -> Broker {
    let mut broker =
        Broker::unstarted(&[&["listener.security.protocol.map=PLAINTEXT:SSL"], settings].concat());
    authority(&broker, "ca");
    broker.set(&format!(
        "ssl.keystore.location={}",
        certificate(&broker, "node", "ca", "/CN=node", "IP:127.0.0.1", 1)
    ));
    broker.set(&format!("ssl.truststore.location={}/ca.pem", broker.home.path().display()));
    broker
}

#[test]
fn records_of_every_size_cross_both_versions_of_tls_from_memory_and_from_files() {
    let mut random = fastrand::Rng::with_seed(1);
    let sizes = (0..60).map(|_| 1 << random.u32(..20)).collect::<Vec<usize>>();
    let lines =
        sizes.into_iter().map(|size| String::from_iter((0..size).map(|_| random.alphanumeric())) + "\n");
    let lines = String::from_iter(lines);
    let mut broker = unstarted_with_tls(&["ssl.enabled.protocols=TLSv1.3"]);
    broker.start();
    ok_with(&broker, "produce t --tls-ca=ca.pem", lines.as_bytes());
    assert!(ok(&broker, "consume t --count=60 --tls-ca=ca.pem") == lines);
    broker.stop(rustix::process::Signal::TERM);
    broker.set("ssl.enabled.protocols=TLSv1.2");
    broker.start();
    ok_with(&broker, "produce t --tls-ca=ca.pem", lines.as_bytes());
    assert!(ok(&broker, "consume t --count=120 --tls-ca=ca.pem") == lines.repeat(2));
}

#[test]
fn a_mismatch_is_named_on_both_sides() {
    let mut broker = unstarted_with_tls(&[]);
    broker.start();
    let mut stalled = broker.connect();
    stalled.stream.write_all(&[0x16, 3, 1, 1]).unwrap();
    fails_with(&broker, "topic list", 1, "it speaks TLS");
    assert_logs(&broker, "TLS failed: it does not speak TLS");
    authority(&broker, "other");
    fails(&broker, "topic list --tls-ca=other.pem", "its certificate is not signed by a trusted authority");
    assert_logs(&broker, "it does not trust the authority of our certificate");

    let plain = Broker::new();
    fails_with(&broker, &format!("topic list --tls-ca=ca.pem -b {}", plain.address), 3, "may not speak TLS");
    assert_logs(&plain, "the client speaks TLS, and this listener does not");
}

#[test]
fn a_renewed_certificate_is_used_without_a_restart_and_a_broken_one_is_not() {
    let mut broker = unstarted_with_tls(&[]);
    certificate(&broker, "node", "ca", "/CN=node", "IP:127.0.0.1", -1);
    broker.start();
    assert_logs(&broker, "node.pem\" expired on");
    fails(&broker, "topic list --tls-ca=ca.pem", "its certificate has expired");
    assert_logs(&broker, "it says that our certificate has expired");

    certificate(&broker, "node", "ca", "/CN=node", "DNS:elsewhere.invalid", 1);
    write(
        &broker,
        "any-host",
        "security.protocol=SSL\nssl.truststore.location=ca.pem\nssl.endpoint.identification.algorithm=",
    );
    let list = || run(&broker, "topic list --client-config=any-host", b"").status.success();
    wait_until("the new certificate is in use", list);
    fails(&broker, "topic list --tls-ca=ca.pem", "is not for the host 127.0.0.1");
    authority(&broker, "other");
    fails(
        &broker,
        "topic list --client-config=any-host --tls-ca=other.pem",
        "not signed by a trusted authority",
    );

    write(&broker, "node.pem", "half written");
    wait_until("the file is read again", || {
        assert!(list());
        broker.log().contains("the old certificates stay in use")
    });
}

#[test]
fn a_clients_certificate_names_its_user() {
    let rules = "ssl.principal.mapping.rules=RULE:^CN=(.*),OU=ops$/$1/L,RULE:^(.*O=acme)$/$1/";
    let mut broker = unstarted_with_tls(&["ssl.client.auth=required", "super.users=User:root", rules]);
    broker.start();
    authority(&broker, "other");
    let as_user = |signer, subject, days| {
        format!(
            "acl list --tls-ca=ca.pem --tls-cert={}",
            certificate(&broker, "client", signer, subject, "DNS:c", days)
        )
    };
    ok(&broker, &as_user("ca", "/OU=ops/CN=Root", 1));
    fails(&broker, &as_user("ca", "/O=acme/CN=a,b/emailAddress=e", 1), "penstock acl allow");
    assert_logs(&broker, r#"denied "User:1.2.840.113549.1.9.1=#160165,CN=a\\,b,O=acme""#);
    fails_with(&broker, &as_user("ca", "/CN=Root", 1), 3, "lost the connection");
    assert_logs(&broker, r#"none of ssl.principal.mapping.rules matches "CN=Root""#);
    fails(&broker, &as_user("ca", "/OU=ops/CN=Root", -1), "our certificate has expired");
    assert_logs(&broker, "its certificate has expired");
    fails(&broker, &as_user("other", "/OU=ops/CN=Root", 1), "does not trust the authority");
    fails(&broker, "acl list --tls-ca=ca.pem", "it requires a client certificate");
    assert_logs(&broker, "it showed no certificate");
}

#[test]
fn a_store_that_cannot_be_used_stops_the_start_with_the_cure() {
    let mut broker = unstarted_with_tls(&[]);
    let home = broker.home.path().to_owned();
    openssl(&home, "pkcs12 -export -in new.crt -inkey new.key -passout pass:p -out node.p12");
    openssl(&home, "pkey -in new.key -aes128 -passout pass:p -out locked.key");
    openssl(&home, "pkcs8 -topk8 -in new.key -v1 PBE-SHA1-3DES -passout pass:p -out des.key");
    openssl(&home, "ec -in new.key -aes128 -passout pass:p -out traditional.key");
    openssl(&home, "pkcs8 -topk8 -in new.key -iter 1000001 -passout pass:p -out slow.key");
    write(&broker, "node.jks", [0xfe, 0xed, 0xfe, 0xed, 0, 0, 0, 2]);
    for (key, cause, cure) in [
        ("node.p12", "PKCS#12", "openssl pkcs12 -in '/"),
        ("node.jks", "Java key store", "keytool -importkeystore"),
        ("locked.key", "is encrypted", "ssl.key.password"),
        ("slow.key", "rounds to open", "openssl pkcs8 -topk8"),
        ("des.key", "not as PKCS#8 with AES", "openssl pkcs8 -topk8"),
        ("traditional.key", "not as PKCS#8 with AES", "openssl pkcs8 -topk8"),
        ("ca.key", "does not belong", "the key that the certificate was made for"),
        ("ca.pem", "holds no private key", "BEGIN PRIVATE KEY"),
        ("missing", "cannot read", "check the path"),
    ] {
        broker.set(&format!("ssl.key.location={}", home.join(key).display()));
        broker.assert_refuses(cause, cure);
    }
    // As a properties file gives it, with its lines joined.
    let key = std::fs::read_to_string(home.join("new.key")).unwrap().replace('\n', " ");
    broker.set(&format!("ssl.key.location={key}"));
    broker.assert_refuses("in place of a file's name", "save it");
    assert!(!broker.log().contains("PRIVATE KEY"));
    broker.set(&format!("ssl.keystore.key={key}"));
    broker.start();
    ok(&broker, "topic list --tls-ca=ca.pem");
}

#[test]
fn an_encrypted_key_opens_with_its_password_on_both_sides() {
    let mut broker = unstarted_with_tls(&["ssl.client.auth=required"]);
    let home = broker.home.path().to_owned();
    openssl(&home, "pkcs8 -topk8 -v2 aes256 -in new.key -passout pass:right -out locked.key");
    broker.set(&format!("ssl.key.location={}", home.join("locked.key").display()));
    broker.set("super.users=User:CN=node");
    broker.set("ssl.key.password=hunter2");
    broker.assert_refuses("has another password", "ssl.key.password");
    assert!(!broker.log().contains("hunter2"));
    broker.set("listener.name.plaintext.ssl.key.password=right");
    broker.start();
    write(&broker, "client", "ssl.key.password=right");
    ok(&broker, "acl list --tls-ca=ca.pem --tls-cert=new.crt --tls-key=locked.key --client-config=client");
}
