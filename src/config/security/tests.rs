use super::*;
use crate::config::Settings;
use crate::types::Failure;

fn load(lines: &str) -> Result<SecurityConfig, Failure> {
    Settings::from_pairs(lines.lines().filter_map(|line| line.trim().split_once('=')))?.security()
}

const PLAIN_MODULE: &str = "org.apache.kafka.common.security.plain.PlainLoginModule required";

#[test]
fn a_listener_and_a_mechanism_have_their_own_values() {
    let config = load(&format!(
        r#"listeners=INSIDE://:1,SASL_SSL://:2,PLAINTEXT://:3
        listener.security.protocol.map=inside:ssl
        ssl.keystore.location=/all.pem
        ssl.keystore.type=PEM
        ssl.truststore.location=/ca.pem
        ssl.client.auth=required
        listener.name.inside.ssl.keystore.location=/inside.pem
        listener.name.sasl_ssl.sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256
        listener.name.sasl.ssl.scram.sha.256.connections.max.reauth.ms=5
        listener.name.sasl_ssl.plain.sasl.jaas.config={PLAIN_MODULE} username=x user_al="a \"b\"; c" user_bo='d';"#
    ))
    .unwrap();
    let [inside, outside] = ["INSIDE", "SASL_SSL"].map(|name| config.listeners[name].tls.clone().unwrap());
    assert_eq!(
        (inside.identity.unwrap().1, inside.client_auth),
        (Pem::File("/inside.pem".into()), ClientAuth::Required)
    );
    assert_eq!(
        (outside.identity.unwrap().0, outside.client_auth),
        (Pem::File("/all.pem".into()), ClientAuth::None)
    );
    let sasl = config.listeners["SASL_SSL"].sasl.clone().unwrap();
    let brief = (Mechanism::Scram(Scram::Sha256), Some(Duration::from_millis(5)));
    assert_eq!(sasl.mechanisms, [(Mechanism::Plain, None), brief]);
    assert_eq!(sasl.plain_users, [("al".into(), "a \"b\"; c".into()), ("bo".into(), "d".into())].into());
    assert!(config.listeners["PLAINTEXT"].tls.is_none() && config.peer_tls.is_none());
}

#[test]
fn acls_are_on_once_anyone_can_be_told_apart() {
    let tls = "listeners=SSL://:1\nssl.keystore.location=/a\nssl.truststore.location=/b";
    for (lines, enforced) in [
        ("", false),
        (tls, false),
        (&format!("{tls}\nssl.client.auth=requested"), true),
        ("listeners=PLAINTEXT://:1,SASL_PLAINTEXT://:2", true),
        ("authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer", true),
    ] {
        assert_eq!(load(lines).unwrap().acls.is_some(), enforced, "{lines}");
    }
}

#[test]
fn what_cannot_be_honoured_is_refused_without_its_secrets() {
    let sasl = "listeners=SASL_PLAINTEXT://:1\nsasl.enabled.mechanisms";
    let tokens = format!("{sasl}=OAUTHBEARER\nsasl.oauthbearer.jwks.endpoint.url=file:/keys");
    for (lines, cause) in [
        ("listeners=SSL://:1", "needs a certificate"),
        ("security.inter.broker.protocol=SSL", "between nodes"),
        ("listeners=SSL://:1\nssl.keystore.location=/a\nssl.client.auth=required", "no authority"),
        ("listener.security.protocol.map=PLAINTEXT:TLS", "not a protocol"),
        ("listener.name.plantext.ssl.client.auth=required", "belongs to no listener"),
        ("listener.name.plaintext.plain.ssl.client.auth=required", "belongs to no listener"),
        ("listener.name.plaintext.plain.sasl.enabled.mechanisms=PLAIN", "belongs to no listener"),
        ("listener.name.plaintext.ssl.client.auht=required", "is not a setting"),
        ("authorizer.class.name=com.example.Ranger", "StandardAuthorizer"),
        ("principal.builder.class=com.example.Builder", "cannot be honoured"),
        ("super.users=User:a,User:b", "not one principal"),
        (&format!("{sasl}=GSSAPI"), "a list of any of"),
        (&format!("{sasl}=PLAIN\nsasl.jaas.config={PLAIN_MODULE} user_a=\"hunter2\""), "malformed"),
        (&format!("{sasl}=PLAIN\nsasl.jaas.config=com.example.Ldap required a=\"hunter2\";"), "not built in"),
        (&format!("{sasl}=OAUTHBEARER"), "jwks.endpoint.url is not set"),
        (&tokens, "expected.issuer is not set"),
        (&format!("{tokens}\nsasl.oauthbearer.expected.issuer=a"), "expected.audience is not set"),
    ] {
        let message = load(lines).unwrap_err().to_string();
        assert!(message.contains(cause) && !message.contains("hunter2"), "{lines}: {message}");
    }
}

#[test]
fn no_listing_shows_a_secret() {
    let names = [
        "admin.password",
        "ssl.keystore.key",
        "sasl.jaas.config",
        "listener.name.plaintext.ssl.keystore.key",
    ];
    let settings = Settings::from_pairs(names.map(|name| (name, "hunter2"))).unwrap();
    assert!(
        !format!("{:?} {:?}", settings.describe_broker(), settings.security().unwrap()).contains("hunter2")
    );
}

#[test]
fn a_secret_reads_the_same_however_its_file_was_saved() {
    for saved in ["pa ss ", "pa ss \n", "\u{feff}pa ss \r\n"] {
        assert_eq!(Secret::from_line(saved.as_bytes()).unwrap().expose(), "pa ss ");
    }
    assert_eq!(Secret::from_line(b"\n"), Err("is empty"));
    assert_eq!(Secret::from_line(b"a\nb"), Err("has more than one line"));
}
