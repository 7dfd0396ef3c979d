//! Waiting for state that another task of the same shard changes.

use std::cell::{Cell, RefCell};
use std::task::{Poll, Waker};

use slab::Slab;

/// A condition variable for the tasks of one thread.
#[derive(Default)]
pub struct Condition {
    waiters: RefCell<Slab<Waker>>,
    notifications: Cell<u64>,
}

/// A waiter's place, good until the next notification.
struct Place<'a> {
    condition: &'a Condition,
    key: usize,
    notifications: u64,
}

impl Condition {
    /// Has every waiter look again.
    pub fn notify(&self) {
        let mut waiters = self.waiters.borrow_mut();
        if !waiters.is_empty() {
            self.notifications.set(self.notifications.get() + 1);
            waiters.drain().for_each(Waker::wake);
        }
    }

    pub async fn until(&self, mut holds: impl FnMut() -> bool) {
        self.until_some(|| holds().then_some(())).await;
    }

    pub async fn until_some<T>(&self, mut look: impl FnMut() -> Option<T>) -> T {
        let mut place: Option<Place> = None;
        std::future::poll_fn(|cx| {
            if let Some(found) = look() {
                return Poll::Ready(found);
            }
            match place.as_ref().filter(|place| place.is_current()) {
                Some(place) => self.waiters.borrow_mut()[place.key].clone_from(cx.waker()),
                None => {
                    let key = self.waiters.borrow_mut().insert(cx.waker().clone());
                    place = Some(Place { condition: self, key, notifications: self.notifications.get() });
                }
            }
            Poll::Pending
        })
        .await
    }
}

impl Place<'_> {
    fn is_current(&self) -> bool {
        self.notifications == self.condition.notifications.get()
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        if self.is_current() {
            self.condition.waiters.borrow_mut().remove(self.key);
        }
    }
}
