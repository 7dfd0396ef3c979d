use kafka_protocol::messages::OffsetCommitRequest;

use super::requests::*;
use super::rig::{OK, Rig, error, fits};
use crate::coordination::Replay;
use crate::group::{Loader, into_txn_offset_commit};
use crate::types::ErrorCode::{self, *};
use crate::types::Verdict::{self, Abort, Commit};
use crate::types::{LeaderEpoch, Producer};
use crate::wire::{Batch, Marker, Scratch};

impl Rig {
    fn hold(&mut self, producer: i64, request: OffsetCommitRequest) -> Option<ErrorCode> {
        let response = self.call(|it, cx| it.txn_offset_commit(cx, 9, Producer::new(producer, 0), &request));
        error(fits(5, into_txn_offset_commit(response, 5)).topics[0].partitions[0].error_code)
    }

    fn mark(&mut self, producer: i64, verdict: Verdict) {
        let producer = Producer::new(producer, 0);
        self.batches
            .push(Marker { producer, verdict, coordinator_epoch: LeaderEpoch(0) }.batch(self.now.wall));
        self.call(|it, cx| it.handle_marker(cx, producer.id, verdict));
    }

    fn stable_offset(&mut self) -> Result<i64, ErrorCode> {
        let response = self.call(|it, cx| it.offset_fetch(cx, 9, &fetch("t", &[0]), true));
        let partition = &response.topics[0].partitions[0];
        error(partition.error_code).map_or(Ok(partition.committed_offset), Err)
    }

    fn restart_from_batches(&mut self) {
        let mut loader = Loader::default();
        for batch in &self.batches {
            loader.replay_batch(Batch::parse(batch).unwrap(), &mut Scratch::new()).unwrap();
        }
        self.restart_from(loader);
    }
}

fn at(offset: i64) -> OffsetCommitRequest {
    commit("t", &[(0, offset)])
}

#[test]
fn an_offset_is_pending_until_its_marker_even_across_a_restart() {
    for (verdict, outcome) in [(Commit, 20), (Abort, 10)] {
        let mut rig = Rig::new();
        rig.commit(9, at(10));
        assert_eq!(rig.hold(1, at(20)), OK);
        rig.restart_from_batches();
        assert_eq!((rig.offset("t", 0), rig.stable_offset()), (10, Err(UnstableOffsetCommit)));
        rig.mark(1, verdict);
        rig.restart_from_batches();
        assert_eq!(rig.stable_offset(), Ok(outcome));
    }
}

#[test]
fn the_commit_that_is_later_in_the_log_wins() {
    let mut rig = Rig::new();
    rig.hold(1, at(1));
    rig.hold(2, at(2));
    rig.mark(2, Commit);
    assert_eq!(rig.stable_offset(), Err(UnstableOffsetCommit));
    rig.mark(1, Commit);
    assert_eq!(rig.stable_offset(), Ok(2));
    rig.hold(1, at(3));
    rig.commit(9, at(4));
    rig.mark(1, Commit);
    assert_eq!(rig.stable_offset(), Ok(4));
    rig.restart_from_batches();
}

#[test]
fn a_pending_offset_does_not_expire_and_an_aborted_one_leaves_nothing() {
    let mut rig = Rig::new();
    rig.hold(1, at(1));
    rig.pass(30 * 24 * 3_600_000);
    assert_eq!(rig.stable_offset(), Err(UnstableOffsetCommit));
    rig.mark(1, Abort);
    rig.pass(600_000);
    assert_eq!(rig.state(), "none");
    rig.restart_from_batches();
}

#[test]
fn a_pending_offset_goes_with_its_group_or_its_topic() {
    let deletions: [fn(&mut Rig); 2] = [
        |rig| assert_eq!(rig.call(|it, cx| it.delete_group(cx, &group())).error_code, 0),
        |rig| {
            rig.topics.make("t", 4);
            rig.hold(2, commit("t", &[(1, 5)]));
        },
    ];
    for delete in deletions {
        let mut rig = Rig::new();
        rig.hold(1, at(1));
        delete(&mut rig);
        rig.mark(1, Commit);
        rig.restart_from_batches();
        assert_eq!(rig.stable_offset(), Ok(-1));
    }
}

#[test]
fn a_member_that_names_itself_must_be_current() {
    let mut rig = Rig::new();
    let by = |member: &str, epoch| commit_as(member, epoch, "t", &[(0, 1)]);
    assert_eq!(rig.hold(1, by("m", 1)), Some(IllegalGeneration));
    let epoch = rig.beat(first_beat("m")).member_epoch;
    assert_eq!(rig.hold(1, by("m", epoch + 1)), Some(IllegalGeneration));
    assert_eq!(rig.hold(1, by("other", epoch)), Some(UnknownMemberId));
    assert_eq!(rig.stable_offset(), Ok(-1));
    assert_eq!([rig.hold(1, by("m", epoch)), rig.hold(1, at(2))], [OK; 2]);
}
