//! A node with several data directories.

use std::fs;
use std::path::{Path, PathBuf};

use kafka_protocol::messages::alter_replica_log_dirs_request::{AlterReplicaLogDir, AlterReplicaLogDirTopic};
use kafka_protocol::messages::{AlterReplicaLogDirsRequest, DescribeLogDirsRequest};
use penstock::metadata::OFFSETS_TOPIC;
use rustix::process::Signal;

use crate::harness::cluster::Cluster;
use crate::harness::ledger::Ledger;
use crate::harness::requests::{batch, name, outcome, text};
use crate::harness::scrape::Scraped;
use crate::harness::{Broker, ErrorCode, wait_until};

fn list(broker: &mut Broker, directories: &[&PathBuf]) {
    let paths = Vec::from_iter(directories.iter().map(|path| path.to_str().unwrap()));
    broker.data_dir = paths.join(",").into();
}

pub fn two_directories(broker: &mut Broker) -> [PathBuf; 2] {
    let [first, second] =
        ["first", "second"].map(|name| broker.home.path().canonicalize().unwrap().join(name));
    list(broker, &[&first, &second]);
    [first, second]
}

/// A node whose topic `t` has four partitions, each with its index as its one record.
fn filled() -> (Broker, [PathBuf; 2]) {
    let mut broker = Broker::unstarted(&[]);
    let directories = two_directories(&mut broker);
    broker.start();
    broker.connect().create_topic("t", 4, &[]);
    for index in 0..4 {
        broker.connect().produce("t", index, batch(index.to_string())).unwrap();
    }
    (broker, directories)
}

/// The partitions of the test's topic whose replica is in `directory`, and not only on its way there.
fn partitions_in(broker: &Broker, directory: &Path) -> Vec<i32> {
    let described = broker.connect().call(&DescribeLogDirsRequest::default().with_topics(None)).results;
    let topics =
        described.into_iter().filter(|it| Path::new(&*it.log_dir) == directory).flat_map(|it| it.topics);
    let topics = topics.filter(|topic| topic.name.as_str() != OFFSETS_TOPIC);
    topics.flat_map(|it| it.partitions).filter(|it| !it.is_future_key).map(|it| it.partition_index).collect()
}

fn move_to(broker: &Broker, topic: &str, partitions: &[i32], directory: &Path) -> Result<(), ErrorCode> {
    let topic = AlterReplicaLogDirTopic::default().with_name(name(topic)).with_partitions(partitions.into());
    let asked =
        AlterReplicaLogDir::default().with_path(text(directory.to_str().unwrap())).with_topics(vec![topic]);
    let reply = broker.connect().call(&AlterReplicaLogDirsRequest::default().with_dirs(vec![asked]));
    reply.results[0].partitions.iter().try_for_each(|partition| outcome(partition.error_code, ()))
}

#[track_caller]
fn assert_serves(broker: &Broker, partitions: impl IntoIterator<Item = i32>) {
    for index in partitions {
        assert_eq!(broker.connect().values("t", index), [index.to_string()]);
    }
}

/// Puts a file in the directory's place, and returns where its content went.
fn break_down(directory: &Path) -> PathBuf {
    let aside = directory.with_extension("aside");
    fs::rename(directory, &aside).and_then(|()| fs::write(directory, "")).unwrap();
    aside
}

#[test]
fn a_broken_second_directory_costs_only_its_partitions_until_it_is_back() {
    let (mut broker, [first, second]) = filled();
    let (kept, lost) = (partitions_in(&broker, &first), partitions_in(&broker, &second));
    assert_eq!((kept.len(), lost.len()), (2, 2));
    broker.kill();
    let aside = break_down(&second);
    broker.start();
    assert!(broker.log().contains(&format!("{second:?}")) && broker.log().contains("goes on without"));
    assert_eq!(Scraped::of(&broker).all("penstock_disk_online"), [1.0, 0.0]);
    assert_serves(&broker, kept);
    assert!(lost.iter().all(|&index| broker.connect().produce("t", index, batch("refused")).is_err()));

    broker.stop(Signal::TERM);
    fs::remove_file(&second).and_then(|()| fs::rename(aside, &second)).unwrap();
    broker.start();
    assert_serves(&broker, 0..4);
}

#[test]
fn a_mistake_in_the_list_stops_the_start() {
    let (mut broker, [first, second]) = filled();
    let (mut foreign, empty, inner) = (Broker::new(), first.with_file_name("empty"), first.join("inner"));
    broker.stop(Signal::TERM);
    foreign.stop(Signal::TERM);
    for (directories, cause, cure) in [
        ([&second, &first], "is not the first in log.dirs", "log.dirs"),
        ([&first, &foreign.data_dir], "belongs to cluster", "log.dirs"),
        ([&first, &inner], "one holds the other", "separate folders"),
        ([&empty, &second], "lost its metadata", "backup"),
    ] {
        list(&mut broker, &directories);
        broker.assert_refuses(cause, cure);
    }
    list(&mut broker, &[&first, &second]);
    broker.start();
    assert_serves(&broker, 0..4);
}

#[test]
fn moved_replicas_no_longer_need_their_old_directory() {
    let (mut broker, [first, second]) = filled();
    assert_eq!(move_to(&broker, "t", &[0], Path::new("/elsewhere")), Err(ErrorCode::LogDirNotFound));
    move_to(&broker, "t", &[0, 1, 2, 3], &first).unwrap();
    wait_until("all are moved", || partitions_in(&broker, &first) == [0, 1, 2, 3]);
    broker.kill();
    break_down(&second);
    broker.start();
    assert_serves(&broker, 0..4);
}

#[test]
fn replicas_move_under_load_and_are_copied_back_after_a_directory_breaks() {
    let mut cluster = Cluster::unstarted(3, 3, &[]);
    let [first, second] = two_directories(&mut cluster[1]);
    cluster.start(1..=3);
    let (ledger, all) = (Ledger::open(&cluster, &[]), [0, 1, 2, 3, 4, 5]);
    let holds_all = |node: &Broker, directory| partitions_in(node, directory) == all;
    move_to(&cluster[1], "ledger", &all, &second).unwrap();
    wait_until("all are moved", || holds_all(&cluster[1], &second));
    ledger.await_progress();

    cluster[1].kill();
    break_down(&second);
    cluster.start([1]);
    cluster.await_in_sync(1, 3);
    assert!(holds_all(&cluster[1], &first));
    cluster[2].kill();
    ledger.check();
}

#[test]
fn a_new_first_directory_costs_none_of_the_others_replicas() {
    let mut cluster = Cluster::unstarted(3, 3, &["default.replication.factor=1"]);
    let [first, second] = two_directories(&mut cluster[1]);
    cluster.start(1..=3);
    cluster[1].connect().create_topic("t", 6, &[]);
    let [kept] = partitions_in(&cluster[1], &second)[..] else { panic!("each directory has one of the six") };
    cluster[1].connect().produce("t", kept, batch(kept.to_string())).unwrap();
    cluster[1].kill();
    fs::remove_dir_all(first).unwrap();
    cluster.start([1]);
    wait_until("it leads again", || cluster[1].connect().produce("t", kept, batch("more")).is_ok());
    assert_eq!(cluster[1].connect().values("t", kept), [kept.to_string(), "more".into()]);
}
