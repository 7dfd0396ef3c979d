//! Committed offsets, and the topic that holds them.

use std::fs;

use kafka_protocol::messages::*;
use rustix::process::Signal;

use crate::harness::cluster::{Cluster, others};
use crate::harness::requests::{batch, name, outcome, text};
use crate::harness::{Broker, Connection, ErrorCode, files_below, wait_for, wait_until};

const OFFSETS_TOPIC: &str = "__consumer_offsets";
const PARTITIONS: i32 = 500;

/// Commits this offset for every partition of `t`, and says whether all were taken.
fn commit(connection: &mut Connection, offset: i64) -> bool {
    connection.commit("g", "t", &[offset; PARTITIONS as usize])
}

fn committed(connection: &mut Connection) -> Result<Vec<i64>, ErrorCode> {
    offsets(connection.call(&all_offsets()))
}

fn all_offsets() -> OffsetFetchRequest {
    OffsetFetchRequest::default().with_group_id(GroupId(text("g"))).with_topics(None)
}

fn offsets(reply: OffsetFetchResponse) -> Result<Vec<i64>, ErrorCode> {
    let partitions = reply.topics.iter().flat_map(|topic| &topic.partitions);
    outcome(reply.error_code, partitions.map(|partition| partition.committed_offset).collect())
}

fn with_a_commit() -> Broker {
    let broker = Broker::new();
    broker.connect().create_topic("t", PARTITIONS, &[]);
    wait_until("the coordinator is ready", || commit(&mut broker.connect(), 0));
    broker
}

#[test]
fn a_loading_coordinator_never_answers_from_part_of_its_log() {
    let mut broker = with_a_commit();
    let mut connection = broker.connect();
    assert!((1..=100).all(|offset| commit(&mut connection, offset)));
    broker.kill_and_restart();
    let mut connection = broker.connect();
    let first_answer = wait_for("the coordinator has loaded", || {
        Some(committed(&mut connection)).filter(|answer| *answer != Err(ErrorCode::CoordinatorLoadInProgress))
    });
    assert_eq!(first_answer, Ok(vec![100; PARTITIONS as usize]));
}

#[test]
fn a_coordinator_does_not_load_past_a_batch_whose_offset_has_rotted() {
    let mut broker = with_a_commit();
    let mut connection = broker.connect();
    assert!((1..=3).all(|offset| commit(&mut connection, offset)));
    broker.stop(Signal::TERM);
    let files = files_below(&broker.data_dir.join("partitions"));
    let segment = files.iter().find(|path| path.extension().is_some_and(|it| it == "log")).unwrap();
    let mut bytes = fs::read(segment).unwrap();
    bytes[4] ^= 1;
    fs::write(segment, bytes).unwrap();
    broker.start();
    wait_until("the damage is reported", || broker.log().contains("the batch at offset 0 is damaged"));
    assert!(committed(&mut broker.connect()).is_err());
}

#[test]
fn a_coordinator_that_was_replaced_unawares_gives_no_old_offset_as_stable() {
    let cluster = Cluster::with(&["offsets.topic.num.partitions=1"]);
    cluster[1].connect().create_topic("t", PARTITIONS, &[]);
    let taker_of = |offset, nodes: &[i32]| {
        wait_for("a commit", || nodes.iter().copied().find(|&id| commit(&mut cluster[id].connect(), offset)))
    };
    let old = taker_of(1, &[1, 2, 3]);
    let (mut connection, request) = (cluster[old].connect(), all_offsets().with_require_stable(true));
    assert_eq!(offsets(connection.call(&request)).map(|all| all[0]), Ok(1));
    cluster[old].signal(Signal::STOP);
    let new = taker_of(2, &others(old));
    connection.send(&request).unwrap();
    cluster[old].signal(Signal::CONT);
    assert_ne!(offsets(connection.receive::<OffsetFetchRequest>().unwrap()).map(|all| all[0]), Ok(1));

    // Whoever loads the partition next passes over the proofs in it.
    cluster.await_in_sync(new, 3);
    cluster[new].signal(Signal::KILL);
    let stable_at = |id| offsets(cluster[id].connect().call(&request)).ok();
    assert_eq!(wait_for("an answer", || others(new).into_iter().find_map(stable_at))[0], 2);
}

#[test]
fn a_stable_fetch_that_cannot_be_proved_holds_up_no_other_answer() {
    let cluster = Cluster::with(&["offsets.topic.num.partitions=1", "min.insync.replicas=3"]);
    cluster[1].connect().create_topic("t", PARTITIONS, &[]);
    let coordinator = wait_for("a commit", || (1..=3).find(|&id| commit(&mut cluster[id].connect(), 1)));
    cluster[others(coordinator)[0]].signal(Signal::KILL);
    cluster.await_in_sync(coordinator, 2);
    let mut connection = cluster[coordinator].connect();
    let stable = connection.call(&all_offsets().with_require_stable(true));
    assert_eq!(offsets(stable), Err(ErrorCode::CoordinatorNotAvailable));
    assert_eq!(committed(&mut connection).map(|all| all[0]), Ok(1));
}

#[test]
fn clients_cannot_make_write_or_delete_the_offsets_topic() {
    let topic = create_topics_request::CreatableTopic::default()
        .with_name(name(OFFSETS_TOPIC))
        .with_num_partitions(1)
        .with_replication_factor(1);
    let created = Broker::new().connect().call(&CreateTopicsRequest::default().with_topics(vec![topic]));
    assert_eq!(outcome(created.topics[0].error_code, ()), Err(ErrorCode::InvalidRequest));

    let broker = with_a_commit();
    let mut connection = broker.connect();
    assert_eq!(connection.produce(OFFSETS_TOPIC, 0, batch("x")), Err(ErrorCode::InvalidTopicException));
    let deleted =
        connection.call(&DeleteTopicsRequest::default().with_topic_names(vec![name(OFFSETS_TOPIC)]));
    assert_eq!(outcome(deleted.responses[0].error_code, ()), Err(ErrorCode::InvalidRequest));
    assert_eq!(committed(&mut connection), Ok(vec![0; PARTITIONS as usize]));
}
