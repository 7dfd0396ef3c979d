//! Moving replicas, and brokers that come and go. `Controller::shows` explains the notation.

use ErrorCode::*;

use super::*;

#[test]
fn a_move_adds_first_and_ends_by_itself_with_a_leader_throughout() {
    let mut c = story(5, &[1, 2, 3], &[]);
    assert_eq!(c.move_to(&[4, 5, 3]), None);
    c.shows("-4 -5 3 *1 2");
    assert_eq!(
        [Vec::from_iter(c.now().adding()), Vec::from_iter(c.now().removing())],
        [nodes(&[4, 5]), nodes(&[1, 2])]
    );
    c.in_sync(&[1, 2, 3, 4]);
    c.shows("4 -5 3 *1 2");
    assert_eq!(c.now().leader_epoch, LeaderEpoch(0));
    c.in_sync(&[1, 2, 3, 4, 5]);
    c.shows("*4 5 3");
    assert_eq!((c.image.reassigning_partitions().len(), c.image.replicas_on(NodeId(1))), (0, 0));
}

#[test]
fn a_higher_replication_factor_raises_the_minimum_only_once_it_can_be_met() {
    let minimum = |c: &Controller| c.image.min_in_sync(&c.topic_named("t").unwrap(), &c.now());
    let mut c = story(3, &[1], &[]);
    c.move_to(&[1, 2, 3]);
    assert_eq!(minimum(&c), 1);
    c.in_sync(&[1, 2, 3]);
    assert_eq!(minimum(&c), 2);
}

#[test]
fn replicas_are_not_dropped_while_writes_depend_on_them() {
    let mut c = story(4, &[1, 2, 3], &[]);
    c.in_sync(&[1, 2]);
    c.move_to(&[3]);
    c.shows("-3 *1 2");
    c.in_sync(&[1, 2, 3]);
    c.shows("*3");

    let mut c = story(4, &[1, 2, 3], &[("min.insync.replicas", "3")]);
    c.dies(3);
    c.move_to(&[4, 2, 3]);
    c.in_sync(&[1, 2, 4]);
    c.shows("4 2 -3 *1");
    c.set_on_topic("min.insync.replicas", "2");
    c.shows("*4 2 -3");
}

#[test]
fn a_dead_replica_is_replaced_and_a_new_order_takes_effect_at_once() {
    let mut c = story(4, &[1, 2, 3], &[]);
    c.dies(3);
    c.move_to(&[2, 1, 3]);
    c.shows("2 *1 -3");
    c.move_to(&[2, 1, 4]);
    c.in_sync(&[1, 2, 4]);
    c.tend();
    c.shows("*2 1 4");
}

#[test]
fn cancelling_goes_back_to_the_replicas_before_the_first_target() {
    let mut c = story(6, &[1, 2, 3], &[]);
    assert_eq!(c.move_to(&[]), Some(NoReassignmentInProgress));
    c.move_to(&[4, 5, 3]);
    c.in_sync(&[1, 2, 3, 4]);
    c.move_to(&[6, 2, 3]);
    c.shows("-6 2 3 4 *1");
    c.dies(1);
    assert_eq!(c.move_to(&[]), None);
    c.shows("-1 *2 3");
}

#[test]
fn a_move_is_not_cancelled_once_the_new_replicas_are_needed() {
    let mut c = story(3, &[1], &[]);
    c.move_to(&[2, 3]);
    c.in_sync(&[1, 2]);
    c.dies(1);
    assert_eq!(c.move_to(&[]), Some(InvalidReplicaAssignment));
    c.dies(2);
    assert_eq!(c.move_to(&[]), Some(InvalidReplicaAssignment));
    c.shows("(2) -3 -1");
}

#[test]
fn a_move_is_not_cancelled_while_a_new_replica_may_have_the_only_cached_copy() {
    let mut c = story(4, &[1, 4], &[("write.caching", "true"), ("min.insync.replicas", "2")]);
    c.move_to(&[2, 3]);
    c.in_sync(&[1, 2]);
    c.dies(2);
    c.start(1);
    assert_eq!((c.now().isr.len(), c.now().eligible.len()), (0, 2));
    assert_eq!(c.move_to(&[]), Some(InvalidReplicaAssignment));
}

