//! Fuzzes the handshake, and a follower's end of a replication stream.

use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use bytes::BytesMut;
use futures_util::future::{Either, select};
use serde::de::DeserializeOwned;
use tokio::runtime::{Builder, Runtime};
use uuid::Uuid;

use super::handshake::{Handshake, VERSIONS};
use super::pushes::Table;
use super::*;
use crate::config::Settings;
use crate::metadata::{Image, LogEnd, Partition, Record, Topic};
use crate::partition::{Replicas, View};
use crate::replication::{Marks, Push};
use crate::storage::fuzz::read_all;
use crate::storage::sim_disk::SimDisk;
use crate::storage::tests::{NOW, Node, block_on, partition};
use crate::types::{DirectoryId, LeaderEpoch, Offset, ProducerId, Verdict};
use crate::wire::Codec;
use crate::wire::fuzz::{Parser, join, marker, reseal, sample, split};

/// The message that `bytes` hold, which must read the same once it has been sent on.
pub fn message<T: Serialize + DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    let message = frame::decode(bytes).ok()?;
    let sent = postcard::to_stdvec(&message).unwrap();
    assert_eq!(postcard::to_stdvec(&frame::decode::<T>(&sent).unwrap()).unwrap(), sent);
    Some(message)
}

/// The input is all that a stranger sends, and then what a node that has the secret says of itself.
pub const HANDSHAKE: Parser = Parser { seeds: handshake_seeds, check: check_handshake };

const SECRET: &[u8] = b"sixteen bytes or more";

thread_local!(static TIMERS: Runtime = Builder::new_current_thread().enable_time().build().unwrap());

fn hello() -> Hello {
    let (directory, run) = (DirectoryId::default(), Uuid::nil());
    Hello { cluster: None, node: NodeId(1), directory, run, epoch: None, address: "h:1".parse().ok() }
}

/// Plays one side to a stranger who sends `heard`. Returns what it said, if they got past the greetings.
fn shake(heard: &[u8], dials: bool) -> Option<Vec<u8>> {
    let (mut stream, secret) = (tokio::io::join(heard, Vec::new()), Secret::new(SECRET));
    let shake = async {
        let mut handshake = Handshake::greet(&mut stream, &secret, VERSIONS).await.ok()?;
        Some(match dials {
            true => handshake.as_dialler(&hello(), Purpose::Control).await.is_ok(),
            false => handshake.as_acceptor(&hello()).await.is_ok(),
        })
    };
    assert!(!TIMERS.with(|timers| timers.block_on(shake))?, "nobody gets in without the secret");
    Some(stream.into_inner().1)
}

/// A true dialler's side of another handshake.
fn handshake_seeds() -> Vec<Vec<u8>> {
    let greeting = frame::encode(&(b"PENSTOCK", VERSIONS, true, Uuid::nil())).unwrap();
    let introduction = postcard::to_stdvec(&(Purpose::Replication { shard: 1 }, hello())).unwrap();
    vec![join(&[shake(&greeting, true).unwrap(), introduction])]
}

fn check_handshake(input: &[u8]) -> bool {
    let [heard, introduction] = split(input)[..] else { return false };
    message::<(Purpose, Hello)>(introduction);
    shake(heard, true).and(shake(heard, false)).is_some()
}

/// The input is frames without their lengths. Their batches get right CRCs.
pub const PUSHES: Parser = Parser { seeds: push_seeds, check: check_pushes };

const LEADER: NodeId = NodeId(99);

fn frame_of(push: Push, batches: &[u8]) -> Vec<u8> {
    let table = (0u64, vec![(partition(0), LeaderEpoch(0), push, batches.len())]);
    [&postcard::to_stdvec(&table).unwrap(), batches].concat()
}

fn push_seeds() -> Vec<Vec<u8>> {
    let marks = Marks { start: Offset(1), watermark: Offset(5), sync_through: Offset(6) };
    let append =
        |follows, batches: &[u8]| frame_of(Push::Append { follows: Offset(follows), marks }, batches);
    let (id, end) = (ProducerId(1), |offset| LogEnd { epoch: LeaderEpoch(1), offset: Offset(offset) });
    vec![join(&[
        frame_of(Push::Probe, &[]),
        frame_of(Push::Restart { at: Offset(3) }, &[]),
        append(
            3,
            &[sample(Offset(3), Codec::None, Some(id)), marker(Offset(7), id, Verdict::Abort)].concat(),
        ),
        frame_of(Push::Truncate { from: end(8), to: end(5) }, &[]),
        append(5, &sample(Offset(5), Codec::None, None)),
        frame_of(Push::Watermark(Offset(7)), &[]),
    ])]
}

/// Whatever a follower takes, it still has after a sync and a loss of power.
fn check_pushes(input: &[u8]) -> bool {
    let (disk, settings, directory) = (SimDisk::new(1), Settings::default(), DirectoryId::default());
    let store = Rc::new(Node::start(&disk).store);
    let replicas = Partition::new([LEADER, settings.broker().node_id].into(), [directory; 2].into());
    let (id, partitions) = (partition(0).topic, vec![replicas].into());
    let topic = Topic { id, name: "t".into(), internal: false, configs: Default::default(), partitions };
    let view = View::new(Arc::new(Image::restore(1, [Record::TopicCreated(topic.into())])), &settings);
    let follower = Replicas::new((0, 1), vec![(directory, store.clone())], view, Instant::now());
    let log = store.log(partition(0));
    let follow = async {
        for frame in split(input) {
            let (table, batches) = postcard::take_from_bytes::<Table>(frame).ok()?;
            let Pushes { mut pushes, .. } = table.with_batches(BytesMut::from(batches)).ok()?;
            pushes.iter_mut().for_each(|(_, received)| reseal(&mut received.batches));
            let reports = follower.receive(LEADER, pushes, NOW).await.into_iter().flatten().collect();
            message::<Answer>(&postcard::to_stdvec(&Answer { reports, pause: None }).unwrap()).unwrap();
        }
        store.request_sync(&log);
        store.progress().until(|| log.synced() >= log.end()).await;
        Some(read_all(&store, &log).await.unwrap())
    };
    let held = match block_on(select(pin!(follow), pin!(store.run()))) {
        Either::Left((held, _)) => held,
        Either::Right((failure, _)) => panic!("{failure}"),
    };
    let Some(held) = held.filter(|held| !held.is_empty()) else { return false };

    let node = Node::start(&disk.after_power_loss(1));
    let recovered = node.log(0);
    assert_eq!((recovered.damage(), recovered.end()), (None, log.end()));
    // A start that has moved is durable only with the next checkpoint.
    node.store.trim(&recovered, log.start());
    assert!(node.run(read_all(&node.store, &recovered)).unwrap() == held);
    true
}

#[test]
fn a_follower_takes_no_batch_that_covers_no_offset() {
    let marks = Marks { start: Offset(0), watermark: Offset(0), sync_through: Offset(0) };
    let mut batches = [0, 2].map(|offset| sample(Offset(offset), Codec::None, None));
    let push = Push::Append { follows: Offset(0), marks };
    assert!(check_pushes(&frame_of(push, &batches.concat())));
    batches[1][23..27].fill(0xff);
    assert!(!check_pushes(&frame_of(push, &batches.concat())));
}
