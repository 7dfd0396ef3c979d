use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use futures_executor::block_on;
use futures_util::future::join_all;
use tempfile::TempDir;
use uuid::Uuid;

use super::file::FrameFile;
use super::stored::{LogFrame, Payload};
use super::*;
use crate::controller::{Alteration, ConfigResource, Edit, NewPartitions, NewTopic, Operation, TopicRef};
use crate::metadata::{Endpoint, Image};
use crate::types::ErrorCode;

#[derive(Clone, Copy)]
struct Ids {
    cluster: ClusterId,
    node: NodeId,
    directory: DirectoryId,
}

const IDENTITY: Ids = Ids {
    cluster: ClusterId(Uuid::from_u128(1)),
    node: NodeId(1),
    directory: DirectoryId(Uuid::from_u128(2)),
};

struct Node(TempDir);

impl Node {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn start_as(&self, Ids { cluster, node, directory }: Ids) -> Result<Quorum, Failure> {
        let endpoints = vec![Endpoint { listener: "PLAINTEXT".into(), host: "localhost".into(), port: 1 }];
        let registration = Registration { endpoints, directories: vec![directory], ..Default::default() };
        let identity =
            Identity { cluster: Some(cluster), node, directory, secret: Secret::load(None)?, listener: None };
        let quorum = block_on(Quorum::open(self.0.path(), identity, Settings::default()))?;
        block_on(quorum.join())?;
        block_on(quorum.register(registration, Vec::new()))?;
        Ok(quorum)
    }

    fn start(&self) -> Quorum {
        self.start_as(IDENTITY).unwrap()
    }

    fn refusal(&self) -> String {
        self.start_as(IDENTITY).err().unwrap().cause
    }

    fn path(&self, file: &str) -> PathBuf {
        self.0.path().join(DIRECTORY).join(file)
    }

    fn frames(&self) -> Vec<LogFrame> {
        FrameFile::open(self.path("log")).unwrap().unwrap().1
    }

    /// Waits until a big topic's record has left the log.
    fn wait_for_purge(&self) {
        wait_until_purged(|| fs::metadata(self.path("log")).unwrap().len() <= 100_000);
    }

    /// A stopped node with these topics, each in an entry of its own.
    fn with_topics(names: &[&str]) -> Self {
        let node = Self::new();
        let quorum = node.start();
        names.iter().for_each(|name| create(&quorum, name, 1).unwrap());
        node
    }

    /// A stopped node whose topic `big` is only in the snapshot, and whose topic `small` is only in the log.
    fn with_snapshot() -> Self {
        let node = Self::new();
        let quorum = node.start();
        create(&quorum, "big", 50_000).unwrap();
        node.wait_for_purge();
        create(&quorum, "small", 1).unwrap();
        node
    }
}

fn wait_until_purged(is_purged: impl Fn() -> bool) {
    let started = Instant::now();
    while !is_purged() {
        assert!(started.elapsed() < Duration::from_secs(60), "the log was never purged");
        thread::yield_now();
    }
}

fn create(quorum: &Quorum, name: &str, partitions: i32) -> Result<(), ErrorCode> {
    let created = block_on(
        quorum.handle().create_topics(vec![NewTopic { partitions, ..NewTopic::named(name) }], false),
    );
    created[0].as_ref().map(drop).map_err(|refusal| refusal.code)
}

fn topics(quorum: &Quorum) -> String {
    Vec::from_iter(quorum.handle().image().topics().map(|topic| topic.name.clone())).join(" ")
}

/// Restarts the node, and checks that its registration is all that differs from `image`.
fn assert_restarts_as(node: &Node, image: &Image) {
    let restarted = node.start().handle().image();
    let broker = restarted.broker(IDENTITY.node).unwrap();
    assert!(broker.epoch > image.broker(IDENTITY.node).unwrap().epoch);
    let mut expected = image.clone();
    expected.apply(&Record::BrokerRegistered(broker.clone()));
    assert!(*restarted == expected);
}

