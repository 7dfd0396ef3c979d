//! TLS, logins, ACLs and quotas. Certificates and keys are made by `openssl` for each test.

mod acls;
pub mod console;
mod every_request;
mod guide;
mod limits;
mod logins;
mod mirrors;
mod peers;
mod samples;
mod scraping;
mod tls;
mod tokens;

use std::io::Write;
use std::path::Path;
use std::process::{Command, Output, Stdio};

use kafka_protocol::messages::*;

use crate::harness::requests::{Spoken, outcome, text};
use crate::harness::{Broker, Connection, ErrorCode, wait_until};

const ADMIN_PASSWORD: &str = "s3cret of admin";
const ADMIN: &str = "--user=admin";

impl Spoken for SaslHandshakeRequest {
    const VERSION: i16 = 1;
}

impl Spoken for SaslAuthenticateRequest {
    const VERSION: i16 = 2;
}

impl Spoken for ConsumerGroupHeartbeatRequest {
    const VERSION: i16 = 1;
}

impl Spoken for ConsumerGroupDescribeRequest {
    const VERSION: i16 = 1;
}

/// One listener with logins and no TLS, where raw frames can be sent.
fn with_logins(settings: &[&str]) -> Broker {
    let password = format!("admin.password={ADMIN_PASSWORD}");
    let usual = [
        "listener.security.protocol.map=PLAINTEXT:SASL_PLAINTEXT",
        "sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
        "connection.failed.authentication.delay.ms=0",
        "group.initial.rebalance.delay.ms=0",
        "offsets.topic.num.partitions=2",
        &password,
    ];
    Broker::with(&[&usual, settings].concat())
}

/// Runs a command in the broker's folder. Every user has the administrator's password, unless a flag says otherwise.
fn run(broker: &Broker, words: &str, input: &[u8]) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_penstock"));
    command.args(words.split_whitespace()).current_dir(broker.home.path());
    command.env("PENSTOCK_BROKERS", broker.address.to_string()).env("PENSTOCK_PASSWORD", ADMIN_PASSWORD);
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    // A command that fails at once reads nothing.
    drop(child.stdin.take().unwrap().write_all(input));
    child.wait_with_output().unwrap()
}

#[track_caller]
fn ok_with(broker: &Broker, words: &str, input: &[u8]) -> String {
    let output = run(broker, words, input);
    assert!(output.status.success(), "{words}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
fn ok(broker: &Broker, words: &str) -> String {
    ok_with(broker, words, b"")
}

/// With the status of a refused login or right.
#[track_caller]
fn fails(broker: &Broker, words: &str, cause: &str) {
    fails_with(broker, words, 5, cause);
}

#[track_caller]
fn fails_with(broker: &Broker, words: &str, status: i32, cause: &str) {
    let output = run(broker, words, b"x\n");
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.code() == Some(status) && said.contains(cause), "{words}: {said}");
}

#[track_caller]
fn assert_logs(broker: &Broker, words: &str) {
    wait_until(&format!("the log says {words:?}"), || broker.log().contains(words));
}

fn write(broker: &Broker, name: &str, content: impl AsRef<[u8]>) -> String {
    let path = broker.home.path().join(name);
    std::fs::write(&path, content).unwrap();
    path.to_str().unwrap().into()
}

fn create_user(broker: &Broker, name: &str) {
    ok_with(
        broker,
        &format!("user create {name} --new-password-file=/dev/stdin {ADMIN}"),
        ADMIN_PASSWORD.as_bytes(),
    );
}

fn openssl(folder: &Path, words: &str) {
    let output = Command::new("openssl").args(words.split_whitespace()).current_dir(folder).output();
    let output = output.expect("openssl is installed");
    assert!(output.status.success(), "openssl {words}: {}", String::from_utf8_lossy(&output.stderr));
}

impl Connection {
    fn begin_login(&mut self, mechanism: &str) -> Result<(), ErrorCode> {
        outcome(self.call(&SaslHandshakeRequest::default().with_mechanism(text(mechanism))).error_code, ())
    }

    fn say(&mut self, message: &str) -> SaslAuthenticateResponse {
        self.call(&SaslAuthenticateRequest::default().with_auth_bytes(message.to_owned().into()))
    }

    fn log_in(&mut self, user: &str, password: &str) -> SaslAuthenticateResponse {
        self.begin_login("PLAIN").unwrap();
        self.say(&format!("\0{user}\0{password}"))
    }

    fn is_cut_off(&mut self) -> bool {
        self.send(&MetadataRequest::default()).is_err() || self.is_closed_unanswered()
    }
}

fn connect_as(broker: &Broker, user: &str) -> Connection {
    let mut connection = broker.connect();
    assert_eq!(connection.log_in(user, ADMIN_PASSWORD).error_code, 0);
    connection
}
