//! Founding, joining and leaving a cluster, and the starts that must change nothing.

use std::fs;
use std::io::Write;

use kafka_protocol::messages::{AddRaftVoterRequest, RemoveRaftVoterRequest, UnregisterBrokerRequest};
use rustix::process::Signal;

use crate::harness::cluster::{Cluster, others};
use crate::harness::requests::outcome;
use crate::harness::{Broker, Connection, ErrorCode, wait_until};
use crate::quorum::topics;

fn add_voter(via: &Broker, id: i32) -> Result<(), ErrorCode> {
    let request = AddRaftVoterRequest::default().with_cluster_id(None).with_voter_id(id);
    outcome(via.connect().call(&request).error_code, ())
}

fn remove_voter(via: &Broker, id: i32) -> Result<(), ErrorCode> {
    let request = RemoveRaftVoterRequest::default().with_cluster_id(None).with_voter_id(id);
    outcome(via.connect().call(&request).error_code, ())
}

fn unregister(via: &Broker, id: i32) -> Result<(), ErrorCode> {
    outcome(via.connect().call(&UnregisterBrokerRequest::default().with_broker_id(id.into())).error_code, ())
}

/// The node must say why it waits, stop when asked, and not have joined anything.
#[track_caller]
fn assert_waits(node: &mut Broker, cause: &str) {
    wait_until(&format!("the node says {cause:?}"), || node.log().contains(cause));
    node.stop(Signal::INT);
    let identity = fs::read_to_string(node.data_dir.join("penstock.json")).unwrap();
    assert!(node.addresses().is_empty() && identity.contains("\"cluster_id\": null"), "{identity}");
}

#[track_caller]
fn assert_gives_up(node: &mut Broker, cause: &str) {
    node.spawn();
    assert_eq!(node.await_start().expect_err("the node gives up").code(), Some(1));
    let log = node.log();
    assert!(log.lines().any(|line| line.starts_with("error: ") && line.contains(cause)), "{log}");
}

#[test]
fn a_majority_of_empty_nodes_founds_nothing() {
    let mut cluster = Cluster::unstarted(3, 3, &[]);
    let missing = format!("no answer from node 3 at {}", cluster.peer_address(3));
    (1..=2).for_each(|id| cluster[id].spawn());
    (1..=2).for_each(|id| assert_waits(&mut cluster[id], &missing));
    cluster.start(1..=3);
}

#[test]
fn lists_that_differ_found_nothing() {
    let mut cluster = Cluster::unstarted(3, 3, &[]);
    cluster.list(1, 1..=2);
    (1..=3).for_each(|id| cluster[id].spawn());
    let cause = "--peers must be the same on all voters";
    wait_until("a node with the longer list says so", || cluster[3].log().contains(cause));
    assert_waits(&mut cluster[1], cause);
}

#[test]
fn one_node_with_data_grows_to_three() {
    let mut cluster = Cluster::unstarted(3, 3, &[]);
    let flags = std::mem::take(&mut cluster[1].flags);
    cluster[1].start();
    cluster[1].connect().create_topic("old", 1, &[]);
    cluster[1].stop(Signal::TERM);
    cluster[1].flags = flags;
    cluster.start([2, 3, 1]);
    assert_eq!((cluster.quorum(2).voters, topics(&cluster[3])), (vec![1, 2, 3], vec!["old".into()]));
    cluster[1].kill();
    cluster.await_brokers(2, [2, 3]);
}

#[test]
fn each_node_in_turn_loses_its_disk_and_gets_its_vote_back() {
    let mut cluster = Cluster::new();
    cluster[1].connect().create_topic("kept", 1, &[]);
    for id in 1..=3 {
        cluster[id].kill();
        fs::remove_dir_all(&cluster[id].data_dir).unwrap();
        cluster.start([id]);
        let quorum = cluster.quorum(id);
        assert_eq!((quorum.voters, quorum.observers), (vec![1, 2, 3], vec![]));
        assert_eq!(topics(&cluster[id]), ["kept"]);
    }
}

#[test]
fn two_wiped_nodes_cannot_outvote_the_one_with_data() {
    let mut cluster = Cluster::new();
    for id in [1, 2] {
        cluster[id].kill();
        fs::remove_dir_all(&cluster[id].data_dir).unwrap();
    }
    (1..=2).for_each(|id| cluster[id].spawn());
    (1..=2).for_each(|id| assert_waits(&mut cluster[id], "waiting for a controller"));
}

#[test]
fn a_plain_broker_gets_a_vote_and_the_controller_gives_up_its_own() {
    let mut cluster = Cluster::unstarted(4, 3, &[]);
    cluster.start(1..=4);
    let first = cluster.quorum(4);
    assert_eq!(first.observers, [4]);
    let refusals = [add_voter(&cluster[4], 1), add_voter(&cluster[4], 9), remove_voter(&cluster[4], 4)];
    assert_eq!(
        refusals,
        [ErrorCode::DuplicateVoter, ErrorCode::InvalidRequest, ErrorCode::VoterNotFound].map(Err)
    );

    add_voter(&cluster[4], 4).unwrap();
    remove_voter(&cluster[4], first.leader).unwrap();
    wait_until("another node leads", || cluster.quorum(4).leader != first.leader);
    // Its `--peers` still lists it.
    cluster[first.leader].kill_and_restart();
    assert_eq!(cluster.quorum(4).observers, [first.leader]);

    let [dead, needed] = others(first.leader);
    cluster[dead].kill();
    cluster.await_brokers(4, (1..=4).filter(|&id| id != dead));
    assert_eq!(remove_voter(&cluster[4], needed), Err(ErrorCode::InvalidRequest));
    remove_voter(&cluster[4], dead).unwrap();
    assert_eq!(cluster.quorum(4).voters, [needed, 4]);
}

