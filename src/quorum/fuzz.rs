//! Fuzzes the metadata's log and snapshot, and the messages of control connections.

use std::sync::OnceLock;

use bytes::BufMut;
use openraft::type_config::alias::SnapshotOf;
use openraft::{LogId, LogIdOptionExt, Snapshot};
use uuid::Uuid;

use super::command::{self, Command};
use super::log::Contents;
use super::machine::{apply_entry, empty_state};
use super::messages::{Errand, Letter, Request, Response};
use super::stored::{Ballot, EntryId, LogFrame, Payload, SnapshotFrame, Vote};
use super::*;
use crate::controller::*;
use crate::metadata::{self, Acl, Image, MirrorPlan, ResourceType};
use crate::peer::fuzz::message;
use crate::types::{PartitionId, TopicId};
use crate::wire::fuzz::{Parser, join, split};

type State = SnapshotOf<Types, Image>;

const OWNER: Voter = Voter { node: NodeId(1), directory: DirectoryId(Uuid::from_u128(1)) };
const BALLOT: Ballot = Ballot { term: 1, leader: OWNER };
const TOPIC: TopicId = TopicId(Uuid::from_u128(7));

/// Making more only costs time.
const MAX_PARTITIONS: i32 = 200;
const MAX_BROKERS: usize = 8;

thread_local! {
    static SETTINGS: Settings = Settings::default();
    static FOUNDED: State = founded();
}

fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).unwrap()
}

fn entry_id(index: u64) -> EntryId {
    LogId::new(BALLOT.raft(), index).into()
}

fn controller(image: Image) -> Controller {
    SETTINGS.with(|settings| Controller::new(image, settings))
}

fn registration(node: i32) -> Registration {
    Registration { directories: vec![DirectoryId(Uuid::from_u128(node as u128))], ..Default::default() }
}

/// Three brokers and the topic `t`, after entries 0 and 1.
fn founded() -> State {
    let mut controller = controller(Image::default());
    controller.found_cluster(ClusterId::default(), 1).unwrap();
    (1..=3).for_each(|node| _ = controller.register_broker(NodeId(node), registration(node)).unwrap());
    let topic = NewTopic { partitions: 2, replication_factor: 2, ..NewTopic::named("t") };
    controller.create_topics(vec![topic], false, || TOPIC).remove(0).unwrap();
    let members = Membership::new_with_defaults(vec![[OWNER].into()], []);
    let mut state = empty_state();
    apply_entry(&mut state, Payload::Members((&members).into()).entry(entry_id(0)));
    apply_entry(&mut state, Payload::Records(Batch(controller.into_records().into())).entry(entry_id(1)));
    state
}

fn commands(image: &Image) -> Vec<Command> {
    let (node, first) = (NodeId(1), PartitionRef::of("t")(0));
    let epoch = image.broker(node).unwrap().epoch;
    let alter = |resource| {
        let edit =
            Edit { name: "min.insync.replicas".into(), operation: Operation::Set, value: Some("2".into()) };
        Alteration { resource, replace: false, edits: vec![edit] }
    };
    let alterations = vec![alter(ConfigResource::Topic("t".into())), alter(ConfigResource::Cluster)];
    let (kind, operation) = (ResourceType::Topic, metadata::Operation::Read);
    let (principal, name, host) = ("User:u".into(), "t".into(), "10.0.0.0/8".into());
    let acl = Acl { principal, kind, prefixed: true, name, host, operation, allow: true };
    let plan =
        MirrorPlan { brokers: vec!["h:1".into()], pattern: ".*".into(), rate: None, tls: None, login: None };
    let start = MirrorRequest::Start { plan, replace: false };
    let news = vec![ReplicaNews::Lost { partition: PartitionId { topic: TOPIC, index: 0 } }];
    let more = NewPartitions { topic: "t".into(), count: 3, assignments: None };
    let moves = vec![Move { partition: first.clone(), target: Some(vec![NodeId(3), NodeId(2), node]) }];
    vec![
        command::AllocateProducerIds {}.into(),
        command::CreateTopics { topics: vec![NewTopic::named("u")], validate_only: false }.into(),
        command::CreatePartitions { topics: vec![more], validate_only: false }.into(),
        command::AlterConfigs { alterations, validate_only: false }.into(),
        command::Reassign { moves, may_change_factor: true }.into(),
        command::ChangeAccess { requests: vec![AccessRequest::AddAcl(acl)], validate_only: false }.into(),
        command::ChangeMirror { name: "m".into(), requests: vec![start] }.into(),
        command::Tell { node, epoch, news }.into(),
        command::BeginStop { node, epoch }.into(),
        command::Fence { node, epoch }.into(),
        command::ElectLeaders { election: Election::Unclean, partitions: vec![first] }.into(),
        command::UnregisterBroker { node }.into(),
        command::Register { node, registration: registration(1) }.into(),
        command::DeleteTopics { topics: vec![TopicRef::Id(TOPIC)] }.into(),
    ]
}

/// The entries that follow `state` if it is given each of the commands.
fn history(state: &State) -> Vec<(EntryId, Payload)> {
    let mut image = state.snapshot.clone();
    let decide = |(command, index): (Command, u64)| {
        let mut controller = controller(image.clone());
        command.decide(&mut controller);
        image = controller.image().clone();
        (entry_id(index), Payload::Records(Batch(controller.into_records().into())))
    };
    commands(&state.snapshot).into_iter().zip(2..).map(decide).collect()
}

