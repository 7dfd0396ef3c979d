//! Where new partitions go.

use std::collections::BTreeSet;

use super::*;

/// A broker for each letter, which is its rack.
fn racked(racks: &str) -> Controller {
    let mut c = cluster(0, &[]);
    for (node, rack) in (1..).zip(racks.chars()) {
        c.register_broker(NodeId(node), Registration { rack: Some(rack.into()), ..registration(node) })
            .unwrap();
    }
    c
}

fn gap(counts: &[usize]) -> usize {
    counts.iter().max().unwrap() - counts.iter().min().unwrap()
}

fn replicas(c: &Controller) -> Vec<usize> {
    c.count(|partition, node| partition.replicas.contains(&node))
}

#[test]
fn a_topic_is_even_over_nodes_and_each_partition_spans_racks() {
    for racks in ["aaa", "aaaa", "aaaaaaa", "aabb", "aabbcc", "abcdabcd"] {
        for (partitions, factor) in [1, 2, 5, 6, 7, 12, 50].into_iter().flat_map(|n| [(n, 1), (n, 2), (n, 3)])
        {
            let mut c = racked(racks);
            let topic = create(&mut c, sized("t", partitions, factor)).unwrap();
            let story = format!("{racks} {partitions} {factor}: {:?}", replicas(&c));
            assert!(gap(&c.leaders()) <= 1 && gap(&replicas(&c)) <= 2, "{story}");
            for partition in topic.partitions.iter() {
                let used = BTreeSet::from_iter(
                    partition.replicas.iter().map(|it| racks.as_bytes()[it.0 as usize - 1]),
                );
                assert_eq!(
                    used.len(),
                    BTreeSet::from_iter(racks.chars()).len().min(factor as usize),
                    "{story}"
                );
            }
        }
    }
}

#[test]
fn many_small_topics_are_even_together() {
    let mut c = cluster(5, &[]);
    (0..100).for_each(|number| drop(create(&mut c, sized(&format!("t{number}"), 1, 3)).unwrap()));
    assert_eq!(c.leaders(), [20; 5]);
    assert!(gap(&replicas(&c)) <= 2, "{:?}", replicas(&c));
}

#[test]
fn a_failed_brokers_partitions_go_to_all_the_others() {
    let mut c = cluster(5, &[]);
    create(&mut c, sized("t", 200, 2)).unwrap();
    c.dies(1);
    assert!(gap(&c.leaders()[1..]) <= 2, "{:?}", c.leaders());
}

#[test]
fn a_nodes_leaderships_are_even_over_any_number_of_shards() {
    let topic = create(&mut cluster(3, &[]), sized("t", 72, 3)).unwrap();
    for (node, shards) in
        nodes(&[1, 2, 3]).into_iter().flat_map(|node| (1..=8).map(move |shards| (node, shards)))
    {
        let mut counts = vec![0; shards];
        topic
            .partitions_by_id()
            .filter(|(_, it)| it.leader == node)
            .for_each(|(id, _)| counts[id.shard(shards)] += 1);
        assert!(gap(&counts) <= 1, "{counts:?}");
    }
}

#[test]
fn replicas_are_even_over_a_nodes_directories() {
    let mut c = cluster(0, &[]);
    c.start_with(1, &[0, 1, 2]);
    for (name, partitions) in [("a", 7), ("b", 1), ("c", 1)] {
        create(&mut c, sized(name, partitions, 1)).unwrap();
    }
    assert_eq!([0, 1, 2].map(|number| c.image.replicas_in(NodeId(1), directory(1, number))), [3; 3]);
}

#[test]
fn a_node_that_is_down_gets_replicas_only_if_it_must_and_never_leads() {
    let mut c = cluster(3, &[]);
    c.dies(2);
    create(&mut c, sized("t", 4, 2)).unwrap();
    create(&mut c, sized("u", 4, 3)).unwrap();
    assert_eq!((replicas(&c), c.leaders()), (vec![8, 4, 8], vec![4, 0, 4]));
    assert_eq!(c.count(|partition, node| partition.isr.contains(&node)), [8, 0, 8]);
    let assigned = |ids| NewTopic { assignments: vec![(0, nodes(ids))], ..NewTopic::named("v") };
    assert_eq!(create(&mut c, assigned(&[2])), Err(ErrorCode::InvalidReplicaAssignment));
    assert_eq!(create(&mut c, assigned(&[2, 3])).unwrap().partitions[0].leader, NodeId(3));
}

#[test]
fn a_full_node_is_passed_over() {
    let mut c = story(3, &[1], &[("max.partitions.per.node", "1")]);
    assert_eq!(create(&mut c, sized("u", 1, 3)), Err(ErrorCode::PolicyViolation));
    create(&mut c, sized("u", 2, 1)).unwrap();
    assert_eq!(replicas(&c), [1, 1, 1]);
}
