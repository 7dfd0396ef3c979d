//! Who may pass for a node.

use super::*;
use crate::harness::cluster::Cluster;
use crate::harness::requests::batch;

const ACLS: [&str; 2] = [
    "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "super.users=User:ANONYMOUS",
];

#[test]
fn a_lone_node_with_acls_and_no_secret_serves_clients_and_no_peer() {
    let mut cluster = Cluster::unstarted(1, 1, &[]);
    cluster.start([1]);
    cluster[1].connect().create_topic("t", 1, &[]);
    assert!(Connection::open(cluster.peer_address(1)).is_ok());
    ACLS.iter().for_each(|setting| cluster[1].set(setting));
    cluster[1].kill_and_restart();
    assert_logs(&cluster[1], "no other node can join");
    assert!(Connection::open(cluster.peer_address(1)).is_err());
    assert_eq!(cluster[1].connect().produce("t", 0, batch("v")), Ok(0));

    let secret = write(&cluster[1], "secret", "correct horse battery staple");
    let newcomer = cluster.add(2);
    cluster.list(newcomer, [1]);
    (1..=2).for_each(|id| cluster[id].set(&format!("peer.secret.file={secret}")));
    cluster[1].kill();
    cluster.start(1..=2);
    cluster.await_brokers(1, 1..=2);
}

#[test]
fn a_member_of_a_cluster_does_not_start_with_acls_and_no_secret() {
    let mut cluster = Cluster::unstarted(2, 1, &[]);
    cluster.start(1..=2);
    // Only node 2 has another node among its flags. Node 1 knows of one from its data.
    for id in 1..=2 {
        cluster[id].kill();
        ACLS.iter().for_each(|setting| cluster[id].set(setting));
    }
    cluster[1].flags.retain(|flag, _| *flag == "node-id");
    (1..=2).for_each(|id| cluster[id].assert_refuses("could pass for another node", "peer.secret.file"));
}

#[test]
fn a_node_whose_certificate_is_not_trusted_cannot_join() {
    let mut cluster =
        Cluster::unstarted(3, 2, &["security.inter.broker.protocol=SSL", "ssl.client.auth=required"]);
    tls::authority(&cluster[1], "ca");
    tls::authority(&cluster[1], "other");
    let issue = |cluster: &Cluster, id, signer| {
        tls::certificate(&cluster[1], &format!("node-{id}"), signer, "/CN=node", "IP:127.0.0.1", 1)
    };
    for (id, signer) in [(1, "ca"), (2, "ca"), (3, "other")] {
        let (store, trusted) = (issue(&cluster, id, signer), cluster[1].home.path().join("ca.pem"));
        cluster[id].set(&format!("ssl.keystore.location={store}"));
        cluster[id].set(&format!("ssl.truststore.location={}", trusted.display()));
    }
    cluster.start(1..=2);
    cluster[3].spawn();
    cluster[3].await_start().expect_err("the node does not start");
    assert_logs(&cluster[3], "it does not trust the authority of our certificate");
    assert_logs(&cluster[1], "TLS failed: its certificate is not signed by a trusted authority");
    assert_eq!(cluster[1].connect().metadata().brokers.len(), 2);
    issue(&cluster, 3, "ca");
    cluster[3].start();
    wait_until("the node joins", || cluster[1].connect().metadata().brokers.len() == 3);

    // Frames far larger than a TLS record cross the streams between nodes.
    let lines = format!("{}\n", "x".repeat(700_000)).repeat(8);
    ok(&cluster[1], "topic create t --replicas 3 --set min.insync.replicas=3");
    ok_with(&cluster[1], "produce t", lines.as_bytes());
    assert!(ok(&cluster[1], "consume t") == lines);
}