#[test]
fn an_unregistered_node_leaves_the_quorum_and_stops() {
    let mut cluster = Cluster::unstarted(4, 3, &[]);
    cluster.start(1..=4);
    let leader = cluster.quorum(1).leader;
    let [witness, _] = others(leader);
    for id in [4, leader] {
        unregister(&cluster[witness], id).unwrap();
        assert_eq!(cluster[id].await_end().code(), Some(0));
    }
    let quorum = cluster.quorum(witness);
    assert_eq!((quorum.voters, quorum.observers), (others(leader).into(), vec![]));
    cluster.start([4]);
    assert_eq!(cluster.quorum(4).observers, [4]);
}

#[test]
fn a_second_node_with_the_same_id_is_refused() {
    let mut cluster = Cluster::unstarted(4, 3, &[]);
    cluster.start(1..=4);
    let before = cluster.quorum(1);
    for (id, listed) in
        [(2, vec![1, 2, 3]), (4, vec![1, 2, 3]), (before.leader, others(before.leader).into())]
    {
        let twin = cluster.add(id);
        cluster.list(twin, listed);
        let cause = format!("already running as node {id}, at {}", cluster.peer_address(id));
        assert_gives_up(&mut cluster[twin], &cause);
    }
    assert_eq!(cluster.quorum(1), before);
    assert!(!cluster[before.leader].log().contains("fencing"));
}

#[test]
fn an_empty_node_elsewhere_replaces_one_that_is_down_only_if_it_lists_itself() {
    let mut cluster = Cluster::unstarted(4, 3, &[]);
    cluster.start(1..=4);
    cluster[4].kill();
    let twin = cluster.add(4);
    cluster.list(twin, 1..=3);
    let cause = format!("node 4 belongs at {}", cluster.peer_address(4));
    assert_gives_up(&mut cluster[twin], &cause);
    assert!((1..=3).all(|id| !cluster[id].log().contains("new directory")));

    let peers = format!("{},4@{}", cluster[twin].flags["peers"], cluster.peer_address(twin));
    cluster[twin].flags.insert("peers", peers);
    cluster.start([twin]);
    assert_eq!(cluster.quorum(twin).observers, [4]);
}

#[test]
fn another_clusters_data_directory_is_refused() {
    let (mut cluster, mut foreign) = (Cluster::new(), Broker::with(&["node.id=3"]));
    foreign.stop(Signal::TERM);
    cluster[3].kill();
    let log = foreign.data_dir.join("metadata/log");
    let (before, own) =
        (fs::read(&log).unwrap(), std::mem::replace(&mut cluster[3].data_dir, foreign.data_dir.clone()));
    assert_gives_up(&mut cluster[3], "it belongs to cluster");
    assert_eq!(fs::read(&log).unwrap(), before);
    cluster[3].data_dir = own;
    cluster.start([3]);
}

#[test]
fn only_nodes_with_the_secret_get_in() {
    let folder = tempfile::tempdir().unwrap();
    let secret = |name: &str, text: &str| {
        fs::write(folder.path().join(name), text).unwrap();
        format!("peer.secret.file={}", folder.path().join(name).display())
    };
    let mut cluster = Cluster::unstarted(4, 3, &[&secret("right", "correct horse battery staple\n")]);
    cluster.start(1..=3);
    for (setting, cause) in [
        (secret("wrong", "incorrect horse battery staple"), "holds another secret"),
        ("peer.secret.file=".into(), "it has a peer.secret.file, and this node has none"),
        (secret("short", "horse"), "16 to 4096 bytes"),
    ] {
        cluster[4].set(&setting);
        assert_gives_up(&mut cluster[4], cause);
    }
    assert!(cluster.quorum(1).observers.is_empty());
    cluster[4].set(&secret("from-windows", "\u{feff}correct horse battery staple\r\n"));
    cluster.start([4]);
}

#[test]
fn strangers_on_the_peer_port_keep_no_node_out() {
    let mut cluster = Cluster::new();
    cluster[3].kill();
    let connect = |id| Connection::open(cluster.peer_address(id)).unwrap().stream;
    let _idle = Vec::from_iter((0..600).map(|n| connect(1 + n % 2)));
    let mut oversized = connect(1);
    oversized.write_all(&[0x7f; 4]).unwrap();
    std::io::copy(&mut oversized, &mut std::io::sink()).unwrap();
    cluster.start([3]);
}

#[test]
fn a_busy_peer_port_is_named() {
    let mut cluster = Cluster::unstarted(2, 1, &[]);
    cluster.start([1]);
    let busy = cluster.peer_address(1).to_string();
    cluster[2].flags.insert("peer-listen", busy.clone());
    cluster[2].assert_refuses(&format!("{busy}: the address is in use"), "--peer-listen");
    assert!(!cluster[2].data_dir.exists());
}
