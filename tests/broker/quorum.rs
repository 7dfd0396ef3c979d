//! The metadata quorum of three nodes: forwarding, elections, fencing and catching up.

use std::fs;

use rustix::process::Signal;

use crate::harness::cluster::{Cluster, others};
use crate::harness::ledger::Ledger;
use crate::harness::{Broker, wait_until};

pub fn topics(node: &Broker) -> Vec<String> {
    node.connect().metadata().topics.iter().map(|topic| topic.name.as_ref().unwrap().to_string()).collect()
}

#[test]
fn any_node_takes_a_request_and_all_show_its_effect() {
    let cluster = Cluster::new();
    let ids = [1, 2, 3].map(|id| cluster[id].connect().metadata().cluster_id.unwrap());
    assert!(ids[0] == ids[1] && ids[1] == ids[2]);
    assert_eq!(cluster.quorum(2).voters, [1, 2, 3]);
    let mut producer_ids = Vec::new();
    for id in 1..=3 {
        cluster[id].connect().create_topic(&format!("from-{id}"), 1, &[]);
        assert_eq!(topics(&cluster[id]).len(), id as usize);
        producer_ids.push(cluster[id].connect().new_producer_id());
    }
    assert!(producer_ids.is_sorted_by(|a, b| a < b));
    (1..=3).for_each(|id| wait_until("the node has all topics", || topics(&cluster[id]).len() == 3));
}

#[test]
fn a_killed_controller_is_replaced_and_fenced_until_it_returns() {
    let mut cluster = Cluster::new();
    for round in 0..3 {
        let old = cluster.quorum(1).leader;
        let [witness, _] = others(old);
        cluster[old].kill();
        cluster.await_brokers(witness, others(old));
        cluster[witness].connect().create_topic(&format!("t{round}"), 1, &[]);
        cluster.start([old]);
        assert_eq!(topics(&cluster[old]).len(), round + 1);
        cluster.await_brokers(witness, 1..=3);
    }
}

#[test]
fn a_frozen_node_is_fenced_and_blames_nobody_when_it_thaws() {
    let cluster = Cluster::new();
    let first = cluster.quorum(1).leader;
    for frozen in [others(first)[0], first] {
        let [witness, _] = others(frozen);
        cluster[frozen].signal(Signal::STOP);
        cluster.await_brokers(witness, others(frozen));
        let during = cluster.quorum(witness);
        let said = cluster[frozen].log().len();
        cluster[frozen].signal(Signal::CONT);
        cluster.await_brokers(witness, 1..=3);
        assert_eq!(cluster.quorum(frozen), during);
        assert!(!cluster[frozen].log()[said..].contains("fencing"));
    }
}

#[test]
fn a_cluster_that_is_stalled_as_a_whole_holds_no_election_and_fences_nobody() {
    let (cluster, clock) = (Cluster::new(), Cluster::new());
    let (ledger, before) = (Ledger::open(&cluster, &[]), cluster.quorum(1));
    (1..=3).for_each(|id| cluster[id].signal(Signal::STOP));
    // The stall lasts until the same silence has got a node of another cluster fenced, twice.
    for _ in 0..2 {
        clock[3].signal(Signal::STOP);
        clock.await_brokers(1, [1, 2]);
        clock[3].signal(Signal::CONT);
        clock.await_brokers(1, 1..=3);
    }
    (1..=3).for_each(|id| cluster[id].signal(Signal::CONT));
    ledger.check();
    assert_eq!(cluster.quorum(1), before);
    assert!(!cluster[before.leader].log().contains("fencing"));
}

#[test]
fn a_stopping_controller_hands_over_the_lead_before_it_ends() {
    let mut cluster = Cluster::new();
    let old = cluster.quorum(1).leader;
    cluster[old].stop(Signal::TERM);
    let new = cluster.quorum(others(old)[0]).leader;
    let log = cluster[old].log();
    let after_signal = log.split_once("stopping").unwrap().1;
    assert!(after_signal.contains(&format!("node {new} is the controller")), "{after_signal}");

    let note = cluster[old].data_dir.join("clean-stop");
    assert!(note.exists());
    cluster.start([old]);
    assert!(!note.exists());
    cluster[old].kill();
    assert!(!note.exists());
}

#[test]
fn a_node_without_a_majority_refuses_changes_and_says_who_is_missing() {
    let mut cluster = Cluster::new();
    let leader = cluster.quorum(1).leader;
    others(leader).into_iter().for_each(|id| cluster[id].kill());
    wait_until("it is out of touch", || cluster[leader].log().contains("out of touch"));
    let refusal = cluster[leader].connect().alter(None, "log.retention.ms=1").unwrap_err();
    assert!(refusal.contains(&format!("no answer from node {}", others(leader)[1])), "{refusal}");
    cluster.start([others(leader)[0]]);
    cluster[leader].connect().alter(None, "log.retention.ms=1").unwrap();
}

#[test]
fn a_node_that_missed_the_log_gets_a_snapshot_in_parts() {
    let mut cluster = Cluster::new();
    cluster[3].kill();
    cluster.await_brokers(1, [1, 2]);
    let setting = format!("leader.replication.throttled.replicas={}:1", "0".repeat(30_000));
    for n in 0..100 {
        cluster[1].connect().create_topic(&format!("t{n}"), 1, &[&setting]);
    }
    let snapshot_bytes =
        |id| fs::metadata(cluster[id].data_dir.join("metadata/snapshot")).map_or(0, |it| it.len());
    wait_until("the others have large snapshots", || snapshot_bytes(1).min(snapshot_bytes(2)) > 1 << 20);
    for _ in 0..2 {
        cluster.start([3]);
        assert_eq!(topics(&cluster[3]).len(), 100);
        cluster[3].kill();
    }
}

#[test]
fn a_follower_that_is_restored_from_a_backup_catches_up() {
    let mut cluster = Cluster::new();
    let leader = cluster.quorum(1).leader;
    let [id, _] = others(leader);
    let log = cluster[id].data_dir.join("metadata/log");
    cluster[id].kill();
    let backup = fs::read(&log).unwrap();
    cluster.start([id]);
    cluster[id].connect().create_topic("later", 1, &[]);
    cluster[id].kill();
    fs::write(&log, backup).unwrap();
    cluster.start([id]);
    assert_eq!(topics(&cluster[id]), ["later"]);
}

#[test]
fn stored_membership_beats_flags_and_an_address_may_change() {
    let mut cluster = Cluster::new();
    cluster[1].connect().create_topic("kept", 1, &[]);
    (1..=3).for_each(|id| cluster[id].kill());
    cluster[1].flags.retain(|flag, _| *flag == "node-id");
    cluster.list(2, [2]);
    cluster.move_peer_port(3);
    cluster[3].flags.remove("peers");
    cluster.start(1..=3);
    assert_eq!((cluster.quorum(3).voters, topics(&cluster[3])), (vec![1, 2, 3], vec!["kept".into()]));

    // Only the stored address can lead node 1 to node 3 now.
    (1..=3).for_each(|id| cluster[id].kill());
    cluster.start([1, 3]);
    cluster.await_brokers(1, [1, 3]);
}