#[test]
fn every_command_is_published_when_it_returns_and_survives_a_restart() {
    let node = Node::new();
    assert!(!Quorum::exists(node.0.path()));
    let quorum = node.start();
    let handle = quorum.handle().clone();
    assert_eq!(handle.image().cluster_id(), IDENTITY.cluster);
    ["a", "b"].into_iter().for_each(|name| create(&quorum, name, 2).unwrap());
    assert_eq!(topics(&quorum), "a b");
    block_on(handle.delete_topics(vec![TopicRef::Name("b".into())]));
    assert_eq!(topics(&quorum), "a");
    block_on(
        handle
            .create_partitions(vec![NewPartitions { topic: "a".into(), count: 3, assignments: None }], false),
    );
    assert_eq!(handle.image().replicas_on(IDENTITY.node), 3);
    let edits =
        vec![Edit { name: "write.caching".into(), operation: Operation::Set, value: Some("true".into()) }];
    block_on(
        handle.alter_configs(
            vec![Alteration { resource: ConfigResource::Cluster, replace: false, edits }],
            false,
        ),
    );
    assert!(handle.image().settings(&Settings::default()).broker().write_caching);
    let block = block_on(handle.allocate_producer_ids()).unwrap();
    assert_eq!(handle.image().next_producer_id().0, block.end);

    quorum.stop().unwrap();
    assert_eq!(block_on(handle.allocate_producer_ids()).unwrap_err().code, ErrorCode::RequestTimedOut);
    assert!(Quorum::exists(node.0.path()));
    assert_restarts_as(&node, &handle.image());
}

#[test]
fn waiting_commands_share_an_entry_and_see_each_other() {
    let node = Node::new();
    let quorum = node.start();
    let handle = quorum.handle();
    // Hold the controller until all the commands are queued.
    let held = handle.control.round.blocking_lock();
    let release = async {
        handle.run(async |_| tokio::task::yield_now().await).await;
        drop(held);
    };
    // `join_all` polls this few futures in order.
    let creations =
        (0..20).map(|n| handle.create_topics(vec![NewTopic::named(format!("t{}", n / 2))], false));
    let (outcomes, ()) = block_on(async { tokio::join!(biased; join_all(creations), release) });
    assert_eq!(Vec::from_iter(outcomes.iter().map(|outcome| outcome[0].is_ok())), [true, false].repeat(10));
    drop(quorum);
    let entries =
        node.frames().into_iter().filter(|frame| matches!(frame, LogFrame::Entry(_, Payload::Records(_))));
    // The founding, the registration, and the commands that came before the hold or during it.
    assert!(entries.count() <= 4);
}

#[test]
fn a_snapshot_purges_the_log_and_loses_nothing() {
    let node = Node::with_snapshot();
    assert!(node.frames().iter().any(|frame| matches!(frame, LogFrame::Purged(_))));
    let quorum = node.start();
    assert_eq!(topics(&quorum), "big small");
    let image = quorum.handle().image();
    assert_eq!(image.topic_named("big").unwrap().partitions[49_999].leader_epoch.0, 1);
    drop(quorum);
    assert_restarts_as(&node, &image);
}

#[test]
fn entries_are_removed_on_a_disk_that_has_no_room_for_a_new_log() {
    let node = Node::with_topics(&["kept", "void"]);
    let entry = |frame| if let LogFrame::Entry(id, _) = frame { Some(id.log_id().index) } else { None };
    let last = node.frames().into_iter().filter_map(entry).max().unwrap();
    let (mut log, _) = FrameFile::open::<LogFrame>(node.path("log")).unwrap().unwrap();
    let fill_disk = || std::os::unix::fs::symlink("/dev/full", node.path("log.tmp")).unwrap();
    fill_disk();
    log.replace(Vec::new(), LogFrame::Truncated(last)).unwrap();
    let quorum = node.start();
    assert_eq!(topics(&quorum), "kept");

    fill_disk();
    create(&quorum, "big", 50_000).unwrap();
    wait_until_purged(|| !node.path("log.tmp").is_symlink());
    create(&quorum, "small", 1).unwrap();
    let image = quorum.handle().image();
    drop(quorum);
    assert_restarts_as(&node, &image);
}

