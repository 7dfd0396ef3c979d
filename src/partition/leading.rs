//! The leader's side of replication: reads what followers are due, and takes in their reports.

use std::convert::Infallible;
use std::io::{self, ErrorKind};
use std::rc::Rc;
use std::time::Instant;

use futures_util::future::join3;
use serde::{Deserialize, Serialize};

use super::feed::{Lane, Partitions};
use super::{Feed, Partition, Replicas, Sent, View};
use crate::metadata::BrokerState;
use crate::replication::{Leader, Link, Next, Push, Report};
use crate::runtime::Pace;
use crate::storage::{Disk, ReadLimits, Records};
use crate::types::{BrokerEpoch, LeaderEpoch, NodeId, Offset, PartitionId};

/// How much of one partition goes out before the others have their turn.
const TURN: ReadLimits = ReadLimits { bytes: 512 << 10, at_least_one: true, memory: 512 << 10 };

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Reported {
    pub partition: PartitionId,
    pub epoch: LeaderEpoch,
    pub report: Report,
}

fn link<F>(view: &View, feed: &Feed<F>) -> Link {
    let broker = view.image.broker(feed.node);
    let is_live = broker.is_some_and(|broker| broker.state == BrokerState::Live && broker.epoch == feed.run);
    Link { stream: feed.stream, may_join: is_live.then_some(feed.run) }
}

impl<D: Disk> Partition<D> {
    fn lane(&self, leader: &Leader, node: NodeId) -> Lane {
        if leader.counts(node) {
            return Lane::Live;
        }
        let (config, index) = (self.config.borrow(), self.log.id.index);
        match config.leader_throttled.contains(index, self.node)
            || config.follower_throttled.contains(index, node)
        {
            true => Lane::Throttled,
            false => Lane::CatchingUp,
        }
    }

    /// Has each follower's feed look at this partition.
    pub(super) fn call_followers(&self) {
        self.with_leader(|leader| {
            for node in leader.followers() {
                self.feeds.with(node, |feed| feed.call(self.log.id, self.lane(leader, node)));
            }
        });
    }

    pub(super) fn review_watermark(&self) {
        self.with_leader(|leader| {
            let ceiling = leader.ceiling(self.log.sync_through());
            let is_to_move = self.log.watermark() < ceiling && ceiling != Offset::MAX;
            self.log.set_ceiling(ceiling);
            if is_to_move {
                for (node, _) in leader.holdings() {
                    self.feeds.with(node, |feed| feed.note_watermark(self.log.id));
                }
            }
        });
    }

    /// Sends the follower what it is due, if anything. Says how many bytes of batches that was.
    async fn push(&self, feed: &Feed<D::File>, in_lane: Lane) -> usize {
        let (id, epoch) = (self.log.id, self.epoch.get());
        let poll = |leader: &mut Leader| match self.lane(leader, feed.node) {
            lane if lane == in_lane => {
                // The followers are ahead of this node's own sync, which will move the watermark again.
                if self.log.watermark() < leader.ceiling(self.log.sync_through()).min(self.log.end()) {
                    feed.note_watermark(id);
                }
                leader.poll_push(feed.node, feed.stream, &*self.log)
            }
            lane => {
                feed.call(id, lane);
                None
            }
        };
        let (push, batches) = match self.with_leader(poll).flatten() {
            None => return 0,
            Some(Next::Push(push)) => (Some(push), Records::default()),
            Some(Next::Batches(from)) => self.read_for(feed, from).await.unwrap_or_else(|error| {
                if error.kind() != ErrorKind::NotFound {
                    tracing::error!("cannot read partition {id} for node {}: {error}", feed.node);
                }
                self.with_leader(|leader| leader.handle_read_failure(feed.node));
                (None, Records::default())
            }),
        };
        let Some(push) = push else { return 0 };
        let bytes = batches.size();
        if bytes > 0 && batches.end < self.log.end() {
            feed.call(id, in_lane);
        }
        feed.send(in_lane, Sent { partition: id, epoch, push, batches });
        bytes
    }

