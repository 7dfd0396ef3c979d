//! What a partition must remember of producers and markers, in orders of events that chance rarely finds.

use futures_util::future::join;

use crate::partition::simulation::clients::LARGE;
use crate::partition::simulation::story::Story;
use crate::partition::simulation::world::millis;
use crate::partition::{Acks, MarkerOrder};
use crate::types::{DirectoryId, LeaderEpoch, Offset, Producer, ProducerId, TxnProtocol, Verdict};
use crate::wire::Marker;

impl Story {
    /// Orders a marker of the old protocol at the leader, and says whether one was written.
    fn mark(&self, coordinator_epoch: i32, serial: u64) -> bool {
        let (producer, coordinator_epoch) = (Producer::new(1, 0), LeaderEpoch(coordinator_epoch));
        let marker = Marker { producer, verdict: Verdict::Commit, coordinator_epoch };
        let order = MarkerOrder { marker, protocol: TxnProtocol::Old, serial: Some(serial) };
        let leader = self.replica(self.leader());
        let marked = leader.mark(order, leader.term().unwrap(), true, self.world.executor.wall()).unwrap();
        self.world.finish(async move { marked.receipt.redeem().await.map(|()| marked.is_new) }).unwrap()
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
fn a_replica_keeps_serial_numbers_and_trimmed_producers_in_its_new_directory() {
    let story = Story::new(1, &[1], &[]);
    let retried = story.world.message(Acks::All, LARGE, Some((ProducerId(5), 0)), true);
    assert_eq!(story.offer(1, &retried), Some(Ok(Offset(0))));
    let before = story.replica(1);
    before.delete_before(Offset(1)).unwrap();
    let store = before.store.clone();
    story.world.finish(async move { store.checkpoint().await }).unwrap();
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