/// Whatever records have made an image, a snapshot keeps all of it.
fn check_snapshot_of(state: &State) {
    let frames = |state: &State| Vec::from_iter(SnapshotFrame::all(state));
    let restored = SnapshotFrame::restore(frames(state)).unwrap();
    assert_eq!(encode(&frames(&restored)), encode(&frames(state)));
    let image = &state.snapshot;
    for topic in image.topics() {
        assert_eq!([image.topic(topic.id), image.topic_named(&topic.name)], [Some(topic); 2]);
    }
}

/// The input is the number of the snapshot's frames, the bodies of those and of the log's, and bytes that end the log.
pub const FILES: Parser = Parser { seeds: file_seeds, check: check_files };

fn file_seeds() -> Vec<Vec<u8>> {
    let state = founded();
    let snapshot = Vec::from_iter(SnapshotFrame::all(&state).map(|frame| encode(&frame)));
    let head =
        [LogFrame::Owner(ClusterId::default(), OWNER), LogFrame::Vote(vote()), LogFrame::Purged(entry_id(1))];
    let entries = history(&state).into_iter().map(|(id, payload)| LogFrame::Entry(id, payload));
    let log = Vec::from_iter(head.into_iter().chain(entries).map(|frame| encode(&frame)));
    let seed =
        |log: &[Vec<u8>]| [vec![snapshot.len() as u8], join(&[&snapshot[..], log, &[Vec::new()]].concat())];
    [3, 6, log.len()].map(|frames| seed(&log[..frames]).concat()).into()
}

fn vote() -> Vote {
    openraft::Vote { leader_id: BALLOT.raft(), committed: true }.into()
}

fn read_file<T: serde::de::DeserializeOwned>(bodies: &[&[u8]], rest: &[u8]) -> Option<Vec<T>> {
    let mut frames = Vec::new();
    for body in bodies {
        frames.put_u64(body.len() as u64);
        frames.put_u32(file::frame_checksum(body));
        frames.put_slice(body);
    }
    let end = (file::HEADER_BYTES + frames.len() + rest.len()) as u64;
    let (kept, frames) = file::decode(&[&file::header(1, end)[..], &frames, rest, b"torn"].concat()).ok()?;
    assert!(kept == end && frames.len() >= bodies.len());
    Some(frames)
}

fn check_files(input: &[u8]) -> bool {
    let start = || {
        let (&count, bodies) = input.split_first()?;
        let mut bodies = split(bodies);
        let rest = bodies.pop()?;
        let (snapshot, log) = bodies.split_at_checked(count.into())?;
        let mut state = match snapshot {
            [] => empty_state(),
            _ => SnapshotFrame::restore(read_file(snapshot, &[])?)?,
        };
        let (disk, applied) = (Disk::new("metadata".into()), state.meta.last_log_id.index());
        let contents = Contents::of(read_file(log, rest)?, &disk, applied, OWNER, &OnceLock::new()).ok()?;
        for (_, entry) in contents.entries.into_iter().filter(|&(index, _)| Some(index) > applied) {
            apply_entry(&mut state, entry);
        }
        Some(state)
    };
    start().inspect(check_snapshot_of).is_some()
}

/// The input is messages to the controller of a small cluster.
pub const CONTROL: Parser = Parser { seeds: control_seeds, check: check_control };

fn control_seeds() -> Vec<Vec<u8>> {
    let (state, vote, previous) = (founded(), vote(), Some(entry_id(1)));
    let letter = |request| encode(&(Some(ClusterId::default()), request));
    let decide = |command| letter(Request::Errand(Errand::Decide(command)));
    let frames = SnapshotFrame::all(&state).collect();
    let mut seeds = Vec::from_iter(commands(&state.snapshot).into_iter().map(decide));
    seeds.extend([
        join(&seeds),
        letter(Request::Vote { vote, last: previous, trial: true }),
        letter(Request::Append { vote, previous, entries: history(&state), committed: None }),
        letter(Request::Snapshot { vote, transfer: 1, earlier: 0, frames, is_last: true }),
    ]);
    seeds
}

fn is_costly(command: &Command) -> bool {
    let follows_many =
        |it: &_| matches!(it, MirrorRequest::Follow { partitions, .. } if *partitions > MAX_PARTITIONS);
    match command {
        Command::CreateTopics(it) => it.topics.iter().any(|topic| topic.partitions > MAX_PARTITIONS),
        Command::CreatePartitions(it) => it.topics.iter().any(|topic| topic.count > MAX_PARTITIONS),
        Command::ChangeMirror(it) => it.requests.iter().any(follows_many),
        _ => false,
    }
}

fn check_control(input: &[u8]) -> bool {
    let mut state = FOUNDED.with(Snapshot::clone);
    let mut image = state.snapshot.clone();
    for bytes in split(input) {
        message::<Response>(bytes);
        let Some((_, request)) = message::<Letter>(bytes) else { return false };
        match request {
            Request::Append { previous, entries, .. }
                if EntryId::are_consecutive(previous, entries.iter().map(|it| it.0)) =>
            {
                entries.into_iter().for_each(|(id, payload)| _ = apply_entry(&mut state, payload.entry(id)));
            }
            Request::Snapshot { frames, .. } => state = SnapshotFrame::restore(frames).unwrap_or(state),
            Request::Errand(Errand::Decide(command))
                if !is_costly(&command) && image.brokers().len() <= MAX_BROKERS =>
            {
                let mut controller = controller(image.clone());
                command.decide(&mut controller);
                let decided = controller.image().clone();
                controller.into_records().iter().for_each(|record| image.apply(record));
                assert!(image == decided, "the records are all that a command does");
                assert!(image == Image::restore(image.position(), image.records()));
            }
            _ => {}
        }
    }
    check_snapshot_of(&state);
    true
}
