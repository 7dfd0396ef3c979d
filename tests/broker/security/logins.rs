//! Passwords, and the life of a login.

use std::io::Read;
use std::time::{Duration, Instant};

use penstock::config::Scram;
use penstock::security::scram::Attempt;

use super::*;
use crate::harness::{files_below, librdkafka};

#[test]
fn each_mechanism_lets_the_right_password_in_and_no_secret_is_kept_or_logged() {
    let broker = with_logins(&["super.users=User:al"]);
    let password = ok(&broker, &format!("user create al {ADMIN}")).lines().last().unwrap().to_owned();
    fails_with(&broker, &format!("user create al {ADMIN}"), 1, "--replace");
    write(&broker, "password", format!("\u{feff}{password}\r\n"));
    for mechanism in ["PLAIN", "SCRAM-SHA-256", "scram-sha-512"] {
        let list = format!("user list --user=al --mechanism={mechanism}");
        assert!(
            ok(&broker, &format!("{list} --password-file=password")).contains("SCRAM-SHA-256,SCRAM-SHA-512")
        );
        fails(&broker, &list, "the user or the password is wrong");
    }
    assert_logs(&broker, r#"as "al" with SCRAM-SHA-256: the password is wrong"#);

    let module = "org.apache.kafka.common.security.scram.ScramLoginModule";
    let java = format!(
        "security.protocol=SASL_PLAINTEXT\r\nsasl.mechanism=SCRAM-SHA-256\r\nsasl.jaas.config={module} required \\\r\n username=\"admin\" password=\"x\";"
    );
    write(&broker, "java", java);
    write(&broker, "kcat", "security.protocol=sasl_plaintext\nsasl.mechanisms=PLAIN\nsasl.username=admin\n");
    ok(&broker, "user list --client-config=java");
    ok(&broker, "user list --client-config=kcat");

    let settings = [
        "security.protocol=sasl_plaintext",
        "sasl.mechanism=PLAIN",
        "sasl.username=al",
        &format!("sasl.password={password}"),
    ];
    let producer = librdkafka::Producer::new(&broker, &settings);
    producer.send_value("t", 0, "v");
    producer.flush();

    let stored = files_below(&broker.data_dir.join("metadata"))
        .into_iter()
        .flat_map(|path| std::fs::read(path).unwrap());
    let everything = String::from_utf8_lossy(&Vec::from_iter(stored)).into_owned() + &broker.log();
    assert!(!everything.contains(&password) && !everything.contains(ADMIN_PASSWORD));
}

#[test]
fn an_unknown_user_looks_like_a_wrong_password() {
    let broker = with_logins(&["connection.failed.authentication.delay.ms=200"]);
    create_user(&broker, "al");
    let attempt = |user| {
        let (mut connection, attempt) = (broker.connect(), Attempt::new(Scram::Sha256, user, "nonce".into()));
        connection.begin_login("SCRAM-SHA-256").unwrap();
        let challenge = String::from_utf8(connection.say(&attempt.hello()).auth_bytes.into()).unwrap();
        let (answer, _) = attempt.answer(&challenge, "wrong").unwrap();
        let (sent, refusal) = (Instant::now(), connection.say(&answer));
        assert!(sent.elapsed() >= Duration::from_millis(200) && connection.is_closed_unanswered());
        (challenge.len(), refusal, broker.connect().log_in(user, "wrong"))
    };
    let known = attempt("al");
    assert_eq!(known.1.error_code, ErrorCode::SaslAuthenticationFailed.code());
    assert_eq!(known, attempt("bo"));
}

#[test]
fn a_wrong_or_missing_mechanism_is_named() {
    let broker = with_logins(&["sasl.enabled.mechanisms=SCRAM-SHA-256"]);
    fails(&broker, &format!("topic list {ADMIN}"), "it offers SCRAM-SHA-256, and not SCRAM-SHA-512");
    assert_logs(&broker, r#"offers SCRAM-SHA-256, and not the mechanism "SCRAM-SHA-512""#);
    fails(&broker, "topic list", "it requires a login with SCRAM-SHA-256");
    fails(&Broker::new(), &format!("topic list {ADMIN}"), "the listener has no logins");
}

#[test]
fn a_login_ends_unless_it_is_renewed_by_the_same_user() {
    let module = "org.apache.kafka.common.security.plain.PlainLoginModule";
    let users = format!(
        r#"listener.name.plaintext.plain.sasl.jaas.config={module} required user_al="a" user_bo="b";"#
    );
    let broker = with_logins(&["connections.max.reauth.ms=1500", &users]);
    let [mut idle, mut renewed, mut changed] = [(); 3].map(|()| broker.connect());
    assert_eq!(changed.log_in("al", "a").session_lifetime_ms, 1500);
    assert_eq!(changed.log_in("bo", "b").error_code, ErrorCode::SaslAuthenticationFailed.code());
    assert!(changed.is_closed_unanswered());

    // Our own client outlives several logins on the connections that it has.
    ok(&broker, &format!("topic create t {ADMIN}"));
    let mut consume = Command::new(env!("CARGO_BIN_EXE_penstock"));
    consume.args(["consume", "t", "--follow", "--count=1", ADMIN, &format!("--brokers={}", broker.address)]);
    let consume = consume.env("PENSTOCK_PASSWORD", ADMIN_PASSWORD).stdout(Stdio::piped()).spawn().unwrap();

    renewed.log_in("bo", "b");
    idle.log_in("al", "a");
    wait_until("the login ends", || {
        idle.send(&MetadataRequest::default()).and_then(|()| idle.receive::<MetadataRequest>()).is_err()
    });
    assert_logs(&broker, r#"the login of "User:al" has ended"#);
    assert_eq!(renewed.log_in("bo", "b").error_code, 0);
    assert!(!renewed.is_cut_off());
    ok_with(&broker, &format!("produce t {ADMIN}"), b"late\n");
    assert_eq!(consume.wait_with_output().unwrap().stdout, b"late\n");
    assert!(!broker.log().contains(r#""User:admin" has ended"#));
}

#[test]
fn after_the_first_version_of_the_handshake_messages_have_no_header() {
    let broker = with_logins(&[]);
    for (password, accepted) in [(ADMIN_PASSWORD, true), ("wrong", false)] {
        let (mut connection, message) = (broker.connect(), format!("\0admin\0{password}"));
        let handshake = penstock::client::frame::encode(
            &SaslHandshakeRequest::default().with_mechanism("PLAIN".into()),
            0,
        );
        let frames =
            [&handshake.unwrap()[..], &(message.len() as u32).to_be_bytes(), message.as_bytes()].concat();
        connection.stream.write_all(&frames).unwrap();
        let mut length = [0; 4];
        connection.stream.read_exact(&mut length).unwrap();
        connection.stream.read_exact(&mut vec![0; u32::from_be_bytes(length) as usize]).unwrap();
        assert_eq!(connection.stream.read_exact(&mut length).is_ok_and(|()| length == [0; 4]), accepted);
        assert_eq!(connection.is_cut_off(), !accepted);
    }
}
