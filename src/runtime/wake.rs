//! Wakers that work from any thread.
//!
//! A shard sleeps in our ring, where glommio's own wakers cannot reach it. So every task is polled with a waker of
//! ours: on the shard it hands over to glommio's, and from elsewhere it queues the task and rings a doorbell.

use std::cell::{Cell, OnceCell, RefCell};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering, fence};
use std::task::{Context, Poll, Wake, Waker};

use crossbeam_queue::SegQueue;
use rustix::event::{EventfdFlags, eventfd};
use slab::Slab;

/// How other threads reach a shard. Ringing costs a system call only while the shard sleeps.
pub(super) struct Doorbell {
    woken_tasks: SegQueue<usize>,
    asleep: AtomicBool,
    event: OwnedFd,
}

struct Tasks {
    doorbell: OnceCell<Arc<Doorbell>>,
    wakers: RefCell<Slab<Waker>>,
    any_woken: Cell<bool>,
    ending: Cell<bool>,
}

thread_local! {
    static TASKS: Tasks = const {
        Tasks { doorbell: OnceCell::new(), wakers: RefCell::new(Slab::new()), any_woken: Cell::new(false), ending: Cell::new(false) }
    };
}

impl Tasks {
    fn wake(&self, task: usize) {
        // The task may have ended. If another has its slot by now, a needless poll does no harm.
        if let Some(waker) = self.wakers.borrow().get(task) {
            self.any_woken.set(true);
            waker.wake_by_ref();
        }
    }
}

impl Doorbell {
    /// Makes this thread's doorbell.
    pub(super) fn install() -> io::Result<Arc<Self>> {
        let event = eventfd(0, EventfdFlags::CLOEXEC)?;
        let doorbell = Arc::new(Self { woken_tasks: SegQueue::new(), asleep: AtomicBool::new(false), event });
        Ok(TASKS.with(|tasks| tasks.doorbell.get_or_init(|| doorbell).clone()))
    }

    pub(super) fn fd(&self) -> RawFd {
        self.event.as_raw_fd()
    }

    fn ring(&self, task: usize) {
        self.woken_tasks.push(task);
        // Pairs with the fence in `may_sleep`: either the shard sees the task, or we see that it sleeps.
        fence(Ordering::SeqCst);
        if self.asleep.swap(false, Ordering::Relaxed) {
            rustix::io::write(&self.event, &1u64.to_ne_bytes()).expect("an eventfd takes any small count");
        }
    }

    /// Announces that the shard is about to sleep. It must not if this returns false.
    pub(super) fn may_sleep(&self) -> bool {
        self.asleep.store(true, Ordering::Relaxed);
        fence(Ordering::SeqCst);
        self.woken_tasks.is_empty()
    }

    /// Wakes the tasks that other threads asked for.
    pub(super) fn answer(&self) {
        self.asleep.store(false, Ordering::Relaxed);
        while let Some(task) = self.woken_tasks.pop() {
            TASKS.with(|tasks| tasks.wake(task));
        }
    }
}

/// Whether a task of this thread was woken since the last call.
pub(super) fn take_any_woken() -> bool {
    TASKS.with(|tasks| tasks.any_woken.take())
}

/// Has every task of this thread drop its future when it is next polled, which is soon.
pub(super) fn end_all_tasks() {
    TASKS.with(|tasks| {
        tasks.ending.set(true);
        tasks.wakers.borrow().iter().for_each(|(_, waker)| waker.wake_by_ref());
    });
}

struct TaskWaker {
    doorbell: Arc<Doorbell>,
    task: usize,
}

impl Wake for TaskWaker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        let woken_here = TASKS.try_with(|tasks| {
            let here = tasks.doorbell.get().is_some_and(|own| Arc::ptr_eq(own, &self.doorbell));
            if here {
                tasks.wake(self.task);
            }
            here
        });
        if woken_here != Ok(true) {
            self.doorbell.ring(self.task);
        }
    }
}

struct Slot(usize);

impl Drop for Slot {
    fn drop(&mut self) {
        drop(TASKS.try_with(|tasks| tasks.wakers.borrow_mut().remove(self.0)));
    }
}

/// Runs `future`, the whole of a glommio task, with our waker.
pub(super) async fn with_task_waker(future: impl Future<Output = ()>) {
    let own = std::future::poll_fn(|cx| cx.waker().clone().into()).await;
    let (slot, doorbell) = TASKS.with(|tasks| {
        let doorbell = tasks.doorbell.get().expect("tasks run on a shard").clone();
        (Slot(tasks.wakers.borrow_mut().insert(own)), doorbell)
    });
    let waker = Waker::from(Arc::new(TaskWaker { doorbell, task: slot.0 }));
    let mut future = pin!(future);
    std::future::poll_fn(|_| match TASKS.with(|tasks| tasks.ending.get()) {
        true => Poll::Ready(()),
        false => future.as_mut().poll(&mut Context::from_waker(&waker)),
    })
    .await;
}
