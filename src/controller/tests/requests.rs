//! Requests about topics and settings.

use ErrorCode::*;
use Operation::*;

use super::*;

fn assigned(lists: &[(i32, &[i32])]) -> NewTopic {
    NewTopic {
        assignments: lists.iter().map(|&(index, ids)| (index, nodes(ids))).collect(),
        ..NewTopic::named("t")
    }
}

fn configured(configs: &[(&str, Option<&str>)]) -> NewTopic {
    let configs = configs.iter().map(|&(name, value)| (name.into(), value.map(Into::into))).collect();
    NewTopic { configs, ..NewTopic::named("t") }
}

fn alteration(resource: ConfigResource, edits: &[(&str, Operation, &str)]) -> Alteration {
    let edit = |&(name, operation, value): &(&str, _, &str)| Edit {
        name: name.into(),
        operation,
        value: Some(value.into()),
    };
    Alteration { resource, replace: false, edits: edits.iter().map(edit).collect() }
}

fn on_topic(edits: &[(&str, Operation, &str)]) -> Alteration {
    alteration(ConfigResource::Topic("t".into()), edits)
}

#[test]
fn a_bad_topic_gets_kafkas_code_and_emits_nothing() {
    let mut controller = cluster(2, &[]);
    create(&mut controller, NewTopic::named("a.b")).unwrap();
    let before = controller.records.len();
    for (new, code) in [
        (NewTopic::named(""), InvalidTopicException),
        (NewTopic::named(".."), InvalidTopicException),
        (NewTopic::named("a/b"), InvalidTopicException),
        (NewTopic::named("é"), InvalidTopicException),
        (NewTopic::named("x".repeat(250)), InvalidTopicException),
        (NewTopic::named("a_b"), InvalidTopicException),
        (NewTopic::named("a.b"), TopicAlreadyExists),
        (NewTopic::named("__consumer.offsets"), InvalidRequest),
        (sized("t", 0, 1), InvalidPartitions),
        (sized("t", -2, 1), InvalidPartitions),
        (sized("t", 0, 0), InvalidReplicationFactor),
        (sized("t", 1, 3), InvalidReplicationFactor),
        (sized("t", i32::MAX, 1), PolicyViolation),
        (NewTopic { partitions: 1, ..assigned(&[(0, &[1])]) }, InvalidRequest),
        (assigned(&[(1, &[1])]), InvalidReplicaAssignment),
        (assigned(&[(0, &[1]), (0, &[1])]), InvalidReplicaAssignment),
        (assigned(&[(0, &[])]), InvalidReplicaAssignment),
        (assigned(&[(0, &[1, 1])]), InvalidReplicaAssignment),
        (assigned(&[(0, &[3])]), InvalidReplicaAssignment),
        (assigned(&[(0, &[1]), (1, &[1, 2])]), InvalidReplicaAssignment),
        (configured(&[("nonsense", Some("1"))]), InvalidConfig),
        (configured(&[("retention.ms", None)]), InvalidConfig),
        (configured(&[("retention.ms", Some("-2"))]), InvalidConfig),
        (
            configured(&[("min.compaction.lag.ms", Some("2")), ("max.compaction.lag.ms", Some("1"))]),
            InvalidConfig,
        ),
    ] {
        assert_eq!(create(&mut controller, new.clone()), Err(code), "{new:?}");
    }
    assert_eq!(controller.records.len(), before);
}

#[test]
fn validate_only_gives_the_same_outcomes_and_no_records() {
    let request = Vec::from(["twice", "a.b", "twice", "a_b"].map(NewTopic::named));
    for (validate_only, records) in [(true, 2), (false, 3)] {
        let mut controller = cluster(1, &[]);
        let outcomes = controller.create_topics(request.clone(), validate_only, TopicId::random);
        assert_eq!(
            codes(outcomes),
            [Some(InvalidRequest), None, Some(InvalidRequest), Some(InvalidTopicException)]
        );
        assert_eq!(controller.into_records().len(), records);
    }
}

#[test]
fn defaults_follow_the_settings_and_leaders_are_spread_evenly() {
    let mut controller = cluster(4, &[("num.partitions", "8")]);
    let topic = create(&mut controller, NewTopic::named("x".repeat(249))).unwrap();
    for node in nodes(&[1, 2, 3, 4]) {
        assert_eq!(topic.partitions.iter().filter(|partition| partition.leader == node).count(), 2);
        assert_eq!(controller.image.replicas_on(node), 6);
    }
    let topic = create(&mut controller, assigned(&[(1, &[4, 1]), (0, &[2, 3])])).unwrap();
    assert_eq!(Vec::from_iter(topic.partitions.iter().map(|partition| partition.leader)), nodes(&[2, 4]));
}

#[test]
fn a_full_node_takes_only_internal_topics_until_one_is_deleted() {
    let mut controller = cluster(1, &[("max.partitions.per.node", "5"), ("max.partitions.per.topic", "4")]);
    assert_eq!(create(&mut controller, sized("a", 5, 1)), Err(PolicyViolation));
    create(&mut controller, sized("a", 4, 1)).unwrap();
    assert_eq!(create(&mut controller, sized("b", 2, 1)), Err(PolicyViolation));
    create(&mut controller, sized("b", 1, 1)).unwrap();
    assert_eq!(create(&mut controller, assigned(&[(0, &[1])])), Err(PolicyViolation));
    controller.delete_topics(vec![TopicRef::Name("a".into())]);
    create(&mut controller, sized("c", 4, 1)).unwrap();

    let offsets =
        create(&mut controller, NewTopic { internal: true, ..sized(OFFSETS_TOPIC, 50, 3) }).unwrap();
    assert_eq!((offsets.partitions.len(), offsets.replication_factor()), (50, 1));
    assert_eq!(codes(controller.delete_topics(vec![TopicRef::Id(offsets.id)])), [Some(InvalidRequest)]);
}

