//! One story for each sequence of events that a rule of replication exists to survive.

use std::time::Duration;

use super::clients::{LARGE, SMALL};
use super::story::Story;
use super::world::{CONTROLLER, millis};
use crate::controller::{Alteration, ConfigResource, Edit, Operation};
use crate::metadata::Standing;
use crate::partition::{Acks, OffsetQuery, Received};
use crate::replication::{Marks, Push};
use crate::storage::sim_disk::SimDisk;
use crate::types::{ErrorCode, LeaderEpoch, NodeId, Offset, PartitionId, ProducerId};
use crate::wire::fetch::Isolation;
use crate::wire::stamp;

const CACHING: &[(&str, &str)] = &[("write.caching", "true")];

/// Tells a story with several disks, since each loses something else. It must end with every promise kept.
fn tell(replicas: &[i32], configs: &[(&str, &str)], story: impl Fn(&Story)) {
    for seed in 0..12 {
        let stage = Story::new(seed, replicas, configs);
        story(&stage);
        stage.world.recover_and_check();
    }
}

#[test]
fn a_leader_that_returns_without_what_it_pushed_does_not_write_other_records_in_the_same_epoch() {
    tell(&[1, 2], &[], |story| {
        let world = &story.world;
        assert_eq!(story.write(1, Acks::Leader), Some(Ok(Offset(0))));
        world.expect("the push", || story.replica(2).log.end() == Offset(1));
        world.node(2).kill(world);
        story.fence(2);
        world.node(1).cut_power(world);
        story.start(1);
        assert!(story.replica(1).term() > Some(LeaderEpoch(0)));
        assert!(matches!(story.write(1, Acks::All), Some(Ok(_))));
    });
}

#[test]
fn a_follower_that_catches_up_syncs_what_was_synced_before_it_counts() {
    tell(&[1, 2], &[], |story| {
        let world = &story.world;
        world.node(2).kill(world);
        story.fence(2);
        for size in [SMALL, LARGE, SMALL] {
            assert!(matches!(story.offer(1, &world.message(Acks::All, size, None, false)), Some(Ok(_))));
        }
        world.node(2).start(world);
        world.expect("node 2 to join", || story.isr() == [1, 2]);
        story.cut_all_power();
        story.fence(1);
        story.start(2);
        assert_eq!((story.leader(), story.replica(2).log.end()), (2, Offset(3)));
    });
}

#[test]
fn a_duplicate_waits_for_the_sync_of_its_original_on_every_replica() {
    tell(&[1, 2, 3], &[], |story| {
        let (world, producer) = (&story.world, Some((ProducerId(5), 0)));
        assert_eq!(story.offer(1, &world.message(Acks::Leader, SMALL, producer, true)), Some(Ok(Offset(0))));
        world.expect("the batch to commit", || story.replica(1).high_watermark() == Offset(1));
        assert_eq!(story.offer(1, &world.message(Acks::All, SMALL, producer, true)), Some(Ok(Offset(0))));
        assert!((1..=3).all(|node| story.replica(node).log.synced() == Offset(1)));
    });
}

#[test]
fn a_new_leader_has_all_that_it_took_over_synced() {
    tell(&[1, 2, 3], &[], |story| {
        let world = &story.world;
        world.split(1, 3);
        assert_eq!(story.write(1, Acks::Leader), Some(Ok(Offset(0))));
        world.expect("the push", || story.replica(2).log.end() == Offset(1));
        world.node(1).kill(world);
        story.fence(1);
        world.expect("the batch to commit", || story.replica(2).high_watermark() == Offset(1));
        assert!((2..=3).all(|node| story.replica(node).log.synced() == Offset(1)));
    });
}

#[test]
fn a_node_that_returns_with_an_empty_disk_is_not_elected() {
    tell(&[1, 2, 3], &[], |story| {
        let world = &story.world;
        assert_eq!(story.write(1, Acks::All), Some(Ok(Offset(0))));
        story.cut_all_power();
        [3, 2, 1].into_iter().for_each(|node| story.fence(node));
        (0..2).for_each(|nth| world.node(1).wipe(world, nth));
        story.start(1);
        assert!(!world.state(story.id).has_leader());
    });
}

