//! Drives one coordinator for one term of its partition's leadership: appends its records, and runs its timers.
//!
//! Its state runs ahead of the log, so every answer waits until all records so far are committed.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};
use std::time::{Duration, Instant};

use super::Machine;
use crate::coordination::{Now, Records};
use crate::group::Context;
use crate::partition::{Acks, Partition, Receipt};
use crate::runtime::{Condition, sleep, spawn, timeout_at};
use crate::shard::appending::time_flush;
use crate::shard::{Shard, View};
use crate::types::{ErrorCode, LeaderEpoch, Refusal, Timestamp};

/// A read may have failed for a passing reason, such as a lack of descriptors.
const RELOAD_AFTER: Duration = Duration::from_secs(5);

pub struct Hosted<M: Machine> {
    pub shard: Weak<Shard>,
    pub partition: Rc<Partition>,
    pub term: LeaderEpoch,
    pub work: RefCell<M::Work>,
    /// The error is what requests get meanwhile.
    machine: RefCell<Result<M, ErrorCode>>,
    /// Covers all that the coordinator's state rests on.
    pub last_write: RefCell<Receipt>,
    /// The deadline that the timer sleeps until.
    alarm: Cell<Option<Instant>>,
    changed: Condition,
}

pub struct Called<T> {
    pub outcome: T,
    receipt: Receipt,
    patience: Duration,
}

impl<T> Called<T> {
    /// The outcome, once it may leave the shard.
    pub async fn committed(self) -> Result<T, ErrorCode> {
        let redeemed = self.receipt.redeem_by(Instant::now() + self.patience).await;
        redeemed.map(|()| self.outcome).map_err(|_| ErrorCode::CoordinatorNotAvailable)
    }
}

fn context(view: &View) -> Context<'_> {
    Context { now: Now { instant: Instant::now(), wall: Timestamp::now() }, topics: view }
}

impl<M: Machine> Hosted<M> {
    pub fn start(shard: &Rc<Shard>, partition: Rc<Partition>) -> Rc<Self> {
        let hosted = Rc::new(Self {
            shard: Rc::downgrade(shard),
            term: partition.term().unwrap_or(LeaderEpoch::NONE),
            last_write: partition.receipt().into(),
            partition,
            work: RefCell::default(),
            machine: Err(ErrorCode::CoordinatorLoadInProgress).into(),
            alarm: Cell::new(None),
            changed: Condition::default(),
        });
        // So that the very first request is not turned away.
        if hosted.partition.log.start() == hosted.partition.log.end() {
            hosted.install(shard, M::Loader::default());
        }
        spawn(hosted.clone().run(shard.clone()));
        hosted
    }

    pub fn is_current(&self) -> bool {
        self.partition.term() == Some(self.term)
    }

    /// Sends the requests that wait on to the next coordinator.
    pub fn resign(&self) {
        self.unload(ErrorCode::NotCoordinator);
    }

    fn unload(&self, why: ErrorCode) {
        *self.machine.borrow_mut() = Err(why);
        self.work.take();
        self.changed.notify();
    }

    /// Runs a client's request, unless the disk is too full for its records.
    pub fn ask<T>(
        self: &Rc<Self>,
        request: impl FnOnce(&mut M, Context) -> T,
    ) -> Result<Called<T>, ErrorCode> {
        if self.partition.store.is_stuck() {
            Err(ErrorCode::CoordinatorNotAvailable)
        } else {
            self.call(request)
        }
    }

    /// Reads the state, unless it is being loaded. It may be ahead of the log.
    pub fn peek<T>(&self, look: impl FnOnce(&M) -> Option<T>) -> Option<T> {
        self.machine.borrow().as_ref().ok().filter(|_| self.is_current()).and_then(look)
    }

    /// Passes on an event. A coordinator that is loading needs none, since it starts from the newest state.
    pub fn tell(self: &Rc<Self>, event: impl FnOnce(&mut M, Context)) {
        let _ = self.call(event);
    }

    pub fn call<T>(self: &Rc<Self>, work: impl FnOnce(&mut M, Context) -> T) -> Result<Called<T>, ErrorCode> {
        if !self.is_current() {
            self.resign();
        }
        let view = self.shard.upgrade().ok_or(ErrorCode::NotCoordinator)?.replicas.view();
        let mut state = self.machine.borrow_mut();
        let (machine, cx) = (state.as_mut().map_err(|code| *code)?, context(&view));
        let outcome = work(machine, cx);
        if let Some(Err(error)) = machine.poll_records().map(|records| self.write(records, cx.now.wall)) {
            tracing::error!(
                "reloading partition {} of {}, whose write failed: {error}",
                self.index(),
                M::TOPIC
            );
            drop(state);
            self.unload(ErrorCode::CoordinatorLoadInProgress);
            return Err(ErrorCode::UnknownServerError);
        }
        machine.dispatch(self);
        if self.is_earlier_than_alarm(machine) {
            self.changed.notify();
        }
        let patience = view.settings.broker().offsets.commit_timeout;
        Ok(Called { outcome, receipt: self.last_write.borrow().clone(), patience })
    }

    fn index(&self) -> i32 {
        self.partition.log.id.index
    }

    /// The records go in even while too few replicas are in sync, and commit later.
    fn write(&self, records: &Records, now: Timestamp) -> Result<(), Refusal> {
        for batch in records.batches(now) {
            self.last_write.replace(self.partition.append(batch, Acks::All, now)?.1);
            time_flush(&self.partition);
        }
        Ok(())
    }

    fn is_earlier_than_alarm(&self, machine: &M) -> bool {
        machine.next_deadline().is_some_and(|next| self.alarm.get().is_none_or(|alarm| next < alarm))
    }

    async fn run(self: Rc<Self>, shard: Rc<Shard>) {
        while self.is_current() {
            if self.machine.borrow().is_err() {
                match self.partition.replay(self.term).await {
                    _ if !self.is_current() => return,
                    Ok(loader) => self.install(&shard, loader),
                    Err(error) => {
                        tracing::error!("cannot load partition {} of {}: {error}", self.index(), M::TOPIC);
                        self.unload(ErrorCode::CoordinatorNotAvailable);
                        sleep(RELOAD_AFTER).await;
                        continue;
                    }
                }
            }
            self.alarm.set(self.machine.borrow().as_ref().ok().and_then(M::next_deadline));
            let changed = self
                .changed
                .until(|| self.machine.borrow().as_ref().map_or(true, |it| self.is_earlier_than_alarm(it)));
            match self.alarm.get() {
                None => changed.await,
                Some(alarm) => {
                    if timeout_at(alarm, changed).await.is_none() {
                        self.tell(M::handle_timeout);
                    }
                }
            }
        }
    }

    fn install(self: &Rc<Self>, shard: &Shard, loader: M::Loader) {
        let view = shard.view();
        *self.machine.borrow_mut() = Ok(M::finish(loader, &view, context(&view)));
        // Loading may have found offsets to delete, or transactions to finish.
        self.tell(|_, _| ());
    }
}
