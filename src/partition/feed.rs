//! What a shard owes one other node: the partitions that are due a push, and the pushes on their way out.
//!
//! One feed carries all the partitions, in order, and ends with its stream. Followers that count towards a watermark go
//! in the live lane. The others catch up in lanes with a smaller window, so that their reads of old files and their
//! throttle never hold up the first.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;

use foldhash::fast::RandomState;
use indexmap::IndexSet;

use crate::replication::Push;
use crate::runtime::Condition;
use crate::storage::Records;
use crate::types::{BrokerEpoch, LeaderEpoch, NodeId, PartitionId};

/// A frame ends with the push that takes it past this, so that the follower works on bytes that are still in its cache.
const FRAME_BYTES: usize = 512 << 10;

/// What a push costs beyond its batches.
const PUSH_BYTES: usize = 64;

pub(super) type Partitions = IndexSet<PartitionId, RandomState>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Lane {
    Live,
    CatchingUp,
    Throttled,
}

impl Lane {
    /// The lane waits while this many of its bytes are not yet answered.
    fn window(self) -> usize {
        match self {
            Self::Live => 8 << 20,
            Self::CatchingUp | Self::Throttled => 2 << 20,
        }
    }
}

pub struct Sent<F> {
    pub partition: PartitionId,
    pub epoch: LeaderEpoch,
    pub push: Push,
    pub batches: Records<F>,
}

impl<F> Sent<F> {
    fn size(&self) -> usize {
        PUSH_BYTES + self.batches.size()
    }
}

pub struct Feed<F> {
    pub node: NodeId,
    /// The run of the node at the other end.
    pub run: BrokerEpoch,
    pub(super) stream: u64,
    due: [RefCell<Partitions>; 3],
    /// Their watermark has moved. That can wait a little, since the next append carries it anyway.
    stale: RefCell<Partitions>,
    outbox: RefCell<VecDeque<(Lane, Sent<F>)>>,
    /// Each lane's bytes in each frame that has left and is not answered.
    frames: RefCell<VecDeque<[usize; 3]>>,
    unanswered: [Cell<usize>; 3],
    changed: Condition,
}

impl<F> Feed<F> {
    pub(super) fn call(&self, partition: PartitionId, lane: Lane) {
        let mut due = self.due[lane as usize].borrow_mut();
        if due.insert(partition) && due.len() == 1 {
            self.changed.notify();
        }
    }

    pub(super) fn note_watermark(&self, partition: PartitionId) {
        let mut stale = self.stale.borrow_mut();
        if stale.insert(partition) && stale.len() == 1 {
            self.changed.notify();
        }
    }

    /// Waits until a follower has a watermark to learn.
    pub async fn until_stale(&self) {
        self.changed.until(|| !self.stale.borrow().is_empty()).await;
    }

    pub fn send_watermarks(&self) {
        self.stale.borrow_mut().drain(..).for_each(|partition| self.call(partition, Lane::Live));
    }

    /// Waits for partitions that are due, and swaps them for `into`, which is empty.
    pub(super) async fn take_due(&self, lane: Lane, into: &mut Partitions) {
        let due = &self.due[lane as usize];
        self.changed.until(|| !due.borrow().is_empty()).await;
        std::mem::swap(&mut *due.borrow_mut(), into);
    }

    pub(super) async fn room(&self, lane: Lane) {
        self.changed.until(|| self.unanswered[lane as usize].get() < lane.window()).await;
    }

    pub(super) fn send(&self, lane: Lane, sent: Sent<F>) {
        self.unanswered[lane as usize].update(|bytes| bytes + sent.size());
        let mut outbox = self.outbox.borrow_mut();
        outbox.push_back((lane, sent));
        if outbox.len() == 1 {
            self.changed.notify();
        }
    }

    /// The pushes of the next frame. The follower answers each frame once, in order.
    pub async fn next_frame(&self) -> Vec<Sent<F>> {
        self.changed.until(|| !self.outbox.borrow().is_empty()).await;
        let (mut outbox, mut frame, mut bytes) = (self.outbox.borrow_mut(), Vec::new(), [0; 3]);
        while let Some((lane, sent)) = outbox.pop_front_if(|_| bytes.iter().sum::<usize>() < FRAME_BYTES) {
            bytes[lane as usize] += sent.size();
            frame.push(sent);
        }
        self.frames.borrow_mut().push_back(bytes);
        frame
    }

    pub(super) fn note_answer(&self) {
        let answered = self.frames.borrow_mut().pop_front().unwrap_or_default();
        for (unanswered, bytes) in self.unanswered.iter().zip(answered) {
            if unanswered.replace(unanswered.get() - bytes) >= Lane::CatchingUp.window() {
                self.changed.notify();
            }
        }
    }
}

/// A shard's open feeds.
pub struct Feeds<F> {
    open: RefCell<Vec<Rc<Feed<F>>>>,
    streams: Cell<u64>,
}

impl<F> Default for Feeds<F> {
    fn default() -> Self {
        Self { open: RefCell::default(), streams: Cell::new(0) }
    }
}

impl<F> Feeds<F> {
    /// Opens a feed in place of any earlier one to the node.
    pub(super) fn open(&self, node: NodeId, run: BrokerEpoch) -> Rc<Feed<F>> {
        let (due, stale, outbox, frames, unanswered, changed) = Default::default();
        let stream = self.streams.replace(self.streams.get() + 1);
        let feed = Rc::new(Feed { node, run, stream, due, stale, outbox, frames, unanswered, changed });
        let mut open = self.open.borrow_mut();
        open.retain(|earlier| earlier.node != node);
        open.push(feed.clone());
        feed
    }

    pub fn close(&self, feed: &Feed<F>) {
        self.open.borrow_mut().retain(|open| open.stream != feed.stream);
    }

    pub(super) fn with<T>(&self, node: NodeId, look: impl FnOnce(&Feed<F>) -> T) -> Option<T> {
        self.open.borrow().iter().find(|feed| feed.node == node).map(|feed| look(feed))
    }
}