#[test]
fn an_impossible_move_gets_kafkas_code_and_changes_nothing() {
    let mut c = story(2, &[1], &[("max.partitions.per.node", "1")]);
    create(&mut c, sized("u", 1, 1)).unwrap();
    let records = c.records.len();
    for (topic, index, target, code) in [
        ("none", 0, &[1][..], UnknownTopicOrPartition),
        ("t", -1, &[1], UnknownTopicOrPartition),
        ("t", 0, &[], InvalidReplicaAssignment),
        ("t", 0, &[7], InvalidReplicaAssignment),
        ("t", 0, &[1, 1], InvalidReplicaAssignment),
        ("t", 0, &[1, 2], InvalidReplicationFactor),
        ("t", 0, &[2], PolicyViolation),
    ] {
        let asked = Move { partition: PartitionRef::of(topic)(index), target: Some(nodes(target)) };
        assert_eq!(codes(c.reassign(vec![asked], false)), [Some(code)]);
    }
    assert_eq!((c.move_to(&[1]), c.records.len()), (None, records));
}

#[test]
fn the_default_replication_factor_counts_nodes_that_are_down_or_still_starting() {
    let mut c = cluster(1, &[]);
    c.set_voter_count(3);
    assert_eq!(create(&mut c, NewTopic::named("t")), Err(InvalidReplicationFactor));
    c.start(2);
    c.start(3);
    c.dies(3);
    assert_eq!(create(&mut c, NewTopic::named("t")).unwrap().replication_factor(), 3);
}

#[test]
fn internal_topics_gain_replicas_as_the_cluster_grows() {
    for (setting, replicas) in [("3", 3), ("2", 2), ("1", 1)] {
        let mut c = cluster(1, &[("offsets.topic.replication.factor", setting)]);
        let offsets = create(&mut c, NewTopic { internal: true, ..sized(OFFSETS_TOPIC, 6, 3) }).unwrap();
        (2..=4).for_each(|node| c.start(node));
        for (id, _) in offsets.partitions_by_id() {
            let all = Vec::from_iter(c.image.partition(id).unwrap().replicas.iter().map(|node| node.0));
            c.tell(1, c.proposal(id, &all));
            let grown = c.image.partition(id).unwrap();
            assert_eq!((grown.replication_factor(), grown.isr.len()), (replicas, replicas));
        }
    }
}

#[test]
fn a_second_node_with_the_same_id_is_refused_but_a_new_disk_is_not() {
    let mut c = story(3, &[1, 2, 3], &[]);
    let second = Registration { directories: vec![directory(1, 9)], ..registration(1) };
    assert_eq!(c.register_broker(NodeId(1), second.clone()).unwrap_err().code, DuplicateBrokerRegistration);
    c.shows("*1 2 3");
    c.dies(1);
    c.register_broker(NodeId(1), second).unwrap();
    c.in_sync(&[1, 2, 3]);
    c.shows("1 *2 3");
}

#[test]
fn only_a_broker_that_is_down_or_empty_is_unregistered() {
    let mut c = story(4, &[1, 2, 3], &[]);
    let unregister = |c: &mut Controller, node| codes(vec![c.unregister_broker(NodeId(node))])[0];
    assert_eq!(
        [4, 4, 3].map(|node| unregister(&mut c, node)),
        [None, Some(BrokerIdNotRegistered), Some(InvalidRequest)]
    );
    [1, 2, 3].into_iter().for_each(|node| c.dies(node));
    assert_eq!([3, 2].map(|node| unregister(&mut c, node)), [None; 2]);
    c.shows("-1 (2!) -3");
    assert_eq!(unregister(&mut c, 1), Some(InvalidRequest), "it is the only one");
    c.start(2);
    c.shows("-1 *2 -3");
}
