//! The lock-free queue through which other shards reach this one.

use std::task::Poll;

use crossbeam_queue::SegQueue;
use futures_util::task::AtomicWaker;

/// Many senders and one receiver. Each sender's messages arrive in order.
///
/// Senders bound it: each holds a charge on a [`Budget`](super::Budget) of its own until its message is answered.
/// An answer therefore never waits for room, and two full shards cannot wait for each other.
pub struct Mailbox<T> {
    messages: SegQueue<T>,
    receiver: AtomicWaker,
}

impl<T> Default for Mailbox<T> {
    fn default() -> Self {
        Self { messages: SegQueue::new(), receiver: AtomicWaker::new() }
    }
}

impl<T> Mailbox<T> {
    pub fn send(&self, message: T) {
        self.messages.push(message);
        self.receiver.wake();
    }

    pub async fn receive(&self) -> T {
        std::future::poll_fn(|cx| {
            let message = self.messages.pop().or_else(|| {
                self.receiver.register(cx.waker());
                self.messages.pop()
            });
            message.map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }
}
