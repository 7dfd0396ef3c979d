//! Who may read the metrics, and HTTPS.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use ureq::tls::{Certificate, RootCerts, TlsConfig};

use super::*;
use crate::harness::scrape::{agent, get, get_with};

#[test]
fn with_logins_only_one_who_may_describe_the_cluster_sees_names() {
    let broker = with_logins(&[]);
    let scrape_with = |authorization: &str| {
        let url = format!("http://{}/metrics", broker.http());
        let (status, page) =
            get_with(agent().build().into(), &url, &[("Authorization", authorization)]).unwrap();
        assert_eq!(page.contains("payroll"), status == 200, "{page}");
        status
    };
    let scrape = |user, password| {
        scrape_with(&format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}"))))
    };
    ok(&broker, &format!("topic create payroll {ADMIN}"));
    create_user(&broker, "monitor");

    assert_eq!(
        ["/metrics", "/health/live", "/health/ready"].map(|it| get(broker.http(), it).unwrap().0),
        [401, 200, 200]
    );
    assert_eq!(["Basic", "Basic !", "Basic /w==", "Bearer x"].map(scrape_with), [401; 4]);
    assert_eq!([scrape("admin", "wrong"), scrape("nobody", ADMIN_PASSWORD), scrape("", "")], [401; 3]);
    assert_logs(&broker, "as \"nobody\" over HTTP");
    assert_eq!([scrape("admin", ADMIN_PASSWORD), scrape("monitor", ADMIN_PASSWORD)], [200, 403]);
    ok(&broker, &format!("acl allow monitor describe --cluster {ADMIN}"));
    assert_eq!(scrape("monitor", ADMIN_PASSWORD), 200);
    ok(&broker, &format!("user delete monitor {ADMIN}"));
    assert_eq!(scrape("monitor", ADMIN_PASSWORD), 401);
}

#[test]
fn the_operator_may_open_the_metrics() {
    assert_eq!(get(with_logins(&["http.metrics.login=false"]).http(), "/metrics").unwrap().0, 200);
}

#[test]
fn https_has_a_certificate_of_its_own_and_asks_for_none() {
    let mut broker = Broker::unstarted(&["http.tls=true", "ssl.client.auth=required"]);
    broker.assert_refuses("a certificate and a key for HTTPS", "ssl.keystore.location");
    tls::authority(&broker, "ca");
    let store = tls::certificate(&broker, "web", "ca", "/CN=web", "IP:127.0.0.1", 1);
    broker.set(&format!("listener.name.http.ssl.keystore.location={store}"));
    broker.start();

    let authority =
        Certificate::from_pem(&std::fs::read(broker.home.path().join("ca.pem")).unwrap()).unwrap();
    let trust = TlsConfig::builder()
        .root_certs(RootCerts::from([authority]))
        .unversioned_rustls_crypto_provider(Arc::new(penstock::security::tls::algorithms()));
    let url = format!("https://{}", broker.http());
    assert!(broker.output("stdout").contains(&url));
    let agent: ureq::Agent = agent().tls_config(trust.build()).max_redirects(0).build().into();
    let made =
        agent.post(format!("{url}/new-topic")).header("Origin", &url).send_form([("name", "t")]).unwrap();
    assert!(made.headers()["set-cookie"].to_str().unwrap().contains("; Secure"), "{made:?}");
    let answer = get_with(agent, &format!("{url}/metrics"), &[]);
    assert!(answer.unwrap().1.contains("kafka_brokers 1"));
    assert_eq!(get(broker.http(), "/health/live"), None);
}