#[test]
fn a_synced_topic_comes_back_with_any_eligible_replica_after_power_loss_everywhere() {
    tell(&[1, 2, 3], &[], |story| {
        assert_eq!(story.write(1, Acks::All), Some(Ok(Offset(0))));
        story.cut_all_power();
        [1, 2, 3].into_iter().for_each(|node| story.fence(node));
        story.start(2);
        assert_eq!((story.leader(), story.replica(2).log.end()), (2, Offset(1)));
    });
}

#[test]
fn a_caching_topic_waits_for_all_eligible_replicas_and_takes_the_longest_log() {
    tell(&[1, 2, 3], CACHING, |story| {
        let world = &story.world;
        (0..5).for_each(|offset| assert_eq!(story.write(1, Acks::All), Some(Ok(Offset(offset)))));
        world.node(3).kill(world);
        (1..=2).for_each(|node| world.node(node).cut_power(world));
        [1, 2, 3].into_iter().for_each(|node| story.fence(node));
        story.start(2);
        assert!(matches!(world.state(story.id).standing_of(NodeId(2)), Some(Standing::Restarted(Some(_)))));
        story.start(3);
        world.expect("a leader", || world.state(story.id).has_leader());
        assert_eq!(story.replica(story.leader()).log.end(), Offset(5));
    });
}

#[test]
fn a_new_leader_shows_no_watermark_below_the_last_one_and_admits_nobody_there() {
    tell(&[1, 2, 3], &[("min.insync.replicas", "2")], |story| {
        let world = &story.world;
        world.node(3).kill(world);
        story.fence(3);
        assert_eq!(story.write(1, Acks::All), Some(Ok(Offset(0))));
        world.node(1).kill(world);
        story.fence(1);
        let leader = story.replica(2);
        assert_eq!((leader.high_watermark(), leader.log.end()), (Offset(0), Offset(1)));
        let listed = world.finish(async move {
            leader.list_offset(OffsetQuery::Latest, Isolation::ReadUncommitted, LeaderEpoch::NONE).await
        });
        assert_eq!(listed.err(), Some(ErrorCode::OffsetNotAvailable));
        world.node(3).start(world);
        let has_asked = || story.replica(2).with_leader(|leader| leader.proposal().is_some()) == Some(true);
        world.expect("node 3 to be proposed", has_asked);
        assert_eq!(story.replica(3).log.synced(), Offset(1));
    });
}

#[test]
fn losing_the_leadership_fails_a_waiting_produce_with_a_timeout() {
    tell(&[1, 2, 3], &[], |story| {
        let world = &story.world;
        world.split(1, 2);
        let mut answer = world.send(1, story.id, &world.message(Acks::All, SMALL, None, false));
        world.run_for(millis(100));
        story.fence(1);
        assert_eq!(answer.try_recv(), Ok(Err(ErrorCode::RequestTimedOut)));
    });
}

#[test]
fn an_old_leader_gives_up_what_no_one_else_got_and_a_retry_of_it_is_stored_once() {
    tell(&[1, 2, 3], &[], |story| {
        let world = &story.world;
        let message = |sequence| world.message(Acks::All, LARGE, Some((ProducerId(5), sequence)), false);
        assert_eq!(story.offer(1, &message(0)), Some(Ok(Offset(0))));
        world.isolate(1);
        let retried = message(1);
        assert_eq!(story.offer(1, &retried), None);
        world.node(1).kill(world);
        story.fence(1);
        assert_eq!(story.write(2, Acks::All), Some(Ok(Offset(1))));
        world.recover_and_check();
        world.expect("node 1 to lead again", || story.replica(1).is_established());
        assert_eq!(story.offer(1, &retried), Some(Ok(Offset(2))));
    });
}

