//! Who leads after crashes, stops and lost disks. `Controller::shows` explains the notation.

use super::*;

const CACHING: &[(&str, &str)] = &[("write.caching", "true")];

#[test]
fn one_record_fences_a_broker_and_spreads_its_leaderships() {
    let mut c = cluster(3, &[]);
    let assignments = (0..1000).map(|index| (index, nodes(&[1, 2, 3]))).collect();
    create(&mut c, NewTopic { assignments, ..NewTopic::named("t") }).unwrap();
    let records = c.records.len();
    c.dies(1);
    c.dies(1);
    assert_eq!((c.records.len() - records, c.leaders()), (1, vec![0, 500, 500]));
}

#[test]
fn a_leader_that_restarts_never_goes_on_in_its_old_epoch() {
    let mut alone = story(1, &[1], CACHING);
    alone.start(1);
    alone.shows("*1");
    assert_eq!(alone.now().leader_epoch, LeaderEpoch(1));

    let mut c = story(3, &[1, 2, 3], &[]);
    c.start(1);
    c.shows("-1 *2 3");
    c.start(3);
    c.shows("-1 *2 (3?)");
    assert_eq!(c.now().leader_epoch, LeaderEpoch(1), "a change of the in-sync set keeps the epoch");
}

#[test]
fn word_from_an_earlier_run_epoch_or_version_changes_nothing() {
    let mut c = story(3, &[1, 2, 3], &[]);
    let (first_run, stale) = (c.epoch(1), c.proposal(c.id(), &[1]));
    c.in_sync(&[1, 2]);
    let before = c.now();
    c.tell(1, stale);
    c.tell(2, c.proposal(c.id(), &[2]));
    assert_eq!(c.now(), before);
    c.start(1);
    let before = c.image.clone();
    c.fence(NodeId(1), first_run);
    c.hear(NodeId(1), first_run, vec![ReplicaNews::Lost { partition: c.id() }]);
    assert!(c.image == before);
}

#[test]
fn a_replica_that_changed_since_it_caught_up_does_not_join_and_the_leader_learns_so() {
    let mishaps: [fn(&mut Controller); 4] = [
        |c| c.start(3),
        |c| c.dies(3),
        |c| c.begin_stop(NodeId(3), c.epoch(3)),
        |c| c.tell(3, ReplicaNews::Lost { partition: c.id() }),
    ];
    for mishap in mishaps {
        let mut c = story(3, &[1, 2, 3], &[]);
        c.in_sync(&[1, 2]);
        let (proposal, version) = (c.proposal(c.id(), &[1, 2, 3]), c.now().version);
        mishap(&mut c);
        c.tell(1, proposal);
        c.shows("*1 2 -3");
        assert!(c.now().version > version);
    }
}

#[test]
fn only_replicas_that_leave_below_the_minimum_stay_eligible() {
    let mut c = story(3, &[1, 2, 3], &[]);
    c.in_sync(&[1, 2]);
    c.in_sync(&[1]);
    c.shows("*1 (2) -3");
    c.dies(2);
    c.dies(1);
    c.shows("(1) (2) -3");
    assert!(c.now().why_offline().unwrap().contains("waits for nodes"));
    c.unfence(NodeId(2), c.epoch(2));
    c.shows("(1) *2 -3");
    c.in_sync(&[2, 3]);
    c.shows("-1 *2 3");
}

#[test]
fn a_lower_minimum_ends_eligibility_in_the_same_entry() {
    for resource in [ConfigResource::Topic("t".into()), ConfigResource::Cluster] {
        let mut c = story(3, &[1, 2, 3], &[]);
        c.in_sync(&[1]);
        c.shows("*1 (2) (3)");
        assert_eq!(c.set(resource, "min.insync.replicas", "1"), None);
        c.shows("*1 -2 -3");
    }
}

#[test]
fn the_minimum_is_the_controllers_for_all_and_at_most_the_replication_factor() {
    let minimum = |c: &Controller| c.image.min_in_sync(&c.topic_named("t").unwrap(), &c.now());
    let mut c = story(3, &[1, 2, 3], &[("min.insync.replicas", "5")]);
    assert_eq!(minimum(&c), 3);
    assert_eq!(
        c.set(ConfigResource::Broker(NodeId(2)), "min.insync.replicas", "1"),
        Some(ErrorCode::InvalidConfig)
    );
    let mut next = Controller::new(c.image, &Settings::default());
    next.tend();
    next.tend();
    assert_eq!((minimum(&next), next.records.len()), (2, 1));
}

#[test]
fn after_power_loss_everywhere_a_synced_topic_elects_the_first_eligible_replica_back() {
    let mut c = story(3, &[1, 2, 3], &[]);
    c.start(1);
    c.start(2);
    c.shows("-1 (2?) *3");
    c.dies(3);
    c.shows("-1 *2 (3)");
}

#[test]
fn after_power_loss_everywhere_a_caching_topic_waits_for_all_and_takes_the_longest_log() {
    let mut c = story(3, &[1, 2, 3], CACHING);
    c.start(1);
    c.start(2);
    c.dies(3);
    c.ends(2, 4, 900);
    c.shows("-1 (2?) (3)");
    c.start(3);
    c.shows("-1 (2?) (3?)");
    c.start(2);
    c.ends(3, 5, 100);
    c.shows("-1 (2?) (3?)");
    c.ends(2, 4, 800);
    c.shows("-1 (2?) *3");
    assert_eq!(c.now().standing_of(NodeId(2)), Some(Standing::Restarted(None)), "its log is about to change");
}

