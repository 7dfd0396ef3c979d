//! A mirror reaches a secured source, is set up only by administrators, and shows its credentials to nobody.

use std::os::unix::fs::PermissionsExt;

use super::*;

const PASSWORD: &str = "s3cret-of-the-source";

#[test]
fn a_mirror_logs_in_over_tls_and_keeps_its_credentials_to_itself() {
    let mut source = Broker::unstarted(&[
        "listener.security.protocol.map=PLAINTEXT:SASL_SSL",
        "ssl.client.auth=required",
        &format!("admin.password={ADMIN_PASSWORD}"),
    ]);
    tls::authority(&source, "ca");
    let [node, own] =
        ["node", "mirror"].map(|name| tls::certificate(&source, name, "ca", "/CN=x", "IP:127.0.0.1", 1));
    let authority = source.home.path().join("ca.pem").display().to_string();
    source.set(&format!("ssl.keystore.location={node}"));
    source.set(&format!("ssl.truststore.location={authority}"));
    source.start();
    let there = format!("{ADMIN} --tls-ca=ca.pem --tls-cert={own}");
    ok_with(
        &source,
        &format!("user create mirror --new-password-file=/dev/stdin {there}"),
        PASSWORD.as_bytes(),
    );
    // The rights that the guide names.
    ok(&source, &format!("acl allow mirror read,describe-configs --topic=* {there}"));
    ok(&source, &format!("acl allow mirror describe --group=* {there}"));
    ok_with(&source, &format!("produce t {there}"), b"hello\n");
    ok(&source, &format!("consume t -g g {there}"));

    let target = with_logins(&[]);
    let start = |password: &str| {
        let login = format!("sasl.mechanism=SCRAM-SHA-512\nsasl.username=mirror\nsasl.password={password}");
        let tls = format!("ssl.ca.location={authority}\nssl.keystore.location={own}");
        let file = write(&target, "source", format!("security.protocol=SASL_SSL\n{login}\n{tls}"));
        format!("mirror start m --replace --from={} --from-config={file}", source.address)
    };
    create_user(&target, "u");
    for words in [&start(PASSWORD), "mirror status", "mirror promote m --force"] {
        fails(&target, &format!("{words} --user=u"), "uthoriz");
    }
    let status = || ok(&target, &format!("mirror status m --json {ADMIN}"));
    ok(&target, &format!("{} {ADMIN}", start(&format!("{PASSWORD}-mistyped"))));
    wait_until("the failed login shows", || status().contains("cannot log in"));
    let mut shown = status();

    ok(&target, &format!("{} {ADMIN}", start(PASSWORD)));
    std::fs::remove_file(own).unwrap();
    wait_until("the commit is copied", || ok(&target, &format!("group list {ADMIN}")).lines().count() == 2);
    assert_eq!(ok(&target, &format!("consume t {ADMIN}")), "hello\n");
    shown += &(status() + &target.log());
    assert!(!shown.contains(PASSWORD) && !shown.contains("PRIVATE KEY"), "{shown}");
    assert_eq!(target.data_dir.join("metadata").metadata().unwrap().permissions().mode() & 0o777, 0o700);
}