#[test]
fn a_leader_that_copied_a_compacted_log_still_finds_where_an_old_leader_parts_from_it() {
    let compacted = [("cleanup.policy", "compact"), ("min.insync.replicas", "1")];
    tell(&[1, 2, 3], &compacted, |story| {
        let world = &story.world;
        assert_eq!(story.write(1, Acks::All), Some(Ok(Offset(0))));
        world.isolate(1);
        assert_eq!(story.write(1, Acks::All), None);
        for node in [3, 1] {
            world.node(node).kill(world);
            story.fence(node);
        }
        for _ in 0..14 {
            assert!(matches!(story.offer(2, &world.message(Acks::All, LARGE, None, true)), Some(Ok(_))));
        }
        world.expect("compaction", || story.replica(2).log.size() < 8 * LARGE as u64);
        world.heal();
        world.node(3).start(world);
        world.expect("node 3 to join", || story.isr().contains(&3));
        world.node(2).kill(world);
        story.fence(2);
        world.node(1).start(world);
        world.expect("node 1 to join", || story.isr().contains(&1));
    });
}

#[test]
fn a_node_that_is_cut_off_stops_acknowledging() {
    tell(&[1, 2, 3], &[], |story| {
        story.world.isolate(1);
        assert_eq!(story.write(1, Acks::All), None);
        story.world.run_for(Duration::from_secs(4));
        assert_eq!(story.replica(1).high_watermark(), Offset(0), "those that it asks to drop still count");
        story.world.run_for(Duration::from_secs(2));
        assert_eq!(story.write(1, Acks::Leader), Some(Err(ErrorCode::NotLeaderOrFollower)));
    });
}

#[test]
fn a_joining_replica_counts_before_the_controller_confirms_it() {
    tell(&[1, 2], &[], |story| {
        let world = &story.world;
        world.node(2).kill(world);
        story.fence(2);
        world.split_one_way(1, CONTROLLER);
        story.start(2);
        world.split(1, 2);
        assert_eq!((story.isr(), story.write(1, Acks::All)), (vec![1], None));
    });
}

#[test]
fn the_watermark_stands_still_while_too_few_are_in_sync() {
    tell(&[1, 2, 3], &[], |story| {
        for node in [2, 3] {
            story.world.node(node).kill(&story.world);
            story.fence(node);
        }
        assert_eq!(story.write(1, Acks::All), Some(Err(ErrorCode::NotEnoughReplicas)));
        assert_eq!(story.write(1, Acks::Leader), Some(Ok(Offset(0))));
        story.world.run_for(millis(600));
        assert_eq!(story.replica(1).high_watermark(), Offset(0));
    });
}

#[test]
fn a_damaged_copy_is_set_aside_and_made_anew() {
    tell(&[1, 2, 3], &[], |story| {
        let world = &story.world;
        assert_eq!(story.write(1, Acks::All), Some(Ok(Offset(0))));
        story.checkpoint(1);
        world.node(1).kill(world);
        world.node(1).damage(world, story.id);
        story.start(1);
        world.expect("node 1 to rejoin", || story.isr().contains(&1));
        let names = |(_, disk): &(_, SimDisk)| disk.files_in("partitions".as_ref());
        let names: Vec<_> = world.node(1).disks.borrow().iter().flat_map(names).collect();
        assert!(names.iter().any(|name| name.to_string_lossy().contains(".damaged-")));
    });
}

#[test]
fn a_follower_joins_under_a_load_that_never_pauses() {
    let story = Story::new(1, &[1], CACHING);
    let (world, id) = (story.world.clone(), story.id);
    story.world.executor.spawn(CONTROLLER, async move {
        loop {
            world.send(1, id, &world.message(Acks::Leader, 1, None, true));
            world.executor.sleep(Duration::from_micros(300)).await;
        }
    });
    story.world.run_for(millis(50));
    story.world.reassign(id, Some(vec![NodeId(1), NodeId(2)]));
    assert!(story.world.executor.run(Duration::from_secs(2), || story.isr() == [1, 2]));
}

#[test]
fn replicas_move_between_directories_under_load_and_hold_nobody_up() {
    tell(&[1, 2, 3], &[], |story| {
        let world = &story.world;
        for node in [2, 1] {
            let other = story.spare_directory(node).0;
            assert!(matches!(story.offer(1, &world.message(Acks::All, LARGE, None, false)), Some(Ok(_))));
            world.send(1, story.id, &world.message(Acks::All, LARGE, None, false));
            let delay = Duration::from_micros(world.rng.borrow_mut().u64(..2000));
            world.run_for(delay);
            world.node(node).running().unwrap().move_to(story.id, other).unwrap();
            let has_moved = || {
                world.state(story.id).directory_of(NodeId(node)) == Some(other) && world.is_settled(story.id)
            };
            assert!(world.executor.run(millis(1500), has_moved));
        }
    });
}

