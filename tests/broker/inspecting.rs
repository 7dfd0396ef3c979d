//! `penstock inspect`, on the files that real nodes leave.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use penstock::types::TopicId;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::requests::batch;
use crate::harness::{Broker, files_below};

const BATCHES: usize = 40;

/// It must leave every file as it was.
fn inspect(broker: &Broker, flags: &[&str]) -> Output {
    let contents =
        || Vec::from_iter(files_below(&broker.data_dir).into_iter().map(|it| (fs::read(&it).unwrap(), it)));
    let before = contents();
    let mut command = Command::new(env!("CARGO_BIN_EXE_penstock"));
    let output = command.arg("inspect").arg(&broker.data_dir).args(flags).output().unwrap();
    assert!(before == contents(), "a file has changed");
    output
}

#[track_caller]
fn report(broker: &Broker, status: i32) -> Value {
    let output = inspect(broker, &["--json"]);
    assert_eq!(output.status.code(), Some(status), "{output:?}");
    serde_json::from_slice::<Value>(&output.stdout).unwrap()[0].take()
}

/// Topic `t` has equal batches in two segments. Returns their size too.
fn stopped_broker() -> (Broker, TopicId, usize) {
    let mut broker = Broker::new();
    let (mut connection, batch) = (broker.connect(), batch([b'x'; 40_000]));
    let topic = connection.create_topic("t", 1, &["segment.bytes=1048576"]);
    for _ in 0..BATCHES {
        connection.produce("t", 0, batch.clone()).unwrap();
    }
    broker.stop(Signal::TERM);
    (broker, topic, batch.len())
}

fn flip(path: &Path, position: usize) {
    let mut bytes = fs::read(path).unwrap();
    bytes[position] ^= 0x40;
    fs::write(path, bytes).unwrap();
}

#[track_caller]
fn assert_names(found: &Value, path: &Path, words: &str) {
    let [only] = &found.as_array().unwrap()[..] else { panic!("not one finding: {found}") };
    let text = only.as_str().unwrap();
    assert!(text.contains(path.to_str().unwrap()) && text.contains(words), "{text}");
}

#[test]
fn a_sound_node_is_described_and_a_running_one_refused() {
    let (mut broker, topic, size) = stopped_broker();
    let found = report(&broker, 0);
    assert_eq!(
        [&found["node_id"], &found["clean_stop"], &found["notes"]],
        [&json!(1), &json!(true), &json!([])]
    );
    assert_eq!(found["metadata"]["voters"], json!([1]));
    let log = &found["partitions"][0];
    assert_eq!(
        [&log["topic"], &log["end"], &log["bytes"]],
        [&json!("t"), &json!(BATCHES), &json!(BATCHES * size)]
    );
    let listing = String::from_utf8(inspect(&broker, &["--topic", "t", "--segments"]).stdout).unwrap();
    assert!(
        broker.segments(topic, 0).iter().all(|path| listing.contains(path.to_str().unwrap())),
        "{listing}"
    );
    assert_eq!(inspect(&broker, &["--topic", "u"]).status.code(), Some(4));

    broker.start();
    let output =
        Command::new(env!("CARGO_BIN_EXE_penstock")).arg("inspect").arg(&broker.data_dir).output().unwrap();
    assert!(
        output.status.code() == Some(1) && String::from_utf8_lossy(&output.stderr).contains("is running")
    );
}

#[test]
fn damage_is_named_by_file_and_position() {
    let (broker, topic, size) = stopped_broker();
    let segment = broker.segments(topic, 0).remove(0);
    let third_batch = format!("position {}, offset 2", 2 * size);
    let checkpoint = files_below(&broker.data_dir.join("checkpoints")).remove(0);
    let cases: [(PathBuf, usize, &str); 7] = [
        (segment.clone(), 2 * size + 1000, &third_batch),
        // Its offset, and its length.
        (segment.clone(), 2 * size + 3, &third_batch),
        (segment.clone(), 2 * size + 8, &third_batch),
        (checkpoint, 10, "is damaged"),
        (broker.data_dir.join("metadata/log"), 40, "at byte 24"),
        (broker.data_dir.join("metadata/log"), 0, "at byte 0"),
        (broker.data_dir.join("penstock.json"), 0, "line 1"),
    ];
    for (path, position, words) in cases {
        flip(&path, position);
        assert_names(&report(&broker, 6)["damage"], &path, words);
        flip(&path, position);
    }

    let index = segment.with_extension("seek");
    flip(&index, 20);
    assert_names(&report(&broker, 0)["notes"], &index, "rebuilds");
    fs::File::options().write(true).open(&segment).unwrap().set_len(100).unwrap();
    assert_names(&report(&broker, 6)["damage"], &segment, "ends at position 100");
    fs::remove_file(&segment).unwrap();
    assert_names(&report(&broker, 6)["damage"], &segment, "is missing");
}

#[test]
fn after_a_crash_the_journal_counts_and_is_verified() {
    let mut broker = Broker::new();
    let mut connection = broker.connect();
    connection.create_topic("t", 1, &[]);
    for value in ["first of three", "second", "third"] {
        connection.produce("t", 0, batch(value)).unwrap();
    }
    broker.kill();
    let found = report(&broker, 0);
    assert_eq!([&found["clean_stop"], &found["partitions"][0]["end"]], [&json!(false), &json!(3)]);

    let holds_first =
        |path: PathBuf| Some((memchr::memmem::find(&fs::read(&path).unwrap(), b"first of three")?, path));
    let (position, journal) =
        files_below(&broker.data_dir.join("journal")).into_iter().find_map(holds_first).unwrap();
    flip(&journal, position);
    assert_names(&report(&broker, 6)["damage"], &journal, "at position");
    flip(&journal, 10);
    assert_names(&report(&broker, 6)["damage"], &journal, "a synced round is lost at position 0");
}