#[test]
fn a_snapshot_that_runs_out_of_room_is_tried_again() {
    let node = Node::new();
    let quorum = node.start();
    std::os::unix::fs::symlink("/dev/full", node.path("snapshot.tmp")).unwrap();
    create(&quorum, "big", 50_000).unwrap();
    node.wait_for_purge();
    assert!(!node.path("snapshot.tmp").is_symlink());
    let image = quorum.handle().image();
    drop(quorum);
    assert_restarts_as(&node, &image);
}

#[test]
fn a_crash_between_a_snapshot_and_its_purge_loses_nothing() {
    let node = Node::new();
    let quorum = node.start();
    // The link keeps the file that the purge replaces.
    fs::hard_link(node.path("log"), node.path("unpurged")).unwrap();
    create(&quorum, "big", 50_000).unwrap();
    let image = quorum.handle().image();
    node.wait_for_purge();
    drop(quorum);
    fs::rename(node.path("unpurged"), node.path("log")).unwrap();
    fs::write(node.path("log.tmp"), "half of the new log").unwrap();
    assert_restarts_as(&node, &image);
}

#[test]
fn a_node_starts_after_a_crash_at_any_frame_with_any_torn_tail() {
    let node = Node::with_topics(&["a", "b"]);
    drop(node.start());
    let (whole, frames) = (fs::read(node.path("log")).unwrap(), node.frames());
    let mut rng = fastrand::Rng::with_seed(1);
    let mut seen = Vec::new();
    for synced in 0..=frames.len() {
        let end = FrameFile::create(node.path("log"), &frames[..synced]).unwrap().size() as usize;
        let mut torn = whole[end..rng.usize(end..=whole.len())].to_vec();
        torn.iter_mut().filter(|_| rng.u8(..50) == 0).for_each(|byte| *byte = 0);
        fs::write(node.path("log"), [fs::read(node.path("log")).unwrap(), torn].concat()).unwrap();

        let quorum = node.start();
        seen.push(topics(&quorum));
        let image = quorum.handle().image();
        drop(quorum);
        assert_restarts_as(&node, &image);
    }
    seen.dedup();
    assert_eq!(seen, ["", "a", "a b"]);
}

#[test]
fn damage_to_any_synced_byte_is_refused_and_left_as_it_is() {
    let node = Node::with_topics(&["a"]);
    let path = node.path("log");
    let whole = fs::read(&path).unwrap();
    let position_of = |bytes: &[u8]| {
        fs::write(&path, bytes).unwrap();
        let cause = FrameFile::open::<LogFrame>(path.clone()).err().unwrap().cause;
        assert_eq!(fs::read(&path).unwrap(), bytes);
        cause.split_once("log\": it is damaged at byte ").unwrap().1.parse::<usize>().unwrap()
    };
    for position in 0..whole.len() {
        let mut flipped = whole.clone();
        flipped[position] ^= 1 << (position % 8);
        assert!((position.saturating_sub(200)..=position).contains(&position_of(&flipped)));
        assert!(position_of(&whole[..position]) <= position);
    }
    assert!(node.refusal().contains("damaged at byte"));
}

#[test]
fn a_missing_or_damaged_file_is_refused() {
    let node = Node::with_snapshot();
    for file in ["log", "snapshot"] {
        let whole = fs::read(node.path(file)).unwrap();
        fs::remove_file(node.path(file)).unwrap();
        assert!(node.refusal().contains("missing"));
        fs::write(node.path(file), &whole[..whole.len() - 1]).unwrap();
        assert!(node.refusal().contains(&format!("{file}\": it is damaged")));
        fs::write(node.path(file), whole).unwrap();
    }
    assert_eq!(topics(&node.start()), "big small");
}

#[test]
fn a_newer_releases_files_are_refused_as_such() {
    let node = Node::with_topics(&[]);
    FrameFile::create(node.path("log"), [99_u8]).unwrap();
    assert!(node.refusal().contains("newer release"));
    fs::write(node.path("log"), file::header(2, 24)).unwrap();
    assert!(node.refusal().contains("newer release"));
}