#[test]
fn a_failed_directory_takes_only_its_own_replicas_offline() {
    let story = Story::new(1, &[1, 2, 3], &[]);
    let (world, other) = (&story.world, story.world.create("other", &[&[1, 2, 3]], &[]));
    let second = world.node(1).disks.borrow()[1].0;
    let is_there = |id: &PartitionId| world.state(*id).directory_of(NodeId(1)) == Some(second);
    let (lost, kept): (Vec<_>, Vec<_>) = [story.id, other].into_iter().partition(is_there);
    world.node(1).running().unwrap().lose_directory(second);
    world.expect("a new leader", || world.state(lost[0]).leader != NodeId(1));
    assert_eq!(world.state(kept[0]).leader, NodeId(1));
}

#[test]
fn an_old_watermark_that_comes_late_does_not_undo_a_newer_one() {
    let story = Story::new(0, &[1, 2], &[]);
    let (world, epoch) = (&story.world, LeaderEpoch(0));
    let mut batch = world.message(Acks::All, SMALL, None, true).batch;
    stamp(&mut batch, Offset(0), epoch);
    let marks = Marks { start: Offset(0), watermark: Offset(1), sync_through: Offset(1) };
    let pushes = vec![
        (story.id, Received { epoch, push: Push::Append { follows: Offset(0), marks }, batches: batch }),
        (story.id, Received { epoch, push: Push::Watermark(Offset(0)), batches: Default::default() }),
    ];
    world.finish(world.node(2).running().unwrap().receive(NodeId(1), pushes, world.executor.wall()));
    assert_eq!(story.replica(2).high_watermark(), Offset(1));
}

#[test]
fn a_shorter_flush_interval_does_not_wait_for_the_timer_of_the_longer() {
    let story = Story::new(0, &[1], &[("flush.ms", "3600000")]);
    let now = std::time::Instant::now();
    let (soon, late) = (now + millis(5), now + Duration::from_secs(3600));
    let timer = || story.write(1, Acks::Leader).and_then(|_| story.replica(1).start_flush_timer(|| now));
    assert_eq!([timer(), timer()], [Some(late), None]);

    let edits = vec![Edit { name: "flush.ms".into(), operation: Operation::Set, value: Some("5".into()) }];
    let alteration = Alteration { resource: ConfigResource::Topic("story".into()), replace: false, edits };
    story.world.decide(|controller| controller.alter_configs(vec![alteration], false));
    story.world.run_for(millis(50));
    assert_eq!(timer(), Some(soon));

    // Or each change would leave one more chain of timers running.
    story.replica(1).handle_flush_timer(late);
    assert_eq!(timer(), None);
    story.replica(1).handle_flush_timer(soon);
    assert_eq!(timer(), Some(soon));
}

#[test]
fn a_copy_is_not_at_rest_while_a_replica_that_may_hold_more_can_be_elected() {
    let story = Story::new(0, &[1, 2], &[("min.insync.replicas", "2")]);
    assert!(story.replica(1).copy_progress().is_at_rest);
    story.world.node(1).kill(&story.world);
    story.fence(1);
    assert!(!story.replica(2).copy_progress().is_at_rest);
    story.start(1);
    story.world.expect("the copy to rest", || story.replica(2).copy_progress().is_at_rest);
}

#[test]
fn a_damaged_copy_does_not_take_the_place_of_an_eligible_one_that_returns_later() {
    tell(&[1, 2, 3], &[], |story| {
        let world = &story.world;
        assert_eq!(story.write(1, Acks::All), Some(Ok(Offset(0))));
        story.checkpoint(1);
        for node in [3, 1, 2] {
            world.node(node).kill(world);
            story.fence(node);
        }
        world.node(1).damage(world, story.id);
        // With two replicas the minimum is one.
        world.reassign(story.id, Some(vec![NodeId(1), NodeId(2)]));
        story.start(1);
        story.start(2);
        assert_eq!(story.leader(), 2);
    });
}
