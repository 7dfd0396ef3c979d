//! The rules whose effect a whole cluster shows only by chance.

use std::time::{Duration, Instant};

use super::*;
use crate::metadata::Partition;
use crate::types::{BrokerEpoch, DirectoryId, NodeId};

const FOLLOWER: NodeId = NodeId(2);
const LINK: Link = Link { stream: 0, may_join: Some(BrokerEpoch(7)) };
const TICK: Duration = Duration::from_millis(500);

/// A log of one epoch.
struct Log {
    watermark: i64,
    sync_through: i64,
    end: i64,
}

impl LogFacts for Log {
    fn marks(&self) -> Marks {
        Marks { start: Offset(0), watermark: Offset(self.watermark), sync_through: Offset(self.sync_through) }
    }

    fn end(&self) -> Offset {
        Offset(self.end)
    }

    fn end_of_epoch(&self, epoch: LeaderEpoch) -> LogEnd {
        LogEnd { epoch, offset: self.end() }
    }
}

/// Node 1 has taken over `log`, and has found that its follower's empty log matches.
fn leader(isr: &[i32], log: &Log, now: Instant) -> Leader {
    let state = Partition::new([NodeId(1), FOLLOWER].into(), [DirectoryId::default(); 2].into());
    let state = Partition { isr: isr.iter().copied().map(NodeId).collect(), ..state };
    let mut leader = Leader::new(&state, 1, log.end(), now);
    assert_eq!(leader.poll_push(FOLLOWER, 0, log), Some(Next::Push(Push::Probe)));
    leader.handle_report(
        FOLLOWER,
        0,
        Report::Ends(LogEnd { epoch: LeaderEpoch::NONE, offset: Offset(0) }),
        log,
    );
    leader
}

fn hear(leader: &mut Leader, log: &Log, written: i64, synced: i64) {
    let holding = Holding { start: Offset(0), written: Offset(written), synced: Offset(synced) };
    leader.handle_report(FOLLOWER, 0, Report::Holds(holding), log);
}

#[test]
fn a_follower_counts_only_as_far_as_it_has_synced_what_was_asked() {
    let log = Log { watermark: 0, sync_through: 80, end: 100 };
    let mut leader = leader(&[1, 2], &log, Instant::now());
    hear(&mut leader, &log, 100, 50);
    assert_eq!(leader.ceiling(Offset(80)), Offset(50));
    hear(&mut leader, &log, 100, 80);
    assert_eq!(leader.ceiling(Offset(80)), Offset(100));
}

#[test]
fn joining_needs_the_start_of_the_epoch_as_well_as_the_watermark() {
    let (log, now) = (Log { watermark: 90, sync_through: 0, end: 100 }, Instant::now());
    let mut leader = leader(&[1], &log, now);
    hear(&mut leader, &log, 90, 90);
    assert!(!leader.admit(FOLLOWER, LINK, &log, now));
    hear(&mut leader, &log, 100, 90);
    assert!(leader.admit(FOLLOWER, LINK, &log, now));
}

#[test]
fn the_watermark_waits_one_tick_for_a_follower_that_keeps_up() {
    let now = Instant::now();
    let mut leader = leader(&[1], &Log { watermark: 100, sync_through: 0, end: 100 }, now);
    let log = Log { watermark: 200, sync_through: 0, end: 200 };
    hear(&mut leader, &log, 190, 0);
    assert_eq!(leader.ceiling(Offset(0)), Offset::MAX);
    leader.handle_tick(&log, 60 * TICK, now + TICK, |_| Some(LINK));
    assert_eq!(leader.ceiling(Offset(0)), Offset(190));
    leader.handle_tick(&log, 60 * TICK, now + 2 * TICK, |_| Some(LINK));
    assert_eq!(leader.ceiling(Offset(0)), Offset::MAX);
}

#[test]
fn a_follower_leaves_after_its_lag_time_and_sooner_if_it_cannot_be_reached() {
    for (link, ticks) in [(Some(LINK), 21), (None, 5)] {
        let (log, now) = (Log { watermark: 0, sync_through: 0, end: 100 }, Instant::now());
        let mut leader = leader(&[1, 2], &log, now);
        let is_dropped = |tick: &u32| {
            leader.handle_tick(&log, 20 * TICK, now + *tick * TICK, |_| link);
            leader.proposal().is_some_and(|proposal| proposal.isr == [NodeId(1)])
        };
        assert_eq!((1..100).find(is_dropped), Some(ticks));
        assert_eq!(leader.ceiling(Offset(0)), Offset::NONE, "it counts until the controller agrees");
    }
}