#[test]
fn a_clean_stop_keeps_a_replicas_rank_but_only_for_that_very_run() {
    let mut c = story(3, &[1, 2, 3], CACHING);
    c.dies(1);
    let earlier_run = Some(c.epoch(2));
    c.start_cleanly(2);
    c.shows("-1 (2) *3");
    c.start(3);
    c.shows("-1 *2 (3?)");
    c.register_broker(NodeId(2), Registration { clean_stop_of: earlier_run, ..registration(2) }).unwrap();
    c.shows("-1 (2?) (3?)");
}

#[test]
fn a_node_with_an_empty_disk_is_not_elected() {
    let mut c = story(3, &[1, 2, 3], &[]);
    [1, 2, 3].into_iter().for_each(|node| c.dies(node));
    c.start_with(2, &[9]);
    c.shows("-1 -2 (3)");
    assert_eq!(c.now().directory_of(NodeId(2)), Some(directory(2, 9)));
    c.start(3);
    c.shows("-1 -2 *3");
}

#[test]
fn a_last_copy_whose_disk_is_missing_keeps_its_partition_offline_until_the_disk_is_back() {
    let mut c = story(1, &[1], &[]);
    c.start_with(1, &[0, 1]);
    let version = c.now().version;
    c.tell(1, ReplicaNews::Moved { partition: c.id(), version, directory: directory(1, 1) });
    c.start_with(1, &[0]);
    c.shows("(1!)");
    assert!(c.now().why_offline().unwrap().contains("damaged or missing"));
    c.start_with(1, &[0, 1]);
    c.shows("*1");

    c.start_with(1, &[0]);
    assert_eq!(c.hold(Election::Unclean), None);
    assert_eq!((c.now().leader, c.now().directories[0]), (NodeId(1), directory(1, 0)));
}

#[test]
fn a_damaged_copy_steps_aside_unless_it_is_the_last() {
    let mut c = story(3, &[1, 2, 3], &[]);
    let lost = ReplicaNews::Lost { partition: c.id() };
    c.tell(1, lost.clone());
    c.tell(2, lost.clone());
    c.shows("-1 -2 *3");
    c.tell(3, lost);
    c.dies(3);
    c.unfence(NodeId(3), c.epoch(3));
    c.shows("-1 -2 (3!)");
    c.start_cleanly(3);
    c.shows("-1 -2 *3");
}

#[test]
fn a_failed_directory_costs_only_its_own_replicas_and_gets_no_new_ones() {
    let mut c = cluster(2, &[]);
    c.start_with(1, &[0, 1]);
    create(&mut c, sized("t", 8, 2)).unwrap();
    c.tell(1, ReplicaNews::DirectoryFailed { directory: directory(1, 1) });
    assert_eq!(c.count(|partition, node| partition.isr.contains(&node)), [4, 8]);
    assert_eq!(c.count(|partition, node| c.image.offline_replicas(partition).any(|it| it == node)), [4, 0]);
    create(&mut c, sized("u", 8, 2)).unwrap();
    assert_eq!(c.image.replicas_in(NodeId(1), directory(1, 0)), 12);
}

#[test]
fn an_unclean_election_happens_only_where_someone_asks() {
    let asks: [fn(&mut Controller); 2] = [
        |c| c.set_on_topic("unclean.leader.election.enable", "true"),
        |c| assert_eq!(c.hold(Election::Unclean), None),
    ];
    for ask in asks {
        let mut c = story(3, &[1, 2, 3], &[]);
        assert_eq!(c.hold(Election::Unclean), Some(ErrorCode::ElectionNotNeeded));
        [1, 2, 3].into_iter().for_each(|node| c.dies(node));
        assert_eq!(c.hold(Election::Unclean), Some(ErrorCode::EligibleLeadersNotAvailable));
        c.start(1);
        c.tend();
        c.shows("-1 (2) (3)");
        ask(&mut c);
        c.shows("*1 -2 -3");
    }
}

#[test]
fn a_planned_stop_hands_over_and_leadership_returns_afterwards() {
    let mut c = story(3, &[1, 2, 3], &[]);
    c.begin_stop(NodeId(1), c.epoch(1));
    c.shows("-1 *2 3");
    c.start_cleanly(1);
    assert!(!needs_tending(&c.image));
    assert_eq!(c.hold(Election::Preferred), Some(ErrorCode::PreferredLeaderNotAvailable));
    c.in_sync(&[1, 2, 3]);
    assert!(needs_tending(&c.image));
    c.tend();
    c.shows("*1 2 3");
    assert_eq!((needs_tending(&c.image), c.now().leader_epoch), (false, LeaderEpoch(2)));
}

#[test]
fn a_stopping_leader_stays_until_another_replica_is_in_sync() {
    let mut c = story(2, &[1, 2], &[]);
    c.in_sync(&[1]);
    c.begin_stop(NodeId(1), c.epoch(1));
    c.shows("*1 -2");
    c.in_sync(&[1, 2]);
    c.shows("-1 *2");
}

#[test]
fn leadership_can_be_left_where_it_is() {
    let mut c = story(2, &[1, 2], &[("auto.leader.rebalance.enable", "false")]);
    c.start(1);
    c.in_sync(&[1, 2]);
    c.tend();
    c.shows("1 *2");
    assert!(!needs_tending(&c.image));
    assert_eq!([(); 2].map(|()| c.hold(Election::Preferred)), [None, Some(ErrorCode::ElectionNotNeeded)]);
}
