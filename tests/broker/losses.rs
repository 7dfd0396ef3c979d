//! Losses that no replica covers. The cluster then says so, and never serves a shorter log as if it were whole.

use std::fs;

use penstock::types::TopicId;
use rustix::process::Signal;
use serde_json::json;

use crate::commands::{fails, json_of, ok, run};
use crate::harness::cluster::{Cluster, others};
use crate::harness::requests::batch;
use crate::harness::{Broker, wait_for, wait_until};

/// Has the leader of two replicas take a record alone, spoils its copy, and starts both again. Gives the leader's log.
fn lose_the_last_copy(spoil: impl Fn(&Broker, TopicId)) -> String {
    let mut cluster = Cluster::new();
    ok(&cluster[1], "topic create t -r 2");
    let topic = cluster[1].connect().metadata().topics.remove(0);
    let [leader, follower] = [0, 1].map(|at| topic.partitions[0].replica_nodes[at].0);
    let bystander = 6 - leader - follower;
    assert_eq!(cluster[leader].connect().produce("t", 0, batch("on both")), Ok(0));
    cluster[follower].kill();
    cluster.await_in_sync(leader, 1);
    assert_eq!(cluster[leader].connect().produce("t", 0, batch("on one")), Ok(1));
    cluster[leader].stop(Signal::TERM);
    spoil(&cluster[leader], TopicId(topic.topic_id));
    cluster.start([follower, leader]);

    cluster.await_brokers(bystander, 1..=3);
    let leader_of = |id: i32| cluster[id].connect().metadata().topics[0].partitions[0].leader_id.0;
    wait_until("no node knows of a leader", || (1..=3).all(|id| leader_of(id) == -1));
    fails(&cluster[bystander], "cluster status", "1 offline partition");
    for id in [leader, follower] {
        assert!(cluster[id].connect().fetch("t", 0, 0).is_err());
        assert!(cluster[id].connect().produce("t", 0, batch("refused")).is_err());
    }

    ok(&cluster[bystander], "topic alter t --set unclean.leader.election.enable=true");
    cluster.await_in_sync(bystander, 2);
    assert_eq!(json_of(&cluster[bystander], "cluster status")["offline"], json!([]));
    assert_eq!(ok(&cluster[bystander], "consume t"), "on both\n");
    cluster[leader].log()
}

#[test]
fn wiping_the_last_copy_takes_its_partition_offline_until_an_unclean_election() {
    lose_the_last_copy(|node, _| fs::remove_dir_all(&node.data_dir).unwrap());
}

#[test]
fn damage_to_the_last_copy_takes_its_partition_offline_and_names_the_file() {
    let log = lose_the_last_copy(|node, topic| fs::write(&node.segments(topic, 0)[0], "").unwrap());
    assert!(log.contains("partition 0 of t is offline") && log.contains("00000000000000000000.log"), "{log}");
}

#[test]
fn wiping_most_voters_takes_every_partition_offline() {
    let mut cluster = Cluster::new();
    cluster[1].connect().create_topic("t", 1, &[]);
    let leader = cluster[1].connect().metadata().topics[0].partitions[0].leader_id.0;
    assert_eq!(cluster[leader].connect().produce("t", 0, batch("kept")), Ok(0));
    others(leader).into_iter().for_each(|id| cluster[id].signal(Signal::STOP));
    for id in others(leader) {
        cluster[id].kill();
        fs::remove_dir_all(&cluster[id].data_dir).unwrap();
    }
    others(leader).into_iter().for_each(|id| cluster[id].spawn());

    let survivor = &cluster[leader];
    wait_for("reads are refused", || survivor.connect().fetch("t", 0, 0).err());
    assert!(survivor.connect().produce("t", 0, batch("refused")).is_err());
    let said = String::from_utf8(run(survivor, "cluster status", "").stderr).unwrap();
    assert!(said.contains("no controller") && said.contains("1 offline partition"), "{said}");
    for id in others(leader) {
        wait_until("an empty node says why it waits", || {
            cluster[id].log().contains("waiting for a controller")
        });
    }
}
