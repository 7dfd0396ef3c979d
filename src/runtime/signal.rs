//! A flag that any shard can raise and one task waits for.

use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Poll;

use futures_util::task::AtomicWaker;

#[derive(Default)]
pub struct Signal {
    raised: AtomicBool,
    waiter: AtomicWaker,
}

impl Signal {
    pub fn raise(&self) {
        if !self.raised.swap(true, Ordering::AcqRel) {
            self.waiter.wake();
        }
    }

    /// Call this before looking at the state that the signal stands for.
    pub fn lower(&self) {
        self.raised.swap(false, Ordering::AcqRel);
    }

    pub async fn raised(&self) {
        std::future::poll_fn(|cx| {
            self.waiter.register(cx.waker());
            if self.raised.load(Ordering::Acquire) { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
    }
}
