use std::collections::BTreeSet;
use std::sync::Arc;

use uuid::Uuid;

use super::*;
use crate::config::Overrides;
use crate::types::{
    BrokerEpoch, ClusterId, DirectoryId, LeaderEpoch, NodeId, Offset, PartitionId, ProducerId, TopicId,
};

const DIRECTORY: DirectoryId = DirectoryId(Uuid::from_u128(3));

fn registered(node: i32) -> Record {
    Record::BrokerRegistered(Arc::new(Broker {
        id: NodeId(node),
        epoch: BrokerEpoch(2),
        directories: vec![DIRECTORY],
        peer: None,
        state: BrokerState::Live,
        follows_clean_stop: true,
        endpoints: vec![Endpoint { listener: "L".into(), host: "h".into(), port: 9092 }],
        rack: Some("r".into()),
    }))
}

fn led_by(leaders: &[i32]) -> Vec<Partition> {
    leaders.iter().map(|&leader| Partition::new([NodeId(leader)].into(), [DIRECTORY].into())).collect()
}

fn created(id: TopicId, name: &str, leaders: &[i32]) -> Record {
    let partitions = led_by(leaders).into();
    Record::TopicCreated(Arc::new(Topic {
        id,
        name: name.into(),
        internal: false,
        configs: one(1),
        partitions,
    }))
}

fn one(value: u8) -> Overrides {
    [("k".into(), value.to_string())].into()
}

/// The image after each record of a random history.
fn history(seed: u64) -> Vec<Image> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut image = Image::default();
    let mut next = |step| {
        let topic = rng.choice(image.topics()).map(|topic| topic.id).unwrap_or_default();
        image.apply(&match rng.u8(..100) {
            0 => registered(rng.i32(1..4)),
            1 => Record::BrokerConfigured { node: rng.bool().then_some(NodeId(1)), configs: one(rng.u8(..)) },
            2 => Record::ProducerIdsAllocated { next: ProducerId(step) },
            3..10 => Record::PartitionsAdded { topic, partitions: led_by(&[rng.i32(1..4)]) },
            10..20 => Record::TopicConfigured { topic, configs: one(rng.u8(..3)) },
            20..40 => Record::TopicDeleted(topic),
            _ => created(TopicId(Uuid::from_u128(rng.u128(..))), &format!("t.{step}"), &[rng.i32(1..4)]),
        });
        image.clone()
    };
    (0..1500).map(&mut next).collect()
}

#[test]
fn a_registration_bumps_the_epochs_of_just_the_partitions_that_the_broker_leads() {
    let before = Image::restore(1, [created(TopicId::random(), "a", &[1, 2, 1])]);
    let mut after = before.clone();
    after.apply(&registered(1));
    let epochs = |image: &Image| {
        Vec::from_iter(
            image.topic_named("a").unwrap().partitions.iter().map(|partition| partition.leader_epoch.0),
        )
    };
    assert_eq!((epochs(&before), epochs(&after)), (vec![0, 0, 0], vec![1, 0, 1]));
}

#[test]
fn a_topic_whose_id_or_name_is_taken_is_not_made() {
    let (id, other) = (TopicId::random(), TopicId::random());
    let records = [created(id, "a", &[1]), created(id, "b", &[1]), created(other, "a", &[1])];
    let mut image = Image::restore(u64::MAX, records);
    assert_eq!(Vec::from_iter(image.topics().map(|topic| (topic.id, &*topic.name))), [(id, "a")]);
    image.apply(&Record::TopicDeleted(id));
    assert_eq!((image.topics().count(), image.replicas_on(NodeId(1))), (0, 0));
}

#[test]
fn changes_are_exactly_the_topics_that_differ() {
    let images = history(1);
    let mut rng = fastrand::Rng::with_seed(2);
    for _ in 0..200 {
        let start = rng.usize(..images.len());
        let gap = rng.choice([0, 1, 1, 5, 50, 1000]).unwrap();
        let (old, new) = (&images[start], &images[(start + gap).min(images.len() - 1)]);
        let ids = BTreeSet::from_iter(old.topics().chain(new.topics()).map(|topic| topic.id));
        let expected = ids.into_iter().filter_map(|id| match (old.topic(id), new.topic(id)) {
            (Some(old), Some(new)) => (old != new).then_some(TopicChange::Changed { old, new }),
            (old, new) => old.map(TopicChange::Removed).or(new.map(TopicChange::Added)),
        });
        assert_eq!(Vec::from_iter(new.topic_changes(old)), Vec::from_iter(expected));
    }
}

