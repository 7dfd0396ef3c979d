//! Drives one coordinator: loads it from its partition, appends its records, and runs its timers.
//!
//! Its state runs ahead of the disk, so every answer waits until all records so far are committed. It lives for one term of
//! the partition's leadership.

use std::cell::{Cell, RefCell};
use std::error::Error;
use std::rc::Rc;
use std::time::Instant;

use foldhash::HashMap;
use tokio::sync::oneshot::Sender;

use super::surroundings;
use crate::coordination::{Now, Records, Replay};
use crate::group::{Context, Coordinator, Loader, Reply, Token};
use crate::partition::{Partition, Receipt};
use crate::runtime::{Condition, Pace, spawn, timeout_at};
use crate::shard::{Shard, View};
use crate::storage::ReadLimits;
use crate::types::{ErrorCode, LeaderEpoch, Timestamp};
use crate::wire::{BatchBuilder, Codec, Scratch, batches};

const LOAD_STEP: ReadLimits = ReadLimits { bytes: 1 << 20, at_least_one: true, memory: usize::MAX };

/// What a record adds to its key and value, near enough to size a batch.
const RECORD_OVERHEAD: usize = 16;

pub struct Hosted {
    pub partition: Rc<Partition>,
    term: Option<LeaderEpoch>,
    /// The error is what requests get meanwhile.
    coordinator: RefCell<Result<Coordinator, ErrorCode>>,
    waiting: RefCell<HashMap<Token, Sender<Reply>>>,
    last_write: RefCell<Receipt>,
    /// The deadline that the timer sleeps until.
    alarm: Cell<Option<Instant>>,
    changed: Condition,
}

pub struct Called<T> {
    pub outcome: T,
    /// The outcome may leave the shard once this is redeemed.
    pub receipt: Receipt,
}

fn context(view: &View) -> Context<'_> {
    Context { now: Now { instant: Instant::now(), wall: Timestamp::now() }, topics: view }
}

impl Hosted {
    pub fn start(shard: &Rc<Shard>, partition: Rc<Partition>) -> Rc<Self> {
        let hosted = Rc::new(Self {
            term: partition.term(),
            last_write: partition.receipt().into(),
            partition,
            coordinator: Err(ErrorCode::CoordinatorLoadInProgress).into(),
            waiting: RefCell::default(),
            alarm: Cell::new(None),
            changed: Condition::default(),
        });
        // So that a new group's first request is not turned away.
        if hosted.partition.log.start() == hosted.partition.log.end() {
            hosted.finish_loading(shard, Loader::default());
        }
        spawn(hosted.clone().run(shard.clone()));
        hosted
    }

    pub fn is_current(&self) -> bool {
        self.partition.term() == self.term
    }

    /// Sends the members that wait on to the next coordinator.
    pub fn resign(&self) {
        *self.coordinator.borrow_mut() = Err(ErrorCode::NotCoordinator);
        self.waiting.take();
        self.changed.notify();
    }

    pub fn call<T>(
        &self,
        shard: &Shard,
        work: impl FnOnce(&mut Coordinator, Context) -> T,
    ) -> Result<Called<T>, ErrorCode> {
        if !self.is_current() {
            self.resign();
        }
        let (view, mut state) = (shard.replicas.view(), self.coordinator.borrow_mut());
        let (coordinator, cx) = (state.as_mut().map_err(|code| *code)?, context(&view));
        let outcome = work(coordinator, cx);
        if let Some(Err(error)) =
            coordinator.poll_records().map(|records| self.write(shard, records, cx.now.wall))
        {
            tracing::error!(
                "reloading the groups of partition {}, whose write failed: {error}",
                self.partition.log.id
            );
            *state = Err(ErrorCode::CoordinatorLoadInProgress);
            self.waiting.take();
            self.changed.notify();
            return Err(ErrorCode::UnknownServerError);
        }
        self.deliver(std::iter::from_fn(|| coordinator.poll_reply()));
        if self.is_earlier_than_alarm(coordinator) {
            self.changed.notify();
        }
        Ok(Called { outcome, receipt: self.last_write.borrow().clone() })
    }

    /// Passes on an event. A coordinator that is loading needs none, since it starts from the newest state.
    pub fn tell(&self, shard: &Shard, event: impl FnOnce(&mut Coordinator, Context)) {
        let _ = self.call(shard, event);
    }

