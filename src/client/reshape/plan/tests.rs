use std::collections::BTreeSet;

use super::*;
use crate::client::{Address, Node, Partition};
use crate::types::{LeaderEpoch, TopicId};

/// A node for each letter, which is its rack. Each topic is `(partitions, factor)`, dealt round the first `filled` nodes.
fn cluster(racks: &str, filled: i32, topics: &[(i32, i32)]) -> Survey {
    let node = |(id, rack): (i32, char)| Node {
        id: NodeId(id),
        address: Address { host: "h".into(), port: 1 },
        rack: Some(rack.into()),
        is_up: true,
    };
    let topic = |(number, &(count, factor)): (i32, &(i32, i32))| {
        let partition = |index| {
            let replicas =
                Vec::from_iter((0..factor).map(|place| NodeId((number + index + place) % filled + 1)));
            Partition {
                index,
                leader: Some(replicas[0]),
                leader_epoch: LeaderEpoch(0),
                in_sync: replicas.clone(),
                replicas,
            }
        };
        let partitions = (0..count).map(partition).collect();
        Topic { name: format!("t{number:03}"), id: TopicId::default(), internal: false, partitions }
    };
    let (nodes, topics) =
        ((1..).zip(racks.chars()).map(node).collect(), (0..).zip(topics).map(topic).collect());
    Survey { cluster_id: String::new(), nodes, topics }
}

/// Carries out the plan, and returns how many replicas it copies.
fn apply(survey: &mut Survey, plan: impl Fn(&Survey) -> Vec<Relocation>) -> usize {
    let moves = plan(survey);
    for each in &moves {
        assert_eq!(BTreeSet::from_iter(&each.to).len(), each.to.len(), "{each:?}");
        let topic = survey.topics.iter_mut().find(|topic| topic.name == each.name.topic).unwrap();
        let partition = &mut topic.partitions[each.name.partition as usize];
        (partition.replicas, partition.in_sync) = (each.to.clone(), each.to.clone());
    }
    moves.iter().flat_map(Relocation::adding).count()
}

fn balance(survey: &Survey) -> Vec<Relocation> {
    Planner::new(survey, &[]).balance(|_| true, None)
}

/// Each node's replicas and preferred leaderships.
fn loads(survey: &Survey) -> Vec<(usize, usize)> {
    let count =
        |holds: &dyn Fn(&[NodeId]) -> bool| survey.partitions().filter(|(_, it)| holds(&it.replicas)).count();
    survey
        .nodes
        .iter()
        .map(|it| (count(&|list| list.contains(&it.id)), count(&|list| list[0] == it.id)))
        .collect()
}

#[test]
fn a_new_node_gets_its_share_and_nothing_else_is_copied() {
    for (topics, share) in [(vec![(12, 3)], (9, 3)), (vec![(12, 1)], (3, 3)), (vec![(1, 3); 24], (18, 6))] {
        let mut survey = cluster("aaaa", 3, &topics);
        assert_eq!(apply(&mut survey, balance), share.0);
        assert_eq!(loads(&survey), [share; 4]);
    }
}

#[test]
fn a_lone_nodes_topic_spreads_to_three_and_back() {
    let mut survey = cluster("aaa", 1, &[(6, 1), (3, 1)]);
    let with_factor =
        |factor| move |it: &Survey| Planner::new(it, &[]).balance(|name| name == "t000", Some(factor));
    assert_eq!(apply(&mut survey, with_factor(3)), 12);
    assert_eq!(loads(&survey), [(9, 5), (6, 2), (6, 2)]);
    assert_eq!(apply(&mut survey, with_factor(2)), 0);
    assert_eq!(loads(&survey), [(7, 5), (4, 2), (4, 2)]);
}

#[test]
fn a_lower_factor_drops_the_replicas_that_are_behind() {
    let mut survey = cluster("aaa", 3, &[(1, 3)]);
    survey.topics[0].partitions[0].in_sync = vec![NodeId(1), NodeId(3)];
    assert_eq!(Planner::new(&survey, &[]).balance(|_| true, Some(2))[0].to, [NodeId(1), NodeId(3)]);
}

#[test]
fn retiring_copies_only_the_nodes_replicas_and_keeps_racks_apart() {
    let mut survey = cluster("abcabc", 6, &[(12, 3)]);
    let retire = |it: &Survey| Planner::new(it, &[NodeId(1)]).evacuate();
    assert_eq!((retire(&survey).len(), apply(&mut survey, retire)), (6, 6));
    assert_eq!(Vec::from_iter(loads(&survey).iter().map(|load| load.0)), [0, 6, 6, 12, 6, 6]);
}

#[test]
fn a_node_that_is_down_keeps_its_replicas_and_gets_none() {
    let mut survey = cluster("aaaaa", 5, &[(10, 2)]);
    survey.nodes[4].is_up = false;
    apply(&mut survey, |it| Planner::new(it, &[NodeId(1)]).evacuate());
    assert_eq!([0, 4].map(|at| loads(&survey)[at].0), [0, 4]);
}

#[test]
fn any_cluster_ends_even_and_spread_over_racks_and_then_stays_put() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..100 {
        let racks = rng.choice(["aaa", "aaaaa", "aaaaaaa", "aabb", "aabbcc"]).unwrap();
        let filled = rng.i32(1..=racks.len() as i32);
        let topics = Vec::from_iter((0..rng.i32(1..8)).map(|_| (rng.i32(1..20), rng.i32(1..=filled.min(3)))));
        let mut survey = cluster(racks, filled, &topics);
        apply(&mut survey, balance);
        let story = format!("{racks} {filled} {topics:?}: {:?}", loads(&survey));
        assert!(balance(&survey).is_empty(), "{story}");
        let rack_count = BTreeSet::from_iter(racks.chars()).len();
        for (_, partition) in survey.partitions() {
            let used = BTreeSet::from_iter(
                partition.replicas.iter().map(|node| racks.as_bytes()[node.0 as usize - 1]),
            );
            assert_eq!(used.len(), rack_count.min(partition.replicas.len()), "{story}");
        }
        let (replicas, leaders): (Vec<_>, Vec<_>) = loads(&survey).into_iter().unzip();
        let gap = |counts: &[usize]| counts.iter().max().unwrap() - counts.iter().min().unwrap();
        assert!(gap(&replicas) <= 1 && gap(&leaders) <= 2, "{story}");
    }
}
