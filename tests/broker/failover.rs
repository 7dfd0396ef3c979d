//! Nodes die, freeze, stop and lose their disks under load. Nothing that was acknowledged or read is lost or doubled.

use std::fs;
use std::time::Duration;

use kafka_protocol::messages::{FindCoordinatorRequest, ProduceRequest};
use rdkafka::Offset;
use rdkafka::consumer::{CommitMode, Consumer};
use rustix::process::Signal;

use crate::harness::cluster::{Cluster, others};
use crate::harness::ledger::Ledger;
use crate::harness::librdkafka::{consumer, positions, value};
use crate::harness::requests::{batch, offsets, produce, text};
use crate::harness::{ErrorCode, wait_for, wait_until};

/// Takes each node down and brings it back, while the other two go on. The controller goes first.
fn each_in_turn(topic: &[&str], down: impl Fn(&mut Cluster, i32), up: impl Fn(&mut Cluster, i32)) {
    let mut cluster = Cluster::new();
    let (ledger, first) = (Ledger::open(&cluster, topic), cluster.quorum(1).leader);
    for id in [first].into_iter().chain(others(first)) {
        down(&mut cluster, id);
        ledger.await_progress();
        up(&mut cluster, id);
        cluster.await_in_sync(id, 3);
    }
    ledger.check();
}

fn kill(cluster: &mut Cluster, id: i32) {
    cluster[id].kill();
}

fn start(cluster: &mut Cluster, id: i32) {
    cluster.start([id]);
}

#[test]
fn each_node_is_killed() {
    each_in_turn(&[], kill, start);
}

#[test]
fn each_node_of_a_write_caching_topic_is_killed() {
    each_in_turn(&["write.caching=true"], kill, start);
}

#[test]
fn each_node_is_frozen() {
    let thaw = |cluster: &mut Cluster, id| {
        cluster[id].signal(Signal::CONT);
        // Until it has caught up, its own metadata still says that it is in sync.
        cluster.await_in_sync(others(id)[0], 3);
    };
    each_in_turn(&[], |cluster, id| cluster[id].signal(Signal::STOP), thaw);
}

#[test]
fn each_node_loses_its_disk() {
    let wipe = |cluster: &mut Cluster, id| {
        cluster[id].kill();
        fs::remove_dir_all(&cluster[id].data_dir).unwrap();
    };
    each_in_turn(&[], wipe, start);
}

#[test]
fn a_rolling_restart_leaves_no_partition_with_a_stopped_leader() {
    let stop = |cluster: &mut Cluster, id| {
        cluster[id].stop(Signal::TERM);
        let topics = cluster[others(id)[0]].connect().metadata().topics;
        let mut leaders = topics.iter().flat_map(|topic| &topic.partitions).map(|it| it.leader_id.0);
        assert!(leaders.all(|leader| others(id).contains(&leader)));
    };
    each_in_turn(&[], stop, start);
}

#[test]
fn all_nodes_are_killed_and_stopped_at_once() {
    let mut cluster = Cluster::new();
    let ledger = Ledger::open(&cluster, &[]);
    for signal in [Signal::KILL, Signal::TERM] {
        (1..=3).for_each(|id| cluster[id].signal(signal));
        for id in 1..=3 {
            assert_eq!(cluster[id].await_end().success(), signal == Signal::TERM);
        }
        cluster.start(1..=3);
        ledger.await_progress();
        cluster.await_in_sync(1, 3);
    }
    ledger.check();
}

#[test]
fn any_two_nodes_serve_after_all_were_killed() {
    let mut cluster = Cluster::new();
    let ledger = Ledger::open(&cluster, &[]);
    for absent in 1..=3 {
        // Frozen first, so that none sees another die.
        (1..=3).for_each(|id| cluster[id].signal(Signal::STOP));
        (1..=3).for_each(|id| cluster[id].kill());
        cluster.start(others(absent));
        ledger.await_progress();
        cluster.start([absent]);
        cluster.await_in_sync(absent, 3);
    }
    ledger.check();
}

#[test]
fn a_node_that_is_cut_off_answers_waiting_produces_and_sends_clients_to_the_others() {
    let cluster = Cluster::new();
    cluster[1].connect().create_topic("events", 3, &[]);
    let id = cluster[1].connect().metadata().topics[0].partitions[0].leader_id.0;
    let mut connection = cluster[id].connect();
    others(id).into_iter().for_each(|other| cluster[other].signal(Signal::STOP));
    connection.send(&produce("events", -1, [(0, batch("waits"))]).with_timeout_ms(i32::MAX)).unwrap();
    assert_eq!(offsets(&connection.receive::<ProduceRequest>().unwrap()), [Err(ErrorCode::RequestTimedOut)]);

    let metadata = connection.metadata();
    assert_eq!(Vec::from_iter(metadata.brokers.iter().map(|it| it.node_id.0)), others(id));
    let errors = Vec::from_iter(metadata.topics[0].partitions.iter().map(|it| it.error_code));
    assert_eq!(errors, [ErrorCode::LeaderNotAvailable.code(); 3]);
    others(id).into_iter().for_each(|other| cluster[other].signal(Signal::CONT));
    cluster.await_brokers(id, 1..=3);
}

#[test]
fn librdkafka_starts_to_read_though_it_asked_a_former_coordinator_for_its_offsets() {
    let mut cluster = Cluster::new();
    cluster[1].connect().create_topic("events", 1, &[]);
    let find = FindCoordinatorRequest::default().with_key(text("g"));
    let coordinator = |cluster: &Cluster, asked| cluster[asked].connect().call(&find).node_id.0;
    let preferred =
        wait_for("there is a coordinator", || Some(coordinator(&cluster, 1)).filter(|&id| id > 0));
    wait_until("a record is written", || {
        (1..=3).any(|id| cluster[id].connect().produce("events", 0, batch("first")).is_ok())
    });

    cluster[preferred].kill();
    let reader = consumer(&cluster[others(preferred)[0]], "g");
    let start = positions("events", [(0, Offset::Offset(0))]);
    wait_until("the stand-in coordinates", || reader.commit(&start, CommitMode::Sync).is_ok());
    cluster.start([preferred]);
    wait_until("the group has moved back", || (1..=3).all(|id| coordinator(&cluster, id) == preferred));

    reader.assign(&positions("events", [(0, Offset::Stored)])).unwrap();
    let message = wait_for("a record arrives", || reader.poll(Duration::ZERO)?.ok());
    assert_eq!(value(&message), "first");
}
