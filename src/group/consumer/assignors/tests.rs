use uuid::Uuid;

use super::*;

type Shares = Vec<Vec<PartitionId>>;

fn topic(number: usize, partitions: i32) -> (TopicId, i32) {
    (TopicId(Uuid::from_u128(number as u128)), partitions)
}

/// Member `i` has the subscription `wants[i]` and the share `previous[i]`, or none.
fn run(assignor: Assignor, subscriptions: &[Resolved], wants: &[usize], previous: &Shares) -> Shares {
    let candidate = |(i, &subscription)| Candidate {
        subscription,
        previous: previous.get(i).map_or(&[], |p: &Vec<_>| p),
    };
    assign(assignor, subscriptions, &wants.iter().enumerate().map(candidate).collect::<Vec<_>>())
}

fn subscribes(subscription: &Resolved, partition: &PartitionId) -> bool {
    subscription.iter().any(|(topic, _)| *topic == partition.topic)
}

#[test]
fn every_partition_goes_to_one_subscriber_and_uniform_leaves_no_better_move() {
    for seed in 0..200 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let topics: Vec<_> = (0..rng.usize(1..7)).map(|number| topic(number, rng.i32(1..30))).collect();
        let subscriptions: Vec<Resolved> =
            (0..rng.usize(1..5)).map(|_| topics.iter().copied().filter(|_| rng.bool()).collect()).collect();
        let mut shares = Shares::new();
        for _ in 0..4 {
            let wants: Vec<_> = (0..rng.usize(1..12)).map(|_| rng.usize(..subscriptions.len())).collect();
            let assignor = if rng.u8(..4) == 0 { Assignor::Range } else { Assignor::Uniform };
            shares = run(assignor, &subscriptions, &wants, &shares);

            let all = topics
                .iter()
                .flat_map(|&(topic, count)| (0..count).map(move |index| PartitionId { topic, index }));
            let wanted: Vec<_> =
                all.filter(|p| wants.iter().any(|w| subscribes(&subscriptions[*w], p))).collect();
            let mut given = shares.concat();
            given.sort();
            assert_eq!(given, wanted, "seed {seed}");
            for (share, want) in shares.iter().zip(&wants) {
                assert!(share.iter().all(|p| subscribes(&subscriptions[*want], p)), "seed {seed}");
                let idler = shares.iter().zip(&wants).filter(|(other, _)| other.len() + 2 <= share.len());
                let could_take =
                    idler.flat_map(|(_, w)| share.iter().filter(|p| subscribes(&subscriptions[*w], p)));
                assert!(assignor == Assignor::Range || could_take.count() == 0, "seed {seed}");
            }
            assert_eq!(run(assignor, &subscriptions, &wants, &shares), shares, "seed {seed}");
        }
    }
}

#[test]
fn uniform_moves_only_what_a_new_member_needs_and_nothing_of_those_who_stay() {
    let subscriptions = [Resolved::from([topic(1, 700), topic(2, 300)])];
    let mut shares = Shares::new();
    for members in 1..=20 {
        let next = run(Assignor::Uniform, &subscriptions, &vec![0; members], &shares);
        assert_eq!(next[members - 1].len(), 1000 / members);
        assert!(shares.iter().zip(&next).all(|(old, new)| new.iter().all(|p| old.binary_search(p).is_ok())));
        shares = next;
    }
    let next = run(Assignor::Uniform, &subscriptions, &[0; 19], &shares);
    assert!(shares.iter().zip(&next).all(|(old, new)| old.iter().all(|p| new.binary_search(p).is_ok())));
}

#[test]
fn uniform_gives_a_new_member_some_of_each_topic() {
    let subscriptions = [Resolved::from([topic(1, 4), topic(2, 4)])];
    let alone = run(Assignor::Uniform, &subscriptions, &[0], &Shares::new());
    let shares = run(Assignor::Uniform, &subscriptions, &[0, 0], &alone);
    assert_eq!(shares[1].iter().map(|p| p.index).collect::<Vec<_>>(), [2, 3, 2, 3]);
}

#[test]
fn range_splits_equal_topics_alike() {
    let subscriptions = [Resolved::from([topic(1, 5), topic(2, 5)])];
    let shares = run(Assignor::Range, &subscriptions, &[0; 3], &Shares::new());
    let indexes: Vec<Vec<_>> = shares.iter().map(|share| share.iter().map(|p| p.index).collect()).collect();
    assert_eq!(indexes, [vec![0, 1, 0, 1], vec![2, 3, 2, 3], vec![4, 4]]);
}