#[test]
fn changed_partitions_are_exactly_those_that_differ_or_are_new() {
    let topic = TopicId::random();
    let old = Image::restore(1, [created(topic, "a", &[1; 300])]);
    let mut new = old.clone();
    for index in [0, 127, 128, 299, 300, -1] {
        let (id, partition) = (PartitionId { topic, index }, led_by(&[2]).remove(0));
        new.apply(&Record::PartitionChanged { id, partition });
    }
    new.apply(&Record::PartitionsAdded { topic, partitions: led_by(&[1; 100]) });
    let changed = new.topic(topic).unwrap().changed_partitions(old.topic(topic).unwrap());
    let expected = [0, 127, 128].into_iter().chain(299..400);
    assert_eq!(Vec::from_iter(changed.map(|(id, _)| id.index)), Vec::from_iter(expected));
    assert_eq!([&old, &new].map(|image| image.replicas_on(NodeId(1))), [300, 396]);
}

#[test]
fn a_listener_on_every_interface_is_reached_at_the_peer_host() {
    let Record::BrokerRegistered(named) = registered(1) else { unreachable!() };
    let mut wild = Broker { peer: "peer:9093".parse().ok(), ..Broker::clone(&named) };
    wild.endpoints[0].host = "0.0.0.0".into();
    let addresses = [named.address_for("L"), wild.address_for("L"), wild.address_for("OTHER")];
    assert_eq!(addresses, ["h:9092".parse().ok(), "peer:9092".parse().ok(), None]);
}

#[test]
fn an_image_is_restored_from_its_records_with_the_same_indexes() {
    for image in history(3).iter().step_by(100) {
        assert_eq!(&Image::restore(image.position(), image.records()), image);
    }
}

#[test]
fn access_is_restored_whatever_its_revision() {
    for revision in [0, u64::MAX] {
        let mut access = Access::default();
        let user = User { since: 0, credentials: Default::default() };
        access.apply(&AccessChange::Restored { revision, first_credential: None });
        access.apply(&AccessChange::UserRestored("alice".into(), user));
        access.apply(&AccessChange::Restored { revision, first_credential: None });
        let mut restored = Access::default();
        access.changes().for_each(|change| restored.apply(&change));
        assert_eq!(restored, access);
    }
}

#[test]
fn stored_records_keep_their_bytes() {
    let topic = TopicId(Uuid::from_u128(7));
    let id = |last: u8| [&[16][..], &[0; 15], &[last]].concat();
    let on_node_1 = [&[1, 1, 2, 1][..], &id(3), &[1, 2, 0, 2, 0, 0, 0]].concat();
    let configs = *b"\x01\x01k\x011";
    let founded =
        Record::ClusterFounded { id: ClusterId(Uuid::from_u128(9)), next_producer_id: ProducerId(4) };
    let end = LogEnd { epoch: LeaderEpoch(3), offset: Offset(4) };
    let moving = Partition {
        eligible: [Eligible { node: NodeId(2), standing: Standing::Restarted(Some(end)) }].into(),
        reassignment: Some(Arc::new(Reassignment { original: vec![NodeId(1)], target: vec![NodeId(2)] })),
        ..led_by(&[1]).remove(0)
    };
    for (record, bytes) in [
        (founded, [&[0][..], &id(9), &[8]].concat()),
        (registered(1), [&[1, 2, 4, 1][..], &id(3), b"\x01\x01L\x01h\x84\x47\x01\x01r\x00\x00\x01"].concat()),
        (created(topic, "a", &[1]), [&[2][..], &id(7), b"\x01a\x00", &configs, &on_node_1].concat()),
        (Record::TopicDeleted(topic), [&[3][..], &id(7)].concat()),
        (
            Record::PartitionsAdded { topic, partitions: led_by(&[1]) },
            [&[4][..], &id(7), &on_node_1].concat(),
        ),
        (Record::TopicConfigured { topic, configs: one(1) }, [&[5][..], &id(7), &configs].concat()),
        (
            Record::BrokerConfigured { node: Some(NodeId(1)), configs: one(1) },
            [&[6, 1, 2][..], &configs].concat(),
        ),
        (Record::ProducerIdsAllocated { next: ProducerId(5) }, vec![7, 10]),
        (Record::BrokerChanged { node: NodeId(1), state: BrokerState::Fenced }, vec![8, 2, 2]),
        (Record::BrokerUnregistered(NodeId(1)), vec![9, 2]),
        (Record::DirectoryFailed { node: NodeId(1), directory: DIRECTORY }, [&[10, 2][..], &id(3)].concat()),
        (
            Record::PartitionChanged { id: PartitionId { topic, index: 1 }, partition: moving },
            [&[11][..], &id(7), &[2], &on_node_1[1..23], &[1, 4, 1, 1, 6, 8, 2, 0, 0, 1, 1, 2, 1, 4]]
                .concat(),
        ),
        (Record::DefaultsChanged(Defaults::default()), vec![12, 0, 0, 0, 1]),
        (Record::VotersCounted(3), vec![13, 3]),
    ] {
        assert_eq!(postcard::to_stdvec(&record).unwrap(), bytes, "{record:?}");
        assert_eq!(postcard::from_bytes::<Record>(&bytes).unwrap(), record);
    }
}
