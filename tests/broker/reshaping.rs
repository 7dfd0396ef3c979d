//! The `cluster` commands, and what clients are told of a cluster. `scripts/reshape.py` holds them against Kafka too.

use kafka_protocol::messages::FindCoordinatorRequest;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::commands::{column, fails, json_of, ok, run};
use crate::harness::cluster::Cluster;
use crate::harness::ledger::Ledger;
use crate::harness::requests::{batch, text};
use crate::harness::{Broker, ErrorCode, wait_for, wait_until};

fn status(broker: &Broker) -> Value {
    let output = run(broker, "cluster status --json", "");
    let status: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(output.status.success(), status["problems"] == json!([]), "{output:?}");
    status
}

#[track_caller]
fn await_status(broker: &Broker, field: &str, expected: Value) {
    wait_until(&format!("{field} is {expected}"), || status(broker)[field] == expected);
}

/// Each node's id, leaderships and replicas.
#[track_caller]
fn await_loads(broker: &Broker, expected: Value) {
    wait_until(&format!("the loads are {expected}"), || {
        let nodes = status(broker)["nodes"].as_array().unwrap().clone();
        Value::from_iter(nodes.iter().map(|it| json!([it["id"], it["leaders"], it["replicas"]]))) == expected
    });
}

fn fill(broker: &Broker, lines: &str) {
    assert!(run(broker, "produce t", lines).status.success());
}

#[track_caller]
fn assert_holds(broker: &Broker, lines: &str) {
    let sorted = |text: &str| {
        std::collections::BinaryHeap::from_iter(text.lines().map(str::to_owned)).into_sorted_vec()
    };
    assert!(sorted(&ok(broker, "consume t")) == sorted(lines));
}

fn numbers(count: usize, width: usize) -> String {
    (0..count).map(|number| format!("{number:0width$}\n")).collect()
}

#[test]
fn a_lone_node_grows_to_three_which_keep_its_records_and_offsets_without_it() {
    let (mut cluster, lines) =
        (Cluster::unstarted(3, 3, &["offsets.topic.num.partitions=3"]), numbers(100, 1));
    let flags = std::mem::take(&mut cluster[1].flags);
    cluster[1].start();
    ok(&cluster[1], "topic create t -p 3");
    fill(&cluster[1], &lines);
    ok(&cluster[1], "group reset g -t t --to end");
    cluster[1].stop(Signal::TERM);
    cluster[1].flags = flags;
    cluster.start(1..=3);
    ok(&cluster[1], "cluster wait");
    ok(&cluster[1], "cluster balance -t t -r 3");
    ok(&cluster[1], "cluster balance");
    await_loads(&cluster[2], json!([[1, 2, 6], [2, 2, 6], [3, 2, 6]]));
    cluster[1].kill();
    cluster.await_brokers(2, [2, 3]);
    assert_holds(&cluster[2], &lines);
    let committed = column(&json_of(&cluster[2], "group describe g"), "offset");
    assert_eq!(committed.as_array().unwrap().iter().map(|it| it.as_u64().unwrap()).sum::<u64>(), 100);
}

#[test]
fn a_new_broker_gets_its_share_and_takes_the_place_of_a_retired_voter() {
    let (mut cluster, lines) = (Cluster::unstarted(4, 3, &[]), numbers(2000, 100));
    cluster.start(1..=3);
    ok(&cluster[1], "topic create t -p 12");
    fill(&cluster[1], &lines);
    cluster.start([4]);
    let asked = &cluster[2];
    assert_eq!(json_of(asked, "cluster balance --dry-run")["copies"], 9);
    assert_eq!(status(asked)["nodes"][3]["replicas"], 0);
    ok(asked, "cluster balance --throttle 100MB");
    await_loads(asked, json!([[1, 3, 9], [2, 3, 9], [3, 3, 9], [4, 3, 9]]));
    assert_eq!(json_of(asked, "topic describe t")["settings"], json!({}));

    assert_eq!(json_of(asked, "cluster voter add 4"), json!({ "voters": [1, 2, 3, 4] }));
    fails(asked, "cluster retire 1 3", "--shrink");
    ok(&cluster[1], "cluster retire 1");
    await_loads(asked, json!([[2, 4, 12], [3, 4, 12], [4, 4, 12]]));
    await_status(asked, "voters", json!([2, 3, 4]));
    assert_holds(asked, &lines);
}

