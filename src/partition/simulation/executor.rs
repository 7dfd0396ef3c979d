//! One thread, a clock of its own, and tasks that can be killed or frozen by the group.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};

use futures_util::future::LocalBoxFuture;

use crate::types::Timestamp;

/// How long a poll takes, so that time passes, and faults strike, in the middle of any work.
const POLL_TIME: Duration = Duration::from_micros(20);

pub type Group = i32;

type Ready = Arc<Mutex<VecDeque<u64>>>;

struct Wakeup(u64, Ready);

impl Wake for Wakeup {
    fn wake(self: Arc<Self>) {
        let mut ready = self.1.lock().unwrap();
        if !ready.contains(&self.0) {
            ready.push_back(self.0);
        }
    }
}

struct Task {
    group: Group,
    future: LocalBoxFuture<'static, ()>,
    waker: Waker,
}

pub struct Executor {
    origin: Instant,
    elapsed: Cell<Duration>,
    tasks: RefCell<BTreeMap<u64, Task>>,
    ready: Ready,
    timers: RefCell<BTreeMap<(Duration, u64), Waker>>,
    frozen: RefCell<BTreeSet<Group>>,
    ids: Cell<u64>,
}

impl Executor {
    pub fn new() -> Self {
        let (elapsed, tasks, ready, timers, frozen, ids) = Default::default();
        Self { origin: Instant::now(), elapsed, tasks, ready, timers, frozen, ids }
    }

    pub fn elapsed(&self) -> Duration {
        self.elapsed.get()
    }

    pub fn now(&self) -> Instant {
        self.origin + self.elapsed()
    }

    pub fn wall(&self) -> Timestamp {
        Timestamp(1_700_000_000_000) + self.elapsed()
    }

    fn next_id(&self) -> u64 {
        self.ids.replace(self.ids.get() + 1)
    }

    pub fn spawn(&self, group: Group, future: impl Future<Output = ()> + 'static) {
        let id = self.next_id();
        let waker = Waker::from(Arc::new(Wakeup(id, self.ready.clone())));
        waker.wake_by_ref();
        self.tasks.borrow_mut().insert(id, Task { group, future: Box::pin(future), waker });
    }

    pub fn kill(&self, is_doomed: impl Fn(Group) -> bool) {
        let killed: Vec<_> =
            self.tasks.borrow_mut().extract_if(.., |_, task| is_doomed(task.group)).collect();
        self.frozen.borrow_mut().retain(|&group| !is_doomed(group));
        drop(killed);
    }

    pub fn is_frozen(&self, group: Group) -> bool {
        self.frozen.borrow().contains(&group)
    }

    pub fn freeze(&self, group: Group) {
        self.frozen.borrow_mut().insert(group);
    }

    pub fn thaw(&self, group: Group) {
        self.frozen.borrow_mut().remove(&group);
        self.tasks
            .borrow()
            .values()
            .filter(|task| task.group == group)
            .for_each(|task| task.waker.wake_by_ref());
    }

    pub async fn sleep(&self, span: Duration) {
        let key = (self.elapsed() + span, self.next_id());
        std::future::poll_fn(|cx| {
            if self.elapsed() >= key.0 {
                return Poll::Ready(());
            }
            self.timers.borrow_mut().insert(key, cx.waker().clone());
            Poll::Pending
        })
        .await;
    }

    /// Runs until `done` holds or `limit` has passed, and says which.
    pub fn run(&self, limit: Duration, done: impl Fn() -> bool) -> bool {
        let end = self.elapsed() + limit;
        while self.elapsed() < end {
            if done() {
                return true;
            }
            let ready = self.ready.lock().unwrap().pop_front();
            match ready {
                Some(id) => self.poll(id),
                None => {
                    self.elapsed.set(self.timers.borrow().keys().next().map_or(end, |key| end.min(key.0)))
                }
            }
            while let Some(timer) =
                self.timers.borrow_mut().first_entry().filter(|it| it.key().0 <= self.elapsed())
            {
                timer.remove().wake();
            }
        }
        false
    }

    fn poll(&self, id: u64) {
        let Some(mut task) = self.tasks.borrow_mut().remove(&id) else { return };
        self.elapsed.update(|elapsed| elapsed + POLL_TIME);
        if self.is_frozen(task.group)
            || task.future.as_mut().poll(&mut Context::from_waker(&task.waker)).is_pending()
        {
            self.tasks.borrow_mut().insert(id, task);
        }
    }
}
