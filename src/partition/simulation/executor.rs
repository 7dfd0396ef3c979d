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

type Ready = Arc<Mutex<VecDeque<usize>>>;

struct Wakeup(usize, Ready);

impl Wake for Wakeup {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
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
    /// No place is used twice, since a waker can outlive its task.
    tasks: RefCell<Vec<Option<Task>>>,
    ready: Ready,
    timers: RefCell<BTreeMap<(Duration, u64), Waker>>,
    frozen: RefCell<BTreeSet<Group>>,
    sleeps: Cell<u64>,
}

impl Executor {
    pub fn new() -> Self {
        let (elapsed, tasks, ready, timers, frozen, sleeps) = Default::default();
        Self { origin: Instant::now(), elapsed, tasks, ready, timers, frozen, sleeps }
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

    pub fn spawn(&self, group: Group, future: impl Future<Output = ()> + 'static) {
        let mut tasks = self.tasks.borrow_mut();
        let waker = Waker::from(Arc::new(Wakeup(tasks.len(), self.ready.clone())));
        waker.wake_by_ref();
        tasks.push(Some(Task { group, future: Box::pin(future), waker }));
    }

    pub fn kill(&self, is_doomed: impl Fn(Group) -> bool) {
        let doomed = |place: &mut Option<Task>| place.take_if(|task| is_doomed(task.group));
        let killed: Vec<_> = self.tasks.borrow_mut().iter_mut().filter_map(doomed).collect();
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
            .iter()
            .flatten()
            .filter(|task| task.group == group)
            .for_each(|task| task.waker.wake_by_ref());
    }

    pub async fn sleep(&self, span: Duration) {
        let (end, mut nth) = (self.elapsed() + span, Some(self.sleeps.replace(self.sleeps.get() + 1)));
        std::future::poll_fn(|cx| {
            if self.elapsed() >= end {
                return Poll::Ready(());
            }
            if let Some(nth) = nth.take() {
                self.timers.borrow_mut().insert((end, nth), cx.waker().clone());
            }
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

    fn poll(&self, id: usize) {
        let Some(mut task) = self.tasks.borrow_mut()[id].take() else { return };
        self.elapsed.update(|elapsed| elapsed + POLL_TIME);
        if self.is_frozen(task.group)
            || task.future.as_mut().poll(&mut Context::from_waker(&task.waker)).is_pending()
        {
            self.tasks.borrow_mut()[id] = Some(task);
        }
    }
}