#[test]
fn a_deleted_topic_frees_its_name_but_not_its_id() {
    let mut controller = cluster(1, &[]);
    let first = create(&mut controller, NewTopic::named("a.b")).unwrap();
    let both = vec![TopicRef::Name("a.b".into()), TopicRef::Id(first.id)];
    assert_eq!(codes(controller.delete_topics(both.clone())), [Some(InvalidRequest); 2]);
    assert_eq!(controller.delete_topics(both[..1].to_vec()), [Ok(first.clone())]);
    assert_eq!(
        codes(controller.delete_topics(both.clone())),
        [Some(UnknownTopicOrPartition), Some(UnknownTopicId)]
    );
    assert_ne!(create(&mut controller, NewTopic::named("a_b")).unwrap().id, first.id);
    let disabled = cluster(1, &[("delete.topic.enable", "false")]).delete_topics(both);
    assert_eq!(codes(disabled), [Some(TopicDeletionDisabled); 2]);
}

#[test]
fn partitions_are_only_added() {
    let mut controller = cluster(2, &[]);
    create(&mut controller, sized("t", 2, 1)).unwrap();
    let mut grow = |count, lists: Option<&[&[i32]]>| {
        let assignments = lists.map(|lists| lists.iter().map(|ids| nodes(ids)).collect());
        codes(
            controller
                .create_partitions(vec![NewPartitions { topic: "t".into(), count, assignments }], false),
        )[0]
    };
    assert_eq!([-1, 1, 2].map(|count| grow(count, None)), [Some(InvalidPartitions); 3]);
    assert_eq!(grow(i32::MAX, None), Some(PolicyViolation));
    assert_eq!(grow(4, Some(&[&[1]])), Some(InvalidReplicaAssignment));
    assert_eq!(grow(3, Some(&[&[1, 2]])), Some(InvalidReplicaAssignment));
    assert_eq!((grow(4, None), grow(5, Some(&[&[2]]))), (None, None));
    assert_eq!([1, 2].map(|node| controller.image.replicas_on(NodeId(node))), [2, 3]);
}

#[test]
fn settings_are_merged_or_replaced_wholly_or_not_at_all() {
    let mut controller = cluster(1, &[]);
    create(&mut controller, configured(&[("retention.ms", Some(" 5"))])).unwrap();
    let mut alter = |alteration| {
        let code = codes(controller.alter_configs(vec![alteration], false))[0];
        let topic = controller.topic_named("t").unwrap();
        (code, Vec::from_iter(topic.configs.iter().map(|(name, value)| format!("{name}={value}"))).join(" "))
    };
    let merged = "cleanup.policy=delete,compact retention.ms=5";
    assert_eq!(alter(on_topic(&[("cleanup.policy", Append, "compact,delete")])), (None, merged.into()));
    for (second, code) in [
        (("segment.ms", Set, "0"), InvalidConfig),
        (("segment.ms", Append, "1"), InvalidConfig),
        (("retention.ms", Set, "1"), InvalidRequest),
    ] {
        assert_eq!(alter(on_topic(&[("retention.ms", Delete, ""), second])), (Some(code), merged.into()));
    }
    let trimmed = alter(on_topic(&[("cleanup.policy", Subtract, "delete"), ("retention.ms", Delete, "")]));
    assert_eq!(trimmed, (None, "cleanup.policy=compact".into()));
    let replaced = alter(Alteration { replace: true, ..on_topic(&[("segment.ms", Set, "9")]) });
    assert_eq!(replaced, (None, "segment.ms=9".into()));
}

#[test]
fn dynamic_broker_settings_govern_the_next_request() {
    let mut controller = cluster(1, &[]);
    let limit = |resource, value| alteration(resource, &[("max.partitions.per.topic", Set, value)]);
    let request = vec![limit(ConfigResource::Cluster, "1"), limit(ConfigResource::Broker(NodeId(9)), "1")];
    assert_eq!(codes(controller.alter_configs(request, false)), [None, Some(InvalidRequest)]);
    controller.alter_configs(vec![limit(ConfigResource::Broker(NodeId(1)), "2")], true);
    assert_eq!(create(&mut controller, sized("t", 2, 1)), Err(PolicyViolation));
    controller.alter_configs(vec![limit(ConfigResource::Broker(NodeId(1)), "2")], false);
    create(&mut controller, sized("t", 2, 1)).unwrap();
}

#[test]
fn epochs_and_producer_ids_never_repeat_and_strangers_are_refused() {
    let mut controller = cluster(1, &[]);
    let [first, second] = [(); 2].map(|()| controller.allocate_producer_ids());
    assert!(first.start == 7 << 20 && !first.is_empty() && first.end <= second.start);
    let old_epoch = controller.image.broker(NodeId(1)).unwrap().epoch;
    let mut register = |directory| {
        controller
            .register_broker(NodeId(1), Registration { directories: vec![directory], ..registration(1) })
    };
    assert!(register(directory(1, 0)).unwrap() > old_epoch);
    assert_eq!(register(DirectoryId::random()).unwrap_err().code, DuplicateBrokerRegistration);
    assert_eq!(controller.found_cluster(ClusterId::random(), 0).unwrap_err().code, InconsistentClusterId);
}