    /// Starts a request whose reply goes to `sender`, now or later.
    pub fn begin(
        &self,
        shard: &Shard,
        token: Token,
        sender: Sender<Reply>,
        start: impl FnOnce(&mut Coordinator, Context, Token),
    ) -> Result<(), ErrorCode> {
        let begin = |coordinator: &mut Coordinator, cx: Context| {
            self.waiting.borrow_mut().insert(token, sender);
            start(coordinator, cx, token);
        };
        self.call(shard, begin).map(drop)
    }

    pub fn withdraw(&self, shard: &Shard, group_id: &str, token: Token) {
        if self.waiting.borrow_mut().remove(&token).is_some() {
            self.tell(shard, |coordinator, cx| coordinator.abandon(cx, group_id, token));
        }
    }

    fn write(&self, shard: &Shard, records: &Records, now: Timestamp) -> Result<(), Box<dyn Error>> {
        let mut builder = BatchBuilder::with_capacity(records.size() + RECORD_OVERHEAD * records.len());
        for (key, value) in records.iter() {
            builder.push(now, Some(key), value, &[]);
        }
        let batch = builder.finish(Codec::None, None, &mut shard.scratch.borrow_mut())?;
        self.last_write.replace(Shard::append(&self.partition, batch, now)?);
        Ok(())
    }

    fn deliver(&self, replies: impl Iterator<Item = (Token, Reply)>) {
        let addressed = |(token, reply)| Some((self.waiting.borrow_mut().remove(&token)?, reply));
        let replies: Vec<(Sender<Reply>, Reply)> = replies.filter_map(addressed).collect();
        if !replies.is_empty() {
            let receipt = self.last_write.borrow().clone();
            spawn(async move {
                if receipt.redeem().await.is_ok() {
                    replies.into_iter().for_each(|(sender, reply)| drop(sender.send(reply)));
                }
            });
        }
    }

    fn is_earlier_than_alarm(&self, coordinator: &Coordinator) -> bool {
        coordinator.next_deadline().is_some_and(|next| self.alarm.get().is_none_or(|alarm| next < alarm))
    }

    async fn run(self: Rc<Self>, shard: Rc<Shard>) {
        while self.is_current() {
            if self.coordinator.borrow().is_err()
                && let Err(error) = self.load(&shard).await
                && self.is_current()
            {
                tracing::error!("the groups of partition {} are unavailable: {error}", self.partition.log.id);
                *self.coordinator.borrow_mut() = Err(ErrorCode::CoordinatorNotAvailable);
                return;
            }
            self.alarm.set(self.coordinator.borrow().as_ref().ok().and_then(Coordinator::next_deadline));
            let changed = self.changed.until(|| {
                self.coordinator.borrow().as_ref().map_or(true, |it| self.is_earlier_than_alarm(it))
            });
            match self.alarm.get() {
                None => changed.await,
                Some(alarm) => {
                    if timeout_at(alarm, changed).await.is_none() {
                        self.tell(&shard, Coordinator::handle_timeout);
                    }
                }
            }
        }
    }

    async fn load(&self, shard: &Shard) -> Result<(), Box<dyn Error>> {
        let (Partition { log, store, .. }, mut loader) = (&*self.partition, Loader::default());
        store.progress().until(|| log.watermark() == log.end() || !self.is_current()).await;
        let (mut offset, mut scratch, mut pace) = (log.start(), Scratch::new(), Pace::default());
        loop {
            let records = store.read(log, offset..log.watermark(), LOAD_STEP).await?;
            let mut bytes = match records.in_file {
                Some(range) => range.file.read(range.position, range.len as usize).await?,
                None if records.in_memory.is_empty() => break,
                None => Vec::new(),
            };
            bytes.extend_from_slice(&records.in_memory);
            let from = offset;
            for batch in batches(&bytes).take_while(|batch| batch.crc_matches()) {
                for record in batch.records(&mut scratch)? {
                    let record = record?;
                    loader.replay(record.key.unwrap_or_default(), record.value)?;
                }
                offset = batch.header().next_offset();
                pace.step().await;
            }
            if offset <= from {
                return Err(format!("the batch at offset {offset} is damaged").into());
            }
        }
        self.finish_loading(shard, loader);
        Ok(())
    }

    fn finish_loading(&self, shard: &Shard, loader: Loader) {
        let view = shard.view();
        let settings = surroundings::settings(view.settings.broker());
        *self.coordinator.borrow_mut() = Ok(loader.finish(context(&view), settings, fastrand::u64(..)));
        // Loading may have found offsets to delete.
        self.tell(shard, |_, _| ());
    }
}