#[test]
fn every_reshaping_under_load_keeps_each_acknowledged_record() {
    let mut cluster = Cluster::unstarted(4, 3, &["offsets.topic.num.partitions=1"]);
    let flags = std::mem::take(&mut cluster[1].flags);
    cluster[1].start();
    let ledger = Ledger::open(&cluster, &[]);
    cluster[1].stop(Signal::TERM);
    cluster[1].flags = flags;
    cluster.start(1..=3);
    let reshape = |cluster: &Cluster, words: &str| {
        ok(&cluster[2], &format!("cluster {words}"));
        ledger.await_progress();
    };
    reshape(&cluster, "wait");
    reshape(&cluster, "balance -t ledger -r 3");
    cluster.start([4]);
    for words in
        ["balance --throttle 100MB", "voter add 4", "retire 1", "balance -t ledger -r 2", "voter remove 3"]
    {
        reshape(&cluster, words);
    }
    ledger.check();
}

#[test]
fn a_throttled_move_outlives_its_command_and_a_crash_and_can_be_cancelled() {
    let (mut cluster, lines) = (Cluster::new(), numbers(8000, 1000));
    ok(&cluster[1], "topic create t -r 1");
    fill(&cluster[1], &lines);
    let original = column(&json_of(&cluster[1], "topic describe t"), "replicas");
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_penstock"));
    command.args([
        "cluster",
        "balance",
        "-t=t",
        "-r=3",
        "--throttle=1kB",
        &format!("-b={}", cluster[1].address),
    ]);
    let mut command = command.stdout(std::process::Stdio::null()).spawn().unwrap();
    await_status(&cluster[1], "moving", json!(1));
    command.kill().and_then(|()| command.wait()).unwrap();
    (1..=3).for_each(|id| cluster[id].kill());
    cluster.start(1..=3);

    let asked = &cluster[1];
    await_status(asked, "problems", json!([]));
    fails(asked, "cluster balance", "1 move still under way");
    assert_eq!(json_of(asked, "cluster cancel"), json!({ "cancelled": 1 }));
    let described = json_of(asked, "topic describe t");
    assert_eq!((column(&described, "replicas"), &described["settings"]), (original, &json!({})));
    assert_holds(asked, &lines);
}

#[test]
fn clients_are_told_what_a_dead_node_took_along() {
    let mut cluster =
        Cluster::with(&["offsets.topic.replication.factor=1", "offsets.topic.num.partitions=1"]);
    let find = FindCoordinatorRequest::default().with_key(text("g"));
    let found = cluster[1].connect().call(&find);
    let (dead, alive) = (found.node_id.0, found.node_id.0 % 3 + 1);
    assert_eq!(found.port, i32::from(cluster[dead].address.port()));
    ok(&cluster[alive], "topic create t");
    cluster[dead].kill();

    let asked = &cluster[alive];
    let problems = [&format!("node {dead} is down"), "1 offline partition", "1 under-replicated partition"];
    await_status(asked, "problems", json!(problems));
    let mut connection = asked.connect();
    assert_eq!(connection.call(&find).error_code, ErrorCode::CoordinatorNotAvailable.code());
    let metadata = connection.metadata();
    let [offsets, t] = [0, 1].map(|at| &metadata.topics[at].partitions[0]);
    assert_eq!((offsets.error_code, offsets.leader_id.0), (ErrorCode::LeaderNotAvailable.code(), -1));
    assert_eq!((metadata.brokers.len(), t.error_code, &t.offline_replicas[..]), (2, 0, &[found.node_id][..]));
    assert_eq!(metadata.controller_id.0, cluster.quorum(alive).leader);
    wait_for("the new leader writes", || cluster[t.leader_id.0].connect().produce("t", 0, batch("a")).ok());
    fails(asked, &format!("cluster retire {dead} --shrink"), "__consumer_offsets-0 is offline");
    let cause = format!("__consumer_offsets-0 is offline: it waits for node {dead}");
    wait_until("the controller says why", || cluster[metadata.controller_id.0].log().contains(&cause));
}