#[test]
fn another_nodes_metadata_is_refused() {
    let node = Node::with_topics(&["a"]);
    for (identity, cause) in [
        (Ids { node: NodeId(2), ..IDENTITY }, "written by node 1"),
        (Ids { directory: DirectoryId::random(), ..IDENTITY }, "written by node 1"),
        (Ids { cluster: ClusterId::random(), ..IDENTITY }, "belongs to cluster"),
    ] {
        assert!(node.start_as(identity).err().unwrap().cause.contains(cause));
    }
    assert_eq!(topics(&node.start()), "a");
}

#[test]
fn a_failed_write_stops_the_quorum_and_keeps_what_it_acknowledged() {
    let node = Node::new();
    let quorum = node.start();
    fs::create_dir(node.path("snapshot.tmp")).unwrap();
    let big = create(&quorum, "big", 50_000);
    let failure = block_on(quorum.ended()).unwrap_err();
    assert!(failure.cause.contains("cannot write") && failure.cause.contains("snapshot"), "{failure}");
    assert_eq!((big, create(&quorum, "late", 1)), (Ok(()), Err(ErrorCode::RequestTimedOut)));
    assert_eq!(quorum.stop(), Err(failure));
    fs::remove_dir(node.path("snapshot.tmp")).unwrap();
    assert_eq!(topics(&node.start()), "big");
}

/// The files in `format-1` stand for those that users have, so they are never written again.
#[test]
fn files_of_the_first_format_still_open() {
    let node = Node::new();
    fs::create_dir(node.path("")).unwrap();
    fs::write(node.path("log"), include_bytes!("format-1/log")).unwrap();
    fs::write(node.path("snapshot"), include_bytes!("format-1/snapshot")).unwrap();
    assert_eq!(topics(&node.start()), "in-log in-snapshot");
}

#[test]
fn a_run_that_is_registered_over_ends() {
    let node = Node::new();
    let quorum = node.start();
    let registration = Registration { directories: vec![IDENTITY.directory], ..Default::default() };
    let late = command::Register { node: IDENTITY.node, registration };
    block_on(quorum.handle.run(async |control| drop(control.ask(late).await)));
    assert!(block_on(quorum.ended()).unwrap_err().cause.contains("registered again"));
}

#[test]
fn a_registration_that_arrives_after_its_sender_has_dialled_again_is_dropped() {
    use super::messages::{Errand, Request};
    let node = Node::new();
    let quorum = node.start();
    let registration = Registration { directories: vec![IDENTITY.directory], ..Default::default() };
    let late = Errand::Decide(command::Register { node: IDENTITY.node, registration }.into());
    let is_answered = |connection, request| {
        let answer = quorum.handle.run(async move |control| {
            let (hello, letter) = (control.hello().into(), control.letter(request));
            control.answer(hello, connection, letter).await.is_some()
        });
        block_on(answer).unwrap()
    };
    assert!(is_answered(2, Request::Errand(Errand::Describe)));
    assert!(is_answered(1, Request::AwaitImage(0)), "beats go on the earlier of a link's connections");
    assert!(!is_answered(1, Request::Errand(late)));
    assert_eq!(quorum.handle.image().broker(IDENTITY.node).unwrap().epoch, quorum.handle.broker_epoch());
}

#[test]
fn entries_with_a_gap_or_a_falling_term_are_told_apart() {
    let leader = Voter { node: IDENTITY.node, directory: IDENTITY.directory };
    let id = |(term, index)| openraft::LogId::new(stored::Ballot { term, leader }.raft(), index).into();
    let follow = |previous: Option<(u64, u64)>, ids: &[(u64, u64)]| {
        stored::EntryId::are_consecutive(previous.map(id), ids.iter().copied().map(id))
    };
    assert!(follow(None, &[(0, 0), (1, 1)]) && follow(Some((1, 4)), &[(1, 5)]) && follow(Some((1, 4)), &[]));
    assert!(!follow(None, &[(1, 1)]) && !follow(Some((1, 4)), &[(1, 5), (1, 7)]));
    assert!(!follow(Some((2, 4)), &[(1, 5)]) && !follow(Some((1, u64::MAX)), &[(1, 0)]));
}
