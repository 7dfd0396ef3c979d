//! What a partition must remember of producers and markers, in orders of events that chance rarely finds.

use futures_util::future::join;

use crate::partition::simulation::clients::LARGE;
use crate::partition::simulation::story::Story;
use crate::partition::simulation::world::millis;
use crate::partition::{Acks, Marked, MarkerOrder};
use crate::storage::sim_disk::SimDisk;
use crate::types::{DirectoryId, ErrorCode, LeaderEpoch, Offset, Producer, ProducerId, TxnProtocol, Verdict};
use crate::wire::Marker;

impl Story {
    /// Orders a marker of the old protocol at the leader.
    fn order(&self, coordinator_epoch: i32, serial: u64) -> Marked<SimDisk> {
        let (producer, coordinator_epoch) = (Producer::new(1, 0), LeaderEpoch(coordinator_epoch));
        let marker = Marker { producer, verdict: Verdict::Commit, coordinator_epoch };
        let order = MarkerOrder { marker, protocol: TxnProtocol::Old, serial: Some(serial) };
        let leader = self.replica(self.leader());
        leader.mark(order, leader.term().unwrap(), true, self.world.executor.wall()).unwrap()
    }

    /// Says whether a marker was written.
    fn mark(&self, coordinator_epoch: i32, serial: u64) -> bool {
        let Marked { is_new, answer, receipt } = self.order(coordinator_epoch, serial);
        self.world.finish(async move { receipt.redeem().await.and(answer) }).unwrap();
        is_new
    }

    /// Returns once a move of node 1's replica has ended.
    fn move_to(&self, directory: DirectoryId) {
        let (replicas, id) = (self.world.node(1).running().unwrap(), self.id);
        self.world.finish(async move {
            join(replicas.until_a_move_ends(), async { replicas.move_to(id, directory).unwrap() }).await;
        });
    }
}

#[test]
fn a_leader_that_returns_takes_the_low_serial_numbers_of_a_new_coordinator() {
    let story = Story::new(1, &[1, 2], &[]);
    assert!(story.mark(3, 1000) && !story.mark(3, 1000));
    story.fence(1);
    assert_eq!(story.leader(), 2);
    assert!(story.mark(4, 1));
    story.world.is_watchful.set(true);
    story.world.expect("node 1 to lead again", || story.replica(1).is_established());
    assert!(story.mark(4, 2));
}

#[test]
fn a_deposed_coordinator_hears_of_its_successors_marker_only_once_that_is_committed() {
    let story = Story::new(1, &[1, 2], &[]);
    story.world.split(1, 2);
    assert!(story.order(4, 1).is_new);
    let Marked { answer, receipt, .. } = story.order(3, 1);
    assert_eq!(answer, Err(ErrorCode::TransactionCoordinatorFenced));
    story.world.run_for(millis(200));
    assert!(!receipt.is_redeemed());
    story.world.heal();
    story.world.expect("the marker to commit", || receipt.is_redeemed());
}

#[test]
fn a_replica_keeps_serial_numbers_and_trimmed_producers_in_its_new_directory() {
    let story = Story::new(1, &[1], &[]);
    let retried = story.world.message(Acks::All, LARGE, Some((ProducerId(5), 0)), true);
    assert_eq!(story.offer(1, &retried), Some(Ok(Offset(0))));
    let before = story.replica(1);
    before.delete_before(Offset(1)).unwrap();
    story.checkpoint(1);
    assert!(story.mark(3, 7));

    story.move_to(story.spare_directory(1).0);
    assert!(!std::rc::Rc::ptr_eq(&before.store, &story.replica(1).store));
    assert!(!story.mark(3, 7));
    assert_eq!(story.offer(1, &retried), Some(Ok(Offset(0))));
}

#[test]
fn a_move_that_fails_is_announced_though_the_metadata_stays() {
    let story = Story::new(1, &[1], &[]);
    assert_eq!(story.write(1, Acks::All), Some(Ok(Offset(0))));
    let ((directory, disk), before) = (story.spare_directory(1), story.world.state(story.id));
    disk.set_free_bytes(1);
    story.world.run_for(millis(1100));
    story.move_to(directory);
    assert_eq!(story.world.state(story.id), before);
    assert_eq!(story.write(1, Acks::All), Some(Ok(Offset(1))));
}
