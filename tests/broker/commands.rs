//! The `topic`, `group`, `consume --group` and `bench` commands. `scripts/check_commands.py` holds them against Kafka too.

use std::collections::BTreeSet;
use std::io::Write;
use std::process::{Command, Output, Stdio};
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use serde_json::{Value, json};

use crate::harness::{Broker, librdkafka, wait_for};

pub fn run(broker: &Broker, words: &str, input: &str) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_penstock"));
    command.args(words.split(' ')).arg(format!("--brokers={}", broker.address));
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    child.wait_with_output().unwrap()
}

#[track_caller]
pub fn ok(broker: &Broker, words: &str) -> String {
    let output = run(broker, words, "");
    assert!(output.status.success() && output.stderr.is_empty(), "{words}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
pub fn json_of(broker: &Broker, words: &str) -> Value {
    serde_json::from_str(&ok(broker, &format!("{words} --json"))).unwrap()
}

#[track_caller]
pub fn fails(broker: &Broker, words: &str, cause: &str) {
    fails_with(broker, words, "", 1, cause);
}

#[track_caller]
pub fn fails_with(broker: &Broker, words: &str, input: &str, status: i32, cause: &str) {
    let output = run(broker, words, input);
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.code() == Some(status) && said.contains(cause), "{words}: {output:?}");
}

/// One field of each partition in a command's JSON.
pub fn column(output: &Value, field: &str) -> Value {
    output["partitions"].as_array().unwrap().iter().map(|partition| partition[field].clone()).collect()
}

/// Topic `t` has two partitions, and the digits in the first.
fn broker_with_digits() -> Broker {
    let broker = Broker::with(&["group.initial.rebalance.delay.ms=0", "offsets.topic.num.partitions=2"]);
    ok(&broker, "topic create t -p 2");
    assert!(run(&broker, "produce t -p 0", "0\n1\n2\n3\n4\n5\n6\n7\n8\n9\n").status.success());
    broker
}

#[test]
fn a_topic_is_altered_grown_and_trimmed() {
    let broker = broker_with_digits();
    ok(&broker, "topic alter t --set retention.ms=86400000 --set segment.ms=60000");
    fails(&broker, "topic alter t --unset segment.ms --set retention.ms=soon", "retention.ms");
    fails(&broker, "topic alter t --unset segment.mss", "no setting \"segment.mss\"");
    ok(&broker, "topic alter t --unset retention.ms");
    assert_eq!(json_of(&broker, "topic describe t")["settings"], json!({ "segment.ms": "60000" }));

    assert_eq!(json_of(&broker, "topic add-partitions t --total 3")["partitions"], 3);
    fails(&broker, "topic add-partitions t --total 3", "can only grow");

    assert_eq!(column(&json_of(&broker, "topic trim t --before end --dry-run"), "to"), json!([10, 0, 0]));
    fails(&broker, "topic trim t --before 4", "partition 1 of topic \"t\" starts at offset 0 and ends at 0");
    ok(&broker, "topic trim t --before -2");
    assert_eq!(ok(&broker, "consume t"), "8\n9\n");
}

#[test]
fn a_group_resumes_after_what_it_printed_or_where_it_is_reset_to() {
    let broker = broker_with_digits();
    assert_eq!(ok(&broker, "consume t -g g -n 3"), "0\n1\n2\n");
    let described = json_of(&broker, "group describe g");
    assert_eq!((column(&described, "offset"), column(&described, "lag")), (json!([3, 0]), json!([7, 0])));

    assert_eq!(column(&json_of(&broker, "group reset g --to end --dry-run"), "to"), json!([10, 0]));
    assert_eq!(column(&json_of(&broker, "group reset g --shift 5"), "to"), json!([8, 0]));
    assert_eq!(ok(&broker, "consume t -g g"), "8\n9\n");
    assert_eq!(ok(&broker, "consume t -g g"), "");

    ok(&broker, "group reset g --to 1 -t t -p 0");
    ok(&broker, "topic trim t --before -1");
    assert_eq!(ok(&broker, "consume t -g g"), "9\n", "an offset that was trimmed away resumes at the start");

    fails_with(&broker, "group delete g mistyped", "", 4, "no group \"mistyped\"");
    assert_eq!(json_of(&broker, "group list")[0]["name"], "g");
    ok(&broker, "group delete g");
    assert_eq!(json_of(&broker, "group list"), json!([]));
}

#[test]
fn a_live_group_of_either_protocol_shows_its_owner_and_cannot_be_changed() {
    let broker = broker_with_digits();
    for protocol in ["classic", "consumer"] {
        ok(&broker, &format!("group reset {protocol} -t t --to -4"));
        let mut config = librdkafka::config(&broker, &["enable.auto.commit=false"]);
        let member: BaseConsumer =
            config.set("group.id", protocol).set("group.protocol", protocol).create().unwrap();
        member.subscribe(&["t"]).unwrap();
        wait_for("the member has a record", || member.poll(Duration::from_millis(10))).unwrap();

        let described = json_of(&broker, &format!("group describe {protocol}"));
        let id = described["members"][0]["id"].as_str().unwrap();
        assert_eq!((&described["protocol"], &described["lag"]), (&json!(protocol), &json!(4)));
        assert_eq!(column(&described, "owner"), json!([id, id]));
        fails(&broker, &format!("group reset {protocol} --to start"), id);
        fails(&broker, &format!("group delete {protocol}"), id);
    }
}

#[test]
fn workloads_run_by_name_and_leave_no_group_behind() {
    let broker = Broker::with(&["group.consumer.heartbeat.interval.ms=20", "offsets.topic.num.partitions=2"]);
    let count = |words: &str| json_of(&broker, &format!("bench {words}"))["records"].clone();
    assert_eq!(count("commits -p 12 -c 3 -n 40"), 40);
    assert!(count("commits -p 12 -c 3 -n 40 --threads 2").as_u64().unwrap() >= 40);
    let spread = json_of(&broker, "bench fanout -t spread -p 4 -n 400 --threads 3");
    let written = spread["records"].as_u64().unwrap();
    assert!(written >= 400 && spread["consumed"] == 4 * written, "{spread}");
    assert_eq!(count("replay -t spread -p 4 --threads 2"), 3 * written);
    assert_eq!(count("rebalance -p 12 -c 5 -n 2"), 2);
    assert_eq!(count("rebalance-consumer -p 12 -c 5 -n 2"), 2);
    assert_eq!(json_of(&broker, "group list"), json!([]));

    assert_eq!(count("probe -p 3 -t probed"), 3);
    assert_eq!(column(&json_of(&broker, "topic describe probed"), "end"), json!([1, 1, 1]));

    assert_eq!(count("compaction -t keyed --keys 2 --record-bytes 0 -n 2000"), 2000);
    let keys = ok(&broker, "consume keyed -K :");
    assert_eq!(BTreeSet::from_iter(keys.lines()), ["00000000:", "00000001:"].into());
}
