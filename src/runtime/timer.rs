//! Timers. The earliest one bounds the shard's sleep in the ring, so none needs a system call of its own.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use futures_util::future::{Either, select};

/// Later than any process lives, and early enough that adding it to a time cannot overflow.
const FOREVER: Duration = Duration::from_secs(100 * 365 * 86_400);

thread_local! {
    static TIMERS: RefCell<BTreeMap<(Instant, u64), Waker>> = const { RefCell::new(BTreeMap::new()) };
    static NEXT_ID: Cell<u64> = const { Cell::new(0) };
}

pub(super) fn next_deadline() -> Option<Instant> {
    TIMERS.with_borrow(|timers| timers.first_key_value().map(|((deadline, _), _)| *deadline))
}

pub(super) fn expire(now: Instant) {
    TIMERS.with_borrow_mut(|timers| {
        while let Some(timer) = timers.first_entry().filter(|timer| timer.key().0 <= now) {
            timer.remove().wake();
        }
    });
}

struct Sleep {
    key: (Instant, u64),
    armed: bool,
}

impl Future for Sleep {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        TIMERS.with_borrow_mut(|timers| {
            if !std::mem::replace(&mut self.armed, true) {
                timers.insert(self.key, cx.waker().clone());
                return Poll::Pending;
            }
            let Some(waker) = timers.get_mut(&self.key) else { return Poll::Ready(()) };
            waker.clone_from(cx.waker());
            Poll::Pending
        })
    }
}

impl Drop for Sleep {
    fn drop(&mut self) {
        if self.armed {
            drop(TIMERS.try_with(|timers| timers.borrow_mut().remove(&self.key)));
        }
    }
}

pub fn sleep_until(deadline: Instant) -> impl Future<Output = ()> + Unpin {
    Sleep { key: (deadline, NEXT_ID.replace(NEXT_ID.get() + 1)), armed: false }
}

pub fn sleep(span: Duration) -> impl Future<Output = ()> + Unpin {
    sleep_until(Instant::now() + span.min(FOREVER))
}

/// Gives up on `future` at the deadline. One that is ready at once costs no timer.
pub async fn timeout_at<T>(deadline: Instant, future: impl Future<Output = T>) -> Option<T> {
    match select(pin!(future), sleep_until(deadline)).await {
        Either::Left((output, _)) => Some(output),
        Either::Right(_) => None,
    }
}

pub fn timeout<T>(span: Duration, future: impl Future<Output = T>) -> impl Future<Output = Option<T>> {
    timeout_at(Instant::now() + span.min(FOREVER), future)
}