    async fn read_for(
        &self,
        feed: &Feed<D::File>,
        from: Offset,
    ) -> io::Result<(Option<Push>, Records<D::File>)> {
        let Self { log, store, .. } = self;
        let term = self.term();
        let in_term = |decide: &dyn Fn(&mut Leader) -> Option<Push>| {
            (self.term() == term).then(|| self.with_leader(decide).flatten()).flatten()
        };
        store.write_pending(log);
        if let Some(first) = store.restart_point(log, from).await? {
            let push = in_term(&|leader| leader.handle_trimmed(feed.node, feed.stream, from, first));
            return Ok((push, Records::default()));
        }
        let batches = store.read(log, from..log.written(), TURN).await?;
        let to = batches.end.max(from);
        Ok((in_term(&|leader| leader.handle_read(feed.node, feed.stream, from, to, &**log)), batches))
    }
}

impl<D: Disk> Replicas<D> {
    /// Starts over with every partition that `node` follows, idle ones too. Close the feed when its stream ends.
    pub fn open_feed(&self, node: NodeId, run: BrokerEpoch) -> Rc<Feed<D::File>> {
        let feed = self.feeds.open(node, run);
        self.all().iter().for_each(|partition| partition.call_followers());
        feed
    }

    /// Fills the feed, for ever. `throttle` follows each throttled push, with the bytes that count against this node's
    /// own rate.
    pub async fn fill(&self, feed: &Feed<D::File>, throttle: impl AsyncFn(usize)) -> Infallible {
        let fill = async |lane| {
            let mut due = Partitions::default();
            loop {
                feed.take_due(lane, &mut due).await;
                let mut pace = Pace::default();
                for (nth, id) in due.drain(..).enumerate() {
                    feed.room(lane).await;
                    let Some(partition) = self.in_use(id) else { continue };
                    let bytes = partition.push(feed, lane).await;
                    if lane == Lane::Throttled && bytes > 0 {
                        let counts =
                            partition.config.borrow().leader_throttled.contains(id.index, partition.node);
                        throttle(if counts { bytes } else { 0 }).await;
                    }
                    if lane != Lane::Live || nth % 64 == 63 {
                        partition.store.step(&mut pace).await;
                    }
                }
            }
        };
        join3(fill(Lane::Live), fill(Lane::CatchingUp), fill(Lane::Throttled)).await.0
    }

    /// Takes in the follower's answer to one frame.
    pub fn handle_reports(&self, feed: &Feed<D::File>, reports: Vec<Reported>, now: Instant) {
        feed.note_answer();
        let link = link(&self.view(), feed);
        for Reported { partition: id, epoch, report } in reports {
            let Some(partition) = self.in_use(id).filter(|partition| partition.epoch.get() == epoch) else {
                continue;
            };
            partition.with_leader(|leader| {
                if leader.handle_report(feed.node, feed.stream, report, &*partition.log) {
                    feed.call(id, partition.lane(leader, feed.node));
                }
                if leader.admit(feed.node, link, &*partition.log, now) {
                    self.news.raise(id);
                }
            });
            partition.review_watermark();
        }
        self.notify_waiters();
    }

    /// Looks for followers that lag, or may join. Call it about twice a second.
    pub async fn tick(&self, now: Instant) {
        let mut pace = Pace::default();
        for (nth, partition) in self.all().into_iter().enumerate() {
            self.tick_one(&partition, now);
            if nth % 64 == 63 {
                partition.store.step(&mut pace).await;
            }
        }
        self.notify_waiters();
        self.news.repeat();
    }

    fn tick_one(&self, partition: &Partition<D>, now: Instant) {
        let (view, log) = (self.view(), &*partition.log);
        partition.with_leader(|leader| {
            let link = |node| self.feeds.with(node, |feed| link(&view, feed));
            for node in leader.handle_tick(log, view.settings.broker().replication.max_lag, now, link) {
                self.feeds.with(node, |feed| feed.call(log.id, partition.lane(leader, node)));
            }
            if leader.proposal().is_some() {
                self.news.raise(log.id);
            }
        });
        partition.review_watermark();
    }
}
